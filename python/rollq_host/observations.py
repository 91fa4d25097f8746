"""Any observation as one row of numbers, and its action mask as one row of bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .faults import BadValueError, FatalError
from .spaces import Array, Keys, Space, field_name

__all__ = ["MASK", "Array", "ObservationForm", "write_mask"]

MASK = "action_mask"
_PLAIN_TYPES = (np.float32, np.float64)


@dataclass
class _Field:
    """One array or choice within an observation."""

    keys: Keys
    name: str
    shape: tuple[int, ...]
    size: int
    # Of choices, which become one-hot: how many each has, its first, and where its numbers start.
    counts: Array | None = None
    firsts: Any = 0
    offsets: Any = 0

    @staticmethod
    def of(keys: Keys, space: Space) -> "_Field":
        name = field_name("observation", keys)
        if space.kind in ("Box", "MultiBinary"):
            return _Field(keys, name, space.shape, space.size)
        counts = space.counts
        return _Field(
            keys,
            name,
            space.shape,
            int(counts.sum()),
            counts,
            space.start,
            counts.cumsum() - counts,
        )

    def value_in(self, observation: Any, batch: tuple[int, ...]) -> Array:
        try:
            for key in self.keys:
                observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise BadValueError(f"{self.name} is missing") from None
        try:
            value = np.asarray(observation)
        except ValueError:
            raise BadValueError(f"{self.name} has rows of different lengths") from None
        if value.dtype.kind not in "biuf":
            raise BadValueError(f"{self.name} is {observation!r:.80} where numbers should be")
        if value.shape != batch + self.shape:
            raise BadValueError(f"{self.name} has shape {value.shape} and its space {self.shape}")
        return value

    def write(self, observation: Any, row: Array) -> None:
        value = self.value_in(observation, row.shape[:-1]).reshape(*row.shape[:-1], -1)
        if self.counts is None:
            row[:] = value
            return
        choices = value - self.firsts
        if not np.all((choices >= 0) & (choices < self.counts) & (choices == np.floor(choices))):
            raise BadValueError(f"{self.name} is {value.squeeze()}, which is outside its space")
        row[:] = 0
        np.put_along_axis(row, self.offsets + choices.astype(np.int64), 1, axis=-1)


class ObservationForm:
    """A lone grid keeps its shape, with channels first. All else is flattened, choices one-hot."""

    def __init__(self, space: Space) -> None:
        self.holds_mask = space.kind == "Dict" and MASK in space.members
        leaves = [leaf for leaf in space.leaves() if leaf[0][:1] != (MASK,)]
        if not leaves:
            raise FatalError("the observation space has nothing to see but a mask or text")
        self.fields = [_Field.of(keys, leaf) for keys, leaf in leaves]
        only, leaf = self.fields[0], leaves[0][1]
        is_array = len(leaves) == 1 and only.counts is None
        self.grid = leaf if is_array and len(only.shape) in (2, 3) else None
        self.image = bool(self.grid and leaf.dtype == np.uint8 and leaf.high.max(initial=0) == 255)
        self.shape: tuple[int, ...] = (sum(field.size for field in self.fields),)
        if self.grid and leaf.channels_last:
            self.shape = (only.shape[2], *only.shape[:2])
        elif self.grid:
            self.shape = (1, *only.shape)[-3:]
        # The type of an observation that can be a row as it stands, or None.
        is_plain = is_array and not only.keys and len(only.shape) == 1
        self.plain_type = leaf.dtype if is_plain and leaf.dtype in _PLAIN_TYPES else None

    def new_rows(self, count: int) -> Array:
        return np.zeros((count, *self.shape), np.uint8 if self.image else np.float32)

    def write(self, observation: Any, row: Array) -> None:
        """It also writes a vector's batch of observations to all its rows."""
        if self.grid:
            grid = self.fields[0].value_in(observation, row.shape[:-3])
            if self.image and grid.dtype != np.uint8 and not np.array_equal(grid, _bytes_of(grid)):
                raise BadValueError(f"{self.fields[0].name} has pixels that are not 0 to 255")
            grid = grid.swapaxes(-1, -3).swapaxes(-1, -2) if self.grid.channels_last else grid
            row[:] = grid.reshape(row.shape)
            return
        start = 0
        for field in self.fields:
            field.write(observation, row[..., start : start + field.size])
            start += field.size

    def write_mask(self, observation: Any, info: Any, row: Array) -> None:
        """An info without a mask allows everything."""
        holder = observation if self.holds_mask else info
        if not isinstance(holder, Mapping) or holder.get(MASK) is None:
            if self.holds_mask:
                raise BadValueError(f"observation['{MASK}'] is missing")
            row[:] = 1
            return
        write_mask(holder[MASK], f"{'observation' if self.holds_mask else 'info'}['{MASK}']", row)


def write_mask(given: Any, name: str, row: Array) -> None:
    mask = _flat_mask(given)
    if mask.size != row.size or mask.dtype.kind not in "biuf" or np.isnan(mask).any():
        raise BadValueError(
            f"{name} must be {row.size} numbers, 0 or 1 for each choice, and is {mask.size}: "
            f"{given!r:.80}"
        )
    row[:] = mask != 0


def _bytes_of(grid: Array) -> Array:
    return np.asarray(np.nan_to_num(grid).clip(0, 255), np.uint8)


def _flat_mask(mask: Any) -> Array:
    """One array, or as Gymnasium's `sample` takes it: nested like the action space."""
    if isinstance(mask, Mapping):
        mask = tuple(mask[key] for key in sorted(mask, key=str))
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flat_mask(part) for part in mask if part is not None])
    return np.ravel(mask)
