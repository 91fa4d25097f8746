"""A broker's disk cannot be filled by output, and when it is full all the same, it can be freed."""

import contextlib
import hashlib
import json
import signal

import psutil
from cluster import BIN, free_port, server_version, sets
from commands import all_end, gated, shell, starts
from joining import OwnBroker
from programs import eventually

LINES = "seq 1 900000"
SEQUENCE = "".join(f"{number}\n" for number in range(1, 900_001))


def small_broker(cluster, cpus=2):
    broker = OwnBroker(cluster, "--storage", "4M")
    cluster.env["ROLLQ_PROFILE"] = str(broker.folder / "submitter.toml")
    cluster.worker(*broker.flags("worker"), cpus=cpus)
    return broker


def start(cluster, *words):
    return cluster.rollq("run", "--detach", *words).stdout.strip()


def fill_to_the_brim(broker):
    """With messages of every size, as many writers would."""
    with broker.login("admin") as admin:
        for size in (100_000, 1000, 1):
            while "error" not in json.loads(admin.request("rollq.event.filler", b"x" * size)):
                pass


def test_a_programs_output_cannot_fill_it(cluster):
    small_broker(cluster)
    job = start(cluster, *shell(f"{LINES}; echo last words >&2; echo kept > $ROLLQ_DIR/model"))
    assert "bytes of its output were left out" in cluster.rollq("wait", job).stderr
    cluster.rollq("fetch", job, "--out", "out")
    kept = (cluster.folder / "out/_rollq/stdout.txt").read_text()
    assert len(kept) < 2**20 < len(SEQUENCE)
    assert (kept[:500_000], kept[-60_000:]) == (SEQUENCE[:500_000], SEQUENCE[-60_000:])
    assert (cluster.folder / "out/_rollq/stderr.txt").read_text() == "last words\n"
    assert (cluster.folder / "out/model").read_text() == "kept\n"


def test_an_attached_program_passes_on_more_than_the_broker_holds(cluster):
    small_broker(cluster)
    run = cluster.start("bash", "-c", f"set -o pipefail; {BIN}/rollq run -- {LINES} | sha256sum")
    assert run.finish().stdout.split()[0] == hashlib.sha256(SEQUENCE.encode()).hexdigest()


def test_a_local_run_does_not_keep_the_output_that_it_has_passed_on(cluster):
    flood = gated(cluster, "head -c 90000000 /dev/zero; echo")[-1]
    counted = cluster.start("sh", "-c", '"$0" run -- sh -c "$1" | wc -l', BIN / "rollq", flood)
    counted.says("ready")

    def stored():
        return sum(path.stat().st_size for path in (cluster.folder / "tmp").rglob("*.blk"))

    def has_passed_all_on():
        for one in counted.descendants():
            # The gate's own short-lived processes come and go.
            with contextlib.suppress(psutil.NoSuchProcess):
                if one.name() == "wc":
                    return one.io_counters().read_chars > 90_000_000
        return False

    eventually(has_passed_all_on, "its output")
    assert stored() < 30_000_000


def test_it_says_what_fills_it_and_is_freed_by_cancel_and_clean(cluster):
    small_broker(cluster)
    job = start(cluster, *shell("head -c 9000000 /dev/urandom > $ROLLQ_DIR/model"))
    cluster.start_rollq("wait", job).says(
        rf"waiting: .*results.*the most is for {job} \(about 4 MB"
    )
    assert cluster.ask("cancel", job)["status"] == "cancelled"
    cluster.rollq("fetch", job, "--out", "out")
    cluster.rollq("clean", job)
    cluster.rollq("run", "--", "true")


