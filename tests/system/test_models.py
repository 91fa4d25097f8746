"""Models with memory, and users' own models and losses, through the real programs."""

import math
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rollq
import safetensors.numpy
from cluster import BIN, CARTPOLE, ROOT, needs_torch, rows, sets
from joining import OwnBroker
from torchscript import save_module

RECALL = ROOT / "configs/recall-lstm.toml"
BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/torchscript.md").read_text(), re.DOTALL)
SEEDS = int(os.environ.get("ROLLQ_SEEDS", 1))
each_seed = pytest.mark.parametrize("seed", range(1, SEEDS + 1))
ONE_WORKER = ("--workers", 1)
ONE_STEP_EACH = sets(rollout__lag=0, train__epochs=1, train__minibatch=10_000, stop__updates=4)


def check_learner_saw_what_workers_saw(cluster):
    """With ONE_STEP_EACH, `kl` compares the learner's probabilities with those that acted."""
    updates = rows(cluster.folder / "run")
    assert [abs(update["kl"]) < 1e-7 for update in updates] == [True] * 4
    # A uniform policy would pass whatever it saw.
    assert updates[-1]["entropy"] < updates[0]["entropy"] - 1e-4


def documented(words):
    (block,) = (block for block in BLOCKS if words in block)
    return block


def save_cartpole_model(path):
    body = "h = torch.tanh(x @ self.a)\nreturn (h @ self.b, h @ self.c)"
    save_module(path, body, "Tuple[Tensor, Tensor]", a=(4, 32), b=(32, 2), c=(32, 1), unused=(1,))


@each_seed
@pytest.mark.long
@needs_torch
def test_a_memory_solves_what_an_mlp_cannot(cluster, seed):
    def best(**settings):
        return cluster.ask("train", RECALL, *ONE_WORKER, *sets(seed=seed, **settings))[
            "best_return"
        ]

    with_memory, without = best(), best(model__memory="none", model__critic="separate")
    print("seed", seed, "with an LSTM", with_memory, "without", without)
    assert with_memory >= 9.9
    # Guessing gives 5, give or take 0.16 over 100 episodes.
    assert without < 5.8


@each_seed
@pytest.mark.long
@needs_torch
def test_the_custom_loss_example_solves_cartpole_on_five_workers(cluster, seed):
    broker = OwnBroker(cluster)
    cluster.learner(*broker.flags("learner"))
    for _ in range(5):
        cluster.worker(*broker.flags("worker"), "--exec", "never")
    job = ROOT / "examples/custom-loss/job.toml"
    done = cluster.ask("train", job, *broker.flags("submitter"), *sets(seed=seed))
    print("seed", seed, "solved at step", done["steps"])
    assert (done["stopped_by"], done["reproducible"]) == ("return_mean", True)


# scripts/verify adds the larger network.
@pytest.mark.parametrize("name", ["small", "cpu"] if SEEDS > 1 else ["small"])
@pytest.mark.long
@needs_torch
def test_the_pong_examples_train(cluster, name):
    short = sets(rollout__envs=2, rollout__steps=12, rollout__lanes=1, env__python=sys.executable)
    job = ROOT / f"examples/pong/{name}.toml"
    cluster.rollq(
        "train", job, *ONE_WORKER, "--out", "run", *short, *ONE_STEP_EACH, *sets(train__lr=2e-3)
    )
    check_learner_saw_what_workers_saw(cluster)


MASKED = """
import gymnasium, numpy as np
from gymnasium.spaces import Box, Dict, MultiDiscrete

class Masked(gymnasium.Env):
    observation_space = Box(0, 1, (1,))
    action_space = Dict(a=MultiDiscrete([4, 3]), b=Box(-1, 1, (1,)))
    info = {"action_mask": np.array([1, 0, 0, 1, 0, 1, 1], np.int8)}

    def reset(self, seed=None, options=None):
        return np.ones(1, np.float32), self.info

    def step(self, action):
        assert action["a"][0] in (0, 3) and action["a"][1] in (1, 2)
        reward = (action["a"] == [3, 1]).sum() + action["b"][0]
        return np.ones(1, np.float32), float(reward), True, False, self.info
"""


