"""One pass of a model over a body of text, which finds where every feature fires.

The text is read in parts, and each part's firings are cached as soon as it is done. So memory does not grow with the
firings, and a pass that was interrupted goes on from there.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.cached import CachedBackend
from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import ACTIVE_ENTRY, FEATURE_RECORD, FeatureStatistics, Neurons, Window
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.progress import progress_bar

PART_TOKENS = 8192
Numbers = NDArray[np.int64]


class Stretch(NamedTuple):
    """A document, or as much of a long one as is tokenised at once."""

    document: int
    text: EncodedText
    windows: list[tuple[int, Window]]  # each with its shift from the text's positions


class Firings(NamedTuple):
    """Of one feature."""

    places: Numbers  # among all the tokens, in rising order
    values: NDArray[np.float32]

    def strongest(self, count: int) -> "Firings":
        kept = np.sort(np.argsort(-self.values, kind="stable")[:count])
        return Firings(self.places[kept], self.values[kept])


class _Part(NamedTuple):
    """The firings in some stretches, sorted by feature so that one feature's are found at once."""

    tokens: int  # that count
    features: NDArray[np.uint32]  # those that fire
    starts: NDArray[np.uint32]  # of each one's firings, and then their number
    values: NDArray[np.float32]
    places: NDArray[np.unsignedinteger]

    @classmethod
    def of(cls, tokens: int, entries: NDArray[np.void]) -> "_Part":
        entries = entries[np.lexsort((entries["token"], entries["feature"]))]
        features, starts = np.unique(entries["feature"], return_index=True)
        places = entries["token"].astype("<u2" if entries["token"].max(initial=0) < 2**16 else "<u4")
        return cls(
            tokens, features.astype("<u4"), np.append(starts, len(entries)).astype("<u4"), entries["value"], places
        )

    def to_bytes(self) -> bytes:
        header = np.array([self.tokens, len(self.features), self.places.itemsize], "<u4")
        return b"".join(each.tobytes() for each in (header, self.features, self.starts, self.values, self.places))

    @classmethod
    def from_bytes(cls, stored: bytes) -> "_Part":
        tokens, count, size = np.frombuffer(stored, "<u4", 3).tolist()
        features, starts = np.split(np.frombuffer(stored, "<u4", 2 * count + 1, 12), [count])
        values = np.frombuffer(stored, "<f4", starts[-1], offset := 16 + 8 * count)
        return cls(tokens, features, starts, values, np.frombuffer(stored, f"<u{size}", offset=offset + values.nbytes))


@dataclass(frozen=True, eq=False)
class ScannedText:
    """All the stretches' own tokens, end to end."""

    texts: list[str]
    documents: Numbers  # of each text
    starts: Numbers  # each text's first token, and then the number of tokens
    spans: NDArray[np.int32]  # [tokens, 2], each in its own text
    unmeasured: list[bool]  # whether each text's first token is in the first position, for want of a BOS

    def text_of(self, places: Numbers) -> Numbers:
        return np.searchsorted(self.starts, places, "right") - 1


class _Read(NamedTuple):
    text: ScannedText
    parts: list[tuple[str, int]]  # each one's key in the cache, and its first token
    statistics: FeatureStatistics


