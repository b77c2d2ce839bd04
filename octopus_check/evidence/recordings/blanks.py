"""What a metric needs of a recorded row, and what becomes of a row that lacks it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.values import number
from octopus_check.evidence.recordings.column_roles import is_yes_or_no, like_completions
from octopus_check.evidence.recordings.problems import CAN_BE_DROPPED, Problems, no_column
from octopus_check.evidence.recordings.recorded_files import renamed_columns
from octopus_check.evidence.recordings.rows import Row, column_names, is_blank_number
from octopus_check.evidence.recordings.tables import FORMAT_COLUMN
from octopus_check.metrics.base import Metric
from octopus_check.metrics.model.numeric import Column, columns_read

Columns = Mapping[str, object]


def needed_columns(sweep: Sweep, metric: Metric | str) -> set[str]:
    return columns_read(sweep.registry.leaves(metric), sweep.generates)


def known_columns(sweep: Sweep) -> set[str]:
    """The columns whose meaning the study gives, so that nothing is guessed from their names."""
    spec, registry = sweep.spec, sweep.registry
    leaves = [leaf for name in registry.defined for leaf in registry.leaves(name)]
    known = columns_read([leaf for leaf in leaves if isinstance(leaf, Column)]) | {"prompt", "completion", "nll"}
    renamed = (renamed_columns(spec, part) for part in spec.recorded or ())
    return known | {own[ours] for own in renamed for ours in known.intersection(own)} | spec.ignored_columns


def unnamed_completions(sweep: Sweep, rows: Sequence[Row]) -> list[str]:
    if all(FORMAT_COLUMN in row for row in rows):  # an export calls them `completion`
        return []
    return like_completions(rows, known_columns(sweep).union(sweep.spec.id_columns))


def _lacks(columns: Columns, column: str) -> bool:
    """An empty completion is an answer, and not a blank."""
    value = columns.get(column)
    return not isinstance(value, str) if column == "completion" else is_blank_number(value)


def blank_test(sweep: Sweep, metric: Metric | str) -> Callable[[Sample], bool]:
    """Tells whether a sample is dropped, for lacking something that the metric reads. A generated one never is."""
    needed = needed_columns(sweep, metric) if sweep.spec.missing == "drop" else set()
    return lambda sample: isinstance(sample.columns, Row) and any(_lacks(sample.columns, column) for column in needed)


def without_blanks(sweep: Sweep, metric: Metric | str, cells: Sequence[list[Sample]]) -> Sequence[list[Sample]]:
    """Each cell's samples that the metric measures. A column that no row of a file has is an error, not a blank."""
    if sweep.spec.missing != "drop":
        return cells
    rows = _rows(sample for samples in cells for sample in samples)
    problems = Problems(sweep.name)
    for column in needed_columns(sweep, metric):
        _verify_present(sweep, column, rows, problems)
    problems.raise_any()
    is_blank = blank_test(sweep, metric)
    return [[sample for sample in samples if not is_blank(sample)] for samples in cells]


def blank_count(samples: Sequence[Sample], kept: Sequence[Sample], size: int | None) -> int:
    """A cell that the recording lacks counts as all the samples that it should have."""
    return len(samples) - len(kept) if samples else size or 1


def told_apart_by(samples: Sequence[Sample], values: Sequence[float]) -> list[str]:
    """What shows that a cell's samples are not repeats: their texts, or for rows with none, their values."""
    return [
        str(value) if is_textless(sample) else sample.whole_text for sample, value in zip(samples, values, strict=True)
    ]


def is_textless(sample: Sample) -> bool:
    return isinstance(sample.columns, Row) and _lacks(sample.columns, "completion")


@contextmanager
def reporting_columns(sweep: Sweep, metric: Metric | str, samples: Sequence[Sample]) -> Iterator[None]:
    """Around measuring: refuses to read text that is not there, and tells all that is wrong with the columns."""
    try:
        if "completion" in needed_columns(sweep, metric):
            require_completions(samples)
        yield
    except ClaimError:
        problems = Problems(sweep.name)
        verify_columns(sweep, [metric], _rows(samples), problems)
        problems.raise_any()
        raise


def require_completions(samples: Iterable[Sample]) -> None:
    if textless := next(filter(is_textless, samples), None):
        raise ClaimError(f"{textless.where} has no completion to read")


def _rows(samples: Iterable[Sample]) -> list[Row]:
    """None for generated samples."""
    return [sample.columns for sample in samples if isinstance(sample.columns, Row)]


def verify_columns(sweep: Sweep, metrics: Iterable[Metric | str], rows: Sequence[Row], problems: Problems) -> None:
    leaves = [leaf for metric in metrics for leaf in sweep.registry.leaves(metric)]
    needed = {column: leaf.is_rate for leaf in leaves for column in columns_read([leaf], sweep.generates)}
    for column, is_rate in needed.items():
        if _verify_present(sweep, column, rows, problems):
            parse = _any_text if column == "completion" else partial(_usable_number, is_rate=is_rate)
            for row in rows:
                if not (sweep.spec.missing == "drop" and _lacks(row, column)):
                    problems.read(row, column, parse)


def _verify_present(sweep: Sweep, column: str, rows: Sequence[Row], problems: Problems) -> bool:
    by_file: dict[str, list[Row]] = {}
    for row in {row.layout: row for row in rows}.values():
        by_file.setdefault(row.layout.place, []).append(row)
    lacking = [own for own in by_file.values() if column not in column_names(own)]
    for own in lacking:
        hint = completion_hint(sweep, rows) if column == "completion" else None
        first = min((row for row in rows if row.layout.place == own[0].layout.place), key=lambda row: row.number)
        problems.add(no_column(first.where, column, column_names(own), hint), ("absent", column))
    return not lacking


def completion_hint(sweep: Sweep, rows: Sequence[Row]) -> str:
    likely = unnamed_completions(sweep, rows)
    if not likely:
        return "a metric on text needs it, and the sweep's `columns` can rename one"
    return (
        f"if {likely[0]!r} holds what the model wrote, write `columns: {{completion: {likely[0]}}}`, "
        f"and otherwise `ignore: {{{likely[0]}: REASON}}`"
    )


def _any_text(value: Any) -> None:
    if value is None:
        raise ValueError(CAN_BE_DROPPED)


def _usable_number(value: Any, is_rate: bool) -> None:
    if is_blank_number(value):
        raise ValueError(CAN_BE_DROPPED)
    if is_yes_or_no(value) and not is_rate:
        raise ValueError(f"{value!r} is not a number; a metric of yes and no has `kind: rate`")
    if not is_yes_or_no(value) and number(str(value)) not in (0, 1) and is_rate:
        raise ValueError(f"{value!r} is not 0, 1, true or false")
