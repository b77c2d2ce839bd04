"""The engine behind the cache. Whatever is cached is answered with no torch and no model."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from octopus_check.digests import digest
from octopus_check.errors import ClaimError, explained
from octopus_check.jobs import (
    Cell,
    Edit,
    Exchange,
    Messages,
    ModelFacts,
    ModelSource,
    PromptFormat,
    Reconstruction,
    SaeFacts,
    SaeSource,
    Sampling,
    Tokens,
)
from octopus_check.lab import reconstruction, sources
from octopus_check.lab.cache import Cache
from octopus_check.lab.generation import Generation
from octopus_check.lab.memo import Memo
from octopus_check.lab.passages import RECONSTRUCTION_TEXTS, REFERENCE_TEXTS
from octopus_check.options import Options
from octopus_check.samples import Prompt
from octopus_check.syntax.settings import ModelSpec, Setup

if TYPE_CHECKING:
    from octopus_check.engine import Engine

ENCODING_REVISION = 1  # raise it whenever activations, or the test of an SAE, would come out differently
SPARSE_ENTRY = np.dtype([("feature", "<i4"), ("value", "<f4")])


class Lab:
    def __init__(self, options: Options) -> None:
        self.options, self.cache = options, Cache(options.cache)
        self.memo = Memo(self.cache, options.progress)
        self.generation = Generation(options, self.cache, lambda: self.engine)
        self._models: dict[object, ModelSource | ClaimError] = {}
        self._saes: dict[object, SaeSource] = {}

    def refresh(self) -> None:
        """Look at models' and SAEs' files again. A model that is loaded stays so if they have not changed."""
        self.generation.refresh()
        self._models, self._saes = {}, {}

    def close(self) -> None:
        self.generation.close()
        self.cache.close()

    @cached_property
    def engine(self) -> "Engine":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large buffers, on Linux
        from octopus_check.engine import Engine

        return Engine(self.options.device, self.options.engine, self._require_unchanged)

    def _require_unchanged(self, source: ModelSource | SaeSource) -> None:
        """Files are hashed before they are loaded. What was saved in between must not be cached under the old key."""
        if isinstance(source, ModelSource):
            files = sources.model_files(Path(source.folder), source.trust_remote_code)
            hashed, present = source.files, sources.folder_digest(files, self.memo)
        else:
            location = source.location if source.id else Path(source.location)
            hashed, present = source.version, self._sae_version(location, source.id or "")
        if present != hashed:
            raise ClaimError(f"the files of {source.name} changed during the run; run it again")

    def model(
        self, name: str | Path, revision: str | None = None, dtype: str = "float32", remote_code: bool = False
    ) -> ModelSource:
        """A folder if `name` is a Path, else a hub id."""
        if remote_code:
            self.options.require("remote-code", f"running the code that comes with model {name}")
        key = (name, revision, dtype, remote_code)
        if key not in self._models:
            try:
                self._models[key] = sources.find_model(*key, self.memo)
            except ClaimError as error:  # kept, so that a missing model is asked for once and not once a check
                self._models[key] = error
        if isinstance(found := self._models[key], ClaimError):
            raise found
        return found

    def model_of(self, spec: ModelSpec) -> ModelSource:
        return self.model(spec.location, spec.revision, spec.dtype, spec.trust_remote_code)

    def facts(self, model: ModelSource) -> ModelFacts:
        return ModelFacts(
            **self.memo.value(model.name, ("facts", model.files), lambda: asdict(self.engine.facts(model)))
        )

    def prompt_tokens(self, model: ModelSource, messages: Messages, form: PromptFormat) -> Tokens:
        parts = ("prompt", model.files, messages, vars(form))
        return tuple(self.memo.value(model.name, parts, lambda: self.engine.tokenizer(model).prompt(messages, form)))

    def tokens_of(self, model: ModelSource, setup: Setup, prompt: Prompt) -> Tokens:
        *earlier, (role, last) = prompt.messages
        messages = (*earlier, (role, (setup.prompt_template or "{prompt}").replace("{prompt}", last)))
        return self.prompt_tokens(model, messages, setup.prompt_format)

    def cell(
        self, model: ModelSource, setup: Setup, prompt: Prompt, edits: tuple[Edit, ...], sampling: Sampling
    ) -> Cell:
        tokens = self.tokens_of(model, setup, prompt)
        self.require_room(model, len(tokens), sampling.max_new_tokens)
        return Cell(model, tokens, edits, sampling, setup.seed)

    def require_room(self, model: ModelSource, prompt: int, completion: int) -> None:
        if prompt + completion > (context := self.facts(model).context):
            raise ClaimError(
                f"a prompt of {prompt} tokens and {completion} new tokens exceed the context length of "
                f"{model.name}, {context} tokens; shorten the prompt or lower `max_new_tokens`"
            )

    def completion_tokens(self, model: ModelSource, texts: Sequence[str]) -> list[Tokens]:
        def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
            tokenizer = self.engine.tokenizer(model)
            return enumerate(json.dumps(tokenizer.completion(text)).encode() for text in missing)

        stored = self.memo.each(model.name, "tokenising", texts, lambda text: ("tokens", model.files, text), compute)
        return [tuple(json.loads(value)) for value in stored]

    def _passages(self, model: ModelSource, texts: Sequence[str]) -> list[Tokens]:
        tokenizer, raw = self.engine.tokenizer(model), PromptFormat(chat=False)
        return [tokenizer.prompt((("user", text),), raw)[: self.facts(model).context] for text in texts]

    def residual_norm(self, model: ModelSource, layer: int) -> float:
        """The typical token's residual norm, to three digits so that it is the same on every processor."""

        def compute() -> float:
            return float(f"{self.engine.typical_norm(model, self._passages(model, REFERENCE_TEXTS), layer):.3g}")

        return float(self.memo.value(model.name, ("residual norm", model.weights, model.dtype, layer), compute))

    def sae(self, location: str | Path, sae_id: str | None = None) -> SaeSource:
        """A folder if `location` is a Path, else a release or a hub repository."""
        if (location, sae_id) not in self._saes:
            self._saes[location, sae_id] = SaeSource(str(location), sae_id, self._sae_version(location, sae_id or ""))
        return self._saes[location, sae_id]

    def _sae_version(self, location: str | Path, sae_id: str) -> str:
        if isinstance(location, Path):
            if not (location / "cfg.json").is_file():
                raise ClaimError(f"cannot load SAE {location}: it is not a folder with a cfg.json")
            # sparsify names the hook point by the folder.
            return digest(
                location.name, sources.folder_digest(sources.matching(location, sources.SAE_FILES), self.memo)
            )
        parts = ("SAE repository", location, sae_id)
        repository = self.memo.value(location, parts, lambda: self.engine.hub_repository(location, sae_id))
        with explained(f"cannot get SAE {location} {sae_id}"):
            return digest(location, sae_id, sources.snapshot(repository, None, (".gitattributes",)).name)

    def sae_facts(self, sae: SaeSource) -> SaeFacts:
        return SaeFacts(
            **self.memo.value(sae.location, ("SAE", sae.version), lambda: asdict(self.engine.sae(sae).facts()))
        )

    def reconstruction(self, model: ModelSource, sae: SaeSource) -> Reconstruction:
        """How well the SAE reconstructs the model on fixed text, at its own layer and near it."""
        facts = self.sae_facts(sae)

        def compute() -> dict[str, object]:
            layers = reconstruction.nearby_layers(facts.layer, self.facts(model).layers)
            return asdict(self.engine.reconstruction(model, sae, self._passages(model, RECONSTRUCTION_TEXTS), layers))

        parts = ("reconstruction", ENCODING_REVISION, model.weights, model.dtype, facts.weights, facts.layer)
        return Reconstruction(**self.memo.value(model.name, parts, compute))

    def encoder_weights(self, model: ModelSource, sae: SaeSource) -> str:
        """What identifies the SAE's encoding. Whatever encodes needs it, so an SAE that is unfit is refused here."""
        if not (facts := self.sae_facts(sae)).encodes:
            raise ClaimError(f"SAE {sae.name} expects rescaled inputs, and its files do not hold the factor")
        if fault := reconstruction.fault(self.reconstruction(model, sae)):
            raise ClaimError(
                f"SAE {sae.name} does not reconstruct model {model.name}, so it cannot clamp or rank features: {fault}"
            )
        return facts.weights

    def require_feature(self, sae: SaeSource, feature: int) -> None:
        if feature >= (count := self.sae_facts(sae).features):
            raise ClaimError(f"feature {feature} is out of range: the SAE has features 0 to {count - 1}")

    def direction(self, sae: SaeSource, feature: int) -> NDArray[np.float64]:
        """A feature's unit decoder direction."""
        self.require_feature(sae, feature)
        parts = ("decoder", sae.version, feature)
        row = np.array(self.memo.value(sae.location, parts, lambda: self.engine.sae(sae).decoder_row(feature).tolist()))
        return unit(row, f"the decoder direction of feature {feature}")

    def mean_nll(self, model: ModelSource, exchanges: Sequence[Exchange]) -> list[float]:
        stored = self.memo.each(
            model.name,
            "scoring NLL",
            exchanges,
            lambda each: ("nll", model.weights, model.dtype, each.prompt, each.completion),
            lambda missing: ((index, repr(nll).encode()) for index, nll in self.engine.mean_nll(model, missing)),
        )
        return [float(value) for value in stored]

    def mean_activations(
        self, model: ModelSource, sae: SaeSource, exchanges: Sequence[Exchange]
    ) -> list[NDArray[np.void]]:
        """For each exchange, the features that are active in its completion, as SPARSE_ENTRY records."""
        layer = self.sae_facts(sae).layer
        encoder = ENCODING_REVISION, model.weights, model.dtype, self.encoder_weights(model, sae), layer

        def compute(missing: list[Exchange]) -> Iterator[tuple[int, bytes]]:
            found = self.engine.mean_activations(model, sae, missing, self.residual_norm(model, layer))
            return ((index, _sparse(means)) for index, means in found)

        stored = self.memo.each(
            model.name, "encoding", exchanges, lambda e: ("activations", *encoder, e.prompt, e.completion), compute
        )
        return [np.frombuffer(value, SPARSE_ENTRY) for value in stored]


def _sparse(means: NDArray[np.float32]) -> bytes:
    entries = np.empty(np.count_nonzero(means), SPARSE_ENTRY)
    entries["feature"], entries["value"] = np.flatnonzero(means), means[means != 0]
    return entries.tobytes()


def unit(vector: NDArray[np.float64], name: str) -> NDArray[np.float64]:
    length = float(np.linalg.norm(vector))
    if not 0 < length < np.inf:
        raise ClaimError(f"{name} is zero or not finite")
    return vector / length
