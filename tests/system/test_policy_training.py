"""Policies with keys of [train] of their own."""

import tomllib

import pytest
from cluster import rows, sets

ONE = """
algorithm = "ppo"
env.id = "CartPole-v1"
rollout = { envs = 8, steps = 32, lanes = 1 }
stop.updates = 4
"""

KEYS = """
lr = { start = 0.01, end = 0, stretch = true }
gamma = 0.9
epochs = 3
clip = 0.1
"""

TWO = f"""{ONE}
agents."*" = ["bold", "plain"]
[train]
lr = 0.002
critic_lr = 0.003
[policies.plain]
[policies.bold.train]
lr = 0.02
critic_lr = "none"
gamma = 0.9
"""


def test_they_train_a_policy_as_the_same_keys_of_the_job_would(cluster):
    def weights(tables):
        return cluster.ask("train", cluster.job(ONE + tables), "--workers", 1)["weights_hash"]

    own = weights(f"[train]\nlr = 0.5\nepochs = 1\n[policies.default.train]{KEYS}")
    assert own == weights(f"[policies.default]\n[train]{KEYS}")
    assert own != weights("[policies.default]")


def test_the_others_follow_the_job_and_a_resume_keeps_the_usual_rules(cluster):
    def resume(status=0, **changes):
        flags = sets(stop__updates=6, **changes)
        return cluster.ask("train", "run", "--resume", "--workers", 1, *flags, status=status)

    def rates():
        last = rows(cluster.folder / "run")[-1]
        return last["bold/lr"], last["plain/lr"]

    cluster.ask("train", cluster.job(TWO), "--workers", 1, "--out", "run")
    assert rates() == pytest.approx((0.02, 0.002))
    stored = tomllib.loads((cluster.folder / "run/job.toml").read_text())["policies"]
    assert stored["bold"]["train"] == {"lr": 0.02, "critic_lr": "none", "gamma": 0.9}
    assert stored["plain"]["train"] is True

    for change, complaint in {
        "policies.bold.train.gamma=0.8": "policies.bold.train.gamma was 0.9 and is now 0.8",
        "policies.bold.train=true": "policies.bold.train.gamma was 0.9 and is now 0.99",
        "policies.plain.train.gamma=0.8": "policies.plain.train.gamma was 0.99 and is now 0.8",
        "policies.plain.train=false": "are now [bold, plain (frozen)]",
    }.items():
        key, value = change.split("=")
        assert complaint in resume(status=2, **{key: value})["error"]
    resume(train__lr=0.004, policies__bold__train__epochs=1)
    assert rates() == pytest.approx((0.02, 0.004))


@pytest.mark.long
def test_a_resume_ends_with_the_same_weights_and_the_run_can_collect(cluster):
    job = cluster.job(TWO.replace('"ppo"', '"dqn"').replace("critic_lr", "# "))
    flags = sets(train__learning_starts=100, policies__bold__train__n_step=1)
    whole = cluster.ask("train", job, *flags, "--workers", 1)
    cluster.ask("train", job, *flags, "--out", "run", *sets(stop__updates=2))
    resumed = cluster.ask("train", "run", "--resume", *sets(stop__updates=4))
    assert resumed["weights_hash"] == whole["weights_hash"]
    assert cluster.ask("collect", "run", "--episodes", 4, "--out", "log.json")["episodes"] == 4


@pytest.mark.long
def test_a_study_tunes_them(cluster):
    cluster.job(TWO)
    study = """
        study = { search = "grid", metric = "bold/lr", mode = "max" }
        trial.job = "job.toml"
        space = { "policies.bold.train.lr" = { choice = [0.25, 0.5] } }
    """
    cluster.ask("tune", cluster.job(study, "study.toml"), "--out", "study")
    best = tomllib.loads((cluster.folder / "study/best.toml").read_text())
    assert best["policies"]["bold"]["train"] == {"lr": 0.5, "critic_lr": "none", "gamma": 0.9}
    assert best["train"]["lr"] == 0.002


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["lr=-1"], "policies.bold.train.lr takes a number from 0"),
        (["lrr=1"], "did you mean 'lr'"),
        (["lr.end=0"], "Add --set policies.bold.train.lr.steps=N"),
        (["tau=0.1"], 'policies.bold.train.tau is only for algorithm "sac"'),
        (["device=cuda"], "policies.bold.train.device cannot differ between policies"),
        (["loss=loss.py"], "policies.bold.train.loss cannot differ between policies"),
        (["lr=1", "algorithm=a3c"], "gamma cannot differ between policies, since workers"),
        (["max_trace=5", "algorithm=impala"], "for the policy 'bold': V-trace may not converge"),
        (["lr=1", "policies.plain.train=false", "policies.plain.train.lr=1"], "does not train"),
    ],
)
def test_they_are_checked_as_the_jobs_are(cluster, settings, complaint):
    first, *others = settings
    flags = [word for one in (f"policies.bold.train.{first}", *others) for word in ("--set", one)]
    assert complaint in cluster.rollq("check", cluster.job(TWO), *flags, status=2).stderr
