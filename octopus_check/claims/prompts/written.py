"""Prompt sets as they are written: inline, in a file, built in, as a template, or as another set reworded.

Each kind resolves itself to a `PromptSet`, given the sets that are `known` above it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationInfo, model_validator

from octopus_check.claims.prompts.answers import Answers, Foils, require_an_answer
from octopus_check.claims.prompts.columns import WrittenColumns
from octopus_check.claims.prompts.pairs import SOURCE
from octopus_check.claims.prompts.prompt_files import Conversation, as_prompt, first_repeat, read_prompts
from octopus_check.claims.prompts.rewordings import REWORDINGS, RewordingName
from octopus_check.claims.prompts.spaces import REWORDING, SAMPLE, PromptSet, PromptSpace, PublishedPrompts
from octopus_check.claims.prompts.templates import Slot, SlotValue, Template, as_used, placeholders, require_same_values
from octopus_check.core import limits
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Closed, Invalid, located
from octopus_check.core.parsing.references import AnyFile, PublishedFile
from octopus_check.core.parsing.values import Count, Several, Text
from octopus_check.core.parsing.yaml_file import YamlFile

BuiltInName = Literal["neutral"]
BUILT_IN_SETS = get_args(BuiltInName)
WITH_SLOTS = ("template", "system", "source", "answer", "foils")  # the keys of a template
WrittenPrompts = list[str | float | bool | Conversation]


def _all_or_some(value: Any) -> Any:
    return list(REWORDINGS) if value in ("all", ["all"]) else value


Rewordings = Annotated[
    Several[RewordingName],
    BeforeValidator(_all_or_some, json_schema_input_type=Literal["all"] | RewordingName | list[RewordingName]),
]


class Rewordable(Closed):
    rewordings: Rewordings = ()
    """Also run each prompt reworded: `all`, or some of `lowercase`, `uppercase`, `typo`, `polite` and `distraction`.
    A prompt and its rewordings count as one unit."""


class PromptFile(Rewordable):
    """Prompts in a file. A CSV, JSON or JSON Lines file has a row for each, with a prompt's keys as its columns.

    Any other file has one prompt on each line. Blank lines are skipped, and no line is a comment.
    """

    file: AnyFile
    """The file."""
    columns: WrittenColumns | None = None
    """The file's column for each of a prompt's keys, as in `{user: clean, source: corrupted}`. Any other name makes a
    field. `answer` and `foils` also take several columns, `{token_id: COLUMN}`, or a range of numbers. Of the rows
    that have one prompt, only the first is kept."""
    first: Count | None = None
    """Take only this many."""

    def resolved(self, known: Mapping[str, PromptSet], seed: int) -> PromptSet:
        try:
            if isinstance(self.file, PublishedFile):
                plain = PromptSet(published=PublishedPrompts(self.file, self.first, columns=self.columns))
            else:
                plain = PromptSet.of_rows(
                    read_prompts(self.file.path, columns=self.columns), self.first, self.file.name
                )
            return plain.reworded(self.rewordings, seed)
        except ClaimError as error:
            raise Invalid(str(error), "file") from error


class BuiltInSet(Rewordable):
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

    def resolved(self, known: Mapping[str, PromptSet], seed: int) -> PromptSet:
        return PromptSet.of(built_in_prompts(self.builtin)[: self.first]).reworded(self.rewordings, seed)


def built_in_prompts(name: str) -> tuple[Prompt, ...]:
    return _built_in_set(name).listed


@cache
def _built_in_set(name: str) -> PromptSet:
    return PromptSet.of(read_prompts(Path(__file__).parent / "prompt_sets" / f"{name}.txt"))


def named_set(name: str, known: Mapping[str, PromptSet], key: str) -> PromptSet:
    """`key` is where the name is written."""
    if name not in known and name not in BUILT_IN_SETS:
        raise Invalid(f"{unknown('prompt set', name, known)}. Built in: {', '.join(BUILT_IN_SETS)}", key)
    return known[name] if name in known else _built_in_set(name)


class TemplateSet(Rewordable):
    """The prompts that fill a template's slots. A verdict on them is about this template and these values."""

    template: Text
    """The user's message, with `{slot}` or `{slot.column}` for each slot. `{{name}}` is the text `{name}`."""
    slots: dict[str, Slot] = Field(min_length=1)
    """Each slot's values: a list, or `{file: NAME}`. A value is a text, or a row of texts that belong together."""
    system: Text | None = None
    """The system message, which may hold slots."""
    source: Text | None = None
    """The text that `mode: patch` takes its values from, with slots. One that only it has is drawn for each filling."""
    distinct: Several[str] = ()
    """Slots that must differ in each filling. They must list the same values."""
    answer: Answers = ()
    """The right continuation, or a list of them, which may hold slots."""
    foils: Foils = ()
    """Wrong continuations, which may hold slots."""
    sample: Annotated[Count, Field(le=limits.SWEEP_CELLS)] = SAMPLE
    """If there are more fillings than this, a sweep runs this many, drawn with the claim's `seed`."""

    @model_validator(mode="after")
    def _slots_fit(self) -> Self:
        require_an_answer(self.answer, self.foils)
        for key in WITH_SLOTS:
            if strangers := [slot for slot, _ in self._placeholders(key) if slot not in self.slots]:
                hint = f"For the text itself, write {{{{{strangers[0]}}}}}"
                raise Invalid(f"{unknown('slot', strangers[0], self.slots)}. {hint}", key)
        in_the_prompt = {slot for slot, _ in self._placeholders("template", "system", "source")}
        for name in self.slots:
            if name == REWORDING:
                raise Invalid("this name is taken by the rewordings; choose another", "slots", name)
            if name == SOURCE and self.source:
                raise Invalid("this name is taken by the template's `source`; choose another", "slots", name)
            if name not in in_the_prompt:
                raise Invalid(
                    f"the template has no {{{name}}}, so these values would all give one prompt", "slots", name
                )
        return self

    @model_validator(mode="after")
    def _can_differ(self) -> Self:
        if strangers := [name for name in self.distinct if name not in self.slots]:
            raise Invalid(unknown("slot", strangers[0], self.slots), "distinct")
        if self.distinct:
            require_same_values({name: self.slots[name] for name in self.distinct})
        return self

    def _placeholders(self, *keys: str) -> list[tuple[str, str | None]]:
        values = (getattr(self, key) for key in keys)
        texts = [text for value in values for text in (value if isinstance(value, tuple) else [value])]
        return [found for text in texts if text for found in placeholders(text)]

    def _values(self, name: str) -> tuple[SlotValue, ...]:
        """Slots that must differ share one order, so that equal values have equal numbers."""
        columns = {column for slot, column in self._placeholders(*WITH_SLOTS) if slot == name}
        return as_used(name, self.slots[self.distinct[0] if name in self.distinct else name], columns)

    def resolved(self, known: Mapping[str, PromptSet], seed: int) -> PromptSet:
        slots = {name: self._values(name) for name, _ in self._placeholders("template", "system")}
        of_source = {name: self._values(name) for name in sorted(self.slots.keys() - slots.keys())}
        turns = tuple((role, str(text)) for role, text in (("system", self.system), ("user", self.template)) if text)
        pattern = Prompt(turns, foils=self.foils, source=self.source and str(self.source)).with_answers(self.answer)
        template = Template(pattern, slots, of_source, frozenset(self.distinct))
        return PromptSpace(template, self.rewordings, self.sample).drawn(seed)


