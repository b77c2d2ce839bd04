"""Refuses recorded rows that a sweep takes for unsteered, where they say that they are not."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from octopus_check.common.errors import ClaimError
from octopus_check.evidence.tables import TEXT_COLUMNS, Row
from octopus_check.parsing.values import number

DOSE_NAME = re.compile(
    r"(?:^|_)(?:co_?ef+[a-z]*|alpha|lambda|strength|dose|dosage|scale|scaling|mult|multiplier|factor|magnitude|intensity"
    r"|steer[a-z]*|clamp[a-z]*|ablat[a-z]*|perturbation)(?:_|$)|^(?:c|α|λ|beta|gamma|weight|level|amount|gain)$"
)
INDEX_NAME = re.compile(r"idx|index|seed|sample|repeat|trial|(?:^|_)(?:id|i|run|rep|batch)(?:_|$)")
DESIGN_NAME = re.compile(r"(?:^|_)(?:condition|arm|group|setting|variant|type|method|intervention|treatment)(?:_|$)")
STEERED_WORD = re.compile(r"(?<![a-z])(?<!no[_ -])(?<!non[_ -])(?<!not[_ -])(?:steer|clamp|ablat|amplif|suppress)")
# At coefficient 0, adding changes nothing, but these modes set something to 0.
INTERVENTION_MODES = re.compile(r"clamp|ablat|zero|replace|patch|project|reconstruct|^set|^fix")


def _number(value: Any) -> float | None:
    try:
        return number(value)
    except ValueError:
        return None


def require_no_dose_column(rows: Sequence[Row], sweep: str) -> None:
    """`rows` have no column `coefficient`, so their doses may stand under another name."""
    columns = dict.fromkeys(column for _, values in rows for column in values)
    for column in columns:
        if column in TEXT_COLUMNS or (INDEX_NAME.search(column) and not DOSE_NAME.search(column)):
            continue
        written = dict.fromkeys(str(values.get(column)) for _, values in rows)
        doses = {dose for dose in map(_number, written) if dose is not None}
        if any(doses) and (DOSE_NAME.search(column) or _is_crossed_like_doses(rows, column, doses)):
            listed = ", ".join(f"{dose:g}" for dose in sorted(doses)[:8])
            raise ClaimError(
                f"{rows[0][0]}: there is no column 'coefficient', but {column!r} looks like the doses ({listed}), "
                f"which sweep {sweep!r} would pool as unsteered. Write `columns: {{coefficient: {column}}}`, "
                "or if no row is steered, add a column `coefficient` of 0"
            )


def _is_crossed_like_doses(rows: Sequence[Row], column: str, doses: set[float]) -> bool:
    """Whether each prompt has each of its values equally often, as it has doses, and they do not just count."""
    counts_up = doses in (set(range(len(doses))), set(range(1, len(doses) + 1)))
    if len(doses) < 2 or counts_up:
        return False
    by_prompt: dict[str, Counter[str]] = defaultdict(Counter)
    for _, values in rows:
        by_prompt[values["prompt"]][str(values.get(column))] += 1
    is_balanced = all(len(own) == len(doses) and len(set(own.values())) == 1 for own in by_prompt.values())
    return is_balanced and len(rows) > len(doses)


def require_unsteered(baseline: Sequence[Row], rows: Sequence[Row], sweep: str, ablates: bool) -> None:
    """`baseline` are the rows that the sweep takes for unsteered, among all its `rows`."""
    # Where the coefficient is the share that is ablated, 0 is the baseline. Elsewhere "ablate at 0" means set to 0.
    ablates = ablates or any(
        values.get("mode") == "ablate" and _number(values.get("coefficient")) for _, values in rows
    )
    for where, values in baseline:
        if column := _sign_of_steering(values, ablates):
            raise ClaimError(
                f"{where}: its {column} is {values[column]}, but sweep {sweep!r} takes it for unsteered. "
                "Give the sweep its `features` and `mode`, or use a baseline's rows"
            )


def _sign_of_steering(values: dict[str, Any], ablates: bool) -> str | None:
    """The column that says that a row at coefficient 0 is steered."""
    mode = str(values.get("mode")).strip().lower()
    if INTERVENTION_MODES.search(mode) and not (mode == "ablate" and ablates):
        return "mode"
    if str(values.get("steered")).strip().lower() in ("true", "yes", "1"):
        return "steered"
    if "perturbation_norm" in values and _number(values["perturbation_norm"]):
        return "perturbation_norm"
    if "coefficient" in values:  # which says 0, whatever the rows' run is called
        return None
    design = _design_columns(tuple(values))
    return next((column for column in design if STEERED_WORD.search(str(values[column]).lower())), None)


@cache
def _design_columns(columns: tuple[str, ...]) -> list[str]:
    return [column for column in columns if column == "mode" or DESIGN_NAME.search(column)]
