"""The quantities that checks bound: the level of one arm, and the gap between two.

`side` is +1 for an upper limit and -1 for a lower. docs/statistics.md has the rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from octopus_check.core.errors import ClaimError
from octopus_check.stats import intervals
from octopus_check.stats.arms import Arm, Array, Truth
from octopus_check.stats.contrasts import Contrast
from octopus_check.stats.gaps import on_common_cells
from octopus_check.stats.intervals import recovered


class Cap(NamedTuple):
    """No limit on a mean can allow for values of any size, so each is about the values capped at some level."""

    label: str
    side: int
    levels: Sequence[float]  # one, or one for each feature


class Quantity:
    label: str

    @property
    def is_rate(self) -> bool:
        raise NotImplementedError

    @property
    def estimate(self) -> Array:
        raise NotImplementedError

    def limit(self, alpha: float, side: int) -> Array:
        """The truth lies beyond it with probability at most `alpha`."""
        raise NotImplementedError

    def interval_end(self, alpha: float, side: int) -> Array:
        """An end of the two-sided interval that reports show."""
        return self.limit(alpha / 2, side)

    def toward(self, side: int) -> Self | None:
        """With the arms that stand in for its own in a limit on that side, or None if one of them can give none."""
        return self

    def caps(self, side: int) -> list[Cap]:
        """Those of its limit on that side."""
        return []


@dataclass
class Level(Quantity):
    """The mean over all the prompts and directions that the arm's stand for, or with `pooled` over its own."""

    arm: Arm
    pooled: bool = False
    label: str = ""

    @property
    def is_rate(self) -> bool:
        return self.arm.is_rate

    @property
    def estimate(self) -> Array:
        return self.arm.pooled if self.pooled else self.arm.estimate

    @property
    def has_one_unit(self) -> bool:
        """One prompt, or one random direction, says nothing of how others differ from it."""
        return not self.pooled and (len(self.arm.prompts) == 1 or (self.arm.random and self.arm.directions == 1))

    @property
    def has_error_bar(self) -> Truth:
        return np.asarray((self.arm.is_exact and self.pooled) | self.arm.varies)

    def toward(self, side: int) -> Self | None:
        arm = self.arm.toward(side)
        if arm is None:
            return None
        return self if arm is self.arm else replace(self, arm=arm)

    def caps(self, side: int) -> list[Cap]:
        level = None if self.arm.is_exact and self.pooled else self.arm.cap(side)
        return [] if level is None else [Cap(self.label, side, level.ravel().tolist())]

    def at_worst(self, side: int) -> "Level":
        """What a broken feature would have given is unknown, so a limit allows for the worst (Manski's bounds)."""
        return self if self.arm.broken is None else replace(self, arm=self.arm.at_worst(side))

    def limit(self, alpha: float, side: int) -> Array:
        level = self.at_worst(side)
        limit = level.estimate + side * np.where(level.has_error_bar, level.error_margin(alpha, side), np.inf)
        return np.asarray(np.clip(limit, *self.arm.range))

    def interval_end(self, alpha: float, side: int) -> Array:
        if self.is_rate and self.pooled:
            level = self.at_worst(side)
            return np.clip(level.estimate + side * intervals.wilson_error_margin(level.arm, alpha, side), 0, 1)
        return super().interval_end(alpha, side)

    def error_margin(self, alpha: float, side: int) -> Array:
        """How far the limit lies from the estimate."""
        if self.has_one_unit:
            return np.asarray(np.inf)
        if self.pooled:
            return intervals.pooled_margin(self.arm, alpha, side)
        margin = intervals.bounded_margin(self.arm, alpha, side)
        return margin if self.arm.is_bounded else np.maximum(margin, intervals.tail_margin(self.arm, alpha, side))


