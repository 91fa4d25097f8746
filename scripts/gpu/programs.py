"""Starts a program, and copies each line of its output to the log as it comes."""

import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

LINES_IN_A_FAILURE = 20


class Failure(Exception):
    """Something did not work. A missed target is no failure."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


class Program:
    """It has no time limit of its own, since it ends with its part."""

    def __init__(
        self,
        command: Sequence[object],
        folder: Path,
        variables: Mapping[str, str],
        log: Callable[[str], None],
    ) -> None:
        words = [str(word) for word in command]
        self._name = Path(words[0]).name
        self._log = log
        self._output: list[str] = []
        self._errors: list[str] = []
        try:
            self._process = subprocess.Popen(
                words,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise Failure(f"cannot start {words[0]}: {error.strerror}") from None
        log(f"[{self._process.pid}] $ {shlex.join(words)}")
        streams = ((self._process.stdout, self._output), (self._process.stderr, self._errors))
        self._readers = [
            threading.Thread(target=self._copy, args=stream, daemon=True) for stream in streams
        ]
        for reader in self._readers:
            reader.start()

    def output(self) -> str:
        """Waits for a successful end, and returns the standard output."""
        status = self._process.wait()
        for reader in self._readers:
            # A child that outlives the program may hold the pipe open.
            reader.join(1)
        if status != 0:
            last = [*self._output[-LINES_IN_A_FAILURE:], *self._errors[-LINES_IN_A_FAILURE:]]
            said = "\n".join(line[:400] for line in last)
            raise Failure(f"{self._name} ended with status {status}:\n{said}")
        return "\n".join(self._output)

    def await_text(self, text: str) -> None:
        while not any(text in line for line in self._errors + self._output):
            if self._process.poll() is not None:
                self.output()
                raise Failure(f"{self._name} ended before it said '{text}'")
            time.sleep(0.05)

    def _copy(self, stream: IO[str], lines: list[str]) -> None:
        for line in stream:
            lines.append(line.rstrip("\n"))
            self._log(f"[{self._process.pid}] {lines[-1]}")
