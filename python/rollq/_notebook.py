"""Keeps a job's view up to date in a notebook, by plain HTML that needs no extension."""

import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from ._programs import QUIET
from ._views import Row, framed, paragraph
from .errors import JobFailedError, RollqError

Rows = TypeVar("Rows")

_PERIOD_SECONDS = 1.0
# All of a job's rows are read each time, so a long job's are read less often.
_PAUSE_FOR_EACH_SECOND_OF_READING = 20


def _shell() -> Any:
    """IPython's, if this interpreter runs one."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def cell_name(file: str) -> str:
    """What the notebook calls the cell that code was compiled from, or else `file`."""
    # IPython 7, which Colab has, lacks this method and puts the cell's number in `file`.
    name_of = getattr(getattr(_shell(), "compile", None), "format_code_name", None)
    name = name_of and name_of(file)
    return " ".join(name) if name else file


class LiveView(Generic[Rows]):
    """What was last read of a job, and how to draw that."""

    def __init__(
        self,
        job: str,
        read_status: Callable[[], Row],
        read_rows: Callable[[], Rows],
        draw: Callable[[Row, Rows | None], str],
    ) -> None:
        self.job = job
        self._read_status, self._read_rows, self._draw = read_status, read_rows, draw
        self._status: Row | None = None
        self._rows: Rows | None = None
        self._rows_due = 0.0

    def refresh(self) -> bool:
        """It is false if there is no status. Why is for the call that waits to say."""
        loud = QUIET.set(True)
        try:
            self._status = self._read_status()
            start = time.monotonic()
            if start >= self._rows_due or self._status["status"] not in ("queued", "running"):
                self._rows = self._read_rows()
                taken = time.monotonic() - start
                self._rows_due = start + taken * _PAUSE_FOR_EACH_SECOND_OF_READING
        except RollqError:
            pass
        finally:
            QUIET.reset(loud)
        return self._status is not None

    def html(self, note: str = "") -> str:
        body = self._draw(self._status, self._rows) if self._status else paragraph(self.job)
        return framed(body + (note and paragraph(note)))

    def bundle(self, note: str = "") -> dict[str, str]:
        status = self._status["status"] if self._status else "submitted"
        return {"text/html": self.html(note), "text/plain": f"{self.job}: {status}. {note}".strip()}


@contextmanager
def showing(view: LiveView[Any]) -> Iterator[None]:
    """Shows the job while the block waits for it, if this interpreter is a notebook's kernel."""
    if not hasattr(_shell(), "kernel"):
        yield
        return
    handle = importlib.import_module("IPython.display").display(
        view.bundle(), raw=True, display_id=True
    )
    is_over, drawing = threading.Event(), threading.Lock()

    def keep_up() -> None:
        while not is_over.is_set():
            view.refresh()
            with drawing:
                if not is_over.is_set():
                    handle.update(view.bundle(), raw=True)
            is_over.wait(_PERIOD_SECONDS)

    thread = threading.Thread(target=keep_up, daemon=True)
    thread.start()
    has_ended = False
    try:
        yield
        has_ended = True
    except JobFailedError:
        has_ended = True
        raise
    finally:
        with drawing:
            is_over.set()
        # An interrupt must not wait for the broker, so it keeps what was last read.
        if has_ended:
            thread.join()
            view.refresh()
        note = (
            f"The waiting has stopped, and not the job. client.job({view.job!r}) has wait() to "
            "watch it again, and cancel() to stop it."
        )
        handle.update(view.bundle("" if has_ended else note), raw=True)
