"""Each reason for a wait is said by the submitter and by `rollq status`.

scripts/bench measures how soon, with the default lease.
"""

import re
import shlex
import shutil
import signal
import threading

import pytest
import wire
from cluster import BIN, CARTPOLE, HAS_TORCH, SLEEP, sets
from nats_client import NatsClient

ENDLESS = sets(stop__updates=1_000_000)


def both_say(cluster, train, pattern):
    train.says(pattern)
    job = train.says(r"job-\w+").group()

    def holds(status):
        return any(re.search(pattern, line or "") for line in [status["waiting"], *status["notes"]])

    cluster.status_when(job, holds, pattern)
    assert re.search(pattern, cluster.rollq("status", job).stdout)


def train(cluster, *flags, job=SLEEP):
    return cluster.start_rollq("train", cluster.job(job), "--json", *flags)


def test_an_unreachable_broker(cluster):
    cluster.use_broker()
    for program in (train(cluster), cluster.worker(wait=False), cluster.learner(wait=False)):
        program.says(f"waiting: the broker at {cluster.url} is unreachable")
    assert "unreachable" in cluster.rollq("status", status=3).stderr


def test_a_broker_that_never_answers(cluster):
    cluster.broker()
    link = cluster.relay()
    link.stall()
    waiting = train(cluster, "--server", link.url, "--wait-limit", 0.5)
    assert "unreachable" in waiting.finish(3).json["error"]
    assert not (cluster.folder / "runs").exists()


def test_a_broker_without_jetstream(cluster):
    cluster.broker(jetstream=False)
    for program in (train(cluster), cluster.worker(wait=False), cluster.learner(wait=False)):
        program.says("JetStream turned off; start it as: nats-server -js")


def test_no_learner(cluster):
    cluster.broker()
    both_say(cluster, train(cluster), "no learner is connected; start one with: learner")


def test_no_worker_of_the_class(cluster):
    cluster.services(workers=2)
    waiting = train(cluster, *sets(rollout__resource_class="big"))
    both_say(cluster, waiting, r"no worker of class big is connected \(cpu: 2 workers\)")


def test_no_worker_with_the_capability(cluster):
    if not HAS_TORCH:
        pytest.skip("the learner needs LibTorch for this")
    cluster.services(workers=0)
    (cluster.folder / "bare/bin").mkdir(parents=True)
    cluster.start(shutil.copy(BIN / "worker", cluster.folder / "bare/bin"), "--name", "bare")
    waiting = train(cluster, *sets(train__backend="torch"))
    both_say(
        cluster,
        waiting,
        r"bare lacks the capability torch "
        r"\(it has rollout, evaluation, describe, command, pytorch\)",
    )


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("rollout.cpus=3", "no worker can run it: .* has 1 CPU and 0 GPUs, so a request for 3"),
        ("train.device=cuda", "no learner can run it: .* and 0 GPUs, so a request for 1 CPU and"),
    ],
)
def test_a_request_too_large(cluster, setting, words):
    cluster.env["CUDA_VISIBLE_DEVICES"] = ""
    cluster.services()
    both_say(cluster, train(cluster, "--set", setting), words)


def test_workers_busy_with_another_job(cluster):
    cluster.broker()
    cluster.learner("--cpus", 2)
    worker = cluster.worker()
    train(cluster, *sets(name="hog", env__params__step_ms=100, rollout__steps=2000))
    worker.says("working for")
    both_say(cluster, train(cluster), r"it fits on 1 worker, busy with job-\w+ \(hog\)")


def test_learners_busy_with_another_job(cluster):
    cluster.broker()
    learner = cluster.learner("--cpus", 1, "--no-pin")
    train(cluster, *sets(name="hog"))
    learner.says("starts at update")
    both_say(cluster, train(cluster), r"it fits on 1 learner, busy with job-\w+ \(hog\)")


def test_a_small_job_in_line_behind_a_large_one(cluster):
    cluster.broker()
    learner = cluster.learner("--cpus", 4, "--no-pin")
    train(cluster, *sets(name="hog"))
    learner.says("starts at update")
    train(cluster, *sets(train__cpus=4)).says("busy with")
    both_say(cluster, train(cluster), r"it fits on 1 learner, busy with job-\w+ \(hog\)")


def test_a_learning_rate_that_has_run_out(cluster):
    schedule = sets(train__lr="{ start = 1e-3, end = 0, steps = 512 }", stop__updates=2)
    assert "train.lr" not in cluster.rollq("train", cluster.job(), "--out", "run", *schedule).stderr
    longer = cluster.rollq("train", "run", "--resume", *sets(stop__updates=4))
    assert longer.stderr.count("train.lr is 0 at step 512") == 1


