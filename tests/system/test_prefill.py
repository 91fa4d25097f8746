"""train.prefill: an online job whose replay starts with logs."""

import random
import shutil

import pytest
from cluster import rows, sets
from test_offline import write_log

JOB = """
algorithm = "td3"
env = { id = "Pendulum-v1" }
data = { columns = { reward = "rewards" }, actions_normalized = false }
model = { hidden = [8], observation_filter = "mean_std" }
rollout = { envs = 2, steps = 10 }
train = { prefill = "logs", learning_starts = 630, minibatch = 16, n_step = 3, replay_rows = 700 }
stop = { updates = 12 }
"""


@pytest.fixture
def job(cluster):
    draw = random.Random(1)
    (cluster.folder / "logs").mkdir()
    write_log(
        cluster.folder / "logs/a.json", "Pendulum-v1", 3, lambda _: ([draw.uniform(-2, 2)], {})
    )
    return cluster.job(JOB)


def test_the_logs_count_towards_learning_starts_and_a_resume_does_not_need_them(cluster, job):
    cluster.services()
    whole = cluster.ask("train", job, "--out", "whole")
    metrics = rows(cluster.folder / "whole")
    # Each of three episodes has 200 steps and a final observation.
    assert [row["replay_rows"] for row in metrics[:2]] == [623, 643]
    assert [row["gradient_steps"] for row in metrics[:3]] == [0, 10, 30]
    # The oldest logged episode has made room.
    assert metrics[4]["replay_rows"] == 502

    cluster.rollq("train", job, "--out", "halves", *sets(stop__updates=3))
    shutil.rmtree(cluster.folder / "logs")
    resumed = cluster.ask("train", "halves", "--resume", *sets(stop__updates=12))
    assert resumed["weights_hash"] == whole["weights_hash"]


@pytest.mark.long
def test_a_studys_trials_share_the_logs(cluster, job):
    study = f"""
        study = {{ metric = "replay_rows", search = "grid" }}
        space.algorithm = {{ choice = ["sac", "td3"] }}
        trial = {{ job = "{job}", set = {{ stop.updates = 1 }} }}
    """
    done = cluster.ask("tune", cluster.job(study, "study.toml"), "--out", "study")
    assert [trial["value"] for trial in done["trials"]] == [623, 623]


def test_dqn_starts_with_what_another_run_recorded(cluster):
    dqn = """
        algorithm = "dqn"
        env = { id = "CartPole-v1" }
        model = { hidden = [8] }
        train = { learning_starts = 512, replay_ratio = 0.125 }
        stop = { updates = 2 }
    """
    cluster.services()
    cluster.rollq("train", cluster.job(dqn), "--out", "first", *sets(rollout__record="kept"))
    cluster.rollq("train", "job.toml", "--out", "second", *sets(train__prefill="kept"))
    assert [row["gradient_steps"] for row in rows(cluster.folder / "first")] == [0, 0]
    assert [row["gradient_steps"] for row in rows(cluster.folder / "second")] == [32, 64]


def test_logs_that_cannot_fill_the_replay_are_refused_before_the_job_starts(cluster, job):
    (cluster.folder / "ppo.toml").write_text(
        'algorithm = "ppo"\nenv.id = "Pendulum-v1"\ntrain.prefill = "logs"\nstop.updates = 1\n'
    )
    assert 'algorithm "ppo" has none' in cluster.ask("check", "ppo.toml", status=2)["error"]
    for words, change in {
        "take 603 rows of replay, and train.replay_rows is 602": sets(train__replay_rows=602),
        "train.prefill: no file or folder matches": sets(train__prefill="elsewhere"),
        "where a Box(2) is expected": sets(env__id="MountainCarContinuous-v0"),
        "normalising wrapper": sets(data__observations_normalized="true"),
        "data.train is missing": sets(data__test="logs"),
    }.items():
        assert words in cluster.ask("check", job, *change, status=2)["error"]
