"""A recording's file as rows, with what exports and spreadsheets do to values undone."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO, Any

from octopus_check.core.errors import ClaimError
from octopus_check.core.files import text_stream
from octopus_check.core.parsing.json_rows import EVERY, JsonObject, NoRows, is_columns
from octopus_check.core.parsing.records import (
    FORMATS,
    GZIP,
    Records,
    column_name,
    format_of,
    open_records,
    parse_json,
)
from octopus_check.evidence.recordings.column_roles import COMPLETION_NAME
from octopus_check.evidence.recordings.rows import Row, RowLayout

EXPORT_FORMAT, FORMAT_COLUMN = 2, "octopus_format"
# A spreadsheet runs text that starts so. An export guards it with an apostrophe, and the guard itself with another.
FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n']")
DECIMAL_COMMA = re.compile(r"[+\-−]?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))(?:[eE][+-]?\d+)?")  # 1,000 stays ambiguous
TEXT_COLUMNS = ("prompt", "completion", "thinking", "feature", "features")
SHARED_TEXTS = 2**16  # so many recent values are kept once, however many rows repeat them
MOST_CONDITIONS = 12  # an object with more keys, all of one shape, is keyed by unit
DEEPEST = 6


class _RowMaker:
    def __init__(self, place: str) -> None:
        self.place = place
        self._layouts: dict[tuple[tuple[str, ...], int], RowLayout] = {}
        self._shared = lru_cache(maxsize=SHARED_TEXTS)(str)

    def layout(self, names: tuple[str, ...], number: int, own: int) -> RowLayout:
        """The first `own` names are the row's. The others are those of objects within it, and give way to them."""
        if (names, own) not in self._layouts:
            tidy = [column_name(name) for name in names]
            if repeated := sorted(name for name, count in Counter(tidy[:own]).items() if name and count > 1):
                raise ClaimError(f"{self.place}{number}: column {repeated[0]!r} occurs twice")
            columns = {name: tidy.index(name) for name in tidy}
            self._layouts[names, own] = RowLayout(self.place, columns, names)
        return self._layouts[names, own]

    def of_fields(self, layout: RowLayout, fields: Sequence[Any], number: int) -> Row:
        row = Row(layout, tuple([self._shared(each) if type(each) is str else each for each in fields]), number)
        if FORMAT_COLUMN in row and str(row[FORMAT_COLUMN]) not in map(str, range(1, EXPORT_FORMAT + 1)):
            raise ClaimError(f"{row.where}: has export format {row[FORMAT_COLUMN]}; upgrade octopus-check to read it")
        return row

    def of_record(self, record: JsonObject, number: int) -> Row:
        flat = record | dict(_inner_fields(record)) if dict in map(type, record.values()) else record
        return self.of_fields(self.layout(tuple(flat), number, len(record)), list(flat.values()), number)


