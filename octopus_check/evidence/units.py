"""The prompts that one check reads at one look, with the spellings of each as one unit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from octopus_check.checks.base import CHOSEN_ON_JUDGED, Selection
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.store import Store
from octopus_check.parsing.closed import Invalid
from octopus_check.stats.arms import Tally, effective_size
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.loading import outside_the_sweep
from octopus_check.studies.rounds import units_left_out
from octopus_check.studies.scope import counts_templates_once, units_for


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
