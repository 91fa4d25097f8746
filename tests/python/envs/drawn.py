"""An environment whose nested spaces are drawn from a seed, and which notes all that it is sent."""

import pickle
import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces

EPISODE = 4
# Their order by bytes, by numbers and by letter case all differ.
NAMES = ["ray_10", "ray_2", "Zed", "alpha", "b c", "é"]


def draw_leaf(draw, is_action):
    kind = draw.randrange(6)
    if kind == 0:
        return spaces.Discrete(draw.randint(2, 4), start=draw.choice([0, -1, 5]))
    if kind == 1:
        return spaces.MultiDiscrete([3, 2], start=draw.choice([[0, 0], [-1, 2]]))
    if kind == 2:
        return spaces.MultiBinary(2)
    if kind == 3:
        return spaces.Box(-3, 4, draw.choice([(1,), (2,)]), draw.choice([np.int32, np.int64]))
    shapes = [(1,), (3,), (2, 2)] if is_action else [(1,), (3,), (2, 3), (3, 4, 2)]
    return spaces.Box(-2, 6, draw.choice(shapes), draw.choice([np.float32, np.float64]))


def draw_space(draw, is_action, depth=0):
    kind = draw.choices(["leaf", "tuple", "dict"], [1 + 3 * depth, 2 - depth, 4 - 2 * depth])[0]
    if kind == "leaf":
        return draw_leaf(draw, is_action)
    members = [draw_space(draw, is_action, depth + 1) for _ in range(draw.randint(2, 3))]
    if kind == "tuple":
        return spaces.Tuple(members)
    # A list of pairs keeps its order, where a dictionary would be sorted.
    return spaces.Dict(list(zip(draw.sample(NAMES, len(members)), members, strict=True)))


def spaces_of(drawn):
    draw = random.Random(drawn)
    return draw_space(draw, is_action=False), draw_space(draw, is_action=True)


class Drawn(gym.Env):
    def __init__(self, drawn, diary=None):
        self.observation_space, self.action_space = spaces_of(drawn)
        self.diary = diary

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.seen, self.steps = self.observation_space.sample(), []
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        # No two steps pay the same, so a reward finds its step in a log.
        reward = float(self.np_random.integers(2**23))
        self.steps.append((self.seen, action, reward))
        self.seen = self.observation_space.sample()
        is_over = len(self.steps) == EPISODE
        if is_over and self.diary:
            with open(self.diary, "ab") as file:
                file.write(pickle.dumps(self.steps))
        return self.seen, reward, is_over, False, {}
