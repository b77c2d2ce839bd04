"""Error rates and power of `share_of_features`: `python -m benchmarks.stats.share_calibration [TRIALS]`.

In the worst case for `holds`, one feature too few is clearly above the check's threshold, and all the others are on it.
For `refuted` it is the reverse. All features have the same prompts, so they err together.
"""

import itertools
import math
import sys
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.common import row
from benchmarks.stats.calibration import PAIR, RATE, print_worst, sweep
from benchmarks.stats.simulation import Design, Scenario, Simulated, SimulatedSweep, simulate

THRESHOLD, HIGH, LOW = 0.3, 0.98, 0.002
DESIGNS = [Design(24, 4, 0, 0), Design(24, 4, 1, 1), Design(24, 4, 3, 0)]
DESIGNS += [Design(30, 1, *sds, all_or_nothing=True) for sds in ((1, 0), (0, 1))]
DESIGNS += [Design(32, 4, 1, 1, sequential=True)]


@dataclass(frozen=True)
class Population(SimulatedSweep):
    """`means` are those of the first kind of feature, and `others` is the rate of the rest."""

    share: float = 0.0  # of the first kind
    others: float = 0.0
    drawn: bool = False
    opposed: bool = False  # whether every other feature does well on the prompts where the rest do badly


class Features(Simulated):
    def pick(self, selection):
        picked = super().pick(selection)
        own = self.scenario.sweeps[picked.sweep]
        return replace(picked, population=True, drawn=own.drawn) if isinstance(own, Population) else picked

    def arm(self, selection, metric):
        return replace(super().arm(selection, metric), features=tuple(range(self.pick(selection).directions)))

    def _effects(self, sweep, metric, shape):
        effect, sd = super()._effects(sweep, metric, shape)
        return effect * np.resize([1, -1], shape[-1]) if getattr(sweep, "opposed", False) else effect, sd

    def rates(self, sweep, dose, metric, shape):
        first = super().rates(sweep, dose, metric, shape)
        if not isinstance(sweep, Population):
            return first
        others = super().rates(replace(sweep, means={metric: (sweep.others,)}), 0, metric, shape)
        place = self.random.random((shape[0], 1, shape[2])) if sweep.drawn else (np.arange(shape[2]) + 0.5) / shape[2]
        return np.where(place < sweep.share, first, others)


def scenario(name, kind, population, claimed, wrong=(), baseline=THRESHOLD):
    keys = {"metric": RATE, "share_of_features": claimed} | (PAIR if kind == "exceeds" else {"above": THRESHOLD})
    sweeps = {"a": population} | ({"b": sweep(baseline)} if kind == "exceeds" else {})
    return Scenario(name, kind, keys, sweeps, wrong)


def nulls():
    sizes = ((3, 0.5), (10, 0.5), (10, 0.85), (30, 0.2))
    for kind, drawn, opposed, (count, share) in itertools.product(("rate", "exceeds"), *[(False, True)] * 2, sizes):
        name = f"{kind}, {'drawn' if drawn else 'listed'} features: {share} of {count}, opposed {opposed}"
        most = math.floor(share * count)
        too_few, enough = (share, share) if drawn else (most / count, (most + 1) / count)
        for wrong, first, own, others in (("holds", HIGH, too_few, THRESHOLD), ("refuted", THRESHOLD, enough, LOW)):
            population = Population({RATE: (first,)}, count, share=own, others=others, drawn=drawn, opposed=opposed)
            yield scenario(f"{name}, false {wrong}", kind, population, share, (wrong,))


def print_power(trials):
    designs = [Design(prompts, 4, prompt_sd=1) for prompts in (12, 16, 24)]
    print(f"\nPower for over half of 50 features, of which some rise from 5% to 60%, on {trials:,} trials\n")
    row("features that rise", *(f"{design.prompts} prompts of {design.samples}" for design in designs))
    for drawn, share in itertools.product((False, True), (0.6, 0.8)):
        population = Population({RATE: (0.6,)}, 50, share=share, others=0.05, drawn=drawn)
        case = scenario("power", "exceeds", population, 0.5, baseline=0.05)
        found = (simulate(case, design, trials, source=Features)["holds"] for design in designs)
        row(f"{share:.0%}, {'drawn' if drawn else 'listed'}", *(f"{each:.0%}" for each in found))


def main(trials=200):
    print_power(trials)
    return print_worst(list(itertools.product(nulls(), DESIGNS)), trials, Features)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
