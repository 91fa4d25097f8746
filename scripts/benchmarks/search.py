"""How well TPE searches, beside Optuna's default sampler and random search."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median

from .peers import OPTUNA, Peer
from .problems import PROBLEMS, SEEDS, TRIALS, Problem
from .processes import BenchError, scratch_folder
from .report import Report, Target
from .rollq import Rollq

# Of two equally good searches, one wins 50% of the pairs. With 20 seeds each, the standard error of
# that is 9.2 points (the Mann-Whitney test), and this allows two.
AS_GOOD = Target(">=", 31.5)
CLEARLY_BETTER = Target(">=", 80)


def least_regret(tool: Path, search: str, problem: Problem, seed: int) -> float:
    request = {"search": search, "seed": seed, "space": [asdict(each) for each in problem.space]}
    regrets = []
    try:
        with subprocess.Popen(
            [tool], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as asked:
            assert asked.stdout
            print(json.dumps(request), file=asked.stdin, flush=True)
            for _ in range(TRIALS):
                regrets.append(problem.regret(json.loads(asked.stdout.readline())))
                print(regrets[-1], file=asked.stdin, flush=True)
            asked.communicate()
    except (OSError, ValueError) as error:
        raise BenchError(f"{tool} gave no point: {error}") from None
    return min(regrets)


def pairs_won(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """In per cent, of all pairs of one seed from each. A tie is half a win."""
    wins = sum((own < other) + (own == other) / 2 for own in ours for other in theirs)
    return 100 * wins / (len(ours) * len(theirs))


def show(report: Report, label: str, regrets: Sequence[float]) -> Sequence[float]:
    spread = f"median of {len(regrets)}, {min(regrets):.2g} to {max(regrets):.2g}"
    report.line(label, f"{median(regrets):.3g}", "", spread)
    return regrets


def compare_on(name: str, tool: Path, peers: Sequence[Peer], report: Report) -> None:
    def regrets_of(search: str) -> list[float]:
        return [least_regret(tool, search, PROBLEMS[name], seed) for seed in range(SEEDS)]

    tpe = show(report, f"{name}, TPE", regrets_of("tpe"))
    random = show(report, f"{name}, random search", regrets_of("random"))
    report.judge(f"{name}, pairs won against random", pairs_won(tpe, random), "%", CLEARLY_BETTER)
    label = f"{name}, pairs won against Optuna"
    if OPTUNA not in peers:
        report.line(label, "-", "", "target not checked")
        return
    with scratch_folder() as folder:
        optuna = show(report, f"{name}, Optuna", json.loads(OPTUNA.run(folder, name)[0]))
    report.judge(label, pairs_won(tpe, optuna), "%", AS_GOOD)


def measure_search(rollq: Rollq, peers: Sequence[Peer], report: Report) -> None:
    report.section("Search", f"how far the best of {TRIALS} trials is above the least value")
    for name in PROBLEMS:
        with report.attempt(name):
            compare_on(name, rollq.programs / "ask_search", peers, report)
