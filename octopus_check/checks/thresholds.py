"""Refuses a threshold that does not mean what it seems to, on the scale of its metric."""

import math
from collections.abc import Iterable

from octopus_check.checks.base import Check
from octopus_check.core.parsing.closed import Invalid
from octopus_check.metrics.base import Metric, MetricRegistry
from octopus_check.metrics.logic import Threshold


def verify_thresholds(check: Check, registry: MetricRegistry, metric: str) -> None:
    """A `cap` must leave the values a way to pass each threshold, and a way to fail it."""
    verify_percentages(check, registry, metric)
    for part in registry.parts(metric):
        if isinstance(part, Threshold):
            low, high = _caps(registry, part.metric)
            _require(low <= part.above < high, metric, "above", part.above)
    low, high = _caps(registry, metric)
    for key in check.thresholds:
        if not isinstance(value := getattr(check, key), float | int):
            continue
        if key in ("above", "below"):
            _require(low < value < high, metric, key, value)
        elif all(own == metric for _, own in check.reads()):  # a gap. With no lower end, values are taken to end at 0
            floor = (registry.bounds(metric) or (low, high))[0]
            _require(value < high - (floor if math.isfinite(floor) else 0), metric, key, value)


def _caps(registry: MetricRegistry, metric: Metric | str) -> tuple[float, float]:
    """Its own, or the highest value that those of its members allow."""
    low, high = registry[metric].caps
    if not registry[metric].is_rate and any(part.cap is not None for part in registry.parts(metric)):
        high = min(high, (registry.bounds(metric) or (low, high))[1])
    return low, high


def _require(is_open: bool, metric: str, key: str, value: float) -> None:
    if not is_open:
        raise Invalid(
            f"the `cap` in {metric!r} would decide `{key}: {value:g}` by itself. Put it further out, or if values can "
            "be negative, give both ends with `cap: [LOW, HIGH]`"
        )


def verify_percentages(check: Check, registry: MetricRegistry, metric: str, seen: Iterable[float] = ()) -> None:
    """`50%` is 0.5, also on a scale of 0 to 100. The range shows that on loading, and the values `seen` in a run."""
    if not check.percentages or registry[metric].is_rate or registry[metric].origin:  # that of a ratio is 1
        return
    if registry[metric].cap is not None:  # which hides the scale
        key = check.percentages[0]
        raise Invalid(f"{metric!r} is capped, so give `{key}` in its own units, and not as a percentage", key)
    farthest = max(filter(math.isfinite, (*(registry.bounds(metric) or ()), *seen)), key=abs, default=0)
    if abs(farthest) > 1:
        key = check.percentages[0]
        raise Invalid(
            f"a percentage in `{key}` stands for {getattr(check, key):g}, but {metric!r} is no share: it reaches "
            f"{farthest:g}. Give the value in the metric's own units",
            key,
        )
