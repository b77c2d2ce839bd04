"""What the test of an SAE measures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reconstruction:
    """Shares of the variance of a model's activations, about their mean, that an SAE explains."""

    layer: int  # the SAE's own
    explained: float
    shuffled: float  # with each token's deviation from the mean moved to other coordinates
    elsewhere: list[tuple[int, float]]  # (layer, share)
    place: str = "resid_post"  # within each layer, of what is reconstructed
    transcodes: bool = False
