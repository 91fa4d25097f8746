"""Encoders for the members of an observation, stacked vectors, and critics that see more."""

import json
import shutil
import sys
import tomllib

import numpy as np
import onnxruntime
import pytest
import rollq
from cluster import BIN, ROOT, needs_torch, rows, sets
from safetensors.numpy import load_file

ENVS = ROOT / "tests/python/envs"
sys.path.insert(0, str(ENVS))
from sights import Harvest, Lookout  # noqa: E402

BRIEF = "rollout = { envs = 2, lanes = 1, steps = 8, lag = 0 }\nstop.updates = 2\n"
LOOKOUT = 'algorithm = "ppo"\nenv.gymnasium = "sights.py:Lookout"\n'
HARVEST = 'algorithm = "ppo"\nenv.pettingzoo = "sights.py:Harvest"\n'


@pytest.fixture(autouse=True)
def _sights(cluster):
    shutil.copy(ENVS / "sights.py", cluster.folder)


def train(cluster, job, *flags, out="run"):
    cluster.rollq("train", cluster.job(job), "--out", out, "--workers", 1, *flags)
    return cluster.folder / out


def stored_model(run):
    return tomllib.loads((run / "job.toml").read_text())["model"]


def weights_of(run):
    rollq.export(run, safetensors=run / "policy.safetensors", programs=BIN)
    return load_file(run / "policy.safetensors")


@needs_torch
def test_every_route_agrees_on_a_model_with_encoders(cluster):
    model = """
    env.frame_stack = 2
    train.lr = 0.01
    [model]
    observation_filter = "mean_std"
    critic_input = "secret"
    inputs.maps.1 = { convolutions = [[3, 2, 1]], hidden = [5] }
    """
    run = train(cluster, LOOKOUT + BRIEF + model)
    assert stored_model(run)["convolutions"] == "auto"
    weights = weights_of(run)
    shapes = {name: array.shape for name, array in weights.items()}
    assert shapes["actor.encoder.0.conv.0.weight"] == (16, 2 * 3, 3, 3)
    assert shapes["actor.encoder.2.conv.0.weight"] == (16, 2 * 2, 3, 3)
    assert shapes["actor.0.weight"] == (256, 2 * (1 + 3) + 256 + 256 + 5)
    camera, flip = np.split(weights["filter.scale"][:361], [360])
    assert np.all(camera == 1) and flip != 1

    rollq.export(run, onnx=run / "policy.onnx", programs=BIN)
    session, env = onnxruntime.InferenceSession(run / "policy.onnx"), Lookout()
    frames = [env.reset(seed=1)[0], env.step(0)[0]]
    plain = [np.r_[frame["flip"], np.eye(3)[frame["gear"]]] for frame in frames]
    inputs = {
        "observation": np.float32(np.concatenate(plain)),
        "observation.camera": np.stack([frame["camera"] for frame in frames]),
        "observation.maps.0": np.stack([frame["maps"][0] for frame in frames]),
        "observation.maps.1": np.stack([frame["maps"][1] for frame in frames]),
    }
    action, scores = session.run(["action", "scores"], {k: v[None] for k, v in inputs.items()})
    row = np.concatenate(
        [
            np.ravel(part)
            for frame, numbers in zip(frames, plain, strict=True)
            for part in (frame["camera"], numbers, *frame["maps"], frame["secret"])
        ]
    )
    with rollq.load_policy(run, programs=BIN) as policy:
        np.testing.assert_allclose(policy.act([row]).scores, scores, rtol=1e-4, atol=1e-5)
        unaided = [{k: v for k, v in frame.items() if k != "secret"} for frame in frames]
        assert policy(frames) == policy(unaided) == action[0]
    assert cluster.ask("eval", run, "--episodes", 2)["episodes"] == 2
    assert "use --onnx" in cluster.ask("export", run, "--mlp", "p.mlp", status=2)["error"]


@needs_torch
@pytest.mark.parametrize(
    ("algorithm", "lone"),
    [
        ("sac", "false"),
        ("td3", "true"),
        pytest.param("sac", "true", marks=pytest.mark.long),
        pytest.param("td3", "false", marks=pytest.mark.long),
    ],
)
def test_actor_critics_take_images_and_resume_exactly(cluster, algorithm, lone):
    job = f"""
    env.params = {{ steers = true, lone = {lone} }}
    env.frame_stack = 2
    train = {{ learning_starts = 8, minibatch = 4, replay_ratio = 0.25 }}
    """
    flags = sets(algorithm=algorithm)
    whole = weights_of(train(cluster, LOOKOUT + BRIEF + job, *flags, out="whole"))
    train(cluster, LOOKOUT + BRIEF + job, *flags, *sets(stop__updates=1))
    resumed = weights_of(train(cluster, LOOKOUT + BRIEF + job, *flags, "--resume"))
    assert any(".conv." in name for name in whole)
    np.testing.assert_equal(resumed, whole)


