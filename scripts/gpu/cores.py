"""The parts that time one job on more and more cores, without the GPU."""

from pathlib import Path

from .host import Host
from .training import TINY_PPO, TINY_W7, W1, W7, WIDE, OnGpu, Settings, for_seconds, train


def time_on_cores(host: Host, job: Path, settings: Settings) -> None:
    rates: dict[int, float] = {}
    for cores in host.sized((2, 4, 8, 16), (1, 2)):
        label = f"--cpus {cores}"
        if cores > host.cores:
            host.results.note(label, f"not run, since this machine has {host.cores} cores")
            continue
        with host.attempt(label):
            run = train(
                host, label, job, OnGpu.NOTHING, settings, flags=("--local", "--cpus", cores)
            )
            rates[cores] = run.steady_rate
            host.results.figure(label, rates[cores], "steps/s")
    if len(rates) > 1:
        most, fewest = max(rates), min(rates)
        host.results.figure(f"{most} cores against {fewest}", rates[most] / rates[fewest], "x")


def scale_w1(host: Host) -> None:
    time_on_cores(host, W1, host.sized(for_seconds(3), TINY_PPO))


def scale_wide(host: Host) -> None:
    # One update takes seconds on two cores, so this job keeps its own three.
    time_on_cores(host, WIDE, host.sized({}, TINY_PPO))


def scale_w7(host: Host) -> None:
    time_on_cores(host, W7, host.sized(for_seconds(5), TINY_W7))
