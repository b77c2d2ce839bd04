"""Checks that compare two selections."""

import itertools
from typing import Any, Self

from pydantic import Field, model_validator

from octopus_check.checks.base import RESTATE, Check, are_of_the_answer, each_dose, require_share, verify_choices
from octopus_check.checks.fairness import Differs, has_control
from octopus_check.checks.protocols import Design, Evidence, Plot, Power, Scope
from octopus_check.checks.selections import Pair, Selection
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Amount, Positive, Share
from octopus_check.stats.auroc import Auroc
from octopus_check.stats.contrasts import Contrast
from octopus_check.stats.effects import Effect
from octopus_check.stats.estimates import Gap
from octopus_check.stats.rank_test import as_extreme, rank_p
from octopus_check.stats.statements import All, Beyond, Outranks, Statement


class Comparison(Check):
    """A check on two selections. A subclass adds the second as a field, and defines `compare`."""

    selection_keys = ("metric", "choose")
    metric: str | None = None
    """The metric, built in or defined under `metrics`. It is required unless each selection names its own."""
    of: Selection
    """The first selection."""
    differs: Differs = Field(default_factory=Differs)
    """A reason for each difference between the selections other than steering. One without a reason is an error."""
    pool: bool = False
    """Compare the averages over the coefficients. By default, the claim must hold at each coefficient."""

    @model_validator(mode="after")
    def _each_side_has_a_metric(self) -> Self:
        has_own = [bool(selection.metric) for selection in self.selections().values()]
        if not self.metric and not all(has_own):
            raise Invalid("this key is required, unless each selection names its own", "metric")
        if self.metric and all(has_own):
            raise Invalid("each selection names its own, so leave this out", "metric")
        return self

    def metric_of(self, selection: Selection) -> str:
        return selection.metric or self.metric or ""

    def metrics_of(self, selection: Selection) -> list[str]:
        return [self.metric_of(selection)]

    def metrics(self) -> dict[str, str]:
        selections = self.selections().items()
        judged = {role if each.metric else "metric": self.metric_of(each) for role, each in selections}
        return judged | {
            f"{role}.choose": each.choose.metric for role, each in selections if each.choose and each.choose.metric
        }

    def compares_rates(self, scope: Scope) -> bool:
        return scope.registry[self.metric_of(self.of)].is_rate

    def pairs(self, scope: Scope) -> list[Pair]:
        """Two parallel dose-responses are paired dose by dose. Otherwise each dose meets every dose of the other."""
        first, second = self.selections().values()
        if self.pool:
            return [(first, second)]
        one, other = scope.pick(first), scope.pick(second)
        doses = each_dose(scope, first), each_dose(scope, second)
        if len(doses[0]) == len(doses[1]) and (one.sweep != other.sweep or one.coefficients == other.coefficients):
            return list(zip(*doses, strict=True))
        return list(itertools.product(*doses))

    def statement(self, evidence: Evidence) -> Statement:
        return All(self.compare(evidence, pair) for pair in self.pairs(evidence))

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        raise NotImplementedError

    def gap(self, evidence: Evidence, pair: Pair, times: float = 1.0, disjoint: bool = False) -> Gap:
        one, other = map(self.metric_of, pair)
        first, second = self.level(evidence, pair[0], one), self.level(evidence, pair[1], other)
        return Gap(first, second, times, disjoint, two_metrics=one != other)

    def ranked_among(self, scope: Scope, pair: Pair) -> int:
        """The number of random directions that one direction must outrank, or 0 if there is no rank test."""
        picked = [scope.pick(each) for each in pair]
        is_an_average = any(each.population for each in picked) and not self.share_of_features
        pools_samples = self.pooled and not any(each.exact for each in picked)
        if is_an_average or pools_samples or not has_control(scope, pair):
            return 0
        return next(each.directions for each in picked if each.is_control)

    def verify(self, scope: Scope) -> None:
        first, second = self.selections().values()
        one, other = self.metric_of(first), self.metric_of(second)
        if scope.registry[one].is_rate != scope.registry[other].is_rate:
            raise Invalid(f"one of {one!r} and {other!r} is a number and the other is yes or no", "of")
        if scope.registry.fingerprint(one) == scope.registry.fingerprint(other) and scope.overlap(first, second):
            raise Invalid("the two selections share cells; narrow them with `at` or `prompts`", "of")
        verify_choices(self, scope)
        if first.choose and second.choose and self._way_to_choose(first) != self._way_to_choose(second):
            raise Invalid("both selections must choose by the same `metric` and `best`, or one is at its worst", "of")

    def _way_to_choose(self, selection: Selection) -> tuple[str | None, str]:
        assert selection.choose is not None
        by, own = self.choice_metric(selection), self.metric_of(selection)
        return None if by == own else by, selection.choose.best or "highest"

    def differences_by_design(self, scope: Scope, pair: Pair) -> set[str]:
        is_each_at_its_best = all(each.choose for each in pair) and not has_control(scope, pair)
        return {"norm"} if is_each_at_its_best else set()

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        return dict.fromkeys(self.metrics().values(), effect if role == "of" else 0 * effect)


class Ordering(Comparison):
    """That the first selection is the higher. Against a random control, it must also outrank the directions."""

    robust_to = "higher"

    def tests_sufficiency(self, scope: Scope) -> bool:
        return scope.pick(self.of).spares_few and are_of_the_answer(self, scope)

    def least_alpha(self, scope: Scope) -> float:
        directions = max(self.ranked_among(scope, pair) for pair in self.pairs(scope))
        return float(rank_p(0, directions)) if directions else 0.0

    def outranking(self, scope: Scope, pair: Pair, higher: Statement, gap: Gap, by: float = 0.0) -> Statement:
        if not self.ranked_among(scope, pair):
            return higher
        gap = gap.toward(-1) or gap
        first, second = gap.first.arm, gap.second.arm
        noun = next(each.member for each in map(scope.pick, pair) if each.is_control)
        if second.random:
            extreme = as_extreme(first, second, 1, 1 / gap.times, -by / gap.times)
            return Outranks(higher, extreme, second.directions, noun)
        return Outranks(higher, as_extreme(second, first, -1, gap.times, by), first.directions, noun)