@dataclass(frozen=True, eq=False)
class Scan:
    """It reads nothing until it is asked. An SAE that is unfit to encode is refused."""

    backend: CachedBackend
    model: ModelSource
    encoder: SaeSource | Neurons
    stretches: Callable[[], Iterable[Stretch]]
    identity: object  # of the stretches, without reading them
    expected_tokens: int  # for the progress bar

    @cached_property
    def statistics(self) -> FeatureStatistics:
        key, cache = digest("statistics of a scan", *self._key, self.identity), self.backend.memo.cache
        if not (stored := cache.memos([key])):
            cache.add_memos(self.model.name, stored := {key: self._read.statistics.to_bytes()})
        return FeatureStatistics.from_bytes(stored[key])

    @property
    def text(self) -> ScannedText:
        return self._read.text

    def firings(self, features: Sequence[int]) -> list[Firings]:
        found = [[Firings(np.zeros(0, np.int64), np.zeros(0, np.float32))] for _ in features]
        for key, first in self._read.parts:
            part = _Part.from_bytes(self.backend.memo.cache.memos([key])[key])
            ends = (part.starts[np.searchsorted(part.features, features, side)] for side in ("left", "right"))
            for own, start, end in zip(found, *ends, strict=True):
                own.append(Firings(part.places[start:end].astype(np.int64) + first, part.values[start:end].copy()))
        return [Firings(*map(np.concatenate, zip(*own, strict=True))) for own in found]

    @cached_property
    def _hook(self) -> HookPoint:
        return self.encoder.hook if isinstance(self.encoder, Neurons) else self.backend.sae_facts(self.encoder).hook

    @cached_property
    def _key(self) -> tuple[object, ...]:
        """All that the firings depend on, beside the windows."""
        model, encoder = self.model, self.encoder
        which = encoder.units if isinstance(encoder, Neurons) else self.backend.encoder_weights(model, encoder)
        return REVISIONS["corpus"], REVISIONS["encoding"], model.weights, model.dtype, which, self._hook.key

    @cached_property
    def _read(self) -> _Read:
        encoder = self.encoder
        count = len(encoder.units) if isinstance(encoder, Neurons) else self.backend.sae_facts(encoder).features
        records, counted = np.zeros(count, FEATURE_RECORD), 0
        texts, documents, starts, spans, unmeasured, parts = [], [], [0], [], [], []
        with progress_bar(
            self.backend.memo.progress, "finding where features fire", self.expected_tokens, "tokens"
        ) as bar:
            for stretches in _in_parts(self.stretches()):
                key, part = self._part(stretches)
                parts.append((key, starts[-1]))
                counted += part.tokens
                records["tokens"][part.features] += np.diff(part.starts)
                if len(part.features):
                    np.maximum.at(records["largest"], part.features, np.maximum.reduceat(part.values, part.starts[:-1]))
                for document, text, _ in stretches:
                    texts.append(text.text)
                    documents.append(document)
                    unmeasured.append(text.own[:1] == (0,))
                    starts.append(starts[-1] + len(text.own))
                spans.append(
                    np.array([span for stretch in stretches for span in stretch.text.spans], np.int32).reshape(-1, 2)
                )
                bar.update(min(starts[-1], bar.total) - bar.n)
        if not counted:
            raise no_tokens()
        whole = ScannedText(texts, np.array(documents), np.array(starts), np.concatenate(spans), unmeasured)
        return _Read(whole, parts, FeatureStatistics(counted, records))

    def _part(self, stretches: list[Stretch]) -> tuple[str, _Part]:
        windows, places, done = [], [], 0
        for _, text, own in stretches:
            windows += [window for _, window in own]
            places += [done + np.searchsorted(text.own, np.subtract(window.read, shift)) for shift, window in own]
            done += len(text.own)
        key = digest("firings", *self._key, windows, [int(own[0]) for own in places])
        cache = self.backend.memo.cache
        if not (stored := cache.memos([key])):
            cache.add_memos(self.model.name, stored := {key: self._measured(windows, places).to_bytes()})
        return key, _Part.from_bytes(stored[key])

    def _measured(self, windows: list[Window], places: list[Numbers]) -> _Part:
        tokens, found = 0, [np.empty(0, ACTIVE_ENTRY)]
        sinks = self.backend.sinks(self.model, self._hook)
        with explained(f"encoding the activations of model {self.model.name} failed"):
            for index, active in self.backend.inner.features.active(self.model, self.encoder, windows, sinks):
                tokens += active.tokens
                found.append(entries := active.entries.copy())
                entries["token"] = places[index][entries["token"]]
        return _Part.of(tokens, np.concatenate(found))


def _in_parts(stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    part, size = [], 0
    for stretch in stretches:
        part.append(stretch)
        if (size := size + len(stretch.text.own)) >= PART_TOKENS:
            yield part
            part, size = [], 0
    if part:
        yield part


def no_tokens() -> ClaimError:
    return ClaimError("there is no token to encode, since a text's first token and special tokens are left out")
