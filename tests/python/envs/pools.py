"""A stand-in that behaves as a pool of EnvPool 1.2.5 does."""

import warnings

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class EnvPoolMixin(gym.vector.VectorEnv):
    """Every episode begins at 0, as on a frozen lake, and then has two random steps."""

    single_observation_space, single_action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs, seed=42, batch_size=0):
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.num_envs, self.config = num_envs, {"seed": seed, "env_seed": []}
        self.is_async = 0 < batch_size < num_envs
        self.random = np.random.default_rng(seed)

    def info(self):
        ids = np.arange(self.num_envs)
        return {"env_id": ids, "players": {"env_id": ids}, "elapsed_step": self.steps}

    def reset(self, env_id=None, *, seed=None, options=None):
        if seed is not None:
            warnings.warn("reset(seed=...) is ignored", stacklevel=2)
        self.steps = np.zeros(self.num_envs, int)
        return np.zeros((self.num_envs, 1), np.float32), self.info()

    def step(self, actions):
        self.steps = (self.steps + 1) % 3
        plays = self.steps > 0
        shown = self.random.random((self.num_envs, 1), np.float32) * plays[:, None]
        return shown, plays * 1.0, self.steps == 2, np.zeros_like(plays), self.info()


def make_gymnasium(**keywords):
    return EnvPoolMixin(**keywords)


def make_without_seed(num_envs):
    return EnvPoolMixin(num_envs)
