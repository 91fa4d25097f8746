"""Measures rollq beside its peers. Exits 1 if a target is missed or a measurement fails."""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import psutil

from .client import measure_client
from .crowd import measure_crowd
from .data_sets import measure_data_sets
from .fleet import measure_fleet
from .link import measure_link
from .loading import measure_loading
from .memory import measure_memory
from .modules import measure_modules
from .off_policy import measure_dqn, measure_w7
from .offline import measure_offline
from .peers import PEERS, TRAINERS
from .pixels import measure_w5
from .promises import measure_confinement, measure_waits
from .report import Report
from .rollq import Rollq
from .search import measure_search
from .simulators import measure_w1_python, measure_w6, measure_w8
from .speed import Speed
from .thin_links import measure_thin_links
from .trials import measure_long_study, measure_w4
from .workloads import ROOT

WITH_PEERS = ("w1", "w1-python", "w2", "w3", "w4", "w5", "w6", "w7", "dqn", "search")
PARTS = (
    "kernels",
    *WITH_PEERS,
    "w8",
    "wide",
    "modules",
    "trials",
    "client",
    "offline",
    "memory",
    "logs",
    "data-sets",
    "fleet",
    "crowd",
    "link",
    "thin",
    "waits",
    "cores",
)


def names_among(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip() for name in text.lower().split(",")]
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
        return [choice for choice in choices if choice in names]

    return parse


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="If ROLLQ_BIN is set, the programs in that folder are measured and none is built.",
    )
    parser.add_argument(
        "--runs",
        type=count,
        default=5,
        metavar="N",
        help="runs behind each median (default 5); a peer runs once where it decides no target",
    )
    parser.add_argument(
        "--only",
        type=names_among(PARTS),
        default=PARTS,
        metavar="LIST",
        help=f"some of {','.join(PARTS)} (default all)",
    )
    parser.add_argument(
        "--peers",
        type=names_among([*PEERS, "none"]),
        default=list(PEERS),
        metavar="LIST",
        help=f"some of {','.join(PEERS)} (default all; several GB to install), or none",
    )
    return parser.parse_args()


def run_script(name: str, *arguments: str) -> None:
    if subprocess.call([ROOT / "scripts" / name, *arguments], stdin=subprocess.DEVNULL) != 0:
        sys.exit(f"bench: scripts/{name} failed")


def built_programs() -> Path:
    if folder := os.environ.get("ROLLQ_BIN"):
        return Path(folder).resolve()
    run_script("build", "rollq", "worker", "learner", "kernel_bench", "update_bench", "ask_search")
    return Path(os.environ.get("ROLLQ_BUILD") or ROOT / "build").resolve() / "bin"


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, load {os.getloadavg()[0]:.1f}"


def main() -> int:
    arguments = parse_arguments()
    peers = [PEERS[key] for key in arguments.peers if key != "none"]
    if peers and set(arguments.only) & set(WITH_PEERS):
        run_script("setup", "bench")
    rollq = Rollq(built_programs())

    start = time.monotonic()
    print(describe_machine())
    report = Report()
    speed = Speed(rollq, [peer for peer in peers if peer in TRAINERS], arguments.runs, report)
    measurements: dict[str, Callable[[], None]] = {
        "kernels": speed.kernels,
        "w1": speed.w1,
        "w1-python": partial(measure_w1_python, speed),
        "w2": speed.w2,
        "w3": speed.w3,
        "w4": partial(measure_w4, rollq, peers, arguments.runs, report),
        "w5": partial(measure_w5, speed),
        "w6": partial(measure_w6, speed),
        "w7": partial(measure_w7, rollq, peers, arguments.runs, report),
        "w8": partial(measure_w8, speed),
        "wide": speed.wide,
        "modules": partial(measure_modules, rollq, arguments.runs, report),
        "dqn": partial(measure_dqn, rollq, peers, arguments.runs, report),
        "search": partial(measure_search, rollq, peers, report),
        "trials": partial(measure_long_study, rollq, arguments.runs, report),
        "offline": partial(measure_offline, rollq, report),
        "client": partial(measure_client, rollq, arguments.runs, report),
        "memory": partial(measure_memory, rollq, report),
        "logs": partial(measure_loading, rollq, report),
        "data-sets": partial(measure_data_sets, rollq, report),
        "fleet": partial(measure_fleet, rollq, report),
        "crowd": partial(measure_crowd, rollq, report),
        "link": partial(measure_link, rollq, report),
        "thin": partial(measure_thin_links, rollq, report),
        "waits": partial(measure_waits, rollq, report),
        "cores": partial(measure_confinement, rollq, report),
    }
    for part in arguments.only:
        psutil.cpu_times_percent()
        measurements[part]()
        # A virtual machine's host may run others on its cores, which no process here shows.
        report.figure(
            "time that the host took from the cores", psutil.cpu_times_percent().steal, "%"
        )

    print(f"\nFinished in {time.monotonic() - start:.0f} s. Missed or failed: {len(report.misses)}")
    for miss in report.misses:
        print(f"  {miss}")
    return 1 if report.misses else 0


if __name__ == "__main__":
    # Unwinding stops the programs under test, which a terminal's signals do not reach.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _frame: sys.exit(128 + number))
    sys.exit(main())
