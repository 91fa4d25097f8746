"""PPO's update as one would write it in PyTorch, to compare update_bench with.

`plain_update.py WORKLOAD...` takes the JSON objects that updates.py describes, and prints a line of
JSON for each. The batch is uploaded once, as bytes if it is images, and the statistics are read
once. It uses no graphs, no compilation and no pinned memory.
"""

import json
import sys
import time
import tomllib
from typing import Any

import numpy as np
import torch
from torch import nn


def make_model(work: dict[str, Any]) -> Any:
    actions = work["actions"]
    if work["stack"] == 1:
        (inputs,), width = work["observation"], work.get("width", 512)

        def tower(outputs: int) -> Any:
            hidden = [nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
            return nn.Sequential(*hidden, nn.Linear(width, outputs))

        return nn.ModuleDict({"trunk": nn.Identity(), "actor": tower(actions), "critic": tower(1)})
    trunk = nn.Sequential(
        *(nn.Conv2d(work["stack"], 32, 8, 4), nn.ReLU()),
        *(nn.Conv2d(32, 64, 4, 2), nn.ReLU()),
        *(nn.Conv2d(64, 64, 3, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()),
    )
    heads = {"actor": nn.Linear(512, actions), "critic": nn.Linear(512, 1)}
    return nn.ModuleDict({"trunk": trunk, **heads})


def advantages_of(rewards: Any, values: Any) -> Any:
    """For rewards [steps, envs] and values [steps + 1, envs] of episodes that do not end."""
    advantages = np.zeros_like(rewards)
    following = 0.0
    for step in reversed(range(len(rewards))):
        error = rewards[step] + 0.99 * values[step + 1] - values[step]
        following = advantages[step] = error + 0.99 * 0.95 * following
    return advantages


class PlainPpo:
    def __init__(self, work: dict[str, Any]) -> None:
        job = tomllib.loads(work["job"])
        self.train = job["train"]
        self.device = work["device"]
        self.model = make_model(work).to(self.device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), self.train["lr"], eps=1e-5)
        torch.backends.cuda.matmul.allow_tf32 = self.train["precision"] != "float32"
        torch.backends.cudnn.allow_tf32 = self.train["precision"] != "float32"

        random = np.random.default_rng(1)
        steps, envs = job["rollout"]["steps"], job["rollout"]["envs"]
        channels, *image = work["observation"]
        shape = ((steps + 1) * envs, channels * work["stack"], *image)
        self.observations = (
            random.integers(256, size=shape, dtype=np.uint8)
            if image
            else random.standard_normal(shape, dtype=np.float32)
        )
        self.actions = random.integers(work["actions"], size=steps * envs)
        self.rewards = random.standard_normal((steps, envs), dtype=np.float32)

    def forward(self, observations: Any) -> tuple[Any, Any]:
        if observations.dtype == torch.uint8:
            observations = observations / 255.0
        lowered = self.train["precision"] == "bfloat16"
        with torch.autocast(self.device, torch.bfloat16, enabled=lowered):
            features = self.model["trunk"](observations)
            logits, values = self.model["actor"](features), self.model["critic"](features)
        return logits.float().log_softmax(1), values.float().squeeze(1)

    def step(self, observations: Any, actions: Any, old: Any, advantages: Any, targets: Any) -> Any:
        log_probs, values = self.forward(observations)
        log_ratio = log_probs.gather(1, actions).squeeze(1) - old
        ratio = log_ratio.exp()
        policy_loss = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        value_loss = (values - targets).square().mean()
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        self.optimizer.zero_grad()
        (policy_loss + 0.5 * value_loss - 0.01 * entropy).backward()
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        with torch.no_grad():
            kl = (ratio - 1 - log_ratio).mean()
            clipped = ((ratio - 1).abs() > 0.2).float().mean()
            return torch.stack([policy_loss, value_loss, entropy, kl, clipped, norm])

    def update(self) -> None:
        rows, minibatch = len(self.actions), self.train["minibatch"]
        observations = torch.from_numpy(self.observations).to(self.device)
        actions = torch.from_numpy(self.actions).to(self.device).unsqueeze(1)
        with torch.no_grad():
            parts = [self.forward(part) for part in observations.split(minibatch)]
            log_probs, values = (torch.cat(column) for column in zip(*parts, strict=True))
        old = log_probs[:rows].gather(1, actions).squeeze(1)
        found = advantages_of(self.rewards, values.cpu().numpy().reshape(len(self.rewards) + 1, -1))
        advantages = torch.from_numpy(found).to(self.device).flatten()
        targets = advantages + values[:rows]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        columns = (observations, actions, old, advantages, targets)
        statistics = [
            self.step(*(column[index] for column in columns))
            for _ in range(self.train["epochs"])
            for index in torch.randperm(rows, device=self.device).split(minibatch)
        ]
        assert torch.stack(statistics).mean(0).cpu().isfinite().all()
        # What the workers would be sent.
        for weight in self.model.state_dict().values():
            weight.cpu()


def time_updates(work: dict[str, Any]) -> dict[str, Any]:
    ppo = PlainPpo(work)
    seconds = []
    for _ in range(work["updates"]):
        start = time.perf_counter()
        ppo.update()
        seconds.append(time.perf_counter() - start)
    return {"seconds": seconds, "weights": sum(p.numel() for p in ppo.model.parameters())}


if __name__ == "__main__":
    for workload in sys.argv[1:]:
        print(json.dumps(time_updates(json.loads(workload))), flush=True)
