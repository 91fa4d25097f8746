"""Metrics that add up on their device until they are read."""

from typing import Any

import torch
from torch import Tensor

from .shared_memory import Arrays, numbers


class Means:
    def __init__(self) -> None:
        # The numbers that are added together share one sum.
        self._sums: dict[tuple[str, ...], Tensor] = {}
        self._counts: dict[tuple[str, ...], int] = {}

    def add(self, named: Arrays) -> None:
        """The tensors have one shape, and each element counts alike."""
        names = tuple(named)
        stacked = torch.stack(list(named.values())).view(len(names), -1)
        sums = stacked.sum(1, dtype=torch.float64)
        self._sums[names] = self._sums[names].add_(sums) if names in self._sums else sums
        self._counts[names] = self._counts.get(names, 0) + stacked.shape[1]

    def take(self) -> Arrays:
        sums: dict[str, Any] = {}
        counts: dict[str, int] = {}
        for names, totals in self._sums.items():
            for name, total in zip(names, totals.tolist(), strict=True):
                sums[name] = sums.get(name, 0) + total
                counts[name] = counts.get(name, 0) + self._counts[names]
        self._sums, self._counts = {}, {}
        return numbers({name: total / counts[name] for name, total in sums.items()})
