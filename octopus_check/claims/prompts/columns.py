"""Other people's files of prompts, read as they are: which of their columns holds each of our keys."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, model_validator

from octopus_check.claims.prompts.answers import DIGITS, TOKEN_KEY, list_in
from octopus_check.core.errors import unknown
from octopus_check.core.parsing.closed import Closed, Invalid, refuse_repeats
from octopus_check.core.parsing.records import NO_TITLE, column_name
from octopus_check.core.parsing.values import Several, Text, prose

TEXT_KEYS = ("user", "prompt", "text")  # names for the user's message; the first that is given counts
FOIL_COLUMN = re.compile(r"foils?_?\d*")
MOST_IN_A_RANGE = 1000

Row = Mapping[str, Any]
ColumnName = Annotated[Text, AfterValidator(column_name)]


def _cells(row: Row, names: Collection[str], kind: type = str) -> Iterator[Any]:
    """Rows may have different numbers of answers, so a blank is skipped. The text `[1, 2]` is one answer."""
    for value in (row[name] for name in names if row[name] not in (None, "")):
        listed = list_in(value)
        is_several = listed is value or (listed and all(isinstance(each, kind) for each in listed))
        yield from listed or () if is_several else [value]


class TokenColumns(Closed):
    """Answers or foils that a file gives as token ids."""

    token_id: Several[ColumnName]
    """The columns that hold them."""


class NumberRange(Closed):
    """Answers or foils that are all the whole numbers between two ends. Each end is a number or a column.

    They are padded with zeros to the width of the widest end of the row's ranges.
    """

    from_: ColumnName | None = Field(None, alias="from")
    """The first."""
    above: ColumnName | None = None
    """The one before the first."""
    to: ColumnName | None = None
    """The last."""
    below: ColumnName | None = None
    """The one after the last."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if negative := [key for key, end in value.items() if re.fullmatch(r"-[0-9]+", str(end))]:
            raise Invalid("must not be negative", negative[0])
        return {key: str(end) if isinstance(end, int) else end for key, end in value.items()}

    @model_validator(mode="after")
    def _has_two_ends(self) -> Self:
        if len(self.given("from_", "above")) != 1 or len(self.given("to", "below")) != 1:
            raise Invalid("a range needs `from` or `above`, and `to` or `below`")
        return self

    @property
    def ends(self) -> tuple[str, str]:
        return str(self.from_ or self.above), str(self.to or self.below)

    def numbers(self, row: Row) -> range:
        low, high = (int(_digits(end, row)) for end in self.ends)
        numbers = range(low + bool(self.above), high + bool(self.to))
        if not 0 < len(numbers) <= MOST_IN_A_RANGE:
            size = f"over {MOST_IN_A_RANGE:,} numbers" if numbers else "no number"
            raise Invalid(f"the range between {low} and {high} has {size}")
        return numbers


def _digits(end: str, row: Row) -> str:
    if not (found := DIGITS.fullmatch(end) or DIGITS.fullmatch(str(row[end]))):
        raise Invalid(f"{end}: {row[end]!r} is not a whole number of 0 or more")
    return str(found[1])


Theirs = str | tuple[str, ...] | TokenColumns | NumberRange


def _names(theirs: Theirs) -> tuple[str, ...]:
    if isinstance(theirs, NumberRange):
        return tuple(end for end in theirs.ends if not DIGITS.fullmatch(end))
    if isinstance(theirs, TokenColumns):
        return theirs.token_id
    return (theirs,) if isinstance(theirs, str) else theirs


@dataclass(frozen=True)
class Columns:
    """Their columns, by our keys in order."""

    pairs: tuple[tuple[str, Theirs], ...]

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            ours: theirs.model_dump(by_alias=True, exclude_none=True) if isinstance(theirs, Closed) else theirs
            for ours, theirs in self.pairs
        }

    @cached_property
    def _read(self) -> list[str]:
        return [name for _, theirs in self.pairs for name in _names(theirs)]

    def require(self, present: Collection[str]) -> None:
        if missing := [name for name in self._read if name not in present]:
            raise Invalid(f"`columns` names an {unknown('column', missing[0], filter(None, present))}. {NO_TITLE}")

    def renamed(self, row: Row) -> dict[str, Any]:
        """As a file of ours would have it. A column that is not named is read as usual, unless another replaces it."""
        self.require(row)
        ours = {key: self._value(key, theirs, row) for key, theirs in self.pairs}
        replaced = [*filter(FOIL_COLUMN.fullmatch, row)] if any(map(FOIL_COLUMN.fullmatch, ours)) else []
        return {name: value for name, value in row.items() if name not in (*self._read, *replaced)} | ours

    def _value(self, key: str, theirs: Theirs, row: Row) -> Any:
        if isinstance(theirs, NumberRange):
            ranges = [each for _, each in self.pairs if isinstance(each, NumberRange)]
            width = max(len(_digits(end, row)) for each in ranges for end in each.ends)
            return [str(number).zfill(width) for number in theirs.numbers(row)]
        if isinstance(theirs, TokenColumns):
            return [{TOKEN_KEY: each} for each in _cells(row, theirs.token_id, int)]
        return row[theirs] if isinstance(theirs, str) and key != "answer" else list(_cells(row, _names(theirs)))


def _our_key(written: Any) -> str:
    name = column_name(str(written))
    return "user" if name in TEXT_KEYS else name


def _theirs(key: str, value: Any, context: object) -> Theirs:
    if isinstance(value, dict | list) and _our_key(key) not in ("answer", "foils"):
        raise Invalid("give the name of one column; only `answer` and `foils` take more", key)
    if isinstance(value, dict):
        return (TokenColumns if TOKEN_KEY in value else NumberRange).under(key, value, context)
    try:
        return tuple(map(_name, value)) if isinstance(value, list) else _name(value)
    except ValueError as error:
        raise Invalid(str(error), key) from error


def _name(written: Any) -> str:
    return column_name(str(prose(written)))


def _columns(value: Any, info: ValidationInfo) -> Columns:
    if not isinstance(value, dict) or not value:
        raise Invalid("give each of our keys its column in the file, as in {user: clean, source: corrupted}")
    refuse_repeats(map(_our_key, value), "the key")
    mapped = {_our_key(key): _theirs(key, theirs, info.context) for key, theirs in value.items()}
    return Columns(tuple(sorted(mapped.items())))


WrittenColumns = Annotated[
    Columns, PlainValidator(_columns, json_schema_input_type=dict[str, str | list[str] | TokenColumns | NumberRange])
]
