"""A space as rollq describes it: lib/core/space.h, from Gymnasium's classes or from JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .faults import FatalError
from .layers import is_a

Array = NDArray[Any]
Keys = tuple[Any, ...]
KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")


def kind_of(space: Any, name: str = "the space") -> str:
    """By name, so that subclasses and the spaces of the older `gym` count too."""
    for base in type(space).__mro__:
        if base.__name__ in KINDS:
            return base.__name__
    raise FatalError(
        f"{name} is {space!r:.80}, which is no space that rollq takes; those are "
        f"{', '.join(KINDS)}. Leave it out or turn it into numbers, as with a wrapper"
    )


def field_name(root: str, keys: Keys) -> str:
    return root + "".join(f"[{key!r}]" for key in keys)


def _has_channels_last(shape: tuple[int, ...], channels: str) -> bool:
    if len(shape) != 3:
        return False
    if channels != "auto":
        return channels == "last"
    first, middle, last = shape
    return not (middle == last != first or first < min(middle, last))


def _bounds_json(bounds: Array) -> Any:
    """One number if all are alike. JSON has no infinity."""
    flat = bounds.ravel()
    alike = bool(np.all(flat == flat[:1]))
    listed = [x if np.isfinite(x) else None for x in (flat[:1] if alike else flat).tolist()]
    return next(iter(listed), None) if alike else listed


def _bounds_in(json: Any, none: float, shape: tuple[int, ...]) -> Array:
    bounds = np.array(json, np.float64)
    bounds = np.where(np.isnan(bounds), none, bounds)
    return bounds.reshape(shape) if bounds.ndim else np.broadcast_to(bounds, shape)


def _nothing() -> Array:
    return np.zeros(0, np.int64)


@dataclass
class Space:
    kind: str
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float32))
    shape: tuple[int, ...] = ()
    # Of a Box, in its shape.
    low: Array = field(default_factory=_nothing)
    high: Array = field(default_factory=_nothing)
    # Of the other leaves, flat: how many choices each element has, and its first.
    counts: Array = field(default_factory=_nothing)
    start: Array = field(default_factory=_nothing)
    channels_last: bool = False
    # Of a Dict by key, and of a Tuple by index, in their declared order.
    members: dict[Any, "Space"] = field(default_factory=dict)
    # The names of the members of text that a Dict was declared with, at any depth.
    left_out: list[str] = field(default_factory=list)

    @staticmethod
    def of(space: Any, name: str, channels: str = "auto") -> "Space":
        """`name` is what an error calls it."""
        kind = kind_of(space, name)
        if kind in ("Tuple", "Dict"):
            items = enumerate(space.spaces) if kind == "Tuple" else space.spaces.items()
            whole = Space(kind)
            for key, one in items:
                if kind == "Dict" and is_a(one, "Text", "MissionSpace"):
                    whole.left_out.append(field_name(name, (key,)))
                else:
                    whole.members[key] = Space.of(one, field_name(name, (key,)), channels)
                    whole.left_out += whole.members[key].left_out
            return whole
        shape = tuple(int(extent) for extent in space.shape)
        made = Space(kind, np.dtype(space.dtype), shape)
        made.channels_last = _has_channels_last(shape, channels)
        if kind == "Box":
            made.low, made.high = (np.asarray(x, np.float64) for x in (space.low, space.high))
        else:
            counts = space.nvec if kind == "MultiDiscrete" else space.n if kind == "Discrete" else 2
            made._set_choices(counts, getattr(space, "start", 0))
        return made

    @staticmethod
    def from_json(json: Mapping[str, Any]) -> "Space":
        kind = json["type"]
        if kind in ("Tuple", "Dict"):
            members = {
                one.get("name", "") if kind == "Dict" else index: Space.from_json(one)
                for index, one in enumerate(json["spaces"])
            }
            return Space(kind, members=members)
        made = Space(kind, np.dtype(json["dtype"]), tuple(json["shape"]))
        made.channels_last = json.get("channels") == "last"
        if kind == "Box":
            made.low = _bounds_in(json["low"], -np.inf, made.shape)
            made.high = _bounds_in(json["high"], np.inf, made.shape)
        else:
            made._set_choices(json.get("nvec", json.get("n", 2)), json.get("start", 0))
        return made

    def _set_choices(self, counts: Any, start: Any) -> None:
        self.counts, self.start = (
            np.broadcast_to(np.ravel(each).astype(np.int64), self.size) for each in (counts, start)
        )

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def has_members(self) -> bool:
        return self.kind in ("Tuple", "Dict")

    def blank(self) -> Any:
        """One of its values, for a member that is not given and that nothing reads."""
        if self.has_members:
            return {key: member.blank() for key, member in self.members.items()}
        return np.zeros(self.shape) if self.kind == "Box" else self.start.reshape(self.shape)

    def members_in_row_order(self) -> list[tuple[Any, "Space"]]:
        """A Dict's are sorted by name, so that their declared order does not matter."""
        members = list(self.members.items())
        return members if self.kind == "Tuple" else sorted(members, key=lambda item: str(item[0]))

    def leaves(self, keys: Keys = ()) -> Iterator[tuple[Keys, "Space"]]:
        if not self.has_members:
            yield keys, self
        for key, member in self.members_in_row_order():
            yield from member.leaves((*keys, key))

    def json(self) -> dict[str, Any]:
        if self.has_members:
            spaces = [member.json() for member in self.members.values()]
            for key, member in zip(
                self.members if self.kind == "Dict" else (), spaces, strict=False
            ):
                member["name"] = key if type(key) is int else str(key)
            return {"type": self.kind, "spaces": spaces}
        json: dict[str, Any] = {"type": self.kind, "dtype": self.dtype.name, "shape": self.shape}
        if len(self.shape) == 3:
            json["channels"] = "last" if self.channels_last else "first"
        if self.kind == "Box":
            json |= {"low": _bounds_json(self.low), "high": _bounds_json(self.high)}
        elif self.kind == "Discrete":
            json |= {"n": int(self.counts[0]), "start": int(self.start[0])}
        elif self.kind == "MultiDiscrete":
            json |= {"nvec": self.counts.tolist(), "start": self.start.tolist()}
        return json
