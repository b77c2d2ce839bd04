"""A back end behind the cache. Whatever is cached is answered with no torch and no model."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import reduce
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.files import sae_files
from octopus_check.backend.files.checkpoint import checkpoint_of
from octopus_check.backend.files.model_names import says_base, says_tuned
from octopus_check.backend.memo import Memo
from octopus_check.backend.protocol import Backend
from octopus_check.backend.readings import Readings
from octopus_check.backend.reference_text import REFERENCE_TEXTS
from octopus_check.backend.saes import sae_test
from octopus_check.core.data.geometry import unit
from octopus_check.core.data.hook_points import HookPoint, Sinks
from octopus_check.core.data.models import Messages, ModelFacts, ModelSource, PromptFormat, SaeFacts, SaeSource, Tokens
from octopus_check.core.data.passages import OUTSIZED, Passage, Probe
from octopus_check.core.data.requests import Exchange
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import Reconstruction, Window, windows
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import Setup

SPARSE_ENTRY = np.dtype([("feature", "<i4"), ("value", "<f4")])


class CachedBackend:
    def __init__(self, inner: Callable[[], Backend], memo: Memo, sae_of: Callable[[SaeSpec], SaeSource]) -> None:
        """`inner` is called only for what the cache lacks."""
        self._inner, self.memo, self._sae_of = inner, memo, sae_of
        self.readings = Readings(inner, memo, self)

    @property
    def inner(self) -> Backend:
        return self._inner()

    def facts(self, model: ModelSource) -> ModelFacts:
        stored = self.memo.value(model.name, ("facts", model.files), lambda: asdict(self.inner.facts(model)))
        return ModelFacts(**{each.name: stored[each.name] for each in fields(ModelFacts)})  # older caches hold more

    def require_adapted(self, model: ModelSource) -> None:
        """Loading refuses an adapter that changes nothing, but older caches hold samples of those."""
        if model.adapter:
            self.memo.value(model.name, ("adapts", model.weights), lambda: self.inner.verify(model))

    def bos(self, model: ModelSource) -> int | None:
        """The tokenizer's own BOS token, whether it adds one or not."""
        found: int | None = self.memo.value(model.name, ("BOS", model.files), lambda: self.inner.tokenizer(model).bos)
        return found

    def bos_in_training(self, model: ModelSource, sae: SaeSource) -> bool | None:
        """Whether the SAE's texts started with BOS. None if it does not say, or if the model has no such token."""
        stated = self.sae_facts(sae).prepend_bos
        return None if stated is None or self.bos(model) is None else stated

    def prompt_format(self, model: ModelSource, setup: Setup) -> PromptFormat:
        """One input: every prompt becomes tokens in the format that is decided here."""
        stated = setup.prompt_format, setup.sae_deciding_bos
        return self.memo.once(("prompt format", model, stated), lambda: self._format(model, *stated))

    def _format(self, model: ModelSource, form: PromptFormat, sae: SaeSpec | None) -> PromptFormat:
        is_chat = checkpoint_of(model).has_chat_template if form.chat is None else form.chat
        if is_chat and form.chat is None and says_base(model.name):
            raise ClaimError(
                f"model {model.name} has a chat template, but its name says that it is a base model, which was never "
                "trained on one. Set `chat: false` for raw prompts, or `chat: true` to use the template"
            )
        if is_chat:
            return replace(form, bos=None)
        if sae and form.chat is None and says_tuned(model.name):  # a lock would take its prompts for chats
            raise ClaimError(f"model {model.name} is named as a chat model, but has no template. Set `chat: false`")
        if form.bos and self.bos(model) is None:
            raise ClaimError(f"`bos` is true, but the tokenizer of model {model.name} has no BOS token")
        return replace(form, bos=self.bos_in_training(model, self._sae_of(sae))) if sae else form

    def prompt_tokens(self, model: ModelSource, messages: Messages, form: PromptFormat) -> Tokens:
        parts: tuple[object, ...] = ("prompt", model.files, messages, form.key)
        if checkpoint_of(model).starts_with_bos(messages[0][1]):
            parts += ("one BOS",)  # older caches hold it with a second
        return tuple(self.memo.value(model.name, parts, lambda: self.inner.tokenizer(model).prompt(messages, form)))

    def completion_tokens(self, model: ModelSource, texts: Sequence[str]) -> list[Tokens]:
        def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
            tokenizer = self.inner.tokenizer(model)
            return enumerate(json.dumps(tokenizer.completion(text)).encode() for text in missing)

        stored = self.memo.each(model.name, "tokenising", texts, lambda text: ("tokens", model.files, text), compute)
        return [tuple(json.loads(value)) for value in stored]

    def _tokens(self, model: ModelSource, texts: Sequence[str], bos: bool | None = None) -> list[Tokens]:
        tokenizer, raw = self.inner.tokenizer(model), PromptFormat(chat=False, bos=bos)
        return [tokenizer.prompt((("user", text),), raw)[: self.facts(model).context] for text in texts]

    def width_at(self, model: ModelSource, hook: HookPoint) -> int:
        parts = ("width", model.files, hook.key)
        return int(self.memo.value(model.name, parts, lambda: self.inner.width_at(model, hook)))

    def residual_norm(self, model: ModelSource, hook: HookPoint) -> float:
        """The typical token's norm at `hook`, to three digits so that it is the same on every processor."""

        def compute() -> float:
            passages = [Passage(model, tokens, len(tokens), 0) for tokens in self._tokens(model, REFERENCE_TEXTS)]
            # The first position's norm is many times any other's, so it is left out, and the median is taken.
            norms = np.concatenate([own[1:] for _, own in self.inner.read(model, passages, Probe("norm", hook))])
            return float(f"{median_low(norms.tolist()):.3g}")

        return float(self.memo.value(model.name, ("residual norm", model.weights, model.dtype, hook.key), compute))

    def sinks(self, model: ModelSource, hook: HookPoint) -> Sinks:
        """What tells the attention sinks among the tokens at `hook`. A head's or an MLP's own norm does not."""
        return tuple((stream, OUTSIZED * self.residual_norm(model, stream)) for stream in hook.streams)

    def windows(
        self, model: ModelSource, tokens: Tokens, read: Sequence[int], size: int | None
    ) -> Iterator[tuple[int, Window]]:
        return windows(tokens, read, size, self.bos(model) if size and len(tokens) > size else None)

    def require_context(self, sae: SaeSource, length: int, subject: str, remedy: str = "Shorten it") -> None:
        """For what cannot be cut into windows, as a pass in which the SAE changes the activations cannot."""
        if (size := self.sae_facts(sae).context_size) and length > size:
            raise ClaimError(
                f"{subject} {length} tokens, but SAE {sae.name} was trained on {size} positions, and its features "
                f"are not to be trusted beyond them. {remedy}"
            )

    def sae_facts(self, sae: SaeSource) -> SaeFacts:
        parts = ("SAE", REVISIONS["sae"], REVISIONS["encoding"], sae.version)

        def stored() -> SaeFacts:
            return SaeFacts.from_json(self.memo.value(sae.location, parts, lambda: asdict(self.inner.sae_facts(sae))))

        return self.memo.once(parts, stored)

    def reconstruction(self, model: ModelSource, sae: SaeSource) -> Reconstruction:
        """How well the SAE reconstructs the model on fixed text, at its own layer and near it."""
        facts = self.sae_facts(sae)

        def compute() -> dict[str, object]:
            layers = sae_test.nearby_layers(facts.hook.layer, self.facts(model).layers)
            texts = self._tokens(model, sae_test.texts(), self.bos_in_training(model, sae))
            texts = [each[: facts.context_size] for each in texts]
            return asdict(self.inner.features.reconstruction(model, sae, texts, layers))

        parts = ("reconstruction", REVISIONS["encoding"], model.weights, model.dtype, facts.weights, facts.hook.key)
        details = facts.prepend_bos, facts.context_size, sae.hook is None
        return Reconstruction(**self.memo.value(model.name, (*parts, *details), compute))

    def encoder_weights(self, model: ModelSource, sae: SaeSource) -> str:
        """What identifies the SAE's encoding. Whatever encodes needs it, so an SAE that is unfit is refused here."""
        return self.memo.once(("encoder", model, sae), lambda: self._tested_weights(model, sae))

    def _tested_weights(self, model: ModelSource, sae: SaeSource) -> str:
        if not (facts := self.sae_facts(sae)).encodes:
            raise ClaimError(f"SAE {sae.name} {facts.encoding_fault}. Its directions can still be added or ablated")
        if not sae.allow_unfit and (fault := sae_test.fault(self.reconstruction(model, sae))):
            raise ClaimError(
                f"SAE {sae.name} does not reconstruct model {model.name}, so it cannot encode its activations: "
                f"{fault}. To use it all the same, say why with `allow_unfit: REASON` under `sae`"
            )
        return facts.weights

    def require_feature(self, sae: SaeSource, feature: int) -> None:
        if feature >= (count := self.sae_facts(sae).features):
            raise ClaimError(f"feature {feature} is out of range: the SAE has features 0 to {count - 1}")

    def direction(self, sae: SaeSource, feature: int) -> NDArray[np.float64]:
        """A feature's unit decoder direction."""
        return self.directions(sae, [feature])[0]

    def directions(self, sae: SaeSource, features: Sequence[int]) -> list[NDArray[np.float64]]:
        self.require_feature(sae, max(features))
        decoder = self.sae_facts(sae).decoder

        def compute(missing: list[int]) -> Iterator[tuple[int, bytes]]:
            for index, feature in enumerate(missing):
                stored = sae_files.stored_row(sae, decoder, feature, self.memo)
                row = self.inner.decoder_row(sae, feature) if stored is None else stored
                yield index, json.dumps(row.tolist()).encode()

        rows = self.memo.each(sae.location, "decoding", features, lambda each: ("decoder", sae.version, each), compute)
        return [
            unit(np.array(json.loads(row)), f"the decoder direction of feature {feature}")
            for feature, row in zip(features, rows, strict=True)
        ]

    def mean_nll(self, model: ModelSource, exchanges: Sequence[Exchange]) -> list[float]:
        def compute(missing: list[Exchange]) -> Iterator[tuple[int, bytes]]:
            passages = [Passage.of_completion(model, each) for each in missing]
            for index, values in self.inner.read(model, passages, Probe("log_probability")):
                yield index, repr(float((-values).mean())).encode()

        def key(each: Exchange) -> tuple[object, ...]:
            return "nll", model.weights, model.dtype, each.prompt, each.completion

        stored = self.memo.each(model.name, "scoring NLL", exchanges, key, compute)
        return [float(value) for value in stored]

    def mean_activations(
        self, model: ModelSource, sae: SaeSource, exchanges: Sequence[Exchange]
    ) -> list[NDArray[np.void]]:
        """For each exchange, the features that are active in its completion, as SPARSE_ENTRY records."""
        facts, weights = self.sae_facts(sae), self.encoder_weights(model, sae)
        encoder = REVISIONS["encoding"], model.weights, model.dtype, weights, facts.hook.key, facts.context_size

        def windows_of(each: Exchange) -> list[Passage]:
            tokens = each.prompt + each.completion
            found = self.windows(model, tokens, range(len(each.prompt), len(tokens)), facts.context_size)
            return [Passage.of_window(model, window) for _, window in found]

        def compute(missing: list[Exchange]) -> Iterator[tuple[int, bytes]]:
            probe = Probe("activation_sum", facts.hook, sae, sinks=self.sinks(model, facts.hook))
            return _sparse_means(list(map(windows_of, missing)), lambda own: self.inner.read(model, own, probe))

        stored = self.memo.each(
            model.name, "encoding", exchanges, lambda e: ("activations", *encoder, e.prompt, e.completion), compute
        )
        return [np.frombuffer(value, SPARSE_ENTRY) for value in stored]


def _sparse_means(
    texts: list[list[Passage]], read: Callable[[list[Passage]], Iterator[tuple[int, NDArray[np.float32]]]]
) -> Iterator[tuple[int, bytes]]:
    """Each text's mean activations, as soon as `read` has given the `activation_sum` of all its windows."""
    yield from ((index, b"") for index, own in enumerate(texts) if not own)
    owners = [index for index, own in enumerate(texts) for _ in own]
    begun: defaultdict[int, list[NDArray[np.float32]]] = defaultdict(list)
    for window, sums in read([passage for own in texts for passage in own]):
        index = owners[window]
        begun[index].append(sums.copy())  # a view would keep its whole batch in memory
        if len(begun[index]) == len(texts[index]):
            totals = reduce(np.add, begun.pop(index))
            yield index, _sparse(totals[:-1] / max(totals[-1], 1))


def _sparse(means: NDArray[np.float32]) -> bytes:
    entries = np.empty(np.count_nonzero(means), SPARSE_ENTRY)
    entries["feature"], entries["value"] = np.flatnonzero(means), means[means != 0]
    return entries.tobytes()
