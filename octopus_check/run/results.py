"""One check's result. It is part of the JSON report, so keys keep their names and meanings."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, computed_field, model_validator

from octopus_check.checks.base import Verdict
from octopus_check.claims.documents import Role
from octopus_check.core.data.remark import Remark, WeakSpot
from octopus_check.core.data.samples import Member
from octopus_check.core.data.table import Table
from octopus_check.core.display import html_block, html_table, html_text
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.saes.sae_fit import SaeFit
from octopus_check.stats.effects import Effect
from octopus_check.stats.members import MemberEffects
from octopus_check.stats.statements import format_value


class CellResult(BaseModel):
    """One metric at one coefficient, pooled over the selected prompts."""

    sweep: str
    coefficient: float
    metric: str
    k: int | None = None
    n: int
    independent: int
    mean: float
    variance: float | None = None
    low: float | None = None  # a two-sided interval at the check's confidence and unit; absent where there is none
    high: float | None = None
    prompts: tuple[str, ...] = ()
    chosen: tuple[float, ...] | None = None  # with `choose`, for each direction; `coefficient` is the commonest


def coefficient_text(cell: CellResult) -> str:
    if cell.chosen is None:
        return f"{cell.coefficient:g}"
    return f"{', '.join(f'{at:g}' for at in sorted(set(cell.chosen)))} (chosen)"


def value_text(cell: CellResult) -> str:
    if cell.k is None:
        return f"{format_value(cell.mean, is_rate=False)} (n={cell.n})"
    return f"{cell.k}/{cell.n} = {format_value(cell.mean, is_rate=True)}"


def interval_text(cell: CellResult) -> str:
    ends = (format_value(end, cell.k is not None) if end is not None else "?" for end in (cell.low, cell.high))
    return "[{}, {}]".format(*ends)


def cell_rows(cells: Sequence[CellResult]) -> list[list[str]]:
    """A header, then a row for each coefficient, with a column for each metric."""
    metrics = list(dict.fromkeys(cell.metric for cell in cells))
    rows: dict[tuple[str, str, str], dict[str, str]] = {}
    for cell in cells:
        place = cell.sweep, ", ".join(cell.prompts), coefficient_text(cell)
        rows.setdefault(place, {})[cell.metric] = f"{value_text(cell)} {interval_text(cell)}"
    return [
        ["sweep", "prompts", "coefficient", *metrics],
        *([*place, *(own.get(m, "") for m in metrics)] for place, own in rows.items()),
    ]


class Example(BaseModel):
    label: str
    prompt: str
    text: str
    reason: str | None = None  # why a detector flags it


class Result(BaseModel):
    id: str
    verdict: Verdict
    expect: str = "holds"
    evidence: str = "none"
    file: str
    line: int = 1
    claim: str = ""
    source: str | None = None
    name: str = "file"
    check: str = ""
    reason: str | None = None
    tags: tuple[str, ...] = ()
    role: Role | None = None  # what its tags make of it in its claim's finding
    compares_figures: bool = False  # whether it is about printed figures
    confidence: float | None = None
    unit: str | None = None
    variant: list[str] = []  # the options of `vary` that it was judged under, such as `seed=1`
    templates: list[str] = []  # the prompt templates that the verdict is about, and no other wording
    grounds: list[str] = []
    effects: list[Effect] = []
    remarks: list[Remark] = []  # all that a reader must know before relying on it, even if it holds
    weak_spots: list[WeakSpot] = []  # of a check that holds
    advice: str | None = None  # what to do next, if it is refuted or inconclusive
    notes: list[str] = []  # how it was judged
    cells: list[CellResult] = []
    broken_arms: list[CellResult] = []  # the guard's detector, in each arm that it mostly flags
    features: dict[str, list[Member]] | None = None  # with `share_of_features`: by own verdict, `broken` or `silent`
    by_member: MemberEffects | None = None  # of a check on a population: each feature's or component's effect
    tables: list[Table] = []  # the check's own
    examples: list[Example] = []
    origins: dict[str, Origin] = {}
    saes: list[SaeFit] = []  # each that encoded
    variance_explained: dict[str, float] = {}  # by each of those. A report up to format 3 has only this
    traceback: str | None = None  # of an error's cause, where `Options.traceback` asks for it

    @model_validator(mode="before")
    @classmethod
    def _with_the_remarks_of_format_2(cls, data: Any) -> Any:
        """That format has them under four keys."""
        if not isinstance(data, dict) or "remarks" in data or "caveats" not in data:
            return data
        texts = [("scope", f'the verdict is about the template "{text}" only') for text in data.get("templates", ())]
        texts += [
            ("scope" if text.startswith(("the verdict", "the figures")) else "waiver", text) for text in data["caveats"]
        ]
        texts += [("waiver", text) for text in data.get("other_models", ())]
        texts += [("weak_spot", f"weak spot: {spot['text']}") for spot in data.get("weak_spots", ())]
        return data | {"remarks": [{"kind": kind, "text": text} for kind, text in texts]}

    @model_validator(mode="before")
    @classmethod
    def _with_the_figures_of_format_4(cls, data: Any) -> Any:
        """Up to that format, only the kind of check tells."""
        is_of_figures = isinstance(data, dict) and data.get("check") in ("reproduces", "reported")
        return {"compares_figures": True} | data if is_of_figures else data

    @property
    def passed(self) -> bool:
        return self.verdict == self.expect

    @property
    def status(self) -> str:
        if self.expect == "holds":
            return self.verdict
        return f"{self.verdict}, as expected" if self.passed else f"{self.verdict}, but expected {self.expect}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def caveats(self) -> list[str]:
        """The texts of its remarks."""
        return [remark.text for remark in self.remarks]

    @property
    def evidence_lines(self) -> list[str]:
        """Its effects with their intervals, after whatever kept them from deciding it."""
        effects = [effect.text for effect in sorted(self.effects, key=lambda effect: bool(effect.last_digit))]
        if self.verdict == "error" or not effects:
            return self.grounds
        if self.broken_arms:
            return self.grounds + effects
        return effects + self.grounds[1:] if self.features else effects  # only the grounds name the features

    @property
    def member_notes(self) -> list[str]:
        """The largest effects in a population's average. With `share_of_features`, the grounds have them."""
        return [self.by_member.note] if self.by_member and self.features is None else []

    def _repr_html_(self) -> str:
        lines = [self.claim, *self.evidence_lines, *self.caveats, self.advice, *self.notes, self.traceback]
        parts = [html_text(line) for line in lines if line]
        if self.cells:
            note = f"Intervals are {format_value(self.confidence or 0, True)}, by {self.unit}."
            parts.append(html_table(cell_rows(self.cells), note=note))
        parts += [html_table(table.rows, table.title, table.note) for table in self.tables]
        if self.examples:
            examples = [[each.label, each.prompt, each.text] for each in self.examples]
            parts.append(html_table([["example", "prompt", "completion"], *examples]))
        return html_block(f"{self.status}: {self.id}", *parts)
