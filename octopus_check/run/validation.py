"""What `validate` checks beyond loading: faults of comparisons that local files show, with no model or network."""

from collections.abc import Sequence
from functools import partial

from octopus_check.common.errors import ClaimError
from octopus_check.evidence.answers import differences
from octopus_check.evidence.sharing import require_distinct_cells
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.parsing.closed import Invalid, located
from octopus_check.parsing.references import LocalFile
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.rounds import LAST_LOOK, sweeps_of


def _compares_local_prompts(claim_check: ClaimCheck) -> bool:
    selections = claim_check.check.selections().values()
    sets = [prompts for each in selections for prompts in claim_check.claim.sets_of(each).values()]
    sets += [prompts for sweep in sweeps_of(claim_check) for prompts in sweep.prompts.values()]
    return len(selections) > 1 and not any(prompts.published for prompts in sets)


def _verify(view: View) -> None:
    sweeps = sweeps_of(view.claim_check)
    recordings = [file for sweep in sweeps for file in sweep.spec.files]
    try:
        if all(map(view.store.is_recorded, sweeps)) and all(isinstance(file, LocalFile) for file in recordings):
            differences(view)  # a recording's rows can state its model, sampling and norms
        require_distinct_cells(view)
    except ClaimError as error:
        raise Invalid(str(error)) from error  # so that it gets the check's file and line


def verify_comparisons(store: Store, checks: Sequence[ClaimCheck]) -> None:
    problems = []
    for claim_check in checks:
        if _compares_local_prompts(claim_check):
            try:
                located(claim_check.claim.file, claim_check.keys, partial(_verify, View(store, claim_check, LAST_LOOK)))
            except ClaimError as error:
                problems.append(str(error))
    if problems:
        raise ClaimError("\n".join(problems))
