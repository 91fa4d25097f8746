"""A group of Gymnasium environments, each with one agent."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

from .episodes import numbers_in
from .faults import CRASHES, BadValueError, FatalError
from .group import Group, small_seed
from .observations import Array
from .seat import ACTS, TERMINATED, TRUNCATED, Seat, holds_mask

AGENT = "agent"


def unpacked(result: Any, call: str, names: tuple[str, ...]) -> Any:
    if isinstance(result, tuple | list) and len(result) == len(names):
        return result
    raise BadValueError(f"{call} must return ({', '.join(names)}), and gave {result!r:.100}")


def reset_result(result: Any) -> Any:
    return unpacked(result, "reset", ("observation", "info"))


def step_result(result: Any) -> Any:
    return unpacked(result, "step", ("observation", "reward", "terminated", "truncated", "info"))


def as_reward(reward: Any, name: str = "reward") -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError):
        raise BadValueError(f"{name} is {reward!r:.80} where one number should be") from None


class SingleGroup(Group):
    def open(self) -> None:
        for env in range(self.count):
            self.patiently(env, partial(self._ready, env))

    def _ready(self, env: int, _attempt: int = 0) -> Any:
        return self.ready(env, partial(self._make, env))

    def _make(self, env: int) -> Any:
        made = self.maker.make(self.params, self.instances[env])
        if hasattr(made, "single_action_space"):
            raise FatalError("it is a vector environment; set env.vector = true")
        if hasattr(made, "possible_agents"):
            raise FatalError("it has several agents; name it by env.pettingzoo or env.rllib")
        if not all(hasattr(made, name) for name in ("observation_space", "action_space", "step")):
            raise FatalError(f"it gave {made!r:.80}, which is no Gymnasium environment")
        return made

    def _reset(self, env: int, seed: int, attempt: int) -> Any:
        return reset_result(self._ready(env).reset(seed=small_seed(seed, attempt)))

    def find_seats(self, seed: int) -> list[Seat]:
        _, info = self.patiently(0, partial(self._reset, 0, seed))
        first = self.slots[0].env
        seat = Seat(
            AGENT, (first.observation_space, first.action_space), self.count, holds_mask(info)
        )
        seat.frame_stack = getattr(first, "rollq_frame_stack", 1)
        return [seat]

    def start_all(self, seeds: Sequence[int]) -> None:
        for env, seed in enumerate(seeds):
            self._start(env, seed)

    def _start(self, env: int, seed: int) -> None:
        def start(attempt: int) -> None:
            observation, info = self._reset(env, seed, attempt)
            self.seats[0].show(env, observation, info)
            self.begin_episode(env, self.slots[env].env, {AGENT: observation}, {AGENT: info})

        self.patiently(env, start)

    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None:
        # Each line of this loop is paid for at every step of every environment.
        seat, rewards, callbacks = self.seats[0], self.rewards, self.callbacks
        rows = zip(
            range(self.count), self.slots, seat.action.read_all(actions), seat.views, strict=True
        )
        for env, slot, action, view in compress(rows, stepping):
            try:
                slot.length += 1
                result = slot.env.step(action)
                try:
                    view[:], rewards[env], terminated, truncated, info = result
                    is_taken = not (info or callbacks)
                except (TypeError, ValueError, NotImplementedError):
                    is_taken = False
                if not is_taken:
                    _, _, terminated, truncated, info = self._take(env, action, result)
                if not (terminated or truncated):
                    continue
                self.end_seat(0, env, TERMINATED if terminated else TRUNCATED)
                self.end_episode(env, numbers_in(info))
            except CRASHES as error:
                self.survive(env, error, slot.length)
                self.abandon(env)
            self._start(env, seeds[env])

    def _take(self, env: int, action: Any, result: Any) -> Any:
        observation, reward, _, _, info = step_result(result)
        self.rewards[env] = as_reward(reward)
        self.seats[0].show(env, observation, info)
        episode = self.slots[env].episode
        if self.callbacks and episode:
            self.callbacks.step(
                episode,
                actions={AGENT: action},
                observations={AGENT: observation},
                rewards={AGENT: as_reward(reward)},
                infos={AGENT: info},
            )
        return result

    def describe(self, seed: int) -> dict[str, Any]:
        description = super().describe(seed)
        self.flags[:] = bytes([ACTS]) * self.count
        return description
