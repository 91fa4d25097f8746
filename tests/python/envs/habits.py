"""Environments of one agent, each with one habit that its author was free to have."""

import fcntl
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from toys import Counter


class Legal(Counter):
    """Only the action that is its step modulo 3 is legal, and nothing is after the end."""

    def action_masks(self):
        assert not (self.steps == 3 + self.mark % 3 and self.mark % 2 == 0)
        return np.arange(3) == self.steps % 3


def legal(num_envs=0, kind="Sync", binary=False):
    def make():
        env = gym.wrappers.RecordEpisodeStatistics(Legal())
        return gym.wrappers.TransformAction(env, int, spaces.Discrete(2)) if binary else env

    return getattr(gym.vector, f"{kind}VectorEnv")([make] * num_envs) if num_envs else make()


class Endless(Counter):
    """With `ends`, half of its episodes end by themselves after all."""

    def __init__(self, ends=False):
        super().__init__()
        self.ends = ends

    def step(self, action):
        observation, reward, terminated, *_ = super().step(action)
        return observation, reward, terminated and self.ends, False, {}


def passes_keywords_on(**keywords):
    return Endless(**keywords)


def counts_double(max_episode_steps):
    return gym.wrappers.TimeLimit(Endless(), 2 * max_episode_steps)


def endless_vector(num_envs, mode, wrapped, ends):
    vector = gym.vector.SyncVectorEnv([lambda: Endless(ends)] * num_envs, autoreset_mode=mode)
    return gym.vector.VectorWrapper(vector) if wrapped else vector


class Pool(gym.vector.VectorEnv):
    """As EnvPool's vectors, it takes its seed only when it is made."""

    single_observation_space, single_action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs, seed=42):
        self.num_envs, self.random = num_envs, np.random.default_rng(seed)

    def reset(self, *, seed=None, options=None):
        return self.random.random((self.num_envs, 1), np.float32), {}

    def step(self, actions):
        no = np.zeros(self.num_envs, bool)
        return self.reset()[0], np.ones(self.num_envs), no, no, {}


def unseedable_pool(num_envs):
    return Pool(num_envs)


class Maze(Pool):
    """It shows its `seed`, which picks the layout, while reset's seed picks the start."""

    single_observation_space = spaces.Box(0, 99, (2,))

    def __init__(self, num_envs, seed=42):
        self.num_envs, self.layout = num_envs, seed

    def reset(self, *, seed=None, options=None):
        starts = np.random.default_rng(seed).random(self.num_envs)
        return np.array([[self.layout, start] for start in starts]), {}


class Docked(Counter):
    """Holds a lock in place of the port that it would take from its indices."""

    def __init__(self, env_config):
        super().__init__()
        self.place = env_config.worker_index, env_config.vector_index
        self.port = Path(env_config["harbour"], "{}-{}".format(*self.place)).open("w")  # noqa: SIM115
        fcntl.flock(self.port, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def show(self):
        return np.array(self.place, np.float32)


class Simulated(Counter):
    """Its simulator is an orphan in a session of its own, and ignores SIGTERM if `deaf`."""

    def __init__(self, notes, close_seconds=0.0, deaf=False, stuck=False):
        super().__init__()
        self.close_seconds, self.stuck = close_seconds, stuck
        script = f"{'trap : TERM;' * deaf} while :; do sleep 1000; done"
        starter = f"setsid sh -c '{script}' >/dev/null 2>&1 & echo $!"
        self.note = Path(notes, subprocess.check_output(starter, shell=True, text=True).strip())
        self.note.write_text("open")

    def step(self, action):
        if self.stuck:
            self.note.write_text("stuck")
            time.sleep(1000)
        return super().step(action)

    def close(self):
        time.sleep(self.close_seconds)
        self.note.write_text("closed")


def in_order(policies, context):
    """An evaluation function that plays one episode, and checks what a user would rely on."""
    env = gym.wrappers.RecordEpisodeStatistics(context.make_env())
    observation, info = env.reset(seed=context.seed)
    legal = 0
    while "episode" not in info:
        action = policies["default"].act(observation, info)
        legal += action == observation[0] % 3
        observation, *_, info = env.step(action)
    return {"legal": legal, "length": info["episode"]["l"]}


gym.register("Habit-v1", lambda: Counter(1))
gym.register("Habit-v10", lambda: Counter(10))
gym.register("Habit-v2", lambda: Counter(2))
