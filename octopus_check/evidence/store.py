"""Chooses where each tally comes from, and has each measured once."""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

from octopus_check.backend.queries import Query
from octopus_check.backend.runtime import Runtime
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.sweep import Sweep, recording_of
from octopus_check.core.data.samples import Point, Sample
from octopus_check.core.errors import contained
from octopus_check.evidence.lock.entries import LockedFact, LockedSweep
from octopus_check.evidence.lock.freshness import Stale
from octopus_check.evidence.lock.reader import LockReader
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.recordings.blanks import blank_count, told_apart_by, without_blanks
from octopus_check.evidence.sources.base import WhyIdle
from octopus_check.evidence.sources.idle import idle_directions, require_effect
from octopus_check.evidence.sweep_evidence import SweepEvidence, flattened
from octopus_check.metrics.base import Metric
from octopus_check.metrics.detectors.coherence import Unbroken
from octopus_check.metrics.model.activations import OfFeature
from octopus_check.metrics.model.damage import Damage
from octopus_check.stats.arms import Tally

logger = logging.getLogger(__name__)
BuiltT = TypeVar("BuiltT")


def _depends_on_the_sweep(metric: Metric) -> bool:
    """An activation is of the sweep's SAE and feature, which the same samples may have in another sweep or not."""
    return isinstance(metric, OfFeature)


@dataclass
class _Measured:
    """One metric, by the number of each cell."""

    tallies: dict[int, Tally | None] = field(default_factory=dict)  # None for a cell of blanks
    dropped: dict[int, int] = field(default_factory=dict)


