"""Commands on the cache."""

import time
from typing import Annotated

import typer

from octopus_check.cli.common import CacheFolder, say
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.limits import MIB
from octopus_check.core.options import default_cache

app = typer.Typer(help="List and prune the sample cache.", invoke_without_command=True)


@app.callback()
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_cache()


@app.command("list")
def list_cache(cache: CacheFolder = None) -> None:
    """Show what the cache holds for each model."""
    from octopus_check.backend.cache import Cache
    from octopus_check.report.text import table

    store = Cache(cache or default_cache())
    rows = [
        [
            each.model,
            f"{each.cells:,}",
            f"{each.samples:,}",
            f"{each.tokens:,}",
            time.strftime("%Y-%m-%d", time.localtime(each.used)),
        ]
        for each in store.holdings()
    ]
    say(
        f"{store.path}: {store.path.stat().st_size / MIB:.1f} MiB",
        table([["model", "cells", "samples", "tokens", "last used"], *rows]),
    )


@app.command()
def prune(
    older_than: Annotated[float | None, typer.Option(min=0, metavar="DAYS", help="Unused for this long.")] = None,
    model: Annotated[str | None, typer.Option(help="Of this model, as `cache list` names it.")] = None,
    cache: CacheFolder = None,
) -> None:
    """Remove samples. They can be generated again."""
    from octopus_check.backend.cache import Cache

    if older_than is None and model is None:
        raise ClaimError("say what to remove, with --older-than DAYS (0 for everything) or --model NAME")
    store = Cache(cache or default_cache())
    if model and model not in (models := [each.model for each in store.holdings()]):
        raise ClaimError(unknown("model", model, models))
    say(f"removed {store.prune(model=model, days=older_than or 0):,} samples")
