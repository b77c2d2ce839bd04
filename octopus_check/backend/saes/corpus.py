"""A body of texts, as the windows in which one SAE reads them, and the features that fire on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.reference_text import reference_text
from octopus_check.backend.saes.activations import Activations
from octopus_check.backend.texts import Texts
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.hook_points import Sinks
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import (
    ACTIVE_ENTRY,
    FEATURE_RECORD,
    ActiveFeatures,
    FeatureStatistics,
    Window,
)
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.progress import progress_bar


@dataclass(frozen=True, eq=False)
class Corpus:
    activations: Activations
    texts: list[EncodedText]
    longest: int | None = None  # of a window, where it is to be shorter than the SAE's context

    @classmethod
    def of(
        cls, backend: CachedBackend, model: ModelSource, sae: SaeSource, setup: Setup, prompts: Sequence[Prompt]
    ) -> "Corpus":
        """The user's own texts, in the setup's prompt format, as a sweep that reads would take them."""
        texts = Texts(backend, model, setup)
        return cls(Activations(texts, sae), texts.encoded(prompts))

    @classmethod
    def reference(cls, backend: CachedBackend, model: ModelSource, sae: SaeSource) -> "Corpus":
        """The bundled text. In any study it is plain, opens as the SAE's training texts did, and fits the model."""
        texts = Texts(backend, model, Setup.raw(backend.bos_in_training(model, sae)))
        encoded = texts.encoded([Prompt.of(passage) for passage in reference_text()])
        return cls(Activations(texts, sae), encoded, backend.facts(model).context)

    def only(self, indices: Sequence[int]) -> "Corpus":
        return replace(self, texts=[self.texts[index] for index in indices])

    @property
    def backend(self) -> CachedBackend:
        return self.activations.backend

    @property
    def model(self) -> ModelSource:
        return self.activations.model

    @property
    def sae(self) -> SaeSource:
        return self.activations.sae

    @cached_property
    def _by_text(self) -> list[list[Window]]:
        context = self.backend.facts(self.model).context
        found = []
        for text in self.texts:
            own = [window for _, window in self.activations.windows(text, self.longest)]
            if any(len(window.tokens) > context for window in own):
                raise ClaimError(
                    f"the text {text.text[:80]!r} has {len(text.tokens)} tokens, which exceeds the context length of "
                    f"{self.model.name}, {context} tokens"
                )
            found.append(own)
        return found

    @cached_property
    def windows(self) -> list[Window]:
        return [window for own in self._by_text for window in own]

    @cached_property
    def owners(self) -> list[int]:
        """The index of each window's text."""
        return [index for index, own in enumerate(self._by_text) for _ in own]

    @cached_property
    def key(self) -> tuple[object, ...]:
        """All that a window's values depend on, beside the window."""
        model, facts = self.model, self.activations.facts
        return REVISIONS["corpus"], REVISIONS["encoding"], model.weights, model.dtype, facts.weights, facts.hook.key

    @cached_property
    def sinks(self) -> Sinks:
        return self.backend.sinks(self.model, self.activations.facts.hook)


def no_tokens() -> ClaimError:
    return ClaimError("there is no token to encode, since a text's first token and special tokens are left out")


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
