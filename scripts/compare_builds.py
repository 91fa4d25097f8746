"""Trains the same small jobs with two builds, and compares what they learn and save.

compare_builds.py BEFORE_BIN AFTER_BIN [JOB]...
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SCHEMA = Path(__file__).parent.parent / "schema"
CHECKSUM_BYTES = 32
COMMON = "model.hidden = [16]\nrollout.envs = 4\nrollout.steps = 32\nstop.updates = 4\n"
CARTPOLE = 'env.id = "CartPole-v1"\n'
PENDULUM = 'env.id = "Pendulum-v1"\n'
LOGS = 'data.train = "../log.json"\n'
REPLAY = "train.learning_starts = 100\ntrain.minibatch = 32\ntrain.replay_ratio = 0.1\n"
FILTERED = 'model.observation_filter = "mean_std"\n'
# Continuous actions have defaults of their own, which older builds lack.
GENERAL = "defaults = 2\n"
PRIORITIZED = "train.priority_exponent = 0.6\ntrain.n_step = 3\n"

# Each name starts with its algorithm.
JOBS = {
    "ppo": CARTPOLE,
    "ppo-continuous": PENDULUM + FILTERED + "train.normalize_rewards = true\n" + GENERAL,
    "ppo-recurrent": CARTPOLE + 'model.memory = "gru"\n',
    "pg": CARTPOLE,
    "impala": CARTPOLE,
    # With one lane, gradients arrive in one order.
    "a3c": CARTPOLE + "rollout.lanes = 1\n",
    "dqn": CARTPOLE + REPLAY + "train.target_every = 8\n",
    "dqn-prioritized": CARTPOLE + REPLAY + PRIORITIZED + "train.dueling = false\n",
    "dqn-offline": LOGS,
    "sac": PENDULUM + REPLAY,
    "sac-prioritized": PENDULUM + REPLAY + PRIORITIZED + FILTERED,
    "td3": PENDULUM + REPLAY,
    "bc": LOGS,
    "cql": LOGS,
    # CartPole's two choices stand in for a continuous action.
    "iql": LOGS + "data.action_low = 0\ndata.action_high = 1\n",
}


@dataclass(frozen=True)
class Learnt:
    weights_hash: str
    saved_names: frozenset[str]


def rollq(programs: Path, folder: Path, *arguments: str) -> Any:
    # These would send the job to a broker.
    env = {k: v for k, v in os.environ.items() if k not in ("ROLLQ_SERVER", "ROLLQ_PROFILE")}
    command = [str(programs / "rollq"), *arguments, "--json"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    return json.loads(done.stdout)


def decode(schema: str, content: bytes, folder: Path) -> Any:
    source = folder / "message.bin"
    source.write_bytes(content)
    flags = ["--json", "--strict-json", "-o", str(folder), str(SCHEMA / f"{schema}.fbs")]
    subprocess.run(["flatc", *flags, "--", str(source)], check=True)
    return json.loads(source.with_suffix(".json").read_bytes())


def saved_names(checkpoint: Path, folder: Path) -> frozenset[str]:
    """Each section, and each column of a section with its type and shape."""
    names = set()
    sections = decode("checkpoint", checkpoint.read_bytes()[:-CHECKSUM_BYTES], folder)["sections"]
    for section in sections:
        names.add(section["name"])
        data = bytes(section.get("data", []))
        if data[4:8] != b"RQCL" or not section["name"].startswith("algorithm"):
            continue
        for column in decode("columns", data, folder)["columns"]:
            form = f"{column.get('dtype', 'u8')}{column['shape']}"
            names.add(f"{section['name']}: {column['name']} {form}")
    return frozenset(names)


def train(programs: Path, folder: Path, job: str, backend: str) -> Learnt | str:
    """What the job learnt, or the error that it ended with."""
    folder.mkdir()
    choices = f'algorithm = "{job.split("-")[0]}"\ntrain.backend = "{backend}"\n'
    (folder / "job.toml").write_text(choices + COMMON + JOBS[job])
    result = rollq(programs, folder, "train", "job.toml", "--out", "run", "--workers", "1")
    if result.get("error"):
        return str(result["error"])
    newest = max((folder / "run/checkpoints").iterdir())
    return Learnt(result["weights_hash"], saved_names(newest, folder))


def differences(before: Learnt | str, after: Learnt | str) -> list[str]:
    if isinstance(before, str) and "algorithm takes" in before and not isinstance(after, str):
        # The older build lacks this algorithm, so it has learnt nothing that could change.
        return []
    if isinstance(before, str) or isinstance(after, str):
        sides = {"before": before, "after": after}.items()
        return [f"it fails {side}: {error}" for side, error in sides if isinstance(error, str)]
    found = [f"no longer saved: {name}" for name in sorted(before.saved_names - after.saved_names)]
    found += [f"newly saved: {name}" for name in sorted(after.saved_names - before.saved_names)]
    if before.weights_hash != after.weights_hash:
        found.append(f"weights_hash was {before.weights_hash:.12} and is {after.weights_hash:.12}")
    return found


def compare(before: Path, after: Path, jobs: list[str], folder: Path) -> bool:
    train(before, folder / "teacher", "ppo", "fused")
    rollq(before, folder, "collect", "teacher/run", "--episodes", "30", "--out", "log.json")

    def compare_one(case: tuple[str, str]) -> list[str]:
        name = "-".join(case)
        return differences(
            train(before, folder / f"{name}-before", *case),
            train(after, folder / f"{name}-after", *case),
        )

    cases = [(job, backend) for job in jobs for backend in ("fused", "torch")]
    cases = [
        (job, backend) for job, backend in cases if backend == "torch" or "recurrent" not in job
    ]
    are_same = True
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for (job, backend), found in zip(cases, pool.map(compare_one, cases), strict=True):
            print(
                f"{job} on {backend}:", "\n    ".join(["DIFFERS", *found]) if found else "the same"
            )
            are_same &= not found
    return are_same


if __name__ == "__main__":
    first, second = (Path(argument).resolve() for argument in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if compare(first, second, sys.argv[3:] or list(JOBS), Path(scratch)) else 1)
