"""A policy-gradient loss on returns that this file computes itself. TorchScript, not Python."""

import torch

GAMMA = 0.99


def postprocess(episode: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    rewards: list[float] = episode["reward"].tolist()
    returns = [0.0] * len(rewards)
    total = 0.0
    for step in range(len(rewards) - 1, -1, -1):
        total = rewards[step] + GAMMA * total
        returns[step] = total
    return {"returns": torch.tensor(returns)}


def loss(batch: dict[str, torch.Tensor], out: dict[str, torch.Tensor]) -> torch.Tensor:
    returns = batch["returns"]
    advantages = (returns - returns.mean()) / (returns.std() + 1e-8)
    return -(out["log_prob"] * advantages).mean()
