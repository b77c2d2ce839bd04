"""A sweep that reads: each cell is one prompt's text, to be measured under the cell's intervention."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from octopus_check.backend.cells import require_context
from octopus_check.backend.queries import Query
from octopus_check.backend.runtime import Runtime
from octopus_check.claims.signatures import Decoding
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import Tokens
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Edit
from octopus_check.core.data.samples import Point, Prompt, Sample, token_id
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.sources.base import QueriesOf, WhyIdle
from octopus_check.evidence.sources.idle import FIRST_POSITION, FIRST_TRY, idle_clamp, moves, why_lost
from octopus_check.evidence.sources.model_sweep import ModelSweep
from octopus_check.modes.base import are_uniform


class ReadSweep(ModelSweep):
    is_read = True

    def __init__(self, sweep: Sweep, prompts: Mapping[str, Prompt], runtime: Runtime, inputs: Inputs) -> None:
        super().__init__(sweep, prompts, runtime, inputs)
        encoded = self.texts.encoded(list(prompts.values()))
        self._texts = dict(zip(prompts, encoded, strict=True))
        for key, prompt in prompts.items():
            self._require_room(prompt, self._texts[key])
            self._require_distinct_foils(prompt, self._texts[key])

    def _require_room(self, prompt: Prompt, text: EncodedText) -> None:
        length, context = text.prompt_length + max(map(len, text.continuations)), self._context
        if length > context:
            raise ClaimError(
                f"the text {prompt.text[:60]!r} of sweep {self.sweep.name!r} has {length} tokens, which exceeds the "
                f"context length of {self.model.name}, {context} tokens; shorten it or split it"
            )

    @cached_property
    def _context(self) -> int:
        return self.runtime.backend.facts(self.model).context

    def _require_distinct_foils(self, prompt: Prompt, text: EncodedText) -> None:
        for shared in filter(set(text.answers).__contains__, text.foils):
            foil, answer = prompt.foils[text.foils.index(shared)], prompt.answers[text.answers.index(shared)]
            raise ClaimError(
                f"the foil {foil!r} of {prompt.text[:80]!r} has the same tokens as the answer {answer!r} in "
                f"model {self.model.name}, so the answer could never lead"
            )

    def tokens(self, prompt: str) -> Tokens:
        return self._texts[prompt].tokens

    def key(self, point: Point) -> object:
        text = self._texts[point.prompt]
        edits = self.edits_of(point, text.prompt_length)
        others = text.foils, text.other_answers
        read = text.tokens, text.prompt_length, text.own, others, frozenset(edit.key for edit in edits)
        return self.model.weights, self.model.dtype, read, self.edits.feature(point.direction), point.prompt

    def cost(self, point: Point, size: int | None) -> int:
        text = self._texts[point.prompt]
        return sum(text.prompt_length + len(answer) for answer in text.continuations)

    def decoding(self, point: Point) -> Decoding:
        return Decoding(self.tokens(point.prompt), {})

    def why_idle(self, size: int | None, queries_of: QueriesOf | None) -> WhyIdle | None:
        return queries_of and partial(_why_idle, self, queries_of)

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        prompt, text = self.prompts[point.prompt], self._texts[point.prompt]
        edits, later = self.edits_of(point, text.prompt_length), max(map(len, text.continuations))
        require_context(self.runtime.backend, edits, prompt, text.prompt_length, later, "Shorten the answer")
        sample = Sample(
            prompt.text,
            text.text,
            where="a text that is read",
            model=self.model,
            asked=prompt,
            feature=self.edits.feature(point.direction),
            encoded=text,
            edits=edits,
        )
        return [sample]

    @cached_property
    def origin(self) -> Origin:
        joined = sum(_continues_a_word(self.prompts[key], text) for key, text in self._texts.items())
        first_words = sum(text.starts_with_own_word for text in self._texts.values())
        return self._origin(generates=False, stop=(), joined_answers=joined, first_words=first_words)


def _continues_a_word(prompt: Prompt, text: EncodedText) -> bool:
    """It may be meant, but more often a spreadsheet has dropped the answer's space. Cased scripts use spaces."""
    if not prompt.answer or token_id(prompt.answer) is not None:
        return False
    boundary = len(text.text) - len(prompt.answer)
    last, first = text.text[boundary - 1 : boundary], prompt.answer[0]
    return all(letter.lower() != letter.upper() for letter in (last, first))


def _why_idle(sweep: ReadSweep, queries_of: QueriesOf, points: list[Point]) -> str | None:
    """The steering must change something that one of a metric's queries depends on."""

    def why(own: list[Point]) -> str | None:
        queries = queries_of(tuple(own))
        passages = [replace(query.passage, start=0) for query in queries]
        return why_lost(passages, sweep.runtime) or _why_unsteered(sweep, queries)

    steered = [point for point in points if sweep.edits.at(point.coefficient, point.direction)]
    return why(steered[:FIRST_TRY]) and why(steered)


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
                if are_uniform([edit]):
                    return None
                doubtful.append((replace(query.passage, start=0, edits=(edit,)), reached))
    if not doubtful:
        return _why_out_of_reach(queries[0], places[queries[0].sae])
    if moves(doubtful, sweep.runtime):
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
    if edit.tokens is not None:
        return [each for each in relevant if each in edit.tokens]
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


def _why_out_of_reach(query: Query, place: HookPoint) -> str:
    first = min(edit.hook for edit in query.passage.edits)
    if first > place:
        return f"the metric's SAE reads {place}, and the steering acts later, {first}"
    if first.block == place.block and first != place and all(edit.positions == "all" for edit in query.passage.edits):
        return f"the metric's SAE reads {place}, which the steering {first} does not change"
    if any(edit.tokens for edit in query.passage.edits):
        return f"the tokens that its mode names, {first}, bear on nothing that the metric reads"
    return (
        "no steered position comes before what the metric reads. `positions: completion` steers only an answer's "
        "tokens, each of which bears on those after it; steer `all` positions"
    )


def _why_unmoved(edits: Iterable[Edit]) -> str:
    if features := sorted({feature for edit in edits for feature in edit.features}):
        return idle_clamp(features, "the metric")
    return f"it left the activations as they were, at every position that the metric depends on. {FIRST_POSITION}"
