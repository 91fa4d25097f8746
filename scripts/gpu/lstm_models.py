"""Users' models with nn.LSTM, whose backward pass cuDNN refuses in evaluation mode.

`lstm_models.py FILE` saves the one for CartPole as TorchScript.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

WIDTH = 32


class Recurrent(nn.Module):
    """It leaves a file in the folder `marks` for each device on which its LSTM got a gradient."""

    state_size = 2 * WIDTH

    def __init__(self, observation_space: Any, outputs: int, marks: str) -> None:
        super().__init__()
        self.lstm = nn.LSTM(observation_space.shape[0], WIDTH)
        self.actor, self.critic = nn.Linear(WIDTH, outputs), nn.Linear(WIDTH, 1)
        self.marks = Path(marks)

    def mark(self, grad: Tensor) -> None:
        (self.marks / f"backward-{grad.device.type}").touch()

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        before = tuple(half.contiguous() for half in state.unsqueeze(0).chunk(2, dim=2))
        _, (hidden, cell) = self.lstm(observation.unsqueeze(0), before)
        if hidden.requires_grad:
            hidden.register_hook(self.mark)
        return self.actor(hidden[0]), self.critic(hidden[0]), torch.cat([hidden[0], cell[0]], 1)


class CartPoleReader(nn.Module):
    """TorchScript models have no memory, so this reads the cart and then the pole as a sequence."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2, WIDTH, batch_first=True)
        self.actor = nn.Linear(WIDTH, 2)

    def forward(self, observations: Tensor) -> Tensor:
        features, _ = self.lstm(observations.reshape(-1, 2, 2))
        logits: Tensor = self.actor(features[:, -1])
        return logits


if __name__ == "__main__":
    torch.manual_seed(1)
    torch.jit.script(CartPoleReader()).save(sys.argv[1])
