"""Jobs whose environment is the user's own, from the job file to the run folder."""

import shutil
import subprocess
import sys

import psutil
import pytest
from cluster import ROOT, SLEEP, rows, sets
from programs import eventually

TOYS = ROOT / "tests/python/envs/toys.py"


def job_with(cluster, env, more=""):
    """In a folder of its own, where no worker starts."""
    (cluster.folder / "mine").mkdir(exist_ok=True)
    shutil.copy(TOYS, cluster.folder / "mine")
    text = f"""
        algorithm = "ppo"
        rollout = {{ envs = 4, steps = 25, lanes = 1, lag = 0 }}
        stop = {{ updates = 6 }}
        env = {{ {env} }}
        {more}
    """
    return cluster.job(text, "mine/job.toml")


def test_a_flaky_environment_trains_and_its_failed_episodes_enter_no_return(cluster):
    env = 'gymnasium = "toys.py:Flaky", params = { how = "raise", percent = 20, when = "step" }'
    job = job_with(cluster, env + ', callbacks = "toys.py:Hooks"')
    done = cluster.ask("train", job, "--out", "run", "--workers", 1)
    last = rows(cluster.folder / "run")[-1]
    # An episode that failed has a return of 1, and a whole one of 3 to 5.
    assert last["episodes_interrupted"] > 10
    reason = done["not_reproducible_because"]
    assert reason.startswith("at update 1, toys.py:Flaky on worker ")
    assert "an episode was interrupted" in reason and "lost its licence" in reason
    assert 3.7 < done["return_mean"] == last["length_mean"] < 4.3
    assert 3 <= last["episode/length"] == last["episode/paid/agent"] <= 5


def test_evaluations_have_their_own_params(cluster):
    evaluation = "evaluation = { every = 2, episodes = 2, params = { level = 9 } }"
    job = job_with(cluster, 'gymnasium = "toys.py:Counter", params = { level = 1 }', evaluation)
    cluster.ask("train", job, "--out", "run", "--workers", 1, *sets(stop__updates=2))
    (judged,) = rows(cluster.folder / "run", "evaluations.jsonl")
    assert (rows(cluster.folder / "run")[-1]["episode/level"], judged["episode/level"]) == (1, 9)


@pytest.mark.long
def test_a_run_resumes_and_evaluates_from_a_moved_folder_without_its_files(cluster):
    evaluation = 'evaluation = { every = 3, episodes = 4, function = "toys.py:judge" }'
    job = job_with(
        cluster, 'gymnasium = "toys.py:Counter", save_state = true, files = ["big"]', evaluation
    )
    # Too large to travel inside a task.
    (cluster.folder / "mine/big").write_bytes(bytes(100_000))
    whole = cluster.ask("train", job, "--workers", 1, "--set", "evaluation.every=0")
    assert whole["reproducible"]
    cluster.ask("train", job, "--out", "run", "--workers", 1, *sets(stop__updates=3))
    (judged,) = rows(cluster.folder / "run", "evaluations.jsonl")
    assert (judged["games"], judged["level"]) == (4, 7)

    shutil.rmtree(cluster.folder / "mine")
    (cluster.folder / "run").rename(cluster.folder / "moved")
    assert cluster.ask("eval", "moved")["return_mean"] == judged["return_mean"]
    again = ("--resume", "--workers", 1, *sets(stop__updates=6, evaluation__every=0))
    resumed = cluster.ask("train", "moved/job.toml", "--out", "moved", *again)
    assert resumed["weights_hash"] == whole["weights_hash"]


