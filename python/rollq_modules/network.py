"""A job's model as a torch.nn.Module, with what it must return and the names of its weights."""

import dataclasses
import inspect
import json
from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from rollq_host.faults import FatalError
from rollq_host.loading import find, read_params
from torch import Tensor, nn

from .built_in import BuiltIn, Tower
from .devices import seed_all
from .observations import Observations
from .shared_memory import Arrays, Values

# What a forward pass gave: "outputs", perhaps "value" and "state", and any extra outputs.
Out = dict[str, Any]

MODULE_PREFIX = "actor.file."
LOG_STD = "actor.log_std"


_ADVICE = {
    ("outputs", "squashed"): "; join the means and the log standard deviations in one tensor",
}


def params_of(code: Values) -> Values:
    return read_params(json.dumps(code["params"]))


def make_module(code: Values, *arguments: Any) -> nn.Module:
    """Calls the class or function that `code` names."""
    target, make, params = code["target"], find(code["target"]), params_of(code)
    # Each machine then draws the same numbers for whatever is no parameter or buffer.
    seed_all(torch.device("cpu"), code["seed"], "weights")
    try:
        inspect.signature(make).bind(*arguments, **params)
    except TypeError as error:
        raise FatalError(
            f"{target} is called with the observation space, the number of "
            f"{code['second']} and the params {sorted(params)}: {error}"
        ) from None
    with torch.enable_grad():
        module = make(*arguments, **params)
    if not isinstance(module, nn.Module):
        raise FatalError(f"{target} made {module!r:.80}, which is no torch.nn.Module")
    return module


def _takes_state(module: nn.Module) -> bool:
    later = list(inspect.signature(module.forward).parameters.values())[1:2]
    return any(
        one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        and (one.default is one.empty or one.name == "state" or hasattr(module, "state_size"))
        for one in later
    )


def _as_floats(tensor: Tensor, as_bytes: bool) -> Tensor:
    if not as_bytes:
        return tensor.detach().float()
    return tensor.detach().contiguous().view(-1).view(torch.uint8).float()


