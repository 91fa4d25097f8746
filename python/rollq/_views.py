"""A training or a study as HTML. Every text passes through `escape`."""

import itertools
import math
import statistics
from collections.abc import Iterable
from html import escape
from typing import Any

from ._chart import Series, chart

Row = dict[str, Any]

_BLUE, _ORANGE, _GREY, _RED, _GREEN = "#3b82f6", "#e8790c", "#909090", "#e04545", "#2da44e"
_BEST_TRIALS_SHOWN = 5
# A study that only its time ends has the most trials that any may have.
_TRIALS_UNTIL_A_TIME = 1_000_000


def framed(body: str) -> str:
    """The classes keep MathJax from taking the text between two dollars for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:680px">{body}</div>'


def paragraph(text: str, colour: str = "inherit") -> str:
    style = f"margin:4px 0;white-space:pre-wrap;overflow-wrap:anywhere;color:{colour}"
    return f'<div style="{style}">{escape(text)}</div>'


def _shown(value: Any) -> str:
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)


def _heading(status: Row, progress: float | None, facts: Iterable[str]) -> str:
    """Without `progress` the bar moves to and fro while the job runs."""
    state = status["status"]
    if progress is None and state not in ("queued", "running"):
        progress = 0
    colour = {"done": _GREEN, "failed": _RED, "cancelled": _GREY}.get(state, _BLUE)
    value = "" if progress is None else f'value="{progress:.4f}"'
    if status.get("stopped_by"):
        state += f", at stop.{status['stopped_by']}"
    elif progress and state == "running":
        state += f", {math.floor(100 * progress)}%"
    minutes, seconds = divmod(round(status["seconds"] or 0), 60)
    html = (
        f"<div><b>{escape(status['name'])}</b> ({escape(status['job'])}): {escape(state)}</div>"
        f'<progress {value} style="width:100%;accent-color:{colour}"></progress>'
        + paragraph(" · ".join([*facts, f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"]))
    )
    if status["error"]:
        return html + paragraph(status["error"], _RED)
    if status["status"] in ("queued", "running"):
        remarks = [f"{key}: {status[key]}" for key in ("waiting", "working") if status[key]]
        html += "".join(paragraph(text, _ORANGE) for text in [*remarks, *status["notes"]])
    return html


def _points(rows: list[Row], x: str, y: str) -> list[tuple[float, float]]:
    return [(row[x], row[y]) for row in rows if row.get(y) is not None]


def training_view(status: Row, rows: tuple[list[Row], list[Row]] | None) -> str:
    updates, evaluations = rows or ([], [])
    facts = [f"update {status['updates']:,}", f"{status['steps']:,} steps"]
    if status["steps_per_second"]:
        facts.append(f"{status['steps_per_second']:,.0f} steps/s")
    for label, key in (("return", "return_mean"), ("evaluation", "evaluation_return")):
        if status[key] is not None:
            facts.append(f"{label} {_shown(float(status[key]))}")
    series = [
        Series("return", _points(updates, "steps", "return_mean"), _BLUE, is_line=True),
        Series("evaluation", _points(evaluations, "steps", "return_mean"), _ORANGE),
    ]
    # An offline job has no returns.
    if updates and "episodes" not in updates[-1]:
        losses = [name for name in updates[-1] if name.endswith("loss")]
        series = [Series(name, _points(updates, "steps", name), _BLUE, True) for name in losses[:1]]
    return _heading(status, status.get("progress"), facts) + chart(series, "steps")


def study_view(status: Row, rows: list[Row] | None) -> str:
    counts, trials = status["counts"], rows or []
    ended = counts["done"] + counts["pruned"] + counts["failed"]
    total = None if counts["trials"] in (0, _TRIALS_UNTIL_A_TIME) else counts["trials"]
    facts = [f"{ended:,} of {total:,} trials" if total else f"{ended:,} trials"]
    facts += [
        f"{counts[kind]:,} {kind}" for kind in ("running", "pruned", "failed") if counts[kind]
    ]
    progress = 1 if status["status"] == "done" else total and ended / total
    html = _heading(status, progress, facts)
    done, pruned, failed = (
        [trial for trial in trials if trial["status"] == kind]
        for kind in ("done", "pruned", "failed")
    )
    ranked = [trial for trial in done or pruned if trial["value"] is not None]
    if ranked and status["best"]:
        values = [trial["value"] for trial in ranked]
        # The status names the best trial, and not the study's mode.
        is_more_better = status["best"]["value"] > statistics.fmean(values)
        best = itertools.accumulate(values, max if is_more_better else min)
        record = [(trial["trial"], value) for trial, value in zip(ranked, best, strict=True)]
        series = [
            Series(status["metric"], _points(done, "trial", "value"), _BLUE),
            Series("pruned", _points(pruned, "trial", "value"), _GREY),
            Series("best so far", record, _ORANGE, is_line=True),
        ]
        ranked.sort(key=lambda trial: trial["value"], reverse=is_more_better)
        html += chart(series, "trial") + _table(ranked[:_BEST_TRIALS_SHOWN], status["metric"])
    if failed:
        html += paragraph(f"trial {failed[0]['trial']} failed: {failed[0]['error']}", _RED)
    return html


def _table(trials: list[Row], metric: str) -> str:
    names = list(dict.fromkeys(k for trial in trials for k in trial if k.startswith("params.")))
    lines = [["trial", metric, *(name.removeprefix("params.") for name in names)]]
    lines += [[_shown(trial.get(key)) for key in ("trial", "value", *names)] for trial in trials]
    html = ""
    for number, line in enumerate(lines):
        tag, style = "td" if number else "th", "padding:2px 10px;text-align:right"
        cells = (f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in line)
        html += f"<tr>{''.join(cells)}</tr>"
    return f'<div style="overflow-x:auto"><table style="margin:0">{html}</table></div>'
