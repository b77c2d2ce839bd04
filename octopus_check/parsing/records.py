"""The records of a CSV, JSON or JSON Lines file, each with the place where it stands."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from octopus_check.common import limits
from octopus_check.common.errors import ClaimError


def column_name(written: str) -> str:
    return "_".join(written.lower().replace("-", " ").split())


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a usable number")


def parse_json(text: str, where: str, allow_nan: bool = False) -> Any:
    try:
        return json.loads(text, parse_constant=None if allow_nan else _refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ClaimError(f"{where}: not valid JSON: {error}") from error


def json_lines(text: str, name: str) -> Iterator[tuple[str, Any]]:
    lines = ((f"{name}:{number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return ((where, parse_json(line, where)) for where, line in lines)


def csv_delimiter(text: str) -> str:
    return max(",;\t", key=text.lstrip().partition("\n")[0].count)


def csv_lines(text: str, name: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    return ((f"{name}:{number}", fields) for number, fields in numbered_csv_lines(io.StringIO(text), name, delimiter))


def numbered_csv_lines(lines: Iterable[str], name: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The header, and then each row. Blank rows and a spreadsheet's `sep=` line are skipped."""
    csv.field_size_limit(limits.DATA_FILE_BYTES)
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        for fields in reader:
            if any(map(str.strip, fields)) and fields[0].lower() != "sep=":
                yield reader.line_num, fields
    except csv.Error as error:
        raise ClaimError(f"{name}:{reader.line_num}: not valid CSV: {error}") from error