class Network:
    """Policies hold only finite floats, so any other buffer travels with a float for each byte."""

    def __init__(self, spec: Values, device: torch.device) -> None:
        self.spec, self.device = spec, device
        self.observations = Observations(spec)
        code = spec["module"]
        self.name: str = code["target"] if code else "the built-in model"
        self._is_built_in = code is None
        self.module: Any = self._make_module(code).to(device).eval()
        self.state_size = self._state_size()
        self.has_own_log_std = False
        self.log_std = self._log_std()
        # A critic that the user's module lacks.
        self._critic: Tower | None = None
        if code and any(name.startswith("critic.") for name in spec["layout"]):
            self._critic = Tower(spec, "critic").to(device)
        if code:
            # Lazy layers get their parameters now.
            self.made_up_pass(2)

    def _make_module(self, code: Values | None) -> nn.Module:
        if code is None:
            return BuiltIn(self.spec, self.observations)
        space = self.observations.gymnasium_space()
        return make_module(code | {"second": "outputs"}, space, self.spec["outputs"])

    def _state_size(self) -> int:
        if self._is_built_in:
            return int(self.spec["memory_size"])
        if not _takes_state(self.module):
            return 0
        size = getattr(self.module, "state_size", None)
        if not isinstance(size, int) or not 1 <= size <= 1 << 20:
            raise FatalError(
                f"{self.name}: forward takes a recurrent state, so set self.state_size to the "
                f"number of floats in one row of it; it is {size!r:.40}"
            )
        return size

    def _log_std(self) -> Tensor | None:
        """A module may bring its own. Otherwise a Gaussian policy's is added to it."""
        size = self.spec["log_std_size"]
        if size == 0:
            return None
        added = nn.Parameter(torch.zeros(size, device=self.device))
        if self.spec["head"] != "gaussian":
            return added
        self.has_own_log_std = hasattr(self.module, "log_std")
        if not self.has_own_log_std:
            self.module.register_parameter("log_std", added)
        own = self.module.log_std
        if not isinstance(own, nn.Parameter) or own.numel() != size:
            raise FatalError(
                f"{self.name}: log_std stands for the spread of the actions, so it must be an "
                f"nn.Parameter of {size} numbers; make it one, or give it another name"
            )
        return own

    def set_training(self, training: bool) -> None:
        if self.module.training != training:
            self.module.train(training)

    def made_up_pass(self, rows: int) -> Out:
        state = torch.zeros(rows, self.state_size, device=self.device)
        return self(self.observations.made_up(rows).to(self.device), state)

    def __call__(self, rows: Tensor, state: Tensor | None = None, with_critic: bool = False) -> Out:
        """One step of each row. `with_critic` also runs a critic that is no part of the module."""
        module, observations, value = self.module, self.observations, None
        if with_critic and self._critic:
            # The module may change what it is given.
            value = self._critic.value(observations.floats(rows.clone()))
        if self._is_built_in:
            out = self._read(module.of_floats(observations.floats(rows), state))
        elif self.state_size:
            out = self._read(module(observations.tensors(rows), state))
        else:
            out = self._read(module(observations.tensors(rows)))
        count = rows.shape[0]
        outputs = out.get("outputs")
        if not isinstance(outputs, Tensor) or outputs.shape != (count, self.spec["outputs"]):
            self._refuse("outputs", outputs, [count, self.spec["outputs"]])
        if outputs.dtype != torch.float32:
            out["outputs"] = outputs.float()
        if (value := out.get("value", value)) is not None:
            if not isinstance(value, Tensor) or value.numel() != count:
                self._refuse("a value", value, [count])
            out["value"] = value.reshape(-1).float()
        if self.state_size and getattr(out.get("state"), "shape", 0) != (count, self.state_size):
            self._refuse("a state", out.get("state"), [count, self.state_size])
        return out

    def _read(self, returned: Any) -> Out:
        if isinstance(returned, Tensor):
            return {"outputs": returned}
        if isinstance(returned, tuple | list) and not hasattr(returned, "outputs"):
            names = ["outputs", "value"][: len(returned) - bool(self.state_size)]
            names += ["state"] * bool(self.state_size)
            if len(names) == len(returned):
                return dict(zip(names, returned, strict=True))
        elif isinstance(returned, Mapping):
            return dict(returned)
        elif dataclasses.is_dataclass(returned):
            return {one.name: getattr(returned, one.name) for one in dataclasses.fields(returned)}
        elif hasattr(returned, "_asdict"):
            return dict(returned._asdict())
        raise FatalError(
            f"{self.name}: forward must return outputs, (outputs, value) or a dictionary with "
            f"those keys{', and then the state' if self.state_size else ''}; it returned "
            f"{_sketch(returned)}"
            + (". Join the parts of a state with torch.cat" if self.state_size else "")
        )

    def _refuse(self, what: str, found: Any, shape: list[int]) -> NoReturn:
        raise FatalError(
            f"{self.name}: forward must return {what} shaped {shape} for {shape[0]} observations, "
            f"and returned {_sketch(found)}" + _ADVICE.get((what, self.spec["head"]), "")
        )

    def unrolled(self, rows: Tensor, state: Tensor, steps: list[int]) -> Out:
        """For packed sequences, of which `steps` says how many reach each step."""
        outs = []
        for part in rows.split(steps):
            outs.append(self(part.clone(), state[: len(part)], with_critic=True))
            state = outs[-1].pop("state")
        return {
            name: torch.cat([out[name] for out in outs])
            if first.ndim
            else torch.stack([out[name] for out in outs]).mean()
            for name, first in outs[0].items()
            if isinstance(first, Tensor)
        }

    def last_layer(self, out: Out) -> Tensor:
        """The numbers from which lib/model/actor.h chooses actions."""
        outputs: Tensor = out["outputs"]
        if self.spec["head"] != "dueling":
            return outputs
        return torch.cat([outputs, out["value"].unsqueeze(1)], 1)

    def tensors(self) -> Arrays:
        """By the names of lib/model/model_spec.h. A module may replace a buffer at any time."""
        if self._is_built_in:
            named: Arrays = self.module.named_weights()
        else:
            own = [*self.module.named_parameters(), *self.module.named_buffers()]
            named = {
                MODULE_PREFIX + name: tensor
                for name, tensor in own
                if tensor is not self.log_std and tensor.numel() > 0
            }
        if self.log_std is not None:
            named[LOG_STD] = self.log_std
        return named | (self._critic.named_weights() if self._critic else {})

    def first_weights(self) -> Arrays:
        """Their shapes become the model's layout."""
        weights = {}
        for name, tensor in self.tensors().items():
            if name == LOG_STD and not self.has_own_log_std:
                continue
            if tensor.requires_grad and tensor.dtype != torch.float32:
                raise FatalError(
                    f"{self.name}: the parameter {name.removeprefix(MODULE_PREFIX)} is of type "
                    f"{tensor.dtype}; make it float32, and use torch.autocast in forward"
                )
            fits = tensor.dtype in (torch.float32, torch.float16, torch.bfloat16)
            as_bytes = not tensor.requires_grad and not (fits and tensor.isfinite().all())
            weights[name] = _as_floats(tensor, as_bytes)
        if LOG_STD in weights:
            weights[LOG_STD] = weights[LOG_STD].flatten()
        return weights

    def _in_layout(self) -> list[tuple[str, Tensor, torch.Size]]:
        tensors, layout = self.tensors(), self.spec["layout"]
        if differing := sorted(tensors.keys() ^ layout.keys()):
            self._refuse_weight(differing[0])
        return [(name, tensors[name], torch.Size(shape)) for name, shape in layout.items()]

    def _travels_as_bytes(self, name: str, tensor: Tensor, shape: torch.Size) -> bool:
        if shape.numel() not in (tensor.numel(), tensor.nbytes):
            self._refuse_weight(name)
        return shape.numel() == tensor.nbytes

    def _refuse_weight(self, name: str) -> NoReturn:
        raise FatalError(
            f"{self.name}: {name.removeprefix(MODULE_PREFIX)} does not match the model's weights. "
            "A module must keep the parameters and buffers that its run started with, in their "
            "shapes; with other ones, start a new run"
        )

    def weights(self) -> Arrays:
        return {
            name: _as_floats(tensor, self._travels_as_bytes(name, tensor, shape)).reshape(shape)
            for name, tensor, shape in self._in_layout()
        }

    def load(self, arrays: Arrays, prefix: str = "") -> None:
        for name, tensor, shape in self._in_layout():
            given = arrays.get(prefix + name)
            if given is None or given.shape != shape:
                self._refuse_weight(name)
            if self._travels_as_bytes(name, tensor, shape):
                given = given.to(torch.uint8).view(-1).view(tensor.dtype)
            tensor.copy_(given.view(tensor.shape))


