"""A race in RLlib's form. "slow" leaves after step 2, and "fast" after step 4."""

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

LAST_STEP = {"fast": 4, "slow": 2}


class Race(MultiAgentEnv):
    def __init__(self, config):
        super().__init__()
        self.prize = config["prize"]
        self.possible_agents = ["fast", "slow"]
        self.observation_spaces = dict.fromkeys(LAST_STEP, spaces.Box(0, 9, (1,)))
        self.action_spaces = {"fast": spaces.Discrete(2), "slow": spaces.Box(-1, 1, (2,))}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.agents = 0, list(LAST_STEP)
        return {agent: np.zeros(1) for agent in self.agents}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.steps += 1
        self.agents = [agent for agent in actions if self.steps < LAST_STEP[agent]]
        return (
            {agent: np.full(1, self.steps) for agent in actions},
            dict.fromkeys(actions, self.prize),
            {"slow": self.steps == 2},
            {"__all__": self.steps == 4},
            {agent: {"steps": self.steps} for agent in actions},
        )
