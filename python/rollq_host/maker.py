"""Makes the environment of one job, with the arguments that its author expects."""

import hashlib
import json
import os
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

from .faults import FatalError
from .layers import parameters_of, required_of, takes_any_keyword
from .loading import EnvConfig, Instance, Params, find, import_place
from .ray_stand_in import stand_in_for_ray
from .registries import Registered, gymnasium_id, in_gymnasium, in_pettingzoo, pettingzoo_id
from .time_limits import LIMIT, limit_in
from .wire import KINDS, Message
from .wrappers import read_wrappers, wrapped

# The keys of [env.atari] with their defaults, but for `preprocess`.
ATARI_DEFAULTS: Params = {
    "frame_size": 84,
    "frame_skip": 4,
    "noop_max": 30,
    "grayscale": True,
    "clip_rewards": True,
    "end_on_life_loss": False,
    "crop": [],
    "actions": [],
}


class Maker:
    def __init__(self, env: Message) -> None:
        self.kind = KINDS[env["kind"]]
        self.target: str = env["id"]
        # A run that the first release stored goes on without what that release did not read.
        self.is_first_release: bool = env.get("first_release", False)
        self._factory = self._load()
        self._parameters = parameters_of(self._factory)
        self._wrappers = read_wrappers(env.get("wrappers", ""))
        self._atari = self._preprocessing(json.loads(env.get("atari", "{}")))

    def _load(self) -> Callable[..., Any]:
        if self.kind == "rllib":
            stand_in_for_ray(EnvConfig)
        try:
            return self._resolve()
        except ModuleNotFoundError as error:
            # Only now, since other code may merely ask whether Ray is there.
            if error.name != "ray" or not stand_in_for_ray(EnvConfig):
                raise
        return self._resolve()

    def _resolve(self) -> Callable[..., Any]:
        """In "module:Id-v0" the name is an id that the module registers."""
        place, _, name = self.target.rpartition(":")
        module = import_place(place) if place else None
        is_zoo = self.kind == "pettingzoo"
        if module and name.replace(".", "_").isidentifier():
            registered = in_pettingzoo(name) if is_zoo else in_gymnasium(name)
            is_code = hasattr(module, name.partition(".")[0]) and registered != Registered(name)
            return registered if registered and not is_code else find(self.target)
        return pettingzoo_id(name) if is_zoo else gymnasium_id(name)

    def _preprocessing(self, keys: Params) -> Params | None:
        """The keys of [env.atari], if they apply."""
        is_game = isinstance(self._factory, Registered) and self._factory.is_atari()
        keys = ATARI_DEFAULTS | keys
        wanted = keys.pop("preprocess", True)
        if is_game and wanted:
            return keys
        for key, value in keys.items():
            if value != ATARI_DEFAULTS[key] and not self.is_first_release:
                why = "with preprocess = false" if is_game else "but on a game named by its id"
                raise FatalError(f"env.atari.{key} has no effect {why}; remove it")
        return None

    def wraps_atari(self) -> bool:
        return bool(self._atari and self._wrappers)

    def owns_limit(self) -> bool:
        """Whether the environment names max_episode_steps, and so gives it its own meaning."""
        return LIMIT in self._parameters or self.is_first_release

    def time_limit(self, params: Params, of_vector: bool = False) -> int | None:
        """The limit that is left for the host to apply. Gymnasium gives some vectors none."""
        is_applied = isinstance(self._factory, Registered) and not of_vector
        return None if is_applied or self.owns_limit() else limit_in(params)

    def names(self, parameter: str) -> bool:
        return parameter in self._parameters

    def may_take(self, parameter: str) -> bool:
        return self.names(parameter) or takes_any_keyword(self._parameters)

    def make(self, params: Params, instance: Instance, seed: int | None = None) -> Any:
        """`seed` is for an environment that takes none later."""
        video = video_path()
        if self._atari:
            from .atari import AtariGame, Preprocessing

            assert isinstance(self._factory, Registered)
            settings = Preprocessing(**self._atari, is_first_release=self.is_first_release)
            return wrapped(AtariGame(self._factory.id, params, settings), self._wrappers)
        if video and (self.names("render_mode") or isinstance(self._factory, Registered)):
            params = {**params, "render_mode": "rgb_array"}
        made = self._call(self._factory, params, instance, seed)
        if video:
            # Most environments look at it only when they draw.
            getattr(made, "unwrapped", made).render_mode = "rgb_array"
        return wrapped(made, self._wrappers)

    def make_vector(self, params: Params, instance: Instance, count: int, seed: int | None) -> Any:
        if self._atari:
            raise FatalError(
                "env.atari cannot be applied to a vector environment; remove env.vector, or set "
                "env.atari.preprocess = false to take the vector as ale-py makes it"
            )
        factory = self._factory.vector if isinstance(self._factory, Registered) else self._factory
        params = {**params, "n_envs" if self.names("n_envs") else "num_envs": count}
        of_each = [*takewhile(lambda wrapper: wrapper.is_for_one, self._wrappers)]
        if of_each and isinstance(self._factory, Registered):
            params = {"vectorization_mode": "sync", **params, "wrappers": of_each}
        else:
            of_each = []
        of_vector = self._wrappers[len(of_each) :]
        for wrapper in filter(lambda wrapper: wrapper.is_for_one, of_vector):
            raise FatalError(
                f"env.wrappers: {wrapper.name} wraps one environment, and would get a vector. With "
                "env.vector such wrappers need an id, and must come before those of the vector"
            )
        return wrapped(self._call(factory, params, instance, seed), of_vector)

    def _call(
        self, factory: Callable[..., Any], params: Params, instance: Instance, seed: int | None
    ) -> Any:
        if seed is not None:
            params = {**params, "seed": _mixed(params["seed"], seed) if "seed" in params else seed}
        if self._takes_config(params):
            return factory(EnvConfig(params, instance))
        keywords = {**params, "instance": instance} if self.names("instance") else params
        # These two are offered, and the environment need not take them.
        offered = {LIMIT} if seed is None else {LIMIT, "seed"}
        offered = (offered & keywords.keys()) - self._parameters.keys()
        if offered and takes_any_keyword(self._parameters):
            try:
                return factory(**keywords)
            except TypeError:
                pass
        return factory(**{name: value for name, value in keywords.items() if name not in offered})

    def _takes_config(self, params: Params) -> bool:
        """Whether it takes its parameters as RLlib gives them, in one dictionary."""
        if self.kind == "rllib":
            return bool(self._parameters or params.keys() - {LIMIT})
        first = next(iter(self._parameters), None)
        if first not in ("config", "env_config") or first in params:
            return False
        if first in required_of(self._parameters):
            return True
        unnamed = params.keys() - self._parameters.keys() - {LIMIT}
        if takes_any_keyword(self._parameters):
            return False
        return bool(unnamed) or (first == "env_config" and len(self._parameters) == 1)


def _mixed(stated: Any, seed: int) -> int:
    """A stated seed still decides the result, and no longer makes copies of all lanes."""
    return int.from_bytes(hashlib.sha256(repr((stated, seed)).encode()).digest()[:4], "big") >> 1


def video_path() -> Path | None:
    video = os.environ.get("ROLLQ_HOST_VIDEO")
    return Path(video) if video else None
