"""The evidence as one check sees it at one look."""

import copy
import itertools
import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel

from octopus_check.checks.guard import (
    BROKEN,
    can_show_damage,
    damage_side,
    guarded_arms,
    guarded_doses,
    guarded_reads,
    metrics_read,
    needs_guard,
)
from octopus_check.checks.protocols import Power, RankingQuery
from octopus_check.checks.search_record import SearchRecord
from octopus_check.checks.selections import Conditions, ResolvedSelection, Selection
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.rounds import size_at, sweeps_of
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.revisions import raised
from octopus_check.core.data.samples import Member, Point, Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.providers import provenance
from octopus_check.core.parsing.references import File
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.choices import Candidate, Choice, best_of
from octopus_check.evidence.corpus.label_tests import LabelTests
from octopus_check.evidence.flagged import are_flags_unknown, flags_of, remains_of
from octopus_check.evidence.lock.entries import LockedFact
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.origin import measured_conditions, untidy_prompts
from octopus_check.evidence.recordings.blanks import require_completions
from octopus_check.evidence.saes.sae_features import Pooled, SaeFeatures
from octopus_check.evidence.saes.sae_measures import SaeMeasures
from octopus_check.evidence.search.searching import Search
from octopus_check.evidence.sources.model_sweep import local_folders, setups_of
from octopus_check.evidence.staleness import ranking_revision
from octopus_check.evidence.store import Store
from octopus_check.evidence.sweep_evidence import flattened
from octopus_check.evidence.units import Doses, Unit, Units, arm_of, padded, unbroken_arm, values_by_cell
from octopus_check.metrics.base import MetricRegistry
from octopus_check.stats.arms import Arm, Array, Lever, Truth

LABELS = {"name", "tags", "expect", "reason", "live_only"}  # keys of a check that change none of its facts


