"""How far the limits of a mean over prompts and directions, or of a gap between two, lie from the estimate.

A prompt's value lies within the arm's bounds, and so does a direction's. Nothing else is assumed about how they differ.
"""

from dataclasses import replace

import numpy as np

from octopus_check.stats import pooled
from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.intervals import recovered


def reach(arm: Arm, alpha: float, side: int) -> Array:
    return recovered(_over_prompts(arm, alpha, side), _over_directions(arm, alpha, side))


def gap_reach(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`. On a prompt that was not drawn, either arm may be where the other is."""
    if not first.is_rate:
        first, second = replace(first, attainable=second.typical), replace(second, attainable=first.typical)
    return recovered(
        _gap_over_prompts(first, second, times, alpha, side), _gap_over_directions(first, second, times, alpha, side)
    )


def _over_prompts(arm: Arm, alpha: float, side: int) -> Array:
    if len(arm.prompts) > 1:
        return gaffke(arm.by_prompt, arm.bound(side), alpha)
    if arm.random and not arm.shares_samples:
        return np.zeros(())  # the spread between directions takes in that of their samples
    return pooled.reach(arm, alpha, side)


def _over_directions(arm: Arm, alpha: float, side: int) -> Array:
    return gaffke(arm.by_direction, arm.bound(side), alpha) if arm.random else np.zeros(())


def _gap_over_prompts(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    both_vary = len(first.prompts) > 1 and len(second.prompts) > 1
    if both_vary and first.is_paired_with(second):
        bound = first.bound(side) - times * second.bound(-side)
        return gaffke(first.by_prompt - times * second.by_prompt, bound, alpha)
    if both_vary and first.shares_prompts_with(second):  # Bonferroni, as the arms may depend on each other in any way
        return _over_prompts(first, alpha / 2, side) + times * _over_prompts(second, alpha / 2, -side)
    return recovered(_over_prompts(first, alpha, side), times * _over_prompts(second, alpha, -side))


def _gap_over_directions(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Two random arms may be the same directions, which can act in opposite ways at two coefficients."""
    if first.has_directions_of(second):
        bound = first.bound(side) - times * second.bound(-side)
        return gaffke(first.by_direction - times * second.by_direction, bound, alpha)
    each = alpha / 2 if first.random and second.random else alpha
    return _over_directions(first, each, side) + times * _over_directions(second, each, -side)
