"""What judging the unbroken samples too costs in power: `python -m benchmarks.stats.broken_text [TRIALS]`.

Each sample of each arm is broken with a chance of a tenth, and keeps its value, so that only the guard costs anything.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.common import row
from benchmarks.stats.calibration import FLAG, POWER, POWER_DESIGNS
from benchmarks.stats.simulation import NUMBER, Simulated
from octopus_check.checks.base import CHECKS
from octopus_check.stats.arms import Arm
from octopus_check.stats.gaps import with_gaps_closed

SHARE = 0.1


class Breaking(Simulated):
    """One data set. It gives all its samples, and then with `is_unbroken` those that are left."""

    is_unbroken = False

    def arm(self, selection, metric):
        picked = self.pick(selection)
        if (key := (picked.sweep, int(*picked.coefficients), metric)) not in self.cells:
            self.cells[key] = self._whole_and_unbroken(self.scenario.sweeps[picked.sweep], key[1], metric)
        return self.cells[key][self.is_unbroken and metric != FLAG]

    def _whole_and_unbroken(self, sweep, dose, metric):
        shape = (1, self.design.prompts, sweep.directions or 1, self.design.samples)
        if metric == NUMBER:
            [values] = self.numbers(sweep, dose, shape)
        else:
            [values] = 1.0 * (self.random.random(shape) < self.rates(sweep, dose, metric, shape[:-1])[..., None])
        kept = self.random.random(values.shape) >= SHARE
        whole, unbroken = (self._arm(values, each, metric, sweep) for each in (np.ones_like(kept), kept))
        return whole, with_gaps_closed(replace(unbroken, n=whole.n), kept.any(-1))

    def _arm(self, values, kept, metric, sweep):
        n = np.maximum(kept.sum(-1), 1.0)
        mean = (values * kept).sum(-1) / n
        variance = ((values - mean[..., None]) ** 2 * kept).sum(-1) / np.maximum(n - 1, 1) * (metric == NUMBER)
        prompts = tuple(map(str, range(len(values))))
        return Arm(mean, variance, n, n, prompts, metric != NUMBER, bool(sweep.directions))


def power(scenario, design, trials):
    """How often it holds on all the samples, and how often on the unbroken ones too."""
    check, found = CHECKS[scenario.kind].model_validate(scenario.keys), np.zeros((trials, 2))
    for trial in range(trials):
        evidence = Breaking(scenario, design, 1, seed=trial)
        for evidence.is_unbroken in (False, True):
            if not check.statement(evidence).shown(1 - check.confidence):
                break
            found[trial, int(evidence.is_unbroken)] = 1
    return found.mean(0)


def main(trials=2000):
    row("true effect", *(f"{design.prompts} prompts of {design.samples}" for design in POWER_DESIGNS))
    for label, scenario in POWER.items():
        if CHECKS[scenario.kind].guarded:
            shares = (power(scenario, design, int(trials)) for design in POWER_DESIGNS)
            row(label, *(f"{whole:.1%} to {both:.1%}" for whole, both in shares))


if __name__ == "__main__":
    main(*sys.argv[1:])
