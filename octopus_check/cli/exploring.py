"""Commands that look at features, and that go from a behaviour to claims."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from octopus_check.cli.common import Html, StudyArgument, numbers, say, with_session

if TYPE_CHECKING:
    from octopus_check.explore.trials import Findings
    from octopus_check.session import Session

app = typer.Typer()
FeaturesOption = Annotated[list[str] | None, typer.Option(help="One or more features.")]
Coefficients = Annotated[list[str] | None, typer.Option(help="By default -0.6 -0.3 0.3 0.6; 0 is always added.")]
ScaleOption = Annotated[Literal["residual", "absolute"], typer.Option(help="The unit of coefficients.")]
SamplesOption = Annotated[int, typer.Option(min=1, help="For each cell.")]


def _present(session: "Session", found: "Findings", html: Path | None, writes_claims: bool = True) -> None:
    from octopus_check.core.files import shown
    from octopus_check.report import text

    say(*map(text.table_lines, found.tables), map(text.wrote, found.claims))
    _write_page(session, found, html)
    if found.claims:
        say(f"Confirm them on new samples with: pytest {shown(found.claims[0].parent)}")
    elif writes_claims:
        say("Nothing was clear enough to write as a claim. More prompts help most.")


def _write_page(session: "Session", found: "Findings", html: Path | None) -> None:
    from octopus_check.report import text
    from octopus_check.report.outputs import Outputs

    if html:
        say(map(text.wrote, Outputs(html=html).write(*found.report(session))))


def _doses(written: list[str] | None) -> dict[str, Any]:
    from octopus_check.core.parsing.values import number

    return {"coefficients": numbers(written, number)} if written else {}


@app.command()
@with_session
def inspect(
    session: "Session",
    study: StudyArgument,
    feature: Annotated[str | None, typer.Argument(help="A feature of the study's SAE.")] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="Mark the feature in this text, or list the features that fire on it.")
    ] = None,
    prompts: Annotated[list[str] | None, typer.Option(help="Search these prompt sets too.")] = None,
    file: Annotated[list[Path] | None, typer.Option(help="Search the texts of this prompt file too.")] = None,
    reference: Annotated[bool, typer.Option(help="Search the study's corpus, or else the reference text.")] = True,
    top: Annotated[int | None, typer.Option(min=1, help="A feature's contexts (8), or a text's features (20).")] = None,
    explain: Annotated[
        str | None, typer.Option(help="Test this label of the feature, and write it as a claim.")
    ] = None,
    above: Annotated[str, typer.Option(help="The AUROC that the label must pass.")] = "0.7",
    html: Html = None,
) -> None:
    """Show what a feature fires on and points at, or which features fire on a text."""
    from octopus_check.core.parsing.values import amount
    from octopus_check.core.parsing.values import feature as read_feature
    from octopus_check.explore.inspection import inspect as find
    from octopus_check.report import text as report_text

    found = find(
        session,
        study,
        None if feature is None else numbers([feature], read_feature)[0],
        text=text or (),
        prompts=prompts or (),
        files=file or (),
        reference=reference,
        top=top,
        explain=explain,
        above=numbers([above], amount)[0],
    )
    say(found.title, found.headline, "", *(report_text.table_lines(each, len(each.rows)) for each in found.tables))
    for result in found.results:
        say(
            f"{result.verdict}: {report_text.one_line(result.claim)}",
            [f"  {line}" for line in report_text.verdict_lines(result)],
        )
    say(map(report_text.wrote, found.claims))
    _write_page(session, found, html)


@app.command()
@with_session
def discover(
    session: "Session",
    study: StudyArgument,
    target: Annotated[str, typer.Option(help="The prompt set that shows the behaviour.")],
    control: Annotated[str, typer.Option(help="A prompt set that does not.")],
    samples: SamplesOption = 20,
    recorded: Annotated[list[Path] | None, typer.Option(help="Take the samples from this recording.")] = None,
    lemmas: Annotated[list[str] | None, typer.Option(help="The cluster, in place of finding it.")] = None,
    target_rate: Annotated[str, typer.Option(help="A cluster lemma's least rate in the target.")] = "20%",
    control_rate: Annotated[str, typer.Option(help="Its greatest rate in the controls.")] = "5%",
    top: Annotated[int, typer.Option(min=1, help="Features to keep.")] = 50,
    resamples: Annotated[int, typer.Option(min=20)] = 500,
    permutations: Annotated[int, typer.Option(min=20)] = 200,
    unit: Annotated[
        Literal["prompt", "sample"], typer.Option(help="What is resampled; the paper used sample.")
    ] = "prompt",
    html: Html = None,
) -> None:
    """Find the nouns that mark a behaviour, and the features that go with them."""
    from octopus_check.core.parsing.values import amount
    from octopus_check.explore.discover import discover as find

    least, most = numbers([target_rate, control_rate], amount)
    found = find(
        session,
        study,
        target,
        control,
        samples=samples,
        recorded=recorded or (),
        lemmas=lemmas or (),
        target_rate=least,
        control_rate=most,
        top=top,
        resamples=resamples,
        permutations=permutations,
        unit=unit,
    )
    _present(session, found, html)


@app.command()
@with_session
def screen(
    session: "Session",
    study: StudyArgument,
    top: Annotated[int, typer.Option(min=1, help="How many of the discovered features.")] = 50,
    features: FeaturesOption = None,
    prompts: Annotated[
        list[str] | None, typer.Option(help="Prompt sets; by default the target and the control.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="By default, the nouns of each feature's top samples.")] = None,
    coefficients: Coefficients = None,
    scale: ScaleOption = "residual",
    samples: SamplesOption = 8,
    rule: Annotated[
        Literal["calibrated", "paper"], typer.Option(help="`paper` is the revised paper's.")
    ] = "calibrated",
    correction: Annotated[bool, typer.Option(help="Allow for the number of features.")] = True,
    html: Html = None,
) -> None:
    """Class the dose-response of many features."""
    from octopus_check.core.parsing.values import feature
    from octopus_check.explore.screen import screen as find

    found = find(
        session,
        study,
        top=top,
        features=numbers(features, feature),
        prompts=prompts or (),
        metric=metric,
        scale=scale,
        samples=samples,
        rule=rule,
        correction=correction,
        **_doses(coefficients),
    )
    _present(session, found, html)


@app.command()
@with_session
def matrix(
    session: "Session",
    study: StudyArgument,
    features: Annotated[list[str], typer.Option(help="Two or more features.")],
    target: Annotated[str | None, typer.Option(help="By default, discovery's.")] = None,
    control: Annotated[str | None, typer.Option(help="By default, discovery's.")] = None,
    metric: Annotated[str | None, typer.Option(help="By default, discovery's cluster.")] = None,
    coefficients: Coefficients = None,
    scale: ScaleOption = "residual",
    samples: SamplesOption = 8,
    random: Annotated[int, typer.Option(min=0, help="Random directions; fewer than 19 can show nothing.")] = 19,
    html: Html = None,
) -> None:
    """Steer features alone, in pairs and together, against fair controls."""
    from octopus_check.core.parsing.values import feature
    from octopus_check.explore.matrix import matrix as find

    found = find(
        session,
        study,
        numbers(features, feature),
        target=target,
        control=control,
        metric=metric,
        scale=scale,
        samples=samples,
        random=random,
        **_doses(coefficients),
    )
    _present(session, found, html)


@app.command()
@with_session
def relabel(
    session: "Session",
    study: StudyArgument,
    feature: Annotated[int, typer.Option(min=0)],
    model: Annotated[str, typer.Option(help="The judge: a hub id, a folder, or its name at the endpoint.")],
    endpoint: Annotated[str | None, typer.Option(help="An OpenAI-compatible base address.")] = None,
    coefficient: float = 0.3,
    scale: ScaleOption = "residual",
    labellers: Annotated[int, typer.Option(min=1)] = 2,
    reply_tokens: Annotated[int, typer.Option(min=1)] = 48,
    html: Html = None,
) -> None:
    """Have a judge model label a feature blindly, from unsteered and from steered samples."""
    from octopus_check.explore.relabel import relabel as find

    found = find(
        session,
        study,
        feature,
        model,
        endpoint=endpoint,
        coefficient=coefficient,
        scale=scale,
        labellers=labellers,
        reply_tokens=reply_tokens,
    )
    _present(session, found, html, writes_claims=False)


@app.command()
@with_session
def attribute(
    session: "Session",
    study: StudyArgument,
    prompts: Annotated[list[str], typer.Option(help="Prompt sets with answers. Without sources, parts are zeroed.")],
    over: Annotated[
        Literal["features", "heads", "neurons"] | None,
        typer.Option(help="By default features, or heads if the study has no SAE."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(help="By default answer_margin, or with no foils answer_logprob.")
    ] = None,
    positions: Annotated[str, typer.Option(help="As in a claim: all, last, '[2, -3]' or '{field: NAME}'.")] = "all",
    mean_of: Annotated[list[str] | None, typer.Option(help="Replace parts by their mean on these sets.")] = None,
    top: Annotated[int, typer.Option(min=1, max=1000, help="How many to list.")] = 10,
    html: Html = None,
) -> None:
    """Rank the features, heads or neurons that matter for a task."""
    from octopus_check.core.files import shown
    from octopus_check.core.parsing import yaml_file
    from octopus_check.explore.attribute import attribute as find
    from octopus_check.report import text

    where = yaml_file.parse(Path("--positions"), positions).data
    found = find(session, study, prompts, over=over, metric=metric, positions=where, mean_of=mean_of or (), top=top)
    say(found.title, found.headline, "", *(text.table_lines(each, top + 1) for each in found.tables))
    say(map(text.wrote, found.claims))
    _write_page(session, found, html)
    unclear = "No effect was clear enough to write as a claim. More prompts help most."
    say(f"Judge it on the unseen prompts with: pytest {shown(found.claims[0])}" if found.claims else unclear)


@app.command()
@with_session
def challenge(
    session: "Session",
    check: Annotated[str, typer.Argument(help="One check, as pytest names it: FILE::NAME.")],
    tokens: Annotated[int, typer.Option(min=1, help="The most to generate or read, cached or not.")] = 100_000,
    over: Annotated[
        list[str] | None, typer.Option(help="Search only some of: prompts, rewordings, doses, sampling.")
    ] = None,
    html: Html = None,
) -> None:
    """Search for prompts and settings under which a check is refuted, and write them as a claim."""
    from octopus_check.explore.challenge import OVER
    from octopus_check.explore.challenge import challenge as find
    from octopus_check.report import text

    found = find(session, check, tokens=tokens, over=over or OVER)
    say(found.title, "", *map(text.table_lines, found.tables), found.headline, map(text.wrote, found.claims))
    _write_page(session, found, html)
