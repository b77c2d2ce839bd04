"""One-sided confidence limits, as distances from the estimate. `side` is +1 for an upper limit and -1 for a lower."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special  # what scipy.stats calls, at a fifth of its import time

from octopus_check.stats.arms import Array

TINY = 1e-300
LARGEST_EXPONENT = 100


def wilson(rate: Array, size: Array, alpha: float, side: int) -> Array:
    z = -special.ndtri(alpha)
    reach = z * np.sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2))
    return np.asarray(np.abs((rate + z**2 / (2 * size) + side * reach) / (1 + z**2 / size) - rate))


def clopper_pearson(rate: Array, size: Array, alpha: float, side: int) -> Array:
    """Exact binomial limits. `size` need not be whole."""
    facing = rate if side < 0 else 1 - rate
    hits = np.maximum(facing * size, 1e-9)
    return np.asarray(np.maximum(facing - special.betaincinv(hits, size - hits + 1, alpha), 0))


def log_normal(log_variance: Array, count: Array | float, freedom: Array | float, alpha: float) -> Array:
    """The upper limit of a log-normal mean over its median (MOVER; Zou, Huo and Taleban, 2009)."""
    freedom = np.maximum(freedom, 1)
    of_mean = special.stdtrit(freedom, alpha) * np.sqrt(log_variance / count)
    of_variance = log_variance / 2 * (freedom / special.chdtri(freedom, 1 - alpha) - 1)
    return np.asarray(np.exp(np.minimum(log_variance / 2 + np.hypot(of_mean, of_variance), LARGEST_EXPONENT)))


def recovered(first: Array, second: Array, correlation: Array | float = 0.0) -> Array:
    """The limit of a difference from the limits of its terms: Newcombe's method, or MOVER (Zou and Donner)."""
    with np.errstate(invalid="ignore"):
        squared = first**2 + second**2 - 2 * correlation * first * second
    return np.where(np.isnan(squared), np.inf, np.sqrt(np.abs(squared)))


def members_of(strata: tuple[int, ...]) -> list[NDArray[np.bool_]]:
    """A mask for each stratum. One prompt alone shows no spread, so then all count as one stratum."""
    members = [np.array(strata) == label for label in set(strata)]
    return members if min(each.sum() for each in members) > 1 else [np.ones(len(strata), bool)]


@dataclass(frozen=True)
class Spread:
    """The estimated variance of a mean, as a sum of independent parts (Welch and Satterthwaite)."""

    variance: Array
    doubt: Array  # the sum of each part's variance squared over its degrees of freedom
    fewest: Array  # the degrees of freedom to assume where every part is zero

    @classmethod
    def part(cls, variance: Array, freedom: Array | float) -> "Spread":
        return cls(variance, variance**2 / np.maximum(freedom, 1), np.asarray(freedom, dtype=float))

    @classmethod
    def of_mean(cls, units: Array, weight: float = 1.0) -> "Spread":
        count = units.shape[-1]
        return cls.part(weight**2 * units.var(-1, ddof=1) / count, count - 1)

    @classmethod
    def of_stratified_mean(cls, units: Array, strata: tuple[int, ...]) -> "Spread":
        """A design that fixes how many prompts come from each set has no variance between the sets."""
        members = members_of(strata)
        variance = np.sum([cls.of_mean(units[..., each], each.mean()).variance for each in members], axis=0)
        return cls.part(variance, len(strata) - len(members))

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(self.variance + other.variance, self.doubt + other.doubt, np.minimum(self.fewest, other.fewest))

    def quantile(self, alpha: float) -> Array:
        freedom = np.where(self.doubt > 0, self.variance**2 / np.maximum(self.doubt, TINY), self.fewest)
        return np.asarray(-special.stdtrit(np.maximum(freedom, 1), alpha))

    def student(self, alpha: float) -> Array:
        return np.asarray(self.quantile(alpha) * np.sqrt(self.variance))
