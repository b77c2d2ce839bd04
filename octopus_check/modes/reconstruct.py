"""`mode: reconstruct`."""

from dataclasses import replace

import numpy as np

from octopus_check.core.data.requests import Edit
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.modes.base import (
    DIRECTION_KEYS,
    BatchedChange,
    Directions,
    DirectionsOf,
    EditsByCondition,
    EditSite,
    InterventionKeys,
    Mode,
)


class Reconstruct(Mode):
    """The activations go `levels[0]` of the way to what the edit's `sae` makes of them."""

    key = "reconstruct"
    encodes, has_direction = True, False
    idle = "the reconstruction equals the activations wherever it is spliced in"

    def verify(self, keys: InterventionKeys) -> None:
        if others := keys.given(*DIRECTION_KEYS, "scale", "layers", "hook"):
            raise Invalid(
                f"`reconstruct` splices in the whole SAE at its own place, so it takes no `{others[0]}`", "mode"
            )

    def edit(self, blank: Edit, size: float, along: Directions) -> Edit:
        return replace(blank, levels=(size,))

    def verify_beside(self, edit: Edit, other: Edit, directions_of: DirectionsOf) -> None:
        if not (other.features and other.sae_weights == edit.sae_weights):  # its own features may be clamped
            raise ClaimError(
                f"a reconstruction replaces the activations {edit.hook}, so nothing can also {other.mode} them"
            )

    def batched(self, edits: EditsByCondition, target: EditSite) -> BatchedChange:
        assert target.sae is not None
        sae = target.sae
        shares = target.tensor(np.array([[sum(edit.levels[0] for edit in own)] for own in edits], np.float32))
        return lambda inputs, states, condition: shares[condition] * (sae.reconstruct(inputs) - sae.target(states))
