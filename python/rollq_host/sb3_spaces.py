"""Fits the spaces of a Stable-Baselines3 model to those of an environment, and to rollq's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .faults import FatalError
from .observations import MASK
from .spaces import Array, Space

# As lib/model/policy.h and lib/core/moments.cpp have them.
_FILTER_LIMIT = 10
_FILTER_EPSILON = 1e-8


def _described(space: Space) -> str:
    if space.has_members:
        members = (f"{key}: {_described(member)}" for key, member in space.members.items())
        return f"{space.kind}({', '.join(members)})"
    if space.kind == "Box":
        return f"Box({space.low.min():g} to {space.high.max():g}, shape {space.shape})"
    start = f", start {space.start.tolist()}" if space.start.any() else ""
    return f"{space.kind}({space.counts.tolist()}{start})"


def _is_alike(model: Space, env: Space) -> bool:
    """But for bounds. Stable-Baselines3 counts choices from 0, whatever their space says."""
    if model.kind != env.kind or model.members.keys() != env.members.keys():
        return False
    if model.has_members:
        return all(_is_alike(member, env.members[key]) for key, member in model.members.items())
    has_same_choices = np.array_equal(model.counts, env.counts) and not env.start.any()
    return model.shape == env.shape and has_same_choices


def _mismatch(verb: str, model: Space, env: Space) -> FatalError:
    return FatalError(
        f"it {verb} {_described(model)}, and the environment's space is {_described(env)}. Name "
        "the environment as it was trained, with its wrappers, as in --env file.py:make_env"
    )


def require_same_actions(model: Space, env: Space) -> None:
    """The environment's bounds are infinite where rollq takes a large one for none."""
    if not _is_alike(model, env):
        raise _mismatch("acts in", model, env)
    for theirs, ours in ((model.low, env.low), (model.high, env.high)):
        if not np.all(np.isclose(theirs, ours, rtol=1e-6, atol=0) | np.isinf(ours)):
            raise _mismatch("acts in", model, env)


def action_units(space: Space) -> tuple[Array, Array]:
    """The centre and the reach of each element: rollq's action is centre + reach * output."""
    low, high = space.low.ravel(), space.high.ravel()
    is_scaled = np.isfinite(low) & np.isfinite(high) & (low < high)
    low, high = np.where(is_scaled, low, -1), np.where(is_scaled, high, 1)
    return (low + high) / 2, (high - low) / 2


def _width(leaf: Space) -> int:
    return leaf.size if leaf.kind in ("Box", "MultiBinary") else int(leaf.counts.sum())


@dataclass
class Inputs:
    """How an environment's observations reach the model."""

    space: Space
    frames: int = 1
    # Whether an image's channels have been moved to the front.
    is_transposed: bool = False

    @staticmethod
    def fit(model: Space, env: Space) -> "Inputs":
        if MASK in env.members:
            raise FatalError(
                f"it sees observation['{MASK}'] as an input, and rollq takes that for a mask"
            )
        if _is_alike(model, env):
            return Inputs(model)
        if model.kind == env.kind == "Box" and env.shape:
            if len(model.shape) == 3 and model.dtype == env.dtype == np.uint8:
                return Inputs._of_images(model, env)
            frames = model.size // env.size
            # VecFrameStack repeats each bound, which tells a stack from another environment.
            if len(env.shape) == 1 and np.array_equal(model.low, np.repeat(env.low, frames)):
                return Inputs(model, frames)
        raise _mismatch("sees", model, env)

    @staticmethod
    def _of_images(model: Space, env: Space) -> "Inputs":
        is_transposed = len(env.shape) == 3 and env.shape[1:] != model.shape[1:]
        frame = (env.shape[-1], *env.shape[:-1]) if is_transposed else (1, *env.shape)[-3:]
        if frame[1:] != model.shape[1:] or model.shape[0] % frame[0]:
            raise _mismatch("sees", model, env)
        return Inputs(model, model.shape[0] // frame[0], is_transposed)

    def settings(self, own_frames: int) -> dict[str, Any]:
        """The keys of [env], for one that stacks so many frames by itself."""
        keys: dict[str, Any] = {"env.frame_stack": self.frames} if self.frames != own_frames else {}
        if any(len(leaf.shape) == 3 for _, leaf in self.space.leaves()):
            keys["env.channels"] = "last" if self.is_transposed else "first"
        return keys

    def order(self) -> Array:
        """For each of rollq's inputs, its place among the model's, where a Dict is not sorted."""
        if not self.space.has_members:
            return np.arange(_width(self.space))
        places, first = {}, 0
        for key, member in self.space.members.items():
            places[key] = np.arange(first, first + _width(member))
            first += _width(member)
        return np.concatenate([places[key] for key, _ in self.space.members_in_row_order()])

    def filter_state(self, normalizer: Any) -> dict[str, Array]:
        """The state of rollq's observation filter that does what this VecNormalize does."""
        if normalizer.clip_obs != _FILTER_LIMIT:
            raise FatalError(
                f"its VecNormalize has clip_obs={normalizer.clip_obs:g}, and rollq's observation "
                f"filter clips at {_FILTER_LIMIT}"
            )
        statistics = normalizer.obs_rms
        by_key = statistics if isinstance(statistics, dict) else {None: statistics}
        leaves = self.space.members or {None: self.space}
        if not by_key.keys() <= leaves.keys():
            raise FatalError("the statistics of --vec-normalize are of other observations")
        moments = [
            self._moments(key, leaf, by_key.get(key), normalizer.epsilon)
            for key, leaf in leaves.items()
        ]
        means, variances = np.concatenate(moments, axis=1)[:, self.order()]
        count = max(round(min(one.count for one in by_key.values())), 1)
        return moments_state("filter", count, means, variances)

    def _moments(self, key: Any, leaf: Space, statistics: Any, epsilon: float) -> Array:
        """A row of means, and one of variances with `epsilon` added."""
        if statistics is None:
            if leaf.kind == "Box" and np.abs([leaf.low, leaf.high]).max() > _FILTER_LIMIT:
                raise FatalError(
                    f"its VecNormalize leaves '{key}' as it is, and rollq's observation filter "
                    f"would clip that at {_FILTER_LIMIT}"
                )
            return np.array([np.zeros(_width(leaf)), np.ones(_width(leaf))])
        # It has those of one frame if it came before VecFrameStack.
        if _width(leaf) not in (statistics.mean.size, statistics.mean.size * self.frames):
            raise FatalError(
                f"the statistics of --vec-normalize have shape {statistics.mean.shape}, and it "
                f"sees {_described(leaf)}"
            )
        rows = [statistics.mean.ravel(), statistics.var.ravel() + epsilon]
        return np.tile(rows, _width(leaf) // statistics.mean.size)


def moments_state(part: str, count: int, means: Array, variances: Array) -> dict[str, Array]:
    """As lib/core/moments.h saves them. `variances` include the epsilon that goes under a root."""
    return {
        f"{part}.count": np.array([count], np.int64),
        f"{part}.means": means.astype(np.float64),
        f"{part}.squares": (variances.astype(np.float64) - _FILTER_EPSILON).clip(0) * count,
    }
