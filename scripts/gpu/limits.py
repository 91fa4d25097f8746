"""Runs a function in a process of its own, and leaves nothing of it running after a time limit."""

import ctypes
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
# A process that is stuck in the GPU's driver may not die, so the wait for it has a limit too.
KILL_SECONDS = 1.5


def descendants(of: int, spared: Collection[int] = ()) -> list[int]:
    """Leaves out the processes in `spared`, with their own descendants."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            stat = Path("/proc", name, "stat").read_text(errors="replace")
            parent = int(stat.rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = [of]
    for process in found:
        found += [child for child in children.pop(process, ()) if child not in spared]
    return found[1:]


def adopt_orphans(adopts: bool) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopts), 0, 0, 0)


def kill_descendants(spared: Collection[int]) -> None:
    deadline = time.monotonic() + KILL_SECONDS
    while (left := descendants(os.getpid(), spared)) and time.monotonic() < deadline:
        for process in left:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, os.WNOHANG)
        time.sleep(0.02)


def run_limited(work: Callable[[], None], seconds: float) -> int | None:
    """Returns the exit status, or None if the time ran out. The limit includes the killing."""
    # rollq's programs start process groups of their own. This keeps their orphans in reach.
    adopt_orphans(True)
    earlier = descendants(os.getpid())

    def in_own_group() -> None:
        os.setsid()
        work()

    child = multiprocessing.get_context("fork").Process(target=in_own_group)
    child.start()
    try:
        child.join(seconds - KILL_SECONDS)
        return child.exitcode
    finally:
        if child.pid is not None and child.exitcode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join(0.1)
        kill_descendants(earlier)
        adopt_orphans(False)
