"""Rows of a JSON, JSON Lines, CSV or Parquet file."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO, Any, TextIO

from octopus_check.common import limits
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.files import text_stream
from octopus_check.evidence.json_rows import JsonStream, NoRows, Record, records
from octopus_check.evidence.row_paths import row_paths
from octopus_check.evidence.rows import Layout, Row
from octopus_check.parsing.records import column_name, csv_delimiter, numbered_csv_lines, parse_json

EXPORT_FORMAT, FORMAT_COLUMN = 2, "octopus_format"
# A spreadsheet runs text that starts so. An export guards it with an apostrophe, and the guard itself with another.
FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n']")
DECIMAL_COMMA = re.compile(r"[+\-−]?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))(?:[eE][+-]?\d+)?")  # 1,000 stays ambiguous
TEXT_COLUMNS = ("prompt", "completion", "thinking", "feature", "features")
FORMATS = {".json": "json", ".jsonl": "lines", ".ndjson": "lines", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
GZIP = ".gz"
SHARED_TEXTS = 2**16  # so many recent values are kept once, however many rows repeat them
PARQUET_BATCH = 4096


def format_of(name: str) -> str | None:
    return FORMATS.get(Path(name.lower().removesuffix(GZIP)).suffix)


class _RowMaker:
    def __init__(self, place: str) -> None:
        self.place = place
        self._layouts: dict[tuple[tuple[str, ...], int], Layout] = {}
        self._shared = lru_cache(maxsize=SHARED_TEXTS)(str)

    def layout(self, names: tuple[str, ...], number: int, own: int) -> Layout:
        """The first `own` names are the row's. The others are those of objects within it, and give way to them."""
        if (names, own) not in self._layouts:
            tidy = [column_name(name) for name in names]
            if repeated := sorted(name for name, count in Counter(tidy[:own]).items() if name and count > 1):
                raise ClaimError(f"{self.place}{number}: column {repeated[0]!r} occurs twice")
            columns = {name: tidy.index(name) for name in tidy}
            self._layouts[names, own] = Layout(self.place, columns, names)
        return self._layouts[names, own]

    def of_fields(self, layout: Layout, fields: Sequence[Any], number: int) -> Row:
        row = Row(layout, tuple([self._shared(each) if type(each) is str else each for each in fields]), number)
        if FORMAT_COLUMN in row and str(row[FORMAT_COLUMN]) not in map(str, range(1, EXPORT_FORMAT + 1)):
            raise ClaimError(f"{row.where}: has export format {row[FORMAT_COLUMN]}; upgrade octopus-check to read it")
        return row

    def of_record(self, record: Record, number: int) -> Row:
        flat = record | dict(_inner_fields(record)) if dict in map(type, record.values()) else record
        return self.of_fields(self.layout(tuple(flat), number, len(record)), list(flat.values()), number)


