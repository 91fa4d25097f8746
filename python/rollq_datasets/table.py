"""A file of any format as named columns, which go to rollq a block of steps at a time.

rollq decides which columns hold which part of a step, so no other column is ever opened."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .link import Link, Message

Array = NDArray[Any]
Keys = tuple[str, ...]

# The numbers in a block, unless one step has more.
BLOCK_NUMBERS = 1 << 17


class BadColumnError(Exception):
    """`place` follows the file's name in the message."""

    def __init__(self, keys: Keys, why: str, within: str = "") -> None:
        super().__init__(why)
        self.place = f"{within}, column '{'.'.join(keys)}'"


class Wanted(NamedTuple):
    keys: Keys
    # One of "reward", "seen" (an observation or its mask), "flag", "id" and "other".
    role: str


class Values(NamedTuple):
    """Numbers, or text in one dimension."""

    data: Array
    # True for each row that has no value.
    missing: Array | None = None


@dataclass
class Block:
    steps: int
    # What was seen may have one more row than there are steps: what followed the last.
    columns: list[Values]
    first_row: int
    # The share of the file that it stands for.
    share: float
    # All of its steps stand in the first row.
    is_one_row: bool = False
    # The part of the file in which its rows are counted, if there are several.
    section: str = ""


@dataclass
class Table:
    columns: list[Keys]
    blocks: Callable[[list[Wanted]], Iterator[Block]]
    # What the file says of itself: see lib/datasets/array_format.cpp.
    facts: Message = field(default_factory=dict)


class Rows(Protocol):
    """An array that is read in slices, each of which starts at the last one's last row or end."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


def blocks_of(wanted: list[Wanted], arrays: Sequence[Rows], within: str = "") -> Iterator[Block]:
    """For arrays with a row for each step. Ids and flags may be given once for an episode."""
    reward = next(index for index, one in enumerate(wanted) if one.role == "reward")
    if not arrays[reward].shape:
        raise BadColumnError(wanted[reward].keys, "it must have a row for each step", within)
    steps = arrays[reward].shape[0]
    for one, array in zip(wanted, arrays, strict=True):
        _require_steps(one, array.shape, steps, ".".join(wanted[reward].keys), within)
    most = max(BLOCK_NUMBERS // sum(math.prod(array.shape[1:]) for array in arrays), 1)
    for first in range(0, steps, most):
        end = min(first + most, steps)
        parts = (_slice(*pair, first, end, steps) for pair in zip(wanted, arrays, strict=True))
        columns = [_checked(one, part, within) for one, part in zip(wanted, parts, strict=True)]
        yield Block(end - first, columns, first, (end - first) / steps)


def _require_steps(
    one: Wanted, shape: tuple[int, ...], steps: int, reward: str, within: str
) -> None:
    if not shape and one.role in ("flag", "id"):
        return
    if shape[:1] == (steps,) or (shape[:1] == (steps + 1,) and one.role == "seen"):
        return
    held = f"{shape[0]:,} steps" if shape else "one value"
    raise BadColumnError(one.keys, f"it has {held}, and '{reward}' has {steps:,} steps", within)


def _slice(one: Wanted, array: Rows, first: int, end: int, steps: int) -> Array:
    if array.shape:
        return np.asarray(array[first : end + array.shape[0] - steps])
    repeated = np.repeat(np.asarray(array[()]), end - first)
    if one.role == "flag" and repeated.dtype.kind in "biuf":
        repeated[: steps - 1 - first] = 0
    return repeated


def _checked(one: Wanted, data: Array, within: str) -> Values:
    if data.dtype.kind in "biuf":
        return Values(data)
    if data.ndim == 1 and all(isinstance(item, str | bytes) for item in data):
        return Values(data)
    raise BadColumnError(one.keys, f"it holds {data.dtype} and not numbers", within)


def _encoded(values: Values, payload: list[bytes]) -> Message:
    data = values.data
    if values.missing is not None:
        payload.append(values.missing.tobytes())
    form = {"shape": data.shape, "has_missing": values.missing is not None}
    if data.dtype.kind in "biuf":
        width = min(data.dtype.itemsize, 8)
        payload.append(data.astype(f"<{data.dtype.kind}{width}", copy=False).tobytes())
        return form | {"kind": data.dtype.kind, "width": width}
    texts = [item.encode() if isinstance(item, str) else item or b"" for item in data]
    payload += [np.array([len(text) for text in texts], "<u8").tobytes(), *texts]
    return form | {"kind": "t", "width": 8}


def send_table(link: Link, table: Table) -> None:
    link.send(table.facts | {"columns": table.columns})
    wanted = [Wanted(table.columns[index], role) for index, role in link.receive()[0]["wanted"]]
    for block in table.blocks(wanted) if wanted else ():
        payload: list[bytes] = []
        forms = [_encoded(values, payload) for values in block.columns]
        link.send(vars(block) | {"columns": forms}, payload)
    link.send({})
