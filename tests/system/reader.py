"""Types a page's commands into a shell, in their order, in a scratch copy of the checkout."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from cluster import BIN, NATS_SERVER, ROOT, free_port, sets
from pages import HARMLESS, blocks, commands_to_run, parts

SHORT = sets(stop__updates=2)

# Programs that stay, and what each says once the next command can follow.
SERVICES = {
    "rollq broker --dir": "the broker is ready",
    "rollq dashboard": "the dashboard is at",
    "nats-server": "Server is ready",
    "learner": "connected",
    "worker": "connected",
    "tensorboard": "TensorBoard .* at http",
}


def substitutions(port, websocket):
    """Where what is typed differs from the page. Everything listens and dials on loopback."""
    return {
        r"(0\.0\.0\.0|127\.0\.0\.1|head\.example\.org):4222": f"127.0.0.1:{port}",
        r"0\.0\.0\.0:443": f"127.0.0.1:{websocket}",
        r"^nats-server -js -a 127\.0\.0\.1": rf"\g<0> -p {port}",
        r"^nats-server": shlex.quote(NATS_SERVER),
        r"^rollq dashboard": r"\g<0> --port 0",
        r"^tensorboard": "python3 -m tensorboard.main --host 127.0.0.1 --port 0",
        # Into the scratch folder, with the build tools that are here.
        r"^pip install": "python3 -m pip install --target site --no-compile "
        "--no-index --no-deps --no-build-isolation",
    }


class Reader:
    def __init__(self, cluster, page):
        self.cluster, self.page, self.folder = cluster, page, cluster.folder
        self.ahead = commands_to_run(page)
        self.services = []
        self._unread_python = bool(blocks(page, "python"))
        self._substitutions = substitutions(cluster.port, free_port())

        leftovers = shutil.ignore_patterns("runs", "logs", "__pycache__")
        for name in ("configs", "examples", "python", "schema"):
            shutil.copytree(ROOT / name, self.folder / name, ignore=leftovers)
        (self.folder / "build").symlink_to(BIN.parent)

        # The shell's variables are the cluster's, so that its programs see what a page exports.
        self.env = cluster.env
        del self.env["ROLLQ_LEASE"]
        self.env |= {"HOME": str(self.folder), "PWD": str(self.folder), "CUDA_VISIBLE_DEVICES": ""}
        if not any(command.startswith("export PATH=") for command in self.ahead):
            self.env["PATH"] = f"{BIN}:{self.env['PATH']}"

    @property
    def cwd(self):
        return Path(self.env["PWD"])

    def blocks(self, language):
        self._unread_python &= language != "python"
        return blocks(self.page, language)

    def reach(self, start):
        """Runs the commands before the next one that starts so."""
        assert any(command.startswith(start) for command in self.ahead), f"no `{start}` is ahead"
        while not self.ahead[0].startswith(start):
            self.type(self.ahead.pop(0))

    def take(self, start, *more):
        """Reaches that command, and returns it with more arguments."""
        self.reach(start)
        return f"{self.ahead.pop(0).removesuffix(' &')} {shlex.join(map(str, more))}".rstrip()

    def run(self, start, *more, status=0):
        return self.type(self.take(start, *more), status)

    def type(self, command, status=0):
        """Waits for its end, or if it is a service until it is ready."""
        for start, ready in SERVICES.items():
            if command.startswith(start):
                self.services.append(self.beside(command))
                self.services[-1].says(ready)
                return self.services[-1]
        state = self.folder / "variables"
        keep = f"trap {shlex.quote(f'env -0 > {shlex.quote(str(state))}')} EXIT"
        program = self._shell(f"{keep}\n{self._as_typed(command)}").finish(status)
        self.env |= dict(pair.split("=", 1) for pair in state.read_text().split("\0")[:-1])
        return program

    def beside(self, command):
        """Starts it as if in another terminal."""
        return self._shell(f"exec {self._as_typed(command.removesuffix(' &'))}")

    def stop(self, service):
        self.services.remove(service)
        service.process.terminate()
        service.finish()

    def python(self):
        """Runs the page's Python as one script."""
        return self.cluster.start(sys.executable, "-c", "\n".join(self.blocks("python"))).finish()

    def hand_out_profiles(self):
        """As the pages have the reader copy them to other machines."""
        for profile in self.folder.glob("fleet/*.toml"):
            shutil.copy(profile, self.folder)

    def run_the_rest(self):
        while self.ahead:
            self.type(self.ahead.pop(0))

    def finish(self):
        self.run_the_rest()
        assert [s.command for s in self.services if s.process.poll() is not None] == []
        assert not self._unread_python, f"nothing ran the Python of {self.page}"

    def _as_typed(self, command):
        for program in (part.split()[0] for part in parts(command)):
            assert program in HARMLESS, f"`{command}` is in neither HARMLESS nor NOT_RUN"
        if command.startswith(("learner", "worker")):
            assert "--profile" in command or "ROLLQ_SERVER" in self.env, "it would dial port 4222"
        if command.startswith("rollq broker --dir"):
            assert "--listen" in command, "it would listen on port 4222"
        for pattern, replacement in self._substitutions.items():
            command = re.sub(pattern, replacement, command)
        for host, port in re.findall(r"([\w.-]+):(\d+)\b", command):
            assert host == "127.0.0.1" and port != "4222", f"{host}:{port} needs a substitution"
        return command

    def _shell(self, script):
        """With -a, a variable that one command sets reaches the next."""
        return self.cluster.start(
            "env", "-C", self.cwd, "bash", "-a", "-o", "pipefail", "-c", script
        )


def follows(page):
    """Makes a test of a function of a Reader. The commands that it leaves are run after it."""

    def make_test(walkthrough):
        def test(cluster):
            reader = Reader(cluster, page)
            walkthrough(reader)
            reader.finish()

        return test

    return make_test
