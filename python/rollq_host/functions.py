"""The policies that are Python functions: (observation, info) -> action."""

import contextlib
import functools
import inspect
import json
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import generators
from .faults import CRASHES, FatalError, explain
from .loading import find

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def load_functions(targets: str) -> dict[str, "PolicyFunction"]:
    """By policy, from the JSON object that names them."""
    named = json.loads(targets or "{}").items()
    return {policy: PolicyFunction(policy, target) for policy, target in named}


class PolicyFunction:
    """Each call has its own seed, so an action depends on neither the host nor earlier calls."""

    def __init__(self, policy: str, target: str) -> None:
        self.name = f"the function of policy '{policy}', {target},"
        try:
            self._function = find(target)
        except Exception as error:
            raise FatalError(f"{self.name} cannot be loaded: {explain(error)}") from None
        if isinstance(self._function, type) or not _takes_two_arguments(self._function):
            raise FatalError(
                f"{self.name} must be a function that takes (observation, info) and returns an "
                "action"
            )
        self._generators = generators.Generators()
        held = _values_held_by(self._function)
        self._own_generators = [one for one in held if issubclass(type(one), _GENERATORS)]

    def __call__(self, observation: Any, info: Any, seed: int, where: str) -> Any:
        """`seed` is below 2^32, and `where` says in an error which call it was."""
        environments = generators.current
        generators.start_anew(seed, self._generators)
        for index, generator in enumerate(self._own_generators, 1):
            _seed(generator, (seed + index * 0x9E3779B1) % 2**32)
        try:
            return self._function(observation, {} if info is None else info)
        except CRASHES as error:
            raise FatalError(f"{self.name} failed {where}:\n{explain(error)}") from None
        finally:
            generators.current = environments


def _takes_two_arguments(function: Any) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # Native code need not have a signature.
        pass
    return True


def _values_held_by(function: Any) -> Iterator[Any]:
    """Wherever it may keep a generator that was made once, as `rng = default_rng(0)` is."""
    if isinstance(function, functools.partial):
        yield from (*function.args, *function.keywords.values())
        yield from _values_held_by(function.func)
    elif inspect.ismethod(function):
        yield from getattr(function.__self__, "__dict__", {}).values()
        yield from _values_held_by(function.__func__)
    elif inspect.isfunction(function):
        yield from function.__globals__.values()
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for cell in function.__closure__ or ():
            # A cell that is still empty has no contents.
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
    elif inspect.ismethod(function.__call__):
        yield from _values_held_by(function.__call__)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)
