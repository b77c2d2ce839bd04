"""What one prompt's cells show about a range that each of them must lie in."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.estimates import Level
from octopus_check.stats.logic import All, Beyond, Statement


class Allowed(NamedTuple):
    """An open range of a metric, with what is known of that metric."""

    above: float = -math.inf
    below: float = math.inf
    origin: float = 0.0
    bounds: tuple[float, float] | None = None

    def excess(self, value: float) -> float:
        """How far outside it a value lies. It is negative inside."""
        return max(self.above - value, value - self.below)


@dataclass(frozen=True)
class Observation:
    """One prompt at each coefficient and direction. A cell of broken text counts neither way."""

    allowed: Allowed
    cells: tuple[Tally | None, ...]  # None where it is broken
    exact: bool

    @property
    def _sound(self) -> list[Tally]:
        return [cell for cell in self.cells if cell]

    @property
    def is_broken(self) -> bool:
        return None in self.cells

    @property
    def excess(self) -> float:
        return max((self.allowed.excess(cell.mean) for cell in self._sound), default=-math.inf)

    @property
    def worst_cell(self) -> int:
        """The place of a broken cell, or else of the one that is nearest to failing."""
        excesses = [self.allowed.excess(cell.mean) if cell else math.inf for cell in self.cells]
        return excesses.index(max(excesses))

    def holds(self, alpha: float) -> bool:
        if self.is_broken or self.excess >= 0:
            return False
        return self.exact or all(_is_shown(self.allowed, cell, alpha, inside=True) for cell in self._sound)

    def failing_cell(self, alpha: float) -> int | None:
        """The place of the cell that is farthest outside, of those that are shown to be."""
        outside = {
            place: self.allowed.excess(cell.mean)
            for place, cell in enumerate(self.cells)
            if cell and self._fails(cell, alpha / len(self.cells))
        }
        return max(outside, key=outside.__getitem__, default=None)

    def _fails(self, cell: Tally, alpha: float) -> bool:
        if self.allowed.excess(cell.mean) < 0:
            return False
        return self.exact or _is_shown(self.allowed, cell, alpha, inside=False)


@lru_cache(maxsize=4096)
def _is_shown(allowed: Allowed, cell: Tally, alpha: float, inside: bool) -> bool:
    arm = replace(Arm.of([[cell]], ("",), random=False, origin=allowed.origin), bounds=allowed.bounds)
    ends = [(side, end) for side, end in ((1, allowed.above), (-1, allowed.below)) if math.isfinite(end)]
    statement: Statement = All(Beyond(Level(arm, pooled=True), side, end) for side, end in ends)
    return bool((statement if inside else ~statement).shown(alpha))
