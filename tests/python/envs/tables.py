"""Games of two players, each with one habit that its author was free to have."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import OrderEnforcingWrapper


class TwoSeats:
    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)


class Turns(TwoSeats, AECEnv):
    """Move n pays its mover n, and the other 0.5. `books` is how it tells of that."""

    def __init__(self, books="right", moves=6):
        self.books, self.moves, self.metadata = books, moves, {}

    def observe(self, agent):
        return np.full(1, self.t)

    def reset(self, seed=None, options=None):
        self.agents, self.t, self.agent_selection = ["a", "b"], 0, "a"
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        assert action is not None
        if self.books != "last is never cleared":
            self._cumulative_rewards[mover] = 0
        self.t += 1
        self.rewards = {agent: self.t if agent == mover else 0.5 for agent in self.agents}
        if self.books != "last is never filled":
            self._accumulate_rewards()
        if self.books == "rewards is cleared":
            self._clear_rewards()
        if self.books == "rewards is wrong":
            self.rewards = dict.fromkeys(self.agents, 7)
        self.terminations = dict.fromkeys(self.agents, self.t == self.moves)
        self.agent_selection = self.agents[self.t % 2]


def endless_turns():
    return OrderEnforcingWrapper(Turns(moves=0))


class MaskedTurns(Turns):
    def action_masks(self):
        return np.arange(3) == self.t % 3


class Phoenix(Turns):
    """Its first player dies of move 2, and is the next to move all the same."""

    def step(self, action):
        if self.t == 2 and self.terminations["a"]:
            self.t, self.terminations["a"], self._cumulative_rewards["a"] = 10, False, 0
            return self._clear_rewards()
        super().step(action)
        if self.t == 2:
            self.terminations["a"] = True


class Together(TwoSeats, ParallelEnv):
    """Pays 1 for each action. With `returns`, b leaves after step 2 and acts again from step 5."""

    def __init__(self, returns=False, steps=0):
        self.returns, self.steps = returns, steps

    def reset(self, seed=None, options=None):
        self.agents, self.t = ["a", "b"], 0
        return dict.fromkeys(self.agents, (0,)), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        here = ["a", "b"] if self.t == 4 else self.agents
        leaves = self.returns and self.t == 2
        ended = {agent: self.t == self.steps or (leaves and agent == "b") for agent in here}
        self.agents = [agent for agent in here if not ended[agent]]
        rewards = {agent: float(agent in actions) for agent in here}
        return dict.fromkeys(here, (self.t,)), rewards, ended, dict.fromkeys(here, False), {}


class MaskedTogether(Together):
    def action_masks(self, agent):
        return np.arange(3) == (self.t + (agent == "b")) % 3


class Traffic:
    """In RLlib's form. The road is empty in steps 2 and 3, and each step pays the first car 1."""

    possible_agents = ("first", "second")
    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(2)

    def __init__(self, config):
        self.steps = config.get("steps", 5)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return {"first": [0]}, {}

    def step(self, actions):
        self.t += 1
        seeing = {1: ["first"], 2: []}.get(self.t, ["second"])
        ended = {"first": self.t == 1, "__all__": self.t == self.steps}
        return dict.fromkeys(seeing, (self.t,)), {"first": 1}, ended, {}, {}
