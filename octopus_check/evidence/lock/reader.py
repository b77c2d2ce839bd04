"""Reads studies' locks, and refuses an entry that is stale or was edited."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from octopus_check.backend.services import MetricServices
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.measurable import listed
from octopus_check.claims.prompts.spaces import PublishedPrompts
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.errors import ClaimError, Outcomes
from octopus_check.core.study_files import LOCK_FILE
from octopus_check.evidence.lock.entries import FORMAT, Lock, LockedFact, LockedMetric, LockedSweep
from octopus_check.evidence.lock.file_format import read_lock
from octopus_check.evidence.lock.freshness import (
    Stale,
    are_dependencies_known,
    may_think,
    require_same_dependencies,
    require_same_folders,
)
from octopus_check.evidence.lock.tallies import LockedCells
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.sources.idle import never_steered
from octopus_check.evidence.sources.model_sweep import local_folders, setups_of
from octopus_check.evidence.staleness import decoding_change, sweep_revision
from octopus_check.evidence.sweep_evidence import SweepEvidence
from octopus_check.metrics.base import Dependencies


def cells_for(need: Need, cells: LockedCells, origin: Origin) -> FoundTallies:
    tallies = {point: tally for point in need.points if (tally := cells.tallies.get(point))}
    dropped = {point: cells.dropped[point] for point in need.points if point in cells.dropped} if cells.dropped else {}
    if len(tallies) + len(dropped.keys() - tallies.keys()) < len(need.points):
        raise Stale(need.claim, f"lacks cells of {need.metric!r} in sweep {need.sweep.name!r}")
    return FoundTallies(tallies, origin, locked=True, dropped=dropped)


class LockReader:
    is_audited = True  # whether the lock must agree with what can be measured

    def __init__(self, sweeps: SweepEvidence) -> None:
        self.sweeps = sweeps
        self._locks = Outcomes[Path, Lock]()
        self._entries = Outcomes[Sweep, LockedSweep]()
        self._units = Outcomes[tuple[Path, str], dict[str, str]]()
        self._found = Outcomes[Need, FoundTallies]()
        self._trusted: dict[tuple[Sweep, str], LockedMetric] = {}

    def lock(self, claim: Claim) -> Lock:
        path = claim.study / LOCK_FILE
        return self._locks.of(path, lambda: read_lock(path) if path.exists() else Lock(format=FORMAT))

    def prompt_units(self, claim: Claim, published: PublishedPrompts) -> dict[str, str]:
        return self._units.of((claim.study, published.sha256), partial(self._trusted_units, claim, published))

    def _trusted_units(self, claim: Claim, published: PublishedPrompts) -> dict[str, str]:
        lock, pin = self.lock(claim), published.sha256
        if not lock.prompt_files.get(pin):
            raise Stale(claim, f"has no entry for the prompts of {published.file.name}")
        if lock.prompt_checksums.get(pin) != lock.checksum_of_prompts(pin):
            raise Stale(claim, f"was edited: the list of the prompts of {published.file.name} fails its checksum")
        units = lock.prompt_units.get(pin, {})  # format 1 has none
        return {each: units.get(each, each) for each in lock.prompt_files[pin]}

    def entry(self, claim: Claim, sweep: Sweep) -> LockedSweep:
        return self._entries.of(sweep, partial(self._trusted_entry, claim, sweep))

    def _trusted_entry(self, claim: Claim, sweep: Sweep) -> LockedSweep:
        if (entry := self.fresh_entry(claim, sweep)).is_edited():
            raise Stale(claim, f"was edited: sweep {sweep.name!r} of {claim.name} fails its checksum")
        return entry

    def fresh_entry(self, claim: Claim, sweep: Sweep) -> LockedSweep:
        """The sweep's entry, unless something that it rests on is known to have changed."""
        if (entry := self.lock(claim).sweeps.get(f"{claim.name}::{sweep.name}")) is None:
            raise Stale(claim, f"has no entry for sweep {sweep.name!r} of {claim.name}")
        if entry.fingerprint != self.sweeps.fingerprint(sweep):
            raise Stale(claim, f"is stale: sweep {sweep.name!r} of {claim.name} has changed")
        if sorted(entry.origin.files.values()) != sorted(self.sweeps.recorded_files(sweep).values()):
            raise Stale(claim, f"is stale: the recording of sweep {sweep.name!r} has changed")
        if not sweep.spec.recorded:
            if entry.origin.revision != sweep_revision(sweep, entry.origin.layers):
                raise Stale(claim, f"is stale: a fix to the engine has changed the samples of sweep {sweep.name!r}")
            require_same_folders(claim, entry.origin.folders, local_folders(setups_of(sweep), self.sweeps.runtime))
            if change := decoding_change(sweep, entry.origin):
                raise Stale(claim, f"is stale: {change}, which changes the samples of sweep {sweep.name!r}")
        return entry

    def locked_metric(self, need: Need, entry: LockedSweep) -> LockedMetric:
        """The entry's tallies of a metric, unless something that they rest on is known to have changed."""
        claim = need.claim
        if (metric := entry.metrics.get(need.metric)) is None:
            raise Stale(claim, f"has no tallies of {need.metric!r} in sweep {need.sweep.name!r}")
        if metric.fingerprint != claim.registry.fingerprint(need.metric):
            raise Stale(claim, f"is stale: metric {need.metric!r} has changed")
        require_same_dependencies(claim, [need.metric], metric.dependencies, self.sweeps.services_of(need.sweep))
        if metric.format == 1:
            self._require_measured_as_today(claim, need.sweep, entry.origin)
        return metric

    def _require_measured_as_today(self, claim: Claim, sweep: Sweep, origin: Origin) -> None:
        """Entries of format 1 counted thinking and echoed prompts as the answer, and took any row at 0 as unsteered."""
        if self.sweeps.is_at_hand(sweep):
            try:
                source = self.sweeps.source(sweep)
            except ClaimError as error:
                raise Stale(claim, f"holds tallies of a recording that is now refused ({error})") from error
            is_sound = source.is_measured_whole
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
            self._require_listed(need, metric)
            self._require_known(need.claim, [need.metric], metric.dependencies, self.sweeps.services_of(need.sweep))
            self._trusted[need.sweep, need.metric] = metric
        return self._trusted[need.sweep, need.metric]

    def _require_listed(self, need: Need, metric: LockedMetric) -> None:
        """Up to format 3 a file's prompts had no checksum, so only the tallies show that one was taken out."""
        if not (files := [each.published for each in need.sweep.prompts.values() if each.published]):
            return
        ids = {prompt.id for prompt in listed(need.sweep.prompts)}
        ids.update(*(self.prompt_units(need.claim, file) for file in files))
        if any(point.prompt not in ids for cells in metric.at(None) for point in cells):
            raise Stale(need.claim, f"was edited: sweep {need.sweep.name!r} has tallies of a prompt that is not listed")

    def _require_known(
        self, claim: Claim, metrics: Sequence[str], locked: Mapping[str, Dependencies], services: MetricServices
    ) -> None:
        """`auto` can measure again, so it takes nothing on trust. `lock` has no other evidence."""
        if self.sweeps.mode == "auto" and not are_dependencies_known(claim.registry, metrics, locked, services):
            raise Stale(claim, "cannot show that a metric still measures the same")

    def predates_guarding(self, need: Need) -> bool:
        """Whether the detector's tallies are absent or out of date in a lock from before every arm was guarded."""
        if self.sweeps.mode != "lock" or self.lock(need.claim).format >= 4:
            return False
        metric = self.entry(need.claim, need.sweep).metrics.get(need.metric)
        if metric is None or metric.fingerprint != need.claim.registry.fingerprint(need.metric):
            return True
        cells = metric.at(need.size)
        return any(point not in cells.tallies and point not in cells.dropped for point in need.points)

    def found(self, need: Need) -> FoundTallies:
        return self._found.of(need, partial(self._cells_of, need))

    def _cells_of(self, need: Need) -> FoundTallies:
        entry = self.entry(need.claim, need.sweep)
        found = cells_for(need, self._trusted_metric(need, entry).at(need.size), entry.origin)

        def cells_of(metric: str) -> LockedCells:
            return self._trusted_metric(replace(need, metric=metric), entry).at(None)

        if never_steered(need.sweep, need.points, cells_of):
            raise Stale(need.claim, f"holds samples of sweep {need.sweep.name!r} that steering never touched")
        return found

    def fact_entry(self, claim_check: ClaimCheck, wanted: LockedFact) -> LockedFact:
        """The check's answer to this very query, if it is still true."""
        claim = claim_check.claim
        facts = self.lock(claim).facts_of(claim_check.lock_key)
        fact = next((each for each in facts if each.fingerprint == wanted.fingerprint), None)
        if fact is None:
            raise Stale(
                claim, f"{'is stale' if facts else 'has no entry'} for check {claim_check.name!r} of {claim.name}"
            )
        require_same_folders(claim, fact.folders, wanted.folders)
        services = self.sweeps.services_of_check(claim_check)
        require_same_dependencies(claim, claim_check.check.metrics().values(), fact.dependencies, services)
        return fact

    def fact(self, claim_check: ClaimCheck, wanted: LockedFact) -> LockedFact:
        claim, fact = claim_check.claim, self.fact_entry(claim_check, wanted)
        if fact.is_edited:
            raise Stale(claim, f"was edited: check {claim_check.name!r} of {claim.name} fails its checksum")
        services = self.sweeps.services_of_check(claim_check)
        self._require_known(claim, list(claim_check.check.metrics().values()), fact.dependencies, services)
        return fact
