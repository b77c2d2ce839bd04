"""Charts of how values are spread, which stay small however many values there are."""

import math
from collections.abc import Mapping

import numpy as np

from octopus_check.checks.selections import Selection
from octopus_check.evidence.view import View
from octopus_check.report.page.data import Chart, Mark, Series
from octopus_check.report.page.gathering.claim_cells import ClaimCells
from octopus_check.stats.arms import Array

MOST_BINS, CUTS = 20, 100


def histogram(values: Mapping[str, Array], metric: str, units: str) -> Chart:
    """An outline for each label, over the same bins."""
    joined = np.concatenate(list(values.values()))
    edges = np.histogram_bin_edges(joined, min(MOST_BINS, math.isqrt(len(joined)) + 2))
    series = []
    for label, own in values.items():
        heights = [0, *np.repeat(np.histogram(own, edges)[0] / len(own), 2).tolist(), 0]
        outline = zip(np.repeat(edges, 2).tolist(), heights, strict=True)
        series.append(Series(label=f"{label} ({len(own):,})", marks=[Mark(x=x, y=y) for x, y in outline]))
    return Chart(
        kind="lines",
        title=f"How {metric} is spread over the {units}",
        metric=f"share of the {units}",
        across=f"mean of {metric}",
        is_rate=True,
        series=series,
    )


def _weighted(view: View, selection: Selection) -> tuple[Array, Array]:
    """Cells weigh the same unless samples are pooled, as in the AUROC."""
    check = view.claim_check.check
    arm = view.arm(selection, check.metrics_of(selection)[0])
    values = arm.mean[..., None] if arm.values is None else arm.values
    is_value = ~np.isnan(values)
    weights = is_value / (1 if check.unit == "sample" else is_value.sum(-1, keepdims=True))
    return values[is_value], weights[is_value]


def _roc(view: View, pair: tuple[Selection, Selection]) -> list[Mark]:
    sides = [_weighted(view, selection) for selection in pair]
    distinct = np.unique(np.concatenate([values for values, _ in sides]))
    cuts = distinct[np.unique(np.linspace(0, len(distinct) - 1, CUTS).round().astype(int))][::-1]
    hits, alarms = ([float(np.average(values >= cut, weights=weights)) for cut in cuts] for values, weights in sides)
    return [Mark(x=0, y=0), *(Mark(x=x, y=y) for x, y in zip(alarms, hits, strict=True))]


def roc_chart(cells: ClaimCells, view: View) -> Chart:
    check = view.claim_check.check
    pairs, (of, from_) = check.pairs(view), check.selections().values()
    series = [
        Series(
            label=" against ".join(view.pick(each).label.removeprefix("in ") for each in pair), marks=_roc(view, pair)
        )
        for pair in pairs
    ]
    note = "Each point of a curve is one threshold on the metric. The area under the curve is the AUROC."
    if any(view.pick(each).population for each in pairs[0]):
        note = "Each point of a curve is one threshold on the metric, with the features pooled."
    return Chart(
        kind="lines",
        title=f"ROC curve of {check.metrics_of(of)[0]}",
        metric=f"true positive rate ({cells.label(of)})",
        across=f"false positive rate ({cells.label(from_)})",
        is_rate=False,
        series=[*series, Series(label="chance", marks=[Mark(x=0, y=0), Mark(x=1, y=1)])],
        note=note,
    )
