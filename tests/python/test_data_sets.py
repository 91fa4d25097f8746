"""Data sets as pandas, pyarrow, NumPy, h5py and Minari write them are the same steps as in JSON."""

import json
import pickle
import shutil
import warnings
import zipfile
from functools import partial

import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from log_checks import checked
from minari.data_collector import EpisodeBuffer
from test_logs import MakesFolder, packed


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(checked, tmp_path)


def d4rl_arrays(lengths=(4, 5, 3), width=3):
    """Episodes that terminate, time out, and are left unfinished."""
    random = np.random.default_rng(1)
    seen = [random.normal(size=(length + 1, width)) for length in lengths]
    steps, ends = sum(lengths), np.cumsum(lengths) - 1
    return {
        "observations": np.concatenate([one[:-1] for one in seen]),
        "next_observations": np.concatenate([one[1:] for one in seen]),
        "actions": random.uniform(-1, 1, (steps, 2)).astype(np.float32),
        "rewards": random.normal(size=steps),
        "terminals": np.arange(steps) == ends[0],
        "timeouts": np.arange(steps) == ends[1],
    }


def plain(value):
    return value.tolist() if isinstance(value, np.ndarray) else value


def as_json(check, *batches, settings=()):
    with open("same.json", "w") as file:
        file.writelines(json.dumps(batch, default=plain) + "\n" for batch in batches)
    return check("same.json", *settings)


def frame_of(arrays):
    return pd.DataFrame({name: list(column) for name, column in arrays.items()})


def save_hdf5(name, arrays):
    with h5py.File(name, "w") as file:
        for key, column in arrays.items():
            file.create_dataset(key, data=column, compression="gzip")
        file["infos/qpos"] = np.zeros((2, 2))
        file["metadata/algorithm"] = "SAC"


def steps_of(read):
    return read | {"train": read["train"] | {"notes": len(read["train"]["notes"])}}


@pytest.mark.parametrize("left_out", [None, "next_observations"])
def test_d4rls_arrays_read_alike_in_every_format(check, left_out):
    arrays = {name: column for name, column in d4rl_arrays().items() if name != left_out}
    expected = as_json(check, arrays)
    held = expected["train"]
    assert (held["terminated"], held["truncated"], held["unfinished"]) == (1, 1, 1)
    assert len(held["notes"]) == (left_out is not None)

    save_hdf5("a.hdf5", arrays | {"rewards": arrays["rewards"][:, None]})
    odd = {
        "observations": np.asfortranarray(arrays["observations"]),
        "rewards": arrays["rewards"].astype(">f8"),
        "terminals": arrays["terminals"].astype(np.float32),
        "infos": np.array([MakesFolder()]),
    }
    np.savez_compressed("b.npz", **arrays | odd)
    frame_of(arrays).to_parquet("c.parquet", row_group_size=5)
    for name in ("a.hdf5", "b.npz", "c.parquet"):
        assert steps_of(check(name)) == steps_of(expected), name


@pytest.mark.long
def test_episodes_go_on_from_block_to_block_and_from_file_to_file(check, tmp_path):
    arrays = d4rl_arrays((70, 90, 40), width=2000)
    np.savez("whole.npz", **arrays)
    expected = check("whole.npz")
    assert (expected["train"]["episodes"], expected["train"]["notes"]) == (3, [])

    for folder in ("parts", "episodes"):
        (tmp_path / folder).mkdir()
    savers = {
        "parts/9.parquet": lambda name, part: frame_of(part).to_parquet(name),
        "parts/10.h5": save_hdf5,
        "parts/11.npz": lambda name, part: np.savez(name, **part),
    }
    for (name, save), first, end in zip(
        savers.items(), (0, 150, 170), (150, 170, 200), strict=True
    ):
        save(name, {key: column[first:end] for key, column in arrays.items()})
    assert check("parts") == expected

    for number, (first, end) in enumerate([(0, 70), (70, 160), (160, 200)]):
        one = {key: column[first:end] for key, column in arrays.items()}
        seen = np.concatenate([one["observations"], one.pop("next_observations")[-1:]])
        once = {key: one[key][-1] for key in ("terminals", "timeouts")}
        np.savez(f"episodes/{number}.npz", **one | once | {"observations": seen})
    assert check("episodes") == expected


def test_a_dict_may_be_a_struct_a_group_or_columns_with_points(check):
    arrays = d4rl_arrays()
    seen = arrays.pop("observations")
    del arrays["next_observations"]
    members = {"speed": seen[:, :2], "height": seen[:, 2]}
    expected = steps_of(as_json(check, arrays | {"observations": members}))
    assert [one["name"] for one in expected["observation_space"]["spaces"]] == ["height", "speed"]

    save_hdf5("a.hdf5", arrays | {f"observations/{key}": one for key, one in members.items()})
    np.savez("b.npz", **arrays, **{f"observations.{key}": one for key, one in members.items()})
    structs = [{"speed": row[:2], "height": row[2]} for row in seen]
    frame_of(arrays).assign(observations=structs).to_parquet("c.parquet")
    for name in ("a.hdf5", "b.npz", "c.parquet"):
        assert steps_of(check(name)) == expected, name


