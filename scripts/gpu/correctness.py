"""The parts that show whether the GPU's code is right: the tests, short jobs and users' LSTMs."""

import json
import shutil
from functools import partial
from pathlib import Path

from .host import BUNDLE, Host
from .programs import require
from .training import TINY_PPO, OnGpu, Settings, train

CARTPOLE_PPO, CARTPOLE_DQN, PENDULUM_TD3 = (
    BUNDLE / f"configs/{name}.toml" for name in ("cartpole-ppo", "cartpole-dqn", "pendulum-td3")
)

BANDIT = """
algorithm = "ppo"
env = { command = ["./bandit_host", "1"] }
rollout = { envs = 8, steps = 32, lanes = 2 }
train = { lr = 0.01 }
stop = { return_mean = 0.9, updates = 100 }
"""

RECALL = """
algorithm = "ppo"
env = { id = "Recall-v0", params = { delay = 3 } }
model = { module = "lstm_models.py:Recurrent", sequence = 8 }
rollout = { envs = 16, steps = 48, lanes = 1 }
train = { lr = 5e-3, gamma = 0.9, epochs = 4, minibatch = 384 }
stop = { steps = 100_000 }
"""
# An episode has 25 questions, of which a model without memory gets half right.
RECALL_GOAL = 18
# Pushing at random keeps the pole up for about 22 steps.
CARTPOLE_GOAL = 100


def run_tests(host: Host) -> None:
    variables = {"ROLLQ_TEST_NEEDS_GPU" if host.on_gpu else "ROLLQ_HALVES": "1"}

    def run(program: str, *chosen: str) -> None:
        lines = host.run(program, *chosen, variables=variables).splitlines()
        verdicts = (line.strip() for line in lines if "skipped" in line or "passed" in line)
        host.results.note(program, "; ".join(verdicts))

    backends = partial(run, "test_backends", *host.sized((), ("[gpu]",)))
    algorithms = partial(run, "test_algorithms", "[gpu]")
    host.side_by_side({"test_backends": backends, "test_algorithms": algorithms})


def learn(
    host: Host, label: str, job: Path, goal: float, settings: Settings, graphs: bool = True
) -> None:
    variables = {} if graphs else {"ROLLQ_GRAPHS": "0"}
    settings = {"stop.return_mean": goal, **settings}
    run = train(host, label, job, OnGpu.ALL, settings, variables=variables)
    run.require_return(goal)
    host.results.figure(f"{label}: steps to a return of {goal}", run.summary["steps"], "")


def take_replay_steps(host: Host, label: str, job: Path, settings: Settings) -> None:
    metrics = train(host, label, job, OnGpu.ALL, settings).summary["metrics"]
    losses = {name: value for name, value in metrics.items() if "loss" in name}
    require(losses and None not in losses.values(), f"its last losses were {losses}")
    host.results.note(f"{label}: losses", json.dumps(losses))


def run_short_jobs(host: Host) -> None:
    shutil.copy(BUNDLE / "bin/bandit_host", host.folder)
    bandit = host.folder / "bandit.toml"
    bandit.write_text(BANDIT)
    goal = host.sized(CARTPOLE_GOAL, 25)
    replay = {"train.learning_starts": 64, "stop.steps": host.sized(4000, 300)}
    uniform = replay | {"train.priority_exponent": 0}
    checks = {
        "a hosted job": partial(learn, job=bandit, goal=0.9, settings={}),
        "PPO": partial(learn, job=CARTPOLE_PPO, goal=goal, settings={}),
        # Beside the one above, this tells a fault in recording from any other.
        "PPO without graphs": partial(
            learn, job=CARTPOLE_PPO, goal=goal, settings={}, graphs=False
        ),
        "DQN": partial(take_replay_steps, job=CARTPOLE_DQN, settings=uniform),
        "DQN with priorities": partial(take_replay_steps, job=CARTPOLE_DQN, settings=replay),
        "TD3": partial(
            take_replay_steps,
            job=PENDULUM_TD3,
            settings=replay | {"stop.steps": host.sized(2000, 100)},
        ),
    }
    host.side_by_side({label: partial(check, host, label) for label, check in checks.items()})


def train_lstm_module(host: Host) -> None:
    shutil.copy(Path(__file__).with_name("lstm_models.py"), host.folder)
    job, marks = host.folder / "recall.toml", host.folder / "marks"
    job.write_text(RECALL)
    marks.mkdir()
    settings = {
        "model.params.marks": marks,
        **host.sized({"stop.return_mean": RECALL_GOAL}, TINY_PPO),
    }
    run = train(host, "module", job, OnGpu.ALL, settings, has_device_seconds=False)
    device = "cuda" if host.on_gpu else "cpu"
    made = sorted(mark.name for mark in marks.iterdir())
    require(f"backward-{device}" in made, f"no gradient was taken on {device}, only {made}")
    if host.on_gpu:
        run.require_return(RECALL_GOAL)
    host.results.figure("a Python module: steps", run.summary["steps"], "")


def train_lstm_script(host: Host) -> None:
    file = host.folder / "lstm.pt"
    host.run("python3", "-m", "gpu.lstm_models", file)
    settings = {"model.file": file, **host.sized({"stop.return_mean": CARTPOLE_GOAL}, TINY_PPO)}
    run = train(host, "TorchScript", CARTPOLE_PPO, OnGpu.ALL, settings)
    if host.on_gpu:
        run.require_return(CARTPOLE_GOAL)
    host.results.figure("TorchScript: steps", run.summary["steps"], "")


def train_lstms(host: Host) -> None:
    host.side_by_side(
        {
            "a Python module": partial(train_lstm_module, host),
            "TorchScript": partial(train_lstm_script, host),
        }
    )
