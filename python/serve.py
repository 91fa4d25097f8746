"""serve.py [REQUIREMENT]...: serves the worker that started this process."""

import contextlib
import faulthandler
import os
import signal
import sys

from rollq_host.faults import WorkerGone, explain
from rollq_host.wire import Channel


def main() -> None:
    faulthandler.enable()
    # The worker's last word to a host that has hung, so that its report shows where.
    faulthandler.register(signal.SIGUSR2, chain=True)
    channel = Channel(int(os.environ["ROLLQ_HOST_FD"]))
    try:
        if sys.argv[1:]:
            from rollq_host.requirements import interpreter_with

            python = interpreter_with(sys.argv[1:])
            os.execv(python, [python, "-u", __file__])
        channel.keep_from_children()
        # Only now, since it needs NumPy.
        from rollq_host.server import Server

        Server(channel).serve()
    except WorkerGone:
        pass
    except BaseException as error:
        with contextlib.suppress(WorkerGone):
            channel.send({"error": explain(error)})
    # Threads that an environment left running must not keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main()
