"""Metrics of an SAE feature's activation on a text."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Literal

import numpy as np

from octopus_check.backend.queries import Query
from octopus_check.backend.readings import Values
from octopus_check.backend.saes.activations import Activations
from octopus_check.backend.services import MetricServices, SweepTraits
from octopus_check.core.data.encoded_text import EncodedText, Firing, Span, firings
from octopus_check.core.data.revisions import REVISIONS, raised
from octopus_check.core.data.samples import Prompt, Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.values import Feature
from octopus_check.metrics.base import Dependencies, Meter
from octopus_check.metrics.model.exact import Exact, no_tokens

POOLS: dict[str, Callable[[Values], Any]] = {"max": np.max, "mean": np.mean, "last": lambda values: values[-1]}
MODEL, SAE = "the model {}", "the SAE {}"  # as dependencies in the lock


class OfFeature(Exact):
    batched = True
    pool: Literal["max", "mean", "last"] = "max"
    """How the values of the text's tokens become one: the largest, their mean, or the last token's."""
    sae: SaeSpec | None = None
    """The feature's SAE, if not the sweep's."""

    @property
    def feature(self) -> int | None:
        """None for each cell's own."""
        return None

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if self.is_rate else (0.0, math.inf)

    @property
    def column(self) -> str:
        pool, sae = None if self.pool == "max" else self.pool, self.sae and digest(self.sae.name)[:6]
        parts = (self.key or self.built_in, self.feature, pool, sae)
        return "_".join(str(part) for part in parts if part is not None)

    def identity(self) -> object:
        return super().identity(), REVISIONS["encoding"], *raised("sae")

    def place(self) -> Hashable:
        return self.sae and self.sae.location

    def is_self_contained(self) -> bool:
        return False

    def sae_in(self, sweep: SweepTraits) -> SaeSpec | None:
        sae = self.sae or sweep.setup.sae
        return sae if sae and sae.location else None

    def unmet(self, sweep: SweepTraits) -> str | None:
        if self.feature is None and (self.sae or not sweep.takes_features):
            return (
                f"names no feature, which only a sweep with `each_feature` supplies, from its own SAE. "
                f"Define a metric such as {{{self.built_in}: 32}}"
            )
        if sweep.recorded and not sweep.generates:  # its values are in a column
            return None
        if self.feature is None and sweep.recorded:
            return "names no feature, and a recording's samples have none of their own"
        if self.sae_in(sweep) is None:
            return "needs an `sae`, in the metric or in octopus.yaml"
        return None if sweep.setup.model else "needs a `model`, even for recorded samples"

    def dependencies(self, services: MetricServices) -> Dependencies:
        sweep = services.sweep
        model, sae = sweep.setup.model, self.sae_in(sweep)
        if model is None or sae is None or (sweep.recorded and not sweep.generates):
            return Dependencies()
        versions = {SAE.format(sae.name): services.sae_version(sae)}
        if sweep.recorded and not model.is_pinned:  # a live sweep's origin covers its model
            versions[MODEL.format(model.id.name)] = services.model_version(model)
        return Dependencies(versions=versions)

    def version_of(self, dependency: str, services: MetricServices) -> str | None:
        model, sae = services.sweep.setup.model, self.sae_in(services.sweep)
        if sae and dependency == SAE.format(sae.name):
            return services.local_sae_version(sae)
        return services.local_model_version(model) if model and dependency == MODEL.format(model.id.name) else None

    def queries(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Query]]:
        if services.sweep.recorded and not services.sweep.generates:
            return [[] for _ in samples]
        activations = services.activations(self.sae)
        return self._queries(activations, samples, _texts(activations, samples, services))

    def _queries(
        self, activations: Activations, samples: Sequence[Sample], texts: Sequence[EncodedText]
    ) -> list[list[Query]]:
        for sample, text in zip(samples, texts, strict=True):
            # A later window would lack the part that is steered or prompted, and so could show no effect.
            if sample.encoded and (activations.texts.system or any(edit.positions != "all" for edit in sample.edits)):
                activations.require_one_window(text)
        features = (sample.feature if self.feature is None else self.feature for sample in samples)
        return [
            activations.queries(text, feature or 0, sample.edits)
            for sample, text, feature in zip(samples, texts, features, strict=True)
        ]

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        if meter.services.sweep.generates:
            return self.read(samples, meter.services)
        return super().measure(samples, meter)

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        values = np.concatenate([np.zeros(0), *found])
        if self.pool == "last" and np.isnan(values[-1:]).any():
            raise ClaimError(
                f"`pool: last` cannot read the text {sample.text[:80]!r}, whose last token is an attention sink, as a "
                "first full stop or line break is in some models. End it on a word, or pool by `max` or `mean`"
            )
        values = values[~np.isnan(values)].clip(min=0)
        if not len(values) and sample.encoded:
            raise no_tokens(sample)
        pooled = float(POOLS[self.pool](values)) if len(values) else 0.0  # a completion may be empty
        return pooled > 0 if self.is_rate else pooled

    def sinks(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Span]]:
        """For each text of a sweep that reads, the tokens that are left out as attention sinks."""
        found = []
        for sample, own in zip(samples, services.read(self.queries(samples, services)), strict=True):
            assert sample.encoded is not None
            is_sink, spans = np.isnan(np.concatenate([np.zeros(0), *own])), sample.encoded.spans
            found.append(list(compress(spans[len(spans) - len(is_sink) :], is_sink)))
        return found

    def firings(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Firing]]:
        if services.sweep.recorded and not services.sweep.generates:
            return [[] for _ in samples]
        activations = services.activations(self.sae)
        texts = _texts(activations, samples, services)
        found = services.read(self._queries(activations, samples, texts))
        if any(sample.exchange for sample in samples):
            texts = activations.with_spans(texts)
        return [firings(text.spans, own) for text, own in zip(texts, found, strict=True)]


