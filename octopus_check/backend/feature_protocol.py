"""What a back end is asked about an SAE's features as a whole. `engine.features.FeatureEngine` does it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from octopus_check.datatypes.features import FeatureStatistics
from octopus_check.datatypes.models import ModelSource, SaeSource, Tokens


class FeatureBackend(Protocol):
    """A token whose activations are longer than `largest_norm` is an attention sink."""

    def opening(self, source: ModelSource, prepend_bos: bool | None) -> Tokens:
        """The tokens to put before a plain text: BOS, nothing, or for None whatever the tokenizer adds."""

    def statistics(
        self,
        source: ModelSource,
        sae: SaeSource,
        texts: Sequence[Tokens],
        largest_norm: float,
        advance: Callable[[], object],
    ) -> FeatureStatistics: ...
