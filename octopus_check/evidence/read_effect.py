"""Refuses values of a read sweep that say nothing of the model: its steering cannot have changed them, or must have."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from octopus_check.backend.queries import Query
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.readings import Passage
from octopus_check.datatypes.requests import Edit
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.combining import MOST_OVERLAP, Direction, orthonormal
from octopus_check.evidence.effect import FIRST_POSITION, FIRST_TRY, UNCHANGED, idle_clamp, why_lost
from octopus_check.evidence.read import ReadSweep
from octopus_check.evidence.sweeps import SweepEvidence
from octopus_check.metrics.activations import OfFeature
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.measurable import refuse_reading_back
from octopus_check.studies.resolved_sweeps import Sweep

QueriesOf = Callable[[tuple[Point, ...]], list[Query]]


def why_idle_in_texts(sweep: ReadSweep, queries_of: QueriesOf, points: list[Point]) -> str | None:
    """The steering must change something that one of a metric's queries depends on."""

    def why(own: list[Point]) -> str | None:
        queries = queries_of(tuple(own))
        passages = [replace(query.passage, start=0) for query in queries]
        return why_lost(passages, sweep.runtime) or _why_unsteered(sweep, queries)

    steered = [point for point in points if sweep.edits.at(point.coefficient, point.direction)]
    return why(steered[:FIRST_TRY]) and why(steered)


def require_no_reading_back(evidence: SweepEvidence, bound: ClaimCheck) -> None:
    """Loading refuses this too, but knows neither the SAE's place nor its directions."""
    if evidence.mode != "lock":
        refuse_reading_back(bound.claim, bound.check, partial(_steers_the_feature, evidence))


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
        if part.spec.mode == "clamp" or (coefficient and part.spec.mode != "reconstruct"):
            for hook in (hook for hook in part.hooks if _is_written_to(hook, place)):
                yield from (orthonormal([vector]) for vector in part.source.at(hook, index).vectors)
    edits = [edit for edit in sweep.edits.at(coefficient, index) if _is_written_to(edit.hook, place)]
    yield from (edit.vectors.astype(float) for edit in edits if edit.mode == "ablate")
    if (total := np.sum([edit.vectors[0] for edit in edits if edit.mode == "add"], axis=0, dtype=float)).any():
        yield orthonormal([total])


def _is_written_to(hook: HookPoint, place: HookPoint) -> bool:
    """What a block's attention and MLP put out is added to its residual stream as it is."""
    is_added = hook.in_stream and place.place in ("resid_mid", "resid_post")
    return hook == place or (is_added and hook.block == place.block and hook < place)


def _why_unsteered(sweep: ReadSweep, queries: Sequence[Query]) -> str | None:
    if not queries:  # its texts have no token to measure, which the metric will say
        return None
    backend = sweep.runtime.backend
    last_block = HookPoint(backend.facts(sweep.model).layers - 1)
    places = {sae: backend.sae_facts(sae).hook if sae else last_block for sae in {query.sae for query in queries}}
    doubtful = []
    for query in queries:
        place = places[query.sae]
        for edit in query.passage.edits:
            if reached := _positions_that_matter(query, edit, place):
                if _is_side_by_side(sweep, query.passage, edit, place):
                    continue
                if edit.mode == "add":
                    return None
                doubtful.append((replace(query.passage, start=0, edits=(edit,)), reached))
    if not doubtful:
        return _why_out_of_reach(queries[0], places[queries[0].sae])
    if _moves(sweep, doubtful):
        return None
    return _why_unmoved(edit for passage, _ in doubtful for edit in passage.edits)


def _positions_that_matter(query: Query, edit: Edit, place: HookPoint) -> list[int]:
    """The steered positions on which the query's values depend. `place` is where those values are taken."""
    if edit.hook > place:
        return []
    is_predicted = query.kind in ("log_probability", "divergence")  # from the position before
    read = [position - is_predicted for position in query.positions]
    attends_later = edit.hook.block < place.block and query.kind != "geometry"
    relevant = range(read[-1] + 1) if attends_later else read
    if edit.positions == "all":
        return list(relevant)
    return [each for each in relevant if (each < query.passage.prompt_length) == (edit.positions == "prompt")]


def _is_side_by_side(sweep: ReadSweep, passage: Passage, edit: Edit, place: HookPoint) -> bool:
    """Within a block, an earlier part need not feed a later one: heads never do, nor a parallel block's attention."""
    if edit.hook.block != place.block or edit.hook == place or not place.inside_block:
        return False
    probe = partial(replace, passage, start=0)
    steered, plain = sweep.runtime.backend.readings.mean_state([probe(edits=(edit,)), probe(edits=())], place)
    return np.array_equal(steered, plain)


def _moves(sweep: ReadSweep, doubtful: Sequence[tuple[Passage, list[int]]]) -> bool:
    geometry = sweep.runtime.backend.readings.geometry([passage for passage, _ in doubtful])
    return any(np.abs(own[where] - 1).max() > UNCHANGED for own, (_, where) in zip(geometry, doubtful, strict=True))


def _why_out_of_reach(query: Query, place: HookPoint) -> str:
    first = min(edit.hook for edit in query.passage.edits)
    if first > place:
        return f"the metric's SAE reads {place}, and the steering acts later, {first}"
    if first.block == place.block and first != place and all(edit.positions == "all" for edit in query.passage.edits):
        return f"the metric's SAE reads {place}, which the steering {first} does not change"
    return (
        "no steered position comes before what the metric reads. `positions: completion` steers only an answer's "
        "tokens, each of which bears on those after it; steer `all` positions"
    )


def _why_unmoved(edits: Iterable[Edit]) -> str:
    if features := sorted({feature for edit in edits for feature in edit.features}):
        return idle_clamp(features, "the metric")
    return f"it left the activations as they were, at every position that the metric depends on. {FIRST_POSITION}"
