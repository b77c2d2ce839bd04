"""Statistics of an SAE's features on a body of text, from the cache or from one pass of the model."""

from collections.abc import Sequence

from octopus_check.backend.cached import ENCODING_REVISION, CachedBackend
from octopus_check.backend.readings import OUTSIZED
from octopus_check.backend.reference_text import reference_text
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.progress import progress_bar
from octopus_check.datatypes.features import FeatureStatistics
from octopus_check.datatypes.models import ModelSource, SaeSource, Tokens

REVISION = 1  # raise it whenever the same texts would give other values


class Features:
    def __init__(self, backend: CachedBackend) -> None:
        self.backend, self.memo = backend, backend.memo

    def windows(self, model: ModelSource, sae: SaeSource, texts: Sequence[str]) -> list[list[Tokens]]:
        """Each text as the SAE was trained to see it: in runs of its context size, with BOS if it had one."""
        facts = self.backend.sae_facts(sae)
        opening = self._opening(model, facts.prepend_bos)
        context = self.backend.facts(model).context
        room = max(min(facts.context_size or context, context) - len(opening), 1)
        return [
            [opening + tokens[start : start + room] for start in range(0, len(tokens), room)]
            for tokens in self.backend.completion_tokens(model, texts)
        ]

    def _opening(self, model: ModelSource, prepend_bos: bool | None) -> Tokens:
        def compute() -> Tokens:
            return self.backend.inner.features.opening(model, prepend_bos)

        return tuple(self.memo.value(model.name, ("opening", model.files, prepend_bos), compute))

    def statistics(self, model: ModelSource, sae: SaeSource) -> FeatureStatistics:
        """On the bundled reference text."""
        windows = self.windows(model, sae, reference_text())
        return self.statistics_on(model, sae, [window for own in windows for window in own])

    def statistics_on(self, model: ModelSource, sae: SaeSource, texts: Sequence[Tokens]) -> FeatureStatistics:
        key = digest("feature statistics", *self._encoder(model, sae), texts)
        if not self.memo.cache.memos([key]):
            self.memo.cache.add_memos(model.name, {key: self._measured(model, sae, texts).to_bytes()})
        return FeatureStatistics.from_bytes(self.memo.cache.memos([key])[key])

    def _measured(self, model: ModelSource, sae: SaeSource, texts: Sequence[Tokens]) -> FeatureStatistics:
        with (
            progress_bar(self.memo.progress, "measuring features", len(texts), "texts") as bar,
            explained(f"encoding with SAE {sae.name} failed"),
        ):
            found = self.backend.inner.features.statistics(model, sae, texts, self._sink_norm(model, sae), bar.update)
        if not found.tokens:
            raise ClaimError("the texts have no token to encode: the first of each, and special tokens, are left out")
        return found

    def _encoder(self, model: ModelSource, sae: SaeSource) -> tuple[object, ...]:
        """All that a text's activations depend on. An SAE that is unfit to encode is refused."""
        weights, hook = self.backend.encoder_weights(model, sae), self.backend.sae_facts(sae).hook
        return REVISION, ENCODING_REVISION, model.weights, model.dtype, weights, hook.key

    def _sink_norm(self, model: ModelSource, sae: SaeSource) -> float:
        return OUTSIZED * self.backend.residual_norm(model, self.backend.sae_facts(sae).hook)
