"""Gives each environment its own `random` and `numpy.random`, as if it had a process to itself.

Many environments draw from those modules. With one generator for the whole group, an episode would
depend on the others beside it, and could not be rebuilt from its seed.
"""

import functools
import os
import random
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np


class Generators:
    """Each is seeded at its first use in an episode, since most environments never use one."""

    def __init__(self, seed: int = 0) -> None:
        self._made: dict[type, Any] = {}
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._seed = seed
        self._seeded: dict[type, Any] = {}

    def of(self, kind: type) -> Any:
        if kind not in self._seeded:
            if kind not in self._made:
                self._made[kind] = kind()
            self._made[kind].seed(self._seed)
            self._seeded[kind] = self._made[kind]
        return self._seeded[kind]


_seed_numpys_own = np.random.seed
# Those of the environment that is being called.
current = Generators()


def start_anew(seed: int) -> None:
    """Also seeds NumPy's own generator, which libraries such as SciPy reach by other names."""
    global current
    current = Generators(seed)
    _seed_numpys_own(seed)


def _redirected(module: ModuleType, name: str, kind: type) -> Callable[..., Any]:
    @functools.wraps(getattr(module, name))
    def draw(*arguments: Any, **keywords: Any) -> Any:
        return getattr(current.of(kind), name)(*arguments, **keywords)

    # Pickle finds a function by these.
    draw.__module__, draw.__qualname__ = module.__name__, name
    return draw


def redirect_modules() -> None:
    """Call it before any code of the user's is imported."""
    for module, kind in ((random, random.Random), (np.random, np.random.RandomState)):
        for name in module.__all__:
            if callable(getattr(kind, name, None)):
                setattr(module, name, _redirected(module, name, kind))
    # The processes of a vector must not all draw the same numbers.
    os.register_at_fork(after_in_child=lambda: start_anew(int.from_bytes(os.urandom(4), "little")))
