"""Lays a chart out as a scene. Each point knows its samples, so that the page can lead to them."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from octopus_check.report.page.data import Chart, Mark, Series
from octopus_check.report.page.gathering.claim_cells import number_text
from octopus_check.report.page.scales import CHARACTER, AxisScale, digits_for, round_ticks, uncrowded, value_ticks
from octopus_check.report.page.scene import OUTLINES, SERIES, WIDTH, Label, Line, Marker, Scene, Target, Tile
from octopus_check.report.text import one_line
from octopus_check.stats.statements import format_value

LINE, CHARACTERS = 15, int(WIDTH / CHARACTER)  # the height of a line of text, and how much it takes
RIGHT = WIDTH - 22
GOLDEN = 0.618034
THRESHOLD_DASHES = (4, 3)
DASHES = ((), (7, 3), (2, 2), (7, 3, 2, 3), (11, 3), (2, 5))
MOST_DODGE, DODGE = 32, 7  # series stand a little apart at each coefficient, so that equal values do not hide


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def told_apart(texts: Iterable[str], width: int) -> dict[str, str]:
    """Texts with the same opening keep the part where they first differ. Any that are still alike get a number."""
    lines = {text: one_line(text) for text in texts}
    ordered = sorted(set(lines.values()))
    shared = dict.fromkeys(ordered, 0)
    for one, other in pairwise(ordered):
        length = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
        shared[one], shared[other] = max(shared[one], length), length
    labels = {text: _from_difference(line, shared[line], width) for text, line in lines.items()}
    counts = Counter(labels.values())
    alike = [text for text, label in labels.items() if counts[label] > 1]
    for number, text in enumerate(alike, 1):
        labels[text] = cut(labels[text], width - len(f" ({number})")) + f" ({number})"
    return labels


def _from_difference(line: str, shared: int, width: int) -> str:
    head = width // 3
    if len(line) <= width or shared < width - head:
        return cut(line, width)
    word = max(line.rfind(" ", 0, shared + 1) + 1, shared - head)
    start = min(word, len(line) - (width - head - 1))
    return cut(f"{line[:head]}…{line[start:]}", width)


def _colour(number: int) -> str:
    return f"s{number % len(SERIES)}"


def _outline(number: int) -> str:
    return list(OUTLINES)[(number + number // len(SERIES)) % len(OUTLINES)]


def _number(chart: Chart, value: float) -> str:
    return format_value(value, True, chart.is_gap) if chart.is_rate else number_text(value, False)


def _place(series: Series, mark: Mark) -> str:
    return f"{series.label} {mark.name}".strip()


def _target(chart: Chart, series: Series, mark: Mark) -> Target:
    text = f"{_place(series, mark)}: {mark.cells.metric if mark.cells else chart.metric} {mark.text}"
    if mark.low is not None and mark.high is not None:
        text += f" [{_number(chart, mark.low)}, {_number(chart, mark.high)}]"
    return Target(
        text + ("" if mark.printed is None else f", {chart.figure_name} {_number(chart, mark.printed)}"), mark.cells
    )


def _panels(chart: Chart) -> list[Chart]:
    has_beneath = chart.beneath and any(series.marks for series in chart.beneath.series)
    return [chart, chart.beneath] if chart.beneath and has_beneath else [chart]


def write(scene: Scene, text: str, colour: str = "ink", bold: bool = False, most_lines: int | None = None) -> None:
    for line in textwrap.wrap(one_line(text), CHARACTERS - 7 * bold, max_lines=most_lines, placeholder="…"):
        scene.height += LINE
        scene.add(Label(0, scene.height - 3, line, colour, bold=bold))


def _key(scene: Scene, text: str, *signs: Callable[[float], Line | Marker]) -> None:
    """A line of the legend."""
    scene.height += LINE + 1
    scene.add(*(sign(scene.height - 7) for sign in signs), Label(30, scene.height - 3, cut(text, CHARACTERS - 5)))


def _legend(scene: Scene, chart: Chart, with_series: bool = False) -> None:
    labels = told_apart((series.label for series in chart.series), CHARACTERS - 5)
    for number, series in enumerate(chart.series if with_series else ()):
        _series_key(scene, labels[series.label], number, has_markers=chart.kind == "curves")
    if any(mark.printed is not None for series in chart.series for mark in series.marks):
        _key(scene, f"the {chart.figure_name} figure", lambda y: _printed(12, y))
    for panel in _panels(chart):
        for threshold in panel.thresholds:
            text = threshold.label if panel is chart else f"{cut(panel.metric, 30)}: {threshold.label}"
            _key(scene, text, lambda y: Line([(0, y), (24, y)], "ink", dashes=THRESHOLD_DASHES))
    scene.height += 4


def _series_key(scene: Scene, label: str, number: int, has_markers: bool) -> None:
    dashes = () if has_markers else DASHES[number % len(DASHES)]
    marker = [lambda y: Marker(12, y, _colour(number), _outline(number))] * has_markers
    _key(scene, label, lambda y: Line([(0, y), (24, y)], _colour(number), 1.5, dashes), *marker)


def _printed(x: float, y: float) -> Marker:
    return Marker(x, y, "ink", radius=7.5, hollow=True)


def _axis_below(scene: Scene, ticks: dict[float, str], scale: AxisScale, title: str) -> None:
    """It leaves the scene's height alone, since panels may stand side by side."""
    for value, text in uncrowded(ticks, scale).items():
        scene.add(Label(scale(value), scene.height + LINE, text, "soft", "middle"))
    room = int((scale.end - scale.start + 30) / CHARACTER)
    scene.add(
        Label((scale.start + scale.end) / 2, scene.height + 2 * LINE, cut(one_line(title), room), anchor="middle")
    )


