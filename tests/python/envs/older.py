"""toys.Counter and the race of rllib_race.py, as they were written before Gymnasium."""

import numpy as np
from gymnasium import spaces
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from toys import Counter


class OldCounter:
    """Seeded by seed(), with a reset that gives the observation alone and four results a step."""

    observation_space, action_space = Counter.observation_space, Counter.action_space

    def __init__(self, level=0):
        self.game, self.next_seed = Counter(level), None

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        seed, self.next_seed = self.next_seed, None
        return self.game.reset(seed=seed)[0]

    def step(self, action):
        observation, reward, terminated, truncated, info = self.game.step(action)
        late = {"TimeLimit.truncated": True} if truncated else {}
        return observation, reward, terminated or truncated, info | late


class OldWrapper:
    """Passes a seed to reset only if it is given one, as Gym's wrappers did."""

    def __init__(self, level=0):
        self.env = OldCounter(level)

    def __getattr__(self, name):
        return getattr(vars(self)["env"], name)

    def reset(self, **keywords):
        return self.env.reset(**keywords)


class Configured(OldCounter):
    def __init__(self, env_config: EnvContext):
        super().__init__(env_config["level"])


class SeededWhenMade(Counter):
    def __init__(self, seed=0):
        super().__init__()
        self.marks = np.random.default_rng(seed)

    def reset(self):
        self.steps, self.mark = 0, int(self.marks.integers(1000))
        return self.show()


class Pair:
    """Its observation looks like an observation and an info."""

    observation_space = spaces.Tuple(
        [spaces.Box(0, 9, (1,)), spaces.Dict(n=spaces.Box(0, 9, (1,)))]
    )
    action_space = spaces.Discrete(2)

    def reset(self):
        return [1], {"n": [2]}

    def step(self, action):
        return self.reset(), 0, False, {}


class OldVector:
    """As Stable-Baselines3's and Gym's: it resets in the same step, and has a list of infos."""

    single_observation_space, single_action_space = Counter.observation_space, Counter.action_space

    def __init__(self, num_envs):
        self.num_envs, self.envs = num_envs, [OldCounter() for _ in range(num_envs)]

    def seed(self, seed):
        for index, env in enumerate(self.envs):
            env.seed(seed + index)

    def reset(self):
        return np.array([env.reset() for env in self.envs])

    def step(self, actions):
        rows = [list(env.step(action)) for env, action in zip(self.envs, actions, strict=True)]
        for env, row in zip(self.envs, rows, strict=True):
            if row[2]:
                row[3]["terminal_observation"], row[0] = row[0], env.reset()
        observations, rewards, dones, infos = zip(*rows, strict=True)
        return np.array(observations), np.array(rewards), np.array(dones), list(infos)


class OldDuel(MultiAgentEnv):
    """It names its agents nowhere. They take turns, and a time limit ends the fourth move."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def reset(self):
        self.moves = 0
        return {"north": [0]}

    def step(self, actions):
        (mover,) = actions
        self.moves += 1
        other, over = {"north": "south", "south": "north"}[mover], self.moves == 4
        seeing = (mover, other) if over else (other,)
        infos = {agent: {"TimeLimit.truncated": over} for agent in seeing}
        return dict.fromkeys(seeing, (self.moves,)), {mover: 1}, {"__all__": over}, infos
