"""Texts that are held in memory, as the windows in which one SAE reads them, and the features that fire on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.reference_text import reference_text
from octopus_check.backend.saes.activations import Activations
from octopus_check.backend.saes.scan import Scan, Stretch
from octopus_check.backend.texts import Texts
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.hook_points import Sinks
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import (
    ACTIVE_ENTRY,
    ActiveFeatures,
    Window,
)
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.parsing.settings import Setup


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
    def _by_text(self) -> list[list[tuple[int, Window]]]:
        context = self.backend.facts(self.model).context
        found = []
        for text in self.texts:
            own = list(self.activations.windows(text, self.longest))
            if any(len(window.tokens) > context for _, window in own):
                raise ClaimError(
                    f"the text {text.text[:80]!r} has {len(text.tokens)} tokens, which exceeds the context length of "
                    f"{self.model.name}, {context} tokens"
                )
            found.append(own)
        return found

    @cached_property
    def windows(self) -> list[Window]:
        return [window for own in self._by_text for _, window in own]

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

    @cached_property
    def scan(self) -> Scan:
        """Each text is a document."""
        stretches = [Stretch(index, *each) for index, each in enumerate(zip(self.texts, self._by_text, strict=True))]
        tokens = sum(len(text.own) for text in self.texts)
        return Scan(self.backend, self.model, self.sae, lambda: stretches, digest(self.windows), tokens)

    def active(self) -> list[ActiveFeatures]:
        """Every feature that fires on each token of each text. It is for a few texts, since all of that is held."""
        self.backend.encoder_weights(self.model, self.sae)

        def compute(missing: list[Window]) -> Iterator[tuple[int, bytes]]:
            with explained(f"encoding with SAE {self.sae.name} failed"):
                for index, found in self.backend.inner.features.active(self.model, self.sae, missing, self.sinks):
                    yield index, found.entries.tobytes()

        stored = self.backend.memo.each(
            self.model.name, "encoding", self.windows, lambda window: ("active", *self.key, window), compute
        )
        by_text: list[list[tuple[Window, bytes]]] = [[] for _ in self.texts]
        for owner, window, entries in zip(self.owners, self.windows, stored, strict=True):
            by_text[owner].append((window, entries))
        return [
            ActiveFeatures(text, _joined(own, len(text.own))) for text, own in zip(self.texts, by_text, strict=True)
        ]


def _joined(windows: list[tuple[Window, bytes]], own_tokens: int) -> NDArray[np.void]:
    """The windows' entries, numbered by the text's own tokens. Windows leave out only one that stands first."""
    sizes = [len(window.read) for window, _ in windows]
    parts = [np.empty(0, ACTIVE_ENTRY)]
    for start, (_, stored) in zip(accumulate(sizes, initial=own_tokens - sum(sizes)), windows, strict=False):
        parts.append(np.frombuffer(stored, ACTIVE_ENTRY).copy())
        parts[-1]["token"] += start
    return np.concatenate(parts)
