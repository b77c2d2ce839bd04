"""An SAE's features in one model: how large they get, and seeded draws of those that fire."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.sweep import SteeredFeatures
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.sae_measurements import FeatureStatistics
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.corpus.scanning import corpus_name, scan_of

POPULATION, CONTROL = 8, 9  # keep these streams apart from each other, and from any other use of the seed


def stable(measured: float) -> float:
    """To three digits, so that it is the same on every processor."""
    return float(f"{measured:.3g}")


class SaeInModel:
    def __init__(self, setup: Setup, runtime: Runtime, model: ModelSource, sae: SaeSource) -> None:
        self.setup, self.runtime, self.backend, self.model, self.sae = setup, runtime, runtime.backend, model, sae

    @cached_property
    def _statistics(self) -> FeatureStatistics:
        return scan_of(self.setup, self.runtime, self.model, self.sae).statistics

    def largest(self, feature: int) -> float:
        """Its largest activation on the corpus."""
        self.backend.require_feature(self.sae, feature)
        if not (largest := stable(self._statistics.largest[feature])):
            raise ClaimError(
                f"feature {feature} never fires on {corpus_name(self.setup)}, so `scale: activation` has no unit for "
                "it. Use `scale: residual`, or a larger `corpus`"
            )
        return largest

    def decoder_norms(self, features: Sequence[int]) -> list[float]:
        """How far one unit of each feature's activation moves a typical token."""
        backend, facts = self.backend, self.backend.sae_facts(self.sae)
        typical = backend.residual_norm(self.model, facts.hook)

        def compute(missing: list[int]) -> Iterator[tuple[int, bytes]]:
            norms = backend.inner.decoder_norms(self.sae, missing, typical)
            return enumerate(repr(stable(norm)).encode() for norm in norms)

        def key(feature: int) -> tuple[object, ...]:
            return "decoder norm", facts.weights, typical, feature

        return [float(norm) for norm in backend.memo.each(self.sae.location, "decoding", features, key, compute)]

    def population(self, count: int, seed: int) -> tuple[int, ...]:
        return self._first(count, self._shuffled(POPULATION, seed), "`each_feature`")

    def controls(self, count: int, seed: int, steered: SteeredFeatures) -> tuple[int, ...]:
        taken = set(steered.named)
        for size, own_seed in steered.sampled:
            taken.update(itertools.islice(self._shuffled(POPULATION, own_seed), size))
        others = (feature for feature in self._shuffled(CONTROL, seed) if feature not in taken)
        return self._first(count, others, "`random_features`, beside those that the claim steers,")

    def _shuffled(self, stream: int, seed: int) -> Iterator[int]:
        """All features are shuffled before the dead are dropped, so one that barely fires does not move the rest."""
        order = np.random.default_rng([stream, seed]).permutation(len(self._statistics.records))
        return map(int, order[np.isin(order, self._statistics.live)])

    def _first(self, count: int, features: Iterator[int], purpose: str) -> tuple[int, ...]:
        drawn = tuple(itertools.islice(features, count))
        if len(drawn) < count:
            raise ClaimError(
                f"{purpose} needs {count} features that fire on {corpus_name(self.setup)}, "
                f"and SAE {self.sae.name} has {len(drawn)}"
            )
        return drawn
