"""Where features point: at which tokens, and near which other features."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from octopus_check.backend.cached import CachedBackend
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import LensEnds, Neighbours, Scored
from octopus_check.core.errors import ClaimError, explained

KEPT = 20  # tokens at each end of the lens, and nearest features


class Decoders:
    """Of one SAE. What is cached needs no torch."""

    def __init__(self, backend: CachedBackend, sae: SaeSource) -> None:
        self.backend, self.memo, self.sae, self.facts = backend, backend.memo, sae, backend.sae_facts(sae)

    def lens_ends(self, model: ModelSource, features: Sequence[int]) -> list[LensEnds]:
        """The tokens that each feature raises and lowers most."""

        def compute(missing: list[int]) -> Iterator[tuple[int, bytes]]:
            with explained(f"the logit lens of model {model.name} failed"):
                for index, ends in enumerate(self.backend.inner.features.lens_ends(model, self.sae, missing, KEPT)):
                    yield index, json.dumps(ends).encode()

        stored = self.memo.each(
            model.name, "logit lens", features, lambda feature: ("lens", *self._lens_key(model, feature)), compute
        )
        return [LensEnds(*([tuple(each) for each in end] for end in json.loads(value))) for value in stored]

    def lens_ranks(self, model: ModelSource, feature: int, texts: Sequence[str]) -> tuple[dict[str, int], int]:
        """The rank of each text that is one token, and the size of the vocabulary."""

        def compute() -> tuple[dict[str, int], int]:
            with explained(f"the logit lens of model {model.name} failed"):
                return self.backend.inner.features.lens_ranks(model, self.sae, feature, texts)

        ranks, size = self.memo.value(model.name, ("lens ranks", *self._lens_key(model, feature), texts), compute)
        return ranks, size

    @property
    def has_lens(self) -> bool:
        """An MLP's input reaches the residual stream only through the MLP."""
        return self.facts.output_hook.in_stream or self.facts.output_hook.place == "z"

    def _lens_key(self, model: ModelSource, feature: int) -> tuple[object, ...]:
        if not self.has_lens:
            raise ClaimError(f"SAE {self.sae.name} is {self.facts.output_hook}, from where there is no logit lens")
        self.backend.direction(self.sae, feature)  # refuses one that is out of range, or whose direction is zero
        return REVISIONS["decoders"], model.files, model.dtype, self.facts.weights, self.facts.output_hook.key, feature

    def nearest(self, feature: int, among: "Decoders") -> list[Scored[int]]:
        """Features of an SAE, which may be this one, with the cosines of their directions, in falling order."""
        direction = self.backend.direction(self.sae, feature)
        parts = ("nearest", REVISIONS["decoders"], self.facts.weights, among.facts.weights, feature)
        found = self.memo.value(
            self.sae.location, parts, lambda: self.backend.inner.features.nearest(among.sae, direction, KEPT)
        )
        return [(index, cosine) for index, cosine in found]

    def from_neighbours(
        self, feature: int | None, among: "Decoders", count: int, summary: Callable[[Neighbours], object], *key: object
    ) -> Any:
        """A summary of the neighbours of one feature, or of all. Only that is cached, under `key`: they are many."""

        def compute() -> object:
            features = self.backend.inner.features
            if feature is None:
                return summary(features.all_neighbours(self.sae, among.sae, count))
            return summary(features.neighbours(among.sae, self.backend.direction(self.sae, feature), count))

        parts = ("neighbours", REVISIONS["matching"], self.facts.weights, among.facts.weights, feature, count, *key)
        return self.memo.value(self.sae.location, parts, compute)

    def has_directions_of(self, other: "Decoders") -> bool:
        """Whether the two are one dictionary, though their files, their scales or their encoders may differ."""
        if self.facts.weights == other.facts.weights:
            return True
        parts = ("same directions", REVISIONS["decoders"], self.facts.weights, other.facts.weights)
        return bool(
            self.memo.value(
                self.sae.location, parts, lambda: self.backend.inner.features.share_directions(self.sae, other.sae)
            )
        )
