"""Rendezvous time against tasks as SVG, on logarithmic axes."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from contest import Outcome
from units import show

WIDTH, HEIGHT = 720, 420
LEFT, RIGHT, TOP, BOTTOM = 80, 680, 40, 360
COLOURS = ("#0072b2", "#d55e00", "#009e73")
# The figure of each row that ends when every task is placed.
FIGURES = {"scale": "time", "core": "gathering"}

Point = tuple[float, float]


def _series(results: dict[str, Any]) -> dict[str, list[Point]]:
    """A contestant's name is that of its series, a comma and its size."""
    series: dict[str, list[Point]] = {}
    for row, figure in FIGURES.items():
        for name, fields in results["rows"].get(row, {}).get("outcomes", {}).items():
            outcome = Outcome(**fields)
            if outcome.samples:
                point = outcome.samples[0]["tasks"], statistics.median(outcome.values(figure))
                series.setdefault(name.rpartition(", ")[0], []).append(point)
    return series


class Axis:
    """Whole decades that cover the values, from pixel `start` to pixel `end`."""

    def __init__(self, values: list[float], start: int, end: int) -> None:
        self.low = math.floor(math.log10(min(values)))
        self.high = max(math.log10(max(values)) + 0.1, self.low + 1)
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, math.floor(self.high) + 1)]


def _text(x: float, y: float, anchor: str, text: str, colour: str = "#222") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def _grid(x: Axis, y: Axis) -> Iterator[str]:
    for tasks in x.ticks():
        yield f'<path d="M{x(tasks)} {TOP}V{BOTTOM}" stroke="#ddd"/>'
        yield _text(x(tasks), BOTTOM + 20, "middle", show("tasks", tasks))
    for seconds in y.ticks():
        yield f'<path d="M{LEFT} {y(seconds)}H{RIGHT}" stroke="#ddd"/>'
        yield _text(LEFT - 8, y(seconds) + 4, "end", show("time", seconds))
    yield _text(WIDTH / 2, 24, "middle", "Time until every task is placed, 8 tasks an agent")
    yield _text(WIDTH / 2, BOTTOM + 44, "middle", "tasks")


def svg(results: dict[str, Any]) -> str:
    series = _series(results)
    if not series:
        raise SystemExit(f"the plot needs one of the rows {' and '.join(FIGURES)}")
    points = [point for line in series.values() for point in line]
    x = Axis([tasks for tasks, _ in points], LEFT, RIGHT)
    y = Axis([seconds for _, seconds in points], BOTTOM, TOP)
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>', *_grid(x, y)]
    for place, ((name, line), colour) in enumerate(zip(series.items(), COLOURS, strict=False)):
        pixels = [(x(tasks), y(seconds)) for tasks, seconds in sorted(line)]
        path = "L".join(f"{across} {down}" for across, down in pixels)
        parts.append(f'<path d="M{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{cx}" cy="{cy}" r="4" fill="{colour}"/>' for cx, cy in pixels]
        parts.append(_text(LEFT + 12, TOP + 20 + 20 * place, "start", name, colour))
    frame = f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
