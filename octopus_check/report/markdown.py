"""A summary for a pull request or $GITHUB_STEP_SUMMARY."""

import re
from collections.abc import Sequence

from octopus_check.report.text import caveats, evidence_text, one_line
from octopus_check.run.results import Report, Result

MOST_ROWS = 150  # a pull request's comment is cut at 65,536 characters


def literal(text: str) -> str:
    """In a code span, text is never a link, an image, a mention or HTML."""
    text = one_line(text).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""


def _table(checks: Sequence[Result], why: bool) -> list[str]:
    lines = ["| verdict | check | claim | evidence |" + " why |" * why, "|---|---|---|---|" + "---|" * why]
    for check in checks[:MOST_ROWS]:
        source = "none" if check.verdict == "error" else evidence_text(check.evidence)
        source += " (the authors' own figures)" * (check.check == "reported")
        grounds = f" {literal(' '.join([*check.grounds[:1], check.advice or '']))} |" * why
        lines.append(f"| {check.status} | {literal(check.id)} | {literal(check.claim)} | {source} |{grounds}")
    return lines + ["", f"And {len(checks) - MOST_ROWS} more."] * (len(checks) > MOST_ROWS)


def markdown(report: Report) -> str:
    failed = [check for check in report.failures_first if not check.passed]
    passed = [check for check in report.checks if check.passed]
    lines = [f"## Claims {'passed' if report.passed else 'did not pass'}", "", report.headline, ""]
    for line in caveats(report.checks):
        lines += [literal(line), ""]
    if failed:
        lines += [*_table(failed, why=True), ""]
    if passed:
        lines += [
            f"<details><summary>{len(passed)} as expected</summary>",
            "",
            *_table(passed, why=False),
            "",
            "</details>",
            "",
        ]
    return "\n".join(lines)
