"""A drawing as a list of shapes, and that list as SVG. Matplotlib takes 0.1 s for a chart, and a page has hundreds."""

import json
import re
from dataclasses import dataclass, field
from html import escape
from typing import Literal, NamedTuple

from octopus_check.core.display import printable
from octopus_check.report.page.data import MarkCells

WIDTH, FONT_SIZE = 440, 12
# The series have Okabe and Ito's colours. They also differ in marker or dashes, so colour is never the only cue.
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b07a00", "#3a9bd0")
COLOURS = {"ink": "#1b1f24", "soft": "#555e68", "grid": "#d9dde2"} | {f"s{i}": each for i, each in enumerate(SERIES)}
# Outlines around the origin, at a radius of about 1. An empty one is a circle.
OUTLINES: dict[str, tuple[tuple[float, float], ...]] = {
    "circle": (),
    "square": ((-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)),
    "diamond": ((0, -1.3), (1.3, 0), (0, 1.3), (-1.3, 0)),
    "up": ((0, -1.2), (1.2, 1), (-1.2, 1)),
    "down": ((0, 1.2), (1.2, -1), (-1.2, -1)),
    "right": ((1.2, 0), (-1, 1.2), (-1, -1.2)),
}
STYLE = (
    f".chart{{font:{FONT_SIZE}px system-ui,sans-serif;fill:currentColor}}"
    ".chart .line{fill:none;stroke:currentColor}"
    + "".join(f".chart .{name}{{color:{colour}}}" for name, colour in COLOURS.items())
)
NOT_IN_XML = re.compile("[\ufffe\uffff]")
Position = tuple[float, float]


class Target(NamedTuple):
    """What a reader gets from pointing at a shape."""

    text: str
    cells: MarkCells | None


class Line(NamedTuple):
    points: list[Position]
    colour: str
    width: float = 1
    dashes: tuple[int, ...] = ()


class Marker(NamedTuple):
    x: float
    y: float
    colour: str
    outline: str = "circle"
    radius: float = 4
    hollow: bool = False
    target: Target | None = None

    @property
    def corners(self) -> list[Position]:
        return [(self.x + dx * self.radius, self.y + dy * self.radius) for dx, dy in OUTLINES[self.outline]]


class Tile(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    opacity: float
    target: Target


class Label(NamedTuple):
    x: float
    y: float  # of its baseline
    text: str
    colour: str = "ink"
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False


SceneShape = Line | Marker | Tile | Label


@dataclass
class Scene:
    shapes: list[SceneShape] = field(default_factory=list)
    height: float = 0  # it is filled from the top down

    def add(self, *shapes: SceneShape) -> None:
        self.shapes += shapes


def _text(text: str) -> str:
    return escape(NOT_IN_XML.sub("\ufffd", printable(text)))


def _points(points: list[Position]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _targeted(element: str, target: Target | None) -> str:
    if target is None:
        return element
    cells = f' data-cells="{_text(json.dumps(target.cells.model_dump(exclude_none=True)))}"' if target.cells else ""
    return f'<g class="mark"{cells}><title>{_text(target.text)}</title>{element}</g>'


def _marker(marker: Marker) -> str:
    kind = f'class="{marker.colour}{" line" * marker.hollow}"'
    if marker.corners:
        return f'<polygon {kind} points="{_points(marker.corners)}"/>'
    return f'<circle {kind} cx="{marker.x:.1f}" cy="{marker.y:.1f}" r="{marker.radius:g}"/>'


def _element(shape: SceneShape) -> str:
    match shape:
        case Line(points, colour, width, dashes):
            dashed = f' stroke-dasharray="{" ".join(map(str, dashes))}"' if dashes else ""
            return f'<polyline class="line {colour}" stroke-width="{width:g}"{dashed} points="{_points(points)}"/>'
        case Marker():
            return _targeted(_marker(shape), shape.target)
        case Tile(x, y, width, height, opacity, target):
            place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:g}"'
            return _targeted(f'<rect class="s0" {place} fill-opacity="{opacity:.2f}"/>', target)
        case Label(x, y, text, colour, anchor, bold):
            style = f' text-anchor="{anchor}"' * (anchor != "start") + ' font-weight="bold"' * bold
            return f'<text class="{colour}" x="{x:.0f}" y="{y:.0f}"{style}>{_text(text)}</text>'


def svg(scene: Scene, standalone: bool = False) -> str:
    """Within a page, the page's own style sheet colours it."""
    size = f'viewBox="0 0 {WIDTH} {scene.height:.0f}"'
    prolog = '<?xml version="1.0" encoding="UTF-8"?>\n' * standalone
    style = f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>' * standalone
    shapes = "".join(map(_element, scene.shapes))
    return f'{prolog}<svg xmlns="http://www.w3.org/2000/svg" class="chart" {size}>{style}{shapes}</svg>'
