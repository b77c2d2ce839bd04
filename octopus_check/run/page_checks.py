"""The charts of what one check's verdict rests on, with that check's own intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from octopus_check.checks.base import Check, Selection, each_dose
from octopus_check.checks.comparisons import Separates
from octopus_check.checks.features import RankingCheck
from octopus_check.checks.figures import POOLED, Reproduces
from octopus_check.checks.for_all import ForAll
from octopus_check.checks.guard import BROKEN, guarded_arms
from octopus_check.checks.ranges import Range
from octopus_check.checks.shapes import InvertedU, NonMonotonic
from octopus_check.evidence.view import View
from octopus_check.parsing.values import number
from octopus_check.run.examples import shortened
from octopus_check.run.page_cells import ClaimCells, has_doses, interval_note, number_text
from octopus_check.run.page_data import Cells, Chart, Mark, Series, Threshold
from octopus_check.run.page_distributions import roc_chart
from octopus_check.stats.logic import format_value

MOST_DOTS = 400


class _Read(NamedTuple):
    selection: Selection
    metric: str


def check_charts(cells: ClaimCells, view: View) -> Iterator[Chart]:
    check, reads = view.bound.check, _reads(view)
    if isinstance(check, RankingCheck):  # its metric only sorts the samples into pools
        return
    if isinstance(check, ForAll):
        yield _each_prompt(cells, view, check)
        return
    for is_rate in dict.fromkeys(view.registry[read.metric].is_rate for read in reads):
        own = [read for read in reads if view.registry[read.metric].is_rate == is_rate]
        yield _levels(cells, view, own, is_rate)
    if isinstance(check, Separates) and not check.compares_rates(view):
        yield roc_chart(cells, view, check)
    yield from _directions(cells, view)


def _reads(view: View) -> list[_Read]:
    """What it judges, after the candidates of each chosen coefficient. A detector has a panel of its own."""
    check = view.bound.check
    choosing = [each for each in check.selections().values() if each.choose]
    judged = check.leading_reads() if isinstance(check, InvertedU) else check.reads()
    return [*(_Read(each.candidates, check.choice_metric(each)) for each in choosing), *map(_Read._make, judged)]


def _levels(cells: ClaimCells, view: View, reads: list[_Read], is_rate: bool) -> Chart:
    metrics = list(dict.fromkeys(read.metric for read in reads))
    labels = [f"{metric} in " * (len(metrics) > 1) + cells.label(selection) for selection, metric in reads]
    series = [Series(label=label, marks=_marks(cells, view, read)) for label, read in zip(labels, reads, strict=True)]
    is_curve = any(len(each.marks) > 1 for each in series)
    metric = " and ".join(metrics) if len(metrics) <= 2 else f"{len(metrics)} metrics"
    note = interval_note(view)
    if any(mark.low is None or mark.high is None for each in series for mark in each.marks):
        note += " A point with no bar has no finite interval."
    beneath = _coherence(cells, view, reads, labels)
    if is_curve:
        series, beneath = _joined(series), beneath and beneath.model_copy(update={"series": _joined(beneath.series)})
    return Chart(
        kind="curves" if is_curve else "points",
        title=f"{metric} by {'coefficient' if is_curve else 'condition'}" if series[1:] or is_curve else metric,
        metric=metric,
        is_rate=is_rate,
        series=series,
        thresholds=_printed_for_all(view.bound.check),
        note=note,
        beneath=beneath,
    )


def _joined(series: list[Series]) -> list[Series]:
    """Two selections of one sweep's coefficients make one curve."""
    marks: dict[str, list[Mark]] = {}
    for each in series:
        marks.setdefault(each.label, []).extend(each.marks)
    return [Series(label=label, marks=sorted(own, key=lambda mark: mark.x)) for label, own in marks.items()]


def _marks(cells: ClaimCells, view: View, read: _Read) -> list[Mark]:
    marks = [cells.mark(view, dose, read.metric) for dose in each_dose(view, read.selection)]
    if not isinstance(check := view.bound.check, Reproduces):
        return marks
    printed = {number(dose): figure.value for dose, figure in check.values.items() if dose != POOLED}
    return [mark.model_copy(update={"printed": printed.get(mark.x)}) for mark in marks]


def _printed_for_all(check: Check) -> list[Threshold]:
    figure = check.values.get(POOLED) if isinstance(check, Reproduces) else None
    return [Threshold(value=figure.value, label=f"printed for all together: {figure.text}")] if figure else []


