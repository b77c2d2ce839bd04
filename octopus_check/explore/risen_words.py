"""The nouns that steering made commoner, in samples that have been drawn already."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from octopus_check.checks.guard import BROKEN
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Sample
from octopus_check.session import Session

ERROR_RATE = 0.01  # of listing any word that did not rise, among all words, coefficients and features


@dataclass(frozen=True)
class RisenWord:
    word: str  # a noun's lemma
    coefficient: float
    unsteered: int  # samples that have it
    steered: int  # samples that have it and are not broken
    samples: int  # at each coefficient, broken or not

    @property
    def rise(self) -> int:
        return self.steered - self.unsteered

    @property
    def text(self) -> str:
        return f"{self.word} {self.unsteered} to {self.steered} of {self.samples} at {self.coefficient:g}"


class Candidate(NamedTuple):
    counts: RisenWord
    changes: list[int]  # in its count, for each prompt that has it in some sample of either arm


def candidates(session: Session, sweep: Sweep, detector: str) -> list[Candidate] | None:
    """Each noun at each coefficient where most text is unbroken. None if there is no such coefficient."""
    prompts = session.prompts_of(sweep)
    arms: dict[float, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for point, own in session.samples(sweep).items():
        arms[point.coefficient][prompts[point.prompt].as_written.id] += own  # its rewordings go with a prompt
    unsteered = arms.pop(0)
    found, any_unbroken = [], False
    for coefficient, steered in arms.items():
        samples = list(itertools.chain(*steered.values()))
        broken = set(itertools.compress(samples, session.values(sweep, detector, samples)))
        if len(broken) <= BROKEN * len(samples):  # beyond that, what the detector misses is suspect too
            any_unbroken = True
            found += compared(session, unsteered, steered, broken, coefficient)
    return found if any_unbroken else None


def compared(
    session: Session,
    unsteered: Mapping[str, list[Sample]],
    steered: Mapping[str, list[Sample]],
    broken: set[Sample],
    coefficient: float,
) -> list[Candidate]:
    """Broken samples are left out of the steered counts only, so that leaving them out can never make a rise."""
    session.noun_counts([*itertools.chain(*unsteered.values(), *steered.values())])  # parses them in shared batches
    before, after, changes = Counter[str](), Counter[str](), defaultdict(list)
    for prompt, own in steered.items():
        was = session.noun_counts(unsteered[prompt])
        now = session.noun_counts([sample for sample in own if sample not in broken])
        before.update(was)
        after.update(now)
        # Which words are looked at must not depend on the arm that has them, so here broken samples count.
        for word in was | session.noun_counts(own):
            changes[word].append(now[word] - was[word])
    total = sum(map(len, steered.values()))
    return [
        Candidate(RisenWord(word, coefficient, before[word], after[word], total), own)
        for word, own in changes.items()
        if word.isalpha()
    ]


def chance_of(changes: Iterable[int]) -> float:
    """The exact chance of a total this large, if each prompt's change were as likely to have the other sign."""
    chances, rises = np.ones(1), 0  # by the sum of the changes that come out positive
    for change in filter(None, changes):
        chances = (np.pad(chances, (0, abs(change))) + np.pad(chances, (abs(change), 0))) / 2
        rises += max(change, 0)
    return float(chances[rises:].sum())


def beyond_noise(by_feature: Mapping[int, list[Candidate]]) -> dict[int, list[RisenWord]]:
    """Each feature's words, largest rise first, each at the coefficient of its largest rise that is beyond noise.

    The correction is Bonferroni's, less the words that are in too few prompts to pass it (Tarone's method).
    """
    spreads = np.array([len(each.changes) for own in by_feature.values() for each in own])
    fewest = next(count for count in itertools.count(1) if 0.5**count * max((spreads >= count).sum(), 1) <= ERROR_RATE)
    level = ERROR_RATE / max((spreads >= fewest).sum(), 1)
    found = {}
    for feature, own in by_feature.items():
        passed = [counts for counts, changes in own if len(changes) >= fewest and chance_of(changes) <= level]
        best: dict[str, RisenWord] = {}
        for each in sorted(passed, key=lambda each: (-each.rise, each.word, abs(each.coefficient))):
            best.setdefault(each.word, each)
        found[feature] = list(best.values())
    return found
