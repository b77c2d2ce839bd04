"""Checks on features themselves: their directions, and how they were found."""

import itertools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from octopus_check.checks.base import (
    Check,
    Evidence,
    MetricCheck,
    Pair,
    RankingQuery,
    Scope,
    Selection,
    each_dose,
    require_rate,
)
from octopus_check.checks.fairness import Differs
from octopus_check.metrics.base import Metric
from octopus_check.metrics.lemmas import Lemma, Lemmas
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.values import Count, Feature, Several, Share
from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.directions import rank_p
from octopus_check.stats.estimates import Level
from octopus_check.stats.logic import All, Asymmetric, Beyond, Fact, Statement, Truth

Draws = Annotated[Count, Field(ge=20, le=100_000)]


class Orthogonal(Check):
    """The pairwise cosines of decoder directions are small. It needs the SAE, and no model."""

    key = "orthogonal"
    features: Annotated[Several[Feature], Field(min_length=2, max_length=256)]
    """Two or more features."""
    below: Share
    """The bound on each cosine's absolute value."""

    def statement(self, evidence: Evidence) -> Statement:
        pairs = zip(itertools.combinations(self.features, 2), evidence.cosines(self.features), strict=True)
        return All(
            Fact(abs(cosine) < self.below, f"the cosine of {a} and {b} is {cosine:+.4f}, against {self.below:g}")
            for (a, b), cosine in pairs
        )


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

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        return dict.fromkeys(self.metrics(), effect if role == "target" else False)


class RankingCheck(TargetAndControl, MetricCheck):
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


class Ranks(RankingCheck):
    """A feature is among those that best separate the samples with a behaviour from those without.

    `metric` splits the samples into pools, and features are ranked by the score in [discovery](discovery.md). The
    feature must also keep its place in bootstrap resamples.
    """

    key = "ranks"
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


class BeatsNull(RankingCheck):
    """A permutation test that some feature separates the samples with a behaviour from the controls.

    The statistic is the largest difference in a feature's activation between the target samples that `metric` flags
    (pool A) and the control samples that it does not flag (pool C).
    """

    key = "beats_null"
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
