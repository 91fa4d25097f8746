"""An episode's metrics, and the user's callbacks that add to them."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from .faults import FatalError, explain
from .loading import Instance, find
from .observations import MASK

_HOOKS = ("on_episode_start", "on_episode_step", "on_episode_end")
_FORM = (
    "write a plain class with methods such as on_episode_end(self, episode), which fill "
    "episode.metrics; RLlib's callbacks do not run unchanged"
)


@dataclass
class Episode:
    """What a callback is handed. The last five are by agent, and but for `returns` of one step."""

    env: Any
    instance: Instance
    metrics: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    length: int = 0
    observations: Mapping[Any, Any] = field(default_factory=dict)
    infos: Mapping[Any, Any] = field(default_factory=dict)
    actions: Mapping[Any, Any] = field(default_factory=dict)
    rewards: Mapping[Any, Any] = field(default_factory=dict)
    returns: dict[Any, float] = field(default_factory=dict)


def numbers_in(values: Any, prefix: str = "") -> dict[str, float]:
    """The finite numbers of a dictionary, those of inner ones under "outer/inner"."""
    found: dict[str, float] = {}
    for key, value in values.items() if isinstance(values, Mapping) else ():
        if isinstance(value, np.ndarray) and value.size == 1 and key != MASK:
            value = value.item()
        if isinstance(value, Mapping) and key != MASK:
            found |= numbers_in(value, f"{prefix}{key}/")
        elif isinstance(value, Real | np.bool_) and np.isfinite(float(value)):
            found[f"{prefix}{key}"] = float(value)
    return found


def _takes_one_argument(hook: Callable[..., Any]) -> bool:
    try:
        inspect.signature(hook, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    except ValueError:  # Native code need not have a signature.
        pass
    return True


class Callbacks:
    def __init__(self, target: str) -> None:
        try:
            found = find(target)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] != "ray":
                raise
            raise FatalError(
                f"env.callbacks: {target} imports {error.name}, which is not installed; {_FORM}"
            ) from None
        hooks = found() if isinstance(found, type) else found
        self._hooks = {name: getattr(hooks, name) for name in _HOOKS if hasattr(hooks, name)}
        if not self._hooks:
            raise FatalError(f"env.callbacks: {target} has none of {', '.join(_HOOKS)}")
        for name, hook in self._hooks.items():
            if not _takes_one_argument(hook):
                raise FatalError(
                    f"env.callbacks: {name} of {target} cannot be called with an episode alone; "
                    + _FORM
                )

    def start(self, episode: Episode) -> Episode:
        self._call("on_episode_start", episode)
        return episode

    def step(self, episode: Episode, **latest: Mapping[Any, Any]) -> None:
        vars(episode).update(latest)
        episode.length += 1
        for agent, reward in episode.rewards.items():
            episode.returns[agent] = episode.returns.get(agent, 0.0) + float(reward)
        self._call("on_episode_step", episode)

    def end(self, episode: Episode) -> dict[str, float]:
        self._call("on_episode_end", episode)
        return numbers_in(episode.metrics)

    def _call(self, name: str, episode: Episode) -> None:
        if name not in self._hooks:
            return
        try:
            self._hooks[name](episode)
        except Exception as error:
            raise FatalError(
                f"{name} failed at step {episode.length} of an episode:\n{explain(error)}"
            ) from None
