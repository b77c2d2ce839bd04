"""Checks on features themselves: their directions, and how they were found."""

import itertools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from octopus_check.checks.base import RESTATE, Check, MetricCheck, each_dose, require_rate
from octopus_check.checks.fairness import Differs
from octopus_check.checks.protocols import Evidence, Plot, RankingQuery, Scope
from octopus_check.checks.selections import Pair, Selection
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Count, Feature, Several, Share
from octopus_check.metrics.base import Metric
from octopus_check.metrics.text.lemmas import Lemma, Lemmas
from octopus_check.stats.arms import Arm, Tally, Truth
from octopus_check.stats.effects import Effect
from octopus_check.stats.estimates import Level
from octopus_check.stats.rank_test import rank_p
from octopus_check.stats.statements import All, Asymmetric, Beyond, Fact, Statement

CHARTED_PAIRS = 15
Draws = Annotated[Count, Field(ge=20, le=100_000)]


class Orthogonal(Check):
    """The pairwise cosines of decoder directions are small. It needs the SAE, and no model."""

    key = "orthogonal"
    rests_on = ("sae",)
    stricter = {"below": "lower", "features": "longer"}
    features: Annotated[Several[Feature], Field(min_length=2, max_length=256)]
    """Two or more features."""
    below: Share
    """The bound on each cosine's absolute value."""

    def _cosines(self, evidence: Evidence) -> list[tuple[str, float]]:
        pairs = (f"{one} and {other}" for one, other in itertools.combinations(self.features, 2))
        return list(zip(pairs, evidence.cosines(self.features), strict=True))

    def statement(self, evidence: Evidence) -> Statement:
        return All(
            Fact(abs(cosine) < self.below, f"the cosine of {pair} is {cosine:+.4f}, against {self.below:g}")
            for pair, cosine in self._cosines(evidence)
        )

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return "These directions overlap, so steering one moves the other. Drop one, or treat them as one feature."

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        rows = sorted(((pair, abs(cosine)) for pair, cosine in self._cosines(evidence)), key=lambda row: -row[1])
        title = "Cosines of decoder directions" + f": the {CHARTED_PAIRS} largest" * (len(rows) > CHARTED_PAIRS)
        plot.values(title, "absolute cosine", dict(rows[:CHARTED_PAIRS]), self.below, "must be below {}")


class TargetAndControl(Check):
    target: Selection
    """Samples that show the behaviour."""
    control: Selection
    """Samples that do not."""

    def verify(self, scope: Scope) -> None:
        if scope.overlap(self.target, self.control):
            raise Invalid("`target` and `control` share cells; narrow them with `prompts`", "control")

    def differences_by_design(self, scope: Scope, pair: Pair) -> set[str]:
        return {"prompts"}


class Cluster(TargetAndControl):
    """Each of these noun lemmas is common in the target samples and rare in the controls."""

    key = "cluster"
    stops_early = True
    effect, effect_is_gap = "target rate", False
    stricter = {"above": "higher", "below": "lower", "lemmas": "longer"}
    lemmas: Several[Lemma]
    """The noun lemmas."""
    above: Share = 0.2
    """Each lemma's rate in `target` must be above this."""
    below: Share = 0.05
    """Each lemma's rate in `control` must be below this."""
    differs: Differs = Field(default_factory=Differs)
    """A reason for each difference other than prompts and steering. One without a reason is an error."""

    @property
    def default_name(self) -> str:
        return self.key

    def own_metrics(self) -> dict[str, Metric]:
        return {f"lemma:{lemma}": Lemmas(lemmas=(lemma,)) for lemma in self.lemmas}

    def metrics(self) -> dict[str, str]:
        return {f"lemma:{lemma}": f"lemma:{lemma}" for lemma in self.lemmas}

    def statement(self, evidence: Evidence) -> Statement:
        sides = ((self.target, 1, self.above), (self.control, -1, self.below))
        return All(
            Beyond(self.level(evidence, dose, metric), side, end, tails=2 if self.pooled else 1)
            for metric in self.metrics()
            for selection, side, end in sides
            for dose in each_dose(evidence, selection)
        )

    def remedy(self, scope: Scope, effect: Effect) -> str:
        fault = "is too common in the controls" if effect.above is not None else "is too rare in the target"
        return f"{effect.label} {fault}. Leave that lemma out; `octopus-check discover` suggests others. {RESTATE}"

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        return dict.fromkeys(self.metrics(), effect if role == "target" else False)


