"""The wrappers that a job names in env.wrappers."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from .faults import FatalError
from .layers import Layer, innermost
from .loading import Params, find, read_params


@dataclass(frozen=True)
class Wrapper:
    name: str
    make: Callable[..., Any]
    params: Params

    def __call__(self, env: Any) -> Any:
        wrapped = self.make(env, **self.params)
        if not hasattr(wrapped, "step"):
            raise FatalError(
                f"env.wrappers: {self.name} gave {wrapped!r:.80}; it must return an environment"
            )
        return wrapped

    @property
    def is_for_one(self) -> bool:
        """Whether it is a class of Gymnasium's that wraps one environment, and no vector."""
        return any(base.__name__ == "Wrapper" for base in getattr(self.make, "__mro__", ()))


def read_wrappers(text: str) -> list[Wrapper]:
    wrappers = []
    for item in json.loads(text or "[]"):
        name, make = item["name"], find(item["name"])
        if not callable(make):
            raise FatalError(f"env.wrappers: {name} is {make!r:.80}, and no class or function")
        wrappers.append(Wrapper(name, make, read_params(json.dumps(item["params"]))))
    return wrappers


def wrapped(env: Any, wrappers: Iterable[Wrapper]) -> Any:
    for wrapper in wrappers:
        env = wrapper(env)
    return env


class WrappedGame(Layer):
    """Shows what an Atari game tells the host, which Gymnasium's wrappers do not pass on."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("rollq_"):
            return getattr(innermost(self.env), name)
        return super().__getattr__(name)
