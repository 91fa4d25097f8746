"""Defaults that follow from an environment's spaces, from the job file to the run folder."""

import tomllib
from pathlib import Path
from typing import Any

import pytest
from cluster import Cluster, needs_torch, rows, sets

HOSTED = """
algorithm = "ppo"
env = { gymnasium = "Pendulum-v1" }
rollout = { envs = 2, steps = 50, lanes = 1 }
stop = { steps = 400 }
"""


def stored_job(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "job.toml").read_text())


@pytest.mark.parametrize("target", ["run", "job.toml"])
def test_a_default_schedule_is_stored_and_a_later_stop_stretches_it(
    cluster: Cluster, target: str
) -> None:
    folder = cluster.folder / "run"
    job = cluster.job(HOSTED, "job.toml")
    first = cluster.rollq("train", job, "--out", "run", "--workers", 1)
    assert "defaults for these spaces: model.observation_filter" in first.stderr
    stored = stored_job(folder)
    assert stored == tomllib.loads(cluster.ask("check", job)["resolved"])
    assert stored["train"]["lr"]["steps"] == 400

    resume = ("train", target, "--out", "run", "--resume", "--workers", 1)
    later = cluster.rollq(*resume, *sets(stop__steps=600))
    assert "stretched from 400 steps to 600, so this differs from one run" in later.stderr
    assert stored_job(folder)["train"]["lr"]["steps"] == 600
    shares = [row["lr"] / stored["train"]["lr"]["start"] for row in rows(folder)]
    assert shares == pytest.approx([1, 3 / 4, 2 / 4, 1 / 4, 2 / 6, 1 / 6])


def test_a_detached_job_is_fetched_with_the_defaults_that_it_got(cluster: Cluster) -> None:
    cluster.broker()
    cluster.learner()
    cluster.worker("--exec", "always")
    job = cluster.ask("train", cluster.job(HOSTED), "--detach", "--out", "run")["job"]
    assert "lr" not in stored_job(cluster.folder / "run")["train"]
    cluster.rollq("wait", job)
    assert "is done; fetching it" in cluster.rollq("train", "run", "--resume").stderr
    assert stored_job(cluster.folder / "run")["train"]["lr"]["steps"] == 400


def test_a_job_starts_from_weights_that_had_no_filter(cluster: Cluster) -> None:
    train = ("train", cluster.job(HOSTED), "--workers", 1)
    cluster.rollq(*train, "--out", "old", *sets(defaults=2))
    cluster.rollq(*train, "--out", "new", *sets(model__init_from="old"))
    stored = stored_job(cluster.folder / "new")
    assert stored["model"]["observation_filter"] == "none"
    assert stored["train"]["normalize_rewards"]


@needs_torch
def test_an_atari_id_alone_gets_the_standard_network(cluster: Cluster) -> None:
    small = sets(env__gymnasium="ALE/Pong-v5", rollout__steps=4, stop__steps=16)
    assert (
        cluster.ask("train", cluster.job(HOSTED), *small, "--out", "run", "--workers", 1)["updates"]
        == 2
    )
    stored = stored_job(cluster.folder / "run")
    assert stored["model"]["convolutions"] == [[32, 8, 4], [64, 4, 2], [64, 3, 1]]
    assert (stored["model"]["hidden"], stored["train"]["clip"]) == ([512], 0.1)


@pytest.mark.parametrize("kind", ["id", "gymnasium"])
def test_a_resume_with_other_params_is_a_new_stage(cluster: Cluster, kind: str) -> None:
    job = cluster.job(f"""
        algorithm = "ppo"
        env = {{ {kind} = "MountainCar-v0", params = {{ max_episode_steps = 2 }} }}
        rollout = {{ envs = 4, steps = 100, lanes = 1, lag = 0 }}
        stop = {{ return_mean = -3, updates = 3 }}
    """)
    assert cluster.ask("train", job, "--out", "run", "--workers", 1)["stopped_by"] == "return_mean"
    harder = sets(env__params__max_episode_steps=5)
    done = cluster.ask("train", "run", "--resume", "--workers", 1, *harder)
    assert (done["stopped_by"], done["return_mean"]) == ("updates", -5)
