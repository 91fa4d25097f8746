"""A network with Adam's state and any target weights, saved as lib/model/trainer.h says."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .network import Network
from .shared_memory import Arrays, Message, Values


class Trainable:
    """A flat tensor here has one number for each element of the parameters that learn."""

    def __init__(self, make: Callable[[], Network]) -> None:
        self.network = make()
        self.target = make() if self.network.spec["has_target"] else self.network
        named = self.network.tensors()
        self._names = [name for name, tensor in named.items() if tensor.requires_grad]
        self._parameters = [named[name] for name in self._names]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._mean, self._square, self._change = (
            torch.zeros(sum(self._sizes), device=self.network.device) for _ in range(3)
        )
        changes = self._parts(self._change)
        # Those of the actor, and those that take the critic's learning rate.
        groups = [
            [name for name in self._names if name.startswith(prefix)]
            for prefix in ("actor.", "critic.")
        ]
        self._groups = [([named[n] for n in g], [changes[n] for n in g]) for g in groups]
        self.steps = 0

    def _parts(self, flat: Tensor) -> Arrays:
        parts = flat.split(self._sizes)
        return {
            name: part.view(parameter.shape)
            for name, part, parameter in zip(self._names, parts, self._parameters, strict=True)
        }

    def _in_layout(self, flat: Tensor) -> Arrays:
        layout = self.network.spec["layout"]
        return {name: part.view(layout[name]) for name, part in self._parts(flat).items()}

    def _flat(self, arrays: Arrays, prefix: str = "") -> Tensor:
        flat = torch.cat([arrays[prefix + name].view(-1) for name in self._names])
        return flat.to(self.network.device)

    def gradient_of(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return torch.cat([(one.to_dense() if one.is_sparse else one).reshape(-1) for one in parts])

    def named_gradient(self, flat: Tensor) -> Arrays:
        """What does not learn has its own value there, so that A3C's learner gets the buffers."""
        return self.network.weights() | self._in_layout(flat)

    def adopt_gradient(self, arrays: Arrays) -> Tensor:
        """The inverse of `named_gradient`."""
        if len(self._names) < len(arrays):
            weights = self.network.weights()
            self.network.load(arrays | {name: weights[name] for name in self._names})
        return self._flat(arrays)

    def apply(self, gradient: Tensor, step: Values) -> Tensor:
        """Takes an AdamStep, and returns the gradient's norm before its limit."""
        self.steps += 1
        norm: Tensor = torch.linalg.vector_norm(gradient)
        if step["max_gradient_norm"] > 0:
            gradient = gradient * (step["max_gradient_norm"] / (norm + 1e-6)).clamp_(max=1)
        beta1, beta2 = step["beta1"], step["beta2"]
        self._mean.lerp_(gradient, 1 - beta1)
        self._square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        unbias = math.sqrt(1 - beta2**self.steps)
        scale = torch.sqrt(self._square, out=self._change).add_(step["epsilon"] * unbias)
        torch.div(self._mean, scale, out=self._change)
        rates = (step["lr"], step["critic_lr"])
        for (parameters, changes), lr in zip(self._groups, rates, strict=True):
            if not parameters:
                continue
            if step["weight_decay"]:
                torch._foreach_mul_(parameters, 1 - lr * step["weight_decay"])
            torch._foreach_add_(parameters, changes, alpha=-lr * unbias / (1 - beta1**self.steps))
        return norm

    def move_target(self, rate: float) -> None:
        """Buffers are copied, as Stable-Baselines3 does with batch normalisation's."""
        targets = self.target.tensors()
        for name, tensor in self.network.tensors().items():
            if tensor.requires_grad and rate < 1:
                targets[name].lerp_(tensor, rate)
            else:
                targets[name].copy_(tensor)

    def weights(self, _values: Values, _arrays: Arrays) -> Message:
        return {}, self.network.weights()

    def save(self, _values: Values, _arrays: Arrays) -> Message:
        state = self.network.weights()
        for prefix, flat in (("adam.m.", self._mean), ("adam.v.", self._square)):
            state |= {prefix + name: part for name, part in self._in_layout(flat).items()}
        state["adam.steps"] = torch.tensor([self.steps])
        if self.target is not self.network:
            state |= {"target." + name: part for name, part in self.target.weights().items()}
        return {}, state

    def load(self, _values: Values, state: Arrays) -> None:
        self.network.load(state)
        if self.target is not self.network:
            self.target.load(state, "target." if f"target.{self._names[0]}" in state else "")
        is_whole = "adam.steps" in state
        self.steps = int(state["adam.steps"]) if is_whole else 0
        for prefix, flat in (("adam.m.", self._mean), ("adam.v.", self._square)):
            flat.copy_(self._flat(state, prefix)) if is_whole else flat.zero_()
