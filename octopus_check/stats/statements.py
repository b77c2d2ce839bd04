"""Statements that evidence can show, and their combinations.

Whenever a statement is false, `shown(alpha)` is true with probability at most alpha. `All` needs no correction
(an intersection-union test), `Any` shares alpha out (Bonferroni), and `~` gives the opposite statement.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from octopus_check.stats.arms import Array
from octopus_check.stats.arms import Truth as Truth
from octopus_check.stats.estimates import Cap, Gap, Quantity
from octopus_check.stats.rank_test import rank_p

Scale = Literal["rate", "points", "number"]


def format_value(value: float, is_rate: bool, gap: bool = False) -> str:
    if not np.isfinite(value):
        return "unknown"
    if not is_rate:
        return f"{value:.4g}"
    digits = 2 if 0 < abs(value) < 0.01 else 1
    return f"{100 * value + 0.0:.{digits}f}".removesuffix(".0") + (" points" if gap else "%")


def scale_of(quantity: Quantity) -> Scale:
    return "number" if not quantity.is_rate else "points" if isinstance(quantity, Gap) else "rate"


def value_on(scale: Scale | None, value: float | None) -> str:
    return format_value(np.nan if value is None else value, scale != "number", gap=scale == "points")


def finite(value: Array | float) -> float | None:
    return float(value) if np.isfinite(value) else None


class Statement:
    def shown(self, alpha: float) -> Truth:
        raise NotImplementedError

    def __invert__(self) -> "Statement":
        raise NotImplementedError

    def grounds(self, alpha: float) -> list[str]:
        """If it is shown, what shows it. If not, what is missing where it comes closest."""
        raise NotImplementedError

    def basis(self, alpha: float) -> "Basis":
        """The simple statements that its grounds are about, each with its share of the error rate."""
        return [(self, alpha)]

    def slack(self) -> float:
        """How far the point estimates are on its side."""
        raise NotImplementedError

    def caps(self) -> list[Cap]:
        """It is about values that are capped at these."""
        return []


Basis = list[tuple[Statement, float]]


@dataclass
class Beyond(Statement):
    """The quantity is above (`side` +1) or below (-1) the threshold."""

    quantity: Quantity
    side: int
    threshold: float
    tails: int = 1  # 2 reads the limit off a two-sided interval
    _limits: dict[float, Array] = field(default_factory=dict)

    @cached_property
    def _tested(self) -> Quantity | None:
        return self.quantity.toward(-self.side)

    def caps(self) -> list[Cap]:
        return self._tested.caps(-self.side) if self._tested else []

    def limit(self, alpha: float) -> Array:
        if self._tested is None:
            return np.asarray(-self.side * np.inf)
        if alpha not in self._limits:
            rule = self._tested.interval_end if self.tails == 2 else self._tested.limit
            self._limits[alpha] = rule(alpha, -self.side)
        return self._limits[alpha]

    def shown(self, alpha: float) -> Truth:
        # A limit is never on the far side of its estimate, so most statements need no interval to fail.
        possible = np.asarray(self.side * ((self._tested or self.quantity).estimate - self.threshold) > 0)
        return possible & (self.side * (self.limit(alpha) - self.threshold) > 0) if possible.any() else possible

    @property
    def opposite(self) -> "Beyond":
        return replace(self, side=-self.side, _limits={})

    def limits(self, alpha: float) -> tuple[Array, Array]:
        """The quantity's lower one and its upper one."""
        own, other = self.limit(alpha), self.opposite.limit(alpha)
        return (own, other) if self.side > 0 else (other, own)

    def __invert__(self) -> Statement:
        return self.opposite

    def slack(self) -> float:
        return float(self.side * (self.quantity.estimate - self.threshold))

    def grounds(self, alpha: float) -> list[str]:
        estimate, limit, threshold = (
            value_on(scale_of(self.quantity), float(value))
            for value in (self.quantity.estimate, self.limit(alpha), self.threshold)
        )
        bound, relation = ("lower", "above") if self.side > 0 else ("upper", "below")
        verb = "shown" if self.shown(alpha) else "not shown"
        return [f"{self.quantity.label} is {estimate} ({bound} limit {limit}): {verb} to be {relation} {threshold}"]


