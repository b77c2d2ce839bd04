"""How far the limits of a mean over prompts and directions, or of a gap between two, lie from the estimate.

A prompt's value lies within the arm's bounds, and so does a direction's. Nothing else is assumed about how they differ.
"""

from dataclasses import replace

import numpy as np

from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.intervals import recovered


def bounded_margin(arm: Arm, alpha: float, side: int) -> Array:
    return recovered(_over_prompts(arm, alpha, side), _over_directions(arm, alpha, side))


def allowing_for_each_other(first: Arm, second: Arm) -> tuple[Arm, Arm]:
    """On a prompt that was not drawn, either arm may be where the other is."""
    if first.is_rate:
        return first, second
    return replace(first, attainable=second.typical), replace(second, attainable=first.typical)


def bounded_gap_margin(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    first, second = allowing_for_each_other(first, second)
    return recovered(
        _gap_over_prompts(first, second, times, alpha, side), _gap_over_directions(first, second, times, alpha, side)
    )


def _over_prompts(arm: Arm, alpha: float, side: int) -> Array:
    return gaffke(arm.by_prompt, arm.bound(side), alpha)


def _over_directions(arm: Arm, alpha: float, side: int) -> Array:
    return gaffke(arm.by_direction, arm.bound(side), alpha) if arm.random else np.zeros(())


def _gap_over_prompts(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    if first.is_paired_with(second):
        bound = first.bound(side) - times * second.bound(-side)
        return gaffke(first.by_prompt - times * second.by_prompt, bound, alpha)
    if first.shares_prompts_with(second):  # Bonferroni, as the arms may depend on each other in any way
        return _over_prompts(first, alpha / 2, side) + times * _over_prompts(second, alpha / 2, -side)
    return recovered(_over_prompts(first, alpha, side), times * _over_prompts(second, alpha, -side))


def _gap_over_directions(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Two random arms may be the same directions, which can act in opposite ways at two coefficients."""
    if first.has_directions_of(second):
        bound = first.bound(side) - times * second.bound(-side)
        return gaffke(first.by_direction - times * second.by_direction, bound, alpha)
    each = alpha / 2 if first.random and second.random else alpha
    return _over_directions(first, each, side) + times * _over_directions(second, each, -side)
