"""The Python client, against real programs."""

import gc
import logging
import os
import signal
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas
import psutil
import pytest
import rollq
from cluster import BIN, CARTPOLE, ROOT, SLEEP, rows
from programs import PATIENCE, eventually


@pytest.fixture
def user(cluster, monkeypatch):
    """This process as a user's script, with no broker configured."""
    for name in [name for name in os.environ if name.startswith("ROLLQ_")]:
        monkeypatch.delenv(name)
    for name in ("ROLLQ_NATS_SERVER", "XDG_CONFIG_HOME", "TMPDIR"):
        monkeypatch.setenv(name, cluster.env[name])
    monkeypatch.setenv("ROLLQ_BIN", str(BIN))
    monkeypatch.chdir(cluster.folder)


@pytest.fixture
def client(cluster, user):
    cluster.broker()
    with rollq.Client(cluster.url) as made:
        yield made


@pytest.fixture
def local(user):
    with rollq.local() as made:
        yield made


def test_seeds_are_a_list_of_trainings_to_compare(cluster, local):
    jobs = local.train(cluster.job(), set={"stop.updates": 2}, seeds=[7], out="out")
    jobs[0].wait()
    with pytest.raises(rollq.InputError, match=r"seeds=\[\]"):
        local.train("out", resume=True)
    returns = [job.wait()["return_mean"] for job in local.train("out", resume=True, seeds=[3])]
    scores = rollq.compare("out")["groups"][0]["environments"][0]["scores"]
    assert [run["seed"] for run in scores] == [3, 7]
    assert [run["score"] for run in scores] == returns


def test_a_dict_trains_as_its_file_does_and_each_update_is_called_back(cluster, local):
    job = tomllib.loads(CARTPOLE) | {"seed": np.int64(3), "name": 'a "b" \\ é 🙂'}
    changes = {"stop.updates": 6, "model.hidden": np.array([8]), "evaluation.every": 3}
    first = local.train(job, set=changes | {"evaluation.episodes": 2})
    seen = []
    result = first.follow(seen.append, PATIENCE)
    assert result["name"] == job["name"]
    assert [row["update"] for row in seen] == [1, 2, 3, 4, 5, 6]
    assert seen == first.rows() == rows(first.fetch("first"))
    assert first.evaluations() == rows("first", "evaluations.jsonl")
    assert pandas.DataFrame(seen)["steps"].tolist() == [256 * n for n in range(1, 7)]

    second = local.train(cluster.job(), set=changes | {"seed": 3, "stop.updates": 2}, out="second")
    second.wait(PATIENCE)
    resumed = local.train("second", set={"stop.updates": 6}, resume=True)
    assert resumed.wait(PATIENCE)["weights_hash"] == result["weights_hash"]
    assert resumed.out == cluster.folder / "second"
    found = local.job(job["name"])
    assert (type(found), found.id) == (rollq.Training, first.id)
    assert local.clean(first) == [first.id]


def test_a_study_gives_a_row_for_each_trial(local):
    Path("sim").write_text("#!/bin/sh\necho $(($1 * $2))")
    Path("sim").chmod(0o755)
    study = local.tune(
        {
            "study": {"metric": "v", "search": "grid"},
            "space": {"value": {"choice": range(1, 4)}, "a": {"choice": (5, 7)}},
            "trial": {"command": ["./sim", "{value}", "{a}"], "pattern": r"(\d+)"},
        }
    )
    assert study.wait(PATIENCE)["best"]["params"] == {"value": 3, "a": 7}
    trials = pandas.DataFrame(study.rows())
    assert list(trials.filter(like="params.")) == ["params.value", "params.a"]
    assert trials["value"].tolist() == (trials["params.value"] * trials["params.a"]).tolist()
    assert not study.status()["fetched"]
    out = study.fetch()
    assert [(out / folder).is_dir() for folder in trials["folder"]] == [True] * 6
    assert (type(local.job("study")), study.status()["name"]) == (rollq.Study, "study")


