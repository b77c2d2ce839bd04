"""A sweep that generates: its samples from the cache and the model, and the test that its steering acted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from octopus_check.backend import generation_config
from octopus_check.backend.cells import make_cell, tokens_of
from octopus_check.backend.files.checkpoint import checkpoint_of
from octopus_check.backend.replies import Replies
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.thinking import opens_thinking
from octopus_check.claims.signatures import Decoding
from octopus_check.claims.sweeps.spec import NEW_TOKENS
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Cell, Edit, Exchange, Generated
from octopus_check.core.data.samples import Point, Prompt, Sample
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.sources.base import QueriesOf, WhyIdle
from octopus_check.evidence.sources.idle import FIRST_POSITION, FIRST_TRY, UNCHANGED, idle_clamp, moved, why_lost
from octopus_check.evidence.sources.model_sweep import ModelSweep
from octopus_check.evidence.staleness import with_stop
from octopus_check.modes.base import are_uniform, mode_named


class GeneratedSweep(ModelSweep):
    def __init__(self, sweep: Sweep, prompts: Mapping[str, Prompt], runtime: Runtime, inputs: Inputs) -> None:
        super().__init__(sweep, prompts, runtime, inputs)
        self.sampling = generation_config.resolve(sweep.setup.sampling, self.model, runtime.backend, NEW_TOKENS)
        self._cells: dict[Point, Cell] = {}
        self._early_geometry: dict[Cell, list[float]] = {}

    def cell(self, point: Point) -> Cell:
        if point not in self._cells:
            edits, prompt = self.edits_of(point), self.prompts[point.prompt]
            self._cells[point] = make_cell(
                self.runtime.backend, self.model, self.sweep.setup, prompt, edits, self.sampling, self.sweep.system
            )
        return self._cells[point]

    def encoded(self, prompts: Sequence[Prompt]) -> list[EncodedText]:
        bare, backend = [Prompt(prompt.messages) for prompt in prompts], self.runtime.backend
        given = (tokens_of(backend, self.model, self.sweep.setup, prompt, self.sweep.system) for prompt in bare)
        return [
            replace(text, tokens=own, prompt_length=len(own))
            for text, own in zip(super().encoded(bare), given, strict=True)
        ]

    def key(self, point: Point) -> object:
        return self.cell(point).key, point.prompt

    def count(self, size: int | None) -> int:
        assert self.sweep.spec.samples is not None
        return size or self.sweep.spec.samples.most

    def wanted(self, points: Iterable[Point], size: int | None) -> list[tuple[Cell, int]]:
        return [(self.cell(point), self.count(size)) for point in points]

    def cost(self, point: Point, size: int | None) -> int:
        return self.count(size) * self.sampling.max_new_tokens

    def decoding(self, point: Point) -> Decoding:
        return Decoding(self.cell(point).prompt, vars(self.sampling))

    def why_idle(self, size: int | None, queries_of: QueriesOf | None) -> WhyIdle:
        return partial(_why_each_idle, self, size)

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        cell, prompt = self.cell(point), self.prompts[point.prompt]
        generated = self.runtime.generation.samples(cell.key, self.count(size))
        samples, early = [], self._geometry_of_named_tokens(cell)
        for each, (reply, start) in zip(generated, self._replies.splits(cell, generated), strict=True):
            is_cut_off = each.tokens[-1] not in cell.sampling.stop
            if is_cut_off and reply.thinking is not None and not reply.answer.strip():
                raise ClaimError(self._out_of_budget(point))
            start = min(start, len(each.tokens) - 1)  # an empty answer is its stop token
            samples.append(
                Sample(
                    prompt.text,
                    reply.answer,
                    {"norm_ratio": _further(each.norm_ratio, early[0]), "cosine": _further(each.cosine, early[1])},
                    model=self.model,
                    exchange=Exchange(cell.prompt + each.tokens[:start], each.tokens[start:]),
                    thinking=reply.thinking,
                    thinking_tokens=start,
                    asked=prompt,
                    feature=self.edits.feature(point.direction),
                )
            )
        return samples

    def _geometry_of_named_tokens(self, cell: Cell) -> list[float]:
        """A sample's own starts at its prompt's last token, and so would show an earlier edit as no change."""
        if not _named_tokens(cell):
            return [1.0, 1.0]
        if cell not in self._early_geometry:  # the other cells that have been asked for share its passes
            cells = [each for each in self._cells.values() if _named_tokens(each) and each not in self._early_geometry]
            prompts = [Passage(each.model, each.prompt, len(each.prompt), 0, each.edits) for each in cells]
            for each, found in zip(cells, self.runtime.backend.readings.geometry(prompts), strict=True):
                self._early_geometry[each] = list(map(float, found[_named_tokens(each)].mean(0)))
        return self._early_geometry[cell]

    @cached_property
    def _replies(self) -> Replies:
        texts = (self.sweep.setup.templated(prompt.text) for prompt in self.prompts.values())
        return Replies(self.model, self.runtime, prompts_open_thinking=any(map(opens_thinking, texts)))

    def _out_of_budget(self, point: Point) -> str:
        return (
            f"the budget of {self.sampling.max_new_tokens} new tokens ends inside the model's thinking, in sweep "
            f"{self.sweep.name!r} at {point.coefficient:g} on {self.prompts[point.prompt].text[:80]!r}, so there is no "
            "answer to measure. Raise `max_new_tokens`, or switch thinking off "
            "(for Qwen3, `chat: {enable_thinking: false}`)"
        )

    def _first_words(self) -> int:
        """Completions are measured whole, so only steering can miss a prompt's first word."""
        if not self.sweep.spares_first_position:
            return 0
        if self.texts.is_chat and self.tokens(min(self.prompts))[0] in self.texts.special_tokens:
            return 0
        bare = [Prompt(prompt.messages) for prompt in self.prompts.values()]
        return sum(text.starts_with_own_word for text in self.texts.encoded(bare))

    @cached_property
    def origin(self) -> Origin:
        origin = self._origin(sampling=generation_config.reported(self.sampling), first_words=self._first_words())
        return with_stop(self.sweep, origin, self.sampling.stop, checkpoint_of(self.model))