def test_a_worker_that_lacks_a_package_is_set_aside_and_the_job_goes_on(cluster):
    job = job_with(cluster, 'gymnasium = "toys.py:needs", params = { module = "rare" }')
    (cluster.folder / "packages").mkdir()
    (cluster.folder / "packages/rare.py").touch()
    python = cluster.folder / "python-with-rare"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={cluster.folder}/packages exec {sys.executable} "$@"')
    python.chmod(0o755)
    cluster.broker()
    cluster.learner()
    closed = cluster.worker("--name", "closed", "--python", python)
    training = cluster.start_rollq("train", job, "--json", *sets(stop__updates=1_000_000))
    training.says("--exec")

    cluster.worker("--name", "rich", "--exec", "always", "--python", "./python-with-rare")
    training.says(r"update \d+")
    cluster.worker("--name", "poor", "--exec", "always")
    training.says("poor.*cannot import 'rare'")
    (listed,) = cluster.ask("status")["jobs"]
    seen = cluster.ask("status", listed["job"])["updates"]
    cluster.status_when(listed["job"], lambda status: status["updates"] > seen + 2, "updates")
    assert not any("serve.py" in " ".join(child.cmdline()) for child in closed.descendants())


def test_an_environment_that_fails_everywhere_stops_the_job_with_its_traceback(cluster):
    job = job_with(cluster, 'gymnasium = "toys.py:always_raises"')
    failed = cluster.rollq("train", job, "--workers", 1, status=1)
    assert 'File "toys.py", line' in failed.stderr
    assert "RuntimeError: the simulator lost its licence" in failed.stderr


@pytest.mark.long
def test_the_plugin_example_learns_its_longest_corridor(cluster):
    folder = shutil.copytree(ROOT / "examples/c-plugin", cluster.folder / "example")
    compiler = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    subprocess.run([*compiler, "corridor.c", "-o", "libcorridor.so"], cwd=folder, check=True)
    done = cluster.ask("train", folder / "job.toml", "--out", "run")
    assert done["return_mean"] > 0.95
    assert rows(cluster.folder / "run")[-1]["episode/distance"] > 9.5


def test_a_jobs_simulators_end_with_it_on_a_worker_that_goes_on_with_another(cluster):
    (cluster.folder / "notes").mkdir()
    env = f'gymnasium = "habits.py:Simulated", params.notes = "{cluster.folder}/notes"'
    job = job_with(cluster, env)
    shutil.copy(TOYS.with_name("habits.py"), cluster.folder / "mine")
    cluster.broker()
    cluster.learner("--cpus", 2)
    cluster.worker("--exec", "always", cpus=2)
    other = cluster.start_rollq("train", cluster.job(SLEEP), *sets(stop__updates=1_000_000))
    other.says(r"update \d+")
    cluster.ask("train", job, *sets(stop__updates=2))
    notes = list((cluster.folder / "notes").iterdir())
    # Four train, and two try whether its episodes repeat.
    assert len(notes) == 6
    eventually(lambda: not any(psutil.pid_exists(int(note.name)) for note in notes), "their end")
    assert {note.read_text() for note in notes} == {"closed"}


def test_a_local_run_returns_once_its_environments_have_closed(cluster):
    (cluster.folder / "notes").mkdir()
    params = f'params = {{ notes = "{cluster.folder}/notes", close_seconds = 0.3 }}'
    job = job_with(cluster, f'gymnasium = "habits.py:Simulated", {params}')
    shutil.copy(TOYS.with_name("habits.py"), cluster.folder / "mine")
    cluster.ask("train", job, "--workers", 1, *sets(stop__updates=1))
    notes = list((cluster.folder / "notes").iterdir())
    assert [note.read_text() for note in notes] == ["closed"] * 6
    assert not any(psutil.pid_exists(int(note.name)) for note in notes)


def test_a_schedule_follows_the_steps_that_complete_episodes_really_take(cluster):
    level = "params.level = { start = 0, end = 1000, steps = 1000 }"
    job = job_with(cluster, f'gymnasium = "toys.py:Counter", {level}')
    whole = sets(rollout__batch_mode="complete_episodes", rollout__steps=1, stop__updates=3)
    cluster.ask("train", job, "--out", "run", "--workers", 1, *whole)
    history = rows(cluster.folder / "run")
    levels = [row["episode/level"] for row in history]
    assert levels == pytest.approx([0, history[0]["steps"], history[1]["steps"]])
