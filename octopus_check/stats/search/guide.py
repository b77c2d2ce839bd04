"""Chooses the next batch of cases to try, from the scores of those tried so far.

It is Bayesian optimisation: a Gaussian process on the ranks of the scores, and expected improvement. Hypothesis's own
`target` proposes one example at a time, and steps between neighbouring integers, which says nothing of a slot's words.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy import special

from octopus_check.stats.arms import Array

Case = tuple[int, ...]  # a choice on each axis, of which 0 is the simplest
ChoiceIndices = NDArray[np.int64]
INTERACTION = 0.3  # the share of the variance that is put down to pairs of axes
NOISE = {True: 0.02, False: 0.5}  # the variance of a score about its expectation, by whether scores are exact
REMEMBERED = 256  # cases, since the cost of the process grows with their cube
CANDIDATES = 128  # of each kind, for a batch of up to this many
PARENTS = 6
LEAST_CASES, LEAST_SAMPLES = 8, 128  # in a batch, to keep the model busy


@dataclass(frozen=True, eq=False)
class Coordinate:
    size: int
    traits: Array | None = None  # [choice, trait], with rows of unit length. Choices that share traits score alike

    def likeness(self, one: ChoiceIndices, other: ChoiceIndices) -> Array:
        same = (one[:, None] == other[None, :]).astype(float)
        if self.traits is None:
            return np.asarray(same)
        return np.asarray(np.maximum(same, self.traits[one] @ self.traits[other].T))


class Guide:
    """A higher score is nearer to failing. The same seed and scores give the same cases."""

    def __init__(self, axes: Sequence[Coordinate], seed: int, exact: bool) -> None:
        self.axes, self.noise = axes, NOISE[exact]
        self.scores: dict[Case, float] = {}
        self._random = Random(seed)

    @property
    def untried(self) -> int:
        return math.prod(axis.size for axis in self.axes) - len(self.scores)

    def best(self, count: int) -> list[Case]:
        return sorted(self.scores, key=lambda case: -self.scores[case])[:count]

    def propose(self, count: int, last: int | None = None) -> list[Case]:
        """Untried cases: at random while all scores are equal, and then those most likely to beat the best.

        With `last`, all make that choice on the last axis, and there may be fewer.
        """
        is_informed, wanted = len(set(self.scores.values())) > 1, max(CANDIDATES, count)
        cases = [*self._at_random(wanted), *(self._offspring(wanted) if is_informed else ())]
        if last is not None:
            cases = [(*case[:-1], last) for case in cases]
        candidates = [case for case in dict.fromkeys(cases) if case not in self.scores]
        if not is_informed or len(candidates) <= count:
            return candidates[:count]
        return self._most_promising(candidates, count)

    def expected(self, cases: Sequence[Case]) -> Array:
        """What the scores so far suggest for other cases, on a scale of their own."""
        known, ranks = self._known()
        return self._covariance(cases, known) @ np.linalg.solve(self._noisy_covariance(known), ranks)

    def _below(self, size: int) -> int:
        return int(self._random.random() * size)  # the one method whose results Python promises to keep

    def _at_random(self, count: int) -> list[Case]:
        if self.untried <= 2 * count:
            everything = itertools.product(*(range(axis.size) for axis in self.axes))
            untried = [case for case in everything if case not in self.scores]
            return sorted(untried, key=lambda _: self._random.random())[:count]
        drawn: dict[Case, None] = {}
        while len(drawn) < count:
            case = tuple(self._below(axis.size) for axis in self.axes)
            if case not in self.scores:
                drawn[case] = None
        return list(drawn)

    def _offspring(self, count: int) -> Iterator[Case]:
        """The best cases with one choice changed, and with the choices of two of them mixed."""
        parents = self.best(PARENTS)
        for _ in range(count):
            parent, changed = parents[self._below(self._below(len(parents)) + 1)], self._below(len(self.axes))
            yield (*parent[:changed], self._below(self.axes[changed].size), *parent[changed + 1 :])
            other = parents[self._below(len(parents))]
            yield tuple(pair[self._below(2)] for pair in zip(parent, other, strict=True))

    def _known(self) -> tuple[list[Case], Array]:
        """The best and the latest cases, with normal scores in place of their own, which may have any scale."""
        latest = itertools.islice(reversed(self.scores), REMEMBERED)
        cases = list(dict.fromkeys([*self.best(REMEMBERED // 2), *latest]))[:REMEMBERED]
        scores, ordered = [self.scores[case] for case in cases], np.sort(list(self.scores.values()))
        ranks = (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / 2
        return cases, np.asarray(special.ndtri(ranks / len(ordered)))

    def _covariance(self, one: Sequence[Case], other: Sequence[Case]) -> Array:
        columns = zip(self.axes, np.array(one).T, np.array(other).T, strict=True)
        likeness = np.mean([axis.likeness(own, others) for axis, own, others in columns], axis=0)
        return np.asarray((1 - INTERACTION) * likeness + INTERACTION * likeness**2)

    def _noisy_covariance(self, cases: Sequence[Case]) -> Array:
        return self._covariance(cases, cases) + self.noise * np.eye(len(cases))

    def _most_promising(self, candidates: list[Case], count: int) -> list[Case]:
        """Each pick is taken to score as expected, so that the next tries something else (the kriging believer)."""
        known, ranks = self._known()
        cross = self._covariance(candidates, known)
        weights = np.linalg.solve(self._noisy_covariance(known), cross.T).T
        gain, covariance = weights @ ranks - ranks.max(), self._covariance(candidates, candidates) - weights @ cross.T
        picked: list[int] = []
        for _ in range(count):
            promise = _expected_improvement(gain, np.sqrt(np.maximum(covariance.diagonal(), 1e-9)))
            promise[picked] = -1
            picked.append(int(np.argmax(promise.round(9))))  # so that rounding breaks no tie
            column = covariance[picked[-1]]
            covariance = covariance - np.outer(column, column) / (max(column[picked[-1]], 0) + self.noise)
        return [candidates[index] for index in picked]


def _expected_improvement(gain: Array, spread: Array) -> Array:
    z = gain / spread
    return np.asarray(gain * special.ndtr(z) + spread * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))


def batch_size(tried: int, samples: int) -> int:
    """Small batches learn sooner, and large ones run faster, so they grow. Each case generates `samples`, or none."""
    return max(LEAST_CASES, math.ceil(LEAST_SAMPLES / samples) if samples else 0, min(tried // 4, CANDIDATES))
