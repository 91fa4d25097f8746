"""Limits, retries and faults of a command, after which nothing of it is left."""

import signal

import pytest
from aftermath import leftovers
from cluster import BIN
from commands import PYTHON, all_end, gated, is_alive, open_gate, shell, starts, worker
from nats_client import NatsClient
from programs import eventually


def stubborn(cluster):
    """A grandchild that ignores SIGTERM, in a session of its own, whose parent has gone."""
    child = f"trap '' TERM; echo \\$\\$ >> {cluster.folder}/starts; exec sleep 600"
    started = f"[ $(wc -l < {cluster.folder}/starts) = 2 ]"
    return gated(cluster, f'(setsid sh -c "{child}" &); until {started}; do sleep 0.02; done')


@pytest.mark.parametrize("ending", ["success", "cancel", "Ctrl-C", "worker killed", "rollq killed"])
def test_no_descendant_is_left(cluster, ending):
    if ending != "rollq killed":
        cluster.broker()
        only = worker(cluster)
    run = cluster.start_rollq("run", *stubborn(cluster))
    job = run.says(r"(job-\w+) runs on")[1]
    run.says("ready")
    pids = starts(cluster)
    assert [is_alive(pid) for pid in pids] == [True, True]
    if ending == "success":
        open_gate(cluster)
        run.finish()
    elif ending == "cancel":
        assert cluster.ask("cancel", job)["status"] == "cancelled"
        run.finish(1)
    elif ending == "Ctrl-C":
        run.send(signal.SIGINT)
        run.finish(130)
    else:
        (run if ending == "rollq killed" else only).send(signal.SIGKILL)
        all_end(pids)
        eventually(lambda: not list((cluster.folder / "tmp").iterdir()), "its folder to go")
    assert not any(map(is_alive, pids))


def test_limits_end_an_attempt_and_say_which(cluster):
    cluster.broker()
    worker(cluster)
    hog = "import os, time; os.fork(); held = bytearray(b'x') * 40_000_000; time.sleep(600)"
    chatter = "while :; do echo '{\"a\": 1}' >> $ROLLQ_METRICS; sleep 0.05; done"
    for flags, program, status, ending in [
        (
            ("--time-limit", "200ms"),
            shell("echo > $ROLLQ_DIR/partial; sleep 600"),
            124,
            "time_limit",
        ),
        (("--stall-limit", "200ms"), shell("echo once; sleep 600"), 124, "stall_limit"),
        (("--stall-limit", "2s", "--time-limit", "3s"), shell(chatter), 124, "time_limit"),
        (("--memory", "64M"), ("--", *PYTHON, hog), 137, "memory_limit"),
        ((), shell("kill -SEGV $$"), 139, "signalled"),
    ]:
        result = cluster.rollq("run", "--json", *flags, *program, status=status).json
        assert (result["status"], result["ending"]) == ("failed", ending)
        assert ending.replace("_", " ").removesuffix("led") in result["error"]


def test_each_retry_has_a_folder_of_its_own(cluster):
    text = (
        'ls . "$ROLLQ_DIR" | wc -l; touch mark "$ROLLQ_DIR/$ROLLQ_ATTEMPT"; [ $ROLLQ_ATTEMPT = 3 ]'
    )
    run = cluster.rollq("run", "--retries", 5, "--out", "out", *shell(text))
    assert run.stdout == "3\n" * 3
    assert run.stderr.count("Trying again") == 2
    assert {path.name for path in (cluster.folder / "out").iterdir()} == {"_rollq", "3"}
    assert (
        cluster.rollq("run", "--json", "--retries", 1, *shell(text), status=1).json["attempts"] == 2
    )
    assert not leftovers(cluster)


