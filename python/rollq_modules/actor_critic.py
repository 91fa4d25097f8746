"""The gradient steps of SAC and TD3, as lib/algorithms/sac and lib/algorithms/td3 describe them."""

from functools import partial

import torch
from torch import Tensor

from .devices import open_device, seed_all
from .losses import squashed_draw
from .means import Means
from .network import Critic, Network, Out
from .shared_memory import Arrays, Message, Values, numbers
from .staged import OWN, StagedBatch
from .trainable import Trainable
from .user_loss import UserLoss, users_batch


def _value(critic: Network, rows: Tensor, action: Tensor) -> Out:
    assert isinstance(critic, Critic)
    return critic.value(rows, action)


class ActorCritic:
    """The network that a loss trains is in training mode, and all others in evaluation mode."""

    def __init__(self, values: Values) -> None:
        self._seed, self._tau = values["seed"], values["tau"]
        self._device = open_device(values)
        self._actor = Trainable(partial(Network, values["model"], self._device))
        self._critics = [Trainable(partial(self._make_critic, one)) for one in values["critics"]]
        self.parts = [self._actor, *self._critics]
        self._is_soft = values["model"]["head"] == "squashed"
        self._staged = StagedBatch(self._device)
        self._user = UserLoss(values["loss"], self._actor.network) if values["loss"] else None
        self._means = Means()

    def _make_critic(self, spec: Values) -> Critic:
        critic = Critic(spec, self._device)
        if spec["module"] and not spec["layout"]:
            spec["layout"] = {n: list(w.shape) or [1] for n, w in critic.first_weights().items()}
        return critic

    def step(self, values: Values, arrays: Arrays) -> Message:
        seed_all(self._device, self._seed, values["number"])
        noise = arrays.pop("noise").to(self._device, copy=True)
        self._staged.stage(arrays)
        count = len(arrays["action"])
        index = self._staged.index(0, count)
        rows = self._staged.observations(index)
        later = self._staged.observations(index + count)
        targets = self._targets(later, noise[-1], values["temperature"])
        answer = {"errors": self._train_critics(values["critic_adam"], rows, index, targets)}
        if values["with_actor"]:
            answer |= self._train_actor(values, rows, index, noise[0])
        if self._is_soft or values["with_actor"]:
            for trainable in self._critics if self._is_soft else self.parts:
                trainable.move_target(self._tau)
        return {}, answer

    def _targets(self, later: Tensor, noise: Tensor, temperature: float) -> Tensor:
        actor = self._actor.target
        actor.set_training(False)
        outputs = actor(later.clone())["outputs"]
        if self._is_soft:
            action, log_prob = squashed_draw(outputs, noise)
        else:
            action = (outputs.tanh() + noise).clamp(-1, 1)
        value = torch.minimum(*(_value(c.target, later, action)["value"] for c in self._critics))
        if self._is_soft:
            value = value - temperature * log_prob
        return self._staged.columns[OWN + "reward"] + self._staged.columns[OWN + "discount"] * value

    def _users_loss(self, index: Tensor, terms: Arrays, out: Out, ours: Out) -> Tensor:
        loss: Tensor = ours["loss"]
        if self._user is None:
            return loss
        batch = users_batch(self._actor.network.observations, self._staged, index) | terms
        loss, metrics = self._user(batch, out, ours)
        part = f"loss_{ours['part']}"
        self._means.add(
            {part if n == "loss" else f"loss_{n}": one.detach() for n, one in metrics.items()}
        )
        return loss

    def _train_critics(self, adam: Values, rows: Tensor, index: Tensor, targets: Tensor) -> Tensor:
        """Returns the mean size of each transition's two errors."""
        columns, sizes = self._staged.columns, []
        for critic in self._critics:
            critic.network.set_training(True)
            with torch.enable_grad():
                out = _value(critic.network, rows, columns["action"])
                value = out.pop("value")
                error = value - targets
                loss = (columns[OWN + "weight"] * error.square()).mean() / 2
                ours = {"part": "critic", "action_value": value, "loss": loss}
                total = self._users_loss(index, {"value_target": targets}, out, ours)
            norm = critic.apply(critic.gradient_of(total), adam)
            self._means.add(
                {"value_loss": loss, "action_value": value.mean(), "critic_gradient_norm": norm}
            )
            sizes.append(error.abs())
        return torch.add(sizes[0], sizes[1]) / 2

    def _train_actor(self, values: Values, rows: Tensor, index: Tensor, noise: Tensor) -> Arrays:
        actor = self._actor
        actor.network.set_training(True)
        for critic in self._critics:
            critic.network.set_training(False)
        with torch.enable_grad():
            out = actor.network(rows.clone())
            ours: Out = {"part": "actor"}
            if self._is_soft:
                ours["action"], ours["log_prob"] = squashed_draw(out["outputs"], noise)
                one, other = (_value(c.network, rows, ours["action"]) for c in self._critics)
                value = torch.where(other["value"] < one["value"], other["value"], one["value"])
                loss = (values["temperature"] * ours["log_prob"] - value).mean()
            else:
                ours["action"] = out["outputs"].tanh()
                value = _value(self._critics[0].network, rows, ours["action"])["value"]
                loss = -value.mean()
            total = self._users_loss(index, {}, out, ours | {"action_value": value, "loss": loss})
        norm = actor.apply(actor.gradient_of(total), values["adam"])
        entropy = {"entropy": -ours["log_prob"].mean()} if self._is_soft else {}
        self._means.add({"policy_loss": loss, "gradient_norm": norm} | entropy)
        return numbers(entropy)

    def take_metrics(self, _values: Values, _arrays: Arrays) -> Message:
        return {}, self._means.take()
