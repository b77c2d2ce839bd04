"""The search behind `challenge`: a region is some prompts under some settings.

It explores single prompts, rehearses the regions that they point to, and then has a few confirmed on held-out prompts.
Only the confirmations have an error rate, since nothing else sees those prompts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from octopus_check.stats.search.guide import Case, Coordinate, Guide, batch_size
from octopus_check.stats.search.shrinking import shrunk

SHORTLIST, CONFIRMED = 12, 3  # regions
REHEARSED = 16  # prompts of a region, at most
MOST_EXPLORED = 768
SIMPLICITY = 0.9  # of two regions that look alike, that with fewer conditions goes first


class Region(NamedTuple):
    group: int  # 0 is all prompts
    settings: Case  # 0 is as written

    @property
    def conditions(self) -> int:
        return sum(map(bool, (self.group, *self.settings)))


class Trial(NamedTuple):
    prompts: tuple[int, ...]  # among those that are explored
    settings: Case


class Subject(Protocol):
    """A check that can be tried under other conditions. A budget may cut a batch of answers short."""

    def explore(self, trials: Sequence[Trial]) -> list[float]:
        """How far each trial's estimates are on the wrong side of the check, or -inf if they are no evidence."""

    def rehearse(self, trials: Sequence[Trial]) -> list[float]:
        """The same, from another part of the budget."""

    def confirm(self, regions: Sequence[Region], alpha: float) -> list[bool]:
        """Whether the check is refuted in each, on evidence that neither of the others reads."""


@dataclass(frozen=True)
class SearchSpace:
    prompts: int  # how many may be explored
    groups: Sequence[Sequence[int]]  # the explored members of each, with all prompts first
    settings: Sequence[int]  # the number of choices of each
    samples: int  # that a trial of one prompt generates
    sampling: bool = False  # whether the last setting is of sampling, which all rows of a model's batch must share
    by_prompt: bool = False  # whether the check is about each prompt, so that a group's worst one stands for it


@dataclass
class Hunt:
    explored: dict[Case, float] = field(default_factory=dict)  # by prompt and settings
    rehearsed: dict[Region, float] = field(default_factory=dict)
    confirmations: dict[Region, bool] = field(default_factory=dict)
    found: Region | None = None
    simplest: Region | None = None


def hunt(subject: Subject, space: SearchSpace, seed: int, alpha: float) -> Hunt:
    guide = Guide([_prompt_axis(space), *map(Coordinate, space.settings)], seed, exact=not space.samples)
    _explore(subject, guide, space)
    result = Hunt(guide.scores)
    if not result.explored:
        return result
    _rehearse(subject, space, result, _shortlist(guide, space))
    suspects = _suspects(result.rehearsed, space)
    if not suspects:
        return result
    each = alpha / (2 * len(suspects))  # any of them, or its shrunk form, may be the one that is reported
    result.confirmations.update(zip(suspects, subject.confirm(suspects, each), strict=False))
    if refuted := [region for region, is_refuted in result.confirmations.items() if is_refuted]:
        result.found = min(refuted, key=lambda region: region.conditions)
        simpler = _shrunk(subject, space, result, result.found)
        if simpler not in result.confirmations:
            result.confirmations.update(zip([simpler], subject.confirm([simpler], each), strict=False))
        result.simplest = simpler if result.confirmations.get(simpler) else result.found
    return result


def _prompt_axis(space: SearchSpace) -> Coordinate:
    """Prompts are alike as far as they are in the same groups."""
    traits = np.zeros((space.prompts, len(space.groups)))
    for number, members in enumerate(space.groups[1:]):
        traits[list(members), number] = 1
    own = 0.5  # each prompt is also unlike all others
    return Coordinate(space.prompts, traits / np.sqrt(traits.sum(1, keepdims=True) + own))


