"""The command line: a thin shell over the Python API. Commands import what they need when they run."""

import sys
from collections.abc import Sequence

import typer

from octopus_check.cli import cache, exploring, importing, samples, studies
from octopus_check.core.display import printable, tolerate_any_text
from octopus_check.core.errors import ClaimError
from octopus_check.core.garbage import collect_seldom

app = typer.Typer(
    help="Check claims about sparse-autoencoder features.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks show local variables, which could hold a key
    rich_markup_mode=None,
)
for module in (studies, importing, samples, exploring):
    app.add_typer(module.app)
app.add_typer(cache.app, name="cache")

LISTS = ("--features", "--each-feature", "--coefficients", "--prompts", "--lemmas", "--metrics", "--over")


def spread(arguments: Sequence[str]) -> list[str]:
    """`--features 1 2` as `--features=1 --features=2`, since options take one value each."""
    spread_out, option = [], None
    for argument in arguments:
        if argument.startswith("--") or argument == "-i":
            option = argument if argument in LISTS else None
            spread_out += [] if option else [argument]
        else:
            spread_out += [f"{option}={item}" for item in argument.split(",") if item] if option else [argument]
    return spread_out


def main() -> None:
    collect_seldom()
    tolerate_any_text(sys.stdout, sys.stderr)
    try:
        app(spread(sys.argv[1:]), prog_name="octopus-check")
    except ClaimError as error:
        sys.exit(f"error: {printable(str(error))}")
