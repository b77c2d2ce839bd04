"""What a back end is asked about an SAE's features as a whole. `engine.features.FeatureEngine` does it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from octopus_check.datatypes.features import FeatureStatistics, LensEnds, Scored, Window
from octopus_check.datatypes.models import ModelSource, SaeSource
from octopus_check.datatypes.readings import Sinks


class FeatureBackend(Protocol):
    """Tokens that are `sinks` are left out. What comes with an index is in any order."""

    def statistics(
        self,
        source: ModelSource,
        sae: SaeSource,
        windows: Sequence[Window],
        sinks: Sinks,
        advance: Callable[[], object],
    ) -> FeatureStatistics:
        """`advance` is called after each window."""

    def active(
        self, source: ModelSource, sae: SaeSource, windows: Sequence[Window], sinks: Sinks
    ) -> Iterator[tuple[int, NDArray[np.void]]]:
        """An ACTIVE_ENTRY for each feature on each token that it fires on."""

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

    def share_directions(self, sae: SaeSource, other: SaeSource) -> bool: ...
