"""What scripts/gpu-check does with hangs, failures and targets, on made-up parts."""

import os
import signal
import time
from pathlib import Path

import pytest
from gpu.memory_use import Peaks
from gpu.plan import COMPILE, RUNS, Part
from gpu.programs import Failure
from gpu.results import Results
from gpu.runner import run_parts
from gpu.training import Run


def check(folder, *parts, judges_targets=True):
    results = Results(folder, "results", judges_targets)
    status = run_parts(parts, on_gpu=True, python="python3", results=results)
    return status, results.read(), results.log_file.read_text()


def measuring(value):
    return Part("measures", 20, lambda host: host.results.figure("speed", value, "x", target=3))


@pytest.mark.parametrize("run", RUNS.values())
def test_a_run_compiles_and_ends_within_nine_minutes(run):
    assert run[0] == COMPILE
    assert sum(part.seconds for part in run) < 9 * 60


def test_a_hang_leaves_no_process_and_loses_nothing_else(tmp_path):
    def hang(host):
        host.results.figure("before the hang", 1, "")
        # This one has left the part's process group, and its parent has ended.
        orphan = f"setsid sleep 60 & echo $! > {tmp_path}/orphan"
        host.run("sh", "-c", f"({orphan}); echo last words; sleep 60")

    started = time.monotonic()
    status, found, log = check(tmp_path, Part("hangs", 4, hang), measuring(4))
    assert time.monotonic() - started < 20
    assert status == 1
    assert [failure["what"] for failure in found["failures"]] == ["hangs: the time limit"]
    assert found["parts"]["hangs"]["figures"]["before the hang"]["value"] == 1
    assert found["parts"]["measures"]["figures"]["speed"]["met"]
    assert "] last words\n" in log
    assert not Path("/proc", (tmp_path / "orphan").read_text().strip()).exists()


def test_each_kind_of_failure_is_recorded_with_its_reason(tmp_path):
    status, found, _ = check(
        tmp_path,
        Part("program", 20, lambda host: host.run("sh", "-c", "echo no room >&2; exit 7")),
        Part("exception", 20, lambda host: {}["missing"]),
        Part("crash", 20, lambda host: os.kill(os.getpid(), signal.SIGKILL)),
        measuring(2),
    )
    program, exception, crash = (failure["reason"] for failure in found["failures"])
    assert program == "sh ended with status 7:\nno room"
    assert "KeyError: 'missing'" in exception
    assert "status -9" in crash
    assert (status, found["missed"]) == (1, ["measures: speed"])


@pytest.mark.parametrize(
    ("value", "judges", "expected"), [(3, True, 0), (2, True, 3), (2, False, 0)]
)
def test_a_missed_target_is_no_failure(tmp_path, value, judges, expected):
    status, found, _ = check(tmp_path, measuring(value), judges_targets=judges)
    assert (status, found["failures"], found["finished"]) == (expected, [], True)
    assert bool(found["missed"]) == (expected == 3)


def test_a_part_borrows_unused_time_up_to_its_own_limit(tmp_path):
    quick = [Part(f"quick-{seconds}", seconds, lambda host: None) for seconds in (100, 20)]
    _, found, _ = check(tmp_path, *quick)
    assert [part["limit"] for part in found["parts"].values()] == [100, 40]


def test_a_rate_leaves_out_the_start(tmp_path):
    rows = [{"time": at, "steps": 100 * update} for update, at in enumerate((7, 17, 18, 19, 20))]
    run = Run({}, rows, tmp_path, started=2)
    assert (run.seconds_to_first_update, run.steady_rate) == (5, 100)
    with pytest.raises(Failure, match="two updates"):
        _ = Run({}, rows[:1], tmp_path, started=2).steady_rate


def test_gpu_memory_is_the_peak_of_what_the_driver_knows(tmp_path, monkeypatch):
    driver = tmp_path / "nvidia-smi"
    driver.write_text('#!/bin/sh\ncase $1 in *apps*) printf "$APPS" ;; *) echo "$USED" ;; esac\n')
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    peaks = Peaks()
    for apps, used in (("11, 700\n12, [N/A]\n", "1300"), ("11, 600\n13, 500\n", "1200")):
        monkeypatch.setenv("APPS", apps)
        monkeypatch.setenv("USED", used)
        peaks.sample_gpu(used_before=100)
    assert (peaks.gpu, peaks.gpu_in_all) == ({11: 700, 13: 500}, 1200)
