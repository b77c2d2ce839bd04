"""Error rates of `ranks` and `beats_null`: `python -m benchmarks.stats.ranking_calibration RELEASE [TRIALS]`.

RELEASE is a copy of the data released with arXiv:2605.03160. Its 4,000 Qwen completions are the population. It has no
activations, so each common word stands in for a feature: its share of a completion is sparse, skewed, and differs
between prompts as real text does.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from benchmarks.common import row
from benchmarks.stats.real_calibration import released_rows
from octopus_check.checks.base import CHECKS
from octopus_check.stats.ranking import Pools, scores, summarise
from octopus_check.stats.statements import decide

WORDS, DRAWS = 400, 99
SIZES = ((2, 40), (6, 12), (12, 12), (24, 8))  # prompts on each side, and samples of each
TOPS = (1, 5, 50)
POOL_A_RATES = (0.05, 0.5)
SIDES = {"metric": "cluster", "target": "a", "control": "b"}


@dataclass
class Population:
    activations: np.ndarray  # [samples, features]
    pool: np.ndarray
    prompt: np.ndarray

    @classmethod
    def released(cls, release):
        rows = released_rows(release, "pools/pool_?.json")
        bags = [Counter(re.findall("[a-z]+", each["completion"].lower())) for each in rows]
        words = [word for word, _ in Counter(word for bag in bags for word in bag).most_common(WORDS)]
        shares = np.array([[bag[word] for word in words] for bag in bags]) / [[bag.total()] for bag in bags]
        pool = np.array(["ABC".index(each["file"][-1]) for each in rows])
        return cls(
            shares.astype(np.float32), pool, np.unique([each["prompt"] for each in rows], return_inverse=True)[1]
        )

    def by_rank(self):
        return np.argsort(-scores(*(self.activations[self.pool == pool].mean(0) for pool in range(3))))

    def draw(self, random, prompts, samples, pool_a_rate=None):
        """With `pool_a_rate`, both sides draw on all prompts and pools are dealt at random, so nothing differs."""
        sides = (self.pool < 2, self.pool == 2) if pool_a_rate is None else (self.pool >= 0,) * 2
        drawn = np.concatenate([random.choice(np.unique(self.prompt[side]), prompts) for side in sides])
        rows = np.concatenate([random.choice(np.flatnonzero(self.prompt == each), samples) for each in drawn])
        unit, pool = np.repeat(np.arange(2 * prompts), samples), self.pool[rows]
        if pool_a_rate is not None:
            pool = np.where(unit < prompts, random.random(len(unit)) > pool_a_rate, 2)
        return Pools(sparse.csr_array(self.activations[rows]), pool, unit)


@dataclass
class Ranked:
    """Drawn pools, behind the interface that checks read."""

    pools: Pools
    seed: int

    def ranking(self, query):
        return summarise(self.pools, query.top, list(query.also), query.resamples, query.permutations, self.seed)


def verdicts(population, kind, keys, trials, *design):
    """The shares that hold and that are refuted. A draw with an empty pool is an error, and so neither."""
    check, random = CHECKS[kind].model_validate(SIDES | keys), np.random.default_rng(0)
    draws = [Ranked(population.draw(random, *design), seed) for seed in range(trials)]
    found = [decide(check.statement(each), 0.05) for each in draws if len(set(each.pools.pool)) == 3]
    return np.sum(found, axis=0) / trials


def ranks(population, rank, top, trials, size):
    """Of the claim that the feature whose true rank is `rank` is in the `top`."""
    keys = {"feature": int(population.by_rank()[rank - 1]), "top": top, "resamples": DRAWS}
    return verdicts(population, "ranks", keys, trials, *size)


def beats_null(population, trials, size, pool_a_rate=None):
    return verdicts(population, "beats_null", {"permutations": DRAWS}, trials, *size, pool_a_rate)


def main(release, trials=400):
    population, trials = Population.released(release), int(trials)
    figures = {
        "`ranks`, false holds": lambda size: max(ranks(population, top + 1, top, trials, size)[0] for top in TOPS),
        "`ranks`, false refuted": lambda size: max(ranks(population, top, top, trials, size)[1] for top in TOPS),
        "`ranks` holds for rank 1 in the top 50": lambda size: ranks(population, 1, 50, trials, size)[0],
        "`beats_null`, false holds": lambda size: max(
            beats_null(population, 4 * trials, size, rate)[0] for rate in POOL_A_RATES
        ),
        "`beats_null` holds for the paper's pools": lambda size: beats_null(population, trials, size)[0],
    }
    row(f"{trials} trials", *(f"{prompts} prompts of {samples}" for prompts, samples in SIZES))
    for name, figure in figures.items():
        row(name, *(f"{figure(size):.1%}" for size in SIZES))


if __name__ == "__main__":
    main(*sys.argv[1:])