@pytest.mark.parametrize("algorithm", ["pg", "ppo"])
def test_each_algorithm_learns_masked_composite_actions(cluster, algorithm):
    cluster.job(MASKED, "env.py")
    job = cluster.job(f"""
        algorithm = "{algorithm}"
        env = {{ gymnasium = "env.py:Masked", python = "{sys.executable}" }}
        rollout = {{ envs = 8, steps = 8, lanes = 1, lag = 0 }}
        stop = {{ updates = 25 }}
    """)
    settings = sets(train__lr=0.01, **({"train__epochs": 1} if algorithm == "ppo" else {}))
    done = cluster.ask("train", job, *ONE_WORKER, "--out", "run", *settings)
    # Two legal choices in each part, and one standard normal. At random the return is 1, of 3.
    entropy = 2 * math.log(2) + math.log(2 * math.pi * math.e) / 2
    assert rows(cluster.folder / "run")[0]["entropy"] == pytest.approx(entropy, abs=1e-3)
    assert done["return_mean"] > 2.5


@pytest.mark.long
@needs_torch
def test_a_memory_reaches_the_learner_and_resumes_exactly_on_other_workers(cluster):
    # Fragments of 45 steps end inside a sequence, and the third holds an episode's end.
    gru = sets(model__memory="gru", model__critic="separate", rollout__steps=45, train__lr=0.05)
    job = (RECALL, *gru, *ONE_STEP_EACH)
    whole = cluster.ask("train", *job, "--workers", 2)
    cluster.rollq("train", *job, *ONE_WORKER, "--out", "run", *sets(stop__updates=2))
    resumed = cluster.ask("train", "run", "--resume", "--cpus", 1, *sets(stop__updates=4))
    assert resumed["weights_hash"] == whole["weights_hash"]
    check_learner_saw_what_workers_saw(cluster)


@needs_torch
def test_scripts_travel_with_a_job_and_its_checkpoints(cluster):
    save_cartpole_model(cluster.folder / "net.pt")
    noisy = (
        "def postprocess(episode):\n    return {'advantage': torch.randn_like(episode['reward'])}"
    )
    cluster.job(documented("def loss") + noisy, "loss.py")
    job = (cluster.job(), *ONE_WORKER, *sets(model__file="net.pt", train__loss="loss.py"))
    whole = cluster.ask("train", *job, *sets(stop__updates=6))
    cluster.rollq("train", *job, "--out", "run", *sets(stop__updates=3))

    (cluster.folder / "net.pt").unlink()
    cluster.job("def loss(batch, out): oops", "loss.py")
    shutil.move(cluster.folder / "run", cluster.folder / "moved")
    resumed = cluster.rollq("train", "moved", "--resume", "--json", *sets(stop__updates=6))
    assert resumed.json["weights_hash"] == whole["weights_hash"]
    assert "loss.py has changed, and the run goes on with its own copy" in resumed.stderr
    assert cluster.ask("eval", "moved", "--episodes", 3)["episodes"] == 3


@needs_torch
def test_a_script_gives_action_values_and_is_dueling_if_it_gives_a_value_too(cluster):
    cluster.env["ROLLQ_LEASE"] = "10s"
    cluster.broker()
    cluster.learner("--exec", "always")
    cluster.worker("--exec", "always")
    outputs, value = "x @ self.a * 0. + 7.", "x @ self.b * 0. + 100."
    save_module(cluster.folder / "plain.pt", f"return {outputs}", a=(4, 2))
    both = (f"return ({outputs}, {value})", "Tuple[Tensor, Tensor]")
    save_module(cluster.folder / "dueling.pt", *both, a=(4, 2), b=(4, 1))
    job = cluster.job("""
        algorithm = "dqn"
        env = { id = "CartPole-v1" }
        rollout = { envs = 2, steps = 8 }
        train = { dueling = true, learning_starts = 0, minibatch = 4 }
        stop = { updates = 1 }
    """)

    def action_value(out, file, **settings):
        cluster.rollq("train", job, "--out", out, *sets(model__file=file, **settings))
        return rows(cluster.folder / out)[0]["action_value"]

    assert action_value("dueling", "dueling.pt") == 100
    assert action_value("plain", "plain.pt") == 7
    assert action_value("again", "plain.pt", model__init_from="plain") == 7


