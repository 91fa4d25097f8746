"""Trains one job undisturbed, and again while its workers are killed at random."""

import argparse
import contextlib
import json
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

JOB = """
algorithm = "ppo"
env = {{ gymnasium = "{env}" }}
stop = {{ steps = {steps} }}
"""
ROLES = ("learner", "worker", "submitter")
WORKERS = 3
KILLS = 5

Process = subprocess.Popen[bytes]


class Fleet:
    """A broker and a learner on this machine, with their logs in `folder`."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self._programs, self._folder = programs, folder
        self._processes: list[Process] = []

    def start(self, program: str, *flags: str) -> Process:
        with (self._folder / f"{program}.log").open("ab") as log:
            command = [str(self._programs / program), *flags]
            self._processes.append(
                subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
            )
        return self._processes[-1]

    def open(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        broker = self.start("rollq", "broker", "--dir", "fleet", "--listen", address)
        while not all((self._folder / f"fleet/{role}.toml").exists() for role in ROLES):
            if broker.poll() is not None:
                sys.exit((self._folder / "rollq.log").read_text())
            time.sleep(0.05)
        self.start("learner", "--profile", "fleet/learner.toml")

    def worker(self) -> Process:
        flags = ("--cpus", "1", "--no-pin", "--python", sys.executable)
        return self.start("worker", "--profile", "fleet/worker.toml", *flags)

    def ask(self, *arguments: str) -> Any:
        command = [
            str(self._programs / "rollq"),
            *arguments,
            "--json",
            "--profile",
            "fleet/submitter.toml",
        ]
        done = subprocess.run(
            command, cwd=self._folder, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            sys.exit(done.stderr)
        return json.loads(done.stdout)

    def close(self) -> None:
        for process in reversed(self._processes):
            process.terminate()
            process.wait()


@contextlib.contextmanager
def open_fleet(programs: Path, job: str) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "job.toml").write_text(job)
        with contextlib.closing(Fleet(programs, Path(folder))) as fleet:
            fleet.open()
            yield fleet


def train_under_fire(fleet: Fleet, workers: list[Process], steps: int) -> tuple[Any, int]:
    """Returns the job's result, and how many workers were killed while it ran."""
    job = fleet.ask("train", "job.toml", "--detach")["job"]
    due = sorted(random.randint(1, steps * 3 // 4) for _ in range(KILLS))
    kills = 0
    while kills < KILLS and (status := fleet.ask("status", job))["status"] in ("queued", "running"):
        if status["steps"] < due[kills]:
            time.sleep(0.1)
            continue
        victim = workers.pop(random.randrange(len(workers)))
        victim.kill()
        print(f"killed a worker at step {status['steps']:,}, and started another", flush=True)
        workers.append(fleet.worker())
        kills += 1
    return fleet.ask("wait", job), kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of rollq's programs")
    parser.add_argument("--env", default="Hopper-v5", help="a Gymnasium id")
    parser.add_argument("--steps", type=int, default=100_000)
    options = parser.parse_args()
    # The fleet is then closed, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_fleet(options.bin.resolve(), JOB.format(**vars(options))) as fleet:
        workers = [fleet.worker()]
        calm = fleet.ask("train", "job.toml", "--out", "calm")
        print(f"one worker, undisturbed: {calm['weights_hash']}", flush=True)
        workers += [fleet.worker() for _ in range(WORKERS - 1)]
        rough, kills = train_under_fire(fleet, workers, options.steps)
        print(f"{WORKERS} workers, {kills} killed: {rough['weights_hash']}")
    if kills == 0:
        sys.exit("the job ended before any worker was killed; raise --steps")
    if not rough["reproducible"]:
        sys.exit(f"not reproducible: {rough['not_reproducible_because']}")
    if rough["weights_hash"] != calm["weights_hash"]:
        sys.exit("the weights differ")
    print("the weights are the same")


if __name__ == "__main__":
    main()
