"""IQL improves on Hopper logs of mixed quality, where behaviour cloning copies all of them."""

import pytest
from cluster import ROOT, sets

TEACHER = """
algorithm = "ppo"
env = { gymnasium = "Hopper-v5" }
train = { lr = { start = 3e-4, end = 0, steps = 204_800 } }
checkpoint = { every = 1, keep = 100 }
stop = { updates = 80 }
"""
# The episodes to log after so many updates. Most steps are of policies that soon fall.
EPISODES = {1: 1200, 4: 400, 40: 80, 80: 40}
# It has the network, batches and learning rate of IQL's actor.
CLONE = """
algorithm = "bc"
data = { train = "logs" }
model = { hidden = [64, 64], activation = "relu", observation_filter = "mean_std" }
train = { lr = { start = 1e-3, end = 0, shape = "cosine", stretch = true } }
stop = { updates = 750 }
"""


@pytest.mark.long
def test_iql_beats_behaviour_cloning_on_each_of_three_seeds(cluster):
    cluster.rollq("train", cluster.job(TEACHER), "--out", "teacher")
    for update, episodes in EPISODES.items():
        checkpoint = f"teacher/checkpoints/update-{update:08}.ckpt"
        cluster.rollq("collect", checkpoint, "--episodes", episodes, "--out", f"logs/{update}.json")

    def score(job, seed):
        run = f"{job.stem}-{seed}"
        cluster.rollq("train", job, "--out", run, *sets(data__train="logs", seed=seed))
        played = cluster.ask("eval", run, "--episodes", 10, *sets(env__gymnasium="Hopper-v5"))
        return played["return_mean"]

    jobs = (ROOT / "examples/iql/hopper.toml", cluster.folder / cluster.job(CLONE, "bc.toml"))
    iql, cloned = ([score(job, seed) for seed in (1, 2, 3)] for job in jobs)
    print("iql", iql, "bc", cloned)
    assert min(iql) > max(cloned)
