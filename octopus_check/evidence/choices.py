"""Chooses a selection's coefficient on prompts that the check is not judged on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from octopus_check.checks.base import Check, Scope, Selection
from octopus_check.checks.guard import are_broken, guarded_doses
from octopus_check.stats.arms import Arm, Truth


@dataclass(frozen=True)
class Choice:
    doses: tuple[float, ...]  # for each direction
    broken: Truth  # for each direction, whether all its candidates are. The guard then discounts it
    passed_over: tuple[float, ...]  # the candidates that are broken for some direction


def choice_for(selection: Selection, check: Check, scope: Scope, arm: Callable[[Selection, str], Arm]) -> Choice:
    """The best coefficient that is not broken. Of equals it is the weakest."""
    assert selection.choose is not None
    doses = sorted(scope.pick(selection).coefficients, key=abs)
    candidates = [selection.candidates.only(at) for at in doses]
    sign = -1 if selection.choose.best == "lowest" else 1
    scores = np.array([sign * arm(each, check.choice_metric(selection)).by_direction for each in candidates])
    broken = np.zeros(scores.shape, bool)
    for row, candidate in zip(broken, candidates, strict=True):
        if guarded_doses(check, scope, candidate):
            row[:] = are_broken(arm(candidate, check.coherence))
    best = np.where(broken, -np.inf, scores).argmax(0)
    passed_over = tuple(sorted(at for at, row in zip(doses, broken, strict=True) if row.any()))
    return Choice(tuple(doses[index] for index in best), np.asarray(broken.all(0)), passed_over)
