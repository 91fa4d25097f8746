"""Runs rollq's programs as a user does."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .processes import Command, Program, scratch_folder, started, timed
from .runs import Run, checked_run
from .workloads import Training, job_file

BROKER_START_SECONDS = 20


@dataclass(frozen=True)
class Services:
    url: str
    store: Path
    broker: Program
    learner: Program
    worker: Program | None


def broker_url(broker: Program, folder: Path) -> str:
    """Waits until the broker has written which port it took."""
    deadline = time.monotonic() + BROKER_START_SECONDS
    while time.monotonic() < deadline:
        broker.require_running()
        for ports in folder.glob("*.ports"):
            if text := ports.read_text():
                return str(json.loads(text)["nats"][0])
        time.sleep(0.01)
    raise broker.failure(f"did not listen within {BROKER_START_SECONDS} s")


@dataclass(frozen=True)
class Rollq:
    programs: Path

    def train_command(self, workload: str, services: Services | None, *settings: str) -> Command:
        """Without services, the command starts and stops its own."""
        return [
            *(self.programs / "rollq", "train", job_file(workload), "--out", "run", "--json"),
            *(["--server", services.url] if services else ["--local"]),
            *(word for setting in settings for word in ("--set", setting)),
        ]

    def train(self, workload: str, seed: int, services: Services | None = None) -> Run:
        output, seconds = timed(self.train_command(workload, services, f"seed={seed}"))
        return checked_run(workload, read_training(output), seconds)

    def worker_command(self, url: str) -> Command:
        """For one of many on this machine, each with room for one task."""
        return [self.programs / "worker", "--server", url, "--cpus", "1", "--no-pin"]

    @contextmanager
    def services(self, *flags: str, worker: bool = True) -> Iterator[Services]:
        """A plain broker on a free port of loopback, with a learner and a worker given `flags`."""
        with scratch_folder() as folder, ExitStack() as stack:
            store = folder / "store"
            options: Command = ["--store_dir", store, "--ports_file_dir", folder]
            server = self.programs / "nats-server"
            broker = stack.enter_context(
                started([server, "-js", "--addr", "127.0.0.1", "--port", "-1", *options])
            )
            url = broker_url(broker, folder)

            def start(name: str) -> Program:
                command: Command = [self.programs / name, "--server", url, *flags]
                service = stack.enter_context(started(command))
                service.says("connected")
                return service

            learner = start("learner")
            yield Services(url, store, broker, learner, start("worker") if worker else None)

    @contextmanager
    def own_broker(self) -> Iterator[Path]:
        """`rollq broker` on loopback, with one worker. Gives the submitter's profile."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        with (
            scratch_folder() as folder,
            started(
                [self.programs / "rollq", "broker", "--dir", folder, "--listen", address]
            ) as head,
        ):
            head.says("the broker is ready")
            with started([self.programs / "worker", "--profile", folder / "worker.toml"]) as worker:
                worker.says("connected")
                yield folder / "submitter.toml"


def read_training(output: str) -> Training:
    result = json.loads(output)
    return Training(
        result["steps"], result["seconds"], result["steps_per_second"], result["return_mean"]
    )
