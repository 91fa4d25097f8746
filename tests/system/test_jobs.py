"""Jobs from scripts: detach, look, wait, cancel, fetch and clean."""

import json
import re
import signal
import tomllib

import pytest
from aftermath import ENDLESS, checkpoints, content, history, result, through, updates
from cluster import SLEEP, sets
from programs import eventually


def detach(cluster, *flags, file=None):
    return cluster.ask("train", file or cluster.job(), "--detach", *flags)["job"]


def test_a_detached_job_waits_its_turn_and_is_fetched_like_an_attached_one(cluster):
    cluster.broker()
    assert cluster.ask("status") == {"jobs": []}
    job = cluster.rollq("train", cluster.job(), "--detach").stdout.removesuffix("\n")
    assert not (cluster.folder / "runs").exists()
    assert cluster.ask("status", job)["status"] == "queued"
    assert "no learner" in cluster.ask("wait", job, "--wait-limit", 0, status=3)["error"]

    cluster.learner("--name", "ada")
    cluster.worker()
    done = cluster.ask("wait", job)
    assert (done["status"], done["updates"], done["learner"]) == ("done", 20, "ada")
    assert re.search(rf"{job} +job +done +5,120 .* not fetched yet", cluster.rollq("status").stdout)

    folder = cluster.folder / cluster.ask("fetch", job)["out"]
    assert cluster.ask("status", job)["fetched"]
    attached = cluster.ask("train", "job.toml", "--out", "attached")
    assert result(folder)["weights_hash"] == attached["weights_hash"]
    assert history(folder) == history(cluster.folder / "attached")
    assert cluster.ask("eval", folder)["updates"] == 20


def test_results_stay_until_fetched_across_a_restart_and_a_clean(cluster):
    broker, learner, _ = cluster.services()
    job = detach(cluster, *sets(evaluation__every=10))
    done = cluster.ask("wait", job)
    seen = cluster.ask("train", "job.toml")["job"]
    learner.kill()
    broker.send(signal.SIGTERM)
    broker.finish(None)
    cluster.broker()

    assert cluster.ask("clean") == {"removed": [seen], "not_fetched": 1, "abandoned": []}
    assert cluster.ask("fetch", job, "--out", "run")["weights_hash"] == done["weights_hash"]
    assert updates(cluster.folder / "run") == through(20)
    assert cluster.ask("eval", "run", "--best")["return_mean"] == done["best_return"]
    assert cluster.ask("clean") == {"removed": [job], "not_fetched": 0, "abandoned": []}
    assert "has no job" in cluster.ask("status", job, status=2)["error"]
    stored = cluster.folder / "store"
    eventually(lambda: sum(map(len, content(stored).values())) < 100_000, "the store to shrink")


def test_a_running_job_can_be_followed_fetched_in_parts_and_cancelled(cluster):
    cluster.services()
    folder = cluster.folder / "run"
    job = detach(cluster, *ENDLESS, *sets(checkpoint__every=2), file=cluster.job(SLEEP))
    logs = cluster.start_rollq("logs", "-f", job)
    logs_as_json = cluster.start_rollq("logs", "-f", job, "--json")
    wait = cluster.start_rollq("wait", job, "--json")
    eventually(lambda: re.search(r"update \d+, \d+ steps", logs.stdout), "a line of progress")
    cluster.status_when(job, lambda status: status["checkpoints"], "a checkpoint")
    assert f"rollq cancel {job}" in cluster.ask("clean", job, status=2)["error"]
    assert cluster.ask("fetch", job, "--out", "run")["status"] == "running"
    assert result(folder) is None
    assert not cluster.ask("status", job)["fetched"]

    cancelled = cluster.ask("cancel", job)
    assert cancelled["status"] == wait.finish(1).json["status"] == "cancelled"
    assert logs.finish().stdout == cluster.rollq("logs", job).stdout
    assert logs_as_json.finish().json == cluster.ask("logs", job)
    assert logs_as_json.json["log"][-1]["text"] == "cancelled"
    assert "had already ended" in cluster.rollq("cancel", job).stderr

    for _ in range(2):
        cluster.rollq("fetch", job, "--out", "run")
    assert updates(folder) == through(cancelled["updates"])
    assert checkpoints(folder)[-1] == cancelled["updates"]
    assert (folder / "log.txt").read_text().count("starts at update 0") == 1


def test_a_job_cancelled_in_the_queue_never_runs(cluster):
    cluster.broker()
    job = detach(cluster)
    assert cluster.ask("cancel", job)["status"] == "cancelled"
    cluster.worker()
    cluster.learner().says(f"{job} has ended as cancelled")
    assert cluster.ask("wait", job, status=1)["updates"] == 0
    assert cluster.ask("clean", job)["removed"] == [job]


def test_ctrl_c_cancels_an_attached_job_but_only_stops_watching_another(cluster):
    cluster.services()
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, "--out", "run")
    job = train.says(r"(job-\w+) .* is submitted")[1]
    wait = cluster.start_rollq("wait", job)
    wait.says("steps/s")
    wait.send(signal.SIGINT)
    wait.finish(130)
    assert cluster.ask("status", job)["status"] == "running"
    train.send(signal.SIGINT)
    train.finish(130)
    status = cluster.ask("status", job)
    assert (status["status"], status["checkpoints"]) == (
        "cancelled",
        checkpoints(cluster.folder / "run"),
    )


