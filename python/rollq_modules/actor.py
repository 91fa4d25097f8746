"""Forward passes for lib/backends/python/python_actor.cpp, which chooses the actions."""

import torch
from torch import Tensor

from .devices import open_device, seed_torch
from .network import Network
from .shared_memory import ALIGNMENT, Arrays, SharedMemory, Values, aligned


class Actor:
    def __init__(self, values: Values) -> None:
        self._spec = values["model"]
        self._device = open_device(values)
        self._is_on_gpu = self._device.type != "cpu"
        self._network = Network(self._spec, self._device)
        # For each number of rows: their observations, their states and the last layer's numbers.
        self._views: dict[int, list[Tensor]] = {}

    def load(self, _values: Values, weights: Arrays) -> None:
        self._network.load(weights)

    def _find_views(self, memory: SharedMemory, rows: int) -> list[Tensor]:
        spec = self._spec
        views, offset = self._views.setdefault(rows, []), ALIGNMENT
        for dtype, width in (
            (torch.uint8 if spec["bytes"] else torch.float32, spec["size"]),
            (torch.float32, spec["memory_size"]),
            (torch.float32, spec["last_width"]),
        ):
            views.append(memory.tensor(dtype, [rows, width], offset))
            offset = aligned(offset + views[-1].nbytes)
        return views

    def act(self, memory: SharedMemory, rows: int, seed: int) -> None:
        observations, state, last_layer = self._views.get(rows) or self._find_views(memory, rows)
        network = self._network
        seed_torch(self._device, seed)
        if self._is_on_gpu:
            out = network(observations.to(self._device), state.to(self._device))
        else:
            out = network(observations, state)
        last_layer.copy_(network.last_layer(out))
        if network.state_size:
            state.copy_(out["state"].clone())
