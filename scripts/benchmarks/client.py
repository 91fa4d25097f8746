"""How long a script takes to submit many commands through the Python client."""

import json
import sys

from .processes import BenchError, timed
from .report import Report, Target
from .rollq import Rollq
from .workloads import ROOT

COMMANDS = 1_000
SUBMISSION = Target("<", 5)

SCRIPT = """
import sys, rollq
with rollq.Client(sys.argv[1]) as client:
    for number in range(int(sys.argv[2])):
        client.run(["echo", number])
"""


def submit_from_script(rollq: Rollq) -> float:
    """Beside a worker that runs them as they come."""
    variables = {"PYTHONPATH": str(ROOT / "python"), "ROLLQ_BIN": str(rollq.programs)}
    with rollq.services("--exec", "always") as services:
        _, seconds = timed([sys.executable, "-c", SCRIPT, services.url, str(COMMANDS)], variables)
        listed, _ = timed([rollq.programs / "rollq", "status", "--json", "--server", services.url])
    stored = {job["command"] for job in json.loads(listed)["jobs"] if job["status"] != "failed"}
    if stored != {f"echo {number}" for number in range(COMMANDS)}:
        raise BenchError(f"the broker has {len(stored)} of the {COMMANDS} commands")
    return seconds


def measure_client(rollq: Rollq, runs: int, report: Report) -> None:
    report.section("Client", f"a Python script submits {COMMANDS:,} commands, one call each")
    with report.attempt("rollq"):
        times = [submit_from_script(rollq) for _ in range(runs)]
        seconds = report.median("the whole script", times, "s")
        report.judge("its median", seconds, "s", SUBMISSION)
