"""Commands that show and export samples."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from octopus_check.cli.common import Study, numbers, say, valid_claims, with_session
from octopus_check.common.errors import ClaimError, unknown

if TYPE_CHECKING:
    from octopus_check.datatypes.samples import Sample
    from octopus_check.run.session import Session
    from octopus_check.studies.claims import Claim, Sweep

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


def _doses(coefficients: list[str] | None, scale: str | None) -> dict[str, Any]:
    from octopus_check.parsing.values import number

    doses = numbers(coefficients or (["0", "1", "2"] if scale == "activation" else ["0", "0.3", "0.6"]), number)
    if scale is None and max(map(abs, doses)) > 10:
        raise ClaimError(
            "coefficients are in residual norms, so these are huge; say --scale absolute or --scale residual"
        )
    return {"coefficients": doses, "scale": scale or "residual"}


@app.command()
@with_session
def steer(
    session: "Session",
    study: Study,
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
) -> None:
    """Show a few completions at chosen coefficients, or what steering does to texts that are read."""
    vector = mean_difference and {"mean_difference": {"of": mean_difference[0], "over": mean_difference[1]}}
    given = {"features": features, "each_feature": each_feature, "random_features": random_features, "vector": vector}
    keys: dict[str, Any] = {key: value for key, value in given.items() if value}
    if not keys and (system is None or coefficients or scale):
        raise ClaimError("say what to steer: --features, --each-feature, --random-features or --mean-difference")
    if keys:
        keys |= _doses(coefficients, scale)
    if random_features and not coefficients:  # a control has no unsteered cells
        keys["coefficients"].remove(0)
    if system is not None:
        keys["system"] = system
    sets = session.study(study).prompts
    if not (prompt or prompts or sets):
        raise ClaimError("the study has no prompts; give --prompt TEXT")
    chosen: dict[str, Any] = {"typed": prompt} if prompt else {}
    if not (prompt or prompts):
        first = session.prompts(next(iter(sets.values())))[0]
        messages = [{"role": role, "content": content} for role, content in first.messages]
        written = {"messages": messages, "answer": first.answer, "foils": list(first.foils)}
        chosen = {"first": [{key: value for key, value in written.items() if value}]}
    keys |= {"prompts": [*chosen, *(prompts or ())]} | ({"samples": samples} if generate else {"generate": False})
    sweep = session.define_sweep(study, keys, prompts=chosen)
    drawn = session.origin(sweep).features
    metrics = [metric for metric in STEER_METRICS[generate] if session.is_measurable(sweep, metric)]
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
    """Print the samples behind a check."""
    from octopus_check.report.text import failure_text

    file, _, name = check.partition("::")
    checks = {bound.name: bound for bound in _one_claim(session, Path(file)).checks}
    if (bound := checks.get(name or (next(iter(checks)) if len(checks) == 1 else ""))) is None:
        raise ClaimError(unknown("check", name, checks))
    [result] = session.judge([bound])
    if result.verdict == "error":
        raise ClaimError(failure_text(result))
    say(failure_text(result.model_copy(update={"examples": []})), "")
    by_first = {own[0]: own for own in map(bound.check.metrics_of, bound.check.selections().values()) if own}
    by_first = by_first or {bound.check.coherence: [bound.check.coherence]}
    for need in (need for need in session.needs(bound) if need.metric in by_first):
        metrics = by_first[need.metric]
        for point, samples in session.samples(need.sweep, need.points, need.size).items():
            values = session.values(need.sweep, metrics[0], samples)
            marked = dict(zip(samples, session.marked(need.sweep, metrics[0], samples), strict=True))
            listed = zip(samples, values, _labels(session, need.sweep, samples, metrics), strict=True)
            chosen = [
                (sample, says) for sample, value, says in listed if only is None or bool(value) == (only == "yes")
            ]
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
    from octopus_check.common.digests import file_sha256

    found = _one_claim(session, claim)
    sweeps = found.all_sweeps
    if (chosen := sweeps.get(sweep or (next(iter(sweeps)) if len(sweeps) == 1 else ""))) is None:
        raise ClaimError(f"name the sweep with --sweep. Valid choices: {', '.join(sweeps) or 'it has none'}")
    written = session.export(found, chosen, output, metrics)
    say(f"wrote {len(written)} samples to {output}", f"sha256: {file_sha256(output)}")
    say(f"not measured: {name} ({why})" for name, why in written.unmeasured.items())