def test_a_failed_job_gives_its_error_to_wait_status_and_logs(cluster):
    cluster.services()
    job = detach(cluster, *sets(train__lr=1e30))
    error = cluster.ask("wait", job, status=1)["error"]
    assert "NaN" in error
    assert error in cluster.rollq("status").stdout
    assert error in cluster.rollq("logs", job).stdout


def test_fetch_never_overwrites(cluster):
    cluster.services()
    other = cluster.ask("train", cluster.job(), "--out", "other")["job"]
    job = detach(cluster, *sets(seed=2))
    cluster.rollq("wait", job)
    folder = cluster.folder / "other"

    def refusal(out):
        before = content(folder)
        error = cluster.ask("fetch", job, "--out", out, status=2)["error"]
        assert content(folder) == before
        return error

    assert other in refusal("other")
    assert "not empty" in refusal("other/checkpoints")
    (folder / "run.json").write_text('{"format_version": 1, "job": ""}')
    assert "another run" in refusal("other")
    assert not cluster.ask("status", job)["fetched"]


def test_a_learner_keeps_its_own_copy_of_each_run(cluster):
    cluster.broker()
    cluster.learner("--dir", "kept here")
    cluster.worker()
    done = cluster.ask("train", cluster.job(), "--out", "run", *sets(evaluation__every=10))
    copy = cluster.folder / "kept here" / done["job"]
    eventually(lambda: (copy / "run.json").exists() and result(copy), "the learner's copy")
    assert history(copy) == history(cluster.folder / "run")
    assert content(copy / "checkpoints") == content(cluster.folder / "run/checkpoints")


def test_workers_lists_the_fleet_and_drain_ends_one_after_its_task(cluster):
    cluster.broker()
    assert cluster.ask("workers") == {"workers": [], "learners": []}
    cluster.learner("--name", "ada")
    busy = cluster.worker("--name", "busy")
    cluster.worker("--name", "other", "--class", "big,small", cpus=3)
    slow = sets(env__params__step_ms=100, rollout__lanes=1, rollout__lag=0, stop__updates=1)
    job = detach(cluster, *slow, *sets(stop__updates=100), file=cluster.job(SLEEP))
    fleet = eventually(lambda: (f := cluster.ask("workers"))["workers"][0]["tasks"] and f, "a task")
    assert [host["name"] for host in fleet["learners"]] == ["ada"]
    first, second = fleet["workers"]
    assert (first["name"], first["free_cpus"], first["tasks"][0]["job"]) == ("busy", 0, job)
    assert (second["classes"], second["cpus"], second["tasks"]) == (["big", "small"], 3, [])

    assert "the nearest is 'busy'" in cluster.ask("drain", "bussy", status=2)["error"]
    assert cluster.ask("drain", "busy") == {"draining": [first["id"]]}
    busy.finish()
    cluster.status_when(job, lambda status: status["updates"] > 0, "the drained worker's result")
    assert re.search(r"other +worker .* big,small +3 of 3 ", cluster.rollq("workers").stdout)


def test_a_name_finds_its_job_unless_it_is_ambiguous(cluster):
    cluster.broker()
    first = detach(cluster, *sets(name="walker"))
    assert cluster.ask("status", "walker")["job"] == first
    assert "the nearest is 'walker'" in cluster.ask("logs", "wlker", status=2)["error"]
    second = detach(cluster, *sets(name="walker"))
    assert ", ".join(sorted([first, second])) in cluster.ask("cancel", "walker", status=2)["error"]
    # A script's unset variable must not stand for every job.
    for command in ("status", "clean", "cancel"):
        assert "is empty" in cluster.ask(command, "", status=2)["error"]


ODD_NAMES = [
    "a.b c",
    "*",
    ">",
    "../../up",
    "-rf",
    "$(touch x) {} %s",
    "模型 é",
    "a\x1b[2J\r\nforged\x9b",
]


def test_odd_names_stay_text(cluster):
    cluster.services()
    for name in ODD_NAMES:
        flags = ("--set", f"name={json.dumps(name)}", *sets(stop__updates=1))
        done = cluster.ask("train", cluster.job(), *flags)
        assert re.fullmatch(r"runs/\w[\w-]*", done["out"], re.ASCII)
        stated = tomllib.loads((cluster.folder / done["out"] / "job.toml").read_text())
        assert done["name"] == stated["name"] == name
        assert cluster.rollq("status", "--json", "--", name).json["job"] == done["job"]
        assert done["job"] in cluster.rollq("status", "--", name).stdout
    assert len(cluster.rollq("status").stdout.splitlines()) == 1 + len(ODD_NAMES)
    cluster.rollq("check", "job.toml", *flags)
    cluster.rollq("status", ODD_NAMES[-1] + "?", status=2)
    for program in cluster.programs:
        for text in (program.stdout, program.stderr):
            assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^forged", text, re.MULTILINE)


@pytest.mark.parametrize("command", ["status", "logs", "wait", "cancel", "fetch", "clean"])
def test_an_unknown_job_is_bad_input(cluster, command):
    cluster.broker()
    assert "has no job 'a.>'" in cluster.ask(command, "a.>", status=2)["error"]
