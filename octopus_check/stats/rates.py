"""How far the limits of a rate, or of a gap between rates, lie from the estimate.

A prompt's rate lies between 0 and 1, and so does a direction's. Nothing else is assumed about how they differ.
"""

import numpy as np

from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.intervals import clopper_pearson, recovered, wilson

# The paper prints Wilson's lower limit for 7 hits, where it errs in up to 5.7% of runs. For one hit, that is 21%.
FEWEST_FOR_WILSON = 7


def pooled_reach(arm: Arm, alpha: float, side: int) -> Array:
    """On the arm's own prompts. Hits at unequal rates vary less than binomial ones (Hoeffding, 1956)."""
    return clopper_pearson(arm.pooled, arm.pooled_size, alpha, side)


def wilson_reach(arm: Arm, alpha: float, side: int) -> Array:
    """To an end of the paper's two-sided interval. Where few hits make that too narrow, to the exact limit."""
    score = wilson(arm.pooled, arm.pooled_size, alpha / 2, side)
    hits = np.round((arm.pooled if side < 0 else 1 - arm.pooled) * arm.pooled_size, 6)
    return np.where(hits < FEWEST_FOR_WILSON, np.maximum(score, pooled_reach(arm, alpha, side)), score)


def reach(arm: Arm, alpha: float, side: int) -> Array:
    return recovered(_over_prompts(arm, alpha, side), _over_directions(arm, alpha, side))


def gap_reach(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    return recovered(
        _gap_over_prompts(first, second, times, alpha, side), _gap_over_directions(first, second, times, alpha, side)
    )


def _bound(side: int, times: float = 0.0) -> float:
    """The end of the range of one rate less `times` another."""
    return 1.0 if side > 0 else -times


def _over_prompts(arm: Arm, alpha: float, side: int) -> Array:
    if len(arm.prompts) > 1:
        return gaffke(arm.by_prompt, _bound(side), alpha)
    if arm.random:
        return np.zeros(())  # the spread between directions takes in that of their samples
    return pooled_reach(arm, alpha, side)


def _over_directions(arm: Arm, alpha: float, side: int) -> Array:
    return gaffke(arm.by_direction, _bound(side), alpha) if arm.random else np.zeros(())


def _gap_over_prompts(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    both_vary = len(first.prompts) > 1 and len(second.prompts) > 1
    if both_vary and first.is_paired_with(second):
        return gaffke(first.by_prompt - times * second.by_prompt, _bound(side, times), alpha)
    if both_vary and first.shares_prompts_with(second):  # Bonferroni, as the arms may depend on each other in any way
        return _over_prompts(first, alpha / 2, side) + times * _over_prompts(second, alpha / 2, -side)
    return recovered(_over_prompts(first, alpha, side), times * _over_prompts(second, alpha, -side))


def _gap_over_directions(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Two random arms may be the same directions, which can act in opposite ways at two coefficients."""
    both_vary = first.random and second.random
    if both_vary and first.directions == second.directions:
        return gaffke(first.by_direction - times * second.by_direction, _bound(side, times), alpha)
    each = alpha / 2 if both_vary else alpha
    return _over_directions(first, each, side) + times * _over_directions(second, each, -side)
