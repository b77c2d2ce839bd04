"""What a label's scores on a feature's firing and silent texts show."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypedDict

import numpy as np

from octopus_check.core.data.samples import Member
from octopus_check.stats.arms import Arm, Array, Tally
from octopus_check.stats.auroc import Auroc
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.statements import All, Asymmetric, Beyond, Fact, Statement
from octopus_check.stats.unbroken import OnBoth, Undecidable

FEWEST_TEXTS, FEWEST_OTHERS = 10, 19
# What `inspect` shows of a feature, and a label's author may so have seen:
TOP_TEXTS, RANGES, EXAMPLES = 8, 5, 2
ONE_IN = 20  # of the others may do as well as the label: a feature can have a near twin
FIRING_SHARE = 0.01  # of tokens, for a neuron, which is never quite silent
QUARTERS = 4
AUDIT_TOLERANCE = 0.02  # rounding can move a weak firing, and with it a text, to the other side


class Drawn(TypedDict):
    """A value for each of some texts, no two of which are from one document."""

    values: list[float]
    seen: list[int]  # the places of those that may have suggested the label
    unread: int  # further texts, which the reader could not read


class LabelScores(TypedDict):
    member: Member
    label: str
    documents: list[int]  # in which it fires, and in which it is somewhere silent
    holding_half: int  # the fewest documents that have half of its firing texts
    unusable: str | None  # why the reader cannot use the label
    firing: Drawn
    silent: Drawn
    named: list[list[float]]  # if the label names words: whether each firing text has one, and each silent one
    activations: list[float]  # of the firing texts
    covered: Drawn  # for precision: whether it fires on texts for which the label says yes
    # AUROCs on the unseen texts:
    described: list[float]  # of descriptions of other features
    listed: list[float]  # of the other labels in its file
    elsewhere: list[float]  # of this label, with other features' firing texts in place of its own


class TestedLabels(TypedDict):
    corpus: str
    tokens: int
    documents: int
    labelled: int  # features, of which `labels` may be a sample
    passed_over: int  # their further labels
    without_first: bool  # whether documents' first tokens were left out
    assumed: str | None  # the source on Neuronpedia, if only the claim says that it is this SAE
    labels: list[LabelScores]


class ActivationRange(NamedTuple):
    low: float
    high: float
    auroc: float


def unseen(drawn: Drawn, values: Sequence[float] | None = None) -> Array:
    return np.delete(np.array(drawn["values"] if values is None else values, float), drawn["seen"])


def auroc(higher: Array, lower: Array) -> float:
    ordered = np.sort(lower)
    below, up_to = (np.searchsorted(ordered, higher, end) for end in ("left", "right"))
    return float((below + up_to).mean() / (2 * len(ordered)))


def is_testable(scores: LabelScores) -> bool:
    return min(len(unseen(scores["firing"])), len(unseen(scores["silent"]))) >= FEWEST_TEXTS


def unseen_auroc(scores: LabelScores) -> float:
    return auroc(unseen(scores["firing"]), unseen(scores["silent"]))


def _named(scores: LabelScores) -> tuple[Array, Array]:
    return unseen(scores["firing"], scores["named"][0]), unseen(scores["silent"], scores["named"][1])


def named_auroc(scores: LabelScores) -> float:
    return auroc(*_named(scores))


def by_activation(scores: LabelScores) -> list[ActivationRange]:
    """From the weakest quarter of the firing texts to the strongest."""
    values, activations = unseen(scores["firing"]), unseen(scores["firing"], scores["activations"])
    return [
        ActivationRange(activations[own].min(), activations[own].max(), auroc(values[own], unseen(scores["silent"])))
        for own in np.array_split(np.argsort(activations, kind="stable"), QUARTERS)
    ]


def _level(values: Array, name: str, is_rate: bool, label: str = "") -> Level:
    cells = [[Tally.of([value], 1, is_rate)] for value in values.tolist()]
    arm = Arm.of(cells, [f"{name} {number}" for number in range(len(cells))], random=False)
    return Level(replace(arm, nature="tabulated"), label=label)


def _auroc_of(firing: Array, silent: Array, label: str = "") -> Auroc:
    is_rate = bool(np.isin([*firing, *silent], (0, 1)).all())
    return Auroc(Gap(_level(firing, "firing", is_rate), _level(silent, "silent", is_rate)), label)


def _separates(
    scores: LabelScores, with_seen: bool, above: float, precision: float | None, recall: float | None
) -> Statement:
    firing, silent, covered = (
        np.array(drawn["values"], float) if with_seen else unseen(drawn)
        for drawn in (scores["firing"], scores["silent"], scores["covered"])
    )
    member, texts = scores["member"], "texts" if with_seen else "unseen texts"
    subject = f"{scores['label']!r} for {'feature ' * isinstance(member, int)}{member}"
    label = f"the AUROC of {subject}, on {len(firing)} firing and {len(silent)} silent {texts},"
    area, read = (
        _auroc_of(firing, silent, label),
        1 - scores["firing"]["unread"] / (len(firing) + scores["firing"]["unread"]),
    )
    # A firing text that could not be read might have had any score, so each verdict allows for the worst.
    parts: list[Statement] = [Asymmetric(Beyond(area, 1, above / read), Beyond(area, -1, 1 - (1 - above) / read))]
    for name, values, threshold in (("recall", firing, recall), ("precision", covered, precision)):
        if threshold and len(values):
            parts.append(Beyond(_level(values, name, True, f"its {name}, on {len(values)} {texts},"), 1, threshold))
        elif threshold:
            parts.append(Undecidable(f"it says yes for none of the {texts}, so it has no {name}"))
    return All(parts)


def _has_its_words(scores: LabelScores, above: float) -> list[Statement]:
    """An embedding takes "week" for "day", so the words that a label names must separate by themselves too."""
    if not scores["named"]:
        return []
    return [Beyond(_auroc_of(*_named(scores), "the AUROC of the very words that it names"), 1, above)]


def beats_others(scores: LabelScores) -> list[Fact]:
    """A vague label separates too, since firing texts are longer, or more often prose, for almost any feature."""
    own = unseen_auroc(scores)

    def rank(others: list[float], words: str) -> Fact:
        reached, allowed = sum(other >= own - 1e-9 for other in others), len(others) // ONE_IN
        text = f"{words.format(f'{reached} of {len(others)}')} (the best has {max(others):.2f}; at most {allowed} may)"
        return Fact(reached <= allowed, text)

    if (count := len(scores["elsewhere"])) < FEWEST_OTHERS:
        return [
            Fact(False, f"a null takes {FEWEST_OTHERS} other features that fire often enough, and there are {count}")
        ]
    return [
        rank(scores["described"], "{} other features' top words do as well on these texts"),
        *([rank(scores["listed"], "{} other labels of the file do as well")] if scores["listed"] else []),
        rank(scores["elsewhere"], "it does as well for {} other features"),
    ]


def label_statement(scores: LabelScores, above: float, precision: float | None, recall: float | None) -> Statement:
    """Only all the drawn texts are a fair sample, and only the unseen ones a fair test, so a verdict takes both."""
    if scores["unusable"]:
        return Undecidable(scores["unusable"])
    if not is_testable(scores):
        firing, silent = len(unseen(scores["firing"])), len(unseen(scores["silent"]))
        return Undecidable(
            f"there are {firing} firing and {silent} silent unseen texts, and a test takes {FEWEST_TEXTS} of each"
        )
    separates = OnBoth(*(_separates(scores, with_seen, above, precision, recall) for with_seen in (False, True)))
    return Asymmetric(All([separates, *_has_its_words(scores, above), *beats_others(scores)]), ~separates)


def best_shown(texts: int, alpha: float) -> float:
    """By yes/no scores or by numbers, whichever shows more."""
    return max(float(_auroc_of(np.full(texts, high), np.zeros(texts)).limit(alpha, -1)) for high in (1.0, 2.0))


def tokens_needed(tokens: int, found: int, wanted: int) -> int:
    """For `wanted` documents, where `tokens` gave `found`. Where none was found, up to three could be expected."""
    return int(float(f"{max(tokens * wanted / (found or 3), 1.5 * tokens):.2g}"))


def are_alike(first: TestedLabels, second: TestedLabels) -> bool:
    """Whether two measurements differ by no more than rounding could make them."""

    def figures(scores: LabelScores) -> list[float]:
        drawn = scores["firing"], scores["silent"], scores["covered"]
        sizes = [np.log1p(len(own)) for each in drawn for own in (each["values"], unseen(each))]
        if not is_testable(scores):
            return sizes
        whole = auroc(*(np.array(each["values"]) for each in drawn[:2]))
        means = [np.mean(each["values"] or 0) / max(np.abs(each["values"]).max(initial=0), 1) for each in drawn]
        named = [named_auroc(scores)] if scores["named"] else []
        others = (sorted(own) for own in (scores["described"], scores["listed"], scores["elsewhere"]))
        return [*sizes, unseen_auroc(scores), whole, *means, *named, *chain(*others)]

    def is_alike(one: LabelScores, other: LabelScores) -> bool:
        before, now, texts = figures(one), figures(other), len(unseen(other["firing"]))
        is_same = (one["member"], one["label"], len(before)) == (other["member"], other["label"], len(now))
        return is_same and np.allclose(before, now, 0, AUDIT_TOLERANCE + 2 / max(texts, FEWEST_TEXTS))

    sizes = [(each["labelled"], len(each["labels"])) for each in (first, second)]
    return sizes[0] == sizes[1] and all(map(is_alike, first["labels"], second["labels"]))
