"""What a run found. This is also the JSON report, so keys keep their names and meanings."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from octopus_check.checks.base import Verdict
from octopus_check.evidence.origin import Origin

FORMAT = 1
SEVERITY = ("error", "refuted", "inconclusive", "holds")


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
    confidence: float | None = None
    unit: str | None = None
    grounds: list[str] = []
    advice: str | None = None
    notes: list[str] = []
    cells: list[CellResult] = []
    broken_arms: list[CellResult] = []  # the guard's detector, in each steered arm that it mostly flags
    examples: list[Example] = []
    origins: dict[str, Origin] = {}
    variance_explained: dict[str, float] = {}  # by each SAE that encoded, on reference text

    @property
    def passed(self) -> bool:
        return self.verdict == self.expect

    @property
    def status(self) -> str:
        if self.expect == "holds":
            return self.verdict
        return f"{self.verdict}, as expected" if self.passed else f"{self.verdict}, but expected {self.expect}"


class Report(BaseModel):
    format: int = FORMAT
    generated_samples: int = 0
    generated_tokens: int = 0
    generation_seconds: float = 0.0
    checks: list[Result] = []
    not_checked: list[str] = []  # they run only with --claims-evidence=live
    not_run: list[str] = []  # selected, but the run stopped first
    versions: dict[str, str] = {}

    @property
    def passed(self) -> bool:
        return bool(self.checks) and not self.not_run and all(check.passed for check in self.checks)

    @property
    def failures_first(self) -> list[Result]:
        return sorted(self.checks, key=lambda check: len(SEVERITY) if check.passed else SEVERITY.index(check.verdict))

    @property
    def headline(self) -> str:
        counts = Counter(check.status for check in self.failures_first)
        counts.update({"not checked (live only)": len(self.not_checked), "not run": len(self.not_run)})
        return "; ".join(f"{count} {status}" for status, count in counts.items() if count) or "no checks"

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
