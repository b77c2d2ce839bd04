"""Metrics made of other metrics, and the parsing of a metric's definition."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.providers import credit
from octopus_check.core.parsing.values import Number
from octopus_check.metrics.base import BUILT_IN, KINDS, Meter, Metric


def _definition(value: Any, info: ValidationInfo) -> Metric:
    kinds = (*KINDS, "builtin")
    if not isinstance(value, dict) or not value:
        raise Invalid(f"a metric is defined with one of these keys: {', '.join(sorted(kinds))}")
    if "builtin" in value:
        if (name := str(value["builtin"])) not in BUILT_IN:
            raise Invalid(unknown("built-in metric", name, BUILT_IN), "builtin")
        return BUILT_IN[name].model_validate(value, context=info.context)
    keys = [key for key in value if key in KINDS]
    if not keys:
        first = next(iter(value))
        raise Invalid(unknown("kind of metric", first, kinds), first)
    return _kind_with(keys).model_validate(value, context=info.context)


def _kind_with(keys: list[str]) -> type[Metric]:
    """The kind that takes all these keys. A provider's metric may have an option named `above`, for instance."""
    fitting = [key for key in keys if set(keys) <= set(KINDS[key].valid_keys())]
    if len(fitting) > 1:
        named = [f"`{key}` of {credit(KINDS[key]) or 'octopus-check'}" for key in fitting]
        raise Invalid(f"this could define the metric {' or '.join(named)}; uninstall one of those packages")
    return KINDS[fitting[0] if fitting else keys[0]]


def _member(value: Any, info: ValidationInfo) -> Metric | str:
    return str(value) if isinstance(value, str) else _definition(value, info)


# The published schema replaces this marker with the union of all metrics.
METRIC_SCHEMA = {"$comment": "metric"}
Definition = Annotated[Metric, PlainValidator(_definition), WithJsonSchema(METRIC_SCHEMA)]
MetricOrName = Annotated[
    Metric | str, PlainValidator(_member), WithJsonSchema({"anyOf": [{"type": "string"}, METRIC_SCHEMA]})
]


class Threshold(Metric):
    """A numeric metric is above a value."""

    key = "above"
    above: Number
    """The threshold."""
    metric: MetricOrName
    """A metric's name or definition."""

    def members(self) -> Sequence[Metric | str]:
        return (self.metric,)

    def identity(self) -> object:
        return self.above

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [value > self.above for value in meter.values(self.metric)]


class LogicalMetric(Metric):
    members_are_rates = True

    def identity(self) -> object:
        return None

    def combine(self, values: Sequence[float]) -> bool:
        raise NotImplementedError

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [self.combine(values) for values in zip(*map(meter.values, self.members()), strict=True)]


class AllOf(LogicalMetric):
    """Every one of several yes/no metrics says yes."""

    key = "all"
    of: tuple[MetricOrName, ...] = Field(alias="all", min_length=1)
    """The metrics' names or definitions."""

    def members(self) -> Sequence[Metric | str]:
        return self.of

    def combine(self, values: Sequence[float]) -> bool:
        return all(values)


class AnyOf(LogicalMetric):
    """At least one of several yes/no metrics says yes."""

    key = "any"
    of: tuple[MetricOrName, ...] = Field(alias="any", min_length=1)
    """The metrics' names or definitions."""

    def members(self) -> Sequence[Metric | str]:
        return self.of

    def combine(self, values: Sequence[float]) -> bool:
        return any(values)


class Not(LogicalMetric):
    """A yes/no metric says no."""

    key = "not"
    of: MetricOrName = Field(alias="not")
    """A metric's name or definition."""

    def members(self) -> Sequence[Metric | str]:
        return (self.of,)

    def combine(self, values: Sequence[float]) -> bool:
        return not values[0]


class HarmonicMean(Metric):
    """The harmonic mean of each sample's scores, as in AxBench. It is 0 if any of them is."""

    key = "harmonic_mean"
    harmonic_mean: tuple[MetricOrName, ...] = Field(min_length=1)
    """The names or definitions of numeric metrics that are never negative, such as judges with `score: [0, 2]`."""

    @property
    def is_rate(self) -> bool:
        return False

    def members(self) -> Sequence[Metric | str]:
        return self.harmonic_mean

    def identity(self) -> object:
        return None

    def bounds_from(self, members: Sequence[tuple[float, float] | None]) -> tuple[float, float]:
        lows, highs = zip(*(bounds or (0.0, math.inf) for bounds in members), strict=True)
        return _harmonic([max(low, 0.0) for low in lows]), _harmonic([max(high, 0.0) for high in highs])

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        scores = list(zip(*map(meter.values, self.members()), strict=True))
        for sample, own in zip(samples, scores, strict=True):
            if min(own) < 0:
                raise ClaimError(f"{sample.where} has the score {min(own):g}, and a harmonic mean takes none below 0")
        return list(map(_harmonic, scores))


def _harmonic(scores: Sequence[float]) -> float:
    if 0 in scores or min(scores) == math.inf:
        return float(min(scores))
    return min(max(len(scores) / math.fsum(1 / score for score in scores), min(scores)), max(scores))  # for rounding