def test_a_command_runs_on_through_an_outage_and_is_not_started_again(cluster):
    server = cluster.broker()
    worker(cluster, cpus=2)
    worker(cluster)
    written = cluster.folder / "ticks"
    ticks = f"(until [ -e {cluster.folder}/go ]; do echo $((n=n+1)); sleep 0.05; done)"
    ticks += f" | tee {written} &"
    run = cluster.start_rollq(
        "run", "--retries", 3, "--grace", "60s", *gated(cluster, ticks, "wait")
    )
    run.says("ready")
    server.kill()
    # Longer than the lease, so the broker hands the command out again when it is back.
    count = written.read_text().count("\n") + 60
    eventually(lambda: written.read_text().count("\n") > count, "a long outage")
    cluster.broker()
    eventually(lambda: len(run.stdout.split()) > count + 60, "the output of the outage, and more")
    open_gate(cluster)
    numbers = run.finish().stdout.split()
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    assert len(starts(cluster)) == 1


def test_a_worker_that_is_back_within_the_grace_keeps_its_command(cluster):
    cluster.broker()
    owner = worker(cluster)
    run = cluster.start_rollq("run", "--retries", 3, "--grace", "1h", *gated(cluster))
    run.says("ready")
    worker(cluster, "--name", "other")
    owner.send(signal.SIGSTOP)
    run.says("waiting: its worker .* has gone quiet, and has 1h to come back")

    def checking():
        hosts = cluster.ask("workers")["workers"]
        return [t for host in hosts for t in host["tasks"] if t["phase"] == "checking"]

    eventually(checking, "the other worker to be handed the command")
    owner.send(signal.SIGCONT)
    eventually(lambda: not checking(), "the other worker to let go")
    open_gate(cluster)
    run.finish()
    assert len(starts(cluster)) == 1


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_only_a_retry_runs_a_command_again_when_its_worker_is_gone(cluster, fault, retries):
    cluster.broker()
    first = worker(cluster, "--name", "first")
    flags = ("--detach", "--retries", retries, "--grace", "1s")
    job = cluster.rollq("run", *flags, *gated(cluster)).stdout.strip()
    (pid,) = eventually(lambda: starts(cluster), "its start")
    first.send(fault)
    worker(cluster, "--name", "second")
    # Nobody follows it, so the workers see to this by themselves.
    status = cluster.status_when(
        job, lambda status: status["status"] == "failed" or status["attempts"] == 2, "a verdict"
    )
    first.send(signal.SIGCONT)
    all_end([pid])
    open_gate(cluster)
    result = cluster.ask("wait", job, status=1 - retries)
    assert len(starts(cluster)) == result["attempts"] == 1 + retries
    if retries:
        assert result["worker"] == "second"
    else:
        assert status["ending"] == "lost"
        assert "its worker first on host" in status["error"]
    with NatsClient(cluster.port) as client:
        eventually(lambda: client.stream_sizes()["rollq_COMMANDS"][0] == 0, "an empty queue")


def test_the_submitter_gives_up_on_the_only_worker(cluster):
    cluster.broker()
    only = worker(cluster)
    run = cluster.start_rollq("run", "--grace", "1s", *gated(cluster))
    run.says("ready")
    only.send(signal.SIGKILL)
    assert "was lost, and was not back within" in run.finish(1).stderr
    worker(cluster)
    cluster.rollq("run", "--", "true")
    assert len(starts(cluster)) == 1


def test_a_wiped_broker_ends_the_command_at_both_ends(cluster):
    server = cluster.broker()
    worker(cluster)
    run = cluster.start_rollq("run", *gated(cluster))
    run.says("ready")
    server.kill()
    (cluster.folder / "store").rename(cluster.folder / "old-store")
    cluster.broker()
    assert "its store was wiped" in run.finish(1).stderr
    all_end(starts(cluster))


def test_a_reader_that_goes_away_stops_the_command(cluster):
    program = f"{BIN}/rollq run -- sh -c 'echo $$ > {cluster.folder}/starts; exec yes'"
    assert cluster.start("sh", "-c", f"{program} | head -n 1").finish().stdout == "y\n"
    all_end(starts(cluster))
