"""`rollq compare`, on run folders whose scores are known."""

import itertools
import json
import shutil

import numpy as np
import pytest
from browser import Browser
from cluster import ROOT
from programs import eventually

ENVS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
# A row for each environment.
OLD = [
    [310, 500, 122, 431, 500, 288, 365],
    [-101, -87, -140, -95, -500, -110, -92],
    [-200, -200, -163, -171, -200, -149, -188],
]
NEW = [
    [500, 474, 500, 391, 500, 203, 455],
    [-84, -90, -79, -121, -88, -97, -81],
    [-140, -200, -133, -158, -126, -177, -151],
]
# What rliable 1.2.0 gives for these scores as [value, low, high], from 4,000 draws or more for a
# score and 1,000 for a probability. For the three environments together, each one's scores are
# first scaled to [0, 1].
RLIABLE = {
    "old in one": [378.8, 254.6, 462.0],
    "new in one": [464.0, 350.4, 500.0],
    "old": [0.62448, 0.370308, 0.785782],
    "new": [0.912125, 0.790134, 0.968486],
    "improvement in one": [0.673469, 0.367092, 0.959184],
    "improvement": [0.751701, 0.591837, 0.891156],
}


def write_run(folder, score, seed=1, *, env=ENVS[0], more="", status="done", updates=10):
    """Its return rises in a line, and would reach `score` at update 10."""
    folder.mkdir(parents=True)
    job = f"algorithm = 'ppo'\nseed = {seed}\nenv.id = '{env}'\nstop.updates = 10\n{more}\n"
    (folder / "job.toml").write_text(job)
    record = {"format_version": 1, "job": "job-0", "result": status and {"status": status}}
    (folder / "run.json").write_text(json.dumps(record))
    rows = (
        {"update": n, "steps": 100 * n, "time": n, "return_mean": score * n / 10, "kl": n}
        for n in range(1, updates + 1)
    )
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_group(folder, scores, **options):
    for seed, score in enumerate(scores):
        write_run(folder / f"seed-{seed}", score, seed, **options)


def write_suites(folder):
    for name, table, rate in (("old", OLD, 0.001), ("new", NEW, 0.003)):
        for epochs, (env, scores) in enumerate(zip(ENVS, table, strict=True), 1):
            more = f"train = {{ lr = {rate}, epochs = {epochs} }}"
            write_group(folder / name / env, scores, env=env, more=more)


def assert_agrees(found, key, expected, tolerance):
    assert found[key] == pytest.approx(expected[0], abs=1e-5)
    assert [found["low"], found["high"]] == pytest.approx(expected[1:], abs=tolerance)


def test_it_agrees_with_rliable(cluster):
    write_suites(cluster.folder)
    one = cluster.ask("compare", f"old/{ENVS[0]}", f"new/{ENVS[0]}/")
    assert [group["settings"] for group in one["groups"]] == [
        {"train.lr": "0.001"},
        {"train.lr": "0.003"},
    ]
    assert one["groups"][0]["mean"] == pytest.approx(np.mean(OLD[0]))
    assert_agrees(one["groups"][0], "iqm", RLIABLE["old in one"], 4)
    assert_agrees(one["groups"][1], "iqm", RLIABLE["new in one"], 4)
    assert_agrees(one["pairs"][0], "probability", RLIABLE["improvement in one"], 0.025)

    three = cluster.ask("compare", "old", "new")
    assert [(group["name"], group["runs"]) for group in three["groups"]] == [
        ("old", 21),
        ("new", 21),
    ]
    assert_agrees(three["groups"][0], "iqm", RLIABLE["old"], 0.005)
    assert_agrees(three["groups"][1], "iqm", RLIABLE["new"], 0.005)
    assert_agrees(three["pairs"][0], "probability", RLIABLE["improvement"], 0.025)
    assert (three["pairs"][0]["group"], three["pairs"][0]["verdict"]) == ("new", "higher")

    def distance(x, y):
        return abs(np.sign(np.subtract.outer(x, y)).mean())

    pool = np.array(OLD[0] + NEW[0])
    deals = [list(deal) for deal in itertools.combinations(range(14), 7)]
    as_far = [distance(pool[d], np.delete(pool, d)) >= distance(OLD[0], NEW[0]) for d in deals]
    assert one["pairs"][0]["p_value"] == pytest.approx(np.mean(as_far), abs=0.015)
    assert one["pairs"][0]["verdict"] == "no clear difference"


