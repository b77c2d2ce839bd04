"""Whether an SAE reconstructs a model well enough for its activations to mean anything."""

from collections.abc import Sequence

from octopus_check.backend.passages import RECONSTRUCTION_TEXTS
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.reconstruction import Reconstruction

# benchmarks/reconstruction.py measures SAEs on both sides of each of these shares of the variance.
LEAST_EXPLAINED = 0.5
LEAST_TRANSCODED = 0.25  # a transcoder has the harder task, and random directions do none of it
LAYER_MARGIN = 0.04  # another block may be reconstructed this much better by chance
LEAST_LEARNT = 0.1  # over shuffled coordinates
NEARLY_EXACT = 0.9  # such a code reconstructs anything, so shuffling says nothing about it
NEARBY_BLOCKS = 4  # on each side


def texts() -> Sequence[str]:
    """Those on which an SAE is measured."""
    return RECONSTRUCTION_TEXTS


def nearby_layers(layer: int, count: int) -> list[int]:
    """The SAE's own layer and those that it is compared at, in a model of `count` blocks."""
    return list(range(max(-1, layer - NEARBY_BLOCKS), min(count, layer + NEARBY_BLOCKS + 1)))


def fault(found: Reconstruction) -> str | None:
    """Why the SAE cannot be trusted to encode, if it cannot."""
    own, least = found.explained, LEAST_TRANSCODED if found.transcodes else LEAST_EXPLAINED
    measured = f"it explains {own:.0%} of the variance {HookPoint(found.layer, found.place)}"
    best_layer, best = max(found.elsewhere, key=lambda each: each[1], default=(found.layer, own))
    if best >= least and best > own + LAYER_MARGIN:
        return (
            f"{measured}, but {best:.0%} {HookPoint(best_layer, found.place)}, so it seems to belong to another layer"
        )
    if not own >= least:
        return f"{measured}, and {least:.0%} is needed. It may be untrained, or of another model or layer"
    if own < min(NEARLY_EXACT, found.shuffled + LEAST_LEARNT):
        return f"{measured}, and {found.shuffled:.0%} with the coordinates shuffled, so it seems to be untrained"
    return None


def has_learnt(found: Reconstruction) -> bool:
    """Whether the SAE knows this model's directions, however weak it is. Another model's are as good as shuffled."""
    return found.explained >= min(NEARLY_EXACT, max(found.shuffled, 0) + LEAST_LEARNT)
