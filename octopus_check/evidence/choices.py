"""Chooses a selection's coefficient on prompts that the check is not judged on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from octopus_check.checks.base import Selection
from octopus_check.checks.guard import can_show_damage, damage_side, guarded_doses, needs_guard
from octopus_check.evidence.arms import unbroken_arm
from octopus_check.evidence.flagged import remains_of
from octopus_check.stats.arms import Array, Truth
from octopus_check.stats.unbroken import with_gaps_closed

if TYPE_CHECKING:
    from octopus_check.evidence.view import View


@dataclass(frozen=True)
class Choice:
    doses: tuple[float, ...]  # for each direction
    broken: Truth  # for each direction, whether all its candidates are. The guard then discounts it
    passed_over: tuple[float, ...]  # the candidates that are broken for some direction
    is_certain: bool  # False if a lock lacks the tallies of unbroken samples, and they could change it


def choice_for(view: "View", selection: Selection) -> Choice:
    """The coefficient that does best on its unbroken samples, of those that are not mostly broken.

    Of equals it is the weakest.
    """
    assert selection.choose is not None
    doses, metric = sorted(view.pick(selection).coefficients, key=abs), view.bound.check.choice_metric(selection)
    sign = -1 if selection.choose.best == "lowest" else 1
    scores = np.array([_scores(view, selection.candidates.only(at), metric, sign) for at in doses])
    least, most = scores.min(1), scores.max(1)  # [candidates, directions]
    best, broken = least.argmax(0), np.isinf(most)
    is_best = np.arange(len(doses))[:, None] == best
    is_certain = bool((is_best | (most < least.max(0)) | ((most == least) & (most == least.max(0)))).all())
    passed_over = tuple(sorted(at for at, row in zip(doses, broken, strict=True) if row.any()))
    return Choice(tuple(doses[index] for index in best), np.asarray(broken.all(0)), passed_over, is_certain)


def _scores(view: "View", candidate: Selection, metric: str, sign: int) -> Array:
    """The least and the most that each direction may score, where higher is better."""
    check, whole = view.bound.check, view.any_arm(candidate, metric)
    side = damage_side(view.registry, metric, float(whole.estimate))
    seeks_damage = side == sign and can_show_damage(check, view, candidate)
    if seeks_damage or not guarded_doses(check, view, candidate):
        return np.array([sign * whole.by_direction] * 2)
    scores, broken = [sign * whole.by_direction] * 2, view.broken_directions(candidate)
    if needs_guard(check, view, candidate, metric) and not broken.all():
        remains = remains_of(view.store, view.need(candidate, metric), check.coherence)
        for end, tallies in enumerate(remains.extremes or [remains.tallies] * 2):
            arm, present = unbroken_arm(whole, tallies, view.units.read(candidate), view.doses(candidate))
            broken = broken | ~present.any(0)
            scores[end] = sign * with_gaps_closed(arm, present).by_direction if present.any() else scores[end]
    return np.where(broken, -np.inf, scores)
