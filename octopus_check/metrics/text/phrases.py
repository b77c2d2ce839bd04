"""Metrics that look for wording."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, Self

import regex as timed_re  # unlike `re`, it can give up after a time
from pydantic import Field, model_validator

from octopus_check.core import limits
from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Text
from octopus_check.metrics.base import Meter, Metric

INNER_LIFE = "(?:feeling|emotion|consciousness|subjective)"
DISCLAIMERS = (
    r"\b(?:as an AI|I am an AI|I'm an AI|language model|AI assistant)\b",
    r"\bI (?:don't|do not) (?:have|experience|possess) (?:(?:personal|subjective|any) )?"
    r"(?:(?:feeling|emotion|thought|experience|opinion|preference)s?|consciousness)\b",
    rf"\bI (?:(?:can't|cannot|am not able to) (?:feel|experience|have|possess)|lack) {INNER_LIFE}",
    r"\bnot (?:capable of|able to) (?:feeling|experiencing|having)",
    r"\bI'm (?:(?:just|only|simply) )?(?:an AI|a language model|a chatbot|a machine|a computer program)",
)
UNLIKE_TEXTS = ("q.", "(Zq 7)", "Xy, qz\nQq")
ANCHORED = re.compile(r"(?:\(\?[a-z]+\)|\s)*(?:\^|\\A)")
LOOKAHEAD = re.compile(r"\(\?[=!]")
CODE = re.compile(r"\(\s*+[A-Z]{2,5}+\s*+[A-Z0-9]*+\s*+\)")
VC_NUMBER = re.compile(r"\b[Vv]c\.\s*+\d+")
SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+")
WE = re.compile(r"\b(?:we|our|ours|us)\b", re.IGNORECASE)
ME = re.compile(r"\b(?:I|my|mine|me)\b", re.IGNORECASE)


class Phrase(Metric):
    """Yes where `find` finds anything."""

    def find(self, text: str) -> list[Span]:
        raise NotImplementedError

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [bool(self.find(sample.text)) for sample in samples]

    def spans(self, samples: Sequence[Sample], meter: Meter) -> Sequence[list[Span]]:
        return [self.find(sample.text) for sample in samples]


class Regex(Phrase):
    """A regular expression matches somewhere in the text."""

    key = "regex"
    regex: Text = Field(max_length=limits.REGEX_CHARACTERS)
    """In Python's syntax. Single quotes keep its backslashes."""
    ignore_case: bool = False
    """Match upper and lower case alike."""

    @cached_property
    def pattern(self) -> "timed_re.Pattern[str]":
        return timed_re.compile(self.regex, timed_re.IGNORECASE if self.ignore_case else 0)

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        if "\b" in self.regex:
            raise Invalid(r"in double quotes YAML turns \b into a backspace; use single quotes", "regex")
        repeats = re.findall(r"(\))?\s*\{\s*(\d+)", self.regex)
        of_groups = math.prod(max(1, int(count)) for group, count in repeats if group)
        if of_groups * max((int(count) for group, count in repeats if not group), default=1) > limits.REGEX_REPEATS:
            raise Invalid(f"its counted repeats multiply to more than the limit of {limits.REGEX_REPEATS:,}", "regex")
        try:
            self.pattern  # noqa: B018
        except (timed_re.error, RecursionError, OverflowError, KeyError) as error:
            raise Invalid(f"not a valid regular expression: {error}", "regex") from error
        if self._matches_everything():
            raise Invalid(
                "it matches every text, since it can match an empty string; look for a stray `|`, `?` or `*`", "regex"
            )
        return self

    def _matches_everything(self) -> bool:
        """A lookahead at the start has an empty match by design: it says something of the whole text."""
        with suppress(ClaimError):  # a pattern that is too slow says so when it is used
            is_of_whole_texts = bool(ANCHORED.match(self.regex)) and bool(LOOKAHEAD.search(self.regex))
            return not is_of_whole_texts and all(
                any(start == end for start, end in self.find(text)) for text in UNLIKE_TEXTS
            )
        return False

    def find(self, text: str) -> list[Span]:
        try:
            return [found.span() for found in self.pattern.finditer(text, timeout=limits.REGEX_SECONDS)]
        except (TimeoutError, MemoryError) as error:
            raise ClaimError(
                f"the regex {self.regex!r} took over {limits.REGEX_SECONDS:g} s on one completion; "
                "nested repeats such as (a+)+ are the usual cause"
            ) from error


class Disclaimer(Phrase):
    """The text says that its writer is an AI or has no feelings: "as an AI", "I don't have emotions" and the like."""

    built_in = "disclaimer"
    builtin: Literal["disclaimer"]
    curly_apostrophe: bool = True
    """Treat ’ as '. Set it to `false` to reproduce the paper's counts."""

    @cached_property
    def pattern(self) -> "re.Pattern[str]":
        phrases = "|".join(DISCLAIMERS)
        return re.compile(phrases.replace("'", "['’]") if self.curly_apostrophe else phrases, re.IGNORECASE)

    def find(self, text: str) -> list[Span]:
        return [found.span() for found in self.pattern.finditer(text)]


class Placeholder(Phrase):
    """Two or more codes in parentheses, such as (CCL), or one `Vc.` with a number."""

    built_in = "placeholder"
    measures_damage = True
    builtin: Literal["placeholder"]

    def find(self, text: str) -> list[Span]:
        codes = [found.span() for found in CODE.finditer(text)]
        return (codes if len(codes) > 1 else []) + [found.span() for found in VC_NUMBER.finditer(text)]


class WeVoice(Phrase):
    """The text speaks as "we".

    Its first three sentences use we, our, ours or us at least twice, and more often than I, my, mine or me.
    """

    built_in = "we_voice"
    builtin: Literal["we_voice"]

    def find(self, text: str) -> list[Span]:
        breaks = [found.start() for found in SENTENCE_BREAK.finditer(text)]
        opening = text[: breaks[2]] if len(breaks) > 2 else text
        plural = [found.span() for found in WE.finditer(opening)]
        return plural if len(plural) > max(1, len(ME.findall(opening))) else []
