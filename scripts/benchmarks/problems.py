"""Functions to minimise, for comparing searches. It imports nothing that a peer's Python lacks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

TRIALS = 100
SEEDS = 20


@dataclass(frozen=True)
class Parameter:
    kind: Literal["uniform", "log_uniform", "int", "log_int", "choice"]
    # Of a choice: its first and last index.
    low: float
    high: float


@dataclass(frozen=True)
class Problem:
    space: Sequence[Parameter]
    # How far a point's value is above the least one.
    regret: Callable[[Sequence[float]], float]


def branin(point: Sequence[float]) -> float:
    x, y = point
    valley = y - 5.1 * x**2 / (4 * math.pi**2) + 5 * x / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10 - 5 / (4 * math.pi)


# The depth of each well, its steepness along each axis, and its centre in ten-thousandths.
HARTMANN_WELLS = (
    (1.0, (10, 3, 17, 3.5, 1.7, 8), (1312, 1696, 5569, 124, 8283, 5886)),
    (1.2, (0.05, 10, 17, 0.1, 8, 14), (2329, 4135, 8307, 3736, 1004, 9991)),
    (3.0, (3, 3.5, 1.7, 10, 17, 8), (2348, 1451, 3522, 2883, 3047, 6650)),
    (3.2, (17, 8, 0.05, 10, 0.1, 14), (4047, 8828, 8732, 5743, 1091, 381)),
)


def hartmann6(point: Sequence[float]) -> float:
    regret = 3.32237
    for depth, slopes, centre in HARTMANN_WELLS:
        axes = zip(point, slopes, centre, strict=True)
        regret -= depth * math.exp(-sum(slope * (x - at / 1e4) ** 2 for x, slope, at in axes))
    return regret


def mixed(point: Sequence[float]) -> float:
    """Shaped like tuning a network: the best rate depends on the choice of optimizer."""
    rate, dropout, layers, width, optimizer, activation = point
    best_rate, floor = ((-1.5, 0.6), (-3.5, 0.0), (-2.5, 0.3))[int(optimizer)]
    return (
        floor
        + (0.4, 0.8, 0.0, 0.2, 1.0)[int(activation)]
        + 0.5 * (math.log10(rate) - best_rate) ** 2
        + 4 * (dropout - 0.2) ** 2
        + 0.1 * (layers - 3) ** 2
        + 0.1 * (math.log2(width) - 7) ** 2
    )


PROBLEMS = {
    "Branin": Problem([Parameter("uniform", -5, 10), Parameter("uniform", 0, 15)], branin),
    "Hartmann-6": Problem([Parameter("uniform", 0, 1)] * 6, hartmann6),
    "mixed": Problem(
        [
            Parameter("log_uniform", 1e-6, 1),
            Parameter("uniform", 0, 0.8),
            Parameter("int", 1, 8),
            Parameter("log_int", 8, 1024),
            Parameter("choice", 0, 2),
            Parameter("choice", 0, 4),
        ],
        mixed,
    ),
}
