"""One-sided confidence limits, as margins of error around the estimate of an arm or of a gap."""

from dataclasses import replace

import numpy as np
from scipy import special  # what scipy.stats calls, at a fifth of its import time

from octopus_check.stats.arms import Arm, Array, carriers, sparseness, total
from octopus_check.stats.gaffke import gaffke

TINY = 1e-300
LARGEST_EXPONENT = 100
# The paper prints Wilson's lower limit for 7 hits, where it errs in up to 5.7% of runs. For one hit, that is 21%.
FEWEST_FOR_WILSON = 7
MODEL_ROUNDING = 0.01  # of a value's size: what another processor or batch may change, in 16-bit arithmetic
FLOAT_ROUNDING = 1e-9
NEAR_ZERO = 1e-5  # float32's noise in a difference of ordinary numbers, such as a divergence that is truly 0
STAND_IN_FOR_ZERO = 0.05  # of the mean, where a logarithm is taken
TAIL_SHARE = 0.5  # of alpha: a mean of skewed samples has a longer tail than the log-normal fitted to it
HEADROOM = 2
SPREAD_SHARE = 0.5  # of the standard deviation of the values themselves between prompts
RARE_SPREAD_SHARE = 2.0  # in its place where few prompts differ at all, as when a feature that seldom fires is clamped
NEGLIGIBLE = 0.001  # of that standard deviation: such a difference is rounding


def wilson(rate: Array, size: Array, alpha: float, side: int) -> Array:
    z = -special.ndtri(alpha)
    margin = z * np.sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2))
    return np.asarray(np.abs((rate + z**2 / (2 * size) + side * margin) / (1 + z**2 / size) - rate))


def clopper_pearson(rate: Array, size: Array, alpha: float, side: int) -> Array:
    """Exact binomial limits. `size` need not be whole."""
    facing = rate if side < 0 else 1 - rate
    hits = np.maximum(facing * size, 1e-9)
    return np.asarray(np.maximum(facing - special.betaincinv(hits, size - hits + 1, alpha), 0))


def never_drawn(count: Array | float, alpha: float) -> Array:
    """The largest share of a population that this many draws could all miss."""
    return np.asarray(1 - alpha ** (1 / count))


def student(variance: Array, count: Array | float, alpha: float) -> Array:
    return np.asarray(-special.stdtrit(np.maximum(count - 1, 1), alpha) * np.sqrt(variance / count))


def log_normal(log_variance: Array, count: Array | float, alpha: float) -> Array:
    """The upper limit of a log-normal mean over its median (MOVER; Zou, Huo and Taleban, 2009)."""
    freedom = np.maximum(count - 1, 1)
    of_mean = student(log_variance, count, alpha)
    of_variance = log_variance / 2 * (freedom / special.chdtri(freedom, 1 - alpha) - 1)
    return np.asarray(np.exp(np.minimum(log_variance / 2 + np.hypot(of_mean, of_variance), LARGEST_EXPONENT)))


def recovered(first: Array, second: Array, correlation: Array | float = 0.0) -> Array:
    """The limit of a difference from the limits of its terms: Newcombe's method, or MOVER (Zou and Donner)."""
    with np.errstate(invalid="ignore"):
        squared = first**2 + second**2 - 2 * correlation * first * second
    return np.where(np.isnan(squared), np.inf, np.sqrt(np.abs(squared)))


def rounding(arm: Arm) -> Array:
    """All the error that exact values have on their own prompts."""
    return np.asarray(FLOAT_ROUNDING + (0 if arm.is_rate else MODEL_ROUNDING * np.abs(arm.mean).mean((-2, -1))))


def pooled_margin(arm: Arm, alpha: float, side: int) -> Array:
    if arm.is_exact:
        return rounding(arm) + (0 if arm.is_rate else NEAR_ZERO)
    if arm.is_rate:  # hits at unequal rates vary less than binomial ones, so this covers those too
        return clopper_pearson(arm.pooled, arm.pooled_size, alpha, side)
    size = arm.pooled_size
    unseen = never_drawn(size, alpha) * np.abs(arm.bound(side) - arm.pooled)
    return np.where(size > 1, _seen_error_margin(arm, alpha, side) + unseen, np.inf)


