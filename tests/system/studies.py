"""Study files whose trials are short shell scripts, and what they leave behind."""

import json
from pathlib import Path

import psutil

# A trial gets its number, its x, and the test's folder, where it leaves a mark each time it runs.
STUDY = """
[study]
metric = "m"
trials = 6
search = "random"
concurrency = 2
[space]
x = {{ uniform = [0, 1] }}
[trial]
command = ["./trial.sh", "{{trial}}", "{{x}}", {folder}]
cpus = 0.1
"""

PRELUDE = """#!/bin/sh
trial=$1 x=$2 marks=$3
echo $trial >> "$marks/ran"
report() { echo "{\\"m\\": $1}" >> "$ROLLQ_METRICS"; }
hold() { echo $$ > "$marks/holds-$trial"; until [ -e "$marks/go" ]; do sleep 0.05; done; }
"""

# The first two end at once, and the next two wait until the test lets them go.
HELD = "[ $trial -lt 2 ] || hold; report $x"


def study(cluster, script="report $x", more=""):
    program = cluster.folder / "trial.sh"
    program.write_text(PRELUDE + script + "\n")
    program.chmod(0o755)
    return cluster.job(STUDY.format(folder=json.dumps(str(cluster.folder))) + more, "study.toml")


def ran(cluster):
    """Each trial's number, once for each time that it started."""
    marks = cluster.folder / "ran"
    return sorted(map(int, marks.read_text().split())) if marks.exists() else []


def holding(cluster):
    """The processes of the trials that wait, by trial."""
    found = {}
    for mark in cluster.folder.glob("holds-*"):
        try:
            process = psutil.Process(int(mark.read_text()))
            if process.status() != psutil.STATUS_ZOMBIE:
                found[int(mark.name[6:])] = process
        except (psutil.NoSuchProcess, ValueError):
            continue
    return found


def let_go(cluster):
    (cluster.folder / "go").touch()


def outcomes(result):
    keys = ("params", "value", "status", "iterations")
    return [[trial[key] for key in keys] for trial in result["trials"]]


def journal(folder):
    lines = (Path(folder) / "journal.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]
