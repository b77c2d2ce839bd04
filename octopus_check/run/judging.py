"""One check's verdict, and what a reader needs to understand it."""

import math
from pathlib import Path

from octopus_check.checks.base import Selection, Verdict
from octopus_check.checks.guard import broken_arms
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import shown
from octopus_check.common.tracing import traceback_text, unexpected
from octopus_check.evidence.live import setups_of
from octopus_check.evidence.sae_models import reasons_for_other_models
from octopus_check.evidence.view import View
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.providers import provider_notes
from octopus_check.run.examples import EXAMPLES, examples, shortened, why_broken
from octopus_check.run.results import CellResult, Result
from octopus_check.run.steering_notes import steering_notes
from octopus_check.stats.arms import Tally
from octopus_check.stats.estimates import Level
from octopus_check.stats.logic import Statement, decide
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.rounds import Schedule, size_at, sweeps_of


def check_id(bound: ClaimCheck) -> str:
    return f"{Path(shown(bound.claim.file.path)).as_posix()}::{bound.name}"


def outline(bound: ClaimCheck, verdict: Verdict) -> Result:
    claim, check = bound.claim, bound.check
    return Result(
        id=check_id(bound),
        verdict=verdict,
        expect=check.expect,
        file=shown(claim.file.path),
        line=bound.line,
        claim=claim.document.claim,
        source=claim.document.source,
        name=bound.name,
        check=check.key,
        reason=check.reason,
        tags=bound.tags,
        confidence=check.confidence,
        unit="sample" if check.pooled else check.unit,
    )


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, ClaimError | Invalid) else unexpected(error)


def broken_file(path: Path, error: ClaimError, traceback: bool) -> Result:
    return Result(
        id=f"{Path(shown(path)).as_posix()}::file",
        verdict="error",
        file=shown(path),
        grounds=str(error).split("\n"),
        traceback=traceback_text(error) if traceback else None,
    )


def verdict_of(view: View, alpha: float) -> tuple[Verdict, Statement]:
    statement = view.bound.check.statement(view)
    if broken_arms(view.bound.check, view):
        return "inconclusive", statement
    holds, refuted = decide(statement, alpha)
    return ("holds", statement) if holds else ("refuted", ~statement) if refuted else ("inconclusive", statement)


def explain(view: View, schedule: Schedule, verdict: Verdict, statement: Statement) -> Result:
    check = view.bound.check
    result = outline(view.bound, verdict)
    broken = broken_arms(check, view)
    result.grounds = [why_broken(view, arm) for arm in broken] or statement.grounds(schedule.alpha)
    result.broken_arms = [cell_result(view, arm.selection, arm.detector) for arm in broken]
    result.cells = [
        cell_result(view, selection.only(coefficient), metric)
        for selection in check.selections().values()
        for metric in dict.fromkeys(check.metrics().values())
        for coefficient in view.pick(selection).coefficients
    ]
    result.evidence = "+".join(sorted(view.sources))
    result.origins = {sweep.name: view.store.origin(view.claim, sweep) for sweep in sweeps_of(view.bound)}
    result.variance_explained = dict(view.variance_explained)
    for origin in result.origins.values():
        result.variance_explained |= origin.variance_explained
    setups = [setup for sweep in sweeps_of(view.bound) for setup in setups_of(sweep)]
    result.other_models = reasons_for_other_models(setups or [view.claim.setup])
    result.notes = view.notes() + _design_notes(view, schedule, result.cells)
    result.notes += [
        note for sweep in sweeps_of(view.bound) for note in steering_notes(sweep, result.origins[sweep.name])
    ]
    if not result.passed and "lock" not in view.sources:
        result.examples = examples(view, broken)
    return result


def cell_result(view: View, selection: Selection, metric: str) -> CellResult:
    check, picked, arm = view.bound.check, view.pick(selection), view.any_arm(selection, metric)
    tally = Tally.pooled(list(view.found(selection, metric).tallies.values()))
    level = Level(arm, check.pooled)
    low, high = (float(level.interval_end(1 - check.confidence, side)) for side in (-1, 1))
    return CellResult(
        sweep=picked.sweep,
        coefficient=picked.coefficients[0],
        metric=metric,
        k=tally.k,
        n=tally.n,
        independent=int(arm.independent.sum()),
        mean=tally.mean,
        variance=tally.variance if tally.k is None else None,
        low=round(low, 6) if math.isfinite(low) else None,
        high=round(high, 6) if math.isfinite(high) else None,
        prompts=tuple(view.claim.sets_of(selection)),
    )


def _design_notes(view: View, schedule: Schedule, cells: list[CellResult]) -> list[str]:
    check, notes = view.bound.check, []
    if any(len(view.unit_names(selection)) == 1 for selection in check.selections().values()):
        notes.append("With one prompt, this verdict is about that prompt alone.")
    spellings = _spelling_notes(view)
    notes += spellings
    own = [cell for cell in cells if cell.metric == cells[0].metric]
    if repeats := sum(cell.n - cell.independent for cell in own):
        what = "another's prompt or text" if spellings else "another"
        notes.append(f"{repeats} of {sum(cell.n for cell in own)} samples repeat {what}, and add no certainty.")
    if len(schedule.looks) > 1:
        notes.append(f"Judged on {_extent(view)}, allowing for {len(schedule.looks)} looks.")
    if check.allow_incoherent:
        notes.append(f"Broken text counts as evidence: {check.allow_incoherent}")
    elif check.guarded and check.given("coherence"):
        notes.append(f"Broken text is what `{check.coherence}` flags.")
    if schedule.family > 1:
        notes.append(f"The error rate is shared among {schedule.family} checks (Bonferroni).")
    leaves = [leaf for metric in view.bound.metrics for leaf in view.registry.leaves(metric)]
    notes += provider_notes(check, *leaves)
    return notes + list(dict.fromkeys(note for leaf in leaves if (note := leaf.note())))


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
    # A published set's text is not at hand when the lock is read, so its prompts go by their ids.
    sets = [prompts for each in selections for prompts in view.claim.sets_of(each).values()]
    texts = {prompt.id: prompt.text for prompts in sets if isinstance(prompts, tuple) for prompt in prompts}
    named = [", ".join(repr(shortened(texts.get(each, each))) for each in own[:EXAMPLES]) for own in merged[:EXAMPLES]]
    return [
        f"{sum(map(len, merged))} prompts differ only in case, spacing or punctuation, and count as {len(merged)}; "
        f"for example {'; '.join(named)}."
    ]
