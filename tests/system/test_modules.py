"""Users' PyTorch modules, losses and algorithms in Python, through the real programs."""

import os
import shutil
import signal
import sys

import numpy as np
import onnxruntime
import pytest
import rollq
import safetensors.numpy
from cluster import BIN, CARTPOLE, ROOT, needs_torch, rows, sets
from pages import blocks

SEEDS = int(os.environ.get("ROLLQ_SEEDS", 1))
ONE_WORKER = ("--workers", 1, "--cpus", 1)
SHORT_REPLAY = sets(
    rollout__envs=2,
    rollout__steps=16,
    rollout__lanes=1,
    train__learning_starts=32,
    train__minibatch=16,
    train__replay_ratio=0.25,
)


@pytest.fixture(autouse=True)
def patient(cluster):
    """Importing torch on a busy machine takes longer than the tests' usual lease."""
    cluster.env["ROLLQ_LEASE"] = "10s"


def documented(words):
    (block,) = (block for block in blocks("docs/models.md", "python") if words in block)
    return block


def job_of(cluster, algorithm, env="CartPole-v1"):
    kind = "gymnasium" if ":" in env else "id"
    return cluster.job(f'algorithm = "{algorithm}"\nenv.{kind} = "{env}"\nstop.updates = 4\n')


def check_resume_is_exact(cluster, *job, updates=4):
    """The two halves have other workers than the whole, and the second has only its checkpoint."""
    whole = cluster.ask("train", *job, "--workers", 2, *sets(stop__updates=updates))
    cluster.rollq("train", *job, *ONE_WORKER, "--out", "half", *sets(stop__updates=updates // 2))
    for file in cluster.folder.glob("*.py"):
        file.unlink()
    shutil.move(cluster.folder / "half", cluster.folder / "run")
    resumed = cluster.ask("train", "run", "--resume", *ONE_WORKER, *sets(stop__updates=updates))
    assert resumed["weights_hash"] == whole["weights_hash"]
    return resumed


CAMERA = """
import gymnasium, numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

class Camera(gymnasium.Env):
    observation_space = Dict(
        turn=Discrete(3, start=1), action_mask=MultiBinary(3),
        camera=Box(0, 255, (4, 5, 3), np.uint8), arm=Box(-1, 1, (2,)),
    )
    action_space = Discrete(3)

    def look(self):
        camera = self.np_random.integers(256, size=(4, 5, 3), dtype=np.uint8)
        arm = (camera[1, 2, :2] / 255).astype(np.float32)
        return {"turn": 2, "action_mask": np.int8([1, 0, 1]), "camera": camera, "arm": arm}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        assert action != 1
        return self.look(), float(action), bool(self.np_random.random() < 0.2), False, {}
"""

EYES = """
import dataclasses, torch
from torch import nn
from parts import head

@dataclasses.dataclass
class Result:
    outputs: torch.Tensor
    value: torch.Tensor

class Eyes(nn.Module):
    def __init__(self, space, outputs, filters):
        super().__init__()
        assert set(space) == {"arm", "camera", "turn"} and space["camera"].shape == (3, 4, 5)
        self.eye = nn.Sequential(nn.Conv2d(3, filters, 2), nn.BatchNorm2d(filters), nn.Flatten())
        self.head = head(12 * filters, outputs + 1)
        self.register_buffer("never", torch.tensor([-torch.inf, 2.0**40 + 1], dtype=torch.float64))

    def forward(self, seen):
        # The module is first tried on made-up rows, which hold only 0 and 1.
        if seen["camera"].max() > 0.1 and not torch.jit.is_tracing():
            assert torch.allclose(seen["camera"][:, :2, 1, 2], seen["arm"])
            assert (seen["turn"] == torch.tensor([0, 1, 0])).all()
        assert self.training == torch.is_grad_enabled() or torch.jit.is_tracing()
        last = self.head(self.eye(seen["camera"]))
        return Result(last[:, 1:], last[:, 0])
"""
PARTS = """
from torch import nn
def head(inputs, outputs):
    return nn.Sequential(nn.Dropout(0.3), nn.LazyLinear(outputs))
"""


def camera_job(cluster):
    for text, name in ((CAMERA, "env.py"), (EYES, "net.py"), (PARTS, "parts.py")):
        cluster.job(text, name)
    return cluster.job("""
        algorithm = "ppo"
        env.gymnasium = "env.py:Camera"
        model = { module = "net.py:Eyes", params = { filters = 2 } }
        rollout = { envs = 2, steps = 8, lanes = 1 }
        train = { epochs = 2, minibatch = 8 }
        stop.updates = 3
    """)


def test_a_module_trains_on_a_dict_and_keeps_its_buffers(cluster):
    cluster.rollq("train", camera_job(cluster), *ONE_WORKER, "--out", "run")
    (cluster.folder / "net.py").unlink()
    cluster.rollq("export", "run", "--safetensors", "weights")
    saved = safetensors.numpy.load_file(cluster.folder / "weights")
    # Batch normalisation has seen each minibatch of each epoch, and nothing else.
    assert saved["actor.file.eye.1.num_batches_tracked"] == 3 * 2 * 2
    assert np.all(saved["actor.file.eye.1.running_var"] != 1)
    assert saved["actor.file.never"].tolist() == [-np.inf, 2**40 + 1]


@pytest.mark.long
def test_dropout_and_buffers_resume_exactly_and_the_run_acts_anywhere(cluster):
    job = (camera_job(cluster), *sets(rollout__lanes=2))
    assert check_resume_is_exact(cluster, *job)["reproducible"]
    assert cluster.ask("eval", "run", "--episodes", 2)["episodes"] == 2
    cluster.rollq("export", "run", "--onnx", "policy.onnx")
    camera = np.random.default_rng(1).integers(256, size=(5, 4, 5, 3))
    seen = np.hstack([camera[:, 1, 2, :2] / 255, camera.reshape(5, -1), [[0, 1, 0]] * 5])
    inputs = {"observation": seen.astype(np.float32), "mask": np.array([[True, False, True]] * 5)}
    action, scores = onnxruntime.InferenceSession(cluster.folder / "policy.onnx").run(None, inputs)
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        decision = policy.act(*inputs.values())
    np.testing.assert_allclose(scores, decision.scores, atol=1e-5)
    np.testing.assert_array_equal(action, decision.action)


@pytest.mark.long
def test_a_recurrent_module_learns_from_the_states_that_acted_and_exports(cluster):
    cluster.job(documented("class Recurrent"), "net.py")
    one_step = sets(rollout__lag=0, train__epochs=1, train__minibatch=10_000, train__lr=0.02)
    module = sets(model__module="net.py:Recurrent", model__sequence=5, stop__updates=3)
    cluster.rollq("train", cluster.job(), *ONE_WORKER, "--out", "run", *one_step, *module)
    assert [abs(update["kl"]) < 1e-7 for update in rows(cluster.folder / "run")] == [True] * 3
    cluster.rollq("export", "run", "--onnx", "policy.onnx")
    random = np.random.default_rng(1)
    seen, state = (random.standard_normal((3, width), np.float32) for width in (4, 32))
    session = onnxruntime.InferenceSession(cluster.folder / "policy.onnx")
    _, scores, next_state = session.run(None, {"observation": seen, "state": state})
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        decision = policy.act(seen, state=state)
    np.testing.assert_allclose(scores, decision.scores, atol=1e-5)
    np.testing.assert_allclose(next_state, decision.next_state, atol=1e-5)


SAME_LOSS = """
import torch

def loss(batch, out, model):
    if "outputs" in out and not model.state_size:
        returned = model(batch["observation"])
        outputs = returned[0] if isinstance(returned, tuple) else returned
        assert torch.allclose(outputs, out["outputs"], atol=1e-4)
    return out["loss"]
"""
SMALL = sets(model__hidden=[16, 16])
ON_POLICY = sets(rollout__envs=4, rollout__steps=40, train__entropy=0.05, train__weight_decay=0.1)
PPO = [*ON_POLICY, *sets(train__minibatch=64, train__value_clip=0.05, train__critic_lr=0.01)]
ENCODERS = sets(model__convolutions=[[4, 2, 1]], model__layer_norm="true")


def slow(*case, marks=()):
    return pytest.param(*case, marks=[pytest.mark.long, *marks])


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("ppo", "Pendulum-v1", [*PPO, *sets(train__recompute_advantages="false")]),
        slow("ppo", "env.py:Camera", [*PPO, *ENCODERS], marks=[needs_torch]),
        slow("ppo", "CartPole-v1", [*PPO, *sets(model__memory="lstm")], marks=[needs_torch]),
        slow(
            "impala",
            "CartPole-v1",
            [*ON_POLICY, *sets(model__memory="gru", model__critic="shared")],
            marks=[needs_torch],
        ),
        slow("pg", "CartPole-v1", ON_POLICY),
        slow(
            "dqn",
            "CartPole-v1",
            [*SHORT_REPLAY, *sets(train__priority_exponent=0.6, train__target_every=5)],
        ),
        slow("sac", "Pendulum-v1", [*SHORT_REPLAY, *sets(train__tau=0.2, train__policy_delay=2)]),
        slow("td3", "Pendulum-v1", [*SHORT_REPLAY, *sets(train__tau=0.2)]),
    ],
)
def test_pythons_networks_and_losses_are_the_built_in_ones(cluster, algorithm, env, settings):
    cluster.job(SAME_LOSS, "loss.py")
    cluster.job(CAMERA, "env.py")
    job = (job_of(cluster, algorithm, env), *ONE_WORKER, *SMALL, *settings)
    cluster.rollq("train", *job, "--out", "ours")
    cluster.rollq("train", *job, "--out", "theirs", *sets(train__loss="loss.py:loss"))
    ours, theirs = (rows(cluster.folder / run)[-1] for run in ("ours", "theirs"))
    assert ours["gradient_norm"] > 0 and any(name.startswith("loss") for name in theirs)
    for name in {n for n in ours if ours[n] is not None} - {"time", "steps_per_second"}:
        assert theirs[name] == pytest.approx(ours[name], rel=2e-3, abs=1e-5), name


