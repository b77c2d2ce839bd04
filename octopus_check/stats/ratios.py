"""A ratio of two sums over texts, such as the share of variance that an SAE leaves unexplained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.estimates import Level, Quantity
from octopus_check.stats.intervals import student

# Times the median text's tokens. Without a cap, a few long texts that were not drawn gave 17% false verdicts.
HEAVIEST = 4


def text_weights(tokens: Array) -> Array:
    """1 for each text, but less for one so long that it would outweigh HEAVIEST median texts."""
    return np.asarray(np.minimum(1, HEAVIEST * np.median(tokens, axis=-1, keepdims=True) / tokens))


@dataclass
class Ratio(Quantity):
    """`sum(numerators) / sum(denominators)` over all the texts that these stand for. Both are [..., texts]."""

    numerators: Array
    denominators: Array
    label: str = ""
    exact: bool = False  # it is about these very texts, so it has no error

    @classmethod
    def of_texts(cls, numerators: Array, denominators: Array, tokens: Array, exact: bool = False) -> "Ratio":
        weights = 1 if exact else text_weights(tokens)
        return cls(numerators * weights, denominators * weights, exact=exact)

    @property
    def is_rate(self) -> bool:
        return False

    @cached_property
    def estimate(self) -> Array:
        return np.asarray(self.numerators.sum(-1) / self.denominators.sum(-1))

    @cached_property
    def _linearised(self) -> Level:
        """A value for each text whose mean moves as the ratio does (the delta method), so a mean's limits apply."""
        ratio = self.estimate[..., None]
        values = ratio + (self.numerators - ratio * self.denominators) / self.denominators.mean(-1, keepdims=True)
        ones = np.ones((values.shape[-1], 1))
        return Level(Arm(values[..., None], 0 * ones, ones, ones, tuple(map(str, range(len(ones)))), is_rate=False))

    def _steadiness(self, alpha: float) -> Array:
        """Fieller's 1 - g. It falls to 0 as the denominators' mean becomes hard to tell from 0."""
        margin = student(self.denominators.var(-1, ddof=1), self.denominators.shape[-1], alpha)
        return np.asarray(np.maximum(1 - (margin / self.denominators.mean(-1)) ** 2, 0))

    def limit(self, alpha: float, side: int) -> Array:
        if self.exact:
            return self.estimate
        if self.numerators.shape[-1] < 2:
            return self.estimate + side * np.inf
        steadiness = self._steadiness(alpha)
        margin = self._linearised.error_margin(alpha, side) / np.where(steadiness > 0, steadiness, 1)
        return np.asarray(self.estimate + side * np.where(steadiness > 0, margin, np.inf))


@dataclass
class Remainder(Quantity):
    """1 less a ratio, shown as a percentage. Unlike a rate, it can be negative."""

    lost: Ratio
    label: str = ""

    @property
    def is_rate(self) -> bool:
        return True

    @property
    def estimate(self) -> Array:
        return 1 - self.lost.estimate

    def limit(self, alpha: float, side: int) -> Array:
        return 1 - self.lost.limit(alpha, -side)
