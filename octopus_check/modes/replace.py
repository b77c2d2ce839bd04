"""`mode: zero`, `mean` and `patch`, which give a part of the activations other values."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.requests import Edit, EditedPart
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Invalid
from octopus_check.modes.ablate import Ablate
from octopus_check.modes.base import (
    BatchedChange,
    Directions,
    DirectionsOf,
    EditsByCondition,
    EditSite,
    Encoder,
    InterventionKeys,
    Mode,
)

if TYPE_CHECKING:
    from torch import Tensor

from typing import TYPE_CHECKING


class Replace(Mode):
    """The edit's `part` goes `levels[0]` of the way to its mean in the edit's `donors`, or with none to zero.

    `batched` only takes the part out. The engine adds what the same change would take out of the donors.
    """

    replaces = True
    idle = "the activations already have the values that would replace them"

    def verify(self, keys: InterventionKeys) -> None:
        super().verify(keys)
        if keys.takes_of_sae and (placed := keys.given("layers", "hook")):
            raise Invalid("an SAE's features and error term exist only at its own place", placed[0])

    def edit(self, blank: Edit, size: float, along: Directions) -> Edit:
        assert blank.part is not None
        if blank.part.of_sae or not along.vectors:
            return replace(blank, features=along.features, levels=(size,))
        return Ablate().edit(blank, size, along)

    def matching(self, other: Edit, sign: float, theirs: Directions, along: Directions) -> Edit:
        return self.edit(other, other.levels[0], along)

    def verify_beside(self, edit: Edit, other: Edit, directions_of: DirectionsOf) -> None:
        require_apart(edit, other)

    def batched(self, edits: EditsByCondition, target: EditSite) -> BatchedChange:
        if target.sae:
            return _without_features(edits, target, target.sae)
        shares = target.tensor(-unit_table(edits, target.width, lambda edit: edit.levels[0]))
        # The complement of some directions is the whole, which `shares` takes, less those.
        along = [[replace(edit, levels=(_listed_share(edit),)) for edit in own if len(edit.vectors)] for own in edits]
        projecting = Ablate().batched(along, target) if any(along) else None

        def change(inputs: "Tensor", states: "Tensor", condition: "Tensor") -> "Tensor":
            removed = states * shares[condition, None]
            return removed.add_(projecting(inputs, states, condition)) if projecting else removed

        return change


class Zero(Replace):
    key = "zero"


class Mean(Replace):
    key = "mean"


class Patch(Replace):
    key = "patch"
    idle = "the prompt and its source have the same activations there"


def _part(edit: Edit) -> EditedPart:
    return edit.part or EditedPart()


def _listed_share(edit: Edit) -> float:
    """What its listed features or directions get, beyond what all do."""
    return -edit.levels[0] if _part(edit).complement else edit.levels[0]


def unit_table(edits: EditsByCondition, width: int, value: Callable[[Edit], float]) -> NDArray[np.float32]:
    """[conditions, width]: each edit's `value`, in the columns of its heads or neurons."""
    table = np.zeros((len(edits), width), np.float32)
    for row, own in zip(table, edits, strict=True):
        for edit in own:
            part = _part(edit)
            is_listed = np.zeros(width // part.unit_width, bool)
            is_listed[list(part.units)] = True
            row += value(edit) * (is_listed != part.complement).repeat(part.unit_width)
    return table


def _without_features(edits: EditsByCondition, target: EditSite, sae: Encoder) -> BatchedChange:
    def total(is_counted: Callable[[EditedPart], bool]) -> "Tensor":
        sums = [[sum(edit.levels[0] for edit in own if is_counted(_part(edit)))] for own in edits]
        return target.tensor(np.array(sums, np.float32))

    listed = [[(feature, _listed_share(edit)) for edit in own for feature in edit.features] for own in edits]
    padded = [own + [(0, 0.0)] * (1 + max(map(len, listed)) - len(own)) for own in listed]
    features = target.tensor(np.array([[feature for feature, _ in own] for own in padded], np.int64))
    shares = target.tensor(np.array([[share for _, share in own] for own in padded], np.float32))
    of_all, of_error = total(lambda part: part.complement), total(lambda part: part.error_term)
    takes_error = any(_part(edit).error_term for own in edits for edit in own)

    def change(inputs: "Tensor", states: "Tensor", condition: "Tensor") -> "Tensor":
        weights = of_all[condition].repeat(1, sae.feature_count).scatter_add_(1, features[condition], shares[condition])
        removed = sae.contribution(inputs, weights)
        if takes_error:
            removed += of_error[condition] * (sae.target(states) - sae.reconstruct(inputs))
        return removed.neg_()

    return change


def require_apart(edit: Edit, other: Edit) -> None:
    """Of two edits that meet. Their changes are summed, so a part that both take would be taken out twice."""
    if not are_apart(edit, other):
        raise ClaimError(
            f"`mode: {edit.mode}` and `mode: {other.mode}` both act {edit.hook}, on the same tokens and on parts that "
            "overlap, so the sum of their changes would be neither. Keep one of the two"
        )


def are_apart(edit: Edit, other: Edit) -> bool:
    one, two = _part(edit), _part(other)
    has_parts = all((each.part or each.features) and not len(each.vectors) for each in (edit, other))
    if not has_parts or edit.sae_weights != other.sae_weights or (one.error_term and two.error_term):
        return False
    first, second = {*one.units, *edit.features}, {*two.units, *other.features}
    if one.complement or two.complement:
        return first <= second if not one.complement else not two.complement and second <= first
    return first.isdisjoint(second)
