"""Checks that a metric lies in a range."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from octopus_check.checks.base import (
    OneSelection,
    Stricter,
    are_of_the_answer,
    each_dose,
    require_share,
    verify_choices,
)
from octopus_check.checks.protocols import Evidence, Plot, Scope
from octopus_check.checks.selections import Choose, Selection
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Amount
from octopus_check.stats.statements import All, Beyond, Statement

BOUNDS: Mapping[str, Stricter] = {"above": "higher or added", "below": "lower or added"}


def require_range(above: float | None, below: float | None) -> None:
    if above is None and below is None:
        raise Invalid("give `above`, `below` or both")
    if above is not None and below is not None and above >= below:
        raise Invalid("must be greater than `above`", "below")


class Range(OneSelection):
    stops_early = True
    selection_keys, thresholds = ("choose",), ("above", "below")
    robust_to = "between"
    above: Amount | None = None
    """The lower bound."""
    below: Amount | None = None
    """The upper bound."""
    pool: bool = False
    """Judge the average over the coefficients. By default, the claim must hold at each coefficient."""
    choose: Choose | None = None
    """Judge only the coefficient that does best on these other prompts."""

    @property
    def selection(self) -> Selection:
        choose = self.choose
        if choose and not choose.best and self.above is None:
            choose = choose.model_copy(update={"best": "lowest"})
        return super().selection.model_copy(update={"choose": choose})

    def metrics(self) -> dict[str, str]:
        return super().metrics() | ({"choose": self.choose.metric} if self.choose and self.choose.metric else {})

    def metrics_of(self, selection: Selection) -> list[str]:
        return [metric for key, metric in self.metrics().items() if key != "choose"]

    def verify(self, scope: Scope) -> None:
        verify_choices(self, scope)

    def tests_sufficiency(self, scope: Scope) -> bool:
        return self.below is None and are_of_the_answer(self, scope)

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        require_range(self.above, self.below)
        return self

    def statement(self, evidence: Evidence) -> Statement:
        selections = [self.selection] if self.pool else each_dose(evidence, self.selection)
        levels = [self.level(evidence, selection, self.metric) for selection in selections]
        ends = [(side, end) for side, end in ((1, self.above), (-1, self.below)) if end is not None]
        return All(Beyond(level, side, end, tails=2 if self.pooled else 1) for level in levels for side, end in ends)

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        plot.levels()
        plot.directions(self.above, self.below)


class Rate(Range):
    """The rate of a yes/no metric lies in a range."""

    key = "rate"
    effect, effect_is_gap = "rate", False
    stricter = {**BOUNDS, "pool": "unpooled"}

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if not scope.registry[self.metric].is_rate:
            raise Invalid(f"{self.metric!r} is a number, not a yes/no metric; use the check `mean`", "metric")
        require_share(self.above, "above")
        require_share(self.below, "below")
        if self.above == 1 or self.below in (0, 1):
            key = "above" if self.above == 1 else "below"
            raise Invalid("samples cannot show this; give a rate between 0 and 1, such as 0.01 or 1%", key)

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        return {self.metric: effect}


class Mean(Range):
    """The mean of a numeric metric lies in a range."""

    key = "mean"
    stricter = {**BOUNDS, "pool": "unpooled"}

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if scope.registry[self.metric].is_rate:
            raise Invalid(f"{self.metric!r} is a yes/no metric; use the check `rate`", "metric")
