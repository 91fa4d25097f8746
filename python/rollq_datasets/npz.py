"""NumPy's NPZ files. np.load would unpack each array whole, so they are read a block at a time."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .table import Array, BadColumnError, Block, Keys, Rows, Table, Wanted, blocks_of


class _StreamedArray:
    def __init__(self, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[np.generic]):
        self.shape = shape
        self._stream = stream
        self._end = 0
        self._last = np.zeros((0, *shape[1:]), dtype)

    def __getitem__(self, rows: slice) -> Array:
        count = rows.stop - self._end
        content = self._stream.read(count * math.prod(self.shape[1:]) * self._last.itemsize)
        block = np.frombuffer(content, self._last.dtype).reshape(count, *self.shape[1:])
        if rows.start < self._end:
            block = np.concatenate([self._last, block])
        self._end, self._last = rows.stop, block[-1:]
        return block


def _array_in(stream: IO[bytes], keys: Keys) -> Rows:
    is_first = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, is_by_columns, dtype = read_header(stream)
    if dtype.hasobject:
        raise BadColumnError(
            keys,
            "it holds pickled objects, which rollq never runs. Save arrays of numbers, with one "
            "for each member of a Dict under a name such as 'observations/position'",
        )
    if shape and not is_by_columns:
        return _StreamedArray(stream, shape, dtype)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


@contextmanager
def opened(path: str) -> Iterator[Table]:
    with zipfile.ZipFile(path) as archive, ExitStack() as streams:
        names = {tuple(name.removesuffix(".npy").split("/")): name for name in archive.namelist()}

        def blocks(wanted: list[Wanted]) -> Iterator[Block]:
            arrays = [
                _array_in(streams.enter_context(archive.open(names[one.keys])), one.keys)
                for one in wanted
            ]
            return blocks_of(wanted, arrays)

        yield Table(list(names), blocks)
