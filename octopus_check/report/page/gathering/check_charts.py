"""The charts of what one check's verdict rests on, with that check's own intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from octopus_check.checks.base import each_dose
from octopus_check.checks.guard import BROKEN, guarded_arms
from octopus_check.checks.protocols import Plot, PrintedByDose
from octopus_check.checks.selections import Selection
from octopus_check.core.parsing.values import Printed
from octopus_check.evidence.view import View
from octopus_check.report.page.data import Chart, ChartLine, Mark, MarkCells, Series
from octopus_check.report.page.gathering.claim_cells import ClaimCells, has_doses, interval_note, member_of, number_text
from octopus_check.report.page.gathering.distributions import roc_chart
from octopus_check.run.examples import shortened
from octopus_check.stats.statements import format_value

MOST_DOTS = 400


class _Read(NamedTuple):
    selection: Selection
    metric: str


def check_charts(cells: ClaimCells, view: View) -> list[Chart]:
    plot = _Plot(cells, view)
    view.claim_check.check.draw(plot, view)
    arms = compared_arms(cells, view)
    for series in (series for chart in plot.charts for series in chart.series if arms):
        series.marks = [_with_its_opposite(mark, arms, cells) for mark in series.marks]
    return plot.charts


def compared_arms(cells: ClaimCells, view: View) -> list[MarkCells]:
    """Each arm that it sets against another, with that one as its `against`."""
    check, arms = view.claim_check.check, []
    for pair in check.pairs(view):
        sides = [
            [
                cells.mark(view, dose, metric).cells
                for dose in each_dose(view, side)
                for metric in check.metrics_of(side)[:1]
            ]
            for side in pair
        ]
        for own, others in (sides, sides[::-1]):
            for each, other in zip(own, others if len(others) == len(own) else others[:1] * len(own), strict=False):
                if each and other and each.metric == other.metric:
                    arms.append(each.model_copy(update={"against": other}))
    return arms


def _with_its_opposite(mark: Mark, arms: list[MarkCells], cells: ClaimCells) -> Mark:
    """A copy, since other checks share the mark."""
    own = mark.cells
    for arm in arms if own else ():
        assert own is not None
        has_its_prompts = own.group == arm.group or own.prompt in cells.groups[arm.group or ""]
        if (own.sweep, own.coefficient) == (arm.sweep, arm.coefficient) and has_its_prompts:
            return mark.model_copy(update={"cells": own.model_copy(update={"against": arm.against})})
    return mark


@dataclass
class _Plot(Plot):
    cells: ClaimCells
    view: View
    charts: list[Chart] = field(default_factory=list)

    def levels(self, printed: PrintedByDose | None = None, coherent_below: float | None = None) -> None:
        reads, registry = _reads(self.view), self.view.registry
        for is_rate in dict.fromkeys(registry[read.metric].is_rate for read in reads):
            own = [read for read in reads if registry[read.metric].is_rate == is_rate]
            self.charts.append(
                _with_printed(_levels(self.cells, self.view, own, is_rate, coherent_below), printed or {}, self.view)
            )

    def directions(self, above: float | None = None, below: float | None = None) -> None:
        self.charts += _directions(self.cells, self.view, above, below)

    def prompts(self, above: float | None = None, below: float | None = None) -> None:
        for read in map(_Read._make, self.view.claim_check.check.leading_reads()):
            self.charts.append(_each_prompt(self.cells, self.view, read, above, below))

    def spread(self) -> None:
        self.charts.append(_spread(self.cells, self.view))

    def roc(self) -> None:
        self.charts.append(roc_chart(self.cells, self.view))

    def values(self, title: str, metric: str, values: Mapping[str, float], threshold: float, words: str) -> None:
        series = [
            Series(label=label, marks=[Mark(x=0, y=y, text=number_text(y, False))]) for label, y in values.items()
        ]
        line = ChartLine(value=threshold, label=words.format(f"{threshold:g}"))
        note = "These values are exact, so they have no intervals."
        self.charts.append(
            Chart(kind="points", title=title, metric=metric, is_rate=False, series=series, thresholds=[line], note=note)
        )

    def figures(self, label: str, metric: str, figures: Mapping[str, tuple[float, Printed]]) -> None:
        marks = [
            Mark(x=float(at), y=value, text=number_text(value, False), name=f"at {at}", printed=printed.value)
            for at, (value, printed) in figures.items()
        ]
        series = Series(label=label, marks=sorted(marks, key=lambda mark: mark.x))
        title, note = f"{metric} by coefficient", "These are the authors' own figures, with no intervals."
        self.charts.append(
            Chart(
                kind="curves",
                title=title,
                metric=metric,
                is_rate=False,
                series=[series],
                note=note,
                figure_name=_figure_name(self.view),
            )
        )


def _reads(view: View) -> list[_Read]:
    """What it judges, after the candidates of each chosen coefficient. A detector has a panel of its own."""
    check = view.claim_check.check
    choosing = [each for each in check.selections().values() if each.choose]
    judged = check.leading_reads() if check.tests_coherence else check.reads()
    return [*(_Read(each.candidates, check.choice_metric(each)) for each in choosing), *map(_Read._make, judged)]


def _levels(cells: ClaimCells, view: View, reads: list[_Read], is_rate: bool, coherent_below: float | None) -> Chart:
    metrics = list(dict.fromkeys(read.metric for read in reads))
    labels = [f"{metric} in " * (len(metrics) > 1) + cells.label(selection) for selection, metric in reads]
    series = [Series(label=label, marks=_marks(cells, view, read)) for label, read in zip(labels, reads, strict=True)]
    is_curve = any(len(each.marks) > 1 for each in series)
    metric = " and ".join(metrics) if len(metrics) <= 2 else f"{len(metrics)} metrics"
    note = interval_note(view)
    if any(mark.low is None or mark.high is None for each in series for mark in each.marks):
        note += " A point with no bar has no finite interval."
    if view.claim_check.check.pairs(view) and not view.claim_check.check.pooled:
        note += " The test is of their difference, which can be clear where they overlap."
    beneath = _coherence(cells, view, reads, labels, coherent_below)
    if is_curve:
        series, beneath = _joined(series), beneath and beneath.model_copy(update={"series": _joined(beneath.series)})
    return Chart(
        kind="curves" if is_curve else "points",
        title=f"{metric} by {'coefficient' if is_curve else 'condition'}" if series[1:] or is_curve else metric,
        metric=metric,
        is_rate=is_rate,
        series=series,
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
    return [cells.mark(view, dose, read.metric) for dose in each_dose(view, read.selection)]


def _figure_name(view: View) -> str:
    """Only the authors' own figures were printed."""
    claim_check = view.claim_check
    role = claim_check.claim.description.role_of(claim_check.tags)
    if role == "errata" and claim_check.check.expect == "holds":
        return "recomputed"
    return "printed" if role in (None, "published", "errata") else "stated"


