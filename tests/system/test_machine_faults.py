"""A fault of the machine under a program, a trial or a job is never theirs."""

import json
import signal
import subprocess

import pytest
from cluster import BIN, sets
from commands import gated, open_gate, script, shell, starts, worker
from programs import eventually
from studies import holding, ran, study

HOSTED = """
algorithm = "ppo"
env.gymnasium = "CartPole-v1"
rollout = { envs = 2, lanes = 2, steps = 8, lag = 0 }
evaluation = { every = 2, episodes = 1 }
stop.updates = 4
"""


def with_small_disk(cluster, size):
    """What to start a worker under, so that its TMPDIR holds no more."""
    mount = f'mount -t tmpfs -o size={size} tmpfs "$TMPDIR"'
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    if subprocess.run([*command, mount], env=cluster.env, capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a small file system")
    return (*command, mount + '; exec "$@"', "sh")


def test_a_worker_with_a_full_disk_fails_no_trial(cluster):
    cluster.broker()
    worker(cluster, "--name", "full", under=with_small_disk(cluster, "64k"))
    sound = worker(cluster)
    # Until the other has had its try.
    sound.send(signal.SIGSTOP)
    tune = cluster.start_rollq("tune", study(cluster), "--json")
    tune.says("worker full is set aside")
    sound.send(signal.SIGCONT)
    result = tune.finish().json
    assert (result["counts"]["done"], ran(cluster)) == (6, list(range(6)))
    assert tune.stderr.count("worker full is set aside") == 1
    assert "give the worker a TMPDIR with more room" in tune.stderr


def test_a_program_that_cannot_start_waits_for_a_busy_worker_and_holds_up_no_other(cluster):
    cluster.broker()
    script(cluster, "tools/rare", "#!/bin/sh\necho attempt $ROLLQ_ATTEMPT\n")
    worker(cluster, env={"PATH": f"{cluster.folder}/tools:{cluster.env['PATH']}"})
    cluster.start_rollq("run", *gated(cluster)).says("ready")
    worker(cluster, "--name", "plain")
    rare = cluster.start_rollq("run", "--", "rare")
    rare.says("worker plain is set aside: .*not on the worker's PATH")
    assert cluster.rollq("run", "--json", "--", "true").json["worker"] == "plain"
    open_gate(cluster)
    assert rare.finish().stdout == "attempt 1\n"


def test_a_program_fails_once_no_worker_can_start_it(cluster):
    cluster.broker()
    for name in ("one", "two"):
        worker(cluster, "--name", name)
    run = cluster.rollq("run", "--retries", 3, "--json", "--", "nowhere", status=127)
    assert (run.json["ending"], run.json["attempts"]) == ("not_started", 1)
    assert run.stderr.count("is set aside") == 2
    job = cluster.rollq("run", "--detach", "--", "nowhere").stdout.strip()
    cluster.status_when(job, lambda status: status["status"] == "failed", "its end")


def test_a_program_that_fills_a_small_disk_goes_on_elsewhere_at_no_cost(cluster):
    cluster.broker()
    worker(cluster, under=with_small_disk(cluster, "1m"))
    large = "head -c 2000000 /dev/zero > $ROLLQ_DIR/large && [ $ROLLQ_ATTEMPT = 3 ]"
    run = cluster.start_rollq("run", "--retries", 1, "--out", "out", *gated(cluster, after=large))
    run.says("ready")
    worker(cluster)
    eventually(lambda: len(cluster.ask("workers")["workers"]) == 2, "the second worker")
    open_gate(cluster)
    assert "The worker's disk is full" in run.finish().stderr
    assert (cluster.folder / "out/large").stat().st_size == 2_000_000


@pytest.mark.parametrize("order", ["worker first", "programs first"])
def test_the_trials_of_a_preempted_worker_run_again(cluster, order):
    cluster.broker()
    preempted = worker(cluster)
    # A trial that ends in good order has still not run to its end.
    polite = "trap 'report -1; exit 0' TERM;" if order == "worker first" else ""
    tune = cluster.start_rollq("tune", study(cluster, f"{polite} hold; report $x"), "--json")
    eventually(lambda: len(holding(cluster)) == 2, "two trials")
    if order == "worker first":
        others = preempted.descendants()
        preempted.send(signal.SIGTERM)
        subprocess.run(["kill", *(str(other.pid) for other in others)], capture_output=True)
    else:
        preempted.send(signal.SIGTERM, children_too=True)
    preempted.finish()
    open_gate(cluster)
    worker(cluster)
    trials = tune.finish().json["trials"]
    assert [trial["value"] for trial in trials] == [trial["params"]["x"] for trial in trials]
    assert ran(cluster) == [0, 0, 1, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("fault", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_that_goes_uses_up_no_retry(cluster, fault):
    cluster.broker()
    first = worker(cluster)
    flags = ("--retries", 1, "--grace", "1s", "--json")
    run = cluster.start_rollq("run", *flags, *gated(cluster, after="[ $ROLLQ_ATTEMPT = 3 ]"))
    run.says("ready")
    first.send(fault, children_too=True)
    worker(cluster)
    eventually(lambda: len(starts(cluster)) == 2, "its second attempt")
    open_gate(cluster)
    assert run.finish().json["attempts"] == 3


def test_time_spent_frozen_counts_towards_no_limit_of_a_program(cluster):
    cluster.broker()
    only = worker(cluster)
    limits = ("--time-limit", "3s", "--stall-limit", "3s", "--grace", "1h")
    run = cluster.start_rollq("run", *limits, *gated(cluster, after="sleep 0.3"))
    run.says("ready")
    only.send(signal.SIGSTOP, children_too=True)
    # This takes longer than both limits.
    cluster.rollq("run", "--wait-limit", 3.2, "--class", "none", "--", "true", status=3)
    open_gate(cluster)
    only.send(signal.SIGCONT, children_too=True)
    run.finish()


def test_time_spent_frozen_interrupts_no_episode(cluster):
    slow = f"""
import os, time, gymnasium
class Slow(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
    def step(self, action):
        open("{cluster.folder}/stepping", "w").close()
        while not os.path.exists("{cluster.folder}/go"):
            time.sleep(0.01)
        time.sleep(0.3)
        return super().step(action)
"""
    cluster.job(slow, "slow.py")
    cluster.services(workers=0)
    only = worker(cluster)
    changes = sets(env__gymnasium="slow.py:Slow", env__timeout=2, evaluation__every=0)
    changes += sets(rollout__envs=1, rollout__lanes=1, rollout__steps=2, stop__updates=1)
    train = cluster.start_rollq("train", cluster.job(HOSTED), "--json", *changes)
    eventually((cluster.folder / "stepping").exists, "its first step")
    only.send(signal.SIGSTOP, children_too=True)
    cluster.rollq("run", "--wait-limit", 2.2, "--class", "none", "--", "true", status=3)
    open_gate(cluster)
    only.send(signal.SIGCONT, children_too=True)
    assert train.finish().json["metrics"].get("episodes_interrupted", 0) == 0
    assert "hung" not in only.stderr


@pytest.mark.parametrize("mode", ["truncate_episodes", "complete_episodes"])
def test_a_worker_whose_python_never_starts_holds_up_no_task(cluster, mode):
    cluster.services(workers=0)
    hang = script(cluster, "hang", f"#!/bin/sh\ntouch {cluster.folder}/hangs; exec sleep 600\n")
    worker(cluster, "--python", hang, "--name", "stuck", cpus=4)
    train = cluster.start_rollq(
        "train", cluster.job(HOSTED), "--json", *sets(rollout__batch_mode=mode)
    )
    eventually((cluster.folder / "hangs").exists, "it to take the job's first task")
    # It is new to every later kind of task, so it may take one of each.
    worker(cluster, "--python", hang, cpus=4)
    worker(cluster, cpus=2)
    assert train.finish().json["evaluation_return"] > 0
    assert "worker stuck is slow to start" in train.stderr


def test_a_learner_that_lacks_the_memory_leaves_the_job_to_a_larger_one(cluster):
    cluster.broker()
    cluster.worker()
    # Each thread's stack and arena would count against the limit too.
    small = ("env", "MALLOC_ARENA_MAX=1", "prlimit", f"--as={400 << 20}", f"--stack={1 << 20}")
    first = cluster.learner("--name", "small", under=small)
    large = sets(algorithm="dqn", train__replay_rows=30_000_000, train__replay_megabytes=2500)
    job = cluster.job('env.id = "CartPole-v1"\nalgorithm = "dqn"\nstop.updates = 1')
    error = cluster.ask("train", job, *large, status=1)["error"]
    assert "on learner small, the 419 MB of memory here are too little for" in error
    assert "replay" in error

    first.send(signal.SIGTERM)
    first.finish()
    cluster.learner("--name", "other", "--cpus", 1)
    endless = sets(stop__updates=1e9, rollout__cpus=9, train__cpus=1)
    busy = cluster.ask("train", job, "--detach", *endless)["job"]
    cluster.status_when(busy, lambda status: status["learner"], "a learner")
    cluster.learner("--name", "small", under=small)
    train = cluster.start_rollq("train", job, *large, "--json")
    train.says("a learner is set aside: on learner small, the 419 MB")
    cluster.rollq("cancel", busy)
    assert train.finish().json["learner"] == "other"


def test_two_programs_cannot_share_a_folder(cluster):
    first = cluster.start_rollq("run", "--out", "out", *gated(cluster))
    first.says("ready")
    said = cluster.rollq("run", "--out", "out", *gated(cluster), status=2).stderr
    assert "another process is writing" in said
    assert len(starts(cluster)) == 1


def test_a_local_run_checks_its_folder_first_and_keeps_what_it_cannot_write_there(cluster):
    (cluster.folder / "runs").touch()
    cluster.rollq("run", *shell(f"touch {cluster.folder}/ran {{dir}}/model"), status=2)
    assert not (cluster.folder / "ran").exists()
    cluster.rollq("run", "--", "true")
    run = cluster.rollq("run", *shell("echo weights > $ROLLQ_DIR/model"), status=1)
    (kept,) = (cluster.folder / "tmp").glob("rollq-job-*/model")
    assert (kept.read_text(), f"results are in {kept.parent}" in run.stderr) == ("weights\n", True)


def test_a_local_job_whose_folder_is_lost_keeps_its_checkpoint(cluster):
    train = cluster.start_rollq("train", cluster.job(), "--out", "run", *sets(stop__updates=1e9))
    train.says("update ")
    (cluster.folder / "run").rename(cluster.folder / "moved")
    kept = train.says(r"results are in (\S+) instead")[1]
    train.finish(1)
    assert cluster.ask("eval", kept, "--episodes", 1)["updates"] > 0


def test_a_local_study_whose_folder_is_lost_keeps_its_trials_files(cluster):
    leaves = "hold; echo $trial > $ROLLQ_DIR/model; report $x"
    tune = cluster.start_rollq(
        "tune", study(cluster, leaves), "--out", "out", *sets(study__trials=1)
    )
    eventually(lambda: holding(cluster), "its trial")
    (cluster.folder / "out").rename(cluster.folder / "moved")
    (cluster.folder / "out").touch()
    open_gate(cluster)
    tune.finish(1)
    assert [path.read_text() for path in (cluster.folder / "tmp").rglob("model")] == ["0\n"]


def test_a_run_that_was_left_to_a_broker_is_not_trained_anew_without_it(cluster):
    cluster.services()
    job = cluster.ask("train", cluster.job(), "--detach", "--out", "run")["job"]
    done = cluster.ask("wait", job)
    said = cluster.rollq("train", "run", "--resume", env={"ROLLQ_SERVER": None}, status=2).stderr
    assert f"left to the broker at {cluster.url} as {job}" in said
    assert json.loads((cluster.folder / "run/run.json").read_text())["job"] == job
    assert (
        cluster.ask("train", "run", "--resume", "--local")["weights_hash"] == done["weights_hash"]
    )


def test_devices_are_chosen_among_those_that_a_scheduler_gave(cluster):
    given = {"CUDA_VISIBLE_DEVICES": "2,GPU-ab12,0"}
    show = ("--gpus", 0.5, *shell("echo $CUDA_VISIBLE_DEVICES"))
    for devices, name in {"0:0.8": "2", "2": "0", "GPU-ab12": "GPU-ab12"}.items():
        assert cluster.rollq("run", "--devices", devices, *show, env=given).stdout == f"{name}\n"
    for devices in ("3", "GPU-other"):
        said = cluster.start(BIN / "worker", "--devices", devices, env=given).finish(2).stderr
        assert "leaves 3 GPUs to choose among" in said


def test_a_cached_file_that_was_emptied_is_fetched_again(cluster):
    cluster.broker()
    worker(cluster)
    (cluster.folder / "data").write_text("whole\n")
    show = ("run", "--file", "data", "--", "cat", "data")
    assert cluster.rollq(*show).stdout == "whole\n"
    cached = list(cluster.folder.glob("tmp/rollq-*/cache/*"))
    assert len(cached) == 2
    for file in cached:
        file.write_bytes(b"")
    assert cluster.rollq(*show).stdout == "whole\n"
