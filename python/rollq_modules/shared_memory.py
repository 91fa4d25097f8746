"""The memory that calls and their answers pass through: lib/backends/python/shared_memory.h."""

import json
import math
import mmap
import os
import struct
from typing import Any

import torch
from torch import Tensor

Arrays = dict[str, Tensor]
Values = dict[str, Any]
Message = tuple[Values, Arrays]

# Where the message ends and where its JSON starts; and to act: the actor, the rows and a seed.
HEADER = struct.Struct("<5Q")
ALIGNMENT = 64
_TYPES = {
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f32": torch.float32,
    "f64": torch.float64,
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT


class SharedMemory:
    """It only grows, and a tensor that lies in it stays valid when it does."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.bytes = mmap.mmap(descriptor, 0)

    def reach(self, end: int) -> None:
        if end <= len(self.bytes):
            return
        if os.fstat(self._descriptor).st_size < end:
            os.ftruncate(self._descriptor, 2 * end)
        self.bytes = mmap.mmap(self._descriptor, 0)

    def tensor(self, dtype: torch.dtype, shape: list[int], offset: int) -> Tensor:
        count = math.prod(shape)
        if count == 0:
            return torch.empty(shape, dtype=dtype)
        self.reach(offset + count * dtype.itemsize)
        return torch.frombuffer(self.bytes, dtype=dtype, count=count, offset=offset).view(shape)

    def read(self) -> list[Message]:
        """The answer will overwrite these arrays."""
        end, start, *_ = HEADER.unpack_from(self.bytes)
        self.reach(end)
        return [
            (values, {name: self.tensor(_TYPES[kind], *place) for name, kind, *place in arrays})
            for values, arrays in json.loads(self.bytes[start:end])
        ]

    def write(self, values: Values, arrays: Arrays) -> None:
        listed, offset = [], ALIGNMENT
        for name, array in arrays.items():
            shape = list(array.shape)
            self.tensor(array.dtype, shape, offset).copy_(array)
            listed.append([name, _TYPE_NAMES[array.dtype], shape or [1], offset])
            offset = aligned(offset + array.nbytes)
        text = json.dumps([values, listed], ensure_ascii=False).encode(errors="replace")
        self.reach(offset + len(text))
        self.bytes[offset : offset + len(text)] = text
        HEADER.pack_into(self.bytes, 0, offset + len(text), offset, 0, 0, 0)


def numbers(named: dict[str, Any]) -> Arrays:
    """Metrics travel as arrays, since JSON has no NaN."""
    return {name: torch.as_tensor(value, dtype=torch.float64) for name, value in named.items()}


def byte_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
