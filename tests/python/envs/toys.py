"""Small environments, each with one thing to get right or wrong."""

import os
import random
import subprocess
import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Shows its step and a number from its seed, pays 1 a step, and ends after 3 to 5 steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, level=0):
        self.level = level

    def show(self):
        return np.array([self.steps, self.mark], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.mark = 0, int(self.np_random.integers(1000))
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 3 + self.mark % 3
        info = {"level": self.level, "last": {"action": action}, "word": "x"} if over else {}
        return self.show(), 1.0, over and self.mark % 2 == 0, over and self.mark % 2 == 1, info


def counters(num_envs, mode, kind="Sync", wrapped=False):
    vector = getattr(gym.vector, f"{kind}VectorEnv")([Counter] * num_envs, autoreset_mode=mode)
    return gym.vector.VectorWrapper(vector) if wrapped else vector


class Ragged(gym.vector.VectorWrapper):
    """The second step of its last environment has too short an observation."""

    def __init__(self, num_envs):
        super().__init__(counters(num_envs, "Disabled"))

    def step(self, actions):
        (*others, last), *rest = super().step(actions)
        return [*others, last[: 1 if last[0] == 2 else 2]], *rest


class Tunable(Counter):
    """Reports the level that it was made with, too."""

    def __init__(self, level):
        self.level = self.first_level = level

    def set_params(self, params):
        self.level = params["level"]

    def step(self, action):
        *result, info = super().step(action)
        return *result, info | {"first_level": self.first_level}


class Abrupt:
    """In RLlib's form. Its first step is cut off with no last observation."""

    possible_agents = ("only",)
    observation_space = spaces.Box(0, 99, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {"only": [seed]}, {"only": {"action_mask": [seed % 2, 1 - seed % 2]}}

    def step(self, actions):
        return {}, {}, {}, {"__all__": True}, {}


class Flaky(Counter):
    """Goes wrong in so many of its resets, or in the second step of so many of its episodes."""

    def __init__(self, how, percent=5, when="reset"):
        super().__init__()
        self.how, self.percent, self.when = how, percent, when

    def go_wrong(self, when):
        if when != self.when or self.luck >= self.percent:
            return
        if self.how == "raise":
            raise RuntimeError("the simulator lost its licence")
        if self.how == "die":
            os._exit(3)
        time.sleep(1000)

    def reset(self, *, seed=None, options=None):
        self.luck = random.Random(seed).uniform(0, 100)
        self.go_wrong("reset")
        return super().reset(seed=seed)

    def step(self, action):
        if self.steps == 1:
            self.go_wrong("step")
        return super().step(action)


class Wrong(gym.Env):
    """Its third step has one bad value."""

    observation_space = spaces.Dict(
        {
            "position": spaces.Box(-1, 1, (2,)),
            "gear": spaces.Discrete(3),
            "action_mask": spaces.MultiBinary(2),
        }
    )
    action_space = spaces.Discrete(2)

    def __init__(self, **values):
        self.values = values

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"position": [0, 0], "gear": 0, "action_mask": [1, 1]}, {}

    def step(self, action):
        self.steps += 1
        values = {"position": [0, 0], "gear": 0, "action_mask": [1, 1], "reward": 0}
        values |= self.values if self.steps == 3 else {}
        return values, values.pop("reward"), False, False, {}


class Shrinking(Counter):
    def show(self):
        return super().show()[: 1 if self.steps == 2 else 2]


class Everything(gym.Env):
    """Each kind of space, as observation and action. It shows the action that it was given."""

    def __init__(self, backwards):
        members = [
            ("box", spaces.Box(-2, 2, (1, 2), np.float64)),
            ("count", spaces.Box(0, 9, (), np.int32)),
            ("pair", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])),
            ("several", spaces.MultiDiscrete([2, 3], start=[5, 0])),
        ]
        self.action_space = spaces.Dict(members[::-1] if backwards else members)
        self.observation_space = self.action_space

    def info(self):
        """Forbids the first choice of `pair` and the last of `several`."""
        return {"action_mask": np.array([0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0])}

    def reset(self, *, seed=None, options=None):
        first = {"box": [[0, 0]], "count": 0, "pair": (0, [0, 0]), "several": [5, 0]}
        return first, self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        return action, 0, False, False, self.info()


class Picture(Counter):
    observation_space = spaces.Box(0, 255, (4, 5, 3), np.uint8)

    def show(self):
        return np.arange(60, dtype=np.uint8).reshape(4, 5, 3)


class Forgetful(Counter, gym.utils.EzPickle):
    """Pickles without an error, and starts its count again."""

    steps = mark = 0

    def __init__(self):
        Counter.__init__(self)
        gym.utils.EzPickle.__init__(self)


class Nosy(Counter):
    """Prints, starts a process, and reports what it was given."""

    def __init__(self, instance, **params):
        super().__init__()
        (instance.folder / "mine").touch(exist_ok=False)
        child = subprocess.Popen(["sleep", "1000"])
        self.report = {
            "number": instance.number,
            "seed": instance.seed,
            "host": os.getpid(),
            "child": child.pid,
            "secrets": sum("hunter2" in value for value in os.environ.values()),
            repr(params): 1,
        }

    def step(self, action):
        print("x" * 100_000)
        os.write(2, b"\0\xff")
        return *super().step(action)[:4], self.report


class Stuck(Nosy):
    def step(self, action):
        while self.steps == 0 and hasattr(self, "stepped"):
            time.sleep(1000)
        self.stepped = True
        return self.show(), 0, True, False, self.report


class Hooks:
    def on_episode_start(self, episode):
        episode.data["mark"] = episode.observations["agent"][1]

    def on_episode_step(self, episode):
        episode.metrics["actions"] = episode.metrics.get("actions", 0) + episode.actions["agent"]

    def on_episode_end(self, episode):
        episode.metrics |= {**episode.data, "length": episode.length, "paid": episode.returns}


def needs(module):
    __import__(module)
    return Counter(level=getattr(sys.modules[module], "LEVEL", 0))


def debugged():
    treasure = 6 * 7
    breakpoint()
    return Counter(treasure)


def judge(policies, context):
    env = context.make_env(level=7)
    policy = policies["default"]
    returns = []
    for episode in range(context.episodes):
        observation, _ = env.reset(seed=context.seed + episode)
        returns.append(0)
        over = False
        while not over:
            observation, reward, terminated, truncated, info = env.step(policy.act(observation))
            returns[-1] += reward
            over = terminated or truncated
    return {"return_mean": np.mean(returns), "games": len(returns), "level": info["level"]}


always_raises = partial(Flaky, "raise", 100)
