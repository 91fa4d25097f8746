"""What earlier builds wrote still opens. Nothing in stored/ is ever made anew or changed: it stands
for the folders that people have kept. A new format version gets new folders beside them."""

import json
import re
import shutil
import struct

import numpy as np
import onnxruntime
import pytest
from aftermath import content, result, through, updates
from cluster import ROOT, needs_torch, rows, sets
from studies import journal

STORED = ROOT / "tests/system/stored"

# The scores that each gave, in the build that wrote it, to an observation of halves.
RUNS = {
    "format-1": [0.0120792137],
    "a3c-1": [-0.00680516195],
    "bc-1": [-0.00181726762, -0.000272681937],
    "cql-1": [-0.462419808, 0.447380066],
    "dqn-1": [-0.457863599, 0.498796493],  # prioritised replay, in two segments
    "half-1": [-0.000160221709],  # half_precision, and stopped between two publications
    "impala-1": [-0.00280853314],
    "lstm-1": [0.00180066423],  # with a loss of its own
    "pg-1": [0.0277449936],
    "pool-1": [-0.127446294, -0.317655027, 0.612339139],  # two agents, in Python
    "sac-1": [-0.421180904, 0.351488799],
}
# The files that these name have moved to stored/inputs.
LOGS = sets(data__train=STORED / "inputs/logs.json", data__test=STORED / "inputs/logs.json")
STUDIES = {
    "study-of-commands-1": [],  # detached, then fetched
    "study-of-jobs-1": sets(trial__job=STORED / "inputs/trial.toml"),
}
# test_export.py opens the mlp folders, and test_stored_broker.py broker-1.
OTHERS = {"broker-1", "history-1", "inputs", "mlp-1", "mlp-2", "program-1", "study-1"}

# The formats of lib/core/wire.h that no folder holds.
MESSAGES = {
    *("Chunk", "Command", "Evaluation", "Fragment", "HostReply", "HostRequest", "Job", "JobEvents"),
    *("JobStatus", "Presence", "Queue", "Report", "Result", "Rollout", "Started", "Task"),
}


def copy_of(cluster, name):
    return shutil.copytree(STORED / name, cluster.folder / name)


def reported(cluster, name):
    cluster.rollq("report", name, "--out", "out.html")
    page = (cluster.folder / "out.html").read_text()
    return json.loads(re.search('id="report">(.*)</script>', page)[1])


def exported_scores(cluster, name):
    cluster.rollq("export", name, "--onnx", "policy.onnx")
    session = onnxruntime.InferenceSession(cluster.folder / "policy.onnx")
    inputs = {
        port.name: np.full((1, *port.shape[1:]), 0 if port.name == "state" else 0.5, np.float32)
        for port in session.get_inputs()
    }
    return session.run(["scores"], inputs)[0][0].tolist()


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_torch] * (name == "lstm-1")) for name in RUNS]
)
def test_a_run_opens_and_goes_on(cluster, name):
    folder = copy_of(cluster, name)
    ended, before, (evaluation,) = result(folder), rows(folder), rows(folder, "evaluations.jsonl")
    offline = "estimate.wis" in evaluation

    assert exported_scores(cluster, name) == pytest.approx(RUNS[name], rel=1e-4, abs=1e-6)
    assert reported(cluster, name)[0]["job"]["steps"] == ended["steps"]
    if offline:
        again = cluster.ask("estimate", name, "--best", "--data", STORED / "inputs/logs.json")
        assert again["wis"]["value"] == pytest.approx(evaluation["estimate.wis"], rel=1e-3)
    else:
        again = cluster.ask("eval", name, "--best")
        assert again["return_mean"] == pytest.approx(evaluation["return_mean"], rel=1e-3)
    assert content(folder) == content(STORED / name)

    last = ended["updates"] + 2
    place = LOGS if offline else ["--workers", 1]
    resumed = cluster.rollq("train", name, "--resume", *place, *sets(stop__updates=last))
    assert f"at update {ended['updates']}" in resumed.stderr
    assert updates(folder) == through(last)
    *kept, first, _ = rows(folder)
    assert (kept, rows(folder, "evaluations.jsonl")[0]) == (before, evaluation)
    assert first["steps"] > ended["steps"]
    if (folder / "replay").exists():
        assert first["replay_rows"] >= first["steps"], "it lost the rows from before"


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_opens_and_goes_on(cluster, name):
    folder = copy_of(cluster, name)
    before, trials = journal(folder), content(folder / "trials")
    table = (folder / "results.csv").read_text()
    values = [record["value"] for record in before if record.get("event") == "ended"]
    shown = reported(cluster, name)[0]["details"]["study"]["trials"]
    assert [trial["value"] for trial in shown] == values

    done = cluster.ask("tune", name, "--resume", *STUDIES[name], *sets(study__trials=3))
    assert [trial["value"] for trial in done["trials"][:2]] == values
    assert (len(done["trials"]), done["counts"]["failed"]) == (3, 0)
    after = journal(folder)
    assert after[: len(before)] == before
    assert {record["trial"] for record in after[len(before) :] if "trial" in record} == {2}
    assert (folder / "results.csv").read_text().startswith(table)
    assert trials.items() < content(folder / "trials").items()


