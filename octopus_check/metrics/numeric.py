"""Numbers that come with a sample: from the engine, or from a recording's columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Sample
from octopus_check.metrics.base import Meter, Metric
from octopus_check.parsing.records import column_name as column_name
from octopus_check.parsing.values import Count, number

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
    column: str
    """The column's name."""
    kind: Literal["number", "rate"] = "number"
    """`rate` for a column of 0 and 1, or true and false."""

    @property
    def is_rate(self) -> bool:
        return self.kind == "rate"

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [column_value(sample, column_name(self.column), yes_no=self.is_rate) for sample in samples]


class Measured(Metric):
    """A built-in number, which a recording gives in the column of the same name."""

    @property
    def is_rate(self) -> bool:
        return False

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [column_value(sample, str(self.built_in)) for sample in samples]


class NormRatio(Measured):
    """The residual stream's norm after steering over its norm before, averaged from the last prompt token on."""

    built_in = "norm_ratio"
    origin = 1.0
    builtin: Literal["norm_ratio"]


class Cosine(Measured):
    """The cosine between the residual stream before and after steering, averaged from the last prompt token on."""

    built_in = "cosine"
    origin = 1.0
    builtin: Literal["cosine"]


def columns_read(metrics: Sequence[Metric]) -> set[str]:
    """The columns of a recording that these leaf metrics take their values from."""
    columns = set()
    for metric in metrics:
        if isinstance(metric, Column):
            columns.add(column_name(metric.column))
        elif isinstance(metric, Measured):
            columns.add(str(metric.built_in))
        else:
            columns.add("completion")
    return columns


class Nll(Measured):
    """The mean negative log-likelihood of the completion's tokens, in nats, under the unsteered model."""

    built_in = "nll"
    batched = True
    builtin: Literal["nll"]
    max_tokens: Count | None = None
    """Score only this many tokens from the start. It does not change a recording's `nll` column."""

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        scored: dict[Sample, float] = {}
        for model in dict.fromkeys(sample.model for sample in samples if sample.model):
            own = {s: s.exchange for s in samples if s.model == model and s.exchange}
            exchanges = [replace(each, completion=each.completion[: self.max_tokens]) for each in own.values()]
            scored |= zip(own, meter.services.mean_nll(model, exchanges), strict=True)
        return [scored[sample] if sample in scored else column_value(sample, "nll") for sample in samples]
