"""What a reader should know of the design behind a verdict: its units, its looks and its choices."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from octopus_check.checks.guard import guarded_arms
from octopus_check.evidence.view import View
from octopus_check.parsing.providers import provider_notes
from octopus_check.run.examples import EXAMPLES, shortened
from octopus_check.run.prompt_texts import texts_at_hand
from octopus_check.run.results import CellResult
from octopus_check.stats.shares import named
from octopus_check.studies.rounds import Schedule, size_at, sweeps_of
from octopus_check.studies.scope import unit_notes


def unit_name(view: View) -> str:
    """What the check's units are called: prompts, unless a recording names others."""
    return next((sweep.spec.unit for sweep in sweeps_of(view.bound)), "prompt")


def plural(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "ch", "sh")) else f"{noun}s"


def design_notes(view: View, schedule: Schedule, cells: list[CellResult]) -> list[str]:
    check = view.bound.check
    notes = [*_choice_notes(view), *_population_notes(view), *_blank_notes(view), *_scope_notes(view)]
    spellings = unit_notes(view.bound) or _spelling_notes(view)
    notes += spellings
    own = [cell for cell in cells if cell.metric == cells[0].metric]
    if repeats := sum(cell.n - cell.independent for cell in own):
        what = "another's prompt or text" if spellings else "another"
        notes.append(f"{repeats} of {sum(cell.n for cell in own)} samples repeat {what}, and add no certainty.")
    if len(schedule.looks) > 1:
        notes.append(f"Judged on {_extent(view)}, allowing for {len(schedule.looks)} looks.")
    if check.allow_incoherent:
        notes.append(f"Broken text counts as evidence: {check.allow_incoherent}")
    elif check.given("coherence") and guarded_arms(check, view):
        notes.append(f"Broken text is what `{check.coherence}` flags.")
    if schedule.family > 1:
        notes.append(f"The error rate is shared among {schedule.family} checks (Bonferroni).")
    leaves = [leaf for metric in view.bound.metrics for leaf in view.registry.leaves(metric)]
    notes += provider_notes(check, *leaves)
    return list(dict.fromkeys(notes + [note for leaf in leaves if (note := leaf.note())]))


def _scope_notes(view: View) -> Iterator[str]:
    check, unit = view.bound.check, unit_name(view)
    if any(len(view.unit_names(selection)) == 1 for selection in check.selections().values()):
        yield f"With one {unit}, this verdict is about that {unit} alone."
    elif check.unit == "sample" and not all(sweep.generates for sweep in sweeps_of(view.bound)):
        yield f"Nothing was sampled, so `unit: sample` compares the values on these very {plural(unit)}, and no others."


def _choice_notes(view: View) -> Iterator[str]:
    for selection, choice in view.choices.items():
        assert selection.choose is not None
        picked, counts = view.pick(selection), Counter(choice.doses)
        chosen = f"coefficient {choice.doses[0]:g} was chosen"
        if picked.directions:
            listed = ", ".join(f"{at:g} for {count}" for at, count in sorted(counts.items()))
            chosen = (
                f"each {'feature' if picked.population else 'direction'} has its own coefficient ({listed}), chosen"
            )
        metric = view.bound.check.choice_metric(selection)
        passed_over = f" Broken text ruled out {', '.join(f'{at:g}' for at in choice.passed_over)}"
        if not choice.broken.all():
            yield (
                f"In {picked.sweep}, {chosen} for the {selection.choose.best or 'highest'} {metric} on "
                f"{', '.join(selection.choose.prompts)}, and judged on {', '.join(selection.prompts or ())}."
            ) + f"{passed_over}{' for some' * bool(picked.directions)}." * bool(choice.passed_over)


def _population_notes(view: View) -> Iterator[str]:
    check = view.bound.check
    if check.share_of_features or not check.judges_features:
        return
    for selection, metric in check.leading_reads():
        if view.pick(selection).population:
            arm = view.arm(selection, metric)
            yield (
                f"This is about the average of {arm.directions} features, which a few of them can carry. "
                "`share_of_features` judges them one by one."
            )
            if arm.broken is not None:
                broken = [arm.features[index] for index in np.flatnonzero(arm.broken)]
                yield f"The limits allow for the worst where a feature's text is broken: {named(broken)}."


def _blank_notes(view: View) -> Iterator[str]:
    check, units = view.bound.check, plural(unit_name(view))
    for selection, metric in check.reads():
        if view.found(selection, metric).dropped:
            arm, blanks = view.any_arm(selection, metric), sum(view.found(selection, metric).dropped.values())
            lost = f", and with them {len(arm.lost):,} of {len(arm.lost) + len(arm.prompts):,} {units}" * bool(arm.lost)
            yield f"Blank values of {metric} {view.pick(selection).label} were dropped: {blanks:,}{lost}."
    reads = check.leading_reads()
    if len(reads) == 2 and any(view.found(*read).dropped for read in reads):
        first, second = (view.any_arm(*read) for read in reads)
        if first.lost & set(second.prompts) or second.lost & set(first.prompts):
            common = len(set(first.prompts) & set(second.prompts))
            yield f"The arms lost different {units}, so they are compared on the {common:,} that both have."


def _extent(view: View) -> str:
    """How much of a sweep in rounds this look has read."""
    sizes = [
        f"{size_at(sweep, view.look)} of at most {sweep.spec.samples.max}"
        for sweep in sweeps_of(view.bound)
        if sweep.spec.samples and sweep.spec.samples.max
    ]
    samples = f"{' and '.join(dict.fromkeys(sizes))} samples a cell"
    listed = {unit.name for each in view.bound.check.selections().values() for unit in view.units.listed(each)}
    read = {name for each in view.bound.check.selections().values() for name in view.unit_names(each)}
    return samples if read == listed else f"{len(read)} of {len(listed)} prompts and {samples}"


def _spelling_notes(view: View) -> list[str]:
    selections = view.bound.check.selections().values()
    merged = sorted({unit.spellings for each in selections for unit in view.units.read(each) if unit.spellings[1:]})
    if not merged:
        return []
    texts = texts_at_hand(view)
    named = [", ".join(repr(shortened(texts.get(each, each))) for each in own[:EXAMPLES]) for own in merged[:EXAMPLES]]
    return [
        f"{sum(map(len, merged))} prompts differ only in case, spacing or punctuation, and count as {len(merged)}; "
        f"for example {'; '.join(named)}."
    ]
