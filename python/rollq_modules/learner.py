"""A user's whole algorithm: Learner(model, settings), with its update and its state."""

import io
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import torch
from rollq_host.faults import FatalError
from rollq_host.loading import find

from .devices import open_device, seed_all
from .means import Means
from .network import Network, params_of
from .shared_memory import Arrays, Message, Values, byte_tensor
from .staged import StagedBatch
from .user_loss import metrics_in, users_batch

_METHODS = ("update", "state_dict", "load_state_dict")
_STATE = "learner"
_RESERVED = {"update", "steps", "time", "episodes", "return_mean", "length_mean"}


class UserAlgorithm:
    def __init__(self, values: Values) -> None:
        code = values["algorithm"]
        self._name, self._seed = code["target"], values["seed"]
        self._device = open_device(values)
        self._network = Network(values["model"], self._device)
        self._make = find(self._name)
        params = params_of(code)
        shared = values["settings"] | {"device": self._device}
        if taken := sorted(params.keys() & shared.keys()):
            raise FatalError(
                f"train.params has '{taken[0]}', which `settings` holds already; use the key of "
                "[train], or another name"
            )
        self._settings = SimpleNamespace(**shared, **params)
        self._learner: Any = None
        self._staged = StagedBatch(self._device)
        self._means = Means()
        self.parts = [self]

    def weights(self, _values: Values, _arrays: Arrays) -> Message:
        return {}, self._network.weights()

    def save(self, _values: Values, _arrays: Arrays) -> Message:
        file = io.BytesIO()
        torch.save(self._learner.state_dict(), file)
        return {}, self._network.weights() | {_STATE: byte_tensor(file.getvalue())}

    def load(self, _values: Values, state: Arrays) -> None:
        """The learner is made once the model has its weights, since it may copy them."""
        self._network.load(state)
        seed_all(self._device, self._seed, "learner")
        with torch.enable_grad():
            self._learner = self._make(self._network.module, self._settings)
        if missing := [name for name in _METHODS if not hasattr(self._learner, name)]:
            raise FatalError(f"{self._name} has no {missing[0]}; it needs {', '.join(_METHODS)}")
        if _STATE not in state:
            return
        self._network.load(state)
        file = io.BytesIO(state[_STATE].numpy().tobytes())
        # The checkpoint holds the code that reads this, so it is trusted in any case.
        self._learner.load_state_dict(torch.load(file, self._device, weights_only=False))

    def update(self, values: Values, arrays: Arrays) -> Message:
        seed_all(self._device, self._seed, values["number"])
        vars(self._settings).update(values["settings"])
        self._staged.stage(arrays)
        count = len(arrays["action"])
        batch = users_batch(self._network.observations, self._staged, self._staged.index(0, count))
        self._network.set_training(True)
        with torch.enable_grad():
            returned = self._learner.update(batch)
        if not isinstance(returned, Mapping | None):
            raise FatalError(f"{self._name}: update must return a dictionary of metrics, or None")
        metrics = dict(returned or {})
        errors = metrics.pop("errors", None)
        if taken := sorted(metrics.keys() & _RESERVED):
            raise FatalError(f"{self._name}: every update has '{taken[0]}'; rename your metric")
        if metrics:
            self._means.add(metrics_in(f"{self._name}: update", metrics, self._device))
        if not values["errors"]:
            return {}, {}
        if not isinstance(errors, torch.Tensor) or errors.numel() != count:
            raise FatalError(
                f"{self._name}: with train.priority_exponent, update must also return 'errors', a "
                f"tensor with a number for each of the {count} transitions"
            )
        return {}, {"errors": errors.float().reshape(count)}

    def take_metrics(self, _values: Values, _arrays: Arrays) -> Message:
        return {}, self._means.take()
