"""A small chart as an SVG image, in colours that suit light and dark themes."""

import base64
import math
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT = 680, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 660, 10, 192
_MOST_POINTS = 600
_INK = "#888"


@dataclass(frozen=True)
class Series:
    name: str
    points: list[tuple[float, float]]
    colour: str
    is_line: bool = False


class _Axis:
    def __init__(self, values: list[float], start: float, end: float, is_whole: bool) -> None:
        self._low, self._high, self._start, self._end = min(values), max(values), start, end
        if math.isclose(self._low, self._high, rel_tol=1e-6, abs_tol=1e-30):
            margin = 1 if is_whole else abs(self._low) / 10 + 1e-3
            self._low, self._high = self._low - margin, self._high + margin
        rough = max(self._high / 5 - self._low / 5, is_whole)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.ceil(self._low / step), math.floor(self._high / step)
        self.ticks = [step * number for number in range(first, last + 1)]

    def __call__(self, value: float) -> str:
        share = (value / 2 - self._low / 2) / (self._high / 2 - self._low / 2)
        return f"{self._start + share * (self._end - self._start):.1f}"


def _label(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.6g}{letter}"
    return f"{value:.6g}"


def _marks(series: Series, x: _Axis, y: _Axis) -> str:
    # They are counted from the end, so that the newest point is always drawn.
    points = series.points[:: -math.ceil(len(series.points) / _MOST_POINTS)]
    if series.is_line and len(points) > 1:
        path = " ".join(f"{x(across)},{y(up)}" for across, up in points)
        return f'<polyline points="{path}" fill="none" stroke="{series.colour}" stroke-width="2"/>'
    dots = "".join(f'<circle cx="{x(across)}" cy="{y(up)}" r="3"/>' for across, up in points)
    return f'<g fill="{series.colour}">{dots}</g>'


def chart(series: list[Series], x_name: str) -> str:
    """An `img`, since notebooks strip SVG from the HTML of one that they do not trust yet."""
    series = [one for one in series if one.points]
    if not series:
        return ""
    x = _Axis([across for one in series for across, _ in one.points], _LEFT, _RIGHT, True)
    y = _Axis([up for one in series for _, up in one.points], _BOTTOM, _TOP, False)
    parts = [
        f'<path d="M{_LEFT},{y(tick)}H{_RIGHT}" stroke="{_INK}" opacity="0.3"/>'
        f'<text x="{_LEFT - 8}" y="{y(tick)}" dy="4" text-anchor="end">{_label(tick)}</text>'
        for tick in y.ticks
    ]
    labels = [(x(tick), _BOTTOM + 18, _label(tick)) for tick in x.ticks]
    for across, up, text in [*labels, ((_LEFT + _RIGHT) / 2, _HEIGHT - 4, x_name)]:
        parts.append(f'<text x="{across}" y="{up}" text-anchor="middle">{escape(text)}</text>')
    parts += [_marks(one, x, y) for one in series]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="12" fill="{_INK}">{"".join(parts)}</svg>'
    )
    legend = " ".join(
        f'<span style="color:{one.colour};margin-right:1em">● {escape(one.name)}</span>'
        for one in series
    )
    return (
        f'<div>{legend}</div><img alt="{escape(series[0].name)} by {escape(x_name)}" '
        f'style="max-width:100%" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(svg.encode()).decode()}">'
    )
