"""The prompts that one check reads at one look, and their tallies arranged as an arm."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from octopus_check.checks.base import CHOSEN_ON_JUDGED
from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.loading import outside_the_sweep
from octopus_check.claims.rounds import units_left_out
from octopus_check.claims.scope import counts_templates_once, units_for
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Member, Point
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.store import Store
from octopus_check.stats.arms import Arm, Array, Nature, Tally, Truth, effective_size

Doses = tuple[tuple[float, ...], ...]  # for each direction, the coefficients that are pooled
VALUE_DIGITS = 6


@dataclass(frozen=True)
class Unit:
    name: str  # the id of one spelling, the same in every arm of the check, so that arms pair up
    spellings: tuple[str, ...]
    is_read: bool

    def tally(self, tallies: Mapping[Point, Tally], coefficients: Sequence[float], direction: int) -> Tally:
        """Another spelling may give the very same texts, which tallies cannot show, so it adds no certainty."""
        if len(self.spellings) == len(coefficients) == 1:
            return tallies[Point(coefficients[0], direction, self.spellings[0])]
        cells = [[tallies[Point(at, direction, prompt)] for at in coefficients] for prompt in self.spellings]
        independent = min(max(map(effective_size, cells)), effective_size([each for own in cells for each in own]))
        return replace(Tally.pooled(list(map(Tally.pooled, cells))), independent=independent)


class Units:
    def __init__(self, store: Store, claim_check: ClaimCheck, look: int) -> None:
        self.store, self.claim_check, self.claim, self.look = store, claim_check, claim_check.claim, look
        self._units_of = units_for(claim_check, partial(store.prompt_units, claim_check.claim))
        self._counts_templates_once = counts_templates_once(claim_check)

    def key(self, selection: Selection) -> Hashable:
        """Equal for selections of any of a claim's checks that read the same units under the same names."""
        return self._sets_of(selection), self._all_sets, self._left_out, self._counts_templates_once

    def read(self, selection: Selection) -> list[Unit]:
        key = "read units", self.key(selection)
        return self.store.once(key, lambda: [unit for unit in self.listed(selection) if unit.is_read])

    def listed(self, selection: Selection) -> list[Unit]:
        """All of a selection's units, in an order that does not depend on how they were written."""
        key = "listed units", self.key(selection)
        return self.store.once(key, lambda: sorted(self._gathered(selection), key=lambda unit: unit.name))

    def _sets_of(self, selection: Selection) -> Hashable:
        return self.claim.sweep_of(selection), selection.prompts

    @cached_property
    def _all_sets(self) -> Hashable:
        return frozenset(map(self._sets_of, self.claim_check.check.selections().values()))

    def require_unseen(self, candidates: Selection) -> None:
        """Loading refuses this too, but sees neither the other arm, nor spellings, nor into published files."""
        if any(unit in self._names for own in self._sets(candidates) for unit in own.values()):
            raise Invalid(CHOSEN_ON_JUDGED)

    def _gathered(self, selection: Selection) -> list[Unit]:
        spellings: dict[str, set[str]] = {}
        for own in self._sets(selection):
            for prompt, unit in own.items():
                spellings.setdefault(unit, set()).add(prompt)
        return [
            Unit(self._names.get(unit, min(own)), tuple(sorted(own)), unit not in self._left_out)
            for unit, own in spellings.items()
        ]

    def _sets(self, selection: Selection) -> list[Mapping[str, str]]:
        sweep = self.claim.sweep_of(selection)
        sets = {name: self._units_of(prompts) for name, prompts in self.claim.sets_of(selection).items()}
        if selection.prompts:
            run = {each for prompts in sweep.prompts.values() for each in self._units_of(prompts)}
            for name, own in sets.items():
                if not run.issuperset(own):
                    raise Invalid(outside_the_sweep(name, sweep))
        return list(sets.values())

    @cached_property
    def _names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for selection in self.claim_check.check.selections().values():
            for own in self._sets(selection):
                for prompt, unit in own.items():
                    names[unit] = min(prompt, names.get(unit, prompt))
        return names

    @cached_property
    def _left_out(self) -> frozenset[str]:
        return frozenset(units_left_out(self.claim_check, self.look, self._units_of))


def nature_of(sweep: Sweep) -> Nature:
    if not sweep.generates:
        return "exact"
    return "tabulated" if sweep.spec.id else "sampled"


