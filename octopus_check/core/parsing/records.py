"""The one reader of files of records: CSV, JSON, JSON Lines, Parquet and lines of text.

It gives each record as it was saved, with its place in the file. What a record must hold is for the caller to say.
"""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal, TextIO

from octopus_check.core import limits
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import as_text, read_bytes, shown, text_stream
from octopus_check.core.parsing.json_rows import JsonStream, NoRows, records

FileFormat = Literal["json", "jsonl", "csv", "parquet", "text"]
FORMATS: dict[str, FileFormat] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
}
GZIP = ".gz"
PARQUET_BATCH = 4096
NO_TITLE = "The first line of a CSV file must be its header"


def format_of(name: str) -> FileFormat | None:
    return FORMATS.get(Path(name.lower().removesuffix(GZIP)).suffix)


def column_name(written: str) -> str:
    return "_".join(written.lower().replace("-", " ").split())


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a usable number")


def parse_json(text: str, where: str, allow_nan: bool = False) -> Any:
    try:
        return json.loads(text, parse_constant=None if allow_nan else _refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ClaimError(f"{where}: not valid JSON: {error}") from error


@dataclass(frozen=True)
class Records:
    """A file's records, which are read as they are asked for, and only once."""

    place: str  # what stands before a record's number in messages, such as "a.csv:"
    numbered: Iterator[tuple[int, Any]]
    header: tuple[str, ...] = ()  # of a CSV file, whose records are then lists of fields
    header_line: int = 1
    delimiter: str = ","

    @property
    def header_place(self) -> str:
        return f"{self.place}{self.header_line}"

    def placed(self) -> Iterator[tuple[str, Any]]:
        """Each record after its place. A row of a CSV file is a mapping, by the tidied names of its columns."""
        columns = list(map(column_name, self.header))
        if repeated := sorted(column for column in columns if column and columns.count(column) > 1):
            raise ClaimError(f"{self.header_place}: column {repeated[0]!r} occurs twice")
        for number, record in self.numbered:
            where = f"{self.place}{number}"
            yield where, _by_column(columns, record, where) if columns else record


def _by_column(columns: list[str], fields: list[str], where: str) -> dict[str, str]:
    if any(map(str.strip, fields[len(columns) :])):
        raise ClaimError(
            f"{where}: {len(fields)} fields, where the header has {len(columns)}; "
            f"text with a comma or a semicolon in it needs quotes. {NO_TITLE}"
        )
    padded = fields + [""] * len(columns)  # a row may leave off its last blanks
    return {column: value for column, value in zip(columns, padded, strict=False) if column}


@contextmanager
def open_records(
    content: IO[bytes],
    name: str,
    file_format: FileFormat,
    path: str | None = None,
    by_hand: bool = False,
    whole: bool = True,
) -> Iterator[Records]:
    """`path` leads to the rows within JSON. JSON that is written `by_hand` has no NaN, and may list bare values.

    A file that will be read `whole` must be within the limits of size.
    """
    if path and file_format not in ("json", "jsonl"):
        raise ClaimError(f"{name}: `rows` is a path within JSON, and this is a table")
    by_row = f"{name}, {path}, row " if path else f"{name}, row "
    if file_format == "parquet":
        yield Records(by_row, enumerate(_parquet(content, name, whole), 1))
        return
    with text_stream(content, name) as text:
        match file_format:
            case "csv":
                yield _csv(text, name)
            case "json":
                rows = _json_list(text, name) if by_hand else records(JsonStream(text, name), path)
                yield Records(by_row, enumerate(rows, 1))
            case "jsonl" if path:
                lines = (JsonStream(io.StringIO(line), f"{name}:{at}") for at, line in _lines(text))
                rows = chain.from_iterable(records(line, path, is_line=True) for line in lines)
                yield Records(by_row, enumerate(rows, 1))
            case "jsonl":
                values = ((at, parse_json(line, f"{name}:{at}", allow_nan=not by_hand)) for at, line in _lines(text))
                yield Records(f"{name}:", values)
            case "text":
                yield Records(f"{name}:", ((at, line.strip()) for at, line in _lines(text)))


@contextmanager
def open_handwritten(path: Path, name: str | None = None) -> Iterator[Records]:
    """A small file of text, such as one of prompts. `name` tells the format, where the path is that of a download."""
    content = read_bytes(path, limits.PROMPT_FILE_BYTES)
    as_text(content, path)  # so that a file in another encoding is not blamed on its first line
    known = FORMATS.get(Path(name or path).suffix.lower(), "text")
    file_format: FileFormat = "text" if known == "parquet" else known
    with open_records(io.BytesIO(content), name or shown(path), file_format, by_hand=True) as found:
        yield found


def _lines(text: TextIO) -> Iterator[tuple[int, str]]:
    return ((number, line.removesuffix("\n")) for number, line in enumerate(text, 1) if not line.isspace())


def _json_list(text: TextIO, name: str) -> Iterator[Any]:
    if not isinstance(values := parse_json(text.read(), name), list):
        raise NoRows(f"{name}: expected a list")
    yield from values


def _csv(text: TextIO, name: str) -> Records:
    delimiter = max(",;\t", key=next(filter(str.strip, text), "").lstrip().count)
    text.seek(0)
    lines = _csv_lines(text, name, delimiter)
    header_line, header = next(lines, (1, []))
    return Records(f"{name}:", lines, tuple(header), header_line, delimiter)


def _csv_lines(text: TextIO, name: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The header, and then each row. Blank rows and a spreadsheet's `sep=` line are skipped."""
    csv.field_size_limit(limits.DATA_FILE_BYTES)
    reader = csv.reader(text, delimiter=delimiter, strict=True)
    try:
        for fields in reader:
            if any(map(str.strip, fields)) and fields[0].lower() != "sep=":
                yield reader.line_num, fields
    except csv.Error as error:
        raise ClaimError(f"{name}:{reader.line_num}: not valid CSV: {error}") from error


def _parquet(content: IO[bytes], name: str, whole: bool) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    with explained(f"{name}: not valid Parquet"):
        file = pyarrow.parquet.ParquetFile(content)
        size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        if whole and (size > limits.DATA_FILE_BYTES or file.metadata.num_rows > limits.SWEEP_SAMPLES):
            most = f"{limits.DATA_FILE_BYTES // limits.MIB} MiB or {limits.SWEEP_SAMPLES:,} rows"
            raise ClaimError(f"{name}: unpacked, it is larger than the limit of {most}")
        batches = map(_as_typed, file.iter_batches(PARQUET_BATCH, use_threads=False))
        yield from chain.from_iterable(batch.to_pylist() for batch in batches)


def _as_typed(batch: Any) -> Any:
    """A 32-bit 0.4 would widen to 0.4000000059, which is no coefficient of the sweep. Its text is 0.4."""
    import pyarrow

    for position, column in enumerate(batch.schema):
        if pyarrow.types.is_float32(column.type) or pyarrow.types.is_decimal(column.type):
            widened = batch.column(position).cast(pyarrow.string()).cast(pyarrow.float64())
            batch = batch.set_column(position, column.name, widened)
    return batch
