"""`rollq run` gives what the same command gives in a shell."""

import hashlib
import json
import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aftermath import content, leftovers
from cluster import BIN
from commands import PYTHON, gated, open_gate, script, shell, starts, worker
from nats_client import NatsClient
from programs import PATIENCE, eventually


def own_lines(program):
    """Its standard error without what rollq said."""
    return [line for line in program.stderr.splitlines() if not re.match(r"\d\d:\d\d:\d\d ", line)]


def test_a_local_run_passes_on_both_streams_and_the_status(cluster):
    run = cluster.rollq("run", *shell("echo out; echo err > /dev/stderr; cat; exit 7"), status=7)
    assert run.stdout == "out\n"
    assert own_lines(run) == ["err"]
    assert not (cluster.folder / "runs").exists()
    assert not leftovers(cluster)


def test_arguments_and_variables_arrive_as_typed(cluster):
    words = ["", "a b", "$HOME; `id` *", '{"a":{"b":1}}', "--json", "--", "[x,y]", "é\n", "%s"]
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    flags = ("--env", "A=x=y $z", "--env", "B=[1,2]", "--env", "LOGS={dir}/logs", "--env", "C=")
    run = cluster.rollq("run", *flags, "--", *PYTHON, show, *words, "--to={dir}")
    arguments, variables = run.json
    assert arguments == [*words, f"--to={variables['ROLLQ_DIR']}"]
    assert [variables[name] for name in "ABC"] == ["x=y $z", "[1,2]", ""]
    assert variables["LOGS"] == variables["ROLLQ_DIR"] + "/logs"
    assert (variables["CUDA_VISIBLE_DEVICES"], variables["OMP_NUM_THREADS"]) == ("", "1")
    assert not {"ROLLQ_SERVER", "ROLLQ_PROFILE"} & variables.keys()


def test_files_travel_to_a_worker_that_cannot_see_them_and_come_back(cluster):
    cluster.broker()
    job = """#!/bin/sh
        stat -c '%a %n' "$0" data/a.json data/deep/*
        cp -r data "$1"; echo changed > data/a.json
        mkdir "$1/none" "$1/_rollq"; echo own > "$1/_rollq/result.json"
        ln -s /etc/passwd "$1/link"; mkfifo "$1/pipe"
    """
    script(cluster, "bin/sim", job, 0o750)
    script(cluster, "data/a.json", "{}", 0o640)
    script(cluster, "data/deep/empty", "", 0o444)
    script(cluster, "data/deep/large", "0123456" * 200_000, 0o600)
    sent = content(cluster.folder / "data")
    command = ("--file", "data", "--", "bin/sim", "{dir}")
    jobs = [cluster.rollq("run", "--detach", *command).stdout.strip() for _ in range(2)]
    for name in ("bin", "data"):
        (cluster.folder / name).rename(cluster.folder / f"gone-{name}")
    # They wait on the broker's disk.
    cluster.programs[0].kill()
    cluster.broker()
    worker(cluster)

    for job in jobs:
        assert cluster.ask("wait", job)["status"] == "done"
        logs = cluster.rollq("logs", job)
        assert logs.stdout.splitlines() == [
            "750 bin/sim",
            "640 data/a.json",
            "444 data/deep/empty",
            "600 data/deep/large",
        ]
        assert "link did not come back" in logs.stderr
        assert "pipe did not come back" in logs.stderr
        out = cluster.folder / cluster.ask("fetch", job)["out"]
        assert content(out / "data") == sent
        assert {path.name for path in out.iterdir()} == {"_rollq", "data", "none"}
        assert (out / "_rollq/_rollq/result.json").read_text() == "own\n"
        assert (out / "_rollq/stdout.txt").read_text() == logs.stdout
        assert cluster.ask("fetch", job)["out"] == str(out.relative_to(cluster.folder))

    assert cluster.ask("clean")["removed"] == jobs
    with NatsClient(cluster.port) as client:
        eventually(
            lambda: not any(size for size, _ in client.stream_sizes().values()), "an empty broker"
        )


