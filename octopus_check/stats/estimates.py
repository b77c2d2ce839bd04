"""The quantities that checks bound: the level of one arm, and the gap between two.

Each limit is the widest of a few published ones, since each alone fails somewhere. docs/statistics.md has the rules.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special

from octopus_check.stats.arms import Arm, Array, total
from octopus_check.stats.clustering import Reach, least_reach
from octopus_check.stats.intervals import TINY, Spread, clopper_pearson, log_normal, members_of, recovered, wilson

STAND_IN_FOR_ZERO = 0.05  # of the mean, where a logarithm is taken
TAIL_SHARE = 0.5  # of alpha: a mean of skewed samples has a longer tail than the log-normal fitted to it
ROUNDING = 1e-12


class Quantity(Protocol):
    label: str

    @property
    def is_rate(self) -> bool: ...

    @property
    def estimate(self) -> Array: ...

    def limit(self, alpha: float, side: int) -> Array: ...


def _between(arm: Arm, scale: float = 1.0, *, prompts: bool = True) -> list[Spread]:
    parts = []
    if prompts and len(arm.prompts) > 1:
        parts.append(Spread.of_stratified_mean(arm.by_prompt * scale, arm.strata))
    if arm.directions > 1:
        parts.append(Spread.of_mean(arm.by_direction * scale))
    return parts


def _within(arm: Arm, pooled: bool) -> Spread:
    """The sampling variance of a number's mean."""
    if pooled:
        squares = total((arm.n - 1) * arm.variance + arm.n * (arm.mean - arm.pooled[..., None, None]) ** 2)
        size = total(arm.independent)
        return Spread.part(squares / np.maximum(total(arm.n) - 1, 1) / size, size - 1)
    cells = len(arm.prompts) * arm.directions
    return Spread.part(total(arm.variance / arm.independent) / cells**2, total(arm.independent - 1))


def _known(reach: Array, scale: Array) -> Array:
    """Numbers that never vary give no error bar, which is not an error bar of zero."""
    return np.where(reach > ROUNDING * np.abs(scale), reach, np.inf)


def _log_normal_reach(units: Array, strata: tuple[int, ...], alpha: float) -> Array:
    mean = units.mean(-1, keepdims=True)
    logs = np.log(np.where(units > 0, units, np.maximum(mean * STAND_IN_FOR_ZERO, TINY)))
    members = members_of(strata)
    freedom = len(strata) - len(members)
    variance = np.sum([logs[..., each].var(-1) * each.sum() for each in members], axis=0) / freedom
    medians = np.sum([np.exp(logs[..., each].mean(-1)) * each.mean() for each in members], axis=0)
    return np.asarray(
        np.maximum(medians * log_normal(variance, len(strata), freedom, alpha * TAIL_SHARE) - mean[..., 0], 0)
    )


@dataclass
class Level:
    """The mean over all the prompts and directions that the arm's stand for, or with `pooled` over its own."""

    arm: Arm
    pooled: bool = False
    label: str = ""
    _by_set: dict[tuple[float, int], list[Reach]] = field(default_factory=dict)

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

    @cached_property
    def spread(self) -> Spread | None:
        parts = [] if self.pooled else _between(self.arm)
        return sum(parts[1:], parts[0]) if parts else None

    @cached_property
    def sets(self) -> list[NDArray[np.bool_]]:
        return members_of(self.arm.strata)

    def limit(self, alpha: float, side: int) -> Array:
        reach = self.reach(alpha, side) + (np.inf if self.has_one_direction else 0)
        if self.is_rate:
            return np.clip(self.estimate + side * reach, 0, 1)
        return self.estimate + side * _known(reach, self.estimate)

    def reach(self, alpha: float, side: int) -> Array:
        """How far the limit lies from the estimate."""
        if self.spread is None:
            return self.least_reach(alpha, side)
        seen = self._korn_graubard if self.is_rate else self._student
        return np.maximum(self.least_reach(alpha, side), seen(self.spread, alpha, side))

    def least_reach(self, alpha: float, side: int) -> Array:
        """The reach if the prompts and directions all seem to agree."""
        if not self.is_rate:
            return self._sampling(alpha, side)
        if self.pooled:
            return wilson(self.estimate, total(self.arm.independent), alpha, side)
        return self.joined([each.distance for each in self.reach_by_set(alpha, side)])

    def reach_by_set(self, alpha: float, side: int) -> list[Reach]:
        if (alpha, side) not in self._by_set:
            cells = [(self.arm.mean[..., each, :], self.arm.independent[..., each, :]) for each in self.sets]
            self._by_set[alpha, side] = [least_reach(*own, alpha, side) for own in cells]
        return self._by_set[alpha, side]

    def joined(self, by_set: list[Array]) -> Array:
        # The sets of a random sweep share its directions, so their errors add up in full.
        weighted = [each.mean() * reach for each, reach in zip(self.sets, by_set, strict=True)]
        return np.asarray((np.add if self.arm.random else np.hypot).reduce(weighted))

    def _korn_graubard(self, spread: Spread, alpha: float, side: int) -> Array:
        """Clopper-Pearson at the sample size that the spread between prompts is worth."""
        rate, most = self.estimate, self.arm.effective_size
        worth = (
            rate * (1 - rate) / np.maximum(spread.variance, TINY) * (special.ndtri(alpha) / spread.quantile(alpha)) ** 2
        )
        return clopper_pearson(rate, np.where(spread.variance > 0, np.minimum(worth, most), most), alpha, side)

    def _has_long_tail(self, side: int) -> NDArray[np.bool_]:
        """Values of one sign can have a long tail away from zero, which few of them rarely show."""
        return np.asarray((side * self.arm.mean >= 0).all((-2, -1)) & (self.estimate != 0))

    def _sampling(self, alpha: float, side: int) -> Array:
        within, size, scale = _within(self.arm, self.pooled), total(self.arm.independent), np.abs(self.estimate)
        if self.spread is not None:
            return within.student(alpha)
        log_variance = np.log1p(within.variance * size / np.maximum(scale**2, TINY)) * self._has_long_tail(side)
        skewed = scale * (log_normal(log_variance, size, size - 1, alpha) * np.exp(-log_variance / 2) - 1)
        return np.where(size > 1, np.maximum(within.student(alpha), skewed), np.inf)

    def _student(self, spread: Spread, alpha: float, side: int) -> Array:
        levels = ((self.arm.by_prompt, self.arm.strata), (self.arm.by_direction, (0,) * self.arm.directions))
        tails = [_log_normal_reach(np.abs(units), strata, alpha) for units, strata in levels if len(strata) > 1]
        return np.asarray(np.maximum(spread.student(alpha), np.hypot.reduce(tails) * self._has_long_tail(side)))