def test_it_says_when_there_are_too_few_seeds(cluster):
    write_group(cluster.folder / "low", [1, 2, 3, 4])
    write_group(cluster.folder / "high", [11, 12, 13, 14], more="train.lr = 1")
    four = cluster.ask("compare", "high", "low")
    assert [group["name"] for group in four["groups"]] == ["high", "low"]
    assert four["pairs"][0]["verdict"] == "lower"
    assert "too few seeds in high, low" in four["notes"][0]
    three = [f"{name}/seed-{seed}" for seed in range(3) for name in ("low", "high")]
    assert "too few seeds to tell" in cluster.rollq("compare", *three).stdout
    (alone,) = cluster.ask("compare", "low/seed-1")["groups"]
    assert (alone["iqm"], alone["low"], alone["high"]) == (2, None, None)


def test_runs_that_are_unfinished_failed_or_repeated_are_named(cluster):
    runs = cluster.folder / "runs"
    write_group(runs, [10, 20])
    write_run(runs / "stopped", 30, 2, status="cancelled", updates=5)
    write_run(runs / "diverged", 40, 3, status="failed", updates=2)
    write_run(runs / "queued", 50, 4, status=None, updates=0)
    write_run(runs / "with-resources", 60, 5, more="name = 'x'\ntrain.cpus = 2", updates=6)
    shutil.copytree(runs / "seed-1", runs / "seed-1-copy")

    def scores(*arguments):
        found = cluster.ask("compare", *arguments)
        cells = [group["environments"][0] for group in found["groups"]]
        return [[run["score"] for run in cell["scores"]] for cell in cells], str(found["notes"])

    at_end, notes = scores("runs", "runs/seed-0")
    assert at_end == [[8, 10, 20, 36]]
    for said in (
        "counted once: runs/seed-0",
        "no value of return_mean: runs/queued",
        "count with their last values: runs/diverged",
        "--steps N: runs/stopped (500 steps)",
        "runs/seed-1-copy has the settings and the seed of runs/seed-1, and is left out",
        "differ in length",
    ):
        assert said in notes
    assert scores("runs", "--steps", "5e2")[0] == [[8, 5, 10, 15, 30]]

    write_run(cluster.folder / "going", 70, more="train.lr = 1", status=None, updates=3)
    early, notes = scores("runs/seed-0", "going")
    assert (early, "scored at the 300 steps" in notes) == ([[3], [21]], True)
    assert scores("going", "--metric", "kl")[0] == [[3]]


def test_evaluations_score_the_runs_only_if_all_have_them(cluster):
    stored = ROOT / "tests/system/stored"
    found = cluster.ask("compare", stored / "dqn-1", stored / "pg-1")
    assert found["metric"] == "evaluation/return_mean"
    assert [group["settings"]["algorithm"] for group in found["groups"]] == ['"dqn"', '"pg"']
    write_run(cluster.folder / "plain", 5, env=ENVS[1])
    mixed = cluster.ask("compare", stored / "pg-1", "plain")
    assert (mixed["metric"], mixed["pairs"][0]["probability"]) == ("return_mean", None)
    assert "since these lack it: plain" in mixed["notes"][0]


def test_bad_input_is_refused(cluster):
    write_run(cluster.folder / "run", 1)
    (cluster.folder / "empty").mkdir()
    for arguments, advice in {
        "run missing": "missing does not exist",
        "empty": "empty holds no run",
        "run --metric retrun_mean": "did you mean 'return_mean'?",
        "run --steps 5000": "short of 5,000 steps",
        "run --out run/job.toml": "must end in .html",
    }.items():
        assert advice in cluster.rollq("compare", *arguments.split(), status=2).stderr


def test_the_page_has_a_band_for_each_group_and_loads_nothing(cluster, tmp_path):
    write_suites(cluster.folder)
    name = "<img src=x>&"
    (cluster.folder / "new").rename(cluster.folder / name)
    assert cluster.ask("compare", "old", name, "--out", "page.html")["out"] == "page.html"
    browser = Browser(tmp_path / "chromium")
    try:
        browser.open((cluster.folder / "page.html").as_uri())
        assert "higher" in browser.shows("Probability of improvement")
        browser.shows(name, "td")
        eventually(lambda: browser.each("path.band"), "the plots")
        browser.point_at("section:nth-of-type(2) figure:first-child .plot")
        browser.shows("steps", ".tip")
        bands = browser.each("path.band", "getAttribute('d')")
        assert len(bands) == 6
        assert not any("NaN" in band for band in bands)
        browser.photograph("compare")
        assert browser.faults == []
        assert [url for url in browser.requests if not url.startswith(("file:", "data:"))] == []
    finally:
        browser.close()