def test_a_worker_fetches_a_file_once_while_its_cache_has_room(cluster):
    cluster.broker()
    worker(cluster, "--cache-limit", "1500k")
    for name in "ab":
        script(cluster, name, name * 1_000_000)

    def cached_after(name):
        cluster.rollq("run", "--file", name, "--", "true")
        files = (cluster.folder / "tmp").glob("*/cache/*")
        large = [path for path in files if path.stat().st_size > 1000]
        return {path.name: path.stat().st_mtime_ns for path in large}

    first = cached_after("a")
    assert list(first) == [hashlib.sha256(b"a" * 1_000_000).hexdigest()]
    assert cached_after("a") == first
    assert list(cached_after("b")) == [hashlib.sha256(b"b" * 1_000_000).hexdigest()]


def test_output_that_cannot_be_written_is_an_error_and_a_slow_reader_is_not(cluster):
    full = cluster.start("sh", "-c", f"{BIN}/rollq run -- echo hi > /dev/full")
    assert "No space left" in full.finish(1).stderr

    outlet, inlet = os.pipe()
    os.set_blocking(inlet, False)
    command = [BIN / "rollq", "run", "--", "head", "-c", "1000000", "/dev/zero"]
    with subprocess.Popen(command, stdout=inlet, env=cluster.env, cwd=cluster.folder) as run:
        eventually(lambda: not select.select([], [inlet], [], 0)[1], "a full pipe")
        os.close(inlet)
        with open(outlet, "rb") as pipe:
            assert len(pipe.read()) == 1_000_000
    assert run.returncode == 0


def test_watching_a_queued_command_does_not_queue_it_again(cluster):
    cluster.broker()
    job = cluster.rollq("run", "--detach", "--", "true").stdout.strip()
    cluster.rollq("wait", job, "--wait-limit", "0.1", status=3)
    with NatsClient(cluster.port) as client:
        assert client.stream_sizes()["rollq_COMMANDS"][0] == 1
        cluster.rollq("cancel", job)
        eventually(lambda: client.stream_sizes()["rollq_COMMANDS"][0] == 0, "an empty queue")


def test_a_long_command_does_not_keep_a_small_one_from_the_room_beside_it(cluster):
    cluster.broker()
    worker(cluster, cpus=3)
    cluster.start_rollq("run", "--cpus", 2, "--priority", 1, *gated(cluster)).says("ready")
    cluster.rollq("run", "--", "true")


def test_a_slow_fetch_says_so(cluster):
    cluster.broker()
    worker(cluster, "--server", cluster.relay(megabits=20).url)
    script(cluster, "large", "x" * 20_000_000)
    run = cluster.start_rollq("run", "--file", "large", *gated(cluster))
    run.says("working: worker .* has been fetching its files for")
    run.send(signal.SIGINT)
    run.finish(130)
    assert not starts(cluster)


def test_a_folder_of_the_workers_can_be_named(cluster):
    script(cluster, "there/sim", "#!/bin/sh\npwd")
    run = cluster.rollq("run", "--chdir", cluster.folder / "there", "--", "./sim")
    assert run.stdout == f"{cluster.folder}/there\n"


@pytest.mark.long
def test_a_flood_on_both_streams_arrives_whole_through_a_small_worker(cluster):
    cluster.broker()
    small = worker(cluster)
    size = 100_000_000
    flood = f"seq 99999999 | head -c {size}"
    paths = [cluster.folder / name for name in ("out", "err")]
    with paths[0].open("wb") as out, paths[1].open("wb") as err:
        command = [BIN / "rollq", "run", *shell(f"{flood} >&2 & {flood}; wait")]
        options = {"env": cluster.env, "cwd": cluster.folder, "timeout": 3 * PATIENCE}
        subprocess.run(command, stdout=out, stderr=err, check=True, **options)
    expected = subprocess.run(flood, shell=True, capture_output=True, check=True).stdout
    arrived = [path.read_bytes()[-size:] == expected for path in paths]
    assert arrived == [True, True]
    assert paths[0].stat().st_size == size
    if "asan" not in Path(f"/proc/{small.pid}/maps").read_text():
        supervisors = [p.pid for p in small.descendants() if p.name() == "rollq-supervise"]
        states = [Path(f"/proc/{pid}/status").read_text() for pid in (small.pid, *supervisors)]
        assert sum(int(text.split("VmHWM:")[1].split()[0]) for text in states) < 64 * 1024


