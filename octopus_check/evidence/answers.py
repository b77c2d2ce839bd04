"""One difference, once the evidence is open: loading cannot see into models, recordings or published prompt files."""

import itertools
from functools import partial

from octopus_check.checks.fairness import fair_differences
from octopus_check.evidence.view import View
from octopus_check.studies.measurable import may_differ_in_prompts, require_same_answers
from octopus_check.studies.resolved_sweeps import Sweep
from octopus_check.studies.spaces import PromptSet


def differences(view: View) -> dict[str, str]:
    """How its arms differ, by key of `differs`. An unfair comparison is refused."""
    if view.differences is None:
        _require_fair_answers(view)
        view.differences = fair_differences(view.claim_check.check, view, view.conditions)
    return view.differences


def _require_fair_answers(view: View) -> None:
    """A lock holds no answers, so it keeps the fact that they agreed."""
    check, claim = view.claim_check.check, view.claim
    if may_differ_in_prompts(check):
        return
    for one, other in itertools.combinations(check.selections().values(), 2):
        sweeps = claim.sweep_of(one), claim.sweep_of(other)
        if not any(prompts.published for sweep in sweeps for prompts in sweep.prompts.values()):
            continue
        first, second = (_sets_by_prompt(view, sweep) for sweep in sweeps)
        selected = [{each for unit in view.units.listed(own) for each in unit.spellings} for own in (one, other)]
        if doubtful := sorted(each for each in selected[0] & selected[1] if first.get(each) != second.get(each)):
            view.require(("same answers", doubtful), sweeps, partial(_compare, view, sweeps, doubtful))


def _sets_by_prompt(view: View, sweep: Sweep) -> dict[str, PromptSet]:
    return {each: prompts for prompts in sweep.prompts.values() for each in view.store.prompt_ids(view.claim, prompts)}


def _compare(view: View, sweeps: tuple[Sweep, Sweep], ids: list[str]) -> None:
    first, second = ({each: prompts[each] for each in ids} for prompts in map(view.store.prompts, sweeps))
    require_same_answers(view.claim_check.check, first, second)
