"""The parts of the two runs, in order, with their time limits."""

from collections.abc import Callable
from dataclasses import dataclass

from . import cores, correctness, examples, preparation, speed, startup, updates
from .host import Host


@dataclass(frozen=True)
class Part:
    name: str
    seconds: float
    run: Callable[[Host], None]


# Each run may be on a machine that has nothing of the other.
COMPILE = Part("compile", 110, preparation.compile_module)
MACHINE = Part("machine", 15, preparation.describe_machine)

RUNS = {
    1: (
        COMPILE,
        MACHINE,
        Part("tests", 55, correctness.run_tests),
        Part("short-jobs", 30, correctness.run_short_jobs),
        Part("lstm", 40, correctness.train_lstms),
        Part("w5", 60, speed.time_w5),
        Part("w7", 45, speed.time_w7),
        Part("cartpole", 30, speed.time_cartpole),
        Part("custom-loss", 35, examples.train_custom_loss),
        Part("card-game", 40, examples.train_card_game),
        Part("offline-tuning", 50, examples.tune_offline),
        Part("tune-binary", 15, examples.tune_binary),
    ),
    2: (
        COMPILE,
        MACHINE,
        Part("cpu-against-gpu", 50, examples.compare_cpu_and_gpu),
        Part("pong", 110, speed.learn_pong),
        Part("startup", 45, startup.measure_startup),
        Part("cores-w1", 25, cores.scale_w1),
        Part("cores-wide", 50, cores.scale_wide),
        Part("cores-w7", 35, cores.scale_w7),
        Part("updates", 85, updates.time_updates),
    ),
}
PARTS = {part.name: part for run in RUNS.values() for part in run}
