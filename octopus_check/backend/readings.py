"""Exact values of texts under interventions, from the cache or from shared passes of the model."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import ReadingBackend
from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import ModelFacts, ModelSource, SaeFacts, SaeSource
from octopus_check.core.data.passages import Attributions, Passage, Probe
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained

Values = NDArray[np.float32]
READING = "reading"  # the label of that work


class KnownFacts(Protocol):
    """What `Readings` needs to know of models and SAEs. `CachedBackend` knows it."""

    def facts(self, model: ModelSource) -> ModelFacts: ...

    def sinks(self, model: ModelSource, hook: HookPoint) -> Sinks: ...

    def sae_facts(self, sae: SaeSource) -> SaeFacts: ...

    def encoder_weights(self, model: ModelSource, sae: SaeSource) -> str: ...

    def require_feature(self, sae: SaeSource, feature: int) -> None: ...


class Readings:
    """Each method gives an array for each passage, whose first axis is its tokens from `start` on."""

    def __init__(self, inner: Callable[[], ReadingBackend], memo: Memo, known: KnownFacts) -> None:
        self._inner, self.memo, self.known = inner, memo, known

    def log_probabilities(self, passages: Sequence[Passage]) -> list[Values]:
        return self._read(passages, Probe("log_probability"))

    def are_top(self, passages: Sequence[Passage]) -> list[Values]:
        """1 for each token that is the most probable one, and otherwise 0."""
        return self._read(passages, Probe("is_top"))

    def divergences(self, passages: Sequence[Passage]) -> list[Values]:
        """KL(unsteered || steered) of the prediction of each token, in nats."""
        return self._read(passages, Probe("divergence"))

    def geometry(self, passages: Sequence[Passage]) -> list[Values]:
        """[tokens, 2]: the norm ratio and the cosine, averaged over the edited hook points, and 1 where none is."""
        return [values.reshape(-1, 2) for values in self._read(passages, Probe("geometry"))]

    def rounding(self, passages: Sequence[Passage]) -> list[Values]:
        """[tokens, 2]: the squared length of the edits' change, and of its rounding error."""
        return [values.reshape(-1, 2) for values in self._read(passages, Probe("rounding"))]

    def activations(self, passages: Sequence[Passage], sae: SaeSource, features: Sequence[int]) -> list[Values]:
        """[tokens, features], after the edits at or before the SAE's hook point. No token is left out."""
        return [values[:, :-1] for values in self._encoded(passages, sae, features)]

    def sinks(self, passages: Sequence[Passage], sae: SaeSource, features: Sequence[int]) -> list[NDArray[np.bool_]]:
        """Which tokens are attention sinks when unsteered. It shares the pass of `activations` of these features."""
        unsteered = self._encoded([replace(each, edits=()) for each in passages], sae, features)
        return [values[:, -1] > 0 for values in unsteered]

    def mean_state(self, passages: Sequence[Passage], hook: HookPoint) -> list[Values]:
        """[width]: the mean activations at `hook`, without attention sinks. It is empty if no token is left."""
        return self._at(hook, passages, Probe("mean_state"))

    def attributions(self, passages: Sequence[Passage], weights: Sequence[float]) -> Attributions:
        """Estimates from the gradient of the weighted sum of their log-probabilities. They decide no verdict."""
        model = passages[0].model

        def compute(_missing: object) -> Iterator[tuple[int, bytes]]:
            with explained(f"the backward pass of model {model.name} failed"):
                found = self._inner().attributions(model, passages, weights)
            np.savez(stored := io.BytesIO(), **found._asdict())
            yield 0, stored.getvalue()

        key = "attributions", REVISIONS["readings"], [each.key for each in passages], weights
        [stored] = self.memo.each(model.name, "attributing", [key], tuple, compute, "passes")
        return Attributions(**np.load(io.BytesIO(stored)))

    def missing(self, passages: Sequence[Passage], probe: Probe) -> list[Passage]:
        """Those that the model would have to read for a probe of its output, each once."""
        by_key = {digest(*self._key(probe, passage)): passage for passage in passages}
        stored = self.memo.cache.memos(by_key)
        return [passage for key, passage in by_key.items() if key not in stored]

    def _encoded(self, passages: Sequence[Passage], sae: SaeSource, features: Sequence[int]) -> list[Values]:
        for feature in features:
            self.known.require_feature(sae, feature)
        for model in _by_model(passages):
            self.known.encoder_weights(model, sae)
        found = self._at(self.known.sae_facts(sae).hook, passages, Probe("activation", None, sae, tuple(features)))
        return [values.reshape(-1, len(features) + 1) for values in found]

    def _at(self, hook: HookPoint, passages: Sequence[Passage], probe: Probe) -> list[Values]:
        found: dict[Passage, Values] = {}
        for model, own in _by_model(passages).items():
            placed = replace(probe, hook=hook, sinks=self.known.sinks(model, hook))
            found |= zip(own, self._read([_up_to(hook, each) for each in own], placed), strict=True)
        return [found[passage] for passage in passages]

    def _key(self, probe: Probe, passage: Passage) -> tuple[object, ...]:
        encoder = probe.sae and self.known.sae_facts(probe.sae).weights
        hook = probe.hook and probe.hook.key
        sinks = probe.sinks and [(place.key, largest) for place, largest in probe.sinks]
        return "reading", REVISIONS["readings"], passage.key, probe.kind, hook, encoder, probe.features, sinks

    def _read(self, passages: Sequence[Passage], probe: Probe) -> list[Values]:
        found: dict[Passage, bytes] = {}
        for model, own in _by_model(passages).items():
            compute = partial(self._compute, model, probe)
            stored = self.memo.each(model.name, READING, own, partial(self._key, probe), compute)
            found |= zip(own, stored, strict=True)
        return [np.frombuffer(found[passage], "<f4") for passage in passages]

    def _compute(self, model: ModelSource, probe: Probe, passages: list[Passage]) -> Iterator[tuple[int, bytes]]:
        longest, context = max(len(each.tokens) for each in passages), self.known.facts(model).context
        if longest > context:
            raise ClaimError(f"a text of {longest} tokens exceeds the context length of {model.name}, {context} tokens")
        with explained(f"reading with model {model.name} failed"):
            for index, values in self._inner().read(model, passages, probe):
                yield index, values.astype("<f4").tobytes()


def _by_model(passages: Sequence[Passage]) -> dict[ModelSource, list[Passage]]:
    grouped: dict[ModelSource, list[Passage]] = {}
    for passage in passages:
        grouped.setdefault(passage.model, []).append(passage)
    return grouped


def _up_to(hook: HookPoint, passage: Passage) -> Passage:
    """Later edits cannot change what is read at `hook`."""
    earlier = tuple(edit for edit in passage.edits if edit.hook <= hook)
    return passage if len(earlier) == len(passage.edits) else replace(passage, edits=earlier)
