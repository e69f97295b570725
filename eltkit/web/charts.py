"""The geometry of the small charts and the timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from eltkit.history.search import Step
from eltkit.history.views import Day


@dataclass(frozen=True)
class Bar:
    """One bar of a chart, for a day or a step. `start` and `length` are percentages of the axis."""

    item: Any
    start: float
    length: float


def bars(days: Sequence[Day], measure: str) -> list[Bar]:
    """One upright bar for each day, measured from the top. Any value above zero is tall enough to see."""
    values = [getattr(day, measure) for day in days]
    heights = [round(max(value * 100 / max(values), 4), 1) if value else 0 for value in values]
    return [Bar(day, round(100 - height, 1), height) for day, height in zip(days, heights, strict=True)]


def spark(days: Sequence[Day], measure: str) -> Markup:
    """The bars of `bars` as one SVG path, four units apart."""
    return Markup(
        "".join(f"M{at * 4} 100v-{bar.length}h3V100z" for at, bar in enumerate(bars(days, measure)) if bar.length)
    )


def timeline(steps: Sequence[Step], seconds: float | None) -> tuple[float, list[Bar]]:
    """The length of the axis, and each step's place on it."""
    whole = max(seconds or 0, *(step.at or 0 for step in steps), 0.001)
    placed = []
    for step in steps:
        end = step.at or 0
        start = max(end - step.result.get("seconds", 0), 0)
        length = max((end - start) * 100 / whole, 0.6)
        placed.append(Bar(step, round(min(start * 100 / whole, 100 - length), 2), round(length, 2)))
    return whole, placed
