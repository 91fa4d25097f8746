"""An agent for each kind of space. It sees noise, and can keep what it saw and did."""

import pickle

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

EPISODE = 6
NUMBERS = Box(-50, 70, (5,))
LEVERS = Box(np.float32([-2, 0.5, 1, -np.inf]), np.float32([3, 0.75, np.inf, np.inf]))
BOTH = Dict(parts=MultiDiscrete([3, 2]), levers=Box(-3, 1, (2,)))
SPACES = {
    "chooser": (Dict(numbers=NUMBERS, room=Discrete(3), action_mask=MultiBinary(5)), Discrete(5)),
    "driver": (NUMBERS, LEVERS),
    "mixer": (Dict(numbers=NUMBERS, action_mask=MultiBinary(5)), BOTH),
    "viewer": (Box(0, 255, (9, 12, 2), np.uint8), Discrete(4)),
    "surveyor": (Box(-2, 5, (2, 7, 8)), MultiDiscrete([3, 4])),
}


class Zoo:
    """In RLlib's form. An agent's name is one of SPACES, then anything after a dash."""

    def __init__(self, config):
        self.possible_agents, self.diary = config["agents"], config.get("diary")
        spaces = {agent: SPACES[agent.partition("-")[0]] for agent in self.possible_agents}
        self.observation_spaces = {agent: pair[0] for agent, pair in spaces.items()}
        self.action_spaces = {agent: pair[1] for agent, pair in spaces.items()}

    def reset(self, *, seed=None, options=None):
        self.random, self.episode = np.random.default_rng(seed), []
        return self._observe(), {}

    def step(self, actions):
        self.episode.append((self.seen, actions))
        is_over = len(self.episode) == EPISODE
        if is_over and self.diary:
            with open(self.diary, "ab") as diary:
                diary.write(pickle.dumps(self.episode))
        rewards = {agent: self.random.normal() for agent in actions}
        return self._observe(), rewards, {"__all__": is_over}, {"__all__": False}, {}

    def _observe(self):
        self.seen = {agent: self._draw(space) for agent, space in self.observation_spaces.items()}
        return self.seen

    def _draw(self, space):
        if isinstance(space, Dict):
            return {key: self._draw(member) for key, member in space.items()}
        if isinstance(space, Discrete):
            return int(self.random.integers(space.n))
        if isinstance(space, Box):
            return self.random.uniform(space.low, space.high).astype(space.dtype)
        mask = self.random.integers(2, size=5, dtype=np.int8)
        mask[[self.random.integers(3), self.random.integers(3, 5)]] = 1
        return mask
