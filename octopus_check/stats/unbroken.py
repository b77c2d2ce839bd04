"""Statements about the unbroken samples alone, and the arms that those samples leave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from octopus_check.stats.arms import Arm, Array, Tally, Truth
from octopus_check.stats.estimates import Cap
from octopus_check.stats.logic import Basis, Statement


@dataclass
class OnBoth(Statement):
    """It is shown on all the samples, and also on the unbroken ones. Like `All`, that needs no correction."""

    whole: Statement
    unbroken: Statement

    def shown(self, alpha: float) -> Truth:
        whole = self.whole.shown(alpha)
        return whole & self.unbroken.shown(alpha) if whole.any() else whole

    def __invert__(self) -> Statement:
        return OnBoth(~self.whole, ~self.unbroken)

    def slack(self) -> float:
        return self.whole.slack()

    def caps(self) -> list[Cap]:
        return self.whole.caps()

    def basis(self, alpha: float) -> Basis:
        is_withheld = self.whole.shown(alpha) and not self.unbroken.shown(alpha)
        return (self.unbroken if is_withheld else self.whole).basis(alpha)

    def grounds(self, alpha: float) -> list[str]:
        return list(dict.fromkeys(line for part, own in self.basis(alpha) for line in part.grounds(own)))


@dataclass
class Undecidable(Statement):
    """Neither it nor its opposite is ever shown."""

    cause: str

    def shown(self, alpha: float) -> Truth:
        return np.asarray(False)

    def __invert__(self) -> Statement:
        return self

    def slack(self) -> float:
        return 0.0

    def grounds(self, alpha: float) -> list[str]:
        return [self.cause]


@dataclass
class Stacked(Statement):
    """A statement for each feature, along one axis. Each has lost its own prompts, so they cannot share arrays."""

    parts: Sequence[Statement]

    def shown(self, alpha: float) -> Truth:
        return np.array([part.shown(alpha) for part in self.parts])

    def __invert__(self) -> Statement:
        return Stacked([~part for part in self.parts])


def weighed_as(whole: Tally, unbroken: Tally) -> Tally:
    """A cell keeps its weight, or breaking the text of some prompts would move a pooled mean to that of the others."""
    return Tally(whole.n, unbroken.independent, unbroken.mean, unbroken.variance)


def at_most(whole: Tally, broken: int, side: int, bounds: tuple[float, float]) -> Tally:
    """As far towards `side` as the other samples can be, where it is known only how many are broken."""
    left = whole.n - broken
    if whole.k is not None:
        mean, variance = (min(whole.k, left) if side > 0 else max(whole.k - broken, 0)) / left, 0.0
    else:  # Samuelson's inequality, for the mean of several values
        squares = whole.variance * (whole.n - 1)
        mean = min(max(whole.mean + side * math.sqrt(squares * broken / (whole.n * left)), bounds[0]), bounds[1])
        variance = squares / max(left - 1, 1)
    return Tally(whole.n, max(whole.independent - broken, 1), mean, variance)


def with_gaps_closed(arm: Arm, present: Truth) -> Arm:
    """Without the prompts that have no cell `present`. Any other gap is its prompt's mean plus its direction's lead.

    Leaving out every prompt on which one of many directions broke would leave hardly any.
    """
    is_left = present.any(1)
    arm, present = arm.without(frozenset(np.array(arm.prompts)[~is_left].tolist())), present[is_left]
    if present.all():
        return arm
    share = np.maximum(present.mean(0), 1 / len(present))

    def by_prompt(cells: Array) -> Array:
        return np.asarray(cells.mean(1, where=present, keepdims=True))

    lead = np.where(present, arm.mean - by_prompt(arm.mean), 0).mean(0) / share
    seen = arm.mean[present]
    values = arm.values
    if values is not None:  # ranks need values that occur, so a cell borrows those of its prompt's next direction
        ahead = (np.arange(arm.directions)[:, None] + np.arange(arm.directions)) % arm.directions
        donors = (np.arange(arm.directions) + present[:, ahead].argmax(-1)) % arm.directions
        values = np.take_along_axis(values, donors[..., None], 1)
    return replace(
        arm,
        mean=np.where(present, arm.mean, np.clip(by_prompt(arm.mean) + lead, seen.min(), seen.max())),
        variance=np.where(present, arm.variance, by_prompt(arm.variance)),
        independent=np.where(present, arm.independent, by_prompt(arm.independent)) * share,  # no more than were seen
        values=values,
    )
