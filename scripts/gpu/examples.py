"""The five jobs of examples/, each on one GPU with default shares."""

import json
import shutil
import socket
from pathlib import Path
from typing import Any

from .host import BUNDLE, Host
from .programs import require
from .training import (
    PONG,
    TINY_PPO,
    OnGpu,
    Settings,
    placement,
    read_lines,
    require_placement,
    set_flags,
    stand_in,
    train,
)

WORKERS = 5
# A random policy gets about 22 in CartPole, and wins a quarter of the card games.
CUSTOM_LOSS_GOAL = 100
CARD_GAME_GOAL = 0.4
# Only the simulator's best arm pays more than this.
BEST_ARM_GOAL = 5


def start_fleet(host: Host) -> Path:
    """Starts a broker with passwords, and hosts that dial it. Returns the submitter's profile."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    fleet = host.folder / "fleet"
    broker = host.start("rollq", "broker", "--dir", fleet, "--listen", address)
    broker.await_text("the broker is ready")
    learner = ("learner", "--profile", fleet / "learner.toml")
    worker = ("worker", "--profile", fleet / "worker.toml", "--cpus", 1, "--no-pin")
    commands = [learner, *[(*worker, "--class", "gpu" if host.on_gpu else "cpu")] * WORKERS]
    variables = stand_in(host, OnGpu.ALL)
    for service in [host.start(*command, variables=variables) for command in commands]:
        service.await_text("connected")
    return fleet / "submitter.toml"


def check_devices(host: Host, profile: Path) -> None:
    listed = json.loads(host.run("rollq", "workers", "--json", "--profile", profile))
    host.results.detail("rollq workers", listed)
    hosts = [*listed["learners"], *listed["workers"]]
    require(len(hosts) == WORKERS + 1, f"{len(hosts)} hosts joined, of {WORKERS + 1}")
    for each in hosts if host.on_gpu else ():
        devices = each["devices"]
        is_known = devices and all(one["name"] and one["memory_bytes"] > 0 for one in devices)
        require(is_known, f"{each['name']} has the devices {devices}")


def train_custom_loss(host: Host) -> None:
    profile = start_fleet(host)
    job = BUNDLE / "examples/custom-loss/job.toml"
    settings: Settings = host.sized({"stop.return_mean": CUSTOM_LOSS_GOAL}, {"stop.updates": 2})
    with host.attempt("training"):
        run = train(host, "job", job, OnGpu.ALL, settings, flags=("--profile", profile))
        host.results.figure("workers that sampled", run.summary["workers"], "")
        host.results.figure("return", run.summary["return_mean"], "")
        if host.on_gpu:
            run.require_return(CUSTOM_LOSS_GOAL)
    check_devices(host, profile)


def train_card_game(host: Host) -> None:
    samples = host.folder / "samples"
    tiny = {**TINY_PPO, "stop.updates": 2, "evaluation.episodes": 4}
    size: Settings = host.sized({"rollout.lanes": 16}, tiny)
    settings = {"rollout.record": samples, **size}
    run = train(host, "job", BUNDLE / "examples/card-game/job.toml", OnGpu.LEARNER, settings)
    win_rate = read_lines(run.folder / "evaluations.jsonl")[-1]["win_rate"]
    kept = sum(file.stat().st_size for file in samples.rglob("*") if file.is_file())
    host.results.figure("speed", run.steady_rate, "steps/s")
    host.results.figure("games won", 100.0 * win_rate, "%")
    host.results.figure("samples kept", kept / 1e6, "MB")
    require(kept > 0, "no samples were kept")
    if host.on_gpu:
        require(win_rate >= CARD_GAME_GOAL, f"it won {win_rate}, and not {CARD_GAME_GOAL}")


def tune(host: Host, example: Path, trials: int, *flags: str, variables: dict[str, str]) -> Any:
    """Runs the example's study into the folder `study`, and requires that no trial fails."""
    command = ("rollq", "tune", example / "study.toml", "--local", "--json", "--out", "study")
    said = host.run(*command, "--set", f"study.trials={trials}", *flags, variables=variables)
    study = json.loads(said)
    host.results.detail("study", {key: value for key, value in study.items() if key != "trials"})
    host.results.figure("best score", float(study["best"]["value"]), "")
    ended = sum(trial["status"] in ("done", "pruned") for trial in study["trials"])
    require(ended == trials, f"of {trials} trials there are {study['counts']}")
    return study


def tune_offline(host: Host) -> None:
    example = host.copy_example("offline-tuning")
    host.run(example / "make-logs")
    hasty = {"stop.updates": 2, "evaluation.every": 1, "estimate.max_rounds": 2}
    each_trial = {**placement(host, OnGpu.LEARNER), **host.sized({}, hasty)}
    table = ", ".join(f"{key} = {json.dumps(value)}" for key, value in each_trial.items())
    flags = set_flags({"trial.set": f"{{ {table} }}"})
    study = tune(host, example, host.sized(40, 2), *flags, variables=stand_in(host, OnGpu.LEARNER))
    for trial in study["trials"]:
        if trial["status"] == "done":
            ended = json.loads((host.folder / "study" / trial["folder"] / "run.json").read_text())
            require_placement(host, ended["result"], OnGpu.LEARNER)


def compare_cpu_and_gpu(host: Host) -> None:
    rates = {}
    for label, on_gpu, updates in (("GPU", OnGpu.ALL, 12), ("CPU", OnGpu.NOTHING, 3)):
        with host.attempt(label):
            run = train(host, label, PONG, on_gpu, host.sized({"stop.updates": updates}, TINY_PPO))
            rates[label] = run.steady_rate
            host.results.figure(f"networks on the {label}", rates[label], "steps/s")
            busy = sum(run.summary["cpu_seconds"].values()) / run.summary["seconds"]
            host.results.figure(f"networks on the {label}: cores busy", busy, "")
    if len(rates) == 2:
        host.results.figure("GPU against CPU", rates["GPU"] / rates["CPU"], "x")


def tune_binary(host: Host) -> None:
    example = host.copy_example("tune-binary")
    shutil.copy(BUNDLE / "bin/example_sim", example / "sim")
    # The simulator only prints the name of its GPU, so a CPU can hand out one that is not there.
    variables = {} if host.on_gpu else {"CUDA_VISIBLE_DEVICES": "0"}
    study = tune(host, example, 40, "--devices", "0", variables=variables)
    for trial in study["trials"]:
        if trial["status"] == "done":
            said = (host.folder / "study" / trial["folder"] / "stdout.txt").read_text()
            require(f"on GPU '{trial['device']}'" in said, f"{trial['folder']} said: {said}")
    best = study["best"]["value"]
    require(best > BEST_ARM_GOAL, f"the best trial got {best}, and not over {BEST_ARM_GOAL}")
