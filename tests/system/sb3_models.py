"""Environments for Stable-Baselines3's models to be imported into, and what makes those models."""

import shutil

import gymnasium
import numpy as np
from gymnasium import spaces


class Noise(gymnasium.Env):
    """It shows random observations, with floats far from a mean of 0 and a deviation of 1."""

    observation_space = spaces.Box(-50, 100, (5,))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._draw(), {}

    def step(self, action):
        self.steps += 1
        return self._draw(), 3 * float(np.sum(action)), False, self.steps == 20, {}

    def _draw(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Dials(Noise):
    observation_space = spaces.MultiDiscrete([3, 4])
    action_space = spaces.MultiDiscrete([2, 5, 3])


class Switches(Noise):
    observation_space = spaces.Box(-1, 1, (6, 5, 2))
    action_space = spaces.MultiBinary(3)


class Arm(Noise):
    action_space = spaces.Box(np.float32([-3, 0, 2]), np.float32([1, 0.5, 6]))


class Panel(Arm):
    observation_space = spaces.Dict(
        [("speed", Noise.observation_space), ("gear", spaces.Discrete(3))]
    )


class Still(Arm):
    """It always shows the same, and pays nothing."""

    SIGHT = np.float32([1, -2, 3, 0.5, 4])

    def step(self, action):
        return self.SIGHT, 0.0, *super().step(action)[2:]

    def _draw(self):
        return self.SIGHT


class Camera(Noise):
    observation_space = spaces.Box(0, 255, (44, 52, 3), np.uint8)


class Drone(Camera):
    action_space = spaces.Box(-10, 10, (2,))


def stir(model, factor):
    """First weights have no biases, and a last layer so small that any network would pass."""
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        for weights in model.policy.parameters():
            weights += factor * torch.randn_like(weights) / weights[0].numel() ** 0.5


def save_model(folder, algorithm, env, policy="MlpPolicy", normalize=None, frames=1, **options):
    """Trains a little, and saves model.zip and any statistics.pkl. Returns the model."""
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    shutil.copy(__file__, folder / "envs.py")
    envs = make_vec_env(env, n_envs=2, seed=0)
    envs = envs if normalize is None else VecNormalize(envs, **normalize)
    envs = envs if frames == 1 else VecFrameStack(envs, frames)
    small = {"n_steps": 32} if algorithm in ("PPO", "A2C") else {"buffer_size": 5000}
    model = getattr(stable_baselines3, algorithm)(policy, envs, seed=0, **small | options)
    model.learn(128)
    stir(model, 0.3)
    model.save(folder / "model.zip")
    if normalize is not None:
        model.get_vec_normalize_env().save(folder / "statistics.pkl")
    return model
