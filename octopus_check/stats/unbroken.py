"""Statements about the unbroken samples alone, and the tallies that those samples leave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octopus_check.stats.arms import Tally, Truth
from octopus_check.stats.estimates import Cap
from octopus_check.stats.statements import Basis, Statement, grounds_of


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
        return grounds_of(self.basis(alpha))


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
