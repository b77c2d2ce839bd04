"""Numbers that come with a sample: from a recording's columns, or from scoring its completion."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator

from octopus_check.backend.services import SweepTraits
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.records import column_name as column_name
from octopus_check.core.parsing.values import Count, Number, number
from octopus_check.metrics.base import Meter, Metric, MetricRegistry

YES_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def column_value(sample: Sample, name: str, *, yes_no: bool = False) -> float:
    if name not in sample.columns:
        raise ClaimError(f"{sample.where} has no column {name!r}; the sweep's `columns` can give it another name")
    written = sample.columns[name]
    try:
        value = YES_NO[word] if yes_no and (word := str(written).strip().lower()) in YES_NO else number(str(written))
    except ValueError as error:
        raise ClaimError(f"{sample.where}: {name}: {error}") from error
    if yes_no and value not in (0, 1):
        raise ClaimError(f"{sample.where}: {name}: {written!r} is not 0, 1, true or false")
    return value


class Column(Metric):
    """A column of the recording."""

    key = "column"
    sees_the_intervention = True
    column: str
    """The column's name."""
    kind: Literal["number", "rate"] = "number"
    """`rate` for a column of 0 and 1, or true and false."""
    range: tuple[Number, Number] | None = None
    """The lowest and highest possible value, such as [0, 1]. Limits then assume nothing else."""

    @model_validator(mode="after")
    def _range_is_of_a_number(self) -> Self:
        if self.range and self.is_rate:
            raise Invalid("a rate's values are 0 and 1, so it takes no range", "range")
        if self.range and self.range[0] >= self.range[1]:
            raise Invalid("give the lowest value first", "range")
        return self

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.range

    def recorded_column(self, generates: bool) -> str:
        return column_name(self.column)

    def unmet(self, sweep: SweepTraits) -> str | None:
        return None if sweep.generates or sweep.recorded else "reads a column, which only a recording has"

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        column, is_rate = column_name(self.column), self.is_rate
        values = [column_value(sample, column, yes_no=is_rate) for sample in samples]
        for sample, value in zip(samples, values, strict=True) if self.range else ():
            self._require_in_range(sample, value)
        return values

    def _require_in_range(self, sample: Sample, value: float) -> None:
        if self.range and not self.range[0] <= value <= self.range[1]:
            low, high = self.range
            raise ClaimError(f"{sample.where}: {self.column}: {value:g} is outside its `range`, {low:g} to {high:g}")


def stated_range(registry: MetricRegistry, name: str) -> tuple[float, float]:
    """What any of a claim's metrics says of the column that this one reads, even if its limits make no use of it."""
    metric = registry[name]
    ranges = [
        each.range
        for each in registry.defined.values()
        if isinstance(each, Column) and isinstance(metric, Column) and each.column == metric.column and each.range
    ]
    return min((low for low, _ in ranges), default=-math.inf), max((high for _, high in ranges), default=math.inf)


def columns_read(metrics: Sequence[Metric], generates: bool = True) -> set[str]:
    """The columns of a recording that these leaf metrics take their values from."""
    return {metric.recorded_column(generates) for metric in metrics}


class Nll(Metric):
    """The mean negative log-likelihood of the completion's tokens, in nats, under the unsteered model."""

    built_in = "nll"
    batched = measures_damage = True
    builtin: Literal["nll"]
    max_tokens: Count | None = None
    """Score only this many tokens from the start. It does not change a recording's `nll` column."""

    @property
    def is_rate(self) -> bool:
        return False

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf

    def recorded_column(self, generates: bool) -> str:
        return "nll"

    def unmet(self, sweep: SweepTraits) -> str | None:
        return None if sweep.generates else "scores a completion, and a sweep that reads has none; use `loss`"

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        scored: dict[Sample, float] = {}
        for model in dict.fromkeys(sample.model for sample in samples if sample.model):
            own = {s: s.exchange for s in samples if s.model == model and s.exchange}
            exchanges = [replace(each, completion=each.completion[: self.max_tokens]) for each in own.values()]
            scored |= zip(own, meter.services.mean_nll(model, exchanges), strict=True)
        return [scored[sample] if sample in scored else column_value(sample, "nll") for sample in samples]
