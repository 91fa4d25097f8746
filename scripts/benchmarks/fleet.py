"""Whether more workers help, and whether a bad one hurts. On Sleep-v0, with the default lease."""

import json
import re
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

from relay import Relay

from .processes import BenchError, Program, scratch_folder, started
from .report import Report, Target
from .rollq import Rollq, Services

MANY = 16
ROUND_TRIP = 0.1
SETTLE_SECONDS = 10
WINDOW_SECONDS = 5
# With a lag of 1, batches may arrive in pairs.
UPDATES_IN_ROUND = 2


def update_rows(job: Program) -> list[dict[str, float]]:
    job.require_running()
    metrics = job.log.parent / "run/metrics.jsonl"
    text = metrics.read_text() if metrics.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def rate_from_now(job: Program, window: float = WINDOW_SECONDS) -> float:
    """Steps a second, from the third update after now, over whole rounds that fill the window."""
    start = time.time()
    while time.time() - start < 120:
        rows = [row for row in update_rows(job) if row["time"] > start][UPDATES_IN_ROUND:]
        rounds = rows[::UPDATES_IN_ROUND]
        if rounds and (seconds := rounds[-1]["time"] - rounds[0]["time"]) >= window:
            return (rounds[-1]["steps"] - rounds[0]["steps"]) / seconds
        time.sleep(0.25)
    raise job.failure("made too few updates to be timed")


@contextmanager
def crew(rollq: Rollq, url: str, count: int) -> Iterator[list[Program]]:
    with ExitStack() as stack:
        command = rollq.worker_command(url)
        workers = [stack.enter_context(started(command)) for _ in range(count)]
        for worker in workers:
            worker.says("connected")
        yield workers


@contextmanager
def far_link(services: Services, megabits: float = 0) -> Iterator[str]:
    with closing(Relay(int(services.url.rpartition(":")[2]), ROUND_TRIP, megabits)) as relay:
        yield relay.url


@contextmanager
def sleeping_job(rollq: Rollq, services: Services, *settings: str) -> Iterator[Program]:
    with started(rollq.train_command("sleep", services, *settings)) as job:
        yield job
        # Unlike SIGTERM, this cancels the job, which would otherwise keep the workers busy.
        job.process.send_signal(signal.SIGINT)
        job.process.wait(30)


def measure_scale(rollq: Rollq, report: Report) -> None:
    def rate(url: str, workers: int, *settings: str) -> float:
        with crew(rollq, url, workers), sleeping_job(rollq, services, *settings) as job:
            return rate_from_now(job)

    with report.attempt("scale"), rollq.services(worker=False) as services:
        one, many = rate(services.url, 1), rate(services.url, MANY)
        report.figure("1 worker", one, "steps/s")
        report.judge(f"{MANY} workers", many / one, "times", Target(">=", 14))

        with far_link(services) as url:
            with crew(rollq, url, MANY), sleeping_job(rollq, services) as job:
                report.figure("100 ms away, the same settings", rate_from_now(job), "steps/s")
                advice = job.says("advice: a task travels.*").group()
            settings = re.findall(r"--set (\S+)", advice)
            near, far = rate(services.url, MANY, *settings), rate(url, MANY, *settings)
        report.figure("on loopback, as advised", near, "steps/s", " ".join(settings))
        report.judge("100 ms away, as advised", 100 * far / near, "%", Target(">=", 85))


@contextmanager
def slow_worker(rollq: Rollq, services: Services) -> Iterator[None]:
    """It runs for a tenth of the time: a 5 ms step of its environments takes 50."""
    done = threading.Event()

    def stutter(worker: Program) -> None:
        while not done.wait(0.002):
            worker.process.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
            worker.process.send_signal(signal.SIGCONT)

    with crew(rollq, services.url, 1) as (worker,):
        thread = threading.Thread(target=stutter, args=(worker,))
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@contextmanager
def far_worker(rollq: Rollq, services: Services) -> Iterator[None]:
    with far_link(services, megabits=10) as url, crew(rollq, url, 1):
        yield


def broken_installation(programs: Path, folder: Path) -> Path:
    """A worker there claims to have LibTorch, and fails each task that needs it."""
    for part in ("bin", "lib"):
        (folder / part).mkdir()
    shutil.copy(programs / "worker", folder / "bin")
    (folder / "lib/librollq_torch.so").write_text("cut short")
    return folder / "bin"


@contextmanager
def failing_worker(rollq: Rollq, services: Services) -> Iterator[None]:
    with scratch_folder() as folder:
        broken = Rollq(broken_installation(rollq.programs, folder))
        with crew(broken, services.url, 1):
            yield


Extra = Callable[[Rollq, Services], AbstractContextManager[None]]
EXTRAS: list[tuple[str, Extra, str, list[str]]] = [
    ("10 times slower", slow_worker, "is late", []),
    ("100 ms and 10 Mbit/s away", far_worker, "is late", []),
    ("fails every task", failing_worker, "is set aside", ["train.backend=torch"]),
]


def measure_extra_workers(rollq: Rollq, report: Report) -> None:
    for label, extra, verdict, settings in EXTRAS:
        with (
            report.attempt(label),
            rollq.services(worker=False) as services,
            crew(rollq, services.url, 4),
            sleeping_job(rollq, services, "rollout.lanes=4", *settings) as job,
        ):
            before = rate_from_now(job)
            with extra(rollq, services):
                time.sleep(SETTLE_SECONDS)
                after = rate_from_now(job)
            report.judge(f"a fifth worker, {label}", 100 * after / before, "%", Target(">=", 95))
            if verdict not in job.log.read_text():
                raise BenchError(f"the job never said that the extra worker {verdict}")


def measure_fleet(rollq: Rollq, report: Report) -> None:
    report.section("Fleet", "Sleep-v0, 50 ms a rollout")
    measure_scale(rollq, report)
    measure_extra_workers(rollq, report)