def _named_tokens(cell: Cell) -> list[int]:
    return sorted({at for edit in cell.edits for at in edit.tokens or ()})


def _why_each_idle(sweep: GeneratedSweep, size: int | None, groups: Sequence[list[Point]]) -> list[str | None]:
    return [_why_idle(sweep, size, points) for points in groups]


def _why_idle(sweep: GeneratedSweep, size: int | None, points: list[Point]) -> str | None:
    cells, runtime = [cell for cell in map(sweep.cell, points) if cell.edits], sweep.runtime

    def first_sample(cell: Cell) -> Passage:
        tokens = cell.prompt + runtime.generation.samples(cell.key, sweep.count(size))[0].tokens[:-1]
        return Passage(cell.model, tokens, len(cell.prompt), 0, cell.edits)

    def lost(own: list[Cell]) -> str | None:
        return why_lost([first_sample(cell) for cell in own if cell.model.dtype != "float32"], runtime)

    if not cells:
        return None
    return (lost(cells[:FIRST_TRY]) and lost(cells)) or _why_unsteered(cells, sweep.count(size), runtime)


def _why_unsteered(cells: Sequence[Cell], count: int, runtime: Runtime) -> str | None:
    def samples() -> Iterable[Generated]:
        return (sample for cell in cells for sample in runtime.generation.samples(cell.key, count))

    edits = cells[0].edits
    if any(edit.positions == "completion" for edit in edits) and all(len(each.tokens) == 1 for each in samples()):
        return (
            "`positions: completion` acts from the second new token on, and every sample ends at its first. "
            "Steer `all` positions, or let the model write more"
        )
    if any(are_uniform([edit]) for edit in edits) or any(map(_moved, samples())) or _moves_named_tokens(cells, runtime):
        return None
    clamps: dict[Edit, list[Cell]] = {}  # they differ where features are taken one at a time
    for cell in cells:
        for edit in (edit for edit in cell.edits if edit.features and not (edit.part or edit.tokens)):
            clamps.setdefault(edit, []).append(cell)
    if any(_changes_a_prompt(clamp, own, runtime) for clamp, own in clamps.items()):
        return None
    if features := sorted({feature for clamp in clamps for feature in clamp.features}):
        return idle_clamp(features, "the output")
    if all(edit.tokens and not _is_read_later(edit, cells[0], runtime) for edit in edits):
        return "it acts on earlier tokens in the last block, which no later token attends to"
    return mode_named(edits[-1].mode).idle + f". {FIRST_POSITION}" * (not edits[-1].tokens)


def _further(one: float, other: float) -> float:
    """Of two norm ratios or cosines, the one that shows more change."""
    return max(one, other, key=lambda each: abs(each - 1))


def _moved(sample: Generated) -> bool:
    return max(abs(sample.norm_ratio - 1), abs(sample.cosine - 1)) > UNCHANGED


def _changes_a_prompt(clamp: Edit, cells: Sequence[Cell], runtime: Runtime) -> bool:
    """A sample's geometry starts at its prompt's last token, so the earlier ones are encoded here."""
    assert clamp.sae is not None
    prompts = [Exchange(cell.prompt[:1], cell.prompt[1:]) for cell in cells if len(cell.prompt) > 1]
    if clamp.positions == "completion" or not prompts or not _is_read_later(clamp, cells[0], runtime):
        return False
    if any(clamp.levels):
        return True
    rows = runtime.backend.mean_activations(cells[0].model, clamp.sae, prompts)
    return any(set(clamp.features) & set(row["feature"].tolist()) for row in rows)


def _moves_named_tokens(cells: Sequence[Cell], runtime: Runtime) -> bool:
    named = [
        (Passage(cell.model, cell.prompt, len(cell.prompt), 0, (edit,)), tokens)
        for cell in cells
        for edit in cell.edits
        if (tokens := _early_tokens(edit, cell)) and _is_read_later(edit, cell, runtime)
    ]
    return any(moved(named[:FIRST_TRY], runtime)) or any(moved(named, runtime))


def _early_tokens(edit: Edit, cell: Cell) -> Sequence[int]:
    """Those of the prompt that it may change, if a sample's own geometry could miss that."""
    is_throughout = edit.part and not edit.tokens and edit.positions != "completion"
    return range(len(cell.prompt)) if is_throughout else edit.changed_tokens(cell.prompt)


def _is_read_later(edit: Edit, cell: Cell, runtime: Runtime) -> bool:
    """No block attends to what the last one does after its attention."""
    return edit.hook.layer < runtime.backend.facts(cell.model).layers - 1
