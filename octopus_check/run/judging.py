"""One check's verdict, and what a reader needs to understand it."""

import math
import re
import statistics
from pathlib import Path

from octopus_check.checks.base import Verdict
from octopus_check.checks.populations import effects_in_the_average, has_population
from octopus_check.checks.selections import Selection
from octopus_check.checks.thresholds import verify_percentages
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.rounds import Schedule, sweeps_of
from octopus_check.claims.scope import templates_of
from octopus_check.core.errors import ClaimError, traceback_text, unexpected
from octopus_check.core.files import shown
from octopus_check.core.parsing.closed import Invalid
from octopus_check.evidence.rules.broken_text import (
    broken_arms,
    flagged_arms,
    guarded_statement,
    is_withheld,
    standing_in_the_way,
)
from octopus_check.evidence.saes.sae_fit import sae_fits
from octopus_check.evidence.view import View
from octopus_check.metrics.model.numeric import stated_range
from octopus_check.run.examples import examples, why_broken
from octopus_check.run.notes import member_name, notes_on
from octopus_check.run.prompt_texts import unit_name
from octopus_check.run.remarks import remarks_on
from octopus_check.run.results import CellResult, Result
from octopus_check.run.weak_spots import weak_spots
from octopus_check.stats.arms import Tally
from octopus_check.stats.effects import effects_of
from octopus_check.stats.estimates import Level
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.stats.statements import Statement, decide
from octopus_check.stats.unbroken import OnBoth


def check_id(claim_check: ClaimCheck) -> str:
    return f"{Path(shown(claim_check.claim.file.path)).as_posix()}::{claim_check.name}"


def outline(claim_check: ClaimCheck, verdict: Verdict) -> Result:
    claim, check = claim_check.claim, claim_check.check
    return Result(
        id=check_id(claim_check),
        verdict=verdict,
        expect=check.expect,
        file=shown(claim.file.path),
        line=claim_check.line,
        claim=claim.document.claim,
        source=claim.document.source,
        name=claim_check.name,
        check=check.key,
        reason=check.reason,
        tags=claim_check.tags,
        role=claim.description.role_of(claim_check.tags),
        compares_figures=check.compares_figures,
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
    """With the statement that explains it: the check's own, or its opposite if all the samples refute it."""
    check = view.claim_check.check
    for selection, metric in check.reads() if check.percentages else ():
        values = view.any_arm(selection, metric).mean
        verify_percentages(check, view.registry, metric, (values.min(), values.max()))
    statement = guarded_statement(view)
    holds, refuted = decide(statement, alpha)
    if holds or refuted:
        return ("holds", statement) if holds else ("refuted", ~statement)
    is_nearly_refuted = isinstance(statement, OnBoth) and not broken_arms(view) and is_withheld(~statement, alpha)
    return "inconclusive", ~statement if is_nearly_refuted else statement


def explain(view: View, schedule: Schedule, verdict: Verdict, statement: Statement) -> Result:
    check, alpha = view.claim_check.check, schedule.alpha
    result = outline(view.claim_check, verdict)
    broken = standing_in_the_way(view, statement, alpha) if verdict == "inconclusive" else []
    if not check.pooled and check.unit == "prompt":
        result.unit = unit_name(view) + f" and {member_name(view)}" * has_population(check, view)
    result.grounds = list(dict.fromkeys(why_broken(view, arm) for arm in broken)) or statement.grounds(alpha)
    shown = statement.whole if broken and isinstance(statement, OnBoth) else statement
    result.effects = effects_of(shown, alpha, on_broken_text=bool(broken))
    result.broken_arms = [cell_result(view, arm.selection, arm.detector) for arm in broken]
    result.cells = [cell_result(view, *read) for read in view.reported()]
    if isinstance(statement, ShareOfFeatures):
        result.features, result.by_member = statement.outcomes(alpha), statement.effects(alpha)
    elif not broken:
        result.by_member = effects_in_the_average(check, view, alpha)
    result.tables = check.tables(view, alpha)
    result.evidence = "+".join(sorted(view.sources))
    result.origins = {sweep.name: view.store.origin(view.claim, sweep) for sweep in sweeps_of(view.claim_check)}
    result.saes = sae_fits(view)
    result.variance_explained = {fit.sae: fit.variance_explained for fit in result.saes}
    result.templates = templates_of(view.claim_check)
    result.weak_spots = weak_spots(view, statement) if verdict == "holds" else []
    result.remarks = remarks_on(view, statement, result)
    result.notes = notes_on(view, schedule, result)
    if not result.passed and "lock" not in view.sources:
        result.examples = examples(view, broken or flagged_arms(view) * is_withheld(statement, alpha))
    return result


def cell_result(view: View, selection: Selection, metric: str) -> CellResult:
    check, picked, arm = view.claim_check.check, view.pick(selection), view.any_arm(selection, metric)
    tally = Tally.pooled(list(view.found(selection, metric).tallies.values()))
    level = Level(view.weighed(arm), check.pooled)
    low, high = (float(level.interval_end(1 - check.confidence, side)) for side in (-1, 1))
    least, most = stated_range(view.registry, metric)
    if least <= tally.mean <= most:
        low, high = max(low, least), min(high, most)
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