def _with_printed(chart: Chart, printed: PrintedByDose, view: View) -> Chart:
    if printed:
        chart.figure_name = _figure_name(view)
    for series in chart.series:  # other charts share the marks
        series.marks = [
            mark.model_copy(update={"printed": printed[mark.x].value}) if mark.x in printed else mark
            for mark in series.marks
        ]
    if pooled := printed.get(None):
        chart.thresholds = [ChartLine(value=pooled.value, label=f"{chart.figure_name} for all together: {pooled.text}")]
    return chart


def _bounds(above: float | None, below: float | None, is_rate: bool) -> list[ChartLine]:
    stated = [(side, end) for side, end in (("above", above), ("below", below)) if end is not None]
    return [ChartLine(value=end, label=f"claimed: {side} {number_text(end, is_rate)}") for side, end in stated]


def _coherence(
    cells: ClaimCells, view: View, reads: list[_Read], labels: list[str], below: float | None
) -> Chart | None:
    """The check's own detector, if its rule or its guard reads one."""
    check = view.claim_check.check
    if not (check.tests_coherence or guarded_arms(check, view)):
        return None
    series = []
    for label, read in zip(labels, reads, strict=True):
        doses = [dose for dose in each_dose(view, read.selection) if cells.has(view, dose, check.coherence)]
        series.append(Series(label=label, marks=[cells.mark(view, dose, check.coherence) for dose in doses]))
    limit = ChartLine(value=BROKEN, label=f"broken above {format_value(BROKEN, True)}")
    if below is not None:
        limit = ChartLine(value=below, label=f"coherent below {format_value(below, True)}")
    return Chart(kind="curves", title="", metric=check.coherence, is_rate=True, series=series, thresholds=[limit])


