"""Random network distillation (Burda et al. 2019): a predictor learns to copy a fixed random
network, and its error pays for observations that have seldom been seen."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# A cell of MiniGrid is three codes: its object, that object's colour, and a door's state.
CODES = (11, 6, 3)

Tensors = dict[str, Tensor]


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, outputs))


class Net(nn.Module):
    def __init__(self, observation_space: Any, outputs: int) -> None:
        super().__init__()
        _, height, width = observation_space["image"].shape
        inputs = sum(CODES) * height * width
        self.actor, self.critic = mlp(inputs, outputs), mlp(inputs, 1)
        self.fixed, self.predictor = mlp(inputs, 32).requires_grad_(False), mlp(inputs, 32)

    def encode(self, observation: Tensors) -> Tensor:
        codes = observation["image"].long().flatten(2)
        parts = [functional.one_hot(codes[:, i], count) for i, count in enumerate(CODES)]
        return torch.cat(parts, 2).flatten(1).float()

    def forward(self, observation: Tensors) -> tuple[Tensor, Tensor]:
        x = self.encode(observation)
        return self.actor(x), self.critic(x)

    def surprise(self, observation: Tensors) -> Tensor:
        x = self.encode(observation)
        return torch.square(self.predictor(x) - self.fixed(x)).mean(1)


def postprocess(episode: dict[str, Any], model: Net, bonus: float) -> Tensors:
    return {"reward": episode["reward"] + bonus * model.surprise(episode["next_observation"])}


def loss(batch: dict[str, Any], out: Tensors, model: Net) -> Tensors:
    surprise = model.surprise(batch["next_observation"]).mean()
    return {"loss": out["loss"] + surprise, "surprise": surprise}
