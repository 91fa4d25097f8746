"""The shipped job files reach their scores. scripts/verify does the same on more seeds."""

import os

import pytest
from cluster import ROOT, rows, sets

CONFIGS = ROOT / "configs"
each_seed = pytest.mark.parametrize("seed", range(1, int(os.environ.get("ROLLQ_SEEDS", 1)) + 1))


@each_seed
@pytest.mark.parametrize("backend", ["fused", pytest.param("torch", marks=pytest.mark.long)])
def test_ppo_solves_cartpole_on_each_back_end(cluster, backend, seed):
    done = cluster.ask(
        "train", CONFIGS / "cartpole-ppo.toml", *sets(train__backend=backend, seed=seed)
    )
    print(backend, seed, "solved at step", done["steps"])
    assert done["stopped_by"] == "return_mean"
    assert done["return_mean"] >= 475
    assert done["steps"] <= 500_000


@each_seed
@pytest.mark.parametrize(
    ("config", "score", "steps"),
    [
        ("acrobot-ppo", -90, 1_000_000),
        ("pendulum-ppo", -200, 400_000),
        ("cartpole-pg", 195, 500_000),
    ],
)
@pytest.mark.long
def test_the_best_greedy_evaluation_reaches_its_score(cluster, config, score, steps, seed):
    done = cluster.ask("train", CONFIGS / f"{config}.toml", "--out", "run", *sets(seed=seed))
    print(config, seed, "best evaluation", done["best_return"])
    assert done["best_return"] >= score
    assert done["steps"] <= steps
    evaluations = rows(cluster.folder / "run", "evaluations.jsonl")
    assert done["best_return"] == max(row["return_mean"] for row in evaluations)

    # The same filter and scaling of actions apply outside the job.
    again = cluster.ask("eval", "run", "--best")
    assert (again["episodes"], again["greedy"]) == (100, True)
    assert again["return_mean"] == pytest.approx(done["best_return"])


@each_seed
@pytest.mark.skipif("ROLLQ_SEEDS" not in os.environ, reason="scripts/verify runs it")
def test_ppo_lands_on_the_moon(cluster, seed):
    done = cluster.ask("train", CONFIGS / "lunar-lander-ppo.toml", *sets(seed=seed))
    print("lunar-lander-ppo", seed, "reached", done["return_mean"], "at step", done["steps"])
    assert done["return_mean"] >= 200
    assert done["steps"] <= 1_000_000


@each_seed
@pytest.mark.skipif("ROLLQ_SEEDS" not in os.environ, reason="scripts/verify runs it")
@pytest.mark.parametrize(("config", "score"), [("cartpole-dqn", 475), ("acrobot-dqn", -90)])
def test_dqn_reaches_its_score(cluster, config, score, seed):
    done = cluster.ask("train", CONFIGS / f"{config}.toml", "--out", "run", *sets(seed=seed))
    print(config, seed, "best evaluation", done["best_return"])
    assert done["best_return"] >= score
    assert done["steps"] <= 200_000
    again = cluster.ask("eval", "run", "--best")
    assert (again["episodes"], again["greedy"]) == (100, True)
    assert again["return_mean"] == pytest.approx(done["best_return"])


@each_seed
@pytest.mark.skipif("ROLLQ_SEEDS" not in os.environ, reason="scripts/verify runs it")
@pytest.mark.parametrize(
    ("config", "keys"),
    [
        ("cartpole-impala", {}),
        ("cartpole-impala", {"train__clip": 0.2, "train__epochs": 2}),
        ("cartpole-a3c", {}),
    ],
)
def test_impala_appo_and_a3c_solve_cartpole(cluster, config, keys, seed):
    done = cluster.ask(
        "train", CONFIGS / f"{config}.toml", "--out", "run", *sets(seed=seed, **keys)
    )
    print(config, keys, seed, "best evaluation", done["best_return"])
    assert done["best_return"] >= 475
    assert done["steps"] <= 2_000_000
    again = cluster.ask("eval", "run", "--best")
    assert (again["episodes"], again["greedy"]) == (100, True)
    assert again["return_mean"] == pytest.approx(done["best_return"])


def test_every_shipped_file_is_valid(cluster):
    files = sorted(CONFIGS.rglob("*.toml"))
    assert len(files) >= 4
    for file in files:
        assert cluster.ask("check", file)["ok"]