@dataclass
class Gap:
    """`first - times * second`."""

    first: Level
    second: Level
    times: float = 1.0
    disjoint: bool = False  # the paper's rule: the two-sided intervals of the two arms must not overlap
    label: str = ""

    @property
    def is_rate(self) -> bool:
        return self.first.is_rate

    @property
    def estimate(self) -> Array:
        return self.first.estimate - self.times * self.second.estimate

    @cached_property
    def paired(self) -> bool:
        one, other = self.first.arm, self.second.arm
        return not self.first.pooled and len(one.prompts) > 1 and one.is_paired_with(other)

    @cached_property
    def spread(self) -> Spread | None:
        if self.first.pooled:
            return None
        one, other = self.first.arm, self.second.arm
        parts = _between(one, prompts=not self.paired) + _between(other, self.times, prompts=not self.paired)
        if self.paired:
            strata = one.strata if one.strata == other.strata else (0,) * len(one.strata)
            parts.append(Spread.of_stratified_mean(one.by_prompt - self.times * other.by_prompt, strata))
        return sum(parts[1:], parts[0]) if parts else None

    def limit(self, alpha: float, side: int) -> Array:
        reach = self._least_reach(alpha, side)
        if self.spread is not None:
            reach = np.maximum(reach, self.spread.student(alpha))
        if self.first.has_one_direction or self.second.has_one_direction:
            reach = reach + np.inf
        if self.is_rate:
            return np.clip(self.estimate + side * reach, -self.times, 1)
        skewed = recovered(
            self.first.reach(alpha, side), self.times * self.second.reach(alpha, -side), self._correlation
        )
        return self.estimate + side * _known(np.maximum(reach, skewed), self.first.estimate)

    def _least_reach(self, alpha: float, side: int) -> Array:
        first, second = self.first, self.second
        if self.disjoint:
            return first.least_reach(alpha / 2, side) + self.times * second.least_reach(alpha / 2, -side)
        if (
            self.is_rate
            and self.paired
            and first.arm.strata == second.arm.strata
            and not (first.arm.random or second.arm.random)
        ):
            pairs = zip(first.reach_by_set(alpha, side), second.reach_by_set(alpha, -side), strict=True)
            return first.joined([one.of_paired_difference(other, self.times) for one, other in pairs])
        return recovered(first.least_reach(alpha, side), self.times * second.least_reach(alpha, -side))

    @cached_property
    def _correlation(self) -> Array | float:
        """Of the two arms' estimates, through the prompts that they share."""
        if not self.paired or self.first.spread is None or self.second.spread is None or self.spread is None:
            return 0.0
        first, second = self.first.spread.variance, self.times**2 * self.second.spread.variance
        covariance = (first + second - self.spread.variance) / 2 * (first * second > 0)
        return np.asarray(np.clip(covariance / np.maximum(np.sqrt(first * second), TINY), -1, 1))
