"""The guard's default detector for sweeps that read, which write no text to find broken."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar

from octopus_check.backend.queries import Query
from octopus_check.backend.readings import Values
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Edit
from octopus_check.core.data.samples import Sample
from octopus_check.metrics.model.exact import Exact
from octopus_check.modes.replace import Patch, are_apart

LIMIT = 2.0  # nats a token. benchmarks/metrics/damage.py measures what such steering does to text
# KL grows with the square of an effect, so random parts that reach this share of it have half the effect.
LIKE_RANDOM = 0.25
NO_EFFECT = 0.01  # nats
# It is not one of a study's prompts, on which a large divergence may be the very effect that is claimed.
PASSAGE = (
    "When the meeting was over, most of the people went home, but a few of them stayed to talk about what they had "
    "heard and to decide what they should do the next day."
)
HALF = 16  # tokens. The first half is steered as a prompt, and the second as a completion


class Damage(Exact):
    """Whether the intervention wrecks the predictions of ordinary text. It costs one short text for each condition."""

    measures_damage = True
    label: ClassVar[str] = f"a KL above {LIMIT:g} on a fixed passage"

    @property
    def is_rate(self) -> bool:
        return True

    @property
    def column(self) -> str:
        """In an export, so that its recording is guarded as the sweep was."""
        return "model_is_wrecked"

    def queries(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Query]]:
        @cache
        def under(model: ModelSource, edits: tuple[Edit, ...]) -> list[Query]:
            if not (spread := _on_any_text(edits)):
                return []
            tokens = services.plain_tokens(model, PASSAGE)[: 2 * HALF][: services.context_size(edits)]
            return [Query("divergence", Passage(model, tokens, len(tokens) // 2, 1, spread), range(1, len(tokens)))]

        return [under(sample.model, sample.edits) if sample.edits else [] for sample in samples]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return float(bool(found) and divergence(found[0]) > LIMIT)


class DamageOrAnyParts(Damage):
    """Also whether the edit is so large that as many random components move the prompt's prediction about as far."""

    label = f"{Damage.label}, or a like effect of as many random parts"

    def queries(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Query]]:
        on_the_passage = super().queries(samples, services)
        return [[*own, *_next_token(sample)] for own, sample in zip(on_the_passage, samples, strict=True)]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        on_the_passage = len(found) - len(_next_token(sample))
        own, *random = [float(each[0]) for each in found[on_the_passage:]] or [0.0]
        is_unspecific = own > NO_EFFECT and statistics.median(random) > LIKE_RANDOM * own
        return float(is_unspecific or super().value(sample, found[:on_the_passage]))


def _next_token(sample: Sample) -> list[Query]:
    """The divergence after the prompt, under its edits and then under each random set."""
    if not (random := sample.random_edits()):
        return []
    assert sample.model is not None
    assert sample.encoded is not None
    tokens, length = (*sample.encoded.prompt, 0), sample.encoded.prompt_length
    passages = (Passage(sample.model, tokens, length, length, edits) for edits in (sample.edits, *random))
    return [Query("divergence", passage, [length]) for passage in passages]


def _on_any_text(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """A prompt's own tokens are not in the passage, so each edit acts on all. A patch has no source there."""
    spread: list[Edit] = []
    for edit in (edit for edit in edits if edit.mode != Patch.key):
        own = replace(edit, tokens=None, shift=0, donors=edit.donors and edit.donors.as_pooled)
        if not (own.part and any(own.meets(other) and not are_apart(own, other) for other in spread)):
            spread.append(own)
    return tuple(spread)


def divergence(by_token: Values) -> float:
    """The mean of the worse half, since steering may act on only one."""
    middle = len(by_token) // 2
    return max(float(by_token[:middle].mean()), float(by_token[middle:].mean()))