NEXT_IS_TRUE = """
import torch

def postprocess(episode, model, bonus):
    seen, later = episode["observation"], episode["next_observation"]
    assert torch.equal(seen[1:], later[:-1])
    # CartPole's position moves by its speed for 0.02 s, also into a batch's final observation.
    moved = (1 - episode["terminated"]) * 0.02 * seen[:, 1]
    assert torch.allclose(later[:, 0], seen[:, 0] + moved, atol=1e-6)
    return {"reward": episode["reward"] + bonus, "speed": later[:, 1]}

def loss(batch, out):
    assert torch.equal(batch["speed"], batch["next_observation"][:, 1])
    return {"loss": out["loss"], "reward": batch["reward"].mean()}
"""


def test_a_python_loss_gets_next_observations_and_waits_only_for_a_learner_with_torch(cluster):
    no_torch = cluster.folder / "python"
    no_torch.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    no_torch.chmod(0o755)
    cluster.env["ROLLQ_LEASE"] = "2s"
    cluster.broker()
    cluster.learner("--exec", "always", "--python", no_torch)
    cluster.worker("--exec", "always", "--python", no_torch)
    cluster.job(NEXT_IS_TRUE, "loss.py")
    job = (cluster.job(), *sets(stop__updates=2))
    loss = sets(train__loss="loss.py:loss", train__params__bonus=2)
    train = cluster.start_rollq("train", *job, *loss, "--out", "run")
    train.says("lacks the capability pytorch.*pip install torch")
    cluster.learner("--exec", "always")
    train.finish()
    assert [update["loss_reward"] for update in rows(cluster.folder / "run")] == [3, 3]


