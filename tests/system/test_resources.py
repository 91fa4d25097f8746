"""--cpus and --devices are limits. scripts/bench measures the processor time really used."""

import os

import psutil
import pytest
from cluster import BIN, HAS_TORCH, SLEEP, sets
from programs import eventually

needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def cores_of(program):
    """Those that any thread of it or of its children may run on."""
    processes = [psutil.Process(program.pid), *program.descendants()]
    threads = [thread.id for process in processes for thread in process.threads()]
    return set().union(*map(os.sched_getaffinity, threads))


def endless(cluster, *flags):
    return cluster.start_rollq("train", cluster.job(SLEEP), *sets(stop__updates=1e6), *flags)


@needs_two_cores
def test_a_whole_local_run_keeps_to_its_cores(cluster):
    train = endless(cluster, "--cpus", 1, "--workers", 2)
    train.says("update ")
    names = [process.name() for process in train.descendants()]
    assert (names.count("worker"), names.count("learner")) == (2, 2)
    assert len(cores_of(train)) == 1


@needs_two_cores
@pytest.mark.alone
def test_two_workers_choose_different_cores_and_a_learner_confines_its_jobs(cluster):
    cluster.broker()
    workers = [cluster.start(BIN / "worker", "--cpus", 1) for _ in range(2)]
    for worker in workers:
        worker.says("connected")
    learner = cluster.learner("--cpus", 1)
    endless(cluster).says("update ")
    first, second = map(cores_of, workers)
    assert len(first) == len(second) == len(cores_of(learner)) == 1
    assert first != second


def test_a_worker_runs_as_many_tasks_as_fit_and_no_more(cluster):
    cluster.services(workers=0)
    cluster.worker(cpus=2)
    slow = sets(env__params__step_ms=60_000, rollout__cpus=0.6)
    cluster.start_rollq("train", cluster.job(SLEEP), *slow).says("no progress")
    (worker,) = eventually(lambda: cluster.ask("workers")["workers"], "the worker")
    assert len(worker["tasks"]) == 3
    assert worker["free_cpus"] == pytest.approx(0.2)


def test_cuda_never_falls_back_to_the_cpu(cluster):
    cuda = sets(train__device="cuda")
    refused = cluster.rollq("train", cluster.job(), *cuda, "--devices", "none", status=3)
    assert "0 GPUs" in refused.stderr
    if HAS_TORCH:
        result = cluster.ask("train", cluster.job(), *cuda, "--devices", "63", status=1)
        assert result["updates"] == 0
        assert "CUDA" in result["error"]


@pytest.mark.parametrize(
    "flags", [("--cpus", 0), ("--devices", "0,0"), ("--devices", "x"), ("--class", "a.>")]
)
def test_bad_resource_flags_are_refused(cluster, flags):
    cluster.use_broker()
    assert flags[0] in cluster.start(BIN / "worker", *flags).finish(2).stderr


@needs_two_cores
@pytest.mark.alone
def test_workers_in_separate_containers_choose_different_cores(cluster):
    own_files = 'mount -t tmpfs tmpfs /dev/shm && exec "$@"'
    container = ("unshare", "--mount", "--ipc", "sh", "-c", own_files, "sh")
    if cluster.start(*container, "true").finish(None).status != 0:
        pytest.skip("this user cannot make a container")
    cluster.broker()
    workers = [cluster.start(*container, BIN / "worker", "--cpus", 1) for _ in range(2)]
    for worker in workers:
        worker.says("connected")
    assert len(set.union(*map(cores_of, workers))) == 2
