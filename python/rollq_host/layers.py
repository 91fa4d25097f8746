"""Looks through an environment's wrappers, and adds the host's own."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

# Where a wrapper of Gymnasium, Stable-Baselines3 or PettingZoo keeps what it wraps.
INNER_NAMES = ("env", "venv", "aec_env", "par_env")


class Layer:
    """A wrapper that takes an environment of any library, and passes every attribute on."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        # Pickle asks an empty instance for its special methods.
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)


def bare(env: Any) -> Any:
    """The environment as the user made it, without the host's layers around it."""
    while isinstance(env, Layer):
        env = env.env
    return env


def is_a(value: Any, *names: str) -> bool:
    """By the names of its classes, so that no library has to be imported."""
    return any(base.__name__ in names for base in type(value).__mro__)


def attributes_of(value: Any) -> dict[str, Any]:
    """Its own, and none that it passes on from an inner environment."""
    own: dict[str, Any] = getattr(value, "__dict__", {})
    return own


@functools.cache
def _wraps(kind: Any) -> bool:
    return issubclass(kind, Layer) or any("wrapper" in c.__name__.lower() for c in kind.__mro__)


def chain_of(env: Any) -> Iterator[Any]:
    """Each wrapper from the outermost on, and then the environment inside them all."""
    while env is not None:
        yield env
        own = attributes_of(env) if _wraps(env.__class__) else {}
        env = next((own[name] for name in INNER_NAMES if name in own), None)


def innermost(env: Any) -> Any:
    return [*chain_of(env)][-1]


def owner_of(env: Any, name: str) -> Any:
    """The outermost of the chain that itself has the attribute, or None."""
    owners = (
        one for one in chain_of(env) if name in attributes_of(one) or hasattr(type(one), name)
    )
    return next(owners, None)


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Native code need not have a signature, and is then taken to accept any keyword."""
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {"keywords": inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)}


def takes_any_keyword(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def required_of(parameters: Mapping[str, inspect.Parameter]) -> list[str]:
    return [
        name
        for name, one in parameters.items()
        if one.default is one.empty and one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
    ]
