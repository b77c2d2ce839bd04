"""A body of texts, as the windows in which one SAE reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from octopus_check.backend.activations import Activations
from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.reference_text import reference_text
from octopus_check.backend.texts import Texts
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.features import Window
from octopus_check.datatypes.models import ModelSource, SaeSource
from octopus_check.datatypes.readings import Sinks
from octopus_check.datatypes.revisions import REVISIONS
from octopus_check.datatypes.samples import Prompt
from octopus_check.datatypes.texts import EncodedText
from octopus_check.parsing.settings import Setup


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