@needs_torch
def test_the_actor_learns_beside_a_critic_of_the_state_and_acts_without_it(cluster):
    run = train(cluster, HARVEST + BRIEF + 'model.critic_input = "state"\ntrain.lr = 0.01')
    assert weights_of(run)["actor.0.weight"].shape == (64, Harvest.CROPS)
    rollq.export(run, onnx=run / "policy.onnx", mlp=run / "policy.mlp", programs=BIN)
    fields = np.eye(Harvest.CROPS, dtype=np.float32)
    session = onnxruntime.InferenceSession(run / "policy.onnx")
    actions, scores = session.run(["action", "scores"], {"observation": fields})
    with rollq.load_policy(run, programs=BIN) as policy:
        assert [policy(field) for field in fields] == list(policy(fields)) == list(actions)
        for state in (0, 50):
            given = np.c_[fields, np.full((Harvest.CROPS, 2), state)]
            np.testing.assert_allclose(policy.act(given).scores, scores, atol=1e-5)


def test_stacked_vectors_are_recorded_and_learnt_from(cluster):
    job = 'algorithm = "ppo"\nenv = { gymnasium = "CartPole-v1", frame_stack = 3 }\n' + BRIEF
    run = train(cluster, job)
    cluster.rollq("collect", run, "--episodes", 1, "--out", "log.json", "--workers", 1, "--greedy")
    batch = json.loads((cluster.folder / "log.json").read_text().splitlines()[0])
    stacks = np.reshape(batch["obs"], (-1, 3, 4))
    assert np.all(stacks[0] == stacks[0, 0]) and np.any(stacks[1, 2] != stacks[1, 1])
    np.testing.assert_equal(stacks[1:, :2], stacks[:-1, 1:])
    with rollq.load_policy(run, programs=BIN) as policy:
        assert [policy(list(stack)) for stack in stacks] == batch["actions"]
    clone = train(cluster, 'algorithm = "bc"\ndata.train = "log.json"\nstop.updates = 1', out="bc")
    assert weights_of(clone)["actor.0.weight"].shape == (64, 12)


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("inputs.camra.hidden = [8]", "did you mean 'camera'"),
        ("inputs.camera.hiden = [8]", "unknown key 'model.inputs.camera.hiden'"),
        ('inputs.flip.convolutions = "atari"', "model.inputs.flip.convolutions need"),
        ('inputs.camera.convolutions = "atari"', "convolution 2 of model.inputs.camera"),
        ('critic_input = "secrt"', "has no member 'secrt'"),
        ('critic_input = "state"', "needs a method state()"),
        ('critic_input = "secret"\ncritic = "shared"', "a shared critic sees what the actor does"),
    ],
)
def test_a_model_that_does_not_fit_the_observation_is_refused(cluster, model, advice):
    refused = cluster.rollq("check", cluster.job(f"{LOOKOUT}{BRIEF}[model]\n{model}"), status=None)
    assert refused.status != 0 and advice in refused.stderr


@pytest.mark.long
def test_minigrid_is_learnt_from_its_id_alone(cluster):
    job = 'algorithm = "ppo"\nenv.gymnasium = "MiniGrid-Empty-5x5-v0"\n'
    run = train(cluster, job + "stop = { steps = 100_000, return_mean = 0.9 }")
    assert rows(run)[-1]["return_mean"] >= 0.9
    assert (
        "left out of what the model sees: observation['mission']" in (run / "log.txt").read_text()
    )


@needs_torch
@pytest.mark.long
@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("ppo", ""),
        ("dqn", "lone = true"),
        ("sac", "steers = true"),
        ("td3", "steers = true, lone = true"),
    ],
)
def test_images_are_learnt_from(cluster, algorithm, params):
    """Without the camera, or without `flip` in a Dict, the mean return is 0. The best is 4."""
    job = f"env.params = {{ {params} }}\nstop = {{ steps = 60_000, return_mean = 2 }}\n"
    if algorithm == "ppo":
        job += "rollout = { envs = 8, steps = 32 }\n"
    else:
        job += "train = { minibatch = 32, replay_ratio = 0.25, learning_starts = 200 }\n"
    run = train(cluster, LOOKOUT + job, *sets(algorithm=algorithm))
    assert rows(run)[-1]["return_mean"] >= 2


@needs_torch
@pytest.mark.long
def test_a_critic_of_the_state_beats_independent_ppo(cluster):
    def suited(seed, critic_input):
        job = f"""{HARVEST}seed = {seed}
        rollout = {{ envs = 8, steps = 50, lanes = 1 }}
        stop.updates = 15
        model.critic_input = "{critic_input}"
        """
        run = train(cluster, job, out=f"run-{seed}-{critic_input}")
        return rows(run)[-1]["episode/north/suited"]

    independent, centralised = ([suited(seed, key) for seed in (1, 2, 3)] for key in ("", "state"))
    assert min(centralised) > max(independent) + 0.3
