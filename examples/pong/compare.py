#!/usr/bin/env python3
"""Trains cpu.toml and gpu.toml on the same number of cores, and shows what each phase used."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def train(rollq: str, job: str, flags: list[str]) -> Any:
    """The job's summary, or None if it could not run. rollq says why."""
    with tempfile.TemporaryDirectory() as out:
        command = [rollq, "train", str(HERE / f"{job}.toml"), "--local", "--json", "--out", out]
        done = subprocess.run([*command, *flags], stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def figures(summary: Any) -> dict[str, float]:
    found = {"seconds": summary["seconds"], "steps/s": summary["steps_per_second"]}
    for key, unit in (("cpu_seconds", "CPU-seconds"), ("device_seconds", "device-seconds")):
        found |= {f"{phase}, {unit}": used for phase, used in summary[key].items()}
    found["cores busy"] = sum(summary["cpu_seconds"].values()) / summary["seconds"]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to rollq train.")
    parser.add_argument("--cpus", default="8", help="the cores of each run (default: 8)")
    parser.add_argument("--updates", default="20", help="the length of each run (default: 20)")
    parser.add_argument("--rollq", default="rollq", help="the program (default: rollq)")
    options, others = parser.parse_known_args()
    flags = ["--cpus", options.cpus, "--set", f"stop.updates={options.updates}", *others]
    summaries = {job: train(options.rollq, job, flags) for job in ("cpu", "gpu")}
    columns = {job: figures(summary) for job, summary in summaries.items() if summary}

    print(f"{f'--cpus {options.cpus}':28}" + "".join(f"{job:>10}" for job in columns))
    for name in next(iter(columns.values()), ()):
        print(f"{name:28}" + "".join(f"{column[name]:10.2f}" for column in columns.values()))
    for job in summaries.keys() - columns.keys():
        print(f"{job}.toml did not run", file=sys.stderr)
    return 0 if len(columns) == len(summaries) else 1


if __name__ == "__main__":
    sys.exit(main())
