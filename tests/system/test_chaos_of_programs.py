"""Seeded schedules of faults under a study and a program. scripts/chaos runs many more of them."""

import contextlib
import os
import random
import signal
import time

import psutil
import pytest
from cluster import sets
from commands import shell
from studies import study

FIRST, _, LAST = os.environ.get("ROLLQ_CHAOS_SEEDS", "1-2").partition("-")
FAULTS_IN_SCHEDULE = 4
TRIALS = 16
# Shorter and longer than the lease of the tests.
OUTAGES = [0.1, 0.6, 2.2]
TRIAL = "sleep 0.5; echo $trial > $ROLLQ_DIR/model; report $x"
PROGRAM = (
    "echo attempt; for n in $(seq 40); do echo $n; sleep 0.05; done; seq 90000 > $ROLLQ_DIR/model"
)


class Chaos:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.broker = cluster.broker()
        self.links = {role: cluster.relay() for role in ("workers", "submitter")}
        self.workers = [self.new_worker() for _ in range(self.random.randint(1, 2))]
        far = ("--server", self.links["submitter"].url, "--json")
        limits = sets(study__trials=TRIALS, trial__grace="2s")
        self.tune = cluster.start_rollq(
            "tune", study(cluster, TRIAL), "--out", "tuned", *limits, *far
        )
        flags = ("--retries", 1, "--grace", "2s", "--cpus", 0.1, "--out", "ran")
        self.run = cluster.start_rollq("run", *flags, *far, *shell(PROGRAM))
        self.tune.says("is submitted")

    def new_worker(self, **options):
        flags = ("--exec", "always", "--server", self.links["workers"].url)
        return self.cluster.worker(*flags, wait=False, **options)

    def outage(self):
        # The fault's own length, and not a wait for anything.
        time.sleep(self.random.choice(OUTAGES))

    def replace_worker(self, number, children_too):
        self.workers.pop(self.random.randrange(len(self.workers))).send(number, children_too)
        self.outage()
        self.workers.append(self.new_worker())

    def kill_worker(self):
        self.replace_worker(signal.SIGKILL, children_too=False)

    def stop_worker(self):
        self.replace_worker(signal.SIGTERM, children_too=False)

    def preempt_worker(self):
        self.replace_worker(signal.SIGTERM, children_too=True)

    def freeze(self, program):
        program.send(signal.SIGSTOP, children_too=True)
        self.outage()
        program.send(signal.SIGCONT, children_too=True)

    def freeze_worker(self):
        self.freeze(self.random.choice(self.workers))

    def freeze_submitter(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.freeze(self.random.choice([self.tune, self.run]))

    def visit_of_a_broken_worker(self):
        """It comes while a sound one is there, since alone it would rightly fail them."""
        self.workers[-1].says("connected")
        broken = self.new_worker(env={"TMPDIR": str(self.cluster.folder / "nowhere")})
        self.outage()
        broken.send(signal.SIGTERM)
        broken.finish(None)

    def kill_broker(self):
        self.broker.kill()
        self.outage()
        self.broker = self.cluster.broker()

    def break_link(self):
        link = self.links[self.random.choice(sorted(self.links))]
        self.random.choice([link.cut, link.stall])()
        self.outage()
        link.mend()


FAULTS = [
    Chaos.kill_worker,
    Chaos.stop_worker,
    Chaos.preempt_worker,
    Chaos.freeze_worker,
    Chaos.freeze_submitter,
    Chaos.visit_of_a_broken_worker,
    Chaos.kill_broker,
    Chaos.break_link,
]


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_a_schedule_of_faults_costs_no_result(cluster, seed):
    chaos = Chaos(cluster, seed)
    for _ in range(FAULTS_IN_SCHEDULE):
        time.sleep(chaos.random.uniform(0, 0.7))
        fault = chaos.random.choice(FAULTS)
        print(time.strftime("%T"), fault.__name__)
        fault(chaos)

    trials = chaos.tune.finish().json["trials"]
    assert [trial["value"] for trial in trials] == [trial["params"]["x"] for trial in trials]
    models = sorted((cluster.folder / "tuned").rglob("model"))
    assert [int(model.read_text()) for model in models] == list(range(TRIALS))
    chaos.run.finish()
    last_attempt = (cluster.folder / "ran/_rollq/stdout.txt").read_text().split("attempt\n")[-1]
    assert last_attempt.split() == [str(number + 1) for number in range(40)]
    assert (cluster.folder / "ran/model").read_text().split()[-1] == "90000"
