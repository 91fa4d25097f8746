"""`rollq tune`, on commands and on training jobs, attached and on a learner."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import tomllib

import pandas
import pytest
from aftermath import checkpoints, leftovers
from cluster import BIN, CARTPOLE, ROOT, SLEEP, rows, sets
from joining import OwnBroker
from nats_client import NatsClient
from programs import eventually
from studies import HELD, holding, journal, let_go, outcomes, ran, study

EXEC = ("--exec", "always")
OUT = ("--out", "out")
FOUR = sets(study__trials=4)

JOB_STUDY = """
[study]
search = "grid"
[space]
"train.lr" = { choice = [0.001, -1, 0.003] }
[trial]
job = "job.toml"
"""


def all_done(result, count):
    assert result["status"] == "done"
    assert [trial["status"] for trial in result["trials"]] == ["done"] * count
    assert all(trial["value"] == trial["params"]["x"] for trial in result["trials"])


def start_held(cluster, *flags):
    """Two trials are done, and two are running."""
    tune = cluster.start_rollq("tune", study(cluster, HELD), *FOUR, "--json", *flags)
    eventually(lambda: set(holding(cluster)) == {2, 3}, "two trials that wait")
    return tune


def test_a_local_study_leaves_its_table_each_trial_and_the_best_command(cluster):
    script = """
    case $MODE in
      diverge) report NaN;;
      silent) ;;
      crash) report 99; echo broke >&2; exit 7;;
      *) report -5; report -$trial; echo "said $MODE"; echo $trial > "$ROLLQ_DIR/model";;
    esac"""
    modes = ["diverge", "=cmd|' /C calc'!A0", "silent", "crash", 'a, "b" {x}']
    space = ("--set", f"space={{x={{choice=[-0.5]}}, mode={{choice={json.dumps(modes)}}}}}")
    flags = (*sets(study__search="grid"), *space, "--set", "trial.env.MODE={mode}", *OUT)
    result = cluster.ask("tune", study(cluster, script), *flags)
    assert [(t["status"], t["value"], t["iterations"]) for t in result["trials"]] == [
        ("failed", None, 0),
        ("done", -1, 2),
        ("failed", None, 0),
        ("failed", None, 1),
        ("done", -4, 2),
    ]
    assert result["best"] == {"trial": 1, "value": -1, "params": {"mode": modes[1], "x": -0.5}}
    assert "7" in result["trials"][3]["error"]

    out = cluster.folder / "out"
    table = pandas.read_csv(out / "results.csv")
    assert list(table["mode"]) == [modes[0], "'" + modes[1], *modes[2:]]
    assert list(table["x"]) == [-0.5] * 5
    assert (table["value"].max(), table["value"].count()) == (-1, 2)
    last = out / table["folder"][4]
    assert (last / "stdout.txt").read_text() == f"said {modes[4]}\n"
    assert (last / "files/model").read_text() == "4\n"
    assert [row["value"] for row in rows(last)] == [-5, -4]
    assert (out / "trials/0003/stderr.txt").read_text() == "broke\n"
    assert leftovers(cluster) == []

    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert cluster.start(out / "best.sh", env=path).finish().stdout == f"said {modes[1]}\n"
    assert "already holds a study" in cluster.rollq("tune", "study.toml", *OUT, status=2).stderr


def test_thirty_trials_and_thirty_more_equal_sixty(cluster):
    cluster.broker()
    cluster.worker(*EXEC)
    script = "for i in 1 2 3 4; do report $x; done"
    text = (cluster.folder / study(cluster, script, "[asha]\nreduction = 2\nmax_t = 4")).read_text()
    tune = ("tune", cluster.job(text.replace('search = "random"', ""), "study.toml"))
    tune += tuple(sets(study__concurrency=1))
    whole = cluster.ask(*tune, *sets(study__trials=60))
    (cluster.folder / "ran").unlink()
    cluster.ask(*tune, *sets(study__trials=30), *OUT)
    with open(cluster.folder / "out/journal.jsonl", "a") as file:
        file.write('{"event":"begun","trial":30,"poi')
    halves = cluster.ask("tune", "out", "--resume", *sets(study__trials=60))
    assert outcomes(halves) == outcomes(whole)
    assert {trial["status"] for trial in whole["trials"]} == {"done", "pruned"}
    assert ran(cluster) == list(range(60))
    assert list(pandas.read_csv(cluster.folder / "out/results.csv")["trial"]) == list(range(60))
    assert journal(cluster.folder / "out")[0] == {"format_version": 1}

    changed = cluster.rollq("tune", "out", "--resume", *sets(study__mode="min"), status=2)
    assert 'study.mode was "max" and is now "min"' in changed.stderr


def test_pruning_and_max_t_end_programs_that_would_run_for_ever(cluster):
    script = 'trap "echo saved > $ROLLQ_DIR/model; exit" TERM; report -$trial; report -$trial; hold'
    flags = (*sets(study__concurrency=1, study__trials=2), *OUT)
    result = cluster.ask("tune", study(cluster, script, "[asha]\nmax_t = 2"), *flags)
    assert [(t["status"], t["iterations"]) for t in result["trials"]] == [
        ("done", 2),
        ("pruned", 1),
    ]
    for trial in result["trials"]:
        assert (cluster.folder / "out" / trial["folder"] / "files/model").read_text() == "saved\n"
    assert holding(cluster) == {}


def test_large_files_leave_the_broker_once_the_folder_has_them(cluster):
    cluster.broker()
    cluster.worker(*EXEC)
    file = study(cluster, 'head -c 1000000 /dev/urandom > "$ROLLQ_DIR/model"; report $x')
    all_done(cluster.ask("tune", file, *FOUR, *OUT), 4)
    assert [path.stat().st_size for path in cluster.folder.glob("out/**/model")] == [10**6] * 4
    with NatsClient(cluster.port) as client:
        eventually(lambda: client.stream_sizes()["rollq_REPORTS"][0] == 0, "an empty stream")


def test_seeds_are_averaged_and_trials_fill_the_gpus(cluster):
    cluster.broker()
    cluster.worker(*EXEC, "--class", "gpu", "--devices", "0,1,2,3")
    file = study(cluster, "trial=$trial$SEED; hold; report $SEED")
    gpu = sets(trial__gpus=0.5, trial__cpus=0, trial__env__SEED="{seed}")
    tune = cluster.start_rollq(
        "tune", file, *FOUR, *gpu, *sets(study__concurrency=0, study__seeds=2), *OUT, "--json"
    )
    eventually(lambda: len(holding(cluster)) == 8, "eight runs at once")
    tune.says("0 of 4 trials: 4 running")
    let_go(cluster)
    for trial in tune.finish().json["trials"]:
        assert (trial["value"], trial["values"]) == (1.5, [1, 2])
        assert trial["device"] in "0123"
        assert rows(cluster.folder / "out" / trial["folder"] / "run-1")[0]["value"] == 2


def test_a_metric_that_no_trial_reports_stops_the_study(cluster):
    flags = sets(study__metric="M", study__trials=1000, study__concurrency=1)
    result = cluster.ask("tune", study(cluster), *flags, status=2)
    assert result["status"] == "failed"
    assert "The names seen are: m" in result["error"]
    assert ran(cluster) == [0, 1, 2]


def test_a_misspelt_metric_stops_jobs_that_would_run_for_ever(cluster):
    cluster.job()
    flags = sets(study__metric="reward_mean", trial__set__stop__updates="1e9", asha__max_t=5)
    result = cluster.ask("tune", cluster.job(JOB_STUDY, "study.toml"), *flags, status=2)
    assert "did you mean 'return_mean'" in result["error"]


def test_a_study_says_why_it_waits_and_gives_up_at_the_limit(cluster):
    cluster.broker()
    forgetful = ("--set", 'trial.command=["sh", "trial.sh"]', "--wait-limit", "0.3")
    tune = cluster.rollq("tune", study(cluster), *OUT, *forgetful, status=3)
    assert "trial.sh is here, but is not sent" in tune.stderr
    assert "waiting: no worker of class cpu is connected" in tune.stderr
    assert not (cluster.folder / "out").exists()
    cluster.worker(*EXEC)
    all_done(cluster.ask("tune", "study.toml", *OUT), 6)
    assert ran(cluster) == list(range(6))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_local_study_that_is_stopped_repeats_only_unfinished_trials(cluster, number):
    tune = start_held(cluster, *OUT)
    eventually(lambda: len(rows(cluster.folder / "out", "journal.jsonl")) == 8, "its records")
    tune.send(number)
    if number == signal.SIGINT:
        statuses = [trial["status"] for trial in tune.finish(130).json["trials"]]
        assert statuses == ["done", "done", "stopped", "stopped"]
        assert "to go on: rollq tune out --resume" in tune.stderr
    tune.finish(None)
    eventually(lambda: not holding(cluster), "the end of its trials")
    let_go(cluster)
    all_done(cluster.ask("tune", "out", "--resume"), 4)
    assert ran(cluster) == [0, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("then", ["resume", "change", "cancel"])
def test_the_trials_of_a_killed_study_are_taken_over_or_stopped(cluster, then):
    cluster.broker()
    cluster.worker(*EXEC)
    tune = start_held(cluster, *OUT)
    job = tune.says(r"(\S+) \(study\) is submitted")[1]
    cluster.status_when(job, lambda status: status["counts"]["done"] == 2, "its progress")
    assert "are already in" in cluster.rollq("fetch", job, status=2).stderr
    tune.kill()
    left = holding(cluster).values()
    if then == "cancel":
        assert cluster.ask("cancel", "study")["status"] == "cancelled"
        eventually(lambda: not holding(cluster), "the end of its trials")
        assert cluster.ask("clean")["removed"] == [job]
        return
    more = sets(study__trials=5, trial__priority=1 if then == "change" else 0)
    resumed = cluster.start_rollq("tune", "out", "--resume", "--json", *more)
    if then == "change":
        eventually(lambda: not any(each.is_running() for each in left), "the old trials' end")
    let_go(cluster)
    all_done(resumed.finish().json, 5)
    assert ran(cluster) == ([0, 1, 2, 2, 3, 3, 4] if then == "change" else [0, 1, 2, 3, 4])


def test_a_lost_worker_is_a_retry(cluster):
    cluster.broker()
    worker = cluster.worker(*EXEC)
    tune = start_held(cluster, *sets(trial__grace="0.2s"))
    worker.kill()
    let_go(cluster)
    cluster.worker(*EXEC)
    all_done(tune.finish().json, 4)
    assert ran(cluster) == [0, 1, 2, 2, 3, 3]


def test_a_study_goes_on_through_a_restart_of_the_broker(cluster):
    broker = cluster.broker()
    cluster.worker(*EXEC)
    tune = start_held(cluster, *sets(study__trials=6, trial__grace="1h"))
    broker.kill()
    tune.says("waiting: .*broker")
    let_go(cluster)
    cluster.broker()
    all_done(tune.finish().json, 6)
    assert ran(cluster) == list(range(6))


def test_a_detached_study_outlives_its_learner_and_can_be_fetched_and_resumed(cluster):
    broker = OwnBroker(cluster)
    learner, _ = broker.services()
    cluster.env["ROLLQ_PROFILE"] = str(broker.folder / "submitter.toml")
    job = start_held(cluster, "--detach").finish().json["job"]
    cluster.status_when(job, lambda status: status["counts"]["done"] == 2, "its progress")
    so_far = cluster.ask("fetch", job, *OUT)["trials"]
    assert [trial["status"] for trial in so_far] == ["done", "done", "running", "running"]
    assert "is still going" in cluster.rollq("tune", "out", "--resume", status=2).stderr
    elsewhere = cluster.rollq("tune", "out", "--resume", "--local", status=2)
    assert f"was detached as {job}" in elsewhere.stderr

    learner.kill()
    let_go(cluster)
    cluster.learner(*broker.flags("learner"))
    all_done(cluster.ask("wait", job), 4)
    assert re.search("takes over\n.*trial [23] done", cluster.rollq("logs", job).stdout)

    # Each resume first fetches what the folder lacks.
    more = cluster.ask("tune", "out", "--resume", "--detach", *sets(study__trials=5))["job"]
    cluster.rollq("wait", more)
    all_done(cluster.ask("tune", "out", "--resume", *sets(study__trials=6)), 6)
    assert ran(cluster) == list(range(6))
    assert all(rows(cluster.folder / f"out/trials/{trial:04}") for trial in range(6))
    assert "holds another study" in cluster.rollq("fetch", job, *OUT, status=2).stderr
    assert len(cluster.ask("clean")["removed"]) == 3


@pytest.mark.parametrize("has_learner", [True, False])
def test_cancel_stops_a_detached_study(cluster, has_learner):
    _, learner, _ = cluster.services(workers=0)
    cluster.worker(*EXEC)
    job = start_held(cluster, "--detach").finish().json["job"]
    if not has_learner:
        learner.send(signal.SIGTERM)
        learner.finish()
        assert "no learner is connected" in cluster.ask("status", job)["waiting"]
        assert len(holding(cluster)) == 2
    assert cluster.ask("cancel", job)["status"] == "cancelled"
    eventually(lambda: not holding(cluster), "the end of its trials")
    assert cluster.ask("wait", job, status=1)["best"]["trial"] in (0, 1)


def test_a_study_of_jobs_gives_a_job_file_that_trains_the_same_weights(cluster):
    cluster.job(CARTPOLE + "[evaluation]\nevery = 10\nepisodes = 2")
    file = cluster.job(JOB_STUDY, "study.toml")
    result = cluster.ask("tune", file, *sets(study__metric="evaluation/return_mean"), *OUT)
    assert [trial["status"] for trial in result["trials"]] == ["done", "failed", "done"]
    assert "study.toml:5: train.lr takes" in result["trials"][1]["error"]
    best = cluster.folder / "out" / result["trials"][result["best"]["trial"]]["folder"]
    assert checkpoints(best) == [20]
    assert (
        max(rows(best, "evaluations.jsonl"), key=lambda row: row["update"])["return_mean"]
        == result["best"]["value"]
    )
    weights = json.loads((best / "run.json").read_text())["result"]["weights_hash"]
    assert cluster.ask("train", "out/best.toml")["weights_hash"] == weights

    misspelt = cluster.rollq("tune", file, "--set", "space.train.lrr.choice=[1]", status=2)
    assert "did you mean 'lr'" in misspelt.stderr
    assert cluster.ask("check", file)["trials"] == 3


def test_trial_jobs_share_a_learner_and_are_pruned_with_a_checkpoint(cluster):
    cluster.broker()
    cluster.learner("--cpus", 4, "--no-pin")
    cluster.job(SLEEP)
    text = JOB_STUDY.replace("0.001, -1, 0.003", "1e-5, 1e-4, 1e-3, 1e-2, 1e-1")
    endless = sets(trial__set__stop__updates="1e9", asha__max_t=6, asha__grace=2)
    flags = (*endless, *sets(study__metric="lr", study__mode="min"), *OUT, "--json")
    tune = cluster.start_rollq("tune", cluster.job(text, "study.toml"), *flags)

    def running():
        return [job["name"] for job in cluster.ask("status")["jobs"] if job["status"] == "running"]

    four = ["study", "study-0", "study-1", "study-2", "study-3"]
    eventually(lambda: running() == four, "four trials at once")
    tune.says("waiting: trial 0: no worker of class cpu")
    cluster.worker(cpus=2)
    trials = tune.finish().json["trials"]
    assert [(t["status"], t["iterations"]) for t in trials[::4]] == [("done", 6), ("pruned", 2)]
    assert all(checkpoints(cluster.folder / "out" / trial["folder"]) for trial in trials)
    assert [job["name"] for job in cluster.ask("status")["jobs"]] == ["study"]


@pytest.mark.parametrize(
    ("share", "places"), [({"trial__set__train__gpus": 1}, "0123"), ({}, "00123")]
)
def test_trials_spread_over_four_gpus_and_share_them_by_default(cluster, share, places):
    """No GPU is touched: each job holds one while it waits for a worker to describe its spaces."""
    cluster.broker()
    learner = cluster.learner("--cpus", 8, "--no-pin", "--devices", "0,1,2,3")
    if "torch" not in cluster.ask("workers")["learners"][0]["capabilities"]:
        pytest.skip("this build has no LibTorch")
    cluster.job(CARTPOLE.replace("id =", "gymnasium ="))
    text = JOB_STUDY.replace("0.001, -1, 0.003", "1e-5, 1e-4, 1e-3, 1e-2, 1e-1")
    cuda = sets(trial__set__train__device="cuda", **share)
    tune = cluster.start_rollq("tune", cluster.job(text, "study.toml"), *cuda, "--json")

    def devices():
        words = (word for child in learner.descendants() for word in child.cmdline())
        return sorted(word for word in words if word.startswith("--gpu="))

    eventually(lambda: devices() == [f"--gpu={index}" for index in places], "some on each GPU")
    tune.send(signal.SIGINT)
    trials = tune.finish(130).json["trials"]
    assert [trial["status"] for trial in trials] == ["stopped"] * len(places)


def test_a_detached_study_of_jobs_takes_its_files_along(cluster):
    broker = OwnBroker(cluster)
    broker.services()
    cluster.env["ROLLQ_PROFILE"] = str(broker.folder / "submitter.toml")
    first = cluster.ask("train", cluster.job(), *sets(stop__updates=2), "--out", "first")
    file = cluster.job(JOB_STUDY.replace("0.001, -1, 0.003", "0, 0.01"), "study.toml")
    start = sets(trial__set__model__init_from="first", trial__set__stop__updates=2)
    job = cluster.ask("tune", file, *start, "--detach")["job"]
    shutil.rmtree(cluster.folder / "first")
    cluster.rollq("wait", job)
    assert [trial["status"] for trial in cluster.ask("fetch", job, *OUT)["trials"]] == ["done"] * 2
    unchanged = json.loads((cluster.folder / "out/trials/0000/run.json").read_text())["result"]
    assert unchanged["weights_hash"] == first["weights_hash"]
    cluster.rollq("clean", job)
    assert [each["job"] for each in cluster.ask("status")["jobs"]] == [first["job"]]


def test_a_terminal_gets_a_table_that_is_drawn_in_place(cluster):
    screen, terminal = pty.openpty()
    command = [BIN / "rollq", "tune", study(cluster, HELD), *FOUR]
    environment = cluster.env | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=cluster.folder, env=environment, stderr=terminal) as tune:
        os.close(terminal)
        shown = b""
        while not re.search(rb"2 of 4 trials.*\n2 +running.*\n[01] +done.*\x1b\[7A", shown, re.S):
            shown += os.read(screen, 1 << 16)
        let_go(cluster)
    os.close(screen)
    assert tune.returncode == 0


def test_the_manual_has_the_keys_of_the_code_and_examples_that_are_valid(cluster):
    page = (ROOT / "docs/tuning.md").read_text()
    assert cluster.start(BIN / "show_job", "--study").finish().stdout == page.split("-->\n")[1]
    (cluster.folder / "data").mkdir()
    (cluster.folder / "sim").touch()
    cluster.job()
    for example in re.findall(r"```toml\n(\[study].*?)```", page, re.DOTALL):
        checked = cluster.ask("check", cluster.job(example, "study.toml"))
        assert checked["trials"] == tomllib.loads(example)["study"]["trials"]

    result = cluster.ask("tune", study(cluster), *sets(study__trials=1))
    listed = set(re.findall(r"`(\w+)`", page.partition("## JSON")[2].partition("\n## ")[0]))
    assert {*result, *result["counts"], *result["best"], *result["trials"][0]} <= listed
