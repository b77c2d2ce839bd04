"""Which of an SAE's features fire on a body of text, from the cache or from one pass of the model."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.corpus import Corpus, no_tokens
from octopus_check.common.digests import digest
from octopus_check.common.errors import explained
from octopus_check.common.progress import progress_bar
from octopus_check.datatypes.features import ACTIVE_ENTRY, FEATURE_RECORD, ActiveFeatures, FeatureStatistics, Window
from octopus_check.datatypes.models import ModelSource, SaeSource


class FeatureEncoder:
    """An SAE that is unfit to encode is refused."""

    def __init__(self, backend: CachedBackend) -> None:
        self.backend, self.memo = backend, backend.memo

    def statistics(self, model: ModelSource, sae: SaeSource) -> FeatureStatistics:
        """On the bundled reference text."""

        def read(saes: list[SaeSource]) -> list[FeatureStatistics]:
            return [self.statistics_on(Corpus.reference(self.backend, model, each)) for each in saes]

        return self.memo.remembered(("feature statistics", model), [sae], read)[0]

    def statistics_on(self, corpus: Corpus) -> FeatureStatistics:
        self.backend.encoder_weights(corpus.model, corpus.sae)
        key = digest("feature statistics", FEATURE_RECORD.descr, *corpus.key, corpus.windows)
        if not (stored := self.memo.cache.memos([key])):
            self.memo.cache.add_memos(corpus.model.name, {key: self._measured(corpus).to_bytes()})
            stored = self.memo.cache.memos([key])
        return FeatureStatistics.from_bytes(stored[key])

    def _measured(self, corpus: Corpus) -> FeatureStatistics:
        engine, windows = self.backend.inner.features, corpus.windows
        with (
            progress_bar(self.memo.progress, "measuring features", len(windows), "texts") as bar,
            explained(f"encoding with SAE {corpus.sae.name} failed"),
        ):
            found = engine.statistics(corpus.model, corpus.sae, windows, corpus.sinks, bar.update)
        if not found.tokens:
            raise no_tokens()
        return found

    def top_tokens(self, corpus: Corpus, features: Sequence[int]) -> list[list[str]]:
        """The tokens on which each feature is most active. One that is only part of a character is left out."""
        statistics = self.statistics_on(corpus)
        tokens = [statistics.top_tokens(feature) for feature in features]
        pieces = iter(corpus.activations.texts.pieces([(token,) for own in tokens for token in own]))
        return [[text for _ in own for text in next(pieces) if text] for own in tokens]

    def active(self, corpus: Corpus) -> list[ActiveFeatures]:
        """Every feature that fires on each token of each text. It is for a few texts, since all of that is stored."""
        self.backend.encoder_weights(corpus.model, corpus.sae)

        def compute(missing: list[Window]) -> Iterator[tuple[int, bytes]]:
            with explained(f"encoding with SAE {corpus.sae.name} failed"):
                for index, entries in self.backend.inner.features.active(
                    corpus.model, corpus.sae, missing, corpus.sinks
                ):
                    yield index, entries.tobytes()

        stored = self.memo.each(
            corpus.model.name, "encoding", corpus.windows, lambda window: ("active", *corpus.key, window), compute
        )
        by_text: list[list[tuple[Window, bytes]]] = [[] for _ in corpus.texts]
        for owner, window, entries in zip(corpus.owners, corpus.windows, stored, strict=True):
            by_text[owner].append((window, entries))
        return [
            ActiveFeatures(text, _joined(own, len(text.own))) for text, own in zip(corpus.texts, by_text, strict=True)
        ]


def _joined(windows: list[tuple[Window, bytes]], own_tokens: int) -> NDArray[np.void]:
    """The windows' entries, numbered by the text's own tokens. Windows leave out only one that stands first."""
    sizes = [len(window.read) for window, _ in windows]
    parts = [np.empty(0, ACTIVE_ENTRY)]
    for start, (_, stored) in zip(accumulate(sizes, initial=own_tokens - sum(sizes)), windows, strict=False):
        parts.append(np.frombuffer(stored, ACTIVE_ENTRY).copy())
        parts[-1]["token"] += start
    return np.concatenate(parts)
