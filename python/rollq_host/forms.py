"""Calls `reset` and reads `step` alike in Gymnasium's form and in that of the older Gym."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from .faults import BadValueError
from .layers import Layer, chain_of, innermost, is_a, parameters_of, required_of, takes_any_keyword

# In the older form, the member of an info that tells a time limit from a termination.
TIMED_OUT = "TimeLimit.truncated"


@functools.cache
def _reset_parameters(kind: Any) -> Mapping[str, inspect.Parameter]:
    # A class without the method passes the call on as it is.
    return parameters_of(getattr(kind, "reset", lambda **_: None))


def _seed_routes(env: Any) -> tuple[bool, bool]:
    """Whether `reset` accepts a seed, and whether it surely uses it."""
    for layer in chain_of(env):
        parameters = _reset_parameters(layer.__class__)
        if "seed" in parameters:
            return True, True
        if not takes_any_keyword(parameters):
            return False, False
    return True, False


def is_seedable(env: Any) -> bool:
    """Whether it takes a seed once it has been made."""
    return _seed_routes(env)[0] or callable(getattr(env, "seed", None))


def has_older_form(env: Any) -> bool:
    """From version 0.22 to 0.25, Gym's `reset` took a seed and still gave no info."""
    return not _seed_routes(env)[1] or "return_info" in _reset_parameters(innermost(env).__class__)


def seeded_reset(env: Any, seed: Any, **others: Any) -> Any:
    """What `reset` returns, after the seed has gone wherever this environment takes it."""
    accepts_seed, uses_seed = _seed_routes(env)
    if seed is not None and not uses_seed and callable(getattr(env, "seed", None)):
        env.seed(seed)
    if accepts_seed:
        others["seed"] = seed
    if _needs_options(env.__class__):
        others.setdefault("options", None)
    return env.reset(**others)


@functools.cache
def _needs_options(kind: Any) -> bool:
    return "options" in required_of(_reset_parameters(kind))


def reset_result(result: Any, space: Any = None) -> tuple[Any, Any]:
    """The observation and the info. The older form gives the observation alone."""
    if not (isinstance(result, tuple | list) and len(result) == 2):
        return result, {}
    observation, info = result
    if info is None:
        return observation, {}
    if not isinstance(info, Mapping):
        return result, {}
    if not info:
        return observation, info
    # An observation may itself be a pair whose second member is a dictionary.
    second = space[1] if is_a(space, "Tuple") and len(space) == 2 else None
    if second is not None and is_a(second, "Dict") and set(second.spaces) == set(info):
        return result, {}
    return observation, info


def step_parts(result: Any) -> Any:
    """The five results of a step, or the older form's four, which end with the info."""
    if isinstance(result, tuple | list) and (
        len(result) == 5 or (len(result) == 4 and _is_info(result[3]))
    ):
        return result
    raise BadValueError(
        "step must return (observation, reward, terminated, truncated, info), or (observation, "
        f"reward, done, info), and gave {result!r:.100}"
    )


def _is_info(value: Any) -> bool:
    """Of one environment, or a list of those of a vector."""
    return value is None or isinstance(value, Mapping | list | tuple)


def timed_out(info: Any) -> bool:
    return isinstance(info, Mapping) and bool(info.get(TIMED_OUT))


def step_result(result: Any) -> Any:
    """Of one agent, in Gymnasium's form."""
    if len(step_parts(result)) == 5:
        return result
    observation, reward, done, info = result
    truncated = bool(done) and timed_out(info)
    return observation, reward, bool(done) and not truncated, truncated, info


def by_agent(values: Any, name: str) -> Mapping[Any, Any]:
    if isinstance(values, Mapping):
        return values
    raise BadValueError(f"{name} is {values!r:.80} where a dictionary by agent should be")


def joint_step_result(result: Any) -> Any:
    """Of several agents: five dictionaries by agent."""
    observations, rewards, *endings, infos = step_parts(result)
    infos = infos or {}
    if len(endings) == 1:
        done = by_agent(endings[0], "done")
        late = {agent for agent, info in by_agent(infos, "info").items() if timed_out(info)}
        # A flag beside the agents' infos is of the whole episode.
        is_all_late = timed_out(infos) or "__common__" in late or "__all__" in late
        truncated = {agent: True for agent in late if done.get(agent) or done.get("__all__")}
        if is_all_late and done.get("__all__"):
            truncated = dict.fromkeys(done, True)
        endings = [{a: flag for a, flag in done.items() if a not in truncated}, truncated]
    terminated, truncated = endings
    return (
        by_agent(observations, "observation"),
        by_agent(rewards, "reward"),
        by_agent(terminated, "terminated"),
        by_agent(truncated, "truncated"),
        infos,
    )


def as_reward(reward: Any, name: str = "reward") -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError):
        raise BadValueError(f"{name} is {reward!r:.80} where one number should be") from None


class CurrentForm(Layer):
    """Gives an environment of one agent Gymnasium's form."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        others = {} if options is None else {"options": options}
        return reset_result(seeded_reset(self.env, seed, **others), self.env.observation_space)

    def step(self, action: Any) -> Any:
        return step_result(self.env.step(action))


class JointForm(Layer):
    """Gives an environment whose agents step together today's form."""

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        others = {} if options is None else {"options": options}
        observations, infos = reset_result(seeded_reset(self.env, seed, **others))
        return by_agent(observations, "observation"), infos

    def step(self, actions: Any) -> Any:
        return joint_step_result(self.env.step(actions))
