"""A worker in the background of a script or notebook."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

from ._programs import Process
from .errors import UnavailableError


class Worker:
    """It stays until `stop`, `drain`, the end of a `with` block, or that of its client."""

    def __init__(self, program: Path, words: Sequence[str], wait_limit: float) -> None:
        self._process = Process(program, words)
        self.pid = self._process.pid
        try:
            self._wait_for_broker(wait_limit)
        except BaseException:
            self.stop()
            raise

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def is_running(self) -> bool:
        return self._process.is_running()

    def log(self) -> list[str]:
        """Its last lines. The logger `rollq` gets them all."""
        return list(self._process.remarks.lines)

    def stop(self) -> None:
        """It hands its tasks back, ends its programs and exits."""
        self._process.stop()

    def drain(self) -> None:
        """Waits while it finishes its tasks and exits."""
        if self.is_running():
            os.kill(self.pid, signal.SIGUSR1)
            self._process.wait()
        self.stop()

    def _wait_for_broker(self, limit: float) -> None:
        remarks = self._process.remarks
        if not remarks.connected.wait(limit):
            raise UnavailableError(
                "\n".join([f"the worker has not reached the broker in {limit} s", *self.log()])
            )
        if remarks.has_ended:
            raise self._process.failure()
