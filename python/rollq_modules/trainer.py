"""The Trainer of lib/model/trainer.h. Each public method answers the call of that name."""

from collections.abc import Iterator

import torch
from torch import Tensor

from . import losses
from .devices import open_device, seed_all
from .means import Means
from .network import Network, Out
from .shared_memory import Arrays, Message, Values
from .staged import OWN, StagedBatch
from .trainable import Trainable
from .user_loss import UserLoss, users_batch

# A pass without gradients takes about so many elements of observations at a time.
_ELEMENTS_AT_ONCE = 1 << 22
_POLICY_TERMS = ("action", "advantage", "proximal_log_prob", "weight")


class Trainer:
    def __init__(self, values: Values) -> None:
        self._spec, self._seed = values["model"], values["seed"]
        self._device = open_device(values)
        self._trainable = Trainable(lambda: Network(self._spec, self._device))
        self.parts = [self._trainable]
        self._network = self._trainable.network
        self._staged = StagedBatch(self._device)
        self._user = UserLoss(values["loss"], self._network) if values["loss"] else None
        self._gradient = torch.zeros(0)
        self._means = Means()

    def functions(self, _values: Values, _arrays: Arrays) -> Message:
        assert self._user
        return {"loss": bool(self._user.loss), "postprocess": bool(self._user.postprocess)}, {}

    def stage(self, _values: Values, arrays: Arrays) -> None:
        self._staged.stage(arrays)

    def _reseed(self, purpose: str) -> None:
        seed_all(self._device, self._seed, self._trainable.steps, self._staged.checksum, purpose)

    def _passes(self, network: Network, first: int, end: int) -> Iterator[tuple[Tensor, Out]]:
        """Runs those rows in evaluation mode, a part at a time. Sequences may hold others too."""
        network.set_training(False)
        staged, most = self._staged, max(_ELEMENTS_AT_ONCE // self._spec["size"], 1)
        if not network.state_size:
            for start in range(first, end, most):
                index = staged.index(start, min(start + most, end))
                yield index, network(staged.observations(index), with_critic=True)
            return
        at_once = max(most // self._spec["sequence"], 1)
        for units in staged.sequences_before(end).split(at_once):
            index, state, steps = staged.packed(units, end)
            yield index, network.unrolled(staged.observations(index), state, steps)

    def _scores(self, out: Out, index: Tensor) -> Tensor:
        masks = self._staged.masks(index)
        return losses.scores_of(self._spec, out["outputs"], out.get("value"), masks)

    def _scores_of_rows(self, network: Network, first: int, end: int) -> Tensor:
        scores = torch.empty(end - first, self._spec["outputs"], device=self._device)
        for index, out in self._passes(network, first, end):
            if network.state_size:
                kept = (index >= first) & (index < end)
                index, out = index[kept], {"outputs": out["outputs"][kept]}
            scores[index - first] = self._scores(out, index)
        return scores

    def _predictions(self, decisions: int, valued: int) -> Arrays:
        end = max(decisions, valued)
        # A sequence may reach past the end. Such rows all go to one spare place.
        log_probs, values = torch.zeros(2, end + 1, device=self._device)
        for index, out in self._passes(self._network, 0, end):
            places = index.clamp(max=end)
            if valued:
                values[places] = out["value"]
            if decisions:
                acted = index.clamp(max=decisions - 1)
                action = self._staged.columns["action"][acted]
                log_probs[places] = losses.score_actions(
                    self._spec, self._scores(out, acted), self._network.log_std, action
                )["log_prob"]
        return {"log_probs": log_probs[:decisions], "values": values[:valued]}

    def forward(self, values: Values, _arrays: Arrays) -> Message:
        self._reseed("forward")
        found: Arrays = {}
        if values["log_probs"] or values["values"]:
            found = self._predictions(values["log_probs"], values["values"])
        if count := values["scores"]:
            network = self._trainable.target if values["of_target"] else self._network
            first = values["first_scored"]
            found["scores"] = self._scores_of_rows(network, first, first + count)
        return {}, found

    def stage_q_targets(self, values: Values, arrays: Arrays) -> None:
        self._reseed("targets")
        self._staged.stage({OWN + name: array for name, array in arrays.items()})
        columns, count = self._staged.columns, len(arrays["reward"])
        valuing = choosing = self._scores_of_rows(self._trainable.target, count, 2 * count)
        if values["double"]:
            choosing = self._scores_of_rows(self._network, count, 2 * count)
        later = losses.value_of_best(choosing, valuing)
        columns["value_target"] = columns[OWN + "reward"] + columns[OWN + "discount"] * later

    def gradient(self, loss: Values, arrays: Arrays) -> Message:
        self._reseed("gradient")
        network, staged = self._network, self._staged
        network.set_training(True)
        with torch.enable_grad():
            if network.state_size:
                index, state, steps = staged.packed(arrays["rows"])
                out = network.unrolled(staged.observations(index), state, steps)
            else:
                index = arrays["rows"].to(self._device, torch.int64)
                out = network(staged.observations(index), with_critic=True)
            batch, ours, terms = getattr(self, f"_{loss['kind']}")(loss, out, index)
            total = ours["loss"]
            metrics: Arrays = {}
            if self._user and self._user.loss:
                batch = users_batch(network.observations, staged, index) | batch
                batch |= self._factors(loss)
                if "proximal_value" in staged.columns:
                    batch.setdefault("value", staged.columns["proximal_value"][index])
                total, metrics = self._user(batch, out, ours)
        self._gradient = self._trainable.gradient_of(total)
        if terms:
            self._means.add(terms)
        if metrics:
            self._means.add({OWN + name: number for name, number in metrics.items()})
        if not loss.get("errors"):
            return {}, {}
        return {}, {"errors": ours["action_value"] - self._staged.columns["value_target"][index]}

    def _factors(self, loss: Values) -> Arrays:
        keys = {"entropy_weight": "entropy", "clip": "clip", "value_weight": "value"}
        return {
            name: torch.tensor(loss[key], device=self._device)
            for name, key in keys.items()
            if key in loss
        }

    # Each of these three gives the batch that it read, what it adds to `out`, and its statistics.

    def _policy_gradient(self, loss: Values, out: Out, index: Tensor) -> tuple[Arrays, ...]:
        names: tuple[str, ...] = _POLICY_TERMS
        if self._spec["critic"]:
            names += ("value_target", "proximal_value") if loss["value_clip"] else ("value_target",)
        batch = self._staged.rows_of(names, index)
        scores = self._scores(out, index)
        ours = losses.score_actions(self._spec, scores, self._network.log_std, batch["action"])
        ours["loss"], terms = losses.policy_gradient(loss, batch, out | ours)
        return batch, ours, terms

    def _temporal_difference(self, loss: Values, out: Out, index: Tensor) -> tuple[Arrays, ...]:
        batch = self._staged.rows_of(("action", "value_target", "weight"), index)
        if "weight" not in batch:
            batch["weight"] = torch.ones_like(batch["value_target"])
        scores = self._scores(out, index)
        chosen = scores.gather(1, batch["action"].unsqueeze(1)).squeeze(1)
        ours = {"action_values": scores, "action_value": chosen}
        ours["loss"], terms = losses.temporal_difference(loss, batch, ours)
        return batch, ours, terms

    def _backward(self, _loss: Values, out: Out, index: Tensor) -> tuple[Arrays, ...]:
        batch = self._staged.rows_of(("grad_output",), index)
        loss = (self._network.last_layer(out) * batch["grad_output"]).sum() / len(index)
        return batch, {"loss": loss}, {}

    def read_gradient(self, _values: Values, _arrays: Arrays) -> Message:
        return {}, self._trainable.named_gradient(self._gradient)

    def set_gradient(self, _values: Values, arrays: Arrays) -> None:
        self._gradient = self._trainable.adopt_gradient(arrays)

    def apply(self, step: Values, _arrays: Arrays) -> None:
        self._means.add({"gradient_norm": self._trainable.apply(self._gradient, step)})

    def update_target(self, values: Values, _arrays: Arrays) -> None:
        self._trainable.move_target(values["rate"])

    def take_metrics(self, _values: Values, _arrays: Arrays) -> Message:
        return {}, self._means.take()

    def postprocess(self, values: Values, arrays: Arrays) -> Message:
        assert self._user
        seed_all(self._device, values["seed"])
        self._network.set_training(False)
        terms = {name: array.to(self._device, copy=True) for name, array in arrays.items()}
        index = terms.pop("row").long()
        episode = terms | users_batch(self._network.observations, self._staged, index)
        return {}, self._user.postprocessed(episode)
