"""Chooses where each tally comes from, and has each measured once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from octopus_check.backend.runtime import Runtime
from octopus_check.backend.services import MetricServices
from octopus_check.common.errors import ClaimError
from octopus_check.common.study_files import LOCK_FILE
from octopus_check.datatypes.samples import Point, Prompt, Sample
from octopus_check.evidence.effect import never_steered, require_effect
from octopus_check.evidence.freshness import (
    Stale,
    are_dependencies_known,
    may_think,
    require_same_dependencies,
    require_same_folders,
)
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.live import LiveSweep, local_folders, setups_of
from octopus_check.evidence.lock import FORMAT, Lock, LockedFact, LockedMetric, LockedSweep, read_lock
from octopus_check.evidence.origin import Origin, Source, fingerprint
from octopus_check.evidence.recording import RecordedSweep
from octopus_check.evidence.revisions import sweep_revision
from octopus_check.metrics.base import Dependencies, Meter, Metric, MetricRegistry
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.references import PublishedFile
from octopus_check.stats.arms import Tally
from octopus_check.studies.claims import Claim, Prompts, Sweep
from octopus_check.studies.spellings import unit_id


@dataclass(frozen=True)
class Need:
    """One metric in some cells of a sweep, over each cell's first `size` samples (all, for None)."""

    claim: Claim
    sweep: Sweep
    metric: str
    points: tuple[Point, ...]
    size: int | None


@dataclass(frozen=True)
class Found:
    tallies: dict[Point, Tally]
    origin: Origin
    locked: bool


