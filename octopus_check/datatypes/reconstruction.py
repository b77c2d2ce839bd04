"""What the test of an SAE measures."""

from collections.abc import Sequence
from dataclasses import dataclass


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
