"""Any action as one row of numbers: its choices first, then its continuous parts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .faults import BadValueError
from .spaces import Array, Keys, Space, field_name

_Reader = Callable[[Array, Array], Any]


def _shaped(values: Array, space: Space) -> Array:
    return values.reshape(values.shape[:-1] + space.shape)


def _numbers_at(keys: Keys, leaf: Space, action: Any) -> Array:
    """The elements of one leaf of an action, flat. Raises BadValueError if it has no such leaf."""
    name = field_name("action", keys)
    try:
        for key in keys:
            action = action[key]
    except (KeyError, IndexError, TypeError):
        raise BadValueError(f"{name} is missing") from None
    try:
        value = np.asarray(action)
    except (ValueError, TypeError, RuntimeError):
        value = np.asarray(None)
    if value.dtype.kind not in "biuf":
        raise BadValueError(f"{name} must be numbers")
    if value.shape != leaf.shape and not value.size == leaf.size == 1:
        raise BadValueError(f"{name} has shape {value.shape} and its space {leaf.shape}")
    if not np.isfinite(value).all():
        raise BadValueError(f"{name} is not finite")
    if leaf.dtype.kind != "f" and value.dtype.kind == "f" and np.any(value % 1):
        raise BadValueError(f"{name} must be whole numbers")
    return value.ravel().astype(np.float64)


def _require_within(keys: Keys, values: Array, low: Array, high: Array) -> None:
    outside = (values < low) | (values > high)
    if outside.any():
        at = outside.argmax()
        name = field_name("action", keys)
        name = name if values.size == 1 else f"element {at} of {name}"
        raise BadValueError(f"{name} must be from {low[at]:g} to {high[at]:g}")


class ActionForm:
    def __init__(self, space: Space) -> None:
        self.choices: list[int] = []
        self.low: list[float] = []
        self.high: list[float] = []
        self._leaves = list(space.leaves())
        self._read = self._reader_of(space)
        is_plain_choice = space.kind == "Discrete" and space.start[0] == 0
        self._is_one_array = is_plain_choice or (not space.has_members and space.shape != ())
        self.size = len(self.choices) + len(self.low)

    def read(self, row: Array) -> Any:
        """Of several rows, it gives a batch as a vector environment takes it."""
        return self._read(row, row[..., len(self.choices) :])

    def read_each(self, rows: Array) -> list[Any]:
        rows = rows.reshape(-1, self.size)
        return list(self.read(rows)) if self._is_one_array else [self.read(row) for row in rows]

    def row_of(self, action: Any, mask: Array) -> list[float]:
        """The inverse of `read`. Raises BadValueError unless the space and any mask allow it."""
        choices: list[float] = []
        numbers: list[float] = []
        for keys, leaf in self._leaves:
            values = _numbers_at(keys, leaf, action)
            if leaf.kind == "Box":
                # In 32 bits, since 0.4 is just outside a bound that was made from 0.4 in those.
                with np.errstate(over="ignore"):
                    rounded = [x.ravel().astype(np.float32) for x in (values, leaf.low, leaf.high)]
                _require_within(keys, *rounded)
                numbers += rounded[0].tolist()
            else:
                _require_within(keys, values, leaf.start, leaf.start + leaf.counts - 1)
                choices += (values - leaf.start).tolist()
        first = 0
        for choice, count in zip(choices, self.choices if mask.size else (), strict=False):
            if not mask[first + int(choice)]:
                raise BadValueError(f"the action mask forbids it: {mask.tolist()!r:.200}")
            first += count
        return choices + numbers

    def _reader_of(self, space: Space) -> _Reader:
        """Also adds the space's parts to those of this form."""
        if space.kind == "Box":
            return self._box_reader(space)
        if not space.has_members:
            return self._choice_reader(space)
        readers = {key: self._reader_of(member) for key, member in space.members_in_row_order()}
        if space.kind == "Tuple":
            return lambda *row: tuple(read(*row) for read in readers.values())
        return lambda *row: {key: readers[key](*row) for key in space.members}

    def _choice_reader(self, space: Space) -> _Reader:
        at, start = len(self.choices), space.start
        self.choices += space.counts.tolist()
        part, is_one = slice(at, len(self.choices)), space.kind == "Discrete"

        def read(choices: Array, _: Array) -> Any:
            if is_one and choices.ndim == 1:
                return int(choices[at]) + int(start[0])
            return _shaped(choices[..., part] + start, space).astype(space.dtype)

        return read

    def _box_reader(self, space: Space) -> _Reader:
        part = slice(len(self.low), len(self.low) + space.low.size)
        with np.errstate(over="ignore"):
            self.low += space.low.astype(np.float32).ravel().tolist()
            self.high += space.high.astype(np.float32).ravel().tolist()
        if space.dtype == np.float32:
            return lambda _, numbers: _shaped(numbers[..., part], space).copy()

        def read(_: Array, numbers: Array) -> Any:
            values = _shaped(numbers[..., part], space).astype(np.float64)
            # A bound may have moved outward on its way through 32 bits.
            values = np.clip(values, space.low, space.high)
            return np.asarray(values if space.dtype.kind == "f" else values.round(), space.dtype)

        return read
