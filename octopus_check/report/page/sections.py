"""Each claim's finding, verdicts and charts, brought together in the order in which a page shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from octopus_check.report.page.data import Chart, ChartLine, ClaimSection, Mark, PageData, Series
from octopus_check.run.findings import Finding
from octopus_check.run.json_report import Report
from octopus_check.run.outlines import StudyOutline
from octopus_check.run.results import Result
from octopus_check.stats.effects import Effect, value_on
from octopus_check.stats.statements import format_value

MOST_CHARTS, MOST_ROWS = 4, 8
AXES = {"rate": "rate", "points": "difference, in percentage points", "number": "value"}


def effect_charts(result: Result) -> Iterator[Chart]:
    """Effects with the same scale and thresholds share a chart."""
    groups: dict[object, dict[str | None, Effect]] = {}
    for effect in result.effects:
        if effect.estimate is not None:
            groups.setdefault((effect.scale, effect.above, effect.below), {}).setdefault(effect.label, effect)
    for effects in list(groups.values())[:MOST_CHARTS]:
        yield _chart(list(effects.values()), result)


def _chart(effects: Sequence[Effect], result: Result) -> Chart:
    first, shown = effects[0], effects[:MOST_ROWS]
    ends = [(side, end) for side, end in (("above", first.above), ("below", first.below)) if end is not None]
    wanted = " and ".join(f"{side} {value_on(first.scale, end)}" for side, end in ends)
    purpose = "What refutes it" if result.verdict == "refuted" else "The test"
    return Chart(
        kind="points",
        title=f"{purpose}: is {'each' if effects[1:] else 'it'} {wanted}?"
        + f" The first {MOST_ROWS} of {len(effects)}" * (len(effects) > MOST_ROWS),
        metric=AXES[first.scale or "number"],
        is_rate=first.scale != "number",
        is_gap=first.scale == "points",
        series=list(map(_row, shown)),
        thresholds=[ChartLine(value=end, label=f"threshold: {value_on(first.scale, end)}") for _, end in ends],
        note=_note(shown, result),
        checks=[result.id],
    )


def _row(effect: Effect) -> Series:
    text = value_on(effect.scale, effect.estimate)
    if effect.alpha is not None and None in (effect.low, effect.high):
        text += ", with no finite interval"
    return Series(
        label=(effect.label or "").removesuffix(","),
        marks=[Mark(x=0, y=effect.estimate, low=effect.low, high=effect.high, text=text)],
    )


def _note(effects: Sequence[Effect], result: Result) -> str:
    levels = sorted(1 - each.alpha for each in effects if each.alpha is not None)
    if not levels:
        return "Each feature was judged on its own."
    rule = (
        "The text is broken, so this decides nothing."
        if result.broken_arms
        else "It is shown if the bar clears the dashed line."
    )
    span = " to ".join(dict.fromkeys(format_value(level, True) for level in (levels[0], levels[-1])))
    return f"Each end of a bar is a one-sided {span} limit, by {result.unit}. {rule}"


@dataclass
class CheckBlock:
    result: Result
    charts: list[Chart]
    is_open: bool


@dataclass
class Part:
    """A claim, or one of its variants."""

    section: ClaimSection
    checks: list[CheckBlock]
    overviews: list[Chart]

    @property
    def origins(self) -> dict[str, object]:
        return {name: origin for check in self.checks for name, origin in check.result.origins.items()}


@dataclass
class ClaimBlock:
    title: str
    file: str
    finding: Finding | None = None
    study: StudyOutline | None = None
    parts: list[Part] = field(default_factory=list)

    def caption(self, chart: Chart) -> list[str]:
        """All that a figure needs to be understood away from the page."""
        results = [check.result for part in self.parts for check in part.checks if check.result.id in chart.checks]
        verdicts = [f"{result.name} ({result.verdict})" for result in results]
        source = self.finding and self.finding.source
        lines = [chart.title, chart.note, f"Claim: {self.title}", verdicts and f"Check: {'; '.join(verdicts)}", source]
        return [line for line in lines if isinstance(line, str) and line]


def blocks(report: Report, page_data: PageData) -> list[ClaimBlock]:
    results = {result.id: result for result in report.checks}
    sections = {check: section for section in page_data.claims for check in section.checks}
    findings = [finding for _, own in report.findings_by_study for finding in own]
    findings += [finding for finding in report.findings if finding not in findings]
    found = [_block(finding, [results[check] for check in finding.checks], sections) for finding in findings]
    studies = {study.folder: study for study in report.studies}
    for block, finding in zip(found, findings, strict=True):
        block.study = studies.get(finding.study)
    # What an exploration drew is worth showing even where it found nothing.
    for section in page_data.claims:
        if section.title and not results.keys() & set(section.checks):
            file = section.checks[0].partition("::")[0] if section.checks else section.title
            found.append(ClaimBlock(section.title, Path(file).as_posix(), parts=[_part(section, [], set())]))
    return found


def _block(finding: Finding, results: Sequence[Result], sections: dict[str, ClaimSection]) -> ClaimBlock:
    no_section = ClaimSection(checks=[])
    groups: dict[int, tuple[ClaimSection, list[Result]]] = {}
    for result in results:
        section = sections.get(result.id, no_section)
        groups.setdefault(id(section), (section, []))[1].append(result)
    parts = [_part(section, own, _telling(finding, results)) for section, own in groups.values()]
    return ClaimBlock(finding.claim, Path(finding.file).as_posix(), finding, parts=parts)


def _telling(finding: Finding, results: Sequence[Result]) -> set[str]:
    """The checks that come first, and open: the first that gives the claim its outcome, and each unexpected verdict."""
    deciding = [*(each.check for each in finding.reasons), *(each.check for each in finding.misprints), *finding.checks]
    return {*deciding[:1], *(result.id for result in results if not result.passed)}


def _part(section: ClaimSection, results: Sequence[Result], telling: set[str]) -> Part:
    checks = []
    for result in sorted(results, key=lambda result: result.id not in telling):
        own = [chart for chart in section.charts if result.id in chart.checks]
        checks.append(CheckBlock(result, _deciding_first(own, result), result.id in telling))
    drawn = [_points(chart) for check in checks for chart in check.charts]
    overviews = [chart for chart in section.charts if not chart.checks]
    return Part(section, checks, [chart for chart in overviews if not any(_points(chart) <= each for each in drawn)])


def _deciding_first(own: Sequence[Chart], result: Result) -> list[Chart]:
    """Two arms' bars side by side can overlap where their difference is clear, so that comes before them."""
    effects = list(effect_charts(result))
    is_two_bars = own and own[0].kind == "points" and own[0].series[1:]
    return [*effects, *own] if is_two_bars else [*own, *effects]


def _points(chart: Chart) -> set[tuple[str, str, str, float]]:
    """An overview that adds none to a check's own chart is left out."""
    kind = "curves" if chart.kind == "points" else chart.kind
    return {(kind, chart.metric, series.label, mark.x) for series in chart.series for mark in series.marks}