@needs_torch
def test_ppo_written_as_a_loss_is_the_built_in_one(cluster):
    # As Notepad saves it.
    text = "\ufeff" + documented("def loss").replace("\n", "\r\n").rstrip()
    (cluster.folder / "loss.py").write_bytes(text.encode())
    job = (cluster.job(), *ONE_WORKER, *sets(stop__updates=3, train__entropy=0.05))
    cluster.rollq("train", *job, "--out", "ours")
    cluster.rollq("train", *job, "--out", "theirs", *sets(train__loss="loss.py"))
    for ours, theirs in zip(
        *(rows(cluster.folder / run) for run in ("ours", "theirs")), strict=True
    ):
        assert theirs["gradient_norm"] == pytest.approx(ours["gradient_norm"], rel=1e-3)
        assert theirs["loss_critic"] == pytest.approx(ours["value_loss"], rel=1e-3)


@needs_torch
def test_scripts_are_users_code(cluster):
    cluster.broker()
    cluster.learner("--exec", "never")
    cluster.worker("--exec", "never")
    cluster.job(documented("def loss"), "loss.py")
    train = cluster.start_rollq("train", cluster.job(), *sets(train__loss="loss.py"))
    train.says("lacks the capability exec")
    # A loss runs on the learner alone.
    cluster.learner("--exec", "always")
    train.finish()

    save_cartpole_model(cluster.folder / "net.pt")
    cluster.start_rollq("train", "job.toml", *sets(model__file="net.pt")).says(
        "lacks the capability exec"
    )


@needs_torch
def test_safetensors_hold_every_parameter_and_buffer_in_its_own_type(cluster):
    frozen = {"shift": np.arange(4, dtype="f4")}
    buffers = {"odd": np.array([True, False, True]), "count": np.array(7), "wide": np.array([0.1])}
    body = "return (x - self.shift) @ self.w * (self.gain + 1)"
    save_module(cluster.folder / "net.pt", body, frozen=frozen, buffers=buffers, w=(4, 2), gain=())
    cluster.rollq(
        "train", cluster.job(), "--out", "run", *sets(model__file="net.pt", stop__updates=2)
    )
    cluster.rollq("export", "run", "--safetensors", "weights")
    saved = safetensors.numpy.load_file(cluster.folder / "weights")
    state = {name.removeprefix("actor.file."): array for name, array in saved.items()}
    for name, array in (frozen | buffers).items():
        np.testing.assert_array_equal(state.pop(name), array, strict=True)
    assert {name: array.shape for name, array in state.items()} == {"w": (4, 2), "gain": ()}
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        scores = policy.act(np.ones((1, 4))).scores[0]
    assert scores == pytest.approx((1 - frozen["shift"]) @ state["w"] * (state["gain"] + 1))


LOSS = "import torch\n\ndef loss(batch, out):\n    return {}\n"
POSTPROCESS = "def postprocess(episode):\n    return {}\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LOSS.format("out['value'].sum() +* 2"), ["line 4"]),
        (LOSS.format("torch.nothing(out['value'])"), ["line 4", "nothing"]),
        (LOSS.format("(out['value'] * batch['gain']).sum()"), ["line 4", "gain", "advantage"]),
        (LOSS.format("out['value']"), [".mean()"]),
        (LOSS.format("batch['reward'].sum()"), ["does not depend on the model"]),
        (POSTPROCESS.format("{'x': episode['reward'][1:]}"), ["'x' as f32[6]", "7 steps"]),
        (POSTPROCESS.format("{'rewards': -episode['reward']}"), ["did you mean 'reward'"]),
        (POSTPROCESS.format("{'x': episode['reward'] / 0}"), ["NaN or infinity"]),
        ("class Loss:\n    pass\n", ["line 1", "only imports"]),
    ],
)
@needs_torch
def test_check_points_to_what_is_wrong_in_a_loss(cluster, text, words):
    cluster.job(text, "loss.py")
    said = cluster.rollq("check", cluster.job(), *sets(train__loss="loss.py"), status=2).stderr
    assert all(word in said for word in ["loss.py", *words]), said


