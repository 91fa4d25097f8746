"""Observations with images in them, a state that agents do not see, and wrappers."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Lookout(gymnasium.Env):
    """The camera shows a light on the left or right. A negative `flip` asks for the other side."""

    def __init__(self, lone=False, steers=False, size=(10, 12)):
        self.lone, self.steers, self.size = lone, steers, size
        camera = spaces.Box(0, 255, (*size, 3), np.uint8)
        self.observation_space = camera
        if not lone:
            self.observation_space = spaces.Dict(
                camera=camera,
                flip=spaces.Box(-1, 1, (1,)),
                gear=spaces.Discrete(3),
                maps=spaces.Tuple(
                    [spaces.Box(0, 255, (2, 6, 6), np.uint8), spaces.Box(0, 1, (4, 5))]
                ),
                secret=spaces.Box(0, 1, (2,)),
            )
        self.action_space = spaces.Box(-1, 1, (1,)) if steers else spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        random, (height, width) = self.np_random, self.size
        side, flip = random.choice([-1, 1], 2)
        self.wanted = side if self.lone else side * flip
        camera = random.integers(0, 40, (height, width, 3), np.uint8)
        row, column = random.integers(height - 2), (1 if side < 0 else width - 4)
        camera[row : row + 3, column : column + 3] = 250
        if self.lone:
            return camera
        return {
            "camera": camera,
            "flip": np.float32([flip]),
            "gear": self.steps % 3,
            "maps": (
                random.integers(0, 40, (2, 6, 6), np.uint8),
                np.float32(random.random((4, 5)) / 8),
            ),
            "secret": np.float32(random.random(2)),
        }

    def step(self, action):
        chosen = action[0] if self.steers else 2 * action - 1
        reward = float(chosen * self.wanted)
        self.steps += 1
        return self.observe(), reward, self.steps == 4, False, {}


class Harvest:
    """Each of three farmers should sow the crop that suits their own field, for five seasons.

    All share the yield. It depends far more on the weather, which only state() shows.
    """

    possible_agents = ("north", "east", "west")
    CROPS, SEASONS = 4, 5

    def observation_space(self, agent):
        return spaces.Box(0, 1, (self.CROPS,))

    def action_space(self, agent):
        return spaces.Discrete(self.CROPS)

    def state(self):
        return np.float32([self.weather, self.season / self.SEASONS])

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        self.agents, self.season, self.suited = list(self.possible_agents), 0, 0.0
        self.weather = self.random.normal()
        return self.observe(), {}

    def observe(self):
        self.fields = {agent: self.random.integers(self.CROPS) for agent in self.possible_agents}
        return {agent: np.eye(self.CROPS)[field] for agent, field in self.fields.items()}

    def step(self, actions):
        suited = np.mean([actions[agent] == field for agent, field in self.fields.items()])
        self.suited += suited / self.SEASONS
        self.season += 1
        is_over = self.season == self.SEASONS
        self.agents = [] if is_over else self.agents
        reward = 0.05 * suited + (self.weather if is_over else 0)
        shared = (dict.fromkeys(actions, one) for one in (reward, is_over, False))
        return self.observe(), *shared, {"north": {"suited": self.suited}}

    def close(self):
        pass


class Shift(gymnasium.ObservationWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def observation(self, observation):
        return observation + self.by


def doubled(env):
    return gymnasium.wrappers.TransformObservation(env, lambda x: 2 * x, env.observation_space)


def forgetful(env):
    doubled(env)
