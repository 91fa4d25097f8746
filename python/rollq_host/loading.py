"""Finds the code that a job names, and makes environments with it."""

import importlib
import importlib.util
import inspect
import json
import os
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .faults import FatalError
from .wire import KINDS, Message

Params = dict[str, Any]


@dataclass(frozen=True)
class Instance:
    """What sets one environment apart from the others of its job."""

    number: int
    seed: int
    folder: Path


class EnvConfig(dict[str, Any]):
    """The parameters as RLlib hands them over: a dictionary with a few attributes."""

    instance: Instance
    worker_index = 1
    vector_index = 0


def read_params(text: str) -> Params:
    def number_or_table(table: Params) -> Any:
        return float(table["$number"]) if table.keys() == {"$number"} else table

    params: Params = json.loads(text or "{}", object_hook=number_or_table)
    return params


def find(target: str) -> Any:
    """What "file.py:name" or "module:name" names."""
    place, _, name = target.rpartition(":")
    found = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            names = [n for n, v in vars(found).items() if callable(v) and not n.startswith("_")]
            raise FatalError(f"{place} has no '{name}'; it has: {', '.join(names) or 'nothing'}")
        found = getattr(found, part)
    return found


def _import_file(path: Path) -> types.ModuleType:
    """Under the name that its neighbours import it by, so that there is one copy of it."""
    path = path.resolve()
    if not path.is_file():
        raise FatalError(f"there is no file {path} on this machine")
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    for folder in (str(path.parent), str(root)):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    name = ".".join(parts)
    if len(parts) > 1:
        return importlib.import_module(name)
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
        name = f"rollq_user_{name}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _stand_in_for_ray() -> None:
    """Lets a file that derives from RLlib's base class load where Ray is not installed."""
    if "ray" in sys.modules or importlib.util.find_spec("ray"):
        return

    class MultiAgentEnv:
        def reset(self, *, seed: int | None = None, options: Any = None) -> None:
            import numpy as np

            if seed is not None:
                self.np_random = np.random.default_rng(seed)

    MultiAgentEnv.__module__, MultiAgentEnv.__qualname__ = "ray.rllib.env", "MultiAgentEnv"
    for name in ("ray", "ray.rllib", "ray.rllib.env", "ray.rllib.env.multi_agent_env"):
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(__path__=[], MultiAgentEnv=MultiAgentEnv)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)


def _takes(factory: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(factory).parameters
    except ValueError:
        return False


class Maker:
    """Makes the environment of one job, as often as it is asked to."""

    def __init__(self, env: Message) -> None:
        self.kind = KINDS[env["kind"]]
        self.target: str = env["id"]
        self._atari = json.loads(env.get("atari", "{}"))
        if self.kind == "rllib":
            _stand_in_for_ray()
        self._id, self._factory = self._resolve()

    def _resolve(self) -> tuple[str, Any]:
        """A registered id or a factory. "module:Id-v0" is an id that the module registers."""
        place, _, name = self.target.rpartition(":")
        if self.kind != "gymnasium":
            return "", find(self.target)
        import gymnasium

        if place.endswith(".py"):
            _import_file(Path(place))
        elif place:
            importlib.import_module(place)
        if place and name not in gymnasium.registry and name.replace(".", "_").isidentifier():
            return "", find(self.target)
        is_atari = name.startswith("ALE/") or "NoFrameskip" in name
        if name not in gymnasium.registry and (is_atari or importlib.util.find_spec("ale_py")):
            importlib.import_module("ale_py")
        try:
            return gymnasium.spec(name).id, None
        except gymnasium.error.Error as error:
            raise FatalError(f"env.gymnasium: {error}") from None

    def make(self, params: Params, instance: Instance) -> Any:
        video = os.environ.get("ROLLQ_HOST_VIDEO")
        if not video:
            return self._make(params, instance)
        from .video import Filmed

        if not self._factory or _takes(self._factory, "render_mode"):
            params = {**params, "render_mode": "rgb_array"}
        made = self._make(params, instance)
        # Most environments look at it only when they draw.
        getattr(made, "unwrapped", made).render_mode = "rgb_array"
        return Filmed(made, Path(video))

    def _make(self, params: Params, instance: Instance) -> Any:
        if self.kind == "rllib":
            config = EnvConfig(params)
            config.instance, config.vector_index = instance, instance.number
            takes_config = inspect.signature(self._factory).parameters or params
            return self._factory(config) if takes_config else self._factory()
        if self._factory:
            return self._call(params, instance)
        import gymnasium

        if self._is_preprocessed():
            from .atari import AtariGame, Preprocessing

            return AtariGame(self._id, params, Preprocessing(**self._atari))
        # The host checks each value itself.
        return gymnasium.make(self._id, **{"disable_env_checker": True, **params})

    def make_vector(self, params: Params, instance: Instance, count: int) -> Any:
        if self._factory:
            return self._call({**params, "num_envs": count}, instance)
        import gymnasium

        if self._is_preprocessed():
            raise FatalError(
                "env.atari cannot be applied to a vector environment; remove env.vector, or set "
                "env.atari.preprocess = false to take the vector as ale-py makes it"
            )
        return gymnasium.make_vec(self._id, count, **params)

    def _is_preprocessed(self) -> bool:
        import gymnasium

        return "ale_py" in str(gymnasium.spec(self._id).entry_point) and self._atari["preprocess"]

    def _call(self, params: Params, instance: Instance) -> Any:
        extra = {"instance": instance} if _takes(self._factory, "instance") else {}
        return self._factory(**params, **extra)
