"""Finds an id in the registry of Gymnasium, of the older Gym or of PettingZoo."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .faults import FatalError
from .layers import chain_of, is_a
from .time_limits import LIMIT, limit_in


@dataclass(frozen=True)
class Registered:
    """An environment of Gymnasium's registry."""

    id: str

    def __call__(self, **params: Any) -> Any:
        import gymnasium

        # The host checks each value itself.
        return gymnasium.make(self.id, **{"disable_env_checker": True, **_whole_limit(params)})

    def vector(self, num_envs: int, **params: Any) -> Any:
        import gymnasium

        return gymnasium.make_vec(self.id, num_envs, **_whole_limit(params))

    def is_atari(self) -> bool:
        import gymnasium

        return "ale_py" in str(gymnasium.spec(self.id).entry_point)


def _whole_limit(params: dict[str, Any]) -> dict[str, Any]:
    """Gymnasium takes no float, and -1 for none."""
    return {**params, LIMIT: limit_in(params) or -1} if LIMIT in params else params


def _newest(name: str, ids: Any) -> str | None:
    """The id itself, or its highest version if it has none."""
    if name in ids:
        return name
    versions = (re.fullmatch(rf"{re.escape(name)}-v(\d+)", known) for known in ids)
    found = max(filter(None, versions), key=lambda match: int(match[1]), default=None)
    return found[0] if found else None


def in_gymnasium(name: str) -> Callable[..., Any] | None:
    """Among the ids that have been registered so far."""
    if "gymnasium" in sys.modules and (found := _newest(name, sys.modules["gymnasium"].registry)):
        return Registered(found)
    if hasattr(sys.modules.get("gym"), "envs"):
        registry = sys.modules["gym"].envs.registry
        if found := _newest(name, getattr(registry, "env_specs", registry)):
            return partial(_make_in_gym, found)
    return None


def _make_in_gym(name: str, /, **params: Any) -> Any:
    """Most versions of Gym take no time limit here."""
    limit = limit_in(params)
    made = sys.modules["gym"].make(name, **{k: v for k, v in params.items() if k != LIMIT})
    for layer in chain_of(made) if limit else ():
        if is_a(layer, "TimeLimit"):
            layer._max_episode_steps = limit
    return made


def gymnasium_id(name: str) -> Callable[..., Any]:
    """Imports the libraries that register ids, until one has this one."""
    is_atari = name.startswith("ALE/") or "NoFrameskip" in name
    is_minigrid = name.startswith(("MiniGrid-", "BabyAI-"))
    needed = "minigrid" if is_minigrid else "ale_py" if is_atari else None
    for library in ("gymnasium", needed or "ale_py", "gym"):
        if library == needed or importlib.util.find_spec(library):
            importlib.import_module(library)
        if found := in_gymnasium(name):
            return found
    import gymnasium

    try:
        return Registered(gymnasium.spec(name).id)
    except gymnasium.error.Error as error:
        raise FatalError(
            f'env.gymnasium: {error} If a package registers it, write "PACKAGE:{name}".'
        ) from None


def in_pettingzoo(name: str) -> Callable[..., Any] | None:
    """The parallel form if there is one, since a whole round is then one step."""
    pettingzoo = sys.modules.get("pettingzoo")
    name = re.sub(r"_v(\d+)$", r"-v\1", name)
    for form in ("parallel", "aec"):
        ids = getattr(pettingzoo, f"{form}_registry", {})
        by_short_name = {known.rpartition("/")[2]: known for known in ids}
        found = _newest(name, ids) or by_short_name.get(_newest(name, by_short_name))
        if pettingzoo and found:
            return partial(pettingzoo.make, form, found)
    return None


def pettingzoo_id(name: str) -> Callable[..., Any]:
    """An id, or a module that has `parallel_env` or `env` as PettingZoo's own do."""
    import pettingzoo

    if found := in_pettingzoo(name):
        return found
    if re.fullmatch(r"\w+(\.\w+)+", name):
        module = importlib.import_module(name)
        for attribute in ("parallel_env", "env"):
            if callable(maker := getattr(module, attribute, None)):
                return maker  # type: ignore[no-any-return]
    known = {
        *getattr(pettingzoo, "aec_registry", ()),
        *getattr(pettingzoo, "parallel_registry", ()),
    }
    family = name.rpartition("/")[0]
    listed = sorted(one for one in known if one.startswith(f"{family}/")) or sorted(
        {one.rpartition("/")[0] + "/..." for one in known}
    )
    raise FatalError(
        f"env.pettingzoo: PettingZoo {pettingzoo.__version__} has no id '{name}'; name your own as "
        f'"file.py:name" or "module:name", or one of: {", ".join(listed) or "none"}'
    )
