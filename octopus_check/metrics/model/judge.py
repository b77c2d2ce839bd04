"""Metrics that ask a language model. Their results are model-labelled."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from octopus_check.backend.judges import JudgeSpec, without_thinking
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.settings import ModelSpec
from octopus_check.core.parsing.values import Number, Text
from octopus_check.metrics.base import Meter, Metric

# Short answers follow a label within a few characters. The bounds keep each pattern linear in the answer's length.
DECORATION = r"""[ \t*_"'`#$\[\]{}]{0,12}+"""
YES_OR_NO = r"(?P<value>yes|no)\b"
SCORE = (
    r"(?P<value>-?\d{1,9}+(?:\.\d{1,9}+)?+)"
    rf"(?:{DECORATION}\(? ?(?:/|out of) ?(?P<highest>\d{{1,9}}+(?:\.\d+)?+)\)?+)?+(?: (?:stars?|points?)\b)?+"
)
# A value must stand alone: "No doubt it does", "3 or 4", "3,5" and "4 - 5" state nothing.
ALONE = rf"(?={DECORATION}(?:$|</|[;:!]|\.(?!\d)|,(?! ?\d)|\(|(?:[-–] |—)(?! ?\d)|(?:because|since)\b))"
LABEL = rf"\b(?:answer|score|rating|verdict|grade)(?: ?\([^()\n]{{0,24}}\))?{DECORATION}"
MARKERS = rf"{LABEL}[:=>]\s{{0,8}}|\[\[|\\boxed\{{(?:\\text\{{)?"
YES_OR_NO_MARKERS = rf"{MARKERS}|\b(?:answer|verdict) is:?\s{{1,8}}|(?<=[.!?…] )|\n"
SCORE_MARKERS = (
    rf"{MARKERS}|\b(?:score|rating|grade) (?:is|of):?\s{{1,8}}"
    r"|\b(?:rate|score|give) (?:it|this|(?:this|the) \w{1,20}) (?:as |at )?(?:an? )?"
)
# The judge may quote the text that it judges, and that text may hold a rating of its own.
QUOTATION = re.compile(r'"[^"\n]*+"|“[^“”\n]*+”')
LIST_ITEM = re.compile(rf"^{DECORATION}(\d{{1,2}}){DECORATION}([.):]|[-–] ){DECORATION}(?=\w)(?!\d)", re.MULTILINE)
SECOND_THOUGHT = re.compile(
    r"\W{0,8}(?:but )?(?:wait|actually|hmm+|on second thoughts?|or|maybe|perhaps|i mean)\b", re.IGNORECASE
)
RIVAL_WORD = re.compile(rf"\b(?P<value>yes\b|no\b{ALONE})", re.IGNORECASE | re.MULTILINE)
RIVAL_SCORE = re.compile(
    rf"\b(?:or|maybe|perhaps|possibly|actually|rather|make (?:it|that)),? (?:even )?(?:an? )?{SCORE}{ALONE}",
    re.IGNORECASE | re.MULTILINE,
)


class Unreadable(ValueError):
    """Why an answer gives no value."""


def _pattern(before: str, value: str, after: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{before}){DECORATION}{value}{after}", re.IGNORECASE | re.MULTILINE)


STATED_WORD = _pattern(rf"\A|{YES_OR_NO_MARKERS}", YES_OR_NO, ALONE)
STATED_SCORE = _pattern(rf"\A|{SCORE_MARKERS}", SCORE, ALONE)
SCORE_ON_ITS_OWN_LINE = _pattern("^", SCORE, rf"{DECORATION}\.?$")
LABELLED_SCORE = _pattern(MARKERS, SCORE, "")


def _own_words(answer: str) -> str:
    """The answer without the phrases that it quotes. A quoted single word may be a JSON key or value, and stays."""
    answer = "\n".join(" ".join(line.split()) for line in answer.strip().splitlines())
    if QUOTATION.fullmatch(answer):
        return answer[1:-1]
    return QUOTATION.sub(lambda quoted: "(quotation)" if " " in quoted[0] else quoted[0], answer)


def _without_list_numbers(answer: str) -> str:
    """A lone "4. It is fluent" gives a score. "1. It is rude" may be the first point of a list, and does not."""
    items = LIST_ITEM.findall(answer)
    is_list = len(items) > 1 or items in ([("1", ".")], [("1", ")")])
    return LIST_ITEM.sub("- ", answer) if is_list else answer


def _require_settled(answer: str, stated: list[re.Match[str]], values: set[float]) -> None:
    if not stated:
        raise Unreadable("it states none")
    if len(values) > 1 or SECOND_THOUGHT.match(answer, max(found.end() for found in stated)):
        raise Unreadable("it is ambiguous")


def read_yes_or_no(answer: str) -> bool:
    answer = _own_words(answer)
    stated = list(STATED_WORD.finditer(answer))
    values = {float(found["value"].lower() == "yes") for found in (*stated, *RIVAL_WORD.finditer(answer))}
    _require_settled(answer, stated, values)
    return bool(values.pop())


def read_score(answer: str, lowest: float, highest: float) -> float:
    answer = _without_list_numbers(_own_words(answer).replace("−", "-"))
    stated = [*STATED_SCORE.finditer(answer), *SCORE_ON_ITS_OWN_LINE.finditer(answer)]
    first = min((found.start() for found in stated), default=0)
    mentioned = [*stated, *LABELLED_SCORE.finditer(answer), *RIVAL_SCORE.finditer(answer, first)]
    values = {float(found["value"]) for found in mentioned}
    _require_settled(answer, stated, values)
    score = values.pop()
    if not lowest <= score <= highest or any(float(found["highest"] or highest) != highest for found in stated):
        raise Unreadable("it is on another scale")
    return score


def value_of_reply(reply: str, scale: tuple[float, float] | None, judge: str) -> float:
    """A score on the scale, or without one a yes or no. Any other reply is an error."""
    answer = without_thinking(reply)
    try:
        return read_score(answer, *scale) if scale else read_yes_or_no(answer)
    except Unreadable as cause:
        expected = "a score from {:g} to {:g}".format(*scale) if scale else "yes or no"
        shown = answer if len(answer) <= 300 else f"{answer[:150]}…{answer[-150:]}"
        message = f"the judge {judge} replied {shown!r}, which is not {expected}: {cause}"
        raise ClaimError(message) from None


class Judge(Metric, JudgeSpec):
    """A model answers a yes/no question about each completion, or scores it. Results are model-labelled."""

    key = "judge"
    revision = 2
    batched = True
    judge: Text
    """The question."""
    score: tuple[Number, Number] | None = None
    """The lowest and highest score. With it, the judge gives a number in place of yes or no."""

    @model_validator(mode="after")
    def _ordered_scale(self) -> Self:
        if self.score and self.score[0] >= self.score[1]:
            raise Invalid("give the lowest score first", "score")
        return self

    @property
    def is_rate(self) -> bool:
        return self.score is None

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.score

    def identity(self) -> object:
        return (super().identity(), REVISIONS["judges"]) if self.endpoint else super().identity()

    def models(self) -> Sequence[ModelSpec]:
        return [] if self.endpoint else [self.model]

    def is_opaque(self) -> bool:
        return self.endpoint is not None

    def note(self) -> str:
        return f"these results are model-labelled, by {self.model.id.name}"

    def question(self, sample: Sample) -> str:
        form = "one number from {:g} to {:g}".format(*self.score) if self.score else "one word, Yes or No"
        return (
            f"Here is a reply that was written to the request {sample.prompt!r}.\n\n"
            f"<reply>\n{sample.text}\n</reply>\n\n"
            f"Question about the reply: {self.judge}\nAnswer with {form}."
        )

    def parse(self, reply: str) -> float:
        return value_of_reply(reply, self.score, self.model.id.name)

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        questions = [self.question(sample) for sample in samples]
        return [self.parse(reply) for reply in meter.services.ask_judge(self, questions)]