# Values up the side


def _frame(scene: Scene, panel: Chart, left: float, height: float) -> AxisScale:
    write(scene, panel.metric, most_lines=2)
    ticks = value_ticks(panel, 4 if height > 100 else 2)
    scale = AxisScale(min(ticks), max(ticks), scene.height + 12 + height, scene.height + 12)
    for value, text in ticks.items():
        y = scale(value)
        scene.add(Line([(left, y), (WIDTH, y)], "grid"), Label(left - 5, y + 4, text, "soft", "end"))
    for y in (scale(each.value) for each in panel.thresholds):
        scene.add(Line([(left, y), (WIDTH, y)], "ink", dashes=THRESHOLD_DASHES))
    scene.height = scale.start + 12
    return scale


def _left_margin(panels: Iterable[Chart]) -> float:
    return 10 + CHARACTER * max(5, *(len(text) for panel in panels for text in value_ticks(panel, 4).values()))


def _curves(scene: Scene, chart: Chart) -> None:
    panels, count = _panels(chart), len(chart.series)
    doses, left = sorted({mark.x for series in chart.series for mark in series.marks}), _left_margin(panels)
    across = AxisScale(doses[0], doses[-1], left + 22, RIGHT)
    step = min(DODGE, MOST_DODGE / count)
    for panel, height in zip(panels, (140, 56), strict=False):
        up = _frame(scene, panel, left, height)
        for number, series in enumerate(panel.series):
            shift = step * (number - (count - 1) / 2)
            shifted = AxisScale(across.low, across.high, across.start + shift, across.end + shift)
            _join(scene, series, [mark.x for mark in chart.series[number].marks], number, shifted, up)
            _stand(scene, panel, series, number, shifted, up)
    scene.height -= 10
    _axis_below(scene, {dose: f"{dose:g}" for dose in doses}, across, chart.across)
    scene.height += 2 * LINE + 4
    _legend(scene, chart, with_series=True)


def _join(scene: Scene, series: Series, doses: Sequence[float], number: int, across: AxisScale, up: AxisScale) -> None:
    """The line is broken where a coefficient was not measured."""
    values = {mark.x: mark.y for mark in series.marks}
    for is_known, run in itertools.groupby(doses, values.__contains__):
        if is_known:
            scene.add(Line([(across(x), up(values[x])) for x in run], _colour(number), 1.5))


def _stand(scene: Scene, panel: Chart, series: Series, number: int, across: AxisScale, up: AxisScale) -> None:
    for mark in series.marks:
        x = across(mark.x)
        if mark.low is not None and mark.high is not None:
            scene.add(Line([(x, up(mark.low)), (x, up(mark.high))], _colour(number), 2))
        if mark.printed is not None:
            scene.add(_printed(x, up(mark.printed)))
        scene.add(Marker(x, up(mark.y), _colour(number), _outline(number), target=_target(panel, series, mark)))


def _lines(scene: Scene, chart: Chart) -> None:
    ticks, left = round_ticks((mark.x for each in chart.series for mark in each.marks), 5), _left_margin([chart])
    across, up = AxisScale(ticks[0], ticks[-1], left + 4, RIGHT), _frame(scene, chart, left, 150)
    for number, series in enumerate(chart.series):
        points = [(across(mark.x), up(mark.y)) for mark in series.marks]
        scene.add(Line(points, _colour(number), 1.8, DASHES[number % len(DASHES)]))
    scene.height -= 10
    _axis_below(scene, {tick: f"{tick:.10g}" for tick in ticks}, across, chart.across)
    scene.height += 2 * LINE + 4
    _legend(scene, chart, with_series=True)


# Values across, with a row for each series


def _track(scene: Scene, panel: Chart, ticks: Iterable[float], scale: AxisScale, height: float) -> None:
    top, bottom = scene.height + 1, scene.height + height
    scene.add(*(Line([(scale(tick), top), (scale(tick), bottom)], "grid") for tick in ticks))
    scene.add(Line([(scale.start, (top + bottom) / 2), (scale.end, (top + bottom) / 2)], "grid"))
    for x in (scale(each.value) for each in panel.thresholds):
        scene.add(Line([(x, top), (x, bottom)], "ink", 1.3, THRESHOLD_DASHES))


