"""Gymnasium's normalising wrappers have one set of statistics, wherever a policy goes."""

import json
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import rollq
import safetensors.numpy
from cluster import BIN, ROOT, Cluster, rows, sets

ENVS = ROOT / "tests/python/envs"
sys.path.insert(0, str(ENVS))
import normalized  # noqa: E402
from normalized import CENTRE, PRIZE, SPREAD  # noqa: E402

JOB = """
algorithm = "ppo"
env.gymnasium = "normalized.py:make"
rollout = { envs = 8, steps = 32, lanes = 2, lag = 1, batch_mode = "complete_episodes" }
train = { lr = 0.01 }
stop.updates = 12
"""
BEST, GOOD = 4 * PRIZE, 3.6 * PRIZE
# Those of the first statistics: 100 steps, the resets of their 25 episodes, and the first reset.
FIRST_SAMPLES = 126


def train(cluster, out, *more, workers=1):
    shutil.copy(ENVS / "normalized.py", cluster.folder)
    return cluster.ask("train", cluster.job(JOB), "--out", out, "--workers", workers, *more)


def judged(cluster, run, *more):
    function = sets(evaluation__function="normalized.py:judge")
    return cluster.ask("eval", run, "--episodes", 50, *function, *more)["metrics"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("normalized"))
    cluster.done = train(cluster, "run", *sets(evaluation__every=12, evaluation__episodes=50))
    yield cluster
    cluster.close()


def test_training_evaluations_and_the_checkpoint_earn_the_same_unscaled_return(trained):
    last = rows(trained.folder / "run")[-1]
    assert GOOD < last["return_mean"] <= BEST
    # RecordEpisodeStatistics stands inside the wrappers, and sees the same episodes.
    assert GOOD < last["episode/episode/r"] <= BEST
    evaluated = trained.ask("eval", "run")
    assert GOOD < evaluated["return_mean"] == trained.done["evaluation_return"]
    assert evaluated["return_mean"] == evaluated["metrics"]["episode/episode/r"]


def test_an_evaluation_function_gets_the_statistics_of_every_sample_of_training(trained):
    metrics = judged(trained, "run")
    assert GOOD < metrics["return_mean"] <= BEST
    # Each environment of a batch is reset once, and once more after each of its 8 episodes.
    assert metrics["count"] == FIRST_SAMPLES + 12 * 8 * (32 + 8 + 1)
    assert metrics["mean"] == pytest.approx(CENTRE[0], abs=0.1 * SPREAD[0])


def test_other_workers_and_a_resume_give_the_same_weights(trained):
    train(trained, "halves", *sets(stop__updates=5), workers=2)
    resumed = train(trained, "halves", "--resume", workers=2)
    assert resumed["reproducible"]
    assert resumed["weights_hash"] == trained.done["weights_hash"]


def test_collected_episodes_have_normalised_observations_and_unscaled_rewards(trained):
    done = trained.ask("collect", "run", "--episodes", 40, "--out", "log.json", "--workers", 1)
    lines = [json.loads(line) for line in (trained.folder / "log.json").read_text().splitlines()]
    rewards, seen = (np.concatenate([line[key] for line in lines]) for key in ("rewards", "obs"))
    assert set(rewards) <= {0, PRIZE}
    assert GOOD < done["return_mean"] == rewards.sum() / 40
    assert seen.std(axis=0) == pytest.approx([1, 1, 0], abs=0.2)

    clone = 'algorithm = "bc"\ndata.train = "log.json"\nstop.updates = 1'
    trained.ask("train", trained.job(clone, "clone.toml"), "--out", "clone")
    wrapped = sets(env__gymnasium="normalized.py:make")
    assert "has no statistics" in trained.rollq("eval", "clone", *wrapped, status=2).stderr


def test_a_job_that_starts_from_a_run_starts_with_its_statistics(trained):
    done = train(trained, "later", *sets(model__init_from="run", stop__updates=1, train__lr=0))
    assert done["return_mean"] > GOOD
    assert judged(trained, "later")["count"] == FIRST_SAMPLES + 13 * 8 * (32 + 8 + 1)


def test_a_policy_is_refused_where_its_observations_are_not_normalised(trained):
    bare = sets(env__gymnasium="normalized.py:Offset")
    assert "wrap it as it was in training" in trained.rollq("eval", "run", *bare, status=2).stderr


