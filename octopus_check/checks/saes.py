"""Checks on the SAE itself, which need no sweep: how well it reconstructs, and where its features point."""

from dataclasses import replace
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from octopus_check.checks.base import RESTATE, Check
from octopus_check.checks.protocols import (
    Counterparts,
    Design,
    Evidence,
    Fit,
    Lens,
    Losses,
    Plot,
    Power,
    Recurrence,
    Scope,
)
from octopus_check.checks.ranges import BOUNDS, require_range
from octopus_check.core.data.remark import Remark
from octopus_check.core.data.sae_measurements import respaced
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import BOOLEANS
from octopus_check.core.parsing.values import Amount, Count, Feature, Several, Share, Text
from octopus_check.stats.effects import Effect
from octopus_check.stats.estimates import Quantity
from octopus_check.stats.intervals import never_drawn
from octopus_check.stats.matching import Counterpart, Recurs, chance_level
from octopus_check.stats.ratios import HEAVIEST, Ratio, Remainder, text_weights
from octopus_check.stats.statements import All, Beyond, Fact, Statement

MEASURES = ("variance_explained", "l0", "loss_recovered")


class SaeCheck(Check):
    rests_on: ClassVar[tuple[str, ...]] = ("sae", "model")

    def verify(self, scope: Scope) -> None:
        if not scope.setup.has_sae:
            raise Invalid("this check needs an `sae`, in the claim or in octopus.yaml")
        if "model" in self.rests_on and scope.setup.model is None:
            raise Invalid("this check needs a `model`, in the claim or in octopus.yaml")

    def power(self, design: Design, alpha: float) -> Power:
        return Power("an exact value, from the weights alone")


