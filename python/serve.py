"""serve.py [REQUIREMENT]...: serves the worker that started this process."""

import contextlib
import faulthandler
import os
import signal
import sys

OLDEST_PYTHON = (3, 10)
# The status that tells the worker not to try again.
CANNOT_RUN = 127


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        print(sys.executable, "is older than Python 3.10", file=sys.stderr)
        sys.exit(CANNOT_RUN)
    from rollq_host.faults import Lifeline, WorkerGone, explain
    from rollq_host.wire import Channel

    faulthandler.enable()
    # The worker's last word to a host that has hung, so that its report shows where.
    faulthandler.register(signal.SIGUSR2, chain=True)
    descriptor = int(os.environ["ROLLQ_HOST_FD"])
    channel = Channel(descriptor)
    try:
        if sys.argv[1:]:
            from rollq_host.requirements import interpreter_with

            Lifeline(descriptor)
            python = interpreter_with(sys.argv[1:])
            os.execv(python, [python, "-u", __file__])
        channel.keep_from_children()
        if os.environ.pop("ROLLQ_HOST_MODULES", None):
            from rollq_modules.server import serve

            serve(channel)
            raise WorkerGone
        # Only now, since they need NumPy.
        from rollq_host.generators import redirect_modules
        from rollq_host.server import Server
        from rollq_host.template import serve_as_template

        redirect_modules()
        if os.environ.pop("ROLLQ_HOST_TEMPLATE", None):
            serve_as_template(channel)
            channel = Channel(descriptor)
            channel.keep_from_children()
        Server(channel, Lifeline(descriptor)).serve()
    except WorkerGone:
        pass
    except BaseException as error:
        with contextlib.suppress(WorkerGone):
            channel.send({"error": explain(error)})
    # Threads that an environment left running must not keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main()
