"""The command that starts a study from other people's files."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from octopus_check.cli.common import say
from octopus_check.core.files import shown

app = typer.Typer()


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(help="JSON, JSON Lines, CSV or Parquet files, or folders of them.")],
    into: Annotated[Path, typer.Option(help="The folder of the new study.", metavar="DIR")] = Path("imported"),
    url: Annotated[
        str | None, typer.Option(help="Where the current folder is published. The study then pins the files there.")
    ] = None,
) -> None:
    """Write a study that reads released results, with its guesses as comments."""
    from octopus_check.explore.importing import import_study

    imported = import_study(files, into, url)
    say(f"skipped: {cause}" for cause in imported.skipped)
    say(f"wrote {shown(path)}" for path in imported.written)
    for problem in imported.unsettled:
        say(f"still to settle in {problem}".split("\n"))
    say(f"Check the guesses, put in the paper's figures, and run: pytest {shlex.quote(str(into))}")
