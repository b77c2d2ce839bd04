"""A prompt with slots, the values of those slots, and the prompts that fill them."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from octopus_check.claims.prompts.answers import foil_among
from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.models import Messages
from octopus_check.core.data.samples import Prompt, tidied
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.json_rows import NoRows
from octopus_check.core.parsing.records import NO_TITLE, column_name, open_handwritten
from octopus_check.core.parsing.references import Local
from octopus_check.core.parsing.values import prose

SlotValue = str | Mapping[str, str]  # a text, or a row of texts that belong together
SLOT_NAME = r"[^\W\d]\w*"
# Other braces, as in JSON or code, are text. So is {{name}}, which stands for {name}.
PLACEHOLDER = re.compile(rf"\{{(?P<escaped>\{{[\w.]+\}})\}}|\{{(?P<slot>{SLOT_NAME})(?:\.(?P<column>\w+))?\}}")


@dataclass(frozen=True, eq=False)
class Template:
    pattern: Prompt  # with placeholders in its messages, source, answers and foils
    slots: Mapping[str, Sequence[SlotValue]]
    # A prompt is known by its text, so the slots that only its source has are no dimensions.
    source_slots: Mapping[str, Sequence[SlotValue]] = field(default_factory=dict)
    distinct: frozenset[str] = frozenset()  # these slots list the same values, in one order

    @property
    def text(self) -> str:
        return self.pattern.messages[-1][1]

    @property
    def has_own_words(self) -> bool:
        """Without any, as in "{x}.", it is only another way to list prompts."""
        return any(map(str.isalpha, PLACEHOLDER.sub("", self.text)))

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        return {name: list(map(value_label, values)) for name, values in self.slots.items()}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """A slot that must differ from earlier ones has fewer choices, so that every choice is a filling."""
        apart = [name for name in self.slots if name in self.distinct]
        return {name: len(own) - (apart.index(name) if name in apart else 0) for name, own in self.slots.items()}

    def numbers(self, choices: Sequence[int]) -> dict[str, int]:
        """Of the value that each slot has."""
        numbers: dict[str, int] = {}
        for name, choice in zip(self.slots, choices, strict=True):
            numbers[name] = self._stand_ins(name, numbers).get(choice, choice)
        return numbers

    def choices(self, numbers: Mapping[str, int]) -> tuple[int, ...] | None:
        """The inverse of `numbers`, or None if slots that must differ do not."""
        if len({numbers[name] for name in self.distinct & numbers.keys()}) < len(self.distinct & numbers.keys()):
            return None
        choices, earlier = [], dict[str, int]()
        for name in self.slots:
            stood_in_for = {spare: taken for taken, spare in self._stand_ins(name, earlier).items()}
            choices.append(stood_in_for.get(numbers[name], numbers[name]))
            earlier[name] = numbers[name]
        return tuple(choices)

    def _taken(self, name: str, earlier: Mapping[str, int]) -> set[int]:
        return {earlier[other] for other in self.distinct & earlier.keys()} if name in self.distinct else set()

    def _stand_ins(self, name: str, earlier: Mapping[str, int]) -> dict[int, int]:
        """For each choice whose value is taken, one of the free values that are beyond the slot's choices."""
        taken, size = self._taken(name, earlier), self.sizes[name]
        spare = [number for number in range(size, size + len(taken)) if number not in taken]
        return dict(zip(sorted(number for number in taken if number < size), spare, strict=True))

    def _drawn(self, messages: Messages, numbers: Mapping[str, int]) -> dict[str, SlotValue]:
        """The source's own values. They follow from the prompt alone, whatever the seed or the sample."""
        known = dict(numbers)
        for name, values in self.source_slots.items():
            taken = sorted(self._taken(name, known))
            known[name] = int(digest(messages, name), 16) % (len(values) - len(taken))
            for number in taken:
                known[name] += known[name] >= number
        return {name: values[known[name]] for name, values in self.source_slots.items()}

    def prompt(self, choices: Sequence[int]) -> Prompt:
        numbers, pattern = self.numbers(choices), self.pattern
        own = {name: self.slots[name][number] for name, number in numbers.items()}
        messages = tuple((role, _filled(content, own)) for role, content in pattern.messages)
        fill = partial(_filled, values=own | self._drawn(messages, numbers))
        foils, source = tuple(map(fill, pattern.foils)), pattern.source and fill(pattern.source)
        answers = tuple(dict.fromkeys(map(fill, pattern.answers)))
        filling = Prompt(messages, None, foils, own, template=self.text, source=source).with_answers(answers)
        _verify(filling)
        return filling


def require_same_values(slots: Mapping[str, Sequence[SlotValue]]) -> None:
    """Of the slots that must differ. Only then has each the same number of choices, whatever the others took."""
    (first, values), *others = slots.items()
    if not others:
        raise Invalid("name two slots or more", "distinct")
    for name, own in others:
        if sorted(map(_sortable, own)) != sorted(map(_sortable, values)):
            raise Invalid(f"these slots must list the same values, and {first} and {name} do not", "distinct")
    if len(values) < len(slots):
        raise Invalid(f"{len(slots)} slots cannot all differ with only {len(values)} of these values", "distinct")


def _sortable(value: SlotValue) -> list[tuple[str, str]]:
    return [("", value)] if isinstance(value, str) else sorted(value.items())


def placeholders(text: str) -> list[tuple[str, str | None]]:
    """The slot and the column of each."""
    named = [found for found in PLACEHOLDER.finditer(text) if found["slot"]]
    return [(found["slot"], found["column"] and found["column"].lower()) for found in named]


