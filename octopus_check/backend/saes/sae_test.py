"""The test of an SAE: whether it belongs to this model and this block. A weak one that does passes."""

from collections.abc import Sequence

from octopus_check.backend.reference_text import RECONSTRUCTION_TEXTS, reference_text
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.sae_measurements import Reconstruction

# Shares of the median token's variance. benchmarks/backend/reconstruction.py measures the errors that they give.
LEAST_LEAD = 0.1  # over the mean alone, and over shuffled coordinates
LAYER_MARGIN = 0.02  # another block may be reconstructed this much better by chance
NEARLY_EXACT = 0.9  # such a code reconstructs anything, so shuffling says nothing about it
NEARBY_BLOCKS = 4  # on each side
PASSAGE_STRIDE = 16  # through the reference text, for about 2,000 tokens in all


def texts() -> Sequence[str]:
    """Those on which an SAE is measured."""
    return (*RECONSTRUCTION_TEXTS, *reference_text()[::PASSAGE_STRIDE])


def nearby_layers(layer: int, count: int) -> list[int]:
    """The SAE's own layer and those that it is compared at, in a model of `count` blocks."""
    return list(range(max(-1, layer - NEARBY_BLOCKS), min(count, layer + NEARBY_BLOCKS + 1)))


def _needed(found: Reconstruction) -> float:
    return min(NEARLY_EXACT, max(found.shuffled, 0) + LEAST_LEAD)


def has_learnt(found: Reconstruction) -> bool:
    """Whether the SAE knows this model's directions, however weak it is. Another model's are as good as shuffled."""
    return found.live > 0 and found.typical >= _needed(found)


def fault(found: Reconstruction) -> str | None:
    """Why the SAE cannot be trusted to encode, if it cannot."""
    if not found.live:
        return f"none of its features fires on {found.tokens:,} tokens of ordinary text"
    place = HookPoint(found.layer, found.place)
    measured = f"it explains {found.typical:.0%} of the median token's variance {place}"
    rivals = {HookPoint(layer, found.place): share for layer, share in found.elsewhere}
    rivals |= {HookPoint(found.layer, other): share for other, share in found.beside}
    where, best = max(rivals.items(), key=lambda each: each[1], default=(place, found.typical))
    if best >= _needed(found) and best > found.typical + LAYER_MARGIN:
        other = "layer" if where.layer != found.layer else "hook point"
        return f"{measured}, but {best:.0%} {where}, so it seems to belong to another {other}"
    if not has_learnt(found):
        return (
            f"{measured}, and {found.shuffled:.0%} with the coordinates shuffled, so {_needed(found):.0%} is needed. "
            "It may be untrained, or of another model or layer"
        )
    if found.skip_alone is not None and found.typical <= found.skip_alone:
        return f"{measured}, and its skip connection alone {found.skip_alone:.0%}, so its features add nothing"
    return None
