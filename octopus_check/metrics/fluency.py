"""Weighs the symptoms of a text, and names the strongest if it is broken. `benchmarks.coherence` fits the weights."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octopus_check.metrics import symptoms
from octopus_check.metrics.loops import loops
from octopus_check.metrics.prose import prose, sentences_of

REVISION = 2  # raised whenever a rule, symptom or weight of the detectors changes; locks go stale
REMEMBERED_TEXTS = 2**15  # a text is judged for each check's guard, and again for reports


class Weights(NamedTuple):
    """A logistic regression, as the weighted sum above which a text is flagged."""

    threshold: float
    by_reason: Mapping[str, float]

    def reason(self, found: Mapping[str, float]) -> str | None:
        parts = {reason: weight * found[reason] for reason, weight in self.by_reason.items()}
        return max(parts, key=parts.__getitem__) if sum(parts.values()) > self.threshold else None


TEXT_ALONE = Weights(
    2.5,
    {
        "doubles words": 2.9,
        "echoes words": 1.0,
        "circles on a few words": 0.9,
        "repeats phrases": 1.5,
        "stutters within words": 1.4,
        "stray punctuation": 3.9,
        "unpaired brackets": 2.6,
        "gaps between words": 3.9,
        "phrases that break off": 1.3,
    },
)


@lru_cache(REMEMBERED_TEXTS)
def why_degenerate(text: str) -> str | None:
    if loop := next(loops(text), None):
        return loop.reason
    own = prose(text)
    return TEXT_ALONE.reason(symptoms.in_prose(own, sentences_of(own)))


def why_improbable(text: str, tokens: NDArray[np.float64]) -> str | None:
    return "improbable words" if (tokens[1:, 0] > 8).sum() > 0.12 * (len(tokens) + 20) else None
