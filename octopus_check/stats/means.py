"""How far the limits of a numeric mean, or of a gap between two, lie from the estimate.

Each is the widest of a few published limits, since each alone fails somewhere.
"""

import numpy as np
from numpy.typing import NDArray

from octopus_check.stats.arms import Arm, Array, total
from octopus_check.stats.intervals import TINY, Spread, log_normal, members_of, recovered

STAND_IN_FOR_ZERO = 0.05  # of the mean, where a logarithm is taken
TAIL_SHARE = 0.5  # of alpha: a mean of skewed samples has a longer tail than the log-normal fitted to it
ROUNDING = 1e-12


def reach(arm: Arm, pooled: bool, alpha: float, side: int) -> Array:
    return _known(_reach(arm, pooled, alpha, side), arm.estimate)


def gap_reach(first: Arm, second: Arm, times: float, pooled: bool, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    widest = recovered(_sampling(first, pooled, alpha, side), times * _sampling(second, pooled, alpha, -side))
    paired = not pooled and len(first.prompts) > 1 and first.is_paired_with(second)
    parts = [] if pooled else _between(first, prompts=not paired) + _between(second, times, prompts=not paired)
    correlation: Array | float = 0.0
    if paired:
        strata = first.strata if first.strata == second.strata else (0,) * len(first.strata)
        parts.append(Spread.of_stratified_mean(first.by_prompt - times * second.by_prompt, strata))
        one, other = _sum(_between(first)).variance, _sum(_between(second, times)).variance
        covariance = (one + other - _sum(parts).variance) / 2 * (one * other > 0)
        correlation = np.clip(covariance / np.maximum(np.sqrt(one * other), TINY), -1, 1)
    if parts:
        widest = np.maximum(widest, _sum(parts).student(alpha))
    skewed = recovered(_reach(first, pooled, alpha, side), times * _reach(second, pooled, alpha, -side), correlation)
    return _known(np.maximum(widest, skewed), first.estimate)


def _sum(parts: list[Spread]) -> Spread:
    return sum(parts[1:], parts[0])


def _reach(arm: Arm, pooled: bool, alpha: float, side: int) -> Array:
    sampling = _sampling(arm, pooled, alpha, side)
    if pooled or not _between(arm):
        return sampling
    levels = ((arm.by_prompt, arm.strata), (arm.by_direction, (0,) * arm.directions))
    tails = [_log_normal_reach(np.abs(units), strata, alpha) for units, strata in levels if len(strata) > 1]
    between = np.maximum(_sum(_between(arm)).student(alpha), np.hypot.reduce(tails) * _has_long_tail(arm, side))
    return np.asarray(np.maximum(sampling, between))


def _has_long_tail(arm: Arm, side: int) -> NDArray[np.bool_]:
    """Values of one sign can have a long tail away from zero, which few of them rarely show."""
    return np.asarray((side * arm.mean >= 0).all((-2, -1)) & (arm.estimate != 0))


def _sampling(arm: Arm, pooled: bool, alpha: float, side: int) -> Array:
    within, size, scale = _within(arm, pooled), total(arm.independent), np.abs(arm.pooled)
    if not pooled and _between(arm):
        return within.student(alpha)
    log_variance = np.log1p(within.variance * size / np.maximum(scale**2, TINY)) * _has_long_tail(arm, side)
    skewed = scale * (log_normal(log_variance, size, size - 1, alpha) * np.exp(-log_variance / 2) - 1)
    return np.where(size > 1, np.maximum(within.student(alpha), skewed), np.inf)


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
