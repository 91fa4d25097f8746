"""`rollq train --seeds`: several runs of one job, side by side."""

import json
import re
import signal

import pytest
from aftermath import ENDLESS, checkpoints, leftovers, result
from cluster import CARTPOLE, SLEEP, sets
from programs import eventually


def hashes(output):
    return {run["seed"]: run["weights_hash"] for run in output["runs"]}


def test_each_seed_is_the_run_that_it_is_alone_and_they_resume_as_one(cluster):
    cluster.services()
    job = cluster.job(CARTPOLE.replace("updates = 20", "updates = 3"))
    first = cluster.ask("train", job, "--seeds", "1,3", "--out", "out")
    assert [run["out"] for run in first["runs"]] == ["out/seed-1", "out/seed-3"]
    assert "add --resume" in cluster.rollq("train", job, "--seeds=1", "--out=out", status=2).stderr

    (cluster.folder / job).rename(cluster.folder / "moved.toml")
    log = cluster.folder / "out/seed-3/log.txt"
    log.write_text(re.sub(r"(?m)^\d{4}", "2001", log.read_text()))
    longer = sets(stop__updates=5)
    more = cluster.ask("train", "out", "--resume", "--seeds", "1-2", *longer)
    assert [(run["seed"], run["updates"]) for run in more["runs"]] == [(1, 5), (2, 5), (3, 5)]
    assert len(set(hashes(more).values())) == 3
    assert log.read_text().count("reached stop.updates") == 2
    alone = cluster.ask("train", "moved.toml", *longer, *sets(seed=3))
    assert hashes(more)[3] == alone["weights_hash"]

    (group,) = cluster.ask("compare", "out")["groups"]
    assert (group["name"], group["runs"]) == ("out", 3)
    assert group["mean"] == pytest.approx(sum(run["return_mean"] for run in more["runs"]) / 3)
    refused = cluster.rollq("train", "out", "--resume", *sets(train__gamma=0.5), status=2)
    assert "train.gamma was 0.99" in refused.stderr
    assert "gamma = 0.99" in (cluster.folder / "out/job.toml").read_text()


def test_ctrl_c_saves_those_that_run_and_a_resume_starts_those_that_waited(cluster):
    cluster.broker()
    cluster.learner("--cpus", 2, "--no-pin")
    cluster.worker(cpus=2)
    flags = ("--seeds", "1-3", "--out", "out", "--json")
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, *flags)
    folders = [cluster.folder / f"out/seed-{seed}" for seed in (1, 2, 3)]
    eventually(lambda: sum((f / "metrics.jsonl").exists() for f in folders) == 2, "two at once")
    train.send(signal.SIGINT)
    stopped = train.finish(130)
    assert "rollq train out --resume" in stopped.stderr
    assert sum(bool(checkpoints(folder)) for folder in folders) == 2

    last = max(run["updates"] for run in stopped.json["runs"]) + 1
    detached = cluster.ask("train", "out", "--resume", *sets(stop__updates=last), "--detach")
    done = cluster.ask("train", "out", "--resume")
    assert [run["job"] for run in done["runs"]] == [run["job"] for run in detached["runs"]]
    assert [result(folder)["updates"] for folder in folders] == [last] * 3


def test_seeds_that_never_start_leave_nothing(cluster):
    job = cluster.job(CARTPOLE.replace("id =", "gymnasium ="))
    cluster.broker()
    flags = ("--seeds", "1-2", "--out", "new/out", "--wait-limit", 0.1)
    assert cluster.ask("train", job, *flags, status=3)["out"] is None
    assert not (cluster.folder / "new").exists()


def test_a_local_run_of_seeds_prints_a_row_for_each(cluster):
    done = cluster.rollq("train", cluster.job(), "--seeds", "4-5", *sets(stop__updates=2))
    assert [line.split()[:3] for line in done.stdout.splitlines()[1:3]] == [
        ["4", "done", "512"],
        ["5", "done", "512"],
    ]
    (record,) = cluster.folder.glob("runs/*/seeds.json")
    assert json.loads(record.read_text())["seeds"] == [4, 5]
    assert leftovers(cluster) == []


def test_a_list_of_seeds_is_read_as_meant_or_refused(cluster):
    for flags, advice in {
        "--seeds 5": "write 1-5 for so many seeds, or 5-5 for that one",
        "--seeds 5-1": "rising ranges",
        "--seeds 1..5": "such as 1-5",
        "--seeds 1,,2": "such as 1-5",
        "--seeds 1-3,2": "it has 2 twice",
        "--seeds 0-9223372036854775807": "at most 100 seeds",
        "--seeds 1-2 --set seed=3": "leave out --set seed",
        "--seeds 1-2 --resume --out none": "needs the --out folder of an earlier",
    }.items():
        assert advice in cluster.rollq("train", cluster.job(), *flags.split(), status=2).stderr
