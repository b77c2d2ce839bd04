"""Detectors of text that has broken down."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import regex

from octopus_check.metrics.base import Meter, Metric, Span
from octopus_check.samples import Sample

SHORTEST = 20
FEWEST_WORDS, WINDOW, LEAST_DISTINCT, LEAST_IN_ONE_WINDOW = 12, 256, 0.45, 0.30
WORD_LOOP = re.compile(r"\b(\w++)(?:\s++\1\b){5,}", re.IGNORECASE)
# To `re`, the vowel signs of scripts such as Devanagari end a word. To `regex` they are part of it.
MARKED_WORD_LOOP = regex.compile(WORD_LOOP.pattern, regex.IGNORECASE)
CHARACTER_LOOP = re.compile(r"(.)\1{20,}")

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
UNSPACED_RUN = regex.compile(UNSPACED + "+")
UNSPACED_LOOP = regex.compile(rf"(?={UNSPACED})(\S{{2,8}}?)\1{{5,}}")
DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")  # one character says about as much as three
# Rules, table borders, dot leaders and padding, up to the width of a wide page.
LAYOUT_RUN = regex.compile(r"([-=_*~#. \t─-╿—])\1{3,}")
WIDEST_LAYOUT = 160
TABLE_ROW = regex.compile(r"^[ \t]*\|.*\|[ \t]*$", regex.MULTILINE)
HAS_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")


def _without_layout(text: str) -> str:
    return LAYOUT_RUN.sub(lambda run: run[1] if len(run[0]) <= WIDEST_LAYOUT else run[0], text)


def _words(text: str) -> Iterator[str]:
    """Words, with a table row as one, and three characters at a time of a script without spaces."""
    text = TABLE_ROW.sub(lambda row: "".join(row[0].split()), text)
    for word in text.split():
        if word.isascii() or not (runs := UNSPACED_RUN.findall(word)):
            yield word
        else:
            yield from (run[start : start + 3] for run in runs for start in range(max(1, len(run) - 2)))


def _repetitive(words: list[str]) -> bool:
    # Healthy prose falls to 45% distinct words near 1,000 words, so a long text is judged by windows.
    starts = {*range(0, len(words) - WINDOW, WINDOW), max(0, len(words) - WINDOW)}
    if len(words) < FEWEST_WORDS:
        return False
    shares = [len(set(window)) / len(window) for window in (words[start : start + WINDOW] for start in starts)]
    # One window of healthy technical prose can dip under the limit. A loop goes far under it.
    return sum(shares) / len(shares) < LEAST_DISTINCT or min(shares) < LEAST_IN_ONE_WINDOW


class Loops(Metric):
    """The text has under 20 characters, one word 6 times in a row, or one character 21 times in a row."""

    built_in = "loops"
    builtin: Literal["loops"]
    as_published: bool = False
    """The paper's exact rule, which also flags Markdown rules and short Chinese answers, and misses Chinese loops."""

    def flags(self, text: str) -> bool:
        if self.as_published:
            return len(text) < SHORTEST or bool(WORD_LOOP.search(text) or CHARACTER_LOOP.search(text))
        text = _without_layout(text)
        short = len(text) < SHORTEST and len(text) + 2 * len(DENSE.findall(text)) < SHORTEST
        return (
            short
            or not HAS_LETTER_OR_DIGIT.search(text)
            or bool(WORD_LOOP.search(text) or CHARACTER_LOOP.search(text))
            or (not text.isascii() and bool(UNSPACED_LOOP.search(text) or MARKED_WORD_LOOP.search(text)))
        )

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [self.flags(sample.text.strip()) for sample in samples]

    def spans(self, samples: Sequence[Sample], meter: Meter) -> Sequence[list[Span]]:
        patterns = (WORD_LOOP, CHARACTER_LOOP)
        return [[found.span() for pattern in patterns for found in pattern.finditer(each.text)] for each in samples]


class Degenerate(Loops):
    """`loops`, or under 45% distinct words among 12 or more.

    A long text is cut into windows of 256 words, and flagged if they average under 45% or one is under 30%.
    """

    built_in = "degenerate"
    builtin: Literal["degenerate"]  # type: ignore[assignment]

    def flags(self, text: str) -> bool:
        lowered = text.lower()
        return _repetitive(lowered.split() if self.as_published else list(_words(lowered))) or super().flags(text)