def _points(scene: Scene, chart: Chart) -> None:
    panels = _panels(chart)
    spans = [(22, RIGHT)] if len(panels) == 1 else [(22, 262), (316, RIGHT)]
    ticks = [value_ticks(panel, most) for panel, most in zip(panels, (4, 2), strict=False)]
    scales = [AxisScale(min(own), max(own), *span) for own, span in zip(ticks, spans, strict=True)]
    labels = told_apart((series.label for series in chart.series), 2 * CHARACTERS)
    for row, series in enumerate(chart.series):
        write(scene, f"{labels[series.label]} {series.marks[0].name}".strip() + f": {series.marks[0].text}")
        for panel, own, scale in zip(panels, ticks, scales, strict=True):
            _track(scene, panel, own, scale, 20)
            if panel.series[row].marks:
                _lie(scene, panel, panel.series[row], scale, "s0" if panel is chart else "s1")
        scene.height += 24
    scene.height -= 4
    for panel, own, scale in zip(panels, ticks, scales, strict=True):
        _axis_below(scene, own, scale, panel.metric)
    scene.height += 2 * LINE + 2
    _legend(scene, chart)


def _lie(scene: Scene, panel: Chart, series: Series, scale: AxisScale, colour: str) -> None:
    mark, y = series.marks[0], scene.height + 10.5
    if mark.low is not None and mark.high is not None:
        scene.add(Line([(scale(mark.low), y), (scale(mark.high), y)], colour, 2.5))
    if mark.printed is not None:
        scene.add(_printed(scale(mark.printed), y))
    scene.add(Marker(scale(mark.y), y, colour, radius=4.5, target=_target(panel, series, mark)))


def _directions(scene: Scene, chart: Chart) -> None:
    ticks = value_ticks(chart, 5)
    scale = AxisScale(min(ticks), max(ticks), 22, RIGHT)
    labels = told_apart((series.label for series in chart.series), 2 * CHARACTERS)
    for series in chart.series:
        count = len(series.marks)
        write(scene, labels[series.label] + (f": {series.marks[0].text}" if count == 1 else f" ({count:,})"))
        height = min(14 + 6 * count, 134)
        _track(scene, chart, ticks, scale, height)
        down = AxisScale(0, count - 1, scene.height + 7, scene.height + height - 6)
        places = sorted(range(count), key=lambda index: index * GOLDEN % 1)  # so that equal neighbours stand apart
        style = ("s1", "diamond", 4.5) if count == 1 else ("s0", "circle", 3.0 if count <= 50 else 2.0)
        for place, mark in zip(places, series.marks, strict=True):
            scene.add(Marker(scale(mark.y), down(place), *style, target=_target(chart, series, mark)))
        scene.height += height + 4
    scene.height -= 4
    _axis_below(scene, ticks, scale, chart.metric)
    scene.height += 2 * LINE + 2
    _legend(scene, chart)


def _heat(scene: Scene, chart: Chart) -> None:
    labels = told_apart((series.label for series in chart.series), CHARACTERS)
    longest = max(map(len, labels.values()))
    left = longest * CHARACTER + 12 if longest <= 22 else 0  # longer labels stand above their rows
    marks = [mark for series in chart.series for mark in series.marks]
    doses, values = sorted({mark.x for mark in marks}), [mark.y for mark in marks]
    width, digits = (WIDTH - left) / len(doses), digits_for(values)
    shade = AxisScale(0, 1, 0.06, 0.6) if chart.is_rate else AxisScale(min(values), max(values), 0.06, 0.6)
    columns = AxisScale(0, len(doses) - 1, left + width / 2, WIDTH - width / 2)
    scene.add(Label((left + WIDTH) / 2, scene.height + LINE - 3, chart.across, anchor="middle"))
    for column, text in uncrowded({column: f"{dose:g}" for column, dose in enumerate(doses)}, columns).items():
        scene.add(Label(columns(column), scene.height + 2 * LINE - 3, text, "soft", "middle"))
    scene.height += 2 * LINE + 2
    for series in chart.series:
        scene.add(Label(0, scene.height + 13, labels[series.label]))
        scene.height += 0 if left else LINE + 2
        for mark in series.marks:
            x = left + width * doses.index(mark.x)
            scene.add(Tile(x, scene.height, width - 2, 18, shade(mark.y), _target(chart, series, mark)))
            text = format_value(round(mark.y, 2 + (mark.y < 0.1)), True) if chart.is_rate else f"{mark.y:.{digits}g}"
            if len(text) * CHARACTER < width:
                scene.add(Label(x + width / 2 - 1, scene.height + 13, text, anchor="middle"))
        scene.height += 20
    scene.height += 4


LAYOUTS = {"curves": _curves, "lines": _lines, "points": _points, "directions": _directions, "heat": _heat}


def draw(chart: Chart, caption: Sequence[str] = ()) -> Scene:
    """The first line of a caption is its title."""
    scene = Scene()
    for number, text in enumerate(caption):
        write(scene, text, "soft" if number else "ink", bold=not number)
    scene.height += 6 * bool(caption)
    LAYOUTS[chart.kind](scene, chart)
    return scene
