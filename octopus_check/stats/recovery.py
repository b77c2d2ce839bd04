"""The share of the way from one level to another that a third has gone: (of - start) / (end - start).

It is Fieller's method, with the limits of `Gap` in place of Student's. Where the denominator is positive, the share is
above t exactly if `of - (1 - t) start - t end` is positive, so that is what is tested. A false verdict takes a false
sign of that contrast or of the denominator, and the two share the error rate.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from octopus_check.core.errors import ClaimError
from octopus_check.stats.arms import Arm, Array, Truth
from octopus_check.stats.estimates import Cap, Gap, Level, Quantity
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.intervals import RARE_SPREAD_SHARE, coarse_gap_margin, paired_margin_applies, recovered
from octopus_check.stats.statements import Basis, Beyond, format_value
from octopus_check.stats.unbroken import Undecidable

SIGN_SHARE = 0.1  # of the error rate, for the denominator
HALVINGS = 18  # in the search for a limit, which is only reported
Term = tuple[Array, Level]  # a weight, and what it multiplies


@dataclass
class CautiousGap(Gap):
    """Of paired arms. Where their range is unknown, it also allows for unseen differences as large as `reach`."""

    reach: Array | float = 0.0

    def _error_margin(self, first: Level, second: Level, alpha: float, side: int) -> Array:
        margin, one, other = super()._error_margin(first, second, alpha, side), first.arm, second.arm
        if first.pooled and one.is_exact:  # errors of rounding may add up, unlike those of sampling
            return first.error_margin(alpha, side) + second.error_margin(alpha, -side)
        if first.pooled or (one.is_bounded and other.is_bounded):
            return margin
        over_prompts = self._allowing_for_reach(one.by_prompt - other.by_prompt, alpha, side)
        if not one.features:  # random directions of one norm differ less than prompts do
            return np.maximum(margin, over_prompts)
        over_features = self._allowing_for_reach(one.by_direction - other.by_direction, alpha, side)
        return np.maximum(margin, recovered(over_prompts, over_features))

    def caps(self, side: int) -> list[Cap]:
        caps = super().caps(side)
        if self.first.pooled or not paired_margin_applies(self.first.arm, self.second.arm):
            return caps
        [cap] = caps
        farther = side * np.maximum(side * np.array(cap.levels), np.ravel(self.reach))
        return [cap._replace(levels=farther.tolist())]

    def _allowing_for_reach(self, differences: Array, alpha: float, side: int) -> Array:
        return gaffke(differences, side * np.maximum(self.reach, (side * differences).max(-1)), alpha)


def _unseen_move(start: Level, end: Level) -> Array:
    """How far apart the two may be on an unseen prompt, either way, however close they were on the others."""
    return np.asarray(RARE_SPREAD_SHARE * np.maximum(start.arm.by_prompt.std(-1), end.arm.by_prompt.std(-1)))


@dataclass
class Contrast:
    """`of - (1 - share) * start - share * end`."""

    levels: Sequence[Level]
    share: Array

    def _terms(self, side: int) -> list[Term]:
        of, start, end = self.levels
        of = of.at_worst(side)
        if of.pooled:  # a sample that was not drawn may be like those of either end
            farther = side * np.maximum(side * start.arm.typical, side * end.arm.typical)
            of = replace(of, arm=replace(of.arm, attainable=farther))
        return [(np.ones_like(self.share), of), (self.share - 1, start), (-self.share, end)]

    def _reach(self, side: int) -> Array:
        """On an unseen prompt `of` may be at either end, as where a circuit fails, or an end may move."""
        _, start, end = self.levels
        whole, share = side * (end.arm.by_prompt - start.arm.by_prompt), self.share[..., None]
        at_an_end = np.maximum(-share * whole, (1 - share) * whole).max(-1)
        weight = np.minimum(np.abs(self.share), np.abs(1 - self.share))
        return np.asarray(np.maximum(at_an_end, weight * _unseen_move(start, end)))

    def _gap(self, side: int) -> Gap:
        """A positive multiple of it, as the gap between two averages of arms. Those keep the metric's range."""
        terms = self._terms(side)
        added = _average([(np.maximum(weight, 0), level) for weight, level in terms])
        taken = _average([(np.maximum(-weight, 0), level) for weight, level in terms[1:]])
        scale = sum(np.maximum(weight, 0) for weight, _ in terms)
        return CautiousGap(added, taken, reach=self._reach(side) / scale)

    def has_sign(self, sign: int, alpha: float) -> Truth:
        if not self.levels[0].pooled:
            return np.asarray(sign * self._gap(-sign).limit(alpha, -sign) > 0)
        terms = self._terms(-sign)
        each = alpha / len(terms)  # Bonferroni
        least = sum(_least(sign * weight, level, each) for weight, level in terms)
        if any(level.arm.is_coarse for level in self.levels):
            gap, scale = self._gap(-sign), sum(np.maximum(weight, 0) for weight, _ in terms)
            least = least - scale * coarse_gap_margin(gap.first.arm, gap.second.arm, 1, alpha)
        return np.asarray(least > 0)

    def caps(self, side: int) -> list[Cap]:
        if not self.levels[0].pooled:
            return self._gap(side).caps(side)
        terms = self._terms(side)
        return [cap for weight, level in terms if weight for cap in level.caps(side * int(np.sign(weight)))]


