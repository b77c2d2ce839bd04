"""What the HTML report draws and lists for each claim: charts as plain numbers, and the samples behind them."""

from typing import Literal

from pydantic import BaseModel

from octopus_check.metrics.base import Span


class Mark(BaseModel):
    """A point of a chart, with the cells that it stands for."""

    x: float
    y: float
    low: float | None = None
    high: float | None = None
    text: str = ""
    sweep: str | None = None
    coefficient: float = 0
    prompts: list[str] = []
    direction: int | None = None


class Series(BaseModel):
    label: str
    marks: list[Mark]


class Chart(BaseModel):
    kind: Literal["curves", "points", "directions", "heat"]
    title: str
    metric: str
    is_rate: bool
    series: list[Series]
    beneath: "Chart | None" = None


class ShownSample(BaseModel):
    coefficient: float
    direction: int
    prompt: str
    index: int
    text: int  # into `PageData.texts`, since many claims show the same samples
    values: dict[str, float] = {}
    spans: dict[str, list[Span]] = {}
    firings: dict[str, list[tuple[int, int, float]]] = {}  # each span on which a feature is active, with its value
    reasons: dict[str, str] = {}  # why a detector flags it, by metric


class ClaimSection(BaseModel):
    title: str | None = None  # set where it is to be shown even with no verdict
    checks: list[str]
    charts: list[Chart] = []
    prompts: dict[str, str] = {}
    samples: dict[str, list[ShownSample]] = {}  # by sweep
    features: dict[str, list[int]] = {}  # of each sweep that takes them one at a time, by direction
    read: list[str] = []  # the sweeps whose samples are texts that were read, and not completions
    baselines: list[str] = []  # the sweeps that are unsteered at coefficient 0


class Piece(BaseModel):
    """Part of a text. With a value, it is a token on which a feature is active."""

    text: str
    value: float = 0
    strength: float = 0  # from 0 to 1


class Table(BaseModel):
    title: str
    rows: list[list[str]]  # the first is the header
    note: str = ""
    marked: list[list[Piece]] = []  # what a page shows in place of the last cell of each row after the header
    links: list[str] = []  # the cells that are web addresses


class PageData(BaseModel):
    title: str = "Claims"
    headline: str = ""  # in place of the count of verdicts
    tables: list[Table] = []
    claims: list[ClaimSection] = []
    texts: list[str] = []