def test_with_no_byte_left_every_kind_of_job_can_be_ended_and_removed(cluster):
    broker = small_broker(cluster, cpus=3)
    cluster.learner(*broker.flags("learner"))
    ended = start(cluster, "--", "true")
    cluster.rollq("wait", ended)
    running = start(cluster, *gated(cluster))
    queued = start(cluster, "--class", "none", "--", "true")
    slow = sets(stop__updates=1e9, rollout__resource_class="none")
    training = cluster.ask("train", cluster.job(), "--detach", *slow)["job"]
    cluster.status_when(training, lambda status: status["status"] == "running", "its learner")
    pids = eventually(lambda: starts(cluster), "the program")

    fill_to_the_brim(broker)
    assert "the broker is full" in cluster.rollq("status").stderr
    for job in (running, queued, training):
        fill_to_the_brim(broker)
        cluster.rollq("cancel", job)
    all_end(pids)
    fill_to_the_brim(broker)
    cluster.rollq("fetch", ended, "--out", "out")
    for job in (running, queued, training, ended):
        fill_to_the_brim(broker)
        cluster.rollq("clean", job)
    assert cluster.ask("status")["jobs"] == []
    # The filler has no job, so it goes as any leftover does.
    assert cluster.ask("clean")["abandoned"] == ["filler"]
    cluster.rollq("run", "--", "true")


def test_its_limit_outlasts_a_restart_and_each_write_is_synced(cluster):
    def settings():
        with broker.login("admin") as admin:
            limit = json.loads(admin.api("INFO"))["limits"]["max_storage"]
        return limit, "sync_interval: always" in (
            broker.folder / "server/nats-server.conf"
        ).read_text()

    broker = OwnBroker(cluster)
    first = settings()
    assert 0 < first[0] < psutil.disk_usage(str(cluster.folder)).total
    (cluster.folder / "other").write_bytes(bytes(4_000_000))
    for flags, expected in {(): first, ("--storage", "5M"): (5 << 20, first[1])}.items():
        broker.program.send(signal.SIGINT)
        broker.program.finish()
        broker.start(*flags)
        assert settings() == expected
    assert first[1] == (server_version() >= (2, 10, 0))
    said = cluster.rollq(
        "broker",
        "--dir",
        "huge",
        "--listen",
        f"127.0.0.1:{free_port()}",
        "--storage",
        "900T",
        status=2,
    )
    assert "give --storage a size" in said.stderr


def test_attached_results_larger_than_the_broker_come_back_whole(cluster):
    small_broker(cluster)
    leave = f"{LINES} > $ROLLQ_DIR/large; echo kept > $ROLLQ_DIR/small; echo score=1"
    cluster.rollq("run", "--out", "out", *shell(leave))
    study = f"""
study = {{ metric = "score", mode = "max", trials = 2, concurrency = 2 }}
trial = {{ command = ["sh", "-c", "{leave}", "{{x}}"], pattern = 'score=(.*)' }}
space.x = {{ uniform = [0, 1] }}
"""
    cluster.rollq("tune", cluster.job(study, "study.toml"), "--out", "study")
    files = [*cluster.folder.glob("out/large"), *cluster.folder.glob("study/**/large")]
    assert [file.read_text() == SEQUENCE for file in files] == [True] * 3
    assert [file.with_name("small").read_text() for file in files] == ["kept\n"] * 3


def test_a_file_that_is_still_arriving_is_not_fetched_under_its_name(cluster):
    small_broker(cluster)
    job = start(cluster, *shell(f"{LINES} > $ROLLQ_DIR/large"))
    cluster.status_when(job, lambda status: "store" in (status["waiting"] or ""), "a full broker")
    assert "larger --storage" in cluster.rollq("status").stderr
    assert "has not ended" in cluster.rollq("fetch", job, "--out", "out").stderr
    assert [path.name for path in (cluster.folder / "out").iterdir()] == ["_rollq"]


def test_files_that_could_never_fit_are_refused_before_they_are_sent(cluster):
    small_broker(cluster)
    (cluster.folder / "large").write_text(SEQUENCE)
    said = cluster.rollq("run", "--file", "large", "--", "true", status=2).stderr
    assert "the broker stores at most" in said
    assert "is full" not in cluster.rollq("status").stderr
