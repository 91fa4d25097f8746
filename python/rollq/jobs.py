"""Jobs on a broker. Each object holds only an id, so it can be dropped while its job goes on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ._notebook import LiveView, showing
from ._programs import StrPath
from ._views import study_view, training_view
from .errors import JobCancelledError, JobFailedError, RollqError

if TYPE_CHECKING:
    from .client import Client

Row = dict[str, Any]


class Job:
    def __init__(self, client: "Client", id: str, out: StrPath | None = None) -> None:
        self._client = client
        self.id = id
        # Where `fetch` puts its results. The first one sets it, unless the submission did.
        self.out = None if out is None else Path(out).absolute()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def status(self) -> Row:
        """As `rollq status JOB --json`."""
        return self._client._ask("status", self.id)

    def wait(self, timeout: float | None = None, *, check: bool = True, show: bool = True) -> Row:
        """Its last status. With `check`, raises JobFailedError unless it is done.

        It fetches the job if that has an `out`. The job goes on after a TimeoutError or a
        KeyboardInterrupt. With `show`, a notebook shows the progress of a training or a study.
        """
        with self._showing(show):
            return self._wait(timeout, check)

    def _wait(self, timeout: float | None, check: bool) -> Row:
        result = self._client._ask("wait", self.id, patient=True, timeout=timeout)
        if self.out is not None and result["status"] == "done":
            self.fetch()
        elif self.out is not None:
            # Why it failed matters more than why there is nothing to fetch.
            with suppress(RollqError):
                self.fetch()
        if check and result["status"] == "cancelled":
            raise JobCancelledError(f"{self.id} was cancelled", result)
        if check and result["status"] != "done":
            raise JobFailedError(f"{self.id} failed: {result['error']}", result)
        return result

    def cancel(self) -> Row:
        """Stops it, a training with a checkpoint, and returns its status."""
        return self._client._ask("cancel", self.id)

    def fetch(self, out: StrPath | None = None) -> Path:
        """Copies its results so far into a folder, by default runs/NAME-JOB, and returns that."""
        result = self._client._ask("fetch", self.id, out=self.out if out is None else out)
        self.out = Path(result["out"]).absolute()
        if result["status"] not in ("queued", "running"):
            self._client._unfetched.discard(self.id)
        return self.out

    def _logs(self) -> Row:
        return self._client._ask("logs", self.id)

    def _view(self) -> LiveView[Any] | None:
        return None

    def _showing(self, show: bool) -> AbstractContextManager[object]:
        view = self._view() if show else None
        return nullcontext() if view is None else showing(view)

    def _repr_html_(self) -> str | None:
        view = self._view()
        return view.html() if view is not None and view.refresh() else None


class _ReportingJob(Job):
    def rows(self) -> list[Row]:
        """Its metrics so far: a row for each update of a training, or each value of a command."""
        return cast(list[Row], self._client._ask("metrics", self.id)["rows"])

    def follow(
        self,
        callback: Callable[[Row], object],
        timeout: float | None = None,
        *,
        check: bool = True,
        show: bool = True,
    ) -> Row:
        """As `wait`, and calls `callback` in this thread with each row, from the first on."""
        with self._showing(show):
            self._client._follow(self.id, callback, timeout)
            return self._wait(None, check)


class Training(_ReportingJob):
    def evaluations(self) -> list[Row]:
        """A row for each evaluation so far."""
        return cast(list[Row], self._client._ask("metrics", self.id, evaluations=True)["rows"])

    def log(self) -> list[Row]:
        """What it has said, with `time` and `text`."""
        return cast(list[Row], self._logs()["log"])

    def _view(self) -> LiveView[Any]:
        return LiveView(
            self.id, self.status, lambda: (self.rows(), self.evaluations()), training_view
        )


class Command(_ReportingJob):
    def output(self) -> tuple[str, str]:
        """Its standard output and standard error so far."""
        logs = self._logs()
        return logs["stdout"], logs["stderr"]


class Study(Job):
    def rows(self) -> list[Row]:
        """A row for each trial so far, with a column params.NAME for each parameter.

        It fetches nothing. A row's `folder` lies within the one that `fetch` returns.
        """
        rows = cast(list[Row], self._client._ask("metrics", self.id)["rows"])
        for row in rows:
            row |= {f"params.{name}": value for name, value in row.pop("params").items()}
        return rows

    def log(self) -> list[Row]:
        """What it has said, with `time` and `text`."""
        return cast(list[Row], self._logs()["log"])

    def _view(self) -> LiveView[Any]:
        return LiveView(self.id, self.status, self.rows, study_view)
