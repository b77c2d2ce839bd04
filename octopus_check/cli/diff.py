"""`diff`: what changed since a commit, or between two locks or reports."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from octopus_check.cli.common import say, with_session
from octopus_check.core.display import printable
from octopus_check.core.errors import ClaimError, explained, traceback_text
from octopus_check.core.files import write_text
from octopus_check.core.options import Options

if TYPE_CHECKING:
    from octopus_check.session import Session

FailOn = Literal["change", "loosening", "never"]
SAME, CHANGED, NOT_COMPARED, INVALID = range(4)  # exit statuses
app = typer.Typer()


@app.command()
@with_session
def diff(
    session: "Session",
    paths: Annotated[
        list[Path],
        typer.Argument(help="With --base: studies, folders or claim files. Otherwise two locks or JSON reports."),
    ],
    base: Annotated[str | None, typer.Option(help="The git commit to compare with.", metavar="REF")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write Markdown for a pull request.", metavar="FILE")] = None,
    fail_on: Annotated[
        FailOn, typer.Option(help="`loosening` lets added, stricter and renamed checks pass.")
    ] = "change",
    study: Annotated[Path | None, typer.Option(help="The two locks' study, if neither lies in it.")] = None,
) -> None:
    """Show what changed in claims, verdicts and effects.

    Exits 1 on a change, 2 if nothing could be compared, and 3 if a claim is invalid.
    """
    from octopus_check.review.between_files import InvalidClaims

    try:
        with explained("cannot compare"):  # a crash would exit with 1 too, and pass for a change
            if base is not None and study is None:
                status = _since(base, paths, markdown, fail_on, session.options)
            elif base is None and len(paths) == 2 and markdown is None and fail_on == "change":
                status = _between(paths[0], paths[1], study, session.options)
            else:
                raise ClaimError("give `--base REF PATH`, or else two locks or JSON reports and at most `--study`")
    except ClaimError as error:
        typer.echo(printable(traceback_text(error) if session.options.traceback else f"error: {error}"), err=True)
        status = INVALID if isinstance(error, InvalidClaims) else NOT_COMPARED
    raise typer.Exit(status)


def _since(base: str, paths: list[Path], markdown: Path | None, fail_on: FailOn, options: Options) -> int:
    from octopus_check.review.rendering import review_lines, review_markdown
    from octopus_check.review.since_commit import review

    found = review(base, paths, options)
    say(review_lines(found))
    if markdown:
        write_text(markdown, review_markdown(found))
    if found.of_kind("invalid"):
        return INVALID
    fails = {"change": bool(found.changes), "loosening": found.may_be_looser, "never": False}
    return CHANGED if fails[fail_on] else SAME


def _between(old: Path, new: Path, study: Path | None, options: Options) -> int:
    from octopus_check.report.text import difference_lines
    from octopus_check.review.between_files import difference

    found = difference(old, new, study, options)
    say(difference_lines(found), "This compares evidence alone. For changes to the claims, use --base.")
    return CHANGED if found.verdicts or found.moved else SAME
