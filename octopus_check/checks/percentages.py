"""Refuses a percentage as the threshold of a number that is no share: `50%` is 0.5, also on a scale of 0 to 100."""

import math
from collections.abc import Iterable

from octopus_check.checks.base import Check
from octopus_check.metrics.base import MetricRegistry
from octopus_check.parsing.closed import Invalid


def verify_percentages(check: Check, registry: MetricRegistry, metric: str, seen: Iterable[float] = ()) -> None:
    """By the metric's range on loading, and by the values that were `seen` in a run."""
    if not check.percentages or registry[metric].is_rate or registry[metric].origin:  # that of a ratio is 1
        return
    farthest = max(filter(math.isfinite, (*(registry.bounds(metric) or ()), *seen)), key=abs, default=0)
    if abs(farthest) > 1:
        key = check.percentages[0]
        raise Invalid(
            f"a percentage in `{key}` stands for {getattr(check, key):g}, but {metric!r} is no share: it reaches "
            f"{farthest:g}. Give the value in the metric's own units",
            key,
        )
