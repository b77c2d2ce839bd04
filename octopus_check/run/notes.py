"""How a verdict came about: its units, looks, choices and interventions. What weakens it is a remark instead."""

from collections import Counter
from collections.abc import Iterator

from octopus_check.checks.fairness import reasons_of
from octopus_check.claims.rounds import Schedule, modes_of, size_at, sweeps_of
from octopus_check.claims.scope import template_notes, unit_notes
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Member
from octopus_check.core.parsing.providers import provider_notes
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.rules.broken_text import flagged_candidates
from octopus_check.evidence.rules.one_difference import differences
from octopus_check.evidence.view import View
from octopus_check.run.examples import EXAMPLES, shortened
from octopus_check.run.prompt_texts import texts_at_hand
from octopus_check.run.results import Result
from octopus_check.stats.members import named, noun_of


def member_name(view: View) -> str:
    """What its populations consist of: `feature` or `component`."""
    reads = (read for read in view.claim_check.check.leading_reads() if view.pick(read[0]).population)
    return noun_of(member for read in reads for member in view.any_arm(*read).features)


def notes_on(view: View, schedule: Schedule, result: Result) -> list[str]:
    claim_check, check, cells = view.claim_check, view.claim_check.check, result.cells
    notes = [*template_notes(claim_check), *check.notes(view), *_choice_notes(view), *_population_notes(view)]
    notes += result.member_notes
    if reasons_of(check):
        notes += [f"The arms differ in {key} ({how})." for key, how in differences(view).items()]
    if (seed := view.claim.variation.rerun) is not None:
        notes.append(f"Judged on new samples, with --claims-seed {seed}.")
    spellings = unit_notes(claim_check) or _spelling_notes(view)
    notes += spellings
    own = [cell for cell in cells if cell.metric == cells[0].metric]
    if repeats := sum(cell.n - cell.independent for cell in own):
        what = "another's prompt or text" if spellings else "another"
        notes.append(f"{repeats} of {sum(cell.n for cell in own)} samples repeat {what}, and add no certainty.")
    if len(schedule.looks) > 1:
        notes.append(f"Judged on {_extent(view)}, allowing for {len(schedule.looks)} looks.")
    if schedule.family > 1:
        notes.append(f"The error rate is shared among {schedule.family} checks (Bonferroni).")
    modes = modes_of(claim_check)
    notes += provider_notes(
        check, *modes, *(leaf for metric in claim_check.metrics for leaf in view.registry.leaves(metric))
    )
    notes += [note for sweep in sweeps_of(claim_check) for note in _steering_notes(sweep, result.origins[sweep.name])]
    return list(dict.fromkeys(notes))


def _steering_notes(sweep: Sweep, origin: Origin) -> Iterator[str]:
    if sweep.spec.intervention:
        yield f"The intervention of sweep {sweep.name!r} is known only by its description: {sweep.spec.intervention}"
    if sweep.system is not None:
        yield f"Sweep {sweep.name!r} has the system prompt {shortened(sweep.system)!r}."
    for each in sweep.spec.interventions:
        if each.vector and (fit := each.vector.mean_difference):
            of, over = ", ".join(fit.of), ", ".join(fit.over)
            yield f"Sweep {sweep.name!r} steers along the mean on {of} minus the mean on {over}."
    if origin.features:
        listed = _listed(origin.features, sweep.directions_in_a_cell)
        yield f"Sweep {sweep.name!r} has the {noun_of(origin.features)}s {listed}."


def _listed(features: tuple[Member, ...], together: int) -> str:
    groups = ["+".join(map(str, features[start : start + together])) for start in range(0, len(features), together)]
    return named(groups)


def _choice_notes(view: View) -> Iterator[str]:
    for selection, choice in view.choices.items():
        assert selection.choose is not None
        picked, counts = view.pick(selection), Counter(choice.doses)
        chosen = f"coefficient {choice.doses[0]:g} was chosen"
        if picked.directions:
            listed = ", ".join(f"{at:g} for {count}" for at, count in sorted(counts.items()))
            noun = member_name(view) if picked.population else "direction"
            chosen = f"each {noun} has its own coefficient ({listed}), chosen"
        metric = view.claim_check.check.choice_metric(selection)
        passed_over = f" Broken text ruled out {', '.join(f'{at:g}' for at in choice.passed_over)}"
        if any(view.claim.covers(selection.candidates, arm.selection) for arm in flagged_candidates(view)):
            metric += " among the unbroken samples"
        if not choice.broken.all():
            yield (
                f"In {picked.sweep}, {chosen} for the {selection.choose.best or 'highest'} {metric} on "
                f"{', '.join(selection.choose.prompts)}, and judged on {', '.join(selection.prompts or ())}."
            ) + f"{passed_over}{' for some' * bool(picked.directions)}." * bool(choice.passed_over)


def _population_notes(view: View) -> Iterator[str]:
    check = view.claim_check.check
    if check.judges_features and not check.share_of_features:
        for picked in (picked for picked in map(view.pick, check.selections().values()) if picked.population):
            yield (
                f"This is about the average of {picked.directions} {member_name(view)}s, which a few of them can "
                "carry. `share_of_features` judges them one by one."
            )


def _extent(view: View) -> str:
    """How much of a sweep in rounds this look has read."""
    sizes = [
        f"{size_at(sweep, view.look)} of at most {sweep.spec.samples.max}"
        for sweep in sweeps_of(view.claim_check)
        if sweep.spec.samples and sweep.spec.samples.max
    ]
    samples = f"{' and '.join(dict.fromkeys(sizes))} samples a cell"
    listed = {unit.name for each in view.claim_check.check.selections().values() for unit in view.units.listed(each)}
    read = {name for each in view.claim_check.check.selections().values() for name in view.unit_names(each)}
    return samples if read == listed else f"{len(read)} of {len(listed)} prompts and {samples}"


def _spelling_notes(view: View) -> list[str]:
    selections = view.claim_check.check.selections().values()
    merged = sorted({unit.spellings for each in selections for unit in view.units.read(each) if unit.spellings[1:]})
    if not merged:
        return []
    texts = texts_at_hand(view)
    named = [", ".join(repr(shortened(texts.get(each, each))) for each in own[:EXAMPLES]) for own in merged[:EXAMPLES]]
    return [
        f"{sum(map(len, merged))} prompts differ only in case, spacing or punctuation, and count as {len(merged)}; "
        f"for example {'; '.join(named)}."
    ]
