"""The part that times PPO's update alone, beside the same update in plain PyTorch."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .host import Host
from .programs import require

PRECISIONS = ("float32", "tf32", "bfloat16")


@dataclass(frozen=True)
class Network:
    name: str
    model: str
    observation: tuple[int, ...]
    stack: int
    actions: int
    envs: int
    target: float
    # The target is judged in this precision, which is the nearest to what PyTorch uses unasked.
    usual: str


NETWORKS = (
    Network("Atari CNN", 'convolutions = "atari"', (1, 84, 84), 4, 6, 64, 1.5, "tf32"),
    Network("2x512", 'hidden = [512, 512], activation = "relu"', (64,), 1, 8, 512, 3, "float32"),
)


def workload(host: Host, network: Network, precision: str, graphs: bool, ahead: bool) -> str:
    """What update_bench and plain_update.py take. `ahead` uploads during the update before."""
    envs, steps, minibatch, epochs = host.sized((network.envs, 128, 2048, 4), (2, 4, 4, 1))
    job = f"""
        algorithm = "ppo"
        env = {{ gymnasium = "made-up-v0" }}
        model = {{ {network.model} }}
        rollout = {{ envs = {envs}, steps = {steps}, lanes = 1, lag = 1 }}
        stop = {{ updates = 1 }}
        [train]
        lr = 2.5e-4
        entropy = 0.01
        epochs = {epochs}
        minibatch = {minibatch}
        device = "cuda"
        precision = "{precision}"
        graphs = {json.dumps(graphs)}
    """
    spaces = {key: getattr(network, key) for key in ("observation", "stack", "actions")}
    device, updates = ("cuda", 12) if host.on_gpu else ("cpu", 2)
    return json.dumps({"job": job, **spaces, "device": device, "ahead": ahead, "updates": updates})


def milliseconds(seconds: Sequence[float]) -> float:
    """The median, without the first quarter, in which libraries start and graphs are recorded."""
    return 1000 * statistics.median(seconds[max(len(seconds) // 4, 1) :])


def time_plain(host: Host, network: Network) -> dict[str, Any]:
    workloads = [workload(host, network, each, False, False) for each in PRECISIONS]
    lines = host.run("python3", "-m", "gpu.plain_update", *workloads).splitlines()
    return dict(zip(PRECISIONS, map(json.loads, lines), strict=True))


def compare(host: Host, network: Network) -> None:
    plain = time_plain(host, network)
    variants = [(each, True, True) for each in PRECISIONS]
    variants += [(network.usual, True, False), (network.usual, False, True)]
    for precision, graphs, ahead in variants:
        label = f"{network.name}, {precision}" + ", no graphs" * (not graphs)
        label += ", no early upload" * (not ahead)
        with host.attempt(label):
            work = workload(host, network, precision, graphs, ahead)
            ours, theirs = json.loads(host.run("update_bench", work)), plain[precision]
            host.results.detail(label, {"rollq": ours, "pytorch": theirs})
            sizes = ours["weights"], theirs["weights"]
            require(sizes[0] == sizes[1], f"the two networks have {sizes} weights")
            time = milliseconds(ours["seconds"])
            target = network.target if precision == network.usual and graphs and ahead else None
            host.results.figure(label, time, "ms")
            ratio = milliseconds(theirs["seconds"]) / time
            host.results.figure(f"{label}: against PyTorch", ratio, "x", target)


def time_updates(host: Host) -> None:
    for network in NETWORKS:
        with host.attempt(network.name):
            compare(host, network)
