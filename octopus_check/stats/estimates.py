"""The quantities that checks bound: the level of one arm, and the gap between two.

`side` is +1 for an upper limit and -1 for a lower. docs/statistics.md has the rules.
"""

from dataclasses import dataclass

import numpy as np

from octopus_check.stats import bounded, pooled, tails
from octopus_check.stats.arms import Arm, Array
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

    def limit(self, alpha: float, side: int) -> Array:
        limit = self.estimate + side * np.where(self.arm.varies, self.reach(alpha, side), np.inf)
        return np.asarray(np.clip(limit, 0, 1) if self.is_rate else limit)

    def interval_end(self, alpha: float, side: int) -> Array:
        if self.is_rate and self.pooled:
            return np.clip(self.estimate + side * pooled.wilson_reach(self.arm, alpha, side), 0, 1)
        return super().interval_end(alpha, side)

    def reach(self, alpha: float, side: int) -> Array:
        """How far the limit lies from the estimate."""
        if self.has_one_direction:
            return np.asarray(np.inf)
        if self.pooled:
            return pooled.reach(self.arm, alpha, side)
        reach = bounded.reach(self.arm, alpha, side)
        return reach if self.is_rate else np.maximum(reach, tails.reach(self.arm, alpha, side))


@dataclass
class Gap(Quantity):
    """`first - times * second`."""

    first: Level
    second: Level
    times: float = 1.0
    disjoint: bool = False  # add the paper's rule: the two-sided intervals of two rates must not overlap
    label: str = ""

    @property
    def is_rate(self) -> bool:
        return self.first.is_rate

    @property
    def estimate(self) -> Array:
        return self.first.estimate - self.times * self.second.estimate

    def limit(self, alpha: float, side: int) -> Array:
        first, second = self.first, self.second
        reach = np.where(first.arm.varies | second.arm.varies, self._reach(alpha, side), np.inf)
        if self.disjoint and self.is_rate:
            one, other = pooled.wilson_reach(first.arm, alpha, side), pooled.wilson_reach(second.arm, alpha, -side)
            reach = np.maximum(reach, one + self.times * other)
        limit = self.estimate + side * reach
        return np.asarray(np.clip(limit, -self.times, 1) if self.is_rate else limit)

    def _reach(self, alpha: float, side: int) -> Array:
        first, second = self.first, self.second
        if first.has_one_direction or second.has_one_direction:
            return np.asarray(np.inf)
        if first.pooled:
            return recovered(first.reach(alpha, side), self.times * second.reach(alpha, -side))
        reach = bounded.gap_reach(first.arm, second.arm, self.times, alpha, side)
        if self.is_rate:
            return reach
        return np.maximum(reach, tails.gap_reach(first.arm, second.arm, self.times, alpha, side))
