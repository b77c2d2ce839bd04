"""Limits for numbers whose spread suggests a tail past the arm's bounds, as distances from the estimate."""

import numpy as np

from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.intervals import TINY, log_normal, recovered, student

STAND_IN_FOR_ZERO = 0.05  # of the mean, where a logarithm is taken
TAIL_SHARE = 0.5  # of alpha: a mean of skewed samples has a longer tail than the log-normal fitted to it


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


def gap_error_margin(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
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
