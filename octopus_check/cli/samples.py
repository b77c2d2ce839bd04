"""Commands that show and export samples."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from octopus_check.cli.common import StudyArgument, say, valid_claims, with_session
from octopus_check.cli.steering import HELP, SteeringTrial
from octopus_check.core.display import printable
from octopus_check.core.errors import ClaimError, unknown

if TYPE_CHECKING:
    from octopus_check.claims.claim import Claim
    from octopus_check.claims.sweeps.sweep import Sweep
    from octopus_check.core.data.samples import Sample
    from octopus_check.session import Session

app = typer.Typer()
STEER_METRICS = {True: ("correct",), False: ("answer_logprob", "answer_margin", "loss", "kl")}  # by `generate`


def _print_sample(sample: "Sample", label: str = "", marked: str | None = None) -> None:
    text = (marked or sample.text).strip()
    if sample.encoded:  # the text that was read holds its prompt
        say(f"> {text}{label}")
        return
    thinking = [textwrap.indent(sample.thinking, "  (thinking) ")] if sample.thinking else []
    say(f"> {sample.prompt}{label}", thinking, textwrap.indent(text, "  "), "")


def _labels(session: "Session", sweep: "Sweep", samples: list["Sample"], metrics: list[str]) -> list[list[str]]:
    """For each sample, what each metric says of it, and why it is broken if it is."""
    labels: list[list[str]] = [[] for _ in samples]
    for metric in metrics:
        values, reasons = session.values(sweep, metric, samples), session.reasons(sweep, metric, samples)
        for own, value, reason in zip(labels, values, reasons, strict=True):
            says = ("no", "yes")[int(value)] if sweep.registry[metric].is_rate else f"{value:.4g}"
            own.append(f"{metric}: {says} ({reason})" if reason else f"{metric}: {says}")
    if "degenerate" not in metrics:
        for own, reason in zip(labels, session.reasons(sweep, "degenerate", samples), strict=True):
            own += [f"broken: {reason}"] if reason else []
    return labels


def _one_claim(session: "Session", file: Path) -> "Claim":
    if file.is_dir():
        raise ClaimError(f"{file} is a folder; name one claim file")
    return valid_claims(session, file)[0]


@app.command()
@with_session
def steer(
    session: "Session",
    study: StudyArgument,
    features: Annotated[list[str] | None, typer.Option("--features", "--feature", help="One or more features.")] = None,
    each_feature: Annotated[list[str] | None, typer.Option(help="Features to steer one at a time.")] = None,
    random_features: Annotated[int | None, typer.Option(min=1, help="This many random live features.")] = None,
    mean_difference: Annotated[
        tuple[str, str] | None, typer.Option(help="Two prompt sets to fit a direction on.", metavar="OF OVER")
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system prompt, alone or with steering.")] = None,
    coefficients: Annotated[
        list[str] | None, typer.Option(help="By default 0, 0.3 and 0.6 residual norms, or 0, 1 and 2 activations.")
    ] = None,
    scale: Annotated[
        Literal["absolute", "residual", "activation"] | None, typer.Option(help="By default, residual.")
    ] = None,
    prompt: Annotated[list[str] | None, typer.Option(help="A prompt's text.")] = None,
    prompts: Annotated[list[str] | None, typer.Option(help="Prompt sets; by default the study's first prompt.")] = None,
    samples: Annotated[int, typer.Option(min=1)] = 2,
    generate: Annotated[bool, typer.Option(help="With --no-generate, read the prompts and their answers.")] = True,
    interactive: Annotated[
        bool, typer.Option("--interactive", "-i", help="Keep the model, and ask for the next dose, prompt or feature.")
    ] = False,
) -> None:
    """Show a few completions at chosen coefficients, or what steering does to texts that are read."""
    directions = features, each_feature, random_features, mean_difference
    trial = SteeringTrial(*directions, system, coefficients, scale, prompt, prompts, samples, generate)
    _show_trial(session, study, trial)
    if interactive:
        typer.echo(HELP, err=True)
    while interactive and (line := _next_line()):
        try:
            _show_trial(session, study, changed := trial.after(line))
            trial = changed
        except ClaimError as error:
            typer.echo(f"error: {printable(str(error))}", err=True)
        except KeyboardInterrupt:  # gives up this trial, and keeps the model
            typer.echo(err=True)


def _next_line() -> str:
    typer.echo("steer> ", err=True, nl=False)
    return sys.stdin.readline().strip()


def _show_trial(session: "Session", study: Path, trial: SteeringTrial) -> None:
    sweep = trial.sweep(session, study)
    drawn = session.origin(sweep).features
    metrics = [metric for metric in STEER_METRICS[trial.generate] if session.is_measurable(sweep, metric)]
    cells = session.samples(sweep)
    listed = [sample for found in cells.values() for sample in found]
    labels = dict(zip(listed, _labels(session, sweep, listed, metrics), strict=True))
    for point, found in cells.items():
        place = f"at {point.coefficient:g}" + (f"; feature {drawn[point.direction]}" if drawn else "")
        for sample in found:
            _print_sample(sample, f"  [{'; '.join([place, *labels[sample]])}]")


@app.command()
@with_session
def show(
    session: "Session",
    check: Annotated[
        str, typer.Argument(help="A pytest id, FILE::NAME; the name may be left out if there is one check.")
    ],
    limit: Annotated[int, typer.Option(min=0, help="Samples for each cell; 0 shows all.")] = 2,
    only: Annotated[Literal["yes", "no"] | None, typer.Option(help="Only samples where the metric says this.")] = None,
) -> None:
    """Print the samples behind a check, and the tokens that the model was given for each prompt."""
    from octopus_check.report.text import failure_text

    file, _, name = check.partition("::")
    checks = {claim_check.name: claim_check for claim_check in _one_claim(session, Path(file)).checks}
    if (claim_check := checks.get(name or (next(iter(checks)) if len(checks) == 1 else ""))) is None:
        raise ClaimError(unknown("check", name, checks))
    [result] = session.judge([claim_check])
    if result.verdict == "error":
        raise ClaimError(failure_text(result))
    say(failure_text(result.model_copy(update={"examples": []})), "")
    by_first = {
        own[0]: own for own in map(claim_check.check.metrics_of, claim_check.check.selections().values()) if own
    }
    by_first = by_first or {claim_check.check.coherence: [claim_check.check.coherence]}
    inputs: set[tuple[str, ...]] = set()  # those that have been printed
    for need in (need for need in session.needs(claim_check) if need.metric in by_first):
        metrics = by_first[need.metric]
        tokens = session.tokens(need.sweep, sorted({point.prompt for point in need.points}))
        for point, samples in session.samples(need.sweep, need.points, need.size).items():
            values = session.values(need.sweep, metrics[0], samples)
            marked = dict(zip(samples, session.marked(need.sweep, metrics[0], samples), strict=True))
            listed = zip(samples, values, _labels(session, need.sweep, samples, metrics), strict=True)
            chosen = [
                (sample, says) for sample, value, says in listed if only is None or bool(value) == (only == "yes")
            ]
            if chosen and (given := tuple(tokens.get(point.prompt, ()))) and given not in inputs:
                inputs.add(given)
                say(f"tokens: {list(given)}")
            for sample, says in chosen[: limit or None]:
                direction = f", direction {point.direction}" * bool(need.sweep.directions)
                label = f"  [{need.sweep.name} at {point.coefficient:g}{direction}; {', '.join(says)}]"
                _print_sample(sample, label, marked[sample])


@app.command()
@with_session
def export(
    session: "Session",
    claim: Annotated[Path, typer.Argument(help="A claim file.")],
    output: Annotated[Path, typer.Argument(help="A .json, .jsonl or .csv file.")],
    sweep: Annotated[str | None, typer.Option(help="The sweep, if the claim has several.")] = None,
    metrics: Annotated[list[str] | None, typer.Option(help="By default, those that need only the text.")] = None,
) -> None:
    """Write a sweep's samples and metric values as a recording to publish."""
    from octopus_check.core.digests import file_sha256

    found = _one_claim(session, claim)
    sweeps = found.all_sweeps
    if (chosen := sweeps.get(sweep or (next(iter(sweeps)) if len(sweeps) == 1 else ""))) is None:
        raise ClaimError(f"name the sweep with --sweep. Valid choices: {', '.join(sweeps) or 'it has none'}")
    written = session.export(found, chosen, output, metrics)
    say(f"wrote {len(written)} samples to {output}", f"sha256: {file_sha256(output)}")
    say(f"not measured: {name} ({why})" for name, why in written.unmeasured.items())
