"""Ranking SAE features by how they separate pools of samples, with its bootstrap and permutation null."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from octopus_check.stats.arms import Array

Indices = NDArray[np.int64]
DRAWS_AT_ONCE = 50  # each holds a dense row of all features for each pool


@dataclass(frozen=True)
class Pools:
    """Sparse mean activations [samples, features]. A sample's pool is 0 (A), 1 (B) or 2 (C).

    `unit` names what is resampled and permuted as a whole: its prompt, or the sample itself.
    """

    activations: "sparse.csr_array[np.float32]"
    pool: Indices
    unit: Indices

    @property
    def by_sample(self) -> bool:
        return len(np.unique(self.unit)) == len(self.unit)

    def units_of(self, pool: int) -> list[Indices]:
        """The samples that each unit has in a pool."""
        own = np.flatnonzero(self.pool == pool)
        own = own[np.argsort(self.unit[own], kind="stable")]
        return np.split(own, np.flatnonzero(np.diff(self.unit[own])) + 1)

    def means(self, weights: Array) -> Array:
        """[draws, samples] -> [draws, features]"""
        shares = (weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)).astype(np.float32)
        return np.asarray((self.activations.T @ shares.T).T, dtype=float)

    def pool_means(self, weights: Array) -> list[Array]:
        return [self.means(weights * (self.pool == pool)) for pool in range(3)]


def _standardised(values: Array) -> Array:
    spread = values.std(-1, keepdims=True)
    return np.asarray((values - values.mean(-1, keepdims=True)) / np.where(spread > 0, spread, 1))


def scores(a: Array, b: Array, c: Array) -> Array:
    """Equation 1 of the paper: the mean of the two contrasts, each standardised over features."""
    return (_standardised(a - b) + _standardised(a - c)) / 2


def ranks_of(score: Array, features: Indices) -> Indices:
    """1-based ranks [draws, features]. Tied features all take the worst rank, so dead ones never rank high."""
    return _places(score, score[:, features])


def _places(score: Array, values: Array) -> Indices:
    """How many of each row's scores reach each of its values."""
    return np.array([len(row) - np.searchsorted(np.sort(row), own) for row, own in zip(score, values, strict=True)])


def _resampled(pools: Pools, draws: int, random: np.random.Generator) -> Array:
    """Bootstrap weights [draws, samples]. Prompts span pools A and B, so those are drawn together."""
    weights = np.zeros((draws, len(pools.pool)))
    strata = pools.pool if pools.by_sample else pools.pool // 2
    for stratum in np.unique(strata):
        units, own = np.unique(pools.unit[strata == stratum], return_inverse=True)
        weights[:, strata == stratum] = random.multinomial(len(units), np.full(len(units), 1 / len(units)), draws)[
            :, own
        ]
    return weights


@dataclass(frozen=True)
class Resampled:
    """Ranks [resamples, features]: as drawn, and with a unit that was not drawn against each feature, or for it."""

    drawn: Indices
    worst: Indices
    best: Indices


def bootstrap_ranks(pools: Pools, features: Indices, resamples: int, seed: int) -> Resampled:
    """The bootstrap knows only the units that were drawn, which flatters a few of them.

    So, as in Gaffke's bound, one more unit takes a Dirichlet share of each resample. On it the feature scores as low
    as any does, or it alone scores as high as any. A resample that empties a pool shows nothing either way.
    """
    random = np.random.default_rng([seed, 0])
    weights = _resampled(pools, resamples, random)
    units = min(len(pools.units_of(pool)) for pool in range(3))
    unseen = random.beta(1, units, (resamples, 1))
    parts = []
    for start in range(0, resamples, DRAWS_AT_ONCE):
        score = scores(*pools.pool_means(weights[start : start + DRAWS_AT_ONCE]))
        own, share = score[:, features], unseen[start : start + DRAWS_AT_ONCE]
        lowest = own + share * (score.min(1, keepdims=True) - own)
        highest = own + share / (1 - share) * score.max(1, keepdims=True)
        parts.append(_places(score, np.concatenate([own, lowest, highest], axis=1)))
    drawn, worst, best = np.split(np.concatenate(parts), 3, axis=1)
    complete = np.all([weights[:, pools.pool == pool].any(1) for pool in range(3)], axis=0)[:, None]
    last = pools.activations.shape[1]
    return Resampled(np.where(complete, drawn, last), np.where(complete, worst, last), np.where(complete, best, 1))


