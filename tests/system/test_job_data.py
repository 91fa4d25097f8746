"""An offline job's logs on their way to a learner."""

import json

import numpy as np
from cluster import sets
from nats_client import NatsClient
from programs import eventually

JOB = """
algorithm = "bc"
[data]
train = "log.json"
[model]
hidden = []
[rollout]
envs = 1
steps = 8
[stop]
updates = 1
"""

STUDY = """
[study]
metric = "policy_loss"
mode = "min"
trials = 3
search = "random"
concurrency = 3
[space]
"train.lr" = { uniform = [0.001, 0.01] }
[trial]
job = "job.toml"
"""


def write_log(path, seed=1, steps=10):
    """Returns the bytes of its observations, which hardly compress."""
    seen = np.random.default_rng(seed).random((steps, 10), np.float32)
    batch = {"obs": seen.tolist(), "actions": [0, 1] * (steps // 2), "rewards": [1] * steps}
    path.write_text(json.dumps(batch | {"episode": 0, "terminated": True}))
    return seen.nbytes


def bytes_in_blobs(cluster):
    with NatsClient(cluster.port) as client:
        return json.loads(client.api("STREAM.INFO.rollq_BLOBS"))["state"]["bytes"]


def test_a_study_sends_its_data_once_and_is_held_to_it(cluster):
    log = cluster.folder / "log.json"
    size = write_log(log, steps=20_000)
    cluster.job(JOB)
    cluster.broker()
    study = cluster.ask("tune", cluster.job(STUDY, "study.toml"), "--detach")["job"]

    # The learner starts when the file is gone, and all that it gets passes through the relay.
    log.unlink()
    link = cluster.relay()
    cluster.learner("--server", link.url)
    assert [trial["status"] for trial in cluster.ask("wait", study)["trials"]] == ["done"] * 3
    assert size / 2 < link.carried[1] < 2 * size
    assert size / 2 < bytes_in_blobs(cluster) < 2 * size
    copies = cluster.folder / "tmp"
    eventually(lambda: not list(copies.glob(f"*/{study}")), "the learner's copy to go")

    cluster.ask("fetch", study, "--out", "study")
    cluster.ask("clean")
    eventually(lambda: bytes_in_blobs(cluster) == 0, "the data to leave the broker")

    write_log(log, seed=2)
    refused = cluster.rollq("tune", "study", "--resume", *sets(study__trials=4), status=2)
    assert "a resumed study cannot change its data" in refused.stderr


def test_a_run_resumes_on_data_that_has_moved_and_not_on_other_data(cluster):
    log = cluster.folder / "log.json"
    write_log(log)
    cluster.broker()
    cluster.learner()
    cluster.ask("train", cluster.job(JOB), "--out", "run")

    log.rename(cluster.folder / "moved.json")
    write_log(log, seed=2)
    resume = ("train", "run", "--resume", *sets(stop__updates=2))
    assert "a resumed run cannot change its data" in cluster.rollq(*resume, status=2).stderr
    assert cluster.ask(*resume, *sets(data__train="moved.json"))["updates"] == 2
    cluster.ask("clean")
    eventually(lambda: bytes_in_blobs(cluster) == 0, "the data to leave the broker")
