"""Refuses a threshold that does not mean what it seems to, on the scale of its metric."""

import math
from collections.abc import Iterable

from octopus_check.checks.base import Check
from octopus_check.metrics.base import Metric, MetricRegistry
from octopus_check.metrics.logic import Threshold
from octopus_check.parsing.closed import Invalid


def verify_thresholds(check: Check, registry: MetricRegistry, metric: str) -> None:
    """A `cap` must leave the values a way to pass each threshold, and a way to fail it."""
    verify_percentages(check, registry, metric)
    for part in registry.parts(metric):
        if isinstance(part, Threshold):
            _verify_level(registry, part.metric, "above", part.above)
    for key in check.thresholds:
        if not isinstance(value := getattr(check, key), float | int):
            continue
        if key in ("above", "below"):
            _verify_level(registry, metric, key, value)
        elif registry[metric].cap is not None:
            low, high = registry.bounds(metric) or registry[metric].caps
            if value >= high - (low if math.isfinite(low) else 0):
                raise Invalid(f"the `cap` of {metric!r} keeps every gap within `{key}`, whatever the values are", key)


def _verify_level(registry: MetricRegistry, metric: Metric | str, key: str, value: float) -> None:
    low, high = registry[metric].caps
    if not low < value < high:
        cap = high if value >= high else low
        raise Invalid(f"a `cap` of {cap:g} decides `{key}: {value:g}`, whatever the values are. Put it further out")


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