def test_logs_follow_a_detached_command_as_it_runs(cluster):
    cluster.broker()
    worker(cluster, "--name", "only")
    job = cluster.rollq(
        "run", "--detach", *gated(cluster, after="echo late; exit 3")
    ).stdout.strip()
    logs = cluster.start_rollq("logs", "-f", job)
    logs.says("ready")
    assert cluster.ask("status")["jobs"][0]["status"] == "running"
    cluster.rollq("clean", job, status=2)
    open_gate(cluster)
    assert logs.finish().stdout == "late\n"
    ended = cluster.ask("wait", "sh", status=3)
    assert (ended["status"], ended["exit_status"], ended["worker"]) == ("failed", 3, "only")


@pytest.mark.parametrize(("share", "admitted"), [(0.5, 16), (0.15, 48)])
def test_eight_gpus_admit_as_many_as_fit_on_each(cluster, share, admitted):
    cluster.broker()
    devices = [f"GPU-{number}abc" for number in range(8)]
    worker(cluster, "--class", "gpu", env={"CUDA_VISIBLE_DEVICES": ",".join(devices)})
    note = f"echo $CUDA_VISIBLE_DEVICES $ROLLQ_GPU_SHARE >> {cluster.folder}/given; exec sleep 600"
    submit = [
        cluster.start_rollq("run", "--detach", "--gpus", share, *shell(note))
        for _ in range(admitted)
    ]
    job, *_ = [program.finish().stdout.strip() for program in submit]
    given = cluster.folder / "given"
    eventually(lambda: given.exists() and given.read_text().count("\n") == admitted, "all to start")
    expected = [f"{device} {share}" for device in devices for _ in range(admitted // 8)]
    assert sorted(given.read_text().splitlines()) == expected
    assert cluster.ask("status", job)["device"] in devices

    extra = cluster.start_rollq("run", "--json", "--gpus", share, "--", "true")
    extra.says("waiting: it fits on 1 worker, busy with")
    freed = cluster.ask("cancel", job)
    assert (extra.finish().json["device"], freed["status"]) == (freed["device"], "cancelled")


@pytest.mark.alone
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_commands_get_cores_of_their_own(cluster):
    cluster.broker()
    cluster.start(BIN / "worker", "--exec", "always").says("connected")
    for run in [cluster.start_rollq("run", *gated(cluster)) for _ in range(2)]:
        run.says("ready")
    first, second = (psutil.Process(pid).cpu_affinity() for pid in starts(cluster))
    assert len(first) == len(second) == 1
    assert first != second


def test_what_is_missing_is_named_with_host_folder_and_path(cluster):
    cluster.broker()
    worker(cluster)
    script(cluster, "no-interpreter", "#!/no/such/python\n")
    script(cluster, "windows", "#!/bin/sh\r\n")
    script(cluster, "plain", "#!/bin/sh\n", 0o644)
    script(cluster, "foreign", "\x7fELF" + "\0" * 100)
    script(cluster, "part.c", "int part(void) { return 0; }")
    script(cluster, "main.c", "int part(void); int main(void) { return part(); }")
    build = "cc -shared -o libpart.so part.c && cc -o no-library main.c -L. -lpart"
    subprocess.run(build, shell=True, cwd=cluster.folder, check=True)
    for program, status, cause in [
        ("plain", 127, "write ./plain"),
        ("/no/such/sim", 127, "there is no /no/such/sim"),
        ("./no-interpreter", 127, "interpreter is missing there (#!/no/such/python)"),
        ("./windows", 127, "Windows"),
        ("./plain", 126, "chmod +x"),
        ("./foreign", 126, "not a program for that kind of machine"),
        ("./no-library", 127, "libpart.so"),
    ]:
        error = cluster.rollq("run", "--json", "--", program, status=status).json["error"]
        assert error.startswith(f"on host {os.uname().nodename}, in {cluster.folder}/tmp/"), error
        assert f"/files, {program} " in error
        assert cause in error
    assert "add --file part.c" in cluster.rollq("run", "--", "cat", "part.c", status=1).stderr


def test_bad_input_is_refused_before_anything_starts(cluster):
    script(cluster, "full/old", "")
    for arguments, cause in [
        ((), "name a program after --"),
        (("--", "./absent"), "cannot ship absent: No such file"),
        (("--", "./full"), "is a folder"),
        (("--gpus", "2", "--", "true"), "at most one GPU"),
        (("./sim",), "name a program after --"),
        (("--file", "/etc/passwd", "--", "true"), "give its relative path"),
        (("--env", "A", "--", "true"), "NAME=VALUE"),
        (("--env", "CUDA_VISIBLE_DEVICES=3", "--", "true"), "the worker sets"),
        (("--class", "a.b", "--", "true"), "a class is"),
        (("--gpus", "nan", "--", "true"), "--gpus"),
        (("--memory", "lots", "--", "true"), "--memory: 'lots' is not a size"),
        (("--pattern", "(", "--", "true"), "the pattern '('"),
        (("--chdir", "here", "--", "true"), "whole path"),
        (("--out", "full", "--", "true"), "not an empty folder"),
        (("--detach", "--", "true"), "needs a broker"),
        (("--", "echo", *["x" * 100_000] * 2), "over 128 KiB"),
    ]:
        assert cause in cluster.rollq("run", *arguments, status=2).stderr
    assert not leftovers(cluster)


def test_a_command_that_cannot_be_placed_says_why_and_never_runs(cluster):
    cluster.broker()
    cluster.worker()
    limit = ("run", "--wait-limit", "0.1")
    assert "lacks the capability exec" in cluster.rollq(*limit, *gated(cluster), status=3).stderr
    assert (
        "no worker of class gpu" in cluster.rollq(*limit, "--gpus", 1, "--", "x", status=3).stderr
    )
    assert "too large" in cluster.rollq(*limit, "--cpus", 2, "--", "x", status=3).stderr
    worker(cluster)
    cluster.rollq("run", "--", "true")
    assert not starts(cluster)


WRITERS = """
import json, os, sys, time
import numpy as np
from tensorboard.summary import Writer
from tensorboard.util.tensor_util import make_tensor_proto
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboardX import SummaryWriter

folder = os.environ["ROLLQ_DIR"]
simple = SummaryWriter(folder)
simple.add_scalar("simple", 0.25, 1)
simple.add_histogram("spread", np.arange(9), 1)
simple.add_text("words", "text", 1)
simple.close()
print("it 5 printed=-2.5", file=sys.stderr)
with open(os.environ["ROLLQ_METRICS"], "a") as lines:
    print(json.dumps({"step": 4, "line": 3, "bad": float("nan")}), file=lines)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.02)

for name, value in [("train", 1.5), ("validation", 2.5)]:
    tensors = Writer(f"{folder}/late/{name}")
    tensors.add_scalar("loss", value, 300)
    tensors.close()
typed = EventFileWriter("types")
for kind in ("float64", "int32", "int64"):
    value = summary_pb2.Summary.Value(tag=kind, tensor=make_tensor_proto(np.array(-3, kind)))
    typed.add_event(event_pb2.Event(step=2, summary=summary_pb2.Summary(value=[value])))
value = summary_pb2.Summary.Value(tag="cut", simple_value=1)
typed.add_event(event_pb2.Event(step=2, summary=summary_pb2.Summary(value=[value])))
typed.close()
(written,) = os.scandir("types")
os.truncate(written.path, written.stat().st_size - 3)
os.rename("types", f"{folder}/typed")
"""


def test_metrics_come_live_in_all_three_ways(cluster):
    script(cluster, "write.py", WRITERS)
    pattern = ("--pattern", r"it (?P<step>\d+) printed=(?P<printed>\S+)")
    program = (sys.executable, "write.py", cluster.folder / "go")
    run = cluster.start_rollq(
        "run", "--json", "--out", "out", "--file", "write.py", *pattern, "--", *program
    )
    path = cluster.folder / "out/_rollq/metrics.jsonl"

    def values():
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return {row["name"]: (row["step"], row["value"]) for row in map(json.loads, lines)}

    early = {"simple": (1, 0.25), "printed": (5, -2.5), "line": (4, 3), "bad": (4, None)}
    eventually(lambda: values() == early, "the metrics of a running program")
    open_gate(cluster)
    assert run.finish().json["metrics"]["late/validation/loss"] == 2.5
    late = {"loss": (300, 1.5), "late/train/loss": (300, 1.5), "late/validation/loss": (300, 2.5)}
    kinds = ("float64", "int32", "int64")
    typed = {folder + kind: (2, -3) for kind in kinds for folder in ("", "typed/")}
    assert values() == early | late | typed
    assert "several folders have the tag loss" in run.stderr
