"""Scores on spaces of slots, and simulated checks, for searches that need no model."""

from dataclasses import dataclass

import numpy as np

from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.search.guide import Coordinate, Guide, batch_size
from octopus_check.stats.search.observations import Allowed, Observation, Seen
from octopus_check.stats.search.regions import SearchSpace
from octopus_check.stats.statements import Beyond

REGION = 0.02
SHAPES = [(12, 12, 12, 12), (6, 40, 20), (5, 5, 5, 5, 5, 5), (30, 30, 8), (60, 50)]


def _effects(random, shape, draw="standard_normal"):
    """One array for each slot, that broadcasts over the others."""
    return np.ix_(*(getattr(random, draw)(size) for size in shape))


def _pairs(random, shape):
    return random.standard_normal(shape[:2]).reshape(shape[:2] + (1,) * (len(shape) - 2))


def _unequal(random, shape):
    return sum(each * random.lognormal() for each in _effects(random, shape))


LANDSCAPES = {
    "each slot adds": lambda random, shape: sum(_effects(random, shape)),
    "some slots matter more": _unequal,
    "a few words matter": lambda random, shape: sum(e**2 for e in _effects(random, shape, "standard_exponential")),
    "slots multiply": lambda random, shape: np.prod(np.broadcast_arrays(*_effects(random, shape, "random")), axis=0),
    "two slots interact": lambda random, shape: sum(_effects(random, shape)) + _pairs(random, shape),
    "half is noise": lambda random, shape: sum(_effects(random, shape)) + random.normal(0, len(shape) ** 0.5, shape),
    "zero on 80% of the space": lambda random, shape: _rectified(_unequal(random, shape), 0.8),
    "flat outside the region": lambda random, shape: 1.0 * (_rectified(_unequal(random, shape), 1 - REGION) > 0),
    "no structure": lambda random, shape: random.standard_normal(shape),
}


def _rectified(scores, share):
    return np.maximum(scores - np.quantile(scores, share), 0)


def evaluations(scores, seed, guided=True):
    """Until one of the highest 2% is found, with every batch counted whole."""
    least = np.sort(scores, axis=None)[-round(REGION * scores.size)]
    least = max(least, scores[scores > scores.min()].min())
    guide, best = Guide([Coordinate(size) for size in scores.shape], seed, exact=True), -np.inf
    while best < least:
        cases = guide.propose(batch_size(len(guide.scores), samples=0))
        guide.scores.update({case: float(scores[case]) * guided for case in cases})
        best = max(scores[case] for case in cases)
    return len(guide.scores)


@dataclass
class SampledSpace:
    """For `for_all`: each case's samples have a true rate, or a true mean with a log-normal spread."""

    truth: np.ndarray
    allowed: Allowed
    random: np.random.Generator
    is_rate: bool = True
    samples: int = 8
    exact: bool = False

    def __post_init__(self):
        self.sizes, self._seen = self.truth.shape, {}

    def observe(self, cases):
        return [self._observation(case, self.samples) for case in cases]

    def observe_afresh(self, cases):
        return [self._observation(case, 4 * self.samples) for case in cases]

    def _observation(self, case, count):
        if (case, count) not in self._seen:
            if self.exact:
                tally = Tally(1, 1, self.truth[case])
            elif self.is_rate:
                tally = Tally.of_hits(int(self.random.binomial(count, self.truth[case])), count, count)
            else:
                tally = Tally.of(self.truth[case] * self.random.lognormal(-0.125, 0.5, count), count, False)
            self._seen[case, count] = Observation(self.allowed, (Seen.unbroken(tally),), self.exact)
        return self._seen[case, count]


class SimulatedCheck:
    """For `challenge`: `exceeds` by 20 points over a rate of 10%, on 48 explored and 48 held-out prompts.

    `gap(groups, settings)` is the true gap for a prompt in those groups. Each prompt also has an offset of mean 0.
    """

    BY, BASE, SETTINGS, PROMPTS, GROUPS = 0.2, 0.1, (6, 3, 5), 48, 12

    def __init__(self, random, gap, spread, explored=230):
        self.random, self.gap, self.left = random, gap, explored
        self.offsets = spread * random.choice([-1, 1], 2 * self.PROMPTS)
        self.inside = random.random((2 * self.PROMPTS, self.GROUPS)) < 0.3
        self.inside[:, 0] = True
        groups = [np.flatnonzero(own).tolist() for own in self.inside[: self.PROMPTS].T]
        self.terrain = SearchSpace(self.PROMPTS, groups, self.SETTINGS, samples=4, sampling=True)

    def _statement(self, prompts, settings, samples):
        rates = [self.BASE + self.gap(self.inside[each], settings) + self.offsets[each] for each in prompts]
        levels = []
        for own in (np.clip(rates, 0, 1), [self.BASE] * len(rates)):
            cells = [[Tally.of_hits(int(hits), samples, samples)] for hits in self.random.binomial(samples, own)]
            levels.append(Level(Arm.of(cells, list(map(str, prompts)), random=False)))
        return Beyond(Gap(*levels), 1, self.BY)

    def rehearse(self, trials):
        return [-self._statement(*trial, samples=2).slack() for trial in trials]

    def explore(self, trials):
        paid, self.left = trials[: self.left], max(self.left - len(trials), 0)
        return self.rehearse(paid)

    def confirm(self, regions, alpha):
        held_out = (self.PROMPTS + np.flatnonzero(self.inside[self.PROMPTS :, each.group]) for each in regions)
        statements = (self._statement(own, each.settings, 4) for own, each in zip(held_out, regions, strict=True))
        return [bool((~statement).shown(alpha)) for statement in statements]
