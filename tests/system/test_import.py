"""`rollq import`, against real models of Stable-Baselines3."""

import tomllib
import zipfile

import numpy as np
import onnxruntime
import pytest
import rollq
from cluster import BIN, needs_torch, rows, sets
from sb3_models import Arm, Camera, Dials, Drone, Noise, Panel, Still, Switches, save_model

long = pytest.mark.long
STATISTICS = ("--vec-normalize", "statistics.pkl")
ONE_WORKER = ("--workers", 1)


def imported(cluster, env, *flags, status=0):
    name = env if isinstance(env, str) else f"envs.py:{env.__name__}"
    return cluster.ask("import", "model.zip", "--env", name, "--out", "run", *flags, status=status)


def observations_of(env, count=100):
    env.observation_space.seed(1)
    return [env.observation_space.sample() for _ in range(count)]


def their_action(model, observation):
    normalizer = model.get_vec_normalize_env()
    seen = normalizer.normalize_obs(observation) if normalizer else observation
    return model.predict(seen, deterministic=True)[0]


def assert_same_actions(cluster, model, env):
    observations = observations_of(env)
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        ours = np.array([policy(one) for one in observations])
    theirs = np.array([their_action(model, one) for one in observations])
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    assert len(np.unique(theirs, axis=0)) > 1


def test_ppo_with_statistics_acts_alike_is_exported_and_trains_on(cluster):
    network = {"net_arch": {"pi": [24, 16], "vf": [32]}}
    options = {"learning_rate": lambda left: 1e-3 * left, "gamma": 0.9, "policy_kwargs": network}
    model = save_model(cluster.folder, "PPO", Arm, normalize={"epsilon": 1e-2}, **options)

    error = imported(cluster, Arm, status=2)["error"]
    assert "trained under VecNormalize" in error
    assert "--vec-normalize statistics.pkl" in error
    assert not (cluster.folder / "run").exists()

    assert imported(cluster, Arm, *STATISTICS)["action_difference"] < 1e-5
    assert_same_actions(cluster, model, Arm)
    job = tomllib.loads((cluster.folder / "run/job.toml").read_text())
    assert (job["model"]["hidden"], job["model"]["critic_hidden"]) == ([24, 16], [32])
    assert job["train"]["lr"] == {"start": 1e-3, "end": 0, "steps": 128, "stretch": True}
    assert (job["train"]["gamma"], job["train"]["normalize_rewards"]) == (0.9, True)

    cluster.ask("export", "run", "--onnx", "policy.onnx")
    session = onnxruntime.InferenceSession(cluster.folder / "policy.onnx")
    batch = np.array(observations_of(Arm))
    (actions,) = session.run(["action"], {"observation": batch})
    np.testing.assert_allclose(actions, their_action(model, batch), rtol=0, atol=1e-5)

    (cluster.folder / "envs.py").unlink()
    assert cluster.ask("eval", "run", "--episodes", 2)["length_mean"] == 20
    assert cluster.ask("train", "run", "--resume", *ONE_WORKER)["updates"] == 2
    # With any other scale, the deviations that it draws with would have another entropy.
    reach = (Arm.action_space.high - Arm.action_space.low) / 2
    log_std = model.policy.log_std.detach().numpy() - np.log(reach)
    entropy = np.sum(log_std + np.log(2 * np.pi * np.e) / 2)
    assert rows(cluster.folder / "run")[0]["entropy"] == pytest.approx(entropy, abs=0.05)


@long
@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        ("PPO", Noise, {}),
        ("PPO", Dials, {"policy_kwargs": {"net_arch": {"pi": [], "vf": [8, 8]}}}),
        ("PPO", Switches, {}),
        ("PPO", Panel, {"policy": "MultiInputPolicy", "normalize": {"norm_obs_keys": ["speed"]}}),
        ("SAC", Arm, {"normalize": {}, "policy_kwargs": {"net_arch": {"pi": [16], "qf": [8, 8]}}}),
        ("SAC", Panel, {"policy": "MultiInputPolicy", "ent_coef": 0.1}),
        pytest.param("PPO", Drone, {"policy": "CnnPolicy"}, marks=needs_torch),
    ],
)
def test_each_kind_of_model_acts_alike_and_trains_on(cluster, algorithm, env, options):
    model = save_model(cluster.folder, algorithm, env, **options)
    imported(cluster, env, *(STATISTICS if "normalize" in options else ()))
    assert_same_actions(cluster, model, env)
    done = cluster.ask("train", "run", "--resume", *ONE_WORKER)
    assert done["steps"] == 128
    assert np.isfinite(done["metrics"]["value_loss"])
    if algorithm == "SAC":
        temperature = options.get("ent_coef") or model.log_ent_coef.exp().item()
        assert done["metrics"]["temperature"] == pytest.approx(temperature, rel=0.02)


