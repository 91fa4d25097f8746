"""Imports an environment's packages once, and forks a host whenever the worker needs one."""

import contextlib
import fcntl
import os
import select
import signal
import socket
from collections.abc import Iterator

from .faults import WorkerGone
from .packages import import_packages_of
from .wire import Channel

# As lib/hosted/host_main.h has them.
_HOST, _LIFELINE, _OUTPUT, _INDEX = 3, 4, 5, 6
_LONGEST_ORDER = 1 << 16


def serve_as_template(channel: Channel) -> None:
    """Returns only in a new host, which has its own socket under the same number."""
    env = channel.receive()["env"]
    before = _open_files()
    with _ending_on_hang_up():
        import_packages_of(env)
    # A copy would lack the threads, and share the files with all the others.
    is_safe = len(os.listdir("/proc/self/task")) == 1 and _open_files() <= before
    channel.send({} if is_safe else {"fault": "it cannot be forked"})
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    guard_program = f"/proc/{os.getppid()}/exe"
    while True:
        try:
            order, descriptors, _, _ = socket.recv_fds(channel.socket, _LONGEST_ORDER, 2)
        except ConnectionError:
            break
        if not order:
            break
        if os.fork() == 0:
            start, *guard = os.fsdecode(order).split("\0")
            channel.socket.detach()
            return _fork_host(start, guard_program, guard, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with contextlib.suppress(WorkerGone):
            channel.send({})
    # Its own guard would end the hosts that are still closing their environments.
    with contextlib.suppress(ChildProcessError):
        os.wait()
    raise WorkerGone


@contextlib.contextmanager
def _ending_on_hang_up() -> Iterator[None]:
    """SIGIO ends the process if the worker gives up. A thread to watch for that could not fork."""
    flags = fcntl.fcntl(_HOST, fcntl.F_GETFL)
    fcntl.fcntl(_HOST, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_HOST, fcntl.F_SETFL, flags | os.O_ASYNC)
    if select.select([_HOST], [], [], 0)[0]:
        raise WorkerGone
    yield
    fcntl.fcntl(_HOST, fcntl.F_SETFL, flags)


def _open_files() -> set[str]:
    folder = "/proc/self/fd"
    links = (f"{folder}/{name}" for name in os.listdir(folder))
    return {os.readlink(link) for link in links if os.path.islink(link)} - {"/dev/urandom"}


def _fork_host(start: str, program: str, guard: list[str], descriptors: list[int]) -> None:
    """This process becomes the guard of the host, in which the call returns."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    (printed, output), (told, index) = os.pipe(), os.pipe()
    if host := os.fork():
        places = {_LIFELINE: descriptors[1], _OUTPUT: printed, _INDEX: index}
        moved = {to: fcntl.fcntl(one, fcntl.F_DUPFD, _INDEX + 1) for to, one in places.items()}
        for to, one in moved.items():
            os.dup2(one, to)
        os.close(_HOST)
        os.closerange(_INDEX + 1, max(*moved.values(), *descriptors) + 1)
        os.execv(program, [*guard, str(host)])
    os.setpgid(0, 0)
    os.dup2(descriptors[0], _HOST)
    for stream in (1, 2):
        os.dup2(output, stream)
    for descriptor in (*descriptors, printed, output, index):
        os.close(descriptor)
    # By then the guard is ready to adopt whatever the environment starts.
    os.environ["ROLLQ_HOST_INDEX"] = os.read(told, 16).decode()
    os.close(told)
    os.chdir(start)
