"""Charts of a whole claim: every condition together, each prompt apart, and the geometry."""

from collections.abc import Iterator
from dataclasses import dataclass

from octopus_check.checks.selections import Selection
from octopus_check.evidence.view import View
from octopus_check.report.page.data import Chart, Mark, MarkCells, Series
from octopus_check.report.page.gathering.claim_cells import ClaimCells, has_doses, interval_note, number_text
from octopus_check.report.page.gathering.distributions import histogram
from octopus_check.run.prompt_texts import plural, unit_name
from octopus_check.stats.arms import Arm

MOST_CURVES, MOST_PROMPT_ROWS = 6, 64
NO_BARS = "The checks' intervals differ, so each is in its own check's chart."
MEANS = "Means, with no intervals."


@dataclass
class _Curve:
    """One sweep on some prompts, as far as the checks read it."""

    cells: ClaimCells
    selection: Selection
    metric: str
    views: dict[float, View]  # by coefficient

    @property
    def label(self) -> str:
        return self.cells.label(self.selection)

    def has(self, metric: str) -> bool:
        return all(self.cells.has(view, self.selection.only(at), metric) for at, view in self.views.items())

    def series(self, metric: str, bars: bool) -> Series:
        marks = [self.cells.mark(view, self.selection.only(at), metric, bars) for at, view in self.views.items()]
        return Series(label=self.label, marks=marks)

    def arms(self) -> dict[float, Arm]:
        return {at: view.any_arm(self.selection.only(at), self.metric) for at, view in self.views.items()}

    def by_prompt(self) -> list[Series]:
        # An early round reads only some prompts, so the arms of one curve can have different ones.
        marks: dict[str, list[Mark]] = {}
        sweep = self.cells.claim.sweep_of(self.selection).name
        for at, arm in self.arms().items():
            size = self.views[at].need(self.selection.only(at), self.metric).size
            for prompt, mean in zip(arm.prompts, arm.by_prompt.tolist(), strict=True):
                cells = MarkCells(sweep=sweep, coefficient=at, metric=self.metric, prompt=prompt, size=size)
                mark = Mark(x=at, y=mean, text=number_text(mean, arm.is_rate), name=f"at {at:g}", cells=cells)
                marks.setdefault(prompt, []).append(mark)
        return [Series(label=text, marks=marks[each]) for each, text in self.cells.prompts.items() if each in marks]


def overviews(cells: ClaimCells) -> Iterator[Chart]:
    by_metric: dict[str, dict[str, _Curve]] = {}
    readers: dict[str, list[View]] = {}
    for view in cells.views:
        for selection, metric in view.claim_check.check.leading_reads():
            readers.setdefault(metric, []).append(view)
            if (curve := _curve(cells, selection, metric)).views:
                by_metric.setdefault(metric, {})[curve.label] = curve
    for number, (metric, curves) in enumerate(by_metric.items()):
        yield from _conditions(list(curves.values()), readers[metric])
        if number == 0:
            yield from _prompts(list(curves.values()), plural(unit_name(readers[metric][0])))
    whole = {curve.selection.sweep: curve for own in by_metric.values() for curve in own.values()}
    yield from _geometry([curve for curve in whole.values() if len(curve.views) > 1 or len(whole) > 1])


def _curve(cells: ClaimCells, selection: Selection, metric: str) -> _Curve:
    """Each point is that of the last look to read it, which has the most samples."""
    latest = sorted(cells.views, key=lambda view: -view.look)
    views = {}
    for at in cells.claim.sweep_of(selection).coefficients:
        if view := next((each for each in latest if cells.has(each, selection.only(at), metric)), None):
            views[at] = view
    return _Curve(cells, selection, metric, views)


def _chart(curves: list[_Curve], metric: str, bars: bool, title: str = "") -> Chart | None:
    series = [each.series(metric, bars) if each.has(metric) else Series(label=each.label, marks=[]) for each in curves]
    if not any(each.marks for each in series):
        return None
    is_curve = any(len(each.marks) > 1 for each in series)
    return Chart(
        kind="curves" if is_curve else "points",
        title=title or f"{metric} by {'coefficient' if is_curve else 'condition'}",
        metric=metric,
        is_rate=curves[0].cells.claim.registry[metric].is_rate,
        series=series,
    )


def _conditions(curves: list[_Curve], readers: list[View]) -> Iterator[Chart]:
    metric, detector = curves[0].metric, readers[0].claim_check.check.coherence
    drawn_by = [view for curve in curves for view in curve.views.values()]
    rules = {
        (view.claim_check.check.confidence, view.claim_check.check.pooled, view.look) for view in (*readers, *drawn_by)
    }
    is_crowded = len(curves) > MOST_CURVES and any(len(curve.views) > 1 for curve in curves)
    is_ranked = all(view.claim_check.check.needs_values for view in readers)  # means may overlap where ranks do not
    bars = len(rules) == 1 and not (is_crowded or is_ranked)
    chart = _chart(curves, metric, bars)
    if chart is None or sum(len(series.marks) for series in chart.series) == 1:
        return
    if not is_crowded:
        note = interval_note(readers[0]) if bars else MEANS if is_ranked else NO_BARS
        beneath = None if metric == detector else _chart(curves, detector, bars)
        yield chart.model_copy(update={"beneath": beneath, "note": note})
    if chart.kind == "curves" and len(curves) > 2:
        yield chart.model_copy(update={"kind": "heat", "title": f"{metric} by coefficient and condition"})


def _prompts(curves: list[_Curve], units: str) -> Iterator[Chart]:
    sizes = {id(curve): max(len(arm.prompts) for arm in curve.arms().values()) for curve in curves}
    widest = max(curves, key=lambda curve: (len(curve.views), sizes[id(curve)]))
    metric, is_rate = widest.metric, widest.cells.claim.registry[widest.metric].is_rate
    if len(widest.views) > 1 and 1 < sizes[id(widest)] <= MOST_PROMPT_ROWS:
        title = f"{metric} for each prompt of {widest.label}"
        yield Chart(kind="heat", title=title, metric=metric, is_rate=is_rate, series=widest.by_prompt())
        return
    arms = {
        curve.label + f" at {at:g}" * has_doses(curve.cells.claim.sweep_of(curve.selection)): arm
        for curve in (curves if len(widest.views) == 1 else [widest])
        for at, arm in curve.arms().items()
        if len(arm.prompts) > 1 and (not is_rate or arm.n.max() > 1)  # a yes or no for each has no spread to show
    }
    if 0 < len(arms) <= MOST_CURVES and (not is_rate or sizes[id(widest)] > MOST_PROMPT_ROWS):
        yield histogram({label: arm.by_prompt for label, arm in arms.items()}, metric, units)


def _geometry(curves: list[_Curve]) -> Iterator[Chart]:
    curves = [curve for curve in curves if curve.has("norm_ratio")]
    chart = _chart(curves, "norm_ratio", bars=False, title="How far steering moves the residual")
    if chart and any(mark.y != 1 for series in chart.series for mark in series.marks):
        note = f"{MEANS} Both are 1 with no steering."
        yield chart.model_copy(update={"beneath": _chart(curves, "cosine", bars=False), "note": note})
