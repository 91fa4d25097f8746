"""The parameter max_episode_steps, for environments that do not apply it themselves."""

import math
from collections.abc import Mapping
from typing import Any

from .faults import FatalError
from .forms import CurrentForm, JointForm, seeded_reset
from .layers import Layer, chain_of

LIMIT = "max_episode_steps"


def limit_in(params: Mapping[str, Any]) -> int | None:
    """As in Gymnasium, a number that is not positive stands for no limit."""
    steps = params.get(LIMIT, 0)
    if isinstance(steps, bool) or not isinstance(steps, int | float):
        raise FatalError(f"the parameter {LIMIT} takes a number of steps, not {steps!r:.80}")
    return math.ceil(steps) if 0 < steps < math.inf else None


class TimeLimit(CurrentForm):
    """`steps` is how many the episode under way has had."""

    def __init__(self, env: Any, limit: int, steps: int) -> None:
        self.env, self._limit, self._steps = env, limit, steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._steps = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self._steps += 1
        return result if self._steps < self._limit else (*result[:3], True, result[4])


class JointTimeLimit(JointForm):
    """For PettingZoo's parallel form, and with `ends_all` for RLlib's."""

    def __init__(self, env: Any, limit: int, steps: int, ends_all: bool) -> None:
        self.env, self._limit, self._steps, self._ends_all = env, limit, steps, ends_all

    @property
    def agents(self) -> Any:
        return self.env.agents if self._ends_all or self._steps < self._limit else []

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._steps = 0
        return super().reset(seed, options)

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = super().step(actions)
        self._steps += bool(actions)
        if self._steps >= self._limit:
            ending = ["__all__"] if self._ends_all else self.env.agents
            truncated = {**truncated, **dict.fromkeys(ending, True)}
        return observations, rewards, terminated, truncated, infos


class TurnTimeLimit(Layer):
    """Counts moves. Each agent then takes its empty step, as at any other end."""

    def __init__(self, env: Any, limit: int, steps: int) -> None:
        self.env, self._limit, self._steps = env, limit, steps

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._steps = 0
        seeded_reset(self.env, seed, **({} if options is None else {"options": options}))

    def step(self, action: Any) -> None:
        if self._steps >= self._limit:
            # Many games take an empty step only from an agent that has terminated.
            self._flag("terminations", [self.env.agent_selection])
        self.env.step(action)
        self._steps += action is not None
        if self._steps >= self._limit:
            self._flag("truncations", self.env.agents)

    def _flag(self, name: str, agents: list[Any]) -> None:
        # A wrapper may keep a copy of its own.
        for layer in chain_of(self.env):
            flags = getattr(layer, name if hasattr(layer, name) else "dones", {})
            flags.update(dict.fromkeys(agents, True))
