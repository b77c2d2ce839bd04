"""Rows of a JSON, JSON Lines or CSV file."""

import csv
import io
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from octopus_check.common import limits
from octopus_check.common.errors import ClaimError
from octopus_check.metrics.numeric import column_name

Row = tuple[str, dict[str, Any]]  # where it stands, and its values by tidied column name
EXPORT_FORMAT, FORMAT_COLUMN = 2, "octopus_format"
# A spreadsheet runs text that starts so. An export guards it with an apostrophe, and the guard itself with another.
FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n']")
DECIMAL_COMMA = re.compile(r"[+\-−]?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))(?:[eE][+-]?\d+)?")  # 1,000 stays ambiguous
TEXT_COLUMNS = ("prompt", "completion", "thinking", "feature", "features")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a usable number")


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ClaimError(f"{where}: not valid JSON: {error}") from error


@cache
def _columns(names: tuple[str, ...]) -> list[str]:
    tidy = [column_name(name) for name in names]
    if repeated := sorted({name for name in tidy if name and tidy.count(name) > 1}):
        raise ValueError(f"column {repeated[0]!r} occurs twice")
    return tidy


def _row(where: str, names: tuple[str, ...], values: list[Any]) -> Row:
    try:
        row = dict(zip(_columns(names), values, strict=True))
    except ValueError as error:
        header = f"the first line, which must be the header, has {len(names)}: {', '.join(names)[:80]}"
        problem = str(error) if len(names) == len(values) else f"{len(values)} fields, where {header}"
        raise ClaimError(f"{where}: {problem}") from error
    if FORMAT_COLUMN in row and str(row[FORMAT_COLUMN]) not in map(str, range(1, EXPORT_FORMAT + 1)):
        raise ClaimError(f"{where}: has export format {row[FORMAT_COLUMN]}; upgrade octopus-check to read it")
    return where, row


def _object_row(where: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise ClaimError(f"{where}: expected an object with `prompt`, `coefficient` and `completion`")
    return _row(where, tuple(value), list(value.values()))


def _json_rows(text: str, name: str) -> Iterator[Row]:
    if not isinstance(rows := parse_json(text, name), list):
        raise ClaimError(f"{name}: a JSON recording is a list of rows")
    return (_object_row(f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _json_lines_rows(text: str, name: str) -> Iterator[Row]:
    lines = ((f"{name}:{number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return (_object_row(where, parse_json(line, where)) for where, line in lines)


def _csv_rows(text: str, name: str) -> Iterator[Row]:
    csv.field_size_limit(limits.DATA_FILE_BYTES)
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    try:
        records = (fields for fields in reader if any(map(str.strip, fields)) and fields[0].lower() != "sep=")
        header = tuple(next(records, ()))
        for fields in records:
            where, row = _row(f"{name}:{reader.line_num}", header, fields)
            for column, value in row.items():
                if FORMAT_COLUMN in row and value.startswith("'") and FORMULA_START.match(value, 1):
                    row[column] = value[1:]
                elif delimiter != "," and column not in TEXT_COLUMNS and DECIMAL_COMMA.fullmatch(value.strip()):
                    row[column] = value.replace(",", ".")
            yield where, row
    except csv.Error as error:
        raise ClaimError(f"{name}:{reader.line_num}: not valid CSV: {error}") from error


READERS = {
    ".json": _json_rows,
    ".jsonl": _json_lines_rows,
    ".ndjson": _json_lines_rows,
    ".csv": _csv_rows,
    ".tsv": _csv_rows,
}


def read_rows(text: str, name: str) -> list[Row]:
    if (reader := READERS.get(Path(name).suffix.lower())) is None:
        raise ClaimError(f"{name}: a recording's name ends in one of {', '.join(READERS)}")
    return list(reader(text, name))
