"""The text of each exception is the reason, as the program gave it."""

from typing import Any


class RollqError(Exception):
    """Something could not be done."""


class InputError(RollqError, ValueError):
    """An argument, a setting, a file or a job's name is wrong."""


class UnavailableError(RollqError):
    """There is no broker, or no place to run. It may be worth trying again."""


class JobFailedError(RollqError):
    """A job ended without being done. `result` is its last status."""

    def __init__(self, reason: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(reason)
        self.result = result or {}


class JobCancelledError(JobFailedError):
    """Someone cancelled the job."""


def error_for(exit_status: int, reason: str) -> RollqError:
    return {2: InputError, 3: UnavailableError}.get(exit_status, RollqError)(reason)
