"""Holds the search of a `for_all` to the limits of a sweep, since it runs more of a template than its sweep does."""

from octopus_check.checks.base import Check
from octopus_check.checks.for_all import ForAll
from octopus_check.parsing.closed import Invalid
from octopus_check.studies.claims import Claim
from octopus_check.studies.spaces import PromptSet


def verify_search_size(claim: Claim, check: Check) -> None:
    if not isinstance(check, ForAll):
        return
    sweep, sets = claim.sweep_of(check.selection), claim.sets_of(check.selection).values()
    prompts = sum(_searched(check, each, exact=not sweep.generates) for each in sets)
    if excess := sweep.excess(prompts, len(claim.pick(check.selection).coefficients)):
        raise Invalid(
            f"its search would run {excess}. Raise `failing_below`, lower `search`, or make the sweep smaller"
        )


def _searched(check: ForAll, prompts: PromptSet, exact: bool) -> int:
    space = prompts.space
    if not space.is_sampled:
        return len(prompts.listed)
    wordings = 1 + len(space.rewordings)
    draws = check.draws(space.as_written.size, wordings, space.sample, 1 - check.confidence, exact)
    return space.size if draws is None else draws * wordings + check.search
