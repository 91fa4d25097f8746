"""Gives the normalising wrappers of a host's environments the statistics of the worker's task.

Each such wrapper keeps a RunningMeanStd. All of one name are replaced by a single one, whose mean
and variance stay as they were set, and whose `update` only collects the samples for the learner.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .faults import FatalError
from .forms import CurrentForm, as_reward
from .layers import INNER_NAMES, Layer, attributes_of
from .observations import Array
from .wire import Message

# The attributes, in Gymnasium, Gym and Stable-Baselines3.
OF_OBSERVATIONS = ("obs_rms", "ob_rms")
OF_REWARDS = ("return_rms", "ret_rms")
_DISCOUNTED_RETURNS = ("discounted_reward", "accumulated_reward", "returns", "ret")
_OF_ENVIRONMENTS = (*INNER_NAMES, "action_space", "action_spaces")
# Samples are reduced to their moments once this many numbers wait.
_MOST_WAITING = 1 << 16


class Shared:
    """One normalizer of all the host's environments."""

    def __init__(self, name: str, wrapper: Any, statistics: Any, of_rewards: bool) -> None:
        if not _is_running_mean_std(statistics):
            raise FatalError(
                f"{type(wrapper).__name__} keeps statistics in {name} that rollq cannot share "
                "between environments; use Gymnasium's NormalizeObservation and NormalizeReward, "
                'or model.observation_filter = "mean_std" and train.normalize_rewards'
            )
        self.name, self._of_rewards = name, of_rewards
        self.shape = np.shape(statistics.mean)
        self._width = int(np.prod(self.shape))
        own = attributes_of(wrapper)
        self._epsilon = float(own.get("epsilon", 1e-8))
        is_frozen = not own.get("_update_running_mean", own.get("training", True))
        self._as_made = statistics.mean, statistics.var, statistics.count
        # A new RunningMeanStd counts a small fraction of a sample, and a loaded one many.
        self._count_as_made = max(int(statistics.count), int(is_frozen))
        self.statistics = copy.copy(statistics)
        self.statistics.update = self

    def _forget_samples(self) -> None:
        self._waiting: list[Array] = []
        self._room = _MOST_WAITING
        self._count, self._means, self._squares = 0, np.zeros(self._width), np.zeros(self._width)

    def set(self, sent: Message | None) -> None:
        """Without statistics from anywhere, the wrappers adapt as they would by themselves."""
        statistics = self.statistics
        self._forget_samples()
        self._adapts = sent is None and self._count_as_made == 0
        if sent is None:
            statistics.mean, statistics.var, statistics.count = copy.deepcopy(self._as_made)
            return
        statistics.count = sent["count"]
        statistics.mean = np.array(sent["means"]).reshape(self.shape)
        statistics.var = np.array(sent["squares"]).reshape(self.shape) / sent["count"]

    def __call__(self, samples: Any) -> None:
        """Stands in for `update`."""
        # A copy, since a wrapper may write into its array again.
        rows = np.array(samples, np.float64)
        self._waiting.append(rows)
        self._room -= rows.size
        if self._room <= 0:
            self._reduce()
        if self._adapts:
            type(self.statistics).update(self.statistics, samples)

    def _reduce(self) -> None:
        """Merges as Chan, Golub and LeVeque (1979) do."""
        rows = np.concatenate([[], *self._waiting], axis=None).reshape(-1, self._width)
        self._waiting, self._room = [], _MOST_WAITING
        if len(rows) == 0:
            return
        # Measured from the first row, a constant has exactly its own mean and no variance.
        means = rows[0] + (rows - rows[0]).mean(axis=0)
        shift, share = means - self._means, len(rows) / (self._count + len(rows))
        self._means = self._means + shift * share
        self._squares += np.square(rows - means).sum(axis=0) + shift**2 * self._count * share
        self._count += len(rows)

    def take_moments(self) -> Message:
        """Of the samples since this was last called."""
        self._reduce()
        moments = self._message(self._count, self._means, self._squares)
        self._forget_samples()
        return moments

    def describe(self) -> Message:
        means, variances, _ = self._as_made
        count = self._count_as_made
        return self._message(count, means * bool(count), np.float64(count) * variances)

    def _message(self, count: int, means: Any, squares: Any) -> Message:
        return {
            "name": self.name,
            "of_rewards": self._of_rewards,
            "epsilon": self._epsilon,
            "count": count,
            "means": np.ravel(means).astype(np.float64),
            "squares": np.ravel(squares).astype(np.float64),
        }


def _is_running_mean_std(statistics: Any) -> bool:
    """With no further array, such as a standard deviation, that its own `update` would keep."""
    own = attributes_of(statistics)
    arrays = {name for name, value in own.items() if isinstance(value, np.ndarray)}
    return (
        hasattr(type(statistics), "update")
        and {"mean", "var", "count"} <= own.keys()
        and isinstance(own["mean"], np.ndarray | np.floating | float)
        and arrays <= {"mean", "var", "count"}
    )


