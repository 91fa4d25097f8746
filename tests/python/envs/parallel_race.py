"""The race of rllib_race.py in PettingZoo's parallel form."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


class Race(ParallelEnv):
    possible_agents = ("fast", "slow")
    render_mode = None

    def __init__(self, prize):
        self.prize, self.metadata = prize, {}

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "fast" else spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self.steps, self.agents = 0, list(self.possible_agents)
        return {agent: np.zeros(1) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        self.agents = [agent for agent in actions if self.steps < (4 if agent == "fast" else 2)]
        return (
            {agent: np.full(1, self.steps) for agent in actions},
            dict.fromkeys(actions, self.prize),
            {agent: agent == "slow" and self.steps == 2 for agent in actions},
            dict.fromkeys(actions, self.steps == 4),
            {agent: {"steps": self.steps} for agent in actions},
        )


def in_turns(prize):
    return parallel_to_aec(Race(prize))
