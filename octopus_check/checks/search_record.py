"""What the search of a `for_all` found, as the lock keeps it and as a verdict's grounds tell it."""

from collections.abc import Iterator

from pydantic import BaseModel

from octopus_check.stats.statements import format_value

FORMAT = 1


class Counterexample(BaseModel):
    """A counterexample, to be tried first from now on."""

    format: int = FORMAT
    check: str  # CLAIM::CHECK, without a variant
    prompt: str
    labels: dict[str, str]  # its slots' values and its rewording, which find it again if a list is reordered


class Sighting(BaseModel):
    prompt: str
    where: str  # the coefficient and direction, if there are several
    value: str | None  # None if the text is broken or blank

    def told(self, metric: str) -> str:
        if self.value is None:
            return f"{self.prompt!r}{self.where} gives broken text, or no value"
        return f"{metric} is {self.value} on {self.prompt!r}{self.where}"


class Coverage(BaseModel):
    name: str
    size: int
    drawn: int | None = None  # fillings, where the space is not covered whole
    guided: int = 0


class SearchRecord(BaseModel):
    format: int = FORMAT
    counterexample: Sighting | None = None
    coverage: list[Coverage] = []
    nearest: Sighting | None = None
    undecided: int = 0
    broken: int = 0  # of those
    kept: list[Counterexample] = []
    outside: list[str] = []  # the kept prompts that the space no longer has

    @property
    def holds(self) -> bool:
        return bool(self.coverage) and not self.counterexample and not self.undecided

    def decides_as(self, other: "SearchRecord") -> bool:
        """Rounding can send a search another way, so nothing more can be asked of two runs."""
        return (self.holds, self.counterexample is None) == (other.holds, other.counterexample is None)

    def grounds(self, metric: str, wording: str, share: float) -> list[str]:
        if self.counterexample:
            lines = [f"counterexample: {self.counterexample.told(metric)}, and must be {wording}"]
        elif self.undecided:
            lines = [f"no counterexample was confirmed, but {self.undecided:,} prompt(s) are not shown to be {wording}"]
        else:
            lines = [_covered(each, f"{metric} is {wording}", share) for each in self.coverage]
        if self.nearest:
            lines.append(f"{'for example' if self.undecided else 'nearest to failing'}: {self.nearest.told(metric)}")
        return [*lines, *self._of_the_kept()]

    def _of_the_kept(self) -> Iterator[str]:
        for each in self.kept:
            if each.prompt in self.outside:
                yield f"the kept counterexample {each.prompt!r} is no longer among the prompts, and was not tried"
            elif self.holds:
                yield f"the kept counterexample {each.prompt!r} no longer fails"

    @property
    def advice(self) -> str:
        if self.broken == self.undecided:
            return (
                "Broken text or a blank is no evidence about its prompt. Steer less or draw more samples, or say why "
                "broken text counts with `allow_incoherent: REASON`."
            )
        return "Each prompt is judged on its own samples, so raise `samples`, or leave more room at the bound."


def _covered(coverage: Coverage, fact: str, share: float) -> str:
    if coverage.drawn is None:
        return f"{fact} on all {coverage.size:,} prompts of {coverage.name}"
    return (
        f"{fact} on all {coverage.drawn:,} random fillings of {coverage.name}, so the share of its {coverage.size:,} "
        f"that fail is shown to be below {format_value(share, True)}; {coverage.guided:,} more prompts, guided by the "
        "metric, gave no counterexample"
    )
