"""A group that is one vector environment, in any of its autoreset modes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .episodes import numbers_in
from .faults import CRASHES, BadValueError, FatalError
from .group import small_seed
from .layers import bare
from .loading import Params
from .masks import with_mask
from .observations import Array
from .seat import ACTS, TERMINATED, TRUNCATED, Seat, holds_mask
from .single import AGENT, UNSCALED, SingleGroup
from .vector_forms import (
    UnscaledVector,
    Vector,
    info_of,
    is_vector,
    take_final,
    with_normalizers_here,
)


class VectorGroup(SingleGroup):
    """Where it can, it resets each ended environment itself, with that episode's own seed."""

    def open(self) -> None:
        # Those that met the time limit, and whose own episode the vector has yet to end.
        self._overdue: set[int] = set()
        self.patiently(0, self._find_how_it_is_seeded)

    def amend(self, env: Any, params: Params, steps: int = 0) -> Any:
        if not is_vector(env):
            return super().amend(env, params, steps)
        env = with_normalizers_here(env)
        taps = self.normalizers.adopt(env)
        return UnscaledVector(env, taps) if taps else env

    def _make(self, env: int, seed: int | None = None) -> Vector:
        made = self.maker.make_vector(self.params, self.instances[0], self.count, seed)
        if not is_vector(made) or getattr(made, "num_envs", None) != self.count:
            raise FatalError(
                f"env.vector is set, so it must give a vector environment of num_envs="
                f"{self.count}, and gave {made!r:.80}"
            )
        vector = Vector(self.amend(made, self.params))
        self._masks_of = None if self.maker.is_first_release else vector.mask_source()
        self._limit = self.maker.time_limit(self.params, of_vector=True)
        self.idles = not vector.resets_some and (vector.mode != "SameStep" or bool(self._limit))
        return vector

    def _find_how_it_is_seeded(self, _attempt: int) -> None:
        """EnvPool's vectors, and others, ignore the seed of `reset`."""
        vector = self._ready(0)
        if vector.passes_seed_on:
            return
        first, again, other = (self._first_observations(seed) for seed in (1, 1, 2))
        if first == again:
            # With one start for all seeds, nothing shows which seed it draws from later.
            may_ignore_it = first == other and "seed" not in self.params
            self.is_seeded_when_made = may_ignore_it and self.maker.may_take("seed")
            return
        self.is_seeded_when_made = self.maker.may_take("seed")
        self._remake(0, self.instances[0].seed)
        if self._first_observations(2) != first or self.maker.names("instance"):
            return
        if not self.maker.is_first_release:
            raise FatalError(
                "its vector ignores the seed of reset, and begins alike each time that it is made, "
                "so all lanes would play the same episodes; give what makes it a parameter `seed`"
            )

    def _first_observations(self, seed: int) -> bytes:
        self.slots[0].seed(seed)
        vector: Vector = self.slots[0].env
        return vector.first_observations(seed)

    def whereabouts(self, env: int, step: int) -> str:
        """Of a fault of the whole vector, which does not say whose it is."""
        first, last = self.instances[0].number, self.instances[-1].number
        return f"in the vector of instances {first} to {last}"

    def _blame(self, env: int, error: BadValueError, step: int) -> FatalError:
        return FatalError(f"{error} {super().whereabouts(env, step)}")

    def _reset_all(self, seeds: Sequence[int], attempt: int) -> tuple[list[Any], Any]:
        self._overdue.clear()
        vector: Vector = self._ready(0)
        self.slots[0].seed(small_seed(seeds[0], attempt))
        return vector.reset([small_seed(seed, attempt) for seed in seeds])

    def seeds_itself(self) -> bool:
        vector: Vector = self.slots[0].env
        return not (vector.resets_some and vector.takes_seeds)

    def find_seats(self, seed: int) -> list[Seat]:
        _, infos = self.patiently(0, partial(self._reset_all, [seed] * self.count))
        masked = self._masks_of is not None or holds_mask(info_of(infos, 0))
        self.scales_rewards = hasattr(self.slots[0].env.env, UNSCALED)
        return [Seat(AGENT, self.slots[0].env.spaces, self.count, masked, self.channels)]

    def start(self, envs: Sequence[int], seeds: Sequence[int]) -> None:
        def start(attempt: int) -> None:
            if len(envs) < self.count and attempt == 0:
                return self._reset_some(envs, seeds)
            if self.is_seeded_when_made:
                self._remake(0, small_seed(seeds[0], attempt))
            self._begin(range(self.count), *self._reset_all(seeds, attempt))

        self.patiently(0, start)

    def _reset_some(self, envs: Sequence[int], seeds: Sequence[int]) -> None:
        vector: Vector = self.slots[0].env
        if self.slots[0].params is not self.params:
            self._pass_params(vector)
        mask = np.isin(np.arange(self.count), envs)
        self._begin(envs, *vector.reset([small_seed(seed) for seed in seeds], mask))

    def _begin(self, envs: Sequence[int], observations: list[Any], infos: Any) -> None:
        masks = self._masks_of and self._masks_of()
        for env in envs:
            self._begin_one(env, observations[env], info_of(infos, env), masks)

    def _begin_one(self, env: int, observation: Any, info: Any, masks: Any) -> None:
        try:
            info = info if masks is None else with_mask(info, masks(env))
            self.seats[0].show(env, observation, info)
        except BadValueError as error:
            raise self._blame(env, error, 0) from None
        self.flags[env] = ACTS
        self.begin_episode(env, bare(self.slots[0].env.env), {AGENT: observation}, {AGENT: info})

    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None:
        try:
            self._step_all(self.seats[0].action.read_all(actions), stepping, seeds)
        except CRASHES as error:
            self.survive(0, error, self.slots[0].length)
            for env in range(self.count):
                if stepping[env]:
                    self.abandon(env)
            self.start(range(self.count), seeds)

    def _step_all(self, chosen: list[Any], stepping: Sequence[int], seeds: Sequence[int]) -> None:
        vector: Vector = self.slots[0].env
        if self.slots[0].params is not self.params:
            self._pass_params(vector)
        observations, rewards, terminated, truncated, infos = vector.step(chosen)
        masks = self._masks_of and self._masks_of()
        if self.scales_rewards:
            self._unscaled_rewards = getattr(vector.env, UNSCALED)
        was_overdue = bool(self._overdue)
        for env, observation in enumerate(observations):
            info = info_of(infos, env) if infos else {}
            if not stepping[env]:
                continue
            if self.flags[env] == ACTS:
                result = (observation, rewards[env], terminated[env], truncated[env], info)
                self._take_row(env, chosen[env], result, masks)
            elif env not in self._overdue:
                self._begin_one(env, observation, info, masks)
            elif terminated[env] or truncated[env]:
                self._overdue.remove(env)
                if vector.mode != "NextStep" and take_final(info):
                    self._begin_one(env, observation, vector.first_info(info, env), masks)
        ended = np.logical_or(terminated, truncated)
        if vector.resets_some and (self._overdue or ended.any()):
            ended[list(self._overdue)] = True
            self._overdue.clear()
            playing = [env for env in range(self.count) if ended[env] and stepping[env]]
            self._begin(playing, *vector.reset([small_seed(seed) for seed in seeds], ended))
        elif self._overdue or was_overdue:
            # Any other vector can only start all anew, which must wait until none plays.
            playing = [env for env in range(self.count) if stepping[env]]
            if not any(self.flags[env] for env in playing):
                self._begin(playing, *self._reset_all(seeds, 0))

    def _take_row(self, env: int, action: Any, result: tuple[Any, ...], masks: Any) -> None:
        observation, reward, terminated, truncated, info = result
        vector, slot = self.slots[0].env, self.slots[env]
        has_ended = terminated or truncated
        final = take_final(info) if has_ended and vector.mode in ("SameStep", None) else None
        last, last_info = final or (observation, info)
        slot.length += 1
        try:
            if has_ended and vector.mode == "SameStep" and not final:
                raise BadValueError("info lacks the episode's last observation, as 'final_obs',")
            if masks and not (final or terminated):
                last_info = with_mask(last_info, masks(env))
            self._take(env, action, (last, reward, terminated, truncated, last_info))
        except BadValueError as error:
            raise self._blame(env, error, slot.length) from None
        if not has_ended:
            if self._limit is None or slot.length < self._limit:
                return
            self._overdue.add(env)
        self.end_seat(0, env, TERMINATED if terminated else TRUNCATED)
        self.end_episode(env, numbers_in(last_info))
        self.flags[env] = 0
        if final and not vector.resets_some:
            self._begin_one(env, observation, vector.first_info(info, env), masks)

    def _unscaled_reward(self, env: int) -> float:
        return float(self._unscaled_rewards[env])

    def _pass_params(self, vector: Vector) -> None:
        if not hasattr(vector.unwrapped, "set_params"):
            raise FatalError(
                "env.params follows a schedule, and a vector environment cannot be made anew "
                "between episodes; give it a method set_params(params), or remove env.vector"
            )
        vector.unwrapped.set_params(dict(self.params))
        self._limit = self.maker.time_limit(self.params, of_vector=True)
        self.slots[0].params = self.params
