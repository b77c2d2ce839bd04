"""One difference, once the evidence is open: what loading cannot see in models, recordings and published files."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from octopus_check.checks.fairness import fair_differences
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.measurable import may_differ_in_prompts, refuse_reading_back, require_same_answers
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.geometry import MOST_OVERLAP, Direction, orthonormal
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import vectors_of
from octopus_check.evidence.sources.read import ReadSweep
from octopus_check.evidence.sweep_evidence import SweepEvidence
from octopus_check.evidence.view import View
from octopus_check.metrics.model.activations import OfFeature
from octopus_check.modes.base import mode_named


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


def require_no_reading_back(evidence: SweepEvidence, claim_check: ClaimCheck) -> None:
    """Loading refuses this too, but knows neither the SAE's place nor its directions."""
    if evidence.mode != "lock":
        refuse_reading_back(claim_check.claim, claim_check.check, partial(_steers_the_feature, evidence))


def _steers_the_feature(evidence: SweepEvidence, sweep: Sweep, leaf: OfFeature, coefficient: float) -> bool:
    if evidence.is_recorded(sweep):
        return False
    source, activations = evidence.source(sweep), evidence.services_of(sweep).activations(leaf.sae)
    assert isinstance(source, ReadSweep)
    if activations.facts.hook != activations.facts.output_hook:  # a transcoder writes elsewhere than it reads
        return False
    for index in range(sweep.directions or 1):
        if spans := list(_steered_spans(source, coefficient, index, activations.facts.hook)):
            feature = int(source.edits.features[index]) if leaf.feature is None else leaf.feature
            direction = activations.backend.direction(activations.sae, feature)
            if any(np.square(span @ direction).sum() > MOST_OVERLAP for span in spans):
                return True
    return False


def _steered_spans(sweep: ReadSweep, coefficient: float, index: int, place: HookPoint) -> Iterator[Direction]:
    """Orthonormal rows: of each direction that is written at `place`, of their sum, and of what is ablated."""
    for part in sweep.edits.parts:
        if coefficient or part.spec.how.acts_at_zero:
            for hook in (hook for hook in part.hooks if _is_written_to(hook, place)):
                yield from (orthonormal([vector]) for vector in part.vectors_at(hook, index))
    edits = [edit for edit in sweep.edits.at(coefficient, index) if _is_written_to(edit.hook, place)]
    added = [edit for edit in edits if mode_named(edit.mode).adds]
    yield from (orthonormal(vectors_of([edit])) for edit in edits if len(edit.vectors) and edit not in added)
    if (total := np.sum(vectors_of(added), axis=0)).any():
        yield orthonormal([total])


def _is_written_to(hook: HookPoint, place: HookPoint) -> bool:
    """What a block's attention and MLP put out is added to its residual stream as it is."""
    is_added = hook.in_stream and place.place in ("resid_mid", "resid_post")
    return hook == place or (is_added and hook.block == place.block and hook < place)
