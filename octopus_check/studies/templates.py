"""A prompt with slots, and the prompts that fill them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Prompt
from octopus_check.datatypes.texts import Span

SlotValue = str | Mapping[str, str]  # a text, or a row of texts that belong together
SLOT_NAME = r"[^\W\d]\w*"
# Other braces, as in JSON or code, are text. So is {{name}}, which stands for {name}.
PLACEHOLDER = re.compile(rf"\{{(?P<escaped>\{{[\w.]+\}})\}}|\{{(?P<slot>{SLOT_NAME})(?:\.(?P<column>\w+))?\}}")


@dataclass(frozen=True)
class Filling(Prompt):
    """One prompt of a template. Its `fields` are the values of the slots."""

    template: str = field(kw_only=True)

    def slot_spans(self) -> Iterator[Span]:
        """Where each slot's value is in its last message."""
        for found in (found for found in PLACEHOLDER.finditer(self.template) if found["slot"]):
            start = len(_filled(self.template[: found.start()], self.fields))
            yield start, start + len(_filled(found[0], self.fields))


@dataclass(frozen=True, eq=False)
class Template:
    pattern: Prompt  # with placeholders in its messages, answer and foils
    slots: Mapping[str, Sequence[SlotValue]]

    @property
    def text(self) -> str:
        return self.pattern.messages[-1][1]

    @property
    def has_own_words(self) -> bool:
        """Without any, as in "{x}.", it is only another way to list prompts."""
        return any(map(str.isalpha, PLACEHOLDER.sub("", self.text)))

    def filled(self, choices: Sequence[int]) -> Filling:
        values = {name: own[choice] for (name, own), choice in zip(self.slots.items(), choices, strict=True)}
        messages = tuple((role, _filled(content, values)) for role, content in self.pattern.messages)
        answer = self.pattern.answer and _filled(self.pattern.answer, values)
        foils = tuple(_filled(foil, values) for foil in self.pattern.foils)
        filling = Filling(messages, answer, foils, values, template=self.text)
        _verify(filling)
        return filling


def placeholders(text: str) -> list[tuple[str, str | None]]:
    """The slot and the column of each."""
    named = [found for found in PLACEHOLDER.finditer(text) if found["slot"]]
    return [(found["slot"], found["column"] and found["column"].lower()) for found in named]


def value_label(value: SlotValue) -> str:
    return value if isinstance(value, str) else ", ".join(value.values())


def _filled(text: str, values: Mapping[str, SlotValue]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found["escaped"]
        value = values[found["slot"]]
        return value if isinstance(value, str) else value[found["column"].lower()]

    return PLACEHOLDER.sub(value_of, text)


def _verify(filling: Filling) -> None:
    if not filling.messages[-1][1].strip():
        raise ClaimError(f"the template {filling.template!r} is empty with {dict(filling.fields)}")
    if any(answer is not None and not answer.strip(" ") for answer in (filling.answer, *filling.foils)):
        raise ClaimError(f"{filling.text[:80]!r} has an empty answer or foil")
    if filling.answer in filling.foils:
        raise ClaimError(
            f"in {filling.text[:80]!r} the foil {filling.answer!r} is the answer itself. "
            "Put values that belong together in the rows of one slot"
        )
