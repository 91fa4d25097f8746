"""Runs and times the programs under test. None outlives the block that started it."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

Command = Sequence[str | Path]

STOP_SECONDS = 5
SAY_SECONDS = 60
LOG_LINES = 15


class BenchError(Exception):
    """A figure could not be measured."""


@dataclass(frozen=True)
class Program:
    command: Command
    process: subprocess.Popen[str]
    log: Path

    def failure(self, what: str) -> BenchError:
        last_lines = self.log.read_text(errors="replace").splitlines()[-LOG_LINES:]
        return BenchError("\n".join([f"{shlex.join(map(str, self.command))} {what}", *last_lines]))

    def require_running(self) -> None:
        if self.process.poll() is not None:
            raise self.failure(f"ended early with status {self.process.returncode}")

    def output(self, limit: float) -> str:
        """Waits for a successful end, for at most `limit` seconds."""
        try:
            output, _ = self.process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not end within {limit:.0f} s") from None
        if self.process.returncode != 0:
            raise self.failure(f"ended with status {self.process.returncode}")
        return output

    def says(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + SAY_SECONDS
        while not (match := re.search(pattern, self.log.read_text(errors="replace"))):
            self.require_running()
            if time.monotonic() > deadline:
                raise self.failure(f"never said '{pattern}'")
            time.sleep(0.05)
        return match

    def processes(self) -> list[psutil.Process]:
        """It and all that it started."""
        self.require_running()
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def send_to_all(self, number: int) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def resident_bytes(self) -> int:
        total = 0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench") as folder:
        yield Path(folder)


@contextmanager
def started(command: Command, environment: Mapping[str, str] | None = None) -> Iterator[Program]:
    """Runs `command` in a new folder, and ends it and its process group after the block."""
    # A broker that the user has configured must get no benchmark jobs.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ROLLQ_")}
    # Hosted environments get the Python that runs this, which has their packages.
    inherited["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with scratch_folder() as folder, (folder / "log").open("w") as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=inherited | dict(environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                process_group=0,
            )
        except OSError as error:
            raise BenchError(f"cannot start {command[0]}: {error.strerror}") from None
        with process:
            try:
                yield Program(command, process, folder / "log")
            finally:
                process.terminate()
                try:
                    process.wait(STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)


def timed(
    command: Command, environment: Mapping[str, str] | None = None, limit: float = 600
) -> tuple[str, float]:
    """The standard output of `command`, and the seconds from its start to its end."""
    start = time.perf_counter()
    with started(command, environment) as program:
        return program.output(limit), time.perf_counter() - start
