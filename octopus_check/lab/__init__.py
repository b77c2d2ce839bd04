"""The engine behind the cache. Whatever is cached is answered with no torch and no model."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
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
    Failed,
    Generated,
    Messages,
    ModelFacts,
    ModelSource,
    PromptFormat,
    Request,
    SaeFacts,
    SaeSource,
    Sampling,
    Tick,
    Tokens,
)
from octopus_check.lab import sources
from octopus_check.lab.cache import Cache
from octopus_check.lab.memo import Memo
from octopus_check.options import Options
from octopus_check.progress import progress_bar
from octopus_check.samples import Prompt
from octopus_check.syntax.settings import ModelSpec, Setup

if TYPE_CHECKING:
    from octopus_check.engine import Engine
    from octopus_check.lab.cluster import Cluster

# `scale: residual` is measured on fixed text, so that a coefficient means the same whatever the prompts are.
REFERENCE_TEXTS = (
    "The ferry left the harbour shortly after seven, and by noon the island was a grey line on the horizon. "
    "Most of the passengers slept, while the rest drank tea and argued about the weather.",
    "To make the sauce, soften an onion in butter, add the flour and stir for two minutes. Pour in the milk "
    "a little at a time, then season it and leave it over a low heat until it thickens.",
    "Question: Why does ice float?\nAnswer: Water expands by about 9% when it freezes, so ice is less dense than "
    "the liquid around it. I hope that helps, and I am happy to explain it in more detail.",
)
SPARSE_ENTRY = np.dtype([("feature", "<i4"), ("value", "<f4")])


@dataclass
class Spent:
    samples: int = 0
    tokens: int = 0
    seconds: float = 0.0


class Lab:
    def __init__(self, options: Options) -> None:
        self.options, self.cache = options, Cache(options.cache)
        self.memo = Memo(self.cache, options.progress)
        self.spent = Spent()
        self.failures: dict[str, str] = {}  # by cell; never cached, since a later run may have more luck
        self._models: dict[object, ModelSource | ClaimError] = {}
        self._saes: dict[object, SaeSource] = {}
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()
        self.cache.close()

    @cached_property
    def engine(self) -> "Engine":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large buffers, on Linux
        from octopus_check.engine import Engine

        return Engine(self.options.device, self.options.engine)

    @cached_property
    def _cluster(self) -> "Cluster":
        with explained("cannot use a Dask cluster (it needs octopus-check's `cluster` extra)"):
            from octopus_check.lab.cluster import Cluster

        return self._resources.enter_context(Cluster(self.options))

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

    def residual_norm(self, model: ModelSource, layer: int) -> float:
        """The typical token's residual norm, to three digits so that it is the same on every processor."""

        def compute() -> float:
            tokenizer, raw = self.engine.tokenizer(model), PromptFormat(chat=False)
            sequences = [
                tokenizer.prompt((("user", text),), raw)[: self.facts(model).context] for text in REFERENCE_TEXTS
            ]
            return float(f"{self.engine.typical_norm(model, sequences, layer):.3g}")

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

    def require_feature(self, sae: SaeSource, feature: int) -> None:
        if feature >= (count := self.sae_facts(sae).features):
            raise ClaimError(f"feature {feature} is out of range: the SAE has features 0 to {count - 1}")

    def direction(self, sae: SaeSource, feature: int) -> NDArray[np.float64]:
        """A feature's unit decoder direction."""
        self.require_feature(sae, feature)
        parts = ("decoder", sae.version, feature)
        row = np.array(self.memo.value(sae.location, parts, lambda: self.engine.sae(sae).decoder_row(feature).tolist()))
        return unit(row, f"the decoder direction of feature {feature}")

    def missing(self, wanted: Sequence[tuple[Cell, int]]) -> list[Request]:
        """What the cache lacks of each cell's first samples, with each cell once."""
        most: dict[str, tuple[Cell, int]] = {}
        for cell, count in wanted:
            if count > most.get(cell.key, (cell, 0))[1]:
                most[cell.key] = cell, count
        lacking = ((cell, set(range(count)) - self.cache.indices(key)) for key, (cell, count) in most.items())
        return [Request(cell, tuple(sorted(indices))) for cell, indices in lacking if indices]

    def fill(self, wanted: Sequence[tuple[Cell, int]]) -> None:
        """Generate what is missing. What goes wrong is noted by cell, and raised when that cell is read."""
        from filelock import FileLock

        by_model: dict[ModelSource, list[tuple[Cell, int]]] = {}
        for cell, count in wanted:
            if cell.key not in self.failures:
                by_model.setdefault(cell.model, []).append((cell, count))
        for model, own in by_model.items():
            if not self.missing(own):
                continue
            # Processes with the same plan (pytest-xdist's workers) take turns, so the later ones find it done.
            turn = self.cache.folder / "turns" / digest(sorted({(cell.key, count) for cell, count in own}))
            try:
                with explained(f"cannot write to the cache folder {self.cache.folder}"), FileLock(turn):
                    self._generate(model, self.missing(own))
            except ClaimError as error:
                self.failures |= {cell.key: str(error) for cell, _ in own}
        self.cache.mark_used({cell.key for cell, _ in wanted})

    def _generate(self, model: ModelSource, requests: list[Request]) -> None:
        if not requests:
            return
        budgets = {request.cell.key: request.cell.sampling.max_new_tokens for request in requests}
        total = sum(budgets[request.cell.key] * len(request.indices) for request in requests)
        with explained(f"generation with model {model.name} failed"):
            ticks = self._ticks(model, requests)
            with progress_bar(self.options.progress, f"sampling {Path(model.name).name}", total, "tokens") as bar:
                started, before = time.perf_counter(), self.spent.seconds
                for tick in ticks:
                    samples = [each for each in tick.finished if isinstance(each, Generated)]
                    self.failures |= {each.cell: each.cause for each in tick.finished if isinstance(each, Failed)}
                    if samples:
                        self.cache.add_samples(model.name, samples)
                    self.spent.samples += len(samples)
                    self.spent.tokens += sum(len(sample.tokens) for sample in samples)
                    self.spent.seconds = before + time.perf_counter() - started
                    unused = sum(budgets[sample.cell] - len(sample.tokens) for sample in samples)
                    bar.update(min(tick.tokens + unused, total - bar.n))

    def _ticks(self, model: ModelSource, requests: list[Request]) -> Iterator[Tick]:
        if self.options.workers or self.options.scheduler:
            return self._cluster.generate(model, requests)
        self.engine.model(model)  # loaded before the clock starts
        return self.engine.generate(model, requests)

    def samples(self, cell: Cell, count: int) -> list[Generated]:
        samples = self.cache.samples(cell.key, count)
        if len(samples) < count:
            raise ClaimError(self.failures.get(cell.key, "the cache lacks samples of this sweep; run it first"))
        return samples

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
        facts = self.sae_facts(sae)
        stored = self.memo.each(
            model.name,
            "encoding",
            exchanges,
            lambda e: ("activations", model.weights, model.dtype, facts.weights, facts.layer, e.prompt, e.completion),
            lambda missing: ((i, _sparse(means)) for i, means in self.engine.mean_activations(model, sae, missing)),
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
