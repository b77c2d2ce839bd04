"""`for_all`: a property of every prompt in a space, which one counterexample refutes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, Protocol, Self, cast

import numpy as np
from pydantic import Field, model_validator

from octopus_check.checks.base import OneSelection, each_dose, require_share
from octopus_check.checks.protocols import Design, Evidence, Plot, Power, Scope
from octopus_check.checks.ranges import BOUNDS
from octopus_check.checks.search_record import SearchRecord
from octopus_check.core.data.remark import Remark
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Amount, Index, Share
from octopus_check.stats.arms import HEADROOM, Truth
from octopus_check.stats.effects import Effect
from octopus_check.stats.search.falsifying import draws_needed
from octopus_check.stats.search.observations import Allowed
from octopus_check.stats.statements import Statement, format_value

MOST_GUIDED = 100_000
LEAST_SHARE = 1e-4  # which takes 30,000 draws


class SearchEvidence(Protocol):
    def searched(self, alpha: float) -> SearchRecord:
        """What the check's search found, from the model or the lock."""

    def search_power(self, alpha: float) -> Power: ...


class ForAll(OneSelection):
    """The metric lies in a range on every prompt, at every coefficient. One confirmed counterexample refutes it.

    On a sweep that generates, it is each prompt's rate or mean over samples that must lie in the range.
    """

    key = "for_all"
    judges_each_prompt = True
    thresholds = ("above", "below")
    stricter = {**BOUNDS, "failing_below": "lower", "search": "higher"}
    robust_to = "between"
    above: Amount | None = None
    """The lower bound."""
    below: Amount | None = None
    """The upper bound."""
    is_: bool | None = Field(None, alias="is")
    """In place of bounds, on a sweep that reads: what a yes/no metric must say."""
    failing_below: Share = 0.01
    """A template that is too large to cover holds if the share of its fillings that fail is shown to be below this."""
    search: Annotated[Index, Field(le=MOST_GUIDED)] = 256
    """How many more prompts of such a template are tried, guided by the metric. They can only refute."""

    @model_validator(mode="after")
    def _is_one_property(self) -> Self:
        bounds = self.given("above", "below")
        if bool(bounds) == (self.is_ is not None):
            raise Invalid("give `above`, `below` or both, or else `is` for a yes/no metric")
        if self.allowed.above >= self.allowed.below:
            raise Invalid("must be greater than `above`", "below")
        if self.failing_below < LEAST_SHARE:
            raise Invalid(
                "must be at least 0.01%; to try every prompt, raise `search` to their number", "failing_below"
            )
        if self.given("unit"):
            raise Invalid("`for_all` judges each prompt on its own, so it takes no `unit`", "unit")
        return self

    @property
    def rests_on_limits(self) -> bool:
        return True

    @property
    def allowed(self) -> Allowed:
        if self.is_ is not None:
            return Allowed(above=0.5) if self.is_ else Allowed(below=0.5)
        return Allowed(-math.inf if self.above is None else self.above, math.inf if self.below is None else self.below)

    def verify(self, scope: Scope) -> None:
        is_rate = scope.registry[self.metric].is_rate
        if self.is_ is not None and not is_rate:
            raise Invalid(f"{self.metric!r} is a number; give `above` or `below`", "is")
        if self.is_ is not None and scope.pick(self.selection).generates:
            raise Invalid("samples cannot show always or never; bound each prompt's rate, as in `below: 30%`", "is")
        if is_rate:
            require_share(self.above, "above")
            require_share(self.below, "below")
        if is_rate and (self.above == 1 or self.below == 0):
            key = "above" if self.above == 1 else "below"
            raise Invalid("no rate can pass this bound; give one between 0 and 1, or use `is`", key)

    def draws(self, fillings: int, wordings: int, sample: int, alpha: float, exact: bool) -> int | None:
        """How many of a template's fillings are drawn, or None if covering it costs no more than searching it."""
        count = max(draws_needed(self.failing_below, alpha, exact), sample)
        return count if fillings * wordings > count * wordings + self.search else None

    def wording(self, is_rate: bool) -> str:
        if self.is_ is not None:
            return "yes" if self.is_ else "no"
        ends = (("above", self.above), ("below", self.below))
        return " and ".join(f"{side} {format_value(end, is_rate)}" for side, end in ends if end is not None)

    def remarks(self, evidence: Evidence) -> list[Remark]:
        """Each prompt has limits of its own, and so a cap of its own."""
        ends = self.allowed.ends
        arms = [evidence.arm(dose, self.metric) for dose in each_dose(evidence, self.selection)]
        if not any(arm.nature == "sampled" and arm.cap(-side) is not None for arm in arms for side, _ in ends):
            return []
        text = f"each prompt's mean is of {self.metric} capped at {HEADROOM} times its size-weighted mean"
        return [Remark(kind="scope", text=text)]

    def statement(self, evidence: Evidence) -> Statement:
        def slack() -> float:
            arms = [evidence.arm(dose, self.metric) for dose in each_dose(evidence, self.selection)]
            return -max(self.allowed.excess(float(value)) for arm in arms for value in arm.mean.flat)

        return _Everywhere(cache(cast("SearchEvidence", evidence).searched), slack, self, evidence)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return "The counterexample is kept, and tried first next time. Widen the bound, or claim it of fewer prompts."

    def advice(self, evidence: Evidence, alpha: float) -> str:
        return cast("SearchEvidence", evidence).searched(alpha).advice

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        plot.prompts(self.above, self.below)

    def facts_agree(self, locked: Any, measured: Any) -> bool:
        return SearchRecord.model_validate(locked).decides_as(SearchRecord.model_validate(measured))

    def power(self, design: Design, alpha: float) -> Power:
        return cast("SearchEvidence", design).search_power(alpha)


@dataclass
class _Everywhere(Statement):
    """The error rate sets how many prompts are drawn, so the search waits for it."""

    record: Callable[[float], SearchRecord]
    on_the_sweeps_prompts: Callable[[], float]
    check: ForAll
    scope: Scope
    opposite: bool = False

    def shown(self, alpha: float) -> Truth:
        record = self.record(alpha)
        return np.asarray(record.counterexample is not None if self.opposite else record.holds)

    def __invert__(self) -> Statement:
        return replace(self, opposite=not self.opposite)

    def slack(self) -> float:
        return self.on_the_sweeps_prompts() * (-1 if self.opposite else 1)

    def grounds(self, alpha: float) -> list[str]:
        wording = self.check.wording(self.scope.registry[self.check.metric].is_rate)
        return self.record(alpha).grounds(self.check.metric, wording, self.check.failing_below)
