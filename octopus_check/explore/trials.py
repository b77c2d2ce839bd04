"""What the exploring commands share: trial claims, and the claim files written for what holds."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.core.data.table import Table
from octopus_check.core.display import html_block, html_table, html_text
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown, write_text
from octopus_check.report.page.data import PageData
from octopus_check.run.json_report import Report
from octopus_check.run.judging import check_id
from octopus_check.run.results import Result
from octopus_check.session import Session

FOLDER = "discovered"
# A finding is written down only if it has room to spare, so that new samples are likely to confirm it.
SURE = 0.99
ORIGIN = "Suggested by samples of another seed. These checks test it on new ones."
ClaimData = dict[str, Any]


@dataclass
class Findings:
    title: str
    tables: list[Table] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)  # the trial checks that held
    claims: list[Path] = field(default_factory=list)
    trials: list[Claim] = field(default_factory=list)
    deciding: list[ClaimCheck] = field(default_factory=list)  # checks to draw, of claims that are not in `trials`
    headline: str = ""  # in place of a count of verdicts
    details: list[Table] = field(default_factory=list)  # too long for a terminal, so only the page has them

    def _repr_html_(self) -> str:
        tables = [html_table(table.rows, table.title, table.note) for table in self.tables]
        wrote = [html_text(f"wrote {shown(path)}") for path in self.claims]
        return html_block(self.title, html_text(self.headline) if self.headline else "", *tables, *wrote)

    def report(self, session: Session) -> tuple[Report, PageData]:
        drawn = [*(claim_check for claim in self.trials for claim_check in claim.checks), *self.deciding]
        page = session.page_data({claim_check: check_id(claim_check) for claim_check in drawn})
        for claim, section in zip(self.trials, page.claims, strict=False):
            section.title = claim.document.claim
        shown_too = {"title": self.title, "headline": self.headline, "tables": self.tables + self.details}
        return session.report(self.results), page.model_copy(update=shown_too)


def check(kind: str, name: str, **keys: Any) -> ClaimData:
    return {kind: {"name": name, **keys}}


def trial(session: Session, study: Path, name: str, document: ClaimData) -> Claim:
    # An exploration allows for its own number of looks, whatever the study does for its claims.
    return session.define_claim(study / FOLDER / f"({name})", {**document, "correction": "none"})


def judged(
    session: Session, claims: Iterable[Claim], *, strict: bool = True, advise: bool = False
) -> dict[ClaimCheck, Result]:
    checks = [claim_check for claim in claims for claim_check in claim.checks]
    results = dict(zip(checks, session.judge(checks, advise=advise), strict=True))
    errors = [result for result in results.values() if result.verdict == "error"]
    if errors and (strict or len(errors) == len(results)):
        raise ClaimError(errors[0].grounds[0])
    return results


def _sweeps_named(checks: Sequence[ClaimData]) -> set[str]:
    values = [value for each in checks for keys in each.values() for value in (keys, *keys.values())]
    return {value["sweep"] for value in values if isinstance(value, dict) and "sweep" in value}


def write_claim(
    session: Session, study: Path, name: str, document: ClaimData, checks: Sequence[ClaimData], origin: str = ORIGIN
) -> Path:
    """Write `checks` at the default confidence and on a new seed. A file that says something else is left alone."""
    named = _sweeps_named(checks) or set(document["sweeps"])
    named |= {document["sweeps"][sweep].get("match") for sweep in named}
    claim = {
        "claim": document["claim"],
        "seed": session.study(study).setup.seed + 1,
        **{key: value for key, value in document.items() if key not in ("claim", "sweeps", "checks") and value},
        "sweeps": {
            sweep: {key: value for key, value in keys.items() if key != "recorded"}
            for sweep, keys in document["sweeps"].items()
            if sweep in named
        },
        "checks": [
            {kind: {k: v for k, v in keys.items() if k != "confidence"}} for c in checks for kind, keys in c.items()
        ],
    }
    if not claim["sweeps"]:
        del claim["sweeps"]
    text = f"# {origin}\n" + yaml.dump(
        claim, Dumper=ClaimDumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=116
    )
    return write_new(study / FOLDER, name, text)


def write_new(folder: Path, name: str, text: str, suffix: str = ".yaml") -> Path:
    """Under that name, or with a number if that file says something else."""
    paths = (folder / f"{name}{f'_{count}' * (count > 1)}{suffix}" for count in itertools.count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
    write_text(path, text)
    return path


class ClaimDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def held(claim: Claim, results: dict[ClaimCheck, Result]) -> list[tuple[ClaimData, Result]]:
    """The trial's checks that hold, as they were written."""
    pairs = zip(claim.file.data["checks"], claim.checks, strict=True)
    return [
        (written, results[claim_check]) for written, claim_check in pairs if results[claim_check].verdict == "holds"
    ]
