"""A text as the tokens that a model reads."""

from dataclasses import dataclass
from typing import NamedTuple

from octopus_check.datatypes.models import Tokens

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

    @property
    def prompt(self) -> Tokens:
        return self.tokens[: self.prompt_length]

    @property
    def answer(self) -> Tokens:
        return self.tokens[self.prompt_length :]


class Firing(NamedTuple):
    """A token on which a feature is active, by its characters in the text."""

    start: int
    end: int
    value: float