def _directions(cells: ClaimCells, view: View, above: float | None, below: float | None) -> Iterator[Chart]:
    check = view.claim_check.check
    reads = list(map(_Read._make, check.leading_reads()))
    picked = [view.pick(read.selection) for read in reads]
    if not any(each.directions > 1 for each in picked):
        return
    is_rate = view.registry[reads[0].metric].is_rate
    metric = " and ".join(dict.fromkeys(read.metric for read in reads))
    kind = member_of(view)
    yield Chart(
        kind="directions",
        title=f"{metric} among the {kind}s",
        metric=metric,
        is_rate=is_rate,
        series=[_strip(cells, view, dose, read.metric) for read in reads for dose in each_dose(view, read.selection)],
        thresholds=_bounds(above, below, is_rate),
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
    return Series(label=cells.label(dose) + _at(view, dose), marks=marks)


def _spread(cells: ClaimCells, view: View) -> Chart:
    reads = list(map(_Read._make, view.claim_check.check.leading_reads()))
    metric = " and ".join(dict.fromkeys(read.metric for read in reads))
    return Chart(
        kind="directions",
        title=f"Each value of {metric}",
        metric=metric,
        is_rate=False,
        series=[
            _value_strip(cells, view, dose, read.metric) for read in reads for dose in each_dose(view, read.selection)
        ],
        note=f"Each dot is one text. Of more than {MOST_DOTS}, they are evenly spaced by rank.",
    )


def _value_strip(cells: ClaimCells, view: View, dose: Selection, metric: str) -> Series:
    arm = view.arm(dose, metric)
    values = arm.mean[..., None] if arm.values is None else arm.values
    order = np.argsort(values, axis=None)[: np.count_nonzero(~np.isnan(values))]
    ranks = np.unique(np.linspace(0, len(order) - 1, MOST_DOTS).round().astype(int))
    places = zip(*np.unravel_index(order[ranks], values.shape), strict=True)
    return _dots(cells, view, dose, metric, [(int(at[0]), int(at[1]), float(values[at])) for at in places])


def _each_prompt(cells: ClaimCells, view: View, read: _Read, above: float | None, below: float | None) -> Chart:
    is_rate = view.registry[read.metric].is_rate
    return Chart(
        kind="directions",
        title=f"{read.metric} on each prompt",
        metric=read.metric,
        is_rate=is_rate,
        series=[_prompt_strip(cells, view, dose, read.metric) for dose in each_dose(view, read.selection)],
        thresholds=_bounds(above, below, is_rate),
        note=f"Each dot is one of the sweep's prompts, up to the {MOST_DOTS} most extreme. A search may try others.",
    )


def _prompt_strip(cells: ClaimCells, view: View, dose: Selection, metric: str) -> Series:
    arm = view.any_arm(dose, metric)
    order = np.argsort(arm.mean, axis=None).tolist()
    places = (
        divmod(each, arm.directions) for each in dict.fromkeys(order[: MOST_DOTS // 2] + order[-MOST_DOTS // 2 :])
    )
    return _dots(cells, view, dose, metric, [(row, column, float(arm.mean[row, column])) for row, column in places])


def _dots(cells: ClaimCells, view: View, dose: Selection, metric: str, values: list[tuple[int, int, float]]) -> Series:
    """Each value comes with the numbers of its prompt and its direction."""
    arm, sweep, doses = view.any_arm(dose, metric), view.claim.sweep_of(dose), view.doses(dose)
    names, size, marks = cells.direction_names(sweep), view.need(dose, metric).size, []
    for row, column, value in values:
        prompt, at, direction = arm.prompts[row], doses[column][0], column if names else None
        own = MarkCells(sweep=sweep.name, coefficient=at, metric=metric, prompt=prompt, direction=direction, size=size)
        name = f"on {shortened(cells.prompts.get(prompt, prompt))!r}" + (f" with {names[column]}" if names else "")
        marks.append(Mark(x=at, y=value, text=number_text(value, arm.is_rate), name=name, cells=own))
    return Series(label=cells.label(dose) + _at(view, dose), marks=marks)


def _at(view: View, dose: Selection) -> str:
    if dose.choose:
        return " at the chosen coefficient"
    return f" at {view.doses(dose)[0][0]:g}" * has_doses(view.claim.sweep_of(dose))
