"""Ladder, a card game for four, in RLlib's multi-agent form. Ray is not needed.

The deck has four cards of each of nine ranks, and each player gets nine. The leader puts down one,
two or three cards of a rank. The others, in turn, put down as many of a higher rank, or pass. After
three passes, whoever played last leads. The first to run out of cards wins 3 points, and the
others lose 1.
"""

import random
from typing import Any

import numpy as np
from gymnasium import spaces

PLAYERS = ["south", "west", "north", "east"]
RANKS = 9
COPIES = 4
LARGEST_SET = 3
# Any other action puts down action // RANKS + 1 cards of the rank action % RANKS.
PASS = RANKS * LARGEST_SET

# Where each part of an observation starts.
HAND = 0
SPENT = HAND + RANKS * COPIES
TABLE = SPENT + RANKS
CARDS_LEFT = TABLE + PASS
PASSES = CARDS_LEFT + len(PLAYERS)
FEATURES = PASSES + 1

Observations = dict[str, dict[str, np.ndarray[Any, Any]]]


class Ladder:
    def __init__(self, config: dict[str, Any] | None = None) -> None:
        self.possible_agents = self.agents = PLAYERS
        seen = spaces.Dict(
            observation=spaces.Box(0, 1, (FEATURES,), np.float32),
            action_mask=spaces.Box(0, 1, (PASS + 1,), np.int8),
        )
        self.observation_spaces = dict.fromkeys(PLAYERS, seen)
        self.action_spaces = dict.fromkeys(PLAYERS, spaces.Discrete(PASS + 1))
        self.random = random.Random()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        if seed is not None:
            self.random.seed(seed)
        deck = list(range(RANKS)) * COPIES
        self.random.shuffle(deck)
        self.hands = [[0] * RANKS for _ in PLAYERS]
        for place, rank in enumerate(deck):
            self.hands[place % len(PLAYERS)][rank] += 1
        self.spent = [0] * RANKS
        self.to_beat: int | None = None
        self.passes = 0
        self.turn = self.random.randrange(len(PLAYERS))
        return {PLAYERS[self.turn]: self.view(self.turn)}, {}

    def step(
        self, actions: dict[str, int]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], dict[str, Any]]:
        player = PLAYERS[self.turn]
        action = int(actions[player])
        if action not in self.legal_actions(self.turn):
            raise ValueError(f"{player} may not play {action}")
        self.play(action)
        if not any(self.hands[self.turn]):
            views = {name: self.view(seat) for seat, name in enumerate(PLAYERS)}
            points = {name: 3.0 if name == player else -1.0 for name in PLAYERS}
            return views, points, {"__all__": True}, {"__all__": False}, {}
        self.turn = (self.turn + 1) % len(PLAYERS)
        views = {PLAYERS[self.turn]: self.view(self.turn)}
        return views, {}, {"__all__": False}, {"__all__": False}, {}

    def play(self, action: int) -> None:
        if action == PASS:
            self.passes += 1
            if self.passes == len(PLAYERS) - 1:
                self.to_beat, self.passes = None, 0
            return
        more, rank = divmod(action, RANKS)
        self.hands[self.turn][rank] -= more + 1
        self.spent[rank] += more + 1
        self.to_beat, self.passes = action, 0

    def legal_actions(self, seat: int) -> list[int]:
        hand = self.hands[seat]
        if self.to_beat is None:
            return [action for action in range(PASS) if hand[action % RANKS] > action // RANKS]
        more, rank = divmod(self.to_beat, RANKS)
        return [more * RANKS + up for up in range(rank + 1, RANKS) if hand[up] > more] + [PASS]

    def view(self, seat: int) -> dict[str, np.ndarray[Any, Any]]:
        seen = [0.0] * FEATURES
        for rank, held in enumerate(self.hands[seat]):
            for copy in range(held):
                seen[HAND + copy * RANKS + rank] = 1
            seen[SPENT + rank] = self.spent[rank] / COPIES
        if self.to_beat is not None:
            seen[TABLE + self.to_beat] = 1
        for ahead in range(len(PLAYERS)):
            seen[CARDS_LEFT + ahead] = sum(self.hands[(seat + ahead) % len(PLAYERS)]) / RANKS
        seen[PASSES] = self.passes / 2
        mask = np.zeros(PASS + 1, np.int8)
        mask[self.legal_actions(seat)] = 1
        return {"observation": np.array(seen, np.float32), "action_mask": mask}
