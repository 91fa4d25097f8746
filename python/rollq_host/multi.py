"""A group of multi-agent environments."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from . import generators
from .critic_input import state_of
from .episodes import numbers_in
from .faults import CRASHES, BadValueError, FatalError
from .games import Game, Turn, game_of, has_several_agents
from .group import Group, small_seed
from .layers import bare
from .loading import Params
from .masks import JointMasked, TurnMasked, mask_method
from .observations import Array
from .seat import ACTS, TRUNCATED, Seat, holds_mask
from .time_limits import JointTimeLimit, TurnTimeLimit
from .wire import Message


class OneAgentError(FatalError):
    """What env.rllib names has turned out to be an environment of one agent."""


class MultiGroup(Group):
    def open(self) -> None:
        for env in range(self.count):
            self.patiently(env, partial(self._ready, env))

    def _ready(self, env: int, _attempt: int = 0) -> Game:
        game: Game = self.ready(env, partial(self._make, env))
        return game

    def _make(self, env: int) -> Game:
        made = self.maker.make(self.params, self.instances[env])
        game = game_of(self.maker.kind, made)
        if self.maker.kind == "rllib" and not has_several_agents(made):
            self.slots[env].env = game
            raise OneAgentError("it has several agents in one instance, and one in another")
        game.env = self.amend(made, self.params)
        return game

    def amend(self, env: Any, params: Params, steps: int = 0) -> Any:
        if self.normalizers.adopt(env) and not self.maker.is_first_release:
            raise FatalError(
                "it normalises rewards inside, and rollq cannot tell whose they are, so it could "
                "report no true return; remove that wrapper, and set train.normalize_rewards"
            )
        is_rllib = self.maker.kind == "rllib"
        takes_turns = not is_rllib and hasattr(env, "last")
        if not self.maker.is_first_release and (method := mask_method(env, most_arguments=1)):
            env = TurnMasked(env, method) if takes_turns else JointMasked(env, method)
        limit = self.maker.time_limit(params)
        if limit and takes_turns:
            return TurnTimeLimit(env, limit, steps)
        return JointTimeLimit(env, limit, steps, is_rllib) if limit else env

    def _reset(self, env: int, seed: int, attempt: int) -> Turn:
        game, seed = self._ready(env), small_seed(seed, attempt)
        self.slots[env].generators.start(seed)
        return game.reset(seed)

    def find_seats(self, seed: int) -> list[Seat]:
        turn = self.patiently(0, partial(self._reset, 0, seed))
        game = self._ready(0)
        info_masks = any(holds_mask(info) for info in turn.infos.values())
        self._places = {agent: place for place, agent in enumerate(game.agents())}
        return [
            self.seat_for(agent, game.spaces(agent), game.env, info_masks) for agent in self._places
        ]

    def start(self, envs: Sequence[int], seeds: Sequence[int]) -> None:
        for env in envs:
            self._start(env, seeds[env])

    def _start(self, env: int, seed: int) -> None:
        def start(attempt: int) -> None:
            turn = self._reset(env, seed, attempt)
            self._show(env, turn)
            self.begin_episode(env, self.slots[env].env.env, turn.observations, turn.infos)

        self.patiently(env, start)

    def _place(self, agent: Any, field: str) -> int:
        if agent not in self._places:
            known = ", ".join(map(repr, self._places))
            raise BadValueError(
                f"`possible_agents` must list every agent, and {field} names {agent!r}, who is not "
                f"among {known},"
            )
        return self._places[agent]

    def _show(self, env: int, turn: Turn) -> None:
        self.flags[env :: self.count] = bytes(len(self.seats))
        state = self._state(env, turn) if any(seat.takes_state for seat in self.seats) else None
        for agent, (flag, observation, info) in turn.ended.items():
            if observation is not None:
                self._show_agent(env, agent, (observation, info, state))
            self.end_seat(self._place(agent, "observation"), env, flag)
        for agent in turn.acting:
            shown = turn.observations[agent], turn.infos.get(agent), state
            place = self._show_agent(env, agent, shown)
            self.flags[place * self.count + env] = ACTS

    def _state(self, env: int, turn: Turn) -> Any:
        """Only an agent that acts or was truncated is valued, and a finished game may have none."""
        is_valued = turn.acting or any(flag == TRUNCATED for flag, _, _ in turn.ended.values())
        return state_of(self.slots[env].env.env) if is_valued else None

    def _show_agent(self, env: int, agent: Any, shown: tuple[Any, Any, Any]) -> int:
        """`shown` is the observation, the info and any state."""
        place = self._place(agent, "observation")
        try:
            self.seats[place].show(env, *shown)
        except BadValueError as error:
            raise BadValueError(f"for agent {agent!r}, {error}") from None
        return place

    def advance(self, actions: Array, stepping: Sequence[int], seeds: Sequence[int]) -> None:
        by_seat, start = [], 0
        for seat in self.seats:
            size = seat.action.size * self.count
            by_seat.append(actions[start : start + size].reshape(self.count, -1))
            start += size
        for env, slot in enumerate(self.slots):
            if not stepping[env]:
                continue
            try:
                slot.length += 1
                generators.current = slot.generators
                if self._play(env, by_seat):
                    continue
            except CRASHES as error:
                self.survive(env, error, slot.length)
                self.abandon(env)
            self._start(env, seeds[env])

    def _play(self, env: int, by_seat: list[Array]) -> bool:
        """Returns whether the episode goes on."""
        slot = self.slots[env]
        game: Game = slot.env
        places = {agent: self._places[agent] for agent in game.acting}
        chosen = {
            agent: self.seats[at].action.read(by_seat[at][env]) for agent, at in places.items()
        }
        turn = game.step(chosen)
        for agent, reward in turn.rewards.items():
            self.rewards[self._place(agent, "reward") * self.count + env] = reward
        self._show(env, turn)
        if self.callbacks and slot.episode:
            self.callbacks.step(
                slot.episode,
                actions=chosen,
                observations=turn.observations,
                rewards=turn.rewards,
                infos=turn.infos,
            )
        if not turn.acting:
            infos = dict(game.last_infos)
            self.end_episode(env, numbers_in(infos.pop("__common__", {})) | numbers_in(infos))
        return bool(turn.acting)

    def save(self) -> Message:
        """With the rows, which are the final ones of an agent that ends without an observation."""
        for env, slot in enumerate(self.slots):
            slot.shown = [(seat.rows[env], seat.masks[env]) for seat in self.seats]
        return super().save()

    def load(self, request: Message) -> None:
        super().load(request)
        for env, slot in enumerate(self.slots):
            slot.env.env = self.amend(bare(slot.env.env), slot.params or {}, slot.length)
            for seat, (row, mask) in zip(self.seats, slot.shown, strict=False):
                seat.rows[env], seat.masks[env] = row, mask
