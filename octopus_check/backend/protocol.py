"""All that is asked of whatever runs models. `engine.Engine` does it with torch and transformers."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.feature_protocol import FeatureBackend
from octopus_check.datatypes.features import Window
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import (
    HubSae,
    Messages,
    ModelFacts,
    ModelSource,
    PromptFormat,
    SaeFacts,
    SaeSource,
    Tokens,
)
from octopus_check.datatypes.readings import Passage, Probe, Sinks
from octopus_check.datatypes.reconstruction import Reconstruction
from octopus_check.datatypes.requests import Exchange, Request, Tick
from octopus_check.datatypes.texts import Span

Indexed = Iterator[tuple[int, NDArray[np.float32]]]  # each with the index of its exchange, in any order


class Tokenizer(Protocol):
    bos: int | None

    def is_chat(self, form: PromptFormat) -> bool: ...

    def render(self, messages: Messages, form: PromptFormat) -> str: ...

    def located(self, text: str, form: PromptFormat) -> tuple[Tokens, list[Span]]: ...

    def pieces(self, tokens: Sequence[int], keep_special: bool = False) -> list[str]: ...

    def prompt(self, messages: Messages, form: PromptFormat) -> Tokens: ...

    def completion(self, text: str) -> Tokens: ...

    def special_tokens(self) -> dict[int, str]: ...

    def text(self, tokens: Sequence[int], keep_special: bool = False) -> str: ...


class Backend(Protocol):
    """It computes what it is asked, and knows nothing of the cache, claims or consent."""

    @property
    def features(self) -> FeatureBackend: ...

    def facts(self, source: ModelSource) -> ModelFacts: ...

    def tokenizer(self, source: ModelSource) -> Tokenizer: ...

    def verify(self, source: ModelSource) -> None:
        """Loads the model, and so refuses what only its weights show."""

    def generate(self, source: ModelSource, requests: Sequence[Request]) -> Iterator[Tick]:
        """The model is loaded by the time this returns, so that loading is not timed as sampling."""

    def read(self, source: ModelSource, passages: Sequence[Passage], probe: Probe) -> Indexed: ...

    def mean_nll(self, source: ModelSource, exchanges: Sequence[Exchange]) -> Iterator[tuple[int, float]]: ...

    def surprisals(self, source: ModelSource, exchanges: Sequence[Exchange]) -> Indexed: ...

    def width_at(self, source: ModelSource, hook: HookPoint) -> int:
        """From the model's configuration. A hook point that the model lacks is refused."""

    def typical_norm(self, source: ModelSource, sequences: Sequence[Tokens], hook: HookPoint) -> float: ...

    def sae_repository(self, release: str, sae_id: str) -> HubSae: ...

    def pickled_tensors(self, name: str, content: bytes) -> dict[str, NDArray[np.float64]]: ...

    def sae_facts(self, sae: SaeSource) -> SaeFacts: ...

    def decoder_row(self, sae: SaeSource, feature: int) -> NDArray[np.float32]: ...

    def decoder_norms(self, sae: SaeSource, features: Sequence[int], typical_norm: float) -> Iterator[float]: ...

    def mean_activations(
        self, source: ModelSource, sae: SaeSource, texts: Sequence[Sequence[Window]], sinks: Sinks
    ) -> Indexed: ...

    def reconstruction(
        self, source: ModelSource, sae: SaeSource, sequences: Sequence[Tokens], layers: Sequence[int]
    ) -> Reconstruction: ...
