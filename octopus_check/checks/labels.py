"""`explains`: whether a label tells the texts on which a feature fires from those on which it is silent."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, field_validator, model_validator

from octopus_check.backend.judges import JudgeSpec
from octopus_check.backend.services import SweepTraits
from octopus_check.checks.base import RESTATE, Check
from octopus_check.checks.protocols import Design, Evidence, LabelQuery, Mistakes, Plot, Power, Scope
from octopus_check.core.data.components import Component
from octopus_check.core.data.contexts import marked_table
from octopus_check.core.data.remark import Remark, RemarkKind
from octopus_check.core.data.samples import Member, tidied
from octopus_check.core.data.table import Table
from octopus_check.core.digests import digest
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.references import AnyFile
from octopus_check.core.parsing.values import Count, Feature, Several, Share, prose
from octopus_check.metrics.base import Metric
from octopus_check.metrics.model.about import About
from octopus_check.stats.effects import Effect
from octopus_check.stats.labels import (
    EXAMPLES,
    FEWEST_TEXTS,
    FIRING_SHARE,
    RANGES,
    TOP_TEXTS,
    LabelScores,
    TestedLabels,
    are_alike,
    beats_others,
    best_shown,
    by_activation,
    is_testable,
    label_statement,
    named_auroc,
    tokens_needed,
    unseen,
    unseen_auroc,
)
from octopus_check.stats.members import named
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.stats.statements import Statement, decide
from octopus_check.stats.unbroken import Stacked

DEFAULT_AUROC, SHOWN, WORST = 0.7, 3, 10
FEW_DOCUMENTS = 0.05  # of those in which a feature fires
SIDES: tuple[Literal["firing", "silent"], ...] = ("firing", "silent")


class LabelFiles(Closed):
    """Labels of the SAE's features. A bare value is `file`."""

    shorthand = "file"

    file: Several[AnyFile]
    """A table with the columns `feature` and `label`, or Neuronpedia's export. A folder stands for the files in it."""
    sample: Count = 100
    """Where more features than this have a label, so many are drawn with the `seed`."""
    neuronpedia: Annotated[str, Field(pattern=r"^[^/]+/[^/]+$")] | None = None
    """The SAE's `MODEL/SOURCE` on Neuronpedia, where its own files do not give that."""


class ByMetric(Closed):
    """A metric in place of a sentence."""

    metric: str
    """Any metric of the text alone. It must be higher where the feature fires."""


def _explanation(value: Any, info: ValidationInfo) -> "str | ByMetric":
    if isinstance(value, ByMetric) or (isinstance(value, dict) and "metric" in value):
        return ByMetric.model_validate(value, context=info.context)
    return " ".join(tidied(str(prose(value))).split())


