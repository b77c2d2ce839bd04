"""Rewrite the tables at the end of docs/paper.md from the studies' locks."""

import os
from pathlib import Path

from octopus_check import Options, Session
from octopus_check.run.results import Result

ROOT = Path(__file__).parent.parent
MARKER = "<!-- `make reference` writes the rest of this page. -->"


def _published(checks: list[Result]) -> str:
    return f"{len(checks)} hold{'s' * (len(checks) == 1)}" if checks else ""


def _errata(checks: list[Result]) -> str:
    return f"{count} refuted" if (count := sum(check.verdict == "refuted" for check in checks)) else ""


def _robustness(checks: list[Result]) -> str:
    by_verdict: dict[str, list[str]] = {}
    for check in checks:
        by_verdict.setdefault(check.verdict, []).append(check.name.removesuffix(" by prompt"))
    return "<br>".join(f"**{verdict}:** {'; '.join(names)}" for verdict, names in by_verdict.items())


def table() -> str:
    lines = []
    with Session(Options(evidence="lock")) as session:
        for study in ("qwen", "gemma", "llama"):
            lines += [
                f"### {study.title()}",
                "",
                "| finding | published | errata | robustness | live only |",
                "|---|---|---|---|---|",
            ]
            for claim in session.claims(ROOT / "claims" / study)[0]:
                results = session.judge(list(filter(session.runs, claim.checks)))
                layers = (("published", _published), ("errata", _errata), ("robustness", _robustness))
                cells = [describe([result for result in results if tag in result.tags]) for tag, describe in layers]
                link = Path(os.path.relpath(claim.file.path, ROOT / "docs")).as_posix()
                finding = f"[{claim.document.claim}]({link}) ({(claim.document.source or '').partition(', ')[2]})"
                lines.append(f"| {' | '.join([finding, *cells, str(len(claim.checks) - len(results) or '')])} |")
            lines.append("")
    return "\n".join(lines).strip()


if __name__ == "__main__":
    page = ROOT / "docs" / "paper.md"
    page.write_text(f"{page.read_text(encoding='utf-8').partition(MARKER)[0]}{MARKER}\n\n{table()}\n", encoding="utf-8")
