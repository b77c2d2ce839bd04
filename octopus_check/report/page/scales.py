"""Axes: where a value falls, and how ticks are written."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from octopus_check.report.page.data import Chart

CHARACTER = 6.9  # the mean width of one, in a wide sans-serif font


@dataclass(frozen=True)
class AxisScale:
    low: float
    high: float
    start: float  # the positions of those two values
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return self.start + share * (self.end - self.start)


def round_ticks(values: Iterable[float], most: int) -> list[float]:
    """Evenly spaced round numbers that take in all the values."""
    listed = list(values)
    low, high = min(listed), max(listed)
    if math.isclose(low, high, rel_tol=1e-9):
        margin = abs(low) / 10 or 1
        low, high = low - margin, high + margin
    least = (high - low) / most
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(factor * unit for factor in (1, 2, 2.5, 5, 10) if factor * unit >= least * (1 - 1e-9))
    return [number * step for number in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


def value_ticks(chart: Chart, most: int) -> dict[float, str]:
    marks = [mark for series in chart.series for mark in series.marks]
    values = [each for mark in marks for each in (mark.y, mark.low, mark.high, mark.printed) if each is not None]
    values += [each.value for each in chart.thresholds]
    if chart.is_rate and not chart.is_gap:
        values += [0, 1] if max(values, default=1) > 0.25 else [0, 0.05]
    ticks = round_ticks([*values, 0] if chart.is_gap else values, most)
    suffix = "" if chart.is_gap else "%"
    return {tick: f"{100 * tick:.10g}{suffix}" if chart.is_rate else f"{tick:.10g}" for tick in ticks}


def uncrowded(ticks: dict[float, str], scale: AxisScale) -> dict[float, str]:
    """Without the labels that would run into the one before."""
    kept, edge = {}, -math.inf
    for value, text in sorted(ticks.items()):
        half = len(text) * CHARACTER / 2 + 2
        if scale(value) - half >= edge:
            kept[value], edge = text, scale(value) + half
    return kept


def digits_for(values: Sequence[float]) -> int:
    """Enough significant digits to tell the values apart, as 12346 from 12351."""
    spread, size = max(values) - min(values), max(map(abs, values))
    return min(3 + math.floor(math.log10(size / spread) + 0.5), 10) if spread else 3
