"""The least width of a rate's interval, however well its prompts seem to agree.

A few prompts that happen to agree do not show that prompts agree. So prompts are always taken to differ by an effect
of their own, and by another at each coefficient, both normal on the logit scale with an SD of 1.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from octopus_check.stats.arms import Array, total
from octopus_check.stats.intervals import recovered

LOGIT_SD = np.sqrt(2)
SHARED = 0.35  # a low value for the correlation that this gives a prompt's true rates at two coefficients
SKEW = 1.5  # 1 would be exact if that mean were itself normal on the logit scale; its tail is longer
EDGE = 1e-12
LOGITS = np.linspace(-10, 10, 81)


def _moments(sd: float) -> tuple[Array, Array]:
    """Mean rates as logits, and for each the variance of the rates that effects of this SD spread around it."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    rates = special.expit(np.linspace(-14, 14, 113)[:, None] + sd * nodes)
    mean = np.average(rates, axis=1, weights=weights)
    return special.logit(mean), np.average((rates - mean[:, None]) ** 2, axis=1, weights=weights)


@cache
def _sd_table() -> tuple[Array, Array]:
    """SDs, and the log of the variance [SDs, LOGITS] that each gives."""
    sds = np.geomspace(0.005, LOGIT_SD, 40)
    return sds, np.array([np.interp(LOGITS, logits, np.log(variances)) for logits, variances in map(_moments, sds)])


@cache
def _sd_of_mean(share: float) -> Array:
    """At each of LOGITS, the logit SD of a mean that has this share of one prompt's variance."""
    sds, variances = _sd_table()
    return np.array([np.interp(column[-1] + np.log(share), column, sds) for column in variances.T])


@dataclass(frozen=True)
class Reach:
    distance: Array  # from the estimate to the limit
    from_prompts: Array  # the share of its square that prompts' effects make up

    def of_paired_difference(self, other: "Reach", times: float) -> Array:
        correlation = SHARED * np.sqrt(self.from_prompts * other.from_prompts)
        return recovered(self.distance, times * other.distance, correlation)


def least_reach(rates: Array, sizes: Array, alpha: float, side: int) -> Reach:
    """For cells [..., prompts, directions]: the limits of sampling and of the effects, joined on the logit scale."""
    prompts, directions = rates.shape[-2:]
    samples, rate = (prompts * directions) ** 2 / total(1 / sizes), rates.mean((-2, -1))
    facing = rate if side > 0 else 1 - rate
    hits = facing * samples
    centre, limit = (
        special.logit(np.clip(special.betaincinv(hits + 1, np.maximum(samples - hits, EDGE), share), EDGE, 1 - EDGE))
        for share in (0.5, 1 - alpha)
    )
    sampling, effects = limit - centre, np.zeros_like(limit)
    clusters = sum(1 / count for count in (prompts, directions) if count > 1)
    for _ in range(3 if clusters else 0):  # the effects' variance is taken at the limit, as in a score interval
        sd = np.interp(limit, LOGITS, _sd_of_mean(clusters))
        effects = -special.ndtri(alpha) * sd
        # With a long tail, the mean of a few prompts is usually below that of all.
        shift = sd**2 * (0.5 - special.expit(limit))
        limit = centre + np.hypot(sampling, effects) + np.maximum(shift, SKEW * shift)
    share = effects**2 / np.maximum(sampling**2 + effects**2, EDGE)
    return Reach(np.maximum(special.expit(limit) - facing, 0), share)
