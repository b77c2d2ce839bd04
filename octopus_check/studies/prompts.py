"""Prompt sets, written inline, kept in a file, or built in."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PlainValidator, TypeAdapter, ValidationInfo, model_validator

from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.references import AnyFile
from octopus_check.parsing.values import Count
from octopus_check.studies.prompt_files import read_prompts as read_prompts
from octopus_check.studies.prompt_keys import Conversation as Conversation
from octopus_check.studies.prompt_keys import Message as Message
from octopus_check.studies.prompt_keys import as_prompt, first_repeat

BuiltInName = Literal["neutral"]
BUILT_IN_SETS = get_args(BuiltInName)


class PromptFile(Closed):
    """Prompts in a file. A CSV, JSON or JSON Lines file has a row for each, with a prompt's keys as its columns.

    Any other file has one prompt on each line. Blank lines are skipped, and no line is a comment.
    """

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


_INLINE = TypeAdapter(Annotated[tuple[Annotated[Prompt, PlainValidator(as_prompt)], ...], Field(min_length=1)])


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


PromptSet = Annotated[
    tuple[Prompt, ...] | PromptFile,
    PlainValidator(
        _prompt_set, json_schema_input_type=list[str | float | bool | Conversation] | PromptFile | BuiltInSet
    ),
]
