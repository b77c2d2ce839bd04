"""A text as the tokens that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.models import Tokens

Span = tuple[int, int]  # the offsets of a first character, and of the one after the last


@dataclass(frozen=True, eq=False)
class EncodedText:
    """A prompt in its template, followed by its answer or completion."""

    text: str  # its own words, without any template's
    tokens: Tokens
    prompt_length: int
    own: tuple[int, ...]  # the positions of the tokens of `text`, but for special tokens
    spans: tuple[Span, ...] = ()  # of each of `own` in `text`, where they are known
    foils: tuple[Tokens, ...] = ()  # each takes the place of the tokens after the prompt
    other_answers: tuple[Tokens, ...] = ()  # and so does each of these

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "EncodedText":
        """The inverse of `vars`."""
        spans, foils, others = (tuple(map(tuple, stored.get(name, ()))) for name in ("spans", "foils", "other_answers"))
        tokens, own = tuple(stored["tokens"]), tuple(stored["own"])
        return cls(stored["text"], tokens, stored["prompt_length"], own, spans, foils, others)

    @property
    def prompt(self) -> Tokens:
        return self.tokens[: self.prompt_length]

    @property
    def starts_with_own_word(self) -> bool:
        """Whether one of its own tokens is in the first position, for want of a BOS or a template before it."""
        return self.own[:1] == (0,)

    @property
    def answer(self) -> Tokens:
        return self.tokens[self.prompt_length :]

    @property
    def answers(self) -> tuple[Tokens, ...]:
        return self.answer, *self.other_answers

    @property
    def continuations(self) -> tuple[Tokens, ...]:
        return *self.answers, *self.foils


class Firing(NamedTuple):
    """A token on which a feature is active, by its characters in the text."""

    start: int
    end: int
    value: float

    def rounded(self) -> "Firing":
        return self._replace(value=float(f"{self.value:.3g}"))


def firings(spans: Sequence[Span], windows: Sequence[NDArray[np.floating]]) -> list[Firing]:
    """From the values of a text's windows. The tokens of one character are marked once, with their largest value."""
    values = np.concatenate([np.zeros(0), *windows])
    largest: dict[Span, float] = {}
    for span, value in zip(spans[len(spans) - len(values) :], values.tolist(), strict=True):
        if value > largest.get(span, 0) and span[0] < span[1]:
            largest[span] = value
    return [Firing(*span, value) for span, value in largest.items()]


def marked(text: str, firings: Sequence[Firing]) -> str:
    """For plain text: `wash with «soap|3.2»`. Firings are in the order of the text."""
    parts, done = [], 0
    for start, end, value in firings:
        if start >= done:
            word = text[start:end].lstrip(" ") or text[start:end]
            parts += [text[done : end - len(word)], f"«{word}|{value:.3g}»"]
            done = end
    return "".join(parts) + text[done:]
