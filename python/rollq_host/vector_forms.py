"""The vector environments of Gymnasium, Gym, Stable-Baselines3 and EnvPool, behind one form."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .episodes import numbers_in
from .faults import BadValueError, FatalError
from .forms import reset_result, seeded_reset, step_parts, timed_out
from .layers import Layer, attributes_of, chain_of, innermost, is_a, owner_of
from .masks import METHOD, mask_method
from .normalizers import OF_OBSERVATIONS, OF_REWARDS, RewardTap
from .observations import Array

# Where the info of a vector that has already begun the next episode has the last observation.
_FINAL_NAMES = ("final_obs", "final_observation", "terminal_observation")


def is_vector(env: Any) -> bool:
    return hasattr(env, "single_action_space") or is_a(env, "VecEnv")


def info_of(infos: Any, env: int) -> dict[str, Any]:
    """One environment's part of a vector's info, in which "_key" says who has "key"."""
    if not isinstance(infos, Mapping):
        return dict(infos[env])
    own = {}
    for key, values in infos.items():
        if key.startswith("_") or (f"_{key}" in infos and not infos[f"_{key}"][env]):
            continue
        if isinstance(values, Mapping):
            own[key] = info_of(values, env)
        elif isinstance(values, np.ndarray | list | tuple):
            own[key] = values[env]
    return own


def take_final(info: dict[str, Any]) -> tuple[Any, Any] | None:
    """The last observation and info of the episode before the one that a step shows."""
    for name in _FINAL_NAMES:
        if name in info:
            final = info.pop(name)
            return final, (info if name == "terminal_observation" else info.pop("final_info", {}))
    return None


def _split(space: Any, batch: Any) -> list[Any]:
    if is_a(space, "Dict"):
        parts = [_split(member, batch[key]) for key, member in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*parts, strict=True)]
    if is_a(space, "Tuple"):
        return list(zip(*map(_split, space.spaces, batch), strict=True))
    return list(batch)


def _pick(space: Any, batch: Any, env: int) -> Any:
    if is_a(space, "Dict"):
        return {key: _pick(member, batch[key], env) for key, member in space.spaces.items()}
    if is_a(space, "Tuple"):
        return tuple(_pick(*pair, env) for pair in zip(space.spaces, batch, strict=True))
    return batch[env]


@dataclass
class VectorStep:
    """What a vector's step gave, with a row for each environment in all but `infos`."""

    batch: Any
    rewards: Any
    terminated: Array
    truncated: Array
    infos: Any


def _call_each(inner: Any, name: str, *arguments: Any) -> Any:
    call = inner.env_method if is_a(inner, "VecEnv") else inner.call
    return call(name, *arguments)


def _is_in_other_processes(inner: Any) -> bool:
    return is_a(inner, "AsyncVectorEnv", "SubprocVecEnv") and (
        hasattr(inner, "call") or hasattr(inner, "env_method")
    )


def _each_has(inner: Any, name: str) -> bool:
    """Asking another process for an attribute that is not there would end it."""
    names = _call_each(inner, "__dir__")[0]
    if "has_wrapper_attr" in names:
        return all(_call_each(inner, "has_wrapper_attr", name))
    return name in names


def with_normalizers_here(vector: Any) -> Any:
    """Statistics are shared within one process, so environments that keep any must be in it."""
    *wrappers, inner = chain_of(vector)
    if not _is_in_other_processes(inner) or not (
        any(_each_has(inner, name) for name in (*OF_OBSERVATIONS, *OF_REWARDS))
        or "<Normalize" in _call_each(inner, "__str__")[0]
    ):
        return vector
    inner.close()
    if type(inner).__name__ != "AsyncVectorEnv":
        raise FatalError(
            f"the environments of a {type(inner).__name__} are in other processes, where their "
            "normalising wrappers cannot share statistics; wrap the vector in their place"
        )
    library = sys.modules[type(inner).__module__.partition(".")[0]]
    mode = {"autoreset_mode": inner.autoreset_mode} if hasattr(inner, "autoreset_mode") else {}
    in_step = library.vector.SyncVectorEnv(inner.env_fns, **mode)
    if not wrappers:
        return in_step
    wrappers[-1].env = in_step
    return vector


class UnscaledVector(Layer):
    """Tells what the last step paid before any normalising."""

    def __init__(self, env: Any, taps: list[RewardTap]) -> None:
        self.env, self._taps = env, taps
        self.rollq_unscaled_reward = np.zeros(env.num_envs)

    def step(self, actions: Any) -> Any:
        for tap in self._taps:
            tap.paid = 0.0
        result = self.env.step(actions)
        self.rollq_unscaled_reward = np.concatenate([tap.paid for tap in self._taps], axis=None)
        if len(self.rollq_unscaled_reward) != self.env.num_envs:
            raise FatalError("each environment of a vector must normalise its rewards, or none")
        return result


