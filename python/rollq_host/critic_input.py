"""An environment's state() as one more member of each observation, which only a critic sees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .faults import FatalError
from .layers import owner_of
from .spaces import Space

STATE = "state"
# The member that holds an observation which is no Dict itself.
OWN = "observation"


def space_with(observation: Space, name: str, member: Space) -> Space:
    members = observation.members if observation.kind == "Dict" else {OWN: observation}
    return Space("Dict", members={**members, name: member}, left_out=observation.left_out)


def value_with(observation: Any, name: str, member: Any) -> Any:
    """A member that the observation has already stays."""
    members = observation if isinstance(observation, Mapping) else {OWN: observation}
    return {name: member, **members}


def state_of(env: Any) -> Any:
    method = getattr(env if (owner := owner_of(env, STATE)) is None else owner, STATE, None)
    try:
        if callable(method):
            return method()
    except NotImplementedError:
        pass
    raise FatalError(
        'model.critic_input = "state" needs a method state() of the environment, or a member '
        "'state' of a Dict observation, and it has neither; add one, or remove the key"
    )


def state_space_of(env: Any, channels: str) -> Space:
    """Its `state_space`, or else a Box in the shape of the state that it is in."""
    state = state_of(env)
    declared = getattr(owner_of(env, "state_space"), "state_space", None)
    if declared is not None:
        return Space.of(declared, "state_space", channels)
    try:
        shape = np.asarray(state, np.float32).shape
    except (TypeError, ValueError):
        shape = None
    if state is None or shape is None:
        raise FatalError(
            f"state() gave {state!r:.80}; return one array, or describe it in `state_space`"
        )
    return Space("Box", shape=shape, low=np.full(shape, -np.inf), high=np.full(shape, np.inf))
