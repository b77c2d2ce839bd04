"""Broken text decides nothing: a check's statement must be shown on all its samples, and on the unbroken ones alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from octopus_check.checks.guard import (
    BROKEN,
    can_show_damage,
    damage_side,
    guarded_arms,
    guarded_doses,
    guarded_reads,
    needs_guard,
)
from octopus_check.checks.populations import statement_of
from octopus_check.checks.search_record import SearchRecord
from octopus_check.checks.selections import ResolvedSelection, Selection
from octopus_check.core.data.samples import Member, Sample
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.flagged import Remains, Tallies, remains_of
from octopus_check.evidence.lock.freshness import Stale
from octopus_check.evidence.units import Unit, unbroken_arm
from octopus_check.evidence.view import View
from octopus_check.metrics.detectors.coherence import Unbroken
from octopus_check.stats.arms import Arm, Truth
from octopus_check.stats.estimates import Level
from octopus_check.stats.gaps import with_gaps_closed
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.stats.statements import Statement, format_value
from octopus_check.stats.unbroken import OnBoth, Stacked, Undecidable

SamplePosition = tuple[int, str, int]  # a sample's direction, its prompt, and its position in their cell
LACKING = "the lock has no tallies of the unbroken samples alone"


@dataclass(frozen=True)
class Flagged:
    """One coefficient of a selection, and how much of it the detector flags."""

    selection: Selection
    label: str
    detector: str
    flagged: int
    samples: int
    share: float  # weighed as the check's estimate is
    is_known: bool  # False if an older lock cannot say, so that all count as flagged

    @classmethod
    def of(cls, view: View, dose: Selection) -> "Flagged":
        check, flags = view.claim_check.check, view.flags(dose)
        flagged, samples = round(float((flags.mean * flags.n).sum())), int(flags.n.sum())
        share = round(float(Level(view.weighed(flags), check.pooled).estimate), 9)
        return cls(dose, view.pick(dose).label, check.coherence, flagged, samples, share, view.knows_flags(dose))

    def __str__(self) -> str:
        if not self.is_known:
            return f"the lock has no current tallies of {self.detector} {self.label}, so any sample may be broken"
        text = f"the arm {self.label} is broken: {self.detector} flags {self.flagged} of its {self.samples} samples"
        is_uneven = self.flagged <= BROKEN * self.samples
        return text + f", and {format_value(self.share, True)} of the average prompt's" * is_uneven


def flagged_arms(view: View) -> list[Flagged]:
    return _flagged(view, guarded_arms(view.claim_check.check, view))


def flagged_candidates(view: View) -> list[Flagged]:
    """The cells on which a coefficient was chosen."""
    doses = (dose for each in view.choices for dose in guarded_doses(view.claim_check.check, view, each.candidates))
    return _flagged(view, doses)


def _flagged(view: View, doses: Iterable[Selection]) -> list[Flagged]:
    return [arm for dose in doses if (arm := Flagged.of(view, dose)).flagged]


def prompts_without_text(view: View) -> int:
    """How many of the check's prompts some arm lacks, once the broken samples are left out."""
    check, unbroken = view.claim_check.check, UnbrokenView(view)
    with suppress(Stale, ClaimError):
        lost = (unbroken.arm(*read).lost - view.any_arm(*read).lost for read in check.leading_reads())
        return len(frozenset[str]().union(*lost))
    return 0


def _mostly_broken(view: View, selection: Selection) -> list[Flagged]:
    """Features that are judged one by one are guarded one by one, through `Arm.broken`."""
    check = view.claim_check.check
    if check.share_of_features and view.pick(selection).population:
        return []
    if selection.choose:
        candidates = _mostly_broken(view, selection.candidates)
        if len(candidates) == len(view.pick(selection).coefficients):
            return candidates
    arms = (Flagged.of(view, dose) for dose in guarded_doses(check, view, selection))
    return [arm for arm in arms if arm.share > BROKEN]


def broken_arms(view: View) -> list[Flagged]:
    """Those that keep the check from being decided, whatever the others show."""
    check = view.claim_check.check
    selections = (each for each in check.selections().values() if not can_show_damage(check, view, each))
    return [arm for selection in selections for arm in _mostly_broken(view, selection)]


