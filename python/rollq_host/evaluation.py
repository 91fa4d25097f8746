"""Runs a job's evaluation function, whose policies are in the worker."""

import contextlib
import copy
import itertools
import random
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .episodes import numbers_in
from .faults import CRASHES, BadValueError, FatalError
from .forms import CurrentForm, JointForm, has_older_form
from .functions import PolicyFunction
from .generators import start_anew
from .group import Group, small_seed
from .layers import Layer, bare
from .loading import Params, find
from .observations import Array
from .seat import Seat
from .single import UNSCALED, SingleGroup
from .vector_forms import is_vector
from .wire import Channel, Message

# Of the environments that a function makes, so many of the last are closed for it.
_MOST_KEPT_OPEN = 16


class _Disguised(Layer):
    """Passes for the user's own environment, inside the host's layers. Rewards are unscaled."""

    def __init__(self, env: Any) -> None:
        vars(self)["env"] = env

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(bare(self.env))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(bare(self.env), name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Disguised":
        return _Disguised(copy.deepcopy(self.env, memo))

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        reward = getattr(self.env, UNSCALED, None)
        return result if reward is None else (result[0], reward, *result[2:])


@dataclass
class Context:
    """What the function is handed besides the policies."""

    episodes: int
    seed: int
    greedy: bool
    params: Params
    _group: Group
    _made: deque[Any] = field(default_factory=lambda: deque(maxlen=_MOST_KEPT_OPEN))
    _indices: Iterator[int] = field(default_factory=itertools.count)

    def make_env(self, **changes: Any) -> Any:
        """A new environment as the job's evaluations have it, with these parameters changed."""
        group, params = self._group, {**self.params, **changes}
        instance = replace(group.instances[0], vector_index=next(self._indices))
        seed = self.seed + instance.vector_index if group.is_seeded_when_made else None
        made = group.maker.make(params, instance, seed)
        env = group.amend(made, params)
        self._made.append(env)
        if not (is_vector(made) or hasattr(made, "last")) and has_older_form(made):
            env = CurrentForm(env) if isinstance(group, SingleGroup) else JointForm(env)
        return _Disguised(env) if isinstance(env, Layer) or hasattr(env, UNSCALED) else env

    def _close(self) -> None:
        for env in self._made:
            with contextlib.suppress(*CRASHES):
                env.close()


@dataclass
class Policy:
    name: str
    _place: int
    _seat: Seat
    _memory: int
    _greedy: bool
    _channel: Channel

    def player(self) -> "Player":
        """The policy in one seat of one episode, where it keeps its memory and earlier frames."""
        return Player(self)

    def act(self, observation: Any, info: Any = None, greedy: bool | None = None) -> Any:
        if self._memory or self._seat.frame_stack > 1:
            raise FatalError(
                f"policy '{self.name}' remembers earlier steps; call its player() at the start of "
                "each episode, and act with that"
            )
        return self.player().act(observation, info, greedy)

    def _ask(self, request: Message, greedy: bool | None) -> tuple[Any, bytes]:
        greedy = self._greedy if greedy is None else greedy
        self._channel.send({"policy": self._place, "greedy": greedy, **request})
        answer = self._channel.receive()
        action = self._seat.action.read(np.frombuffer(answer["actions"], np.float32))
        return action, bytes(answer.get("memory", b""))


class Player:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._memory = bytes(4 * policy._memory)
        self._frames: list[Array] = []

    def act(self, observation: Any, info: Any = None, greedy: bool | None = None) -> Any:
        """An action that the environment takes. `info` is needed only if it holds the mask."""
        seat = self._policy._seat
        if seat.masked and not seat.observation.holds_mask and info is None:
            raise FatalError("this environment's action mask is in its info; pass that to act too")
        try:
            seat.show(0, observation, info)
        except BadValueError as error:
            raise ValueError(f"{error}, in a call of policy '{self._policy.name}'") from None
        frame = seat.as_sent(seat.rows[0]).copy()
        self._frames = [*self._frames[1:], frame] if self._frames else [frame] * seat.frame_stack
        request = {
            "observations": np.concatenate(self._frames),
            "masks": seat.masks[0].tobytes(),
            "memory": self._memory,
        }
        action, self._memory = self._policy._ask(request, greedy)
        return action


@dataclass
class ScriptedPolicy:
    """A policy that is a function, in the form of the others."""

    name: str
    _function: PolicyFunction
    _seeds: random.Random

    def player(self) -> "ScriptedPolicy":
        return self

    def act(self, observation: Any, info: Any = None, greedy: bool | None = None) -> Any:
        seed = self._seeds.getrandbits(32)
        return self._function(observation, info, seed, "in an evaluation function")


def evaluate(group: Group, env: Message, request: Message, channel: Channel) -> Message:
    greedy = request.get("greedy", False)
    policies: dict[str, Policy | ScriptedPolicy] = {}
    for place, sent in enumerate(request["policies"]):
        seat = group.seats[sent.get("seat", 0)]
        seat.frame_stack = env.get("frame_stack") or seat.frame_stack
        policies[sent["name"]] = Policy(
            sent["name"], place, seat, sent.get("memory", 0), greedy, channel
        )
    # The function makes its own, as the same instance.
    group.close()
    seed = small_seed(request["seeds"][0])
    seeds = random.Random(seed)
    for name, function in group.functions.items():
        policies[name] = ScriptedPolicy(name, function, seeds)
    context = Context(request["episodes"], seed, greedy, group.params, group)
    start_anew(seed)
    try:
        result = find(env["function"])(policies, context)
    finally:
        context._close()
    if not isinstance(result, Mapping):
        raise FatalError(
            f"{env['function']} must return a dictionary of numbers, not {result!r:.80}"
        )
    metrics = numbers_in(result)
    return {"metric_names": list(metrics), "metric_values": list(metrics.values())}
