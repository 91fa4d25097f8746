"""The columns of lib/model/staged.h, on their device."""

import zlib

import numpy as np
import torch
from torch import Tensor

from .shared_memory import Arrays

OWN = "own."
# For each decision, the staged row of the observation that followed it.
_NEXT_ROW = OWN + "next_row"


class StagedBatch:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.columns: Arrays = {}
        self._sequences = np.zeros((0, 3), np.int64)
        # A3C's workers count no steps, so their random numbers have to follow from the batch.
        self.checksum = 0

    def stage(self, arrays: Arrays) -> None:
        if "observation" in arrays:
            self.columns = {n: c for n, c in self.columns.items() if not n.startswith(OWN)}
        if "action" in arrays:
            self.checksum = zlib.crc32(arrays["action"][:64].numpy().tobytes())
        if "sequence" in arrays:
            self._sequences = arrays["sequence"].numpy().astype(np.int64)
        for name, array in arrays.items():
            dtype = torch.int64 if array.dtype == torch.int32 else array.dtype
            self.columns[name] = array.to(
                self._device, torch.bool if name == "mask" else dtype, copy=True
            )

    def index(self, first: int, end: int) -> Tensor:
        return torch.arange(first, end, device=self._device)

    def observations(self, index: Tensor) -> Tensor:
        """Whole rows, with their frames stacked."""
        observations = self.columns["observation"]
        if "frames" not in self.columns:
            return observations.index_select(0, index)
        frames = self.columns["frames"].index_select(0, index)
        return observations.index_select(0, frames.view(-1)).view(len(index), -1)

    def rows_of(self, names: tuple[str, ...], index: Tensor) -> Arrays:
        """Of those of the columns that are staged."""
        columns = self.columns
        return {name: columns[name].index_select(0, index) for name in names if name in columns}

    def masks(self, index: Tensor) -> Tensor | None:
        return self.rows_of(("mask",), index).get("mask")

    def own_rows(self, index: Tensor) -> Arrays:
        """Of the columns that only users' code reads."""
        names = tuple(name for name in self.columns if name.startswith(OWN) and name != _NEXT_ROW)
        return {name.removeprefix(OWN): rows for name, rows in self.rows_of(names, index).items()}

    def next_index(self, index: Tensor) -> Tensor:
        if _NEXT_ROW in self.columns:
            return self.columns[_NEXT_ROW].index_select(0, index)
        # Transitions have their later observations after all the first ones.
        return index + len(self.columns["action"])

    def sequences_before(self, end: int) -> Tensor:
        return torch.arange(int(np.searchsorted(self._sequences[:, 0], end)))

    def packed(self, units: Tensor, finals_end: int = 0) -> tuple[Tensor, Tensor, list[int]]:
        """The rows of these sequences, step by step and longest first, with their first states and
        how many reach each step. A sequence's final row comes too if it is below `finals_end`."""
        first, rows, final = self._sequences[units.numpy()].T
        lengths = rows + ((final >= 0) & (final < finals_end))
        order = np.argsort(-lengths, kind="stable")
        step = np.arange(lengths.max())[:, None]
        reached = step < lengths[order]
        index = np.where(step < rows[order], first[order] + step, final[order])[reached]
        state = self.columns["memory"].index_select(0, units[order].long().to(self._device))
        return torch.from_numpy(index).to(self._device), state, reached.sum(1).tolist()