def _explore(subject: Subject, guide: Guide, space: SearchSpace) -> None:
    while guide.untried and len(guide.scores) < MOST_EXPLORED:
        count = batch_size(len(guide.scores), space.samples)
        cases = guide.propose(count, _next_sampling(guide) if space.sampling else None) or guide.propose(count)
        scores = subject.explore([Trial(case[:1], case[1:]) for case in cases])
        guide.scores.update(zip(cases, scores, strict=False))
        if len(scores) < len(cases):
            return


def _next_sampling(guide: Guide) -> int:
    """Each once, with the farthest from what is written first, and then whichever promises most."""
    untried = set(range(guide.axes[-1].size)) - {case[-1] for case in guide.scores}
    return max(untried) if untried else guide.propose(1)[0][-1]


def _shortlist(guide: Guide, space: SearchSpace) -> list[Region]:
    """Regions around the worst cases, by the scores that are expected in them. Half of the list names no group."""
    worst = guide.best(4 * SHORTLIST)
    groups_of = _groups_by_prompt(space)
    if space.by_prompt:
        return [Region(groups_of[case[0]][-1], case[1:]) for case in worst[:SHORTLIST]]
    regions = {Region(0, (0,) * len(space.settings)): None}
    for prompt, *settings in worst:
        regions |= {Region(group, each): None for group in groups_of[prompt] for each in _parts(tuple(settings))}
    expected = {
        settings: guide.expected([(prompt, *settings) for prompt in range(space.prompts)])
        for settings in {region.settings for region in regions}
    }

    def promise(region: Region) -> float:
        mean = float(expected[region.settings][list(space.groups[region.group])].mean())
        return round(mean * SIMPLICITY**region.conditions, 9)

    ranked = sorted(regions, key=promise, reverse=True)
    whole, grouped = ([region for region in ranked if bool(region.group) == named] for named in (False, True))
    chosen = {*whole[: SHORTLIST // 2], *grouped[: SHORTLIST - min(len(whole), SHORTLIST // 2)]}
    return [region for region in ranked if region in chosen]


def _groups_by_prompt(space: SearchSpace) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for number, members in enumerate(space.groups):
        for prompt in members:
            groups.setdefault(prompt, []).append(number)
    return groups


def _parts(settings: Case) -> list[Case]:
    """The settings, each of them alone, and none."""
    none = (0,) * len(settings)
    return [settings, *((*none[:axis], choice, *none[axis + 1 :]) for axis, choice in enumerate(settings)), none]


def _rehearse(subject: Subject, space: SearchSpace, result: Hunt, regions: Sequence[Region]) -> None:
    new = [region for region in regions if region not in result.rehearsed]
    trials = [Trial(tuple(space.groups[region.group][:REHEARSED]), region.settings) for region in new]
    result.rehearsed.update(zip(new, subject.rehearse(trials) if trials else [], strict=False))


def _suspects(rehearsed: Mapping[Region, float], space: SearchSpace) -> list[Region]:
    """A larger group has more held-out prompts, and so is easier to confirm."""

    def strength(region: Region) -> float:
        size = min(len(space.groups[region.group]), 4 * REHEARSED)
        return rehearsed[region] * math.sqrt(size) * SIMPLICITY**region.conditions

    failing = [region for region, excess in rehearsed.items() if excess >= 0]
    return sorted(failing, key=strength, reverse=True)[:CONFIRMED]


def _shrunk(subject: Subject, space: SearchSpace, result: Hunt, found: Region) -> Region:
    """With each condition dropped or made milder, while the check fails by at least half as much."""

    def region_of(case: Case) -> Region:
        return Region(found.group if case[0] or space.by_prompt else 0, case[1:])

    def failing(cases: list[Case]) -> list[Case]:
        milder = [case for case in cases if all(own <= most for own, most in zip(case, start, strict=True))]
        _rehearse(subject, space, result, list(dict.fromkeys(map(region_of, milder))))
        return [case for case in milder if result.rehearsed.get(region_of(case), -math.inf) >= enough]

    start, enough = (int(bool(found.group)), *found.settings), result.rehearsed[found] / 2
    return region_of(shrunk(start, (2, *space.settings), failing))
