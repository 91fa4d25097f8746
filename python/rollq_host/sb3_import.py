"""The half of `rollq import` that needs Python: see producer/cli/imported_model.h."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .faults import FatalError, users_traceback
from .sb3_files import Archive, load_vec_normalize
from .sb3_networks import ppo_networks, require_no_images_in_dict, sac_networks
from .sb3_spaces import Inputs, require_same_actions
from .sb3_training import Training
from .spaces import Array, Space

# Observations on which the imported policy is held to the original.
_VECTORS_TRIED, _IMAGES_TRIED = 256, 16


def _toml(value: Any) -> str:
    if not isinstance(value, dict):
        return json.dumps(value)
    return f"{{ {', '.join(f'{key} = {_toml(member)}' for key, member in value.items())} }}"


def _made_up(space: Space, statistics: Any, count: int, draws: np.random.Generator) -> Any:
    """A batch of observations, near those that `statistics` have seen if there are any."""
    if space.has_members:
        return {
            key: _made_up(member, (statistics or {}).get(key), count, draws)
            for key, member in space.members.items()
        }
    shape = (count, *space.shape)
    if space.kind != "Box":
        return draws.integers(space.counts.reshape(space.shape), size=shape)
    if space.dtype == np.uint8:
        return draws.uniform(space.low, space.high, shape).astype(np.uint8)
    if statistics is None:
        return draws.normal(size=shape).clip(space.low, space.high).astype(np.float32)
    noise = draws.normal(size=(count, space.size // statistics.mean.size, *statistics.mean.shape))
    return (statistics.mean + noise * np.sqrt(statistics.var)).reshape(shape).astype(np.float32)


def _rows(space: Space, batch: Any) -> Array:
    """Flat, with choices one-hot, and the members of a Dict in the order of rollq's rows."""
    if space.has_members:
        members = space.members_in_row_order()
        return np.concatenate([_rows(member, batch[key]) for key, member in members], axis=1)
    flat: Array = batch.reshape(len(batch), -1)
    if space.kind in ("Box", "MultiBinary"):
        return flat
    ones = [flat[:, i, None] == np.arange(count) for i, count in enumerate(space.counts)]
    return np.concatenate(ones, axis=1)


def _trial(model: Any, space: Space, normalizer: Any, is_image: bool) -> dict[str, Array]:
    """Some observations, and the original's actions for them. `normalizer` may be None."""
    statistics: Any = None if normalizer is None else normalizer.obs_rms
    count = _IMAGES_TRIED if is_image else _VECTORS_TRIED
    seen = raw = _made_up(space, statistics, count, np.random.default_rng(0))
    if normalizer is not None and space.has_members:
        seen = normalizer.normalize_obs(raw)
    elif normalizer is not None:
        seen = normalizer.normalize_obs(raw.reshape(-1, *statistics.mean.shape)).reshape(raw.shape)
    actions = model.predict(seen, deterministic=True)[0]
    return {
        "observations": _rows(space, raw).astype(np.uint8 if is_image else np.float32),
        "actions": actions.reshape(count, -1).astype(np.float32),
    }


def _input_scale(model: Any, is_image: bool) -> float:
    """What the original's inputs are, over rollq's. Each divides its own images by 255."""
    from stable_baselines3.common.preprocessing import is_image_space

    divides = model.policy.normalize_images and is_image_space(model.observation_space)
    return (255 if is_image else 1) / (255 if divides else 1)


def _convert(request: dict[str, Any]) -> tuple[dict[str, Any], list[str], dict[str, Array]]:
    """The job's keys, the notes for the user, and the arrays."""
    archive = Archive(Path(request["model"]))
    if not (request["vec_normalize"] or request["has_no_vec_normalize"]):
        archive.require_no_vec_normalize()
    model = archive.load()
    normalizer = None
    if request["vec_normalize"]:
        normalizer = load_vec_normalize(Path(request["vec_normalize"]))
    of_observations = normalizer if normalizer is not None and normalizer.norm_obs else None
    if of_observations is not None and request["image"]:
        raise FatalError("its VecNormalize normalises images, and rollq's filter takes none")

    seen = Space.of(model.observation_space, "its observation")
    require_no_images_in_dict(seen)
    inputs = Inputs.fit(seen, Space.from_json(request["observation_space"]))
    actions = Space.from_json(request["action_space"])
    require_same_actions(Space.of(model.action_space, "its action"), actions)
    scale = _input_scale(model, request["image"])
    if archive.algorithm == "ppo":
        networks = ppo_networks(model.policy, inputs, actions, scale)
    else:
        networks = sac_networks(model.policy, inputs, scale)
    training = Training(archive, model, normalizer)

    settings = training.settings | networks.settings | inputs.settings(request["frames"])
    settings["model.observation_filter"] = "none" if of_observations is None else "mean_std"
    state = networks.state | training.state
    if of_observations is not None:
        state |= inputs.filter_state(of_observations)
    notes = networks.notes + training.notes
    if inputs.frames > 1:
        notes.append(
            f"it sees {inputs.frames} frames. As an episode starts, rollq repeats the first where "
            "VecFrameStack has zeros"
        )
    arrays = {f"state.{name}": array for name, array in state.items()}
    return settings, notes, arrays | _trial(model, seen, of_observations, request["image"])


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        settings, notes, arrays = _convert(json.load(sys.stdin))
    except FatalError as error:
        result: dict[str, Any] = {"error": str(error)}
    except Exception as error:
        result = {"error": f"it cannot be loaded:\n{users_traceback(error)}"}
    else:
        for name, array in arrays.items():
            (folder / name).write_bytes(array.tobytes())
        result = {
            "settings": "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()),
            "notes": notes,
            "arrays": {
                name: {"dtype": array.dtype.name, "shape": array.shape}
                for name, array in arrays.items()
            },
        }
    (folder / "result.json").write_text(json.dumps(result))
