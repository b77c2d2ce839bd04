"""A summary for a pull request or $GITHUB_STEP_SUMMARY."""

import re
from collections.abc import Iterable, Sequence

from octopus_check.report.text import LIMITS_NOTE, check_details, evidence_text, one_line, sae_lines
from octopus_check.run.answers import HEADINGS, Answer
from octopus_check.run.findings import Finding, questions_of
from octopus_check.run.json_report import Report
from octopus_check.run.outlines import StudyOutline
from octopus_check.run.results import Result

# A pull request's comment is cut at 65,536 characters. These parts leave room for the headings.
FINDINGS_ROOM, MEANINGS_ROOM, FAILURES_ROOM, ROOM = 30_000, 4_000, 20_000, 62_000
MARKS = {"bad": "❌", "unsure": "❔", "good": "✅"}


def literal(text: str) -> str:
    """In a code span, text is never a link, an image, a mention or HTML."""
    text = one_line(text).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""


def _cell(lines: Iterable[str | None]) -> str:
    return "<br>".join(literal(line) for line in lines if line)


def _size(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[str]:
    """As many of the first rows as fit in `room` characters."""
    lines = [f"| {' | '.join(header)} |", "|" + "---|" * len(header)]
    for count, row in enumerate(rows):
        line = f"| {' | '.join(row)} |"
        room -= _size([line])
        if room < 0:
            return [*lines, "", f"And {len(rows) - count} more, which the HTML and JSON reports have.", ""]
        lines.append(line)
    return [*lines, ""]


def _answer(answer: Answer | None) -> str:
    return f"{MARKS[answer.tone]} **{answer.text}**" if answer else ""


def _study(study: StudyOutline, findings: Sequence[Finding], room: int) -> list[str]:
    questions = questions_of(findings)
    rows = [
        [
            *(_answer(each.answers.get(question)) for question in questions),
            _cell([each.claim, each.source]),
            _cell(each.details()),
            each.tally,
        ]
        for each in findings
    ]
    heading = [f"### {literal(study.heading)}", ""] if study.heading else []
    return heading + _table([*(HEADINGS[each] for each in questions), "claim", "why", "checks"], rows, room)


def _findings(report: Report) -> list[str]:
    lines: list[str] = []
    for study, findings in report.findings_by_study:
        lines += _study(study, findings, FINDINGS_ROOM - _size(lines))
    return lines


def _meanings(report: Report) -> list[str]:
    meanings = dict.fromkeys((tag, each.text) for study in report.studies for tag, each in study.meanings.items())
    rows = [[literal(tag), literal(text)] for tag, text in meanings]
    return _folded("What the tags mean", _table(["tag", "meaning"], rows, MEANINGS_ROOM)) if rows else []


def _own_tables(check: Result) -> list[str]:
    """As lines, since a cell cannot hold a table."""
    return [line for each in check.tables for line in (f"{each.title}:", *map(" · ".join, each.rows))]


def _checks(checks: Sequence[Result], room: int) -> list[str]:
    rows = [
        [
            check.status,
            _cell([check.id, ", ".join(check.tags)]),
            _cell(
                [
                    *check_details(check),
                    *_own_tables(check),
                    *([] if check.passed else (check.advice or "").split("\n")),
                ]
            ),
            "none" if check.verdict == "error" else evidence_text(check.evidence),
        ]
        for check in checks
    ]
    return _table(["verdict", "check", "effect", "evidence"], rows, room)


def _folded(summary: str, lines: Sequence[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", "", *lines, "</details>", ""]


def _title(report: Report) -> str:
    if not report.passed:
        return "Claims did not pass"
    return "Claims passed" if report.all_hold else "Verdicts are as expected, but not every claim is shown to hold"


def markdown(report: Report) -> str:
    failed = [check for check in report.failures_first if not check.passed]
    passed = sorted((check for check in report.checks if check.passed), key=lambda check: check.verdict == "holds")
    tallies = [line for each in report.conclusion.splitlines() for line in (literal(each), "")]
    lines = [f"## {_title(report)}", "", *tallies, *_findings(report), *_meanings(report)]
    lines += ["### Checks", "", f"{report.headline}. {LIMITS_NOTE}", ""]
    for line in sae_lines(report.checks):
        lines += [literal(line), ""]
    if failed:
        lines += _checks(failed, FAILURES_ROOM)
    if passed:
        lines += _folded(f"{len(passed)} as expected", _checks(passed, ROOM - _size(lines)))
    return "\n".join(lines)
