"""What a recording's rows say of how they were made. The sweep must agree with them."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from octopus_check.claims.sweeps.positions import in_words
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Member, Point
from octopus_check.core.digests import digest
from octopus_check.core.parsing.settings import SAMPLING_NUMBERS
from octopus_check.core.parsing.values import feature, number, whole
from octopus_check.evidence.recordings.column_roles import PROMPT_NAME, holds_prose, like_prompts
from octopus_check.evidence.recordings.problems import Problems
from octopus_check.evidence.recordings.rows import Row, RowsByCell, column_names, is_blank

Shares = list[tuple[str, float]]  # each text, with its share of a cell's rows
SYSTEM_COLUMNS = ("system", "system_prompt", "system_message")
# An export's marks of what its steering and its metrics missed, so that the recording passes no more than the sweep.
NO_BOS_COLUMN, SILENT_COLUMN = "first_token_is_own", "clamp_changed_nothing"


def _features(value: Any) -> list[int]:
    listed = value if isinstance(value, list) else re.split(r"[\s,;+]+", str(value).strip("[]() "))
    return sorted(feature(each) for each in listed if each != "")


def _layers(value: Any) -> list[int]:
    return sorted(map(whole, value if isinstance(value, list) else str(value).strip("[]").split(",")))


# How each such column is read.
SELF_DESCRIPTION: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(
        ("model", "release", "sae_id", "mode", "positions", "scale", "parts"), lambda value: str(value).strip()
    ),
    **dict.fromkeys(SAMPLING_NUMBERS, lambda value: int(n) if (n := number(value)).is_integer() else n),
    "feature": _features,
    "features": _features,
    "layer": _layers,
    "hook_points": lambda value: str(value).split(),
}
OF_ALL_ROWS = ("model", *SAMPLING_NUMBERS)  # a baseline is the same for all features, so it may name any


def _stated(sweep: Sweep) -> dict[str, Any]:
    spec, setup = sweep.spec, sweep.setup
    stated: dict[str, Any] = setup.sampling.stated()
    if setup.model:
        stated["model"] = setup.model.id.name
    if setup.sae and setup.sae.release:
        stated |= {"release": setup.sae.release, "sae_id": setup.sae.id}
    if layers := sweep.stated_layers:
        stated["layer"] = list(layers)
    if spec.steers and sweep.stated_hooks:
        stated["hook_points"] = list(sweep.stated_hooks)
    if spec.steers:
        acting = sweep.steering
        stated |= {"mode": acting.mode, "positions": in_words(acting.positions), "scale": acting.scale}
        stated |= {"parts": acting.parts_in_words} if acting.parts_in_words else {}
    if spec.steers and not (spec.each_feature or spec.random_features):
        stated["feature"] = stated["features"] = sorted(spec.features or ())
    return stated


def _checked_columns(sweep: Sweep, stated: dict[str, Any]) -> set[str]:
    spec = sweep.spec
    # The words of an `intervention` are not ours, and units may differ in whatever names them.
    known = set(OF_ALL_ROWS if spec.intervention else SELF_DESCRIPTION) - set(spec.id_columns)
    if not (spec.steers and sweep.steering.how.replaces):
        known -= {"parts"}  # other people's tables may have a column of that name
    if spec.each_feature or spec.random_features:
        known -= {"feature", "features"}
    return (known | set(stated)) - spec.ignored_columns


def described(sweep: Sweep, rows: Sequence[Row], steered: Sequence[Row], problems: Problems) -> dict[str, Any]:
    """What the sweep states, and what else its `rows` say. `steered` are some of those."""
    stated = _stated(sweep)
    checked = _checked_columns(sweep, stated).intersection(column_names(rows))
    found: dict[str, Any] = {}
    for column in (column for column in SELF_DESCRIPTION if column in checked):
        relevant = rows if column in OF_ALL_ROWS else steered
        first_rows = {str(row[column]): row for row in reversed(relevant) if not is_blank(row.get(column))}
        for row in first_rows.values():
            value = problems.read(row, column, SELF_DESCRIPTION[column])
            if value is None:
                continue
            expected = stated.get(column, found.setdefault(column, value))
            if value != expected:
                source = f"sweep {sweep.name!r} has" if column in stated else "another row has"
                problem = f"its {column} is {value}, but {source} {expected if expected != [] else 'none'}"
                problems.add(f"{row.where}: {problem}", ("described", column))
    return found | stated


def recorded_features(sweep: Sweep, cells: RowsByCell, problems: Problems) -> tuple[Member, ...]:
    """As `Origin.features` lists them. Empty if they are drawn, and the rows do not say what was drawn."""
    spec = sweep.spec
    if not (spec.each_feature or spec.random_features):
        return spec.each_component or ()
    named: dict[int, list[int]] = {}
    for point, rows in sorted(cells.items()):
        for row, features in _named(sweep, rows, problems):
            if named.setdefault(point.direction, features) != features or len(features) != sweep.directions_in_a_cell:
                problems.add(f"{row.where}: its features {features} are not those of its direction", "features")
    found = tuple(feature for direction in sorted(named) for feature in named[direction])
    if len(set(found)) < len(found):
        problems.add(f"two directions of sweep {sweep.name!r} have the same feature, which would count as two")
    if spec.random_features and (steered := set(found).intersection(sweep.steered_features.named)):
        problems.add(f"the control {sweep.name!r} has feature {min(steered)}, which the claim steers")
    listed = spec.each_feature.features if spec.each_feature else None
    if listed and found and found != listed:
        problems.add(f"the rows of sweep {sweep.name!r} have the features {list(found)}, not {list(listed)}")
    return listed or (found if len(named) == sweep.directions else ())


def marked(cells: RowsByCell, column: str) -> list[Point]:
    """The cells in which some row has that mark."""
    return [point for point, rows in cells.items() if any(not is_blank(row.get(column)) for row in rows)]


def _named(sweep: Sweep, rows: list[Row], problems: Problems) -> Iterable[tuple[Row, list[int]]]:
    for column in sorted({"feature", "features"} - sweep.spec.ignored_columns):
        for row in rows:
            if not is_blank(row.get(column)) and (features := problems.read(row, column, SELF_DESCRIPTION[column])):
                yield row, features


def recorded_system(sweep: Sweep, cells: RowsByCell, problems: Problems) -> str | None:
    """The system prompts that only the rows state. All cells of a unit must have the same."""
    present = set(column_names(itertools.chain(*cells.values()))) - sweep.spec.ignored_columns
    if not (columns := [each for each in SYSTEM_COLUMNS if each in present]):
        return None

    def system_of(row: Row) -> str:
        return " ".join(dict.fromkeys(filter(None, (_spaced(row.get(column)) for column in columns))))

    if stated := _spaced(sweep.system):
        for row in (row for rows in cells.values() for row in rows if system_of(row) != stated):
            problems.add(f"{row.where}: its system prompt is not that of sweep {sweep.name!r}", "system")
        return None
    by_unit = _by_unit(cells, columns[-1], system_of, problems)
    found = {system for own in by_unit.values() for system, _ in own}
    return f"several ({digest(by_unit)[:8]})" if len(found) > 1 else next(iter(found), "") or None


def recorded_prompts(sweep: Sweep, column: str | None, cells: RowsByCell, problems: Problems) -> str | None:
    """A digest of each unit's prompts, where `id` names the units. All cells of a unit must have the same."""
    if column is None:
        return None
    if sweep.spec.missing == "drop":  # a row that failed may lack its prompt too
        cells = {point: [row for row in rows if not is_blank(row.get(column))] for point, rows in cells.items()}
    by_unit = _by_unit(cells, column, lambda row: _spaced(row.get(column)), problems)
    return digest(by_unit)[:8] if any(text for own in by_unit.values() for text, _ in own) else None