def test_parquet_may_be_shuffled_packed_or_have_a_row_for_each_episode(check):
    seen = np.random.default_rng(1).integers(0, 256, (2, 4, 24, 24, 1), np.uint8)
    episodes = [
        {"episode": name, "obs": frames, "action": [0, 2, 1], "reward": [0.5, 1, 2], "done": True}
        for name, frames in zip(("b", "é"), seen, strict=True)
    ]
    limit = "data.time_limit=3"
    expected = as_json(check, *episodes, settings=[limit])
    assert (expected["images"], expected["train"]["truncated"]) == (True, 2)
    rows = [one | {"obs": one["obs"].tolist()} for one in episodes]
    pq.write_table(pa.Table.from_pylist(rows), "episodes.parquet")
    assert check("episodes.parquet", limit) == expected

    # Each episode's last row has only the final observation, and nulls.
    steps = pd.DataFrame(
        {"episode": one["episode"], "obs": packed(pickle.dumps(one["obs"][t])), "t": t}
        | (
            {"action": one["action"][t], "reward": one["reward"][t], "done": t == 2}
            if t < 3
            else {}
        )
        for one in episodes
        for t in range(4)
    )
    steps.astype({"episode": "category"}).to_parquet("nulls.parquet")
    assert check("nulls.parquet", limit) == expected

    shuffled = steps.assign(next_obs=steps.obs.shift(-1)).dropna().sample(frac=1, random_state=1)
    shuffled.to_parquet("shuffled.parquet")
    assert check("shuffled.parquet", limit) == expected


def test_a_bad_value_is_named_by_its_row_and_column(check, tmp_path):
    arrays = d4rl_arrays()

    def with_cell(column, row, value):
        table = pa.Table.from_pandas(frame_of(arrays)).to_pylist()
        table[row][column] = value
        pq.write_table(pa.Table.from_pylist(table), "a.parquet", row_group_size=4)
        return check("a.parquet", status=2)

    assert "a.parquet, row 6, column 'rewards': it has no value" in with_cell("rewards", 6, None)
    assert "row 9, column 'observations': nan is" in with_cell("observations", 9, [0, None, 1])
    assert "row 2, column 'actions': it has a list of 1" in with_cell("actions", 2, [0.5])
    frame_of(arrays).assign(t=pd.Timestamp(0)).to_parquet("b.parquet")
    assert "column 't': it holds timestamp" in check("b.parquet", status=2)

    arrays["observations"][7, 1] = 1e39
    save_hdf5("a.hdf5", arrays)
    assert "a.hdf5, row 7, column 'observations': 1e+39 is not" in check("a.hdf5", status=2)
    np.savez("a.npz", **arrays | {"actions": arrays["actions"][1:]})
    assert "'actions': it has 11 steps, and 'rewards' has 12" in check("a.npz", status=2)
    np.savez("a.npz", **arrays | {"actions": np.array([MakesFolder()] * 12)})
    assert "a.npz, column 'actions': it holds pickled objects" in check("a.npz", status=2)
    assert not (tmp_path / "made").exists()


@pytest.mark.long
@pytest.mark.parametrize("name", ["a.parquet", "a.npz", "a.hdf5"])
def test_a_file_that_is_cut_short_is_refused(check, tmp_path, name):
    arrays = d4rl_arrays()
    frame_of(arrays).to_parquet("a.parquet")
    np.savez("a.npz", **arrays)
    save_hdf5("a.hdf5", arrays)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200])
    assert f"{name}: it cannot be read, and may be cut short" in check(name, status=2)


def test_a_missing_package_or_python_is_named(check, tmp_path):
    frame_of(d4rl_arrays()).to_parquet("a.parquet")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['pyarrow'] = None\n")
    said = check("a.parquet", status=2, under=("env", f"PYTHONPATH={tmp_path}"))
    assert "-m pip install pyarrow" in said
    assert "no python3 on PATH" in check("a.parquet", status=2, under=("env", "PATH=/nowhere"))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("a.parquet")
    assert "a.zip/a.parquet is a Parquet file within an archive" in check("a.zip", status=2)


def test_copies_and_other_arrays_beside_a_log_are_left_out(check, tmp_path):
    arrays = d4rl_arrays()
    expected = as_json(check, arrays)["fingerprint"]
    (tmp_path / "logs").mkdir()
    shutil.move("same.json", "logs/a.json")
    np.savez("logs/a.npz", **arrays)
    np.savez("logs/weights.npz", layer=np.zeros(3))
    read = check("logs")
    assert read["fingerprint"] == expected
    assert ["a.npz" in read["train"]["notes"][0], "weights" in read["train"]["notes"][1]] == [1, 1]
    np.savez("logs/b.npz", **arrays)
    assert check("logs")["train"]["steps"] == 24
    # A run of the first release has read only the text.
    assert check("logs", "defaults=1")["fingerprint"] == expected


