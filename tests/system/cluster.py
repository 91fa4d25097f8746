"""rollq's programs and a real nats-server, run as a user runs them, in one test's folder."""

import contextlib
import itertools
import json
import os
import re
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from programs import Program, eventually
from relay import Relay

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ROLLQ_BIN", ROOT / "build/bin")).resolve()
NATS_SERVER = os.environ.get("ROLLQ_NATS_SERVER") or str(ROOT / ".deps/nats/nats-server")
LEASE = "1.5s"
HAS_TORCH = (BIN.parent / "lib/librollq_torch.so").exists()
needs_torch = pytest.mark.skipif(not HAS_TORCH, reason="needs LibTorch")


def server_version():
    """As a tuple of numbers."""
    said = subprocess.check_output([NATS_SERVER, "--version"], text=True)
    return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", said).groups()))


needs_current_server = pytest.mark.skipif(
    server_version() < (2, 14, 3), reason="an old server may neither cluster nor leave loopback"
)


CARTPOLE = """
algorithm = "ppo"
[env]
id = "CartPole-v1"
[rollout]
envs = 8
steps = 32
lanes = 4
[train]
epochs = 2
[stop]
updates = 20
"""

# A rollout takes 20 ms and almost no processor time.
SLEEP = """
algorithm = "ppo"
[env]
id = "Sleep-v0"
params = { step_ms = 2 }
[rollout]
envs = 4
steps = 10
lanes = 4
[train]
epochs = 1
[stop]
updates = 40
"""


def ports_in_turn():
    """Below those that the system gives to outgoing connections. A test may listen on one long
    after it took it, so no two of pytest's processes have any in common."""
    own = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(range(10_000 + own, 30_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))))
    # Another run of the tests may be on this machine.
    secrets.SystemRandom().shuffle(ports)
    return itertools.cycle(ports)


PORTS = ports_in_turn()


def free_port():
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", next(PORTS)))
            return probe.getsockname()[1]


def sets(**settings):
    """sets(stop__updates=5) is ["--set", "stop.updates=5"]."""
    pairs = (f"{key.replace('__', '.')}={value}" for key, value in settings.items())
    return [word for pair in pairs for word in ("--set", pair)]


def rows(folder, name="metrics.jsonl"):
    return [json.loads(line) for line in (Path(folder) / name).read_text().splitlines()]


class Cluster:
    """Until `use_broker` or `broker` is called no broker is configured, so `train` runs locally."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.programs = []
        self.relays = []
        self.env = {key: value for key, value in os.environ.items() if "ROLLQ_" not in key}
        self.env |= {
            "ROLLQ_LEASE": LEASE,
            "ROLLQ_NATS_SERVER": NATS_SERVER,
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            # Its python3 has the packages of hosted environments.
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TMPDIR": str(self.folder / "tmp"),
        }
        (self.folder / "tmp").mkdir(parents=True)

    def start(self, *command, env=None):
        """A variable that `env` sets to None is left out."""
        variables = {k: v for k, v in (self.env | (env or {})).items() if v is not None}
        self.programs.append(Program(command, self.folder, variables))
        return self.programs[-1]

    def use_broker(self):
        self.env["ROLLQ_SERVER"] = self.url

    def broker(self, *flags, jetstream=True):
        """A plain server. Started again, it has the same port and store."""
        self.use_broker()
        store = ["-js", "-sd", self.folder / "store"] if jetstream else []
        server = self.start(NATS_SERVER, "-a", "127.0.0.1", "-p", self.port, *store, *flags)
        server.says("Server is ready")
        return server

    def _service(self, name, flags, wait, env, under):
        named = {"ROLLQ_SERVER", "ROLLQ_PROFILE"} & (self.env | (env or {})).keys()
        assert named or {"--server", "--profile"} & set(flags), "it would dial the default port"
        service = self.start(*under, BIN / name, *flags, env=env)
        if wait:
            service.says("connected")
        return service

    def learner(self, *flags, wait=True, env=None, under=()):
        return self._service("learner", flags, wait, env, under)

    def worker(self, *flags, cpus=1, wait=True, env=None, under=()):
        return self._service("worker", ("--cpus", cpus, "--no-pin", *flags), wait, env, under)

    def services(self, workers=1):
        return self.broker(), self.learner(), [self.worker() for _ in range(workers)]

    def relay(self, port=None, **link):
        self.relays.append(Relay(port or self.port, **link))
        return self.relays[-1]

    def job(self, text=CARTPOLE, name="job.toml"):
        (self.folder / name).write_text(text)
        return name

    def start_rollq(self, *arguments, env=None, under=()):
        return self.start(*under, BIN / "rollq", *arguments, env=env)

    def rollq(self, *arguments, status=0, env=None):
        return self.start_rollq(*arguments, env=env).finish(status)

    def ask(self, *arguments, status=0):
        """What a command prints with --json."""
        return self.rollq(*arguments, "--json", status=status).json

    def status_when(self, job, holds, what):
        """The first status of the job for which `holds` is true."""
        return eventually(lambda: holds(status := self.ask("status", job)) and status, what)

    def close(self):
        for program in reversed(self.programs):
            program.kill()
        for relay in self.relays:
            relay.close()

    def transcript(self):
        routine = re.compile(r".*(\[INF\]|  time: |steps/s).*\n")
        return "\n".join(
            f"$ {' '.join(program.command)}\n{routine.sub('', program.stderr)[-4000:]}"
            for program in self.programs
        )
