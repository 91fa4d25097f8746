"""From a model's rows to the tensors that a module takes, and the space that describes those."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from rollq_host.observations import ObservationForm
from rollq_host.spaces import Keys, Space
from torch import Tensor

from .shared_memory import Values

BYTE_SCALE = 1 / 255


@dataclass(frozen=True)
class _Leaf:
    """One array or choice within an observation."""

    space: Space
    # Where it starts in a frame, and its shape there.
    start: int
    stored: tuple[int, ...]
    channels_last: bool
    is_image: bool
    # Its shape for a module, with all its frames.
    shape: tuple[int, ...]

    @staticmethod
    def of(space: Space, start: int, frames: int, is_lone_grid: bool) -> "_Leaf":
        is_array = space.kind in ("Box", "MultiBinary")
        stored = space.shape if is_array else (int(space.counts.sum()),)
        is_grid = space.kind == "Box" and len(stored) in (2, 3)
        is_image = is_grid and space.dtype == np.uint8 and space.high.max() == 255
        turns = is_array and space.channels_last
        shape = (stored[2], *stored[:2]) if turns else stored or (1,)
        if len(shape) == 2 and (is_image or frames > 1):
            shape = (1, *shape)
        stacked = (shape[0] * frames, *shape[1:])
        if is_lone_grid:
            return _Leaf(space, start, shape, False, is_image, stacked)
        return _Leaf(space, start, stored, turns, is_image, stacked)

    def tensor_in(self, frames: Tensor) -> Tensor:
        """`frames` is shaped [rows, frames, elements]."""
        part = frames[:, :, self.start : self.start + math.prod(self.stored)]
        if self.channels_last:
            part = part.reshape(-1, *self.stored).permute(0, 3, 1, 2)
        part = part.reshape(-1, *self.shape)
        return part.float() * BYTE_SCALE if self.is_image else part.contiguous()

    def frames_in(self, tensor: Tensor, frames: int) -> Tensor:
        """The inverse of `tensor_in`."""
        if self.channels_last:
            tensor = tensor.reshape(-1, self.stored[2], *self.stored[:2]).permute(0, 2, 3, 1)
        tensor = tensor.reshape(-1, frames, math.prod(self.stored))
        return tensor * 255 if self.is_image else tensor

    def gymnasium_space(self) -> Any:
        from gymnasium import spaces

        space = self.space
        if space.kind == "Discrete" and self.shape == self.stored:
            return spaces.Discrete(int(space.counts[0]), start=int(space.start[0]))
        if space.kind != "Box" or self.is_image:
            return spaces.Box(0, 1, self.shape, np.float32)
        frames = math.prod(self.shape) // max(space.size, 1)
        bounds = []
        for bound in (space.low, space.high):
            turned = np.moveaxis(bound, 2, 0) if space.channels_last else bound
            with np.errstate(over="ignore"):
                bounds.append(
                    np.tile(turned.ravel(), frames).reshape(self.shape).astype(np.float32)
                )
        return spaces.Box(bounds[0], bounds[1], self.shape, np.float32)


class Observations:
    """Choices are one-hot, grids have their channels first, images are from 0 to 1, and stacked
    frames lie along the first dimension of each."""

    def __init__(self, spec: Values) -> None:
        self._space = Space.from_json(spec["space"])
        self._size, self._frames, self._is_bytes = spec["size"], spec["frames"], spec["bytes"]
        is_lone_grid = ObservationForm(self._space).grid is not None
        self._leaves: dict[Keys, _Leaf] = {}
        start = 0
        for keys, space in self._space.leaves():
            self._leaves[keys] = _Leaf.of(space, start, self._frames, is_lone_grid)
            start += math.prod(self._leaves[keys].stored)
        self._is_row = () in self._leaves and self._leaves[()].shape == (self._size,)

    def _tree(self, space: Space, keys: Keys, of_leaf: Callable[[_Leaf], Any], *kinds: Any) -> Any:
        """`kinds` make a Dict's and a Tuple's counterparts."""
        if not space.has_members:
            return of_leaf(self._leaves[keys])
        members = {
            key: self._tree(member, (*keys, key), of_leaf, *kinds)
            for key, member in space.members.items()
        }
        return (
            kinds[0](list(members.items())) if space.kind == "Dict" else kinds[1](members.values())
        )

    def tensors(self, rows: Tensor) -> Any:
        if self._is_row:
            return rows
        frames = rows.view(-1, self._frames, self._size // self._frames)
        return self._tree(self._space, (), lambda leaf: leaf.tensor_in(frames), dict, tuple)

    def gymnasium_space(self) -> Any:
        from gymnasium import spaces

        return self._tree(self._space, (), _Leaf.gymnasium_space, spaces.Dict, spaces.Tuple)

    def floats(self, rows: Tensor) -> Tensor:
        """What a built-in network takes."""
        return rows.float() * BYTE_SCALE if self._is_bytes else rows

    def floats_in(self, tensors: Any) -> Tensor:
        """The same, from what `tensors` gave."""
        parts = []
        for keys, leaf in self._leaves.items():
            tensor = tensors
            for key in keys:
                tensor = tensor[key]
            if len(self._leaves) == 1:
                return tensor.reshape(-1, self._size)  # type: ignore[no-any-return]
            parts.append(leaf.frames_in(tensor, self._frames))
        return torch.cat(parts, 2).view(-1, self._size)

    def made_up(self, rows: int) -> Tensor:
        """Rows that differ, and that hold only 0 and 1, which nearly every space allows."""
        numbers = torch.arange(rows * self._size).view(rows, -1).remainder(7).remainder(2)
        return numbers.to(torch.uint8 if self._is_bytes else torch.float32)
