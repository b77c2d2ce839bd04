"""What the HTML report draws and lists for each claim: charts as plain numbers, and the samples behind them."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.table import Table


class MarkCells(BaseModel):
    """The samples that a point of a chart stands for."""

    sweep: str
    coefficient: float
    metric: str
    group: str | None = None  # of prompts, in `ClaimSection.groups`
    prompt: str | None = None
    direction: int | None = None
    size: int | None = None  # how many samples of each cell it counts, if not all
    against: "MarkCells | None" = None  # the arm that its check compares it with


class Mark(BaseModel):
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    text: str = ""  # its value, as reports write it
    name: str = ""  # its place in its series, such as `at 0.4` or `feature 7`
    printed: float | None = None  # the figure that it should reproduce
    cells: MarkCells | None = None


class Series(BaseModel):
    label: str
    marks: list[Mark]


class ChartLine(BaseModel):
    value: float
    label: str


ChartKind = Literal["curves", "points", "directions", "heat", "lines"]


class Chart(BaseModel):
    kind: ChartKind
    title: str
    metric: str
    is_rate: bool
    series: list[Series]
    is_gap: bool = False
    across: str = "coefficient"  # what `x` is
    thresholds: list[ChartLine] = []
    figure_name: str = "printed"  # what kind of figure its marks' `printed` is
    note: str = ""  # says what the bars are
    beneath: "Chart | None" = None  # another metric, with a series for each of these
    checks: list[str] = []  # those whose verdicts rest on it. With none, it is a view of the whole claim


class ShownSample(BaseModel):
    coefficient: float
    direction: int
    prompt: str
    index: int
    text: int | None  # into `PageData.texts`, since many claims show the same samples
    thinking: int | None = None
    answer: int = 0  # how many characters at the end of a text that is read are its answer
    values: dict[str, float] = Field(default_factory=dict)
    spans: dict[str, list[Span]] = Field(default_factory=dict)
    # Each span on which a feature is active, with its value.
    firings: dict[str, list[tuple[int, int, float]]] = Field(default_factory=dict)
    reasons: dict[str, str] = Field(default_factory=dict)  # the rule that fired and its value, by metric
    columns: dict[str, Any] = Field(default_factory=dict)  # what else a recording of it needs


class Unlisted(NamedTuple):
    """What the cap cut of a cell's first `size` samples, or for None of all that were measured."""

    coefficient: float
    direction: int
    prompt: str
    size: int | None
    hits: int
    samples: int


class ShownMetric(BaseModel):
    is_rate: bool
    is_detector: bool
    column: str  # in a saved recording
    unlisted: list[Unlisted] = []


class ShownSweep(BaseModel):
    generates: bool
    has_doses: bool
    coefficients: list[float]
    unsteered: list[float]  # those of its coefficients
    sizes: list[int] = []  # the numbers of samples a cell that some check stopped at
    directions: list[str]  # their names, if it takes several one at a time
    settings: dict[str, str]  # of the model, the prompt format and sampling
    tokens: dict[str, int] = {}  # what the model was given for each prompt, into `PageData.texts`
    baseline: str | None = None  # a sweep that is unsteered at 0, with the same settings
    metrics: dict[str, ShownMetric] = {}
    total: int = 0  # of its samples, listed or not
    # Columns of a saved recording: for all rows, by coefficient and by direction.
    columns: dict[str, Any] = {}
    coefficient_columns: list[dict[str, Any]] = []
    direction_columns: list[dict[str, Any]] = []


class ClaimSection(BaseModel):
    title: str | None = None  # set where it is to be shown even with no verdict
    name: str = ""  # which saved files start with
    variant: str = ""
    checks: list[str]
    features: list[int] = []  # all that it steers or reads, for the search
    openings: dict[str, MarkCells] = {}  # for each check that compares two arms, the first pair
    charts: list[Chart] = []
    prompts: dict[str, str] = {}  # the text of each that has a sample here
    groups: dict[str, list[str]] = {}
    sweeps: dict[str, ShownSweep] = {}
    samples: dict[str, list[ShownSample]] = {}  # by sweep

    @property
    def listed(self) -> int:
        return sum(map(len, self.samples.values()))

    @property
    def total(self) -> int:
        return sum(sweep.total for sweep in self.sweeps.values())


class PageData(BaseModel):
    title: str = ""  # of an exploration, whose trial claims are not findings
    headline: str = ""
    tables: list[Table] = []
    claims: list[ClaimSection] = []
    texts: list[str] = []
    undrawn: list[str] = []  # why some checks lack their charts
    cap: str = ""  # what the page holds at most, if that left samples out
