"""An environment's values to and from a policy's rows, as when it trained."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from rollq_host.actions import ActionForm
from rollq_host.critic_input import OWN, STATE, space_with, value_with
from rollq_host.faults import FatalError
from rollq_host.observations import MASK, ObservationForm, write_mask
from rollq_host.spaces import Array, Space

from .errors import InputError


class Spaces:
    def __init__(self, observation: Space, action: Space, info: Mapping[str, Any]) -> None:
        self._observation, self._action = observation, action
        # A caller need not give the member that only the critic saw.
        self._hidden: str = info["critic_input"]
        is_added = self._hidden == STATE and observation.members.keys() == {OWN, STATE}
        self._shown = observation.members[OWN] if is_added else observation
        self._seen, self._done = ObservationForm(observation), ActionForm(action)
        self._frames: int = info["frames"]
        self._row = tuple(info["observation_shape"])

    @staticmethod
    def saved_in(info: Mapping[str, Any]) -> "Spaces | None":
        """None if the checkpoint has only its rows."""
        if info["observation_space"] is None:
            return None
        saved = (Space.from_json(info[f"{role}_space"]) for role in ("observation", "action"))
        return Spaces(next(saved), next(saved), info)

    @staticmethod
    def given(spaces: tuple[Any, Any], info: Mapping[str, Any]) -> "Spaces":
        saved = Spaces.saved_in(info)
        grid = saved._seen.grid if saved and not info["observation_space"].get("inferred") else None
        channels = "auto" if grid is None else "last" if grid.channels_last else "first"
        try:
            observation = Space.of(spaces[0], "observation", channels)
            if saved and (hidden := info["critic_input"]) and hidden not in observation.members:
                observation = space_with(observation, hidden, saved._observation.members[hidden])
            return Spaces(observation, Space.of(spaces[1], "action"), info)
        except FatalError as error:
            raise InputError(str(error)) from None

    def argument(self) -> str:
        """For `rollq act --spaces`."""
        observation = Space.from_json(self._observation.json())
        # Only an image's greatest bound matters there, and the rest might not fit a command line.
        for _, leaf in observation.leaves():
            leaf.low, leaf.high = np.array(-np.inf), np.array(leaf.high.max(initial=0))
        return json.dumps([observation.json(), self._action.json()])

    def batch_in(self, value: Any) -> list[Any] | None:
        """Its observations, if `value` is an array with several of a Box."""
        space = self._shown
        if space.kind != "Box" or self._frames > 1 or _shape_of(value)[1:] != space.shape:
            return None
        return list(value) if _shape_of(value) != space.shape else None

    def is_row(self, value: Any) -> bool:
        """Whether `value` is one row or several, and not what the environment gives."""
        if isinstance(value, Mapping) or (isinstance(value, tuple) and self._shown.members):
            return False
        if self._shown.kind == "Dict" and isinstance(value, np.ndarray) and value.dtype.kind != "O":
            return True
        shape = _shape_of(value)
        is_plain = self._seen.grid is None and self._observation.shape == self._row
        own = self._shown.shape if self._shown.kind == "Box" else None
        is_own = own is not None and self._frames == 1 and own in (shape, shape[1:])
        if self._frames > 1 and own is not None and isinstance(value, list):
            is_own = shape == (self._frames, *own)
        return (is_plain or not is_own) and self._row in (shape, shape[1:])

    def read(self, observation: Any, mask: Any) -> tuple[Array, Array | None]:
        frames = [observation] if self._frames == 1 else observation
        if not hasattr(frames, "__len__") or len(frames) != self._frames:
            raise InputError(
                f"this policy takes its last {self._frames} observations, oldest first"
            )
        if self._hidden:
            blank = self._observation.members[self._hidden].blank()
            frames = [value_with(frame, self._hidden, blank) for frame in frames]
        rows = self._seen.new_rows(self._frames)
        allowed = np.zeros(sum(self._done.choices), np.uint8)
        has_own = isinstance(frames[-1], Mapping) and frames[-1].get(MASK) is not None
        try:
            for frame, row in zip(frames, rows, strict=True):
                self._seen.write(frame, row)
            if has_own or mask is not None:
                write_mask(frames[-1][MASK] if has_own else mask, "mask", allowed)
        except FatalError as error:
            raise InputError(str(error)) from None
        return rows.reshape(self._row), allowed if has_own or mask is not None else None

    def action(self, row: Array) -> Any:
        return self._done.read(np.atleast_1d(row))

    def actions(self, rows: Array) -> Any:
        """One array, or for a Tuple or Dict a list."""
        actions = [self.action(row) for row in rows]
        return actions if self._action.has_members else np.array(actions, self._action.dtype)


def _shape_of(value: Any) -> tuple[int, ...]:
    """(-1,) for what is no array."""
    try:
        return tuple(np.shape(value))
    except ValueError:
        return (-1,)