def test_commands_from_many_threads_each_get_their_own_words(client, monkeypatch):
    texts = [f"--{number} $HOME 'é\n" for number in range(24)]
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda text: client.run(["printf", "%s", text]), texts))
    Path("inner").mkdir()
    Path("inner/-data").write_text("loss 0.5\nloss 0.25\n")
    monkeypatch.chdir("inner")
    script = "cat ./-data; echo $MODE >&2; echo kept > {dir}/file"
    options = {"files": ["-data"], "env": {"MODE": "a b"}, "pattern": r"loss (?P<loss>\S+)"}
    last = client.run(["sh", "-c", script], **options, time_limit=600, priority=-1)

    worker = client.start_worker(cpus=1, name="mine", exec="always", pin=False)
    seen = []
    assert last.follow(seen.append, PATIENCE)["worker"] == "mine"
    assert [(row["name"], row["value"]) for row in seen] == [("loss", 0.5), ("loss", 0.25)]
    assert last.output() == ("loss 0.5\nloss 0.25\n", "a b\n")
    assert (last.fetch() / "file").read_text() == "kept\n"
    for job, text in list(zip(jobs, texts, strict=True))[::5]:
        job.wait(PATIENCE)
        assert job.output()[0] == text
    assert {row["job"] for row in client.jobs()} == {job.id for job in [*jobs, last]}
    assert [row["name"] for row in client.workers()] == ["mine"]
    worker.drain()
    assert not psutil.pid_exists(worker.pid)


def test_errors_carry_their_reason(cluster, client):
    job = tomllib.loads(CARTPOLE)
    for call, reason in [
        (lambda: client.train(job | {"model": {"hiden": [3]}}), "^unknown key.*'hidden'"),
        (lambda: client.train(job, set={"train.lr": -1}), "train.lr"),
        (lambda: client.train(job | {"train": {"lr": None}}), "train.lr is None"),
        (lambda: client.train("missing.toml"), "missing.toml"),
        (lambda: client.tune({"study": {"trials": 2}}), "trial"),
        (lambda: client.run("echo hello"), "a list"),
        (lambda: client.run([]), "name a program"),
        (lambda: client.run(["true"], retries=-1), "--retries"),
        (lambda: client.run(["true"], files=["missing"]), "missing"),
        (lambda: client.run(["echo", "a\0b"]), "NUL"),
        (lambda: client.job("-x"), "no job '-x'"),
        (lambda: client.start_worker("no good"), "^--class takes"),
        (lambda: rollq.load_policy("missing"), "missing"),
    ]:
        with pytest.raises(rollq.InputError, match=reason):
            call()
    assert client.jobs() == []
    with pytest.raises(rollq.RollqError, match="ROLLQ_BIN"):
        rollq.Client(programs=".").jobs()
    with pytest.raises(rollq.UnavailableError, match=r"^no broker is configured"):
        rollq.Client().run(["true"])

    client.start_worker(cpus=1, exec="always", pin=False)
    failing = client.run(["sh", "-c", "exit 3"])
    with pytest.raises(rollq.JobFailedError, match="status 3") as caught:
        failing.wait(PATIENCE)
    assert caught.value.result == failing.wait(PATIENCE, check=False)
    assert caught.value.result["exit_status"] == 3


def test_a_broker_that_is_away_is_an_error_after_the_wait_limit(cluster, user):
    cluster.broker().kill()
    client = rollq.Client(cluster.url, wait_limit=0.1)
    for call in (client.jobs, client.start_worker, lambda: client.run(["true"])):
        with pytest.raises(rollq.UnavailableError):
            call()


def test_a_job_that_waits_says_why_outlasts_a_timeout_and_can_be_cancelled(client, caplog):
    job = client.train(tomllib.loads(SLEEP))
    for wait in (job.wait, lambda timeout: job.follow(print, timeout)):
        with pytest.raises(TimeoutError, match="goes on"):
            wait(0.05)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(job.wait, PATIENCE)
        try:
            warning = eventually(lambda: caplog.records, "a warning")[0]
        finally:
            assert job.cancel()["status"] == "cancelled"
        with pytest.raises(rollq.JobCancelledError):
            waiting.result()
    assert warning.levelno == logging.WARNING
    assert warning.message.startswith("waiting: no learner is connected")


def test_an_exception_in_a_callback_leaves_the_job_and_no_process(user, caplog):
    before = set(psutil.Process().children(recursive=True))
    client = rollq.local()
    job = client.train(tomllib.loads(SLEEP), set={"stop.updates": 10**9})
    with pytest.raises(ZeroDivisionError):
        job.follow(lambda row: 1 / 0, PATIENCE)
    assert job.cancel()["updates"] >= 1
    lost = job.id
    del client, job
    gc.collect()
    assert f"takes with it the results of {lost};" in caplog.text
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_private_broker_ends_with_a_killed_script(cluster):
    code = (
        "import rollq, sys, time; c = rollq.local(); print('up', file=sys.stderr); time.sleep(600)"
    )
    env = {"PYTHONPATH": str(ROOT / "python"), "ROLLQ_BIN": str(BIN)}
    script = cluster.start(sys.executable, "-c", code, env=env)
    script.says("up")
    started = script.descendants()
    assert "nats-server" in [process.name() for process in started]
    script.send(signal.SIGKILL)
    eventually(lambda: not list((cluster.folder / "tmp").iterdir()), "its folders to go")