def _inner_fields(record: JsonObject, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """{"judge": {"score": 3}} gives the column `judge.score`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _inner_fields(value, f"{prefix}{name}.")
        elif prefix:
            yield f"{prefix}{name}", value


def _rows(records: Records) -> Iterator[Row]:
    maker = _RowMaker(records.place)
    for number, record in records.numbered:
        if not isinstance(record, dict):
            raise ClaimError(f"{records.place}{number}: expected each line to be an object")
        yield maker.of_record(record, number)


def _csv_rows(records: Records) -> Iterator[Row]:
    maker, header, delimiter = _RowMaker(records.place), records.header, records.delimiter
    layout = maker.layout(header, records.header_line, len(header))
    for number, fields in records.numbered:
        if len(fields) != len(header):
            first = f"the first line, which must be the header, has {len(header)}: {', '.join(header)[:80]}"
            raise ClaimError(f"{records.place}{number}: {len(fields)} fields, where {first}")
        if "" in layout.columns:
            _require_named(header, fields, records.header_place)
        if delimiter != "," or FORMAT_COLUMN in layout.columns:
            _undo_spreadsheet_forms(fields, layout, delimiter)
        yield maker.of_fields(layout, fields, number)


def _require_named(header: Sequence[str], fields: Sequence[str], where: str) -> None:
    """A spreadsheet pads a title with empty fields, so it is as long as a header."""
    named = [name for name in header if name.strip()]
    if sum(bool(field.strip()) for name, field in zip(header, fields, strict=True) if not name.strip()) > len(named):
        raise ClaimError(
            f"{where}: the first line must be the header, but it names only {len(named)} of {len(header)} columns "
            f"({', '.join(named)[:80]}); delete any title above the header"
        )


def _undo_spreadsheet_forms(fields: list[str], layout: RowLayout, delimiter: str) -> None:
    for column, position in layout.columns.items():
        value = fields[position]
        if FORMAT_COLUMN in layout.columns and value.startswith("'") and FORMULA_START.match(value, 1):
            fields[position] = value[1:]
        elif delimiter != "," and column not in TEXT_COLUMNS and DECIMAL_COMMA.fullmatch(value.strip()):
            fields[position] = value.replace(",", ".")


def read_rows(content: IO[bytes], name: str, path: str | None = None) -> list[Row]:
    """`content` is already unpacked. `path` leads to the rows within JSON."""
    file_format = format_of(name)
    if file_format is None:
        raise ClaimError(f"{name}: a recording's name ends in one of {', '.join(FORMATS)}, with {GZIP} if it is packed")
    try:
        with open_records(content, name, file_format, path) as records:
            return list(_csv_rows(records) if records.header else _rows(records))
    except NoRows:
        if not path or "." not in path or "/" in path:
            raise
    content.seek(0)
    return read_rows(content, name, path.replace(".", "/"))  # dots separate steps too, unless a key has them


def paths_to_rows(content: IO[bytes], name: str) -> list[str]:
    """The values of `rows` that the file's shape suggests, where empty text stands for none."""
    file_format = format_of(name)
    if file_format not in ("json", "jsonl"):
        return [""]
    with text_stream(content, name) as text:
        first = text.read() if file_format == "json" else next(filter(str.strip, text), "{}")
    value = parse_json(first, name, allow_nan=True)
    return ["/".join(path) for path in (_paths(value, 0) if file_format == "json" else _below_item(value, 0))]


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _is_conversation(value: Any) -> bool:
    return _is_rows(value) and all("role" in item for item in value)


def _paths(value: Any, depth: int) -> Iterator[tuple[str, ...]]:
    if depth > DEEPEST:
        return
    if _is_rows(value):
        yield from ((EVERY, *path) if path else () for path in _below_item(value[0], depth))
    elif is_columns(value):
        yield ()
    elif isinstance(value, list) and value and all(map(_is_rows, value)):
        yield (EVERY,)
    elif _is_keyed_by_unit(value):
        yield from ((EVERY, *path) for path in _below_item(next(iter(value.values())), depth))
    elif isinstance(value, dict):
        yield from ((key, *path) for key, item in value.items() if "/" not in key for path in _paths(item, depth + 1))


def _is_keyed_by_unit(value: Any) -> bool:
    is_large = isinstance(value, dict) and len(value) > MOST_CONDITIONS
    return is_large and len({type(item) for item in value.values()}) == 1


def _below_item(item: Any, depth: int) -> list[tuple[str, ...]]:
    """The paths to the samples within an item. The empty path says that it is itself a row."""
    paths: list[tuple[str, ...]] = []
    for key, value in item.items() if isinstance(item, dict) else ():
        is_texts = isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)
        if is_texts and COMPLETION_NAME.search(key.lower()):
            paths.append((key,))
        elif _is_rows(value) and not _is_conversation(value):
            paths += [(key, *path) for path in _paths(value, depth + 1)]
    return paths or [()]
