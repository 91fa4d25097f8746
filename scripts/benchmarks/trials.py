"""What a trial costs: W4 beside Ray Tune, and a long study beside a short one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from .peers import TUNE, Peer
from .processes import BenchError, Command, scratch_folder, timed
from .report import Report, Target
from .rollq import Rollq
from .speed import OTHER_LOAD, other_load
from .workloads import STUDY_FILE, read_study

AGAINST_TUNE = Target(">=", 10)
SHORT_STUDY = 1_000
LONG_STUDY = 10_000
LONG_OVER_SHORT = Target("<=", 12)


@dataclass(frozen=True)
class StudyTime:
    # Of the trials alone, and of the command with the start and stop of its services.
    seconds: float
    command_seconds: float


def tune_with_rollq(rollq: Rollq, trials: int, where: Command = ("--local",)) -> StudyTime:
    command: Command = [rollq.programs / "rollq", "tune", STUDY_FILE, *where, "--json"]
    output, seconds = timed([*command, "--out", "run", "--set", f"study.trials={trials}"])
    result = json.loads(output)
    echoed = sum(trial["value"] == trial["params"]["x"] for trial in result["trials"])
    if echoed != trials:
        raise BenchError(f"only {echoed} of {trials} trials reported the number they were given")
    return StudyTime(result["seconds"], seconds)


def tune_with_ray() -> StudyTime:
    with scratch_folder() as folder:
        _, seconds = TUNE.run(folder, folder / "seconds")
        return StudyTime(float((folder / "seconds").read_text()), seconds)


def measure_w4(rollq: Rollq, peers: Sequence[Peer], runs: int, report: Report) -> None:
    trials = read_study()["study"]["trials"]
    report.section("W4", f"{trials} trials of a program that prints one number, two at a time")

    def rate(name: str, times: Sequence[StudyTime]) -> float:
        report.median(f"{name}, cold command", [each.command_seconds for each in times], "s")
        return report.median(name, [trials / each.seconds for each in times], "trials/s")

    with report.attempt("trials"):
        ours = rate("rollq", [tune_with_rollq(rollq, trials) for _ in range(runs)])
        with rollq.own_broker() as profile:
            shared = [tune_with_rollq(rollq, trials, ("--profile", profile)) for _ in range(runs)]
        rate("rollq through `rollq broker`, which syncs each write", shared)
        if TUNE not in peers:
            report.line(f"speed against {TUNE.name}", "-", "", "target not checked")
            return
        report.judge("processor busy with other work", other_load(), "%", OTHER_LOAD)
        theirs = rate(TUNE.name, [tune_with_ray() for _ in range(runs)])
        report.judge(f"speed against {TUNE.name}", ours / theirs, "x", AGAINST_TUNE)


def measure_long_study(rollq: Rollq, runs: int, report: Report) -> None:
    report.section("Long study", "W4 with more trials, from a cold command")

    def seconds(trials: int) -> float:
        times = [tune_with_rollq(rollq, trials).command_seconds for _ in range(runs)]
        return report.median(f"{trials:,} trials", times, "s")

    with report.attempt("rollq"):
        short = seconds(SHORT_STUDY)
        report.judge("the long over the short", seconds(LONG_STUDY) / short, "x", LONG_OVER_SHORT)
