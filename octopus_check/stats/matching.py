"""Whether features have counterparts in another dictionary, beyond what the best of that many directions gives."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octopus_check.core.data.sae_measurements import Neighbours
from octopus_check.stats.arms import Array, Truth
from octopus_check.stats.statements import Fact, Statement, format_value

FEWEST = 16  # directions in the other dictionary, for its cosines to have a tail
NEAREST = 100  # cosines that the tail is fitted to, or a quarter of all
ANCHOR = 10  # the rank from which it is fitted, or a quarter of those. Nearer ones may be parts of a split feature
MARGIN = 10  # on the tail's alpha. Sparse or clustered directions have heavier tails than an exponential
EACH = 0.01  # in a share, the rate at which one feature may recur by chance
ALMOST_ONE = 1 - 1e-7


class Background(TypedDict):
    """A feature's cosines with another dictionary, as far as its chance level rests on them."""

    directions: int
    width: int
    mean: float
    spread: float
    anchor: float  # the cosine at the rank from which the tail is fitted, as Fisher's z
    decay: float  # the scale of an exponential tail, in z


class Recurring(TypedDict):
    """Numbers of features."""

    features: int
    distinct: int  # neither zero nor a copy of an earlier one
    matched: int  # one to one, beyond chance
    at_most: int  # if pairs within chance counted too


def _ranks(directions: int) -> tuple[int, int]:
    last = min(NEAREST, directions // 4)
    return max(2, min(ANCHOR, last // 4)), last


def _tail(found: Neighbours) -> tuple[Array, Array]:
    """In an exponential tail, the gap below each rank times that rank is an independent draw of its scale."""
    first, last = _ranks(found.directions)
    z = np.arctanh(found.cosines[:, first - 1 : last].astype(float).clip(-ALMOST_ONE, ALMOST_ONE))
    return z[:, 0], (-np.diff(z) * np.arange(first, last)).mean(1)


def background_of(found: Neighbours) -> Background:
    """Of its first feature."""
    mean, spread, anchor, decay = (round(float(each[0]), 6) for each in (found.mean, found.spread, *_tail(found)))
    return Background(
        directions=found.directions, width=found.width, mean=mean, spread=spread, anchor=anchor, decay=decay
    )


def chance_level(
    alpha: float, directions: int, width: int, mean: ArrayLike, spread: ArrayLike, anchor: ArrayLike, decay: ArrayLike
) -> Array:
    """The cosine that the nearest direction passes with probability `alpha`, by the stricter of two nulls.

    The bulk's knows no clusters of related features, and the tail's is fooled by a clump of near copies.
    """
    levels = _bulk_level(alpha, directions, width, mean, spread), _tail_level(alpha, directions, anchor, decay)
    return np.asarray(np.maximum(*levels).clip(max=1))


def _bulk_level(alpha: float, directions: int, width: int, mean: ArrayLike, spread: ArrayLike) -> Array:
    """That of directions on a sphere, moved and stretched to the dictionary's mean and covariance, and never lower."""
    from scipy.special import betaincinv

    shape = (width - 1) / 2
    isotropic = 1 - 2 * betaincinv(shape, shape, alpha / directions)
    return np.asarray(np.maximum(mean, 0) + np.maximum(np.multiply(spread, width**0.5), 1) * isotropic)


def _tail_level(alpha: float, directions: int, anchor: ArrayLike, decay: ArrayLike) -> Array:
    """Each cosine above the anchor passes it by x estimated scales with probability (1 + x / gaps) ** -gaps."""
    first, last = _ranks(directions)
    gaps = last - first
    scales = gaps * ((MARGIN * (first - 1) / alpha) ** (1 / gaps) - 1)
    return np.asarray(np.tanh(np.add(anchor, np.multiply(decay, scales))))


def chance_levels(found: Neighbours, alpha: float) -> Array:
    return chance_level(alpha, found.directions, found.width, found.mean, found.spread, *_tail(found))


def recurring(found: Neighbours, features: int, above: float) -> Recurring:
    near = found.cosines > above
    matched = _matched(found, near & (found.cosines > chance_levels(found, EACH)[:, None]))
    crowded = near[:, -1] & (near.shape[1] < found.directions)  # these may have partners that were not kept
    at_most = min(_matched(found, near & ~crowded[:, None]) + int(crowded.sum()), found.directions)
    return Recurring(features=features, distinct=len(near), matched=matched, at_most=at_most)


def _matched(found: Neighbours, pairs: NDArray[np.bool_]) -> int:
    """The most pairs that use no feature twice."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    columns, starts = found.features[pairs], np.cumsum([0, *pairs.sum(1)], dtype=np.int32)
    graph = csr_array((np.ones(len(columns), bool), columns, starts), shape=(len(pairs), columns.max(initial=0) + 1))
    return int((maximum_bipartite_matching(graph) >= 0).sum())


@dataclass
class Counterpart(Statement):
    """A cosine is above a threshold, and beyond chance. Only the threshold can refute it."""

    cosine: float
    above: float
    background: Background
    text: str

    def shown(self, alpha: float) -> Truth:
        return np.asarray(self.cosine > np.maximum(self.above, chance_level(alpha, **self.background)))

    def __invert__(self) -> Statement:
        return Fact(self.cosine <= self.above, self.text)

    def slack(self) -> float:
        return self.cosine - self.above

    def grounds(self, alpha: float) -> list[str]:
        level = float(chance_level(alpha, **self.background))
        return [
            self.text,
            f"that is {'beyond' if self.cosine > level else 'within'} chance: the nearest of "
            f"{self.background['directions']:,} unrelated features can reach {level:+.4f} (alpha {alpha:.3g})",
        ]


@dataclass
class Recurs(Statement):
    """More than a share of the features have counterparts of their own. Pairs within chance cannot refute it."""

    counts: Recurring
    share: float
    where: str

    def _lucky(self, alpha: float) -> int:
        """How many of the pairs may be beyond their chance level by luck."""
        from scipy.stats import binom

        return min(int(binom.isf(alpha, self.counts["distinct"], EACH)), self.counts["matched"])

    def _share(self, count: int) -> float:
        return count / self.counts["features"]

    def _percent(self, count: int) -> str:
        return format_value(self._share(count), True)

    def _of_all(self, count: int) -> str:
        return f"{count:,} of {self.counts['features']:,} features ({self._percent(count)})"

    def shown(self, alpha: float) -> Truth:
        return np.asarray(self._share(self.counts["matched"] - self._lucky(alpha)) > self.share)

    def __invert__(self) -> Statement:
        most, share = self.counts["at_most"], format_value(self.share, True)
        text = f"at most {self._of_all(most)} recur {self.where}, against {share}"
        return Fact(self._share(most) <= self.share, text)

    def slack(self) -> float:
        return self._share(self.counts["matched"]) - self.share

    def grounds(self, alpha: float) -> list[str]:
        matched, lucky, most = self.counts["matched"], self._lucky(alpha), self.counts["at_most"]
        text = (
            f"{self._of_all(matched)} recur {self.where} and beyond chance; without the {lucky:,} that may be luck, "
            f"{self._percent(matched - lucky)}, against {format_value(self.share, True)}"
        )
        return [
            text,
            *[f"up to {most - matched:,} more are matched within chance, and do not count"] * (most > matched),
        ]
