"""The area under the ROC curve: the chance that a value of one arm is above one of the other, with a tie as a half.

A value's placement is the share of the other arm that is below it (as in DeLong's method). To first order,
the error of the AUROC is that of the gap between the two arms' mean placements. Placements lie between 0 and 1, so the
limits for rates apply, and with them their allowance for prompts that were not drawn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.estimates import Gap, Quantity
from octopus_check.stats.intervals import MODEL_ROUNDING, NEAR_ZERO


@dataclass
class Auroc(Quantity):
    """Of the first level of `gap` over the second."""

    gap: Gap
    label: str = ""

    @property
    def is_rate(self) -> bool:
        return False

    def toward(self, side: int) -> Self | None:
        gap = self.gap.toward(side)
        if gap is None:
            return None
        return self if gap is self.gap else replace(self, gap=gap)

    @cached_property
    def placements(self) -> Gap:
        first, second = _placed(self.gap.first.arm, self.gap.second.arm, self.gap.first.pooled)
        return replace(self.gap, first=replace(self.gap.first, arm=first), second=replace(self.gap.second, arm=second))

    @property
    def estimate(self) -> Array:
        return (1 + self.gap.estimate) / 2 if self.gap.is_rate else self.placements.first.estimate

    def limit(self, alpha: float, side: int) -> Array:
        if self.gap.is_rate:  # of yes and no, the AUROC is exactly this
            return (1 + self.gap.limit(alpha, side)) / 2
        error = self.placements.limit(alpha, side) - self.placements.estimate
        return np.asarray(np.clip(self._but_for_rounding(side).estimate + error, 0, 1))

    def _but_for_rounding(self, side: int) -> "Auroc":
        """Exact values have no error bar to cover the ties that rounding breaks, so it breaks them towards `side`."""
        first, second = self.gap.first, self.gap.second
        if not (first.pooled and first.arm.is_exact and second.arm.is_exact):
            return self
        first, second = replace(first, arm=_moved(first.arm, side)), replace(second, arm=_moved(second.arm, -side))
        return Auroc(replace(self.gap, first=first, second=second))


def _moved(arm: Arm, side: int) -> Arm:
    values = _values(arm)
    rounding = MODEL_ROUNDING * np.abs(values) + NEAR_ZERO * (values != 0)  # a silent feature is exactly 0
    return replace(arm, values=values + side * rounding)


def _placed(first: Arm, second: Arm, pooled: bool) -> tuple[Arm, Arm]:
    """Each arm as rates: its cells' mean placements in the other. A feature that both have is compared with itself."""
    if not (first.features and first.features == second.features):
        return _as_rates(first, _placements(first, second, pooled)), _as_rates(
            second, _placements(second, first, pooled)
        )
    one, other = first.by_feature(), second.by_feature()
    of_first = np.swapaxes(_placements(one, other, pooled)[..., 0], -1, -2)
    of_second = np.swapaxes(_placements(other, one, pooled)[..., 0], -1, -2)
    # A feature's mean placement is its AUROC, so how features differ is counted once, in the first arm.
    masks = [arm.broken for arm in (first, second) if arm.broken is not None]
    broken = np.logical_or.reduce(masks) if masks else None
    averaged = Arm(
        of_second.mean(-1, keepdims=True),
        np.zeros_like(second.n[..., :1]),
        second.n.min(-1, keepdims=True),
        second.independent.min(-1, keepdims=True),
        second.prompts,
        is_rate=True,
        nature=second.nature,
    )
    return replace(_as_rates(first, of_first), broken=broken), averaged


def _as_rates(arm: Arm, placements: Array) -> Arm:
    none = np.zeros_like(arm.n)
    return replace(arm, mean=placements, variance=none, is_rate=True, values=None, stand_ins=None, present=None)


def _values(arm: Arm) -> Array:
    return arm.mean[..., None] if arm.values is None else arm.values


def _placements(arm: Arm, other: Arm, pooled: bool) -> Array:
    """Each cell's mean placement among the values of `other`, whose cells weigh the same unless they are `pooled`."""
    values, others = _values(arm), _values(other)
    leading = np.broadcast_shapes(values.shape[:-3], others.shape[:-3])
    values, others = (np.broadcast_to(each, leading + each.shape[-3:]) for each in (values, others))
    is_value = ~np.isnan(others)
    weights = is_value / is_value.sum(-1, keepdims=True) * (other.n[..., None] if pooled else 1)
    placed = np.empty(values.shape)
    for index in np.ndindex(leading):
        placed[index] = _share_below(values[index], others[index].ravel(), weights[index].ravel())
    return np.asarray(placed.mean(-1, where=~np.isnan(values)))


def _share_below(values: Array, others: Array, weights: Array) -> Array:
    order = np.argsort(others)
    cumulative = np.concatenate([[0], np.cumsum(weights[order])])
    below, up_to = (np.searchsorted(others[order], values, end) for end in ("left", "right"))
    return np.asarray((cumulative[below] + cumulative[up_to]) / (2 * cumulative[-1]))
