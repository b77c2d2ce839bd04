"""`mode: ablate`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from octopus_check.core.data.geometry import orthonormal
from octopus_check.core.data.requests import Edit, vectors_of
from octopus_check.core.errors import ClaimError
from octopus_check.modes.base import BatchedChange, Directions, DirectionsOf, EditsByCondition, EditSite, Mode

if TYPE_CHECKING:
    from torch import Tensor


class Ablate(Mode):
    """`levels[0]` is removed of the part in the span of the orthonormal `vectors`, or with none, of the whole."""

    key = "ablate"
    may_be_silent = False
    idle = "the residual stream has nothing along the ablated directions"

    def edit(self, blank: Edit, size: float, along: Directions) -> Edit:
        basis = orthonormal(along.vectors).astype(np.float32)
        return replace(blank, vectors=basis, levels=(size,), fitted_on=along.fitted_on)

    def matching(self, other: Edit, sign: float, theirs: Directions, along: Directions) -> Edit:
        return self.edit(other, other.levels[0], along)

    def verify_beside(self, edit: Edit, other: Edit, directions_of: DirectionsOf) -> None:
        """Another ablation is kept apart in `together`, and any other mode has its own say."""

    def together(self, edits: Sequence[Edit]) -> list[Edit]:
        """Each without what an earlier one removes. Removing a direction twice would reflect it."""
        kept: list[Edit] = []
        for edit in sorted(edits, key=lambda edit: (edit.positions != "all", -len(edit.tokens or ()) or -math.inf)):
            earlier = list(filter(edit.meets, kept))
            if not all(other.covers(edit) for other in earlier):
                raise ClaimError(f"two ablations {edit.hook} share only some tokens; let them share all or none")
            removed = vectors_of(earlier)
            rest = orthonormal(vectors_of([edit]), removed).astype(np.float32) if removed else edit.vectors
            if len(rest):
                kept.append(replace(edit, vectors=rest, fitted_on="") if removed else edit)
        return kept

    def batched(self, edits: EditsByCondition, target: EditSite) -> BatchedChange:
        rank = max(sum(len(edit.vectors) for edit in own) for own in edits)
        bases = np.zeros((len(edits), rank, target.width), np.float32)
        shares = np.zeros((len(edits), 1, rank), np.float32)
        for row, own in enumerate(edits):
            for column, (vector, share) in enumerate((v, edit.levels[0]) for edit in own for v in edit.vectors):
                bases[row, column], shares[row, 0, column] = vector, share
        wholes = [[[sum(edit.levels[0] for edit in own if not len(edit.vectors))]] for own in edits]
        basis_table, share_table, whole_table = map(target.tensor, (bases, shares, np.array(wholes, np.float32)))

        def change(_inputs: "Tensor", states: "Tensor", condition: "Tensor") -> "Tensor":
            basis = basis_table[condition]
            along = ((states @ basis.mT) * share_table[condition]) @ basis
            return along.addcmul_(states, whole_table[condition]).neg_()

        return change