def _least(weight: Array, level: Level, alpha: float) -> Array:
    """The lower limit of their product."""
    end = np.where(weight > 0, level.limit(alpha, -1), level.limit(alpha, 1))
    return np.asarray(weight * np.where(weight == 0, 0, end))


def _average(terms: Sequence[Term]) -> Level:
    """Cell by cell. Only the first level may have directions."""
    total = sum(weight for weight, _ in terms)
    shares, arms = [weight / total for weight, _ in terms], [level.arm for _, level in terms]

    def averaged(cells_of: Callable[[Arm], Array]) -> Array:
        return np.asarray(sum(share[..., None, None] * cells_of(arm) for share, arm in zip(shares, arms, strict=True)))

    lows, highs = zip(*(arm.range for arm in arms), strict=True)
    arm = replace(
        arms[0],
        mean=averaged(lambda arm: arm.mean),
        variance=averaged(lambda arm: arm.variance),
        n=averaged(lambda arm: arm.n),
        independent=averaged(lambda arm: arm.independent),
        bounds=(min(lows), max(highs)) if any(arm.bounds for arm in arms) else None,
        is_floored=any(arm.is_floored for arm in arms),
        nature="sampled" if any(arm.nature == "sampled" for arm in arms) else arms[0].nature,
        present=None,
    )
    parts = [(share.max(), level.label) for share, (_, level) in zip(shares, terms, strict=True) if share.any()]
    mixed = " plus ".join(f"{share:.3g} times {label}" for share, label in parts)
    return Level(arm, label=f"({mixed})" if parts[1:] else parts[0][1])


def _on_common_prompts(levels: Sequence[Level]) -> list[Level]:
    prompts = [frozenset(level.arm.prompts) for level in levels]
    lacking = frozenset.union(*prompts) - frozenset.intersection(*prompts)
    arms = [replace(level.arm.without(lacking), stand_ins=None) for level in levels]
    if not all(arm.prompts and arm.is_paired_with(arms[0]) for arm in arms):
        labels = ", ".join(level.label for level in levels)
        raise ClaimError(f"{labels} never all have a value, so nothing can be paired")
    return [replace(level, arm=arm) for level, arm in zip(levels, arms, strict=True)]


