"""Puts what an environment's action_masks() gives into its info, where seats look for a mask."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from .faults import BadValueError, FatalError
from .forms import CurrentForm, JointForm, step_result
from .layers import Layer, owner_of, parameters_of, required_of
from .observations import MASK

METHOD = "action_masks"


def mask_method(env: Any, most_arguments: int = 0) -> Callable[..., Any] | None:
    """As in sb3-contrib, that of the outermost wrapper which has one."""
    owner = owner_of(env, METHOD)
    method: Callable[..., Any] | None = getattr(owner, METHOD, None)
    if not callable(method) or len(required_of(parameters_of(method))) > most_arguments:
        return None
    inner, outer = (getattr(one, "action_space", None) for one in (owner, env))
    if not callable(outer) and inner != outer:
        raise FatalError(
            f"{METHOD}() of {type(owner).__name__} is for the actions {inner}, and a wrapper "
            f"changes those to {outer}; give that wrapper an {METHOD}() of its own"
        )
    return method


def with_mask(info: Any, mask: Any) -> Any:
    """A mask that the info already has stays."""
    if mask is None:
        raise BadValueError(f"{METHOD}() gave None where a mask should be")
    return info if info and info.get(MASK) is not None else {**(info or {}), MASK: mask}


class Masked(CurrentForm):
    def __init__(self, env: Any, method: Callable[[], Any]) -> None:
        self.env, self._method = env, method

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observation, info = super().reset(seed=seed, options=options)
        return observation, with_mask(info, self._method())

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        if not (terminated or truncated):
            info = with_mask(info, self._method())
        elif not terminated:
            # Only Q-learning needs this one, and the method need not work after an episode.
            with contextlib.suppress(Exception):
                info = with_mask(info, self._method())
        return observation, reward, terminated, truncated, info


class _AgentMasks:
    """The method takes an agent, or gives all agents' masks, or that of the one who is to act."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method
        self._takes_agent = bool(required_of(parameters_of(method)))

    def of(self, agents: list[Any]) -> dict[Any, Any]:
        if self._takes_agent or not agents:
            return {agent: self._method(agent) for agent in agents}
        masks = self._method()
        if isinstance(masks, Mapping) and any(agent in masks for agent in agents):
            return {agent: masks[agent] for agent in agents if agent in masks}
        if len(agents) > 1:
            raise BadValueError(
                f"{METHOD}() must take an agent, or give a dictionary by agent, since "
                f"{len(agents)} act together, and gave {masks!r:.80}"
            )
        return {agents[0]: masks}


class JointMasked(JointForm):
    def __init__(self, env: Any, method: Callable[..., Any]) -> None:
        self.env, self._masks = env, _AgentMasks(method)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = super().reset(seed, options)
        return observations, self._with_masks(infos, list(observations))

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = super().step(actions)
        ended = {agent for flags in (terminated, truncated) for agent in flags if flags[agent]}
        acting = [] if "__all__" in ended else [a for a in observations if a not in ended]
        return observations, rewards, terminated, truncated, self._with_masks(infos, acting)

    def _with_masks(self, infos: Any, agents: list[Any]) -> Any:
        masks = self._masks.of(agents).items()
        return {**infos, **{agent: with_mask(infos.get(agent), mask) for agent, mask in masks}}


class TurnMasked(Layer):
    def __init__(self, env: Any, method: Callable[..., Any]) -> None:
        self.env, self._masks = env, _AgentMasks(method)

    def last(self, *arguments: Any, **keywords: Any) -> Any:
        *seen, terminated, truncated, info = step_result(self.env.last(*arguments, **keywords))
        if not (terminated or truncated):
            for mask in self._masks.of([self.env.agent_selection]).values():
                info = with_mask(info, mask)
        return *seen, terminated, truncated, info
