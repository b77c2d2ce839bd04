"""Fixes to the engine that changed samples, and which samples each one retires."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Mode = Literal["add", "ablate", "clamp", "reconstruct"]


@dataclass(frozen=True)
class Recipe:
    """What decides which engine fixes bear on samples. A cell tells it, and so does a claim with no model at hand."""

    dtype: str
    remote_code: bool
    modes: frozenset[Mode] = frozenset()
    stacked_ablations: bool = False  # several interventions may ablate at one layer
    unstated_format: bool = False  # an SAE may decide on BOS, or a base model's template may have been used unasked

    @property
    def revision(self) -> int:
        """The number of the latest fix that changed such samples, or 0."""
        return max((number for number, changed in FIXES.items() if changed(self)), default=0)


# Each fix that changed samples, and which ones. The cache and locks stop serving those that were made before it.
# Only ever append.
FIXES: dict[int, Callable[[Recipe], bool]] = {
    1: lambda recipe: "clamp" in recipe.modes,  # the first position was clamped too, and the SAE was not checked
    2: lambda recipe: recipe.stacked_ablations,  # what their directions shared was removed twice
    3: lambda recipe: "ablate" in recipe.modes,  # the first position was ablated too
    4: lambda recipe: recipe.unstated_format,  # only activations were read with the SAE's BOS
}


def raised(**revisions: int) -> list[tuple[str, int]]:
    """For a fingerprint: those that are not what they were when locks left them out, so that such locks stay fresh."""
    return [(name, number) for name, number in sorted(revisions.items()) if number != (4 if name == "sae" else 1)]