@pytest.mark.parametrize(
    "env",
    [
        {"gymnasium": "normalized.py:Hidden", "save_state": "true"},
        {"gymnasium": "normalized.py:vector", "vector": "true", "params__kind": "Async"},
        {"gymnasium": "normalized.py:vector", "vector": "true", "params__kind": "outside"},
    ],
)
def test_the_wrappers_are_found_wherever_they_stand(cluster, env):
    changes = {f"env__{key}": value for key, value in env.items()}
    done = train(cluster, "run", *sets(rollout__batch_mode="truncate_episodes", **changes))
    assert GOOD < done["return_mean"] <= BEST
    assert GOOD < cluster.ask("eval", "run", "--episodes", 32)["return_mean"] <= BEST


def raw_observations():
    return np.float32(CENTRE + SPREAD * np.random.default_rng(1).normal(size=(200, 3)))


def test_an_export_and_the_client_take_what_enters_the_wrapper(trained):
    file, seen = trained.folder / "policy.onnx", raw_observations()
    export = trained.rollq("export", "run", "--onnx", file, "--safetensors", "policy.safetensors")
    assert "normalises observations itself" in export.stderr
    assert not list(trained.folder.glob("*.normalizers.json"))
    (actions,) = onnxruntime.InferenceSession(file).run(["action"], {"observation": seen})
    assert np.mean(actions == (seen[:, 0] > CENTRE[0])) > 0.9
    assert safetensors.numpy.load_file(trained.folder / "policy.safetensors")["filter.limit"] == 2
    with rollq.load_policy(trained.folder / "run", programs=BIN) as policy:
        assert policy(seen).tolist() == actions.tolist()


def test_statistics_that_an_export_cannot_hold_are_written_beside_it(cluster):
    train(cluster, "run", *sets(env__params__outside="tanh"))
    export = cluster.rollq("export", "run", "--onnx", "policy.onnx")
    assert "policy.onnx.normalizers.json" in export.stdout
    assert "cannot hold all that the wrappers do" in export.stderr
    (held,) = json.loads((cluster.folder / "policy.onnx.normalizers.json").read_text())
    seen = raw_observations()
    wrapped = np.tanh((seen - held["mean"]) / np.sqrt(np.add(held["var"], held["epsilon"])))
    session = onnxruntime.InferenceSession(cluster.folder / "policy.onnx")
    (actions,) = session.run(["action"], {"observation": np.float32(wrapped)})
    assert np.mean(actions == (seen[:, 0] > CENTRE[0])) > 0.9


def test_an_estimate_takes_a_log_in_its_own_units_or_is_refused(trained):
    env, random = normalized.Offset(), np.random.default_rng(1)
    with (trained.folder / "raw.jsonl").open("w") as file:
        for episode in range(1000):
            seen, _ = env.reset(seed=episode)
            action = int(random.integers(2))
            step = {"obs": seen.tolist(), "action": action, "reward": env.step(action)[1]}
            print(json.dumps(step | {"prob": 0.5, "terminated": True}), file=file)
    quick = sets(estimate__hidden="[]", estimate__max_rounds=2, estimate__resamples=100)
    of_raw = ("--data", "raw.jsonl", *quick)
    refusal = trained.ask("estimate", "run", *of_raw, status=2)["error"]
    assert "data.observations_normalized" in refusal
    stated = trained.ask("estimate", "run", *of_raw, *sets(data__observations_normalized="false"))
    assert stated["wis"]["value"] > 0.9 * PRIZE

    trained.rollq("collect", "run", "--episodes", 4, "--out", "own.json", "--workers", 1)
    of_own = ("--data", "own.json", *quick)
    assert trained.ask("estimate", "run", *of_own)["episodes"] == 4
    bare = sets(env__gymnasium="normalized.py:Offset")
    train(trained, "bare", *bare, *sets(stop__updates=1))
    assert "learnt without one" in trained.ask("estimate", "bare", *of_own, status=2)["error"]

    wrapped = sets(env__gymnasium="normalized.py:make")
    assert "remove the wrapper" in trained.ask("eval", "bare", *wrapped, status=2)["error"]
    start = sets(model__init_from="bare")
    assert "remove the wrapper" in trained.ask("train", "job.toml", *start, status=2)["error"]
    clone = trained.job('algorithm = "bc"\ndata.train = "own.json"\nstop.updates = 1', "bc.toml")
    trained.rollq("train", clone, "--out", "cloned")
    assert "logs of normalised" in trained.ask("eval", "cloned", *bare, status=2)["error"]