class Explains(Check):
    """A label tells the corpus's texts on which a feature fires from those on which it is silent, and better than
    other features' labels do. See [explanations](features.md#labels).
    """

    key = "explains"
    has_own_population = True
    stricter = {"above": "higher", "precision": "higher or added", "recall": "higher or added"}

    feature: Feature | None = None
    """The feature. Give this, `component` or `labels`."""
    component: str | None = None
    """A neuron, such as `L3N1605`."""
    as_: (
        Annotated[
            str | ByMetric,
            PlainValidator(_explanation, json_schema_input_type=str | ByMetric),
            PlainSerializer(lambda value: value if isinstance(value, str) else {"metric": value.metric}),
        ]
        | None
    ) = Field(None, alias="as")
    """The explanation: a sentence, or `{metric: NAME}`."""
    labels: LabelFiles | None = None
    """Many features with their labels, to be judged with `share_of_features`."""
    above: Share = DEFAULT_AUROC
    """The AUROC must be above this."""
    precision: Share | None = None
    """With a yes/no metric: the feature fires on more than this share of the texts for which it says yes."""
    recall: Share | None = None
    """With a yes/no metric: it says yes for more than this share of the texts on which the feature fires."""
    texts: Annotated[Count, Field(ge=FEWEST_TEXTS, le=10_000)] = 100
    """How many firing texts to draw, and how many silent ones."""
    reader: JudgeSpec | None = None
    """A judge that reads the texts, in place of the local model of [`about`](metrics.md#what-a-text-is-about)."""
    seen_top: Annotated[Count, Field(ge=TOP_TEXTS)] = TOP_TEXTS
    """How many of the feature's top texts the label's author saw."""
    suggested_by: Several[str] | None = None
    """Prompt sets with other texts that suggested the label."""

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if len(self.given("feature", "component", "labels")) != 1:
            raise Invalid("give one of `feature`, `component` and `labels`")
        if (self.as_ is None) == (self.labels is None):
            raise Invalid("leave this out, as `labels` has them" if self.labels else "give the explanation", "as")
        if (self.share_of_features is None) != (self.labels is None):
            problem = "say what share of the labels must be right" if self.labels else "this is for `labels`"
            raise Invalid(problem, "share_of_features")
        if self.above < 0.5:
            raise Invalid("chance is 0.5, so give at least that", "above")
        if self.reader and isinstance(self.as_, ByMetric):
            raise Invalid("a metric reads the texts itself", "reader")
        if isinstance(self.as_, str) and (cause := self._reader.why_unusable(self.as_)):
            raise Invalid(cause, "as")
        if keys := self.given("unit", "coherence", "allow_incoherent"):
            raise Invalid("`explains` generates nothing, and its unit is the corpus's document", keys[0])
        return self

    @field_validator("component")
    @classmethod
    def _is_a_neuron(cls, name: str) -> str:
        if (component := Component.named(name)).kind != "neurons":
            raise ValueError("only a neuron, such as L3N1605, has one activation to explain")
        return component.name

    @property
    def rests_on(self) -> tuple[str, ...]:  # type: ignore[override]
        return "model", "corpus", "seed", *(["bos"] if self.component else ["sae"])

    @property
    def encodes(self) -> bool:  # type: ignore[override]
        return not self.component

    @property
    def member(self) -> Member | None:
        return self.component or self.feature

    @property
    def default_name(self) -> str:
        return f"explains-{'labels' if self.labels else self.member}"

    @property
    def prompt_sets(self) -> tuple[str, ...]:
        return self.suggested_by or ()

    def as_census(self, is_census: bool) -> Self:
        """Its prompt sets are only left out, so it is not about their templates."""
        return self

    @property
    def _reader(self) -> About:
        return About.model_construct(about="a label", reader=self.reader)

    def own_metrics(self) -> dict[str, Metric]:
        name = f"reader of labels {digest(self._reader.identity())[:6]}"
        return {} if isinstance(self.as_, ByMetric) else {name: self._reader}

    def metrics(self) -> dict[str, str]:
        return {"as": self.as_.metric if isinstance(self.as_, ByMetric) else next(iter(self.own_metrics()))}

    def verify(self, scope: Scope) -> None:
        if scope.setup.model is None or (self.encodes and not scope.setup.has_sae):
            raise Invalid(
                f"this check needs {'an `sae`' if scope.setup.model else 'a `model`'}, in the claim or in octopus.yaml"
            )
        registry, name = scope.registry, self.metrics()["as"]
        traits = SweepTraits(scope.setup, recorded=True)
        for leaf in registry.leaves(name):
            reads_more = leaf.sees_the_intervention or leaf.recorded_column(True) != "completion" or leaf.unmet(traits)
            if reads_more or registry.reads_thinking(name):
                raise Invalid(f"an explanation is judged on the text alone, and {name!r} reads something else", "as")
        for key in self.given("precision", "recall"):
            if not registry[name].is_rate:
                raise Invalid("this needs a yes/no metric, as in `as: {metric: NAME}`", key)

    def _tested(self, evidence: Evidence) -> TestedLabels:
        return evidence.labels.tested(self._query)

    @property
    def _query(self) -> LabelQuery:
        return LabelQuery(
            member=self.member,
            label=self.as_ if isinstance(self.as_, str) else None,
            metric=self.metrics()["as"],
            files=self.labels.file if self.labels else (),
            sample=self.labels.sample if self.labels else 1,
            neuronpedia=self.labels.neuronpedia if self.labels else None,
            texts=self.texts,
            seen_top=self.seen_top,
            suggested_by=self.prompt_sets,
            precision=self.precision is not None,
        )

    def _of(self, scores: LabelScores) -> Statement:
        return label_statement(scores, self.above, self.precision, self.recall)

    def statement(self, evidence: Evidence) -> Statement:
        tested = self._tested(evidence)
        if not self.share_of_features:
            return self._of(tested["labels"][0])
        each, members = Stacked(list(map(self._of, tested["labels"]))), tuple(own["member"] for own in tested["labels"])
        is_drawn, whom = tested["labelled"] > len(members), f"the {tested['labelled']:,} labelled"
        return ShareOfFeatures(
            each, members, np.zeros(len(members), bool), self.share_of_features, is_drawn, drawn_from=whom
        )

    def remarks(self, evidence: Evidence) -> list[Remark]:
        tested = self._tested(evidence)
        found: dict[RemarkKind, Iterable[str]] = {
            "scope": self._scope(tested, evidence.labels.is_reseeded),
            "dropped": self._dropped(tested),
            "assumption": [f"the SAE's files do not confirm that it is {tested['assumed']} on Neuronpedia"]
            * bool(tested["assumed"]),
        }
        return [Remark(kind=kind, text=text) for kind, texts in found.items() for text in texts]

    def _scope(self, tested: TestedLabels, is_reseeded: bool) -> Iterator[str]:
        size = f"{tested['tokens']:,} tokens in {tested['documents']:,} documents"
        yield f"the verdict is about documents like those of {tested['corpus']} ({size})"
        if self.component:
            yield f"a neuron counts as firing on the {FIRING_SHARE:.0%} of tokens where it is highest"
        labels = list(filter(is_testable, tested["labels"]))
        if few := [each["member"] for each in labels if each["holding_half"] < FEW_DOCUMENTS * each["documents"][0]]:
            yield f"each document counts once, though a few long ones hold most of the firings of {named(few)}"
        spent = [each["member"] for each in labels if 2 * len(each["firing"]["values"]) > each["documents"][0]]
        if is_reseeded and spent:
            yield f"any seed draws mostly the same documents for {named(spent)}, since the corpus has few others"

    def _dropped(self, tested: TestedLabels) -> Iterator[str]:
        if tested["without_first"]:
            yield "a document's first token was neither measured nor read, since no BOS stands before it"
        if tested["passed_over"]:
            yield f"each feature has one label drawn at random, and {tested['passed_over']:,} others were left out"
        if unusable := [each for each in tested["labels"] if each["unusable"]]:
            which = named([each["member"] for each in unusable])
            yield f"the labels of {which} count neither way. For the first, {unusable[0]['unusable']}"
        rare = [each["member"] for each in tested["labels"] if not (each["unusable"] or is_testable(each))]
        if self.labels and rare:
            yield f"these fire in too few documents, or in too many, and count neither way: {named(rare)}"
        firing, silent = (sum(each[side]["unread"] for each in tested["labels"]) for side in SIDES)
        if firing or silent:
            allowance = ", and the threshold allows for any score of the former" * bool(firing)
            yield f"{firing} firing and {silent} silent texts could not be read{allowance}"

    def tables(self, evidence: Evidence, alpha: float) -> list[Table]:
        tested = self._tested(evidence)["labels"]
        if self.labels:
            return self._worst(tested, alpha)
        return [*_by_activation(tested[0]), *_mistakes(evidence.labels.mistakes(self._query))]

    def _worst(self, tested: list[LabelScores], alpha: float) -> list[Table]:
        rows = []
        for scores in sorted(filter(is_testable, tested), key=unseen_auroc)[:WORST]:
            holds, refuted = decide(self._of(scores), alpha)
            verdict = "holds" if holds else "refuted" if refuted else "inconclusive"
            figures = [
                f"{unseen_auroc(scores):.2f}",
                f"{by_activation(scores)[-1].auroc:.2f}",
                str(len(unseen(scores["firing"]))),
            ]
            rows.append([str(scores["member"]), verdict, *figures, scores["label"]])
        header = ["feature", "verdict", "AUROC", "in its top quarter", "firing texts", "label"]
        return [Table(title="The worst labels", rows=[header, *rows])] * bool(rows)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return (
            "Look at what the label misses, and at its score in each range. A label from top contexts often fits only "
            "strong activations. List the texts that suggest a new label under `suggested_by`."
        ) + " The default reader cannot read grammar or position, for which `reader` can name a judge." * (
            not (self.reader or isinstance(self.as_, ByMetric))
        )

    def advice(self, evidence: Evidence, alpha: float) -> str:
        tested = self._tested(evidence)
        if not (usable := [each for each in tested["labels"] if not each["unusable"]]):
            return f"No label can be read: {tested['labels'][0]['unusable']}."
        scores = sorted(usable, key=lambda each: each["documents"][0])[len(usable) // 2]
        subject = "The median feature" if self.labels else "It"
        if not self.labels and is_testable(scores) and not all(fact.value for fact in beats_others(scores)):
            return f"The label is not particular to this feature, and more texts are unlikely to help. {RESTATE}"
        if not self.labels and is_testable(scores) and scores["named"] and named_auroc(scores) <= self.above:
            return f"The words that the label names are not what it fires on. {RESTATE}"
        for side, count in zip(SIDES, scores["documents"], strict=True):
            if len(unseen(scores[side])) < self.texts:
                needed = tokens_needed(tested["tokens"], count, self.texts + self.seen_top + RANGES * EXAMPLES)
                return (
                    f"{subject} {'fires' if side == 'firing' else 'is silent'} in {count:,} documents of "
                    f"{tested['tokens']:,} tokens. To draw {self.texts} unseen {side} texts takes a `corpus` of "
                    f"{'about' if count else 'at least'} {needed:,} tokens."
                )
        return "More `texts` may decide it, unless the estimate is too near the threshold."

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        """Its effects are charted as any check's are."""

    def facts_agree(self, locked: Any, measured: Any) -> bool:
        return are_alike(locked, measured)

    def power(self, design: Design, alpha: float) -> Power:
        if (best := best_shown(self.texts, alpha)) <= self.above:
            return Power(
                f"It cannot hold: with {self.texts} texts a side, perfect separation shows {best:.2f}.", can_hold=False
            )
        return Power(f"perfect separation shows an AUROC of {best:.2f}, if the corpus has {self.texts} texts a side")


def _by_activation(scores: LabelScores) -> list[Table]:
    if not is_testable(scores):
        return []
    ranges = by_activation(scores)
    header = ["activation", *(f"{each.low:.3g} to {each.high:.3g}" for each in ranges)]
    rows = [header, ["AUROC", *(f"{each.auroc:.2f}" for each in ranges)]]
    return [Table(title="Each quarter of the firing texts", rows=rows)]


def _mistakes(found: Mistakes | None) -> list[Table]:
    if not found:
        return []
    kinds = ("misses", found.missed), ("wrongly covers", found.covered)
    rows = [([kind], context, found.largest) for kind, own in kinds for context in own[:SHOWN]]
    return [marked_table("Where the label errs", ["it", "text"], rows)] if rows else []
