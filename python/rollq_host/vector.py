"""A group that is one Gymnasium vector environment, in any of its autoreset modes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from .episodes import numbers_in
from .faults import CRASHES, BadValueError, FatalError
from .group import small_seed
from .observations import Array
from .seat import ACTS, TERMINATED, TRUNCATED, Seat, holds_mask
from .single import AGENT, SingleGroup, reset_result, step_result


def info_of(infos: Mapping[str, Any], env: int) -> dict[str, Any]:
    """One environment's part of a vector's info, in which "_key" says who has "key"."""
    own = {}
    for key, values in infos.items():
        if key.startswith("_") or (f"_{key}" in infos and not infos[f"_{key}"][env]):
            continue
        if isinstance(values, Mapping):
            own[key] = info_of(values, env)
        elif isinstance(values, np.ndarray | list | tuple):
            own[key] = values[env]
    return own


class VectorGroup(SingleGroup):
    """Where it can, it resets each ended environment itself, with that episode's own seed."""

    def _make(self, env: int) -> Any:
        made = self.maker.make_vector(self.params, self.instances[0], self.count)
        if getattr(made, "num_envs", None) != self.count:
            raise FatalError(
                f"env.vector is set, so it must give a vector environment of num_envs="
                f"{self.count}, and gave {made!r:.80}"
            )
        mode = made.metadata.get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        # Others may take a reset of some environments for a reset of all.
        self._takes_seeds = isinstance(made.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self._resets = self._mode == "Disabled" or (self._takes_seeds and made is made.unwrapped)
        self.idles = self._mode == "NextStep" and not self._resets
        return made

    def whereabouts(self, env: int, step: int) -> str:
        """Of a fault of the whole vector, which does not say whose it is."""
        first, last = self.instances[0].number, self.instances[-1].number
        return f"in the vector of instances {first} to {last}"

    def _blame(self, env: int, error: BadValueError, step: int) -> FatalError:
        return FatalError(f"{error} {super().whereabouts(env, step)}")

    def open(self) -> None:
        self.patiently(0, partial(self._ready, 0))

    def _reset_some(self, seeds: Sequence[int], attempt: int, mask: Array | None = None) -> Any:
        vector = self._ready(0) if mask is None else self.slots[0].env
        small = [small_seed(seed, attempt) for seed in seeds]
        options = None if mask is None else {"reset_mask": mask}
        seed = small if self._takes_seeds else small[0]
        return reset_result(vector.reset(seed=seed, options=options))

    def find_seats(self, seed: int) -> list[Seat]:
        _, infos = self.patiently(0, partial(self._reset_some, [seed] * self.count))
        vector = self.slots[0].env
        spaces = (vector.single_observation_space, vector.single_action_space)
        return [Seat(AGENT, spaces, self.count, holds_mask(info_of(infos, 0)))]

    def start_all(self, seeds: Sequence[int]) -> None:
        self.patiently(
            0, lambda attempt: self._begin(range(self.count), *self._reset_some(seeds, attempt))
        )

    def _begin(self, envs: Sequence[int], batch: Any, infos: Any) -> None:
        observations = self._split(batch)
        for env in envs:
            self._begin_one(env, observations[env], info_of(infos, env))

    def _begin_one(self, env: int, observation: Any, info: Any) -> None:
        try:
            self.seats[0].show(env, observation, info)
        except BadValueError as error:
            raise self._blame(env, error, 0) from None
        self.flags[env] = ACTS
        self.begin_episode(env, self.slots[0].env, {AGENT: observation}, {AGENT: info})

    def _split(self, batch: Any) -> list[Any]:
        return list(iterate(self.slots[0].env.observation_space, batch))

    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None:
        try:
            self._step_all(self.seats[0].action.read_all(actions), stepping, seeds)
        except CRASHES as error:
            self.survive(0, error, self.slots[0].length)
            for env in range(self.count):
                if stepping[env]:
                    self.abandon(env)
            self.start_all(seeds)

    def _step_all(self, chosen: list[Any], stepping: Sequence[int], seeds: Sequence[int]) -> None:
        vector = self.slots[0].env
        if self.slots[0].params is not self.params:
            self._pass_params(vector)
        space = vector.single_action_space
        batch: Any = create_empty_array(space, self.count)
        batch = concatenate(space, chosen, batch)
        batch, rewards, terminated, truncated, infos = step_result(vector.step(batch))
        for env, observation in enumerate(self._split(batch)):
            info = info_of(infos, env) if infos else {}
            if not stepping[env]:
                continue
            if self.flags[env] == ACTS:
                result = (observation, rewards[env], terminated[env], truncated[env], info)
                self._take_row(env, chosen[env], result)
            else:
                self._begin_one(env, observation, info)
        ended = np.logical_or(terminated, truncated)
        if self._resets and ended.any():
            playing = [env for env in range(self.count) if ended[env] and stepping[env]]
            self._begin(playing, *self._reset_some(seeds, 0, ended))

    def _take_row(self, env: int, action: Any, result: tuple[Any, ...]) -> None:
        observation, reward, terminated, truncated, info = result
        is_past_reset = (terminated or truncated) and self._mode == "SameStep"
        last, last_info = observation, info
        if is_past_reset:
            last, last_info = info.pop("final_obs"), info.pop("final_info", {})
        self.slots[env].length += 1
        try:
            self._take(env, action, (last, reward, terminated, truncated, last_info))
        except BadValueError as error:
            raise self._blame(env, error, self.slots[env].length) from None
        if not (terminated or truncated):
            return
        self.end_seat(0, env, TERMINATED if terminated else TRUNCATED)
        self.end_episode(env, numbers_in(last_info))
        self.flags[env] = 0
        if is_past_reset and not self._resets:
            self._begin_one(env, observation, info)

    def _pass_params(self, vector: Any) -> None:
        if not hasattr(vector.unwrapped, "set_params"):
            raise FatalError(
                "env.params follows a schedule, and a vector environment cannot be made anew "
                "between episodes; give it a method set_params(params), or remove env.vector"
            )
        vector.unwrapped.set_params(dict(self.params))
        self.slots[0].params = self.params
