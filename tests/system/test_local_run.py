"""`rollq train` from start to end, with its own broker or a plain one."""

import itertools
import re
import signal
import tomllib

import pytest
from aftermath import ENDLESS, checkpoints, leftovers, result, through, updates
from cluster import SLEEP, sets
from programs import eventually


def test_a_local_run_fills_its_folder_and_leaves_nothing_else(cluster):
    run = cluster.rollq("train", cluster.job(), "--json")
    done = run.json
    assert re.search(r"broker nats://127\.0\.0\.1:\d+", run.stderr.splitlines()[0])
    assert (done["status"], done["stopped_by"], done["reproducible"]) == ("done", "updates", True)
    assert (done["updates"], done["steps"]) == (20, 20 * 8 * 32)
    assert done["out"] == f"runs/job-{done['job']}"
    folder = cluster.folder / done["out"]
    assert updates(folder) == through(20)
    assert checkpoints(folder) == [20]
    assert result(folder)["weights_hash"] == done["weights_hash"]
    assert tomllib.loads((folder / "job.toml").read_text())["train"]["gamma"] == 0.99
    assert "reached stop.updates" in (folder / "log.txt").read_text()
    assert leftovers(cluster) == []


@pytest.mark.parametrize("mode", ["truncate_episodes", "complete_episodes"])
def test_workers_and_cores_change_no_weight_but_the_seed_does(cluster, mode):
    def weights(*flags):
        flags += ("--set", f"rollout.batch_mode={mode}")
        done = cluster.ask("train", cluster.job(), *flags)
        return done["weights_hash"]

    alone = weights("--workers", 1, "--cpus", 1)
    assert weights("--workers", 3, "--cpus", 3) == alone
    assert weights("--set", "seed=2") != alone


def test_a_stop_by_time_is_reported_as_not_reproducible(cluster):
    done = cluster.ask("train", cluster.job(), *ENDLESS, *sets(stop__time="50ms"))
    assert (done["stopped_by"], done["reproducible"]) == ("time", False)
    assert "stop.time" in done["not_reproducible_because"]


@pytest.mark.parametrize(
    "order",
    [
        ("broker", "train", "learner", "worker"),
        ("broker", "worker", "train", "learner"),
        ("worker", "learner", "train", "broker"),
    ],
    ids="-".join,
)
def test_a_plain_server_gives_the_local_result_whatever_starts_first(cluster, order):
    job = cluster.job()
    local = cluster.ask("train", job)
    flags = ("--server", cluster.url)
    train = None
    for name in order:
        if train:
            # It has found that something is missing, so its work is queued.
            train.says(f"waiting: .*{name}")
        if name == "broker":
            cluster.broker()
        elif name == "train":
            train = cluster.start_rollq("train", job, "--json", *flags, env={"ROLLQ_SERVER": None})
        else:
            getattr(cluster, name)(*flags, wait=False).says("broker nats://")
    assert train.finish().json["weights_hash"] == local["weights_hash"]


def test_local_ignores_a_configured_broker(cluster):
    cluster.use_broker()
    run = cluster.rollq("train", cluster.job(), "--local")
    assert cluster.url + " " not in run.stderr


def test_progress_shows_the_time_split_the_bottleneck_and_the_figures_of_ppo(cluster):
    slow = sets(env__params__step_ms=10, rollout__lag=0)
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, *slow, "--workers", 4)
    number = r"-?[\d.]+(e-\d+)?"
    figures = ("return", "kl", "clip_fraction", "entropy", "explained_variance")
    train.says(
        r"update \d+, [\d,]+ steps, [\d,.]+ steps/s" + "".join(f", {f} {number}" for f in figures)
    )
    parts = ("environment", "inference", "queue", "transfer", "learning")
    split = train.says(", ".join(rf"{part} (\d+)%" for part in parts) + "; bottleneck: environment")
    shares = [int(share) for share in split.groups()]
    assert sum(shares) == pytest.approx(100, abs=3)
    assert shares[0] == max(shares)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_a_checkpoint_and_says_how_to_go_on(cluster, number):
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, "--out", "my run", "--json")
    train.says("steps/s")
    train.send(number)
    stopped = train.finish(130).json
    folder = cluster.folder / "my run"
    assert stopped["status"] == "cancelled"
    assert checkpoints(folder) == [stopped["updates"]]
    assert updates(folder) == through(stopped["updates"])
    assert "rollq train 'my run' --resume" in train.stderr
    assert leftovers(cluster) == []


