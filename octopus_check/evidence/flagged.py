"""What a detector flags in some cells, and the tallies of the samples that it leaves."""

from dataclasses import dataclass, replace
from functools import partial

from octopus_check.core.data.samples import Point
from octopus_check.evidence.lock.freshness import Stale
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.recordings.blanks import needed_columns
from octopus_check.evidence.store import Store
from octopus_check.metrics.detectors.coherence import Unbroken
from octopus_check.stats.arms import UNBOUNDED, Tally
from octopus_check.stats.unbroken import at_most, weighed_as

Tallies = dict[Point, Tally]


@dataclass(frozen=True)
class Remains:
    """A metric on the unbroken samples. A cell with none is absent."""

    tallies: Tallies
    extremes: tuple[Tallies, Tallies] | None = None  # the least and the most they can be, if a lock does not say


def are_flags_unknown(store: Store, need: Need, detector: str) -> bool:
    own = replace(need, metric=detector)
    return store.once(("unknown flags", own), partial(store.locks.predates_guarding, own))


def _flags(store: Store, need: Need, detector: str) -> FoundTallies:
    """If an older lock cannot say which samples are broken, all may be."""
    if not are_flags_unknown(store, need, detector):
        return store.find(replace(need, metric=detector))
    found = store.find(need)
    return replace(found, tallies={at: Tally.of_hits(own.n, own.n, own.n) for at, own in found.tallies.items()})


def flags_of(store: Store, need: Need, detector: str) -> FoundTallies:
    """A sample that has a value of the need's metric, but no text to read, is not shown to be unbroken."""
    flags = _flags(store, need, detector)
    if need.sweep.spec.missing != "drop":
        return flags
    tallies, values = dict(flags.tallies), store.find(need)
    for point, count in flags.dropped.items():
        if (unread := count - values.dropped.get(point, 0)) > 0:
            read = tallies.get(point, Tally(0, 0, 0.0, k=0))
            tallies[point] = Tally.of_hits((read.k or 0) + unread, read.n + unread, read.independent + unread)
    # Nor do unbroken samples without a value make a cell sound, if those that have one are broken.
    diluted = [point for point in values.dropped if point in values.tallies and point in tallies and tallies[point].k]
    left = found_if_known(store, need, detector) if diluted else None
    for point in diluted:
        n, flagged = values.tallies[point].n, tallies[point].k or 0
        broken = n - left.tallies[point].n if left and point in left.tallies else min(flagged, n)
        if broken / n > tallies[point].mean:
            tallies[point] = Tally.of_hits(broken, n, n)
    return replace(flags, tallies=tallies)


def _broken_counts(store: Store, need: Need, detector: str) -> tuple[set[Point], dict[Point, int]]:
    """The cells with no unbroken sample, and how many of the samples may be broken in each that has some of both."""
    values, flags = store.find(need), _flags(store, need, detector)
    have_the_same_blanks = needed_columns(need.sweep, detector) <= needed_columns(need.sweep, need.metric)
    wholly, partly = set(), {}
    for point in values.tallies:
        read = flags.tallies.get(point)
        if read is None or read.k == read.n:
            wholly.add(point)
        elif count := (read.k or 0) + (0 if have_the_same_blanks else flags.dropped.get(point, 0)):
            partly[point] = count
    return wholly, partly


def partly_broken(store: Store, need: Need, detector: str) -> Need | None:
    """Only those cells need tallies of their own, so a lock holds no others."""
    points = tuple(_broken_counts(store, need, detector)[1])
    name = Unbroken.name_in(need.claim.registry, need.metric, detector)
    return replace(need, metric=name, points=points) if points else None


def found_if_known(store: Store, need: Need, detector: str) -> FoundTallies | None:
    """The tallies of the partly broken cells, unless they come from a lock that lacks them."""
    if (own := partly_broken(store, need, detector)) is None:
        return None
    if not (store.find(need).locked and store.find(replace(need, metric=detector)).locked):
        return store.find(own)
    try:
        return store.locked(own)
    except Stale:
        return None


def remains_of(store: Store, need: Need, detector: str) -> Remains:
    return store.once(("remains", need, detector), partial(_remains, store, need, detector))


def _remains(store: Store, need: Need, detector: str) -> Remains:
    whole, (wholly, partly) = store.find(need).tallies, _broken_counts(store, need, detector)
    left = {point: weighed_as(tally, tally) for point, tally in whole.items() if point not in wholly}
    clean = {point: tally for point, tally in left.items() if point not in partly}
    if not partly:
        return Remains(clean)
    if found := found_if_known(store, need, detector):
        return Remains(clean | {point: weighed_as(whole[point], tally) for point, tally in found.tallies.items()})
    bounds = need.claim.registry.bounds(need.metric) or UNBOUNDED
    counts = {point: count for point, count in partly.items() if count < whole[point].n}
    least, most = (
        clean | {point: at_most(whole[point], count, side, bounds) for point, count in counts.items()}
        for side in (-1, 1)
    )
    return Remains({point: left[point] for point in least}, (least, most))
