"""HDF5 files: one array for each column, as D4RL has them, or Minari's group for each episode."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from .minari_episodes import METADATA, minari_table
from .table import Keys, Rows, Table, blocks_of


def _arrays_in(group: h5py.Group, keys: Keys = ()) -> Iterator[tuple[Keys, Rows]]:
    for name, item in group.items():
        # Minari's names for the members of a Tuple start so.
        path = (*keys, name.removeprefix("_index_"))
        if isinstance(item, h5py.Group):
            yield from _arrays_in(item, path)
        elif isinstance(item, h5py.Dataset):
            yield path, item


def _of_minari(file: h5py.File, folder: Path) -> Table:
    # Older versions keep their metadata in the file itself.
    beside = folder / METADATA
    metadata = json.loads(beside.read_bytes()) if beside.exists() else dict(file.attrs)
    names = sorted(file, key=lambda name: (len(name), name))
    return minari_table(metadata, names, lambda name: dict(_arrays_in(file[name])))


@contextmanager
def opened(path: str) -> Iterator[Table]:
    with h5py.File(path, "r") as file:
        if isinstance(file.get("episode_0"), h5py.Group):
            yield _of_minari(file, Path(path).parent)
            return
        arrays = dict(_arrays_in(file))
        yield Table(
            list(arrays), lambda wanted: blocks_of(wanted, [arrays[w.keys] for w in wanted])
        )
