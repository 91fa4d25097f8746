"""Trains a job through a broker as a user would, and checks that it ran where it was meant to."""

import json
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from .host import BUNDLE, Host
from .programs import require

Settings = Mapping[str, object]

W1, W5, W7, WIDE = (BUNDLE / f"configs/bench/{name}.toml" for name in ("w1", "w5", "w7", "wide"))
PONG = BUNDLE / "examples/pong/cpu.toml"

TINY_PPO: Settings = {
    "rollout.envs": 2,
    "rollout.steps": 8,
    "rollout.lanes": 1,
    "train.minibatch": 8,
    "train.epochs": 1,
    "stop.updates": 3,
}
TINY_W7: Settings = {"rollout.steps": 2, "train.learning_starts": 8, "stop.updates": 4}


class OnGpu(Enum):
    """The value lists the phases that must take device-seconds."""

    NOTHING = ()
    LEARNER = ("learning",)
    ALL = ("learning", "inference")


@dataclass(frozen=True)
class Run:
    summary: Any
    metrics: list[Any]
    folder: Path
    started: float

    @property
    def seconds_to_first_update(self) -> float:
        return float(self.metrics[0]["time"] - self.started)

    @property
    def steady_rate(self) -> float:
        """Steps a second after the first quarter of the updates, in which graphs are recorded."""
        require(len(self.metrics) > 1, "a rate needs two updates, and the job made one")
        first, last = self.metrics[(len(self.metrics) - 1) // 4], self.metrics[-1]
        return float((last["steps"] - first["steps"]) / (last["time"] - first["time"]))

    def require_return(self, least: float) -> None:
        reached = self.summary["return_mean"]
        require(reached is not None and reached >= least, f"it reached {reached}, and not {least}")


def for_seconds(seconds: int) -> Settings:
    """They include the wait for the first batch, and so the start of CUDA in a worker."""
    return {"stop.steps": "none", "stop.time": f"{seconds}s"}


def set_flags(settings: Settings) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def placement(host: Host, on_gpu: OnGpu) -> Settings:
    """States no share of the GPU, since the defaults must do."""
    if on_gpu is OnGpu.NOTHING:
        return {}
    if not host.on_gpu:
        return {"train.backend": "torch"}
    return {"train.device": "cuda"} | (
        {"rollout.resource_class": "gpu"} if on_gpu is OnGpu.ALL else {}
    )


def stand_in(host: Host, on_gpu: OnGpu) -> dict[str, str]:
    """The variables with which a CPU goes through a GPU's motions."""
    if host.on_gpu or on_gpu is OnGpu.NOTHING:
        return {}
    return {"ROLLQ_GRAPHS": "1"} | ({"ROLLQ_HALVES": "1"} if on_gpu is OnGpu.ALL else {})


def require_placement(host: Host, summary: Any, on_gpu: OnGpu) -> None:
    for phase in OnGpu.ALL.value:
        seconds = summary["device_seconds"][phase]
        expected = host.on_gpu and phase in on_gpu.value
        where = "a GPU" if expected else "a CPU"
        require((seconds > 0) == expected, f"{phase} on {where} took {seconds} device-seconds")


def read_lines(file: Path) -> list[Any]:
    return [json.loads(line) for line in file.read_text().splitlines()]


def train(
    host: Host,
    label: str,
    job: Path,
    on_gpu: OnGpu,
    settings: Settings,
    *,
    flags: Sequence[object] = ("--local",),
    variables: Mapping[str, str] | None = None,
    has_device_seconds: bool = True,
) -> Run:
    """Keeps the job's summary in the results, under `label`."""
    out = Path(tempfile.mkdtemp(dir=host.folder))
    overrides = set_flags({**placement(host, on_gpu), **settings})
    started = time.time()
    said = host.run(
        *("rollq", "train", job, "--json", "--out", out, *flags, *overrides),
        variables=stand_in(host, on_gpu) | dict(variables or {}),
    )
    run = Run(json.loads(said), read_lines(out / "metrics.jsonl"), out, started)
    first_update = {"seconds_to_first_update": run.seconds_to_first_update}
    host.results.detail(label, run.summary | first_update)
    if has_device_seconds:
        require_placement(host, run.summary, on_gpu)
    return run
