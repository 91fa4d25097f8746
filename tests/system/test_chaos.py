"""Seeded schedules of faults against real processes. scripts/chaos runs many more of them."""

import contextlib
import os
import random
import shutil
import signal
import time

import faults
import psutil
import pytest
from faults import HOSTED_JOB, JOB, finished, start_job

FIRST, _, LAST = os.environ.get("ROLLQ_CHAOS_SEEDS", "1-3").partition("-")
FAULTS_IN_SCHEDULE = 4
# Shorter and longer than the lease of the tests.
OUTAGES = [0.1, 0.6, 2.2]
# Shorter and longer than the time that the hosted job gives its environment.
HOST_OUTAGES = [0.6, 4.5]


def send_to_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


class Chaos:
    def __init__(self, cluster, seed, job):
        self.cluster, self.job = cluster, job
        self.random = random.Random(seed)
        self.broker = cluster.broker()
        self.links = {role: cluster.relay() for role in ("learner", "workers", "submitter")}
        self.learners = [self.new_learner() for _ in range(self.random.randint(1, 2))]
        self.workers = [self.new_worker() for _ in range(self.random.randint(1, 3))]
        self.train = self.submit()

    def new_learner(self):
        return self.cluster.learner("--server", self.links["learner"].url, wait=False)

    def new_worker(self):
        flags = ("--server", self.links["workers"].url, "--exec", "always")
        return self.cluster.worker(*flags, wait=False)

    def submit(self, *flags):
        train = start_job(
            self.cluster, "--server", self.links["submitter"].url, *flags, job=self.job
        )
        train.says("is submitted|watching it again|fetching it")
        return train

    def outage(self):
        # The fault's own length, and not a wait for anything.
        time.sleep(self.random.choice(OUTAGES))

    def replace(self, programs, make, number):
        program = programs.pop(self.random.randrange(len(programs)))
        program.send(number, children_too=number == signal.SIGKILL)
        self.outage()
        programs.append(make())

    def freeze(self, program):
        program.send(signal.SIGSTOP, children_too=True)
        self.outage()
        program.send(signal.SIGCONT, children_too=True)

    def kill_worker(self):
        self.replace(self.workers, self.new_worker, signal.SIGKILL)

    def stop_worker(self):
        self.replace(self.workers, self.new_worker, signal.SIGTERM)

    def freeze_worker(self):
        self.freeze(self.random.choice(self.workers))

    def kill_all_workers(self):
        for worker in self.workers:
            worker.kill()
        self.outage()
        self.workers = [self.new_worker() for _ in self.workers]

    def hosts(self):
        found = []
        for child in self.random.choice(self.workers).descendants():
            with contextlib.suppress(psutil.Error):
                found += [child] if "python" in child.name() else []
        return found

    def kill_hosts(self):
        send_to_all(self.hosts(), signal.SIGKILL)

    def freeze_hosts(self):
        hosts = self.hosts()
        send_to_all(hosts, signal.SIGSTOP)
        time.sleep(self.random.choice(HOST_OUTAGES))
        send_to_all(hosts, signal.SIGCONT)

    def add_worker(self):
        self.workers.append(self.new_worker())

    def kill_learner(self):
        self.replace(self.learners, self.new_learner, signal.SIGKILL)

    def stop_learner(self):
        self.replace(self.learners, self.new_learner, signal.SIGTERM)

    def freeze_learner(self):
        self.freeze(self.random.choice(self.learners))

    def kill_broker(self):
        self.broker.kill()
        self.outage()
        self.broker = self.cluster.broker()

    def freeze_broker(self):
        self.freeze(self.broker)

    def wipe_broker(self):
        self.broker.kill()
        self.train.kill()
        shutil.rmtree(self.cluster.folder / "store")
        self.broker = self.cluster.broker()
        self.train = self.submit("--resume")

    def break_link(self):
        link = self.links[self.random.choice(sorted(self.links))]
        self.random.choice([link.cut, link.stall])()
        self.outage()
        link.mend()

    def kill_submitter(self):
        self.train.kill()
        self.outage()
        self.train = self.submit("--resume")


FAULTS = [
    Chaos.kill_worker,
    Chaos.stop_worker,
    Chaos.freeze_worker,
    Chaos.kill_all_workers,
    Chaos.kill_learner,
    Chaos.stop_learner,
    Chaos.freeze_learner,
    Chaos.kill_broker,
    Chaos.freeze_broker,
    Chaos.wipe_broker,
    Chaos.break_link,
    Chaos.kill_submitter,
]


HOSTED_FAULTS = [*FAULTS, Chaos.kill_hosts, Chaos.kill_hosts, Chaos.freeze_hosts, Chaos.add_worker]
each_seed = pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))


@pytest.fixture(scope="session")
def undisturbed_hosted(tmp_path_factory):
    return faults.undisturbed(tmp_path_factory.mktemp("hosted"), HOSTED_JOB, workers=1)


def disturb(chaos, kinds):
    for number in range(FAULTS_IN_SCHEDULE):
        time.sleep(chaos.random.uniform(0, 0.7))
        if chaos.train.process.poll() is not None:
            assert number > 0, "the job ended before any fault"
            break
        fault = chaos.random.choice(kinds)
        print(time.strftime("%T"), fault.__name__)
        fault(chaos)
    return finished(chaos.cluster, chaos.train)


@each_seed
def test_a_schedule_of_faults_changes_nothing(cluster, undisturbed, seed):
    assert disturb(Chaos(cluster, seed, JOB), FAULTS) == undisturbed


@each_seed
def test_a_schedule_of_faults_changes_nothing_of_a_hosted_job(cluster, undisturbed_hosted, seed):
    chaos = Chaos(cluster, seed, HOSTED_JOB)
    # Its hosts take long to start, and most faults are to meet episodes under way.
    chaos.train.says(r"update [1-9]")
    assert disturb(chaos, HOSTED_FAULTS) == undisturbed_hosted
