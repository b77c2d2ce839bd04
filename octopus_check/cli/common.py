"""What commands share: the options that make a session, and plain printing."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from octopus_check.core.display import printable
from octopus_check.core.errors import ClaimError, needing_packages, traceback_text
from octopus_check.core.options import EnginePath, EvidenceMode, Options, default_cache

if TYPE_CHECKING:
    from octopus_check.claims.claim import Claim
    from octopus_check.session import Session

CacheFolder = Annotated[Path | None, typer.Option(help="The sample cache.", metavar="DIR")]
Html = Annotated[Path | None, typer.Option(help="Write an HTML report.", metavar="FILE")]
Paths = Annotated[list[Path], typer.Argument(help="Studies, folders or claim files.")]
StudyArgument = Annotated[Path, typer.Argument(help="A folder with an octopus.yaml.")]


def _options(
    evidence: Annotated[EvidenceMode, typer.Option(help="Where evidence comes from.")] = "auto",
    cache: CacheFolder = None,
    device: Annotated[str | None, typer.Option(help="cpu, mps, cuda or cuda:N.")] = None,
    engine: Annotated[EnginePath, typer.Option(help="The decoding path.")] = "auto",
    workers: Annotated[int, typer.Option(help="Run the model in this many processes.")] = 0,
    scheduler: Annotated[str | None, typer.Option(help="Run the model on this Dask cluster.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="Consent to python, remote-code or a judge's address.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Draw new samples, which this seeds.", metavar="N")] = None,
    traceback: Annotated[bool, typer.Option("--traceback", help="Show the traceback of each error's cause.")] = False,
    log_level: Annotated[Literal["info", "debug"] | None, typer.Option(help="Log each step to stderr.")] = None,
) -> Options:
    if log_level:
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
        logging.getLogger("octopus_check").setLevel(log_level.upper())
    consents = tuple(allow or ())
    return Options(
        evidence, cache or default_cache(), device, engine, workers, scheduler, consents, sys.stderr, traceback, seed
    )


def with_session(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above, and pass it the session that they make as its first argument."""
    shared = inspect.signature(_options).parameters

    @functools.wraps(command)
    def wrapped(**arguments: Any) -> None:
        from octopus_check.session import Session

        with Session(_options(**{name: arguments.pop(name) for name in shared})) as session:
            try:
                with needing_packages():
                    command(session, **arguments)
            except ClaimError as error:
                if session.options.traceback:
                    typer.echo(printable(traceback_text(error)), err=True)
                raise

    parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
    vars(wrapped)["__signature__"] = inspect.Signature(parameters)
    wrapped.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapped


def say(*lines: str | Iterable[str]) -> None:
    for part in lines:
        for line in [part] if isinstance(part, str) else part:
            typer.echo(printable(line))


def valid_claims(session: "Session", *paths: Path) -> list["Claim"]:
    claims, broken = session.claims(*paths)
    if broken:
        raise ClaimError("\n".join(line for result in broken for line in result.grounds))
    return claims


def numbers(written: Iterable[str] | None, read: Callable[[object], Any]) -> list[Any]:
    """Numbers on the command line are read as they are in files."""
    try:
        return [read(each) for each in written or ()]
    except ValueError as error:
        raise ClaimError(str(error)) from error
