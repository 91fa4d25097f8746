"""Follows each page of the manual from top to bottom, with the real programs.

Every command that pages.py does not list is run, and must succeed. A page's test supplies the files
that the page takes for granted, appends flags that shorten a run, and looks at the results."""

import json
import re
import shlex
import shutil
import urllib.request

import pandas
import pytest
from aftermath import result, through, updates
from cluster import CARTPOLE, free_port, rows, sets
from commands import script
from nats_client import NatsClient
from pages import NOT_RUN, blocks
from programs import PATIENCE, eventually
from reader import SHORT, follows

EVALUATED = CARTPOLE + "[evaluation]\nepisodes = 5\n"

SIM = """#!/bin/sh
echo "sim $*"
echo '{"ret_mean": 1}' >> "$ROLLQ_METRICS"
"""

MAZE = """
import gymnasium

class Maze(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, size, port, logs):
        self.size = size

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(self.size), True, False, {}
"""


def write_sim(reader):
    script(reader.cluster, "sim", SIM)
    script(reader.cluster, "data/a.json", "{}")


def page_at(service, path):
    url = service.says(r"http://127\.0\.0\.1:\d+/")[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url + path, timeout=PATIENCE) as answer:
        return answer.read().decode()


def wait_for_curves(tensorboard):
    eventually(lambda: "train/kl" in page_at(tensorboard, "data/plugin/scalars/tags"), "a curve")


def balanced(said, pattern=r"(?m)^return (\d+\.0)$"):
    """Pushing at random keeps the pole up for about 22 steps."""
    return float(re.search(pattern, said)[1]) > 150


@follows("README.md")
def test_readme(reader):
    (first,) = (command for command in NOT_RUN["README.md"] if command.startswith("scripts/run"))
    assert reader.cluster.ask(*shlex.split(first)[1:])["stopped_by"] == "return_mean"

    (job,) = reader.blocks("toml")
    reader.cluster.job(job)
    reader.run("rollq broker")
    reader.hand_out_profiles()
    worker = reader.run("worker")
    reader.cluster.rollq("train", "job.toml", *SHORT, "--profile", "fleet/submitter.toml")
    worker.says("working for")

    reader.run("rollq train job.toml", *SHORT)
    reader.run("rollq train runs/one --resume", *sets(stop__updates=4))
    assert updates(reader.folder / "runs/one") == through(4)
    wait_for_curves(reader.run("tensorboard"))

    write_sim(reader)
    assert reader.run("rollq run").stdout.startswith("sim --logdir /")
    # The page shows no study of its own.
    reader.cluster.job(blocks("docs/tuning.md", "toml")[0], "study.toml")
    reader.run("rollq tune", *sets(study__trials=2, trial__gpus=0))


@follows("docs/algorithms.md")
def test_algorithms(reader):
    assert "clip_fraction" in reader.run("rollq train", *SHORT, "--json").json["metrics"]


@follows("docs/commands.md")
def test_commands(reader):
    reader.cluster.job()
    reader.run_the_rest()
    assert updates(reader.folder / "runs/one") == through(20)


@pytest.mark.long
@follows("docs/comparing.md")
def test_comparing(reader):
    reader.cluster.job()
    for _ in range(3):
        reader.run("rollq train", *SHORT)
    found = reader.run("rollq compare", "--json").json
    assert [group["runs"] for group in found["groups"]] == [5, 8]


@pytest.mark.long
@follows("docs/deployment.md")
def test_deployment(reader):
    reader.cluster.job()
    broker = reader.run("rollq broker --dir")
    reader.hand_out_profiles()
    worker = reader.run("worker")
    assert "colab" in reader.run("rollq broker list").stdout

    reader.reach("rollq broker --dir")
    reader.stop(worker)
    reader.stop(broker)
    reader.run("rollq broker --dir")
    site = shutil.copytree(reader.folder / "fleet/site-leaf", reader.folder / "site")
    port = free_port()
    for file in (site / "leaf.conf", site / "worker.toml"):
        assert "127.0.0.1:4223" in file.read_text()
        file.write_text(file.read_text().replace("127.0.0.1:4223", f"127.0.0.1:{port}"))
    reader.type("cd site")
    worker = reader.run("worker")
    reader.cluster.rollq("train", "job.toml", "--profile", "submitter.toml")
    worker.says("working for")


@pytest.mark.long
@follows("docs/environments.md")
def test_environments(reader):
    make, _normalising, hooks, judge = reader.blocks("python")
    for name, text in (("maze.py", MAZE + make), ("hooks.py", hooks), ("judge.py", judge)):
        reader.cluster.job(text, name)
    env = 'gymnasium = "maze.py:make"\ncallbacks = "hooks.py:Hooks"'
    job = EVALUATED.replace('id = "CartPole-v1"', env) + 'function = "judge.py:evaluate"'
    reader.cluster.job(job)
    assert "peak" in reader.run("rollq check").stderr
    reader.cluster.rollq("train", "job.toml", *SHORT, "--workers", 1, "--out", "run")
    assert rows(reader.folder / "run")[-1]["episode/peak"] == 8
    assert rows(reader.folder / "run", "evaluations.jsonl")[-1]["win_rate"] == 1


@follows("docs/export.md")
def test_export(reader):
    reader.run("rollq export")
    assert balanced(reader.python().stdout)
    assert balanced(reader.run("build-balance/balance").stdout, r"the pole stood for (\d+) steps")
    assert set(reader.run("echo").json) == {"action", "scores", "next_state"}


