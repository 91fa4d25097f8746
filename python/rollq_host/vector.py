"""A group that is one vector environment, in any of its autoreset modes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .critic_input import STATE
from .faults import CRASHES, BadValueError, FatalError
from .group import ENDED, small_seed
from .layers import bare
from .loading import Params
from .masks import with_mask
from .observations import Array
from .seat import ACTS, TERMINATED, TRUNCATED, Seat, holds_mask
from .single import AGENT, UNSCALED, SingleGroup
from .spaces import Space
from .vector_forms import (
    UnscaledVector,
    Vector,
    VectorStep,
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
        self._lengths = np.zeros(self.count, np.int64)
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
        first, again, other = (self._fingerprint(seed) for seed in (1, 1, 2))
        if first == again and not vector.is_envpool:
            # With one start for all seeds, nothing shows which seed it draws from later.
            may_ignore_it = first == other and "seed" not in self.params
            self.is_seeded_when_made = may_ignore_it and self.maker.may_take("seed")
            return
        self.is_seeded_when_made = self.maker.may_take("seed")
        self._remake(0, self.instances[0].seed)
        if self._fingerprint(2) != first or self.maker.names("instance"):
            return
        if not self.maker.is_first_release:
            raise FatalError(
                "its vector ignores the seed of reset, and begins alike each time that it is made, "
                "so all lanes would play the same episodes; give what makes it a parameter `seed`"
            )

    def _fingerprint(self, seed: int) -> bytes:
        self.slots[0].generators.start(seed)
        vector: Vector = self.slots[0].env
        return vector.fingerprint(seed)

    def whereabouts(self, env: int, step: int) -> str:
        """Of a fault of the whole vector, which does not say whose it is."""
        first, last = self.instances[0].number, self.instances[-1].number
        return f"in the vector of instances {first} to {last}"

    def _blame(self, env: int, error: BadValueError, step: int) -> FatalError:
        return FatalError(f"{error} {super().whereabouts(env, step)}")

    def _reset_all(self, seeds: Sequence[int], attempt: int) -> tuple[list[Any], Any]:
        self._overdue.clear()
        vector: Vector = self._ready(0)
        self.slots[0].generators.start(small_seed(seeds[0], attempt))
        return vector.reset([small_seed(seed, attempt) for seed in seeds])

    def seeds_itself(self) -> bool:
        vector: Vector = self.slots[0].env
        return not (vector.resets_some and vector.takes_seeds)

    def find_seats(self, seed: int) -> list[Seat]:
        _, infos = self.patiently(0, partial(self._reset_all, [seed] * self.count))
        masked = self._masks_of is not None or holds_mask(info_of(infos, 0))
        self.scales_rewards = hasattr(self.slots[0].env.env, UNSCALED)
        vector: Vector = self.slots[0].env
        if self.shows_state and STATE not in Space.of(vector.spaces[0], "observation").members:
            raise FatalError(
                'with env.vector, model.critic_input = "state" needs a member of that name in a '
                "Dict observation; add it, or remove env.vector"
            )
        return [self.seat_for(AGENT, vector.spaces, vector.env, masked)]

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
        self.flags[env], self._lengths[env] = ACTS, 0
        self.begin_episode(env, bare(self.slots[0].env.env), {AGENT: observation}, {AGENT: info})

    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None:
        try:
            self._step_all(actions.reshape(self.count, -1), np.array(stepping, bool), seeds)
        except CRASHES as error:
            self.survive(0, error, 0)
            for env in range(self.count):
                if stepping[env]:
                    self.abandon(env)
            self.start(range(self.count), seeds)

    def _step_all(self, actions: Array, stepping: Array, seeds: Sequence[int]) -> None:
        vector: Vector = self.slots[0].env
        if self.slots[0].params is not self.params:
            self._pass_params(vector)
        step = vector.step(self.seats[0].action.read(actions))
        if self.scales_rewards:
            self._unscaled_rewards = getattr(vector.env, UNSCALED)
        was_overdue = bool(self._overdue)
        flags = np.frombuffer(self.flags, np.uint8)
        playing, ended = stepping & (flags == ACTS), step.terminated | step.truncated
        self._lengths += playing
        rest = stepping
        if self._take_arrays(step, playing):
            rest = self._settle_plain_rows(step, stepping, playing)
        else:
            vector.rows_of(step.batch)
        masks = self._masks_of and self._masks_of()
        for env in np.flatnonzero(rest).tolist():
            self._settle_row(env, actions[env], step, masks)
        if vector.resets_some and (self._overdue or ended.any()):
            ended[list(self._overdue)] = True
            self._overdue.clear()
            starting = np.flatnonzero(ended & stepping).tolist()
            self._begin(starting, *vector.reset([small_seed(seed) for seed in seeds], ended))
        elif (self._overdue or was_overdue) and not flags[stepping].any():
            # Any other vector can only start all anew, which must wait until none plays.
            self._begin(np.flatnonzero(stepping).tolist(), *self._reset_all(seeds, 0))

    def _take_arrays(self, step: VectorStep, playing: Array) -> bool:
        """Takes all rewards and observations at once. Returns False if it cannot."""
        rewards = step.rewards
        is_plain = isinstance(rewards, np.ndarray) and rewards.dtype.kind in "biuf"
        needs_rows = self.callbacks or self.functions or self._masks_of
        if needs_rows or not is_plain or rewards.shape != playing.shape:
            return False
        if not self.seats[0].show_all(step.batch, step.infos):
            return False
        np.frombuffer(self.rewards, np.float32)[:] = np.where(playing, rewards, 0)
        if self.scales_rewards:
            unscaled = np.where(playing, self._unscaled_rewards, 0)
            np.frombuffer(self.unscaled_rewards, np.float32)[:] = unscaled
        return True

    def _settle_plain_rows(self, step: VectorStep, stepping: Array, playing: Array) -> Array:
        """Settles the rows for which the arrays say all, and returns where the others are."""
        ended = playing & (step.terminated | step.truncated)
        waiting = stepping & ~playing
        waiting[list(self._overdue)] = False
        rest = stepping & ~playing & ~waiting
        if self._limit is not None:
            rest |= playing & ~ended & (self._lengths >= self._limit)
        flags = np.frombuffer(self.flags, np.uint8)
        flags[waiting], self._lengths[waiting] = ACTS, 0
        if step.infos or self.slots[0].env.mode == "SameStep":
            return rest | ended
        for env in np.flatnonzero(ended).tolist():
            self.end_seat(0, env, TERMINATED if step.terminated[env] else TRUNCATED)
        np.frombuffer(self.endings, np.uint8)[ended], flags[ended] = ENDED, 0
        return rest

    def _settle_row(self, env: int, action: Array, step: VectorStep, masks: Any) -> None:
        vector: Vector = self.slots[0].env
        observation = vector.observation_in(step.batch, env)
        info = info_of(step.infos, env) if step.infos else {}
        if self.flags[env] == ACTS:
            result = (
                observation,
                step.rewards[env],
                step.terminated[env],
                step.truncated[env],
                info,
            )
            self._take_row(env, self.seats[0].action.read(action), result, masks)
        elif env not in self._overdue:
            self._begin_one(env, observation, info, masks)
        elif step.terminated[env] or step.truncated[env]:
            self._overdue.remove(env)
            if vector.mode != "NextStep" and take_final(info):
                self._begin_one(env, observation, vector.first_info(info, env), masks)

    def _take_row(self, env: int, action: Any, result: tuple[Any, ...], masks: Any) -> None:
        observation, reward, terminated, truncated, info = result
        vector, length = self.slots[0].env, int(self._lengths[env])
        has_ended = terminated or truncated
        final = take_final(info) if has_ended and vector.mode in ("SameStep", None) else None
        last, last_info = final or (observation, info)
        try:
            if has_ended and vector.mode == "SameStep" and not final:
                raise BadValueError("info lacks the episode's last observation, as 'final_obs',")
            if masks and not (final or terminated):
                last_info = with_mask(last_info, masks(env))
            self._take(env, action, (last, reward, terminated, truncated, last_info))
        except BadValueError as error:
            raise self._blame(env, error, length) from None
        if not has_ended:
            if self._limit is None or length < self._limit:
                return
            self._overdue.add(env)
        self.end_seat(0, env, TERMINATED if terminated else TRUNCATED)
        self.end_episode(env, vector.metrics_in(last_info))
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