class Exceeds(Ordering):
    """The metric is higher in one selection than in another.

    Against a random control, the selection must also outrank the individual random directions.
    """

    key = "exceeds"
    stops_early = True
    effect, thresholds = "gap", ("by",)
    stricter = {"by": "higher", "times": "higher", "pool": "unpooled"}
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
        if self.compares_rates(scope):
            require_share(self.by, "by")

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        gap = self.gap(evidence, pair, self.times, disjoint=self.pooled)
        if self.times != 1 and (gap.second.estimate < 0).any():
            metric = self.metric_of(self.over)
            raise Invalid(f"{metric} is negative in `over`, so a multiple of it is no margin; use `by`", "times")
        return self.outranking(evidence, pair, Beyond(gap, 1, self.by), gap, self.by)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if self.given("times") and effect.below == 0:
            return f"The ratio is under `times`. Leave `times` out to test whether `of` is the higher at all. {RESTATE}"
        if effect.high is not None and effect.high < 0:
            return (
                "The effect runs the other way. Check that `of` and `over` are not swapped, and the sign of each "
                f"coefficient. {RESTATE}"
            )
        size = "There is an effect, but it is" if effect.low is not None and effect.low > 0 else "Any effect is"
        lever = "Try a stronger coefficient, or claim" if self.is_steered(scope) else "Claim"
        return f"{size} at most {effect.shown(effect.high)}, which is less than `by`. {lever} a smaller one. {RESTATE}"


class Separates(Ordering):
    """The metric tells one selection from another: its area under the ROC curve (AUROC) is above a threshold.

    That is the chance that a sample of `of` has a higher value than one of `from`, where a tie counts as a half.
    Selections that are steered alike may have different prompts. Against a random control, `of` must also outrank the
    individual random directions.
    """

    key = "separates"
    needs_values = True
    stricter = {"above": "higher", "pool": "unpooled"}
    from_: Selection = Field(alias="from")
    """The selection with the lower values."""
    above: Share = 0.5
    """The AUROC must be above this. Chance is 0.5."""

    @model_validator(mode="after")
    def _is_above_chance(self) -> Self:
        if self.above < 0.5:
            raise Invalid("chance is 0.5, so give at least that; `of` is the selection with the higher values", "above")
        return self

    @property
    def judges_features(self) -> bool:
        return True

    def differences_by_design(self, scope: Scope, pair: Pair) -> set[str]:
        one, other = map(scope.pick, pair)
        is_one_condition = (one.sweep, one.coefficients) == (other.sweep, other.coefficients)
        tells_prompts_apart = is_one_condition or not (one.steered or other.steered)
        return super().differences_by_design(scope, pair) | ({"prompts"} if tells_prompts_apart else set())

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        gap = self.gap(evidence, pair)
        auroc = Auroc(gap, Contrast.of(gap.first.label, gap.second.label).named("the AUROC of"))
        return self.outranking(evidence, pair, Beyond(auroc, 1, self.above), gap)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if effect.high is not None and effect.high < 0.5:
            return "The metric is higher in `from` than in `of`. Check that the two are not swapped."
        return (
            f"The AUROC is at most {effect.shown(effect.high)}. Look at the lowest values of `of` and the highest of "
            "`from`: they show what the metric misses, and what else it responds to."
        )

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        if self.compares_rates(evidence):
            plot.levels()
        else:  # ranks decide it, and the intervals of the means may overlap however well they do
            plot.spread()
            plot.roc()
        plot.directions()

    def power(self, design: Design, alpha: float) -> Power:
        perfect = design.at_best()
        if cause := perfect.why_too_small(alpha):
            return Power(cause, can_hold=False)
        best = min(float(Auroc(self.gap(perfect, pair)).limit(alpha, -1)[0]) for pair in self.pairs(perfect))
        return Power(f"an AUROC of about {self.above + 1 - best:.2f} or more; perfect separation shows {best:.2f}")


class Equivalent(Comparison):
    """The metric differs between two selections by less than a margin (two one-sided tests)."""

    key = "equivalent"
    stops_early = True
    effect, thresholds = "gap", ("within",)
    stricter = {"within": "lower", "pool": "unpooled"}
    robust_to = "lower"
    to: Selection
    """The second selection."""
    within: Positive
    """The margin, in the metric's own units."""

    def tests_sufficiency(self, scope: Scope) -> bool:
        return not all(scope.pick(each).steered for each in self.selections().values())

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        if self.compares_rates(scope) and self.within >= 1:
            raise Invalid(f"any two rates are within this margin; for a percentage write {self.within:g}%", "within")

    def compare(self, evidence: Evidence, pair: Pair) -> Statement:
        gap = self.gap(evidence, pair)
        return All([Beyond(gap, 1, -self.within), Beyond(gap, -1, self.within)])

    def remedy(self, scope: Scope, effect: Effect) -> str:
        higher, least = ("of", effect.low) if effect.above is not None else ("to", -(effect.high or 0))
        return (
            f"`{higher}` is the higher by at least {effect.shown(least)}, which is more than `within`. "
            f"Find what else differs between the two, or state the difference with `exceeds`. {RESTATE}"
        )
