"""Users' environments are rebuilt from seeds and actions, and a job says when that went wrong."""

import platform
import shutil
import signal
import subprocess
import sys

import pytest
from cluster import BIN, ROOT, rows, sets
from programs import eventually

DRIFT = 'gymnasium = "drifters.py:Drift"'
COMPLETE = sets(rollout__batch_mode="complete_episodes")


def job_of(cluster, env, updates=8, more=""):
    shutil.copy(ROOT / "tests/python/envs/drifters.py", cluster.folder)
    return cluster.job(f"""
        algorithm = "ppo"
        env = {{ {env} }}
        rollout = {{ envs = 3, steps = 11, lanes = 1, lag = 0 }}
        train = {{ epochs = 1, lr = 1e-3 }}
        stop = {{ updates = {updates} }}
        {more}
    """)


def whole_and_resumed(cluster, job, *flags, at=5, updates=8):
    train = ("train", job, "--workers", 1, *flags)
    whole = cluster.ask(*train, "--out", "whole", *sets(stop__updates=updates))
    cluster.ask(*train, "--out", "parts", *sets(stop__updates=at))
    again = ("--resume", "--workers", 1, *sets(stop__updates=updates))
    return whole, cluster.ask("train", "parts", *again)


def assert_same(cluster, whole, resumed):
    assert (whole["not_reproducible_because"], resumed["not_reproducible_because"]) == (None, None)
    assert whole["weights_hash"] == resumed["weights_hash"]
    last, expected = rows(cluster.folder / "parts")[-1], rows(cluster.folder / "whole")[-1]
    assert (last["episodes"], last["episodes_moved"]) == (expected["episodes"], 0)


SCHEDULE = "params = { wind = { start = 0, end = 5, steps = 200 } }"
SLOW = pytest.mark.long


@pytest.mark.parametrize(
    "env",
    [
        'gymnasium = "Hopper-v5"',
        pytest.param('gymnasium = "LunarLander-v3"', marks=SLOW),
        pytest.param('gymnasium = "ALE/Pong-v5"', marks=SLOW),
        'pettingzoo = "pettingzoo.classic.connect_four_v3"',
        'gymnasium = "drifters.py:GlobalDrift"',
        f'gymnasium = "drifters.py:normalized", {SCHEDULE}',
        'gymnasium = "drifters.py:masked_vector", vector = true',
    ],
)
def test_a_resume_in_the_middle_of_episodes_changes_nothing(cluster, env):
    assert_same(cluster, *whole_and_resumed(cluster, job_of(cluster, env)))


def test_a_game_that_ends_an_episode_with_each_life_is_rebuilt_from_its_first(cluster):
    atari = "atari = { end_on_life_loss = true, frame_size = 12 }"
    job = job_of(cluster, f'gymnasium = "ALE/Breakout-v5", {atari}', more="model.convolutions = []")
    whole, resumed = whole_and_resumed(cluster, job, at=7, updates=9)
    assert rows(cluster.folder / "whole")[6]["episodes"] > 2
    assert_same(cluster, whole, resumed)


def test_a_plugin_that_draws_from_rand_is_rebuilt(cluster):
    source = cluster.folder / "windy.c"
    corridor = (ROOT / "examples/c-plugin/corridor.c").read_text()
    source.write_text(
        corridor.replace("state->place += ", "state->place += rand() % 3 == 0 ? 0 : ")
    )
    assert source.read_text() != corridor
    compiler = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", "libcorridor.so"]
    subprocess.run(compiler, cwd=cluster.folder, check=True)
    length = "{ start = 3, end = 10, steps = 250, whole = true }"
    job = job_of(cluster, f'library = "./libcorridor.so", params = {{ length = {length} }}')
    assert_same(cluster, *whole_and_resumed(cluster, job))


@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP", "raise"])
def test_a_passing_fault_of_an_environment_changes_nothing(cluster, how):
    trap = cluster.folder / "trap"
    params = f'params = {{ trap = "{trap}", how = "{how}" }}, timeout = "1s"'
    job = job_of(cluster, f'gymnasium = "drifters.py:Mishap", {params}', updates=25)
    cluster.services(workers=0)
    worker = cluster.worker("--exec", "always")
    calm = cluster.ask("train", job, "--out", "calm")
    trap.touch()
    rough = cluster.ask("train", job, "--out", "rough")
    worker.says("repeating a task")
    assert (rough["weights_hash"], rough["reproducible"]) == (calm["weights_hash"], True)


def test_a_long_rebuild_shows_its_progress(cluster):
    job = job_of(cluster, f"{DRIFT}, params = {{ shortest = 9999, step_ms = 2 }}", updates=2)
    train = ("--workers", 1, *sets(rollout__steps=250))
    cluster.ask("train", job, "--out", "run", *train)
    resumed = cluster.rollq("train", "run", "--resume", *train, *sets(stop__updates=3))
    resumed.says(r"is rebuilding its episodes from their actions, at step \d+ of 500")


@pytest.mark.parametrize("name", ["Ageing", "Unseeded"])
def test_an_environment_that_does_not_repeat_is_found_before_training(cluster, name):
    job = job_of(cluster, f'gymnasium = "drifters.py:{name}"', updates=1)
    checked = cluster.ask("check", job)
    trained = cluster.ask("train", job, "--workers", 1)
    for result in (checked, trained):
        assert not result["reproducible"]
        assert f"drifters.py:{name}" in result["not_reproducible_because"]
        assert "same seed and actions gave another" in result["not_reproducible_because"]


