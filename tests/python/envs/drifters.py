"""Environments whose every observation depends on all that happened in the episode so far."""

import os
import random
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Drift(gym.Env):
    """Its episodes have `shortest` to three times as many steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, shortest=15, wind=0.0, step_ms=0):
        self.shortest, self.wind, self.pause = shortest, wind, step_ms / 1000

    def noise(self):
        return self.np_random.normal()

    def show(self):
        return np.array([self.place, self.left / self.shortest], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(self.shortest, 3 * self.shortest + 1))
        self.place = self.noise()
        return self.show(), {}

    def step(self, action):
        time.sleep(self.pause)
        self.left -= 1
        self.place += 0.1 * (action - 1 + self.noise() + self.wind)
        return self.show(), -abs(self.place), False, self.left == 0, {}


TILT = np.random.uniform() + np.random.default_rng().uniform()


class GlobalDrift(Drift):
    """It draws from every generator that it has not seeded."""

    def __init__(self):
        super().__init__()
        self.bias = TILT + self.np_random.uniform()

    def noise(self):
        return np.random.randn() + random.random() + self.action_space.sample() + self.bias


class MaskedDrift(Drift):
    """It raises for an illegal action."""

    def mask(self):
        return {"action_mask": np.arange(3) != self.left % 3}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.mask()

    def step(self, action):
        assert self.mask()["action_mask"][action]
        return *super().step(action)[:4], self.mask()


class Ageing(Drift):
    """It changes once its instance has begun so many episodes."""

    def __init__(self, after=8, **keys):
        super().__init__(**keys)
        self.after, self.episodes = after, 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed=seed)

    def noise(self):
        return super().noise() + max(self.episodes - self.after, 0)


class Tiring(Drift):
    """It changes once its instance has taken more steps than a trial before training does."""

    steps = 0

    def step(self, action):
        self.steps += 1
        self.wind = max(self.steps - 50, 0)
        return super().step(action)


class Unseeded(Drift):
    def __init__(self):
        super().__init__()
        self.wind = random.SystemRandom().random()


class Mishap(Drift):
    """The first instance to take its 200th step while the file `trap` is there goes wrong."""

    steps = 0

    def __init__(self, trap, how, **keys):
        super().__init__(**keys)
        self.trap, self.how = Path(trap), how

    def step(self, action):
        self.steps += 1
        if self.steps != 200 or not self.trap.exists():
            return super().step(action)
        self.trap.unlink()
        if self.how != "raise":
            os.kill(os.getpid(), getattr(signal, self.how))
        raise ConnectionError("the simulator has gone")


def normalized(**keys):
    return gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(Drift(**keys)))


def masked_vector(num_envs):
    return gym.vector.SyncVectorEnv([MaskedDrift] * num_envs)
