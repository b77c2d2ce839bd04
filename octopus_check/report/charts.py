"""Charts drawn with Matplotlib. Each point is named, so that the page can link it to its samples."""

import io
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from octopus_check.common.files import replacing
from octopus_check.report.text import one_line
from octopus_check.run.page_data import Chart, PageData
from octopus_check.stats.logic import format_value

# Okabe and Ito's colours. Series also differ in marker, so that colour is never the only cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
MARKERS = "osD^vP*Xph<>"
WIDTH = 5.4
STYLE: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "octopus-check",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def _short(label: str, width: int = 40) -> str:
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    return "\u200b" + (text if len(text := one_line(label)) <= width else text[: width - 1] + "…")


def _value_axis(axis: Any, chart: Chart) -> None:
    axis.set_label_text(_short(chart.metric))
    axis.grid(True)
    if chart.is_rate:
        axis.set_major_formatter(PercentFormatter(1))


def _curves(axes: Axes, chart: Chart, part: str, order: list[str]) -> None:
    for number, series in enumerate(chart.series):
        style = order.index(series.label) if series.label in order else number
        colour, marker = COLOURS[style % len(COLOURS)], MARKERS[style % len(MARKERS)]
        axes.plot(
            [m.x for m in series.marks],
            [m.y for m in series.marks],
            color=colour,
            linewidth=1.4,
            marker=marker,
            markersize=5,
            label=_short(series.label, 38),
        )
        bounded = [(m.x, m.low, m.high) for m in series.marks if m.low is not None and m.high is not None]
        if bounded:
            xs, lows, highs = zip(*bounded, strict=True)
            if len(bounded) > 1:
                axes.fill_between(xs, lows, highs, color=colour, alpha=0.14, linewidth=0)
            else:
                axes.vlines(xs, lows, highs, color=colour, alpha=0.6)
        for index, mark in enumerate(series.marks):
            axes.plot(mark.x, mark.y, "o", markersize=13, color=(1, 1, 1, 0.001), gid=f"mark-{part}-{number}-{index}")
    _value_axis(axes.yaxis, chart)
    if chart.is_rate:
        axes.set_ylim(-0.04, 1.04)


def _dose_response(chart: Chart) -> Figure:
    legend_rows = -(-len(chart.series) // 2)
    figure = Figure((WIDTH, (3.7 if chart.beneath else 2.7) + 0.18 * legend_rows), layout="constrained")
    panels = [chart, chart.beneath] if chart.beneath else [chart]
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=[2, 1][: len(panels)])[:, 0]
    for axes, panel, part in zip(all_axes, panels, ("main", "beneath"), strict=False):
        _curves(axes, panel, part, [series.label for series in chart.series])
    all_axes[-1].set_xlabel("coefficient")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _points(chart: Chart) -> Figure:
    """A row for each condition, with its interval."""
    figure = Figure((WIDTH, 0.8 + 0.36 * len(chart.series)), layout="constrained")
    panels, rows = [chart, chart.beneath] if chart.beneath else [chart], [series.label for series in chart.series]
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False, width_ratios=[3, 2][: len(panels)])[0]
    for axes, panel, part in zip(all_axes, panels, ("main", "beneath"), strict=False):
        for number, series in enumerate(panel.series):
            mark, row = series.marks[0], rows.index(series.label)
            if mark.low is not None and mark.high is not None:
                axes.hlines(row, mark.low, mark.high, color=COLOURS[0], alpha=0.5, linewidth=2)
            axes.plot(mark.y, row, "o", color=COLOURS[0], markersize=7, clip_on=False, gid=f"mark-{part}-{number}-0")
        _value_axis(axes.xaxis, panel)
        axes.locator_params("x", nbins=3)
        if panel.is_rate:
            axes.set_xlim(left=0)
    all_axes[0].set_yticks(
        range(len(rows)), [_short(f"{each.label} at {each.marks[0].x:g}", 30) for each in chart.series]
    )
    all_axes[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


def _directions(chart: Chart) -> Figure:
    figure = Figure((WIDTH, 0.9 + 0.7 * len(chart.series)), layout="constrained")
    axes = figure.subplots()
    for number, series in enumerate(chart.series):
        alone = len(series.marks) == 1
        for index, mark in enumerate(series.marks):
            height = number + (0 if alone else 0.7 * (index / (len(series.marks) - 1) - 0.5))
            style: dict[str, Any] = (
                {"marker": "D", "markersize": 8} if alone else {"marker": "o", "markersize": 4, "alpha": 0.7}
            )
            axes.plot(mark.y, height, color=COLOURS[alone], gid=f"mark-main-{number}-{index}", **style)
        if alone:
            axes.axvline(series.marks[0].y, color=COLOURS[1], linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(chart.series)), [textwrap.fill(_short(series.label), 18) for series in chart.series])
    axes.set_ylim(len(chart.series) - 0.5, -0.5)
    _value_axis(axes.xaxis, chart)
    return figure


def _heat(chart: Chart) -> Figure:
    figure = Figure((WIDTH, 0.7 + 0.32 * len(chart.series)), layout="constrained")
    axes = figure.subplots()
    doses = sorted({mark.x for series in chart.series for mark in series.marks})
    values = [mark.y for series in chart.series for mark in series.marks]
    low, high = (0.0, 1.0) if chart.is_rate else (min(values), max(values))
    for number, series in enumerate(chart.series):
        for index, mark in enumerate(series.marks):
            share, column = (mark.y - low) / (high - low or 1), doses.index(mark.x)
            shade = mpl.colormaps["Blues"](0.06 + 0.9 * share)
            axes.add_patch(
                Rectangle(
                    (column - 0.5, number - 0.5),
                    1,
                    1,
                    facecolor=shade,
                    edgecolor="white",
                    gid=f"mark-main-{number}-{index}",
                )
            )
            text = f"{mark.y:.0%}" if chart.is_rate and mark.y >= 0.1 else format_value(mark.y, chart.is_rate)
            axes.text(
                column, number, text, ha="center", va="center", fontsize=8, color="white" if share > 0.6 else "black"
            )
    axes.set(xlim=(-0.5, len(doses) - 0.5), ylim=(len(chart.series) - 0.5, -0.5), xlabel="coefficient")
    axes.set_xticks(range(len(doses)), [f"{dose:g}" for dose in doses])
    axes.set_yticks(range(len(chart.series)), [_short(series.label, 30) for series in chart.series])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG, the viewer's own fonts draw the text
        yield


def render(chart: Chart, kind: str = "svg", titled: bool = False) -> bytes:
    with _styled():
        figure = {"curves": _dose_response, "points": _points, "directions": _directions, "heat": _heat}[chart.kind](
            chart
        )
        if titled:
            figure.suptitle(_short(chart.title, 70), fontsize=10)
        unsigned = (
            {"Creator": None, "Date": None, "Format": None, "Type": None} if kind == "svg" else {"CreationDate": None}
        )
        figure.savefig(output := io.BytesIO(), format=kind, metadata=unsigned)
    return output.getvalue()


def write_charts(page_data: PageData, folder: Path, kind: str) -> Iterator[Path]:
    taken: Counter[str] = Counter()
    for claim in page_data.claims:
        for chart in claim.charts:
            name = re.sub(r"\W+", "_", f"{Path(claim.checks[0].partition('::')[0]).stem} {chart.title}")[:120].strip(
                "_"
            )
            taken[name] += 1
            path = folder / f"{name}{f'_{taken[name]}' * (taken[name] > 1)}.{kind}"
            with replacing(path) as scratch:
                scratch.write_bytes(render(chart, kind, titled=True))
            yield path
