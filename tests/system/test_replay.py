"""Replay goes with a job: through checkpoints, the broker, a run folder and another learner."""

import json
import re
import shutil
import signal

import pytest
from aftermath import ENDLESS, checkpoint, checkpoints, history, result
from cluster import rows, sets
from nats_client import NatsClient
from programs import eventually
from test_multi_agent import PYTHON, SIGNALS, SIGNALS_JOB

# Replay holds about ten batches.
DQN = """
algorithm = "dqn"
env = { id = "CartPole-v1", params = { max_episode_steps = 15 } }
model = { hidden = [8], observation_filter = "mean_std" }
rollout = { envs = 4, steps = 10, lanes = 2 }
evaluation = { every = 8, episodes = 2 }
checkpoint = { every = 3, keep = 2 }
stop = { updates = 40 }
[train]
replay_rows = 420
learning_starts = 60
minibatch = 16
target_every = 7
priority_exponent = 0.6
epsilon = { start = 1, end = 0.1, steps = 1200 }
"""

SAC = """
algorithm = "sac"
env = { id = "Pendulum-v1" }
model = { hidden = [8] }
rollout = { envs = 4, steps = 10, lanes = 2 }
train = { learning_starts = 60, minibatch = 16 }
"""


def segments(folder):
    return {path.stem for path in folder.glob("replay/*.segment")}


def named(folder, update, among):
    """Those of the hashes that a checkpoint names."""
    content = checkpoint(folder, update).read_bytes()
    return {name for name in among if name.encode() in content}


def blobs(cluster, job):
    with NatsClient(cluster.port) as client:
        info = client.api("STREAM.INFO.rollq_BLOBS", {"subjects_filter": f"rollq.blob.{job}.>"})
    return {subject.split(".")[3] for subject in json.loads(info)["state"].get("subjects", {})}


def test_replay_is_stored_once_and_a_moved_run_goes_on_to_the_same_weights(cluster):
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.services()
    whole, parts, moved = (cluster.folder / name for name in ("whole", "parts", "moved"))
    cluster.rollq("train", cluster.job(DQN), "--out", "whole")
    cluster.rollq("train", "job.toml", "--out", "parts", *sets(stop__updates=20))
    cluster.worker()
    parts.rename(moved)
    earlier = segments(moved)
    cluster.rollq("train", "moved", "--resume", *sets(stop__updates=21))
    assert len(segments(moved) - earlier) == 1

    earlier |= segments(moved)
    job = cluster.ask("train", "moved", "--resume", "--detach", *sets(stop__updates=40))["job"]
    cluster.rollq("wait", job)
    eventually(lambda: not blobs(cluster, job) & earlier, "old segments to leave the broker")
    on_broker = blobs(cluster, job)
    cluster.rollq("fetch", job, "--out", "moved")
    assert checkpoints(moved) == [39, 40]
    known = segments(moved) | earlier | on_broker
    assert segments(moved) == named(moved, 39, known) | named(moved, 40, known)
    assert segments(moved) < on_broker
    assert result(moved)["weights_hash"] == result(whole)["weights_hash"]
    assert history(moved) == history(whole)
    assert 380 <= rows(whole)[-1]["replay_rows"] <= 420

    name = min(named(moved, 40, known))
    file = moved / f"replay/{name}.segment"
    file.write_bytes(file.read_bytes()[::-1])
    resume = ("train", "moved", "--resume", *sets(stop__updates=41))
    assert f"{name}.segment is cut short or damaged" in cluster.rollq(*resume, status=2).stderr
    shutil.rmtree(moved / "replay")
    assert ".segment is missing" in cluster.rollq(*resume, status=2).stderr

    assert cluster.ask("eval", "moved", "--episodes", 2)["episodes"] == 2
    assert b"replay/" not in (moved / "checkpoints/best.ckpt").read_bytes()
    start = sets(model__init_from="moved", stop__updates=1)
    # One batch is too little to learn from.
    fresh = cluster.ask("train", "job.toml", "--out", "fresh", *start)
    assert fresh["weights_hash"] == result(whole)["weights_hash"]


def test_a_learner_that_takes_over_has_the_replay(cluster):
    _, learner, _ = cluster.services()
    env = sets(env__id="Sleep-v0", env__params__step_ms=2)
    train = ("train", cluster.job(DQN), *env)
    run, whole = cluster.folder / "run", cluster.folder / "whole"
    first = cluster.start_rollq(*train, *ENDLESS, "--out", "run")
    eventually(lambda: max(checkpoints(run), default=0) > 12, "a checkpoint of a full replay")
    learner.kill()
    job = json.loads((run / "run.json").read_text())["job"]
    newest = cluster.ask("status", job)["checkpoints"][-1]
    eventually(lambda: newest in checkpoints(run), "the first learner's last checkpoint")
    inherited = named(run, newest, segments(run))
    assert inherited
    cluster.learner("--name", "second")
    assert int(first.says(r"learner second takes over at update (\d+)").group(1)) >= newest
    eventually(lambda: not blobs(cluster, job) & inherited, "the first one's segments to leave")
    own = eventually(lambda: max(checkpoints(run)) > newest + 6 and segments(run), "new segments")
    eventually(lambda: not blobs(cluster, job) & own, "the second one's segments to leave")
    first.send(signal.SIGINT)
    first.finish(130)

    stop = sets(stop__updates=checkpoints(run)[-1], env__params__step_ms=0)
    cluster.rollq(*train, *stop, "--out", "whole")
    assert result(run)["weights_hash"] == result(whole)["weights_hash"]


def test_each_policy_has_a_replay_of_its_own(cluster):
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.services(workers=0)
    cluster.worker("--exec", "always")
    (cluster.folder / "signals.py").write_text(SIGNALS)
    dqn = sets(algorithm="dqn", train__learning_starts=0, train__minibatch=32, train__epsilon=0.3)
    train = ("train", cluster.job(SIGNALS_JOB), "--out", "run", *dqn, *PYTHON)
    cluster.rollq(*train, *sets(stop__updates=2))
    cluster.rollq(*train, "--resume", *sets(stop__updates=3))
    metrics = rows(cluster.folder / "run")
    for policy in ("speak", "listen"):
        assert [row[f"{policy}/replay_rows"] for row in metrics] == [128, 256, 384]
        assert metrics[-1][f"{policy}/gradient_steps"] == 96


@pytest.mark.parametrize("text", [DQN, SAC], ids=["dqn", "sac"])
def test_a_job_that_stops_before_it_learns_says_so(cluster, text):
    job = cluster.job(text)
    for updates, is_idle in [(1, True), (4, False)]:
        train = cluster.rollq("train", job, *sets(stop__updates=updates)).finish()
        assert ("lower train.learning_starts" in train.stderr) == is_idle


def test_a_job_names_each_of_its_policies_that_has_learnt_nothing(cluster):
    (cluster.folder / "signals.py").write_text(SIGNALS)
    dqn = sets(algorithm="dqn", stop__updates=1, train__learning_starts=1000)
    said = cluster.rollq("train", cluster.job(SIGNALS_JOB), *dqn, *PYTHON).finish().stderr
    assert re.findall(r"for '(\w+)', so that policy has learnt nothing", said) == [
        "listen",
        "speak",
    ]