class Critic(Network):
    """Values an observation together with a continuous action."""

    def _make_module(self, code: Values | None) -> nn.Module:
        if code is None:
            return super()._make_module(code)
        space = self.observations.gymnasium_space()
        return make_module(code | {"second": "action elements"}, space, self.spec["action_size"])

    def _state_size(self) -> int:
        return 0

    def set_training(self, training: bool) -> None:
        """An actor's gradient passes through a critic that is in evaluation mode, in which cuDNN
        refuses a recurrent layer's backward pass. Such a layer only loses its dropout instead."""
        super().set_training(training)
        for layer in self.module.modules():
            if isinstance(layer, nn.RNNBase):
                dropout = vars(layer).setdefault("rollq_dropout", layer.dropout)
                layer.training, layer.dropout = True, dropout if training else 0.0

    def made_up_pass(self, rows: int) -> Out:
        action = torch.zeros(rows, self.spec["action_size"], device=self.device)
        return self.value(self.observations.made_up(rows).to(self.device), action)

    def value(self, rows: Tensor, action: Tensor) -> Out:
        if self._is_built_in:
            return {"value": self.module.actor.value(self.observations.floats(rows), action)}
        returned = self.module(self.observations.tensors(rows.clone()), action.clone())
        out = dict(returned) if isinstance(returned, Mapping) else {"value": returned}
        value = out.get("value")
        if not isinstance(value, Tensor) or value.numel() != len(rows):
            self._refuse("a value", value, [len(rows)])
        return out | {"value": value.reshape(-1).float()}


def _sketch(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor shaped {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"{len(value)} things"
    return "none" if value is None else f"a {type(value).__name__}"