def test_the_commands_that_it_suggests_reach_the_same_broker(cluster):
    cluster.broker()
    del cluster.env["ROLLQ_SERVER"]
    flags = ("--server", cluster.url, "--prefix", "team")
    cluster.learner(*flags)
    cluster.worker(*flags)
    said = cluster.rollq("train", cluster.job(), "--detach", *flags).stderr
    wait, fetch = (shlex.split(line)[1:] for line in re.findall("`(.*?)`", said))
    assert cluster.ask(*wait)["status"] == cluster.ask(*fetch)["status"] == "done"


def test_a_local_run_ends_although_it_inherited_a_child(cluster):
    script = 'exec "$0" train "$1" 2> >(cat >log)'
    assert (
        "done" in cluster.start("bash", "-c", script, BIN / "rollq", cluster.job()).finish().stdout
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"protocol": 999}, "rollq 9.9"), ({"format_version": 2}, "format version 2")],
)
def test_an_incompatible_worker(cluster, fields, words):
    cluster.services(workers=0)
    beat = wire.encode("presence", name="future", version="9.9", classes=["cpu"], **fields)
    done = threading.Event()

    def send_heartbeats():
        with NatsClient(cluster.port) as client:
            while not done.wait(0.1):
                client.publish("rollq.presence.worker.future", beat)

    sender = threading.Thread(target=send_heartbeats)
    sender.start()
    try:
        both_say(cluster, train(cluster), f"future runs an incompatible version.*{words}")
        assert not cluster.ask("workers")["workers"][0]["compatible"]
    finally:
        done.set()
        sender.join()


def test_more_workers_than_lanes(cluster):
    cluster.services(workers=3)
    running = train(cluster, *ENDLESS, *sets(rollout__lanes=1))
    both_say(cluster, running, "more workers than lanes: 3 workers .* raise rollout.lanes to 3")


def test_a_lost_worker(cluster):
    cluster.env["ROLLQ_LEASE"] = "3s"
    cluster.services()
    doomed = cluster.worker("--name", "doomed")
    running = train(cluster, *ENDLESS)
    running.says("update ")
    doomed.send(signal.SIGKILL)
    both_say(cluster, running, "worker doomed has left or was lost")


def failing_worker(cluster):
    """It claims a GPU that is not there, so each task with a share of it fails at once."""
    return cluster.worker("--name", "broken", "--devices", "63")


def test_a_job_fails_once_every_worker_that_could_run_it_has(cluster):
    if not HAS_TORCH:
        pytest.skip("the worker needs LibTorch to take a GPU task")
    cluster.services(workers=0)
    failing_worker(cluster)
    failing = train(cluster, *sets(rollout__gpus=0.5), job=CARTPOLE)
    failing.says("worker broken is set aside.*(CUDA|GPU)")
    result = failing.finish(1).json
    assert "every worker that can run its rollouts has failed" in result["error"]
    assert result["updates"] == 0


def test_a_task_that_is_alive_and_makes_no_progress(cluster):
    cluster.services(workers=0)
    cluster.worker("--name", "hung")
    waiting = train(cluster, *sets(env__params__step_ms=60_000))
    words = (
        r"worker hung \(host .+\) is alive but has made no progress for \S+, in the phase running"
    )
    both_say(cluster, waiting, words)


def test_a_slow_environment_shows_progress_and_hits_no_time_out(cluster):
    # As a second a step is to the default lease. One rollout outlasts two leases.
    slow = sets(env__params__step_ms=150, rollout__steps=22, rollout__lanes=1, stop__updates=1)
    _, _, (worker,) = cluster.services()
    running = train(cluster, *slow, *sets(rollout__lag=0), "--wait-limit", 1)
    first = running.says(r"has been running for \S+ and has made (\d+) step")
    later = running.says(r"has been running for \S+ and has made (\d+) step", after=first.end())
    assert int(later.group(1)) > int(first.group(1))
    assert (running.finish().json["updates"], running.json["epoch"]) == (1, 1)
    assert not re.search("lost|no progress|set aside", running.stderr + worker.stderr)


@pytest.mark.parametrize("missing", ["learner", "worker"])
def test_wait_limit_turns_a_wait_into_status_3_and_leaves_no_job(cluster, missing):
    cluster.broker()
    if missing == "worker":
        cluster.learner()
    result = train(cluster, "--wait-limit", 0.2, "--out", "run").finish(3).json
    assert f"no {missing}" in result["error"]
    assert cluster.ask("status", result["job"])["status"] == "cancelled"
    assert not (cluster.folder / "run").exists()