def placed_slots(prompt: Prompt) -> Iterator[tuple[str, Span]]:
    """Each `slot` or `slot.column` in the last message of a prompt that fills a template, and where its value is."""
    for found in (found for found in PLACEHOLDER.finditer(prompt.template or "") if found["slot"]):
        start = len(_filled(found.string[: found.start()], prompt.fields))
        name = f"{found['slot']}.{found['column'].lower()}" if found["column"] else found["slot"]
        yield name, (start, start + len(_filled(found[0], prompt.fields)))


def slot_spans(prompt: Prompt) -> list[Span]:
    return [span for _, span in placed_slots(prompt)]


def slot_labels(prompt: Prompt) -> dict[str, str]:
    """The value of each slot in words, also for a filling that was reworded."""
    return {slot: value_label(value) for slot, value in prompt.fields.items()} if prompt.as_written.template else {}


def value_label(value: SlotValue) -> str:
    return value if isinstance(value, str) else ", ".join(value.values())


def _filled(text: str, values: Mapping[str, SlotValue]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"]
        value = values[found["slot"]]
        return value if isinstance(value, str) else value[found["column"].lower()]

    return PLACEHOLDER.sub(value_of, text)


def _verify(filling: Prompt) -> None:
    if not filling.messages[-1][1].strip():
        raise ClaimError(f"the template {filling.template!r} is empty with {dict(filling.fields)}")
    if any(not answer.strip(" ") for answer in (*filling.answers, *filling.foils)):
        raise ClaimError(f"{filling.text[:80]!r} has an empty answer or foil")
    if foil := foil_among(filling.answers, filling.foils):
        raise ClaimError(
            f"in {filling.text[:80]!r} the foil {foil!r} is the answer itself. "
            "Put values that belong together in the rows of one slot, or list slots that must differ in `distinct`"
        )
    if filling.source is not None and tidied(filling.source) in ("", tidied(filling.messages[-1][1])):
        raise ClaimError(
            f"the `source` of {filling.text[:80]!r} is empty or the prompt itself. "
            "List slots that must differ in `distinct`"
        )


class SlotFile(Closed):
    """A slot's values in a file: one on each line, or the rows of a CSV, JSON or JSON Lines file."""

    file: Local
    """The file."""


def _text(written: Any) -> str:
    """An empty text is a value too, for a part that may be left out."""
    is_blank = isinstance(written, str) and not written.strip()
    return unicodedata.normalize("NFC", str(written if is_blank else prose(written)))


def _value(written: Any) -> SlotValue:
    if isinstance(written, dict):
        return {column_name(column): "" if text is None else _text(text) for column, text in written.items()}
    return _text(written)


def _read(path: Path) -> list[Any]:
    with suppress(NoRows), open_handwritten(path) as records:
        values = [value for _, value in records.placed()]
        return [{column: text.strip() for column, text in row.items()} for row in values] if records.header else values
    return []


def _values(written: Any, info: ValidationInfo) -> tuple[SlotValue, ...]:
    if isinstance(written, dict):
        try:
            written = _read(SlotFile.model_validate(written, context=info.context).file.path)
        except ClaimError as error:
            raise Invalid(str(error), "file") from error
    if not isinstance(written, list) or not written:
        raise Invalid("a slot needs a list of values, or {file: NAME} with some in it")
    return tuple(map(_value, written))


Slot = Annotated[
    tuple[SlotValue, ...],
    PlainValidator(_values, json_schema_input_type=list[str | float | bool | dict[str, Any]] | SlotFile),
]


def as_used(name: str, values: Sequence[SlotValue], columns: Collection[str | None]) -> tuple[SlotValue, ...]:
    """With only the columns that the template names, where None stands for the whole value."""
    if None in columns and len(columns) > 1:
        raise Invalid(f"write either {{{name}}} or {{{name}.COLUMN}}, not both", "slots", name)
    named = sorted(filter(None, columns))
    used = [_row(name, value, named) if named else _whole(name, value) for value in values]
    seen = set()
    for value in used:
        key = value if isinstance(value, str) else tuple(value.values())
        if key in seen:
            raise Invalid(f"{value_label(value)!r} is listed twice, and would count as two", "slots", name)
        seen.add(key)
    return tuple(used)


def _whole(name: str, value: SlotValue) -> str:
    if isinstance(value, str):
        return value
    if column_name(name) in value:
        return value[column_name(name)]
    if len(value) != 1:
        choices = ", ".join(f"{{{name}.{column}}}" for column in value)
        raise Invalid(f"this slot has rows, so the template must name a column: {choices}", "slots", name)
    [column] = value  # a list that was saved as CSV with no header would lose its first value
    raise Invalid(
        f"{column!r} is taken for a header. If it is one, write {{{name}.{column}}} in the template; otherwise "
        f"make {name!r} the first line, or rename a plain list to .txt",
        "slots",
        name,
    )


def _row(name: str, value: SlotValue, columns: Sequence[str]) -> dict[str, str]:
    if isinstance(value, str):
        raise Invalid(f"{value!r} is one text, so it has no column for {{{name}.{columns[0]}}}", "slots", name)
    for column in columns:
        if not value.get(column, "").strip():
            problem = f"no {column}" if column in value else f"an {unknown('column', column, value)}. {NO_TITLE}"
            raise Invalid(f"the row {value_label(value)!r} has {problem}", "slots", name)
    return {column: text for column, text in value.items() if column in columns}
