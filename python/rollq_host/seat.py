"""One agent's rows of a reply, for every environment of a group."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .actions import ActionForm
from .critic_input import STATE, space_with, value_with
from .faults import BadValueError
from .observations import MASK, Array, ObservationForm
from .spaces import Space
from .wire import Message

ACTS, TERMINATED, TRUNCATED = 1, 2, 4


def holds_mask(info: Any) -> bool:
    return isinstance(info, Mapping) and info.get(MASK) is not None


class Seat:
    """With `state`, its observations get a member of that space."""

    def __init__(
        self,
        agent: Any,
        spaces: tuple[Space, Space],
        envs: int,
        info_masks: bool,
        state: Space | None = None,
    ) -> None:
        self.agent = agent
        self.takes_state = state is not None
        self._no_state = None if state is None else state.blank()
        self._spaces = spaces if state is None else (space_with(spaces[0], STATE, state), spaces[1])
        self.observation = ObservationForm(self._spaces[0])
        self.action = ActionForm(self._spaces[1])
        self.masked = self.observation.holds_mask or (info_masks and bool(self.action.choices))
        self.frame_stack = 1
        self.rows = self.observation.new_rows(envs)
        self._sent_type = self.rows.dtype
        is_plain = self.observation.plain_type is not None and not self.masked
        if is_plain:
            # Those of 64 bits are converted together, as they are sent.
            self.rows = self.rows.astype(self.observation.plain_type)
        self.masks = np.ones((envs, sum(self.action.choices) if self.masked else 0), np.uint8)
        # Assigning to one of these copies an array of its own shape and type, and refuses others.
        self.views: list[Any] = [row.data if is_plain else None for row in self.rows]
        # For policies that are functions: the observation and info that each row was last shown.
        self.latest: dict[int, tuple[Any, Any]] = {}
        self.keeps_latest = False

    def as_sent(self, rows: Array) -> Array:
        return rows.astype(self._sent_type, copy=False)

    def show(self, env: int, observation: Any, info: Any, state: Any = None) -> None:
        """Only a critic needs `state`."""
        if self.keeps_latest:
            self.latest[env] = observation, info
        if self.takes_state:
            observation = value_with(observation, STATE, self._no_state if state is None else state)
        self.observation.write(observation, self.rows[env])
        if self.masked:
            self.observation.write_mask(observation, info, self.masks[env])
        elif self.action.choices and holds_mask(info):
            raise BadValueError(f"info['{MASK}'] must be in the info of reset too, and first came")

    def show_all(self, batch: Any, infos: Any) -> bool:
        """Takes a vector's observations at once. Returns False if each must be shown by itself."""
        holder = batch if self.observation.holds_mask else infos
        masks: Any = holder.get(MASK) if isinstance(holder, Mapping) else None
        if self.masked:
            is_whole = isinstance(masks, np.ndarray) and np.all(holder.get(f"_{MASK}", True))
            if not is_whole or masks.shape != self.masks.shape or masks.dtype.kind not in "biu":
                return False
            self.masks[:] = masks != 0
        elif masks is not None:
            return False
        try:
            self.observation.write(batch, self.rows)
        except BadValueError:
            return False
        return True

    def describe(self) -> Message:
        return {
            "agent": str(self.agent),
            "observation_shape": list(self.observation.shape),
            "image": self.observation.image,
            "choices": self.action.choices,
            "low": self.action.low,
            "high": self.action.high,
            "frame_stack": self.frame_stack,
            "masked": self.masked,
            "field_names": [field.name for field in self.observation.fields],
            "field_sizes": [field.size for field in self.observation.fields],
            "observation_space": json.dumps(self._spaces[0].json()),
            "action_space": json.dumps(self._spaces[1].json()),
            "left_out": self._spaces[0].left_out,
        }
