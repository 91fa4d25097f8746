"""The advice that an error or a note gives works when it is followed."""

import json
import random
import re
import shutil
import sys

import advice_on_commands
import advice_on_files
import gymnasium
import pytest
import rollq
from cluster import BIN, Cluster, needs_torch
from commands import script
from joining import OwnBroker
from torchscript import save_module

USUAL_JOB = {
    "algorithm": "algorithm = 'ppo'",
    "env": "env.id = 'CartPole-v1'",
    "stop": "stop.updates = 2",
}
USUAL_STUDY = {
    "study.metric": "study.metric = 'score'",
    "study.trials": "study.trials = 2",
    "space": "space.x.uniform = [0, 1]",
    "trial.command": "trial.command = ['echo', '{x}']",
}
SMALL = "rollout = { envs = 1, steps = 8 }"

ENVS = """
import gymnasium, numpy as np

def Unbounded():
    env = gymnasium.make("Pendulum-v1")
    env.action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    return env

def vector(num_envs=2):
    return gymnasium.make_vec("CartPole-v1", num_envs)
"""


def file_text(text, usual):
    lines = text.split("|")
    added = [
        line
        for key, line in usual.items()
        if not any(re.match(rf"-?{re.escape(key)}\b", own) for own in lines)
    ]
    return "\n".join(added + [line for line in lines if not line.startswith("-")]) + "\n"


def write_log(path, seed):
    draw = random.Random(seed)
    with path.open("w") as file:
        for step in range(60):
            row = {"obs": [draw.random() for _ in range(4)], "actions": draw.randrange(2)}
            row |= {"rewards": 1, "terminateds": step % 3 == 2, "action_prob": 0.5}
            print(json.dumps(row | {"eps_id": step // 3}), file=file)


def write_inputs(cluster):
    folder = cluster.folder
    cluster.job(file_text(SMALL, USUAL_JOB), "online.toml")
    estimate = "estimate = { hidden = [], max_rounds = 2, resamples = 100 }"
    offline = f"algorithm = 'dqn'|{advice_on_files.LOGS}|{SMALL}|{estimate}"
    cluster.job(file_text(offline, USUAL_JOB), "offline.toml")
    cluster.job(file_text(r"trial.pattern = '(\S+)'", USUAL_STUDY), "study.toml")
    cluster.job(ENVS, "envs.py")
    write_log(folder / "log.jsonl", 1)
    write_log(folder / "other.jsonl", 2)
    cluster.job((folder / "log.jsonl").read_text().replace("terminateds", "dones"), "dones.jsonl")
    for name in ("program", "sim"):
        script(cluster, name, "#!/bin/sh\n")
    script(cluster, "at_ten", '#!/bin/sh\n[ "$1" = 10 ] && echo "$2"\n')
    script(cluster, "data/a", "")
    save_module(folder / "net.pt", "return x @ self.a", a=(4, 2))
    save_module(folder / "renamed.pt", "return x @ self.b", b=(4, 2))
    (folder / "venv").mkdir()
    script(cluster, "venv/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n')


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's folder, with some runs and a study."""
    cluster = Cluster(tmp_path_factory.mktemp("home"))
    write_inputs(cluster)
    evaluated = ("--set", "evaluation={ every = 1, episodes = 1 }", "--set", "checkpoint.every=1")
    pair = ("--set", "policies={ a = {}, b = {} }", "--set", "agents={ '*' = ['a', 'b'] }")
    cluster.rollq("train", "online.toml", "--out", "run", *evaluated)
    cluster.rollq("train", "online.toml", "--out", "pair", *pair)
    cluster.rollq("train", "offline.toml", "--out", "cloned")
    cluster.rollq("tune", "study.toml", "--out", "tuned")
    cluster.close()
    return cluster.folder


def follow_on_file(cluster, usual, text, advice, *mended):
    write_inputs(cluster)
    check = ("check", "given.toml", "--episodes", 1)
    cluster.job(file_text(text, usual), "given.toml")
    said = cluster.rollq(*check, status=None).stderr
    found = re.search(advice, said)
    assert found, said
    for other in mended:
        cluster.job(file_text(found.expand(other), usual), "given.toml")
        assert not re.search(advice, cluster.rollq(*check).stderr)


def follow_in_shell(cluster, home, first, advice, *then):
    cluster.env["PATH"] = f"{BIN}:{cluster.env['PATH']}"
    cluster.env["ROLLQ_LEASE"] = "10s"
    here, advised = cluster.folder / "here", cluster.folder / "advised"

    def shell(text, *words, status):
        done = cluster.start("bash", "-o", "pipefail", "-c", f"cd here; {text}", "bash", *words)
        return done.finish(status).stderr + done.stdout

    shutil.copytree(home, here)
    said = shell(first, status=None)
    found = re.search(advice, said)
    assert found, said
    here.rename(advised)
    for text in then:
        shutil.copytree(advised, here)
        assert found[0] not in shell(text, *found.groups(), status=0)
        shutil.rmtree(here)


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row[0][-60:] for row in rows])


@each(advice_on_files.JOBS)
def test_advice_on_a_job_file(cluster, row):
    follow_on_file(cluster, USUAL_JOB, *row)


@each(advice_on_files.STUDIES)
def test_advice_on_a_study_file(cluster, row):
    follow_on_file(cluster, USUAL_STUDY, *row)


@each(advice_on_commands.LOCAL)
def test_advice_of_a_local_command(cluster, home, row):
    follow_in_shell(cluster, home, *row)


@each(advice_on_commands.WITH_TORCH)
@pytest.mark.long
@needs_torch
def test_advice_on_a_users_model_or_loss(cluster, home, row):
    follow_in_shell(cluster, home, *row)


@each(advice_on_commands.ON_A_BROKER)
def test_advice_on_a_broker(cluster, home, row):
    cluster.broker()
    cluster.learner("--prefix", "team")
    cluster.worker("--prefix", "team", "--exec", "always")
    url = cluster.env.pop("ROLLQ_SERVER")
    cluster.env |= {"URL": url, "AT": f"--server {url} --prefix team"}
    follow_in_shell(cluster, home, *row)


def test_advice_on_credentials(cluster):
    said = OwnBroker(cluster).manage("revoke", "nobody", status=2)["error"]
    (command,) = re.findall("`rollq (.*)`", said)
    assert "submitter" in cluster.rollq(*command.split()).stdout


def test_advice_of_the_python_client(home, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("ROLLQ_BIN", raising=False)
    with pytest.raises(rollq.RollqError, match="set ROLLQ_BIN to the folder that holds it"):
        rollq.load_policy(home / "run")
    monkeypatch.setenv("ROLLQ_BIN", str(BIN))
    with rollq.load_policy(home / "run") as policy, pytest.raises(rollq.InputError, match="spaces"):
        policy({"cart": [0, 0], "pole": [0, 0]})
    box, choice = gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Discrete(2)
    spaces = (gymnasium.spaces.Dict(cart=box, pole=box), choice)
    with rollq.load_policy(home / "run", spaces=spaces) as policy:
        assert policy({"cart": [0, 0], "pole": [0, 0]}) in choice