class Vector:
    """Its `step` gives and takes whole arrays."""

    def __init__(self, env: Any) -> None:
        self.env, self.count = env, env.num_envs
        self._inner = inner = innermost(env)
        is_sb3 = is_a(inner, "VecEnv")
        self.spaces = (
            (env.observation_space, env.action_space)
            if is_sb3
            else (env.single_observation_space, env.single_action_space)
        )
        mode = (
            "SameStep" if is_sb3 else (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        )
        # None if it does not say, as before Gymnasium 1.1. Each ending then shows which it is.
        self.mode = getattr(mode, "value", mode)
        self.takes_seeds = is_a(inner, "SyncVectorEnv", "AsyncVectorEnv")
        self.passes_seed_on = self.takes_seeds or is_a(inner, "DummyVecEnv", "SubprocVecEnv")
        self.is_envpool = is_a(inner, "EnvPoolMixin")
        if self.is_envpool and inner.is_async:
            raise FatalError(
                "EnvPool's batch_size is below its num_envs, so a step would leave some "
                "environments out; remove batch_size"
            )
        # Others may take a reset of some environments for a reset of all.
        is_plain = self.takes_seeds and self.mode is not None and env is inner
        self.resets_some = self.mode == "Disabled" or is_plain

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def close(self) -> None:
        self.env.close()

    def reset(self, seeds: list[int], mask: Array | None = None) -> tuple[list[Any], Any]:
        others = {} if mask is None else {"options": {"reset_mask": mask}}
        # EnvPool would only warn that it ignores the seed.
        seed = None if self.is_envpool else seeds if self.takes_seeds else seeds[0]
        result = seeded_reset(self.env, seed, **others)
        batch, infos = reset_result(result, self.spaces[0])
        if is_a(self._inner, "VecEnv"):
            infos = getattr(self._inner, "reset_infos", {})
        return self.rows_of(batch), infos

    def step(self, actions: Any) -> VectorStep:
        batch, rewards, *flags, infos = step_parts(self.env.step(actions))
        flags = [np.array(each, bool).reshape(self.count) for each in flags]
        if len(flags) == 1:
            late = np.zeros(self.count, bool)
            for env in np.flatnonzero(flags[0]).tolist():
                late[env] = timed_out(info_of(infos, env))
            flags = [flags[0] & ~late, late]
        return VectorStep(batch, rewards, flags[0], flags[1], infos)

    def observation_in(self, batch: Any, env: int) -> Any:
        return _pick(self.spaces[0], batch, env)

    def first_info(self, info: dict[str, Any], env: int) -> Any:
        """Of the episode that a step has just begun, given that step's info."""
        return self._inner.reset_infos[env] if hasattr(self._inner, "reset_infos") else info

    def metrics_in(self, info: Any) -> dict[str, float]:
        """Of an episode's last info, without the numbers by which EnvPool names its rows."""
        left_out = ("env_id", "players/env_id") if self.is_envpool else ()
        return {name: value for name, value in numbers_in(info).items() if name not in left_out}

    def rows_of(self, batch: Any) -> list[Any]:
        try:
            rows = _split(self.spaces[0], batch)
        except (KeyError, TypeError, ValueError):
            raise BadValueError(f"observation is no batch of {self.spaces[0]}") from None
        if len(rows) != self.count:
            raise BadValueError(f"observation has {len(rows)} rows for {self.count} environments")
        return rows

    def mask_source(self) -> Callable[[], Callable[[int], Any]] | None:
        """To be called after each step or reset. Its result gives an environment's mask."""
        if callable(method := getattr(owner_of(self.env, METHOD), METHOD, None)):
            return lambda: list(method()).__getitem__
        if _is_in_other_processes(self._inner):
            has_method = _each_has(self._inner, METHOD)
            return (
                (lambda: list(_call_each(self._inner, METHOD)).__getitem__) if has_method else None
            )
        methods = [mask_method(env) for env in attributes_of(self._inner).get("envs", ())]
        known = [method for method in methods if method]
        return (lambda: lambda env: known[env]()) if len(known) == self.count else None

    def fingerprint(self, seed: int) -> bytes:
        """For comparing two starts: the inner vector's observations, which no statistics change."""
        if self.is_envpool:
            # It tells its seeds, which also differ where all episodes begin alike.
            return repr([self._inner.config.get(key) for key in ("seed", "env_seed")]).encode()
        inner = Vector(self._inner) if is_vector(self._inner) else self
        rows, _ = inner.reset([seed] * self.count)
        return b"".join(_bytes_of(row) for row in rows)


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, Mapping | tuple):
        return b"".join(map(_bytes_of, value.values() if isinstance(value, Mapping) else value))
    return np.asarray(value).tobytes()