def _files_in(value: object) -> Iterator[File]:
    """The files that a check's keys name, at any depth."""
    if isinstance(value, File):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from _files_in(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _files_in(item)


class View:
    def __init__(self, store: Store, claim_check: ClaimCheck, look: int) -> None:
        self.store, self.claim_check, self.claim, self.look = store, claim_check, claim_check.claim, look
        self.units = Units(store, claim_check, look)
        self.sources: set[str] = set()
        self.facts: dict[str, LockedFact] = {}  # by fingerprint, in the order in which the check asked
        self.asides: set[str] = set()  # those of the facts that are no evidence for the verdict
        self.choices: dict[Selection, Choice] = {}  # empty until `choose_doses`
        self._is_computing_a_fact = False
        self.growth: dict[Lever, int] = {}  # for advice; see `projected`
        self.differences: dict[str, str] | None = None  # between its arms, once they have been found fair

    @property
    def registry(self) -> MetricRegistry:
        return self.claim.registry

    @property
    def setup(self) -> Setup:
        return self.claim.setup

    def pick(self, selection: Selection) -> ResolvedSelection:
        return self.store.once(("picked", self.claim, selection), partial(self._pick, selection))

    def _pick(self, selection: Selection) -> ResolvedSelection:
        if (sweep := self.claim.sweep_of(selection)).is_counted_by_model:
            self.store.origin(self.claim, sweep)
        picked = self.claim.pick(selection)
        if selection.choose:
            picked = replace(picked, label=f"{picked.label} (chosen coefficient)")
        if self.store.is_recorded(sweep):  # with no text there is none to guard, and a remark says so
            origin = self.store.origin(self.claim, sweep)
            has_text = origin.has_completions and (picked.steered or not origin.has_textless_baseline)
            picked = replace(picked, generates=sweep.generates and has_text, shows_damage=origin.has_damage)
        features = sweep.spec.each_feature
        return replace(picked, drawn=bool(features and features.sample))

    def overlap(self, first: Selection, second: Selection) -> bool:
        return self.claim.overlap(first, second)

    def stated(self, selection: Selection) -> Conditions:
        return self.claim.stated(selection)

    def unit_names(self, selection: Selection) -> list[str]:
        """The prompts that this look reads, in a fixed order, with one id for all spellings of each."""
        return [unit.name for unit in self.units.read(selection)]

    def doses(self, selection: Selection) -> Doses:
        """Until a selection's coefficient has been chosen, any of them may be needed."""
        if selection in self.choices:
            return tuple((at,) for at in self.choices[selection].doses)
        picked = self.pick(selection)
        return (picked.coefficients,) * (picked.directions or 1)

    def _key(self, selection: Selection) -> Hashable:
        """Equal for selections that read the same samples, in this check or another."""
        return self.units.key(selection), self.doses(selection), size_at(self.claim.sweep_of(selection), self.look)

    def _cells(self, selection: Selection) -> tuple[Sweep, tuple[Point, ...], int | None]:
        """The sweep, the cells that this look reads, and how many samples of each."""
        sweep = self.claim.sweep_of(selection)
        points = self.store.once(("points", self._key(selection)), partial(self._points, selection))
        return sweep, points, size_at(sweep, self.look)

    def _points(self, selection: Selection) -> tuple[Point, ...]:
        doses, prompts = (
            self.doses(selection),
            sorted(each for unit in self.units.read(selection) for each in unit.spellings),
        )
        points = self.claim.sweep_of(selection).points(self.claim.pick(selection).coefficients, prompts)
        return tuple(point for point in points if point.coefficient in doses[point.direction])

    def need(self, selection: Selection, metric: str) -> Need:
        sweep, points, size = self._cells(selection)
        return Need(self.claim, sweep, metric, points, size)

    def needs(self) -> list[Need]:
        check = self.claim_check.check
        needs = [self.need(*read) for read in check.reads()]
        # Loading refuses this too, but cannot see into published prompt files.
        for one, other in itertools.combinations(needs, 2):
            if (one.sweep, one.metric) == (other.sweep, other.metric) and set(one.points) & set(other.points):
                raise Invalid("the two selections share cells; narrow them with `at` or `prompts`")
        guarding = [self.need(arm, check.coherence) for arm in guarded_arms(check, self) if self.knows_flags(arm)]
        return needs + guarding + self._choosing_needs()

    def _choosing_needs(self) -> list[Need]:
        check, needs = self.claim_check.check, []
        for selection in filter(lambda each: each.choose, check.selections().values()):
            self.units.require_unseen(selection.candidates)
            needs.append(self.need(selection.candidates, check.choice_metric(selection)))
            guarded = filter(self.knows_flags, guarded_doses(check, self, selection.candidates))
            needs += [self.need(arm, check.coherence) for arm in guarded]
        return needs

    def guarded_needs(self) -> list[Need]:
        """Those of `needs` that are also read on the unbroken samples alone."""
        check = self.claim_check.check
        reads = guarded_reads(check, self)
        for selection in filter(lambda each: each.choose, check.selections().values()):
            metric = check.choice_metric(selection)
            if needs_guard(check, self, selection, metric):
                reads += [(dose, metric) for dose in guarded_doses(check, self, selection.candidates)]
        return [self.need(*read) for read in reads]

    def choose_doses(self) -> None:
        """Make the check's choices, so that of the judged prompts only the chosen cells are needed."""
        if not self.choices and (needs := self._choosing_needs()):
            self.store.fetch(needs)
            check = self.claim_check.check
            choosing = [each for each in check.selections().values() if each.choose]
            self.choices.update({each: self._choice(each) for each in choosing})

    def _choice(self, selection: Selection) -> Choice:
        assert selection.choose is not None
        doses, metric = (
            sorted(self.pick(selection).coefficients, key=abs),
            self.claim_check.check.choice_metric(selection),
        )
        sign = -1 if selection.choose.best == "lowest" else 1
        return best_of({at: self._candidate(selection.candidates.only(at), metric, sign) for at in doses}, sign)

    def _candidate(self, candidate: Selection, metric: str, sign: int) -> Candidate:
        check, whole = self.claim_check.check, self.any_arm(candidate, metric)
        side, present = damage_side(self.registry, metric, float(whole.estimate)), whole.seen
        seeks_damage = side == sign and can_show_damage(check, self, candidate)
        if seeks_damage or not guarded_doses(check, self, candidate):
            return Candidate([whole] * 2, present, np.zeros(whole.directions, bool))
        ends, broken = [whole] * 2, self.broken_directions(candidate)
        if needs_guard(check, self, candidate, metric) and not broken.all():
            remains = remains_of(self.store, self.need(candidate, metric), check.coherence)
            for end, tallies in enumerate(remains.extremes or [remains.tallies] * 2):
                ends[end], present = unbroken_arm(whole, tallies, self.units.read(candidate), self.doses(candidate))
        return Candidate(ends, present, broken | ~np.asarray(present.any(0)))

    def reported(self) -> list[tuple[Selection, str]]:
        """What the verdict rests on, one coefficient at a time: for a chosen one, its candidates and then itself."""
        check, reads = self.claim_check.check, []
        for selection, metric in check.reads():
            cells, by = selection, metric
            if selection.choose:
                cells, by = selection.candidates, check.choice_metric(selection)
            reads += [(cells.only(at), by) for at in self.claim.pick(selection).coefficients]
            reads += [(selection, metric)] if selection.choose else []
        return reads

    def found(self, selection: Selection, metric: str) -> FoundTallies:
        if selection.choose:
            self.choose_doses()
        find = partial(self.store.find, self.need(selection, metric))
        found = self.store.once(("found", self._key(selection), metric), find)
        self.sources.add("lock" if found.locked else found.origin.evidence)
        return found

    def _require_declared(self, selection: Selection, metric: str | None = None) -> None:
        """The guard and the lock cover only what a check says that it reads."""
        check, picked = self.claim_check.check, self.claim.pick(selection)
        if metric not in (None, check.coherence, *check.metrics().values()):
            raise ClaimError(f"the check `{check.key}` reads {metric!r}, which its `metrics` do not list")
        declared = list(check.selections().values())
        declared += [each.candidates for each in declared if each.choose]
        if not any(self.claim.covers(own, selection) for own in declared):
            raise ClaimError(
                f"the check `{check.key}` reads cells of sweep {picked.sweep!r}, which its `selections` do not list"
            )

    def arm(self, selection: Selection, metric: str) -> Arm:
        self._require_declared(selection, metric)
        arm = self.weighed(self._judged_arm(selection, metric))
        for lever, factor in self.growth.items():
            arm = arm.grown(lever, factor)
        return arm

    def weighed(self, arm: Arm) -> Arm:
        """Each filling of a template counts the same, however many samples or rewordings it has."""
        return arm.evenly_weighed() if self.claim_check.check.is_census else arm

    def by_prompt(self) -> "View":
        """The same evidence for a check of a whole template, as if it stated `unit: prompt`."""
        view = copy.copy(self)
        view.claim_check = replace(self.claim_check, check=self.claim_check.check.model_copy(update={"unit": "prompt"}))
        return view

    def projected(self, growth: dict[Lever, int]) -> "View":
        """As if there were so many times as much of each lever."""
        view = copy.copy(self)
        view.growth = growth
        return view

    def _judged_arm(self, selection: Selection, metric: str) -> Arm:
        arm, check = self.any_arm(selection, metric), self.claim_check.check
        if check.needs_values and self._averages_values(selection, arm):
            arm = replace(arm, values=self._values_by_cell(selection, metric, arm, self.units.read(selection)))
        if undecided := [*self.broken_features(selection), *self.silent_features(selection, metric)]:
            arm = replace(arm, broken=np.isin(arm.features, undecided))
        return arm.with_features_sorted()

    def _averages_values(self, selection: Selection, arm: Arm) -> bool:
        """Whether a cell is the mean of several numbers: of samples, or of a prompt's spellings and rewordings."""
        if arm.is_rate or arm.n.max() == 1:
            return False
        return arm.nature == "sampled" or any(unit.spellings[1:] for unit in self.units.read(selection))

    def any_arm(self, selection: Selection, metric: str) -> Arm:
        """For reports, which show more than the check reads."""
        found = self.found(selection, metric)
        build = partial(arm_of, self.need(selection, metric), found, self.units.read(selection), self.doses(selection))
        return self.store.once(("arm", self._key(selection), metric), build)

    def knows_flags(self, dose: Selection) -> bool:
        check = self.claim_check.check
        return not are_flags_unknown(self.store, self.need(dose, check.coherence), check.coherence)

    def flags(self, dose: Selection) -> Arm:
        """The share of each cell that is broken."""
        check = self.claim_check.check
        if self.knows_flags(dose):
            self.found(dose, check.coherence)  # which counts among its sources
        need = self.need(dose, next(iter(metrics_read(check, dose)), check.coherence))

        def build() -> Arm:
            flags = flags_of(self.store, need, check.coherence)
            arm = arm_of(replace(need, metric=check.coherence), flags, self.units.read(dose), self.doses(dose))
            if need.sweep.spec.missing != "drop":
                return arm
            judged = arm.without(self.any_arm(dose, need.metric).lost)  # which the other prompts must not vouch for
            return judged if judged.prompts and judged.estimate > arm.estimate else arm

        return self.store.once(("flags", self._key(dose), need.metric, check.coherence), build)

    def broken_directions(self, selection: Selection) -> Truth:
        """For each direction, whether it is mostly broken at some coefficient, weighed as the check's estimate is."""
        check, broken = self.claim_check.check, np.zeros(self.pick(selection).directions or 1, bool)
        for flags in map(self.flags, guarded_doses(check, self, selection)):
            shares = np.average(flags.mean, 0, self.weighed(flags).n if check.pooled else None)
            broken |= shares.round(9) > BROKEN
        return broken | self.choices[selection].broken if selection.choose else broken

    def broken_features(self, selection: Selection) -> list[Member]:
        """Those of a population that count neither for the check nor against it."""
        check = self.claim_check.check
        if not (self.pick(selection).population and check.metrics()) or can_show_damage(check, self, selection):
            return []
        features = self.any_arm(selection, check.metrics_of(selection)[0]).features
        return sorted(itertools.compress(features, self.broken_directions(selection)))

    def silent_features(self, selection: Selection, metric: str) -> list[Member]:
        """Those of a population whose edit changed nothing. They too count neither for the check nor against it."""
        sweep = self.claim.sweep_of(selection)
        if not sweep.may_have_silent_features:
            return []
        need, features = self.need(selection, metric), self.any_arm(selection, metric).features
        if self.store.is_recorded(sweep):
            return sorted(features[direction] for direction in self.store.origin(self.claim, sweep).silent)
        parts = ("silent", self._identity(sweep), need.points, need.size, self.registry.fingerprint(metric))
        find = partial(self.store.once, ("silent", need), partial(self.store.idle_directions, need))
        return sorted(features[direction] for direction in self.aside(parts, setups_of(sweep), False, find))

    def all_silent_features(self) -> list[Member]:
        return sorted({feature for read in self.claim_check.check.reads() for feature in self.silent_features(*read)})

    def _values_by_cell(self, selection: Selection, metric: str, arm: Arm, units: Sequence[Unit]) -> Array:
        need = self.need(selection, metric)
        sweep, is_recorded = need.sweep, self.store.is_recorded(need.sweep)
        # None of the check's own keys is a part, since advice asks again with others.
        cells = self._identity(sweep), self._revision(sweep), need.points, need.size, [unit.spellings for unit in units]
        parts = ("values", *cells, self.registry.fingerprint(metric))
        compute = partial(values_by_cell, self.store, need, units, arm)
        return padded(self._fact(parts, [] if is_recorded else setups_of(sweep), is_recorded, compute))

    def is_recorded(self, selection: Selection) -> bool:
        return self.store.is_recorded(self.claim.sweep_of(selection))

    def conditions(self, selection: Selection) -> Conditions:
        sweep, chosen = self.claim.sweep_of(selection), self.pick(selection).coefficients
        prompts = tuple(sorted(each for unit in self.units.listed(selection) for each in unit.spellings))
        origin = self.store.origin(self.claim, sweep)
        is_at_hand = self.store.once(("at hand", sweep), partial(self.store.is_at_hand, sweep))
        if self.store.locks.is_audited and is_at_hand:  # an older lock does not say what these rows do
            rows = self.store.inputs.recording(sweep).origin
            origin = origin.model_copy(update={"system": rows.system, "prompts": rows.prompts})
        return measured_conditions(sweep, chosen, prompts, origin)

    def samples(self, selection: Selection) -> list[Sample]:
        samples = self._samples(selection)
        require_completions(samples)  # or a check of texts would judge empty ones
        return samples

    def _samples(self, selection: Selection) -> list[Sample]:
        self._require_declared(selection)
        if self.claim_check.check.stops_early:  # what is true of the first round's samples may be false of them all
            raise ClaimError(f"the check `{self.claim_check.check.key}` reads samples, so it cannot set `stops_early`")
        if not self._is_computing_a_fact:
            raise ClaimError(
                f"the check `{self.claim_check.check.key}` may read samples only in the `compute` of a `fact`"
            )
        sweep, points, size = self._cells(selection)
        cells = self.store.samples(sweep, points, size)
        self.store.require_effect(sweep, points, size)
        return flattened(cells)

    def values(self, selection: Selection, metric: str) -> list[float]:
        self._require_declared(selection, metric)
        return self.store.values(self.claim.sweep_of(selection), metric, self._samples(selection))

    def fact(self, key: str, compute: Callable[[], Any]) -> Any:
        check, sweeps = self.claim_check.check, sweeps_of(self.claim_check)
        parts = (
            key,
            check.key,
            check.model_dump(mode="json", exclude_defaults=True, exclude=LABELS),
            [self.store.inputs.bytes_digest(file) for file in _files_in(check)],
            [(self._identity(sweep), self._revision(sweep)) for sweep in sweeps],
            [self._cells(selection)[1:] for selection in check.selections().values()],
            [self.registry.fingerprint(metric) for metric in (check.coherence, *check.metrics().values())],
        )
        setups = [setup for sweep in sweeps if not self.store.is_recorded(sweep) for setup in setups_of(sweep)]

        def as_stored() -> Any:
            value = compute()
            with explained(f"the fact {key!r} is not a JSON value"):
                return json.loads(json.dumps(value, allow_nan=False))

        return self._fact(parts, setups, bool(sweeps) and not setups, as_stored)

    def require(self, key: object, sweeps: Sequence[Sweep], verify: Callable[[], None]) -> None:
        """A test of the sweeps that a lock's tallies cannot repeat. The lock keeps that they passed it."""
        self.aside((key, list(map(self._identity, sweeps))), [], all(map(self.store.is_recorded, sweeps)), verify)

    def aside(self, parts: tuple[object, ...], setups: list[Setup], recorded: bool, compute: Callable[[], Any]) -> Any:
        """A fact about the evidence, which is not itself evidence."""
        key = self._key_of_fact(parts)
        if key not in self.facts:
            self._look_up(key, setups, recorded, compute)
            self.asides.add(key)
        return copy.deepcopy(self.facts[key].value)

    @property
    def rests_on_facts(self) -> bool:
        return bool(self.facts.keys() - self.asides)

    def _fact(self, parts: tuple[object, ...], setups: list[Setup], recorded: bool, compute: Callable[[], Any]) -> Any:
        """`parts` are all that the answer depends on, beside the local models and SAEs of `setups`."""
        key = self._key_of_fact(parts)
        if key not in self.facts:
            is_locked = self._look_up(key, setups, recorded, compute)
            self.sources.add("lock" if is_locked else "live" if setups else "recorded")
        return copy.deepcopy(self.facts[key].value)  # the lock keeps what was computed, whatever a check does to it

    def _key_of_fact(self, parts: tuple[object, ...]) -> str:
        return digest(*parts, *provenance(type(self.claim_check.check)))

    def _look_up(self, key: str, setups: list[Setup], recorded: bool, compute: Callable[[], Any]) -> bool:
        """Adds a fact, and says whether it came from the lock."""
        wanted = LockedFact(fingerprint=key, folders=local_folders(setups, self.store.runtime), value=None)
        locked = self.store.locked_fact(self.claim_check, wanted, recorded)
        self.facts[key] = locked or wanted.model_copy(update={"value": self._computed(compute)})
        return locked is not None

    def _computed(self, compute: Callable[[], Any]) -> Any:
        before, self._is_computing_a_fact = self._is_computing_a_fact, True
        try:
            return compute()
        finally:
            self._is_computing_a_fact = before

    def _identity(self, sweep: Sweep) -> tuple[str, list[str]]:
        return self.store.fingerprint(sweep), sorted(self.store.recorded_files(sweep).values())

    def _revision(self, sweep: Sweep) -> int:
        return self.store.origin(self.claim, sweep).revision

    @property
    def sae(self) -> SaeMeasures:
        return SaeMeasures(self.claim, self.store, self._fact)

    @property
    def labels(self) -> LabelTests:
        return LabelTests(self.claim, self.store, self._fact)

    def searched(self, alpha: float) -> SearchRecord:
        return Search(self.store, self.claim_check, self).record(alpha)

    def search_power(self, alpha: float) -> Power:
        return Search(self.store, self.claim_check, self).power(alpha)

    def search_needs(self, alpha: float) -> list[Need]:
        """For a plan: the most that the check's search runs, if it has one."""
        return (
            Search(self.store, self.claim_check, self).needs(alpha) if self.claim_check.check.judges_each_prompt else []
        )

    def cosines(self, features: Sequence[int]) -> list[float]:
        setup = Setup().model_copy(update={"sae": self.claim.setup.sae})

        def compute() -> list[float]:
            directions = map(SaeFeatures(setup, self.store.runtime).direction, features)
            return [round(float(one @ other), 6) for one, other in itertools.combinations(directions, 2)]

        parts = ("cosines", setup.sae and setup.sae.name, features, *raised("sae"))
        return list(self._fact(parts, [setup], False, compute))

    def figures(self, summary: File, paths: Sequence[str]) -> list[float]:
        inputs = self.store.inputs
        parts = ("figures", inputs.text_digest(summary), paths)
        return list(self._fact(parts, [], True, lambda: inputs.figures(summary, list(paths))))

    def ranking(self, query: RankingQuery) -> dict[str, Any]:
        sides = query.target, query.control
        sweeps = [self.claim.sweep_of(selection) for selection in sides]
        setup = sweeps[0].setup

        def compute() -> dict[str, Any]:
            target, control = ((self.samples(each), self.values(each, query.metric)) for each in sides)
            prompts = self.store.prompts(sweeps[0]) | self.store.prompts(sweeps[1])
            return SaeFeatures(setup, self.store.runtime).ranking(Pooled.of(*target, *control), prompts, query)

        parts = (
            "ranking",
            ranking_revision(setup),
            list(map(self._identity, sweeps)),
            [self.need(selection, query.metric).points for selection in sides],
            self.registry.fingerprint(query.metric),
            (query.by_sample, query.top, query.also, query.resamples, query.permutations),
            *(text for sweep in sweeps for text in untidy_prompts(sweep)),
        )
        return dict(self._fact(parts, [setup], all(map(self.store.is_recorded, sweeps)), compute))
