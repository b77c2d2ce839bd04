"""Prompts and samples, wherever they came from."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import Messages, ModelSource
from octopus_check.datatypes.requests import Exchange


def tidied(prompt: str) -> str:
    return unicodedata.normalize("NFC", prompt.strip())


@lru_cache(maxsize=4096)
def prompt_id(text: str) -> str:
    """Identifies a prompt in recordings and locks, however its ends and accents were saved."""
    return digest(tidied(text))[:12]


@dataclass(frozen=True)
class Prompt:
    messages: Messages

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
    def id(self) -> str:
        return prompt_id(self.text)


class Point(NamedTuple):
    """A cell's place in its sweep. `direction` is 0 unless the sweep is random."""

    coefficient: float
    direction: int
    prompt: str


@dataclass(frozen=True, eq=False)
class Sample:
    """`text` is the answer. A reasoning model's thinking stands apart, and ends the prompt of `exchange`."""

    prompt: str
    text: str
    columns: Mapping[str, object] = field(default_factory=dict)
    where: str = "a generated sample"
    model: ModelSource | None = None  # with `exchange`, for a sample that the engine made
    exchange: Exchange | None = None
    thinking: str | None = None
    thinking_tokens: int = 0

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
        return Sample(
            self.prompt, self.thinking, {}, f"the thinking of {self.where}", self.model, exchange, self.thinking
        )
