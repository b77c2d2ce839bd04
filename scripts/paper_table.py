"""Rewrite the tables at the end of claims/README.md from the studies' locks."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from octopus_check import Options, Session
from octopus_check.checks.comparisons import Comparison
from octopus_check.claims.claim import Claim, ClaimCheck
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


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join([_row(headings), "|---" * len(headings) + "|", *map(_row, rows)])


def _finding(claim: Claim) -> str:
    link = Path(os.path.relpath(claim.file.path, ROOT / "claims")).as_posix()
    return f"[{claim.document.claim}]({link}) ({(claim.document.source or '').partition(', ')[2]})"


def _judged(session: Session, claim: Claim) -> list[Result]:
    return session.judge(list(filter(session.runs, claim.checks)))


def _by_layer(session: Session, claims: list[Claim]) -> Iterator[str]:
    """A row for each finding."""
    rows = []
    for claim in claims:
        results = _judged(session, claim)
        cells = [describe([each for each in results if tag in each.tags]) for _, tag, describe in COLUMNS]
        rows.append([_finding(claim), *cells, str(len(claim.checks) - len(results) or "")])
    yield _table(["finding", *(heading for heading, _, _ in COLUMNS), "live only"], rows)


def estimate(session: Session, claim_check: ClaimCheck, result: Result) -> float:
    """A comparison's gap, on the units that both arms have, or any other check's mean."""
    if not isinstance(claim_check.check, Comparison):
        return result.cells[0].mean
    view = session.views[claim_check][-1]
    [pair] = claim_check.check.pairs(view)
    return float(claim_check.check.gap(view, pair).estimate)


def _verdict(result: Result) -> str:
    return result.verdict if result.verdict == "inconclusive" else f"**{result.verdict}**"


def _by_sae(session: Session, claims: list[Claim]) -> Iterator[str]:
    """For each finding, a table of the checks named "COMPARISON on SAE", with their gaps in points."""
    for claim in claims:
        results = _judged(session, claim)
        if all(result.check == "reproduces" for result in results):
            yield f"{_finding(claim)}: {_published(results)}."
            continue
        grid: dict[str, dict[str, str]] = {}
        for claim_check, result in zip(claim.checks, results, strict=True):
            comparison, _, sae = result.name.partition(" on ")
            grid.setdefault(comparison, {})[sae] = (
                f"{100 * estimate(session, claim_check, result):.1f} {_verdict(result)}"
            )
        saes = list(next(iter(grid.values())))
        yield f"{_finding(claim)}:"
        yield _table(["gap in points", *saes], ([name, *(own[sae] for sae in saes)] for name, own in grid.items()))


def _by_check(session: Session, claims: list[Claim]) -> Iterator[str]:
    """For each finding, a row for each check."""
    for claim in claims:
        rows = [
            [result.name, result.tags[0], f"{estimate(session, claim_check, result):.4f}", _verdict(result)]
            for claim_check, result in zip(claim.checks, _judged(session, claim), strict=True)
        ]
        yield f"{_finding(claim)}:"
        yield _table(["check", "layer", "estimate", "verdict"], rows)


# Each study's folder, its heading, and how it is laid out.
STUDIES = (
    ("qwen", "Qwen", _by_layer),
    ("gemma", "Gemma", _by_layer),
    ("llama", "Llama", _by_layer),
    ("descriptions", "Descriptions", _by_sae),
    ("probing", "Probing", _by_check),
)


def table() -> str:
    blocks = []
    with Session(Options(evidence="lock")) as session:
        for study, heading, layout in STUDIES:
            claims, _ = session.claims(ROOT / "claims" / study)
            blocks += [f"### {heading}", *layout(session, claims)]
    return "\n\n".join(blocks)


if __name__ == "__main__":
    page = ROOT / "claims" / "README.md"
    page.write_text(f"{page.read_text(encoding='utf-8').partition(MARKER)[0]}{MARKER}\n\n{table()}\n", encoding="utf-8")
