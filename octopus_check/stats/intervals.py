"""One-sided confidence limits, as distances from the estimate. `side` is +1 for an upper limit and -1 for a lower."""

import numpy as np
from scipy import special  # what scipy.stats calls, at a fifth of its import time

from octopus_check.stats.arms import Array

TINY = 1e-300
LARGEST_EXPONENT = 100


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
