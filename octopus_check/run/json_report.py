"""What a run found. This is also the JSON report, so keys keep their names and meanings."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, computed_field

from octopus_check.core.display import html_block, html_table
from octopus_check.run.answers import tally
from octopus_check.run.findings import Finding, findings_of
from octopus_check.run.outlines import ClaimOutline, StudyOutline
from octopus_check.run.results import Result

FORMAT = 5  # format 1 has no findings, outlines, effects, roles or remarks, and opens without them
SEVERITY = ("error", "refuted", "inconclusive", "holds")


class Report(BaseModel):
    format: int = FORMAT
    generated_samples: int = 0
    generated_tokens: int = 0
    generation_seconds: float = 0.0
    texts_read: int = 0  # by the model, in this run
    checks: list[Result] = []
    not_checked: list[str] = []  # they run only with --claims-evidence=live, or `seed` gives them no new samples
    seed: int | None = None  # of a run on new samples
    not_run: list[str] = []  # selected, but the run stopped first
    versions: dict[str, str] = {}
    studies: list[StudyOutline] = []
    claims: list[ClaimOutline] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def findings(self) -> list[Finding]:
        """What came of each claim, worst first."""
        return findings_of(self.claims, self.checks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def conclusion(self) -> str:
        """A line for each paper."""
        return "\n".join(line for line, _ in self.tallies) or "No claims were judged."

    @property
    def tallies(self) -> list[tuple[str, list[Finding]]]:
        """Studies with the same `source` are one paper, and those with none are counted together."""
        sources = {study.folder: study.source for study in self.studies}
        papers: dict[str | None, list[Finding]] = {source: [] for source in sources.values()}
        for finding in self.findings:
            papers.setdefault(sources.get(finding.study), []).append(finding)
        papers = {source: own for source, own in papers.items() if own}
        names = {source: f"{' '.join((source or 'With no source').split())}, " * (len(papers) > 1) for source in papers}
        return [(names[source] + tally([each.answers for each in own]), own) for source, own in papers.items()]

    @property
    def findings_by_study(self) -> list[tuple[StudyOutline, list[Finding]]]:
        """Invalid files come first, under a study with no folder."""
        findings = self.findings
        studies = [StudyOutline(folder=""), *self.studies]
        groups = [(study, [each for each in findings if each.study == study.folder]) for study in studies]
        return [(study, own) for study, own in groups if own]

    @property
    def all_hold(self) -> bool:
        """Unlike `passed`, it is false if a refutation was expected or a check was left out."""
        return self.passed and all(finding.tone == "good" for finding in self.findings)

    @property
    def passed(self) -> bool:
        return bool(self.checks) and not self.not_run and all(check.passed for check in self.checks)

    @property
    def failures_first(self) -> list[Result]:
        return sorted(self.checks, key=lambda check: len(SEVERITY) if check.passed else SEVERITY.index(check.verdict))

    @property
    def headline(self) -> str:
        counts = Counter(check.status for check in self.failures_first)
        why = "live only" if self.seed is None else "no new samples"
        counts.update({f"not checked ({why})": len(self.not_checked), "not run": len(self.not_run)})
        words = (f"{n} {status.replace('holds', 'hold', n > 1)}" for status, n in counts.items() if n)
        counted = "; ".join(words) or "no checks"
        return counted if self.seed is None else f"{counted}, on new samples (--claims-seed {self.seed})"

    def _repr_html_(self) -> str:
        findings = [[each.label, each.claim, "\n".join(each.details())] for each in self.findings]
        rows = [
            [each.status, each.id, each.evidence, *(each.evidence_lines or [""])[:1]] for each in self.failures_first
        ]
        return html_block(
            " ".join(self.conclusion.splitlines()),
            html_table([["finding", "claim", "why"], *findings]),
            html_table([["verdict", "check", "evidence", "why"], *rows], title=self.headline),
        )

    def as_json(self) -> dict[str, Any]:
        data = self.model_dump(mode="json", exclude_none=True, exclude={"format"})
        return {"format": FORMAT, "conclusion": data["conclusion"], "findings": data["findings"]} | data