def test_check_passes_an_environment_that_repeats_and_finds_bipedal_walker(cluster):
    assert cluster.ask("check", job_of(cluster, 'gymnasium = "Hopper-v5"'))["reproducible"]
    walker = job_of(cluster, 'gymnasium = "BipedalWalker-v3"')
    assert not cluster.ask("check", walker, "--episodes", 1)["reproducible"]


@pytest.mark.parametrize("flags", [[], COMPLETE])
def test_a_rebuilt_episode_that_differs_is_reported_for_good(cluster, flags):
    job = job_of(cluster, 'gymnasium = "drifters.py:Tiring", params = { shortest = 2 }')
    whole, resumed = whole_and_resumed(cluster, job, *flags, at=8, updates=10)
    assert whole["reproducible"]
    assert whole["weights_hash"] != resumed["weights_hash"]
    reason = resumed["not_reproducible_because"]
    assert reason.startswith("at update 9, drifters.py:Tiring on worker ")
    assert "a rebuilt episode of instance 0 differed" in reason
    later = cluster.ask("train", "parts", "--resume", "--workers", 1, *sets(stop__updates=11))
    assert later["not_reproducible_because"] == reason


def test_a_vector_that_seeds_itself_repeats_until_it_moves(cluster):
    job = job_of(cluster, 'gymnasium = "CartPole-v1", vector = true')
    assert "until a lane moves" in cluster.rollq("check", job).stderr
    whole, resumed = whole_and_resumed(cluster, job)
    assert whole["reproducible"]
    assert "it chooses the seeds of its own episodes" in resumed["not_reproducible_because"]
    assert rows(cluster.folder / "parts")[-1]["episodes_moved"] > 0


def test_workers_with_other_libraries_are_noticed(cluster):
    for version in ("1.0", "2.0"):
        (cluster.folder / version).mkdir()
        (cluster.folder / version / "physics.py").write_text(f'__version__ = "{version}"')
    (cluster.folder / "mine.py").write_text("import physics\nfrom drifters import Drift")
    job = job_of(cluster, 'gymnasium = "mine.py:Drift"', updates=2)
    train = ("--workers", 1, "--json")
    first = {"PYTHONPATH": str(cluster.folder / "1.0")}
    assert cluster.rollq("train", job, "--out", "run", *train, env=first).json["reproducible"]
    again = ("train", "run", "--resume", *train, *sets(stop__updates=3))
    resumed = cluster.rollq(*again, env={"PYTHONPATH": str(cluster.folder / "2.0")})
    assert "has 2.0 for physics, where earlier work had 1.0" in resumed.stderr
    assert not resumed.json["reproducible"]


def test_an_evaluation_and_a_late_worker_change_nothing(cluster):
    evaluation = "evaluation = { every = 5, episodes = 2 }"
    job = job_of(cluster, f"{DRIFT}, params = {{ step_ms = 1 }}", 1_000_000, evaluation)
    cluster.env["ROLLQ_LEASE"] = "4s"
    cluster.services(workers=0)
    cluster.worker("--exec", "always")
    lanes = sets(rollout__lanes=3, rollout__lag=1)
    train = cluster.start_rollq("train", job, "--out", "rough", "--json", *lanes)
    train.says(r"update \d+")
    cluster.worker("--exec", "always", "--name", "late")
    train.says("worker late has warmed up")
    metrics = cluster.folder / "rough/metrics.jsonl"
    joined = metrics.read_text().count("\n")
    eventually(lambda: metrics.read_text().count("\n") > joined + 30, "updates")
    train.send(signal.SIGINT)
    rough = train.finish(130).json
    stop = sets(stop__updates=rough["updates"], evaluation__every=0)
    calm = cluster.ask("train", job, "--out", "calm", *lanes, *stop)
    assert (rough["weights_hash"], rough["reproducible"]) == (calm["weights_hash"], True)


@pytest.mark.long
def test_hopper_reaches_the_same_weights_though_its_workers_are_killed(cluster):
    script = ROOT / "scripts/same_weights.py"
    shown = cluster.start(sys.executable, script, "--bin", BIN, "--steps", 30_000).finish()
    assert "killed a worker" in shown.stdout
    assert shown.stdout.endswith("the weights are the same\n")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86's instruction sets")
@pytest.mark.parametrize(("later", "is_same"), [("AVX2", True), ("SSE4", False)])
def test_only_another_kind_of_arithmetic_is_reported(cluster, later, is_same):
    train = ("train", cluster.job(), "--workers", 1)
    whole = cluster.ask(*train, "--out", "whole", *sets(stop__updates=4))
    cluster.ask(*train, "--out", "parts", *sets(stop__updates=2))
    cluster.env["ROLLQ_INSTRUCTION_SET"] = later
    resumed = cluster.ask(*train, "--out", "parts", "--resume", *sets(stop__updates=4))
    assert (resumed["weights_hash"] == whole["weights_hash"]) == resumed["reproducible"] == is_same
    assert is_same or "without fused multiply-add" in resumed["not_reproducible_because"]
