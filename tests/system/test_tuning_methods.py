"""Conditional spaces, study.time, study.confirm and [pbt], with the real programs."""

import json
import shutil
import signal
import tomllib

import pandas
import pytest
from aftermath import checkpoints, result
from cluster import CARTPOLE, ROOT, sets
from studies import holding, study

OUT = ("--out", "out")

# Its true value is x, and the seed 1 is lucky for a small x.
LUCKY = """
[study]
metric = "m"
search = "grid"
concurrency = 1
confirm = { trials = 2, seeds = 3 }
[space]
x = { choice = [1, 2, 3] }
[trial]
command = ["./trial.sh", "{seed}", "{x}", @FOLDER@]
"""

BRED = """
[pbt]
population = 3
every = 2
[space]
"train.lr" = { log_uniform = [1e-4, 3e-2] }
[trial]
job = "job.toml"
set = { stop.updates = 7 }
"""


def rows_of(output):
    return [(trial["params"], trial["value"], trial["status"]) for trial in output["trials"]]


def weights_of(folder, output):
    return [result(folder / trial["folder"])["weights_hash"] for trial in output["trials"]]


def test_a_range_inside_a_choice_is_drawn_but_a_stored_study_keeps_its_table(cluster):
    space = "space.o.choice=[{name='sgd', m={uniform=[0,1]}}, {name='adam'}]"
    flags = ("--set", space, "--set", "trial.env.M={o.m}")
    start = ("--set", "study.start_with=[{o={m=0.25}}, {o='adam'}]")
    output = cluster.ask("tune", study(cluster, "report ${M:--1}"), *flags, *start, *OUT)
    assert [trial["value"] for trial in output["trials"][:2]] == [0.25, -1]
    assert all(t["value"] == t["params"]["o"].get("m", -1) for t in output["trials"])
    table = pandas.read_csv(cluster.folder / "out/results.csv")
    assert list(table["o.m"].fillna(-1)) == list(table["value"])

    old = shutil.copytree(ROOT / "tests/system/stored/study-of-commands-1", cluster.folder / "old")
    tables = ", ".join(f"{{ n = {{ int = [{n}, 9] }} }}" for n in range(9))
    text = (old / "study.toml").read_text().replace("int = [1, 8]", f"choice = [{tables}]")
    (old / "study.toml").write_text(text.replace("echo {n}", "echo"))
    for trials in (3, 4):
        resumed = cluster.ask("tune", "old", "--resume", *sets(study__trials=trials))
        assert "int" in resumed["trials"][-1]["params"]["n"]["n"]


def test_a_search_over_algorithms_fails_no_trial(cluster):
    cluster.job(CARTPOLE.replace("updates = 20", "updates = 2"))
    text = """
    study.search = "grid"
    space.algorithm.choice = ["ppo", "dqn"]
    space."train.clip".choice = [0.1, 0.3]
    trial.job = "job.toml"
    """
    output = cluster.ask("tune", cluster.job(text, "study.toml"))
    assert [(trial["status"], trial["params"]) for trial in output["trials"]] == [
        ("done", {"algorithm": "ppo", "train.clip": 0.1}),
        ("done", {"algorithm": "ppo", "train.clip": 0.3}),
        ("done", {"algorithm": "dqn"}),
    ]


def test_study_time_ends_a_search_whose_trials_never_would(cluster):
    file = study(cluster, "[ $trial = 0 ] || hold; report $x")
    first = cluster.ask("tune", file, *sets(study__trials=1), *OUT)
    limit = sets(study__trials=9, study__time=first["seconds"] + 0.3)
    output = cluster.ask("tune", "out", "--resume", *limit)
    assert (output["status"], output["best"]) == ("done", first["best"])
    assert [trial["status"] for trial in output["trials"][1:]] in ([], ["stopped"] * 2)
    assert holding(cluster) == {}
    assert "it has had all its time" in cluster.rollq("tune", "out", "--resume").stderr


