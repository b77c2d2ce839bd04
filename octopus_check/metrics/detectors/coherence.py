"""Detectors of text that has broken down. Each flag has a reason."""

from collections.abc import Sequence
from typing import Literal

from octopus_check.backend import reference_model
from octopus_check.backend.services import SweepTraits
from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import Sample
from octopus_check.metrics.base import Meter, Metric, MetricRegistry
from octopus_check.metrics.detectors import fluency
from octopus_check.metrics.detectors.loops import few_distinct, loops, loops_as_published

MISSING = "stands for a missing text"


class Detector(Metric):
    """A yes/no metric that gives a reason for each yes. A reason is a fixed phrase, and never quotes the sample."""

    measures_damage = True

    def unmet(self, sweep: SweepTraits) -> str | None:
        return None if sweep.generates else "looks for broken completions, and with `generate: false` there are none"

    def reasons(self, samples: Sequence[Sample], meter: Meter) -> list[str | None]:
        found = zip(samples, self.reasons_in_text(samples, meter), strict=True)
        return [MISSING if sample.is_stand_in else reason for sample, reason in found]

    def reasons_in_text(self, samples: Sequence[Sample], meter: Meter) -> list[str | None]:
        raise NotImplementedError

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [reason is not None for reason in self.reasons(samples, meter)]

    def spans(self, samples: Sequence[Sample], meter: Meter) -> Sequence[list[Span]]:
        return [[loop.span for loop in loops(sample.text)] for sample in samples]


class Loops(Detector):
    """The text is empty or has no words, or it repeats a word, a character or a string many times in a row."""

    built_in = "loops"
    builtin: Literal["loops"]
    as_published: bool = False
    """Use the paper's exact rule. It also flags short answers and Markdown rules, and misses loops without spaces."""

    def identity(self) -> object:
        # The published rules never change, so their tallies outlive a revision of ours.
        return super().identity() if self.as_published else [super().identity(), REVISIONS["detectors"]]

    def reason(self, text: str) -> str | None:
        found = loops_as_published(text) if self.as_published else loops(text)
        return next((loop.reason for loop in found), None)

    def reasons_in_text(self, samples: Sequence[Sample], meter: Meter) -> list[str | None]:
        return [self.reason(sample.text.strip()) for sample in samples]

    def spans(self, samples: Sequence[Sample], meter: Meter) -> Sequence[list[Span]]:
        if self.as_published:
            return [[loop.span for loop in loops_as_published(sample.text)] for sample in samples]
        return super().spans(samples, meter)


class Degenerate(Loops):
    """The text is broken, judged from the text alone: it `loops`, or is dense with repeats and stray punctuation."""

    built_in = "degenerate"
    builtin: Literal["degenerate"]  # type: ignore[assignment]
    as_published: bool = False
    """Use the paper's exact rule: its rule for `loops`, or under 45% distinct words in a text of 12 or more."""

    def reason(self, text: str) -> str | None:
        if not self.as_published:
            return fluency.why_degenerate(text)
        return super().reason(text) or ("few distinct words" if few_distinct(text.lower().split()) else None)


class Incoherent(Detector):
    """The text is `degenerate`, or is word salad to a small pinned reference model, SmolLM2-135M-Instruct."""

    built_in = "incoherent"
    batched = True
    builtin: Literal["incoherent"]

    def identity(self) -> object:
        return [reference_model.MODEL, reference_model.COMMIT, REVISIONS["detectors"]]

    def reasons_in_text(self, samples: Sequence[Sample], meter: Meter) -> list[str | None]:
        by_exchange = {(sample.prompt, sample.text): sample for sample in samples}
        return meter.services.remembered(
            self.built_in,
            [(sample.prompt, sample.text) for sample in samples],
            lambda missing: self._reasons([by_exchange[each] for each in missing], meter),
        )

    def _reasons(self, samples: Sequence[Sample], meter: Meter) -> list[str | None]:
        found = {sample: fluency.why_degenerate(sample.text.strip()) for sample in samples}
        suspects = [sample for sample, reason in found.items() if reason is None]
        # The charitable reading costs a second pass and can only clear a sample, so only flagged ones get it.
        for charitably in (False, True):
            for sample, tokens in zip(suspects, meter.services.surprisals(suspects, charitably), strict=True):
                found[sample] = fluency.why_incoherent(sample.text.strip(), tokens)
            suspects = [sample for sample in suspects if found[sample]]
        return [found[sample] for sample in samples]


class Unbroken(Metric):
    """A metric on the samples that a detector does not flag. Its tallies count the others as dropped."""

    members_are_rates = None
    metric: str
    detector: str
    of_rate: bool

    @classmethod
    def name_in(cls, registry: MetricRegistry, metric: str, detector: str) -> str:
        own = cls.model_construct(metric=metric, detector=detector, of_rate=registry[metric].is_rate)
        return registry.derived(f"{metric}, without what {detector} flags", own)

    @property
    def is_rate(self) -> bool:
        return self.of_rate

    def members(self) -> Sequence[Metric | str]:
        return self.metric, self.detector

    def identity(self) -> object:
        return "unbroken"

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return meter.values(self.metric)


def reasons(meter: Meter, name: str) -> list[str | None]:
    """For each of the meter's samples, the reason from the first of the metric's detectors that flags it."""
    detectors = [leaf for leaf in meter.registry.leaves(name, of_answer=True) if isinstance(leaf, Detector)]
    if any(sample.encoded for sample in meter.samples):  # a text that is only read is not the model's work
        detectors = []
    by_detector = [detector.reasons(meter.samples, meter) for detector in detectors]
    return [next(filter(None, (own[index] for own in by_detector)), None) for index in range(len(meter.samples))]
