"""Whether data sets load in twice the memory of their arrays, with the Python child counted."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .loading import JOB, MEMORY
from .processes import BenchError, scratch_folder, started
from .report import Report
from .rollq import Rollq

Arrays = dict[str, NDArray[Any]]

# Those of D4RL's halfcheetah-medium-expert.
STEPS, EPISODE_STEPS, OBSERVED, ACTED = 2_000_000, 1000, 17, 6
SAMPLE_SECONDS = 0.01


def d4rl_arrays(steps: int) -> Arrays:
    random = np.random.default_rng(1)
    seen = random.random((steps + 1, OBSERVED), np.float32)
    return {
        "observations": seen[:-1],
        "next_observations": seen[1:],
        "actions": random.random((steps, ACTED), np.float32),
        "rewards": random.random(steps, np.float32),
        "terminals": np.zeros(steps, bool),
        "timeouts": np.arange(1, steps + 1) % EPISODE_STEPS == 0,
    }


def save_parquet(path: Path, arrays: Arrays) -> None:
    """In one row group, which is the hardest to read in little memory."""
    columns = {
        name: pa.FixedSizeListArray.from_arrays(one.ravel(), one.shape[1]) if one.ndim > 1 else one
        for name, one in arrays.items()
    }
    pq.write_table(pa.table(columns), path, row_group_size=len(arrays["rewards"]))


def save_npz(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def save_hdf5(path: Path, arrays: Arrays) -> None:
    with h5py.File(path, "w") as file:
        for name, one in arrays.items():
            file.create_dataset(name, data=one, chunks=True)


SAVERS: dict[str, Callable[[Path, Arrays], None]] = {
    "log.parquet": save_parquet,
    "log.npz": save_npz,
    "log.hdf5": save_hdf5,
}


def peak_and_arrays(rollq: Rollq, log: Path) -> tuple[int, int]:
    """The most that rollq and its children held together, and the bytes of the log's arrays."""
    job = log.with_name("job.toml")
    job.write_text(JOB.replace("log.json", log.name))
    peak = 0
    with started([rollq.programs / "rollq", "check", job, "--json"]) as program:
        # It ends when rollq does.
        with suppress(BenchError):
            while True:
                peak = max(peak, program.resident_bytes())
                time.sleep(SAMPLE_SECONDS)
        return peak, json.loads(program.output(60))["data"]["train"]["bytes"]


def measure_data_sets(rollq: Rollq, report: Report, steps: int = STEPS) -> None:
    report.section("Data sets", f"`rollq check` reads {steps:,} steps of D4RL's HalfCheetah's form")
    arrays = d4rl_arrays(steps)
    for name, save in SAVERS.items():
        with report.attempt(name), scratch_folder() as folder:
            save(folder / name, arrays)
            peak, held = peak_and_arrays(rollq, folder / name)
            label = f"{name}, peak over {held / 1e6:.0f} MB of arrays"
            report.judge(label, peak / held, "x", MEMORY)
