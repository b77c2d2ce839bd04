"""What a run ends on in the terminal. By default: each failure once, and a line for each claim with its remarks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from octopus_check.report.text import (
    LIMITS_NOTE,
    check_details,
    evidence_text,
    failure_text,
    one_line,
    own_tables,
    sae_lines,
    table,
)
from octopus_check.run.answers import HEADINGS
from octopus_check.run.findings import TONES, Finding, first_of, questions_of, several
from octopus_check.run.json_report import Report
from octopus_check.run.results import Result

PASSED_NOTE = "A test passes, or xfails, if its verdict is the expected one. That does not make its claim true."
COLOURS = {"bad": "red", "unsure": "yellow", "good": "green"}
TerminalLine = tuple[str, str | None]  # with its colour


def failure_lines(report: Report, verbose: bool = False) -> Iterator[TerminalLine]:
    """Checks that end in the same error are one failure."""
    groups: dict[object, list[Result]] = {}
    for check in (check for check in report.failures_first if not check.passed):
        groups.setdefault(tuple(check.grounds) if check.verdict == "error" else check.id, []).append(check)
    said: set[str] = set()
    for first, *others in groups.values():
        new = [remark for remark in first.remarks if verbose or remark.text not in said]
        said.update(first.caveats)
        repeated = len(first.remarks) - len(new)
        heading, *lines = failure_text(first.model_copy(update={"remarks": new}), verbose).splitlines()
        yield heading + f" (and {several(len(others), 'more check')})" * bool(others and first.claim), "red"
        yield from ((line, None) for line in lines)
        if repeated:
            yield f"    and {several(repeated, 'remark')} as above", None
        yield "", None


def summary(report: Report, verbose: bool = False) -> Iterator[TerminalLine]:
    """What the failures say is left to them."""
    if verbose:
        yield from _check_lines(report)
    yield from _finding_lines(report, verbose)
    yield from _run_lines(report, verbose)


def conclusion_lines(report: Report) -> list[TerminalLine]:
    tones = [(line, min((each.tone for each in own), key=TONES.index)) for line, own in report.tallies]
    return [(one_line(line), COLOURS[tone]) for line, tone in tones] or [(report.conclusion, None)]


def closing_lines(report: Report) -> list[TerminalLine]:
    """What follows pytest's own count, wherever that could be read as saying that the claims hold."""
    if report.all_hold or not report.findings:
        return []
    has_excused = any(check.passed and check.verdict != "holds" for check in report.checks)
    return [*[(PASSED_NOTE, None)] * has_excused, *conclusion_lines(report)]


def _check_lines(report: Report) -> Iterator[TerminalLine]:
    rows = [[check.status, check.evidence, one_line(check.id)] for check in report.checks]
    for check, line in zip(report.checks, table(rows), strict=True):
        yield line, "red" if not check.passed else "green" if check.verdict == "holds" else "yellow"
        details = [*map(one_line, check_details(check)), *own_tables(check)] if check.passed else []
        yield from ((f"    {detail}", None) for detail in details)
    if any(effect.alpha for check in report.checks for effect in check.effects):
        yield LIMITS_NOTE, None
    yield "", None


def _finding_lines(report: Report, verbose: bool) -> Iterator[TerminalLine]:
    """A remark on several claims is numbered, and said once."""
    groups, passed = report.findings_by_study, {check.id for check in report.checks if check.passed}
    counts = Counter(caveat for _, findings in groups for finding in findings for caveat in finding.caveats)
    shared = {caveat: number for number, caveat in enumerate((each for each, n in counts.items() if n > 1), 1)}
    for study, findings in groups:
        if study.title or study.source or (study.folder and len(groups) > 1):
            yield one_line(study.heading), None
        questions = questions_of(findings)
        rows = [
            [*(own.text if (own := finding.answers.get(each)) else "-" for each in questions), _claim(finding, shared)]
            for finding in findings
        ]
        header = [[*map(HEADINGS.__getitem__, questions), "claim"]] * (questions != ["verdict"])
        lines = table([*header, *rows])
        yield from ((line, None) for line in lines[: len(header)])
        for finding, line in zip(findings, lines[len(header) :], strict=True):
            yield line, COLOURS[finding.tone]
            yield from ((f"    {one_line(each)}", None) for each in _details(finding, passed, shared, verbose))
        yield from [("", None)] * (len(groups) > 1)
    yield from [("", None)] * (bool(shared) and len(groups) == 1)
    yield from ((f"[{number}] {one_line(caveat)}", None) for caveat, number in shared.items())


def _claim(finding: Finding, shared: Mapping[str, int]) -> str:
    numbers = sorted(shared[caveat] for caveat in finding.caveats if caveat in shared)
    return one_line(finding.claim) + f" [{', '.join(map(str, numbers))}]" * bool(numbers)


def _details(finding: Finding, passed: set[str], shared: Mapping[str, int], verbose: bool) -> Sequence[str]:
    reasons = [reason.text for reason in finding.reasons if reason.check in passed]
    misprints = [misprint.text for misprint in finding.misprints if misprint.check in passed]
    caveats = [caveat for caveat in finding.caveats if caveat not in shared]
    return [*first_of(reasons, "check"), *(misprints if verbose else first_of(misprints, "figure")), *caveats]


def _run_lines(report: Report, verbose: bool) -> Iterator[TerminalLine]:
    sources = Counter(check.evidence for check in report.checks if check.verdict != "error")
    counted = (f"{count} " * (len(sources) > 1) + f"from {evidence_text(each)}" for each, count in sources.items())
    sentences = [f"Checks: {report.headline}", *[f"Evidence: {', '.join(counted)}"] * bool(sources)]
    if report.generated_samples:
        speed = report.generated_tokens / max(report.generation_seconds, 1e-9)
        sentences.append(
            f"Generated {several(report.generated_samples, 'sample')} in {report.generation_seconds:.0f} s "
            f"({report.generated_tokens:,} tokens, {speed:,.0f} a second)"
        )
    if report.texts_read:
        sentences.append(f"Read {several(report.texts_read, 'text')}")
    yield ". ".join(sentences) + ".", None
    yield from ((line, None) for line in sae_lines(report.checks) if verbose)
