"""Gymnasium's values to and from a policy's rows, as when it trained."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rollq_host.actions import ActionForm
from rollq_host.faults import FatalError
from rollq_host.observations import MASK, Array, ObservationForm

from .errors import InputError


class Spaces:
    def __init__(self, observations: Any, actions: Any, info: Mapping[str, Any]) -> None:
        try:
            self._seen, self._done = ObservationForm(observations), ActionForm(actions)
        except FatalError as error:
            raise InputError(str(error)) from None
        self._frames: int = info["frames"]
        first, *rest = self._seen.shape
        self._shape = [first * self._frames, *rest]
        given = (self._shape, self._done.choices, len(self._done.low))
        learnt = (info["observation_shape"], info["choices"], info["continuous"])
        if given != learnt:
            form = "observations shaped {}, choices {} and {} continuous actions"
            raise InputError(
                f"these spaces give {form.format(*given)}; the policy has {form.format(*learnt)}"
            )

    def read(self, observation: Any, mask: Any) -> tuple[Array, Array | None]:
        frames = [observation] if self._frames == 1 else observation
        if not hasattr(frames, "__len__") or len(frames) != self._frames:
            raise InputError(f"this policy takes its last {self._frames} images, oldest first")
        rows = self._seen.new_rows(self._frames)
        allowed = np.zeros(sum(self._done.choices), np.uint8)
        try:
            for frame, row in zip(frames, rows, strict=True):
                self._seen.write(frame, row)
            self._seen.write_mask(frames[-1], {MASK: mask}, allowed)
        except FatalError as error:
            raise InputError(str(error)) from None
        has_mask = self._seen.holds_mask or mask is not None
        return rows.reshape(self._shape), allowed if has_mask else None

    def action(self, row: Array) -> Any:
        return self._done.read(np.atleast_1d(row))
