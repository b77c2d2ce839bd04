"""The engine's work on whole dictionaries of features."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from octopus_check.datatypes.features import FeatureStatistics
from octopus_check.datatypes.models import ModelSource, PromptFormat, SaeSource, Tokens
from octopus_check.engine.feature_statistics import feature_statistics

if TYPE_CHECKING:
    from octopus_check.engine import Engine


class FeatureEngine:
    """It implements `backend.feature_protocol.FeatureBackend`, on the models and SAEs that the engine holds."""

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine

    def opening(self, source: ModelSource, prepend_bos: bool | None) -> Tokens:
        tokenizer = self.engine.tokenizer(source)
        if prepend_bos is None:
            usual = tokenizer.prompt((("user", "a"),), PromptFormat(chat=False))
            return usual[: usual.index(tokenizer.completion("a")[0])]
        # TransformerLens, which most SAEs are trained through, uses EOS for a tokenizer that has no BOS.
        first = tokenizer.eos if tokenizer.backend.bos_token_id is None else tokenizer.backend.bos_token_id
        return (first,) if prepend_bos and first is not None else ()

    def statistics(
        self,
        source: ModelSource,
        sae: SaeSource,
        texts: Sequence[Tokens],
        largest_norm: float,
        advance: Callable[[], object],
    ) -> FeatureStatistics:
        return feature_statistics(self.engine.model(source), self.engine.sae(sae), texts, largest_norm, advance)
