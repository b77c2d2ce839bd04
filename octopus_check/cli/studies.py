"""Commands on whole studies."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from octopus_check.cli import diff
from octopus_check.cli.common import Html, Paths, say, valid_claims, with_session

if TYPE_CHECKING:
    from octopus_check.session import Session

app = typer.Typer()
app.add_typer(diff.app)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")],
    model: Annotated[str | None, typer.Option(help="A hub id or a folder.")] = None,
    sae: Annotated[str | None, typer.Option(help="A folder, or RELEASE:ID.")] = None,
) -> None:
    """Write a small study that passes as it is."""
    from octopus_check.cli.starter import write_study

    say((f"wrote {path}" for path in write_study(folder, model, sae)), f"Now run: pytest {folder}")


@app.command()
@with_session
def validate(session: "Session", paths: Paths) -> None:
    """Check files, with no model and no network."""
    claims = valid_claims(session, *paths)
    session.validate([claim_check for claim in claims for claim_check in claim.checks if session.runs(claim_check)])
    say(f"{len(claims)} claims with {sum(len(claim.checks) for claim in claims)} checks are valid")


@app.command()
@with_session
def plan(session: "Session", paths: Paths) -> None:
    """Show what a run would generate, and what each check could detect."""
    from octopus_check.report.text import plan_lines

    checks = [
        claim_check
        for claim in valid_claims(session, *paths)
        for claim_check in claim.checks
        if session.runs(claim_check)
    ]
    planned, total = session.plan(checks)
    say(plan_lines(planned, total))
    raise typer.Exit(any(each.evidence == "error" for each in planned))


@app.command()
@with_session
def run(
    session: "Session",
    paths: Paths,
    html: Html = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write a JSON report.", metavar="FILE")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a Markdown summary.", metavar="FILE")] = None,
    update_lock: Annotated[bool, typer.Option("--update-lock", help="Write the tallies to octopus.lock.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show each check, and failures in full.")] = False,
) -> None:
    """Judge claims without pytest, which also leaves a study's conftest.py and pytest.ini unread."""
    from octopus_check.report import summary, text
    from octopus_check.report.outputs import Outputs
    from octopus_check.report.page.data import PageData

    report = session.run(*paths, updating=update_lock)
    parts = summary.failure_lines(report, verbose), summary.summary(report, verbose), summary.conclusion_lines(report)
    say(line for part in parts for line, _ in part)
    locks = session.update_locks() if update_lock else []
    shown = session.page_data() if html else PageData()
    say(map(text.wrote, [*locks, *Outputs(json_file, html, markdown).write(report, shown)]))
    raise typer.Exit(not report.passed)


@app.command()
@with_session
def figures(
    session: "Session",
    path: Annotated[Path, typer.Argument(help="A study, folder or claim file.")],
    folder: Annotated[Path, typer.Argument(help="Where to write them.")],
    kind: Annotated[Literal["svg", "pdf"], typer.Option("--format")] = "svg",
) -> None:
    """Write the report's figures as files."""
    from octopus_check.core.errors import ClaimError
    from octopus_check.report.page.figure_files import write_charts
    from octopus_check.report.text import failure_text, wrote

    report = session.run(path)
    errors = [check for check in report.checks if check.verdict == "error"]
    say(map(wrote, write_charts(report, session.page_data(), folder, kind)))
    if errors:
        raise ClaimError("\n".join(map(failure_text, errors)))


@app.command()
def schema(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference page instead.")] = False,
) -> None:
    """Print the JSON Schema of study and claim files, for editors."""
    from octopus_check.claims.reference import reference
    from octopus_check.claims.schema import json_schema

    say(reference().rstrip() if markdown else json.dumps(json_schema(), indent=1))
