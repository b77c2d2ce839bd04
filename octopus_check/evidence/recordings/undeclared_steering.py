"""Refuses recorded rows that a sweep takes for unsteered, or for one dose, where they say that they are not."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.evidence.recordings.column_roles import DESIGN_NAME, DOSE_NAME, INDEX_NAME, STEERED_WORD, like_doses
from octopus_check.evidence.recordings.problems import Problems
from octopus_check.evidence.recordings.rows import Row, RowLayout, RowsByCell, as_number, column_names
from octopus_check.evidence.recordings.tables import TEXT_COLUMNS

# At coefficient 0, adding changes nothing, but these modes set something to 0.
INTERVENTION_MODES = re.compile(r"clamp|ablat|zero|replace|patch|project|reconstruct|^set|^fix")


def _states_its_dose(row: Row) -> bool:
    """A coefficient from `set` is the study's word and not the file's, so it excuses nothing."""
    return "coefficient" in row.layout.columns


def verify_doses(
    sweep: Sweep, cells: RowsByCell, rows: Sequence[Row], known: Collection[str], problems: Problems
) -> None:
    """`cells` are some of the `rows`. The `known` columns hold something else, by the study's word."""
    baseline = {point: own for point, own in cells.items() if not sweep.steered_at(point.coefficient)}
    doseless = {point: [row for row in own if not _states_its_dose(row)] for point, own in baseline.items()}
    _verify_no_dose_column(sweep, {point: own for point, own in doseless.items() if own}, known, problems)
    _verify_unsteered(sweep, [row for own in baseline.values() for row in own], rows, known, problems)
    if not (sweep.spec.best or sweep.spec.repeats == "first"):
        _verify_one_dose_a_cell([own for point, own in cells.items() if point not in baseline], known, problems)


def _doses(rows: Sequence[Row], column: str) -> set[float]:
    written = {str(row.get(column)) for row in rows}
    return {dose for dose in map(as_number, written) if dose is not None}


def _advice(column: str) -> str:
    return f"Write `columns: {{coefficient: {column}}}`, or if it holds something else, `ignore: {{{column}: REASON}}`"


def _listed(doses: set[float]) -> str:
    return ", ".join(f"{dose:g}" for dose in sorted(doses)[:8])


def _verify_no_dose_column(sweep: Sweep, cells: RowsByCell, known: Collection[str], problems: Problems) -> None:
    """These rows have no column `coefficient`, so their doses may stand under another name."""
    rows = [row for own in cells.values() for row in own]
    pools = len(rows) > len(cells) and not sweep.spec.best  # which chooses among settings that are crossed like doses
    for column in column_names(rows):
        is_named = bool(DOSE_NAME.search(column))
        if column in TEXT_COLUMNS or column in known or not (is_named or (pools and not INDEX_NAME.search(column))):
            continue
        doses = _doses(rows, column) if is_named else _crossed_doses(cells, column)
        if any(doses):
            problems.add(
                f"{rows[0].where}: there is no column 'coefficient', but {column!r} looks like the doses "
                f"({_listed(doses)}), which sweep {sweep.name!r} would pool as unsteered. {_advice(column)}"
            )


def _crossed_doses(cells: RowsByCell, column: str) -> set[float]:
    """The column's values, if each unit has each of them equally often, as it has doses, and they do not just count."""
    by_unit: dict[str, Counter[str]] = defaultdict(Counter)
    for point, rows in cells.items():
        by_unit[point.prompt].update(str(row.get(column)) for row in rows)
    first = next(iter(by_unit.values()))
    if not all(own.keys() == first.keys() and len(set(own.values())) == 1 for own in by_unit.values()):
        return set()
    doses = {dose for dose in map(as_number, first) if dose is not None}
    counts_up = doses in (set(range(len(doses))), set(range(1, len(doses) + 1)))
    is_repeated = sum(own.total() for own in by_unit.values()) > len(doses)
    return doses if len(doses) == len(first) > 1 and is_repeated and not counts_up else set()


def _verify_one_dose_a_cell(cells: Sequence[Sequence[Row]], known: Collection[str], problems: Problems) -> None:
    """Several doses that are set to one coefficient could hide a broken one from the guard."""
    pooled = [own for own in cells if len(own) > 1 and not _states_its_dose(own[0])]
    for column in like_doses([own[0] for own in pooled]):
        mixed = None if column in known else next((own for own in pooled if len(_doses(own, column)) > 1), None)
        if mixed:
            problems.add(
                f"{mixed[0].where}: {column!r} looks like the doses ({_listed(_doses(mixed, column))}), "
                f"which `set` would pool as one. {_advice(column)}"
            )


def _verify_unsteered(
    sweep: Sweep, baseline: Sequence[Row], rows: Sequence[Row], known: Collection[str], problems: Problems
) -> None:
    # Where the coefficient is the share that is ablated, 0 is the baseline. Elsewhere "ablate at 0" means set to 0.
    idle_at_zero = set() if sweep.spec.how.acts_at_zero or sweep.spec.how.adds else {sweep.spec.mode.lower()}
    if any(row.get("mode") == "ablate" and _states_its_dose(row) and as_number(row["coefficient"]) for row in rows):
        idle_at_zero.add("ablate")
    telling = {layout: _telling_columns(layout, known) for layout in {row.layout for row in baseline}}
    for row in baseline:
        column = next((each for each in telling[row.layout] if _says_steered(row, each, idle_at_zero)), None)
        if column:
            problems.add(
                f"{row.where}: its {column} is {row[column]}, but sweep {sweep.name!r} takes it for unsteered. "
                "Give the sweep its `features` and `mode`, or an `intervention` and a coefficient other than 0, "
                "or use a baseline's rows",
                ("steered", column),
            )


def _telling_columns(layout: RowLayout, known: Collection[str]) -> list[str]:
    telling: list[str] = [column for column in ("mode", "steered", "perturbation_norm") if column in layout.names]
    if "coefficient" not in layout.columns:  # where it is, it says 0, whatever the rows' run is called
        telling += [column for column in layout.names if DESIGN_NAME.search(column)]
    return [column for column in telling if column not in known]


def _says_steered(row: Row, column: str, idle_at_zero: Collection[str]) -> bool:
    value = str(row[column]).strip().lower()
    if column == "steered":
        return value in ("true", "yes", "1")
    if column == "perturbation_norm":
        return bool(as_number(value))
    if column == "mode" and INTERVENTION_MODES.search(value) and value not in idle_at_zero:
        return True
    return not _states_its_dose(row) and bool(STEERED_WORD.search(value))