@pytest.mark.long
def test_a_module_waits_for_a_worker_with_torch(cluster):
    cluster.broker()
    cluster.learner("--exec", "always")
    cluster.worker("--exec", "always", "--python", "/bin/false")
    cluster.job(documented("class Net"), "net.py")
    cluster.job(documented("smoothness"), "loss.py")
    own = sets(model__module="net.py:Net", train__loss="loss.py:loss", stop__updates=2)
    train = cluster.start_rollq("train", cluster.job(), *own, "--out", "run")
    train.says("no worker can run it.*lacks the capability pytorch")
    cluster.worker("--exec", "always")
    train.finish()
    assert rows(cluster.folder / "run")[-1]["loss_jump"] > 0


NOISY = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self, space, outputs):
        hidden = nn.Linear(space.shape[0], 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Tanh()
        super().__init__(*hidden, nn.Linear(16, outputs))
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("impala", "Pendulum-v1", ON_POLICY),
        ("dqn", "CartPole-v1", [*SHORT_REPLAY, *sets(train__target_every=3)]),
        ("sac", "Pendulum-v1", [*SHORT_REPLAY, *sets(model__critic_module="critic.py:Critic")]),
        ("td3", "Pendulum-v1", SHORT_REPLAY),
    ],
)
def test_each_algorithm_resumes_a_noisy_module_exactly(cluster, algorithm, env, settings):
    cluster.job(NOISY, "net.py")
    cluster.job(documented("class Critic"), "critic.py")
    job = (job_of(cluster, algorithm, env), *settings, *sets(model__module="net.py:Net"))
    check_resume_is_exact(cluster, *job, updates=6)
    assert rows(cluster.folder / "run")[-1]["gradient_norm"] > 0


