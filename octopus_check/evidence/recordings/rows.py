"""A row of a recording. Rows share their column names, since a recording may have millions."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from octopus_check.core.data.samples import Point, tidied
from octopus_check.core.parsing.values import number

# What pandas, R and spreadsheets write for a number that is missing.
NO_NUMBER = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"}
WHOLE_AS_DECIMAL = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True, eq=False)
class RowLayout:
    place: str  # what stands before a row's number in messages, such as "a.csv:"
    columns: dict[str, int]  # the position of each field, by its tidied name
    written: tuple[str, ...]  # the fields' names, as the file has them
    constants: dict[str, Any] = field(default_factory=dict)  # the columns that the study sets

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.constants]


class Row(Mapping[str, Any]):
    __slots__ = ("fields", "layout", "number")

    def __init__(self, layout: RowLayout, fields: tuple[Any, ...], number: int) -> None:
        self.layout, self.fields, self.number = layout, fields, number

    @property
    def where(self) -> str:
        return f"{self.layout.place}{self.number}"

    def __getitem__(self, column: str) -> Any:
        position = self.layout.columns.get(column)
        return self.layout.constants[column] if position is None else self.fields[position]

    def get(self, column: str, default: Any = None) -> Any:
        position = self.layout.columns.get(column)
        return self.layout.constants.get(column, default) if position is None else self.fields[position]

    def __contains__(self, column: object) -> bool:
        return column in self.layout.columns or column in self.layout.constants

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.names)

    def __len__(self) -> int:
        return len(self.layout.names)

    def __repr__(self) -> str:
        return repr(dict(self))


def column_names(rows: Iterable[Row]) -> list[str]:
    """The columns that any of the rows has."""
    layouts = dict.fromkeys(row.layout for row in rows)
    return list(dict.fromkeys(name for layout in layouts for name in layout.names))


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank_number(value: Any) -> bool:
    return value.strip().lower() in NO_NUMBER if isinstance(value, str) else is_blank(value)


def as_number(value: Any) -> float | None:
    try:
        return number(value)
    except ValueError:
        return None


def as_name(value: Any) -> str:
    """A value that names a unit. pandas saves 3 as 3.0 in a column that has blanks, which is still the same name."""
    text = tidied(str(value))
    whole = WHOLE_AS_DECIMAL.fullmatch(text)
    return whole[1] if whole else text


RowsByCell = dict[Point, list[Row]]
