"""`mode: add`."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from octopus_check.core.data.geometry import Direction, cancel, rounded, unit
from octopus_check.core.data.requests import Edit, vectors_of
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.modes.base import BatchedChange, Directions, EditsByCondition, EditSite, Mode

LARGEST = float(np.finfo(np.float32).max)


class Add(Mode):
    """The edit's one vector is added."""

    key = "add"
    adds = takes_scale = takes_neurons = True
    may_be_silent = False

    def edit(self, blank: Edit, size: float, along: Directions) -> Edit:
        return _adding(blank, size * along.total(), along)

    def matching(self, other: Edit, sign: float, theirs: Directions, along: Directions) -> Edit:
        heading = along.vectors[0] if along.weights == [1.0] else unit(along.total(), "the sum of the features")
        length = float(np.linalg.norm(other.vectors.astype(np.float64)))
        # A fitted vector's last digits vary by processor, so they must not reach another edit.
        return _adding(other, sign * heading * (rounded(length) if other.fitted_on else length), along)

    def together(self, edits: Sequence[Edit]) -> list[Edit]:
        named = sorted({at for edit in edits for at in edit.tokens or ()})
        places = [("prompt", None), ("completion", None), *(("prompt", at) for at in named)]
        for hook, (phase, at) in itertools.product(sorted({edit.hook for edit in edits}), places):
            acting = [edit for edit in edits if edit.positions in ("all", phase) and at in (edit.tokens or [at])]
            here = [edit for edit in acting if edit.hook == hook]
            # What is added to the MLP's output and to the block's, say, ends up in one sum.
            in_block = [edit for edit in acting if edit.hook.block == hook.block and edit.hook.aligns_with(hook)]
            if any(len(together) > 1 and cancel(vectors_of(together)) for together in (here, in_block)):
                cause = f"the interventions cancel {hook}, at {phase} positions"
                raise ClaimError(f"steering would not take effect: {cause}")
        return list(edits)

    def batched(self, edits: EditsByCondition, target: EditSite) -> BatchedChange:
        sums = [sum((edit.vectors[0] for edit in own), np.zeros(target.width, np.float32)) for own in edits]
        table = target.tensor(np.stack(sums))
        return lambda _inputs, _states, condition: table[condition, None]


def _adding(edit: Edit, vector: Direction, along: Directions) -> Edit:
    if np.abs(vector).max() > LARGEST:
        raise ClaimError("the coefficient is so large that the steering vector is non-finite")
    if not (added := vector.astype(np.float32)).any():
        raise ClaimError("steering would not take effect: the vector to add is zero")
    signed_length = math.copysign(np.linalg.norm(vector), vector @ along.vectors[0])
    fitted_on = along.fitted_on and digest(along.fitted_on, rounded(signed_length))
    return replace(edit, vectors=added[None], fitted_on=fitted_on)
