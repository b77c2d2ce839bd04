"""Numbers that come with a sample: from the engine, or from a recording's columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from octopus_check.backend.queries import Query
from octopus_check.backend.readings import Values
from octopus_check.backend.services import SweepTraits
from octopus_check.datatypes.samples import Sample
from octopus_check.metrics.base import Meter, Metric
from octopus_check.metrics.columns import Column as Column
from octopus_check.metrics.columns import column_value as column_value
from octopus_check.metrics.reading import Read, own_tokens
from octopus_check.parsing.records import column_name as column_name
from octopus_check.parsing.values import Count


class Geometry(Read):
    origin = 1.0
    part: ClassVar[int]  # of the two values that each token has

    def queries_of(self, sample: Sample) -> list[Query]:
        return [own_tokens("geometry", sample)] if sample.edits else []

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return float(found[0][:, self.part].mean(dtype=float)) if found else self.origin


class NormRatio(Geometry):
    """The residual stream's norm after steering over its norm before, averaged from the last prompt token on.

    In a sweep that reads, it is averaged over the text's tokens.
    """

    built_in = "norm_ratio"
    part = 0
    builtin: Literal["norm_ratio"]


class Cosine(Geometry):
    """The cosine between the residual stream before and after steering, averaged as `norm_ratio` is."""

    built_in = "cosine"
    part = 1
    builtin: Literal["cosine"]


def columns_read(metrics: Sequence[Metric], generates: bool = True) -> set[str]:
    """The columns of a recording that these leaf metrics take their values from."""
    columns = set()
    for metric in metrics:
        if isinstance(metric, Column):
            columns.add(column_name(metric.column))
        elif isinstance(metric, Geometry | Nll):
            columns.add(str(metric.built_in))
        elif isinstance(metric, Read) and not generates:
            columns.add(metric.column)
        else:
            columns.add("completion")
    return columns


class Nll(Metric):
    """The mean negative log-likelihood of the completion's tokens, in nats, under the unsteered model."""

    built_in = "nll"
    batched = True
    builtin: Literal["nll"]
    max_tokens: Count | None = None
    """Score only this many tokens from the start. It does not change a recording's `nll` column."""

    @property
    def is_rate(self) -> bool:
        return False

    def unmet(self, sweep: SweepTraits) -> str | None:
        return None if sweep.generates else "scores a completion, and a sweep that reads has none; use `loss`"

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        scored: dict[Sample, float] = {}
        for model in dict.fromkeys(sample.model for sample in samples if sample.model):
            own = {s: s.exchange for s in samples if s.model == model and s.exchange}
            exchanges = [replace(each, completion=each.completion[: self.max_tokens]) for each in own.values()]
            scored |= zip(own, meter.services.mean_nll(model, exchanges), strict=True)
        return [scored[sample] if sample in scored else column_value(sample, "nll") for sample in samples]
