"""Compares a lock that looks fresh with what this run measured, since CI would judge by that lock alone."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.data.samples import Point
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown
from octopus_check.core.study_files import LOCK_FILE
from octopus_check.evidence.flagged import partly_broken
from octopus_check.evidence.lock.entries import LockedFact
from octopus_check.evidence.lock.file_format import mending_command
from octopus_check.evidence.lock.freshness import Stale
from octopus_check.evidence.needs import Need
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.metrics.text.user_code import Python
from octopus_check.run.locking import published_sets
from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.statements import Any as AnyOf
from octopus_check.stats.statements import Beyond

# Another processor rounds differently, so a few of a model's samples or labels differ. Only more than that counts.
NOISE_ALPHA = 1e-4  # for each metric at each coefficient, on each side
MODEL_ROUNDING = 0.01
EXACT_ROUNDING = 1e-6


def audit(views: Sequence[View], updating: bool) -> None:
    """Raises an error if the lock disagrees with any look of a check. A stale entry misleads nobody, so it passes."""
    if not views[0].store.locks.is_audited:
        return
    study = views[0].claim.study
    for view in views:
        for difference in _differences(view):
            remedy = "This run rewrites it; run again" if updating else f"To mend it, run: {mending_command(study)}"
            raise ClaimError(f"{shown(study / LOCK_FILE)} disagrees with fresh tallies: {difference}. {remedy}")


def _differences(view: View) -> Iterator[str]:
    yield from _prompt_differences(view)
    for fact in view.facts.values():
        with suppress(Stale):
            yield from _fact_differences(view, fact)
    unbroken = (partly_broken(view.store, need, view.claim_check.check.coherence) for need in view.guarded_needs())
    for need in (*view.needs(), *filter(None, unbroken)):
        with suppress(Stale):
            yield from _known_differences(view.store, need)


def _known_differences(store: Store, need: Need) -> list[str]:
    return store.once(("differences", need), lambda: list(_tally_differences(store, need)))


def _prompt_differences(view: View) -> Iterator[str]:
    store = view.store
    for published in (each for each in published_sets(view.claim_check) if store.inputs.is_at_hand(each.file)):
        locked = store.locks.lock(view.claim).prompt_files.get(published.sha256)
        if locked and locked != [prompt.id for prompt in store.inputs.prompts(PromptSet(published=published))]:
            yield f"it lists other prompts for {published.file.name} than the file has"
    for sweep in filter(store.is_at_hand, sweeps_of(view.claim_check)):
        with suppress(Stale):
            listed = store.locks.fresh_entry(view.claim, sweep).units
            if listed and listed.keys() != store.inputs.recording(sweep).units.keys():
                yield f"it lists other units for sweep {sweep.name!r} than the recording has"


def _fact_differences(view: View, fact: LockedFact) -> Iterator[str]:
    locked = view.store.locks.fact_entry(view.claim_check, fact)
    if locked.is_edited:
        agree = locked.value == fact.value
    elif fact.fingerprint in view.asides:  # whether a feature fires at all moves with rounding
        agree = True
    elif (own := view.claim_check.check.facts_agree(locked.value, fact.value)) is not None:
        agree = own
    else:
        agree = _are_close(
            locked.value, fact.value, MODEL_ROUNDING if "model" in view.claim_check.check.rests_on else 0
        )
    if not agree:
        yield f"it has other figures for check {view.claim_check.name!r}"


def _are_close(one: object, other: object, rounding: float) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_are_close(one[key], other[key], rounding) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(_are_close(a, b, rounding) for a, b in zip(one, other, strict=True))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=max(rounding, 1e-9), abs_tol=1e-5)
    return one == other


def _tally_differences(store: Store, need: Need) -> Iterator[str]:
    if need.sweep.spec.recorded and not store.is_recorded(need.sweep):  # the lock stands for the recording
        return
    leaves = need.claim.registry.leaves(need.metric)
    runs_a_model = any(leaf.batched for leaf in leaves)
    is_free = store.is_at_hand(need.sweep) and not runs_a_model and not any(isinstance(leaf, Python) for leaf in leaves)
    if store.locked(need) and not is_free:
        return
    entry = store.locks.fresh_entry(need.claim, need.sweep)
    locked, dropped = store.locks.locked_metric(need, entry).at(need.size)
    fresh = store.measured(need)
    if entry.origin.model.get("weights") != fresh.origin.model.get("weights"):
        yield f"sweep {need.sweep.name!r} was measured with other weights of {fresh.origin.model.get('id')}"
    if entry.origin.features != fresh.origin.features:
        yield f"sweep {need.sweep.name!r} has other features in the lock than its seed draws"
    is_exact = (store.is_recorded(need.sweep) and not runs_a_model) or entry.is_edited(need.metric)
    by_coefficient: dict[float, list[Point]] = {}
    for point in (point for point in need.points if point in locked or point in dropped):
        if dropped.get(point) != fresh.dropped.get(point):
            yield f"{need.metric} in sweep {need.sweep.name!r} has other blanks than the recording"
        elif point in locked:
            by_coefficient.setdefault(point.coefficient, []).append(point)
    for coefficient, points in by_coefficient.items():
        before, now = [locked[point] for point in points], [fresh.tallies[point] for point in points]
        differing = sum(one != other and not _are_equal(one, other) for one, other in zip(before, now, strict=True))
        if differing and (
            is_exact or has_moved(Tally.pooled(before), Tally.pooled(now), alpha=NOISE_ALPHA, allows_rounding=True)
        ):
            yield (
                f"{need.metric} in sweep {need.sweep.name!r} at {coefficient:g} is {_shown(before)} in the lock "
                f"and {_shown(now)} as measured, and {differing} of {len(points)} cells differ"
            )


def _are_equal(one: Tally, other: Tally) -> bool:
    numbers = ((one.mean, other.mean), (one.variance, other.variance))
    are_close = all(math.isclose(*pair, rel_tol=EXACT_ROUNDING) for pair in numbers)
    return are_close and (one.k, one.n, one.independent) == (other.k, other.n, other.independent)


def is_within_rounding(before: float, after: float) -> bool:
    return math.isclose(before, after, rel_tol=MODEL_ROUNDING, abs_tol=EXACT_ROUNDING)


def has_moved(before: Tally, after: Tally, *, alpha: float | None, allows_rounding: bool) -> bool:
    """Whether two tallies of the same prompts differ by more than noise. With no `alpha`, nothing was sampled."""
    if before == after or (allows_rounding and is_within_rounding(before.mean, after.mean)):
        return False
    if alpha is None or (before.k is None) != (after.k is None):
        return True
    first, second = (Level(Arm.of([[tally]], ("",), random=False), pooled=True) for tally in (before, after))
    return bool(AnyOf(Beyond(Gap(first, second), side, 0.0) for side in (1, -1)).shown(alpha))


def _shown(tallies: Sequence[Tally]) -> str:
    tally = Tally.pooled(tallies)
    return f"{tally.mean:.6g}" if tally.k is None else f"{tally.k}/{tally.n}"