def _bounds(check: Check, is_rate: bool) -> list[Threshold]:
    ends = (("above", check.above), ("below", check.below)) if isinstance(check, Range | ForAll) else ()
    stated = [(side, end) for side, end in ends if end is not None]
    return [Threshold(value=end, label=f"claimed: {side} {number_text(end, is_rate)}") for side, end in stated]


def _coherence(cells: ClaimCells, view: View, reads: list[_Read], labels: list[str]) -> Chart | None:
    """The check's own detector, if its rule or its guard reads one."""
    check = view.bound.check
    if not (isinstance(check, InvertedU) or guarded_arms(check, view)):
        return None
    series = []
    for label, read in zip(labels, reads, strict=True):
        doses = [dose for dose in each_dose(view, read.selection) if cells.has(view, dose, check.coherence)]
        series.append(Series(label=label, marks=[cells.mark(view, dose, check.coherence) for dose in doses]))
    limit = Threshold(value=BROKEN, label=f"broken above {format_value(BROKEN, True)}")
    if isinstance(check, NonMonotonic):
        share = check.incoherent_below
        limit = Threshold(value=share, label=f"coherent below {format_value(share, True)}")
    return Chart(kind="curves", title="", metric=check.coherence, is_rate=True, series=series, thresholds=[limit])


def _directions(cells: ClaimCells, view: View) -> Iterator[Chart]:
    check = view.bound.check
    reads = list(map(_Read._make, check.leading_reads()))
    picked = [view.pick(read.selection) for read in reads]
    if not any(each.directions > 1 for each in picked):
        return
    is_rate = view.registry[reads[0].metric].is_rate
    metric = " and ".join(dict.fromkeys(read.metric for read in reads))
    kind = "feature" if any(each.population for each in picked) else "random direction"
    yield Chart(
        kind="directions",
        title=f"{metric} among the {kind}s",
        metric=metric,
        is_rate=is_rate,
        series=[_strip(cells, view, dose, read.metric) for read in reads for dose in each_dose(view, read.selection)],
        thresholds=_bounds(check, is_rate),
        note=f"Each dot is one {kind}, averaged over the prompts.",
    )


def _strip(cells: ClaimCells, view: View, dose: Selection, metric: str) -> Series:
    arm, sweep = view.any_arm(dose, metric), view.claim.sweep_of(dose)
    doses, names = [own[0] for own in view.doses(dose)], cells.direction_names(sweep)
    marks = [
        Mark(
            x=doses[index],
            y=mean,
            text=number_text(mean, arm.is_rate),
            name=names[index] if names else "",
            cells=cells.cells(view, dose, metric, doses[index], index if names else None),
        )
        for index, mean in enumerate(arm.by_direction.tolist())
    ]
    at = " at the chosen coefficient" if dose.choose else f" at {doses[0]:g}" * has_doses(sweep)
    return Series(label=cells.label(dose) + at, marks=marks)


def _each_prompt(cells: ClaimCells, view: View, check: ForAll) -> Chart:
    is_rate = view.registry[check.metric].is_rate
    return Chart(
        kind="directions",
        title=f"{check.metric} on each prompt",
        metric=check.metric,
        is_rate=is_rate,
        series=[_prompt_strip(cells, view, dose, check.metric) for dose in each_dose(view, check.selection)],
        thresholds=_bounds(check, is_rate),
        note=f"Each dot is one of the sweep's prompts, up to the {MOST_DOTS} most extreme. A search may try others.",
    )


def _prompt_strip(cells: ClaimCells, view: View, dose: Selection, metric: str) -> Series:
    arm, sweep, at = view.any_arm(dose, metric), view.claim.sweep_of(dose), view.doses(dose)[0][0]
    order, names = np.argsort(arm.mean, axis=None).tolist(), cells.direction_names(sweep)
    marks = []
    for place in dict.fromkeys(order[: MOST_DOTS // 2] + order[-MOST_DOTS // 2 :]):
        row, column = divmod(place, arm.directions)
        prompt, value, direction = arm.prompts[row], float(arm.mean[row, column]), column if names else None
        own = Cells(sweep=sweep.name, coefficient=at, metric=metric, prompt=prompt, direction=direction)
        name = f"on {shortened(cells.prompts[prompt])!r}" + (f" with {names[column]}" if names else "")
        marks.append(Mark(x=at, y=value, text=number_text(value, arm.is_rate), name=name, cells=own))
    return Series(label=cells.label(dose) + f" at {at:g}" * has_doses(sweep), marks=marks)
