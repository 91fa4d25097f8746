"""Samples that are recorded as Parquet are those of JSON, for pandas and for rollq."""

import numpy as np
import pandas as pd
import pytest
from cluster import sets
from test_recording import column, lines_in

JOB = """
algorithm = "ppo"
model = { hidden = [4] }
rollout = { envs = 2, steps = 6, lanes = 1, lag = 0 }
train = { epochs = 1 }
stop = { updates = 3 }
"""
READER = 'algorithm = "bc"\ndata.train = "json"\nstop.updates = 1\n'

NESTED = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple

class Env(gymnasium.Env):
    observation_space = Box(0, 255, (5, 6, 3), np.uint8)
    action_space = Tuple([Discrete(2, start=5), Dict(b=Discrete(3), a=Discrete(4))])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(0, 256, (5, 6, 3), np.uint8), {}

    def step(self, action):
        return self.reset()[0], float(action[0]), self.np_random.random() < 0.2, False, {}
"""
TWO_PLAYERS = """
env = { pettingzoo = "pettingzoo.classic.tictactoe_v3:raw_env" }
policies = { cross = {}, nought = {} }
agents = { player_1 = "cross", player_2 = "nought" }
"""


def record_both(cluster, keys):
    cluster.broker()
    cluster.learner()
    cluster.worker("--exec", "always")
    cluster.job(READER, "reader.toml")
    cluster.job(JOB + keys)
    for name in ("json", "parquet"):
        kept = sets(rollout__record=name, rollout__record_format=name)
        cluster.rollq("train", "job.toml", "--out", f"run-{name}", *kept)


def steps_in(cluster, path, **keys):
    return cluster.ask("check", "reader.toml", *sets(data__train=path, **keys))["data"]


def test_pandas_reads_the_samples_and_rollq_reads_what_pandas_saves_of_them(cluster):
    record_both(cluster, 'env = { id = "Pendulum-v1", params = { max_episode_steps = 8 } }')
    frame = pd.read_parquet(cluster.folder / "parquet")
    lines = lines_in(cluster.folder / "json")
    assert set(frame) == set(lines[0]) - {"type", "infos"}
    for name in frame:
        values = np.stack(frame[name].to_numpy())
        assert np.array_equal(values, np.array(column(lines, name), values.dtype)), name
    assert (frame.terminateds.dtype, frame.rewards.dtype) == (bool, np.float32)

    expected = steps_in(cluster, "json")
    assert steps_in(cluster, "parquet") == expected
    frame[frame.rewards <= 0].to_parquet(cluster.folder / "again.parquet")
    assert steps_in(cluster, "again.parquet") == expected

    for name in ("a.json", "b.parquet"):
        cluster.rollq("collect", "run-json", "--episodes", 70, "--out", name)
    assert steps_in(cluster, "b.parquet") == steps_in(cluster, "a.json")


def test_a_missing_package_is_named_before_anything_starts(cluster):
    cluster.services()
    (cluster.folder / "sitecustomize.py").write_text("import sys\nsys.modules['pyarrow'] = None\n")
    kept = sets(env__id="CartPole-v1", rollout__record="kept", rollout__record_format="parquet")
    without = {"PYTHONPATH": str(cluster.folder)}
    said = cluster.rollq("train", cluster.job(JOB), *kept, status=2, env=without).stderr
    assert "pip install pyarrow" in said
    assert "is submitted" not in said
    assert not (cluster.folder / "kept").exists()


@pytest.mark.long
def test_stacked_images_and_nested_actions_come_back_the_same(cluster):
    (cluster.folder / "nested.py").write_text(NESTED)
    record_both(cluster, 'env = { gymnasium = "nested.py:Env", frame_stack = 2 }')
    assert steps_in(cluster, "parquet") == steps_in(cluster, "json")
    first = pd.read_parquet(cluster.folder / "parquet").actions[0]
    assert [first["0"], first["1"]] == column(lines_in(cluster.folder / "json"), "actions")[0]


@pytest.mark.long
def test_each_policy_has_files_of_its_own(cluster):
    record_both(cluster, TWO_PLAYERS)
    assert len(list(cluster.folder.glob("parquet/update-*.nought.parquet"))) == 3
    for policy in ("cross", "nought"):
        read = steps_in(cluster, "parquet", data__policy=policy)
        assert read["masked"]
        assert read["fingerprint"] == steps_in(cluster, "json", data__policy=policy)["fingerprint"]
    unchosen = cluster.ask("check", "reader.toml", *sets(data__train="parquet"), status=2)
    assert "set data.policy to one of 'cross', 'nought'" in unchosen["error"]
    refused = cluster.ask("collect", "run-json", "--episodes", 1, "--out", "a.parquet", status=2)
    assert "this run trains several" in refused["error"]
