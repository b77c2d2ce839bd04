"""Chooses the charts that fit a claim, and gathers their numbers and samples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from octopus_check.checks.base import Selection, each_dose
from octopus_check.checks.figures import Reported
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.blanks import blank_test
from octopus_check.evidence.needs import Need
from octopus_check.evidence.view import View
from octopus_check.metrics.activations import firings_of
from octopus_check.metrics.coherence import reasons
from octopus_check.parsing.values import NUMBER
from octopus_check.run.judging import cell_result
from octopus_check.run.locking import with_companions
from octopus_check.run.page_data import Chart, ClaimSection, Mark, PageData, Series, ShownSample
from octopus_check.studies.claims import Claim, ClaimCheck

MOST_CURVES, MOST_PROMPT_CURVES = 6, 12
CellsKey = tuple[str, str, int | None]


def _cells_key(need: Need) -> CellsKey:
    return need.sweep.name, need.metric, need.size


@dataclass
class _Curve:
    """One sweep on some prompts, as far as the checks read it."""

    view: View
    selection: Selection
    metric: str
    label: str
    views: dict[float, View] = field(default_factory=dict)

    def series(self, metric: str | None = None) -> Series:
        marks = []
        for at, view in sorted(self.views.items()):
            cell = cell_result(view, self.selection.only(at), metric or self.metric)
            text = f"{cell.k}/{cell.n}" if cell.k is not None else f"{cell.mean:.3g}"
            prompts = sorted({point.prompt for point in view.need(self.selection, self.metric).points})
            marks.append(self._mark(at, cell.mean, prompts, low=cell.low, high=cell.high, text=text))
        return Series(label=self.label, marks=marks)

    def _mark(self, at: float, y: float, prompts: list[str], **more: object) -> Mark:
        sweep = self.view.pick(self.selection).sweep
        return Mark.model_validate({"x": at, "y": y, "sweep": sweep, "coefficient": at, "prompts": prompts, **more})

    def by_prompt(self, labels: Mapping[str, str]) -> list[Series]:
        arms = {at: view.any_arm(self.selection.only(at), self.metric) for at, view in sorted(self.views.items())}
        # An early round reads only some prompts, so the arms of one curve can have different ones.
        values = {at: dict(zip(arm.prompts, arm.by_prompt, strict=True)) for at, arm in arms.items()}
        series = []
        for prompt, label in labels.items():
            if marks := [self._mark(at, own[prompt], [prompt]) for at, own in values.items() if prompt in own]:
                series.append(Series(label=label, marks=marks))
        return series

    def by_direction(self) -> list[Series]:
        series = []
        for dose in each_dose(self.view, self.selection):
            arm, doses = self.view.any_arm(dose, self.metric), [own[0] for own in self.view.doses(dose)]
            means = enumerate(arm.by_direction)
            marks = [self._mark(doses[index], y, list(arm.prompts), direction=index) for index, y in means]
            at = "the chosen coefficient" if dose.choose else f"{doses[0]:g}"
            series.append(Series(label=f"{self.label} at {at}", marks=marks))
        return series


class _ClaimBuilder:
    def __init__(self, claim: Claim, views: list[View]) -> None:
        self.claim, self.views, self.store = claim, sorted(views, key=lambda view: view.look), views[0].store
        self.known: dict[CellsKey, set[Point]] = defaultdict(set)
        self.dropped: dict[CellsKey, set[Point]] = defaultdict(set)
        self.fresh: list[Need] = []  # those whose samples are at hand
        for need, found in with_companions(*self.views):
            self.known[_cells_key(need)].update(found.tallies)
            self.dropped[_cells_key(need)].update(found.dropped)
            self.fresh += [] if found.locked else [need]
        self.labels = self._prompt_labels()

    def _prompt_labels(self) -> dict[str, str]:
        labels: dict[str, str] = {}
        for sweep in dict.fromkeys(need.sweep for view in self.views for need in view.needs()):
            for name, prompts in sweep.prompts.items():
                ids = self.store.prompt_ids(self.claim, prompts)
                at_hand = isinstance(prompts, tuple) or any(need.sweep is sweep for need in self.fresh)
                texts = [each.text for each in self.store.inputs.prompts(prompts)] if at_hand else []
                labels |= dict(
                    zip(ids, texts or [f"{name} {number}" for number in range(1, len(ids) + 1)], strict=True)
                )
        return labels

    def _has(self, view: View, selection: Selection, metric: str) -> bool:
        """Whether every cell has a tally or is blank, and the blanks leave some unit whole."""
        need = view.need(selection, metric)
        lacking = set(need.points) - self.known[_cells_key(need)]
        has_a_whole_unit = len({point.prompt for point in lacking}) < len(view.unit_names(selection))
        return has_a_whole_unit and lacking <= self.dropped[_cells_key(need)]

    def _curve(self, view: View, selection: Selection, metric: str) -> _Curve:
        sweep, sets = self.claim.sweep_of(selection), tuple(self.claim.sets_of(selection))
        label = sweep.name if sets == tuple(sweep.prompts) else f"{sweep.name}, {' and '.join(sets)}"
        readers = {at: self._last_to_read(selection.only(at), metric) for at in sweep.coefficients}
        return _Curve(view, selection, metric, label, {at: each for at, each in readers.items() if each})

    def _last_to_read(self, selection: Selection, metric: str) -> View | None:
        """Intervals are those of the last check to read each point, since later looks have more samples."""
        return next((view for view in reversed(self.views) if self._has(view, selection, metric)), None)

    def _chart(self, kind: str, title: str, metric: str, series: list[Series], beneath: Chart | None = None) -> Chart:
        is_rate = self.claim.registry[metric].is_rate
        if kind == "curves" and all(len(each.marks) == 1 for each in series):
            kind = "points"
        return Chart.model_validate(
            {"kind": kind, "title": title, "metric": metric, "is_rate": is_rate, "series": series, "beneath": beneath}
        )

    def _companion(self, curves: list[_Curve], metric: str, title: str) -> Chart | None:
        able = [c for c in curves if all(self._has(view, c.selection.only(at), metric) for at, view in c.views.items())]
        return self._chart("curves", title, metric, [curve.series(metric) for curve in able]) if able else None

    def charts(self) -> Iterator[Chart]:
        by_metric: dict[str, dict[str, _Curve]] = {}
        for view in self.views:
            check = view.bound.check
            if isinstance(check, Reported):
                yield from _reported_chart(check, view)
            curves = [self._curve(view, *read) for read in check.leading_reads()]
            choosing = [each for each in check.selections().values() if each.choose]
            candidates = [self._curve(view, each.candidates, check.choice_metric(each)) for each in choosing]
            for curve in filter(lambda curve: curve.views, candidates + curves):
                by_metric.setdefault(curve.metric, {})[curve.label] = curve
            yield from self._direction_charts(view, curves)
        for number, (metric, own) in enumerate(by_metric.items()):
            yield from self._metric_charts(metric, list(own.values()), by_prompt=number == 0)
        whole = {curve.selection.sweep: curve for own in by_metric.values() for curve in own.values()}
        steered = [curve for curve in whole.values() if len(curve.views) > 1 or len(whole) > 1]
        geometry = self._companion(steered, "norm_ratio", "Norm ratio and cosine")
        if geometry and any(mark.y != 1 for series in geometry.series for mark in series.marks):
            yield geometry.model_copy(update={"beneath": self._companion(steered, "cosine", "")})

    def _direction_charts(self, view: View, curves: list[_Curve]) -> Iterator[Chart]:
        picked = [view.pick(curve.selection) for curve in curves]
        has_features = any(each.population for each in picked)
        if (len(curves) == 2 or has_features) and any(each.directions > 1 for each in picked):
            series = [each for curve in curves for each in curve.by_direction()]
            metrics = " and ".join(dict.fromkeys(curve.metric for curve in curves))
            title = f"{metrics} among the {'features' if has_features else 'random directions'}"
            yield self._chart("directions", title, curves[0].metric, series)

    def _metric_charts(self, metric: str, curves: list[_Curve], by_prompt: bool) -> Iterator[Chart]:
        series = [curve.series() for curve in curves]
        widest = max(curves, key=lambda curve: (len(curve.views), len(curve.view.unit_names(curve.selection))))
        has_doses = len(widest.views) > 1
        if has_doses and len(curves) > 2:
            yield self._chart("heat", f"{metric} by coefficient and condition", metric, series)
        if not has_doses or len(curves) <= MOST_CURVES:
            beneath = None if metric == "degenerate" else self._companion(curves, "degenerate", "")
            title = f"{metric} by {'coefficient' if has_doses else 'condition'}"
            yield self._chart("curves", title, metric, series, beneath)
        if by_prompt and has_doses and len(prompts := widest.by_prompt(self.labels)) > 1:
            kind = "curves" if len(prompts) <= MOST_PROMPT_CURVES else "heat"
            yield self._chart(kind, f"{metric} for each prompt of {widest.label}", metric, prompts)

    def samples(self, texts: dict[str, int]) -> dict[str, list[ShownSample]]:
        shown: dict[str, dict[tuple[Point, int], ShownSample]] = {}
        for need in dict.fromkeys(self.fresh):
            source, own = self.store.source(need.sweep), shown.setdefault(need.sweep.name, {})
            listed = [(p, index, each) for p in need.points for index, each in enumerate(source.samples(p, need.size))]
            is_blank = blank_test(need.sweep, need.metric)
            listed = [(point, index, sample) for point, index, sample in listed if not is_blank(sample)]
            meter = self.store.meter(need.sweep, [sample for _, _, sample in listed])
            measured = meter.values(need.metric), meter.spans(need.metric), reasons(meter, need.metric)
            fired = firings_of(meter, need.metric)
            for (point, index, sample), value, spans, reason, firings in zip(listed, *measured, fired, strict=True):
                if (point, index) not in own:
                    own[point, index] = ShownSample(
                        **point._asdict(), index=index, text=texts.setdefault(sample.text, len(texts))
                    )
                own[point, index].values[need.metric] = float(f"{value:.4g}")
                if spans:
                    own[point, index].spans[need.metric] = spans
                if firings:
                    own[point, index].firings[need.metric] = [each.rounded() for each in firings]
                if reason:
                    own[point, index].reasons[need.metric] = reason
        return {sweep: list(own.values()) for sweep, own in shown.items()}


def _reported_chart(check: Reported, view: View) -> Iterator[Chart]:
    """Figures that are keyed by coefficient make a curve."""
    if "coef" in check.path and all(map(NUMBER.fullmatch, check.values)):
        figures = zip(check.values, view.figures(check.summary, check.paths), strict=True)
        marks = sorted((Mark(x=float(key), y=value, text=f"{value:.3g}") for key, value in figures), key=lambda m: m.x)
        metric = check.path.rpartition("/")[2]
        series = [Series(label=check.summary.name, marks=marks)]
        yield Chart(
            kind="curves", title=f"{metric} (the authors' own figures)", metric=metric, is_rate=False, series=series
        )


def _joined(charts: Iterator[Chart]) -> list[Chart]:
    """Charts of one title become one, and a curve of one point is left out."""
    joined: dict[str, Chart] = {}
    for chart in charts:
        first = joined.setdefault(chart.title, chart)
        for series in chart.series:
            if (known := next((each for each in first.series if each.label == series.label), None)) is None:
                first.series.append(series)
            elif chart.kind == "curves":
                known.marks = sorted({mark.x: mark for mark in series.marks + known.marks}.values(), key=lambda m: m.x)
    return [chart for chart in joined.values() if chart.kind != "curves" or any(len(s.marks) > 1 for s in chart.series)]


def build_page_data(looks: Mapping[ClaimCheck, list[View]], ids: Mapping[ClaimCheck, str]) -> PageData:
    """For checks that have been judged, each with the id that its result has."""
    by_claim: dict[Claim, list[ClaimCheck]] = {}
    for bound in ids:
        by_claim.setdefault(bound.claim, []).append(bound)
    texts: dict[str, int] = {}
    claims = []
    for claim, checks in by_claim.items():
        section = ClaimSection(checks=[ids[bound] for bound in checks])
        if views := [looks[bound][-1] for bound in checks if bound in looks]:
            builder = _ClaimBuilder(claim, views)
            section.charts, section.prompts = _joined(builder.charts()), builder.labels
            section.samples = builder.samples(texts)
            origins = {need.sweep.name: builder.store.origin(claim, need.sweep) for need in builder.fresh}
            section.features = {name: list(origin.features) for name, origin in origins.items() if origin.features}
            section.read = [name for name, sweep in claim.sweeps.items() if not sweep.generates]
            section.baselines = [name for name, sweep in claim.sweeps.items() if not sweep.steered_at(0)]
        claims.append(section)
    return PageData(claims=claims, texts=list(texts))
