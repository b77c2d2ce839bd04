"""The quantities that checks bound: the level of one arm, and the gap between two."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from octopus_check.stats.arms import Arm, Array, total
from octopus_check.stats.intervals import TINY, Spread, clopper_pearson, recovered, wilson

# A few prompts that happen to agree do not show that prompts agree. So the correlation of samples within a prompt
# (or a direction) is never taken to be under this times p(1 - p): that of effects of about 0.8 logit SD.
LEAST_CLUSTERING = 0.5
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


@dataclass
class Level:
    """The mean over the prompts and directions that the arm's stand for, or with `pooled` over its own samples."""

    arm: Arm
    pooled: bool = False
    label: str = ""
    _reaches: dict[tuple[float, int], Array] = field(default_factory=dict)

    @property
    def is_rate(self) -> bool:
        return self.arm.is_rate

    @property
    def estimate(self) -> Array:
        return self.arm.pooled if self.pooled else self.arm.estimate

    @cached_property
    def spread(self) -> Spread | None:
        parts = [] if self.pooled else _between(self.arm)
        return sum(parts[1:], parts[0]) if parts else None

    def limit(self, alpha: float, side: int) -> Array:
        if not self.is_rate:
            return self.estimate + side * _known(self.reach(alpha, side), self.estimate)
        reach = self.reach(alpha, side)
        if self.spread is not None:
            reach = np.maximum(reach, self._korn_graubard(self.spread, alpha, side))
        return self.estimate + side * reach

    def reach(self, alpha: float, side: int) -> Array:
        """How far the limit lies from the estimate. For a rate, the spread seen between prompts is left out."""
        if (alpha, side) not in self._reaches:
            reach = self._rate_reach(alpha, side) if self.is_rate else self._number_reach(alpha, side)
            lone_direction = self.arm.random and self.arm.directions == 1 and not self.pooled
            self._reaches[alpha, side] = np.full_like(reach, np.inf) if lone_direction else reach
        return self._reaches[alpha, side]

    def _rate_reach(self, alpha: float, side: int) -> Array:
        arm, rate = self.arm, self.estimate
        if self.pooled:
            return wilson(rate, total(arm.independent), alpha, side)
        clusters = sum(1 / count for count in (len(arm.prompts), arm.directions) if count > 1)
        reach = clopper_pearson(rate, arm.effective_size, alpha, side)
        for _ in range(3 if clusters else 0):  # the design effect is taken at the limit, as in a score interval
            at = rate + side * reach
            correlation = LEAST_CLUSTERING * at * (1 - at)
            size = 1 / ((1 - correlation) / arm.effective_size + correlation * clusters)
            reach = np.maximum(reach, clopper_pearson(rate, size, alpha, side))
        return reach

    def _korn_graubard(self, spread: Spread, alpha: float, side: int) -> Array:
        """Clopper-Pearson at the sample size that the spread between prompts is worth."""
        rate = self.estimate
        size = rate * (1 - rate) / np.maximum(spread.variance, TINY) * (special.ndtri(alpha) / spread.quantile(alpha)) ** 2
        size = np.where(spread.variance > 0, np.minimum(size, self.arm.effective_size), self.arm.effective_size)
        return clopper_pearson(rate, size, alpha, side)

    def _number_reach(self, alpha: float, side: int) -> Array:
        within = _within(self.arm, self.pooled)
        if self.spread is None:
            reach = np.where(within.fewest > 0, within.student(alpha), np.inf)
        else:
            reach = np.maximum(self.spread.student(alpha), within.student(alpha))
        # Values of one sign can have a long tail away from zero, which few samples rarely show. On that side the
        # standard error is taken to grow with the mean (Fieller's limit for a constant coefficient of variation).
        outward = (side * self.arm.mean >= 0).all((-2, -1)) & (self.estimate != 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = reach / np.abs(self.estimate)
            return np.where(outward, np.where(share < 1, reach / (1 - share), np.inf), reach)


def _known(reach: Array, scale: Array) -> Array:
    """Numbers that never vary give no error bar, which is not an error bar of zero."""
    return np.where(reach > ROUNDING * np.abs(scale), reach, np.inf)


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
        each = alpha / 2 if self.disjoint else alpha
        first, second = self.first.reach(each, side), self.times * self.second.reach(each, -side)
        if self.disjoint:
            reach = first + second
        elif self.is_rate or not self.paired:
            reach = recovered(first, second)
        else:
            reach = self._paired_number_reach(first, second, alpha)
        if self.spread is not None:
            reach = np.maximum(reach, self.spread.student(alpha))
        return self.estimate + side * (reach if self.is_rate else _known(reach, self.first.estimate))

    def _paired_number_reach(self, first: Array, second: Array, alpha: float) -> Array:
        arms = self.first.arm, self.second.arm
        one, other = (arm.by_prompt - arm.estimate[..., None] for arm in arms)
        correlation = (one * other).sum(-1) / np.maximum(np.sqrt((one**2).sum(-1) * (other**2).sum(-1)), TINY)
        sampling = recovered(_within(arms[0], False).student(alpha), self.times * _within(arms[1], False).student(alpha))
        return np.maximum(recovered(first, second, correlation), sampling)
