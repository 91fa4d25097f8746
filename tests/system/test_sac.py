"""SAC and TD3 through the real programs. Their formulas are tested in tests/algorithms."""

import os
import re

import pytest
from cluster import ROOT, rows, sets

SAC = ROOT / "configs/pendulum-sac.toml"
SMALL = sets(
    model__hidden=[8],
    train__minibatch=16,
    train__learning_starts=150,
    train__replay_ratio=0.1,
    evaluation__every=3,
    evaluation__episodes=2,
)


@pytest.mark.parametrize("name", ["SAC", "TD3"])
def test_a_run_resumes_exactly_evaluates_the_same_outside_and_has_documented_metrics(cluster, name):
    job = [ROOT / f"configs/pendulum-{name.lower()}.toml", *sets(rollout__steps=25)]
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.services()
    whole = cluster.ask("train", *job, "--out", "whole", *SMALL, *sets(stop__updates=6))
    cluster.rollq("train", *job, "--out", "parts", *SMALL, *sets(stop__updates=3))
    cluster.worker()
    parts = cluster.ask("train", "parts", "--resume", *sets(stop__updates=6))
    assert (parts["weights_hash"], parts["reproducible"]) == (whole["weights_hash"], True)
    again = cluster.ask("eval", "whole", "--best", "--episodes", 2)
    assert again["return_mean"] == whole["best_return"]
    # One batch is too little to learn from.
    start = sets(model__init_from="whole", seed=2, stop__updates=1)
    assert cluster.ask("train", *job, *SMALL, *start)["weights_hash"] == whole["weights_hash"]

    last = rows(cluster.folder / "whole")[-1]
    assert last["gradient_steps"] == 45
    section = (ROOT / "docs/algorithms.md").read_text().split(f"\n## {name}\n")[1].split("\n## ")[0]
    names = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| `.*? \|", section, re.MULTILINE)))
    of_any_job = {"update", "steps", "time", "episodes", "steps_per_second"}
    assert set(names) == set(last) - of_any_job - {"return_mean", "length_mean"}


def test_what_sac_cannot_train_is_refused_before_it_starts(cluster):
    for setting, advice in {
        "env.id=CartPole-v1": 'use "dqn"',
        "model.memory=gru": "remove model.memory",
        "model.convolutions=atari": "set model.convolutions = []",
        "train.entropy=0.1": "train.entropy",
    }.items():
        assert advice in cluster.rollq("check", SAC, "--set", setting, status=2).stderr


@pytest.mark.skipif("ROLLQ_SEEDS" not in os.environ, reason="scripts/verify runs it")
@pytest.mark.parametrize("seed", range(1, int(os.environ.get("ROLLQ_SEEDS", 1)) + 1))
def test_sac_swings_the_pendulum_up(cluster, seed):
    done = cluster.ask("train", SAC, *sets(seed=seed))
    print("pendulum-sac", seed, "best evaluation", done["best_return"])
    assert done["best_return"] >= -180
    assert done["steps"] <= 30_000


@pytest.mark.skipif("ROLLQ_SEEDS" not in os.environ, reason="scripts/verify runs it")
@pytest.mark.parametrize("seed", range(1, int(os.environ.get("ROLLQ_SEEDS", 1)) + 1))
def test_td3_swings_the_pendulum_up_with_its_defaults(cluster, seed):
    done = cluster.ask("train", ROOT / "configs/pendulum-td3.toml", *sets(seed=seed))
    print("pendulum-td3", seed, "last evaluation", done["evaluation_return"])
    assert done["evaluation_return"] > -200
    assert done["steps"] <= 20_000