def _shuffled_weights(members: NDArray[np.bool_], real: NDArray[np.bool_], units: list[Indices], count: int) -> Array:
    """Weights [shuffles, samples] for the `members` [shuffles, units] of one pool. Units are in rising order of size.

    A unit with fewer samples is noisier, so the real pool could stand out by that alone. Each member therefore keeps
    no more samples than the real member whose place in that order it takes.
    """
    sizes = np.array([len(samples) for samples in units])
    kept = np.minimum(sizes, sizes[real][members.cumsum(1) - 1])
    unit, place = np.repeat(np.arange(len(units)), sizes), np.concatenate([np.arange(size) for size in sizes])
    weights = np.zeros((len(members), count))
    weights[:, np.concatenate(units)] = (members / kept)[:, unit] * (place < kept[:, unit])
    return weights


def permutation_null(pools: Pools, permutations: int, seed: int) -> tuple[float, Array]:
    """The largest raw difference between pools A and C, and its values with the units' pools shuffled."""
    # Samples are dealt out to all three pools. A prompt's samples of A or of C move as one.
    units = [unit for pool in ((0, 1, 2) if pools.by_sample else (0, 2)) for unit in pools.units_of(pool)]
    units.sort(key=len)
    labels, random = pools.pool[[samples[0] for samples in units]], np.random.default_rng([seed, 1])
    dealt = np.array([labels, *(random.permutation(labels) for _ in range(permutations))])
    largest = []
    for part in np.split(dealt, range(DRAWS_AT_ONCE, len(dealt), DRAWS_AT_ONCE)):
        a, c = (pools.means(_shuffled_weights(part == pool, labels == pool, units, len(pools.pool))) for pool in (0, 2))
        largest.append((a - c).max(1))
    values = np.concatenate(largest)
    return float(values[0]), values[1:]


def summarise(pools: Pools, top: int, also: list[int], resamples: int, permutations: int, seed: int) -> dict[str, Any]:
    """The `top` features and those in `also`, with their stability, and the permutation test."""
    a, b, c = pools.pool_means(np.ones((1, len(pools.pool))))
    score = scores(a, b, c)
    features = np.array(list(dict.fromkeys([*np.argsort(-score[0], kind="stable")[:top].tolist(), *also])))
    resampled = bootstrap_ranks(pools, features, resamples, seed)
    low, high = np.percentile(resampled.drawn, [2.5, 97.5], axis=0, method="nearest")
    observed, null = permutation_null(pools, permutations, seed)
    near = 1e-6 * abs(observed)  # the same deal, summed in another order, is a tie
    return {
        "pools": np.bincount(pools.pool, minlength=3).tolist(),
        "resamples": resamples,
        "features": [
            {
                "feature": int(feature),
                "rank": int(rank),
                "score": round(float(score[0, feature]), 3),
                "means": [float(f"{means[0, feature]:.4g}") for means in (a, b, c)],
                "included": int((resampled.drawn[:, column] <= top).sum()),
                "maybe_outside": int((resampled.worst[:, column] > top).sum()),
                "maybe_inside": int((resampled.best[:, column] <= top).sum()),
                "rank_interval": [int(low[column]), int(high[column])],
            }
            for column, (feature, rank) in enumerate(zip(features, ranks_of(score, features)[0], strict=True))
        ],
        "null": {
            "observed": float(f"{observed:.4g}"),
            "mean": float(f"{null.mean():.4g}"),
            "permutations": permutations,
            "as_large": int((null >= observed - near).sum()),
        },
    }
