"""Lets an environment that was written for RLlib load where Ray is not installed."""

import importlib.util
import sys
import types
from typing import Any

import numpy as np


class MultiAgentEnv:
    def reset(self, *, seed: int | None = None, options: Any = None) -> None:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)

    def close(self) -> None:
        pass


def stand_in_for_ray(env_context: type) -> bool:
    """Makes the names that environments import from Ray, unless they are there already."""
    if "ray" in sys.modules or importlib.util.find_spec("ray"):
        return False
    bases = {"MultiAgentEnv": MultiAgentEnv, "EnvContext": env_context}
    registry = {"register_env": lambda name, creator: None}
    aliases = ("AgentID", "EnvConfigDict", "EnvType", "MultiAgentDict", "MultiEnvDict")
    modules: dict[str, dict[str, Any]] = {
        "ray": {},
        "ray.rllib": bases,
        "ray.rllib.env": bases,
        "ray.rllib.env.multi_agent_env": bases,
        "ray.rllib.env.env_context": bases,
        "ray.rllib.utils": {},
        "ray.rllib.utils.annotations": {"override": lambda base: lambda method: method},
        "ray.rllib.utils.typing": dict.fromkeys(aliases, Any),
        "ray.tune": registry,
        "ray.tune.registry": registry,
    }
    for name, members in modules.items():
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(members, __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
    return True
