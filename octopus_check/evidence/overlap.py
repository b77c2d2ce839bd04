"""What two selections of recordings have in common, for the refusal to compare samples with themselves."""

from collections.abc import Hashable, Iterable, Sequence

from octopus_check.datatypes.samples import Sample
from octopus_check.evidence.blanks import needed_columns
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.needs import Need
from octopus_check.evidence.recorded_files import constants_of, renamed_columns
from octopus_check.evidence.rows import Row, as_name, as_number
from octopus_check.studies.recordings import RecordedFile

MANY_ROWS = 4  # two runs do not give this many different rows of results alike, for every unit, by chance


def _read(need: Need) -> list[str]:
    return sorted(needed_columns(need.sweep, need.metric))


def _reading(need: Need, part: RecordedFile, inputs: Inputs) -> Hashable:
    """Equal where two sweeps take the same values from the same rows of a file."""
    renamed = renamed_columns(need.sweep.spec, part)
    ours = ["coefficient", *(need.sweep.spec.id_columns or ["prompt"]), *_read(need)]
    where = frozenset((column, frozenset(values)) for column, values in part.where.items())
    return inputs.text_digest(part.file), part.rows, where, tuple(renamed.get(column, column) for column in ours)


def _may_hold(part: RecordedFile, coefficient: float) -> bool:
    return as_number(constants_of(part).get("coefficient", coefficient)) == coefficient


def stated_cells(need: Need, inputs: Inputs) -> set[object]:
    """From the claim and its files' digests alone. A best row comes from all its files together."""
    spec, readings = need.sweep.spec, {}
    for at in {point.coefficient for point in need.points}:
        own = [_reading(need, part, inputs) for part in spec.recorded or () if _may_hold(part, at)]
        readings[at] = [(frozenset(own), spec.best)] if spec.best else own
    return {(reading, point) for point in need.points for reading in readings[point.coefficient]}


def fields_read(need: Need, samples: Iterable[Sample]) -> set[object]:
    """The places in the files of the values that the metric reads. Best rows may coincide, so they have none."""
    if need.sweep.spec.best:
        return set()
    read = _read(need)
    rows = (sample.columns for sample in samples if isinstance(sample.columns, Row))
    return {(row.layout.place, row.number, *(row.layout.columns.get(each, each) for each in read)) for row in rows}


def reads_a_file_twice(need: Need) -> bool:
    """Then two of its own coefficients may be the same rows."""
    files = need.sweep.spec.files
    return len(set(files)) < len(files)


def are_copied_tables(one: Need, other: Need, cells: Iterable[tuple[list[Sample], list[Sample]]]) -> bool:
    """Whether rows with no text agree in every column, for every unit. One column alone could, by a true null."""
    if _read(one) != _read(other) or one.sweep.spec.best != other.sweep.spec.best:
        return False
    naming = {"prompt", "coefficient", *one.sweep.spec.id_columns, *other.sweep.spec.id_columns}
    distinct = set()
    for first, second in cells:
        if len(first) != len(second):
            return False
        for own, theirs in zip(first, second, strict=True):
            columns = sorted((own.columns.keys() & theirs.columns.keys()) - naming)
            contents = _content_of(own, columns)
            if contents != _content_of(theirs, columns):
                return False
            distinct.add(contents)
    return len(distinct) >= MANY_ROWS


def _content_of(sample: Sample, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(as_name(sample.columns[column]) for column in columns)