@pytest.mark.parametrize("detached", [False, True])
def test_fresh_seeds_pick_the_winner_of_commands(cluster, detached):
    study(cluster, "report $((trial == 1 ? 10 - x : x))")
    file = cluster.job(LUCKY.replace("@FOLDER@", json.dumps(str(cluster.folder))), "study.toml")
    if detached:
        cluster.broker()
        cluster.learner()
        cluster.worker("--exec", "always")
        job = cluster.ask("tune", file, "--detach")["job"]
        cluster.rollq("wait", job)
        output = cluster.ask("fetch", job, *OUT)
    else:
        output = cluster.ask("tune", file, *OUT)
    assert [trial["value"] for trial in output["trials"]] == [9, 8, 7]
    assert output["best"] == {"trial": 1, "params": {"x": 2}, "value": 2}
    assert [each["values"] for each in output["confirmation"]["trials"]] == [[1] * 3, [2] * 3]
    assert "Runs trial 1 again" in (cluster.folder / "out/best.sh").read_text()
    assert (cluster.folder / "out/confirm/0001/run-3/metrics.jsonl").exists()

    more = cluster.rollq("tune", "out", "--resume", *sets(study__confirm__seeds=4))
    assert "trial 1 has 2 on 4 fresh seeds" in more.stdout
    assert (cluster.folder / "ran").read_text().split() == list("111" + "234234" + "55")


def test_the_confirming_runs_of_jobs_are_run_folders_to_compare(cluster):
    cluster.job(CARTPOLE.replace("updates = 20", "updates = 2"))
    text = BRED[BRED.index("[space]") : BRED.index("set =")]
    flags = sets(study__trials=2, study__confirm="{trials=1,seeds=2}")
    output = cluster.ask("tune", cluster.job(text, "study.toml"), *flags, *OUT)
    (group,) = cluster.ask("compare", "out/confirm")["groups"]
    assert [run["seed"] for run in group["environments"][0]["scores"]] == [2, 3]
    assert group["mean"] == pytest.approx(output["best"]["value"])


def test_a_population_is_the_same_anywhere_and_its_schedule_trains_the_same_weights(cluster):
    cluster.job(
        CARTPOLE.replace("epochs = 2", "entropy = { start = 0.1, end = 0, stretch = true }")
    )
    file = cluster.job(BRED, "study.toml")
    whole = cluster.ask("tune", file, *sets(study__concurrency=1), "--workers", 1, *OUT)
    out = cluster.folder / "out"
    assert [trial["status"] for trial in whole["trials"]] == ["done"] * 3
    assert [stage["steps"] for stage in whole["schedule"]] == [512, 1024, 1536, 1792]
    assert [checkpoints(path) for path in sorted(out.glob("trials/0000/*"))] == [[], [], [6], [7]]
    weights = weights_of(out, whole)

    cluster.broker()
    cluster.learner("--cpus", 3, "--no-pin")
    worker = cluster.worker(cpus=2)
    assert cluster.ask("train", "out/best.toml")["weights_hash"] == weights[whole["best"]["trial"]]

    cut = cluster.start_rollq("tune", file, "--out", "cut")
    cut.says("generation 1 begins")
    worker.kill()
    cut.send(signal.SIGINT)
    cut.finish(130)
    cluster.worker()
    resumed = cluster.ask("tune", "cut", "--resume")
    assert (rows_of(resumed), resumed["schedule"]) == (rows_of(whole), whole["schedule"])
    assert weights_of(cluster.folder / "cut", resumed) == weights


@pytest.mark.long
@pytest.mark.parametrize("kind", ["replay", "hosted"])
def test_a_learner_drives_a_population_whose_rate_changes(cluster, kind):
    if kind == "replay":
        cluster.job(CARTPOLE.replace("ppo", "dqn").replace("epochs = 2", "learning_starts = 100"))
    else:
        cluster.job(
            CARTPOLE.replace('id = "CartPole', 'gymnasium = "Pendulum').replace("32", "100")
        )
    cluster.broker()
    cluster.learner("--exec", "always")
    cluster.worker("--exec", "always")
    # The highest rate wins, so the winner descends from a copy whose rate went up.
    flags = sets(study__metric="lr", pbt__resample=0, pbt__factor=2, pbt__every=1)
    start = ("--set", "study.start_with=[{train.lr=1e-4}, {train.lr=2e-4}, {train.lr=3e-4}]")
    job = cluster.ask("tune", cluster.job(BRED, "study.toml"), *flags, *start, "--detach")["job"]
    cluster.rollq("wait", job)
    output = cluster.ask("fetch", job, *OUT)
    assert isinstance(
        tomllib.loads((cluster.folder / "out/best.toml").read_text())["train"]["lr"], list
    )
    weights = weights_of(cluster.folder / "out", output)[output["best"]["trial"]]
    assert cluster.ask("train", "out/best.toml")["weights_hash"] == weights
