"""How much longer than its bytes need a transfer takes on a thin link, with the default lease."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from relay import Relay

from .processes import Command, scratch_folder, started, timed
from .report import Report, Target
from .rollq import Rollq, Services

NEAR_THE_WIRE = Target("<=", 1.5)
FILE_BYTES = 3_000_000
# Of two hidden layers of 1,024.
POLICY_BYTES = 4 * 1024 * 1024


@contextmanager
def behind_link(rollq: Rollq, megabits: float, workers: int) -> Iterator[tuple[Services, Relay]]:
    """Without workers behind it, one is beside the broker."""
    with rollq.services("--exec", "always", worker=workers == 0) as services, ExitStack() as stack:
        port = int(services.url.rpartition(":")[2])
        relay = stack.enter_context(closing(Relay(port, 0.05, megabits)))
        for _ in range(workers):
            command = [*rollq.worker_command(relay.url), "--exec", "always"]
            stack.enter_context(started(command)).says("connected")
        yield services, relay


def program(rollq: Rollq, far: str, way: str) -> float:
    """One file over 1 Mbit/s, to or from the worker or the submitter that is behind it."""
    with (
        behind_link(rollq, 1, workers=int(far == "worker")) as (services, relay),
        scratch_folder() as folder,
    ):
        (folder / "data").write_bytes(os.urandom(FILE_BYTES))
        url = services.url if far == "worker" else relay.url
        words = (
            ["--file", "data", "--", "true"]
            if way == "sent"
            else ["--", "cp", f"{folder}/data", "{dir}"]
        )
        command: Command = ["env", "-C", folder, rollq.programs / "rollq", "run", "--server", url]
        return timed([*command, *words])[1] / (8 * FILE_BYTES / 1e6)


def policies(rollq: Rollq, workers: int, megabits: float) -> float:
    settings = ["model.hidden=[1024, 1024]", "rollout.lag=0", "stop.updates=1", "train.epochs=1"]
    settings += [f"rollout.envs={workers}", f"rollout.lanes={workers}", "rollout.steps=64"]
    with behind_link(rollq, megabits, workers) as (services, _):
        seconds = timed(rollq.train_command("w1", services, *settings))[1]
        return seconds / (8 * workers * POLICY_BYTES / (megabits * 1e6))


def measure_thin_links(rollq: Rollq, report: Report) -> None:
    report.section("Thin links", "a whole command's time over what its bytes need, 50 ms away")
    cases: dict[str, Callable[[], float]] = {
        f"3 MB {way} with the {far} behind 1 Mbit/s": partial(program, rollq, far, way)
        for far in ("worker", "submitter")
        for way in ("sent", "returned")
    }
    cases["a policy of 4 MB to one worker behind 1 Mbit/s"] = partial(policies, rollq, 1, 1)
    cases["the same to eight that share 10 Mbit/s"] = partial(policies, rollq, 8, 10)
    with ThreadPoolExecutor(len(cases)) as threads:
        running = {label: threads.submit(case) for label, case in cases.items()}
        for label, case in running.items():
            with report.attempt(label):
                report.judge(label, case.result(), "x", NEAR_THE_WIRE)