def _texts(activations: Activations, samples: Sequence[Sample], services: MetricServices) -> list[EncodedText]:
    """What is encoded of each sample: the text that its sweep reads, or else its completion."""
    recorded = [sample for sample in samples if not (sample.encoded or sample.exchange)]
    replies = [Prompt(services.prompt(each).messages, each.text if each.text.strip() else None) for each in recorded]
    encoded = dict(zip(recorded, activations.texts.encoded(replies), strict=True))
    texts = []
    for sample in samples:
        if sample.exchange:
            texts.append(activations.completion(sample.text, sample.exchange))
        else:
            texts.append(sample.encoded or _reply_alone(sample.text, encoded[sample]))
    return texts


def _reply_alone(reply: str, whole: EncodedText) -> EncodedText:
    shift = len(reply) - len(whole.text)
    own = {
        position: (max(start + shift, 0), end + shift)
        for position, (start, end) in zip(whole.own, whole.spans, strict=True)
        if position >= whole.prompt_length
    }
    return replace(whole, text=reply, own=tuple(own), spans=tuple(own.values()))


class Activation(OfFeature):
    """An SAE feature's activation: on the text of a sweep that reads, or on a completion in the unsteered model.

    The first position, special tokens, attention sinks, system messages and a template's own words are left out.
    """

    key = "activation"
    activation: Feature
    """The feature."""

    @property
    def feature(self) -> int:
        return self.activation


class Fires(OfFeature):
    """An SAE feature's `activation` is above 0."""

    key = "fires"
    fires: Feature
    """The feature."""

    @property
    def feature(self) -> int:
        return self.fires

    @property
    def is_rate(self) -> bool:
        return True


class OwnActivation(OfFeature):
    """In a sweep with `each_feature`: the `activation` of each cell's own feature."""

    built_in = "activation"
    builtin: Literal["activation"]


class OwnFires(OfFeature):
    """In a sweep with `each_feature`: each cell's own feature `fires`."""

    built_in = "fires"
    builtin: Literal["fires"]

    @property
    def is_rate(self) -> bool:
        return True


def firings_of(meter: Meter, name: str) -> list[list[Firing]]:
    """For each of the meter's samples, the tokens on which the metric's features fire, in the order of the text."""
    leaves = [leaf for leaf in meter.registry.leaves(name, of_answer=True) if isinstance(leaf, OfFeature)]
    found = [leaf.firings(meter.samples, meter.services) for leaf in leaves]
    return [sorted({each for own in found for each in own[index]}) for index in range(len(meter.samples))]
