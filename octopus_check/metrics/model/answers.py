"""Metrics of a prompt's own answer: how probable it is, whether it leads its foils, and whether a reply gives it."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import ClassVar, Literal

import numpy as np
import regex

from octopus_check.backend.queries import Query, QueryKind
from octopus_check.backend.readings import Values
from octopus_check.backend.services import SweepTraits
from octopus_check.core.data.encoded_text import EncodedText, Span
from octopus_check.core.data.models import Tokens
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.samples import Prompt, Sample
from octopus_check.core.errors import ClaimError
from octopus_check.metrics.base import Meter
from octopus_check.metrics.model.exact import Exact

# Scripts with no spaces, or with endings joined to their nouns, have no word boundaries to look for.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[{UNSPACED}]]"
JOINER = r"['’\-‐‑]"  # can't and non-toxic are not can and toxic
WORD_START, WORD_END = rf"(?<!{LETTER}{JOINER}?)", rf"(?!{JOINER}?{LETTER}|\+\+|#)"
NUMBER_START, NUMBER_END = r"(?<!\d[.,/:^–]|[\-−.])", r"(?![.,/:^–]\d)"  # 4 is not -4, 0.4, 1/4 or 4,000
LIST_NUMBER = r"(?!(?<=(?:^|\n)[ \t]*\d+)[.)][ \t]+\S)"  # nor the 4 that numbers an item
# The article A and the pronoun I name no option.
NOT_A_WORD = r"(?![ ](?!(?:is|was|because|since|and|or)\b)\p{Ll})"
DENIAL = regex.compile(
    r"(?:\bnot|n['’]t|\bnever|\bneither|\bnor|\brather than|\binstead of)"
    r"(?:\s+(?:be|in|on|at|to|from|of|a|an|the|option))*[\s*_\"'“‘(]*\Z",
    regex.IGNORECASE,
)
DENIAL_CHARACTERS = 40


def wording(option: str) -> str:
    """An answer or a foil, without what a completion may write otherwise. A single letter keeps its case."""
    words = regex.sub(r"\s+", " ", unicodedata.normalize("NFC", option.strip()).replace("’", "'"))
    words = words.removesuffix(".").removesuffix("。") or words
    return words if len(words) == 1 else words.lower()


def _pattern(words: str) -> str:
    spelt = (regex.escape(unicodedata.normalize(form, words), literal_spaces=True) for form in ("NFC", "NFD"))
    body = "|".join(dict.fromkeys(spelt)).replace(" ", r"\s+").replace("'", "['’]")
    pattern = f"(?:{body})" if len(words) == 1 else f"(?i:{body})"
    if regex.match(LETTER, words[0], regex.V1):
        pattern = WORD_START + NUMBER_START * words[0].isdigit() + pattern
    elif words[0] in "-−+.":
        pattern = r"(?<!\d)" + pattern
    if regex.match(LETTER, words[-1], regex.V1):
        pattern += WORD_END + NUMBER_END * words[-1].isdigit() + LIST_NUMBER * words.isdigit()
    return pattern + NOT_A_WORD * (words in ("A", "a", "I"))


@lru_cache(maxsize=4096)
def _options(answers: tuple[str, ...], foils: tuple[str, ...]) -> "regex.Pattern[str]":
    """Longer ones come first, so that New York is not also York."""
    options = sorted({*answers, *filter(None, foils)}, key=lambda words: (-len(words), words))
    named = (f"(?P<answer>{_pattern(each)})" if each in answers else _pattern(each) for each in options)
    return regex.compile("|".join(named), regex.V1)


def of_answer(text: str, prompt: Prompt) -> list[Span]:
    """Where the text names an answer, or nothing if it names a foil too. What it denies is not named."""
    options = _options(tuple(map(wording, prompt.answers or [""])), tuple(map(wording, prompt.foils)))
    named = [each for each in options.finditer(text) if not _is_denied(text, each.start())]
    return [each.span() for each in named] if all(each["answer"] for each in named) else []


def _is_denied(text: str, start: int) -> bool:
    return DENIAL.search(text, max(start - DENIAL_CHARACTERS, 0), start) is not None


def _continued(sample: Sample, continuation: Tokens, kind: QueryKind = "log_probability") -> Query:
    assert sample.model is not None
    assert sample.encoded is not None
    tokens, start = sample.encoded.prompt + continuation, sample.encoded.prompt_length
    passage = Passage(sample.model, tokens, start, start, sample.edits)
    return Query(kind, passage, range(start, len(tokens)))


def _nested(some: Sequence[Tokens], others: Sequence[Tokens]) -> Iterator[tuple[int, int]]:
    """The places of each of `some` and of one of `others` whose tokens begin it or equal it."""
    places = {tokens: place for place, tokens in enumerate(others)}
    for place, tokens in enumerate(some):
        beginnings = (tokens[:length] for length in range(1, len(tokens) + 1))
        yield from ((place, places[each]) for each in beginnings if each in places)


def _totals(found: Sequence[Values]) -> list[float]:
    return [float(each.sum(dtype=float)) for each in found]


def _is_spaced_unevenly(prompt: Prompt) -> bool:
    """A word that lost its space is far less probable, so the other would lead whatever the model knows."""
    words = [each for each in (*prompt.answers, *prompt.foils) if each.lstrip(" ")[:1].isalnum()]
    is_about_the_space = len({word.lstrip(" ") for word in words}) == 1
    ends_with_one = prompt.messages[-1][1].endswith(" ")
    return len({word.startswith(" ") for word in words}) > 1 and not (is_about_the_space or ends_with_one)


class OfAnswer(Exact):
    favours_the_answer: ClassVar[bool] = True

    def lacking(self, prompt: Prompt, generates: bool) -> str | None:
        """What the prompt lacks for this metric, if anything."""
        return "an `answer`" if prompt.answer is None else None

    def unmet_by_prompt(self, prompt: Prompt, sweep: SweepTraits) -> str | None:
        if sweep.recorded and not sweep.generates:  # its values are in a column
            return None
        lacking = self.lacking(prompt, sweep.generates)
        return lacking and f"needs {lacking} for each prompt, and {prompt.text[:80]!r} lacks that"


class AnswerLogprob(OfAnswer):
    """In a sweep that reads: the log-probability of the prompt's `answer`, summed over its tokens, in nats.

    For a set of answers, it is the log of their total probability.
    """

    built_in = "answer_logprob"
    builtin: Literal["answer_logprob"]

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, 0.0

    def queries_of(self, sample: Sample) -> list[Query]:
        assert sample.encoded is not None
        assert sample.asked is not None
        answers, written = sample.encoded.answers, sample.asked.answers
        for longer, shorter in _nested(answers, answers):
            if longer != shorter:
                raise ClaimError(
                    f"the tokens of the answer {written[shorter]!r} of {sample.asked.row} begin those of "
                    f"{written[longer]!r}, whose probability would count twice. List only the first, or end both alike"
                )
        return [_continued(sample, tokens) for tokens in answers]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return min(0.0, float(np.logaddexp.reduce(_totals(found))))


class AnswerMargin(OfAnswer):
    """In a sweep that reads: the `answer_logprob` of the prompt's answer, less that of its most probable foil.

    Of a set of answers, only the most probable counts.
    """

    built_in = "answer_margin"
    builtin: Literal["answer_margin"]

    @property
    def bounds(self) -> tuple[float, float] | None:
        return -math.inf, math.inf

    def lacking(self, prompt: Prompt, generates: bool) -> str | None:
        if prompt.answer is None or not prompt.foils:
            return super().lacking(prompt, generates) or "`foils`"
        if _is_spaced_unevenly(prompt):
            return "a leading space on its answer and all its foils, or on none,"
        return None

    def queries_of(self, sample: Sample) -> list[Query]:
        assert sample.encoded is not None
        assert sample.asked is not None
        answers, foils, asked = sample.encoded.answers, sample.encoded.foils, sample.asked
        for answer, foil in chain(_nested(answers, foils), (pair[::-1] for pair in _nested(foils, answers))):
            raise ClaimError(
                f"of the answer {asked.answers[answer]!r} and the foil {asked.foils[foil]!r} of {asked.row}, "
                "the tokens of one begin the other, so the shorter always leads. End both alike, as with a full stop"
            )
        return [_continued(sample, tokens) for tokens in sample.encoded.continuations]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        """The total of many answers would lead the best single foil by chance."""
        assert sample.encoded is not None
        totals, count = _totals(found), len(sample.encoded.answers)
        return max(totals[:count]) - max(totals[count:])


class TopAnswer(OfAnswer):
    """In a sweep that reads: each token of the prompt's answer, or of one answer, is the most probable of all."""

    built_in = "top_answer"
    builtin: Literal["top_answer"]

    @property
    def is_rate(self) -> bool:
        return True

    def options(self, text: EncodedText) -> Sequence[Tokens]:
        return text.answers

    def queries_of(self, sample: Sample) -> list[Query]:
        assert sample.encoded is not None
        return [_continued(sample, tokens, "is_top") for tokens in self.options(sample.encoded)]

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return float(any(each.all() for each in found))


