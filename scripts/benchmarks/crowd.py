"""Hundreds of workers: their rate, and what each fragment costs the broker and the learner."""

from dataclasses import dataclass

from .fleet import crew, rate_from_now, sleeping_job, update_rows
from .processes import Program
from .report import Report, Target
from .rollq import Rollq

FEW, MANY = 20, 200
STEPS = 10
STEP_SECONDS = 0.05
WINDOW_SECONDS = 15
FLAT = Target("<=", 1.25)


@dataclass(frozen=True)
class Crowd:
    share_of_ideal: float
    # Processor seconds for each fragment.
    broker: float
    learner: float


def processor_seconds(program: Program) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in program.processes())


def run_crowd(rollq: Rollq, workers: int) -> Crowd:
    settings = (
        *(f"rollout.{key}={workers}" for key in ("envs", "lanes")),
        f"rollout.steps={STEPS}",
        f"env.params.step_ms={1000 * STEP_SECONDS}",
    )
    with (
        rollq.services(worker=False) as services,
        crew(rollq, services.url, workers),
        sleeping_job(rollq, services, *settings) as job,
    ):

        def totals() -> list[float]:
            fragments = update_rows(job)[-1]["steps"] / STEPS
            return [fragments, *map(processor_seconds, (services.broker, services.learner))]

        rate_from_now(job)
        before = totals()
        rate = rate_from_now(job, WINDOW_SECONDS)
        fragments, broker, learner = (
            end - start for start, end in zip(before, totals(), strict=True)
        )
    return Crowd(rate * STEP_SECONDS / workers, broker / fragments, learner / fragments)


def measure_crowd(rollq: Rollq, report: Report) -> None:
    report.section("Crowd", f"Sleep-v0, {1000 * STEPS * STEP_SECONDS:.0f} ms a rollout")
    with report.attempt("crowd"):
        few, many = run_crowd(rollq, FEW), run_crowd(rollq, MANY)
        report.figure(f"{FEW} workers, of the ideal rate", 100 * few.share_of_ideal, "%")
        report.judge(f"{MANY} workers", 100 * many.share_of_ideal, "%", Target(">=", 90))
        for part, small, large in [
            ("broker", few.broker, many.broker),
            ("learner", few.learner, many.learner),
        ]:
            report.figure(f"{part}, a fragment of {FEW} workers", 1e3 * small, "ms")
            report.figure(f"{part}, a fragment of {MANY} workers", 1e3 * large, "ms")
            report.judge(f"{part}'s growth", large / small, "times", FLAT)
