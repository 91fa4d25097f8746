"""scripts/bench judges its figures rightly, and its jobs are the workloads that it names."""

import math
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from benchmarks import memory, peers, problems, processes, search, speed, workloads
from benchmarks.report import Report
from benchmarks.runs import Run, checked_run


def resolved(workload):
    program = Path(os.environ["ROLLQ_BIN"]) / "show_job"
    return tomllib.loads(processes.timed([program.resolve(), workloads.job_file(workload)])[0])


@pytest.mark.parametrize(
    ("workload", "work"),
    [
        ("w1", ("CartPole-v1", "tanh", 64, 128, 2048, 4)),
        ("w3", ("Pendulum-v1", "relu", 4, 1024, 256, 2)),
    ],
)
def test_rollq_and_the_peers_get_the_same_work(workload, work):
    ours, theirs = resolved(workload), workloads.read_job(workload)
    assert work == (
        *(ours["env"]["id"], ours["model"]["activation"]),
        *(ours["rollout"]["envs"], ours["rollout"]["steps"]),
        *(ours["train"]["minibatch"], ours["train"]["epochs"]),
    )
    assert work == (
        *(theirs.env, theirs.activation, theirs.envs),
        *(theirs.steps, theirs.minibatch, theirs.epochs),
    )
    assert ours["model"]["hidden"] == theirs.hidden == [64, 64]
    assert ours["rollout"]["lag"] == 1


def test_a_run_that_did_not_solve_w2_has_no_time():
    assert resolved("w2")["stop"]["return_mean"] == 475
    assert checked_run("w2", workloads.Training(9000, 1, 9000, 475), 2).command_seconds == 2
    for return_mean in (474.9, None, float("nan")):
        with pytest.raises(processes.BenchError, match="the goal is 475"):
            checked_run("w2", workloads.Training(9000, 1, 9000, return_mean), 2)


def test_operations_are_counted_as_the_workloads_state_them():
    assert workloads.cartpole_operations(workloads.read_job("w1")) == pytest.approx(231e3, abs=500)
    wide = workloads.read_job("wide")
    assert (wide.hidden, wide.batch, wide.minibatch) == ([512, 512], 65_536, 2048)


@pytest.mark.parametrize(
    ("workload", "measure", "target"), [("w1", speed.RATE, 15), ("w2", speed.COMMAND_TIME, 15)]
)
@pytest.mark.parametrize(
    ("excess", "load", "misses"),
    [(0, 3, []), (-0.1, 3, ["speed against Stable-Baselines3"]), (0, 60, ["other work"])],
)
def test_the_median_is_judged_against_the_peer(
    workload, measure, target, excess, load, misses, monkeypatch, capsys
):
    def run_at(pace):
        return Run(workloads.Training(1, 1, 100 * pace, 500), command_seconds=30 / pace)

    class FakeRollq:
        def train(self, _workload, seed, _services):
            return run_at([1, 1000, target + excess][seed - 1])

    monkeypatch.setattr(peers.Peer, "train", lambda *_: run_at(1))
    monkeypatch.setattr(speed, "other_load", lambda: load)
    report = Report()
    speed.Speed(FakeRollq(), [peers.SB3, peers.RLLIB], 3, report).compare(workload, measure)
    assert all(miss.endswith(end) for miss, end in zip(report.misses, misses, strict=True))
    assert capsys.readouterr().out.count("MISSED") == len(misses)


def test_each_run_is_compared_with_the_higher_roof_around_it(monkeypatch, capsys):
    gflop_per_step = workloads.cartpole_operations(workloads.read_job("wide")) / 1e9
    cores = len(os.sched_getaffinity(0))
    roofs = iter([400, 100, 200, 50])

    class FakeRollq:
        def train(self, _workload, seed, _services):
            gflops = [0.1 * 400, 0.61 * 200, 0.9 * 200][seed - 1] * cores
            return Run(workloads.Training(1, 1, gflops / gflop_per_step, 500), command_seconds=1)

    monkeypatch.setattr(speed.Speed, "roof", lambda _: next(roofs))
    speed.Speed(FakeRollq(), [], 3, Report()).wide()
    assert re.search(r"share of the roof +61\.00 %", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("megabytes", "misses"),
    [
        ([5, 20] + [30] * 98, 0),
        ([1, 3, 5, 8] * 25, 0),
        ([30 + 0.1 * sample for sample in range(100)], 1),
    ],
)
def test_warming_up_and_sawing_are_flat_and_a_leak_is_not(megabytes, misses):
    report = Report()
    memory.judge_growth(report, "learner", megabytes)
    assert len(report.misses) == misses


@pytest.mark.parametrize(
    ("name", "best"),
    [
        ("Branin", [math.pi, 2.275]),
        ("Hartmann-6", [0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573]),
        ("mixed", [10**-3.5, 0.2, 3, 128, 1, 2]),
    ],
)
def test_a_problem_has_its_known_minimum_and_tpe_comes_nearer_than_random_search(name, best):
    assert problems.PROBLEMS[name].regret(best) == pytest.approx(0, abs=1e-5)
    assert search.pairs_won([1, 2], [2, 3]) == 87.5
    report = Report()
    search.compare_on(name, Path(os.environ["ROLLQ_BIN"]) / "ask_search", [], report)
    assert report.misses == []


def test_a_failed_program_is_a_miss_that_shows_its_words(capsys):
    report = Report()
    with report.attempt("rollq"):
        processes.timed([sys.executable, "-c", "raise SystemExit('no' + ' room')"])
    assert len(report.misses) == 1
    assert "ended with status 1\n    no room" in capsys.readouterr().out


def test_a_program_does_not_outlive_its_block():
    with processes.started([sys.executable, "-c", "import signal; signal.pause()"]) as program:
        assert program.resident_bytes() > 0
    assert program.process.returncode is not None


@pytest.mark.parametrize("option", [("--only", "w1,w9"), ("--peers", "ray"), ("--runs", "0")])
def test_a_bad_option_is_refused_by_name(option):
    command = [sys.executable, "-m", "benchmarks", *option]
    result = subprocess.run(command, cwd=workloads.ROOT / "scripts", capture_output=True, text=True)
    assert result.returncode == 2
    assert f"argument {option[0]}: '{option[1].split(',')[-1]}' is not" in result.stderr
