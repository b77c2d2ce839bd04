"""Prompts as they are written: the keys of one, and files with a line or a row for each."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, ValidationError, model_validator

from octopus_check.claims.prompts.answers import Answers, Foils, foil_among, is_nan, list_in, require_an_answer
from octopus_check.claims.prompts.columns import FOIL_COLUMN, TEXT_KEYS, Columns
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown
from octopus_check.core.parsing.closed import Closed, Invalid, describe
from octopus_check.core.parsing.json_rows import NoRows
from octopus_check.core.parsing.records import column_name, open_handwritten
from octopus_check.core.parsing.settings import typed
from octopus_check.core.parsing.values import Text, prose

LIKE_A_KEY = 0.75  # a name this similar to a key is taken for a slip, and not for a field


class Message(Closed):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"]
    """Who speaks."""
    content: Text
    """What they say."""


class Conversation(Closed):
    """A prompt with more than its text: a system message, several turns, an answer or fields of your own.

    The field `source` is the text that `mode: patch` takes its values from. It stands in for the last message.
    """

    model_config = ConfigDict(json_schema_extra={"additionalProperties": True})
    system: Text | None = None
    """The system message."""
    user: Text | None = None
    """The user's message, or the whole of a raw prompt. `prompt` and `text` are other names for it."""
    messages: tuple[Message, ...] = Field((), min_length=1)
    """Every turn, ending with the user's."""
    answer: Answers = ()
    """The right continuation, exactly as it follows the prompt: a leading space counts. `{token_id: N}` is one token,
    and a list is a set of right answers."""
    foils: Foils = ()
    """Wrong continuations, to compare the answer with. Each is a text or `{token_id: N}`."""
    fields: dict[str, JsonValue] = Field(default_factory=dict)
    """Values for Python metrics to read. Any other key of the prompt is one too."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        text_key = next((key for key in TEXT_KEYS if key in value), None)
        keys = {"user" if key == text_key else key: item for key, item in value.items()}
        if "answer" in keys and keys["answer"] is None:
            keys["answer"] = ""
        # A key with no value stays, and is refused: it is what YAML makes of the text after a comma.
        others = {key: keys.pop(key) for key in list(keys) if keys[key] is not None and cls._is_a_field(key)}
        fields = keys.get("fields", {})
        return keys | {"fields": typed(others | fields)} if (others or fields) and isinstance(fields, dict) else keys

    @classmethod
    def _is_a_field(cls, key: object) -> bool:
        return not difflib.get_close_matches(str(key).lower(), cls.valid_keys(), 1, LIKE_A_KEY)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        turns = self.given("system", "user", "messages")
        if turns not in (["system", "user"], ["user"], ["messages"]) or self.model_fields_set == {"user"}:
            raise Invalid(
                "give `user` with `system`, `answer` or a field, or give `messages`; "
                "a prompt that only has `: ` in it needs quotes"
            )
        if self.messages and self.messages[-1].role != "user":
            raise Invalid("the last message must be the user's", "messages")
        require_an_answer(self.answer, self.foils)
        if foil := foil_among(self.answer, self.foils):
            raise Invalid(f"the foil {foil!r} is the answer itself, so the answer could never lead", "foils")
        return self

    @property
    def prompt(self) -> Prompt:
        turns: list[tuple[str, str]] = [(message.role, message.content) for message in self.messages]
        turns += [(role, text) for role, text in (("system", self.system), ("user", self.user)) if text]
        return Prompt(tuple(turns), foils=self.foils, fields=self.fields).with_answers(self.answer)


def as_prompt(written: Any) -> Prompt:
    if is_nan(written):
        raise Invalid("has no value")
    if isinstance(written, dict) and (len(written) > 1 or written.keys() & Conversation.model_fields.keys()):
        return Conversation.model_validate(written).prompt
    return Prompt.of(str(prose(written)))


def first_repeat(prompts: Sequence[Prompt]) -> int | None:
    first: dict[str, int] = {}
    return next((index for index, prompt in enumerate(prompts) if first.setdefault(prompt.id, index) != index), None)


def read_prompts(path: Path, name: str | None = None, columns: Columns | None = None) -> tuple[Prompt, ...]:
    """`name` tells the format, where the path is only that of a download. Only with `columns` may a prompt repeat."""
    try:
        with open_handwritten(path, name) as records:
            if records.header:
                _verify_header(records.header, records.header_place, columns)
            placed = [(where, _as_keys(where, record, columns)) for where, record in records.placed()]
    except NoRows as error:
        raise ClaimError(f"{name or shown(path)}: a JSON file of prompts is a list") from error
    prompts = tuple(_prompt(where, written) for where, written in placed)
    if not prompts:
        raise ClaimError(f"{name or shown(path)}: holds no prompts")
    if not columns and (repeat := first_repeat(prompts)) is not None:
        raise ClaimError(f"{placed[repeat][0]}: this prompt is listed twice, and would count as two")
    return prompts


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise ClaimError(f"{where}: {error}") from error


def _prompt(where: str, written: Any) -> Prompt:
    try:
        return replace(as_prompt(written), where=where)
    except ValidationError as error:
        keys, problem = describe(error.errors()[0])
    except ValueError as error:
        keys, problem = getattr(error, "keys", ()), str(error)
    # The hints on YAML's syntax do not apply to these files.
    raise ClaimError(": ".join([where, *map(str, keys[:1]), problem.partition(". (YAML")[0]]))


def _verify_header(header: Sequence[str], where: str, mapping: Columns | None) -> None:
    columns = list(map(column_name, header))
    if mapping:
        with _at(where):
            mapping.require(columns)
        columns += mapping.identity
    if not {*TEXT_KEYS, "messages"} & set(columns):
        raise ClaimError(
            f"{where}: the first row must be a header with a column `user`, `prompt` or `text`, and it has "
            f"{', '.join(columns)[:80]!r}. A file with one prompt on each line and no header ends in .txt. "
            "For other names, give `columns: {user: NAME}`"
        )
    if "answer" in columns and any(each.startswith(" ") and each.strip() for each in header):
        raise ClaimError(
            f"{where}: the header has spaces after its separators, so an answer's leading space could be either its "
            "own or the file's layout. Remove those spaces, in the rows too"
        )


def _as_keys(where: str, row: Any, columns: Columns | None) -> Any:
    """With its columns as the keys of an inline prompt."""
    with _at(where):
        if isinstance(row, dict):
            values = {column_name(column): value for column, value in row.items()}
            return _keys_of(columns.renamed(values) if columns else values)
        if columns:
            raise Invalid("`columns` needs a CSV, JSON or JSON Lines file of rows, and this is no row")
        return row


def _keys_of(values: dict[str, Any]) -> dict[str, Any]:
    text_key = next((key for key in TEXT_KEYS if key in values), None)
    keys = {key: values.pop(key) for key in (text_key, "answer") if key in values}
    keys |= {key: value for key in ("system", "messages") if (value := values.pop(key, None))}
    if "messages" in keys:
        keys["messages"] = list_in(keys["messages"]) or keys["messages"]
    foils = list(_foils({column: values.pop(column) for column in list(values) if FOIL_COLUMN.fullmatch(column)}))
    return keys | ({"foils": foils} if foils else {}) | {"fields": values}


def _foils(columns: Mapping[str, Any]) -> Iterator[Any]:
    for column, value in columns.items():
        if value is None or value == "":  # prompts may have different numbers of foils
            continue
        if column != "foils":
            yield value
        elif (listed := list_in(value)) is not None:
            yield from listed
        elif isinstance(value, str) and re.search(r"[,;]\s|^\s*\[|\s\|", value):
            raise Invalid(
                f"foils: {value!r} could be one foil or several. Write a JSON list, put `|` between them with no "
                "space before it, or give each a column: foil_1, foil_2"
            )
        else:
            yield from value.split("|") if isinstance(value, str) else [value]
