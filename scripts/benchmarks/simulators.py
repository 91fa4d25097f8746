"""Jobs on users' environments, against what the environment or the learner allows."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import gymnasium

from .report import Target
from .speed import RATE, Speed
from .workloads import read_job

OF_THE_SIMULATOR = Target(">=", 80)
OF_THE_BUILT_IN = Target(">=", 70)
BARE_STEPS = 50_000


def bare_rate(name: str) -> float:
    """Steps a second of one Gymnasium environment that acts at random, with nothing else to do."""
    env = gymnasium.make(name, disable_env_checker=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(BARE_STEPS)]
    start = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return BARE_STEPS / (time.perf_counter() - start)


def bare_rate_of_all_cores(name: str) -> float:
    cores = len(os.sched_getaffinity(0))
    with ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(bare_rate, [name] * cores))


def judge_share(speed: Speed, label: str, pairs: list[tuple[float, float]], target: Target) -> None:
    """Each pair is rollq's rate and the other, measured one after the other."""
    speed.report.median("rollq", [ours for ours, _ in pairs], RATE.unit)
    speed.report.median(label, [other for _, other in pairs], RATE.unit)
    speed.report.judge("share of that", 100 * median(a / b for a, b in pairs), "%", target)


def measure_w1_python(speed: Speed) -> None:
    speed.report.section("W1 in Python", "the same on Gymnasium's own CartPole-v1")
    rates = [bare_rate(read_job("w1-python").env) for _ in range(speed.runs)]
    speed.report.median("the environment alone, on one core", rates, RATE.unit)
    speed.compare("w1-python", RATE)


def measure_w6(speed: Speed) -> None:
    speed.report.section("W6", "PPO on HalfCheetah-v5")
    with speed.report.attempt("rollq"):
        pairs = [
            (RATE.of(speed.rollq.train("w6", seed + 1)), bare_rate_of_all_cores(read_job("w6").env))
            for seed in range(speed.runs)
        ]
        judge_share(speed, "the environment alone, on all cores", pairs, OF_THE_SIMULATOR)
        for peer in speed.peers:
            speed.compare_with(peer, "w6", RATE, median(ours for ours, _ in pairs))


def measure_w8(speed: Speed) -> None:
    speed.report.section("W8", "PPO on Gymnasium's vector CartPole, with 1,024 environments")
    with speed.report.attempt("rollq"):
        train = speed.rollq.train
        pairs = [
            (RATE.of(train("w8", seed + 1)), RATE.of(train("w8-built-in", seed + 1)))
            for seed in range(speed.runs)
        ]
        judge_share(speed, "the same job on the built-in CartPole", pairs, OF_THE_BUILT_IN)
