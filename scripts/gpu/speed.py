"""The parts that time whole jobs on the GPU, beside their peers in PyTorch."""

import json
import tomllib
from pathlib import Path

from .host import Host
from .training import PONG, TINY_PPO, TINY_W7, W1, W5, W7, OnGpu, Settings, for_seconds, train

W5_TIMES_AS_FAST = 3
W7_TIMES_AS_FAST = {"plain": 8, "as one CUDA graph": 1}
CARTPOLE_STEPS_A_SECOND = 15_000_000
CURVE_POINTS = 18

# PyTorch uses TF32 in convolutions unasked. With a lag of 1, eight lanes keep 16 cores busy.
PONG_SETTINGS: Settings = {"train.precision": "tf32", "rollout.lanes": 8}


def time_peer(host: Host, program: str, job: Path, settings: Settings, **work: object) -> float:
    """Gives the peer the job's file with `settings` applied, and returns its steps a second."""
    keys = tomllib.loads(job.read_text())
    for key, value in settings.items():
        table, name = key.split(".")
        keys[table][name] = value
    work |= {"job": keys, "device": "cuda" if host.on_gpu else "cpu"}
    said = host.run("python3", "-m", f"gpu.{program}", json.dumps(work))
    return float(said.splitlines()[-1])


def time_w5(host: Host) -> None:
    settings = host.sized({**PONG_SETTINGS, **for_seconds(20)}, TINY_PPO)
    ours = None
    with host.attempt("rollq"):
        ours = train(host, "job", W5, OnGpu.ALL, settings).steady_rate
        host.results.figure("rollq", ours, "steps/s")
    theirs = time_peer(host, "plain_ppo", W5, settings, seconds=host.sized(8, 0))
    host.results.figure("PyTorch on ale-py's vector environment", theirs, "steps/s")
    if ours is not None:
        host.results.figure("rollq against PyTorch", ours / theirs, "x", W5_TIMES_AS_FAST)


def time_w7(host: Host) -> None:
    settings = host.sized(for_seconds(10), TINY_W7)
    ours = None
    with host.attempt("rollq"):
        ours = train(host, "job", W7, OnGpu.LEARNER, settings).steady_rate
        host.results.figure("rollq", ours, "steps/s")
    for way, target in W7_TIMES_AS_FAST.items():
        label, graph = f"PyTorch, {way}", way != "plain"
        if graph and not host.on_gpu:
            host.results.note(label, "not run, since it needs a GPU")
            continue
        with host.attempt(label):
            theirs = time_peer(
                host, "plain_sac", W7, settings, graph=graph, seconds=host.sized(3, 0)
            )
            host.results.figure(label, theirs, "steps/s")
            if ours is not None:
                host.results.figure(f"rollq against {label}", ours / theirs, "x", target)


def time_cartpole(host: Host) -> None:
    batch = {
        "rollout.envs": 4096,
        "rollout.steps": 64,
        "rollout.lanes": 8,
        "train.minibatch": 32768,
    }
    settings = host.sized({**batch, **for_seconds(10), "stop.updates": 300}, TINY_PPO)
    rates = []
    for label, on_gpu in (("acting on CPUs", OnGpu.LEARNER), ("acting on the GPU", OnGpu.ALL)):
        with host.attempt(label):
            rates.append(train(host, label, W1, on_gpu, settings).steady_rate)
            host.results.figure(label, rates[-1], "steps/s")
    if rates:
        host.results.figure("the faster", max(rates), "steps/s", CARTPOLE_STEPS_A_SECOND)


def learn_pong(host: Host) -> None:
    settings = host.sized({**PONG_SETTINGS, **for_seconds(90)}, TINY_PPO)
    run = train(host, "job", PONG, OnGpu.ALL, settings)
    host.results.figure("speed", run.steady_rate, "steps/s")
    curve = [
        {"seconds": round(row["time"] - run.started, 1)}
        | {key: row.get(key) for key in ("steps", "episodes", "return_mean")}
        for row in run.metrics
    ]
    host.results.detail("curve", curve)
    # Counting from the end keeps the last point.
    for point in reversed(curve[:: -max(len(curve) // CURVE_POINTS, 1)]):
        score = "no game yet" if point["return_mean"] is None else f"{point['return_mean']:.1f}"
        host.results.say(f"  {point['seconds']:6.1f} s {point['steps']:12,} steps   {score}")
