"""What a recording's rows say of each direction's features and of the system prompt. The sweep must agree."""

import itertools
from collections.abc import Iterable

from octopus_check.common.digests import digest
from octopus_check.evidence.placing import Cells
from octopus_check.evidence.problems import Problems
from octopus_check.evidence.rows import Row, column_names, is_blank
from octopus_check.evidence.self_description import SELF_DESCRIPTION
from octopus_check.studies.resolved_sweeps import Sweep


def recorded_features(sweep: Sweep, cells: Cells, problems: Problems) -> tuple[int, ...]:
    """As `Origin.features` lists them. Empty if they are drawn, and the rows do not say what was drawn."""
    spec = sweep.spec
    if not (spec.each_feature or spec.random_features):
        return ()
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


def _named(sweep: Sweep, rows: list[Row], problems: Problems) -> Iterable[tuple[Row, list[int]]]:
    for column in sorted({"feature", "features"} - sweep.spec.ignored_columns):
        for row in rows:
            if not is_blank(row.get(column)) and (features := problems.read(row, column, SELF_DESCRIPTION[column])):
                yield row, features


def recorded_system(sweep: Sweep, cells: Cells, problems: Problems) -> str | None:
    """The system prompts that only the rows state. All cells of a prompt must have the same."""
    if "system" in sweep.spec.ignored_columns or "system" not in column_names(itertools.chain(*cells.values())):
        return None
    stated, first = _spaced(sweep.system), dict[tuple[str, str], Row]()
    for point, rows in cells.items():
        for row in rows:
            own, earlier = _spaced(row.get("system")), first.setdefault((point.prompt, str(row.get("prompt"))), row)
            if stated and own not in ("", stated):
                problems.add(f"{row.where}: its system prompt is not that of sweep {sweep.name!r}", "system")
            elif not stated and own != _spaced(earlier.get("system")):
                problems.add(
                    f"{row.where}: its system prompt is not that of {earlier.where}, so they differ in more than their "
                    "steering. Make a sweep of each with `where`, or write `ignore: {system: REASON}`",
                    "system",
                )
    found = sorted({_spaced(row.get("system")) for row in first.values()} - {""})
    return None if stated or not found else found[0] if len(found) == 1 else f"several ({digest(found)[:8]})"


def _spaced(text: object) -> str:
    return "" if is_blank(text) else " ".join(str(text).split())
