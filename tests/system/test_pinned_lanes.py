"""Environments that do not save their state stay on their workers, and lose nothing by a move."""

import json
import signal
import sys

import pytest
from cluster import rows, sets
from programs import eventually

# It pays 1 at its last step and nothing before.
MARCH = """
import time
import gymnasium
import numpy as np

class March(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length, level=0):
        self.length, self.level = length, level

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.steps % 100 == 50:
            time.sleep(0.02)
        over = self.steps == self.length
        seen = np.array([self.steps / self.length], np.float32)
        return seen, float(over), over, False, {"level": self.level}
"""

JOB = f"""
algorithm = "ppo"
[env]
gymnasium = "march.py:March"
params = {{ length = 1000 }}
python = "{sys.executable}"
[model]
hidden = []
[rollout]
envs = 2
steps = 100
lanes = 2
lag = 0
[train]
epochs = 1
[stop]
updates = 100_000
"""


@pytest.mark.long
def test_lanes_go_to_a_new_worker_and_come_back_when_it_is_lost(cluster):
    # A worker that only misses its heartbeats would lose its lanes too.
    cluster.env["ROLLQ_LEASE"] = "4s"
    cluster.services(workers=0)
    cluster.worker("--exec", "always")
    (cluster.folder / "march.py").write_text(MARCH)
    train = cluster.start_rollq("train", cluster.job(JOB), "--out", "run", "--json")

    def latest():
        file = cluster.folder / "run/metrics.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return json.loads(lines[-1]) if lines else {"episodes": 0, "episodes_moved": 0}

    def after_more_episodes():
        before = latest()["episodes"]
        return eventually(lambda: (row := latest())["episodes"] >= before + 4 and row, "episodes")

    assert after_more_episodes()["episodes_moved"] == 0
    second = cluster.worker("--exec", "always", "--name", "second")
    train.says("worker second has warmed up, and takes a share")
    after_more_episodes()
    second.kill()
    train.says("worker second was lost")
    after_more_episodes()
    train.process.send_signal(signal.SIGINT)
    status = train.finish(130).json

    assert status["reproducible"]
    history = rows(cluster.folder / "run")
    assert [row["steps"] for row in history] == [200 * row["update"] for row in history]
    assert [row["episodes"] for row in history[8:10]] == [0, 2]
    assert {(row["return_mean"], row["length_mean"]) for row in history[9:]} == {(1, 1000)}
    last = history[-1]
    assert (last["episodes"], last["episodes_moved"]) == (2 * (last["update"] // 10), 0)


def test_a_scheduled_parameter_reaches_pinned_lanes(cluster):
    (cluster.folder / "march.py").write_text(MARCH)
    params = "{ length = 10, level = { start = 0, end = 4, steps = 800 } }"
    overrides = sets(env__params=params, stop__updates=6)
    cluster.ask("train", cluster.job(JOB), "--out", "run", "--workers", 1, *overrides)
    levels = [row["episode/level"] for row in rows(cluster.folder / "run")]
    # A batch's first episode of ten has begun before it.
    assert [round(level) for level in levels] == [0, 1, 2, 3, 4, 4]
