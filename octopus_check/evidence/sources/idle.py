"""Refuses values that their steering never touched, since any claim of no effect would hold on them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.positions import is_named
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import why_rounded_away
from octopus_check.core.data.samples import Point
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.lock.tallies import LockedCells
from octopus_check.evidence.sources.base import WhyIdle
from octopus_check.modes.base import are_uniform

UNCHANGED = 1e-6  # a norm ratio or a cosine this near to 1 is 1, in float32
FIRST_TRY = 8  # cells. Steering mostly shows in the first few, and then the others need no pass
NOTHING_NEW = "up to the replaced tokens, the prompts are the same as their sources or the texts of their mean"
FIRST_POSITION = "The first position is left alone, so a word that stands there needs `bos: true` before it"
GroupT = TypeVar("GroupT")


def require_effect(sweep: Sweep, points: Iterable[Point], why_idle: WhyIdle) -> None:
    """At each coefficient, the steering must have acted in some of these cells."""
    by_dose = _steered(sweep, points, lambda point: point.coefficient)
    for coefficient, cause in zip(by_dose, why_idle(list(by_dose.values())), strict=True):
        if cause:
            raise ClaimError(f"steering did not take effect in sweep {sweep.name!r} at {coefficient:g}: {cause}")


def idle_directions(sweep: Sweep, points: Iterable[Point], why_idle: WhyIdle) -> list[int]:
    """Those that did nothing at some coefficient, as a feature that is switched off does if it never fires."""
    by_direction = _steered(sweep, points, lambda point: (point.direction, point.coefficient))
    causes = zip(by_direction, why_idle(list(by_direction.values())), strict=True)
    return sorted({direction for (direction, _), cause in causes if cause})


def _steered(sweep: Sweep, points: Iterable[Point], key: Callable[[Point], GroupT]) -> dict[GroupT, list[Point]]:
    groups: dict[GroupT, list[Point]] = {}
    for point in points:
        if sweep.edits_at(point.coefficient):
            groups.setdefault(key(point), []).append(point)
    return groups


def why_lost(passages: Sequence[Passage], runtime: Runtime) -> str | None:
    """For edits that follow the activations. float32 loses only what `UNCHANGED` refuses.

    The median of the tokens that they act on decides. In a sum, one attention sink would hide all the others.
    """
    own = [each for each in passages if each.model.dtype != "float32" and not are_uniform(each.edits)]
    intended, lost = np.concatenate([np.zeros((0, 2)), *runtime.backend.readings.rounding(own)]).T
    if not (acted := intended > 0).any():
        return None
    return why_rounded_away(1, float(np.median(lost[acted] / intended[acted])), own[0].model.dtype)


def never_steered(sweep: Sweep, points: Iterable[Point], cells_of: Callable[[str], LockedCells]) -> bool:
    """Whether a lock's own geometry shows a coefficient at which these cells were generated as if unsteered."""
    steered = [point for point in points if point.coefficient]
    if sweep.spec.recorded or not (steered and sweep.generates and _may_do_nothing(sweep)):
        return False
    geometry = [cells_of(name).tallies for name in ("norm_ratio", "cosine")]
    moved: dict[float, bool] = {}
    for point in steered:
        tallies = [each.get(point) for each in geometry]
        still = all(tally and abs(tally.mean - 1) <= UNCHANGED for tally in tallies)
        moved[point.coefficient] = moved.get(point.coefficient, False) or not still
    return not all(moved.values())


def _may_do_nothing(sweep: Sweep) -> bool:
    """Geometry cannot tell a tiny dose from none, or see a clamp early in the prompt, so those are not doubted."""
    interventions = [each.spec for each in sweep.interventions]
    modes, places = (
        [each.how for each in interventions],
        [where for each in interventions for where in each.all_positions],
    )
    if any(mode.acts_at_zero or mode.depends_on_prompt or mode.replaces for mode in modes) or any(
        map(is_named, places)
    ):
        return False
    directions = sum(len(each.features) if each.features else 1 for each in interventions)
    follows = any(each.how.has_direction and not each.how.adds for each in interventions)
    return directions > 1 or follows or any(each.positions == "completion" for each in interventions)


def moved(doubtful: Sequence[tuple[Passage, Sequence[int]]], runtime: Runtime) -> list[bool]:
    """Whether the edits of each passage change the activations at one of the positions beside it."""
    passages = [replace(passage, start=where[0]) for passage, where in doubtful]
    found = zip(runtime.backend.readings.geometry(passages), doubtful, strict=True)
    return [bool(np.abs(own[np.subtract(where, where[0])] - 1).max() > UNCHANGED) for own, (_, where) in found]


def idle_clamp(features: Sequence[int], result: str) -> str:
    return (
        f"clamping feature(s) {', '.join(map(str, features))} changed no position that {result} depends on. "
        f"To switch features off, use prompts on which they are active. {FIRST_POSITION}"
    )
