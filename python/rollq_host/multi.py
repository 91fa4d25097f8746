"""A group of multi-agent environments."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .episodes import numbers_in
from .faults import CRASHES, BadValueError
from .games import Game, Turn, game_of
from .group import Group, small_seed
from .observations import Array
from .seat import ACTS, Seat, holds_mask
from .wire import Message


class MultiGroup(Group):
    def open(self) -> None:
        for env in range(self.count):
            self.patiently(env, partial(self._ready, env))

    def _ready(self, env: int, _attempt: int = 0) -> Game:
        maker = self.maker
        game: Game = self.ready(
            env, lambda: game_of(maker.kind, maker.make(self.params, self.instances[env]))
        )
        return game

    def find_seats(self, seed: int) -> list[Seat]:
        turn = self.patiently(0, lambda attempt: self._ready(0).reset(small_seed(seed, attempt)))
        game = self._ready(0)
        info_masks = any(holds_mask(info) for info in turn.infos.values())
        self._places = {agent: place for place, agent in enumerate(game.agents())}
        return [Seat(agent, game.spaces(agent), self.count, info_masks) for agent in self._places]

    def start_all(self, seeds: Sequence[int]) -> None:
        for env, seed in enumerate(seeds):
            self._start(env, seed)

    def _start(self, env: int, seed: int) -> None:
        def start(attempt: int) -> None:
            game = self._ready(env)
            turn = game.reset(small_seed(seed, attempt))
            self._show(env, turn)
            self.begin_episode(env, game.env, turn.observations, turn.infos)

        self.patiently(env, start)

    def _place(self, agent: Any, field: str) -> int:
        if agent not in self._places:
            known = ", ".join(map(repr, self._places))
            raise BadValueError(f"{field} names the agent {agent!r}, who is not among {known},")
        return self._places[agent]

    def _show(self, env: int, turn: Turn) -> None:
        self.flags[env :: self.count] = bytes(len(self.seats))
        for agent in (*turn.acting, *turn.ended):
            place = self._place(agent, "observation")
            try:
                if turn.observations.get(agent) is not None or agent not in turn.ended:
                    self.seats[place].show(env, turn.observations[agent], turn.infos.get(agent))
            except BadValueError as error:
                raise BadValueError(f"for agent {agent!r}, {error}") from None
            if agent in turn.ended:
                self.end_seat(place, env, turn.ended[agent])
            else:
                self.flags[place * self.count + env] = ACTS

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
            for seat, (row, mask) in zip(self.seats, slot.shown, strict=False):
                seat.rows[env], seat.masks[env] = row, mask
