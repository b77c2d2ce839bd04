"""Gaffke's confidence limit for the mean of bounded values (Learned-Miller and Thomas, arXiv:1905.06208).

Add the largest possible value to those seen, and weigh them all by a flat Dirichlet distribution. The upper limit is
the 1 - alpha quantile of that weighted mean. On values of 0 and 1 it is Clopper and Pearson's limit.

The quantile comes from the saddlepoint approximation (Barndorff-Nielsen's r*), so no random numbers are drawn and the
cost is linear in the number of values. The tests compare it with the exact distribution.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from octopus_check.stats.arms import Array

MOST_STEPS, LONGEST_STEP, TOLERANCE = 100, 1.5, 1e-8
APPROXIMATION_ERROR = 0.07  # the exact tail is at most this share above r*'s, so the limit aims that much lower


@dataclass(frozen=True)
class _Saddlepoint:
    quantile: Array
    z: Array  # the weighted mean is below `quantile` as often as a standard normal is above this
    slope: Array  # of `z`, in the logarithm of the pole


def _saddlepoint(shortfalls: Array, counts: Array, pole: Array) -> _Saddlepoint:
    """Weights of 1 / (pole + shortfall) solve the saddlepoint equation for their own mean, so all is explicit."""
    weights = 1 / (pole[:, None] + shortfalls)
    quantile = ((weights * shortfalls) @ counts) / (weights @ counts)
    tilts = (quantile[:, None] - shortfalls) * weights
    squares = tilts * tilts
    second, third = squares @ counts, (squares * tilts) @ counts
    root = np.sqrt(-2 * np.log((pole + quantile)[:, None] * weights) @ counts)
    correction = np.log(np.sqrt(second) / root) / root

    share = pole / (pole + quantile)
    root_slope = -share * second / root
    spread_slope = share * (second / counts.sum() - 1 - third / second)
    correction_slope = (spread_slope - root_slope / root - correction * root_slope) / root
    return _Saddlepoint(quantile, root + correction, root_slope + correction_slope)


def _counted(shortfalls: Array) -> tuple[Array, Array]:
    """One row's distinct values, with how often each occurs. Thousands of yes/no units have only a few."""
    if len(shortfalls) != 1:
        return shortfalls, np.ones(shortfalls.shape[-1])
    distinct, counts = np.unique(shortfalls, return_counts=True)
    return distinct[None], counts.astype(float)


def _lower_quantile(shortfalls: Array, alpha: float) -> Array:
    """Of the Dirichlet-weighted mean of each row, by Newton's method. A row has a zero, and is not all zeros."""
    z = -special.ndtri(alpha / (1 + APPROXIMATION_ERROR))
    pole = shortfalls.std(-1) * np.sqrt(shortfalls.shape[-1]) / (1 + z * z)
    distinct, counts = _counted(shortfalls)
    for _ in range(MOST_STEPS):
        point = _saddlepoint(distinct, counts, pole)
        if (np.abs(point.z - z) < TOLERANCE).all():
            return point.quantile
        pole = pole * np.exp(np.clip((z - point.z) / point.slope, -LONGEST_STEP, LONGEST_STEP))
    raise ArithmeticError(f"Gaffke's limit did not converge at an error rate of {alpha:g}")


def gaffke(values: Array, bound: Array, alpha: float) -> Array:
    """How far the limit lies from the mean of `values` [..., units], towards a `bound` that no value can pass."""
    shortfalls = np.abs(np.asarray(bound)[..., None] - values)
    largest = shortfalls.max(-1)
    limit, inside = np.zeros(largest.shape), largest > 0
    scaled = shortfalls[inside] / largest[inside][:, None]
    with_bound = np.concatenate([scaled, np.zeros((len(scaled), 1))], axis=-1)
    limit[inside] = _lower_quantile(with_bound, alpha) * largest[inside]
    return np.asarray(shortfalls.mean(-1) - limit)
