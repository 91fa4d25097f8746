"""Logs as Python's own libraries write them, read by `rollq check`."""

import base64
import io
import json
import os
import pickle
import pickletools
import zipfile

import lz4.frame
import numpy as np
import pandas as pd
import pytest
from log_checks import checked

TYPES = ["f2", "f4", "f8", ">f4", ">f8", "i1", "i2", ">i4", "i8", "u1", "u2", "u4", "u8", "?"]


@pytest.fixture
def check(tmp_path):
    def run(name, content, *settings, **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return checked(tmp_path, name, *settings, **keys)

    return run


def packed(pickled):
    return base64.b64encode(lz4.frame.compress(pickled)).decode()


def as_numpy_1(pickled):
    """NumPy 1 differs only in the name of a module."""
    for module in (b"multiarray", b"numeric"):
        new, old = b"numpy._core." + module, b"numpy.core." + module
        pickled = pickled.replace(bytes([len(new)]) + new, bytes([len(old)]) + old)
        pickled = pickled.replace(new, old)
    assert b"numpy.core" in pickled
    if pickled[2:3] == pickle.FRAME:
        pickled = pickled[:2] + pickled[11:]
    return pickletools.optimize(pickled)


def episode(number, observations):
    steps = len(observations)
    return {
        "eps_id": np.full(steps, 2**62 + number),
        "obs": observations,
        "new_obs": np.roll(observations, -1, axis=0),
        "actions": np.arange(steps) % 3,
        "rewards": np.arange(steps, dtype=np.float32) / 4,
        "dones": np.arange(steps) == steps - 1,
        "action_prob": np.full(steps, 0.25, np.float32),
    }


def lines(episodes, write=np.ndarray.tolist):
    batches = ({key: write(column) for key, column in one.items()} for one in episodes)
    return "".join(json.dumps({"type": "SampleBatch"} | batch) + "\n" for batch in batches)


def arrays_of_every_kind():
    numbers = np.random.default_rng(1).uniform(-100, 100, (3, 2, 4))
    for dtype in map(np.dtype, TYPES):
        array = {"u": abs(numbers), "b": numbers > 0}.get(dtype.kind, numbers).astype(dtype)
        frozen = array.copy()
        frozen.flags.writeable = False
        transposed = array.transpose(1, 0, 2).copy().transpose(1, 0, 2)
        yield from (array, frozen, np.asfortranarray(array), transposed, array[:, :, ::-1])


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_packed_columns_read_as_plain_ones_do(check, protocol):
    episodes = [episode(*pair) for pair in enumerate(arrays_of_every_kind())]
    plain = check("plain.json", lines(episodes))
    assert (plain["observation"], plain["train"]["episodes"]) == ("Box(1, 2, 4)", 5 * len(TYPES))
    for rename in (bytes, as_numpy_1):
        text = lines(episodes, lambda array, to=rename: packed(to(pickle.dumps(array, protocol))))
        assert check("packed.json", text) == plain


def test_images_read_alike_in_one_array_or_one_for_each_step(check):
    frames = np.random.default_rng(1).integers(0, 256, (40, 42, 42, 1), np.uint8)
    whole = check("whole.json", lines([episode(0, frames)], lambda a: packed(pickle.dumps(a))))
    assert (whole["observation"], whole["images"]) == ("Box(1, 42, 42)", True)

    def by_step(array):
        return [packed(pickle.dumps(row)) for row in array] if array.ndim > 1 else array.tolist()

    assert check("steps.json", lines([episode(0, frames)], by_step)) == whole


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_no_other_pickle_is_read_and_none_is_run(check, tmp_path):
    def refusal(pickled):
        line = {"obs": packed(pickled), "actions": [0], "rewards": [0], "dones": [True]}
        said = check("bad.json", json.dumps(line), status=2)
        assert "bad.json:1, column 'obs': " in said
        return said

    good = pickle.dumps(np.zeros((1, 7), "u1"), 5)
    assert "asks for 'mkdir'" in refusal(pickle.dumps(MakesFolder()))
    assert not (tmp_path / "made").exists()
    for other in ([[0.0]], np.array([{}]), np.array(["text"]), np.zeros(1, "f4,f4")):
        assert "of numbers" in refusal(pickle.dumps(other))
    assert "damaged" in refusal(good[:-20])
    assert "damaged" in refusal(good.replace(b"K\x01K\x07", b"K\x01K\xff"))


def test_a_column_that_would_unpack_past_the_limit_is_refused(check):
    frame = lz4.frame.LZ4FrameCompressor().begin(source_size=2**29 + 1)
    line = {"obs": base64.b64encode(frame).decode(), "actions": [0], "rewards": [0], "dones": [1]}
    assert "over 512 MiB" in check("huge.json", json.dumps(line), status=2)
    line["obs"] = packed(pickle.dumps(np.zeros((1, 2**24 + 1), "u1")))
    assert "numbers for one step" in check("huge.json", json.dumps(line), status=2)


def archive(files, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as opened:
        for name, text in files.items():
            opened.writestr(name, text)
    return content.getvalue()


def test_an_archive_reads_as_its_files_do(check):
    first, second = (lines([episode(n, np.full((3, 2), n / 2))]) for n in range(2))
    files = {"logs/": "", "logs/a.json": first, "logs/b.json": second}
    junk = {"__MACOSX/logs/._a.json": "\0\5", "logs/.DS_Store": "\0"}
    assert check("logs.zip", archive(files | junk)) == check("plain.json", first + second)

    bad = archive(files | {"logs/c.json": "\n{"})
    assert "logs.zip/logs/c.json:2: " in check("logs.zip", bad, status=2)
    assert "is it whole?" in check("logs.zip", archive(files)[:-30], status=2)
    flipped = archive(files, zipfile.ZIP_STORED).replace(b"0.25", b"0.75", 1)
    assert "a.json is damaged" in check("logs.zip", flipped, status=2)
    bomb = archive({"a.json": "\n" * 2**20}, zipfile.ZIP_BZIP2)
    assert "would unpack to over" in check("logs.zip", bomb, status=2)


def test_a_table_reads_alike_however_pandas_saves_it(check):
    episodes = [episode(n, np.array([[n, 0.5], [1.25, -n], [3, 4]])) for n in range(3)]
    expected = check("plain.json", lines(episodes), "data.time_limit=3")
    held = expected["train"]
    assert (held["steps"], held["truncated"], held["return_mean"]) == (9, 3, 0.75)
    assert held["discounted_return_mean"] == pytest.approx(0.99 * 0.25 + 0.99**2 * 0.5)

    table = pd.concat(
        pd.DataFrame({key: list(column) for key, column in one.items()} | {"t": range(3)})
        for one in episodes
    ).sample(frac=1, random_state=1)
    spread = table.assign(x=table.obs.str[0], y=table.obs.str[1]).drop(columns="obs")
    saved = [
        ("arrays.csv", table.to_csv()),
        ("records.json", table.to_json(orient="records", indent=2)),
        ("lines.jsonl", table.to_json(orient="records", lines=True)),
        ("german.csv", spread.to_csv(sep=";", decimal=",").encode("utf-8-sig")),
        ("unicode.txt", spread.to_csv(sep="\t", index=False).encode("utf-16")),
    ]
    for index, (name, content) in enumerate(saved):
        mapping = ['data.columns.observation=["x", "y"]'] * (index >= 3)
        read = check(name, content, "data.time_limit=3", *mapping)
        if mapping:
            assert [one["name"] for one in read["observation_space"]["spaces"]] == ["x", "y"]
            read["observation_space"] = expected["observation_space"]
        assert read == expected, name


def steps_of(read):
    return read["fingerprint"], *(
        read["train"][key] for key in ("steps", "terminated", "truncated")
    )


def test_an_episode_may_end_with_one_more_observation_and_have_minaris_or_tianshous_names(check):
    seen, ends = [[[0.1], [0.2], [0.3]], [[0.4], [0.5], [0.6], [0.7]]], [(1, 0), (0, 1)]
    rows, episodes, last_rows = [], [], ["episode,obs,action,reward,terminated,truncated"]
    for number, (observations, (terminated, truncated)) in enumerate(zip(seen, ends, strict=True)):
        count = len(observations) - 1
        for step in range(count):
            flags = [bool(flag and step == count - 1) for flag in (terminated, truncated)]
            row = {"obs": observations[step], "obs_next": observations[step + 1], "act": step % 2}
            rows.append(row | {"rew": 1, "terminated": flags[0], "truncated": flags[1]})
            last_rows.append(f"{number},{observations[step]},{step % 2},1,{flags[0]},{flags[1]}")
        last_rows.append(f"{number},{observations[-1]},,,,")
        names = {
            "act": "actions",
            "rew": "rewards",
            "terminated": "terminations",
            "truncated": "truncations",
        }
        columns = {name: [row[key] for row in rows[-count:]] for key, name in names.items()}
        episodes.append({"observations": observations} | columns)

    tianshou = steps_of(check("tianshou.json", json.dumps(rows)))
    assert tianshou[1:] == (5, 1, 1)
    assert steps_of(check("minari.json", json.dumps(episodes))) == tianshou
    assert steps_of(check("rows.csv", "\n".join(last_rows))) == tianshou


def test_with_a_time_limit_of_1_each_row_is_a_decision_of_its_own(check):
    table = "obs_0,action,reward\n0.1,0,1\n0.7,1,0\n0.4,1,1\n"
    assert "data.time_limit = 1" in check("a.csv", table, status=2)
    held = check("a.csv", table, "data.time_limit=1")["train"]
    assert (held["episodes"], held["terminated"], held["notes"]) == (3, 3, [])


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u202f", "'"])
def test_thousands_may_be_grouped(check, mark):
    def table(first, second):
        return f"obs_0;obs_1;action;reward;terminated\n5;{first};0;{second};0\n2;7;1;1,5;1\n"

    grouped = check("a.csv", table(f"1{mark}250", f"-12{mark}345{mark}678,5"))
    assert steps_of(grouped) == steps_of(check("b.csv", table("1250", "-12345678,5")))


def test_what_may_be_one_number_or_a_list_is_refused_until_the_job_says(check):
    table = "obs;action;reward;terminated\n1 250;0;1;1\n"
    assert "may be one number or a list" in check("a.csv", table, status=2)
    assert check("a.csv", table, "data.decimal=comma")["observation"] == "Box(1)"


def test_rllibs_continuous_actions_are_refused_until_their_units_are_known(check):
    def log(actions):
        return lines([episode(0, np.ones((3, 3))) | {"actions": np.array(actions)[:, None]}])

    drawn, pendulum = log([0.5, -0.25, 1]), "env.id=Pendulum-v1"
    for settings in ([], [pendulum]):
        assert "data.actions_normalized = true" in check("a.json", drawn, *settings, status=2)
    assert "give the bounds" in check("a.json", drawn, "data.actions_normalized=true", status=2)
    no_density = "data.columns.probability=none"
    scaled = check("a.json", drawn, pendulum, "data.actions_normalized=true", no_density)
    torques = check(
        "b.json", log([1, -0.5, 2]), pendulum, "data.actions_normalized=false", no_density
    )
    assert steps_of(scaled) == steps_of(torques)


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_an_overlong_observation_is_refused_in_little_memory(check, name):
    numbers = "0," * 40_000_000 + "0"
    texts = {
        "a.json": f'{{"obs": [{numbers}], "action": 0, "reward": 0, "done": true}}',
        "a.csv": f'obs,action,reward,done\n"[{numbers}]",0,0,1\n',
    }
    limit = ("prlimit", f"--data={800 << 20}")
    said = check("a.zip", archive({name: texts[name]}), status=2, under=limit)
    assert "over 16,777,216" in said


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("env.id=CartPole-v1", "it has 2 numbers, where a Box(4) is expected"),
        ("data.action_low=0", "as many numbers"),
        ("data.train=missing/*.json", "no file or folder matches"),
    ],
)
def test_a_job_that_cannot_use_its_logs_says_why(check, setting, cause):
    assert cause in check("a.json", lines([episode(0, np.ones((3, 2)))]), setting, status=2)
