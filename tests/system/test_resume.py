"""Checkpoints: going on from one, starting from one, and refusing a bad one."""

import hashlib
import math
import shlex
import signal
import struct
import subprocess

import pytest
from aftermath import ENDLESS, checkpoint, checkpoints, content, history, result, through, updates
from cluster import SLEEP, rows, sets
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

STATEFUL = """
algorithm = "ppo"
env = { id = "Pendulum-v1", params = { max_episode_steps = 50 } }
model = { observation_filter = "mean_std" }
rollout = { envs = 8, steps = 32, lanes = 4, lag = 1 }
evaluation = { every = 4, episodes = 5 }
stop = { updates = 24 }
[train]
lr = { start = 1e-3, end = 0, steps = 8000 }
epochs = 2
normalize_rewards = true
"""


def curve(folder, tag):
    events = EventAccumulator(str(folder / "tensorboard"), purge_orphaned_data=False).Reload()
    return [(point.step, point.value) for point in events.Scalars(tag)]


def assert_same_run(resumed, whole):
    assert result(resumed)["weights_hash"] == result(whole)["weights_hash"]
    assert result(resumed)["best_return"] == result(whole)["best_return"]
    assert updates(resumed) == updates(whole)
    for name in ("metrics.jsonl", "evaluations.jsonl"):
        assert history(resumed, name) == history(whole, name)
    for tag in ("train/kl", "evaluation/return_mean"):
        assert curve(resumed, tag) == curve(whole, tag)


@pytest.mark.parametrize(
    "settings",
    [
        sets(rollout__batch_mode="truncate_episodes"),
        sets(rollout__batch_mode="complete_episodes"),
        sets(rollout__half_precision="true", rollout__publish_every=5),
    ],
    ids=lambda settings: settings[1],
)
def test_n_updates_and_n_more_on_other_workers_equal_2n(cluster, settings):
    train = ("train", cluster.job(STATEFUL), *settings)
    cluster.rollq(*train, "--out", "whole")
    cluster.rollq(*train, "--out", "parts", *sets(stop__updates=12), "--workers", 1, "--cpus", 1)
    resumed = cluster.rollq(*train, "--out", "parts", "--resume", "--workers", 3, "--cpus", 2)
    assert "at update 12" in resumed.stderr
    assert updates(cluster.folder / "parts") == through(24)
    assert len(curve(cluster.folder / "parts", "evaluation/return_mean")) == 6
    assert_same_run(cluster.folder / "parts", cluster.folder / "whole")


def test_a_run_stopped_by_ctrl_c_goes_on_to_the_same_weights(cluster):
    train = ("train", cluster.job(SLEEP), "--workers", 4, *sets(evaluation__every=2))
    first = cluster.start_rollq(*train, *ENDLESS, "--out", "parts")
    first.says("steps/s")
    first.send(signal.SIGINT)
    first.finish(130)
    stop = sets(stop__updates=checkpoints(cluster.folder / "parts")[-1] + 3)
    cluster.rollq(*train, *stop, "--out", "parts", "--resume")
    cluster.rollq(*train, *stop, "--out", "whole")
    parts, whole = cluster.folder / "parts", cluster.folder / "whole"
    assert result(parts)["weights_hash"] == result(whole)["weights_hash"]
    assert history(parts) == history(whole)
    evaluated = updates(parts, "evaluations.jsonl")
    assert len(evaluated) == len(set(evaluated))


def test_a_run_at_its_stop_says_what_to_raise_and_keeps_its_best(cluster):
    first = cluster.ask("train", cluster.job(STATEFUL), "--out", "run")
    again = cluster.rollq("train", "run", "--resume", "--json")
    assert "add --set stop.updates=" in again.stderr
    for key in ("updates", "weights_hash", "best_return", "return_mean"):
        assert again.json[key] == first[key]
    assert updates(cluster.folder / "run", "evaluations.jsonl").count(24) == 1


def test_fixed_keys_are_refused_by_name_and_others_take_effect(cluster):
    folder = cluster.folder / "run"
    cluster.rollq("train", cluster.job(), "--out", "run")
    before = content(folder)
    changes = sets(seed=2, model__hidden="[8]")
    refusal = cluster.rollq("train", "run", "--resume", *changes, status=2).stderr
    for words in ("seed", "model.hidden", "[64, 64]", "[8]", "may change"):
        assert words in refusal
    assert content(folder) == before

    cluster.rollq("train", "run", "--resume", *sets(train__lr=0.25, stop__updates=21))
    assert [row["lr"] for row in rows(folder)[-2:]] == pytest.approx([0.001, 0.25])
    assert "lr = 0.25" in (folder / "job.toml").read_text()


def test_a_folder_keeps_the_newest_checkpoints(cluster):
    every = sets(checkpoint__every=5, checkpoint__keep=2, rollout__lanes=1)
    cluster.rollq("train", cluster.job(SLEEP), *every, *sets(stop__updates=17), "--out", "run")
    assert checkpoints(cluster.folder / "run") == [15, 17]


def test_resume_watches_a_job_that_is_still_going(cluster):
    cluster.broker()
    cluster.learner()
    first = cluster.start_rollq("train", cluster.job(), "--out", "run")
    job = first.says(r"(job-\w+) .* is submitted")[1]
    first.send(signal.SIGTERM)
    assert f"rollq fetch {job} --out run" in first.finish(130).stderr

    changed = cluster.rollq("train", "run", "--resume", *sets(train__lr=0.5), status=2)
    assert f"rollq cancel {job}" in changed.stderr
    second = cluster.start_rollq("train", "run", "--resume", "--json")
    second.says("still going")
    cluster.worker()
    assert second.finish().json["job"] == job
    assert updates(cluster.folder / "run") == through(20)
    assert len(cluster.ask("status")["jobs"]) == 1


