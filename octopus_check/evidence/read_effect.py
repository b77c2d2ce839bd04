"""Refuses a metric that only reads back the direction that its sweep steers, and so says nothing of the model."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.requests import vectors_of
from octopus_check.datatypes.vectors import MOST_OVERLAP, Direction, orthonormal
from octopus_check.evidence.read import ReadSweep
from octopus_check.evidence.sweeps import SweepEvidence
from octopus_check.metrics.activations import OfFeature
from octopus_check.modes.base import mode_named
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.measurable import refuse_reading_back
from octopus_check.studies.resolved_sweeps import Sweep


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
            feature = source.edits.features[index] if leaf.feature is None else leaf.feature
            direction = activations.backend.direction(activations.sae, feature)
            if any(np.square(span @ direction).sum() > MOST_OVERLAP for span in spans):
                return True
    return False


def _steered_spans(sweep: ReadSweep, coefficient: float, index: int, place: HookPoint) -> Iterator[Direction]:
    """Orthonormal rows: of each direction that is written at `place`, of their sum, and of what is ablated."""
    for part in sweep.edits.parts:
        if coefficient or part.spec.how.acts_at_zero:
            for hook in (hook for hook in part.hooks if _is_written_to(hook, place)):
                yield from (orthonormal([vector]) for vector in part.source.at(hook, index).vectors)
    edits = [edit for edit in sweep.edits.at(coefficient, index) if _is_written_to(edit.hook, place)]
    added = [edit for edit in edits if mode_named(edit.mode).adds]
    yield from (orthonormal(vectors_of([edit])) for edit in edits if len(edit.vectors) and edit not in added)
    if (total := np.sum(vectors_of(added), axis=0)).any():
        yield orthonormal([total])


def _is_written_to(hook: HookPoint, place: HookPoint) -> bool:
    """What a block's attention and MLP put out is added to its residual stream as it is."""
    is_added = hook.in_stream and place.place in ("resid_mid", "resid_post")
    return hook == place or (is_added and hook.block == place.block and hook < place)
