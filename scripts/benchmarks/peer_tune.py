"""W4 in Ray Tune, with actor reuse. peers.py starts it in a network of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path

import ray
from ray import tune

from .peer_program import require_isolation
from .workloads import read_study


def main() -> None:
    """Writes the seconds that the study took, without Ray's start, to the file that is named."""
    require_isolation()
    study = read_study()
    command = study["trial"]["command"]

    def trial(config: dict[str, float]) -> dict[str, float]:
        return {"v": float(subprocess.check_output([word.format(**config) for word in command]))}

    cores = len(os.sched_getaffinity(0))
    ray.init(address="local", _node_ip_address="127.0.0.1", num_cpus=cores, include_dashboard=False)
    tuner = tune.Tuner(
        trial,
        param_space={"x": tune.uniform(*study["space"]["x"]["uniform"])},
        tune_config=tune.TuneConfig(
            num_samples=study["study"]["trials"],
            max_concurrent_trials=study["study"]["concurrency"],
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(verbose=0),
    )
    start = time.perf_counter()
    results = tuner.fit()
    seconds = time.perf_counter() - start
    if sum("v" in result.metrics for result in results) != study["study"]["trials"]:
        sys.exit("not every trial reported its number")
    Path(sys.argv[1]).write_text(str(seconds))


if __name__ == "__main__":
    main()
