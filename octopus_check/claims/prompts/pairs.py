"""What a patch needs of a prompt: the source that it is paired with, and where the words of a field are."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import regex

from octopus_check.claims.prompts.rewordings import reworded_alike
from octopus_check.claims.prompts.templates import placed_slots
from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.samples import Prompt, tidied
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.records import column_name

SOURCE = "source"
# Where a reworded prompt is written out, its `source` stays as it was, since it may only say where the row is from.
REWORDED_SOURCE = "reworded_source"
# A script that is written without spaces has no word boundaries to look for.
LETTER = r"[[\p{L}\p{M}\p{N}_]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
BOUNDARY = rf"(?:(?<!{LETTER})|(?!{LETTER}))"


def row_of(prompt: Prompt) -> str:
    """Names a prompt in an error."""
    return prompt.row


def _written_source(prompt: Prompt) -> Any:
    if prompt.template:  # whose fields are its slots, whatever they are called
        return prompt.source
    return _named(prompt.fields, REWORDED_SOURCE) or _named(prompt.fields, SOURCE)


def has_source(prompt: Prompt) -> bool:
    return not _is_blank(_written_source(prompt.as_written))


def source_of(prompt: Prompt) -> Prompt:
    """The prompt with its source as the last message. It keeps its answers, so that both are tokenised alike."""
    original = prompt.as_written
    if not has_source(prompt):
        raise ClaimError(f"the prompt {row_of(prompt)} has no `source`")
    if not isinstance(text := _written_source(original), str):
        raise ClaimError(f"the `source` of {row_of(prompt)} is {text!r}, which is not text. In YAML, put it in quotes")
    role, own = prompt.messages[-1]
    if tidied(text) == tidied(original.messages[-1][1]) or tidied(text := reworded_alike(text, prompt)) == tidied(own):
        raise ClaimError(f"the `source` of {row_of(prompt)} is the prompt itself, so a patch would change nothing")
    messages = (*prompt.messages[:-1], (role, str(text)))
    return replace(prompt, messages=messages, template=None, source=None, rewording=None, original=None)


def fields_with_source(prompt: Prompt) -> dict[str, Any]:
    """The fields with which a plain prompt has the same source as this one, which may be a filling or reworded."""
    fields, original = dict(prompt.fields), prompt.as_written
    if not (has_source(prompt) and isinstance(text := _written_source(original), str)):
        return fields
    if original.template:
        return fields | {SOURCE: reworded_alike(text, prompt)}
    return fields | {REWORDED_SOURCE: reworded_alike(text, prompt)} if prompt.rewording else fields


def written_details(prompt: Prompt) -> dict[str, Any]:
    """The keys with which a claim file gives a plain prompt this one's answers, foils, fields and source."""
    answer = list(prompt.answers) if prompt.other_answers else prompt.answer
    details = {"answer": answer, "foils": list(prompt.foils), "fields": fields_with_source(prompt)}
    return {key: value for key, value in details.items() if value}


def written_prompt(prompt: Prompt) -> str | dict[str, Any]:
    """As a claim file has it."""
    details = written_details(prompt)
    if len(prompt.messages) > 1:
        return {"messages": [{"role": role, "content": content} for role, content in prompt.messages], **details}
    return {"user": prompt.text, **details} if details else prompt.text


def field_span(prompt: Prompt, name: str, occurrence: int | None) -> Span:
    """The characters of a field's words in the last message. `occurrence` counts from 1."""
    words = field_words(prompt, name)
    spans = _spans(prompt, name, words)
    if len(spans) >= occurrence >= 1 if occurrence is not None else len(spans) == 1:
        return spans[(occurrence or 1) - 1]
    field, row = f"the field {name!r}, {words!r},", row_of(prompt)
    if not spans:
        raise ClaimError(f"{field} is not among the words of {row}")
    times = "once" if len(spans) == 1 else f"{len(spans)} times"
    remedy = "; say which with `occurrence`" if occurrence is None else f", so it has no occurrence {occurrence}"
    raise ClaimError(f"{field} occurs {times} in {row}{remedy}")


def _is_blank(value: Any) -> bool:
    return value is None or not str(value).strip()


def _key(names: Mapping[str, Any], name: str) -> str | None:
    return name if name in names else next((key for key in names if column_name(key) == column_name(name)), None)


def _named(values: Mapping[str, Any], name: str) -> Any:
    key = _key(values, name)
    return None if key is None else values[key]


def _flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With `slot.column` for each column of a row."""
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        flat |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, Mapping) else {name: value}
    return flat


def field_words(prompt: Prompt, name: str) -> str:
    fields = _flat(prompt.fields)
    if (key := _key(fields, name)) is None:
        problem = f"an {unknown('field', name, fields)}" if fields else f"no field {name!r}, nor any other"
        raise ClaimError(f"the prompt {row_of(prompt)} has {problem}")
    if _is_blank(value := fields[key]):
        raise ClaimError(f"the field {name!r} of {row_of(prompt)} is blank")
    return str(value).strip()


def _spans(prompt: Prompt, name: str, words: str) -> list[Span]:
    text, original = prompt.messages[-1][1], prompt.as_written.messages[-1][1]
    # Most rewordings leave each word in its place, counted from the end. What they add or misspell must not count.
    if prompt.original and (len(text) == len(original) or text.endswith(original)):
        shift = len(text) - len(original)
        if spans := _spans(prompt.original, name, words):
            return [(start + shift, end + shift) for start, end in spans]
    if prompt.template:
        key = _key(_flat(prompt.fields), name)
        return [_trimmed(text, span) for slot, span in placed_slots(prompt) if slot == key]
    # A text in one case may be a rewording that was written out.
    return _found(words, text, any_case=bool(prompt.rewording) or text.isupper() or text.islower())


def _trimmed(text: str, span: Span) -> Span:
    value = text[slice(*span)]
    return span[1] - len(value.lstrip()), span[0] + len(value.rstrip())


def _found(words: str, text: str, any_case: bool) -> list[Span]:
    spellings = "|".join(regex.escape(unicodedata.normalize(form, words)) for form in ("NFC", "NFD"))
    flags = regex.V1 | (regex.IGNORECASE if any_case else 0)
    return [found.span() for found in regex.finditer(f"{BOUNDARY}(?:{spellings}){BOUNDARY}", text, flags)]
