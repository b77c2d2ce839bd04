"""What `validate` checks beyond loading: comparisons whose fairness only their recordings can tell."""

from collections.abc import Sequence
from functools import partial

from octopus_check.errors import ClaimError
from octopus_check.evidence.view import View
from octopus_check.language.claims import Claim, ClaimCheck
from octopus_check.plan import LAST_LOOK, sweeps_of
from octopus_check.run.session import Session
from octopus_check.syntax.closed import located
from octopus_check.syntax.references import PublishedFile


def _compares_local_recordings(session: Session, bound: ClaimCheck) -> bool:
    selections, sweeps = bound.check.selections().values(), sweeps_of(bound)
    if len(selections) < 2 or not all(map(session.store.is_recorded, sweeps)):
        return False
    inputs: list[object] = [prompts for each in selections for prompts in bound.claim.sets_of(each).values()]
    for sweep in sweeps:
        inputs += [*sweep.prompts.values(), *(sweep.spec.recorded or ())]
    return not any(isinstance(each, PublishedFile) for each in inputs)


def verify_recorded_comparisons(session: Session, claims: Sequence[Claim]) -> None:
    """A recording's rows can state its model, sampling and norms. Reading a local one needs no model or network."""
    problems = []
    for bound in (bound for claim in claims for bound in claim.checks):
        if session.runs(bound) and _compares_local_recordings(session, bound):
            try:
                located(bound.claim.file, bound.keys, partial(bound.check.notes, View(session.store, bound, LAST_LOOK)))
            except ClaimError as error:
                problems.append(str(error))
    if problems:
        raise ClaimError("\n".join(dict.fromkeys(problems)))
