"""What the peers' programs share."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from .workloads import Ppo, Training, read_job


def require_isolation() -> None:
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    if [link["ifname"] for link in links if link] != ["lo"]:
        sys.exit("Ray's ports let anyone run code, so it gets only loopback; use scripts/bench")


def run_peer(train: Callable[[Ppo, int, bool], Training]) -> None:
    """Calls `train` with the job, the seed, and whether to leave a first update untimed."""
    parser = argparse.ArgumentParser()
    parser.add_argument("workload")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--updates", type=int, help="time only so many, after one to warm up")
    arguments = parser.parse_args()

    job = read_job(arguments.workload)
    if arguments.updates:
        job = replace(job, stop_steps=arguments.updates * job.batch)
    training = train(job, arguments.seed, bool(arguments.updates))
    arguments.out.write_text(json.dumps(asdict(training)))