def test_a_killed_study_goes_on_with_what_its_pruner_knew(cluster):
    folder = copy_of(cluster, "study-1")
    done = cluster.ask("tune", folder, "--resume")
    assert [(t["status"], t["value"], t["iterations"]) for t in done["trials"]] == [
        ("done", 5, 2),
        ("pruned", 1, 1),
        ("failed", None, 1),
        ("done", 8, 2),
        # It passes the first rung only because of the entries from before.
        ("pruned", 6, 2),
    ]
    assert sorted(path.name for path in folder.glob("trials/*")) == ["0003", "0004"]


def test_a_programs_folder_opens(cluster):
    copy_of(cluster, "program-1")
    (view,) = reported(cluster, "program-1")
    assert (view["job"]["exit_status"], view["job"]["metrics"]) == (0, {"m": 2})


def test_a_stored_history_rebuilds_its_episodes(cluster):
    folder = copy_of(cluster, "history-1")
    cluster.ask("train", folder, "--resume", "--workers", 1, *sets(stop__updates=6))
    before, *_, last = rows(folder)[3:]
    assert last["episodes"] > before["episodes"]
    assert last["episodes_moved"] == 0


def test_every_folder_is_opened():
    assert {path.name for path in STORED.iterdir()} == {*RUNS, *STUDIES, *OTHERS}


def versions_inside(data, identifier):
    """Of each FlatBuffer with that identifier, however deep it lies. It is their first field."""
    for match in re.finditer(identifier.encode(), data):
        start = match.start() - 4
        table = start + struct.unpack_from("<I", data, start)[0]
        vtable = table - struct.unpack_from("<i", data, table)[0]
        (field,) = struct.unpack_from("<H", data, vtable + 4)
        yield struct.unpack_from("<H", data, table + field)[0]


def test_every_version_of_each_binary_format_is_stored():
    source = (ROOT / "lib/core/wire.h").read_text()
    formats = re.findall(r'\{"rollq\.wire\.(\w+)", "(\w{4})", (\d+),', source)
    assert {name for name, _, _ in formats} > MESSAGES
    files = [path.read_bytes() for path in STORED.glob("*/checkpoints/*.ckpt")]
    for name, identifier, newest in formats:
        found = {version for data in files for version in versions_inside(data, identifier)}
        assert sorted(found) == ([] if name in MESSAGES else through(int(newest))), name


@pytest.mark.parametrize(
    ("source", "constant", "files", "version_of"),
    [
        (
            "lib/run/run_folder.cpp",
            "kRunFormatVersion",
            "*/run.json",
            lambda data: json.loads(data)["format_version"],
        ),
        (
            "lib/study/journal.h",
            "kJournalVersion",
            "*/journal.jsonl",
            lambda data: json.loads(data.splitlines()[0])["format_version"],
        ),
        (
            "sdk/mlp_format.h",
            "MLP_VERSION",
            "*/*.mlp",
            lambda data: struct.unpack_from("<I", data, 4)[0],
        ),
    ],
    ids=["run", "journal", "mlp"],
)
def test_every_version_of_the_other_formats_is_stored(source, constant, files, version_of):
    newest = re.search(rf"{constant} (?:= )?(\d+)", (ROOT / source).read_text())[1]
    found = {version_of(path.read_bytes()) for path in STORED.glob(files)}
    assert sorted(found) == through(int(newest))
