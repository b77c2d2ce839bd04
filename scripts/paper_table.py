"""Rewrite the tables at the end of docs/paper.md from the studies' locks."""

import os
import re
from pathlib import Path

from octopus_check import Options, Session
from octopus_check.run.results import Result

ROOT = Path(__file__).parent.parent
MARKER = "<!-- `make reference` writes the rest of this page. -->"
QUESTION = re.compile(" on (these prompts|this prompt|prompts like them)$")  # the column's heading says it


def _by_verdict(checks: list[Result]) -> list[str]:
    names: dict[str, list[str]] = {"holds": [], "refuted": [], "inconclusive": [], "error": []}
    for check in checks:
        note = " (broken arm)" if check.broken_arms else ""
        names[check.verdict].append(QUESTION.sub("", check.name) + note)
    return [f"**{verdict}:** {'; '.join(own)}" for verdict, own in names.items() if own]


def _published(checks: list[Result]) -> str:
    held = sum(check.verdict == "holds" for check in checks)
    lines = [f"{held} hold{'s' * (held == 1)}"] if held else []
    return "<br>".join(lines + _by_verdict([check for check in checks if check.verdict != "holds"]))


def _errata(checks: list[Result]) -> str:
    return f"{count} refuted" if (count := sum(check.verdict == "refuted" for check in checks)) else ""


def _robustness(checks: list[Result]) -> str:
    return "<br>".join(_by_verdict(checks))


# Each column's heading, the tag of its checks, and how it describes them.
COLUMNS = (
    ("published", "published", _published),
    ("errata", "errata", _errata),
    ("on these prompts", "these_prompts", _robustness),
    ("on prompts like them", "like_prompts", _robustness),
)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table() -> str:
    headings = ["finding", *(heading for heading, _, _ in COLUMNS), "live only"]
    lines = []
    with Session(Options(evidence="lock")) as session:
        for study in ("qwen", "gemma", "llama"):
            lines += [f"### {study.title()}", "", _row(headings), "|---" * len(headings) + "|"]
            for claim in session.claims(ROOT / "claims" / study)[0]:
                results = session.judge(list(filter(session.runs, claim.checks)))
                cells = [describe([each for each in results if tag in each.tags]) for _, tag, describe in COLUMNS]
                link = Path(os.path.relpath(claim.file.path, ROOT / "docs")).as_posix()
                finding = f"[{claim.document.claim}]({link}) ({(claim.document.source or '').partition(', ')[2]})"
                lines.append(_row([finding, *cells, str(len(claim.checks) - len(results) or "")]))
            lines.append("")
    return "\n".join(lines).strip()


if __name__ == "__main__":
    page = ROOT / "docs" / "paper.md"
    page.write_text(f"{page.read_text(encoding='utf-8').partition(MARKER)[0]}{MARKER}\n\n{table()}\n", encoding="utf-8")
