"""Parquet files with a row for each step, or, if their rewards are lists, for each episode."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from .arrow_columns import field_of, is_list, keys_in, member_of, values_of
from .link import Message
from .table import BLOCK_NUMBERS, BadColumnError, Block, Keys, Rows, Table, Wanted, blocks_of

# pandas keeps this entry as DataFrame.attrs, and saves it again.
ATTRIBUTES = b"PANDAS_ATTRS"
_BUFFER_BYTES = 1 << 20


def _rows_in_block(metadata: pq.FileMetaData) -> int:
    if metadata.num_row_groups == 0:
        return 1
    group = metadata.row_group(0)
    numbers = sum(group.column(index).num_values for index in range(group.num_columns))
    size = max(numbers, group.total_byte_size // 8, 1)
    return int(max(BLOCK_NUMBERS * group.num_rows // size, 1))


def _steps_in_row(cell: pa.Array, keys: Keys, row: int) -> Rows:
    """`cell` is one row of a column. It gives a list of steps, or one value for all of them."""
    is_opened = False
    for key in (*keys[1:], None):
        if is_list(cell.type) and not is_opened:
            cell, is_opened = cell.flatten(), True
        cell = cell if key is None else field_of(cell, key)
    data, missing = values_of(cell, keys, row, is_one_row=True)
    if missing is not None:
        step = f", step {missing.argmax() + 1} of the row" if is_opened else ""
        raise BadColumnError(keys, "it has no value", f", row {row}{step}")
    return data if is_opened else data[0, ...]


def _episodes(batch: pa.RecordBatch, wanted: list[Wanted], first: int) -> Iterator[Block]:
    for index, row in enumerate(range(first, first + len(batch))):
        arrays = [_steps_in_row(batch[keys[0]].slice(index, 1), keys, row) for keys, _ in wanted]
        for block in blocks_of(wanted, arrays, f", row {row}"):
            yield replace(block, first_row=row, is_one_row=True)


def _blocks(file: pq.ParquetFile, wanted: list[Wanted]) -> Iterator[Block]:
    names = list(dict.fromkeys(keys[0] for keys, _ in wanted))
    reward = file.schema_arrow.field(next(keys[0] for keys, role in wanted if role == "reward"))
    has_episodes = isinstance(reward.type, pa.ListType | pa.LargeListType)
    first, rows = 0, file.metadata.num_rows
    for batch in file.iter_batches(_rows_in_block(file.metadata), columns=names, use_threads=False):
        if has_episodes:
            for block in _episodes(batch, wanted, first):
                yield replace(block, share=block.share / rows)
        elif len(batch) > 0:
            columns = [values_of(member_of(batch[k[0]], k), k, first) for k, _ in wanted]
            yield Block(len(batch), columns, first, len(batch) / rows)
        first += len(batch)


def _own_facts(schema: pa.Schema) -> Message:
    attributes = json.loads((schema.metadata or {}).get(ATTRIBUTES, "{}"))
    if "rollq" not in attributes:
        return {}
    return {"seat": json.dumps(attributes["rollq"]), "policy": attributes.get("policy", "")}


@contextmanager
def opened(path: str) -> Iterator[Table]:
    # Without a buffer it would hold a whole row group, which may be all of the file.
    with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        schema = file.schema_arrow
        yield Table(list(keys_in(schema)), lambda wanted: _blocks(file, wanted), _own_facts(schema))
