"""What smaller and fewer policies save on a slow link, with the standard Atari network."""

from contextlib import closing

from relay import Relay

from .processes import started, timed
from .report import Report, Target
from .rollq import Rollq, read_training

MEGABITS = 100
UPDATES = 8
POLICY_MEGABYTES = 6.75
# Batches so small that the link, and not the learner, is the limit.
SMALL_BATCHES = (
    *("rollout.envs=2", "rollout.lanes=2", "rollout.steps=8", "rollout.lag=0"),
    *("train.epochs=1", f"stop.updates={UPDATES}"),
)
CASES = [
    ("every update", (), 1),
    ("half precision", ("rollout.half_precision=true",), 1 / 2),
    ("and every fourth update", ("rollout.half_precision=true", "rollout.publish_every=4"), 1 / 8),
]


def run_over_link(rollq: Rollq, settings: tuple[str, ...]) -> tuple[float, float]:
    """Megabytes that reach the worker, and seconds, for each update."""
    with rollq.services("--exec", "always", worker=False) as services:
        port = int(services.url.rpartition(":")[2])
        with (
            closing(Relay(port, 0, MEGABITS)) as relay,
            started([*rollq.worker_command(relay.url), "--exec", "always"]),
        ):
            output, _ = timed(rollq.train_command("w5", services, *SMALL_BATCHES, *settings))
            return relay.carried[1] / 1e6 / UPDATES, read_training(output).seconds / UPDATES


def measure_link(rollq: Rollq, report: Report) -> None:
    report.section("Link", f"PPO on Pong, one worker behind {MEGABITS} Mbit/s, two tasks an update")
    for label, settings, share in CASES:
        with report.attempt(label):
            megabytes, seconds = run_over_link(rollq, settings)
            once = Target("<=", 1.05 * share * POLICY_MEGABYTES)
            report.judge(f"{label}, to the worker", megabytes, "MB/update", once)
            report.figure(label, seconds, "s/update")
