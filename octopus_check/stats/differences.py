"""Limits for a paired gap between numbers that were not sampled, as distances from the estimate.

Such values can be far from the origin and yet move little: a log-probability of -9 may fall by 0.3. So the bounds on an
unseen prompt come from the differences that were seen, and not from the values.
"""

import numpy as np

from octopus_check.stats import pooled
from octopus_check.stats.arms import HEADROOM, Arm, Array
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.intervals import recovered, student


def apply_to(first: Arm, second: Arm) -> bool:
    is_sampled = "sampled" in (first.nature, second.nature)
    is_bounded = first.is_bounded and second.is_bounded
    return not is_sampled and not is_bounded and first.is_paired_with(second)


def reach(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    if len(first.prompts) == 1:
        over_prompts = pooled.reach(first, alpha, side) + times * pooled.reach(second, alpha, -side)
    else:
        spread = np.maximum(first.by_prompt.std(-1), times * second.by_prompt.std(-1))
        over_prompts = _reach(first.by_prompt - times * second.by_prompt, spread, alpha, side)
    return recovered(over_prompts, _over_directions(first, second, times, alpha, side))


def _over_directions(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    if not (first.random or second.random):
        return np.zeros(())
    if first.random != second.random or first.has_directions_of(second):
        return _reach(first.by_direction - times * second.by_direction, 0.0, alpha, side)
    of_first = first.by_direction - times * second.estimate[..., None]
    of_second = first.estimate[..., None] - times * second.by_direction
    return _reach(of_first, 0.0, alpha / 2, side) + _reach(of_second, 0.0, alpha / 2, side)


def _reach(differences: Array, least_bound: Array | float, alpha: float, side: int) -> Array:
    """An unseen difference may pass those on its side by HEADROOM, and may reverse the largest on the other side."""
    farthest = np.maximum(HEADROOM * (side * differences).max(-1), np.abs(differences).max(-1))
    bounded = gaffke(differences, side * np.maximum(farthest, least_bound), alpha)
    return np.asarray(np.maximum(bounded, student(differences.var(-1, ddof=1), differences.shape[-1], alpha)))