class Store(SweepEvidence):
    def __init__(self, runtime: Runtime, *, only_guides: bool = False) -> None:
        """One that `only_guides` a search gives no verdict, so it spares the passes that show that steering acted."""
        super().__init__(runtime)
        self._only_guides = only_guides
        self.locks = LockReader(self)
        self._units: dict[int, tuple[PromptSet, dict[str, str]]] = {}
        self._effective: set[Need] = set()
        self._numbered_cells: dict[object, int] = {}
        self._numbered_points: dict[tuple[Sweep, bool], dict[Point, int]] = {}
        self._measured: dict[tuple[Hashable, int | None], _Measured] = {}  # by metric and size
        self._built: dict[Hashable, Any] = {}

    def once(self, key: Hashable, build: Callable[[], BuiltT]) -> BuiltT:
        """Keeps what one check built for the next. With thousands of units, that is most of the work."""
        if (key := (self.mode, key)) not in self._built:
            self._built[key] = build()
        return cast("BuiltT", self._built[key])

    def prompt_ids(self, claim: Claim, prompts: PromptSet) -> tuple[str, ...]:
        return tuple(self.prompt_units(claim, prompts))

    def prompt_units(self, claim: Claim, prompts: PromptSet) -> dict[str, str]:
        """The unit of each prompt id. In a lock that was written without units, each id is its own."""
        if (sweep := recording_of(prompts)) and (entry := self._entry(claim, sweep)):
            return entry.units
        if prompts.published and (
            units := self._from_lock(True, partial(self.locks.prompt_units, claim, prompts.published))
        ):
            return units
        if id(prompts) not in self._units:
            self._units[id(prompts)] = prompts, self._read_units(prompts)
        return self._units[id(prompts)][1]

    def _read_units(self, prompts: PromptSet) -> dict[str, str]:
        """The names that `id` gives are exact: they have no other spellings."""
        are_names = (sweep := recording_of(prompts)) and sweep.spec.id
        return {prompt.id: prompt.id if are_names else unit_id(prompt) for prompt in self.inputs.prompts(prompts)}

    def _entry(self, claim: Claim, sweep: Sweep) -> LockedSweep | None:
        return self._from_lock(self.is_recorded(sweep), partial(self.locks.entry, claim, sweep))

    def _from_lock(self, recorded: bool, read: Callable[[], BuiltT]) -> BuiltT | None:
        """What `read` finds in the lock, or None where the evidence mode looks elsewhere."""
        if self.mode == "lock":
            return read()
        if self.mode == "auto" and recorded:
            try:
                return read()
            except Stale as stale:
                logger.debug("not using the lock: %s", stale)
        return None

    def locked(self, need: Need) -> FoundTallies | None:
        return self._from_lock(self.is_recorded(need.sweep), partial(self.locks.found, need))

    def locked_fact(self, claim_check: ClaimCheck, wanted: LockedFact, recorded: bool) -> LockedFact | None:
        return self._from_lock(recorded, partial(self.locks.fact, claim_check, wanted))

    def origin(self, claim: Claim, sweep: Sweep) -> Origin:
        entry = self._entry(claim, sweep)
        origin = entry.origin if entry else self.source(sweep).origin
        sweep.count(origin.features)
        return origin

    def fetch(self, needs: Iterable[Need]) -> None:
        """Generate and score for all needs at once. A need that fails here fails again, alone, when it is read."""
        open_needs, wanted = [], []
        for need in needs:
            with contained(f"opening sweep {need.sweep.name!r}"):
                if self.locked(need) is None:
                    wanted += self.source(need.sweep).wanted(need.points, need.size)
                    open_needs.append(need)
        with contained("generating"):
            self.runtime.generation.fill(wanted)
        self._read_together(open_needs)
        self._measure_together(open_needs)

    def _read_together(self, needs: list[Need]) -> None:
        queries: list[list[Query]] = []
        for need in needs:
            with contained(f"listing what to read for sweep {need.sweep.name!r}"):
                leaves = need.sweep.registry.leaves(need.metric)
                if self.source(need.sweep).is_read or any(map(_depends_on_the_sweep, leaves)):
                    queries += self.queries_by_cell(need).values()
        with contained("reading for all checks together"):
            self.services.read(queries)

    def queries_by_cell(self, need: Need) -> dict[Point, list[Query]]:
        """What the need's metric will ask of the model's passes. Samples that are generated must be in the cache."""
        source = self.source(need.sweep)
        cells = {point: source.samples(point, need.size) for point in need.points}
        queries = iter(self.queries(need.sweep, need.metric, flattened(cells)))
        return {point: [query for _ in samples for query in next(queries)] for point, samples in cells.items()}

    def _measure_together(self, needs: list[Need]) -> None:
        batches: dict[Hashable, tuple[Need, Metric, dict[object, list[Sample]]]] = {}
        for need in needs:
            with contained(f"reading sweep {need.sweep.name!r}"):
                source, registry = self.source(need.sweep), need.sweep.registry
                leaves = registry.leaves(need.metric, of_answer=True) if need.sweep.generates else []
                for metric in (leaf for leaf in leaves if leaf.batched and not _depends_on_the_sweep(leaf)):
                    _, _, cells = batches.setdefault(registry.key(metric), (need, metric, {}))
                    keys = {(source.key(point), need.size): point for point in need.points}
                    cells |= {key: source.samples(point, need.size) for key, point in keys.items() if key not in cells}
        for first, metric, cells in batches.values():
            with contained(f"measuring {first.metric!r} for all checks together"):
                self.values(first.sweep, metric, [sample for samples in cells.values() for sample in samples])

    def find(self, need: Need) -> FoundTallies:
        return self.once(("found", need), lambda: self.locked(need) or self.measured(need))

    def require_effect(self, sweep: Sweep, points: Sequence[Point], size: int | None) -> None:
        if why_idle := self.source(sweep).why_idle(size, None):
            require_effect(sweep, points, why_idle)

    def _why_idle(self, need: Need) -> WhyIdle | None:
        def queries_of(points: tuple[Point, ...]) -> list[Query]:
            return [query for own in self.queries_by_cell(replace(need, points=points)).values() for query in own]

        is_the_guard = isinstance(need.claim.registry[need.metric], Damage)  # a clamp may well leave its passage alone
        return self.source(need.sweep).why_idle(need.size, None if is_the_guard or self._only_guides else queries_of)

    def idle_directions(self, need: Need) -> list[int]:
        why_idle = self._why_idle(need)
        return idle_directions(need.sweep, need.points, why_idle) if why_idle else []

    def _cell_numbers(self, need: Need) -> list[int]:
        """For each point. They are equal for cells of any two sweeps in which the metric has the same values."""
        source, prompts = self.source(need.sweep), self.prompts(need.sweep)
        is_own = any(map(_depends_on_the_sweep, need.claim.registry.leaves(need.metric)))
        known = self._numbered_points.setdefault((need.sweep, is_own), {})  # a table's metrics share their cells
        for point in (point for point in need.points if point not in known):
            details = prompts[point.prompt].details if point.prompt in prompts else None
            cell = (need.sweep, point) if is_own else source.key(point), details
            known[point] = self._numbered_cells.setdefault(cell, len(self._numbered_cells))
        return [known[point] for point in need.points]

    def measured(self, need: Need) -> FoundTallies:
        source = self.source(need.sweep)
        is_a_part = isinstance(need.claim.registry[need.metric], Unbroken)  # its cells are some of another need's
        if not (is_a_part or need in self._effective) and (why_idle := self._why_idle(need)):
            require_effect(need.sweep, need.points, why_idle)
            self._effective.add(need)
        keys = dict(zip(need.points, self._cell_numbers(need), strict=True))
        known = self._measured.setdefault((need.claim.registry.key(need.metric), need.size), _Measured())
        cells = {key: source.samples(point, need.size) for point, key in keys.items() if key not in known.tallies}
        self._tally(need, cells, source.origin, known)
        tallies = {point: tally for point, key in keys.items() if (tally := known.tallies[key])}
        dropped = {point: known.dropped[key] for point, key in keys.items() if key in known.dropped}
        return FoundTallies(tallies, source.origin, locked=False, dropped=dropped)

    def measured_samples(self, sweep: Sweep, metric: str, cells: Sequence[list[Sample]]) -> Sequence[list[Sample]]:
        """Those of each cell's samples that count in its tally."""
        own, cells = sweep.registry[metric], without_blanks(sweep, metric, cells)
        return self.unflagged(sweep, own.detector, cells) if isinstance(own, Unbroken) else cells

    def unflagged(self, sweep: Sweep, detector: str, cells: Sequence[list[Sample]]) -> list[list[Sample]]:
        if not cells:
            return []
        read = without_blanks(sweep, detector, cells)
        flags = iter(self.values(sweep, detector, [sample for samples in read for sample in samples]))
        return [[sample for sample in samples if not next(flags)] for samples in read]

    def tallies(self, sweep: Sweep, metric: str, cells: Sequence[list[Sample]], origin: Origin) -> list[Tally | None]:
        """None for an empty cell."""
        values = iter(self.values(sweep, metric, [each for samples in cells for each in samples]))
        is_rate, tallies = sweep.registry[metric].is_rate, []
        for own in cells:
            measured = [next(values) for _ in own]
            independent = origin.independent(told_apart_by(own, measured)) if len(own) > 1 else 1
            tallies.append(Tally.of(measured, independent, is_rate) if own else None)
        return tallies

    def _tally(self, need: Need, cells: Mapping[int, list[Sample]], origin: Origin, known: _Measured) -> None:
        kept = self.measured_samples(need.sweep, need.metric, list(cells.values()))
        tallies = self.tallies(need.sweep, need.metric, kept, origin)
        for (key, samples), own, tally in zip(cells.items(), kept, tallies, strict=True):
            known.tallies[key] = tally
            if blanks := blank_count(samples, own, need.size):
                known.dropped[key] = blanks
