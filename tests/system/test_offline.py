"""Jobs that learn from logs, `rollq estimate`, and studies that are scored by estimates."""

import csv
import json
import math
import random

import gymnasium
import pytest
from cluster import rows, sets

JOB = """
algorithm = "dqn"
[data]
train = "train.jsonl"
test = "test.jsonl"
[model]
hidden = [16]
[rollout]
envs = 8
steps = 16
[train]
gamma = 0.9
[evaluation]
every = 3
[estimate]
hidden = [8]
max_rounds = 3
resamples = 100
[stop]
updates = 6
"""
INTERVALS = ("behaviour", "pdis", "wis", "dm", "dr")


def write_log(path, name, episodes, act):
    """`act(observation)` gives an action, and the other columns of its step."""
    env = gymnasium.make(name)
    with path.open("w") as file:
        for episode in range(episodes):
            seen, _ = env.reset(seed=episode)
            over = False
            while not over:
                action, step = act(seen)
                after, reward, terminated, truncated, _ = env.step(action)
                step |= {"eps_id": episode, "obs": seen.tolist(), "new_obs": after.tolist()}
                step |= {"actions": action, "rewards": float(reward)}
                step |= {"terminateds": terminated, "truncateds": truncated}
                file.write(json.dumps(step) + "\n")
                seen, over = after, terminated or truncated


@pytest.fixture
def job(cluster):
    draw = random.Random(1)
    for name in ("train.jsonl", "test.jsonl"):
        write_log(
            cluster.folder / name,
            "CartPole-v1",
            12,
            lambda _: (draw.randrange(2), {"action_prob": 0.5}),
        )
    return cluster.job(JOB)


def test_a_job_needs_no_worker_and_its_estimates_are_those_of_the_command(cluster, job):
    cluster.broker()
    cluster.learner()
    done = cluster.ask("train", job, "--out", "run")
    assert (done["steps"], done["reproducible"], done["return_mean"]) == (6 * 128, True, None)
    assert "the data cannot support" in done["notes"][0]
    evaluations = rows(cluster.folder / "run", "evaluations.jsonl")
    assert [row["update"] for row in evaluations] == [3, 6]
    assert done["best_return"] == max(row["estimate.dr"] for row in evaluations)

    found = cluster.ask("estimate", "run", "--data", "test.jsonl")
    for name in INTERVALS:
        last = [evaluations[-1][f"estimate.{name}{end}"] for end in ("", "_low", "_high")]
        assert [found[name][key] for key in ("value", "low", "high")] == pytest.approx(last)
    assert (found["episodes"], found["gamma"], found["settled"]) == (12, 0.9, False)
    assert cluster.ask("estimate", "run", "--best")["dr"]["value"] == done["best_return"]
    # Told to act at random, it is the logging policy.
    shown = cluster.rollq("estimate", "run", *sets(estimate__epsilon=1, train__gamma=1))
    steps = len((cluster.folder / "test.jsonl").read_text().splitlines())
    assert shown.stdout.count(f" {steps / 12:.5g} ") >= 3
    assert "warning: fitted Q evaluation did not settle" in shown.stderr

    cluster.rollq("train", job, "--out", "halves", *sets(stop__updates=3))
    resumed = cluster.ask("train", "halves", "--resume", *sets(stop__updates=6))
    assert resumed["weights_hash"] == done["weights_hash"]

    for change in (sets(env__id="CartPole-v1"), sets(env__gymnasium="CartPole-v1")):
        assert cluster.ask("eval", "run", "--episodes", 2, *change)["return_mean"] >= 8
    for words, command in {
        "--set env.id=": ("eval", "run"),
        "has no environment": ("collect", "run", "--episodes", 1, "--out", "more.json"),
        "it is a Box(6), where a Box(4) is expected": ("eval", "run", *sets(env__id="Acrobot-v1")),
        "no effect on an estimate": ("estimate", "run", *sets(train__lr=1)),
        "has no model 'other'": ("estimate", "run", "--policy", "other"),
    }.items():
        assert words in cluster.ask(*command, status=2)["error"]


def test_an_impossible_probability_is_refused_by_its_place_but_only_for_estimates(cluster, job):
    test = cluster.folder / "test.jsonl"
    lines = test.read_text().splitlines()
    lines[4] = lines[4].replace('"action_prob": 0.5', '"action_prob": 1.5')
    test.write_text("\n".join(lines))
    assert "test.jsonl:5" in cluster.ask("train", job, "--out", "run", status=2)["error"]
    assert not (cluster.folder / "run").exists()
    cluster.rollq("train", job, "--out", "run", *sets(algorithm="cql", evaluation__every=0))
    assert "test.jsonl:5" in cluster.ask("estimate", "run", status=2)["error"]


