"""W5: how fast PPO trains on Pong, and how many bytes its samples take on their way."""

from contextlib import closing
from dataclasses import replace

from relay import Relay

from .peers import SB3
from .processes import started, timed
from .report import Target
from .rollq import Rollq, read_training
from .speed import RATE, Speed

BYTES_A_STEP = Target("<", 1000)


def bytes_a_step(rollq: Rollq) -> float:
    """All that a worker sends for one batch, heartbeats too. Without a lag it samples no other."""
    with rollq.services("--exec", "always", worker=False) as services:
        port = int(services.url.rpartition(":")[2])
        with (
            closing(Relay(port)) as relay,
            started([*rollq.worker_command(relay.url), "--exec", "always"]),
        ):
            settings = ("rollout.lag=0", "stop.updates=1", "train.epochs=1")
            output, _ = timed(rollq.train_command("w5", services, *settings))
            return relay.carried[0] / read_training(output).steps


def measure_w5(speed: Speed) -> None:
    report = speed.report
    report.section("W5", "PPO on Pong, with the standard Atari network")
    with report.attempt("samples"):
        report.judge("sent by a worker", bytes_a_step(speed.rollq), "B/step", BYTES_A_STEP)
    # Each run takes minutes.
    replace(speed, runs=1, peers=[peer for peer in speed.peers if peer == SB3]).compare("w5", RATE)