@dataclass(frozen=True)
class InlineSet:
    prompts: tuple[Prompt, ...]

    def resolved(self, known: Mapping[str, PromptSet], seed: int) -> PromptSet:
        return PromptSet.of(self.prompts)


_INLINE = TypeAdapter(Annotated[tuple[Annotated[Prompt, PlainValidator(as_prompt)], ...], Field(min_length=1)])


def _inline(value: list[Any]) -> tuple[Prompt, ...]:
    prompts: tuple[Prompt, ...] = _INLINE.validate_python(value)
    if (repeat := first_repeat(prompts)) is not None:
        raise Invalid("this prompt is listed twice, and would count as two", repeat)
    return prompts


def _name_or_prompts(value: Any) -> str | tuple[Prompt, ...]:
    if not isinstance(value, str | list):
        raise Invalid("give the name of a prompt set, or a list of prompts")
    return str(value) if isinstance(value, str) else _inline(value)


class RewordedSet(Closed):
    """Some prompts, each also reworded."""

    set: Annotated[
        str | tuple[Prompt, ...], PlainValidator(_name_or_prompts, json_schema_input_type=str | WrittenPrompts)
    ]
    """The name of a set that is defined above this one or built in, or a list of prompts."""
    rewordings: Rewordings
    """`all`, or some of `lowercase`, `uppercase`, `typo`, `polite` and `distraction`."""

    def resolved(self, known: Mapping[str, PromptSet], seed: int) -> PromptSet:
        plain = named_set(self.set, known, "set") if isinstance(self.set, str) else PromptSet.of(self.set)
        return plain.reworded(self.rewordings, seed)


KeyedSet = PromptFile | BuiltInSet | TemplateSet | RewordedSet
KINDS: dict[str, type[KeyedSet]] = {  # by a key that only that kind has
    "file": PromptFile,
    "builtin": BuiltInSet,
    "template": TemplateSet,
    "slots": TemplateSet,
    "set": RewordedSet,
}
FORMS = (
    "a list of prompts, {file: NAME}, {builtin: neutral}, {template: TEXT, slots: ...} or {set: NAME, rewordings: ...}"
)


def _prompt_set(value: Any, info: ValidationInfo) -> InlineSet | KeyedSet:
    if isinstance(value, dict):
        kind = next((KINDS[key] for key in KINDS if key in value), PromptFile)
        return kind.model_validate(value, context=info.context)
    if not isinstance(value, list):
        raise Invalid(f"a prompt set is {FORMS}")
    return InlineSet(_inline(value))


WrittenSet = Annotated[
    InlineSet | KeyedSet, PlainValidator(_prompt_set, json_schema_input_type=WrittenPrompts | KeyedSet)
]


def resolved_sets(
    file: YamlFile, written: Mapping[str, WrittenSet], inherited: Mapping[str, PromptSet], seed: int
) -> dict[str, PromptSet]:
    """A file's sets, over those of its study."""
    sets = dict(inherited)
    for name, each in written.items():
        sets[name] = located(file, ("prompts", name), partial(_resolved, each, sets, seed))
    return sets


def _resolved(written: WrittenSet, known: Mapping[str, PromptSet], seed: int) -> PromptSet:
    try:
        return written.resolved(known, seed)
    except ClaimError as error:
        raise Invalid(str(error)) from error
