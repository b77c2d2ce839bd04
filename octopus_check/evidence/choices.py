"""Chooses a selection's coefficient on prompts that the check is not judged on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from octopus_check.checks.base import Selection
from octopus_check.checks.guard import can_show_damage, damage_side, guarded_doses, needs_guard
from octopus_check.evidence.arms import unbroken_arm
from octopus_check.evidence.flagged import remains_of
from octopus_check.stats.arms import Arm, Array, Truth
from octopus_check.stats.gaps import filled

if TYPE_CHECKING:
    from octopus_check.evidence.view import View


@dataclass(frozen=True)
class Choice:
    doses: tuple[float, ...]  # for each direction
    broken: Truth  # for each direction, whether all its candidates are. The guard then discounts it
    passed_over: tuple[float, ...]  # the candidates that are broken for some direction
    is_certain: bool  # False if a lock lacks the tallies of unbroken samples, and they could change it


@dataclass(frozen=True)
class _Candidate:
    ends: Sequence[Arm]  # its unbroken samples, at the least and at the most that they can be
    present: Truth  # for each cell
    broken: Truth  # for each direction


def choice_for(view: "View", selection: Selection) -> Choice:
    """The coefficient that does best on its unbroken samples, of those that are not mostly broken.

    Of equals it is the weakest.
    """
    assert selection.choose is not None
    doses, metric = sorted(view.pick(selection).coefficients, key=abs), view.bound.check.choice_metric(selection)
    sign = -1 if selection.choose.best == "lowest" else 1
    candidates = [_candidate(view, selection.candidates.only(at), metric, sign) for at in doses]
    least, most = _scores(candidates, sign)  # [candidates, directions]
    best, broken = least.argmax(0), np.isinf(most)
    is_best = np.arange(len(doses))[:, None] == best
    is_certain = bool((is_best | (most < least.max(0)) | ((most == least) & (most == least.max(0)))).all())
    # Where a lock only bounds some cells, it does not bound what is fitted to the gaps of others.
    is_certain &= bool((least == most).all()) or all(each.present[:, ~each.broken].all() for each in candidates)
    passed_over = tuple(sorted(at for at, row in zip(doses, broken, strict=True) if row.any()))
    return Choice(tuple(doses[index] for index in best), np.asarray(broken.all(0)), passed_over, is_certain)


def _candidate(view: "View", candidate: Selection, metric: str, sign: int) -> _Candidate:
    check, whole = view.bound.check, view.any_arm(candidate, metric)
    side, present = damage_side(view.registry, metric, float(whole.estimate)), whole.seen
    seeks_damage = side == sign and can_show_damage(check, view, candidate)
    if seeks_damage or not guarded_doses(check, view, candidate):
        return _Candidate([whole] * 2, present, np.zeros(whole.directions, bool))
    ends, broken = [whole] * 2, view.broken_directions(candidate)
    if needs_guard(check, view, candidate, metric) and not broken.all():
        remains = remains_of(view.store, view.need(candidate, metric), check.coherence)
        for end, tallies in enumerate(remains.extremes or [remains.tallies] * 2):
            ends[end], present = unbroken_arm(whole, tallies, view.units.read(candidate), view.doses(candidate))
    return _Candidate(ends, present, broken | ~np.asarray(present.any(0)))


def _scores(candidates: Sequence[_Candidate], sign: int) -> tuple[Array, Array]:
    """The least and the most that each may score, where higher is better.

    All are scored on the same prompts, or one would gain by breaking on those where all do badly.
    """
    prompts = sorted({prompt for each in candidates for prompt in each.ends[0].prompts})
    shape = len(candidates[0].broken), len(prompts), len(candidates)
    means, present = np.zeros((2, *shape)), np.zeros(shape, bool)
    for index, each in enumerate(candidates):
        rows = np.searchsorted(prompts, each.ends[0].prompts)
        present[:, rows, index] = (each.present & ~each.broken).T
        for end, arm in enumerate(each.ends):
            means[end][:, rows, index] = sign * arm.mean.T
    scores = np.full((2, shape[2], shape[0]), -np.inf)
    for end, direction in np.ndindex(2, shape[0]):
        if (own := present[direction]).any():
            cells = np.ix_(own.any(1), own.any(0))
            scores[end, own.any(0), direction] = filled(means[end, direction][cells], own[cells]).mean(0)
    return scores.min(0), scores.max(0)
