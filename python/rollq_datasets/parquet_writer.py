"""Turns recorded steps into Parquet. The bytes go back to rollq, which writes the files."""

import io
import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .link import Link, Message
from .parquet import ATTRIBUTES
from .table import Array

_DTYPES = {"u8": "u1", "i32": "<i4", "i64": "<i8", "f32": "<f4", "f64": "<f8"}
_FLAGS = ("terminateds", "truncateds")


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(self._pieces[-1])

    def take(self) -> list[bytes]:
        pieces, self._pieces = self._pieces, []
        return pieces


def _column(data: Array) -> pa.Array:
    """A grid is flat, since pandas would make an array of arrays of each."""
    numbers = pa.array(data.ravel())
    size = math.prod(data.shape[1:])
    return numbers if data.ndim == 1 else pa.FixedSizeListArray.from_arrays(numbers, size)


def _actions(actions: list[Any], space: Message) -> pa.Array:
    if "spaces" not in space:
        return _column(np.array(actions, space["dtype"].replace("float16", "float32")))
    members = {
        str(member["name"]) if space["type"] == "Dict" else index: member
        for index, member in enumerate(space["spaces"])
    }
    fields = [_actions([one[key] for one in actions], member) for key, member in members.items()]
    return pa.StructArray.from_arrays(fields, list(map(str, members)))


def _table(request: Message, payload: bytes) -> pa.Table:
    columns, offset = {}, 0
    for name, dtype, shape in request["columns"]:
        data = np.frombuffer(payload, _DTYPES[dtype], math.prod(shape), offset).reshape(shape)
        offset += data.nbytes
        if name == "actions":
            columns[name] = _actions(json.loads(data.tobytes()), json.loads(request["actions"]))
        else:
            columns[name] = _column(data.astype(bool) if name in _FLAGS else data)
    attributes = {"rollq": json.loads(request["seat"]), "policy": request["policy"]}
    return pa.table(columns, metadata={ATTRIBUTES: json.dumps(attributes)})


def serve_writes(link: Link) -> None:
    """Each request adds a row group, or if it has no columns ends the file."""
    link.send({})
    sink, writer = _Sink(), None
    while True:
        request, payload = link.receive()
        if "columns" in request:
            table = _table(request, payload)
            writer = writer or pq.ParquetWriter(sink, table.schema, compression="zstd")
            writer.write_table(table)
        elif writer is not None:
            writer.close()
            writer = None
        link.send({}, sink.take())
