"""What jobs do for a GPU's sake, as far as a machine without one can show it."""

import shutil
import subprocess
import sys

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


NVML = """
#include <stdio.h>
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 3; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long* device) { *device = i; return 0; }
int nvmlDeviceGetName(long i, char* text, unsigned room) {
  return snprintf(text, room, "Card %s", i < 2 ? "A" : "B") < 0;
}
int nvmlDeviceGetUUID(long i, char* text, unsigned room) {
  return snprintf(text, room, "GPU-%lda7-00", i) < 0;
}
int nvmlDeviceGetMemoryInfo(long i, long* memory) { *memory = i < 2 ? 8e9 : 24e9; return 0; }
"""


@pytest.fixture
def driver(cluster):
    """A driver with three GPUs, of which nothing in /dev tells."""
    library = cluster.folder / "libnvidia-ml.so.1"
    compile_it = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compile_it, input=NVML, text=True, check=True)
    cluster.env["LD_LIBRARY_PATH"] = str(cluster.folder)
    cluster.env.pop("CUDA_VISIBLE_DEVICES", None)


@pytest.mark.usefixtures("driver")
def test_the_driver_names_the_gpus_and_their_memory(cluster):
    cluster.broker()
    cluster.worker("--class", "gpu", "--name", "all").says("3 GPUs")
    cluster.env["CUDA_VISIBLE_DEVICES"] = "GPU-2a7,0"
    cluster.worker("--name", "chosen", "--devices", "0").says("1 GPU")
    small, large = {"name": "Card A", "memory_bytes": 8e9}, {"name": "Card B", "memory_bytes": 24e9}
    workers = cluster.ask("workers")["workers"]
    assert [worker["devices"] for worker in workers] == [[small, small, large], [large]]
    assert "3 of 3 (2 x Card A, 8.0 GB; Card B, 24.0 GB)" in cluster.rollq("workers").stdout


@needs_torch
def test_default_shares_put_the_learner_and_the_rollouts_on_one_gpu(cluster):
    both = sets(train__device="cuda", rollout__resource_class="gpu")
    # The run is planned and started, and only then finds that there is no such GPU.
    started = cluster.rollq("train", cluster.job(), *both, "--devices", 63, status=1)
    assert "cannot use GPU 0" in started.stderr


GREEDY = """
import os, torch

class Net(torch.nn.Linear):
    def __init__(self, space, outputs):
        super().__init__(space.shape[0], outputs)

    def forward(self, x):
        # A lane has 7 rows, and the learner's minibatches have gradients.
        where = "learner" if torch.is_grad_enabled() else "worker" if len(x) == 7 else None
        mark = os.environ["FULL"]
        if where == os.environ["FULL_IN"] and not os.path.exists(mark):
            if os.environ["ONCE"]:
                open(mark, "w").close()
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().forward(x)
"""


@pytest.mark.parametrize(
    ("where", "advice"),
    [
        ("worker", "a model that acts for 7 environments; raise rollout.lanes"),
        ("learner", "a batch of 7 environments x 5 steps and its update; lower rollout.envs"),
    ],
)
@pytest.mark.parametrize("once", [True, pytest.param(False, marks=pytest.mark.long)])
def test_work_that_runs_out_of_gpu_memory_is_tried_again_and_then_named(
    cluster, where, advice, once
):
    (cluster.folder / "greedy.py").write_text(GREEDY)
    job = cluster.job("""
        algorithm = "ppo"
        env = { id = "CartPole-v1" }
        model = { module = "greedy.py:Net" }
        rollout = { envs = 7, steps = 5, lanes = 1 }
        stop = { updates = 2 }
    """)
    mark = cluster.folder / "full"
    env = {"FULL": str(mark), "FULL_IN": where, "ONCE": "1" * once}
    run = cluster.rollq("train", job, "--workers", 1, env=env, status=0 if once else 1)
    assert mark.exists() == once
    if not once:
        assert f"the GPU's free memory is too little for {advice}" in run.stderr


RECURRENT = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 4, num_layers=2, dropout=0.5, batch_first=True)
        self.gru = nn.GRU(4, 2, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, x):
        return self.gru(self.lstm(x.unsqueeze(2))[0])[0][:, -1]

class Critic(nn.Module):
    def __init__(self, space, size):
        super().__init__()
        self.gru = nn.GRU(1, 1, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, x, action):
        # This is what cuDNN asks of a pass that is differentiated.
        assert self.gru.training or not torch.is_grad_enabled()
        assert not (self.gru.training and self.gru.dropout) or self.training
        return self.gru(torch.cat([x, action], 1).unsqueeze(2))[0][:, -1]

if __name__ == "__main__":
    torch.jit.script(Net()).save("scripted.pt")
    torch.jit.trace(Net().eval(), torch.ones(2, 4)).save("traced.pt")
"""


@needs_torch
@pytest.mark.long
def test_recurrent_layers_of_torchscript_train_without_their_dropout(cluster):
    cluster.start(sys.executable, cluster.job(RECURRENT, "net.py")).finish()
    one_step = sets(rollout__lag=0, train__epochs=1, train__minibatch=10_000, stop__updates=2)
    for name in ("scripted", "traced"):
        model = sets(model__file=f"{name}.pt")
        cluster.rollq("train", cluster.job(), "--workers", 1, "--out", name, *model, *one_step)
        updates = rows(cluster.folder / name)
        assert [abs(one["kl"]) < 1e-7 < one["gradient_norm"] for one in updates] == [True] * 2


@pytest.mark.long
def test_an_actors_gradient_passes_through_a_recurrent_critic_in_training_mode(cluster):
    cluster.job(RECURRENT, "net.py")
    job = cluster.job("""
        algorithm = "sac"
        env.id = "Pendulum-v1"
        model = { hidden = [8], critic_module = "net.py:Critic" }
        train = { learning_starts = 64, replay_ratio = 0.1, minibatch = 8 }
        stop.updates = 3
    """)
    cluster.rollq("train", job, "--workers", 1, "--out", "run")
    assert rows(cluster.folder / "run")[-1]["gradient_norm"] > 0
