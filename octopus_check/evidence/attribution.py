"""A screen of all the parts that a sweep replaces, by the gradient of its prompts' answers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.passages import Attributions, Passage
from octopus_check.core.data.samples import Sample
from octopus_check.evidence.sweep_evidence import SweepEvidence, flattened


def attributions(evidence: SweepEvidence, sweep: Sweep, *, against_foils: bool) -> Attributions:
    """For the mean `answer_margin`, or else `answer_logprob`. Of several answers or foils, the most probable counts."""
    samples, readings = flattened(evidence.samples(sweep)), evidence.runtime.backend.readings
    sides = [(sample, sign, own) for sample in samples for sign, own in _sides(sample, against_foils)]
    unsteered = iter(readings.log_probabilities([each for _, _, own in sides if own[1:] for each in own]))
    passages = []
    for sample, _, own in sides:
        best = int(np.argmax([next(unsteered).sum() for _ in own])) if own[1:] else 0
        passages.append(replace(own[best], edits=sample.edits))
    return readings.attributions(passages, [sign / len(samples) for _, sign, _ in sides])


def _sides(sample: Sample, against_foils: bool) -> Iterator[tuple[int, list[Passage]]]:
    assert sample.model is not None
    assert sample.encoded is not None
    text, start = sample.encoded, sample.encoded.prompt_length
    for sign, options in [(1, text.answers), *[(-1, text.foils)] * against_foils]:
        yield sign, [Passage(sample.model, text.prompt + tokens, start, start) for tokens in options]
