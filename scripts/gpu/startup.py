"""The part that runs jobs twice: for their start, their memory, and whether they repeat."""

from pathlib import Path

from .host import Host
from .memory_use import Peaks, watched_memory
from .programs import require
from .speed import PONG_SETTINGS
from .training import TINY_PPO, W1, W5, OnGpu, Settings, train


def record_memory(host: Host, name: str, peaks: Peaks) -> None:
    resident = {peaks.name_of(process): size for process, size in peaks.resident.items()}
    host.results.detail(f"{name}: resident MiB", resident)
    if not host.on_gpu:
        return
    for process, size in peaks.gpu.items():
        host.results.figure(f"{name}: GPU memory of {peaks.name_of(process)}", size, "MiB")
    if not peaks.gpu:
        host.results.note(f"{name}: GPU memory of each process", "the driver does not tell")
    host.results.figure(f"{name}: GPU memory in all", peaks.gpu_in_all, "MiB")


def train_twice(host: Host, name: str, job: Path, settings: Settings) -> None:
    # Asking the driver may delay a start, so only the second run is watched.
    first = train(host, f"{name}, first", job, OnGpu.ALL, settings)
    host.results.figure(f"{name}: to the first update", first.seconds_to_first_update, "s")
    with watched_memory(host.on_gpu) as peaks:
        second = train(host, f"{name}, second", job, OnGpu.ALL, settings)
    record_memory(host, name, peaks)
    require(first.summary["weights_hash"], "the summary has no hash of the weights")
    same = first.summary["weights_hash"] == second.summary["weights_hash"]
    host.results.note(f"{name}: the same weights twice", "yes" if same else "no")
    promised = first.summary["reproducible"] and second.summary["reproducible"]
    require(same or not promised, "both runs said that they were reproducible")


def measure_startup(host: Host) -> None:
    jobs = (("W1", W1, {"stop.updates": 100}), ("W5", W5, {**PONG_SETTINGS, "stop.steps": 65_536}))
    for name, job, settings in jobs:
        with host.attempt(name):
            train_twice(host, name, job, host.sized(settings, TINY_PPO))
