"""Refuses a recording whose units or directions are not as many as they seem."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from octopus_check.evidence.origin import MANY_TEXTS, is_random_enough
from octopus_check.evidence.placing import Cells, recorded_prompt
from octopus_check.evidence.problems import Problems
from octopus_check.evidence.tables import FORMAT_COLUMN
from octopus_check.studies.resolved_sweeps import Sweep
from octopus_check.studies.spellings import unit_id

SENTENCE = 50  # characters
DERIVED_PROMPTS = {"template": "the fillings of a template", "rewording": "rewordings"}  # by their column in an export


def verify_independent(sweep: Sweep, name: str, cells: Cells, columns: Sequence[str], problems: Problems) -> None:
    spec = sweep.spec
    if spec.id and "prompt" in columns and "prompt" not in spec.ignored_columns:
        _verify_own_prompts(sweep, name, cells, problems)
    if FORMAT_COLUMN not in columns or spec.prompts or spec.id:
        return
    # Only its prompt set says which of an export's prompts are one unit, or that a verdict is about a template.
    for column, what in DERIVED_PROMPTS.items():
        if column in columns and column not in spec.ignored_columns:
            problems.add(
                f"{name} has {what}, which would count as independent prompts. Give the sweep the `prompts` "
                f"that it was exported with, or write `ignore: {{{column}: REASON}}`"
            )


def _verify_own_prompts(sweep: Sweep, name: str, cells: Cells, problems: Problems) -> None:
    units, prompts = set(), set()
    written = {(point.prompt, str(row.get("prompt"))): row for point, rows in cells.items() for row in rows}
    for (unit, _), row in written.items():
        with suppress(ValueError):  # where units are not prompts, a row need not have one
            prompts.add(unit_id(recorded_prompt(row.get("prompt"))))
            units.add(unit)
    if len(prompts) < len(units):
        problems.add(
            f"`id` makes {len(units):,} independent units of {name}, but they share {len(prompts):,} prompt(s). Leave "
            "`id` out to judge by prompt. If the claim is about these prompts only, write `ignore: {prompt: REASON}`"
        )


def verify_own_directions(sweep: Sweep, cells: Cells, description: Mapping[str, Any], problems: Problems) -> None:
    """Two directions do not sample the same sentences on every prompt, unless decoding is all but greedy."""
    if not sweep.directions or not is_random_enough({"temperature": 1, **description}):
        return
    texts: dict[tuple[float, int], set[tuple[str, str]]] = {}
    for point, rows in cells.items():
        if sweep.edits_at(point.coefficient):
            own = texts.setdefault(point[:2], set())
            own.update((point.prompt, row["completion"]) for row in rows if isinstance(row.get("completion"), str))
    first: dict[object, int] = {}
    for (coefficient, direction), own in texts.items():
        other = first.setdefault((coefficient, frozenset(own)), direction)
        if other != direction and _are_telling([text for _, text in own]):
            problems.add(
                f"directions {other} and {direction} of sweep {sweep.name!r} have the same texts at {coefficient:g}, "
                "so one would count as two. Record each with its own samples, or if decoding was greedy, say so with "
                "`sampling: {temperature: 0}`",
                "copied direction",
            )


def _are_telling(texts: Sequence[str]) -> bool:
    """Short answers repeat by chance, and so do stock phrases, which several prompts get."""
    return sum(count == 1 and len(text) >= SENTENCE for text, count in Counter(texts).items()) >= MANY_TEXTS
