"""docs/configuration.md says what the job reader does."""

import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
PROSE, TABLES = MANUAL.split("-->\n")
COMMON, *SECTIONS = re.split(r"^### For `(\w+)`$", TABLES, flags=re.MULTILINE)
ROW = re.compile(r"^\| `(\S+)` \| (.*?) \| (.*?) \| .*? \| .* \|$", re.MULTILINE)
OWN_KEYS = dict(zip(SECTIONS[::2], map(ROW.findall, SECTIONS[1::2]), strict=True))
POLICY_KEYS = [row for row in ROW.findall(COMMON) if row[0].startswith("policies.")]
KEYS = [row for row in ROW.findall(COMMON) if row not in POLICY_KEYS] + OWN_KEYS["ppo"]
SMALLEST, FULLER = re.findall(r"```toml\n(.*?)```", PROSE, re.DOTALL)


def show_job(*arguments):
    program = Path(os.environ["ROLLQ_BIN"]) / "show_job"
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60)


@pytest.fixture
def read(tmp_path):
    def run(text, *overrides):
        (tmp_path / "job.toml").write_text(text, encoding="utf-8")
        return show_job(tmp_path / "job.toml", *overrides)

    return run


def settings(result):
    assert result.returncode == 0, result.stderr
    flat = {}
    for name, value in tomllib.loads(result.stdout).items():
        if isinstance(value, dict) and name != "agents":
            flat |= {f"{name}.{key}": member for key, member in value.items()}
        else:
            flat[name] = value
    return flat


def test_the_key_tables_are_those_of_the_code():
    assert show_job().stdout == TABLES, "replace the tables with the output of show_job"


def test_each_key_has_the_documented_default(read):
    job = settings(read(SMALLEST, "env.gymnasium=CartPole-v1")) | settings(read(SMALLEST))
    job |= {f"env.atari.{key}": value for key, value in job.pop("env.atari").items()}
    offline = settings(read("", "algorithm=bc", "data.train=logs", "stop.steps=1"))
    offline["data.train"] = ""
    offline |= {f"data.columns.{key}": value for key, value in offline.pop("data.columns").items()}
    job |= {key: value for key, value in offline.items() if key.startswith(("data.", "estimate."))}
    job["train.prefill"] = settings(read(SMALLEST, "algorithm=dqn"))["train.prefill"]
    other_kinds = {"env.pettingzoo", "env.rllib", "env.library", "env.command"}
    unwritten = {"stop.updates", "stop.time", "env.base", "data.images"}
    unwritten |= {"train.critic_lr", "model.critic_hidden"}
    unwritten |= {"data.time_limit", "data.actions_normalized", "data.observations_normalized"}
    assert set(job) == {key for key, _, _ in KEYS} - unwritten - other_kinds
    for key, default, _ in KEYS:
        if default.startswith("`"):
            assert job[key] == tomllib.loads("v = " + default.split("`")[1])["v"], key


def test_a_policy_takes_what_it_does_not_state_from_the_model_and_reads_back(read):
    tables = """
        [model]
        hidden = [7]
        activation = "elu"
        [policies.NAME]
        model.hidden = [9]
        [policies.pool]
        keep = 3
        versions_of = "NAME"
        [[agents]]
        "*" = ["NAME", "pool"]
        [[agents]]
        "a.b \\"c" = "random"
    """
    first = read(SMALLEST + tables, "agents.d=pool")
    job = settings(first)
    own, pool = job["policies.NAME"], job["policies.pool"]
    assert {f"policies.NAME.{key}" for key in own | pool} == {key for key, _, _ in POLICY_KEYS}
    assert (own["model"]["hidden"], own["model"]["activation"]) == ([9], "elu")
    assert (own["train"], pool["train"], pool["keep"], pool["every"]) == (True, False, 3, 10)
    assert job["agents"] == [
        {"*": ["NAME", "pool"], "d": "pool"},
        {'a.b "c': "random", "d": "pool"},
    ]
    assert read(first.stdout).stdout == first.stdout


def test_each_documented_range_ends_where_it_says(read):
    # Several algorithms share some keys.
    ranges = {
        (key, *found.groups()): f"algorithm={algorithm}"
        for algorithm, rows in (OWN_KEYS | {"ppo": KEYS}).items()
        for key, _, takes in rows
        if (found := re.match(r"a (whole )?number from (\S+) to ([^\s,]+)", takes))
    }
    assert len(ranges) > 25
    for (key, whole, low, high), algorithm in ranges.items():
        for text, outward in ((low, -1), (high, 1)):
            edge = int(text) if whole else float(text)
            beyond = edge + outward * (1 if whole else abs(edge) * 1e-9 or 1e-9)
            # At its edge a key may still conflict with another, which is a different message.
            assert f"{key} takes" not in read(SMALLEST, algorithm, f"{key}={edge}").stderr
            assert f"{key} takes" in read(SMALLEST, algorithm, f"{key}={beyond}").stderr


def test_the_examples_read(read):
    assert settings(read(SMALLEST))["stop.return_mean"] == 475
    assert settings(read(FULLER))["train.lr"] == {"start": 1e-3, "end": 1e-4, "steps": 300_000}


def test_each_documented_spelling_of_a_value_reads(read):
    keys = {
        "whole number": "seed",
        "number": "train.gamma",
        "duration": "stop.time",
        "path": "model.init_from",
        "schedule": "train.lr",
    }
    for kind, key in keys.items():
        row = re.search(rf"^\| {kind} \| (.*?) \|", PROSE, re.MULTILINE)
        for spelling in re.findall("`(.*?)`", row[1]):
            assert "~" not in str(settings(read(SMALLEST, f"{key}={spelling}"))[key])


def test_each_documented_override_changes_the_job(read):
    base = FULLER + "steps = 10\n"
    before = settings(read(base))
    overrides = re.findall(r"^\| `--set (.*?)` \|", PROSE, re.MULTILINE)
    assert overrides
    for override in overrides:
        assert settings(read(base, *shlex.split(override))) != before, override


@pytest.mark.parametrize(
    ("what", "text", "overrides"),
    [
        ("job file", "#" * 2**20 + SMALLEST, []),
        ("nesting", "a." * 17 + "a = 1", []),
        ("`.` outside", "a." * 4001 + "a = 1", []),
        ("batch", SMALLEST, ["rollout.envs=65536", "rollout.steps=1e6"]),
        ("fragment", SMALLEST, ["rollout.envs=16", "rollout.steps=1e6", "rollout.lanes=1"]),
        ("checkpoint", SMALLEST, ["model.hidden=[16384, 16384]"]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
def test_a_job_past_a_documented_limit_is_refused_with_that_limit(read, what, text, overrides):
    limit = re.search(rf"^\| {what}[^|]* \| (.*?) \|", PROSE, re.MULTILINE)[1]
    result = read(text, *overrides)
    assert result.returncode == 2
    assert f" {limit}" in result.stderr
