"""The quantities that checks bound: the level of one arm, and the gap between two.

`side` is +1 for an upper limit and -1 for a lower. docs/statistics.md has the rules.
"""

from dataclasses import dataclass, replace

import numpy as np

from octopus_check.stats import bounded, differences, pooled, tails
from octopus_check.stats.arms import Arm, Array, Truth, on_common_prompts
from octopus_check.stats.intervals import recovered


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
    def has_one_direction(self) -> bool:
        """Which says nothing of how random directions differ."""
        return self.arm.random and self.arm.directions == 1 and not self.pooled

    @property
    def is_about_own_prompts(self) -> bool:
        return self.pooled or len(self.arm.prompts) == 1

    @property
    def has_error_bar(self) -> Truth:
        is_known = self.arm.is_exact and self.is_about_own_prompts and (self.pooled or not self.arm.random)
        return np.asarray(is_known | self.arm.varies)

    def at_worst(self, side: int) -> "Level":
        """What a broken feature would have given is unknown, so a limit allows for the worst (Manski's bounds)."""
        return self if self.arm.broken is None else replace(self, arm=self.arm.at_worst(side))

    def limit(self, alpha: float, side: int) -> Array:
        level = self.at_worst(side)
        limit = level.estimate + side * np.where(level.has_error_bar, level.reach(alpha, side), np.inf)
        return np.asarray(np.clip(limit, *self.arm.range))

    def interval_end(self, alpha: float, side: int) -> Array:
        if self.is_rate and self.pooled:
            level = self.at_worst(side)
            return np.clip(level.estimate + side * pooled.wilson_reach(level.arm, alpha, side), 0, 1)
        return super().interval_end(alpha, side)

    def reach(self, alpha: float, side: int) -> Array:
        """How far the limit lies from the estimate."""
        if self.has_one_direction:
            return np.asarray(np.inf)
        if self.pooled:
            return pooled.reach(self.arm, alpha, side)
        reach = bounded.reach(self.arm, alpha, side)
        return reach if self.arm.is_bounded else np.maximum(reach, tails.reach(self.arm, alpha, side))


@dataclass
class Gap(Quantity):
    """`first - times * second`."""

    first: Level
    second: Level
    times: float = 1.0
    disjoint: bool = False  # add the paper's rule: the two-sided intervals of two rates must not overlap
    label: str = ""
    two_metrics: bool = False  # whether each level has its own metric, so that they may be of the same samples

    def __post_init__(self) -> None:
        first, second = on_common_prompts(self.first.arm, self.second.arm)
        if not self.two_metrics and not first.is_rate and first.nature != "sampled":
            carriers = np.maximum(first.carriers, second.carriers)
            first, second = (replace(arm, carried_elsewhere=carriers) for arm in (first, second))
        self.first, self.second = replace(self.first, arm=first), replace(self.second, arm=second)

    @property
    def is_rate(self) -> bool:
        return self.first.is_rate

    @property
    def estimate(self) -> Array:
        return self.first.estimate - self.times * self.second.estimate

    def limit(self, alpha: float, side: int) -> Array:
        first, second = self.first.at_worst(side), self.second.at_worst(-side)
        # One arm can show how a metric varies in another, but not how a different metric does.
        has_error_bar = (np.logical_and if self.two_metrics else np.logical_or)(
            first.has_error_bar, second.has_error_bar
        )
        reach = np.where(has_error_bar, self._reach(first, second, alpha, side), np.inf)
        if self.disjoint and self.is_rate:
            one, other = pooled.wilson_reach(first.arm, alpha, side), pooled.wilson_reach(second.arm, alpha, -side)
            reach = np.maximum(reach, one + self.times * other)
        limit = first.estimate - self.times * second.estimate + side * reach
        return np.asarray(np.clip(limit, -self.times, 1) if self.is_rate else limit)

    def _reach(self, first: Level, second: Level, alpha: float, side: int) -> Array:
        if first.has_one_direction or second.has_one_direction:
            return np.asarray(np.inf)
        if self.two_metrics and first.is_about_own_prompts:  # Bonferroni, as tallies do not show how they go together
            return first.reach(alpha / 2, side) + self.times * second.reach(alpha / 2, -side)
        if first.pooled:
            return recovered(first.reach(alpha, side), self.times * second.reach(alpha, -side))
        if differences.apply_to(first.arm, second.arm):
            return differences.reach(first.arm, second.arm, self.times, alpha, side)
        reach = bounded.gap_reach(first.arm, second.arm, self.times, alpha, side)
        if first.arm.is_bounded and second.arm.is_bounded:
            return reach
        return np.maximum(reach, tails.gap_reach(first.arm, second.arm, self.times, alpha, side))
