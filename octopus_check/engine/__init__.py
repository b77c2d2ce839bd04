"""The only importer of torch, transformers and sae-lens. It takes and returns the plain data of `core.data`."""

import gc
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelFacts, ModelSource, SaeFacts, SaeSource
from octopus_check.core.data.passages import Attributions, Passage, Probe
from octopus_check.core.data.requests import Edit, Request, Tick
from octopus_check.core.options import EnginePath
from octopus_check.engine.decoding.decoder import Decoder
from octopus_check.engine.loading.checkpoints import TransformersTokenizer, read_config, read_facts
from octopus_check.engine.loading.pickles import pickled_tensors
from octopus_check.engine.model import layouts, taps
from octopus_check.engine.model.network import Model, pick_device
from octopus_check.engine.model.packing import can_pack
from octopus_check.engine.model.passes import within_budget
from octopus_check.engine.reading.attribution import attributions
from octopus_check.engine.reading.dictionaries import FeatureEngine
from octopus_check.engine.reading.embeddings import Encoder
from octopus_check.engine.reading.probes import ProbeReader
from octopus_check.engine.saes.hub_registry import find_usable
from octopus_check.engine.saes.sae import Sae, decoder_norms

Loaded = TypeVar("Loaded")
DONATED_TOKENS = 2**15  # a decoder holds the values of all its patches, so it takes only so many at a time


class Engine:
    """Holds one model at a time, and the small reference model and sentence encoder beside it."""

    sae_repository = staticmethod(find_usable)
    pickled_tensors = staticmethod(pickled_tensors)

    def __init__(
        self,
        device: str | None = None,
        path: EnginePath = "auto",
        verify: Callable[[ModelSource | SaeSource], None] = lambda _source: None,
    ) -> None:
        """`verify` is called whenever a source's files have been read, and may refuse what was read."""
        self.device, self.path, self._verify = pick_device(device), path, verify
        self._any_gpu = device in (None, "auto", "cuda")
        self._model: Model | None = None
        self._reference: Model | None = None
        self._encoder: Encoder | None = None
        self._tokenizers: dict[ModelSource, TransformersTokenizer] = {}
        self._saes: dict[SaeSource, Sae] = {}

    @property
    def features(self) -> FeatureEngine:
        return FeatureEngine(self.model, self.sae)

    def _verified(self, source: ModelSource | SaeSource, loaded: Loaded) -> Loaded:
        self._verify(source)
        return loaded

    def tokenizer(self, source: ModelSource) -> TransformersTokenizer:
        if source not in self._tokenizers:
            self._tokenizers[source] = self._verified(source, TransformersTokenizer(source))
        return self._tokenizers[source]

    def facts(self, source: ModelSource) -> ModelFacts:
        return self._verified(source, read_facts(source, self.tokenizer(source)))

    def model(self, source: ModelSource) -> Model:
        if self._model is None or self._model.source != source:
            if self._model is not None:
                self._model, self._saes = None, {}
                gc.collect()
            self._model = self._load(source)
        return self._model

    def verify(self, source: ModelSource) -> None:
        self.model(source)

    def sae(self, source: SaeSource) -> Sae:
        if source not in self._saes:
            self._saes[source] = self._verified(source, Sae(source))
        return self._saes[source]

    def sae_facts(self, sae: SaeSource) -> SaeFacts:
        return self.sae(sae).facts()

    def decoder_row(self, sae: SaeSource, feature: int) -> NDArray[np.float32]:
        return self.sae(sae).decoder_row(feature)

    def decoder_norms(self, sae: SaeSource, features: Sequence[int], typical_norm: float) -> Iterator[float]:
        return decoder_norms(self.sae(sae), features, typical_norm)

    def _load(self, source: ModelSource) -> Model:
        model = Model(source, self.tokenizer(source), self.device, stock=self.path == "plain", any_gpu=self._any_gpu)
        return self._verified(source, model)

    def generate(self, source: ModelSource, requests: Sequence[Request]) -> Iterator[Tick]:
        return self._decode(self.model(source), requests)

    def _decode(self, model: Model, requests: Sequence[Request]) -> Iterator[Tick]:
        _verify_hook_points(model, (edit for request in requests for edit in request.cell.edits))
        ordered = sorted(requests, key=lambda request: repr(request.cell.sampling))
        for _, alike in itertools.groupby(ordered, key=lambda request: request.cell.sampling):
            own = list(alike)
            patched = [len(each.cell.prompt) * sum(bool(edit.donors) for edit in each.cell.edits) for each in own]
            for run in within_budget(patched, DONATED_TOKENS):
                yield from Decoder(model, [own[index] for index in run], self.sae, self.path).run()

    def read(
        self, source: ModelSource, passages: Sequence[Passage], probe: Probe, as_reference: bool = False
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        model = self._reference_model(source) if as_reference else self.model(source)
        _verify_hook_points(model, (edit for passage in passages for edit in passage.edits))
        return ProbeReader(model, passages, probe, self.sae).read()

    def embed(self, source: ModelSource, texts: Sequence[str]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        if self._encoder is None or self._encoder.source != source:
            self._encoder = self._verified(source, Encoder(source, self.device, stock=self.path == "plain"))
        return self._encoder.embed(texts)

    def attributions(self, source: ModelSource, passages: Sequence[Passage], weights: Sequence[float]) -> Attributions:
        if self.path == "plain" or not can_pack(self.device):
            return attributions(self.model(source), passages, weights, self.sae)
        self._model = None  # packed layers have no gradients, and both copies might not fit
        stock = self._verified(source, Model(source, self.tokenizer(source), self.device, stock=True))
        return attributions(stock, passages, weights, self.sae)

    def _reference_model(self, source: ModelSource) -> Model:
        if self._model is not None and self._model.source == source:
            return self._model
        if self._reference is None or self._reference.source != source:
            self._reference = self._load(source)
        return self._reference

    def width_at(self, source: ModelSource, hook: HookPoint) -> int:
        return self._verified(source, layouts.width_at(read_config(source).get_text_config(), hook))


def _verify_hook_points(model: Model, edits: Iterable[Edit]) -> None:
    for hook in {edit.hook for edit in edits}:
        taps.verify_hook_point(model, hook)