@dataclass
class Outranks(Statement):
    """`average` is shown, and few enough random directions are as extreme as the target.

    Ranks say nothing of other prompts, and `average` alone is true of every other random direction, so it takes both.
    Its opposite is that of `average`: the target does not beat the average random direction.
    """

    average: Statement
    extreme: Array
    directions: int
    noun: str = "random direction"

    def _ranks_high(self, alpha: float) -> Truth:
        return np.asarray(rank_p(self.extreme, self.directions) <= alpha + 1e-12)

    def shown(self, alpha: float) -> Truth:
        return self._ranks_high(alpha) & self.average.shown(alpha)

    def __invert__(self) -> Statement:
        return ~self.average

    def slack(self) -> float:
        return self.average.slack()

    def caps(self) -> list[Cap]:
        return self.average.caps()

    def grounds(self, alpha: float) -> list[str]:
        return grounds_of(self.basis(alpha))

    def basis(self, alpha: float) -> Basis:
        p, verb = rank_p(self.extreme, self.directions), "within" if self._ranks_high(alpha) else "needs"
        rank = (
            f"leaving out any one prompt, up to {self.extreme:.0f} of {self.directions} {self.noun}s "
            f"are as extreme: rank p = {p:.3f}, {verb} {alpha:.3g}"
        )
        return [*self.average.basis(alpha), (Fact(bool(self._ranks_high(alpha)), rank), alpha)]


class Combination(Statement):
    def __init__(self, parts: Iterable[Statement]) -> None:
        self.parts = list(parts)
        if not self.parts:  # an empty `All` would hold on no evidence
            raise ValueError(f"`{type(self).__name__}` needs at least one statement")

    def caps(self) -> list[Cap]:
        return [cap for part in self.parts for cap in part.caps()]

    def grounds(self, alpha: float) -> list[str]:
        return grounds_of(self.basis(alpha))


def grounds_of(basis: Basis) -> list[str]:
    return list(dict.fromkeys(line for part, alpha in basis for line in part.grounds(alpha)))


class All(Combination):
    def shown(self, alpha: float) -> Truth:
        result = np.asarray(True)
        for part in self.parts:
            if not (result := result & part.shown(alpha)).any():
                break
        return result

    def __invert__(self) -> Statement:
        return Any(~part for part in self.parts)

    def slack(self) -> float:
        return min(part.slack() for part in self.parts)

    def basis(self, alpha: float) -> Basis:
        missing = [part for part in self.parts if not part.shown(alpha)]
        return [each for part in missing or self.parts for each in part.basis(alpha)]


class Any(Combination):
    def _share(self, alpha: float) -> float:
        return alpha / len(self.parts)

    def shown(self, alpha: float) -> Truth:
        result = np.asarray(False)
        for part in self.parts:
            if (result := result | part.shown(self._share(alpha))).all():
                break
        return result

    def __invert__(self) -> Statement:
        return All(~part for part in self.parts)

    def slack(self) -> float:
        return max(part.slack() for part in self.parts)

    def basis(self, alpha: float) -> Basis:
        """Its strongest part, or every fact that is true, since no fact is stronger than another."""
        each = self._share(alpha)
        facts: Basis = [(part, each) for part in self.parts if isinstance(part, Fact) and part.value]
        return facts or max(self.parts, key=lambda part: (bool(part.shown(each)), part.slack())).basis(each)


@dataclass
class Asymmetric(Statement):
    """A statement that takes more to show than the failure of its opposite."""

    claim: Statement
    opposite: Statement

    def shown(self, alpha: float) -> Truth:
        return self.claim.shown(alpha)

    def __invert__(self) -> Statement:
        return self.opposite

    def slack(self) -> float:
        return self.claim.slack()

    def caps(self) -> list[Cap]:
        return self.claim.caps()

    def grounds(self, alpha: float) -> list[str]:
        return self.claim.grounds(alpha)

    def basis(self, alpha: float) -> Basis:
        return self.claim.basis(alpha)


@dataclass
class Fact(Statement):
    """Something that needs no interval."""

    value: bool
    text: str

    def shown(self, alpha: float) -> Truth:
        return np.asarray(self.value)

    def __invert__(self) -> Statement:
        return replace(self, value=not self.value)

    def slack(self) -> float:
        return float(self.value)

    def grounds(self, alpha: float) -> list[str]:
        return [self.text]


@dataclass
class FigureMatch(Fact):
    """A printed figure, beside what the data that it was printed from gives."""

    label: str
    printed: str
    found: str
    matches: bool  # unlike `value`, the same in the opposite statement
    last_digit: bool = False  # whether it is only rounded the other way


@dataclass
class NotShown(Statement):
    """A guard, with no error rate of its own: the evidence does not show `other`."""

    other: Statement

    def shown(self, alpha: float) -> Truth:
        return ~self.other.shown(alpha)

    def slack(self) -> float:
        return 0.0

    def grounds(self, alpha: float) -> list[str]:
        return []


def decide(statement: Statement, alpha: float) -> tuple[Truth, Truth]:
    """Whether it holds, and whether it is refuted."""
    holds = statement.shown(alpha)
    return holds, ~holds if holds.all() else ~holds & (~statement).shown(alpha)
