"""What one prompt's cells show about a range that each of them must lie in."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.estimates import Level
from octopus_check.stats.statements import Beyond


class Allowed(NamedTuple):
    """An open range of a metric, with what is known of that metric."""

    above: float = -math.inf
    below: float = math.inf
    origin: float = 0.0
    bounds: tuple[float, float] | None = None

    def excess(self, value: float) -> float:
        """How far outside it a value lies. It is negative inside."""
        return max(self.above - value, value - self.below)

    @property
    def ends(self) -> list[tuple[int, float]]:
        """Each with the side of it on which values must lie."""
        return [(side, end) for side, end in ((1, self.above), (-1, self.below)) if math.isfinite(end)]


class Seen(NamedTuple):
    """One cell. To be shown below a value, or above one, it must be so on all its samples and on the unbroken ones."""

    whole: Tally
    below: Tally | None  # the unbroken samples, for each of those. None if there are too few to show anything
    above: Tally | None

    @classmethod
    def unbroken(cls, tally: Tally) -> "Seen":
        return cls(tally, tally, tally)

    def showing(self, side: int) -> Tally | None:
        return self.above if side > 0 else self.below


@dataclass(frozen=True)
class Observation:
    """One prompt at each coefficient and direction. A cell of broken text counts neither way."""

    allowed: Allowed
    cells: tuple[Seen | None, ...]  # None where it is blank
    exact: bool

    def _excess(self, cell: Seen | None) -> float | None:
        """None for a cell that broken text, or a blank, keeps from lying either inside or outside."""
        if cell is None:
            return None
        excess = self.allowed.excess(cell.whole.mean)
        if excess < 0:
            return excess if all(self._is_beyond(cell, *end, alpha=None) for end in self.allowed.ends) else None
        side, end = min(self.allowed.ends, key=lambda each: each[0] * (cell.whole.mean - each[1]))
        unbroken = cell.showing(-side)
        return excess if unbroken and side * (unbroken.mean - end) <= 0 else None

    @cached_property
    def _excesses(self) -> list[float | None]:
        return list(map(self._excess, self.cells))

    @property
    def is_broken(self) -> bool:
        return None in self._excesses

    @property
    def excess(self) -> float:
        return max((each for each in self._excesses if each is not None), default=-math.inf)

    @property
    def worst_cell(self) -> int:
        """The place of a broken cell, or else of the one that is nearest to failing."""
        excesses = [math.inf if each is None else each for each in self._excesses]
        return excesses.index(max(excesses))

    def value(self, place: int) -> Tally | None:
        cell = self.cells[place]
        return cell.whole if cell and self._excess(cell) is not None else None

    def holds(self, alpha: float) -> bool:
        return all(cell and self._is_beyond(cell, *end, alpha) for cell in self.cells for end in self.allowed.ends)

    def failing_cell(self, alpha: float) -> int | None:
        """The place of the cell that is farthest outside, of those that are shown to be."""
        outside = {
            place: excess
            for place, (cell, excess) in enumerate(zip(self.cells, self._excesses, strict=True))
            if cell and excess is not None and excess >= 0 and self._fails(cell, alpha / len(self.cells))
        }
        return max(outside, key=outside.__getitem__, default=None)

    def _fails(self, cell: Seen, alpha: float) -> bool:
        ends = self.allowed.ends
        return self.exact or any(self._is_beyond(cell, -side, end, alpha / len(ends)) for side, end in ends)

    def _is_beyond(self, cell: Seen, side: int, end: float, alpha: float | None) -> bool:
        """With no `alpha`, by the means alone."""
        tallies = {cell.whole, cell.showing(side)}
        if not all(each and side * (each.mean - end) > 0 for each in tallies):
            return False
        return self.exact or alpha is None or all(_is_shown(self.allowed, each, side, end, alpha) for each in tallies)


@lru_cache(maxsize=4096)
def _is_shown(allowed: Allowed, cell: Tally, side: int, end: float, alpha: float) -> bool:
    arm = replace(Arm.of([[cell]], ("",), random=False, origin=allowed.origin), bounds=allowed.bounds)
    return bool(Beyond(Level(arm, pooled=True), side, end).shown(alpha))