class RewardTap(Layer):
    """Stands just inside a wrapper that normalises rewards, and adds up what enters it."""

    def __init__(self, env: Any, wrapper: Any) -> None:
        self.env, self._wrapper = env, wrapper
        self.paid: Any = 0.0

    def reset(self, *arguments: Any, **keywords: Any) -> Any:
        # Gymnasium carries it into the next episode, which must depend on its own seed alone.
        own = attributes_of(self._wrapper)
        for name in own.keys() & _DISCOUNTED_RETURNS:
            if isinstance(own[name], np.ndarray | float):
                own[name] = own[name] * 0
        return self.env.reset(*arguments, **keywords)

    def step(self, action: Any) -> Any:
        return self._count(self.env.step(action))

    def step_wait(self) -> Any:
        return self._count(self.env.step_wait())

    def _count(self, result: Any) -> Any:
        self.paid = self.paid + result[1]
        return result


class Unscaled(CurrentForm):
    """Tells what the last step paid before any normalising."""

    def __init__(self, env: Any, taps: list[RewardTap]) -> None:
        self.env, self._taps = env, taps
        self.rollq_unscaled_reward = 0.0

    def step(self, action: Any) -> Any:
        for tap in self._taps:
            tap.paid = 0.0
        result = super().step(action)
        self.rollq_unscaled_reward = as_reward(sum(tap.paid for tap in self._taps))
        return result


class Normalizers:
    """Those of one host, by name: the attribute, and from the second of a chain on a number."""

    def __init__(self) -> None:
        self.shared: dict[str, Shared] = {}
        self._sent: dict[str, Message] = {}

    def adopt(self, env: Any) -> list[RewardTap]:
        """Takes over the environment's normalizers. Returns the taps that see unscaled rewards."""
        return self._adopt(env, Counter(), set())

    def _adopt(self, env: Any, counts: Counter[str], seen: set[int]) -> list[RewardTap]:
        """From the inside out, so that a name does not depend on the wrappers around it."""
        seen.add(id(env))
        own = attributes_of(env)
        taps, before = [], counts.copy()
        for inner, is_copy in [*_environments_in(own)]:
            if id(inner) in seen:
                continue
            further = before.copy() if is_copy else counts
            taps += self._adopt(inner, further, seen)
            counts |= further
        for attribute in (*OF_OBSERVATIONS, *OF_REWARDS):
            if own.get(attribute) is None:
                continue
            counts[attribute] += 1
            name = attribute if counts[attribute] == 1 else f"{attribute}.{counts[attribute]}"
            own[attribute] = self._share(name, env, own[attribute], attribute in OF_REWARDS)
            if attribute in OF_REWARDS:
                tap = _tap_inside(env)
                taps = taps or tap
        return taps

    def _share(self, name: str, wrapper: Any, statistics: Any, of_rewards: bool) -> Any:
        if isinstance(statistics, dict):
            members = statistics.items()
            return {k: self._share(f"{name}[{k!r}]", wrapper, v, of_rewards) for k, v in members}
        if name not in self.shared:
            self.shared[name] = Shared(name, wrapper, statistics, of_rewards)
            self.shared[name].set(self._sent.get(name))
        if np.shape(statistics.mean) != self.shared[name].shape:
            raise FatalError(f"the shape of its {name} differs from one instance to another")
        return self.shared[name].statistics

    def describe(self) -> list[Message]:
        return [shared.describe() for shared in self.shared.values()]

    def set(self, sent: Sequence[Message]) -> None:
        self._sent = {one["name"]: one for one in sent if one.get("count")}
        for name, shared in self.shared.items():
            shared.set(self._sent.get(name))

    def take_moments(self) -> list[Message]:
        return [shared.take_moments() for shared in self.shared.values()]


def _environments_in(own: dict[str, Any]) -> Iterator[tuple[Any, bool]]:
    """Each that an object holds, and whether it is one of a vector's like copies."""
    for name, value in own.items():
        members = value.values() if isinstance(value, dict) else value
        members = members if isinstance(value, dict | list | tuple) else [value]
        for member in itertools.takewhile(_is_environment, members):
            yield member, name == "envs" and "num_envs" in own


def _is_environment(value: Any) -> bool:
    if isinstance(value, Layer):
        return True
    kind, own = type(value), attributes_of(value)
    return hasattr(kind, "step") and any(n in own or hasattr(kind, n) for n in _OF_ENVIRONMENTS)


def _tap_inside(wrapper: Any) -> list[RewardTap]:
    own = attributes_of(wrapper)
    for name in own.keys() & INNER_NAMES:
        if not isinstance(own[name], RewardTap):
            own[name] = RewardTap(own[name], wrapper)
        return [own[name]]
    return []
