"""The rows that a sweep takes from one file: renamed by `columns`, completed by `set` and narrowed by `where`."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol

from octopus_check.claims.sweeps.recording_keys import RecordedFile, RecordingKeys
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.json_rows import NoRows
from octopus_check.core.parsing.records import column_name
from octopus_check.core.parsing.references import File
from octopus_check.evidence.recordings.problems import Problems, no_column
from octopus_check.evidence.recordings.rows import Row, RowLayout, as_name, as_number, column_names, is_blank

VALUES_SHOWN = 12


class Files(Protocol):
    def label(self, file: File) -> str: ...

    def text_digest(self, file: File) -> str: ...

    def rows(self, file: File, path: str | None) -> list[Row]: ...

    def paths_to_rows(self, file: File) -> list[str]: ...


def _tidied(columns: Mapping[str, str]) -> dict[str, str]:
    return {column_name(ours): column_name(theirs) for ours, theirs in columns.items()}


def constants_of(part: RecordedFile) -> dict[str, str]:
    return {column_name(column): str(value) for column, value in part.set.items()}


def renamed_columns(spec: RecordingKeys, part: RecordedFile) -> dict[str, str]:
    """Their name for each of ours. What one file sets, it need not have under the sweep's name for it."""
    shared = {ours: theirs for ours, theirs in _tidied(spec.columns).items() if ours not in constants_of(part)}
    return shared | _tidied(part.columns)


def taken_rows(spec: RecordingKeys, part: RecordedFile, files: Files, problems: Problems) -> list[Row]:
    name, rows = files.label(part.file), _all_rows(part, files, problems)
    if not rows:
        return []
    renamed, constants = renamed_columns(spec, part), constants_of(part)
    columns = column_names(rows)
    for ours, theirs in renamed.items():
        if theirs not in columns:
            problems.add(no_column(name, theirs, columns, f"`columns` gives it for {ours!r}"))
    rows = with_renamed(rows, renamed)
    kept = _matching(rows, part, name, problems)
    _require_unset(kept, constants, _tidied(spec.columns), problems)
    return _with_constants(kept, constants)


def _all_rows(part: RecordedFile, files: Files, problems: Problems) -> list[Row]:
    with problems.noting():
        try:
            rows = files.rows(part.file, part.rows)
        except NoRows as error:
            paths = [path for path in files.paths_to_rows(part.file) if path != (part.rows or "")]
            choices = " or ".join(f"`rows: {path!r}`" if path else "no `rows`" for path in paths[:VALUES_SHOWN])
            problems.add(f"{error}. Its shape suggests {choices}" if paths else str(error))
            # Reading on from the likeliest path shows the problems that would come next.
            return files.rows(part.file, paths[0] or None) if paths else []
        if not rows:
            raise ClaimError(f"{files.label(part.file)} has no rows")
        return rows
    return []


def _with_layouts(rows: list[Row], layouts: Mapping[RowLayout, RowLayout]) -> list[Row]:
    return [Row(layouts[row.layout], row.fields, row.number) for row in rows]


def with_renamed(rows: list[Row], renamed: Mapping[str, str]) -> list[Row]:
    def rename(layout: RowLayout) -> RowLayout:
        kept = {name: position for name, position in layout.columns.items() if name not in renamed}
        new = {ours: layout.columns[theirs] for ours, theirs in renamed.items() if theirs in layout.columns}
        return replace(layout, columns=kept | new)

    return _with_layouts(rows, {each: rename(each) for each in {row.layout for row in rows}}) if renamed else rows


def _with_constants(rows: list[Row], constants: dict[str, str]) -> list[Row]:
    def complete(layout: RowLayout) -> RowLayout:
        own = {name: position for name, position in layout.columns.items() if name not in constants}
        return replace(layout, columns=own, constants=constants)

    return _with_layouts(rows, {each: complete(each) for each in {row.layout for row in rows}}) if constants else rows


@lru_cache(maxsize=4096)
def _comparable(text: str) -> float | str:
    """16 equals 16.0, and `true` equals `True.`, however wide its letters. A whole number keeps all its digits."""
    name, number = as_name(unicodedata.normalize("NFKC", text)).casefold().removesuffix("."), as_number(text)
    if number is None or name.lstrip("-").isdigit():
        return name
    return str(int(number)) if number.is_integer() else number


def _value(row: Row, column: str) -> float | str:
    return _comparable(str(row.get(column)))


def _require_unset(rows: Sequence[Row], constants: dict[str, str], renamed: dict[str, str], problems: Problems) -> None:
    """`set` cannot overrule the file, since it could then make a baseline of steered rows."""
    columns = column_names(rows)
    for ours, value in constants.items():
        for column in {ours, renamed.get(ours, ours)}.intersection(columns):
            for row in rows:
                if not is_blank(row.get(column)) and _value(row, column) != _comparable(value):
                    problem = f"{row.where}: its {column} is {row[column]}, but `set` says {value}"
                    problems.add(f"{problem}. `set` is for columns that a file lacks", ("set", column))


def _matching(rows: list[Row], part: RecordedFile, name: str, problems: Problems) -> list[Row]:
    """A value that no row has is taken for a slip, since a list with one would silently select less."""
    wanted = {column_name(column): values for column, values in part.where.items()}
    columns, kept, before = column_names(rows), rows, len(problems)
    for column, values in wanted.items():
        if column not in columns:
            problems.add(no_column(name, column, columns, "`where` names it"))
            continue
        present = {_value(row, column): row.get(column) for row in rows}
        for value in values:
            if _comparable(str(value)) not in present:
                problems.add(f"{name}: in `where`, no row's {column} is {value!r}. It has {_listed(present.values())}")
        accepted = {_comparable(str(value)) for value in values}
        kept = [row for row in kept if _value(row, column) in accepted]
    if not kept and len(problems) == before:
        problems.add(f"{name}: no row matches `where` in all of {', '.join(wanted)}")
    return kept


def _listed(values: Any) -> str:
    shown = [repr(str(value)[:40]) for value in values]
    return ", ".join(shown[:VALUES_SHOWN]) + f" and {len(shown) - VALUES_SHOWN:,} more" * (len(shown) > VALUES_SHOWN)