class Store:
    is_audited = True  # whether the lock must agree with what can be measured

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.mode, self.inputs = runtime, runtime.options.evidence, Inputs(runtime.options.cache)
        self.services = MetricServices(runtime)
        self.locks: dict[Path, Lock] = {}
        self._sources: dict[Sweep, Source] = {}
        self._entries: dict[Sweep, LockedSweep] = {}
        self._trusted: dict[tuple[Sweep, str], LockedMetric] = {}
        self._units: dict[int, tuple[Prompts, dict[str, str]]] = {}
        self._tallies: dict[object, Tally] = {}

    def lock(self, claim: Claim) -> Lock:
        if claim.study not in self.locks:
            path = claim.study / LOCK_FILE
            self.locks[claim.study] = read_lock(path) if path.exists() else Lock(format=FORMAT)
        return self.locks[claim.study]

    def prompt_ids(self, claim: Claim, prompts: Prompts) -> tuple[str, ...]:
        return tuple(self.prompt_units(claim, prompts))

    def prompt_units(self, claim: Claim, prompts: Prompts) -> dict[str, str]:
        """The unit of each prompt id. In a lock that was written without units, each id is its own."""
        if isinstance(prompts, PublishedFile) and self.mode in ("auto", "lock"):
            lock = self.lock(claim)
            if ids := lock.prompt_files.get(prompts.sha256):
                units = lock.prompt_units.get(prompts.sha256, {})
                return {each: units.get(each, each) for each in ids}
            if self.mode == "lock":
                raise Stale(claim, f"has no entry for the prompts of {prompts.name}")
        if id(prompts) not in self._units:
            self._units[id(prompts)] = prompts, {prompt.id: unit_id(prompt) for prompt in self.inputs.prompts(prompts)}
        return self._units[id(prompts)][1]

    def prompts(self, sweep: Sweep) -> dict[str, Prompt]:
        listed = [prompt for prompts in sweep.prompts.values() for prompt in self.inputs.prompts(prompts)]
        by_id = {prompt.id: prompt for prompt in listed}
        if len(by_id) < len(listed):
            raise Invalid(f"the prompt sets of sweep {sweep.name!r} share a prompt, which would count as two")
        sweep.verify_size(len(listed))
        return by_id

    def is_recorded(self, sweep: Sweep) -> bool:
        return bool(sweep.spec.recorded) and self.mode != "live"

    def is_at_hand(self, sweep: Sweep) -> bool:
        """Whether it is a recording that can be read with no download."""
        published = [prompts for prompts in sweep.prompts.values() if isinstance(prompts, PublishedFile)]
        files = [*(sweep.spec.recorded or ()), *published]
        return self.is_recorded(sweep) and all(map(self.inputs.is_at_hand, files))

    def fingerprint(self, sweep: Sweep) -> str:
        return fingerprint(sweep, self.inputs.bytes_digest)

    def recorded_files(self, sweep: Sweep) -> dict[str, str]:
        return {self.inputs.label(file): self.inputs.text_digest(file) for file in sweep.spec.recorded or ()}

    def source(self, sweep: Sweep) -> Source:
        if sweep not in self._sources:
            prompts = self.prompts(sweep)
            if self.is_recorded(sweep):
                tables = [self.inputs.rows(file) for file in sweep.spec.recorded or ()]
                labels = {key: prompt.text for key, prompt in prompts.items()}
                self._sources[sweep] = RecordedSweep(sweep, tables, self.recorded_files(sweep), labels)
            else:
                self._sources[sweep] = LiveSweep(sweep, prompts, self.runtime, self.inputs)
        return self._sources[sweep]

    def entry(self, claim: Claim, sweep: Sweep) -> LockedSweep:
        """The sweep's entry in the lock, if it is still true."""
        if sweep not in self._entries:
            if (entry := self.lock(claim).sweeps.get(f"{claim.name}::{sweep.name}")) is None:
                raise Stale(claim, f"has no entry for sweep {sweep.name!r} of {claim.name}")
            if entry.fingerprint != self.fingerprint(sweep):
                raise Stale(claim, f"is stale: sweep {sweep.name!r} of {claim.name} has changed")
            if sorted(entry.origin.files.values()) != sorted(self.recorded_files(sweep).values()):
                raise Stale(claim, f"is stale: the recording of sweep {sweep.name!r} has changed")
            if not sweep.spec.recorded:
                if entry.origin.revision != sweep_revision(sweep, entry.origin.layers):
                    raise Stale(claim, f"is stale: a fix to the engine has changed the samples of sweep {sweep.name!r}")
                require_same_folders(claim, entry.origin.folders, local_folders(setups_of(sweep), self.runtime))
            self._entries[sweep] = entry
        return self._entries[sweep]

    def locked_metric(self, need: Need, entry: LockedSweep) -> LockedMetric:
        """The entry's tallies of a metric, unless something that they rest on is known to have changed."""
        claim = need.claim
        if (metric := entry.metrics.get(need.metric)) is None:
            raise Stale(claim, f"has no tallies of {need.metric!r} in sweep {need.sweep.name!r}")
        if metric.fingerprint != claim.registry.fingerprint(need.metric):
            raise Stale(claim, f"is stale: metric {need.metric!r} has changed")
        require_same_dependencies(claim, [need.metric], metric.dependencies, self.services)
        if metric.checksum is None:
            self._require_measured_as_today(claim, need.sweep, entry.origin)
        return metric

    def _require_measured_as_today(self, claim: Claim, sweep: Sweep, origin: Origin) -> None:
        """Entries of format 1 counted thinking and echoed prompts as the answer, and took any row at 0 as unsteered."""
        if self.is_at_hand(sweep):
            try:
                source = self.source(sweep)
            except ClaimError as error:
                raise Stale(claim, f"holds tallies of a recording that is now refused ({error})") from error
            is_sound = isinstance(source, RecordedSweep) and source.is_measured_whole
        else:
            is_sound = not may_think(sweep.setup, origin)
        if not is_sound:
            raise Stale(
                claim, f"is stale: thinking or an echoed prompt may count as the answer in sweep {sweep.name!r}"
            )

    def _trusted_metric(self, need: Need, entry: LockedSweep) -> LockedMetric:
        if (need.sweep, need.metric) not in self._trusted:
            metric = self.locked_metric(need, entry)
            if entry.is_edited(need.metric):
                raise Stale(need.claim, f"was edited: {need.metric!r} in sweep {need.sweep.name!r} fails its checksum")
            self._require_known(need.claim, [need.metric], metric.dependencies)
            self._trusted[need.sweep, need.metric] = metric
        return self._trusted[need.sweep, need.metric]

    def _require_known(self, claim: Claim, metrics: Sequence[str], locked: Mapping[str, Dependencies]) -> None:
        """`auto` can measure again, so it takes nothing on trust. `lock` has no other evidence."""
        if self.mode == "auto" and not are_dependencies_known(claim.registry, metrics, locked, self.services):
            raise Stale(claim, "cannot show that a metric still measures the same")

    def _from_lock(self, recorded: bool, read: Callable[[], Any]) -> Any:
        """What `read` finds in the lock, or None where the evidence mode looks elsewhere."""
        if self.mode == "lock":
            return read()
        if self.mode == "auto" and recorded:
            with suppress(Stale):
                return read()
        return None

    def locked(self, need: Need) -> Found | None:
        def read() -> Found:
            entry = self.entry(need.claim, need.sweep)
            tallies = self._trusted_metric(need, entry).tallies
            if any((point, need.size) not in tallies for point in need.points):
                raise Stale(need.claim, f"lacks cells of {need.metric!r} in sweep {need.sweep.name!r}")
            if never_steered(need.sweep, entry, need.points):
                raise Stale(need.claim, f"holds samples of sweep {need.sweep.name!r} that steering never touched")
            return Found({point: tallies[point, need.size] for point in need.points}, entry.origin, locked=True)

        found: Found | None = self._from_lock(self.is_recorded(need.sweep), read)
        return found

    def origin(self, claim: Claim, sweep: Sweep) -> Origin:
        entry: LockedSweep | None = self._from_lock(self.is_recorded(sweep), lambda: self.entry(claim, sweep))
        return entry.origin if entry else self.source(sweep).origin

    def fact_entry(self, claim: Claim, check: str, wanted: LockedFact) -> LockedFact:
        """The check's entry in the lock, if it is still true."""
        fact = self.lock(claim).facts.get(f"{claim.name}::{check}")
        if fact is None or fact.fingerprint != wanted.fingerprint:
            raise Stale(claim, f"{'is stale' if fact else 'has no entry'} for check {check!r} of {claim.name}")
        require_same_folders(claim, fact.folders, wanted.folders)
        require_same_dependencies(claim, _metrics_of(claim, check), fact.dependencies, self.services)
        return fact

    def locked_fact(self, claim: Claim, check: str, wanted: LockedFact, recorded: bool) -> LockedFact | None:
        def read() -> LockedFact:
            fact = self.fact_entry(claim, check, wanted)
            if fact.is_edited:
                raise Stale(claim, f"was edited: check {check!r} of {claim.name} fails its checksum")
            self._require_known(claim, _metrics_of(claim, check), fact.dependencies)
            return fact

        fact: LockedFact | None = self._from_lock(recorded, read)
        return fact

    def fetch(self, needs: Iterable[Need]) -> None:
        """Generate and score for all needs at once. A need that fails here fails again, alone, when it is read."""
        open_needs, wanted = [], []
        for need in needs:
            with suppress(ClaimError, Invalid):
                if self.locked(need) is None:
                    if isinstance(source := self.source(need.sweep), LiveSweep):
                        wanted += source.wanted(need.points, need.size)
                    open_needs.append(need)
        with suppress(ClaimError):
            self.runtime.generation.fill(wanted)
        self._measure_together(open_needs)

    def _measure_together(self, needs: list[Need]) -> None:
        batches: dict[Hashable, tuple[Metric, dict[object, list[Sample]]]] = {}
        for need in needs:
            source, registry = self.source(need.sweep), need.claim.registry
            for metric in (leaf for leaf in registry.leaves(need.metric, of_answer=True) if leaf.batched):
                _, cells = batches.setdefault(registry.key(metric), (metric, {}))
                with suppress(ClaimError):
                    fresh = {
                        (source.key(p), need.size): p for p in need.points if (source.key(p), need.size) not in cells
                    }
                    cells |= {key: source.samples(point, need.size) for key, point in fresh.items()}
        for metric, cells in batches.values():
            with suppress(ClaimError):
                Meter(
                    MetricRegistry({}), self.services, [sample for samples in cells.values() for sample in samples]
                ).values(metric)

    def find(self, need: Need) -> Found:
        return self.locked(need) or self.measured(need)

    def measured(self, need: Need) -> Found:
        source, registry = self.source(need.sweep), need.claim.registry
        if isinstance(source, LiveSweep):
            require_effect(source, need.points, need.size)
        metric = registry.key(need.metric)
        keys = {point: (source.key(point), need.size, metric) for point in need.points}
        cells = {key: source.samples(point, need.size) for point, key in keys.items() if key not in self._tallies}
        values = (
            iter(self.meter(need.claim, [each for samples in cells.values() for each in samples]).values(need.metric))
            if cells
            else iter(())
        )
        for key, samples in cells.items():
            independent = source.origin.independent([sample.whole_text for sample in samples])
            self._tallies[key] = Tally.of([next(values) for _ in samples], independent, registry[need.metric].is_rate)
        return Found({point: self._tallies[key] for point, key in keys.items()}, source.origin, locked=False)

    def samples(self, need: Need) -> list[Sample]:
        source = self.source(need.sweep)
        return [sample for point in need.points for sample in source.samples(point, need.size)]

    def meter(self, claim: Claim, samples: Sequence[Sample]) -> Meter:
        return Meter(claim.registry, self.services, samples)


def _metrics_of(claim: Claim, check: str) -> list[str]:
    return [metric for bound in claim.checks if bound.name == check for metric in bound.check.metrics().values()]
