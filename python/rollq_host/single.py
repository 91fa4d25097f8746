"""A group of environments that have one agent each."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

from . import generators
from .critic_input import state_of
from .episodes import numbers_in
from .faults import CRASHES, FatalError
from .forms import as_reward, is_seedable, reset_result, seeded_reset, step_result
from .group import CONTINUED, Group, small_seed
from .layers import attributes_of, bare, innermost
from .loading import Params
from .maker import video_path
from .masks import Masked, mask_method
from .normalizers import Unscaled
from .observations import MASK, Array
from .seat import ACTS, TERMINATED, TRUNCATED, Seat, holds_mask
from .time_limits import TimeLimit
from .vector_forms import is_vector
from .wire import Message
from .wrappers import WrappedGame

AGENT = "agent"
# The attribute of an environment that scales or clips its rewards, with what its last step paid.
UNSCALED = "rollq_unscaled_reward"
# The attribute that is true if an environment's next episode goes on from the one that just ended.
GOES_ON = "rollq_goes_on"


class SingleGroup(Group):
    def open(self) -> None:
        for env in range(self.count):
            self.patiently(env, partial(self._ready, env))
        is_made_with_seed = self.maker.names("seed")
        self.is_seeded_when_made = is_made_with_seed and not is_seedable(bare(self.slots[0].env))

    def amend(self, env: Any, params: Params, steps: int = 0) -> Any:
        taps = self.normalizers.adopt(env)
        if self.maker.wraps_atari():
            env = WrappedGame(env)
        if not self.maker.is_first_release and (method := mask_method(env)):
            env = Masked(env, method)
        if limit := self.maker.time_limit(params):
            env = TimeLimit(env, limit, steps)
        if path := video_path():
            from .video import Filmed

            env = Filmed(env, path)
        return Unscaled(env, taps) if taps else env

    def _ready(self, env: int, _attempt: int = 0) -> Any:
        return self.ready(env, partial(self._make, env))

    def _remake(self, env: int, seed: int) -> None:
        self.discard(env)
        self.ready(env, partial(self._make, env, seed if self.is_seeded_when_made else None), seed)

    def _make(self, env: int, seed: int | None = None) -> Any:
        made = self.maker.make(self.params, self.instances[env], seed)
        if is_vector(made):
            raise FatalError("it is a vector environment; set env.vector = true")
        if hasattr(made, "possible_agents"):
            raise FatalError("it has several agents; name it by env.pettingzoo or env.rllib")
        if not all(hasattr(made, name) for name in ("observation_space", "action_space", "step")):
            raise FatalError(f"it gave {made!r:.80}, which is no Gymnasium environment")
        return self.amend(made, self.params)

    def _reset(self, env: int, seed: int, attempt: int, is_first: bool = False) -> Any:
        seed, slot = small_seed(seed, attempt), self.slots[env]
        if self.is_seeded_when_made and (
            is_first or slot.env is None or slot.params != self.params
        ):
            self._remake(env, seed)
        made = self._ready(env)
        slot.generators.start(seed)
        return reset_result(seeded_reset(made, seed), made.observation_space)

    def find_seats(self, seed: int) -> list[Seat]:
        _, info = self.patiently(0, partial(self._reset, 0, seed))
        first = self.slots[0].env
        spaces = first.observation_space, first.action_space
        seat = self.seat_for(AGENT, spaces, first, holds_mask(info))
        seat.frame_stack = getattr(first, "rollq_frame_stack", 1)
        self.scales_rewards = hasattr(first, UNSCALED)
        return [seat]

    def start(self, envs: Sequence[int], seeds: Sequence[int]) -> None:
        for env in envs:
            self._start(env, seeds[env], is_first=True)

    def _start(self, env: int, seed: int, is_first: bool = False) -> None:
        def start(attempt: int) -> None:
            observation, info = self._reset(env, seed, attempt, is_first)
            self._show(env, observation, info)
            self.begin_episode(env, self.slots[env].env, {AGENT: observation}, {AGENT: info})

        self.patiently(env, start)

    def _show(self, env: int, observation: Any, info: Any) -> None:
        seat = self.seats[0]
        seat.show(
            env, observation, info, state_of(self.slots[env].env) if seat.takes_state else None
        )

    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None:
        # Each line of this loop is paid for at every step of every environment.
        seat, rewards = self.seats[0], self.rewards
        needs_more = self.callbacks or self.scales_rewards or self.functions
        may_get_mask = bool(seat.action.choices)
        rows = zip(
            range(self.count), self.slots, seat.action.read_each(actions), seat.views, strict=True
        )
        for env, slot, action, view in compress(rows, stepping):
            try:
                slot.length += 1
                generators.current = slot.generators
                result = slot.env.step(action)
                try:
                    view[:], rewards[env], terminated, truncated, info = result
                    is_taken = not (needs_more or (may_get_mask and info and MASK in info))
                except (TypeError, ValueError, NotImplementedError):
                    is_taken = False
                if not is_taken:
                    _, _, terminated, truncated, info = self._take(env, action, result)
                if not (terminated or truncated):
                    continue
                self.end_seat(0, env, TERMINATED if terminated else TRUNCATED)
                self.end_episode(env, numbers_in(info))
                if attributes_of(innermost(slot.env)).get(GOES_ON):
                    self.endings[env] = CONTINUED
            except CRASHES as error:
                self.survive(env, error, slot.length)
                self.abandon(env)
            self._start(env, seeds[env])

    def _take(self, env: int, action: Any, result: Any) -> Any:
        observation, reward, _, _, info = result = step_result(result)
        self.rewards[env] = reward = as_reward(reward)
        if self.scales_rewards:
            self.unscaled_rewards[env] = reward = self._unscaled_reward(env)
        self._show(env, observation, info)
        episode = self.slots[env].episode
        if self.callbacks and episode:
            self.callbacks.step(
                episode,
                actions={AGENT: action},
                observations={AGENT: observation},
                rewards={AGENT: reward},
                infos={AGENT: info},
            )
        return result

    def _unscaled_reward(self, env: int) -> float:
        return float(getattr(self.slots[env].env, UNSCALED))

    def load(self, request: Message) -> None:
        super().load(request)
        for slot in self.slots:
            slot.env = self.amend(bare(slot.env), slot.params or {}, slot.length)

    def describe(self, seed: int) -> dict[str, Any]:
        description = super().describe(seed)
        self.flags[:] = bytes([ACTS]) * self.count
        return description
