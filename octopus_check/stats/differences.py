"""Limits for a paired gap between numbers that were not sampled, as distances from the estimate.

Such values can be far from the origin and yet move little: a log-probability of -9 may fall by 0.3. So the bounds on an
unseen prompt come from the differences that were seen, and not from the values.
"""

import numpy as np

from octopus_check.stats.arms import Arm, Array, carriers, sparseness
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.intervals import recovered, student

HEADROOM = 2
SPREAD_SHARE = 0.5  # of the standard deviation of the values themselves between prompts
RARE_SPREAD_SHARE = 2.0  # in its place where few prompts differ at all, as when a feature that seldom fires is clamped
NEGLIGIBLE = 0.001  # of that standard deviation: such a difference is rounding


def apply_to(first: Arm, second: Arm) -> bool:
    is_sampled = "sampled" in (first.nature, second.nature)
    is_bounded = first.is_bounded and second.is_bounded
    return not is_sampled and not is_bounded and first.is_paired_with(second)


def bound(first: Arm, second: Arm, times: float, side: int) -> Array:
    """What the difference on an unseen prompt is taken not to pass."""
    return _bound(*_differences(first, second, times), side)


def _differences(first: Arm, second: Arm, times: float) -> tuple[Array, Array]:
    """Each prompt's, and the least bound on an unseen one."""
    differences = first.by_prompt - times * second.by_prompt
    return differences, np.maximum(_least_bound(first, differences), times * _least_bound(second, differences))


def paired_margin(first: Arm, second: Arm, times: float, alpha: float, side: int) -> Array:
    """Of `first - times * second`."""
    differences, least = _differences(first, second, times)
    over_prompts = _error_margin(differences, least, alpha, side)
    # Features differ as widely as prompts do. Random directions of one norm do not.
    least = least * bool(first.features or second.features)
    return recovered(over_prompts, _paired_over_directions(first, second, times, least, alpha, side))


def _least_bound(arm: Arm, differences: Array) -> Array:
    """However small the differences that were seen, an unseen one may be this large."""
    spread, farthest = arm.by_prompt.std(-1), np.abs(arm.by_prompt - arm.origin).max(-1)
    differing = carriers(differences * (np.abs(differences) > NEGLIGIBLE * spread[..., None]))
    share = np.minimum(SPREAD_SHARE * sparseness(differing), RARE_SPREAD_SHARE)
    return np.asarray(np.maximum(share * spread, (arm.sparseness - 1) * farthest))


def _paired_over_directions(first: Arm, second: Arm, times: float, least: Array, alpha: float, side: int) -> Array:
    if not (first.random or second.random):
        return np.zeros(())
    if first.random != second.random or first.has_directions_of(second):
        return _error_margin(first.by_direction - times * second.by_direction, least, alpha, side)
    of_first = first.by_direction - times * second.estimate[..., None]
    of_second = first.estimate[..., None] - times * second.by_direction
    return _error_margin(of_first, least, alpha / 2, side) + _error_margin(of_second, least, alpha / 2, side)


def _bound(differences: Array, least_bound: Array, side: int) -> Array:
    """An unseen difference may pass those on its side by the headroom, and may reverse the largest on the other."""
    headroom = HEADROOM * sparseness(carriers(differences))
    farthest = np.maximum(headroom * (side * differences).max(-1), np.abs(differences).max(-1))
    return np.asarray(side * np.maximum(farthest, least_bound))


def _error_margin(differences: Array, least_bound: Array, alpha: float, side: int) -> Array:
    bounded = gaffke(differences, _bound(differences, least_bound, side), alpha)
    return np.asarray(np.maximum(bounded, student(differences.var(-1, ddof=1), differences.shape[-1], alpha)))