def standing_in_the_way(view: View, statement: Statement, alpha: float) -> list[Flagged]:
    """For an inconclusive check. An arm that could have shown damage counts if it would have shown something else."""
    if broken := broken_arms(view):
        return [arm for arm in broken if arm.is_known]
    if not is_withheld(statement, alpha):
        return []
    check = view.claim_check.check
    is_opposite = not check.statement(view).shown(alpha)

    def is_enough(arm: Flagged) -> bool:
        own = UnbrokenView(view, only=arm.selection).statement()
        return not (~own if is_opposite else own).shown(alpha)

    return [
        arm
        for each in check.selections().values()
        for arm in _mostly_broken(view, each)
        if arm.is_known and is_enough(arm)
    ]


def is_withheld(statement: Statement, alpha: float) -> bool:
    """Whether all the samples show it, and the unbroken ones do not."""
    return isinstance(statement, OnBoth) and bool(statement.whole.shown(alpha) and not statement.shown(alpha))


def is_at_worst(view: View) -> bool:
    """Whether the unbroken samples are known only by their number, or not at all."""
    check = view.claim_check.check
    if not all(map(view.knows_flags, guarded_arms(check, view))):
        return True
    reads = [] if broken_arms(view) else guarded_reads(check, view)
    return any(remains_of(view.store, view.need(*read), check.coherence).extremes for read in reads)


def guarded_statement(view: View) -> Statement:
    """What every verdict is about."""
    whole = statement_of(view.claim_check.check, view)
    if isinstance(whole, ShareOfFeatures):
        whole = replace(whole, silent=tuple(view.all_silent_features()))
    if broken := broken_arms(view):
        unbroken: Statement = Undecidable(str(broken[0]))
    elif not (flagged_arms(view) or any(each.passed_over or not each.is_certain for each in view.choices.values())):
        return whole
    elif isinstance(whole, ShareOfFeatures):
        of_feature = cache(UnbrokenView(view).statement)
        unbroken = Stacked(list(map(of_feature, whole.features)))
    else:
        unbroken = UnbrokenView(view).statement()
    if isinstance(whole, ShareOfFeatures):
        return replace(whole, each=OnBoth(whole.each, unbroken))
    return OnBoth(whole, unbroken)


