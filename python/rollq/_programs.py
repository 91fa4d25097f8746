"""Finds rollq's programs and runs them. None outlives its object, or the interpreter."""

import json
import logging
import os
import re
import shutil
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, cast

import rollq_programs

from .errors import InputError, RollqError, error_for

StrPath = str | os.PathLike[str]

LOG = logging.getLogger("rollq")
# While it is true, what new programs say is logged only at the level DEBUG.
QUIET = ContextVar("quiet", default=False)
_STOP_SECONDS = 15
_KEPT_LINES = 20
_TIME_STAMP = re.compile(r"^\d\d:\d\d:\d\d ")
# The line numbers of settings that came as a dict mean nothing to their author.
_PLACE_IN_DICT = re.compile(r"^-(:\d+)?: ")


def find_program(name: str, folder: StrPath | None) -> Path:
    """A plain `worker` on PATH may be another package's, so it counts only beside `rollq`."""
    folder = folder or os.environ.get("ROLLQ_BIN")
    if not folder and rollq_programs.BIN.is_dir():
        return rollq_programs.BIN / name
    prefixed = name if name == "rollq" else f"rollq-{name}"
    found = shutil.which(prefixed, path=folder)
    if not found and (folder or (main := shutil.which("rollq"))):
        found = shutil.which(name, path=folder or Path(str(main)).resolve().parent)
    if not found:
        raise RollqError(
            f"cannot find rollq's program `{name}` {f'in {folder}' if folder else 'on PATH'}; "
            "set ROLLQ_BIN to the folder that holds it, such as build/bin"
        )
    return Path(found).absolute()


def flags(options: Mapping[str, object]) -> list[str]:
    """None and False are left out, a list repeats its flag, and a dict gives KEY=VALUE each."""
    words: list[str] = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                words.append(flag)
            elif item is not None and item is not False:
                text = os.fspath(item) if isinstance(item, os.PathLike) else str(item)
                if not text:
                    raise InputError(f"{name} is empty; give it a value, or leave it out")
                words.append(f"{flag}={text}")
    return words


class _Remarks(threading.Thread):
    """Passes a program's standard error on to the log, and keeps its end."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._stream = stream
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        # Also set once it has ended without that.
        self.connected = threading.Event()
        self.has_ended = False
        self._is_quiet = QUIET.get()
        self.start()

    def run(self) -> None:
        with self._stream:
            for raw in self._stream:
                line = _TIME_STAMP.sub("", raw.decode(errors="replace").rstrip())
                self.lines.append(line)
                is_trouble = line.startswith(("waiting: ", "note: "))
                level = logging.WARNING if is_trouble else logging.INFO
                LOG.log(logging.DEBUG if self._is_quiet else level, "%s", line)
                if line == "worker: connected":
                    self.connected.set()
        self.has_ended = True
        self.connected.set()


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    # A forked copy of the interpreter must leave its parent's programs alone.
    if os.getpid() != owner:
        return
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for stream in (process.stdin, process.stdout):
        with suppress(OSError):
            cast(IO[bytes], stream).close()


class Process:
    def __init__(self, program: Path, words: Sequence[str]) -> None:
        try:
            self._process = subprocess.Popen(
                [program, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=rollq_programs.variables_for(program),
                # Interrupting a notebook's cell signals the kernel's whole process group.
                start_new_session=True,
            )
        except OSError as error:
            raise RollqError(f"cannot start {program}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"cannot pass an argument to {program.name}: {error}") from None
        self.name = program.name
        self.pid = self._process.pid
        self.remarks = _Remarks(cast(IO[bytes], self._process.stderr))
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)
        self.stop = weakref.finalize(self, _end, self._process, os.getpid())

    def is_running(self) -> bool:
        return self.stop.alive and self._process.poll() is None

    def write(self, data: bytes, last: bool = False) -> None:
        """If it has ended, reading shows why."""
        with suppress(BrokenPipeError):
            self._input.write(data)
            self._input.close() if last else self._input.flush()

    def read(self) -> Any:
        """Its next line, or None after the last whole one."""
        line = self._output.readline()
        return json.loads(line) if line.endswith(b"\n") else None

    def terminate(self) -> None:
        self._process.terminate()

    def wait(self) -> int:
        return self._process.wait()

    def failure(self, reason: str | None = None) -> RollqError:
        """Waits for its end. Without a reason, that is what it said last."""
        status = self.wait()
        self.remarks.join(_STOP_SECONDS)
        said = "\n" + "\n".join(self.remarks.lines)
        _, found, last_words = said.rpartition(f"\n{self.name.removeprefix('rollq-')}: ")
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        told = last_words if found else f"{self.name} ended with {ending}{said.rstrip()}"
        return error_for(status, _PLACE_IN_DICT.sub("", reason or told))

    def answer(self) -> dict[str, Any]:
        """What a command prints with --json."""
        value = self.read()
        if value is None or set(value) == {"error"}:
            raise self.failure(value and value["error"])
        return cast(dict[str, Any], value)


@contextmanager
def running(program: Path, words: Sequence[str], timeout: float | None = None) -> Iterator[Process]:
    """Past the timeout the program is stopped, and the block ends with TimeoutError."""
    process = Process(program, words)
    is_late = threading.Event()

    def give_up() -> None:
        is_late.set()
        process.terminate()

    timer = threading.Timer(timeout or 0, give_up)
    timer.daemon = True
    if timeout is not None and timeout < threading.TIMEOUT_MAX:
        timer.start()
    try:
        yield process
    except RollqError:
        if not is_late.is_set():
            raise
        why = [line for line in process.remarks.lines if line.startswith("waiting: ")][-1:]
        raise TimeoutError("; ".join([f"the job goes on after {timeout} s", *why])) from None
    finally:
        timer.cancel()
        process.stop()


def ask(
    program: Path, words: Sequence[str], given: bytes = b"", timeout: float | None = None
) -> dict[str, Any]:
    with running(program, [words[0], "--json", *words[1:]], timeout) as process:
        process.write(given, last=True)
        answer = process.answer()
        process.wait()
        return answer


class Conversation:
    """With a command that answers each line. It starts on need, and any thread may ask."""

    def __init__(self, program: Path, words: Sequence[str]) -> None:
        self._program = program
        self.words = words
        self._lock = threading.Lock()
        self._process: Process | None = None
        self._place: object = None

    def ask(self, request: object, place: object = None) -> dict[str, Any]:
        """The command starts anew if `place` is not what it was the last time."""
        line = json.dumps(request, separators=(",", ":")).encode() + b"\n"
        with self._lock:
            process = self._process_at((place, os.getpid()))
            try:
                process.write(line)
                if (answer := process.read()) is None:
                    raise process.failure()
            except BaseException:
                # Or its late answer would be taken for that of the next request.
                process.stop()
                raise
        if "error" in answer:
            raise error_for(answer["exit_status"], answer["error"])
        return cast(dict[str, Any], answer)

    def close(self) -> None:
        if self._process is not None:
            self._process.stop()

    def _process_at(self, place: object) -> Process:
        if self._process is None or place != self._place or not self._process.is_running():
            self.close()
            self._process, self._place = Process(self._program, self.words), place
        return self._process