def _inner_fields(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """{"judge": {"score": 3}} gives the column `judge.score`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _inner_fields(value, f"{prefix}{name}.")
        elif prefix:
            yield f"{prefix}{name}", value


def _json_rows(text: TextIO, name: str, path: str | None) -> Iterator[Row]:
    maker = _RowMaker(f"{name}, {path}, row " if path else f"{name}, row ")
    for number, record in enumerate(records(JsonStream(text, name), path), 1):
        yield maker.of_record(record, number)


def _json_lines_rows(text: TextIO, name: str, path: str | None) -> Iterator[Row]:
    if path:
        lines = (JsonStream(io.StringIO(line), f"{name}:{at}") for at, line in enumerate(text, 1) if line.strip())
        nested = chain.from_iterable(records(line, path, is_line=True) for line in lines)
        maker = _RowMaker(f"{name}, {path}, row ")
        yield from (maker.of_record(record, number) for number, record in enumerate(nested, 1))
        return
    maker = _RowMaker(f"{name}:")
    for number, line in enumerate(text, 1):
        if line.strip():
            record = parse_json(line, f"{name}:{number}", allow_nan=True)
            if not isinstance(record, dict):
                raise ClaimError(f"{name}:{number}: expected each line to be an object")
            yield maker.of_record(record, number)


def _csv_rows(text: TextIO, name: str) -> Iterator[Row]:
    delimiter = csv_delimiter(next(filter(str.strip, text), ""))
    text.seek(0)
    lines, maker = numbered_csv_lines(text, name, delimiter), _RowMaker(f"{name}:")
    first_line, header = next(lines, (1, []))
    layout = maker.layout(tuple(header), first_line, len(header))
    for number, fields in lines:
        if len(fields) != len(header):
            first = f"the first line, which must be the header, has {len(header)}: {', '.join(header)[:80]}"
            raise ClaimError(f"{name}:{number}: {len(fields)} fields, where {first}")
        if "" in layout.columns:
            _require_named(header, fields, f"{name}:{first_line}")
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


def _undo_spreadsheet_forms(fields: list[str], layout: Layout, delimiter: str) -> None:
    for column, position in layout.columns.items():
        value = fields[position]
        if FORMAT_COLUMN in layout.columns and value.startswith("'") and FORMULA_START.match(value, 1):
            fields[position] = value[1:]
        elif delimiter != "," and column not in TEXT_COLUMNS and DECIMAL_COMMA.fullmatch(value.strip()):
            fields[position] = value.replace(",", ".")


def _parquet_rows(content: IO[bytes], name: str) -> Iterator[Row]:
    import pyarrow.parquet

    maker = _RowMaker(f"{name}, row ")
    with explained(f"{name}: not valid Parquet"):
        file = pyarrow.parquet.ParquetFile(content)
        size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        if size > limits.DATA_FILE_BYTES or file.metadata.num_rows > limits.SWEEP_SAMPLES:
            most = f"{limits.DATA_FILE_BYTES // limits.MIB} MiB or {limits.SWEEP_SAMPLES:,} rows"
            raise ClaimError(f"{name}: unpacked, it is larger than the limit of {most}")
        batches = map(_as_typed, file.iter_batches(PARQUET_BATCH, use_threads=False))
        for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield maker.of_record(record, number)


def _as_typed(batch: Any) -> Any:
    """A 32-bit 0.4 would widen to 0.4000000059, which is no coefficient of the sweep. Its text is 0.4."""
    import pyarrow

    for position, column in enumerate(batch.schema):
        if pyarrow.types.is_float32(column.type) or pyarrow.types.is_decimal(column.type):
            widened = batch.column(position).cast(pyarrow.string()).cast(pyarrow.float64())
            batch = batch.set_column(position, column.name, widened)
    return batch


def read_rows(content: IO[bytes], name: str, path: str | None = None) -> list[Row]:
    """`content` is already unpacked. `path` leads to the rows within JSON."""
    kind = format_of(name)
    if kind is None:
        raise ClaimError(f"{name}: a recording's name ends in one of {', '.join(FORMATS)}, with {GZIP} if it is packed")
    if path and kind not in ("json", "lines"):
        raise ClaimError(f"{name}: `rows` is a path within JSON, and this is a table")
    if kind == "parquet":
        return list(_parquet_rows(content, name))
    with text_stream(content, name) as text:
        if kind == "csv":
            return list(_csv_rows(text, name))
        return _rows_at(_json_rows if kind == "json" else _json_lines_rows, text, name, path)


def _rows_at(
    read: Callable[[TextIO, str, str | None], Iterator[Row]], text: TextIO, name: str, path: str | None
) -> list[Row]:
    """Dots separate steps too, unless a key has them, as a coefficient may."""
    try:
        return list(read(text, name, path))
    except NoRows:
        if not path or "." not in path or "/" in path:
            raise
    text.seek(0)
    return list(read(text, name, path.replace(".", "/")))


def paths_to_rows(content: IO[bytes], name: str) -> list[str]:
    """The values of `rows` that the file's shape suggests, where empty text stands for none."""
    kind = format_of(name)
    if kind not in ("json", "lines"):
        return [""]
    with text_stream(content, name) as text:
        first = text.read() if kind == "json" else next(filter(str.strip, text), "{}")
    return row_paths(parse_json(first, name, allow_nan=True), is_line=kind == "lines")