def coarse_gap_margin(first: Arm, second: Arm, times: float, alpha: float) -> Array:
    """In 16 bits, any edit draws each prompt's rounding errors anew. They vary no more than the differences do."""
    if not ((first.is_coarse or second.is_coarse) and first.is_paired_with(second)):
        return np.zeros(())
    differences = first.by_prompt - times * second.by_prompt
    count = differences.shape[-1]
    return student(differences.var(-1, ddof=1), count, alpha) if count > 1 else np.asarray(np.inf)


def wilson_error_margin(arm: Arm, alpha: float, side: int) -> Array:
    """To an end of the paper's two-sided interval. Where few hits make that too narrow, to the exact limit."""
    if arm.is_exact:
        return pooled_margin(arm, alpha, side)
    score = wilson(arm.pooled, arm.pooled_size, alpha / 2, side)
    hits = np.round((arm.pooled if side < 0 else 1 - arm.pooled) * arm.pooled_size, 6)
    return np.where(hits < FEWEST_FOR_WILSON, np.maximum(score, pooled_margin(arm, alpha, side)), score)


def _seen_error_margin(arm: Arm, alpha: float, side: int) -> Array:
    """Student's, or that of a log-normal with the samples' mean and variance."""
    squares = total((arm.n - 1) * arm.variance + arm.n * (arm.mean - arm.pooled[..., None, None]) ** 2)
    variance, size = squares / np.maximum(total(arm.n) - 1, 1), arm.pooled_size
    scale = np.abs(arm.pooled - arm.origin)
    log_variance = np.log1p(variance * arm.has_long_tail(side) / np.maximum(scale**2, TINY))
    skewed = scale * (log_normal(log_variance, size, alpha) * np.exp(-log_variance / 2) - 1)
    return np.asarray(np.maximum(student(variance, size, alpha), skewed))


def bounded_margin(arm: Arm, alpha: float, side: int) -> Array:
    return recovered(_over_prompts(arm, alpha, side), _over_directions(arm, alpha, side))


def allowing_for_each_other(first: Arm, second: Arm) -> tuple[Arm, Arm]:
    """On a prompt that was not drawn, either arm may be where the other is."""
    if first.is_rate:
        return first, second
    return replace(first, attainable=second.typical), replace(second, attainable=first.typical)


