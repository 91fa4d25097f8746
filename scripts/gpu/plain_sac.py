"""SAC's gradient step as one would write it in PyTorch, plain or recorded as one CUDA graph.

`python3 -m gpu.plain_sac WORK` prints its steps a second. WORK is a JSON object with the `job`, the
`device`, `graph` and the `seconds` to time for. Replay is on the device and holds made-up rows, so
no time goes to an environment.
"""

import copy
import json
import math
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import gymnasium
import torch
from torch import Tensor, nn

REPLAY_ROWS = 100_000
GAMMA = 0.99
WARM_UP_STEPS = 3


def mlp(*widths: int) -> nn.Module:
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def values_of(critics: nn.ModuleList, observations: Tensor, actions: Tensor) -> list[Tensor]:
    inputs = torch.cat([observations, actions], 1)
    return [critic(inputs) for critic in critics]


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()


class PlainSac:
    def __init__(self, job: Any, device: str, capturable: bool) -> None:
        env: Any = gymnasium.make(job["env"]["gymnasium"])
        (inputs,), (self.action_size,) = env.observation_space.shape, env.action_space.shape
        hidden, self.train, self.device = job["model"]["hidden"], job["train"], device
        self.actor = mlp(inputs, *hidden, 2 * self.action_size).to(device)
        twins = [mlp(inputs + self.action_size, *hidden, 1) for _ in range(2)]
        self.critics = nn.ModuleList(twins).to(device)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_temperature = torch.zeros((), device=device, requires_grad=True)
        self.actor_adam, self.critic_adam, self.temperature_adam = (
            torch.optim.Adam(
                weights, self.train["lr"], capturable=capturable, fused=capturable or None
            )
            for weights in (
                self.actor.parameters(),
                self.critics.parameters(),
                [self.log_temperature],
            )
        )
        # The columns are observations, actions, rewards and next observations.
        widths = (inputs, self.action_size, 1, inputs)
        self.replay = [torch.randn(REPLAY_ROWS, width, device=device) for width in widths]

    def act(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Returns actions and log-probabilities. torch.distributions would wait for the GPU."""
        mean, log_std = self.actor(observations).chunk(2, 1)
        log_std = log_std.clamp(-20, 2)
        noise = torch.randn_like(mean)
        actions = torch.tanh(mean + log_std.exp() * noise)
        gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        return actions, (gaussian - torch.log(1 - actions.square() + 1e-6)).sum(1, keepdim=True)

    def step(self) -> None:
        rows = torch.randint(REPLAY_ROWS, (self.train["minibatch"],), device=self.device)
        observations, actions, rewards, later = (column[rows] for column in self.replay)
        with torch.no_grad():
            temperature = self.log_temperature.exp()
            later_actions, log_probs = self.act(later)
            later_values = torch.minimum(*values_of(self.targets, later, later_actions))
            targets = rewards + GAMMA * (later_values - temperature * log_probs)
        first, second = values_of(self.critics, observations, actions)
        descend(self.critic_adam, ((first - targets).square() + (second - targets).square()).mean())

        actions, log_probs = self.act(observations)
        values = torch.minimum(*values_of(self.critics, observations, actions))
        descend(self.actor_adam, (temperature * log_probs - values).mean())
        shortfall = (log_probs.detach() - self.action_size).mean()
        descend(self.temperature_adam, -self.log_temperature * shortfall)
        with torch.no_grad():
            slow: list[Tensor] = list(self.targets.parameters())
            torch._foreach_lerp_(slow, list(self.critics.parameters()), self.train["tau"])


def recorded(step: Callable[[], None]) -> Callable[[], None]:
    # PyTorch asks for the steps before a capture to be on a stream other than the default one.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def steps_a_second(work: Any) -> float:
    sac = PlainSac(work["job"], work["device"], work["graph"])
    step = recorded(sac.step) if work["graph"] else sac.step
    rollout = work["job"]["rollout"]
    steps = rollout["envs"] * rollout["steps"]

    def update() -> None:
        for _ in range(steps):
            step()
        # This waits for the device once for each batch, as a learner does.
        assert sac.log_temperature.isfinite()

    update()
    start, updates = time.perf_counter(), 0
    while updates == 0 or time.perf_counter() - start < work["seconds"]:
        update()
        updates += 1
    return float(updates * steps / (time.perf_counter() - start))


if __name__ == "__main__":
    print(steps_a_second(json.loads(sys.argv[1])))