class Bounds(Closed):
    above: Amount | None = None
    """The lower bound."""
    below: Amount | None = None
    """The upper bound."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        require_range(self.above, self.below)
        return self

    def on(self, quantity: Quantity) -> list[Statement]:
        return [Beyond(quantity, side, end) for side, end in ((1, self.above), (-1, self.below)) if end is not None]


class ShareBounds(Bounds):
    """Bounds on a share. A bare value is `above`."""

    shorthand = "above"

    @model_validator(mode="after")
    def _are_shares(self) -> Self:
        for key, end in (("above", self.above), ("below", self.below)):
            if end is not None and end > 1:
                raise Invalid(f"a share is at most 1; for a percentage write {end:g}%", key)
        return self


class CountBounds(Bounds):
    """Bounds on a number of features. A bare value is `below`."""

    shorthand = "below"


class Reconstructs(SaeCheck):
    """The SAE reconstructs the model's activations on some texts, and sparsely. Each text is one unit.

    See [inspecting an SAE](features.md#checks-of-an-sae) for the definitions.
    """

    key = "reconstructs"
    encodes = True
    stricter = {
        **dict.fromkeys(MEASURES, "added"),
        **{f"{measure}.{key}": way for measure in MEASURES for key, way in BOUNDS.items()},
    }
    prompts: Several[str] | None = None
    """The prompt sets whose texts are read. By default, the bundled reference text."""
    variance_explained: ShareBounds | None = None
    """The share of the variance about the mean that is explained. An SAE that outputs only the mean explains 0."""
    l0: CountBounds | None = None
    """The mean number of active features on a token."""
    loss_recovered: ShareBounds | None = None
    """Of the loss that zeroing the activations adds, the share that the reconstruction wins back."""

    @model_validator(mode="after")
    def _states_something(self) -> Self:
        if not (self.variance_explained or self.l0 or self.loss_recovered):
            raise Invalid("give `variance_explained`, `l0` or `loss_recovered`")
        return self

    @property
    def prompt_sets(self) -> tuple[str, ...]:
        return self.prompts or ()

    def statement(self, evidence: Evidence) -> Statement:
        parts: list[Statement] = []
        if self.variance_explained:
            parts += self.variance_explained.on(variance_explained(evidence.sae.fit(self.prompt_sets), self.pooled))
        if self.l0:
            parts += self.l0.on(l0(evidence.sae.fit(self.prompt_sets), self.pooled))
        if self.loss_recovered:
            parts += self.loss_recovered.on(loss_recovered(evidence.sae.losses(self.prompt_sets), self.pooled))
        return All(parts)

    def remarks(self, evidence: Evidence) -> list[Remark]:
        if self.is_census:
            return []
        if self.pooled:
            return [Remark(kind="scope", text="the verdict is about these texts only (`unit: sample`)")]
        measure = evidence.sae.fit if self.variance_explained or self.l0 else evidence.sae.losses
        capped = int((text_weights(np.array(measure(self.prompt_sets)["tokens"])) < 1).sum())
        text = f"a long text weighs only as much as {HEAVIEST} median texts, which applies to {capped:,} of them"
        return [Remark(kind="scope", text=text)] * bool(capped)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return "Check that the SAE was trained on this model and hook point, and on text of this kind and format."

    def power(self, design: Design, alpha: float) -> Power:
        texts = design.sae.text_count(self.prompt_sets)
        if self.pooled:
            return Power(f"an exact value, on {texts:,} texts")
        if texts < 2:
            return Power("It cannot hold: one text has no error bar.", can_hold=False)
        return Power(f"on {texts:,} texts, no margin under {never_drawn(texts, alpha):.0%} of the values' size")


def variance_explained(fit: Fit, exact: bool = False) -> Remainder:
    if not sum(fit["deviation"]) > 0:
        raise ClaimError("the texts' activations do not vary, so there is no variance to explain; give more text")
    lost = Ratio.of_texts(np.array(fit["error"]), np.array(fit["deviation"]), np.array(fit["tokens"]), exact)
    return Remainder(lost, f"the variance explained {_extent(fit['tokens'])}")


def l0(fit: Fit, exact: bool = False) -> Ratio:
    tokens = np.array(fit["tokens"])
    return replace(Ratio.of_texts(np.array(fit["active"]), tokens, tokens, exact), label=f"L0 {_extent(fit['tokens'])}")


def loss_recovered(losses: Losses, exact: bool = False) -> Remainder:
    plain, spliced, zeroed = np.array([losses["plain"], losses["spliced"], losses["zeroed"]])
    means = "a loss of {:.4g}, which is {:.4g} with the reconstruction and {:.4g} with zeros".format(
        *(each.sum() / sum(losses["tokens"]) for each in (plain, spliced, zeroed))
    )
    lost = Ratio.of_texts(spliced - plain, zeroed - plain, np.array(losses["tokens"]), exact)
    if not lost.denominators.sum() > 0:
        raise ClaimError(
            f"there is no loss to recover, since zeroing the activations adds none: the texts have {means}"
        )
    return Remainder(lost, f"the loss recovered {_extent(losses['tokens'])} ({means})")


def _extent(tokens: list[float]) -> str:
    return f"on {sum(tokens):,.0f} tokens of {len(tokens):,} text{'s' * (len(tokens) > 1)}"


class Promotes(SaeCheck):
    """Each of these tokens is among those that the feature raises most, by the logit lens."""

    key = "promotes"
    stricter = {"top": "lower", "tokens": "longer"}
    feature: Feature
    """The feature."""
    tokens: Annotated[Several[Annotated[str, Field(min_length=1)]], Field(max_length=1000)]
    """Each is the exact text of one token. A word within a sentence starts with a space, so quote it: `" ocean"`."""
    top: Count = 20
    """Each token's rank must be this or better."""

    @property
    def default_name(self) -> str:
        return f"promotes-{self.feature}"

    def statement(self, evidence: Evidence) -> Statement:
        lens = evidence.sae.lens(self.feature, self.tokens)
        if self.top >= lens["vocabulary"]:
            raise ClaimError(f"`top` is {self.top}, which takes in all of the model's {lens['vocabulary']:,} tokens")
        return All(Fact(lens["ranks"][token] <= self.top, self._rank_text(lens, token)) for token in self.tokens)

    def _rank_text(self, lens: Lens, token: str) -> str:
        rank, other = lens["ranks"][token], respaced(token)
        text = f"{token!r} has rank {rank:,} of {lens['vocabulary']:,} for feature {self.feature}, against {self.top}"
        if rank > self.top and lens["ranks"].get(other, rank) < rank:
            return f"{text}; {other!r} is another token, and has rank {lens['ranks'][other]:,}"
        return text

    def notes(self, evidence: Evidence) -> list[str]:
        top = evidence.sae.lens(self.feature, self.tokens)["top"]
        return [f"The feature's top tokens are {', '.join(map(repr, top))}."]

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return "Check each token's leading space and case. `octopus-check inspect` lists what the feature promotes."

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        ranks = evidence.sae.lens(self.feature, self.tokens)["ranks"]
        rows = {repr(token): ranks[token] for token in self.tokens}
        plot.values(
            f"How the claimed tokens rank for feature {self.feature}", "rank", rows, self.top, "must rank {} or better"
        )


class Matches(SaeCheck):
    """A feature, or a share of all features, has a counterpart in another SAE. It needs no model.

    The cosine of their decoder directions must also be beyond
    [chance](../benchmarks/evidence/README.md#the-chance-level).
    """

    key = "matches"
    rests_on = ("sae",)
    stricter = {"above": "higher", "share": "higher"}
    feature: Feature | None = None
    """The feature, of the claim's own SAE. Give this or `share`."""
    share: Share | None = None
    """More than this share of the SAE's features must each have a counterpart of their own."""
    other: SaeSpec
    """The other SAE."""
    above: Share
    """The cosine must be above this."""
    counterpart: Feature | None = None
    """The other SAE's feature. By default, whichever is nearest."""
    differs: Text | None = None
    """Why SAEs of different layers of the residual stream, or of different models, share a space."""

    @model_validator(mode="after")
    def _differs_is_a_reason(self) -> Self:
        if self.differs and self.differs.strip().lower() in BOOLEANS:
            raise Invalid("give the reason why the two SAEs share a space, or leave this out", "differs")
        return self

    @model_validator(mode="after")
    def _is_of_one_feature_or_all(self) -> Self:
        if (self.feature is None) == (self.share is None):
            raise Invalid("give either `feature`, or the `share` of all features that must recur")
        if self.feature is None and self.counterpart is not None:
            raise Invalid("a `counterpart` is that of one `feature`", "counterpart")
        return self

    @model_validator(mode="before")
    @classmethod
    def _share_has_its_own_key(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("share_of_features") is not None:
            raise Invalid("for the share of features that recur, write `share`", "share_of_features")
        return value

    @property
    def default_name(self) -> str:
        return f"matches-{'share' if self.feature is None else self.feature}"

    def _counterparts(self, evidence: Evidence) -> Counterparts:
        assert self.feature is not None
        return evidence.sae.counterparts(self.feature, self.other, self.counterpart)

    def _recurrence(self, evidence: Evidence) -> Recurrence:
        return evidence.sae.recurrence(self.other, self.above)

    def _differences(self, evidence: Evidence) -> str:
        found = self._recurrence(evidence) if self.share else self._counterparts(evidence)
        return "; ".join(found["differences"])

    def statement(self, evidence: Evidence) -> Statement:
        if (differences := self._differences(evidence)) and not self.differs:
            raise ClaimError(
                f"the two SAEs may not share a space: {differences}. "
                "If their directions can be compared all the same, say why with `differs`"
            )
        if self.share:
            where = f"one to one in {self.other.name} at a cosine above {self.above:g}"
            return Recurs(self._recurrence(evidence)["counts"], self.share, where)
        return self._of_feature(self._counterparts(evidence))

    def _of_feature(self, found: Counterparts) -> Counterpart:
        (nearest, largest), *others = ((each["feature"], each["cosine"]) for each in found["nearest"])
        if found["named"] is None:
            cosine, which = largest, f"its nearest in {self.other.name}, feature {nearest},"
            aside = "".join(f"; the next nearest has {value:+.4f}" for _, value in others[:1])
        else:
            cosine, which = found["named"], f"feature {self.counterpart} of {self.other.name}"
            aside = f"; feature {nearest} is nearer, with {largest:+.4f}" if largest > cosine else ""
        text = f"the cosine of feature {self.feature} and {which} is {cosine:+.4f}, against {self.above:g}{aside}"
        return Counterpart(cosine, self.above, found["background"], text)

    def remarks(self, evidence: Evidence) -> list[Remark]:
        differences = self._differences(evidence)
        how = f" ({differences})" * bool(differences)
        return [Remark(kind="waiver", text=f"the two SAEs may differ{how}: {self.differs}")] * bool(self.differs)

    def notes(self, evidence: Evidence) -> list[str]:
        if not self.share:
            return []
        counts = self._recurrence(evidence)["counts"]
        idle = counts["features"] - counts["distinct"]
        return [f"{idle:,} of the features are zero or copy another's direction, and cannot recur."] * bool(idle)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return "Check that `other` is an SAE of the same layer. A feature may be split among several there."

    def advice(self, evidence: Evidence, alpha: float) -> str:
        if self.share:
            return f"Chance may account for the rest of that share. Claim a smaller one. {RESTATE}"
        return (
            "A feature with no counterpart could come as near, so a lower `above` will not help. "
            "It may have none there, or be split among many."
        )

    def power(self, design: Design, alpha: float) -> Power:
        return Power("cosines from the weights alone, which must also be beyond chance")

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        if self.share:
            counts = self._recurrence(evidence)["counts"]
            rows = {"beyond chance": counts["matched"], "at most, with those within chance": counts["at_most"]}
            shares = {label: count / counts["features"] for label, count in rows.items()}
            plot.values(
                f"The share of features that recur in {self.other.name}",
                "share",
                shares,
                self.share,
                "must be above {}",
            )
        else:
            self._draw_feature(plot, self._counterparts(evidence))

    def _draw_feature(self, plot: Plot, found: Counterparts) -> None:
        rows = {f"feature {each['feature']}": each["cosine"] for each in found["nearest"]}
        if found["named"] is not None:
            rows.pop(f"feature {self.counterpart}", None)
            rows = {f"feature {self.counterpart}, the one claimed": found["named"]} | rows
        level = chance_level(1 - self.confidence, **found["background"])
        rows[f"chance level, at {100 * self.confidence:g}% confidence"] = float(level)
        title = f"Nearest to feature {self.feature} in {self.other.name}"
        plot.values(title, "cosine", rows, self.above, "must be above {}")