@needs_torch
def test_check_and_train_give_postprocess_the_same_and_name_the_line(cluster):
    cluster.job(POSTPROCESS.format("{'x': episode['gain']}"), "loss.py")
    job = (cluster.job(), *sets(train__loss="loss.py"))
    checked = cluster.rollq("check", *job, status=2).stderr
    trained = cluster.rollq("train", *job, *ONE_WORKER, status=1).stderr
    call = re.search(r"postprocess\(\{.*last_value.*\}\) failed", checked)
    assert call and call[0] in trained
    assert 'loss.py", line 2' in trained


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return x @ self.w[:, :1]", "outputs shaped [1, 1], and the action space needs [1, 2]"),
        ("return x[:, 1:] @ self.w", "forward failed on observations shaped [1, 4]"),
        ("return torch.rand_like(x) @ self.w", "different outputs for the same observations"),
        (None, "torch.jit.script(model).save(path)"),
    ],
)
@needs_torch
def test_check_says_why_a_model_does_not_fit(cluster, body, words):
    if body:
        save_module(cluster.folder / "net.pt", body, w=(4, 2))
    else:
        cluster.job(CARTPOLE, "net.pt")
    said = cluster.rollq("check", cluster.job(), *sets(model__file="net.pt"), status=2).stderr
    assert "net.pt" in said and words in said, said


@pytest.mark.skipif("ROLLQ_TORCH_PYTHON" not in os.environ, reason="scripts/verify runs it")
@needs_torch
def test_a_model_made_in_python_solves_cartpole(cluster):
    python = os.environ["ROLLQ_TORCH_PYTHON"]
    subprocess.run(
        [python, cluster.job(documented("class Net"), "net.py")], cwd=cluster.folder, check=True
    )
    done = cluster.ask("train", ROOT / "configs/cartpole-ppo.toml", *sets(model__file="net.pt"))
    print("solved at step", done["steps"])
    assert done["stopped_by"] == "return_mean"


UNUSUAL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(4, 8).requires_grad_(False)
        self.norm = nn.BatchNorm1d(8)
        self.first, self.tied = nn.Linear(8, 8, bias=False), nn.Linear(8, 8)
        self.tied.weight = self.first.weight
        self.last = nn.Linear(8, 2)
        self.gain = nn.Parameter(torch.tensor(2.0))
        self.register_buffer("table", torch.rand(3, 2).half().T)

    def forward(self, x):
        return self.gain * self.last(self.tied(self.first(self.norm(self.frozen(x))).tanh()))
"""


@pytest.mark.skipif("ROLLQ_TORCH_PYTHON" not in os.environ, reason="scripts/verify runs it")
@pytest.mark.parametrize("made", ["script(Net())", "trace(Net().eval(), torch.ones(2, 4))"])
@needs_torch
def test_a_model_made_in_python_loads_its_safetensors_strictly(cluster, made):
    def python(text):
        file = cluster.job(UNUSUAL + text, "net.py")
        return cluster.start(os.environ["ROLLQ_TORCH_PYTHON"], file).finish().stdout

    python(f"torch.jit.{made}.save('net.pt')")
    cluster.rollq(
        "train", cluster.job(), "--out", "run", *sets(model__file="net.pt", stop__updates=2)
    )
    cluster.rollq("export", "run", "--safetensors", "policy.safetensors")
    printed = python(documented("load_state_dict") + "print(*net(torch.ones(1, 4))[0].tolist())")
    with rollq.load_policy(cluster.folder / "run", programs=BIN) as policy:
        scores = policy.act(np.ones((1, 4))).scores[0]
    assert list(map(float, printed.split())) == pytest.approx(scores, rel=1e-4)
