"""Whether logs load in time linear in their size, and in twice the memory of their arrays."""

import json
import os
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .processes import scratch_folder, started
from .report import Report, Target
from .rollq import Rollq

LOG_BYTES = 10**9
SMALLER_BY = 8
EPISODE_STEPS = 200
# Caches serve the smaller log better, and its time is short enough to be noisy.
LINEAR = Target("<=", 1.5)
MEMORY = Target("<=", 2)
JOB = 'algorithm = "bc"\n[data]\ntrain = "log.json"\n[stop]\nupdates = 1\n'
ID_MARK = "@"

Lines = Callable[[int], Iterator[str]]


@dataclass(frozen=True)
class Loading:
    file_bytes: int
    array_bytes: int
    peak_bytes: int
    cpu_seconds: float


def one_episode() -> dict[str, list[Any]]:
    """With the columns and digits of RLlib's CartPole logs."""
    draw = random.Random(1).random
    seen = [[draw() - 0.5 for _ in range(4)] for _ in range(EPISODE_STEPS + 1)]
    steps = range(EPISODE_STEPS)
    return {
        "eps_id": [ID_MARK for _ in steps],
        "t": list(steps),
        "obs": seen[:-1],
        "new_obs": seen[1:],
        "actions": [round(draw()) for _ in steps],
        "rewards": [1.0 for _ in steps],
        "dones": [step == EPISODE_STEPS - 1 for step in steps],
        "action_prob": [draw() for _ in steps],
        "action_dist_inputs": [[draw(), draw()] for _ in steps],
        "value_targets": [draw() for _ in steps],
    }


def pieces_of(record: dict[str, Any]) -> list[str]:
    """Joined by an episode's id, they make its line."""
    return (json.dumps(record) + "\n").split(json.dumps(ID_MARK))


def ids_for(size: int, episode_bytes: int) -> list[str]:
    """Of ten digits and in no order, as RLlib's are."""
    return list(map(str, random.Random(1).sample(range(10**9, 2 * 10**9), size // episode_bytes)))


def episode_lines(size: int) -> Iterator[str]:
    pieces = pieces_of({"type": "SampleBatch", **one_episode()})
    for number in ids_for(size, len(str(10**9).join(pieces))):
        yield number.join(pieces)


def scattered_step_lines(size: int) -> Iterator[str]:
    """No two steps of an episode are neighbours, and they come in no order."""
    columns = one_episode()
    steps = [pieces_of({k: v[step] for k, v in columns.items()}) for step in range(EPISODE_STEPS)]
    random.Random(1).shuffle(steps)
    ids = ids_for(size, sum(len(str(10**9).join(pieces)) for pieces in steps))
    for pieces in steps:
        yield "".join(number.join(pieces) for number in ids)


def load(rollq: Rollq, folder: Path, lines: Lines, size: int) -> Loading:
    (folder / "job.toml").write_text(JOB)
    with (folder / "log.json").open("w") as file:
        file.writelines(lines(size))
    with started([rollq.programs / "rollq", "check", folder / "job.toml", "--json"]) as program:
        assert program.process.stdout
        output = program.process.stdout.read()
        _, status, used = os.wait4(program.process.pid, 0)
        program.process.returncode = os.waitstatus_to_exitcode(status)
        if status != 0:
            raise program.failure(f"ended with status {program.process.returncode}")
    return Loading(
        (folder / "log.json").stat().st_size,
        json.loads(output)["data"]["train"]["bytes"],
        used.ru_maxrss * 1024,
        used.ru_utime + used.ru_stime,
    )


def measure_loading(rollq: Rollq, report: Report, size: int = LOG_BYTES) -> None:
    report.section("Logs", f"`rollq check` reads {size / 1e6:,.0f} MB of JSON")
    forms: dict[str, Lines] = {"episodes": episode_lines, "scattered steps": scattered_step_lines}
    for form, lines in forms.items():
        with report.attempt(form), scratch_folder() as folder:
            small, full = (load(rollq, folder, lines, part) for part in (size // SMALLER_BY, size))
            slower = (full.cpu_seconds / full.file_bytes) / (small.cpu_seconds / small.file_bytes)
            report.figure(form, full.file_bytes / full.cpu_seconds / 1e6, "MB/s", "of CPU time")
            report.judge(f"{form}, cost a byte, against 1/{SMALLER_BY}", slower, "x", LINEAR)
            arrays = f"{form}, peak over {full.array_bytes / 1e6:.0f} MB of arrays"
            report.judge(arrays, full.peak_bytes / full.array_bytes, "x", MEMORY)
