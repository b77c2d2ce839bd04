"""The engine's work on whole dictionaries of features."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octopus_check.datatypes.features import FeatureStatistics, LensEnds, Scored, Window
from octopus_check.datatypes.models import ModelSource, SaeSource, Tokens
from octopus_check.datatypes.readings import Sinks
from octopus_check.datatypes.reconstruction import Reconstruction
from octopus_check.engine import feature_statistics, lens, reconstruction
from octopus_check.engine.model import Model
from octopus_check.engine.saes import Sae

SAME_DIRECTION = 0.9999  # a cosine that rounding the weights to bfloat16 leaves room for


class FeatureEngine:
    """It implements `backend.protocol.FeatureBackend`, on the models and SAEs that the engine holds."""

    def __init__(self, model: Callable[[ModelSource], Model], sae: Callable[[SaeSource], Sae]) -> None:
        self.model, self.sae = model, sae

    def reconstruction(
        self, source: ModelSource, sae: SaeSource, sequences: Sequence[Tokens], layers: Sequence[int]
    ) -> Reconstruction:
        return reconstruction.reconstruction(self.model(source), self.sae(sae), sequences, layers, sae.hook is not None)

    def statistics(
        self,
        source: ModelSource,
        sae: SaeSource,
        windows: Sequence[Window],
        sinks: Sinks,
        advance: Callable[[], object],
    ) -> FeatureStatistics:
        return feature_statistics.statistics(self.model(source), self.sae(sae), windows, sinks, advance)

    def active(
        self, source: ModelSource, sae: SaeSource, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, NDArray[np.void]]]:
        return feature_statistics.active(self.model(source), self.sae(sae), windows, sinks)

    def errors(
        self, source: ModelSource, sae: SaeSource, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        return feature_statistics.errors(self.model(source), self.sae(sae), windows, sinks)

    def lens_ends(self, source: ModelSource, sae: SaeSource, features: Sequence[int], count: int) -> Iterator[LensEnds]:
        return lens.ends(self.model(source), self.sae(sae), features, count)

    def lens_ranks(
        self, source: ModelSource, sae: SaeSource, feature: int, texts: Sequence[str]
    ) -> tuple[dict[str, int], int]:
        return lens.ranks(self.model(source), self.sae(sae), feature, texts)

    def nearest(self, sae: SaeSource, direction: NDArray[np.float64], count: int) -> list[Scored[int]]:
        decoder = self._decoder(sae)
        cosines = decoder @ torch.from_numpy(direction).to(decoder) / decoder.norm(dim=-1)
        values, features = cosines.nan_to_num(0, 0, 0).topk(min(count, len(decoder)))
        return list(zip(features.tolist(), values.tolist(), strict=True))

    def share_directions(self, sae: SaeSource, other: SaeSource) -> bool:
        first, second = self._decoder(sae).cpu(), self._decoder(other).cpu()
        if first.shape != second.shape:
            return False
        cosines = torch.einsum("fw,fw->f", first, second) / (first.norm(dim=-1) * second.norm(dim=-1))
        return bool((cosines[cosines.isfinite()] > SAME_DIRECTION).all())

    def _decoder(self, sae: SaeSource) -> Tensor:
        decoder: Tensor = self.sae(sae).network.W_dec
        return decoder
