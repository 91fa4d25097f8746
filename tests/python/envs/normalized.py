"""A task that cannot be learnt without normalising, under Gymnasium's wrappers in several ways."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

CENTRE, SPREAD, PRIZE = np.array([500.0, -30.0, 7.0]), np.array([2.0, 40.0, 0.0]), 100


class Offset(gym.Env):
    """Each of its 4 steps pays PRIZE for naming the side of the centre that the first number is on.

    A time limit ends it, after which Gymnasium would carry the discounted return along.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(2)

    def draw(self):
        self.seen = CENTRE + SPREAD * self.np_random.normal(size=3)
        return self.seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        reward = PRIZE * float(action == (self.seen[0] > CENTRE[0]))
        self.steps += 1
        return self.draw(), reward, False, self.steps == 4, {}


def clip(values):
    return np.clip(values, -2, 2)


def make(outside="clip"):
    """As in CleanRL's ppo_continuous_action."""
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(Offset()))
    if outside != "nothing":
        function = {"clip": clip, "tanh": np.tanh}[outside]
        env = wrappers.TransformObservation(env, function, env.observation_space)
    return wrappers.TransformReward(wrappers.NormalizeReward(env), clip)


class Hidden(gym.Env):
    """Holds the wrapped environment without being a wrapper."""

    def __init__(self):
        self.game = make()
        self.observation_space = self.game.observation_space
        self.action_space = self.game.action_space

    def reset(self, *, seed=None, options=None):
        return self.game.reset(seed=seed)

    def step(self, action):
        return self.game.step(action)


def vector(num_envs, kind):
    if kind != "outside":
        return getattr(gym.vector, f"{kind}VectorEnv")([make] * num_envs)
    env = wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([Offset] * num_envs))
    return wrappers.vector.NormalizeReward(env)


def judge(policies, context):
    env, total = context.make_env(), 0
    for episode in range(context.episodes):
        observation, _ = env.reset(seed=context.seed + episode)
        for _ in range(4):
            observation, reward, *_ = env.step(policies["default"].act(observation))
            total += reward
    shared = env.get_wrapper_attr("obs_rms")
    return {"return_mean": total / context.episodes, "count": shared.count, "mean": shared.mean[0]}
