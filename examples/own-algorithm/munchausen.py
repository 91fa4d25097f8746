"""Munchausen DQN (Vieillard et al. 2020): soft Q-learning that adds the scaled log-probability of
each action to its reward."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Munchausen:
    def __init__(self, model: nn.Module, settings: Any) -> None:
        self.model, self.settings = model, settings
        self.target = copy.deepcopy(model).eval()
        self.optimizer = torch.optim.Adam(model.parameters(), settings.lr)

    @torch.no_grad()
    def targets(self, batch: dict[str, Tensor]) -> Any:
        temperature = self.settings.temperature
        log_probs = (self.target(batch["observation"]) / temperature).log_softmax(1)
        taken = log_probs.gather(1, batch["action"][:, None])[:, 0]
        bonus = self.settings.scale * (temperature * taken).clamp(min=-1)
        later = temperature * (self.target(batch["next_observation"]) / temperature).logsumexp(1)
        return batch["reward"] + bonus + batch["discount"] * later

    def update(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        value = self.model(batch["observation"]).gather(1, batch["action"][:, None])[:, 0]
        targets = self.targets(batch)
        errors = functional.huber_loss(value, targets, reduction="none")
        loss = (batch["weight"] * errors).mean()

        # train.lr may be a schedule, and a resumed run may change it.
        self.optimizer.param_groups[0]["lr"] = self.settings.lr
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            for old, new in zip(self.target.parameters(), self.model.parameters(), strict=True):
                old.lerp_(new, self.settings.tau)
        return {"loss": loss, "action_value": value.mean(), "errors": value - targets}

    def state_dict(self) -> dict[str, Any]:
        return {"target": self.target.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.target.load_state_dict(state["target"])
        self.optimizer.load_state_dict(state["optimizer"])