@pytest.mark.long
def test_a3c_brings_buffers_back_from_its_workers(cluster):
    cluster.job(NOISY, "net.py")
    job = (job_of(cluster, "a3c"), *sets(model__module="net.py:Net", rollout__lanes=1))
    cluster.rollq("train", *job, *ONE_WORKER, "--out", "run")
    cluster.rollq("export", "run", "--safetensors", "weights")
    saved = safetensors.numpy.load_file(cluster.folder / "weights")
    assert saved["actor.file.1.num_batches_tracked"] == 4


@pytest.mark.long
@pytest.mark.parametrize("algorithm", ["bc", "cql"])
def test_a_module_learns_from_logs(cluster, algorithm):
    cluster.rollq("train", cluster.job(), "--out", "logger", *sets(stop__updates=1))
    cluster.rollq("collect", "logger", "--episodes", 20, "--out", "log.json")
    cluster.job(documented("class Net"), "net.py")
    job = cluster.job(f"""
        algorithm = "{algorithm}"
        data = {{ train = "log.json", test = "log.json" }}
        model.module = "net.py:Net"
        evaluation.every = 5
        stop.updates = 10
    """)
    assert cluster.ask("train", job, "--out", "run")["best_return"] is not None
    first, *_, last = rows(cluster.folder / "run")
    name = "policy_loss" if algorithm == "bc" else "value_loss"
    assert last[name] < first[name]


@pytest.mark.long
@pytest.mark.parametrize("has_replay", [False, True])
def test_an_algorithm_of_ones_own_resumes_exactly(cluster, has_replay):
    if has_replay:
        shutil.copytree(ROOT / "examples/own-algorithm", cluster.folder, dirs_exist_ok=True)
        job = ("job.toml", *SHORT_REPLAY, *sets(train__priority_exponent=0.5))
    else:
        cluster.job(documented("class Learner"), "mine.py")
        job = (job_of(cluster, "mine.py:Learner"),)
    check_resume_is_exact(cluster, *job, updates=6)
    assert rows(cluster.folder / "run")[-1]["loss"] > 0


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
@pytest.mark.parametrize("example", ["own-algorithm", "curiosity"])
def test_the_examples_learn(cluster, example, seed):
    done = cluster.ask("train", ROOT / "examples" / example / "job.toml", *sets(seed=seed))
    print(example, "with seed", seed, "took", done["steps"], "steps")
    assert done["stopped_by"] == "return_mean"


MORTAL = """
import os, signal, torch
from torch import nn

class Net(nn.Linear):
    def __init__(self, space, outputs, marks):
        super().__init__(4, outputs)
        self.marks, self.calls = marks, 0

    def forward(self, x):
        self.calls += 1
        mark = f"{self.marks}/{'learner' if self.training else 'worker'}"
        is_due = self.calls > 40 or os.path.islink(mark)
        if is_due and len(x) == (256 if self.training else 2) and os.path.exists(mark):
            if not os.path.islink(mark):
                os.remove(mark)
            os.kill(os.getpid(), signal.SIGSEGV)
        return super().forward(x)
"""


