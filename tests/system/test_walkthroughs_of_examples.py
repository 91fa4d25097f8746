"""Follows the page of each example, as test_walkthroughs.py does those of the manual."""

import shlex
import shutil
import tomllib

import pandas
import pytest
from aftermath import through, updates
from cluster import BIN, sets
from pages import NOT_RUN
from reader import SHORT, follows


@pytest.mark.long
@follows("examples/custom-loss/README.md")
def test_custom_loss(reader):
    reader.run("rollq train", *SHORT)
    # It waits for the workers that come after it.
    train = reader.beside(reader.take("rollq train", *SHORT, "--json"))
    reader.hand_out_profiles()
    worker = reader.take("worker", "--no-pin")
    for _ in range(5):
        reader.type(worker)
    assert train.finish().json["updates"] == 2


@pytest.mark.long
@follows("examples/offline-tuning/README.md")
def test_offline_tuning(reader):
    hasty = "{ stop.updates = 2, evaluation.every = 1, estimate.max_rounds = 2 }"
    # Enough for the trial that the page names.
    study = reader.run("rollq tune", *sets(study__trials=11, trial__set=hasty), "--json").json
    assert study["counts"]["failed"] == 0
    assert reader.run("rollq estimate", "--json").json["episodes"] == 700

    for command in NOT_RUN[reader.page]:
        *_, override = shlex.split(command)
        checked = reader.type(f"rollq check study.toml --json --set {shlex.quote(override)}").json
        assert tomllib.loads(checked["resolved"])["trial"]["set"]["train.device"] == "cuda"


@pytest.mark.long
@follows("examples/pong/README.md")
def test_pong(reader):
    small = sets(rollout__envs=2, rollout__steps=8, rollout__lanes=1, rollout__lag=0)
    reader.run("rollq train", *small, *SHORT)
    assert updates(reader.folder / "runs/pong") == through(2)
    # It is offered no GPU, so it has only the first column.
    compared = reader.run("examples/pong/compare.py", *small, "--cpus", 1, "--updates", 1, status=1)
    assert compared.stdout.split()[:4] == ["--cpus", "1", "cpu", "seconds"]
    assert "gpu.toml did not run" in compared.stderr


@follows("examples/tune-binary/README.md")
def test_tune_binary(reader):
    # GPUs are handed out by their names, unprobed.
    del reader.env["CUDA_VISIBLE_DEVICES"]
    reader.reach("rollq run")
    shutil.copy(BIN / "example_sim", reader.cwd / "sim")
    assert reader.run("rollq run").stdout == "100 pulls an iteration on GPU '0'\n"

    study = reader.run("rollq tune", "--json").json
    table = pandas.read_csv(reader.cwd / "runs/sim/results.csv")
    assert len(table) == 40
    assert set(table["status"]) == {"done", "pruned"}
    assert set(table["iterations"][table["status"] == "done"]) == {9}
    assert table["device"].nunique() > 1
    for trial in study["trials"]:
        if trial["status"] == "done":
            said = (reader.cwd / "runs/sim" / trial["folder"] / "stdout.txt").read_text()
            assert said == f"2000 pulls an iteration on GPU '{trial['device']}'\n"
    # Only the best arm, which pays 6, pays more than 5.
    assert study["best"]["value"] > 5.8
