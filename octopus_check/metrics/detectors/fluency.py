"""Weighs the symptoms of a text, and names the strongest if it is broken.

`benchmarks.metrics.coherence` fits the weights.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from octopus_check.backend.reference_model import Token
from octopus_check.metrics.detectors import surprises, symptoms
from octopus_check.metrics.detectors.loops import REMEMBERED_TEXTS, few_distinct, loops
from octopus_check.metrics.detectors.prose import TextLayout

LEAST_DISTINCT = 0.35
STRETCH, FEWEST_FOUR_GRAMS = 100, 33  # characters, and the distinct runs of four among them
GLANCE = 42  # so many characters of ordinary text have enough of them already
PADDING = re.compile(r"([-=_*~#. \t─-▟—])\1{3,}")
LONGEST_WORD, DNA_LETTERS = 60, 5
# A protein's sequence is in capitals, and scripts without spaces have no case.
ENDLESS_WORD = regex.compile(rf"(?:\p{{Lu}}?\p{{Ll}}){{{LONGEST_WORD},}}")


class Weights(NamedTuple):
    """A logistic regression, as the weighted sum above which a text is flagged."""

    threshold: float
    by_reason: Mapping[str, float]

    def reason(self, found: Mapping[str, float]) -> str | None:
        parts = {reason: weight * found[reason] for reason, weight in self.by_reason.items()}
        return max(parts, key=parts.__getitem__) if sum(parts.values()) > self.threshold else None


TEXT_ALONE = Weights(
    2.38,
    {
        "doubles words": 4.05,
        "echoes words": 0.86,
        "circles on a few words": 1.29,
        "repeats phrases": 2.26,
        "stutters within words": 2.37,
        "stray punctuation": 4.6,
        "unpaired brackets": 2.71,
        "gaps between words": 4.3,
        "phrases that break off": 1.83,
        "stutters in code": 3.44,
    },
)
WITH_REFERENCE = Weights(
    2.35,
    {
        "doubles words": 2.63,
        "echoes words": 0.56,
        "circles on a few words": 1.03,
        "repeats phrases": 2.33,
        "stutters within words": 0.94,
        "stray punctuation": 3.51,
        "unpaired brackets": 2.54,
        "gaps between words": 3.14,
        "phrases that break off": 0.4,
        "stutters in code": 3.21,
        "improbable grammar": 2.27,
        "improbable words": 3.8,
        "forces a word in": 2.53,
        "hard to follow": 2.78,
        "length": 3.88,
        "improbable code": 2.32,
        "forces a word into code": 2.32,
    },
)


def _has_monotonous_line(layout: TextLayout) -> bool:
    """A loop whose string varies. Rows of a table are alike from line to line, so each line is taken alone."""
    lines = (PADDING.sub(r"\1", line) for line in layout.lines if len(line) >= STRETCH and "|" not in line)
    for line in lines:
        for start in range(0, len(line) - STRETCH + 1, STRETCH // 2):
            stretch = line[start : start + STRETCH]
            if _is_monotonous(stretch[:GLANCE]) and _is_monotonous(stretch):
                return True
    return False


def _is_monotonous(text: str) -> bool:
    return len(set(zip(text, text[1:], text[2:], text[3:], strict=False))) < FEWEST_FOUR_GRAMS


def broken_rule(text: str, layout: TextLayout) -> str | None:
    """A fault that flags the text by itself, however healthy the rest is."""
    if found := loops(text):
        return found[0].reason
    if few_distinct(layout.words, LEAST_DISTINCT):
        return "few distinct words"
    if _has_monotonous_line(layout):
        return "repeats a string"
    for word in text.split():
        if len(word) >= LONGEST_WORD and any(len(set(run)) > DNA_LETTERS for run in ENDLESS_WORD.findall(word)):
            return "runs words together"
    return None


@lru_cache(REMEMBERED_TEXTS)
def why_degenerate(text: str) -> str | None:
    layout = TextLayout.of(text)
    return broken_rule(text, layout) or TEXT_ALONE.reason(symptoms.in_text(layout))


def why_incoherent(text: str, tokens: Sequence[Token]) -> str | None:
    """For a text that is not degenerate, given the reference model's surprisal at each token."""
    if surprises.is_noise(tokens):
        return "random tokens"
    layout = TextLayout.of(text)
    return WITH_REFERENCE.reason(symptoms.in_text(layout) | surprises.in_reading(layout, tokens))
