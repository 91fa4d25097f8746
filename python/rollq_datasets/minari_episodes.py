"""What Minari's three ways of storing a data set share: its episodes, spaces and JPEG images."""

import io
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .link import Message
from .table import Array, BadColumnError, Block, Keys, Rows, Table, Wanted, blocks_of

METADATA = "metadata.json"
Episode = Mapping[Keys, Rows]

_EPISODE = ("episode",)
_SPACES = {"observations": "observation_space", "actions": "action_space"}
# Each data set counts from 0, and a log may be made of several.
_episode_numbers = itertools.count()


class _Shaped:
    """Minari stores a grid flat in Arrow's formats, and an image as JPEG unless told not to."""

    def __init__(self, stored: Rows, shape: tuple[int, ...]) -> None:
        self.shape = (stored.shape[0], *shape)
        self._stored = stored

    def __getitem__(self, rows: slice) -> Array:
        block = np.asarray(self._stored[rows])
        if block.shape[1:] == (math.prod(self.shape[1:]),):
            return block.reshape(-1, *self.shape[1:])
        from PIL import Image

        return np.array([Image.open(io.BytesIO(jpeg), formats=["JPEG"]) for jpeg in block])


def _members(space: Message) -> dict[str, Message]:
    members = space["subspaces"]
    return members if space["type"] == "Dict" else {str(i): one for i, one in enumerate(members)}


def _leaves(space: Message, keys: Keys) -> Iterator[tuple[Keys, Message]]:
    if "subspaces" not in space:
        yield keys, space
        return
    for name, member in _members(space).items():
        yield from _leaves(member, (*keys, name))


def _shape_of(leaf: Message) -> tuple[int, ...]:
    if leaf["type"] == "MultiBinary":
        return tuple(np.ravel(leaf["n"]).tolist())
    return tuple(leaf["shape"]) if "shape" in leaf else np.shape(leaf.get("nvec", 0))


def _bounds(nested: Any) -> list[float | None]:
    flat = np.ravel(nested).astype(float)
    listed = flat[:1] if np.all(flat == flat[:1]) else flat
    return [bound if math.isfinite(bound) else None for bound in listed.tolist()]


def _as_rollqs(space: Message) -> Message:
    """As lib/core/space_json.cpp has it, without text. A Tuple's members name their columns."""
    if "subspaces" in space:
        kept = {name: one for name, one in _members(space).items() if one["type"] != "Text"}
        members = [_as_rollqs(one) | {"name": name} for name, one in kept.items()]
        return {"type": space["type"], "spaces": members}
    leaf = {"dtype": "int8"} | space | {"shape": _shape_of(space)}
    if space["type"] == "Box":
        return leaf | {end: _bounds(space[end]) for end in ("low", "high")}
    if space["type"] == "MultiDiscrete":
        return leaf | {key: np.ravel(space[key]).tolist() for key in ("nvec", "start")}
    return leaf


def minari_table(
    metadata: Mapping[str, Any], names: list[str], read: Callable[[str], Episode]
) -> Table:
    """`read` gives the episode of one of the names."""
    spaces = {root: json.loads(metadata[key]) for root, key in _SPACES.items() if key in metadata}
    leaves = dict(leaf for root, space in spaces.items() for leaf in _leaves(space, (root,)))
    texts = [keys for keys, leaf in leaves.items() if leaf["type"] == "Text"]
    shapes = {keys: _shape_of(leaf) for keys, leaf in leaves.items()}

    def rows_of(episode: Episode, keys: Keys, name: str) -> Rows:
        if keys not in episode:
            raise BadColumnError(keys, "this episode lacks it", f"/{name}")
        stored, shape = episode[keys], shapes.get(keys, ())
        return _Shaped(stored, shape) if len(shape) >= max(len(stored.shape), 2) else stored

    def blocks(wanted: list[Wanted]) -> Iterator[Block]:
        for name in names:
            episode = {**read(name), _EPISODE: np.array(next(_episode_numbers))}
            arrays = [rows_of(episode, one.keys, name) for one in wanted]
            for block in blocks_of(wanted, arrays, f"/{name}"):
                yield replace(block, section=name, share=block.share / len(names))

    facts: Message = {_SPACES[root]: json.dumps(_as_rollqs(one)) for root, one in spaces.items()}
    facts["texts"] = [".".join(keys) for keys in texts]
    return Table([*(keys for keys in read(names[0]) if keys not in texts), _EPISODE], blocks, facts)
