"""Metrics whose values come from the model's pass over a text, under a sweep that reads."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

from octopus_check.backend.queries import Query, QueryKind
from octopus_check.backend.readings import Values
from octopus_check.backend.services import MetricServices, SweepTraits
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.metrics.base import Meter, Metric
from octopus_check.metrics.model.numeric import column_value


class ReadMetric(Metric):
    """A built-in value of the model's pass. A recording gives it in the column of the same name."""

    sees_the_intervention = True

    @property
    def is_rate(self) -> bool:
        return False

    @property
    def column(self) -> str:
        return str(self.built_in)

    def recorded_column(self, generates: bool) -> str:
        return self.column

    def queries_of(self, sample: Sample) -> list[Query]:
        raise NotImplementedError

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        """From the values of the sample's queries."""
        raise NotImplementedError

    def queries(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Query]]:
        return [self.queries_of(sample) if sample.encoded else [] for sample in samples]

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        if not any(sample.encoded for sample in samples):
            return [column_value(sample, self.column, yes_no=self.is_rate) for sample in samples]
        return self.read(samples, meter.services)

    def read(self, samples: Sequence[Sample], services: MetricServices) -> list[float]:
        found = services.read(self.queries(samples, services))
        return [self.value(sample, own) for sample, own in zip(samples, found, strict=True)]


class Exact(ReadMetric):
    """It follows from how a text is tokenised and read, so a fix to either makes its lock entries stale."""

    def identity(self) -> object:
        return super().identity(), REVISIONS["texts"], REVISIONS["readings"]

    def recorded_column(self, generates: bool) -> str:
        return "completion" if generates else self.column

    def unmet(self, sweep: SweepTraits) -> str | None:
        if sweep.generates:
            return "needs a sweep that reads, with `generate: false`"
        return None


def no_tokens(sample: Sample) -> ClaimError:
    return ClaimError(
        f"the text {sample.text[:80]!r} has no token to measure, since the first position, special tokens and "
        "attention sinks are left out. Set `bos: true`, or put some words before it"
    )


def own_tokens(kind: QueryKind, sample: Sample) -> Query:
    """The text's own tokens, but for one in the first position, which nothing predicts."""
    assert sample.model is not None
    assert sample.encoded is not None
    text = sample.encoded
    if not (own := [position for position in text.own if position > 0]):
        raise no_tokens(sample)
    tokens = text.tokens[: own[-1] + 1]
    return Query(kind, Passage(sample.model, tokens, min(text.prompt_length, len(tokens)), own[0], sample.edits), own)


class Loss(Exact):
    """In a sweep that reads: the mean negative log-likelihood of the text's tokens, in nats, under the intervention."""

    built_in = "loss"
    measures_damage = True
    builtin: Literal["loss"]

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf

    def unmet(self, sweep: SweepTraits) -> str | None:
        cause = super().unmet(sweep)
        return cause and f"{cause}; `nll` scores a completion"

    def queries_of(self, sample: Sample) -> list[Query]:
        return [own_tokens("log_probability", sample)]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return max(0.0, -float(found[0].mean(dtype=float)))


class Kl(Exact):
    """In a sweep that reads: KL(unsteered || steered) of the prediction of the text's tokens, as a mean in nats."""

    built_in = "kl"
    measures_damage = True
    builtin: Literal["kl"]

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf

    def unmet(self, sweep: SweepTraits) -> str | None:
        if sweep.system and not sweep.generates:
            return "compares two passes over the same tokens, so it cannot see what `system` changes; compare `loss`"
        return super().unmet(sweep)

    def queries_of(self, sample: Sample) -> list[Query]:
        return [own_tokens("divergence", sample)]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return max(0.0, float(found[0].mean(dtype=float)))  # rounding can take it just below 0


class Geometry(ReadMetric):
    origin, measures_damage = 1.0, True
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
