"""What it costs to run a user's PyTorch module in a child process, beside plain PyTorch."""

import json
import sys
from statistics import median
from typing import Any

from .processes import Command, timed
from .report import Report, Target
from .rollq import Rollq
from .speed import OTHER_LOAD, other_load
from .workloads import ROOT

TIMES_AS_LONG = Target("<=", 1.15)
ADDED_MICROSECONDS = Target("<=", 30)
NET = ROOT / "scripts/benchmarks/module_net.py"
JOB = """
algorithm = "ppo"
env = {{ id = "CartPole-v1" }}
model = {{ module = {module}, params = {{ {params} }} }}
rollout = {{ envs = {envs}, steps = {steps} }}
train = {{ lr = 1e-4, entropy = 0.01, epochs = 4, minibatch = {minibatch}, precision = "float32" }}
stop = {{ updates = 1 }}
"""


def workload(network: dict[str, Any], updates: int, **batch: int) -> dict[str, Any]:
    """As update_bench and plain_update.py take it."""
    params = ", ".join(f"{name} = {value}" for name, value in network.items())
    job = JOB.format(module=json.dumps(f"{NET}:Net"), params=params, **batch)
    return network | {"job": job, "device": "cpu", "ahead": False, "updates": updates}


SMALL = {"observation": [4], "stack": 1, "actions": 2, "width": 64}
UPDATES = {
    "2x64": workload(SMALL, 20, envs=16, steps=128, minibatch=256),
    "2x512": workload(SMALL | {"width": 512}, 6, envs=16, steps=128, minibatch=512),
    "Atari CNN": workload(
        {"observation": [1, 84, 84], "stack": 4, "actions": 6}, 4, envs=4, steps=64, minibatch=128
    ),
}
ACTING = UPDATES["2x64"] | {"updates": 0, "act_rows": 8, "act_calls": 30_000}


def answer(command: Command, work: dict[str, Any]) -> Any:
    variables = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT / "scripts")}
    return json.loads(timed([*command, json.dumps(work)], variables)[0])


def update_milliseconds(command: Command, work: dict[str, Any]) -> float:
    """The first update warms up."""
    return float(1e3 * median(answer(command, work)["seconds"][1:]))


def compare_updates(
    rollq: Rollq, name: str, work: dict[str, Any], runs: int, report: Report
) -> None:
    commands: list[Command] = [
        [rollq.programs / "update_bench"],
        [sys.executable, ROOT / "scripts/gpu/plain_update.py"],
    ]
    with report.attempt(name):
        pairs = [[update_milliseconds(one, work) for one in commands] for _ in range(runs)]
        ours = report.median(f"{name}: update in rollq", [pair[0] for pair in pairs], "ms")
        plain = report.median(f"{name}: in plain PyTorch", [pair[1] for pair in pairs], "ms")
        report.judge(f"{name}: time against plain PyTorch", ours / plain, "x", TIMES_AS_LONG)


def compare_acting(rollq: Rollq, work: dict[str, Any], runs: int, report: Report) -> None:
    with report.attempt("acting"):
        calls, passes = [], []
        for _ in range(runs):
            calls.append(1e6 * answer([rollq.programs / "update_bench"], work)["act_seconds"])
            passes.append(1e6 * answer([sys.executable, "-m", "benchmarks.module_net"], work))
        call = report.median(f"a call to act on {work['act_rows']} rows", calls, "µs")
        forward = report.median("the module's forward pass", passes, "µs")
        report.judge("processor time beyond that", call - forward, "µs", ADDED_MICROSECONDS)


def measure_modules(rollq: Rollq, runs: int, report: Report) -> None:
    report.section("Modules", "PPO with a PyTorch module, on one thread")
    report.judge("processor busy with other work", other_load(), "%", OTHER_LOAD)
    for name, work in UPDATES.items():
        compare_updates(rollq, name, work, runs, report)
    compare_acting(rollq, ACTING, runs, report)
