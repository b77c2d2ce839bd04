"""The engine's work on whole dictionaries of features."""

from collections.abc import Callable, Sequence

from octopus_check.datatypes.features import FeatureStatistics
from octopus_check.datatypes.models import ModelSource, SaeSource, Tokens
from octopus_check.engine.feature_statistics import feature_statistics
from octopus_check.engine.model import Model
from octopus_check.engine.saes import Sae


class FeatureEngine:
    """It implements `backend.feature_protocol.FeatureBackend`, on the models and SAEs that the engine holds."""

    def __init__(self, model: Callable[[ModelSource], Model], sae: Callable[[SaeSource], Sae]) -> None:
        self._model, self._sae = model, sae

    def statistics(
        self,
        source: ModelSource,
        sae: SaeSource,
        texts: Sequence[Tokens],
        largest_norm: float,
        advance: Callable[[], object],
    ) -> FeatureStatistics:
        return feature_statistics(self._model(source), self._sae(sae), texts, largest_norm, advance)
