"""One check's verdict, and what a reader needs to understand it."""

import math
import re
import statistics
from pathlib import Path

from octopus_check.checks.base import Selection, Verdict
from octopus_check.checks.guard import broken_arms
from octopus_check.checks.populations import statement_of
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import shown
from octopus_check.common.tracing import traceback_text, unexpected
from octopus_check.evidence.live import setups_of
from octopus_check.evidence.sae_models import reasons_for_other_models
from octopus_check.evidence.view import View
from octopus_check.parsing.closed import Invalid
from octopus_check.run.caveats import caveats_of
from octopus_check.run.design_notes import design_notes, unit_name
from octopus_check.run.effects import effects_of
from octopus_check.run.examples import examples, why_broken
from octopus_check.run.recording_notes import recording_notes
from octopus_check.run.results import CellResult, Result
from octopus_check.run.steering_notes import steering_notes
from octopus_check.run.variant_notes import variant_notes
from octopus_check.run.weak_spots import weak_spots
from octopus_check.stats.arms import Tally
from octopus_check.stats.estimates import Level
from octopus_check.stats.logic import Statement, decide
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.rounds import Schedule, sweeps_of
from octopus_check.studies.scope import templates_of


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
        role=claim.description.role_of(bound.tags),
        variant=claim.variation.parts,
        confidence=check.confidence,
        unit="sample" if check.pooled else check.unit,
    )


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, ClaimError | Invalid) else unexpected(error)


def broken_file(path: Path, error: ClaimError, traceback: bool) -> Result:
    place = re.match(rf"{re.escape(shown(path))}:(\d+):", str(error))
    return Result(
        id=f"{Path(shown(path)).as_posix()}::file",
        verdict="error",
        file=shown(path),
        line=int(place[1]) if place else 1,
        grounds=str(error).split("\n"),
        traceback=traceback_text(error) if traceback else None,
    )


def verdict_of(view: View, alpha: float) -> tuple[Verdict, Statement]:
    statement = statement_of(view.bound.check, view)
    if broken_arms(view.bound.check, view):
        return "inconclusive", statement
    holds, refuted = decide(statement, alpha)
    return ("holds", statement) if holds else ("refuted", ~statement) if refuted else ("inconclusive", statement)


def explain(view: View, schedule: Schedule, verdict: Verdict, statement: Statement) -> Result:
    check = view.bound.check
    result = outline(view.bound, verdict)
    broken = broken_arms(check, view)
    if not check.pooled and check.unit == "prompt":
        has_features = any(view.pick(each).population for each in check.selections().values())
        result.unit = unit_name(view) + " and feature" * has_features
    result.grounds = list(dict.fromkeys(why_broken(view, arm) for arm in broken)) or statement.grounds(schedule.alpha)
    result.effects = effects_of(statement, schedule.alpha, on_broken_text=bool(broken))
    result.caveats = caveats_of(view)
    result.broken_arms = [cell_result(view, arm.selection, arm.detector) for arm in broken]
    result.cells = [cell_result(view, *read) for read in view.reported()]
    if isinstance(statement, ShareOfFeatures):
        result.features = statement.outcomes(schedule.alpha)
    result.evidence = "+".join(sorted(view.sources))
    result.origins = {sweep.name: view.store.origin(view.claim, sweep) for sweep in sweeps_of(view.bound)}
    result.variance_explained = dict(view.variance_explained)
    for origin in result.origins.values():
        result.variance_explained |= origin.variance_explained
    setups = [setup for sweep in sweeps_of(view.bound) for setup in setups_of(sweep)]
    result.other_models = reasons_for_other_models(setups or [view.claim.setup])
    result.templates = templates_of(view.bound)
    result.weak_spots = weak_spots(view, statement) if verdict == "holds" else []
    result.notes = (
        variant_notes(view.bound) + view.notes() + design_notes(view, schedule, result.cells) + recording_notes(view)
    )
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
    doses = [own[0] for own in view.doses(selection)]
    return CellResult(
        sweep=picked.sweep,
        coefficient=statistics.mode(doses),
        chosen=tuple(doses) if selection.choose else None,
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
