"""Tracebacks read as lines, users' text passes for nothing else, and health is quiet."""

import re

import pytest
from cluster import SLEEP, sets

BROKEN = r"""
def make():
	raise ValueError("no map\x1b[2J\r\n12:00:00 forged\nrollq: forged")
"""
JOB = 'algorithm = "ppo"\nenv.gymnasium = "env.py:make"\nstop.updates = 1'
STUDY = 'study.trials = 1\ntrial.job = "job.toml"'


def check_reads_as_lines(text):
    assert re.search(
        r"^ +Traceback .*\n +File .*env.py.*\n +raise .*\n +ValueError: no", text, re.M
    )
    assert not re.search(r"\\x0[9ad]|\x1b|^(12:00:00|rollq:) forged", text, re.M), text


def test_a_traceback_is_printed_as_lines_that_cannot_pass_for_messages(cluster):
    cluster.job(BROKEN, "env.py")
    cluster.job(JOB)
    check_reads_as_lines(cluster.rollq("check", "job.toml", status=1).stderr)
    cluster.broker()
    services = cluster.learner(), cluster.worker("--exec", "always")
    train = cluster.rollq("train", "job.toml", status=1)
    tune = cluster.rollq("tune", cluster.job(STUDY, "study.toml"), "--out", "out", status=1)
    for done in (train, tune):
        check_reads_as_lines(done.stderr)
        check_reads_as_lines(done.stdout)
        job = re.search(r"(job|study)-\w+", done.stderr)[0]
        check_reads_as_lines(cluster.rollq("logs", job).stdout)
        check_reads_as_lines(cluster.rollq("status", job).stdout)
    check_reads_as_lines(services[0].stderr)
    for table in (cluster.rollq("status").stdout, (cluster.folder / "out/results.csv").read_text()):
        assert "\\x0a" not in table and len(table.splitlines()) in (2, 3)


@pytest.mark.parametrize(
    ("key", "offer"),
    [("kl_coeff", None), ("use_sde", None), ("epcohs", "epochs"), ("norm", "normalize_rewards")],
)
def test_a_key_is_offered_only_if_it_is_near(cluster, key, offer):
    error = cluster.ask("check", cluster.job(), "--set", f"train.{key}=1", status=2)["error"]
    assert re.findall(r"did you mean '(\w+)'", error) == ([offer] if offer else [])
    assert "choices are: lr, critic_lr" in error


def test_a_healthy_run_with_long_tasks_says_what_it_works_on_and_never_waits(cluster):
    cluster.env["ROLLQ_LEASE"] = "4s"
    slow = sets(env__params__step_ms=300, rollout__lanes=1, rollout__envs=1, stop__updates=1)
    said = cluster.rollq("train", cluster.job(SLEEP), *slow, *sets(rollout__lag=0)).stderr
    assert "working: one rollout" in said
    assert "waiting" not in said


def test_a_healthy_study_never_waits(cluster):
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.job(SLEEP.replace("step_ms = 2", "step_ms = 130"))
    short = sets(trial__set="{ stop.updates = 1, rollout = { envs = 1, lanes = 1, lag = 0 } }")
    tune = ("tune", cluster.job(STUDY, "study.toml"), *sets(study__trials=2), *short)
    # One trial's rollout is in line behind the other's.
    said = cluster.rollq(*tune, "--workers", 1).stderr
    assert "waiting" not in said
