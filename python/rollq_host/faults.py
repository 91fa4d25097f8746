"""The ways in which an environment goes wrong, and how each is told to the user."""

import os
import select
import signal
import sys
import threading
import time
import traceback
from types import FrameType

_HOST_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"
_LONGEST_TRACEBACK = 1500
_TIME_TO_FINISH_CALL = 0.5


class FatalError(Exception):
    """Restarting the environment would not help. Its text is all that the user needs."""


class BadValueError(FatalError):
    """A value that does not fit its space. Its text starts with the field's name."""


class WorkerGone(BaseException):
    """The worker has closed its end of the socket."""


class Hung(BaseException):
    """Raised inside a call that is past its time. No `except Exception` there can swallow it."""


# What an environment may raise and still be restarted.
CRASHES = (Exception, SystemExit, Hung)


def explain(error: BaseException) -> str:
    if isinstance(error, FatalError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{sys.executable} cannot import '{error.name}'; install its package there, or add it "
            f"to env.requirements, or its file to env.files\n{users_traceback(error)}"
        )
    return users_traceback(error)


def users_traceback(error: BaseException, hidden: tuple[str, ...] = ()) -> str:
    """Without the frames of the host and of `hidden` files, and cut at the front if it is long."""
    report = traceback.TracebackException.from_exception(error)
    theirs = [f for f in report.stack if not _is_plumbing(f.filename) and f.filename not in hidden]
    report.stack = traceback.StackSummary.from_list(theirs)
    text = "".join(report.format()).rstrip()
    return text if len(text) <= _LONGEST_TRACEBACK else "..." + text[-_LONGEST_TRACEBACK:]


def _is_plumbing(file: str) -> bool:
    return file.startswith((_HOST_FOLDER, "<frozen importlib"))


class Lifeline:
    """Raises WorkerGone in a call that goes on after the worker has gone, so that close() runs."""

    def __init__(self, descriptor: int) -> None:
        self._is_heeded = True
        signal.signal(signal.SIGRTMIN + 1, self._interrupt)
        threading.Thread(target=self._watch, args=(descriptor,), daemon=True).start()

    def ignore(self) -> None:
        self._is_heeded = False

    def _watch(self, descriptor: int) -> None:
        hang_up = select.poll()
        hang_up.register(descriptor, select.POLLRDHUP)
        hang_up.poll()
        # A step that is cut short could leave a simulator in no state to be closed.
        time.sleep(_TIME_TO_FINISH_CALL)
        if self._is_heeded:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGRTMIN + 1)

    def _interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        if self._is_heeded:
            raise WorkerGone


class Watchdog:
    """Raises Hung in the main thread once it has been armed for `limit` seconds.

    It counts its own ticks, so time for which the process was frozen does not count.
    """

    def __init__(self) -> None:
        self._limit = 0.0
        self._tick = 0.0
        self._ticks = 0
        self._armed_at: int | None = None
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self, limit: float) -> None:
        self._limit = limit
        self._tick = min(limit / 8, 1)
        if limit > 0 and not self._thread.is_alive():
            signal.signal(signal.SIGRTMIN, self._interrupt)
            self._thread.start()

    def arm(self) -> None:
        self._armed_at = self._ticks

    def extend(self) -> None:
        if self._armed_at is not None:
            self.arm()

    def disarm(self) -> None:
        self._armed_at = None

    def _is_overdue(self) -> bool:
        armed_at = self._armed_at
        # The first tick may have come right after it was armed.
        return armed_at is not None and (self._ticks - armed_at - 1) * self._tick >= self._limit

    def _watch(self) -> None:
        while True:
            time.sleep(self._tick)
            self._ticks += 1
            if self._is_overdue():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGRTMIN)

    def _interrupt(self, _signal: int, _frame: FrameType | None) -> None:
        if self._is_overdue():
            self.arm()
            raise Hung(f"no answer within env.timeout, which is {self._limit:g} s")
