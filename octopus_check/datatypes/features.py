"""What is measured of an SAE's features on a body of text."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TOP_TEXTS = 12
FEATURE_RECORD = np.dtype(
    [("tokens", "<i8"), ("total", "<f8"), ("top_values", "<f4", TOP_TEXTS), ("top_texts", "<i4", TOP_TEXTS)]
)


@dataclass(frozen=True, eq=False)
class FeatureStatistics:
    """Of the tokens that count: all but each text's first, special tokens and attention sinks."""

    tokens: int
    # A FEATURE_RECORD for each feature: the tokens that it fires on, the sum of its activations there, and the texts
    # where it is most active with its largest activation in each, in falling order and filled up with zeros.
    records: NDArray[np.void]

    @classmethod
    def from_bytes(cls, stored: bytes) -> "FeatureStatistics":
        return cls(int.from_bytes(stored[:8], "little"), np.frombuffer(stored, FEATURE_RECORD, offset=8))

    def to_bytes(self) -> bytes:
        return self.tokens.to_bytes(8, "little") + self.records.tobytes()

    @property
    def largest(self) -> NDArray[np.float32]:
        """Each feature's largest activation, or 0 if it never fires."""
        return self.records["top_values"][:, 0]

    @property
    def frequency(self) -> NDArray[np.float64]:
        """The share of tokens on which each feature fires."""
        return np.asarray(self.records["tokens"] / self.tokens)

    @property
    def live(self) -> NDArray[np.intp]:
        """The features that fire at all, in rising order."""
        return np.flatnonzero(self.records["tokens"])

    def top_texts(self, feature: int) -> list[int]:
        record = self.records[feature]
        return [int(text) for text in record["top_texts"][record["top_values"] > 0]]
