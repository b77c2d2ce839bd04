"""A statement that was shown, prompt by prompt: each of its thresholds with every prompt's own value."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist

import numpy as np

from octopus_check.stats.arms import Arm, Array, Truth
from octopus_check.stats.auroc import Auroc
from octopus_check.stats.estimates import Gap, Level, Quantity
from octopus_check.stats.statements import All, Any, Asymmetric, Beyond, Outranks, Statement
from octopus_check.stats.unbroken import OnBoth

NEARLY_NONE = 0.25  # an effect of at most this share of the average one counts as absent
ROBUST_MARGIN = 1.5  # the median deviation of a few dozen values is itself noisy
CHANCE = 0.5  # of an AUROC


@dataclass(frozen=True, eq=False)
class Profile:
    """`values` are what the quantity of `claim` would be if all prompts were like each one."""

    claim: Beyond
    prompts: tuple[str, ...]
    values: Array
    none: float | None  # the value that means no effect, if the claim is that there is one
    is_exact: bool  # whether each is one exact number, and not sampled or a yes or no
    alone: Callable[[Truth], Quantity] | None = None  # the quantity on each of some prompts' own samples

    @cached_property
    def cut(self) -> float:
        """A value that is not beyond this falls short of the claim, or has next to no effect."""
        side, threshold = self.claim.side, self.claim.threshold
        if self.none is None:
            return threshold
        nearly_none = self.none + NEARLY_NONE * (float(self.values.mean()) - self.none)
        return side * max(side * threshold, side * nearly_none)

    def is_weak(self, values: Array | float) -> Truth:
        return np.asarray(self.claim.side * (values - self.cut) <= 0)

    def weak_alone(self, alpha: float) -> Truth:
        """The prompts that fail by themselves, and by more than the worst of the noise would."""
        side = self.claim.side
        if self.is_exact:
            return self._outliers(alpha) & (side * (self.values - self.claim.threshold) <= 0)
        weak = self.is_weak(self.values)
        if self.alone is None or not weak.any():
            return np.zeros_like(weak)
        best_case = self.alone(weak).limit(alpha / len(self.prompts), side)
        weak[weak.copy()] = side * (best_case - self.values.mean()) < 0
        return weak

    def _outliers(self, alpha: float) -> Truth:
        """By the SD (Grubbs's rule), or by the median deviation, which several outliers cannot inflate."""
        values, normal = self.claim.side * self.values, NormalDist()
        reach, median = normal.inv_cdf(1 - alpha / len(values)), np.median(values)
        robust = np.median(np.abs(values - median)) / normal.inv_cdf(0.75)
        by_median = (robust > 0) & (median - values > ROBUST_MARGIN * reach * robust)
        return np.asarray(by_median | (values.mean() - values > reach * values.std()))


def profiles(statement: Statement) -> list[Profile]:
    return [profile for claim in _thresholds(statement) for profile in _profiles(claim) if len(profile.prompts) > 1]


def _thresholds(statement: Statement) -> Iterator[Beyond]:
    """Those that the statement rests on. Of alternatives, it is the one that is met best."""
    if isinstance(statement, Beyond):
        yield statement
    elif isinstance(statement, All):
        for part in statement.parts:
            yield from _thresholds(part)
    elif isinstance(statement, Any):
        yield from _thresholds(max(statement.parts, key=lambda part: part.slack()))
    elif isinstance(statement, Outranks):
        yield from _thresholds(statement.average)
    elif isinstance(statement, Asymmetric):
        yield from _thresholds(statement.claim)
    elif isinstance(statement, OnBoth):
        yield from _thresholds(statement.whole)


def _profiles(claim: Beyond) -> list[Profile]:
    quantity = claim.quantity
    if isinstance(quantity, Level):
        arm = quantity.arm
        alone = partial(_alone, quantity) if arm.nature == "sampled" else None
        return [Profile(claim, arm.prompts, arm.by_prompt, None, _is_exact(arm), alone)]
    if isinstance(quantity, Gap):
        return _of_gap(claim, quantity, 0.0 if claim.side * claim.threshold >= 0 else None)
    if isinstance(quantity, Auroc):
        return _of_auroc(claim, quantity)
    return []


def _is_exact(arm: Arm) -> bool:
    return arm.is_exact and not arm.is_rate


def _of_gap(claim: Beyond, gap: Gap, none: float | None) -> list[Profile]:
    first, second = gap.first.arm, gap.second.arm
    if first.prompts == second.prompts:
        values = first.by_prompt - gap.times * second.by_prompt
        alone = partial(_gap_alone, gap) if first.nature == second.nature == "sampled" else None
        return [Profile(claim, first.prompts, values, none, _is_exact(first), alone)]
    return [  # each prompt against the other arm's average
        Profile(claim, first.prompts, first.by_prompt - gap.times * second.estimate, none, _is_exact(first)),
        Profile(claim, second.prompts, first.estimate - gap.times * second.by_prompt, none, _is_exact(second)),
    ]


def _of_auroc(claim: Beyond, auroc: Auroc) -> list[Profile]:
    if auroc.gap.is_rate:
        gaps = _of_gap(claim, auroc.gap, CHANCE)
        return [replace(each, values=(1 + each.values) / 2, alone=None) for each in gaps]
    first, second = auroc.placements.first.arm, auroc.placements.second.arm
    return [
        Profile(claim, first.prompts, first.by_prompt, CHANCE, first.is_exact),
        Profile(claim, second.prompts, 1 - second.by_prompt, CHANCE, second.is_exact),
    ]


def _alone(level: Level, chosen: Truth) -> Level:
    """With a leading axis of the chosen prompts, each an arm of its own."""
    arm = level.arm
    mean, variance, n, independent = (
        cells[chosen][:, None, :] for cells in (arm.mean, arm.variance, arm.n, arm.independent)
    )
    each: Arm = replace(arm, mean=mean, variance=variance, n=n, independent=independent, prompts=("",))
    # One prompt's samples may all be small by chance, and the others show how large they can be.
    farthest = arm.typical if not arm.is_rate else None
    return Level(replace(each, values=None, lost=frozenset(), attainable=farthest), pooled=True)


def _gap_alone(gap: Gap, chosen: Truth) -> Gap:
    return replace(gap, first=_alone(gap.first, chosen), second=_alone(gap.second, chosen), disjoint=False)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def concentration_p(weak_inside: int, inside: int, weak: int, total: int) -> float:
    """Fisher's one-sided test: the chance of this many weak units in a group, if the group is like the rest."""
    ways = (
        _log_choose(weak, k) + _log_choose(total - weak, inside - k) for k in range(weak_inside, min(weak, inside) + 1)
    )
    return sum(math.exp(each - _log_choose(total, inside)) for each in ways)


def sign_p(worse: int, better: int) -> float:
    """The one-sided sign test: the chance of this many pairs that got worse, if either way is as likely."""
    pairs = worse + better
    return sum(math.exp(_log_choose(pairs, k) - pairs * math.log(2)) for k in range(worse, pairs + 1))