class RankingCheck(TargetAndControl, MetricCheck):
    encodes = True

    def verify(self, scope: Scope) -> None:
        super().verify(scope)
        require_rate(scope, self.metric, "metric")
        for role, selection in self.selections().items():
            if scope.pick(selection).steered:
                raise Invalid("features are ranked on unsteered samples; select `at: 0`", role)

    def query(
        self, top: int = 1, also: tuple[int, ...] = (), resamples: int = 1, permutations: int = 1
    ) -> RankingQuery:
        return RankingQuery(self.target, self.control, self.metric, self.pooled, top, also, resamples, permutations)

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        """Nothing: its metric only sorts the samples into pools."""

    def facts_agree(self, locked: Any, measured: Any) -> bool:
        return True  # the last places move with rounding, so the checksum alone vouches for them


class Ranks(RankingCheck):
    """A feature is among those that best separate the samples with a behaviour from those without.

    `metric` splits the samples into pools, and features are ranked by the score in [discovery](features.md#discover).
    The feature must also keep its place in bootstrap resamples.
    """

    key = "ranks"
    null_draws = "resamples"
    stricter = {"top": "lower", "inclusion": "higher"}
    feature: Feature
    """The feature."""
    top: Annotated[Count, Field(le=10_000)] = 50
    """The feature's rank must be this or better."""
    inclusion: Share = 0.95
    """The share of resamples in which the feature must stay within `top`."""
    resamples: Draws = 500
    """The number of bootstrap resamples."""

    @property
    def default_name(self) -> str:
        return f"ranks-{self.feature}"

    def least_alpha(self, scope: Scope) -> float:
        return float(rank_p(0, self.resamples))

    def statement(self, evidence: Evidence) -> Statement:
        rows = evidence.ranking(self.query(self.top, (self.feature,), self.resamples))["features"]
        row = next(row for row in rows if row["feature"] == self.feature)
        low, high = row["rank_interval"]
        rank = f"feature {self.feature} has rank {row['rank']} (95% of resamples: {low} to {high}), against {self.top}"
        draws = Arm.of([[Tally.of_hits(row["included"], self.resamples, self.resamples)]], ("",), random=False)
        stable = Beyond(Level(draws, pooled=True, label=f"its inclusion in the top {self.top}"), 1, self.inclusion)

        def rarely(place: str) -> Statement:
            count = row.get(f"maybe_{place}", self.resamples)  # a ranking in a lock of format 1 has no such counts
            unit = "sample" if self.pooled else "prompt"
            return _Rare(count, self.resamples, f"{rank}; allowing for a {unit} that was not drawn, it is {place} in")

        inside = All([Fact(row["rank"] <= self.top, rank), stable, rarely("outside")])
        return Asymmetric(inside, opposite=rarely("inside"))

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return "Other features mark these samples better. `octopus-check discover` lists those that do."


class BeatsNull(RankingCheck):
    """A permutation test that some feature separates the samples with a behaviour from the controls.

    The statistic is the largest difference in a feature's activation between the target samples that `metric` flags
    (pool A) and the control samples that it does not flag (pool C).
    """

    key = "beats_null"
    null_draws = "permutations"
    permutations: Draws = 200
    """The number of label permutations."""

    def least_alpha(self, scope: Scope) -> float:
        return float(rank_p(0, self.permutations))

    def statement(self, evidence: Evidence) -> Statement:
        null = evidence.ranking(self.query(permutations=self.permutations))["null"]
        found = f"the largest difference is {null['observed']:g}, against a shuffled mean of {null['mean']:g}"
        beats = _Rare(null["as_large"], null["permutations"], f"{found}; a shuffle is as large in")
        return Asymmetric(beats, opposite=Fact(False, "no shuffle can show that the pools do not differ"))


@dataclass
class _Rare(Statement):
    """A Monte Carlo test: `count` of `draws` random draws go against the claim, and that is rare enough."""

    count: int
    draws: int
    text: str

    def shown(self, alpha: float) -> Truth:
        return np.asarray(rank_p(self.count, self.draws) <= alpha + 1e-12)

    def grounds(self, alpha: float) -> list[str]:
        return [f"{self.text} {self.count} of {self.draws} draws: p = {rank_p(self.count, self.draws):.3g}"]
