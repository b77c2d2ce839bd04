"""Checks that compare two selections."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, Self

from pydantic import Field, model_validator

from octopus_check.checks.base import Conditions, Evidence, MetricCheck, Scope, Selection, each_dose, require_share
from octopus_check.checks.fairness import Differs, assumed, declared, differences
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.values import Amount, Positive
from octopus_check.stats.directions import as_extreme, rank_p
from octopus_check.stats.estimates import Gap
from octopus_check.stats.logic import All, Beyond, Outranks, Statement

Pair = tuple[Selection, Selection]


def control_directions(scope: Scope, pair: Pair) -> int:
    """The number of random directions, if one arm is a random control for the other; otherwise 0."""
    first, second = map(scope.pick, pair)
    is_control = first.steered and second.steered and bool(first.directions) != bool(second.directions)
    return max(first.directions, second.directions) if is_control else 0


class Comparison(MetricCheck):
    """A check on two selections. A subclass adds the second as a field, and defines `compare`."""

    of: Selection
    """The first selection."""
    differs: Differs = Field(default_factory=Differs)
    """A reason for each difference between the selections other than steering. One without a reason is an error."""
    pool: bool = False
    """Compare the averages over the coefficients. By default, the claim must hold at each coefficient."""

    def pairs(self, scope: Scope) -> list[Pair]:
        """Two parallel dose-responses are paired dose by dose. Otherwise each dose meets every dose of the other."""
        first, second = self.selections().values()
        if self.pool:
            return [(first, second)]
        one, other = scope.pick(first), scope.pick(second)
        doses = each_dose(scope, first), each_dose(scope, second)
        parallel_sweeps = one.sweep != other.sweep and len(one.coefficients) == len(other.coefficients)
        if parallel_sweeps or one.coefficients == other.coefficients:
            return list(zip(*doses, strict=True))
        return list(itertools.product(*doses))

    def statement(self, evidence: Evidence) -> Statement:
        return All(self.compare(evidence, pair) for pair in self.pairs(evidence))

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        raise NotImplementedError

    def gap(self, evidence: Evidence, pair: Pair, times: float = 1.0, disjoint: bool = False) -> Gap:
        first, second = (self.level(evidence, selection, self.metric) for selection in pair)
        factor = "" if times == 1 else f"{times:g} times "
        return Gap(
            first,
            second,
            times,
            disjoint,
            f"{first.label} minus {factor}that {second.label.removeprefix(self.metric + ' ')}",
        )

    def verify(self, scope: Scope) -> None:
        if scope.overlap(*self.selections().values()):
            raise Invalid("the two selections share cells; narrow them with `at` or `prompts`", "of")
        self.declared_differences(scope, scope.stated)

    def declared_differences(self, scope: Scope, conditions: Callable[[Selection], Conditions]) -> list[str]:
        conditions = cache(conditions)
        found: dict[str, str] = {}
        for pair in self.pairs(scope):
            first, second = map(conditions, pair)
            found = differences(first, second, bool(control_directions(scope, pair))) | found
        return declared(found, self.differs)

    def notes(self, evidence: Evidence) -> list[str]:
        notes = self.declared_differences(evidence, evidence.conditions)
        first, second = map(evidence.conditions, self.selections().values())
        control = any(control_directions(evidence, pair) for pair in self.pairs(evidence))
        notes += assumed(first, second)
        if control and (first.norm_is_guess or second.norm_is_guess):
            notes.append("A recorded sweep states no `direction_norm`, so its features are taken to be orthogonal.")
        return notes

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        return {self.metric: effect if role == "of" else 0 * effect}


class Exceeds(Comparison):
    """The metric is higher in one selection than in another.

    Against a random control, the selection must also outrank the individual random directions.
    """

    key = "exceeds"
    stops_early = True
    effect = "gap"
    over: Selection
    """The selection that `of` must exceed."""
    by: Amount = 0.0
    """The difference must be greater than this."""
    times: Amount = 1.0
    """The ratio must be greater than this."""

    @model_validator(mode="after")
    def _one_margin(self) -> Self:
        if len(self.given("by", "times")) > 1:
            raise Invalid("give `by` or `times`, not both", "times")
        if self.by < 0 or self.times < 1:
            raise Invalid("`by` must be at least 0 and `times` at least 1", *self.given("by", "times"))
        return self

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if scope.registry[self.metric].is_rate:
            require_share(self.by, "by")

    def least_alpha(self, scope: Scope) -> float:
        directions = max(control_directions(scope, pair) for pair in self.pairs(scope))
        return float(rank_p(0, directions)) if directions and not self.pooled else 0.0

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        gap = self.gap(evidence, pair, self.times, disjoint=self.pooled)
        if self.times != 1 and (gap.second.estimate < 0).any():
            raise Invalid(f"{self.metric} is negative in `over`, so a multiple of it is no margin; use `by`", "times")
        higher = Beyond(gap, 1, self.by)
        directions = control_directions(evidence, pair)
        if self.pooled or not directions:
            return higher
        first, second = gap.first.arm, gap.second.arm
        if second.random:
            extreme = as_extreme(first, second, 1, 1 / self.times, -self.by / self.times)
        else:
            extreme = as_extreme(second, first, -1, self.times, self.by)
        return Outranks(higher, extreme, directions)


class Equivalent(Comparison):
    """The metric differs between two selections by less than a margin (two one-sided tests)."""

    key = "equivalent"
    stops_early = True
    effect = "gap"
    to: Selection
    """The second selection."""
    within: Positive
    """The margin, in the metric's own units."""

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if scope.registry[self.metric].is_rate and self.within >= 1:
            raise Invalid(f"any two rates are within this margin; for a percentage write {self.within:g}%", "within")

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        gap = self.gap(evidence, pair)
        return All([Beyond(gap, 1, -self.within), Beyond(gap, -1, self.within)])
