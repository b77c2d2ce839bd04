"""Checks on the shape of a dose-response."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any as Anything
from typing import ClassVar, Literal

from octopus_check.checks.base import RESTATE, OneSelection, require_share
from octopus_check.checks.guard import BROKEN
from octopus_check.checks.protocols import Evidence, Plot, Scope
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Positive, Share
from octopus_check.stats.effects import Effect
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.statements import All, Any, Beyond, Statement

NO_PEAK = "No coefficient is a peak with a drop on each side. Widen the coefficients, or test it with `monotonic`."


class Shape(OneSelection):
    stops_early = True
    thresholds = ("tolerance",)
    fewest_coefficients: ClassVar[int] = 3
    tolerance: Positive = 0.2
    """The smallest change that counts as a rise or a drop. For a numeric metric it is required, in its units."""

    def verify(self, scope: Scope) -> None:
        if len(scope.pick(self.selection).coefficients) < self.fewest_coefficients:
            raise Invalid(f"`{self.key}` needs at least {self.fewest_coefficients} coefficients")
        if scope.registry[self.metric].is_rate:
            require_share(self.tolerance, "tolerance")
        elif not self.given("tolerance"):
            raise Invalid(f"{self.metric!r} is a number, so give a `tolerance` in its units")

    def levels(self, evidence: Evidence, metric: str) -> list[Level]:
        return [
            self.level(evidence, self.selection.only(at), metric) for at in evidence.pick(self.selection).coefficients
        ]

    def leads(self, evidence: Evidence) -> Callable[[int, int], Statement]:
        """The statement that the metric at one dose is higher than at another by more than the tolerance."""
        levels = self.levels(evidence, self.metric)

        @cache
        def lead(high: int, low: int) -> Statement:
            return Beyond(Gap(levels[high], levels[low]), 1, self.tolerance)

        return lead


class Monotonic(Shape):
    """The metric rises (or falls) with the coefficient.

    It changes by more than `tolerance` from the first coefficient to the last, and never reverses by as much.
    """

    key = "monotonic"
    effect = "rise"
    fewest_coefficients = 2
    stricter = {"tolerance": "neither"}  # it is both the least rise and the largest reversal
    direction: Literal["increasing", "decreasing"] = "increasing"
    """`increasing` or `decreasing`, as the coefficient grows."""

    def statement(self, evidence: Evidence) -> Statement:
        lead = self.leads(evidence)
        order = range(len(evidence.pick(self.selection).coefficients))[:: 1 if self.direction == "increasing" else -1]
        return All([lead(order[-1], order[0]), *(~lead(*pair) for pair in itertools.combinations(order, 2))])

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if effect.above is None:
            return "It changes by less than `tolerance` from end to end. Check `direction`, or widen the coefficients."
        return (
            f"The curve reverses: {effect.label} is {effect.shown(effect.estimate)}. Check `direction`, narrow `at` "
            f"to the coefficients before the turn, or test the turn with `non_monotonic`. {RESTATE}"
        )

    def ideal(self, role: str, place: float, effect: Anything) -> dict[str, Anything]:
        return {self.metric: effect * (place if self.direction == "increasing" else 1 - place)}


class InvertedU(Shape):
    effect = "peak"
    tests_coherence = True
    coherence: str = "incoherent"
    """The yes/no metric that flags an incoherent sample."""

    def metrics(self) -> dict[str, str]:
        return {"metric": self.metric, "coherence": self.coherence}

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if self.allow_incoherent:
            raise Invalid(
                f"`{self.key}` is itself a statement about coherence, so it has no guard to lift", "allow_incoherent"
            )

    def inverted_u(self, evidence: Evidence, cap: float | None) -> Statement:
        """Some peak dose exceeds a lower dose and a higher dose by more than the tolerance.

        With `cap`, the share of incoherent samples is also under it at those doses and at all between them.
        """
        lead, flagged = self.leads(evidence), self.levels(evidence, self.coherence)
        coherent = [] if cap is None else [Beyond(level, -1, cap) for level in flagged]

        def arm(peak: int, low: int) -> Statement:
            span = coherent[min(low, peak) : max(low, peak) + 1]
            return All([lead(peak, low), All(span)]) if span else lead(peak, low)

        def around(peak: int) -> Statement:
            return All(Any(arm(peak, low) for low in side) for side in (range(peak), range(peak + 1, len(flagged))))

        return Any(around(peak) for peak in range(1, len(flagged) - 1))


class NonMonotonic(InvertedU):
    """An inverted U: a peak with a drop of more than the tolerance on each side, and coherent text throughout."""

    key = "non_monotonic"
    stricter = {"tolerance": "higher", "incoherent_below": "lower"}
    incoherent_below: Share = 0.3
    """A coefficient counts as coherent if its share of flagged samples is below this. At most 50%."""

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if self.incoherent_below > BROKEN:
            raise Invalid("must be at most 50%, where `breakdown` begins", "incoherent_below")

    def statement(self, evidence: Evidence) -> Statement:
        return self.inverted_u(evidence, self.incoherent_below)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if effect.above is None:
            return NO_PEAK
        return (
            f"The text is not coherent throughout: {effect.label} is {effect.shown(effect.estimate)}. "
            "Try coefficients nearer to 0, or test with `breakdown` whether the fall is only broken text."
        )

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        plot.levels(coherent_below=self.incoherent_below)
        plot.directions()

    def ideal(self, role: str, place: float, effect: Anything) -> dict[str, Anything]:
        return {self.coherence: False, self.metric: effect * (0 < place < 1)}


class Breakdown(InvertedU):
    """The metric rises and falls, but only where the text breaks down.

    There is an inverted U, and every inverted U includes a coefficient at which most samples are incoherent.
    """

    key = "breakdown"
    guarded = False  # it is about broken text

    def statement(self, evidence: Evidence) -> Statement:
        return All([self.inverted_u(evidence, None), ~self.inverted_u(evidence, BROKEN)])

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if effect.above is None:
            return NO_PEAK
        return "There is an inverted U where most text is coherent. Test it with `non_monotonic`."

    def ideal(self, role: str, place: float, effect: Anything) -> dict[str, Anything]:
        return {self.coherence: place in (0, 1), self.metric: effect * (0 < place < 1)}
