"""Reads the files that Stable-Baselines3 saves, and refuses what rollq cannot carry over."""

import base64
import json
import pickle
import re
import shlex
import sys
import zipfile
from pathlib import Path
from typing import Any

from .faults import FatalError

# Keys of a model's data that say nothing of its policy. Left unread, they cannot fail to load.
_UNREAD = (
    *("env", "_last_obs", "_last_original_obs", "_last_episode_starts", "action_noise"),
    *("ep_info_buffer", "ep_success_buffer", "rollout_buffer_class", "replay_buffer_class"),
    *("lr_schedule", "clip_range_vf"),
)
_OTHER_ALGORITHMS = {"td3": "TD3 or DDPG", "dqn": "DQN"}


class Archive:
    """The .zip of a model. Making it runs none of the pickles inside."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as files:
                self.data: dict[str, Any] = json.loads(files.read("data"))
                has_info = "system_info.txt" in files.namelist()
                self._system = files.read("system_info.txt").decode() if has_info else ""
            self._policy_module: str = self.data["policy_class"]["__module__"]
        except OSError as error:
            raise FatalError(f"it cannot be read: {error.strerror}") from None
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError):
            raise FatalError(
                "it is no model of Stable-Baselines3; name the .zip that model.save() wrote"
            ) from None
        self.algorithm = self._find_algorithm()
        self._refuse_other_networks()

    def _find_algorithm(self) -> str:
        package, _, rest = self._policy_module.partition(".")
        family = rest.partition(".")[0]
        if package == "sb3_contrib":
            other = "sb3-contrib"
        elif package != "stable_baselines3":
            raise FatalError(
                f"its policy is a class of its own, from {self._policy_module}; only MlpPolicy, "
                "CnnPolicy and MultiInputPolicy can be imported"
            )
        elif family == "sac":
            return "sac"
        elif family == "common" and "clip_range" in self.data:
            return "ppo"
        else:
            other = _OTHER_ALGORITHMS.get(family, "TRPO" if "cg_damping" in self.data else "A2C")
        raise FatalError(f"it is a model of {other}, and only those of PPO and SAC can be imported")

    def _refuse_other_networks(self) -> None:
        if self.data.get("use_sde"):
            raise FatalError(
                "it explores by gSDE (use_sde=True), whose noise depends on the state, and rollq "
                "has no such distribution"
            )
        extractor = str(self.data.get("policy_kwargs", {}).get("features_extractor_class", ""))
        if extractor and "'stable_baselines3." not in extractor:
            raise FatalError(
                f"it has a features extractor of its own, {extractor}, and rollq's built-in "
                "network holds only those of MlpPolicy, CnnPolicy and MultiInputPolicy"
            )

    def value(self, key: str) -> Any:
        """Raises whatever its pickle does."""
        stored = self.data.get(key)
        if not (isinstance(stored, dict) and ":serialized:" in stored):
            return stored
        pickled = base64.b64decode(stored[":serialized:"])
        version = re.search(r"Python: (\d+)\.(\d+)", self._system)
        is_same = version and tuple(map(int, version.groups())) == sys.version_info[:2]
        # The bytecode of another Python may crash this one.
        if b"CodeType" in pickled and not is_same:
            raise FatalError("it is a function that another version of Python saved")
        return pickle.loads(pickled)

    def load(self) -> Any:
        """The model, with constant schedules and without room for a replay."""
        try:
            import stable_baselines3
        except ModuleNotFoundError as error:
            raise FatalError(
                f"{sys.executable} cannot import '{error.name}'; install stable-baselines3 there, "
                "or name another Python with --set env.python=PATH"
            ) from None
        stand_ins = dict.fromkeys(_UNREAD) | {"learning_rate": 0.0, "clip_range": 0.0}
        stand_ins |= {"rollout_buffer_kwargs": {}, "replay_buffer_kwargs": {}, "buffer_size": 1}
        kind = getattr(stable_baselines3, self.algorithm.upper())
        with self.path.open("rb") as file:
            return kind.load(file, device="cpu", custom_objects=stand_ins)

    def require_no_vec_normalize(self) -> None:
        """Without its statistics a model would act badly and show no error, so any sign counts.

        A file that was not named is never read, since that would run its code.
        """
        folder = self.path.parent
        # RL Baselines3 Zoo keeps it one folder down.
        near = {*folder.iterdir(), *folder.glob("*/*[Nn]ormalize*")}
        found = sorted(shlex.quote(str(path)) for path in near if _holds_vec_normalize(path))
        # SAC fills this in either case.
        says_so = self.algorithm == "ppo" and self.data.get("_last_original_obs") is not None
        if not (found or says_so):
            return
        signs = ["it was trained under VecNormalize"] if says_so else []
        if found:
            signs.append(f"statistics of VecNormalize lie beside it, in {', '.join(found[:5])}")
        raise FatalError(
            f"{', and '.join(signs)}. Name its own with --vec-normalize "
            f"{found[0] if len(found) == 1 else 'FILE'}, or add --no-vec-normalize if it takes "
            "observations as they come"
        )


def _holds_vec_normalize(path: Path) -> bool:
    """A pickle names its class at its very start."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(200)
    except OSError:
        return False
    return start.startswith(pickle.PROTO) and b"VecNormalize" in start


def load_vec_normalize(path: Path) -> Any:
    if not path.is_file():
        raise FatalError(f"--vec-normalize: there is no file {path}")
    if not _holds_vec_normalize(path):
        raise FatalError(f"--vec-normalize: {path} is not a file that VecNormalize.save() wrote")
    return pickle.loads(path.read_bytes())
