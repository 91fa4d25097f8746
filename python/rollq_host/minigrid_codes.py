"""MiniGrid declares its grids of codes as images. Divided by 255, they would be almost blank."""

from typing import Any

import numpy as np

from .layers import innermost, is_a
from .spaces import Space

# The number of the agent, which is the last kind of object.
_LARGEST_CODE = 10


def correct_bounds(observation: Space, env: Any) -> None:
    """Gives each array with an element for every cell the bounds that its codes have."""
    inner = innermost(env)
    if is_a(inner, "SyncVectorEnv"):
        inner = innermost(inner.envs[0])
    if not is_a(inner, "MiniGridEnv"):
        return
    grids = ((inner.agent_view_size,) * 2, (inner.width, inner.height))
    for _, leaf in observation.leaves():
        if leaf.kind == "Box" and leaf.dtype == np.uint8 and leaf.shape[:2] in grids:
            leaf.high = np.minimum(leaf.high, _LARGEST_CODE)
