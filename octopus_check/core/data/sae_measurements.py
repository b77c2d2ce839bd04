"""What is measured of an SAE and its features on a body of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.encoded_text import EncodedText
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import Tokens

Ranked = TypeVar("Ranked")
Scored = tuple[Ranked, float]

ACTIVE_ENTRY = np.dtype([("token", "<i4"), ("feature", "<i4"), ("value", "<f4")])
LEAST_WINDOW = 4  # BOS, the first position, and a token to read
FEATURE_RECORD = np.dtype([("tokens", "<i8"), ("largest", "<f4")])  # on how many it fires, and how strongly at most


class Window(NamedTuple):
    """As much of a text as an SAE is shown at once."""

    tokens: Tokens
    read: tuple[int, ...]  # the positions that count; the others are their context


class Active(NamedTuple):
    """What fires in a window."""

    tokens: int  # that count, being no attention sinks
    entries: NDArray[np.void]  # ACTIVE_ENTRY records, whose `token` is an index into the window's `read`


@dataclass(frozen=True)
class Neurons:
    """Some of a block's, in place of an SAE's features. Each is numbered by its place in `units`."""

    hook: HookPoint
    units: tuple[int, ...]


def windows(
    tokens: Tokens, read: Sequence[int], size: int | None, bos: int | None, overlap: bool = True
) -> Iterator[tuple[int, Window]]:
    """Those that hold the positions `read` but the first, each with the shift from the text's positions to its own.

    Past `size` tokens they may `overlap` by half, and each starts with BOS if the text does.
    """
    size = max(min(size or len(tokens), len(tokens)), LEAST_WINDOW)
    waiting = [position for position in read if position > 0]
    before = size // 2 if overlap else int(tokens[:1] != (bos,))  # something else must take the first position
    while waiting:
        first = 0 if waiting[0] < size else waiting[0] - before
        opening = tokens[:1] if first and tokens[0] == bos else ()
        shift = len(opening) - first
        own = tuple(position + shift for position in waiting if position + shift < size)
        yield shift, Window((opening + tokens[first:])[: own[-1] + 1], own)
        waiting = waiting[len(own) :]


class LensEnds(NamedTuple):
    """Tokens with their logits, from each end inwards."""

    raised: list[Scored[str]]
    lowered: list[Scored[str]]


class Neighbours(NamedTuple):
    """For each of some directions, its cosines with those of another dictionary."""

    cosines: NDArray[np.float32]  # the largest, in falling order
    features: NDArray[np.int32]  # their places among the other's directions
    mean: NDArray[np.float64]  # of all its cosines
    spread: NDArray[np.float64]  # their standard deviation
    directions: int  # of the other
    width: int


def respaced(token: str) -> str:
    """The same word with or without a space in front, which is another token."""
    return token[1:] if token.startswith(" ") else f" {token}"


@dataclass(frozen=True, eq=False)
class ActiveFeatures:
    text: EncodedText
    entries: NDArray[np.void]  # ACTIVE_ENTRY records, whose `token` is an index into the text's own tokens

    def of(self, feature: int) -> NDArray[np.float32]:
        """Its activation on each of the text's own tokens."""
        own, values = self.entries[self.entries["feature"] == feature], np.zeros(len(self.text.own), np.float32)
        values[own["token"]] = own["value"]
        return values


@dataclass(frozen=True, eq=False)
class FeatureStatistics:
    """Of the tokens that count: all but each window's first, special tokens and attention sinks."""

    tokens: int
    records: NDArray[np.void]  # a FEATURE_RECORD for each feature

    @classmethod
    def from_bytes(cls, stored: bytes) -> "FeatureStatistics":
        return cls(int.from_bytes(stored[:8], "little"), np.frombuffer(stored, FEATURE_RECORD, offset=8))

    def to_bytes(self) -> bytes:
        return self.tokens.to_bytes(8, "little") + self.records.tobytes()

    @property
    def largest(self) -> NDArray[np.float32]:
        """Each feature's largest activation, or 0 if it never fires."""
        return self.records["largest"]

    @property
    def frequency(self) -> NDArray[np.float64]:
        """The share of tokens on which each feature fires."""
        return np.asarray(self.records["tokens"] / self.tokens)

    @property
    def live(self) -> NDArray[np.intp]:
        """The features that fire at all, in rising order."""
        return np.flatnonzero(self.records["tokens"])


@dataclass(frozen=True)
class Reconstruction:
    """How an SAE does on a model's activations. Shares are of the variance about their mean."""

    layer: int  # the SAE's own
    place: str  # within each layer, of what is reconstructed
    explained: float  # pooled over the tokens, as libraries report it
    typical: float  # the median token's share, which a few tokens cannot move
    shuffled: float  # the same, with each token's deviation from the mean moved to other coordinates
    elsewhere: list[tuple[int, float]]  # (layer, the median token's share)
    l0: float
    live: int  # features that fired
    features: int
    tokens: int
    skip_alone: float | None = None  # the median token's share with no feature, if it has a skip connection
    beside: Sequence[tuple[str, float]] = ()  # (place, that share) in its own block, if only the study places it
