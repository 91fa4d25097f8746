"""Policies that are Python functions."""

import shutil
import sys

import numpy as np
import pytest
from cluster import rows, sets
from gymnasium import spaces
from rollq_host.actions import ActionForm
from rollq_host.faults import BadValueError
from rollq_host.spaces import Space

PYTHON = sets(env__python=sys.executable)

# Two take turns to remove 1 to 3 stones, and whoever takes the last wins. An episode outlasts a
# batch, so a lane that moves must rebuild it.
NIM = """
import random
import numpy as np
from gymnasium import spaces

class Nim:
    possible_agents = ["first", "second"]
    observation_space = spaces.Dict(
        stones=spaces.Discrete(30, start=-5), action_mask=spaces.MultiBinary(3)
    )
    action_space = spaces.Discrete(3, start=1)

    def __init__(self, config):
        pass

    def reset(self, *, seed=None, options=None):
        self.stones, self.turn, self.taken = 4 * random.Random(seed).randint(3, 5), 0, []
        return self.shown(), {"first": {"left": self.stones}}

    def shown(self):
        mask = np.array([self.stones >= n for n in (1, 2, 3)], np.int8)
        return {self.possible_agents[self.turn]: {"stones": self.stones, "action_mask": mask}}

    def step(self, actions):
        ((mover, taken),) = actions.items()
        self.stones, self.turn = self.stones - taken, 1 - self.turn
        self.taken += [taken] * (mover == "second")
        other, is_over = self.possible_agents[self.turn], self.stones == 0
        rewards = {mover: 1, other: -1} if is_over else {}
        infos = {other: {"left": self.stones}}
        if is_over:
            infos["__common__"] = {"taken": np.mean(self.taken), "kinds": len(set(self.taken))}
        return self.shown(), rewards, {"__all__": is_over}, {"__all__": False}, infos
"""

BOTS = """
import itertools
import random
import numpy as np
from theory import best

rng = np.random.default_rng(0)
calls = itertools.count()

def perfect(observation, info):
    assert observation["stones"] == info["left"]
    return best(info["left"])

def erratic(observation, info):
    draws = random.randrange(3) + np.random.randint(3) + rng.integers(3)
    draws += np.random.default_rng().integers(3)
    return 1 + draws % observation["action_mask"].sum()

def counting(observation, info):
    return 1 + (next(calls) % 5 == 0 and info["left"] > 1)

def broken(observation, info):
    return 1 / 0

def greedy(observation, info):
    return 3

def forgetful(observation, info):
    pass

def unary(observation):
    return 1
"""

JOB = """
algorithm = "ppo"
env.rllib = "nim.py:Nim"
model.hidden = [8]
rollout = { envs = 4, steps = 7, lanes = 2 }
stop.updates = 8
[policies.learner]
[policies.rules]
function = "bots.py:erratic"
[agents]
first = "learner"
second = "rules"
"""

JUDGE = """
def evaluate(policies, context):
    seen = {"stones": 7, "action_mask": [1, 1, 1]}
    return {"taken": policies["expert"].player().act(seen, {"left": 7})}
"""


@pytest.fixture
def job(cluster):
    (cluster.folder / "nim.py").write_text(NIM)
    (cluster.folder / "bots.py").write_text(BOTS)
    (cluster.folder / "theory.py").write_text("def best(left):\n    return left % 4 or 1\n")
    return cluster.job(JOB), *PYTHON


def playing(function):
    return sets(policies__rules__function=f"bots.py:{function}")


@pytest.mark.parametrize("saves_state", [False, pytest.param(True, marks=pytest.mark.long)])
def test_one_that_draws_numbers_repeats_with_other_workers_and_across_a_resume(
    cluster, job, saves_state
):
    job = (*job, *sets(env__save_state=str(saves_state).lower()))
    whole = cluster.ask("train", *job, "--workers", 1, "--out", "whole")
    assert whole["reproducible"]
    kinds = [
        row["episode/kinds"] for row in rows(cluster.folder / "whole") if "return/rules" in row
    ]
    assert np.mean(kinds) > 1.5

    cluster.ask("train", *job, "--workers", 2, "--out", "parts", *sets(stop__updates=3))
    for name in ("nim.py", "bots.py", "theory.py"):
        (cluster.folder / name).unlink()
    resumed = cluster.ask("train", "parts", "--resume", "--workers", 1, *sets(stop__updates=8))
    assert resumed["reproducible"]
    assert resumed["weights_hash"] == whole["weights_hash"]

    shutil.move(cluster.folder / "parts", cluster.folder / "moved")
    perfect = cluster.ask("eval", "moved", "--episodes", 20, *playing("perfect"))
    assert perfect["metrics"]["return/rules"] == 1
    assert perfect["metrics"]["win_rate/learner/against/rules"] == 0


