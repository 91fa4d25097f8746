"""The kernels and whole jobs against the roof, and the jobs beside the peers."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

import psutil

from .peers import SB3, Peer
from .processes import timed
from .report import Report, Target
from .rollq import Rollq, Services
from .runs import Run
from .workloads import cartpole_operations, read_job

# How many times as fast as Stable-Baselines3 rollq is to be, on any processor.
TARGETS = {
    ("w1", SB3): Target(">=", 15),
    ("w2", SB3): Target(">=", 15),
    ("w5", SB3): Target(">=", 1),
}

# PyTorch's threads spin for each other, so other work slows a peer tenfold and flatters rollq.
OTHER_LOAD = Target("<", 25)

# Of the matrix products in the whole of W3.
W3_GFLOP = 37
W3_COLD_EXTRA = Target("<=", 0.2)


@dataclass(frozen=True)
class Measure:
    unit: str
    of: Callable[[Run], float]
    more_is_faster: bool


RATE = Measure("steps/s", lambda run: run.training.steps_per_second, more_is_faster=True)
COMMAND_TIME = Measure("s", lambda run: run.command_seconds, more_is_faster=False)


def other_load() -> float:
    return psutil.cpu_percent(interval=1)


@dataclass
class Speed:
    rollq: Rollq
    peers: Sequence[Peer]
    runs: int
    report: Report

    def kernel_timings(self, *arguments: str) -> Any:
        return json.loads(timed([self.rollq.programs / "kernel_bench", *arguments])[0])

    def roof(self) -> float:
        """One core's GFLOP/s at this moment. No case has this name, so none is timed."""
        return float(self.kernel_timings("roof")["roof_gflops"])

    def kernels(self) -> None:
        self.report.section("Kernels", "the fused back end on one core")
        with self.report.attempt("rollq"):
            timings = self.kernel_timings()
            self.report.figure("roof of multiply-adds", timings["roof_gflops"], "GFLOP/s")
            self.kernel_cases(timings)
            if timings["instruction_set"] == "AMX":
                self.kernel_cases(self.kernel_timings("train_2x", "AVX3"))

    def kernel_cases(self, timings: Any) -> None:
        for name, case in timings["cases"].items():
            label = f"{name}, {case['rows']} rows, {timings['instruction_set']}"
            note = f"{case['roof_share']:.0%} of the roof, {case['microseconds']:,.1f} µs"
            self.report.figure(label, case["gflops"], "GFLOP/s", note)

    def w1(self) -> None:
        self.report.section("W1", "throughput of PPO on CartPole-v1")
        self.compare("w1", RATE)

    def w2(self) -> None:
        self.report.section("W2", "time from a cold command to a solved CartPole-v1")
        self.compare("w2", COMMAND_TIME)

    def w3(self) -> None:
        self.report.section("W3", "small batches of PPO on Pendulum-v1")
        seconds = None
        with self.report.attempt("rollq on running services"):
            with self.rollq.services() as services:
                # The first job also waits for the learner and the worker to start.
                self.rollq.train("w3", seed=0, services=services)
                runs, roofs = self.runs_with_roofs("w3", services)
            seconds = self.summarise("rollq, command on running services", runs, COMMAND_TIME)
            self.report.median("one core's roof", roofs, "GFLOP/s")
            pairs = zip(runs, roofs, strict=True)
            ratio = median(run.command_seconds * roof / W3_GFLOP for run, roof in pairs)
            self.report.figure(f"over {W3_GFLOP} GFLOP at that roof", ratio, "x")
        if cold_runs := self.compare("w3", RATE):
            cold = self.summarise("rollq, cold command", cold_runs, COMMAND_TIME)
            if seconds is not None:
                self.report.judge("more than on services", cold - seconds, "s", W3_COLD_EXTRA)

    def wide(self) -> None:
        self.report.section("Wide", "PPO with 2x512 networks, against the roof of all cores")
        with self.report.attempt("rollq"):
            runs, roofs = self.runs_with_roofs("wide")
            self.summarise("rollq", runs, RATE)
            gflop_per_step = cartpole_operations(read_job("wide")) / 1e9
            rates = [RATE.of(run) * gflop_per_step for run in runs]
            self.report.median("matrix products", rates, "GFLOP/s")
            self.report.median("one core's roof", roofs, "GFLOP/s")
            cores = len(os.sched_getaffinity(0))
            share = median(rate / (roof * cores) for rate, roof in zip(rates, roofs, strict=True))
            self.report.figure("share of the roof", 100 * share, "%")

    def rollq_runs(self, workload: str) -> list[Run]:
        return [self.rollq.train(workload, seed + 1, None) for seed in range(self.runs)]

    def runs_with_roofs(
        self, workload: str, services: Services | None = None
    ) -> tuple[list[Run], list[float]]:
        """A shared core's speed drifts, so each run gets the higher of the roofs around it."""
        runs, roofs = [], [self.roof()]
        for seed in range(self.runs):
            runs.append(self.rollq.train(workload, seed + 1, services))
            roofs.append(self.roof())
        return runs, [max(around) for around in pairwise(roofs)]

    def summarise(self, label: str, runs: Sequence[Run], measure: Measure) -> float:
        return self.report.median(label, [measure.of(run) for run in runs], measure.unit)

    def compare(self, workload: str, measure: Measure) -> list[Run]:
        """Reports rollq, each peer and the ratio between them. Returns rollq's runs."""
        runs: list[Run] = []
        ours = None
        with self.report.attempt("rollq"):
            runs = self.rollq_runs(workload)
            ours = self.summarise("rollq", runs, measure)
        for peer in self.peers:
            with self.report.attempt(peer.name):
                self.compare_with(peer, workload, measure, ours)
        for target_workload, peer in TARGETS:
            if target_workload == workload and peer not in self.peers:
                self.report.line(f"speed against {peer.name}", "-", "", "target not checked")
        return runs

    def compare_with(self, peer: Peer, workload: str, measure: Measure, ours: float | None) -> None:
        target = TARGETS.get((workload, peer))
        if target:
            self.report.judge("processor busy with other work", other_load(), "%", OTHER_LOAD)
        # Peers are slow, so only a figure that decides a target is repeated.
        runs = [peer.train(workload, seed + 1) for seed in range(self.runs if target else 1)]
        theirs = self.summarise(peer.name, runs, measure)
        if ours is None:
            return
        ratio = ours / theirs if measure.more_is_faster else theirs / ours
        if target:
            self.report.judge(f"speed against {peer.name}", ratio, "x", target)
        else:
            self.report.figure(f"speed against {peer.name}", ratio, "x")
