"""A sweep's samples from the cache and the model."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from octopus_check.backend import decoding
from octopus_check.backend.answers import Replies
from octopus_check.backend.cells import make_cell, tokens_of
from octopus_check.backend.checkpoint import checkpoint_of
from octopus_check.backend.model_files import local_base_version
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.texts import Texts
from octopus_check.backend.thinking import opens_thinking
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import Tokens
from octopus_check.datatypes.requests import Cell, Exchange
from octopus_check.datatypes.samples import Point, Prompt, Sample
from octopus_check.evidence.edits import SweepEdits
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.revisions import sweep_revision, with_stop
from octopus_check.parsing.settings import Setup
from octopus_check.studies.identity import sae_that_may_open
from octopus_check.studies.resolved_sweeps import Sweep
from octopus_check.studies.sweeps import NEW_TOKENS


def local_folders(setups: list[Setup], runtime: Runtime) -> dict[str, str]:
    """Digests of those local models and SAEs that are present. A job that gates on the lock may have none."""
    found: dict[str, str] = {}
    for setup in setups:
        if setup.model and (version := runtime.sources.local_version(setup.model)):
            found[setup.model.id.name] = version
            found |= local_base_version(Path(setup.model.location), setup.model.trust_remote_code, runtime.memo)
        for sae in filter(None, (setup.sae, sae_that_may_open(setup))):
            if version := runtime.sources.local_sae_version(sae):
                found[sae.name] = version
    return found


def setups_of(sweep: Sweep) -> list[Setup]:
    return [sweep.setup, *(each.setup for each in sweep.interventions)]


class ModelSweep:
    """What sweeps that generate and sweeps that read have in common: a model, prompts and edits."""

    def __init__(self, sweep: Sweep, prompts: Mapping[str, Prompt], runtime: Runtime, inputs: Inputs) -> None:
        sweep.verify_live()
        assert sweep.setup.model is not None
        self.sweep, self.prompts, self.runtime = sweep, prompts, runtime
        self.model = runtime.sources.model_of(sweep.setup.model)
        runtime.backend.require_adapted(self.model)
        self.edits = SweepEdits(sweep, self.model, runtime, inputs)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.runtime.backend, self.model, self.sweep.setup, self.sweep.system)

    def tokens(self, prompt: str) -> Tokens:
        """What the model is given for the prompt with this id."""
        return tokens_of(self.runtime.backend, self.model, self.sweep.setup, self.prompts[prompt], self.sweep.system)

    def _origin(self, **particular: Any) -> Origin:
        setups = setups_of(self.sweep)
        norms = [self.edits.norm(coefficient) for coefficient in self.sweep.coefficients]
        identity = {"weights": self.model.weights[:16]} | ({"revision": self.model.commit} if self.model.commit else {})
        return Origin(
            evidence="live",
            model=self.sweep.stated_model | identity,
            sae=", ".join(dict.fromkeys(each.sae.name for each in setups if each.sae and each.has_sae)) or None,
            sae_commits={sae.name: sae.commit for part in self.edits.parts if (sae := part.sae) and sae.commit},
            layers=self.edits.layers,
            hooks=tuple(hook.name for hook in self.edits.hooks),
            seed=self.sweep.setup.seed,
            norms=None if None in norms else tuple(norm or 0.0 for norm in norms),
            folders=local_folders(setups, self.runtime),
            revision=sweep_revision(self.sweep, self.edits.layers),
            features=self.edits.features,
            **particular,
        )


class LiveSweep(ModelSweep):
    def __init__(self, sweep: Sweep, prompts: Mapping[str, Prompt], runtime: Runtime, inputs: Inputs) -> None:
        super().__init__(sweep, prompts, runtime, inputs)
        self.sampling = decoding.resolve(sweep.setup.sampling, self.model, runtime.backend, NEW_TOKENS)
        self._cells: dict[Point, Cell] = {}

    def cell(self, point: Point) -> Cell:
        if point not in self._cells:
            edits, prompt = self.edits.at(point.coefficient, point.direction), self.prompts[point.prompt]
            self._cells[point] = make_cell(
                self.runtime.backend, self.model, self.sweep.setup, prompt, edits, self.sampling, self.sweep.system
            )
        return self._cells[point]

    def key(self, point: Point) -> object:
        return self.cell(point).key, point.prompt

    def count(self, size: int | None) -> int:
        assert self.sweep.spec.samples is not None
        return size or self.sweep.spec.samples.most

    def wanted(self, points: Iterable[Point], size: int | None) -> list[tuple[Cell, int]]:
        return [(self.cell(point), self.count(size)) for point in points]

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        cell, prompt = self.cell(point), self.prompts[point.prompt]
        generated = self.runtime.generation.samples(cell.key, self.count(size))
        samples = []
        for each, (reply, start) in zip(generated, self._replies.splits(cell, generated), strict=True):
            is_cut_off = each.tokens[-1] not in cell.sampling.stop
            if is_cut_off and reply.thinking is not None and not reply.answer.strip():
                raise ClaimError(self._out_of_budget(point))
            start = min(start, len(each.tokens) - 1)  # an empty answer is its stop token
            samples.append(
                Sample(
                    prompt.text,
                    reply.answer,
                    {"norm_ratio": each.norm_ratio, "cosine": each.cosine},
                    model=self.model,
                    exchange=Exchange(cell.prompt + each.tokens[:start], each.tokens[start:]),
                    thinking=reply.thinking,
                    thinking_tokens=start,
                    asked=prompt,
                    feature=self.edits.feature(point.direction),
                )
            )
        return samples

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
        origin = self._origin(sampling=decoding.reported(self.sampling), first_words=self._first_words())
        return with_stop(self.sweep, origin, self.sampling.stop, checkpoint_of(self.model))
