"""PPO on Pong as one would write it in PyTorch, on ale-py's vector environment in C++.

`python3 -m gpu.plain_ppo WORK` prints its steps a second. WORK is a JSON object with the `job`, the
`device` and the `seconds` to time for. Frames stay bytes, and the batch is kept on the device.
"""

import json
import sys
import time
from typing import Any

import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode
from torch import Tensor, nn

from .plain_update import make_model

STACK = 4
ACTIONS = 6


class PlainPong:
    def __init__(self, job: Any, device: str) -> None:
        self.train, self.device = job["train"], device
        self.steps, self.envs = job["rollout"]["steps"], job["rollout"]["envs"]
        # These make it the game that rollq plays as ALE/Pong-v5.
        self.env = AtariVectorEnv(
            "pong",
            self.envs,
            repeat_action_probability=0.25,
            use_fire_reset=False,
            autoreset_mode=AutoresetMode.SAME_STEP,
        )
        self.model = make_model({"stack": STACK, "actions": ACTIONS}).to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), self.train["lr"], eps=1e-5)
        self.frames = torch.from_numpy(self.env.reset(seed=1)[0]).to(device, copy=True)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        features = self.model["trunk"](frames / 255.0)
        return self.model["actor"](features).log_softmax(1), self.model["critic"](features)[:, 0]

    @torch.no_grad()
    def sample(self) -> list[Tensor]:
        """Returns the frames, actions, log-probabilities, advantages and value targets."""
        rows, outcomes = [], []
        for _ in range(self.steps):
            log_probs, values = self.forward(self.frames)
            actions = torch.multinomial(log_probs.exp(), 1)
            rows.append((self.frames, actions, log_probs.gather(1, actions)[:, 0], values))
            frames, rewards, terminated, truncated, _ = self.env.step(actions[:, 0].cpu().numpy())
            outcomes.append((torch.tensor(rewards), torch.tensor(terminated | truncated)))
            self.frames = torch.from_numpy(frames).to(self.device, copy=True)
        seen, actions, log_probs, values = map(torch.stack, zip(*rows, strict=True))
        paid, ended = map(torch.stack, zip(*outcomes, strict=True))
        later = self.forward(self.frames)[1]
        advantages = self.advantages(paid, ended, values.cpu(), later.cpu()).to(self.device)
        targets = advantages + values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return [column.flatten(0, 1) for column in (seen, actions, log_probs, advantages, targets)]

    def advantages(self, rewards: Tensor, ended: Tensor, values: Tensor, later: Tensor) -> Tensor:
        advantages, following = torch.zeros_like(values), torch.zeros_like(later)
        for step in reversed(range(self.steps)):
            discount = self.train["gamma"] * ~ended[step]
            error = rewards[step] + discount * later - values[step]
            following = advantages[step] = error + discount * self.train["gae_lambda"] * following
            later = values[step]
        return advantages

    def step(self, *minibatch: Tensor) -> Tensor:
        frames, actions, old, advantages, targets = minibatch
        log_probs, values = self.forward(frames)
        ratio = (log_probs.gather(1, actions)[:, 0] - old).exp()
        clipped = ratio.clamp(1 - self.train["clip"], 1 + self.train["clip"])
        loss = -torch.min(ratio * advantages, clipped * advantages).mean()
        loss = loss + 0.5 * (values - targets).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        return loss.detach()

    def update(self) -> None:
        batch, rows = self.sample(), self.steps * self.envs
        losses = [
            self.step(*(column[index] for column in batch))
            for _ in range(self.train["epochs"])
            for index in torch.randperm(rows, device=self.device).split(self.train["minibatch"])
        ]
        # Reading the losses also waits for the device.
        assert torch.stack(losses).isfinite().all()


def steps_a_second(work: Any) -> float:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    # The emulators need the cores, on which PyTorch's idle threads would spin.
    torch.set_num_threads(1)
    ppo = PlainPong(work["job"], work["device"])
    ppo.update()
    start, updates = time.perf_counter(), 0
    while updates == 0 or time.perf_counter() - start < work["seconds"]:
        ppo.update()
        updates += 1
    return float(updates * ppo.steps * ppo.envs / (time.perf_counter() - start))


if __name__ == "__main__":
    print(steps_a_second(json.loads(sys.argv[1])))