def mortal_job(cluster):
    cluster.job(MORTAL, "net.py")
    module = sets(model__module="net.py:Net", model__params__marks=f'"{cluster.folder}"')
    return (cluster.job(), *ONE_WORKER, *module, *sets(checkpoint__every=5))


@pytest.mark.long
def test_crashes_of_a_module_change_no_bit(cluster):
    undisturbed = cluster.ask("train", *mortal_job(cluster))
    marks = [cluster.folder / name for name in ("learner", "worker")]
    for mark in marks:
        mark.touch()
    disturbed = cluster.rollq("train", *mortal_job(cluster), "--json")
    assert not any(mark.exists() for mark in marks)
    assert f"killed by signal {signal.SIGSEGV.value}" in disturbed.stderr
    assert disturbed.json["weights_hash"] == undisturbed["weights_hash"]


@pytest.mark.long
def test_a_module_that_always_crashes_ends_its_job_and_shows_where(cluster):
    (cluster.folder / "learner").symlink_to("job.toml")
    never_saved = sets(checkpoint__every=0)
    said = cluster.rollq("train", *mortal_job(cluster), *never_saved, status=1).stderr
    assert 'net.py", line 17 in forward' in said


MODULE = (
    "import random, torch\n"
    "class Net(torch.nn.Linear):\n"
    "    def __init__(self, space, outputs):\n"
    "        super().__init__(4, outputs)\n"
    "    def forward(self, x):\n"
    "        return {}\n"
)
LOSS = "def loss(batch, out):\n    return {}\n"


@pytest.mark.parametrize(
    ("key", "text", "words"),
    [
        ("model__module", MODULE.format("x[:, 1:] @ self.weight"), ['"own.py", line 6', "shapes"]),
        slow("model__module", MODULE.format("x"), ["outputs shaped [2, 2]", "shaped [2, 4]"]),
        slow("model__module", MODULE.format("x[:, :2] * random.random()"), ["different outputs"]),
        slow("model__module", MODULE.format("super().forward(x).cumsum(0)"), ["others in its"]),
        slow("model__module", "import nowhere\n", ["cannot import 'nowhere'"]),
        slow("model__module", "def Net(space): pass\n", ["is called with the observation space"]),
        slow("train__loss", LOSS.format("batch['gain']"), ['"own.py", line 2', "KeyError: 'gain'"]),
        slow("train__loss", LOSS.format("out['value']"), [".mean()"]),
        slow("train__loss", LOSS.format("batch['reward'].sum()"), ["does not depend on the model"]),
    ],
)
def test_check_shows_what_is_wrong_in_python(cluster, key, text, words):
    cluster.job(text, "own.py")
    target = "own.py:loss" if key == "train__loss" else "own.py:Net"
    said = cluster.rollq("check", cluster.job(), *sets(**{key: target}), status=2).stderr
    assert all(word in said for word in words) and "rollq_modules" not in said, said


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (sets(model__module="net.py"), "after a colon a class"),
        (sets(model__module="gone.py:Net"), "model.module: there is no"),
        (sets(model__params__width=3), "add module ="),
        (sets(train__params__bonus=3), "they are for your own Python"),
        (sets(model__module="net.py:Net", model__memory="lstm"), "take and return a state"),
        (sets(model__module="net.py:Net", train__loss="net.py"), "TorchScript cannot go with"),
        (sets(model__module="net.py:Net", train__backend="fused"), "Python code runs in PyTorch"),
        (sets(model__critic_module="net.py:Net"), "it takes no model.critic_module"),
        (sets(algorithm="dqn", train__loss="net.py"), "takes a loss in Python"),
        (sets(algorithm="net.py"), "after a colon a class"),
        (sets(algorithm="net.py:Net", train__minibatch=7), "set train.replay to true"),
        (sets(algorithm="net.py:Net", train__policy="squashed"), "a box with finite bounds"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(cluster, settings, words):
    cluster.job("Net = None\n", "net.py")
    job = cluster.job(CARTPOLE.replace("epochs = 2", ""))
    assert words in cluster.rollq("check", job, *settings, status=2).stderr
