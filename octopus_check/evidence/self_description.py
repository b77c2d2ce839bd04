"""The columns in which a recording says how it was made. They must agree with each other and with the sweep."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from octopus_check.evidence.problems import Problems
from octopus_check.evidence.rows import Row, column_names, is_blank
from octopus_check.parsing.settings import SAMPLING_NUMBERS
from octopus_check.parsing.values import feature, number, whole
from octopus_check.studies.resolved_sweeps import Sweep


def _features(value: Any) -> list[int]:
    listed = value if isinstance(value, list) else re.split(r"[\s,;+]+", str(value).strip("[]() "))
    return sorted(feature(each) for each in listed if each != "")


def _layers(value: Any) -> list[int]:
    return sorted(map(whole, value if isinstance(value, list) else str(value).strip("[]").split(",")))


# How each such column is read.
SELF_DESCRIPTION: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("model", "release", "sae_id", "mode", "positions", "scale"), lambda value: str(value).strip()),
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
        stated |= {"mode": acting.mode, "positions": acting.positions, "scale": acting.scale}
    if spec.steers and not (spec.each_feature or spec.random_features):
        stated["feature"] = stated["features"] = sorted(spec.features or ())
    return stated


def _checked_columns(sweep: Sweep, stated: dict[str, Any]) -> set[str]:
    spec = sweep.spec
    # The words of an `intervention` are not ours, and units may differ in whatever names them.
    known = set(OF_ALL_ROWS if spec.intervention else SELF_DESCRIPTION) - set(spec.id_columns)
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