class UnbrokenView(View):
    """The same evidence, less what the detector flags in every arm, or `only` in one."""

    def __init__(self, view: View, only: Selection | None = None) -> None:
        vars(self).update(vars(view))
        self._whole, self._check, self._only = view, view.claim_check.check, only
        self._feature: Member | None = None
        self._cells_left = cache(self._read_cells_left)

    def statement(self, feature: Member | None = None) -> Statement:
        """The check's own, of one feature or of the whole arms."""
        self._feature = feature
        if not all(choice.is_certain for choice in self.choices.values()):
            return Undecidable(f"{LACKING}, on which another coefficient might have been chosen")
        try:
            return self._check.statement(self)
        except Stale:
            return Undecidable(LACKING)
        except (ClaimError, Invalid) as error:  # all the samples gave a statement, so too few of them are left
            return Undecidable(f"without the broken samples, {error}")

    def pick(self, selection: Selection) -> ResolvedSelection:
        picked = super().pick(selection)
        return replace(picked, label=f"{picked.label} (unbroken)")

    # Arms

    def _judged_arm(self, selection: Selection, metric: str) -> Arm:
        check, whole = self._check, self._of_the_feature(self._whole._judged_arm(selection, metric))
        is_included = self._only is None or self.claim.covers(selection, self._only)
        if not (is_included and guarded_doses(check, self, selection) and needs_guard(check, self, selection, metric)):
            return whole
        broken = self.broken_directions(selection)
        is_broken = bool(_mostly_broken(self._whole, selection))
        if self._feature is not None and self.pick(selection).population:
            is_broken = bool(broken[self.any_arm(selection, metric).features.index(self._feature)])
        arms: Sequence[Arm | None] = [whole, None, None]
        if not is_broken:
            arms = [self._finished(*each, broken) for each in self._cells_left(selection, metric)]
        main, *sides = arms if len(arms) > 1 else [*arms] * 3
        assert main is not None
        if check.rests_on_limits and (side := damage_side(self.registry, metric, float(whole.estimate))):
            sides[side < 0] = whole  # broken text may show that an arm is more damaged, and never that it is less
        return main if sides[0] is sides[1] is main else replace(main, stand_ins=(sides[0], sides[1]))

    def _read_cells_left(self, selection: Selection, metric: str) -> list[tuple[Arm, Truth]]:
        """An arm, with the cells that it has. From a lock that lacks them, the least and the most follow it."""
        remains, units = self._remains(selection, metric), self._units_left(selection)
        whole = self.any_arm(selection, metric)
        needs_values = self._check.needs_values and self._averages_values(selection, whole)
        if remains.extremes and (needs_values or not self._check.rests_on_limits):
            raise Stale(self.claim, "lacks the unbroken samples")
        versions = (remains.tallies, *(remains.extremes or ()))
        arms = [unbroken_arm(whole, tallies, units, self.doses(selection)) for tallies in versions]
        if needs_values:
            name = Unbroken.name_in(self.registry, metric, self._check.coherence)
            arms = [(replace(arm, values=self._values_by_cell(selection, name, arm, units)), own) for arm, own in arms]
        return arms

    def _remains(self, selection: Selection, metric: str) -> Remains:
        """Of each coefficient apart, since the detector may not be able to read them all."""
        check, tallies, extremes = self._check, Tallies(), []
        guarded = guarded_doses(check, self, selection)
        for dose in [selection] if selection.choose else map(selection.only, self.pick(selection).coefficients):
            own = Remains(self.found(dose, metric).tallies)
            if dose in guarded:
                own = remains_of(self.store, self.need(dose, metric), check.coherence)
            tallies |= own.tallies
            extremes += [own.extremes] if own.extremes else []
        least, most = (
            tallies | {point: each for own in extremes for point, each in own[end].items()} for end in (0, 1)
        )
        return Remains(tallies, (least, most) if extremes else None)

    def _units_left(self, selection: Selection) -> list[Unit]:
        """A spelling or a rewording that is wholly broken in one arm is left out of all, so that they stay alike."""
        return [
            replace(unit, spellings=tuple(each for each in unit.spellings if each not in self._lost_prompts))
            if unit.spellings[1:]
            else unit
            for unit in self.units.read(selection)
        ]

    @cached_property
    def _lost_prompts(self) -> set[str]:
        lost: set[str] = set()
        for dose, metric in guarded_reads(self._check, self):
            if not _mostly_broken(self._whole, dose):
                need = self.need(dose, metric)
                left = {point.prompt for point in remains_of(self.store, need, self._check.coherence).tallies}
                lost |= {point.prompt for point in need.points} - left
        return lost

    def _finished(self, arm: Arm, present: Truth, broken: Truth) -> Arm:
        kept = np.flatnonzero(present.any(0)).tolist()
        if arm.features and self._feature is not None:
            kept = [arm.features.index(self._feature)]
        elif arm.features:  # a broken feature stays, and counts as the worst that it could be
            arm, kept = replace(arm, broken=broken | ~present.any(0)), np.argsort(arm.features).tolist()
        if not present[:, kept].any():
            raise ClaimError("nothing is left of an arm")
        if not arm.features:
            arm = replace(arm, lost_directions=frozenset(range(arm.directions)).difference(kept))
        arm = with_gaps_closed(arm.with_directions(kept), present[:, kept])
        if arm.broken is not None and not arm.broken.any():
            arm = replace(arm, broken=None)
        return self._of_the_feature(arm)

    def _of_the_feature(self, arm: Arm) -> Arm:
        if self._feature is None or not arm.features:
            return arm
        own = arm.with_directions([arm.features.index(self._feature)])
        return replace(own, random=False, features=(), shares_samples=False, broken=None)

    # Facts

    def _samples(self, selection: Selection) -> list[Sample]:
        """Where a sample is broken, its counterpart in each other arm is left out too, so that they stay in step."""
        samples = super()._samples(selection)
        if not guarded_doses(self._check, self, selection):
            return samples
        return [sample for place, sample in self._placed(selection) if place not in self._broken_places]

    def _placed(self, selection: Selection) -> Iterator[tuple[SamplePosition, Sample]]:
        for point, samples in self.store.samples(*self._cells(selection)).items():
            yield from (((point.direction, point.prompt, index), sample) for index, sample in enumerate(samples))

    @cached_property
    def _broken_places(self) -> set[SamplePosition]:
        broken: set[SamplePosition] = set()
        for dose in guarded_arms(self._check, self):
            placed = dict(self._placed(dose))
            left = set(self.store.unflagged(self.claim.sweep_of(dose), self._check.coherence, [[*placed.values()]])[0])
            broken |= {place for place, sample in placed.items() if sample not in left}
        return broken

    def _fact(self, parts: tuple[object, ...], setups: list[Setup], recorded: bool, compute: Callable[[], Any]) -> Any:
        detector = self.registry.fingerprint(self._check.coherence)
        return super()._fact((*parts, "unbroken", detector), setups, recorded, compute)

    def searched(self, alpha: float) -> SearchRecord:
        """A search applies the rule to each prompt as it goes."""
        return self._whole.searched(alpha)
