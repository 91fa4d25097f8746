"""Resizes a screen by the mean over each new pixel's area."""

import functools

import numpy as np

from .observations import Array

# OpenBLAS with AVX2 takes this many rows at once, so a band is summed as in the whole matrix.
_BAND_ROWS = 12


def area_weights(source: int, target: int) -> Array:
    """[target, source]: the share that each source pixel has in each target pixel."""
    edges = np.arange(target + 1) * source / target
    pixels = np.arange(source)
    overlap = np.minimum(edges[1:, None], pixels + 1) - np.maximum(edges[:-1, None], pixels)
    return np.asarray(overlap.clip(0) * target / source, np.float32)


class Resizer:
    """frame = round(down @ screen @ across), without most of the zeros of `down`."""

    def __init__(self, height: int, width: int, size: int) -> None:
        self._down, self._across = area_weights(height, size), area_weights(width, size).T.copy()
        self._screen = np.zeros((height, width), np.float32)
        self._shortened = np.zeros((size, width), np.float32)
        self._bands = [self._band(first) for first in range(0, size, _BAND_ROWS)]
        # The order of a sum decides how x.5 is rounded, and a stored run needs the same pixels.
        self._screen[:] = np.random.default_rng(0).integers(0, 256, (height, width))
        self._shorten()
        if not np.array_equal(self._shortened, self._down @ self._screen):
            self._bands = [(self._down, self._screen, self._shortened)]

    def _band(self, first: int) -> tuple[Array, Array, Array]:
        """The weights of some rows of the frame, the rows that they read, and their result."""
        rows = slice(first, first + _BAND_ROWS)
        used = np.flatnonzero(self._down[rows].any(axis=0))
        read = slice(used[0], used[-1] + 1)
        return self._down[rows, read].copy(), self._screen[read], self._shortened[rows]

    def _shorten(self) -> None:
        for weights, source, result in self._bands:
            np.dot(weights, source, result)

    def resize(self, plane: Array) -> Array:
        self._screen[:] = plane
        self._shorten()
        return np.asarray(self._shortened @ self._across + 0.5, np.uint8)


# The games of a process share one, so that its buffers stay in the processor's cache.
shared_resizer = functools.cache(Resizer)
