"""Any action from one row of numbers: its choices first, then its continuous parts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .observations import Array, kind_of, members_of

_Reader = Callable[[Array, Array], Any]


class ActionForm:
    def __init__(self, space: Any) -> None:
        self.choices: list[int] = []
        self.low: list[float] = []
        self.high: list[float] = []
        self._read = self._reader_of(space)
        self._is_plain_choice = kind_of(space) == "Discrete" and getattr(space, "start", 0) == 0
        self.size = len(self.choices) + len(self.low)

    def read(self, row: Array) -> Any:
        return self._read(row, row[len(self.choices) :])

    def read_all(self, rows: Array) -> list[Any]:
        if self._is_plain_choice:
            return list(rows.astype(np.int64))
        return [self.read(row) for row in rows.reshape(-1, self.size)]

    def _reader_of(self, space: Any) -> _Reader:
        """Also adds the space's parts to those of this form."""
        kind = kind_of(space)
        if kind == "Box":
            return self._box_reader(space)
        if kind not in ("Tuple", "Dict"):
            return self._choice_reader(space)
        readers = {key: self._reader_of(member) for key, member in members_of(space)}
        if kind == "Tuple":
            return lambda *row: tuple(read(*row) for read in readers.values())
        return lambda *row: {key: readers[key](*row) for key in space.spaces}

    def _choice_reader(self, space: Any) -> _Reader:
        kind, at, first = kind_of(space), len(self.choices), getattr(space, "start", 0)
        if kind == "Discrete":
            self.choices.append(int(space.n))
            return lambda choices, _: int(choices[at]) + int(first)
        counts = space.nvec if kind == "MultiDiscrete" else np.full(space.shape, 2)
        self.choices += counts.ravel().tolist()
        part = slice(at, len(self.choices))
        return lambda choices, _: (choices[part].reshape(space.shape) + first).astype(space.dtype)

    def _box_reader(self, space: Any) -> _Reader:
        part = slice(len(self.low), len(self.low) + space.low.size)
        self.low += space.low.astype(np.float32).ravel().tolist()
        self.high += space.high.astype(np.float32).ravel().tolist()
        if space.dtype == np.float32:
            return lambda _, numbers: numbers[part].reshape(space.shape).copy()

        def read(_: Array, numbers: Array) -> Any:
            values = numbers[part].reshape(space.shape).astype(np.float64)
            # A bound may have moved outward on its way through 32 bits.
            values = np.clip(values, space.low, space.high)
            return np.asarray(values if space.dtype.kind == "f" else values.round(), space.dtype)

        return read
