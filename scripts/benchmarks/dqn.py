"""The throughput of DQN beside Stable-Baselines3's, with the same network and gradient steps."""

from collections.abc import Sequence
from dataclasses import replace

from .peers import SB3, Peer
from .processes import scratch_folder, timed
from .report import Report, Target
from .rollq import Rollq, read_training
from .speed import OTHER_LOAD, other_load

TIMES_AS_FAST = Target(">=", 3)


def our_rate(rollq: Rollq, seed: int) -> float:
    output, _ = timed(rollq.train_command("dqn", None, f"seed={seed}"))
    return read_training(output).steps_per_second


def their_rate(seed: int) -> float:
    with scratch_folder() as folder:
        output, _ = replace(SB3, key="sb3_dqn").run(folder, str(seed))
    return float(output)


def measure_dqn(rollq: Rollq, peers: Sequence[Peer], runs: int, report: Report) -> None:
    report.section("DQN", "throughput on CartPole-v1")
    seeds = range(1, runs + 1)
    label = f"speed against {SB3.name}"
    with report.attempt(label):
        ours = report.median("rollq", [our_rate(rollq, seed) for seed in seeds], "steps/s")
        if SB3 not in peers:
            report.line(label, "-", "", "target not checked")
            return
        report.judge("processor busy with other work", other_load(), "%", OTHER_LOAD)
        theirs = report.median(SB3.name, [their_rate(seed) for seed in seeds], "steps/s")
        report.judge(label, ours / theirs, "x", TIMES_AS_FAST)
