"""Runs parts one after another, so that whatever happens to one, the next gets its time."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from .host import Host
from .limits import run_limited
from .plan import Part
from .results import Results

# The limits suit 16 cores, and --cpu must also pass on two that are busy.
PATIENCE_ON_A_CPU = 10


def run_part(part: Part, host: Host, limit: float) -> None:
    def work() -> None:
        with host.attempt("the part"):
            host.install_python()
            part.run(host)

    status = run_limited(work, limit)
    if status is None:
        host.results.fail("the time limit", f"it was killed after {limit:.0f} s; see the log")
    elif status != 0:
        host.results.fail("the part", f"its process ended with status {status}")


def run_parts(parts: Sequence[Part], on_gpu: bool, python: str, results: Results) -> int:
    """Returns the exit status. It takes no longer than the sum of the parts' limits."""
    started = time.monotonic()
    unused = 0.0
    for part in parts:
        own = part.seconds * (1 if on_gpu else PATIENCE_ON_A_CPU)
        # A slow part may use what earlier ones left, but a hang must not take all of that.
        limit = own + min(max(unused, 0), own)
        began = time.monotonic()
        results.say(f"[{began - started:3.0f} s] {part.name}, for at most {limit:.0f} s")
        results.begin(part.name, limit)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            run_part(part, Host(on_gpu, python, Path(folder), results), limit)
        seconds = time.monotonic() - began
        results.end(seconds)
        unused += own - seconds
    return results.finish(time.monotonic() - started)
