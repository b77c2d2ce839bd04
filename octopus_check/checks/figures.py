"""Checks of printed figures."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from octopus_check.checks.base import Check, OneSelection
from octopus_check.checks.protocols import Evidence, Plot, Scope
from octopus_check.checks.selections import Selection
from octopus_check.core.data.remark import Remark
from octopus_check.core.parsing.closed import Invalid, refuse_repeats
from octopus_check.core.parsing.references import AnyFile
from octopus_check.core.parsing.values import NUMBER, Figure, Positive, Printed, number
from octopus_check.stats.effects import Effect
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.intervals import rounding
from octopus_check.stats.statements import (
    All,
    Any,
    Asymmetric,
    Beyond,
    Fact,
    FigureMatch,
    NotShown,
    Statement,
    format_value,
)

POOLED = "all"
WITHIN = 0.3


def _doses(values: object) -> object:
    if isinstance(values, dict):
        refuse_repeats((key if key == POOLED else number(key) for key in values), "the coefficient")
    return values


def _compared(figure: Printed, found: str, label: str, matches: bool) -> str:
    return f"{label} is {found}, which {'matches' if matches else 'does not match'} {figure.text}"


def _as_printed(figure: Printed, value: float, found: str, label: str, matches: bool) -> Statement:
    """On the data that the figure was printed from, so that a mismatch is a misprint."""
    text = _compared(figure, found, label, matches)
    return FigureMatch(matches, text, label, figure.text, found, matches, figure.is_rounded_otherwise(value))


def _step(figure: Printed, level: Level) -> float:
    """For a rate, a bare 0 or 1 means 0% or 100%, not anything that rounds to a whole number."""
    return 0.01 if level.is_rate and figure.step == 1 else figure.step


def _misprint(inputs: str) -> str:
    return f"Check the figure against its source, and {inputs} against the authors'. If all agree, it is a misprint."


class Reproduces(OneSelection):
    """A metric matches published figures.

    On the recording that the figures came from, it must match to the printed digits. On new samples, it must be within
    sampling error of each figure, and shown to be within the margin `within`. On a sweep that reads, it must match
    but for the model's rounding.
    """

    key = "reproduces"
    guarded = False  # a printed figure counts broken samples too
    compares_figures = True
    thresholds = ("within",)
    # On new samples no difference may be shown, which a lower error rate makes easier.
    stricter = {"values.*": "added", "within": "lower", "confidence": "neither", "correction": "neither"}
    values: Annotated[dict[str, Figure], BeforeValidator(_doses), Field(min_length=1)]
    """The figure at each coefficient, as printed: `87.5%`, `0.32` or `84/96`. The key `all` pools the selection."""
    within: Positive | None = None
    """The margin on new samples. By default, 30 points for a rate and 30% of the figure for a mean."""
    new_samples: bool = False
    """Treat the recording as new samples: it is a replication, not the source of the figures."""

    @property
    def pooled(self) -> bool:
        return True  # a printed figure is about its own prompts

    def selections(self) -> dict[str, Selection]:
        if POOLED in self.values:
            return {"": self.selection}
        return {"": self.selection.model_copy(update={"at": tuple(map(number, self.values))})}

    def _selection(self, dose: str) -> Selection:
        return self.selection if dose == POOLED else self.selection.only(number(dose))

    def verify(self, scope: Scope) -> None:
        if self.at and set(self.values) != {POOLED}:
            raise Invalid("`values` names the coefficients; `at` goes only with the key `all`", "at")
        is_rate = scope.registry[self.metric].is_rate
        for dose, figure in self.values.items():
            scope.pick(self._selection(dose))
            if is_rate and not 0 <= figure.value <= 1:
                raise Invalid(f"a rate lies between 0 and 1; for a percentage write {figure.text}%", "values", dose)
            if figure.counts and not is_rate:
                raise Invalid(f"{self.metric!r} is a number, not a count", "values", dose)

    def statement(self, evidence: Evidence) -> Statement:
        rows = [
            (figure, self.level(evidence, self._selection(dose), self.metric)) for dose, figure in self.values.items()
        ]
        if evidence.is_recorded(self.selection) and not self.new_samples:
            return All(self._exactly(figure, level) for figure, level in rows)
        if any(level.arm.is_exact for _, level in rows):
            return All(self._as_read(figure, level) for figure, level in rows)
        # The figure is taken to have the same sampling error as the new samples.
        gaps = [
            Gap(level, _moved(level, figure), label=f"the difference of {level.label} from {figure.text}")
            for figure, level in rows
        ]
        differs = Any(Beyond(gap, side, 0.0) for gap in gaps for side in (1, -1))
        close = [
            Beyond(level, side, figure.value - side * self._margin(figure, level))
            for figure, level in rows
            for side in (1, -1)
        ]
        return Asymmetric(All([NotShown(differs), *close]), differs)

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if effect.printed:
            return _misprint("the metric and the prompts")
        return (
            "These are not the figure's own samples. Compare the model, prompt format and sampling with the authors'."
        )

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        plot.levels({None if dose == POOLED else number(dose): figure for dose, figure in self.values.items()})
        plot.directions()

    def _margin(self, figure: Printed, level: Level) -> float:
        return self.within or WITHIN * (1 if level.is_rate else abs(figure.value))

    def _as_read(self, figure: Printed, level: Level) -> Statement:
        """Values that were read have no sampling error, so only rounding may part them from the figure."""
        value, step = float(level.estimate), _step(figure, level)
        margin = step / 2 + (self.within or float(rounding(level.arm)))
        matches = abs(value - figure.value) <= margin
        return Fact(matches, _compared(figure, format_value(value, level.is_rate), level.label, matches))

    def _exactly(self, figure: Printed, level: Level) -> Statement:
        value, n = float(level.estimate), int(level.arm.n.sum())
        found = f"{value:.5g}"
        if level.is_rate:
            found = f"{round(value * n)}/{n} = {format_value(value, True)}"
        figure = replace(figure, step=_step(figure, level))
        matches = figure.counts == (round(value * n), n) if figure.counts else figure.matches(value)
        return _as_printed(figure, value, found, level.label, matches)


def _moved(level: Level, figure: Printed) -> Level:
    arm = level.arm
    if not arm.is_rate:
        return Level(replace(arm, mean=arm.mean + (figure.value - arm.pooled)[..., None, None]), pooled=True)
    size = (
        arm.independent if figure.counts is None else np.full_like(arm.n, figure.counts[1] / np.prod(arm.n.shape[-2:]))
    )
    return Level(replace(arm, mean=np.full_like(arm.mean, figure.value), independent=size), pooled=True)


class Reported(Check):
    """A released summary file holds the printed figures. These are its authors' own figures, not measured again."""

    key = "reported"
    compares_figures = True
    stricter = {"values.*": "added"}
    summary: AnyFile
    """A JSON file."""
    path: str = "{}"
    """The path to each figure in the file, where `{}` stands for its key in `values`. `a/b` is key `b` of `a`, `a/0`
    is its first item, and `a/id=7` is its row whose `id` is 7. A path to a list gives the list's length."""
    values: dict[str, Figure] = Field(min_length=1)
    """The printed figures."""

    @model_validator(mode="after")
    def _path_takes_the_key(self) -> Self:
        if "{}" not in self.path:
            raise Invalid("must contain {}", "path")
        return self

    @property
    def paths(self) -> list[str]:
        return [self.path.replace("{}", key) for key in self.values]

    def statement(self, evidence: Evidence) -> Statement:
        rows = zip(self.values.values(), evidence.figures(self.summary, self.paths), self.paths, strict=True)
        return All(
            _as_printed(figure, value, f"{value:.6g}", path, figure.matches(value)) for figure, value, path in rows
        )

    def remarks(self, evidence: Evidence) -> list[Remark]:
        return [Remark(kind="scope", text="the figures are the authors' own, and were not measured again")]

    def notes(self, evidence: Evidence) -> list[str]:
        return [f"The figures are from {self.summary.name}."]

    def remedy(self, scope: Scope, effect: Effect) -> str:
        return _misprint("`path`")

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        if "coef" in self.path and len(self.values) > 1 and all(map(NUMBER.fullmatch, self.values)):
            pairs = zip(evidence.figures(self.summary, self.paths), self.values.values(), strict=True)
            plot.figures(self.summary.name, self.path.rpartition("/")[2], dict(zip(self.values, pairs, strict=True)))
