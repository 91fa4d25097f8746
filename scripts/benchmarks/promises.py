"""How soon a wait is explained with the default lease, and whether --cpus is kept to."""

import re
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import psutil
from relay import Relay

from .fleet import crew, sleeping_job
from .processes import BenchError, Command, Program, scratch_folder, started
from .report import Report, Target
from .rollq import Rollq, broker_url

SOON = Target("<=", 10)
WITHIN_ITS_CORES = Target("<=", 1.1)


def seconds_until(job: Program, words: str, fault: Callable[[], object] = lambda: None) -> float:
    start = time.monotonic()
    fault()
    job.says(words)
    return time.monotonic() - start


def from_the_start(rollq: Rollq, words: str, setting: str) -> float:
    with rollq.services() as services, sleeping_job(rollq, services, setting) as job:
        return seconds_until(job, words)


def frozen(rollq: Rollq, which: str, words: str) -> float:
    """Freezing is the slowest fault to notice, since no connection ends."""
    with (
        rollq.services(worker=False) as services,
        crew(rollq, services.url, 2) as (worker, _),
        started(rollq.train_command("sleep", services)) as job,
    ):
        job.says("update ")
        victim = {"worker": worker, "learner": services.learner, "broker": services.broker}[which]
        try:
            return seconds_until(job, words, partial(victim.send_to_all, signal.SIGSTOP))
        finally:
            victim.send_to_all(signal.SIGCONT)


def dropped_dial(rollq: Rollq) -> float:
    with (
        rollq.services(worker=False) as services,
        closing(Relay(int(services.url.rpartition(":")[2]))) as relay,
    ):
        relay.stall()
        command = [*rollq.train_command("sleep", services)]
        command[command.index(services.url)] = relay.url
        with started(command) as job:
            return seconds_until(job, "unreachable")


def refused_login(rollq: Rollq) -> float:
    with scratch_folder() as folder:
        options: Command = ["--addr", "127.0.0.1", "--port", "-1", "--ports_file_dir", folder]
        with started([rollq.programs / "nats-server", "--auth", "right", *options]) as broker:
            url = broker_url(broker, folder).replace("://", "://wrong@")
            with started([rollq.programs / "rollq", "wait", "job", "--server", url]) as job:
                return seconds_until(job, "refused the credentials")


def slow_environment(rollq: Rollq) -> float:
    """A second a step, and a rollout that outlasts the lease."""
    settings = ["env.params.step_ms=1000", "rollout.steps=14", "rollout.lanes=1", "stop.updates=1"]
    with rollq.services() as services:
        with started(rollq.train_command("sleep", services, *settings)) as job:
            seconds = seconds_until(job, "has been running")
            job.output(limit=60)
            if re.search("lost|no progress|takes over", job.log.read_text()):
                raise job.failure("hit a time-out")
        return seconds


def measure_waits(rollq: Rollq, report: Report) -> None:
    report.section("Waits", "until the submitter's terminal gives the reason")
    at_start = partial(from_the_start, rollq)
    cases: dict[str, Callable[[], float]] = {
        "a firewall drops the dial": partial(dropped_dial, rollq),
        "credentials refused": partial(refused_login, rollq),
        "no worker of the class": partial(at_start, "no worker of", "rollout.resource_class=big"),
        "too large for a worker": partial(at_start, "too large", "rollout.cpus=1000"),
        "no learner that fits": partial(at_start, "no learner", "train.cpus=1000"),
        "a task without progress": partial(at_start, "no progress", "env.params.step_ms=60000"),
        "a second a step shows progress": partial(slow_environment, rollq),
        "a worker frozen": partial(frozen, rollq, "worker", "was lost"),
        "the learner frozen": partial(frozen, rollq, "learner", "gone quiet"),
        "the broker frozen": partial(frozen, rollq, "broker", "unreachable"),
    }
    with ThreadPoolExecutor(len(cases)) as threads:
        running = {label: threads.submit(case) for label, case in cases.items()}
        for label, case in running.items():
            with report.attempt(label):
                report.judge(label, case.result(), "s", SOON)


def processor_seconds(program: Program) -> float:
    total = 0.0
    for process in program.processes():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def cores_used(job: Program, *programs: Program) -> list[float]:
    job.says("update ")
    before, start = [processor_seconds(program) for program in programs], time.monotonic()
    time.sleep(3)
    after, seconds = [processor_seconds(program) for program in programs], time.monotonic() - start
    job.require_running()
    if after == before:
        raise BenchError("nothing ran")
    return [(late - early) / seconds for early, late in zip(before, after, strict=True)]


def measure_confinement(rollq: Rollq, report: Report) -> None:
    report.section("Cores", "used with --cpus 1, by a job that would take more")
    hungry = ["stop.steps=1e9", "rollout.lanes=8", "rollout.cpus=0.25"]
    for backend in ("fused", "torch"):
        settings = [*hungry, f"train.backend={backend}"]
        command = [*rollq.train_command("w1", None, *settings), "--cpus", "1", "--workers", "2"]
        with report.attempt(backend), started(command) as job:
            (used,) = cores_used(job, job)
            report.judge(f"a local run, {backend}", used, "cores", WITHIN_ITS_CORES)

    sampling = ["rollout.envs=8", "rollout.steps=1024", "train.epochs=1", "train.backend=torch"]
    for name, settings in {"learner": [], "worker": sampling}.items():
        with (
            report.attempt(name),
            rollq.services("--cpus", "1") as services,
            started(rollq.train_command("w1", services, *hungry, *settings)) as job,
        ):
            (used,) = cores_used(job, getattr(services, name))
            report.judge(f"a {name} that is the bottleneck", used, "cores", WITHIN_ITS_CORES)
