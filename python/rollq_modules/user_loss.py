"""A user's loss(batch, out) and postprocess(episode), and what they may return."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from rollq_host.faults import FatalError
from rollq_host.loading import find, import_place
from torch import Tensor

from .network import Network, Out, params_of
from .observations import Observations
from .shared_memory import Arrays, Values
from .staged import StagedBatch


def users_batch(observations: Observations, staged: StagedBatch, index: Tensor) -> dict[str, Any]:
    """What users' code finds in every `batch`, whatever the algorithm."""
    later = staged.next_index(index)
    batch: dict[str, Any] = staged.rows_of(("action", "mask"), index) | staged.own_rows(index)
    batch["observation"] = observations.tensors(staged.observations(index))
    batch["next_observation"] = observations.tensors(staged.observations(later))
    if "mask" in batch and len(staged.columns["mask"]) > len(staged.columns["action"]):
        batch["next_mask"] = staged.masks(later)
    return batch


def metrics_in(source: str, returned: Mapping[Any, Any], device: torch.device) -> Arrays:
    """Tensors of no dimensions."""
    metrics = {}
    for name, value in returned.items():
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w./-]{0,99}", name):
            raise FatalError(
                f"{source} returned a metric named {name!r:.120}; use up to 100 letters, digits "
                "and _ . / -"
            )
        try:
            metrics[name] = torch.as_tensor(value).to(device, torch.float32).reshape(())
        except (RuntimeError, TypeError, ValueError):
            found = f"shaped {list(value.shape)}" if hasattr(value, "shape") else f"{value!r:.60}"
            raise FatalError(
                f"{source} returned '{name}' {found}; make it one number, as with .mean()"
            ) from None
    return metrics


class _Function:
    """It gets `model`, and each of train.params, if it has a parameter of that name."""

    def __init__(self, function: Callable[..., Any], offered: Values) -> None:
        self._function = function
        parameters = inspect.signature(function).parameters
        takes_all = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
        self.taken = {n: value for n, value in offered.items() if takes_all or n in parameters}

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments, **self.taken)


class UserLoss:
    def __init__(self, code: Values, network: Network) -> None:
        self.name: str = code["target"]
        self._network = network
        place, _, name = self.name.rpartition(":")
        named, beside = find(self.name), getattr(import_place(place), "postprocess", None)
        if isinstance(named, type) or not callable(named):
            raise FatalError(f"train.loss must name a function, and {self.name} is {named!r:.80}")
        params = params_of(code)
        offered = params | {"model": network.module}
        self.loss = None if name == "postprocess" else _Function(named, offered)
        self.postprocess = _Function(beside, offered) if callable(beside) else None
        for key in params:
            if not any(key in one.taken for one in (self.loss, self.postprocess) if one):
                raise FatalError(
                    f"train.params has '{key}', and {self.name} takes no such argument"
                )
        if self.postprocess and network.spec["head"] not in ("categorical", "gaussian"):
            raise FatalError(
                f"{place} defines postprocess, and this algorithm learns from single transitions, "
                "not from episodes; do that work in the loss"
            )

    def __call__(self, batch: dict[str, Any], out: Out, ours: Out) -> tuple[Tensor, Arrays]:
        """The loss and its metrics. `out` is the module's, and `ours` what rollq adds to that."""
        assert self.loss
        if taken := sorted(out.keys() & ours.keys()):
            raise FatalError(
                f"{self._network.name}: forward returned '{taken[0]}', which is rollq's name for "
                "something else in a loss's `out`; give it another"
            )
        returned = self.loss(batch, out | ours)
        named = returned if isinstance(returned, Mapping) else {"loss": returned}
        if not isinstance(named.get("loss"), Tensor):
            raise FatalError(
                f"{self.name} must return a tensor, or a dictionary with one under the key 'loss'"
            )
        metrics = metrics_in(self.name, named, self._network.device)
        if not metrics["loss"].requires_grad:
            raise FatalError(
                f"{self.name}: the loss does not depend on the model; compute it from `out` or "
                "`model`, without .detach()"
            )
        return metrics["loss"], metrics

    def postprocessed(self, episode: dict[str, Any]) -> Arrays:
        """The tensors that the function adds or changes."""
        assert self.postprocess
        versions = {n: one._version for n, one in episode.items() if isinstance(one, Tensor)}
        returned = self.postprocess(dict(episode))
        if not isinstance(returned, Mapping) or not returned:
            raise FatalError(f"{self.name}: postprocess must return a dictionary of tensors")
        changed = {}
        for name, value in returned.items():
            if value is episode.get(name) and getattr(value, "_version", None) == versions.get(
                name
            ):
                continue
            tensor = torch.as_tensor(value).detach()
            changed[str(name)] = tensor.float() if tensor.is_floating_point() else tensor.long()
        return changed