def prompt_column(sweep: Sweep, rows: Sequence[Row]) -> str | None:
    """Where `id` names the units, the column of the prompts that they were given. `question_type` is not one."""
    if not sweep.spec.id:
        return None
    likely = ["prompt"] if "prompt" in column_names(rows) else like_prompts(rows)
    likely = [column for column in likely if PROMPT_NAME.fullmatch(column) or holds_prose(rows, column)]
    return next((column for column in likely[:1] if column not in sweep.spec.ignored_columns), None)


def _by_unit(cells: RowsByCell, column: str, read: Callable[[Row], str], problems: Problems) -> dict[str, Shares]:
    found: dict[str, tuple[Shares, Row]] = {}
    for point, rows in filter(lambda cell: cell[1], cells.items()):
        own = sorted((text, count / len(rows)) for text, count in Counter(map(read, rows)).items())
        first, earlier = found.setdefault(point.prompt, (own, rows[0]))
        if own != first:
            problems.add(
                f"{rows[0].where}: its cell does not have the {column} of {earlier.where}, so they differ in more than "
                f"their steering. Make a sweep of each with `where`, or write `ignore: {{{column}: REASON}}`",
                column,
            )
    return {unit: found[unit][0] for unit in sorted(found)}


def _spaced(text: object) -> str:
    return "" if is_blank(text) else " ".join(str(text).split())
