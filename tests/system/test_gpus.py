"""What jobs do for a GPU's sake, as far as a machine without one can show it."""

import shutil

import pytest
from cluster import ROOT, needs_torch, rows, sets

HOSTED = """
algorithm = "ppo"
rollout = { envs = 5, steps = 25, lanes = 1, lag = 0 }
stop = { updates = 3 }
env = { gymnasium = "busy.py:make", files = ["toys.py"], save_state = true }
"""

# Each step takes a millisecond of its host's processor time.
BUSY = """
import os, time, toys

class Busy(toys.Counter):
    def step(self, action):
        until = time.process_time() + 0.001
        while time.process_time() < until:
            pass
        return super().step(action)

def make():
    with open(os.environ["HOSTS_SEEN"], "a") as seen:
        print(os.getpid(), file=seen)
    return Busy()
"""


@pytest.mark.long
def test_halves_change_no_weight_and_the_summary_counts_the_hosts_time(cluster):
    shutil.copy(ROOT / "tests/python/envs/toys.py", cluster.folder)
    (cluster.folder / "busy.py").write_text(BUSY)
    job = cluster.job(HOSTED)

    def train(halves):
        seen = cluster.folder / f"hosts-{halves}"
        env = {"ROLLQ_HALVES": halves, "HOSTS_SEEN": str(seen)}
        done = cluster.rollq("train", job, "--workers", 1, "--json", "--out", halves, env=env).json
        hosts = seen.read_text().split()
        return done, max(map(hosts.count, hosts)), rows(cluster.folder / halves)[-1]["return_mean"]

    whole, most_in_whole, whole_return = train("0")
    halved, most_in_half, halved_return = train("1")
    assert most_in_half < most_in_whole
    assert (halved["weights_hash"], halved_return) == (whole["weights_hash"], whole_return)
    for done in (whole, halved):
        assert done["cpu_seconds"]["environment"] >= done["steps"] * 0.001
        assert min(done["cpu_seconds"].values()) > 0
        assert done["device_seconds"] == {"inference": 0, "learning": 0}


@needs_torch
def test_a_local_run_is_refused_if_its_shares_of_a_gpu_do_not_fit_together(cluster):
    both = sets(train__device="cuda", train__gpus=0.6, rollout__gpus=0.5)
    refused = cluster.rollq("train", cluster.job(), *both, "--devices", 63, status=3)
    assert "0.6 GPU and a rollout's 0.5 GPU do not fit" in refused.stderr


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"train__device": "cuda", "train__gpus": 1.5}, "use a whole number"),
        ({"train__precision": "tf32"}, 'set train.device to "cuda"'),
    ],
)
def test_gpu_keys_that_cannot_work_are_refused(cluster, keys, advice):
    assert advice in cluster.rollq("check", cluster.job(), *sets(**keys), status=2).stderr
