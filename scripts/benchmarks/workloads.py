"""What each system is asked to do, and what it answers. The peers' environment imports this too."""

import tomllib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
STUDY_FILE = Path(__file__).resolve().with_name("w4.toml")

# Solving means that the mean return over this many episodes reaches the job's `return_mean`.
EPISODE_WINDOW = 100


@dataclass(frozen=True)
class Ppo:
    """The settings of a job in configs/bench, for a peer to train with."""

    env: str
    hidden: list[int]
    activation: str
    envs: int
    steps: int
    lr: float
    gamma: float
    gae_lambda: float
    clip: float
    epochs: int
    minibatch: int
    stop_steps: int
    stop_return: float | None
    pixels: bool

    @property
    def batch(self) -> int:
        return self.envs * self.steps


@dataclass(frozen=True)
class Training:
    """One run, as the system that made it counts: start-up is not in `seconds`."""

    steps: int
    seconds: float
    steps_per_second: float
    return_mean: float | None


def cartpole_operations(job: Ppo) -> int:
    """For one step: a forward pass of actor and critic, and three times that in each epoch."""
    layers = [(4, *job.hidden, outputs) for outputs in (2, 1)]
    forward = sum(2 * a * b for widths in layers for a, b in pairwise(widths))
    return forward * (1 + 3 * job.epochs)


def job_file(workload: str) -> Path:
    return ROOT / "configs" / "bench" / f"{workload}.toml"


def read_study() -> dict[str, Any]:
    return tomllib.loads(STUDY_FILE.read_text())


def read_job(workload: str) -> Ppo:
    job = tomllib.loads(job_file(workload).read_text())
    train = job["train"]
    return Ppo(
        env=job["env"].get("id") or job["env"]["gymnasium"],
        hidden=job["model"]["hidden"],
        activation=job["model"]["activation"],
        envs=job["rollout"]["envs"],
        steps=job["rollout"]["steps"],
        lr=train["lr"],
        gamma=train["gamma"],
        gae_lambda=train["gae_lambda"],
        clip=train["clip"],
        epochs=train["epochs"],
        minibatch=train["minibatch"],
        stop_steps=job["stop"]["steps"],
        stop_return=job["stop"].get("return_mean"),
        pixels="convolutions" in job["model"],
    )
