"""The report's charts as SVG or PDF files, each with its caption."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octopus_check.core.files import replacing
from octopus_check.report.page.charts import draw
from octopus_check.report.page.data import PageData
from octopus_check.report.page.scene import COLOURS, FONT_SIZE, WIDTH, Label, Line, Marker, Scene, SceneShape, Tile, svg
from octopus_check.report.page.sections import ClaimBlock, blocks
from octopus_check.run.json_report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS_AN_INCH, LONGEST_NAME = 72, 120
ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


def _paint(axes: "Axes", shape: SceneShape) -> None:
    from matplotlib.patches import Circle, Polygon, Rectangle

    match shape:
        case Line(points, colour, width, dashes):
            style: Any = (0, [each / width for each in dashes]) if dashes else "-"
            axes.add_patch(Polygon(points, closed=False, fill=False, color=COLOURS[colour], lw=width, ls=style))
        case Marker(x, y, colour, _, radius, hollow):
            look: Any = {"color": COLOURS[colour], "fill": not hollow, "linewidth": float(hollow)}
            axes.add_patch(Polygon(shape.corners, **look) if shape.corners else Circle((x, y), radius, **look))
        case Tile(x, y, width, height, opacity):
            axes.add_patch(Rectangle((x, y), width, height, color=COLOURS["s0"], alpha=opacity, linewidth=0))
        case Label(x, y, text, colour, anchor, bold):
            font: Any = {"size": FONT_SIZE, "weight": "bold" if bold else "normal", "ha": ALIGNMENTS[anchor]}
            axes.text(x, y, text, color=COLOURS[colour], parse_math=False, **font)


def pdf(scene: Scene) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure((WIDTH / POINTS_AN_INCH, scene.height / POINTS_AN_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(scene.height, 0))
    axes.set_axis_off()
    for shape in scene.shapes:
        _paint(axes, shape)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # only SVG has the viewer's own fonts
        figure.savefig(output := io.BytesIO(), format="pdf", bbox_inches="tight", metadata={"CreationDate": None})
    return output.getvalue()


def _scenes(block: ClaimBlock) -> Iterator[tuple[str, Scene]]:
    for part in block.parts:
        charts = {id(chart): chart for check in part.checks for chart in check.charts}
        for chart in (*charts.values(), *part.overviews):
            yield f"{Path(block.file).stem}{part.section.variant} {chart.title}", draw(chart, block.caption(chart))


def write_charts(report: Report, page_data: PageData, folder: Path, kind: str) -> Iterator[Path]:
    taken: Counter[str] = Counter()
    for title, scene in (each for block in blocks(report, page_data) for each in _scenes(block)):
        name = re.sub(r"\W+", "_", title)[:LONGEST_NAME].strip("_")
        taken[name] += 1
        path = folder / f"{name}{f'_{taken[name]}' * (taken[name] > 1)}.{kind}"
        with replacing(path) as scratch:
            scratch.write_bytes(pdf(scene) if kind == "pdf" else svg(scene, standalone=True).encode())
        yield path
