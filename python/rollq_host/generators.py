"""Gives each environment its own sources of chance, as if it had a process to itself.

Many environments draw from `random`, `numpy.random` or a space's `sample`. With one generator for
the whole group, or an unseeded one, an episode could not be rebuilt from its seed.
"""

import functools
import os
import random
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np


class Generators:
    """Each is seeded at its first use in an episode, since most environments never use one."""

    def __init__(self) -> None:
        self._seed = 0
        self._made: dict[type, Any] = {}
        self._seeded: dict[type, Any] = {}

    def start(self, seed: int) -> None:
        """Seeds these, and makes them the current ones."""
        global current
        current, self._seed, self._seeded = self, seed, {}
        # All environments share this one, so only their draws until the next step are their own.
        if generator := getattr(sys.modules.get("torch"), "default_generator", None):
            generator.manual_seed(seed)

    def of(self, kind: type) -> Any:
        if kind not in self._seeded:
            self._seeded[kind] = self._new(kind)
        return self._seeded[kind]

    def _new(self, kind: type) -> Any:
        if kind is np.random.Generator:
            # The environment's own np_random has the seed alone.
            return np.random.default_rng([self._seed, 1])
        if kind not in self._made:
            # Given a plain seed, a RandomState would first draw entropy.
            self._made[kind] = kind(np.random.MT19937(0) if kind is np.random.RandomState else 0)
        self._made[kind].seed(self._seed)
        return self._made[kind]


_seed_numpys_own = np.random.seed
# Those of the environment that is being called.
current = Generators()


def start_anew(seed: int, reused: Generators | None = None) -> None:
    """Also seeds NumPy's own generator, which libraries such as SciPy reach by other names."""
    (reused or Generators()).start(seed)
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
    # NumPy seeds a generator that is made without a seed from this.
    vars(np.random.bit_generator)["randbits"] = lambda bits: current.of(_Entropy).getrandbits(bits)
    # The processes of a vector must not all draw the same numbers.
    os.register_at_fork(after_in_child=lambda: start_anew(int.from_bytes(os.urandom(4), "little")))


def redirect_spaces() -> None:
    """Gymnasium's spaces then sample from the current generators, unless they have been seeded."""
    if spaces := sys.modules.get("gymnasium.spaces"):
        spaces.Space.np_random = property(
            lambda space: space._np_random or current.of(np.random.Generator)
        )


class _Entropy(random.Random):
    """It is apart from `random`, so that making a generator does not move that on."""