def test_resume_takes_what_a_job_did_while_nobody_looked(cluster):
    cluster.services()
    file = cluster.job(STATEFUL)
    cluster.rollq("train", file, "--out", "whole")

    job = cluster.ask("train", file, "--detach", "--out", "same")["job"]
    cluster.rollq("wait", job)
    assert cluster.ask("train", "same", "--resume")["job"] == job
    assert_same_run(cluster.folder / "same", cluster.folder / "whole")

    job = cluster.ask("train", file, "--detach", "--out", "more", *sets(stop__updates=12))["job"]
    cluster.rollq("wait", job)
    cluster.rollq("fetch", job, "--out", "elsewhere")
    assert "at update 12" in cluster.rollq("train", file, "--out", "more", "--resume").stderr
    assert_same_run(cluster.folder / "more", cluster.folder / "whole")


def test_init_from_takes_the_weights_and_counts_from_zero(cluster):
    job = cluster.job()
    old = cluster.ask("train", job, "--out", "old", *sets(model__observation_filter="mean_std"))
    still = sets(model__init_from="old", model__observation_filter="mean_std", train__lr=0, seed=7)
    new = cluster.ask("train", job, "--out", "new", *still, *sets(stop__updates=2))
    assert (new["updates"], new["weights_hash"]) == (2, old["weights_hash"])

    misfit = cluster.rollq("train", job, *still, *sets(model__hidden="[8]"), status=2)
    assert "tanh layers [64, 64]" in misfit.stderr
    (cluster.folder / "old").rename(cluster.folder / "gone")
    assert cluster.ask("train", "new", "--resume", *sets(stop__updates=3))["updates"] == 3


def test_check_refuses_a_filter_over_weights_that_learnt_without_one(cluster):
    job = cluster.job()
    cluster.rollq("train", job, "--out", "old", *sets(stop__updates=1))
    filtered = sets(model__init_from="old", model__observation_filter="mean_std")
    assert (
        "without an observation filter" in cluster.ask("check", job, *filtered, status=2)["error"]
    )


@pytest.mark.long
def test_a_checkpoint_of_100_mb_passes_a_default_broker_both_ways(cluster):
    # Hashing and writing so much can outlast the tests' short lease on a busy machine.
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.services()
    large = sets(model__hidden="[1800, 1800]", rollout__envs=1, rollout__lanes=1, rollout__steps=4)
    flags = (*large, *sets(rollout__lag=0, train__epochs=1, stop__updates=1))
    first = cluster.ask("train", cluster.job(), *flags, "--out", "run")
    assert checkpoint(cluster.folder / "run", 1).stat().st_size > 100e6
    second = cluster.ask("train", "run", "--resume", *sets(stop__updates=2, train__lr=0))
    assert (second["updates"], second["weights_hash"]) == (2, first["weights_hash"])
    assert cluster.ask("eval", "run", "--episodes", 1)["updates"] == 2


def from_a_newer_rollq(file):
    buffer = bytearray(file[:-32])
    (table,) = struct.unpack_from("<I", buffer)
    (to_vtable,) = struct.unpack_from("<i", buffer, table)
    (first_field,) = struct.unpack_from("<H", buffer, table - to_vtable + 4)
    struct.pack_into("<H", buffer, table + first_field, 999)
    return bytes(buffer) + hashlib.sha256(buffer).digest()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file[: len(file) // 2], "cut short"),
        (lambda file: file[:5000] + bytes([file[5000] ^ 1]) + file[5001:], "damaged"),
        (from_a_newer_rollq, "version 999"),
    ],
    ids=["cut", "damaged", "newer"],
)
def test_a_bad_checkpoint_is_refused_by_name_and_the_offered_one_works(cluster, spoil, cause):
    job, folder = cluster.job(), cluster.folder / "run"
    done = cluster.ask("train", job, "--out", "run", *sets(checkpoint__every=10))
    rows_before = history(folder)
    newest = checkpoint(folder, 20)
    newest.write_bytes(spoil(newest.read_bytes()))
    before = content(folder)
    for command in (
        ("eval", "run"),
        ("train", job, "--set", "model.init_from=run"),
        ("train", "run", "--resume"),
    ):
        refusal = cluster.rollq(*command, status=2).stderr
        for words in (newest.name, cause, checkpoint(folder, 10).name):
            assert words in refusal
    assert content(folder) == before

    subprocess.run(shlex.split(refusal.splitlines()[-1]), cwd=cluster.folder, check=True)
    assert cluster.ask("train", "run", "--resume")["weights_hash"] == done["weights_hash"]
    assert history(folder) == rows_before


# With one gradient step in an update, the weights blow up one update before the loss does.
@pytest.mark.parametrize("epochs", [1, 2])
def test_nan_stops_the_job_and_keeps_the_last_good_checkpoint(cluster, epochs):
    train = ("train", cluster.job(), *sets(train__epochs=epochs))
    folder = cluster.folder / "run"
    cluster.rollq(*train, "--out", "run", *sets(stop__updates=5))
    wild = sets(train__lr=1e30, checkpoint__every=1, checkpoint__keep=1)
    failed = cluster.rollq(*train, "--out", "run", "--resume", *wild, "--json", status=1)
    assert failed.json["status"] == "failed"
    assert "NaN" in failed.json["error"]
    assert failed.stderr.count("train.lr") == 1
    assert checkpoints(folder)[-1] == 5
    assert math.isfinite(cluster.ask("eval", "run")["return_mean"])

    recovered = cluster.ask(*train, "--out", "run", "--resume")
    assert recovered["weights_hash"] == cluster.ask(*train)["weights_hash"]
    assert updates(folder) == through(20)