@long
@needs_torch
def test_stacked_images_and_separate_last_layers_act_alike(cluster):
    import torch

    network = {"net_arch": {"pi": [8], "vf": [16]}, "activation_fn": torch.nn.ReLU}
    model = save_model(cluster.folder, "PPO", Camera, "CnnPolicy", frames=2, policy_kwargs=network)
    notes = " ".join(imported(cluster, Camera)["notes"])
    assert "2 frames" in notes
    assert "a copy of its own" in notes
    stacks = np.random.default_rng(0).integers(256, size=(8, 6, 44, 52), dtype=np.uint8)
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        scores = torch.tensor(policy.act(stacks).scores).log_softmax(1)
    theirs = model.policy.get_distribution(torch.tensor(stacks)).distribution.logits
    np.testing.assert_allclose(scores, theirs.detach(), rtol=0, atol=1e-5)


@long
def test_the_critic_of_ppo_gives_the_originals_values(cluster):
    """With no reward and no discount, the first loss is the square of the value."""
    model = save_model(cluster.folder, "PPO", Still, gamma=0.0, learning_rate=0.0)
    imported(cluster, Still)
    done = cluster.ask("train", "run", "--resume", *ONE_WORKER)
    value = model.policy.predict_values(model.policy.obs_to_tensor(Still.SIGHT)[0]).item()
    assert done["metrics"]["value_loss"] == pytest.approx(value**2, rel=1e-4)


@long
def test_the_critics_of_sac_give_the_originals_values(cluster):
    import torch

    model = save_model(cluster.folder, "SAC", Still, learning_rate=0.0)
    # It then takes the same action at every step.
    model.actor.log_std.bias.data.fill_(-100)
    model.save(cluster.folder / "model.zip")
    imported(cluster, Still)
    done = cluster.ask("train", "run", "--resume", *ONE_WORKER)
    seen = model.policy.obs_to_tensor(Still.SIGHT)[0]
    values = torch.cat(model.critic(seen, model.actor(seen, deterministic=True)))
    assert done["metrics"]["action_value"] == pytest.approx(values.mean().item(), rel=1e-4)


@long
@pytest.mark.parametrize(
    ("algorithm", "env", "options", "complaint"),
    [
        ("A2C", Noise, {}, "a model of A2C"),
        ("TD3", Arm, {}, "a model of TD3 or DDPG"),
        ("DQN", Noise, {}, "a model of DQN"),
        ("PPO", Arm, {"use_sde": True}, "gSDE"),
        ("PPO", Arm, {"normalize": {"clip_obs": 5}}, "clip_obs=5"),
        ("SAC", Arm, {"policy_kwargs": {"n_critics": 3, "net_arch": [8]}}, "n_critics=3"),
    ],
)
def test_what_cannot_be_carried_over_is_refused(cluster, algorithm, env, options, complaint):
    save_model(cluster.folder, algorithm, env, **options)
    flags = STATISTICS if "normalize" in options else ()
    assert complaint in imported(cluster, env, *flags, status=2)["error"]
    assert not (cluster.folder / "run").exists()


@long
def test_other_networks_and_other_spaces_are_refused(cluster):
    import torch
    from stable_baselines3.common.torch_layers import FlattenExtractor

    class Doubling(FlattenExtractor):
        def forward(self, observations):
            return 2 * observations

    for network, complaint in (
        ({"features_extractor_class": Doubling}, "a features extractor of its own"),
        ({"activation_fn": torch.nn.LeakyReLU}, "followed by LeakyReLU"),
    ):
        save_model(cluster.folder, "PPO", Noise, policy_kwargs=network)
        assert complaint in imported(cluster, Noise, status=2)["error"]
    assert "it sees Box(-50 to 100, shape (5,))" in imported(cluster, Dials, status=2)["error"]


@long
def test_statistics_beside_a_model_are_not_read_unless_named(cluster):
    save_model(cluster.folder, "SAC", Arm, policy_kwargs={"net_arch": [8]})
    # Loading this would fail, since the module is not there.
    (cluster.folder / "model").mkdir()
    (cluster.folder / "model/vecnormalize.pkl").write_bytes(b"\x80\x02cabsent\nVecNormalize\n.")
    error = imported(cluster, Arm, status=2)["error"]
    assert "--vec-normalize model/vecnormalize.pkl, or add --no-vec-normalize" in error
    assert imported(cluster, Arm, "--no-vec-normalize")["vec_normalize"] is None
    assert "already holds a run" in imported(cluster, Arm, status=2)["error"]


def test_a_file_that_is_no_model_is_refused(cluster):
    built_in = sets(env__id="CartPole-v1")
    assert "No such file" in imported(cluster, "CartPole-v1", *built_in, status=2)["error"]
    with zipfile.ZipFile(cluster.folder / "model.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    error = imported(cluster, "CartPole-v1", *built_in, status=2)["error"]
    assert "is no model of Stable-Baselines3" in error
    error = imported(cluster, "CartPole-v1", *sets(model__hidden="[8]"), status=2)["error"]
    assert "the imported model decides this key" in error
