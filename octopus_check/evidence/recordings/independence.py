"""Refuses a recording whose units or directions are not as many as they seem."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.evidence.origin import MANY_TEXTS, is_random_enough
from octopus_check.evidence.recordings.placing import recorded_prompt
from octopus_check.evidence.recordings.problems import Problems
from octopus_check.evidence.recordings.rows import Row, RowsByCell
from octopus_check.evidence.recordings.tables import FORMAT_COLUMN
from octopus_check.metrics.model.numeric import columns_read

SENTENCE = 50  # characters
LONG_NUMBER = 6  # digits
COPIED = 0.9  # the share of a direction's samples that a copy has too
DERIVED_PROMPTS = {"template": "the fillings of a template", "rewording": "rewordings"}  # by their column in an export


def verify_independent(sweep: Sweep, name: str, columns: Sequence[str], problems: Problems) -> None:
    """Only its prompt set says which of an export's prompts are one unit, or that a verdict is about a template."""
    spec = sweep.spec
    if FORMAT_COLUMN not in columns or spec.prompts or spec.id:
        return
    for column, what in DERIVED_PROMPTS.items():
        if column in columns and column not in spec.ignored_columns:
            problems.add(
                f"{name} has {what}, which would count as independent prompts. Give the sweep the `prompts` "
                f"that it was exported with, or write `ignore: {{{column}: REASON}}`"
            )


def verify_own_prompts(column: str, name: str, cells: RowsByCell, problems: Problems) -> None:
    units, prompts = set(), set()
    written = {(point.prompt, str(row.get(column))): row for point, rows in cells.items() for row in rows}
    for (unit, _), row in written.items():
        with suppress(ValueError):  # where units are not prompts, a row need not have one
            prompts.add(unit_id(recorded_prompt(row.get(column))))
            units.add(unit)
    if len(prompts) < len(units):
        problems.add(
            f"`id` makes {len(units):,} independent units of {name}, but they share {len(prompts):,} prompt(s). If "
            "they are samples of those prompts, leave `id` out. If they are other units, such as features, and the "
            f"claim is about these prompts only, write `ignore: {{{column}: REASON}}`"
        )


def verify_own_directions(sweep: Sweep, cells: RowsByCell, description: Mapping[str, Any], problems: Problems) -> None:
    """Two directions do not sample the same sentences on every prompt, unless decoding is all but greedy."""
    if not sweep.directions or not is_random_enough({"temperature": 1, **description}):
        return
    leaves = [leaf for metric in sweep.measured for leaf in sweep.registry.leaves(metric)]
    # Many features leave a value as it was, so only random directions are told by their values.
    columns = sorted(columns_read(leaves, sweep.generates)) if sweep.direction_kind == "random" else []
    samples: dict[tuple[float, int], dict[tuple[str, str], bool]] = {}
    for point, rows in cells.items():
        if sweep.edits_at(point.coefficient):
            marks = (_mark(row, columns) for row in rows)
            samples.setdefault(point[:2], {}).update(((point.prompt, mark), is_long) for mark, is_long in marks)
    first: dict[object, int] = {}
    for (coefficient, direction), own in samples.items():
        prompts = Counter(mark for _, mark in own)  # a stock phrase comes on several
        telling = [each for each, is_long in own.items() if is_long and prompts[each[1]] == 1]
        owners = Counter(first.setdefault((coefficient, each), direction) for each in telling)
        for other, count in owners.most_common(1):
            shared = own.keys() & samples[coefficient, other].keys()
            if other != direction and count >= MANY_TEXTS and len(shared) >= COPIED * len(own):
                problems.add(
                    f"directions {other} and {direction} of sweep {sweep.name!r} have the same samples at "
                    f"{coefficient:g}, so one would count as two. Record each with its own samples, or if decoding was "
                    "greedy, say so with `sampling: {temperature: 0}`",
                    "copied direction",
                )


def _mark(row: Row, columns: Sequence[str]) -> tuple[str, bool]:
    """A sample's text, or else its values, and whether that is too long to come up twice by chance."""
    if isinstance(text := row.get("completion"), str):
        return text, len(text) >= SENTENCE
    values = [str(row.get(column)) for column in columns]
    return " ".join(values), any(sum(map(str.isdigit, value)) >= LONG_NUMBER for value in values)
