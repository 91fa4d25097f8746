"""The throughput of DQN and SAC beside their peers', with the same networks and gradient steps."""

from collections.abc import Sequence
from dataclasses import replace

from .peers import SB3, SBX, Peer
from .processes import scratch_folder, timed
from .report import Report, Target
from .rollq import Rollq, read_training
from .speed import OTHER_LOAD, other_load

DQN_TIMES_AS_FAST = Target(">=", 3)
SAC_TIMES_AS_FAST = Target(">=", 2.2)
DEFAULTS_OF_W7 = Target(">=", 50)


def our_rate(rollq: Rollq, workload: str, seed: int) -> float:
    output, _ = timed(rollq.train_command(workload, None, f"seed={seed}"))
    return read_training(output).steps_per_second


def their_rate(program: str, *arguments: str) -> float:
    with scratch_folder() as folder:
        output, _ = replace(SB3, key=program).run(folder, *arguments)
    return float(output)


def measure_dqn(rollq: Rollq, peers: Sequence[Peer], runs: int, report: Report) -> None:
    report.section("DQN", "throughput on CartPole-v1")
    seeds = range(1, runs + 1)
    label = f"speed against {SB3.name}"
    with report.attempt(label):
        ours = report.median("rollq", [our_rate(rollq, "dqn", seed) for seed in seeds], "steps/s")
        if SB3 not in peers:
            report.line(label, "-", "", "target not checked")
            return
        report.judge("processor busy with other work", other_load(), "%", OTHER_LOAD)
        rates = [their_rate("sb3_dqn", str(seed)) for seed in seeds]
        report.judge(
            label, ours / report.median(SB3.name, rates, "steps/s"), "x", DQN_TIMES_AS_FAST
        )


def measure_w7(rollq: Rollq, peers: Sequence[Peer], runs: int, report: Report) -> None:
    report.section("W7", "SAC on HalfCheetah-v5")
    seeds = range(1, runs + 1)
    label = f"speed against {SBX.name}"
    with report.attempt(label):
        ours = report.median("rollq", [our_rate(rollq, "w7", seed) for seed in seeds], "steps/s")
        defaults = our_rate(rollq, "w7-defaults", 1)
        report.judge("SAC's defaults, against that", 100 * defaults / ours, "%", DEFAULTS_OF_W7)
        if SBX not in peers:
            report.line(label, "-", "", "target not checked")
            return
        report.judge("processor busy with other work", other_load(), "%", OTHER_LOAD)
        rates = [their_rate("sac", SBX.key, str(seed)) for seed in seeds]
        report.judge(
            label, ours / report.median(SBX.name, rates, "steps/s"), "x", SAC_TIMES_AS_FAST
        )
        if SB3 in peers:
            report.figure(SB3.name, their_rate("sac", SB3.key, "1"), "steps/s")
