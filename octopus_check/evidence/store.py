"""Chooses where each tally comes from, and has each measured once."""

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from octopus_check.backend.runtime import Runtime
from octopus_check.common.tracing import contained
from octopus_check.datatypes.samples import Point, Sample
from octopus_check.evidence.effect import require_effect
from octopus_check.evidence.freshness import (
    Stale,
)
from octopus_check.evidence.live import LiveSweep
from octopus_check.evidence.lock import LockedFact
from octopus_check.evidence.lock_reader import LockReader
from octopus_check.evidence.needs import Found, Need
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.sweeps import SweepEvidence
from octopus_check.metrics.base import Metric
from octopus_check.parsing.references import PublishedFile
from octopus_check.stats.arms import Tally
from octopus_check.studies.claims import Claim, ClaimCheck, Prompts, Sweep
from octopus_check.studies.spellings import unit_id

logger = logging.getLogger(__name__)
Entry = TypeVar("Entry")


class Store(SweepEvidence):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.locks = LockReader(self)
        self._units: dict[int, tuple[Prompts, dict[str, str]]] = {}
        self._tallies: dict[object, Tally] = {}

    def prompt_ids(self, claim: Claim, prompts: Prompts) -> tuple[str, ...]:
        return tuple(self.prompt_units(claim, prompts))

    def prompt_units(self, claim: Claim, prompts: Prompts) -> dict[str, str]:
        """The unit of each prompt id. In a lock that was written without units, each id is its own."""
        if isinstance(prompts, PublishedFile) and self.mode in ("auto", "lock"):
            lock = self.locks.lock(claim)
            if ids := lock.prompt_files.get(prompts.sha256):
                units = lock.prompt_units.get(prompts.sha256, {})
                return {each: units.get(each, each) for each in ids}
            if self.mode == "lock":
                raise Stale(claim, f"has no entry for the prompts of {prompts.name}")
        if id(prompts) not in self._units:
            self._units[id(prompts)] = prompts, {prompt.id: unit_id(prompt) for prompt in self.inputs.prompts(prompts)}
        return self._units[id(prompts)][1]

    def _from_lock(self, recorded: bool, read: Callable[[], Entry]) -> Entry | None:
        """What `read` finds in the lock, or None where the evidence mode looks elsewhere."""
        if self.mode == "lock":
            return read()
        if self.mode == "auto" and recorded:
            try:
                return read()
            except Stale as stale:
                logger.debug("not using the lock: %s", stale)
        return None

    def locked(self, need: Need) -> Found | None:
        return self._from_lock(self.is_recorded(need.sweep), partial(self.locks.found, need))

    def locked_fact(self, bound: ClaimCheck, wanted: LockedFact, recorded: bool) -> LockedFact | None:
        return self._from_lock(recorded, partial(self.locks.fact, bound, wanted))

    def origin(self, claim: Claim, sweep: Sweep) -> Origin:
        entry = self._from_lock(self.is_recorded(sweep), partial(self.locks.entry, claim, sweep))
        return entry.origin if entry else self.source(sweep).origin

    def fetch(self, needs: Iterable[Need]) -> None:
        """Generate and score for all needs at once. A need that fails here fails again, alone, when it is read."""
        open_needs, wanted = [], []
        for need in needs:
            with contained(f"opening sweep {need.sweep.name!r}"):
                if self.locked(need) is None:
                    if isinstance(source := self.source(need.sweep), LiveSweep):
                        wanted += source.wanted(need.points, need.size)
                    open_needs.append(need)
        with contained("generating"):
            self.runtime.generation.fill(wanted)
        self._measure_together(open_needs)

    def _measure_together(self, needs: list[Need]) -> None:
        batches: dict[Hashable, tuple[Need, Metric, dict[object, list[Sample]]]] = {}
        for need in needs:
            with contained(f"reading sweep {need.sweep.name!r}"):
                source, registry = self.source(need.sweep), need.sweep.registry
                for metric in (leaf for leaf in registry.leaves(need.metric, of_answer=True) if leaf.batched):
                    _, _, cells = batches.setdefault(registry.key(metric), (need, metric, {}))
                    keys = {(source.key(point), need.size): point for point in need.points}
                    cells |= {key: source.samples(point, need.size) for key, point in keys.items() if key not in cells}
        for first, metric, cells in batches.values():
            with contained(f"measuring {first.metric!r} for all checks together"):
                self.values(first.sweep, metric, [sample for samples in cells.values() for sample in samples])

    def find(self, need: Need) -> Found:
        return self.locked(need) or self.measured(need)

    def require_effect(self, sweep: Sweep, points: Sequence[Point], size: int | None) -> None:
        if isinstance(source := self.source(sweep), LiveSweep):
            require_effect(source, points, size)

    def measured(self, need: Need) -> Found:
        source, registry = self.source(need.sweep), need.claim.registry
        self.require_effect(need.sweep, need.points, need.size)
        metric = registry.key(need.metric)
        keys = {point: (source.key(point), need.size, metric) for point in need.points}
        cells = {key: source.samples(point, need.size) for point, key in keys.items() if key not in self._tallies}
        values = iter(self.values(need.sweep, need.metric, [each for samples in cells.values() for each in samples]))
        for key, samples in cells.items():
            independent = source.origin.independent([sample.whole_text for sample in samples])
            self._tallies[key] = Tally.of([next(values) for _ in samples], independent, registry[need.metric].is_rate)
        return Found({point: self._tallies[key] for point, key in keys.items()}, source.origin, locked=False)