ARROW_FORMATS = [pytest.param(name, marks=pytest.mark.long) for name in ("arrow", "parquet")]


def save_minari(monkeypatch, folder, episodes, **keys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    buffers = [EpisodeBuffer(id=number, **one) for number, one in enumerate(episodes)]
    with warnings.catch_warnings(action="ignore"):
        return minari.create_dataset_from_buffers("own/made-v0", buffers, **keys)


def endings(steps, terminates):
    last = [step == steps - 1 for step in range(steps)]
    flags = (last, [False] * steps) if terminates else ([False] * steps, last)
    return {"rewards": [0.5] * steps, "terminations": flags[0], "truncations": flags[1]}


@pytest.mark.parametrize("data_format", ["hdf5", *ARROW_FORMATS])
def test_a_minari_folder_is_read_in_the_spaces_that_it_declares(
    check, tmp_path, monkeypatch, data_format
):
    env = gymnasium.make("Pendulum-v1")
    random = np.random.default_rng(1)
    # With over ten, their names are in another order than their numbers.
    episodes = [
        endings(steps, steps % 3 == 0)
        | {"observations": random.uniform(-1, 1, (steps + 1, 3)).astype(np.float32)}
        | {"actions": random.uniform(-2, 2, (steps, 1)).astype(np.float32)}
        for steps in range(1, 13)
    ]
    save_minari(monkeypatch, tmp_path / "sets", episodes, env=env, data_format=data_format)
    expected = as_json(check, *episodes, settings=["env.id=Pendulum-v1"])
    read = check("sets")
    assert (read["fingerprint"], read["train"]) == (expected["fingerprint"], expected["train"])
    assert (read["action_space"]["low"], read["action_space"]["high"]) == (-2, 2)


@pytest.mark.parametrize("data_format", ["hdf5", *ARROW_FORMATS])
def test_minaris_dicts_tuples_text_and_jpeg_images(check, tmp_path, monkeypatch, data_format):
    random = np.random.default_rng(1)
    grid = random.normal(size=(4, 2, 2)).astype(np.float32)
    turns, pushes, presses = (
        np.array([1, 3, 2, 1]),
        np.float32([[0], [4], [1]]),
        np.array([0, 1, 1]),
    )
    episode = {
        "observations": {"turn": turns, "grid": grid, "mission": ["go"] * 4},
        "actions": (pushes, {"press": presses, "hold": 1 - presses}),
    }
    seen = {"turn": spaces.Discrete(3, start=1), "grid": spaces.Box(-9, 9, (2, 2))}
    buttons = spaces.Dict(press=spaces.Discrete(2), hold=spaces.Discrete(3))
    save_minari(
        monkeypatch,
        tmp_path / "nested",
        [episode | endings(3, terminates=False)],
        observation_space=spaces.Dict(seen | {"mission": spaces.Text(9)}),
        action_space=spaces.Tuple([spaces.Box(0, 4, (1,)), buttons]),
        data_format=data_format,
    )
    read = check("nested/own/made-v0")
    assert (read["observation"], read["action"]) == ("Box(7)", "Choices(3, 2) and Box(1)")
    assert read["train"]["notes"] == ["'observations.mission' is text, and is left out"]
    (tmp_path / "spaces.py").write_text(NESTED_ENV)
    actions = [
        [push, {"press": int(a), "hold": 1 - int(a)}]
        for push, a in zip(pushes, presses, strict=True)
    ]
    same = {"observations": {"turn": turns, "grid": grid}, "actions": actions}
    expected = as_json(check, same | endings(3, False), settings=["env.gymnasium=spaces.py:Env"])
    assert read["fingerprint"] == expected["fingerprint"]

    frames = random.integers(0, 256, (4, 32, 40, 3), np.uint8)
    made = save_minari(
        monkeypatch,
        tmp_path / "images",
        [{"observations": frames, "actions": presses} | endings(3, terminates=False)],
        observation_space=spaces.Box(0, 255, frames.shape[1:], np.uint8),
        action_space=spaces.Discrete(2),
        data_format=data_format,
    )
    decoded = {"observations": made[0].observations, "actions": presses} | endings(3, False)
    assert check("images")["fingerprint"] == as_json(check, decoded)["fingerprint"]


NESTED_ENV = """
import gymnasium
from gymnasium.spaces import Box, Dict, Discrete, Tuple

class Env(gymnasium.Env):
    observation_space = Dict(turn=Discrete(3, start=1), grid=Box(-9, 9, (2, 2)))
    action_space = Tuple([Box(0, 4, (1,)), Dict(press=Discrete(2), hold=Discrete(3))])

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0, True, False, {}
"""
