"""`mode: clamp`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from octopus_check.core.data.geometry import MOST_OVERLAP, orthonormal
from octopus_check.core.data.requests import Edit
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.modes.base import (
    BatchedChange,
    Directions,
    DirectionsOf,
    EditsByCondition,
    EditSite,
    InterventionKeys,
    Mode,
)
from octopus_check.modes.replace import require_apart, unit_table

if TYPE_CHECKING:
    from torch import Tensor


class Clamp(Mode):
    """The edit's `features` are held at its `levels`, or the neurons of its `part` at its one level."""

    key = "clamp"
    acts_at_zero = encodes = takes_scale = takes_neurons = True

    def verify(self, keys: InterventionKeys) -> None:
        if not keys.has_components and (not keys.has_features or keys.given("layers", "hook")):
            raise Invalid("`clamp` needs `features`, and acts at the SAE's own layer", "mode")

    def edit(self, blank: Edit, size: float, along: Directions) -> Edit:
        if blank.part:
            return replace(blank, levels=(size,))
        return replace(blank, features=along.features, levels=tuple(size * weight for weight in along.weights))

    def matching(self, other: Edit, sign: float, theirs: Directions, along: Directions) -> Edit:
        """At levels where the features write as much as the other's do. Their decoders' norms may differ."""
        written = np.multiply(other.levels, theirs.decoder_norms())
        if not along.are_controls:
            written = sign * math.hypot(*written) * np.divide(along.weights, math.hypot(*along.weights))
        return replace(other, features=along.features, levels=tuple(map(float, written / along.decoder_norms())))

    def verify_beside(self, edit: Edit, other: Edit, directions_of: DirectionsOf) -> None:
        if edit.part or other.part:
            require_apart(edit, other)
        elif other.sae_weights == edit.sae_weights:
            levels = dict(zip(other.features, other.levels, strict=False))  # a reconstruction has no features
            for feature, level in zip(edit.features, edit.levels, strict=True):
                if levels.get(feature, level) != level:
                    raise ClaimError(f"feature {feature} is clamped to both {level:g} and {levels[feature]:g}")
        elif directions := directions_of(other):
            span = orthonormal(directions)
            for feature, direction in zip(edit.features, directions_of(edit), strict=True):
                if np.square(span @ direction).sum() > MOST_OVERLAP:
                    raise ClaimError(
                        f"feature {feature} is clamped {edit.hook}, where another intervention would "
                        f"{other.mode} much the same direction, so it would be removed twice. Keep one of the two"
                    )

    def together(self, edits: Sequence[Edit]) -> list[Edit]:
        """The engine clamps once for each source, and two folders may hold one SAE."""
        sources = {edit.sae_weights: edit.sae for edit in edits}
        return [replace(edit, sae=sources[edit.sae_weights]) for edit in edits]

    def batched(self, edits: EditsByCondition, target: EditSite) -> BatchedChange:
        if target.sae is None:
            return _holding_neurons(edits, target)
        sae, count = target.sae, target.sae.feature_count
        held = [{f: at for edit in own for f, at in zip(edit.features, edit.levels, strict=True)} for own in edits]
        # Short rows are padded with a feature past the last, which is then cut off.
        padded = [[*own.items(), *[(count, 0.0)] * (max(map(len, held)) - len(own))] for own in held]
        features = target.tensor(np.array([[feature for feature, _ in own] for own in padded], np.int64))
        levels = target.tensor(np.array([[level for _, level in own] for own in padded], np.float32))

        def change(inputs: "Tensor", _states: "Tensor", condition: "Tensor") -> "Tensor":
            wanted = levels.new_full((len(inputs), count + 1), math.nan)
            wanted = wanted.scatter_(1, features[condition], levels[condition])[:, :count]
            return sae.clamping_change(inputs, ~wanted.isnan(), wanted)

        return change


def _holding_neurons(edits: EditsByCondition, target: EditSite) -> BatchedChange:
    held = target.tensor(unit_table(edits, target.width, lambda edit: 1))
    levels = target.tensor(unit_table(edits, target.width, lambda edit: edit.levels[0]))
    return lambda _inputs, states, condition: levels[condition, None] - held[condition, None] * states