@pytest.mark.long
@follows("docs/install.md")
def test_install(reader):
    reader.run_the_rest()
    installed = reader.cluster.start(reader.folder / ".local/bin/rollq", "--version").finish()
    assert installed.stdout == reader.cluster.rollq("--version").stdout


@pytest.mark.long
@follows("docs/multi-agent.md")
def test_multi_agent(reader):
    small = (*SHORT, *sets(rollout__envs=4, rollout__steps=32, rollout__lanes=1), "--workers", 1)
    few = sets(evaluation__episodes=4)
    job = reader.cluster.job("".join(reader.blocks("toml")))
    (reader.folder / "bots.py").write_text(*reader.blocks("python"))
    reader.cluster.rollq("train", job, *small, *few, "--out", "runs/duel")
    assert "win_rate/learner/against/random" in reader.run("rollq eval").stdout
    assert "win_rate/learner/against/rules" in reader.run("rollq eval").stdout
    assert reader.run("rollq train", *small, *few, "--json").json["updates"] == 2


@pytest.mark.long
@follows("docs/offline.md")
def test_offline(reader):
    cluster = reader.cluster
    cluster.rollq("train", cluster.job(), *SHORT, "--out", "logger")
    for seed, name in enumerate(("train", "test", "other")):
        log = ("--episodes", 20, "--out", f"logs/{name}.json")
        cluster.rollq("collect", "logger", *log, *sets(seed=seed))
    cluster.job(reader.blocks("toml")[0])
    hasty = sets(estimate__max_rounds=2)
    reader.run("rollq train", *SHORT, *hasty)
    assert reader.run("rollq estimate", *hasty, "--json").json["episodes"] == 20


@follows("docs/programs.md")
def test_programs(reader):
    write_sim(reader)
    script(reader.cluster, "train.py", "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])")
    assert reader.run("rollq run --file").stdout.startswith("sim --config data/a.json")
    # A GPU is handed out by its name, unprobed.
    reader.env["CUDA_VISIBLE_DEVICES"] = "3"
    assert reader.run("rollq run --gpus").stdout == "3\n"
    reader.cluster.broker()
    reader.cluster.worker("--exec", "always")
    said = reader.run("rollq logs").stdout
    reader.run_the_rest()
    assert (reader.folder / "results/_rollq/stdout.txt").read_text() == said != ""


@follows("docs/protocol.md")
def test_protocol(reader):
    reader.cluster.job()
    reader.cluster.services()
    reader.reach("rollq wait")
    (request,) = NOT_RUN["docs/protocol.md"]
    _, _, subject, _, file = request.split()
    with NatsClient(reader.cluster.port) as client:
        assert "error" not in json.loads(client.request(subject, (reader.cwd / file).read_bytes()))
    assert reader.run("rollq wait", "--json").json["updates"] == 20


@pytest.mark.long
@follows("docs/python.md")
def test_python(reader):
    reader.run_the_rest()
    assert (reader.folder / "site/rollq/py.typed").exists()
    version = reader.cluster.rollq("--version").stdout.split()[1]
    assert (reader.folder / f"site/rollq-{version}.dist-info").exists()
    reader.env["PYTHONPATH"] = "site"
    said = reader.python().stdout
    assert balanced(said)
    assert "did you mean 'hidden'" in said


@pytest.mark.long
@follows("docs/recording.md")
def test_recording(reader):
    reader.cluster.rollq("train", reader.cluster.job(), *SHORT, "--out", "runs/one")
    reader.run("rollq train", *SHORT)
    assert (reader.folder / "logs/train.json").stat().st_size > 0
    assert list((reader.folder / "samples").iterdir())


@pytest.mark.long
@follows("docs/runs.md")
def test_runs(reader):
    reader.cluster.job(EVALUATED)
    reader.cluster.job(name="other.toml")
    reader.run("rollq train runs/one --resume", *sets(stop__updates=22))
    assert updates(reader.folder / "runs/one") == through(22)
    wait_for_curves(reader.run("tensorboard"))


@pytest.mark.long
@follows("docs/tuning.md")
def test_tuning(reader):
    write_sim(reader)
    reader.cluster.job(reader.blocks("toml")[0], "study.toml")
    reader.env["CUDA_VISIBLE_DEVICES"] = "0,1"
    assert len(reader.run("rollq tune runs/sim --resume", "--json").json["trials"]) == 80
    reader.cluster.broker()
    reader.cluster.learner("--exec", "always")
    reader.cluster.worker("--class", "gpu", "--exec", "always")
    reader.run_the_rest()
    assert len(pandas.read_csv(reader.folder / "runs/detached/results.csv")) == 40


@pytest.mark.long
@follows("docs/watching.md")
def test_watching(reader):
    reader.cluster.services()
    reader.cluster.rollq("train", reader.cluster.job(), *SHORT, "--out", "runs/one")
    assert "<html" in page_at(reader.run("rollq dashboard"), "")
    reader.run_the_rest()
    assert (
        result(reader.folder / "runs/one")["job"]
        in (reader.cwd / "runs/one/report.html").read_text()
    )
    assert (reader.folder / "episode.gif").read_bytes().startswith(b"GIF8")


@pytest.mark.long
@follows("docs/import.md")
def test_import(reader):
    reader.python()
    assert "rollq eval runs/pendulum" in reader.run("rollq import").stdout
    assert reader.run("rollq eval", "--episodes", 2, "--json").json["length_mean"] == 200
    reader.run("rollq export")
    assert reader.run("rollq train", *SHORT, "--json").json["updates"] == 2
