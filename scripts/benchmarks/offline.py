"""examples/offline-tuning in full, and then each of its trials in the real environment."""

import json
import os
import shutil
from pathlib import Path
from statistics import correlation, median

from .processes import Command, scratch_folder, timed
from .report import Report, Target
from .rollq import Rollq
from .workloads import ROOT

EXAMPLE = ROOT / "examples/offline-tuning"
STUDY_SECONDS = Target("<", 300)
WINNER_OVER_BEST = Target(">=", 0.95)


def played_return(rollq: Rollq, folder: Path) -> float:
    command: Command = [rollq.programs / "rollq", "eval", folder, "--json"]
    return float(json.loads(timed([*command, "--set", "env.id=CartPole-v0"])[0])["return_mean"])


def measure_offline(rollq: Rollq, report: Report) -> None:
    report.section("Offline tuning", "40 trials of offline DQN, scored by estimate.dr")
    with report.attempt("rollq"), scratch_folder() as folder:
        example = shutil.copytree(
            EXAMPLE, folder / "example", ignore=shutil.ignore_patterns("logs", "runs")
        )
        # With no profile of the user's, the script's commands are local runs.
        variables = {
            "PATH": f"{rollq.programs}:{os.environ['PATH']}",
            "XDG_CONFIG_HOME": str(folder),
        }
        report.figure("making the logs", timed([example / "make-logs"], variables)[1], "s")
        command: Command = [rollq.programs / "rollq", "tune", example / "study.toml", "--local"]
        output, seconds = timed([*command, "--json", "--out", folder / "study"])
        report.judge("the study, from a cold command", seconds, "s", STUDY_SECONDS)

        study = json.loads(output)
        trials = [trial for trial in study["trials"] if trial["value"] is not None]
        played = {
            trial["trial"]: played_return(rollq, folder / "study" / trial["folder"])
            for trial in trials
        }
        returns = list(played.values())
        winner = played[study["best"]["trial"]]
        better = sum(value > winner for value in returns)
        report.figure("the winner's estimate.dr", study["best"]["value"], "", "discounted")
        report.figure("the winner's return", winner, "", "100 greedy episodes")
        report.figure("the median trial's", median(returns), "", f"the worst: {min(returns):.1f}")
        ties = f"of {len(returns)}; {returns.count(winner) - 1} others have the same return"
        report.line("the winner's rank", str(better + 1), "", ties)
        estimates = [trial["value"] for trial in trials]
        report.figure("correlation of estimates and returns", correlation(estimates, returns), "")
        report.judge("the winner over the best", winner / max(returns), "x", WINNER_OVER_BEST)
