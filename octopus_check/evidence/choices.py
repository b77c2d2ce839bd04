"""Chooses a selection's coefficient on prompts that the check is not judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from octopus_check.stats.arms import Arm, Array, Truth
from octopus_check.stats.gaps import filled


@dataclass(frozen=True)
class Choice:
    doses: tuple[float, ...]  # for each direction
    broken: Truth  # for each direction, whether all its candidates are. The guard then discounts it
    passed_over: tuple[float, ...]  # the candidates that are broken for some direction
    is_certain: bool  # False if a lock lacks the tallies of unbroken samples, and they could change it


@dataclass(frozen=True)
class Candidate:
    ends: Sequence[Arm]  # its unbroken samples, at the least and at the most that they can be
    present: Truth  # for each cell
    broken: Truth  # for each direction


def best_of(by_dose: Mapping[float, Candidate], sign: int) -> Choice:
    """The coefficient that does best on its unbroken samples, of those that are not mostly broken.

    Of equals it is the first.
    """
    doses, candidates = list(by_dose), list(by_dose.values())
    least, most = _scores(candidates, sign)  # [candidates, directions]
    best, broken = least.argmax(0), np.isinf(most)
    is_best = np.arange(len(doses))[:, None] == best
    is_certain = bool((is_best | (most < least.max(0)) | ((most == least) & (most == least.max(0)))).all())
    # Where a lock only bounds some cells, it does not bound what is fitted to the gaps of others.
    is_certain &= bool((least == most).all()) or all(each.present[:, ~each.broken].all() for each in candidates)
    passed_over = tuple(sorted(at for at, row in zip(doses, broken, strict=True) if row.any()))
    return Choice(tuple(doses[index] for index in best), np.asarray(broken.all(0)), passed_over, is_certain)


def _scores(candidates: Sequence[Candidate], sign: int) -> tuple[Array, Array]:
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