class TopFoil(TopAnswer):
    """In a sweep that reads: the same of one of the prompt's foils. After a patch, it is the interchange accuracy."""

    built_in = "top_foil"
    favours_the_answer = False
    builtin: Literal["top_foil"]  # type: ignore[assignment]

    def lacking(self, prompt: Prompt, generates: bool) -> str | None:
        return super().lacking(prompt, generates) or (None if prompt.foils else "`foils`")

    def options(self, text: EncodedText) -> Sequence[Tokens]:
        return text.foils


class Correct(AnswerMargin):
    """In a sweep that reads, the prompt's answer leads all its foils. A completion must name it, and name no foil."""

    built_in = "correct"
    builtin: Literal["correct"]  # type: ignore[assignment]

    @property
    def is_rate(self) -> bool:
        return True

    @property
    def bounds(self) -> None:
        return None

    def unmet(self, sweep: SweepTraits) -> str | None:
        return None

    def lacking(self, prompt: Prompt, generates: bool) -> str | None:
        if not generates or prompt.answer is None:
            return super().lacking(prompt, generates)
        if prompt.has_token_ids:
            return "its `answer` and `foils` as text, and not as token ids,"
        if not all(map(str.strip, prompt.answers)):
            return "an `answer` that is more than white space"
        if not set(map(wording, prompt.answers)).isdisjoint(map(wording, prompt.foils)):
            return "foils that differ from the answer in more than case, spacing and a full stop"
        return None

    def value(self, sample: Sample, found: Sequence[Values]) -> float:
        return super().value(sample, found) > 0

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        if not meter.services.sweep.generates:
            return super().measure(samples, meter)
        return [bool(spans) for spans in self.spans(samples, meter)]

    def spans(self, samples: Sequence[Sample], meter: Meter) -> Sequence[list[Span]]:
        if not meter.services.sweep.generates:
            return super().spans(samples, meter)
        prompts = map(meter.prompt, samples)
        return [of_answer(sample.text, prompt) for sample, prompt in zip(samples, prompts, strict=True)]
