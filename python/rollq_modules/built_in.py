"""The built-in networks of lib/model/model_spec.h, for users' losses and algorithms to train."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .observations import BYTE_SCALE, Observations
from .shared_memory import Arrays, Values

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": functional.elu,
}


class Tower(nn.Module):
    """The weights whose names start with "actor." or with "critic.". They start at zero."""

    def __init__(self, spec: Values, network: str) -> None:
        super().__init__()
        self._spec, self._prefix = spec, f"{network}."
        self._weights = {
            name.removeprefix(self._prefix): nn.Parameter(torch.zeros(shape))
            for name, shape in spec["layout"].items()
            if name.startswith(self._prefix) and name != "actor.log_std"
        }
        for name, weight in self._weights.items():
            self.register_parameter(name.replace(".", "_"), weight)
        self._depth = spec["depth"][network]
        self._has_layer_norm = spec["layer_norm"][network]
        self._activate = _ACTIVATIONS[spec["activation"]]

    def named_weights(self) -> Arrays:
        return {self._prefix + name: weight for name, weight in self._weights.items()}

    def _layer(self, name: str | int) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _convolved(self, x: Tensor, prefix: str, strides: list[int]) -> Tensor:
        if self._spec["standardize_frames"]:
            x = x - x.mean((2, 3), keepdim=True)
            x = x * (x.square().mean((2, 3), keepdim=True) + BYTE_SCALE**2).rsqrt()
        x = x.contiguous(memory_format=torch.channels_last)
        for index, stride in enumerate(strides):
            x = self._activate(functional.conv2d(x, *self._layer(f"{prefix}conv.{index}"), stride))
        return x.permute(0, 2, 3, 1).flatten(1)

    def _encoded(self, x: Tensor, member: Values, prefix: str) -> Tensor:
        if member["pixels"]:
            x = x * BYTE_SCALE
        if member["strides"]:
            channels, height, width = member["image"]
            if member["channels_last"]:
                x = x.unflatten(2, (height * width, -1)).transpose(2, 3)
            x = self._convolved(x.reshape(-1, channels, height, width), prefix, member["strides"])
        x = x.flatten(1)
        for index in range(member["depth"]):
            x = self._activate(functional.linear(x, *self._layer(f"{prefix}{index}")))
        return x

    def _members_encoded(self, x: Tensor) -> Tensor:
        members = self._spec["members"]
        frames = x.view(len(x), self._spec["frames"], -1).split([one["size"] for one in members], 2)
        plain, parts = [], []
        for index, (member, own) in enumerate(zip(members, frames, strict=True)):
            if member["critic_only"] and self._prefix == "actor.":
                continue
            if member["is_plain"]:
                plain.append(own)
            else:
                parts.append(self._encoded(own, member, f"encoder.{index}."))
        return torch.cat([torch.cat(plain, 2).flatten(1), *parts] if plain else parts, 1)

    def features(self, x: Tensor, action: Tensor | None = None) -> Tensor:
        if self._spec["members"]:
            x = self._members_encoded(x)
        elif self._spec["strides"]:
            x = self._convolved(x.view(-1, *self._spec["image"]), "", self._spec["strides"])
        if action is not None:
            x = torch.cat([x, action], 1)
        for index in range(self._depth):
            x = functional.linear(x, *self._layer(index))
            x = self._activate(functional.layer_norm(x, x.shape[1:]) if self._has_layer_norm else x)
        return x

    def remember(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The memory's output and its next state."""
        (given, given_bias), (kept, kept_bias) = map(self._layer, ("memory.input", "memory.state"))
        if self._spec["memory"] == "gru":
            state = torch.gru_cell(x, state, given, kept, given_bias, kept_bias)
            return state, state
        hidden, cell = torch.lstm_cell(x, state.chunk(2, 1), given, kept, given_bias, kept_bias)
        return hidden, torch.cat([hidden, cell], 1)

    def head(self, features: Tensor) -> Tensor:
        return functional.linear(features, *self._layer(self._depth))

    def value(self, x: Tensor, action: Tensor | None = None) -> Tensor:
        """Of a critic without memory."""
        return self.head(self.features(x, action)).squeeze(1)


class BuiltIn(nn.Module):
    """It returns what a user's module would: outputs, then any value, then any state."""

    def __init__(self, spec: Values, observations: Observations) -> None:
        super().__init__()
        self._spec, self._observations = spec, observations
        self.actor = Tower(spec, "actor")
        self.critic = Tower(spec, "critic") if spec["critic"] else None
        self.state_size: int = spec["memory_size"]

    def named_weights(self) -> Arrays:
        return self.actor.named_weights() | (self.critic.named_weights() if self.critic else {})

    def forward(self, observation: Any, state: Tensor | None = None) -> Any:
        return self.of_floats(self._observations.floats_in(observation), state)

    def of_floats(self, x: Tensor, state: Tensor | None) -> Any:
        is_separate = self.critic and not self._spec["shared_critic"]
        towers = [self.actor, self.critic] if self.critic and is_separate else [self.actor]
        features, states = [tower.features(x) for tower in towers], []
        if self.state_size:
            assert state is not None
            for index, own in enumerate(state.chunk(len(towers), 1)):
                features[index], later = towers[index].remember(features[index], own)
                states.append(later)
        returned = [self.actor.head(features[0])]
        if self._spec["head"] == "dueling":
            returned = [returned[0][:, :-1], returned[0][:, -1]]
        if self.critic:
            returned.append(self.critic.head(features[-1]).squeeze(1))
        if states:
            returned.append(torch.cat(states, 1))
        return returned[0] if len(returned) == 1 else tuple(returned)
