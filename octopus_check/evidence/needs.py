"""What a check asks of the evidence, and what it gets."""

from dataclasses import dataclass, field

from octopus_check.claims.claim import Claim
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point
from octopus_check.evidence.origin import Origin
from octopus_check.stats.arms import Tally


@dataclass(frozen=True)
class Need:
    """One metric in some cells of a sweep, over each cell's first `size` samples (all, for None)."""

    claim: Claim
    sweep: Sweep
    metric: str
    points: tuple[Point, ...]
    size: int | None


@dataclass(frozen=True)
class FoundTallies:
    tallies: dict[Point, Tally]
    origin: Origin
    locked: bool
    # The blank samples of each cell. A cell with nothing else is not in `tallies`.
    dropped: dict[Point, int] = field(default_factory=dict)
