"""A sweep that reads: each cell is one prompt's text, to be measured under the cell's intervention."""

from collections.abc import Mapping, Sequence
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
from octopus_check.evidence.sources.idle import FIRST_POSITION, FIRST_TRY, NOTHING_NEW, idle_clamp, moved, why_lost
from octopus_check.evidence.sources.model_sweep import ModelSweep
from octopus_check.modes.base import are_uniform, mode_named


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
            random_edits=partial(self._random_edits, point) if self._has_random_guard and edits else tuple,
        )
        return [sample]

    @cached_property
    def _has_random_guard(self) -> bool:
        return self.sweep.has_random_guard

    def _random_edits(self, point: Point) -> list[tuple[Edit, ...]]:
        (random, count), prompt = self.edits.of_random_parts, self.prompts[point.prompt]
        pieces = partial(self.prompt_pieces, point.prompt, self._texts[point.prompt].prompt_length)
        return [random.of_cell(point._replace(direction=index), prompt, pieces) for index in range(count)]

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


def _why_idle(sweep: ReadSweep, queries_of: QueriesOf, groups: Sequence[list[Point]]) -> list[str | None]:
    """The steering must change something that one of a metric's queries depends on. All groups share their passes."""
    steered = [[point for point in own if sweep.edits.at(point.coefficient, point.direction)] for own in groups]
    causes: dict[int, str | None] = dict.fromkeys(range(len(groups)), "untried")
    for tried in (FIRST_TRY if len(groups) < FIRST_TRY else 1, None):
        queries = {index: queries_of(tuple(steered[index][:tried])) for index, cause in causes.items() if cause}
        doubts = {index: _doubts(sweep, own) for index, own in queries.items()}
        are_moved = iter(moved([each for own in doubts.values() for each in own or ()], sweep.runtime))
        for index, doubtful in doubts.items():
            has_acted = doubtful is None or bool([True for _ in doubtful if next(are_moved)])
            lost = why_lost([replace(query.passage, start=0) for query in queries[index]], sweep.runtime)
            causes[index] = lost or (None if has_acted else _why_unsteered(sweep, queries[index][0], doubtful or []))
    return list(causes.values())


Doubt = tuple[Passage, list[int]]  # with one edit, which may change these positions


def _place_of(sweep: ReadSweep, query: Query) -> HookPoint:
    """Where its values are taken."""
    backend = sweep.runtime.backend
    return backend.sae_facts(query.sae).hook if query.sae else HookPoint(backend.facts(sweep.model).layers - 1)


def _doubts(sweep: ReadSweep, queries: Sequence[Query]) -> list[Doubt] | None:
    """None if there is no doubt, or if the texts have no token to measure, which the metric will say."""
    places = {sae: _place_of(sweep, query) for sae, query in {query.sae: query for query in queries}.items()}
    doubtful = []
    for query in queries:
        place = places[query.sae]
        for edit in query.passage.edits:
            if reached := _positions_that_matter(query, edit, place):
                if _is_side_by_side(sweep, query.passage, edit, place):
                    continue
                if are_uniform([edit]):
                    return None
                tokens = query.passage.tokens[: reached[-1] + 1]  # an answer and its foils then share a pass
                doubtful.append((replace(query.passage, tokens=tokens, edits=(edit,)), reached))
    return doubtful if queries else None


def _why_unsteered(sweep: ReadSweep, query: Query, doubtful: Sequence[Doubt]) -> str:
    if doubtful:
        return _why_unmoved([edit for passage, _ in doubtful for edit in passage.edits])
    return _why_out_of_reach(query, _place_of(sweep, query))


def _positions_that_matter(query: Query, edit: Edit, place: HookPoint) -> list[int]:
    """The steered positions on which the query's values depend. `place` is where those values are taken."""
    if edit.hook > place:
        return []
    is_predicted = query.kind in ("log_probability", "is_top", "divergence")  # from the position before
    read = [position - is_predicted for position in query.positions]
    attends_later = edit.hook.block < place.block and query.kind != "geometry"
    relevant = range(read[-1] + 1) if attends_later else read
    if edit.tokens is not None:
        return [each for each in edit.changed_tokens(query.passage.tokens) if each in relevant]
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
    if all(edit.tokens and not edit.changed_tokens(query.passage.tokens) for edit in query.passage.edits):
        return NOTHING_NEW
    if any(edit.tokens for edit in query.passage.edits):
        return f"the tokens that its mode names, {first}, bear on nothing that the metric reads"
    return (
        "no steered position comes before what the metric reads. `positions: completion` steers only an answer's "
        "tokens, each of which bears on those after it; steer `all` positions"
    )


def _why_unmoved(edits: Sequence[Edit]) -> str:
    if mode_named(edits[0].mode).replaces:
        return f"{mode_named(edits[0].mode).idle}, at every position that the metric depends on"
    if features := sorted({feature for edit in edits for feature in edit.features}):
        return idle_clamp(features, "the metric")
    return f"it left the activations as they were, at every position that the metric depends on. {FIRST_POSITION}"