def bounded_gap_margin(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    first, second = allowing_for_each_other(first, second)
    return recovered(
        _gap_over_prompts(first, second, times, alpha, side), _gap_over_directions(first, second, times, alpha, side)
    )


def _over_prompts(arm: Arm, alpha: float, side: int) -> Array:
    return gaffke(arm.by_prompt, arm.bound(side), alpha)


def _over_directions(arm: Arm, alpha: float, side: int) -> Array:
    return gaffke(arm.by_direction, arm.bound(side), alpha) if arm.random else np.zeros(())


def _gap_over_prompts(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    if first.is_paired_with(second):
        bound = first.bound(side) - times * second.bound(-side)
        return gaffke(first.by_prompt - times * second.by_prompt, bound, alpha)
    if first.shares_prompts_with(second):  # Bonferroni, as the arms may depend on each other in any way
        return _over_prompts(first, alpha / 2, side) + times * _over_prompts(second, alpha / 2, -side)
    return recovered(_over_prompts(first, alpha, side), times * _over_prompts(second, alpha, -side))


def _gap_over_directions(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Two random arms may be the same directions, which can act in opposite ways at two coefficients."""
    if first.has_directions_of(second):
        bound = first.bound(side) - times * second.bound(-side)
        return gaffke(first.by_direction - times * second.by_direction, bound, alpha)
    each = alpha / 2 if first.random and second.random else alpha
    return _over_directions(first, each, side) + times * _over_directions(second, each, -side)


def tail_margin(arm: Arm, alpha: float, side: int) -> Array:
    """The wider of Student's limit and, away from the origin, the log-normal one.

    Exact values get Student's alone. Some lie all but at the origin, as the log-probability of a sure answer does, and
    a log-normal would take that for a sign of huge ones.
    """
    total = np.zeros(())
    for units in (arm.by_prompt, arm.by_direction):
        if (count := units.shape[-1]) > 1:
            symmetric = student(units.var(-1, ddof=1), count, alpha)
            is_skewed = arm.has_long_tail(side) & (not arm.is_exact)
            skewed = _log_normal_error_margin(np.abs(units - arm.origin), alpha) * is_skewed
            total = np.hypot(total, np.maximum(symmetric, skewed))
    return total


def tail_gap_margin(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    return recovered(
        tail_margin(first, alpha, side), times * tail_margin(second, alpha, -side), _correlation(first, second)
    )


def _log_normal_error_margin(units: Array, alpha: float) -> Array:
    mean, count = units.mean(-1, keepdims=True), units.shape[-1]
    logs = np.log(np.where(units > 0, units, np.maximum(mean * STAND_IN_FOR_ZERO, TINY)))
    limit = np.exp(logs.mean(-1)) * log_normal(logs.var(-1, ddof=1), count, alpha * TAIL_SHARE)
    return np.asarray(np.maximum(limit - mean[..., 0], 0))


def _correlation(first: Arm, second: Arm) -> Array | float:
    """Of the two estimates, through the prompts that they share."""
    if not first.is_paired_with(second):
        return 0.0
    one, other = (arm.by_prompt - arm.estimate[..., None] for arm in (first, second))
    spreads = (one**2).mean(-1) + _direction_variance(first), (other**2).mean(-1) + _direction_variance(second)
    return np.asarray((one * other).mean(-1) / np.maximum(np.sqrt(spreads[0] * spreads[1]), TINY))


def _direction_variance(arm: Arm) -> Array:
    """On the scale of one prompt's variance."""
    return np.asarray(arm.by_direction.var(-1) * len(arm.prompts) / arm.directions)


def paired_margin_applies(first: Arm, second: Arm) -> bool:
    is_sampled = "sampled" in (first.nature, second.nature)
    is_bounded = first.is_bounded and second.is_bounded
    return not is_sampled and not is_bounded and first.is_paired_with(second)


def difference_bound(first: Arm, second: Arm, times: float, side: int) -> Array:
    """What the difference on an unseen prompt is taken not to pass."""
    return _bound(*_differences(first, second, times), side)


def _differences(first: Arm, second: Arm, times: float) -> tuple[Array, Array]:
    """Each prompt's, and the least bound on an unseen one."""
    differences = first.by_prompt - times * second.by_prompt
    return differences, np.maximum(_least_bound(first, differences), times * _least_bound(second, differences))


def paired_margin(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    differences, least = _differences(first, second, times)
    over_prompts = _margin_of_differences(differences, least, alpha, side)
    # Features differ as widely as prompts do. Random directions of one norm do not.
    least = least * bool(first.features or second.features)
    rounded = first.is_coarse * rounding(first) + times * second.is_coarse * rounding(second)
    return np.asarray(
        rounded + recovered(over_prompts, _paired_over_directions(first, second, times, least, alpha, side))
    )


def _least_bound(arm: Arm, differences: Array) -> Array:
    """However small the differences that were seen, an unseen one may be this large."""
    spread, farthest = arm.by_prompt.std(-1), np.abs(arm.by_prompt - arm.origin).max(-1)
    differing = carriers(differences * (np.abs(differences) > NEGLIGIBLE * spread[..., None]))
    share = np.minimum(SPREAD_SHARE * sparseness(differing), RARE_SPREAD_SHARE)
    return np.asarray(np.maximum(share * spread, (arm.sparseness - 1) * farthest))


def _paired_over_directions(first: Arm, second: Arm, times: float, least: Array, alpha: float, side: int) -> Array:
    if not (first.random or second.random):
        return np.zeros(())
    if first.random != second.random or first.has_directions_of(second):
        return _margin_of_differences(first.by_direction - times * second.by_direction, least, alpha, side)
    of_first = first.by_direction - times * second.estimate[..., None]
    of_second = first.estimate[..., None] - times * second.by_direction
    return _margin_of_differences(of_first, least, alpha / 2, side) + _margin_of_differences(
        of_second, least, alpha / 2, side
    )


def _bound(differences: Array, least_bound: Array, side: int) -> Array:
    """An unseen difference may pass those on its side by the headroom, and may reverse the largest on the other."""
    headroom = HEADROOM * sparseness(carriers(differences))
    farthest = np.maximum(headroom * (side * differences).max(-1), np.abs(differences).max(-1))
    return np.asarray(side * np.maximum(farthest, least_bound))


def _margin_of_differences(differences: Array, least_bound: Array, alpha: float, side: int) -> Array:
    bounded = gaffke(differences, _bound(differences, least_bound, side), alpha)
    return np.asarray(np.maximum(bounded, student(differences.var(-1, ddof=1), differences.shape[-1], alpha)))
