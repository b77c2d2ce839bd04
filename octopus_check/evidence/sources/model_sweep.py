"""What sweeps that generate and sweeps that read have in common: a model, prompts and edits."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from octopus_check.backend.cells import tokens_of
from octopus_check.backend.files.model_files import local_base_version
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.texts import Texts
from octopus_check.claims.sweeps.identity import sae_that_may_open
from octopus_check.claims.sweeps.positions import is_named
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.models import Tokens
from octopus_check.core.data.requests import Edit
from octopus_check.core.data.samples import Point, Prompt
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.corpus.files import CorpusFiles
from octopus_check.evidence.corpus.scanning import corpus_name
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.origin import REPEATED_PROMPTS, Origin
from octopus_check.evidence.sources.base import Source
from octopus_check.evidence.sources.idle import NOTHING_NEW
from octopus_check.evidence.staleness import sweep_revision
from octopus_check.evidence.steering.edits import SweepEdits
from octopus_check.evidence.steering.placing import Misplaced, Placer


def local_folders(setups: list[Setup], runtime: Runtime) -> dict[str, str]:
    """Digests of those local models, SAEs and corpora that are present. A job that gates on the lock may have none."""
    found: dict[str, str] = {}
    for setup in setups:
        if setup.model and (version := runtime.sources.local_version(setup.model)):
            found[setup.model.id.name] = version
            found |= local_base_version(Path(setup.model.location), setup.model.trust_remote_code, runtime.memo)
        for sae in filter(None, (setup.sae, sae_that_may_open(setup))):
            if version := runtime.sources.local_sae_version(sae):
                found[sae.name] = version
        if setup.corpus and (version := CorpusFiles(setup.corpus, runtime).local_version()):
            found[corpus_name(setup)] = version
    return found


def setups_of(sweep: Sweep) -> list[Setup]:
    return [sweep.setup, *(each.setup for each in sweep.interventions)]


class ModelSweep(Source):
    def __init__(self, sweep: Sweep, prompts: Mapping[str, Prompt], runtime: Runtime, inputs: Inputs) -> None:
        sweep.verify_live()
        assert sweep.setup.model is not None
        self.sweep, self.prompts, self.runtime = sweep, prompts, runtime
        self._repeats = sum(inputs.fetched(each).repeats for each in sweep.prompts.values())
        self.model = runtime.sources.model_of(sweep.setup.model)
        runtime.backend.require_adapted(self.model)
        sinks = partial(runtime.backend.sinks, self.model)
        placer = Placer(sweep.matched or sweep, prompts.values(), self.encoded, inputs, sinks)
        self.edits = SweepEdits(sweep, self.model, runtime, inputs, placer)
        sweep.count(self.edits.features if sweep.is_counted_by_model else ())
        sweep.verify_size(len(prompts))

    def encoded(self, prompts: Sequence[Prompt]) -> list[EncodedText]:
        """With the tokens that the sweep gives the model as each one's prompt."""
        return self.texts.encoded(prompts)

    @cached_property
    def texts(self) -> Texts:
        return Texts(self.runtime.backend, self.model, self.sweep.setup, self.sweep.system)

    def tokens(self, prompt: str) -> Tokens:
        """What the model is given for the prompt with this id."""
        return tokens_of(self.runtime.backend, self.model, self.sweep.setup, self.prompts[prompt], self.sweep.system)

    def pieces(self, prompts: Sequence[str]) -> dict[str, list[str]]:
        return dict(zip(prompts, self.texts.pieces(list(map(self.tokens, prompts)), True), strict=True))

    def edits_of(self, point: Point, length: int | None = None) -> tuple[Edit, ...]:
        """`length` is the prompt's, where an answer's tokens follow it."""
        return self.edits.of_cell(point, self.prompts[point.prompt], partial(self.prompt_pieces, point.prompt, length))

    def prompt_pieces(self, prompt: str, length: int | None) -> list[str]:
        return self.pieces([prompt])[prompt][:length]

    def _idle_prompts(self) -> int:
        """On how many prompts some part is replaced by what it has already. An average would hide those."""
        specs, dose = [spec for spec, _ in self.sweep.interventions], max(self.sweep.coefficients)
        if not dose or not any(any(map(is_named, spec.all_positions)) for spec in specs if spec.how.replaces):
            return 0
        partly, wholly = 0, []
        for (key, prompt), text in zip(self.prompts.items(), self.encoded([*self.prompts.values()]), strict=True):
            edits = self.edits_of(Point(dose, 0, key), text.prompt_length)
            are_idle = [bool(edit.tokens) and not edit.changed_tokens(text.prompt) for edit in edits]
            # After another kind of edit, a patch of what the pair shares restores it.
            partly += all(are_idle) or (
                any(are_idle) and all(edit.donors for edit in edits) and not specs[0].complement
            )
            wholly += [prompt] * all(are_idle)
        if 2 * len(wholly) > len(self.prompts):
            raise Misplaced(
                f"steering did not take effect in sweep {self.sweep.name!r} on {len(wholly)} of its "
                f"{len(self.prompts)} prompts, such as {wholly[0].row}: {NOTHING_NEW}"
            )
        return partly

    def _origin(self, **particular: Any) -> Origin:
        setups = setups_of(self.sweep)
        norms = [self.edits.norm(coefficient) for coefficient in self.sweep.coefficients]
        identity = {"weights": self.model.weights[:16]} | ({"revision": self.model.commit} if self.model.commit else {})
        return Origin(
            evidence="live",
            model=self.sweep.stated_model | identity,
            sae=", ".join(dict.fromkeys(each.sae.name for each in setups if each.sae)) or None,
            sae_commits={sae.name: sae.commit for part in self.edits.parts if (sae := part.sae) and sae.commit},
            layers=self.edits.layers,
            hooks=tuple(hook.name for hook in self.edits.hooks),
            seed=self.sweep.setup.seed,
            norms=None if None in norms else tuple(norm or 0.0 for norm in norms),
            folders=local_folders(setups, self.runtime),
            revision=sweep_revision(self.sweep, self.edits.layers),
            features=self.edits.features,
            idle_prompts=self._idle_prompts(),
            left_out={REPEATED_PROMPTS: self._repeats} if self._repeats else {},
            **particular,
        )
