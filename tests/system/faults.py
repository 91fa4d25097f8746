"""A job to disturb, and what it must come to all the same."""

import json
import shutil

from cluster import ROOT, Cluster, rows
from programs import eventually

UPDATES = 90

JOB = f"""
algorithm = "ppo"
[env]
id = "Sleep-v0"
params = {{ step_ms = 2, max_episode_steps = 7 }}
[model]
hidden = [16]
observation_filter = "mean_std"
[rollout]
envs = 4
steps = 10
lanes = 4
[train]
epochs = 1
lr = {{ start = 1e-2, end = 1e-4, steps = 3000 }}
[evaluation]
every = 10
episodes = 4
[checkpoint]
every = 7
[stop]
updates = {UPDATES}
"""

# The same with an environment of the user's, whose episodes span several tasks.
HOSTED_JOB = JOB.replace(
    """id = "Sleep-v0"
params = { step_ms = 2, max_episode_steps = 7 }""",
    '''gymnasium = "drifters.py:normalized"
params = { step_ms = 2, wind = { start = 0, end = 1, steps = 3000 } }
timeout = "2s"''',
).replace("envs = 4\nsteps = 10\nlanes = 4", "envs = 4\nsteps = 5\nlanes = 2\nlag = 0")

CLOCK_READINGS = {"time", "steps_per_second"}


def outcome(result, folder):
    """All of a run that no fault may change."""

    def without_clocks(name):
        listed = [{k: row[k] for k in row.keys() - CLOCK_READINGS} for row in rows(folder, name)]
        return listed if name == "metrics.jsonl" else sorted(listed, key=lambda row: row["update"])

    return {
        "status": result["status"],
        "weights_hash": result["weights_hash"],
        "reproducible": result["not_reproducible_because"] or True,
        "best_return": result["best_return"],
        "metrics": without_clocks("metrics.jsonl"),
        "evaluations": without_clocks("evaluations.jsonl"),
    }


def write_job(cluster, text):
    shutil.copy(ROOT / "tests/python/envs/drifters.py", cluster.folder)
    return cluster.job(text)


def undisturbed(folder, job=JOB, workers=8):
    cluster = Cluster(folder)
    try:
        result = cluster.ask("train", write_job(cluster, job), "--out", "run", "--workers", workers)
    finally:
        cluster.close()
    expected = outcome(result, folder / "run")
    assert [row["update"] for row in expected["metrics"]] == list(range(1, UPDATES + 1))
    assert [row["update"] for row in expected["evaluations"]] == list(range(10, UPDATES + 1, 10))
    assert expected["reproducible"] is True
    return expected


def start_job(cluster, *flags, env=None, job=JOB):
    file = write_job(cluster, job)
    return cluster.start_rollq("train", file, "--out", "run", "--json", *flags, env=env)


def has_checkpoint(cluster):
    return any((cluster.folder / "run/checkpoints").glob("update-*.ckpt"))


def finished(cluster, train):
    return outcome(train.finish().json, cluster.folder / "run")


def queue_of_running_job(client, kind):
    def look():
        info = client.api("STREAM.INFO.rollq_QUEUES", {"subjects_filter": "rollq.queue.*"})
        subjects = json.loads(info)["state"].get("subjects", {})
        return [subject.rpartition(".")[2] for subject in subjects if subject.endswith(kind)]

    return eventually(look, "a queue")[0]
