"""What a verdict's reader should know of how a recording was read."""

from collections.abc import Iterator

from octopus_check.checks.base import Scope
from octopus_check.checks.guard import guarded_arms
from octopus_check.evidence.view import View
from octopus_check.metrics.damage import Damage
from octopus_check.studies.resolved_sweeps import Sweep
from octopus_check.studies.rounds import sweeps_of


def recording_notes(view: View) -> list[str]:
    recorded = [sweep for sweep in sweeps_of(view.bound) if view.store.is_recorded(sweep)]
    return [note for sweep in recorded for note in _notes(view, sweep)]


def _notes(view: View, sweep: Sweep) -> Iterator[str]:
    spec, origin, name = sweep.spec, view.store.origin(view.claim, sweep), repr(sweep.name)
    if spec.intervention:
        yield f"The intervention of sweep {name} is known only by its description: {spec.intervention}"
    would_be_guarded = _is_guarded(view, sweep, view.claim)  # by the claim alone, which cannot know the columns
    if would_be_guarded and sweep.generates and not origin.has_completions:
        yield f"The recording of sweep {name} has no completions, so broken text has not been ruled out."
    elif would_be_guarded and not _is_guarded(view, sweep, view):
        yield f"The recording of sweep {name} has no column `{Damage().column}`, so damage has not been ruled out."
    if unread := _unread_by_the_guard(view, sweep):
        yield f"Sweep {name} lacks the completions of {unread:,} of its steered samples, so they are not guarded."
    if others := origin.left_out.get("repeats"):
        kept = "first row"
        if spec.best:
            kept = f"row with the {'highest' if spec.best.highest else 'lowest'} {spec.best.column}"
        yield f"Sweep {name} keeps each {spec.unit}'s {kept}, and leaves out {_rows(others)}."
    if spec.allow_biased:
        yield f"Sweep {name} may be judged on the column that chose its rows, which is biased: {spec.allow_biased}"
    if spec.best and (unranked := origin.left_out.get("unranked")):
        yield f"Sweep {name} drops {_rows(unranked)} with a blank {spec.best.column}."
    for column, reason in spec.ignore.items():
        yield f"Sweep {name} ignores the column {column!r}: {reason}"


def _is_guarded(view: View, sweep: Sweep, scope: Scope) -> bool:
    return any(view.claim.sweep_of(arm) is sweep for arm in guarded_arms(view.bound.check, scope))


def _unread_by_the_guard(view: View, sweep: Sweep) -> int:
    check = view.bound.check
    own = [arm for arm in guarded_arms(check, view) if view.claim.sweep_of(arm) is sweep]
    blanks = {point: count for arm in own for point, count in view.found(arm, check.coherence).dropped.items()}
    return sum(blanks.values())


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
