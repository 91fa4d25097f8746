"""A Minari data set in its "arrow" or "parquet" format, which has a folder for each episode."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .arrow_columns import keys_in, member_of, values_of
from .minari_episodes import METADATA, Episode, minari_table
from .table import Keys, Rows, Table


def _in_order(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def _read_part(path: Path) -> pa.Table:
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read(use_threads=False)
    return pa.ipc.open_file(path).read_all()


def _read_episode(folder: Path) -> Episode:
    table = pa.concat_tables(map(_read_part, _in_order(list(folder.glob("part-*")))))
    episode: dict[Keys, Rows] = {}
    for keys in keys_in(table.schema):
        if keys[0] != "infos":
            column = member_of(table[keys[0]].combine_chunks(), keys)
            # All but the observations end with a row of padding.
            episode[keys] = values_of(
                column if keys[0] == "observations" else column[:-1], keys
            ).data
    return episode


@contextmanager
def opened(path: str) -> Iterator[Table]:
    folder = Path(path)
    episodes = _in_order([entry for entry in folder.iterdir() if entry.name.isdigit()])
    metadata = json.loads((folder / METADATA).read_bytes())
    names = [episode.name for episode in episodes]
    yield minari_table(metadata, names, lambda name: _read_episode(folder / name))
