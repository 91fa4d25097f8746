"""A worker imports an environment's packages once, and forks its hosts."""

import os

import pytest

PACKAGE = """
import os, threading, time
with open(os.environ["IMPORTS"], "a") as imports:
    print(os.environ.get("QUALITY", "default"), file=imports)
"""

ENV = """
import os
from pathlib import Path
import gymnasium
import numpy as np

HERE = Path(__file__).resolve().parent

class Env(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert HERE == Path.cwd()
        with open(os.environ["HOSTS"], "a") as hosts:
            print(os.getpid(), os.environ["ROLLQ_HOST_INDEX"], HERE, file=hosts)
        return np.zeros(1, np.float32), 0.0, True, False, {}
"""

JOB = """
algorithm = "ppo"
env = { gymnasium = "mine.py:Env" }
rollout = { envs = 3, lanes = 3, steps = 2, lag = 0 }
stop = { updates = 2 }
"""
# Two describe the environment, and each lane has one.
HOSTS = 5


@pytest.mark.parametrize(
    ("first_lines", "of_package", "imports"),
    [
        ("import heavy", "", ["default"]),
        ("from helpers import heavy", "", ["default"]),
        ("import os\nos.environ['QUALITY'] = 'high'\nimport heavy", "", ["high"] * HOSTS),
        ("import heavy", "log = open('/dev/zero', 'rb')", ["default"] * (HOSTS + 1)),
        (
            "import heavy",
            "threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
            ["default"] * (HOSTS + 1),
        ),
    ],
)
def test_a_package_is_imported_once_where_that_is_safe(cluster, first_lines, of_package, imports):
    folder = cluster.folder
    (folder / "installed").mkdir()
    (folder / "installed/heavy.py").write_text(PACKAGE + of_package)
    (folder / "helpers.py").write_text("import heavy")
    (folder / "mine.py").write_text(first_lines + ENV)
    places = {"PYTHONPATH": "installed", "IMPORTS": "imports", "HOSTS": "hosts"}
    cluster.env |= {name: os.fspath(folder / place) for name, place in places.items()}
    cluster.ask("train", cluster.job(JOB), "--workers", 1)
    assert (folder / "imports").read_text().split() == imports
    hosts = {tuple(line.split()) for line in (folder / "hosts").read_text().splitlines()}
    processes, indices, folders = map(set, zip(*hosts, strict=True))
    assert len(processes) == len(folders) == HOSTS
    # Those that described it have ended, and their indices are free again.
    assert len(indices) >= HOSTS - 2
