"""The rank of one steering direction among random ones (a Monte Carlo test; Phipson and Smyth, 2010)."""

import numpy as np
from scipy import special

from octopus_check.stats.arms import Arm, Array
from octopus_check.stats.intervals import TINY

TIE = 1e-9


def _means(arm: Arm, leave_one_out: bool) -> tuple[Array, Array, Array]:
    """Each direction's mean, effective size and variance of a sample, as [..., subsets of prompts, directions]."""
    count = len(arm.prompts)

    def over_prompts(cells: Array) -> Array:
        whole = cells.sum(-2, keepdims=True)
        return np.concatenate([whole / count, (whole - cells) / (count - 1)], -2) if leave_one_out else whole / count

    used = np.array([count] + [count - 1] * count * leave_one_out)[:, None]
    mean = over_prompts(arm.mean)
    variance = np.maximum(mean * (1 - mean), 0) if arm.is_rate else over_prompts(arm.variance)
    return mean, used / over_prompts(1 / arm.independent), variance


def as_extreme(target: Arm, random: Arm, side: int, scale: float = 1.0, shift: float = 0.0) -> Array:
    """How many random directions reach `scale * target + shift` from `side`'s opposite, with ties counted.

    It is the most that do so on all the prompts or with any one of them left out.
    """
    leave_one_out = len(target.prompts) > 1 and target.is_paired_with(random)
    (own, own_size, own_variance), (others, sizes, variances) = (
        _means(target, leave_one_out),
        _means(random, leave_one_out),
    )
    lead = side * (scale * own + shift - others)
    # Ranks are exact only if all directions are measured equally well, so the better side gets the noise it lacks.
    noise = np.sqrt(np.maximum(scale**2 * own_variance, variances) * np.abs(1 / own_size - 1 / sizes))
    reached = np.where(noise > TIE, special.ndtr(-lead / np.maximum(noise, TINY)), lead <= TIE)
    return np.asarray(np.floor(reached.sum(-1) + 0.5).max(-1))


def rank_p(count: Array | float, directions: int) -> Array:
    return np.asarray((1 + count) / (1 + directions))