def test_ctrl_c_waits_for_a_learner_that_is_only_slow(cluster):
    cluster.env["ROLLQ_LEASE"] = "4s"
    train = cluster.start_rollq("train", cluster.job(SLEEP), *ENDLESS, "--out", "run", "--json")
    train.says("steps/s")
    (host,) = [p for p in train.descendants() if p.name() == "learner" and p.ppid() == train.pid]
    (job_process,) = host.children()
    host.suspend()
    train.says("has gone quiet")
    job_process.suspend()
    train.send(signal.SIGINT)
    train.says("(?s)stopping with a checkpoint.*waiting: ")
    job_process.resume()
    assert train.finish(130).json["checkpoints"] == checkpoints(cluster.folder / "run") != []


def moments(cluster, train):
    """Each is true from some point of a run's start on."""
    return {
        "folder": lambda: (cluster.folder / "run").exists(),
        # By name, as ThreadSanitizer makes a file there before the program has begun.
        "temporary folder": lambda: any((cluster.folder / "tmp").glob("rollq-*")),
        "broker": lambda: "broker nats://" in train.stderr,
        "submitted": lambda: "is submitted" in train.stderr,
        "training": lambda: "starts at update" in train.stderr,
    }


@pytest.mark.parametrize(
    ("moment", "presses"),
    [
        *itertools.product(["folder", "temporary folder", "broker", "submitted"], [1]),
        ("submitted", 2),
        ("training", 2),
    ],
)
def test_ctrl_c_at_any_moment_leaves_nothing_but_a_run_that_can_go_on(cluster, moment, presses):
    job = cluster.job()
    train = cluster.start_rollq("train", job, *ENDLESS, "--out", "run", "--json")
    has_come = moments(cluster, train)[moment]
    # Some of these moments last a millisecond, so it does not pause between looks.
    while not has_come():
        assert train.process.poll() is None
    train.send(signal.SIGINT)
    if presses == 2:
        train.says("stopping with a checkpoint")
        train.send(signal.SIGINT)
    assert isinstance(train.finish(130).json, dict)
    assert leftovers(cluster) == []
    if (cluster.folder / "run").exists():
        assert len(list((cluster.folder / "run").iterdir())) > 2, "it kept a folder without results"
        cluster.rollq("train", job, "--out", "run", "--resume")


def test_a_command_killed_in_its_first_write_does_not_spoil_the_folder(cluster):
    (cluster.folder / "run").mkdir()
    (cluster.folder / "run/.run.json.partial").write_text("{")
    cluster.rollq("train", cluster.job(), "--out", "run/")
    assert not list((cluster.folder / "run").glob(".*"))


def test_a_killed_command_leaves_no_process_or_temporary_file_and_its_run_goes_on(cluster):
    job = cluster.job(SLEEP)
    folder = cluster.folder / "run"
    train = cluster.start_rollq("train", job, *ENDLESS, *sets(checkpoint__every=3), "--out", "run")
    eventually(lambda: checkpoints(folder), "a checkpoint")
    assert len(leftovers(cluster)) >= 5
    train.send(signal.SIGKILL)
    train.finish(-signal.SIGKILL)
    eventually(lambda: not leftovers(cluster), "its processes and files to go")

    last = checkpoints(folder)[-1] + 2
    cluster.rollq("train", "run", "--resume", *sets(stop__updates=last))
    assert updates(folder) == through(last)
