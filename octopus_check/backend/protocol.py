"""All that is asked of whatever runs models. `engine.Engine` does it with torch and transformers."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import (
    HubSae,
    Messages,
    ModelFacts,
    ModelSource,
    PromptFormat,
    SaeFacts,
    SaeSource,
    Tokens,
)
from octopus_check.core.data.passages import Attributions, Passage, Probe
from octopus_check.core.data.requests import Request, Tick
from octopus_check.core.data.sae_measurements import (
    Active,
    LensEnds,
    Neighbours,
    Neurons,
    Reconstruction,
    Scored,
    Window,
)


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


class GenerationBackend(Protocol):
    def generate(self, source: ModelSource, requests: Sequence[Request]) -> Iterator[Tick]:
        """The model is loaded by the time this returns, so that loading is not timed as sampling."""


class ReadingBackend(Protocol):
    def read(
        self, source: ModelSource, passages: Sequence[Passage], probe: Probe, as_reference: bool = False
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """(index, the passage's values), in any order. A reference model is held apart, so the study's stays loaded."""

    def embed(self, source: ModelSource, texts: Sequence[str]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """(index, a sentence encoder's vector of the whole text), in any order. The encoder is held apart too."""

    def attributions(self, source: ModelSource, passages: Sequence[Passage], weights: Sequence[float]) -> Attributions:
        """How the passages' edits would change the weighted sum of their log-probabilities, part by part."""


class LoadingBackend(Protocol):
    """What the files of models and SAEs hold."""

    def facts(self, source: ModelSource) -> ModelFacts: ...

    def tokenizer(self, source: ModelSource) -> Tokenizer: ...

    def verify(self, source: ModelSource) -> None:
        """Loads the model, and so refuses what only its weights show."""

    def width_at(self, source: ModelSource, hook: HookPoint) -> int:
        """From the model's configuration. A hook point that the model lacks is refused."""

    def sae_repository(self, release: str, sae_id: str) -> HubSae: ...

    def pickled_tensors(self, name: str, content: bytes) -> dict[str, NDArray[np.float64]]: ...

    def sae_facts(self, sae: SaeSource) -> SaeFacts: ...

    def decoder_row(self, sae: SaeSource, feature: int) -> NDArray[np.float32]: ...

    def decoder_norms(self, sae: SaeSource, features: Sequence[int], typical_norm: float) -> Iterator[float]: ...


class FeatureBackend(Protocol):
    """Work on all of an SAE's features. Tokens that are `sinks` are left out, and indices come in any order."""

    def reconstruction(
        self, source: ModelSource, sae: SaeSource, sequences: Sequence[Tokens], layers: Sequence[int]
    ) -> Reconstruction: ...

    def active(
        self, source: ModelSource, sae: SaeSource | Neurons, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, Active]]:
        """Each feature on each token that it fires on."""

    def errors(
        self, source: ModelSource, sae: SaeSource, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """A window's tokens, squared error, squared deviation from its mean, and active features; then that mean."""

    def lens_ends(self, source: ModelSource, sae: SaeSource, features: Sequence[int], count: int) -> Iterator[LensEnds]:
        """For each feature in turn."""

    def lens_ranks(
        self, source: ModelSource, sae: SaeSource, feature: int, texts: Sequence[str]
    ) -> tuple[dict[str, int], int]:
        """The rank of each text that is one token, and the size of the vocabulary."""

    def nearest(self, sae: SaeSource, direction: NDArray[np.float64], count: int) -> list[Scored[int]]: ...

    def neighbours(self, sae: SaeSource, direction: NDArray[np.float64], count: int) -> Neighbours:
        """Of one direction, among the SAE's that are not zero."""

    def all_neighbours(self, sae: SaeSource, other: SaeSource, count: int) -> Neighbours:
        """Of the SAE's directions among the other's. Zeros and copies are left out of both."""

    def share_directions(self, sae: SaeSource, other: SaeSource) -> bool: ...


class Backend(GenerationBackend, ReadingBackend, LoadingBackend, Protocol):
    """It computes what it is asked, and knows nothing of the cache, claims or consent."""

    @property
    def features(self) -> FeatureBackend: ...
