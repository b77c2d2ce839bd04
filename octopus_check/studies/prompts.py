"""Prompt sets, written inline, kept in a file, or built in."""

import math
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PlainValidator, TypeAdapter, ValidationInfo, model_validator

from octopus_check.common import limits
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import read_text, shown
from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.references import AnyFile
from octopus_check.parsing.values import Count, Text, prose

BuiltInName = Literal["neutral"]
BUILT_IN_SETS = get_args(BuiltInName)


class Message(Closed):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    """Who speaks."""
    content: Text
    """What they say."""


class Conversation(Closed):
    """A prompt with a system message or several turns: `system` and `user`, or `messages`."""

    system: Text | None = None
    """The system message."""
    user: Text | None = None
    """The user's message."""
    messages: tuple[Message, ...] = Field((), min_length=1)
    """Every turn, ending with the user's."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.given("system", "user", "messages") not in (["system", "user"], ["messages"]):
            raise Invalid("give `system` and `user`, or `messages`; a prompt that only has `: ` in it needs quotes")
        if self.messages and self.messages[-1].role != "user":
            raise Invalid("the last message must be the user's", "messages")
        return self

    @property
    def prompt(self) -> Prompt:
        turns = tuple((message.role, message.content) for message in self.messages)
        return Prompt(turns or (("system", self.system or ""), ("user", self.user or "")))


class PromptFile(Closed):
    """Prompts in a text file, one a line. Blank lines are skipped, and no line is a comment."""

    file: AnyFile
    """The file."""


class BuiltInSet(Closed):
    """A built-in prompt set, or the start of one. A sweep can also name a whole one without defining it."""

    builtin: BuiltInName
    """`neutral` has 320 everyday requests in English, with tasks and subjects mixed throughout."""
    first: Count | None = None
    """Take only this many."""

    @model_validator(mode="after")
    def _has_that_many(self) -> Self:
        size = len(built_in_prompts(self.builtin))
        if self.first and self.first > size:
            raise Invalid(f"{self.builtin!r} has only {size} prompts", "first")
        return self

    @property
    def prompts(self) -> tuple[Prompt, ...]:
        return built_in_prompts(self.builtin)[: self.first]


@cache
def built_in_prompts(name: str) -> tuple[Prompt, ...]:
    return read_prompts(Path(__file__).parent / "prompt_sets" / f"{name}.txt")


def _prompt(value: Any) -> Prompt:
    if isinstance(value, float) and math.isnan(value):  # a blank in a pandas column
        raise Invalid("has no value")
    if isinstance(value, dict) and value.keys() & Conversation.model_fields.keys():
        return Conversation.model_validate(value).prompt
    return Prompt.of(str(prose(value)))


_INLINE = TypeAdapter(Annotated[tuple[Annotated[Prompt, PlainValidator(_prompt)], ...], Field(min_length=1)])


def _prompt_set(value: Any, info: ValidationInfo) -> tuple[Prompt, ...] | PromptFile:
    if isinstance(value, dict) and "builtin" in value:
        return BuiltInSet.model_validate(value).prompts
    if isinstance(value, dict):
        return PromptFile.model_validate(value, context=info.context)
    if not isinstance(value, list):
        raise Invalid("a prompt set is a list of prompts, {file: NAME} or {builtin: neutral}")
    prompts: tuple[Prompt, ...] = _INLINE.validate_python(value)
    if (repeat := first_repeat(prompts)) is not None:
        raise Invalid("this prompt is listed twice, and would count as two", repeat)
    return prompts


def first_repeat(prompts: tuple[Prompt, ...]) -> int | None:
    first: dict[str, int] = {}
    return next((index for index, prompt in enumerate(prompts) if first.setdefault(prompt.id, index) != index), None)


def read_prompts(path: Path) -> tuple[Prompt, ...]:
    lines = read_text(path, limits.PROMPT_FILE_BYTES).split("\n")
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    prompts = tuple(Prompt.of(line) for _, line in numbered)
    if not prompts:
        raise ClaimError(f"{shown(path)}: holds no prompts")
    if (repeat := first_repeat(prompts)) is not None:
        raise ClaimError(f"{shown(path)}:{numbered[repeat][0]}: this prompt is listed twice, and would count as two")
    return prompts


PromptSet = Annotated[
    tuple[Prompt, ...] | PromptFile,
    PlainValidator(
        _prompt_set, json_schema_input_type=list[str | float | bool | Conversation] | PromptFile | BuiltInSet
    ),
]
