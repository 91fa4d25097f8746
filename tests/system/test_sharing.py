"""Several jobs on one fleet, judged by how many updates or tasks each gets."""

import collections

import pytest
from aftermath import ENDLESS
from cluster import SLEEP, rows, sets
from programs import eventually


def submit(cluster, *flags, **settings):
    return cluster.ask("train", cluster.job(SLEEP), "--detach", *flags, *sets(**settings))["job"]


def times_of_updates(cluster, job):
    """All are from one clock, and serve only to put updates in order."""
    return [row["time"] for row in rows(cluster.folder / cluster.ask("fetch", job)["out"])]


def updates_of_rival(cluster, own, rival):
    """How many updates an endless job gets while another does 16, when they share one worker.

    A learner that waits for a core leaves its job's queue empty, and the rival rightly gets those
    turns. So no other test may run beside this.
    """
    cluster.broker()
    cluster.learner("--cpus", 2, "--no-pin")
    jobs = submit(cluster, *ENDLESS, **rival), submit(cluster, stop__updates=16, **own)
    for job in jobs:
        cluster.status_when(job, lambda s: "no worker" in (s["waiting"] or ""), "its tasks")
    cluster.worker()
    cluster.rollq("wait", jobs[1])
    cluster.status_when(jobs[0], lambda status: status["updates"], "the rival to go on")
    cluster.rollq("cancel", jobs[0])
    end = times_of_updates(cluster, jobs[1])[-1]
    return sum(time < end for time in times_of_updates(cluster, jobs[0]))


@pytest.mark.alone
def test_equal_jobs_share_a_worker_equally_whatever_their_lanes(cluster):
    own = {"rollout__lanes": 2, "env__params__step_ms": 2}
    rival = {"rollout__lanes": 2, "env__params__step_ms": 2, "rollout__lag": 8}
    assert 12 <= updates_of_rival(cluster, own, rival) <= 20


@pytest.mark.alone
def test_a_job_with_long_tasks_gets_fewer_of_them(cluster):
    own = {"rollout__lanes": 2, "env__params__step_ms": 2}
    rival = {"rollout__lanes": 2, "env__params__step_ms": 8}
    assert 2 <= updates_of_rival(cluster, own, rival) <= 8


@pytest.mark.alone
def test_a_higher_priority_goes_first_on_a_worker(cluster):
    # With this lag all its tasks are queued at once, so a slow learner leaves the worker no gap.
    own = {"rollout__lanes": 2, "rollout__lag": 15, "priority": 1}
    assert updates_of_rival(cluster, own, {"rollout__lanes": 2}) <= 2


def test_max_tasks_leaves_the_rest_of_a_worker_to_others(cluster):
    cluster.broker()
    cluster.learner("--cpus", 2, "--no-pin")
    cluster.worker(cpus=6)

    def tasks():
        (worker,) = cluster.ask("workers")["workers"]
        return collections.Counter(task["job"] for task in worker["tasks"])

    # Their tasks outlast the test, so the counts only go up.
    capped = submit(cluster, env__params__step_ms=60_000, rollout__max_tasks=2, priority=1)
    eventually(lambda: tasks()[capped] >= 2, "the capped job's tasks")
    free = submit(cluster, env__params__step_ms=60_000)
    eventually(lambda: tasks().total() == 6, "a full worker")
    assert tasks() == {capped: 2, free: 4}


def test_a_full_learner_takes_jobs_by_priority_and_then_by_age(cluster):
    cluster.broker()
    short = {"stop__updates": 2, "rollout__lanes": 1}
    old, new, urgent = (submit(cluster, priority=p, **short) for p in (0, 0, 5))
    cluster.worker()
    cluster.learner("--cpus", 1, "--no-pin")
    cluster.rollq("wait", new)
    times = [time for job in (urgent, old, new) for time in times_of_updates(cluster, job)]
    assert len(times) == 6
    assert times == sorted(times)


def test_jobs_spread_over_learners_and_one_more_waits_for_room(cluster):
    cluster.broker()
    for name in ("first", "second"):
        cluster.learner("--cpus", 1, "--no-pin", "--name", name)
    cluster.worker()
    running = [submit(cluster, *ENDLESS) for _ in range(2)]
    statuses = [cluster.status_when(job, lambda s: s["updates"], "an update") for job in running]
    assert {status["learner"] for status in statuses} == {"first", "second"}

    third = submit(cluster, stop__updates=1)
    status = cluster.ask("status", third)
    assert status["status"] == "queued"
    assert all(job in status["waiting"] for job in running)
    cluster.rollq("cancel", running[0])
    assert cluster.ask("wait", third)["learner"] == statuses[0]["learner"]
