"""A client for rollq, for scripts and notebooks. It drives the `rollq` program."""

from ._trial import report
from .client import Client, local
from .comparison import compare
from .errors import InputError, JobCancelledError, JobFailedError, RollqError, UnavailableError
from .jobs import Command, Job, Row, Study, Training
from .policy import Decision, Policy, export, load_policy
from .worker import Worker

__all__ = [
    "Client",
    "Command",
    "Decision",
    "InputError",
    "Job",
    "JobCancelledError",
    "JobFailedError",
    "Policy",
    "RollqError",
    "Row",
    "Study",
    "Training",
    "UnavailableError",
    "Worker",
    "compare",
    "export",
    "load_policy",
    "local",
    "report",
]
