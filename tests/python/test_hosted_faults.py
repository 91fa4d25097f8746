"""What a worker makes of a hosted environment that goes wrong."""

import itertools
import json
import re
import subprocess
import time

import psutil
import pytest
from hosting import BIN, Hosting, compile_plugin


@pytest.fixture
def hosting(tmp_path):
    return Hosting(tmp_path)


def flaky(how, percent=5, when="reset"):
    params = f'params = {{ how = "{how}", percent = {percent}, when = "{when}" }}'
    limit = 'timeout = "0.3s"' if how == "hang" else ""
    return f'gymnasium = "toys.py:Flaky"\n{params}\n{limit}'


def endings(trace, length_of):
    """Checks that only whole episodes end by the rules. Counts those, and the interrupted."""
    whole = interrupted = 0
    for env in range(len(trace.steps[0])):
        rows, steps = trace.of(env), 0
        for before, row in itertools.pairwise(rows):
            steps += 1
            if row["interrupted"]:
                assert (row["terminated"], row["truncated"], row["reward"]) == (False, True, 0)
                assert (row["final"], row["metrics"]) == (before["observation"], {})
                interrupted += 1
            elif row["restarted"]:
                assert steps == length_of(row["final"])
                whole += 1
            else:
                assert not row["terminated"] and not row["truncated"]
            steps *= not row["restarted"]
    return whole, interrupted


def counter_length(final):
    return 3 + final[1] % 3


@pytest.mark.parametrize(("how", "said"), [("raise", "lost its licence"), ("hang", "time.sleep")])
def test_a_python_reset_that_fails_one_time_in_twenty_costs_no_episode(hosting, how, said):
    trace = hosting.play(flaky(how), envs=4, steps=120)
    assert said in trace.stderr
    assert endings(trace, counter_length)[0] > 100


def test_a_step_that_raises_interrupts_that_episode_alone(hosting):
    trace = hosting.play(flaky("raise", 20, "step"), envs=4, steps=100)
    whole, interrupted = endings(trace, counter_length)
    assert 0 < interrupted < whole / 2
    assert "failed at step 2 of an episode" in trace.stderr


def test_a_python_process_that_dies_is_replaced(hosting):
    trace = hosting.play(flaky("die"), envs=2, steps=120)
    whole, interrupted = endings(trace, counter_length)
    assert 0 < interrupted < whole / 4
    assert "exited with status 3" in trace.stderr


@pytest.mark.parametrize(("hangs", "envs", "steps"), [("false", 32, 100), ("true", 4, 100)])
def test_native_code_that_dies_or_hangs_in_one_reset_of_twenty_is_restarted(
    hosting, hangs, envs, steps
):
    compile_plugin(hosting.folder / "flaky.c", hosting.folder / "flaky.so")
    env = f'library = "flaky.so"\ntimeout = "0.3s"\nparams = {{ percent = 5, hangs = {hangs} }}'
    trace = hosting.play(env, envs=envs, steps=steps)
    whole, interrupted = endings(trace, lambda _: 5)
    assert 0 < interrupted < whole / 2
    assert all(
        [env["seats"][0]["observation"][0] for env in step] == list(range(envs))
        for step in trace.steps
    )
    assert "the simulator lost its licence" in trace.stderr
    assert list(hosting.temporary.iterdir()) == []


def test_a_plugin_whose_reset_returns_an_error_loses_no_episode(hosting):
    compile_plugin(hosting.folder / "flaky.c", hosting.folder / "flaky.so")
    env = 'library = "flaky.so"\nparams.returns = true\nparams.percent = '
    trace = hosting.play(env + "20", envs=4, steps=100)
    assert endings(trace, lambda _: 5) == (80, 0)
    assert "no licence is free" in trace.stderr
    assert re.search("8 times in a row, .*no licence is free", hosting.error(env + "100"))


@pytest.mark.parametrize("when", ["reset", "step"])
def test_an_environment_that_always_fails_shows_its_traceback(hosting, when):
    error = hosting.error(flaky("raise", 100, when), steps=100)
    assert re.search(rf'File "toys.py", line \d+, in {when}\n', error)
    assert "8 times in a row" in error and "RuntimeError: the simulator lost its licence" in error
    assert "rollq_host" not in error


def test_native_code_that_always_dies_shows_its_last_output(hosting):
    compile_plugin(hosting.folder / "flaky.c", hosting.folder / "flaky.so")
    error = hosting.error('library = "flaky.so"\nparams.percent = 100', envs=4)
    assert "exited with status 3 in 'reset'" in error and "lost its licence" in error


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("position = [0, nan]", "element 1 of observation['position'] is NaN"),
        ("position = [0, 0, 0]", "observation['position'] has shape (3,) and its space (2,)"),
        ("gear = 3", "observation['gear'] is 3, which is outside its space"),
        ("reward = inf", "reward is inf"),
        ("action_mask = [0, 0]", "action_mask allows no action"),
    ],
)
def test_a_bad_value_is_named_with_its_step(hosting, value, said):
    error = hosting.error(f'gymnasium = "toys.py:Wrong"\nparams.{value}')
    assert f"{said} at step 3 of an episode" in error


def test_an_observation_that_would_broadcast_is_refused(hosting):
    error = hosting.error('gymnasium = "toys.py:Shrinking"')
    assert "observation has shape (1,) and its space (2,) at step 2" in error


def test_a_bad_value_in_a_vector_is_named_with_its_own_instance(hosting):
    error = hosting.error('gymnasium = "toys.py:Ragged"\nvector = true', envs=3)
    assert "shape (1,) and its space (2,) at step 2 of an episode, in instance 2" in error


