"""Prompts and samples, wherever they came from."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pydantic.json_schema import SkipJsonSchema

from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.models import Messages, ModelSource
from octopus_check.core.data.requests import Edit, Exchange
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, unknown

Member = int | str  # of a population: a feature, or a component such as "L9H9"
TOKEN_ID = re.compile(r"<token ([0-9]{1,9})>")


def token_answer(token: int) -> str:
    """An answer or a foil that is given by its id, which only a tokenizer can resolve."""
    return f"<token {token}>"


def token_id(answer: str) -> int | None:
    return int(found[1]) if (found := TOKEN_ID.fullmatch(answer)) else None


def tidied(prompt: str) -> str:
    return unicodedata.normalize("NFC", prompt.strip())


@lru_cache(maxsize=4096)
def prompt_id(text: str) -> str:
    """Identifies a prompt in recordings and locks, however its ends and accents were saved."""
    return digest(tidied(text))[:12]


@dataclass(frozen=True)
class Prompt:
    """What a model is asked. A Python metric gets one, and `prompt["NAME"]` is one of its fields."""

    messages: Messages
    answer: str | None = None
    foils: tuple[str, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    other_answers: SkipJsonSchema[tuple[str, ...]] = field(default=(), kw_only=True)  # as right as `answer`
    # No file can set the rest. The template is the one that it fills, with its `fields` in the slots.
    template: SkipJsonSchema[str | None] = field(default=None, kw_only=True)
    source: SkipJsonSchema[str | None] = field(default=None, kw_only=True)  # a template's; a row's is a field
    where: SkipJsonSchema[str | None] = field(default=None, kw_only=True, compare=False, repr=False)  # file and line
    # A reworded prompt has its own samples, but is one unit of evidence with its original.
    rewording: SkipJsonSchema[str | None] = field(default=None, kw_only=True)
    original: SkipJsonSchema["Prompt | None"] = field(default=None, kw_only=True)

    @classmethod
    def of(cls, text: str) -> "Prompt":
        return cls((("user", text),))

    @property
    def text(self) -> str:
        """As a recording's `prompt` column holds it: the text, or a conversation as JSON."""
        if len(self.messages) == 1:
            return self.messages[0][1]
        return json.dumps([{"role": role, "content": content} for role, content in self.messages], ensure_ascii=False)

    @property
    def answers(self) -> tuple[str, ...]:
        return () if self.answer is None else (self.answer, *self.other_answers)

    def with_answers(self, answers: Sequence[str]) -> "Prompt":
        return replace(self, answer=answers[0] if answers else None, other_answers=tuple(answers[1:]))

    @property
    def has_token_ids(self) -> bool:
        return any(map(TOKEN_ID.fullmatch, (*self.answers, *self.foils)))

    @property
    def as_written(self) -> "Prompt":
        return self.original or self

    @property
    def row(self) -> str:
        """Names it in an error."""
        text = repr(self.messages[-1][1][:80])
        return f"{text} ({self.where})" if self.where else text

    @cached_property
    def id(self) -> str:
        return prompt_id(self.text)

    @cached_property
    def details(self) -> str:
        """A digest of its answer, foils and fields, which its id leaves out. It is empty if it has none."""
        if self.answer is None and not self.fields:
            return ""
        more = [sorted(self.other_answers), self.source] if self.other_answers or self.source else []
        return digest(self.answer, sorted(self.foils), sorted(self.fields.items()), *more)

    def __getitem__(self, name: str) -> Any:
        known = {"text": self.text, "answer": self.answer, "foils": self.foils, **self.fields}
        if name not in known:
            raise ClaimError(f"the prompt {self.text[:80]!r} has an {unknown('field', name, known)}")
        return known[name]


class Point(NamedTuple):
    """A cell's place in its sweep. `direction` is 0 unless the sweep takes directions or features one at a time."""

    coefficient: float
    direction: int
    prompt: str


@dataclass(frozen=True, eq=False)
class Sample:
    """`text` is the answer. A reasoning model's thinking stands apart, and ends the prompt of `exchange`.

    In a sweep that reads, `text` is the text that is read, and `encoded` holds its tokens.
    """

    prompt: str
    text: str
    columns: Mapping[str, object] = field(default_factory=dict)
    where: str = "a generated sample"
    model: ModelSource | None = None  # with `exchange`, for a sample that the engine made
    exchange: Exchange | None = None
    thinking: str | None = None
    thinking_tokens: int = 0
    asked: Prompt | None = None  # with its answer and fields; `Meter.prompt` also finds a recorded sample's
    feature: int | None = None  # the cell's own, in a sweep that takes features one at a time
    encoded: EncodedText | None = None
    edits: tuple[Edit, ...] = ()  # under which `encoded` is read
    random_edits: Callable[[], Sequence[tuple[Edit, ...]]] = tuple  # the same, of as many random components
    is_stand_in: bool = False  # whether a recorded text, such as `nan` or `<eos>`, only stands for a missing one

    @property
    def whole_text(self) -> str:
        return (self.thinking or "") + self.text

    def of_thinking(self) -> "Sample":
        """The thinking as a sample of its own. Columns describe the whole completion, so it has none."""
        if self.thinking is None:
            raise ClaimError(f"a metric has `reads: thinking`, but {self.where} shows no thinking")
        exchange = self.exchange
        if exchange and self.thinking_tokens:
            exchange = Exchange(exchange.prompt[: -self.thinking_tokens], exchange.prompt[-self.thinking_tokens :])
        where = f"the thinking of {self.where}"
        return replace(self, text=self.thinking, columns={}, where=where, exchange=exchange, thinking_tokens=0)
