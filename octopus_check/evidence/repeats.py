"""Which of a cell's rows are its samples, and in what order."""

from collections.abc import Sequence
from typing import Any

from octopus_check.evidence.origin import REPEAT_CHARACTERS
from octopus_check.evidence.placing import filled_number, filled_whole
from octopus_check.evidence.problems import CAN_BE_DROPPED, Problems
from octopus_check.evidence.rows import Row, is_blank_number
from octopus_check.parsing.records import column_name
from octopus_check.studies.recordings import Best
from octopus_check.studies.sweeps import SweepSpec


def sample_rows(spec: SweepSpec, rows: list[Row], unit: str, problems: Problems) -> list[Row]:
    """`rows` are those of one cell, in the order of the files. `unit` is the name of its unit."""
    if spec.best:
        return _best(spec.best, [row for row in rows if not is_unranked(spec, row)], problems)
    if spec.repeats == "first":
        return rows[:1]
    if spec.id and not (spec.repeats or spec.samples):
        for row in rows[1:]:
            problems.add(
                f"{row.where}: {spec.unit} {unit!r} already has a row, at {rows[0].where}. Add a column to `id` or "
                "narrow the file with `where`, or say how to treat a unit's rows: `repeats: pool`, `repeats: first` "
                "or `best: COLUMN`",
                "repeated unit",
            )
        return rows
    return _in_order(spec, rows, problems)


def is_unranked(spec: SweepSpec, row: Row) -> bool:
    """Whether it is dropped for a blank in the column of `best`."""
    return bool(spec.best and spec.missing == "drop" and is_blank_number(row.get(column_name(spec.best.column))))


def _score(value: Any) -> float:
    if is_blank_number(value):
        raise ValueError(CAN_BE_DROPPED)
    return filled_number(value)


def _best(best: Best, rows: Sequence[Row], problems: Problems) -> list[Row]:
    """`max` keeps the first of equals."""
    column, sign = column_name(best.column), 1 if best.highest else -1
    return [max(rows, key=lambda row: sign * (problems.read(row, column, _score) or 0))] if rows else []


def _in_order(spec: SweepSpec, rows: Sequence[Row], problems: Problems) -> list[Row]:
    """By `sample_idx`. Without it, a long text that comes twice is a row that was saved twice."""
    numbered: dict[tuple[int, str], Row] = {}
    long_texts: dict[str, Row] = {}
    for row in rows:
        prompt = str(row.get("prompt")) if spec.id else ""  # a unit may have several prompts, each with its samples
        index = problems.read(row, "sample_idx", filled_whole) if "sample_idx" in row else None
        first = numbered.setdefault((len(numbered) if index is None else index, prompt), row)
        text = row.get("completion")
        if index is None and not spec.repeats and isinstance(text, str) and len(text) >= REPEAT_CHARACTERS:
            first = long_texts.setdefault(text, row) if first is row else first
        if first is not row and spec.repeats:
            numbered[len(numbered), row.where] = row
        elif first is not row:
            problem = f"{row.where}: duplicates {first.where}; each sample of a cell needs its own `sample_idx`"
            problems.add(problem, "duplicate")
    return [numbered[key] for key in sorted(numbered)]