@dataclass
class Recovery(Quantity):
    """Shown as a percentage. Unlike a rate, it can be negative or over 100%."""

    of: Level
    start: Level
    end: Level
    label: str = ""
    _signs: dict[float, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._levels = _on_common_prompts([self.of, self.start, self.end])

    @property
    def is_rate(self) -> bool:
        return True

    @cached_property
    def denominator(self) -> Gap:
        return _denominator(self._levels)

    @cached_property
    def estimate(self) -> Array:
        of, start, _ = self._levels
        whole = self.denominator.estimate
        return np.asarray((of.estimate - start.estimate) / np.where(whole == 0, np.nan, whole))

    @cached_property
    def _cases(self) -> list[list[Level]]:
        """Each way to let arms stand in, as which is the worst depends on the share. None if an arm has no limit."""
        levels = self.of, self.start, self.end
        ends = [[level.toward(-1), level.toward(1)] if level.arm.stand_ins else [level] for level in levels]
        known = [[level for level in own if level] for own in ends]
        if list(map(len, known)) != list(map(len, ends)):
            return []
        return [_on_common_prompts(case) for case in itertools.product(*known)]

    def sign(self, alpha: float) -> Array:
        """The denominator's, or 0 where that is not shown."""
        if alpha not in self._signs:
            signs = [_sign(_denominator(case), SIGN_SHARE * alpha) for case in self._cases] or [np.zeros(())]
            self._signs[alpha] = np.where(np.equal(signs, signs[0]).all(0), signs[0], 0)
        return self._signs[alpha]

    def is_beyond(self, share: Array, side: int, alpha: float) -> Truth:
        """Whether it is shown to be above (`side` +1) or below that share."""
        possible, shown = side * (self.estimate - share) > 0, np.zeros(self.estimate.shape, bool)
        for sign in (1, -1) if possible.any() else ():
            if (own := possible & (self.sign(alpha) == sign)).any():
                for case in self._cases:
                    own = own & Contrast(case, share).has_sign(side * sign, (1 - SIGN_SHARE) * alpha)
                shown = shown | own
        return np.asarray(shown)

    def limit(self, alpha: float, side: int) -> Array:
        """The nearest share that is ruled out. The distance to it is x / (1 - x), so x lies between 0 and 1."""
        centre = np.nan_to_num(self.estimate)
        inner, outer = np.zeros_like(centre), np.ones_like(centre)
        for _ in range(HALVINGS):
            middle = (inner + outer) / 2
            is_out = self.is_beyond(np.asarray(centre + side * middle / (1 - middle)), -side, alpha)
            inner, outer = np.where(is_out, inner, middle), np.where(is_out, middle, outer)
        with np.errstate(divide="ignore"):
            return np.asarray(centre + side * outer / (1 - outer))

    def caps_at(self, share: float, side: int) -> list[Cap]:
        """Those of the test of that share, and of the denominator's sign."""
        contrast = Contrast(self._levels, np.asarray(share))
        signs = [sign for sign in (1, -1) if (sign * self.denominator.estimate > 0).any()]
        return [cap for sign in signs for cap in (*contrast.caps(side * sign), *self.denominator.caps(-sign))]

    def weakness(self, alpha: float) -> str | None:
        """What is wrong with the denominator, if it leaves the share with no limits."""
        gap = self.denominator
        if not self._cases or self.sign(alpha).all():
            return None
        values = gap.estimate, *(gap.limit(SIGN_SHARE * alpha, side) for side in (-1, 1))
        estimate, *limits = (format_value(each.item(), gap.is_rate, gap=True) for each in values)
        ends = ", ".join(limit.removesuffix(" points") for limit in limits)
        return f"the denominator, {gap.label}, is {estimate} [{ends}], not shown to differ from 0"


def _denominator(levels: Sequence[Level]) -> Gap:
    _, start, end = levels
    return CautiousGap(end, start, reach=_unseen_move(start, end))


def _sign(gap: Gap, alpha: float) -> Array:
    is_positive, is_negative = (sign * gap.limit(alpha, -sign) > 0 for sign in (1, -1))
    return np.asarray(1.0 * is_positive - is_negative)


@dataclass
class RecoveryBeyond(Beyond):
    """The threshold itself is tested, so the error rate does not rest on the search for a limit."""

    quantity: Recovery

    def shown(self, alpha: float) -> Truth:
        return self.quantity.is_beyond(np.asarray(self.threshold), self.side, alpha)

    def limit(self, alpha: float) -> Array:
        """On the side of the threshold that the test found, in case the search ended on the other."""
        limit = super().limit(alpha)
        return np.where((self.side * (limit - self.threshold) > 0) == self.shown(alpha), limit, self.threshold)

    def caps(self) -> list[Cap]:
        return self.quantity.caps_at(self.threshold, -self.side)

    def basis(self, alpha: float) -> Basis:
        weakness = self.quantity.weakness(alpha)
        return [(Undecidable(weakness), alpha), (self, alpha)] if weakness else [(self, alpha)]