@pytest.mark.long
def test_it_plays_in_the_evaluations_of_a_job_and_in_an_evaluation_function(cluster, job):
    expert = sets(policies__expert__function="bots.py:perfect", evaluation__episodes=10)
    seated = sets(evaluation__agents__second="expert")
    cluster.ask("train", *job, *expert, *seated, "--workers", 1, "--out", "run")
    assert rows(cluster.folder / "run", "evaluations.jsonl")[-1]["return/expert"] == 1
    assert cluster.ask("collect", "run", "--episodes", 3, "--out", "log.json")["episodes"] == 3

    (cluster.folder / "judge.py").write_text(JUDGE)
    judged = cluster.ask("eval", "run", *sets(evaluation__function="judge.py:evaluate"))
    assert judged["metrics"] == {"taken": 3}


@pytest.mark.long
@pytest.mark.parametrize("vector", ["false", "true"])
def test_it_is_a_baseline_for_a_run_that_never_named_it(cluster, vector):
    job = 'algorithm = "ppo"\nenv.gymnasium = "CartPole-v1"\nstop.updates = 1\nrollout.lanes = 1'
    flags = (*PYTHON, *sets(env__vector=vector), "--workers", 1)
    cluster.ask("train", cluster.job(job), *flags, "--out", "run")
    (cluster.folder / "pd.py").write_text("def balance(seen, _):\n    return sum(seen[1:]) > 0\n")
    baseline = sets(policies__pd__function="pd.py:balance", evaluation__agents__agent="pd")
    assert cluster.ask("eval", "run", "--episodes", 3, *baseline)["return_min"] > 150


@pytest.mark.long
def test_one_with_a_memory_makes_the_job_irreproducible(cluster, job):
    done = cluster.ask("train", *job, *playing("counting"), "--workers", 1)
    assert not done["reproducible"]
    assert "policies.rules.function gave two different" in done["not_reproducible_because"]


@pytest.mark.long
def test_a_job_fails_with_the_traceback_of_its_function(cluster, job):
    error = cluster.ask("train", *job, *playing("broken"), "--workers", 1, status=1)["error"]
    assert "return 1 / 0" in error
    assert "rollq_host" not in error


@pytest.mark.parametrize(
    ("function", "complaints"),
    [
        ("broken", ["policy 'rules'", "for agent 'second'", 'File "bots.py"', "ZeroDivisionError"]),
        ("greedy", ["bots.py:greedy, gave 3 for agent 'second'", "the action mask forbids it"]),
        pytest.param("forgetful", ["gave None", "must be numbers"], marks=pytest.mark.long),
        pytest.param("unary", ["takes (observation, info)"], marks=pytest.mark.long),
        pytest.param("absent", ["bots.py has no 'absent'", "erratic"], marks=pytest.mark.long),
    ],
)
def test_check_shows_the_faults_of_a_function(cluster, job, function, complaints):
    said = cluster.rollq("check", *job, *playing(function), "--episodes", 20, status=1).stderr
    assert [complaint for complaint in complaints if complaint not in said] == []


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("policies.rules.function=bots.py", "add a colon and the name"),
        ("policies.rules.function=gone.py:f", "policies.rules.function: there is no"),
        ("policies.rules.random=true", "cannot be both random and a function"),
        ("policies.rules.train=true", "no model of its own to train"),
        ("policies.rules.model.hidden=[]", "has no model of its own"),
        ("env.id=CartPole-v1", "name its environment by env.gymnasium"),
    ],
)
def test_keys_that_do_not_go_with_a_function_are_refused(cluster, job, setting, complaint):
    assert complaint in cluster.rollq("check", job[0], "--set", setting, status=2).stderr


MIXED = spaces.Dict(
    [
        ("steer", spaces.Box(-0.4, 0.4, (2,))),
        ("gear", spaces.Discrete(3, start=-1)),
        ("lamps", spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4])])),
    ]
)
LEGAL = {"steer": [0.4, -0.25], "gear": -1, "lamps": ([True, False], np.array([1, 3]))}
NO_MASK = np.zeros(0, np.uint8)


def test_an_action_reaches_the_environment_as_the_function_gave_it():
    form = ActionForm(Space.of(MIXED, "action"))
    row = form.row_of(LEGAL, NO_MASK)
    assert row == [0, 1, 0, 1, 3, np.float32(0.4), -0.25]
    np.testing.assert_equal(
        form.read(np.array(row, np.float32)),
        {"steer": np.float32([0.4, -0.25]), "gear": -1, "lamps": ([1, 0], [1, 3])},
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"steer": [0, 0.5]}, r"element 1 of action\['steer'\] must be from -0.4 to 0.4"),
        ({"steer": [0, np.nan]}, "is not finite"),
        ({"steer": 0}, r"has shape \(\) and its space \(2,\)"),
        ({"gear": 2}, r"action\['gear'\] must be from -1 to 1"),
        ({"gear": 0.5}, "must be whole numbers"),
        ({"gear": "up"}, "must be numbers"),
        ({"lamps": ([0, 0],)}, r"action\['lamps'\]\[1\] is missing"),
        ({"lamps": ([0, 0], [1, 2])}, "the action mask forbids it"),
    ],
)
def test_an_illegal_action_is_named(change, complaint):
    form, mask = ActionForm(Space.of(MIXED, "action")), np.array([1] * 11 + [0, 1])
    assert form.row_of(LEGAL, mask)
    with pytest.raises(BadValueError, match=complaint):
        form.row_of(LEGAL | change, mask)
