"""How far a limit lies from the pooled estimate, where the question is about the arm's own prompts."""

import numpy as np

from octopus_check.stats.arms import Arm, Array, total
from octopus_check.stats.intervals import TINY, clopper_pearson, log_normal, never_drawn, student, wilson

# The paper prints Wilson's lower limit for 7 hits, where it errs in up to 5.7% of runs. For one hit, that is 21%.
FEWEST_FOR_WILSON = 7
MODEL_ROUNDING = 0.01  # of a value's size: what another processor or batch may change, in 16-bit arithmetic
FLOAT_ROUNDING = 1e-9
NEAR_ZERO = 1e-5  # float32's noise in a difference of ordinary numbers, such as a divergence that is truly 0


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