def _nature_as_found(sweep: Sweep, found: FoundTallies) -> Nature:
    """A recording of values that were read may have several for a cell. If they differ, they are not exact."""
    if not sweep.generates and any(tally.n > 1 and tally.variance > 0 for tally in found.tallies.values()):
        return "sampled"
    return nature_of(sweep)


def features_of(sweep: Sweep, found: FoundTallies) -> tuple[Member, ...]:
    """A recording that says only how many features were drawn has them by their positions."""
    if sweep.spec.each_component:
        return found.origin.features
    if (population := sweep.spec.each_feature) is None:
        return ()
    return population.features or found.origin.features or tuple(range(population.count))


def arm_of(need: Need, found: FoundTallies, units: Sequence[Unit], doses: Doses) -> Arm:
    """A unit with a blank cell is left out whole, since the mean of its other cells would be another quantity."""
    sweep, metric = need.sweep, need.claim.registry[need.metric]
    blank = {point.prompt for point in found.dropped if point not in found.tallies}
    lost = frozenset(unit.name for unit in units if not blank.isdisjoint(unit.spellings))
    if not (kept := [unit for unit in units if unit.name not in lost]):
        raise ClaimError(
            f"no {sweep.spec.unit} of sweep {sweep.name!r} has a value of {need.metric!r} in all its cells"
        )
    cells = [[unit.tally(found.tallies, own, direction) for direction, own in enumerate(doses)] for unit in kept]
    is_partly_unsteered = not all(map(sweep.steered_at, itertools.chain(*doses)))
    arm = replace(
        Arm.of(cells, [unit.name for unit in kept], bool(sweep.directions), metric.origin),
        bounds=need.claim.registry.bounds(need.metric),
        nature=_nature_as_found(sweep, found),
        features=features_of(sweep, found),
        shares_samples=bool(sweep.directions) and sweep.generates and is_partly_unsteered,
        lost=lost,
        is_coarse=not sweep.generates and found.origin.model.get("dtype", "float32") != "float32",
    )
    has_only_a_cap = metric.cap is not None and not metric.bounds and arm.range[0] == -math.inf
    if has_only_a_cap and arm.mean.min() >= 0:  # as with no cap, a side on which nothing was seen ends at 0
        return replace(arm, bounds=(0.0, arm.range[1]), is_floored=True)
    return arm


def unbroken_arm(whole: Arm, tallies: Mapping[Point, Tally], units: Sequence[Unit], doses: Doses) -> tuple[Arm, Truth]:
    """`whole` with these tallies, and which cells have them. The caller must replace the others."""
    mean, variance, independent = whole.mean.copy(), whole.variance.copy(), whole.independent.copy()
    present, by_name = np.zeros(mean.shape, bool), {unit.name: unit for unit in units}
    for cell in np.ndindex(mean.shape):
        unit, direction = by_name[whole.prompts[cell[0]]], cell[1]
        points = [Point(at, direction, prompt) for at in doses[direction] for prompt in unit.spellings]
        if points and all(point in tallies for point in points):
            own, present[cell] = unit.tally(tallies, doses[direction], direction), True
            mean[cell], variance[cell], independent[cell] = own.mean, own.variance, own.independent
    return replace(whole, mean=mean, variance=variance, independent=independent), present


def values_by_cell(store: Store, need: Need, units: Sequence[Unit], arm: Arm) -> list[list[list[float]]]:
    """Each sample's value, for each of the arm's prompts and directions."""
    rows = {name: index for index, name in enumerate(arm.prompts)}
    row_of = {prompt: rows[unit.name] for unit in units if unit.name in rows for prompt in unit.spellings}
    cells = store.samples(need.sweep, [point for point in need.points if point.prompt in row_of], need.size)
    kept = store.measured_samples(need.sweep, need.metric, list(cells.values()))
    listed = [(point, sample) for point, samples in zip(cells, kept, strict=True) for sample in samples]
    values = store.values(need.sweep, need.metric, [sample for _, sample in listed])
    table: list[list[list[float]]] = [[[] for _ in range(arm.directions)] for _ in rows]
    for (point, _), value in zip(listed, values, strict=True):
        table[row_of[point.prompt]][point.direction].append(float(f"{value:.{VALUE_DIGITS}g}"))
    return [[sorted(cell) for cell in row] for row in table]


def padded(table: list[list[list[float]]]) -> Array:
    most = max(len(cell) for row in table for cell in row)
    return np.array([[cell + [np.nan] * (most - len(cell)) for cell in row] for row in table])
