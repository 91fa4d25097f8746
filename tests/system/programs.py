"""Real processes whose output a test can wait for."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time

import psutil

# Only ever reached when something is wrong, so it can be generous.
PATIENCE = float(os.environ.get("ROLLQ_TEST_PATIENCE", 90))


def eventually(look, what):
    """The first true value of look(), for a state that no line of output announces."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.02
    while not (value := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        # Most looks start a program, which takes the processor from what they wait for.
        pause = min(1.3 * pause, 0.1)
    return value


class Program:
    def __init__(self, command, cwd, env):
        self.command = [str(word) for word in command]
        self.process = subprocess.Popen(
            self.command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self.pid = self.process.pid
        self.stdout = ""
        self.stderr = ""
        self._open = 2
        self._changed = threading.Condition()
        for name in ("stdout", "stderr"):
            threading.Thread(target=self._read, args=(name,), daemon=True).start()

    def _read(self, name):
        with getattr(self.process, name) as stream:
            for line in stream:
                with self._changed:
                    setattr(self, name, getattr(self, name) + line)
                    self._changed.notify_all()
        with self._changed:
            self._open -= 1
            self._changed.notify_all()

    def says(self, pattern, after=0):
        """Waits for a match on standard error, past the first `after` characters."""
        search = re.compile(pattern).search
        with self._changed:
            self._changed.wait_for(lambda: search(self.stderr, after) or not self._open, PATIENCE)
            match = search(self.stderr, after)
        assert match, f"{self.command} never said {pattern!r}:\n{self.stderr}"
        return match

    def finish(self, status=0):
        """Waits for its end, and checks its exit status unless that is None."""
        with self._changed:
            ended = self._changed.wait_for(lambda: not self._open, PATIENCE)
        assert ended, f"{self.command} did not end:\n{self.stderr}"
        self.status = self.process.wait()
        assert status in (None, self.status), (
            f"{self.command} ended with {self.status}:\n{self.stderr}\n{self.stdout}"
        )
        return self

    @property
    def json(self):
        return json.loads(self.stdout)

    def descendants(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                return psutil.Process(self.pid).children(recursive=True)
        return []

    def send(self, number, children_too=False):
        # Parents come first, so that none lives to report its child's fate.
        children = self.descendants() if children_too else []
        self.process.send_signal(number)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def kill(self):
        self.send(signal.SIGKILL, children_too=True)
        self.process.wait()
