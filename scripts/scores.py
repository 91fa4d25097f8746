"""Trains a job on several tasks and seeds, and shows the returns as a table and as curves."""

import argparse
import json
import math
import resource
import shutil
import statistics
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The returns of CleanRL's and Tianshou's PPO after a million steps. docs/scores.md has the sources.
PUBLISHED: dict[str, dict[str, int]] = {
    "HalfCheetah-v5": {"CleanRL": 1443, "Tianshou": 5784},
    "Hopper-v5": {"CleanRL": 2383, "Tianshou": 2609},
    "Walker2d-v5": {"CleanRL": 2288, "Tianshou": 3589},
    "Ant-v5": {"Tianshou": 3258},
}

CURVE_POINTS = 50
# In pixels: a panel, and the plot inside it.
PANEL_WIDTH, PANEL_HEIGHT = 230, 190
LEFT, TOP, WIDTH, HEIGHT = 44, 24, 176, 140


@dataclass(frozen=True)
class Run:
    """`curve` has steps and the mean return of the last 100 episodes, and ends with the run."""

    curve: list[tuple[int, float]]
    processor_seconds: float

    @property
    def score(self) -> float:
        return self.curve[-1][1]


def seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def curve_in(folder: Path) -> list[tuple[int, float]]:
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    points = [(row["steps"], row["return_mean"]) for row in rows if row["return_mean"] is not None]
    if not points:
        raise SystemExit(f"scores: no episode ended in {folder}; give the job a later stop")
    return points[:: -math.ceil(len(points) / CURVE_POINTS)][::-1]


def run_of(options: argparse.Namespace, task: str, seed: int) -> Run | None:
    folder = options.out / f"{options.job.stem}-{task}-{seed}"
    summary = folder / "score.json"
    if not summary.exists():
        if options.finished:
            return None
        # An interrupted run starts again, so that its time is that of a whole one.
        shutil.rmtree(folder, ignore_errors=True)
        command = [options.bin / "rollq", "train", options.job, "--local", "--out", folder]
        keys = ["--set", f"env.gymnasium={task}", "--set", f"seed={seed}"]
        before = seconds_of_children()
        if subprocess.run([*command, *keys], stdout=subprocess.DEVNULL, check=False).returncode:
            raise SystemExit(f"scores: {task} failed with seed {seed}; the reason is above")
        run = Run(curve_in(folder), seconds_of_children() - before)
        summary.write_text(json.dumps(asdict(run)))
    return Run(**json.loads(summary.read_text()))


def table(runs: dict[str, list[Run]]) -> str:
    lines = ["| task | median | each seed | processor time |", "|---|---|---|---|"]
    for task, seeds in runs.items():
        median = statistics.median(run.score for run in seeds)
        each = "; ".join(f"{run.score:,.0f}" for run in seeds)
        minutes = statistics.median(run.processor_seconds for run in seeds) / 60
        lines.append(f"| {task} | {median:,.0f} | {each} | {minutes:.1f} min |")
    return "\n".join(lines)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def panel(task: str, runs: list[Run]) -> list[str]:
    published = PUBLISHED.get(task, {})
    values = [0, *published.values(), *(value for run in runs for _, value in run.curve)]
    unit = 10.0 ** math.floor(math.log10(max(map(abs, values)) or 1))
    low, high = math.floor(min(values)), (math.floor(max(values) / unit) + 1) * unit
    steps = max(run.curve[-1][0] for run in runs)

    def height_of(value: float) -> float:
        return float(TOP + HEIGHT * (high - value) / (high - low))

    parts = [
        text(LEFT + WIDTH / 2, TOP - 8, task, "middle"),
        f'<path d="M{LEFT} {TOP}v{HEIGHT}h{WIDTH}" fill="none" stroke="#555"/>',
        text(LEFT + WIDTH, TOP + HEIGHT + 14, f"{steps / 1e6:.1f}M steps", "end"),
        *(text(LEFT - 4, height_of(tick) + 4, f"{tick:,g}", "end") for tick in (0, high / 2, high)),
    ]
    for place, (name, value) in enumerate(published.items()):
        level = height_of(value)
        parts.append(f'<path d="M{LEFT} {level:.0f}h{WIDTH}" stroke="#999" stroke-dasharray="3"/>')
        # The lower name goes under its line, since two lines may be close.
        parts.append(text(LEFT + 4, level + (11 if place < len(published) - 1 else -3), name))
    for run in runs:
        points = (f"{LEFT + WIDTH * at / steps:.0f},{height_of(y):.0f}" for at, y in run.curve)
        parts.append(f'<polyline points="{" ".join(points)}" fill="none" stroke="#1f6fd0"/>')
    return parts


def figure(runs: dict[str, list[Run]]) -> str:
    size = f'width="{PANEL_WIDTH * len(runs)}" height="{PANEL_HEIGHT}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">',
        f'<rect {size} fill="white"/>',
    ]
    for place, (task, seeds) in enumerate(runs.items()):
        parts += [f'<g transform="translate({place * PANEL_WIDTH})">', *panel(task, seeds), "</g>"]
    return "\n".join([*parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/scores", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the runs")
    parser.add_argument("--job", type=Path, default=ROOT / "configs/mujoco/ppo.toml")
    parser.add_argument("--tasks", nargs="+", default=list(PUBLISHED), help="Gymnasium ids")
    parser.add_argument("--seeds", nargs="+", type=int, default=[201, 202, 203])
    parser.add_argument("--svg", type=Path, help="the file for the curves")
    parser.add_argument(
        "--finished", action="store_true", help="show the runs that have ended, and make none"
    )
    options = parser.parse_args()
    runs: dict[str, list[Run]] = {}
    for seed in options.seeds:
        for task in options.tasks:
            if run := run_of(options, task, seed):
                runs.setdefault(task, []).append(run)
    print(table(runs))
    if options.svg:
        options.svg.write_text(figure(runs))


if __name__ == "__main__":
    main()