def test_a_study_is_scored_by_an_estimate(cluster, job):
    study = f"""
        study = {{ metric = "estimate.dr", search = "grid" }}
        space."rollout.batch_mode" = {{ choice = ["truncate_episodes", "complete_episodes"] }}
        trial = {{ job = "{job}" }}
    """
    done = cluster.ask("tune", cluster.job(study, "study.toml"), "--out", "study")
    assert "of the best trial: the data cannot support" in done["notes"][0]
    trials = done["trials"]
    folders = [cluster.folder / "study" / trial["folder"] for trial in trials]
    for trial, folder in zip(trials, folders, strict=True):
        assert (trial["status"], trial["iterations"]) == ("done", 2)
        assert trial["value"] == pytest.approx(rows(folder, "evaluations.jsonl")[-1]["estimate.dr"])
    assert rows(folders[0])[-1]["steps"] == 6 * 128 < rows(folders[1])[-1]["steps"]
    with (cluster.folder / "study/results.csv").open() as table:
        assert len(list(csv.DictReader(table))) == 2
    unscored = cluster.ask("check", "study.toml", *sets(study__metric="return_mean"), status=2)
    assert "estimate.dr" in unscored["error"]
    for prefix in ("", "evaluation/"):
        cluster.ask("check", "study.toml", *sets(study__metric=f"{prefix}estimate.wis_low"))
        misspelt = sets(study__metric=f"{prefix}estimate.wis_lo")
        error = cluster.ask("check", "study.toml", *misspelt, status=2)["error"]
        assert "did you mean 'estimate.wis_low'?" in error
    discounts = ("--set", "space.train.gamma.choice=[0.5, 1]")
    assert "cannot be compared" in cluster.ask("check", "study.toml", *discounts, status=2)["error"]


def test_a_clone_of_continuous_actions_plays_in_the_environments_units(cluster):
    # A steady push, whose bounds the log does not show.
    draw = random.Random(2)
    write_log(
        cluster.folder / "log.jsonl", "Pendulum-v1", 2, lambda _: ([draw.gauss(0.8, 0.05)], {})
    )
    common = "model = { hidden = [] }\n"
    clone = """
        algorithm = "bc"
        data = { train = "log.jsonl", test = "log.jsonl", actions_normalized = false }
        rollout = { envs = 8, steps = 32 }
        train = { lr = { start = 0.05, end = 0, steps = 10_240 }, minibatch = 16 }
        stop = { updates = 40 }
    """
    free = cluster.ask("train", cluster.job(common + clone), "--out", "free")
    assert free["best_return"] == pytest.approx(-math.log(0.05) - 1.42, abs=0.15)
    bounds = sets(data__action_low="[-2]", data__action_high="[2]")
    cluster.rollq("train", "job.toml", "--out", "bounded", *bounds)
    short = sets(env__id="Pendulum-v1", env__params__max_episode_steps=20)
    played = cluster.ask("eval", "bounded", *short)["return_mean"]
    assert cluster.ask("eval", "free", *short)["return_mean"] == pytest.approx(played, rel=0.002)
    found = cluster.ask("estimate", "free", *sets(estimate__max_rounds=1))
    assert [name for name in INTERVALS if name in found] == ["behaviour", "dm"]

    online = """
        algorithm = "ppo"
        train = { lr = 0, epochs = 1 }
        rollout = { envs = 1, steps = 8 }
        evaluation = { every = 1 }
        stop = { updates = 1 }
    """
    start = sets(model__init_from="free")
    tuned = cluster.ask("train", cluster.job(common + online, "ppo.toml"), *short, *start)
    assert tuned["best_return"] == pytest.approx(played, rel=0.002)


def test_iql_is_scored_by_the_direct_method_and_resumes_exactly(cluster):
    draw = random.Random(3)
    for name in ("train.jsonl", "test.jsonl"):
        write_log(cluster.folder / name, "Pendulum-v1", 2, lambda _: ([draw.uniform(-2, 2)], {}))
    cluster.broker()
    cluster.learner()
    job = cluster.job(JOB.replace("[data]", "[data]\nactions_normalized = false"))
    assert 'use "iql"' in cluster.ask("check", job, status=2)["error"]
    iql = sets(algorithm="iql", train__minibatch=50)
    done = cluster.ask("train", job, "--out", "run", *iql)
    evaluations = rows(cluster.folder / "run", "evaluations.jsonl")
    assert done["best_return"] == max(row["estimate.dm"] for row in evaluations)
    assert "estimate.dr" not in evaluations[0]
    assert cluster.ask("estimate", "run", "--best")["dm"]["value"] == done["best_return"]
    assert cluster.ask("eval", "run", *sets(env__id="Pendulum-v1"))["return_mean"] < 0

    cluster.rollq("train", job, "--out", "halves", *iql, *sets(stop__updates=3))
    resumed = cluster.ask("train", "halves", "--resume", *sets(stop__updates=6))
    assert resumed["weights_hash"] == done["weights_hash"]
