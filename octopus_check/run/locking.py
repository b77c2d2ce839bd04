"""Writing what a run measured into the studies' locks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.loading import Loader
from octopus_check.claims.prompts.spaces import PromptSet, PublishedPrompts
from octopus_check.claims.rounds import sweeps_of
from octopus_check.claims.sweeps.sweep import Sweep, recording_of
from octopus_check.core.digests import digest
from octopus_check.core.errors import contained, explained
from octopus_check.core.study_files import LOCK_FILE
from octopus_check.evidence.flagged import partly_broken
from octopus_check.evidence.lock.entries import (
    FORMAT,
    Lock,
    LockedMetric,
    LockedSweep,
    check_of_fact,
    fact_key,
    listed_units,
)
from octopus_check.evidence.lock.file_format import read_lock, write_lock
from octopus_check.evidence.lock.freshness import dependencies
from octopus_check.evidence.lock.tallies import Entry
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View

# Kept beside whatever a check reads, where they can be had, so that a report from the lock shows them too.
COMPANIONS = ("degenerate", "norm_ratio", "cosine")


def _whole(store: Store, need: Need) -> Need:
    """A recording costs nothing to read whole, so it is."""
    if not store.is_recorded(need.sweep):
        return need
    prompts = [each for own in need.sweep.prompts.values() for each in store.prompt_ids(need.claim, own)]
    return replace(need, points=tuple(need.sweep.points(need.sweep.coefficients, prompts)))


def _if_at_hand(store: Store, need: Need, locked: bool) -> FoundTallies | None:
    with contained(f"measuring {need.metric!r} in sweep {need.sweep.name!r} for reports"):
        return store.locked(need) if locked else store.find(need)
    return None


def _has_companions(need: Need) -> bool:
    """Where a sweep that reads replaces parts, the geometry would take more passes than the verdict did."""
    return need.sweep.generates or not any(spec.how.replaces for spec, _ in need.sweep.interventions)


def with_companions(*views: View, companions: Sequence[str] = COMPANIONS) -> Iterator[tuple[Need, FoundTallies]]:
    """The tallies of views of one store, and their companions. Many may read one sweep, so each is looked for once."""
    store = views[0].store
    is_found: dict[tuple[Need, bool], bool] = {}
    for need in dict.fromkeys(need for view in views for need in view.needs()):
        whole, locked = _whole(store, need), store.locked(need) is not None
        for each in (whole, *(replace(whole, metric=metric) for metric in companions if _has_companions(need))):
            if (key := (each, locked)) not in is_found:
                found = _if_at_hand(store, each, locked)
                is_found[key] = found is not None
                if found:
                    yield each, found
        if not is_found[whole, locked]:
            yield need, store.find(need)


def _of_unbroken_samples(view: View) -> Iterator[tuple[Need, FoundTallies]]:
    """Whatever the verdict, so that another threshold needs no update."""
    store, detector = view.store, view.claim_check.check.coherence
    for need in view.guarded_needs():
        whole = _whole(store, need)
        is_whole = all(
            _if_at_hand(store, replace(whole, metric=each), locked=False) for each in (need.metric, detector)
        )
        if own := partly_broken(store, whole if is_whole else need, detector):
            yield own, store.find(own)


def _facts(looks: Sequence[View]) -> Lock:
    """Every answer that one check got, at any look."""
    claim_check, store = looks[0].claim_check, looks[0].store
    facts = {key: fact for view in looks for key, fact in view.facts.items()}
    services = store.services_of_check(claim_check)
    used = dependencies(claim_check.claim.registry, claim_check.check.metrics().values(), services) if facts else {}
    numbered = {
        fact_key(claim_check.lock_key, position): fact.sealed(used) for position, fact in enumerate(facts.values())
    }
    return Lock(format=FORMAT, facts=numbered)


def published_sets(claim_check: ClaimCheck) -> list[PublishedPrompts]:
    sets = [each for sweep in sweeps_of(claim_check) for each in sweep.prompts.values()]
    sets += [
        each
        for selection in claim_check.check.selections().values()
        for each in claim_check.claim.sets_of(selection).values()
    ]
    return [each.published for each in sets if each.published]


def _designs(view: View) -> Iterator[Lock]:
    """What a check needs beside tallies and facts."""
    claim, store = view.claim, view.store
    units = {
        each.sha256: store.prompt_units(claim, PromptSet(published=each)) for each in published_sets(view.claim_check)
    }
    yield Lock(format=FORMAT, prompt_files={pin: list(own) for pin, own in units.items()}, prompt_units=units)
    if not view.claim_check.check.metrics():  # it has no tallies, but its report says how the samples were made
        for sweep in sweeps_of(view.claim_check):
            yield _sweep_entry(store, claim, sweep, store.origin(claim, sweep), {})


def _tallies(store: Store, need: Need, found: FoundTallies) -> Lock:
    registry = need.claim.registry
    used = dependencies(registry, [need.metric], store.services_of(need.sweep))
    cells = found.tallies.keys() | found.dropped.keys()
    entries = (Entry(point, found.tallies.get(point), found.dropped.get(point, 0)) for point in cells)
    metric = LockedMetric.of(registry.fingerprint(need.metric), used, entries)
    return _sweep_entry(store, need.claim, need.sweep, found.origin, {need.metric: metric})


def _sweep_entry(store: Store, claim: Claim, sweep: Sweep, origin: Origin, metrics: dict[str, LockedMetric]) -> Lock:
    units: dict[str, str] = {}
    for prompts in sweep.prompts.values():
        if recording_of(prompts):  # only the recording tells them
            units |= store.prompt_units(claim, prompts)
    fingerprint = store.fingerprint(sweep)
    entry = LockedSweep(fingerprint=fingerprint, origin=origin, listed_units=listed_units(units), metrics=metrics)
    return Lock(format=FORMAT, sweeps={f"{claim.name}::{sweep.name}": entry})


def _prune(lock: Lock, study: Path, loader: Loader) -> None:
    """Drop what no claim names any more. The entries of a claim that cannot be read now are kept."""
    claims = {path.relative_to(study).as_posix(): claim for path, claim in loader.claims(study)}
    unreadable = {name for name, claim in claims.items() if not isinstance(claim, Claim)}
    checks = [
        claim_check
        for claim in claims.values()
        if isinstance(claim, Claim) and claim.study == study
        for claim_check in claim.checks
    ]
    wanted: dict[str, set[str]] = {}
    for claim_check in checks:
        for sweep in sweeps_of(claim_check):
            wanted.setdefault(f"{claim_check.claim.name}::{sweep.name}", set(COMPANIONS)).update(
                claim_check.metrics, claim_check.unbroken_metrics
            )

    def is_kept(key: str, named: Iterable[str]) -> bool:
        return key in named or key.partition("::")[0] in unreadable

    names = {claim_check.lock_key for claim_check in checks}
    lock.facts = {key: fact for key, fact in lock.facts.items() if is_kept(check_of_fact(key), names)}
    lock.sweeps = {key: sweep for key, sweep in lock.sweeps.items() if is_kept(key, wanted)}
    for key in lock.sweeps.keys() & wanted.keys():
        lock.sweeps[key].metrics = {
            name: each for name, each in lock.sweeps[key].metrics.items() if name in wanted[key]
        }


def update_locks(checks: Sequence[Sequence[View]], loader: Loader, cache: Path) -> list[Path]:
    """Merge the tallies of each check's looks into their studies' locks, and return those."""
    from filelock import FileLock

    fresh: dict[Path, Lock] = {}
    for looks in checks:
        for entry in (_facts(looks), *(entry for view in looks for entry in _designs(view))):
            fresh.setdefault(looks[0].claim.study, Lock(format=FORMAT)).merge(entry)
    for store, group in groupby((view for looks in checks for view in looks), key=lambda view: view.store):
        views = list(group)
        unbroken = dict(each for view in views for each in _of_unbroken_samples(view))
        for need, found in (*with_companions(*views), *unbroken.items()):
            fresh[need.claim.study].merge(_tallies(store, need, found))
    for study, newer in fresh.items():
        path = study / LOCK_FILE
        with (
            explained(f"cannot write to the cache folder {cache}"),
            FileLock(cache / "turns" / digest(str(path.resolve()))),
        ):
            lock = read_lock(path) if path.exists() else Lock(format=FORMAT)
            lock.merge(newer)
            _prune(lock, study, loader)
            write_lock(path, lock)
    return [study / LOCK_FILE for study in fresh]