@dataclass
class Gap(Quantity):
    """`first - times * second`."""

    first: Level
    second: Level
    times: float = 1.0
    disjoint: bool = False  # add the paper's rule: the two-sided intervals of two rates must not overlap
    label: str = ""  # by default, it is made of the levels' labels
    two_metrics: bool = False  # whether each level has its own metric, so that they may be of the same samples

    def __post_init__(self) -> None:
        first, second = on_common_cells(self.first.arm, self.second.arm)
        if not (first.mean.size and second.mean.size):
            labels = f"{self.first.label} and {self.second.label}"
            raise ClaimError(f"{labels} never both have a value, so nothing can be paired")
        if not self.two_metrics and not first.is_rate and first.nature != "sampled":
            carriers = np.maximum(first.carriers, second.carriers)
            first, second = (replace(arm, carried_elsewhere=carriers) for arm in (first, second))
        self.first, self.second = replace(self.first, arm=first), replace(self.second, arm=second)
        if not self.label and self.contrast:
            self.label = self.contrast.named("the difference in", self.times)

    @property
    def contrast(self) -> Contrast | None:
        return Contrast.of(self.first.label, self.second.label) if self.first.label and self.second.label else None

    @property
    def is_rate(self) -> bool:
        return self.first.is_rate

    @property
    def estimate(self) -> Array:
        return self.first.estimate - self.times * self.second.estimate

    def toward(self, side: int) -> Self | None:
        first, second = self.first.toward(side), self.second.toward(-side)
        if first is self.first and second is self.second:
            return self
        return replace(self, first=first, second=second) if first and second else None

    def caps(self, side: int) -> list[Cap]:
        first, second = self.first, self.second
        if not first.pooled:
            if intervals.paired_margin_applies(first.arm, second.arm):
                bound = intervals.difference_bound(first.arm, second.arm, self.times, side)
                return [Cap(self.label, side, bound.ravel().tolist())]
            one, other = intervals.allowing_for_each_other(first.arm, second.arm)
            first, second = replace(first, arm=one), replace(second, arm=other)
        return first.caps(side) + second.caps(-side)

    def limit(self, alpha: float, side: int) -> Array:
        first, second = self.first.at_worst(side), self.second.at_worst(-side)
        # One arm can show how a metric varies in another, but not how a different metric does.
        has_error_bar = (np.logical_and if self.two_metrics else np.logical_or)(
            first.has_error_bar, second.has_error_bar
        )
        margin = np.where(has_error_bar, self._error_margin(first, second, alpha, side), np.inf)
        if first.pooled:
            margin = margin + intervals.coarse_gap_margin(first.arm, second.arm, self.times, alpha)
        if self.disjoint and self.is_rate:
            one, other = (
                intervals.wilson_error_margin(first.arm, alpha, side),
                intervals.wilson_error_margin(second.arm, alpha, -side),
            )
            margin = np.maximum(margin, one + self.times * other)
        limit = first.estimate - self.times * second.estimate + side * margin
        return np.asarray(np.clip(limit, -self.times, 1) if self.is_rate else limit)

    def _error_margin(self, first: Level, second: Level, alpha: float, side: int) -> Array:
        if first.has_one_unit or second.has_one_unit:
            return np.asarray(np.inf)
        if self.two_metrics and first.pooled:  # Bonferroni, as tallies do not show how they go together
            return first.error_margin(alpha / 2, side) + self.times * second.error_margin(alpha / 2, -side)
        if first.pooled:
            return recovered(first.error_margin(alpha, side), self.times * second.error_margin(alpha, -side))
        if intervals.paired_margin_applies(first.arm, second.arm):
            return intervals.paired_margin(first.arm, second.arm, self.times, alpha, side)
        margin = intervals.bounded_gap_margin(first.arm, second.arm, self.times, alpha, side)
        if first.arm.is_bounded and second.arm.is_bounded:
            return margin
        return np.maximum(margin, intervals.tail_gap_margin(first.arm, second.arm, self.times, alpha, side))