def test_a_state_that_pickles_but_is_lost_is_refused(hosting):
    error = hosting.error('gymnasium = "toys.py:Forgetful"\nsave_state = true')
    assert "a copy that was loaded from a saved state" in error


@pytest.mark.parametrize(
    ("env", "status", "said"),
    [
        ('gymnasium = "CartPol-v1"', 1, "Did you mean: `CartPole`"),
        ('gymnasium = "toys.py:Countr"', 1, "has no 'Countr'; it has: "),
        ('gymnasium = "CartPole-v1"\npython = "python9"', 1, "cannot run python9"),
        ('gymnasium = "ALE/Pong-v5"\nvector = true', 1, "env.atari cannot be applied to a vector"),
        ('gymnasium = "toys.py"', 2, "add a colon"),
        ('gymnasium = "CartPole-v1"\nid = "CartPole-v1"', 2, "both name the environment"),
        ('id = "CartPole-v1"\ncallbacks = "toys.py:Hooks"', 2, "does not apply"),
        ('rllib = "a:b"\npython = "venv/bin/python"', 2, "cannot be the relative path"),
        ('rllib = "a:b"\nparams.x = { start = 0, end = 1, steps = 0 }', 2, "at least 1 step"),
    ],
)
def test_a_wrong_key_says_what_is_wrong(hosting, env, status, said):
    assert said in hosting.error(env, status)


def is_running(number):
    try:
        return psutil.Process(number).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_nothing_outlives_a_worker_that_is_killed(hosting):
    command = hosting.command('gymnasium = "toys.py:Stuck"')
    with subprocess.Popen(command, env=hosting.variables, stdout=subprocess.PIPE) as worker:
        *_, (step,) = (json.loads(worker.stdout.readline()) for _ in range(3))
        processes = [int(step["metrics"][name]) for name in ("host", "child")]
        assert all(map(is_running, processes))
        worker.kill()
    deadline = time.monotonic() + 60
    while any(map(is_running, processes)) or list(hosting.temporary.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_check_plays_in_the_foreground_where_a_debugger_works(hosting):
    job = hosting.job('gymnasium = "toys.py:debugged"')
    result = hosting.run([BIN / "rollq", "check", job, "--json"], stdin="p treasure\ncontinue\n")
    assert result.returncode == 0, result.stderr
    assert "(Pdb) 42" in result.stderr
    played = json.loads(result.stdout)["played"]
    assert (played["episodes"], played["metrics"]["level"]) == (3, 42)
    assert played["agents"][0]["return_mean"] == played["length_mean"]


def test_check_reports_the_first_fault_that_training_would_survive(hosting):
    job = hosting.job(flaky("raise", 20, "step"))
    result = hosting.run([BIN / "rollq", "check", job, "--episodes", "100"])
    assert result.returncode == 1
    assert "failed at step 2 of an episode" in result.stderr and "in go_wrong" in result.stderr


def test_check_tries_the_evaluation_function(hosting):
    job = hosting.job('gymnasium = "toys.py:Counter"\n[evaluation]\nfunction = "toys.py:judge"')
    result = hosting.run([BIN / "rollq", "check", job, "--json"])
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["played"]["evaluation"]["games"] == 3


def simulated(hosting, more):
    (hosting.folder.parent / "notes").mkdir()
    return (
        f'gymnasium = "habits.py:Simulated"\nparams.notes = "{hosting.folder.parent}/notes"\n{more}'
    )


def simulators(hosting):
    """By process, what its environment last did."""
    return {int(note.name): note.read_text() for note in hosting.folder.parent.glob("notes/*")}


def test_close_gets_its_time_and_no_simulator_is_left_even_in_a_session_of_its_own(hosting):
    hosting.play(simulated(hosting, "params.close_seconds = 0.6\nparams.deaf = true"), envs=2)
    assert list(simulators(hosting).values()) == ["closed"] * 2
    assert not any(map(is_running, simulators(hosting)))


def test_a_close_that_hangs_is_cut_short_at_the_timeout(hosting):
    hosting.play(simulated(hosting, 'params.close_seconds = 1000\ntimeout = "1s"'))
    ((process, last),) = simulators(hosting).items()
    assert (last, is_running(process)) == ("open", False)


def test_an_environment_is_closed_if_its_worker_is_killed_in_the_middle_of_a_step(hosting):
    command = hosting.command(simulated(hosting, 'params.stuck = true\ntimeout = "10m"'))
    deadline = time.monotonic() + 60
    with subprocess.Popen(command, env=hosting.variables, stdout=subprocess.DEVNULL) as worker:
        while "stuck" not in simulators(hosting).values() and time.monotonic() < deadline:
            time.sleep(0.02)
        worker.kill()
    while any(map(is_running, simulators(hosting))):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert list(simulators(hosting).values()) == ["closed"]


def test_no_two_live_environments_of_a_machine_have_the_same_indices(hosting):
    env = f'gymnasium = "habits.py:Docked"\nparams.harbour = "{hosting.temporary}"'
    # Each stays at work, since nobody reads the rest of what it prints.
    command = hosting.command(env, envs=2, steps=1_000_000)
    options = {"env": hosting.variables, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as one, subprocess.Popen(command, **options) as other:
        starts = [[worker.stdout.readline() for _ in range(2)][1] for worker in (one, other)]
        one.kill()
        other.kill()
    places = [env["seats"][0]["observation"] for start in starts for env in json.loads(start)]
    assert [vector_index for _, vector_index in places] == [0, 1, 0, 1]
    assert places[0][0] == places[1][0] != places[2][0] == places[3][0]
