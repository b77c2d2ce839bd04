"""`recovers` on exact values: `python -m benchmarks.stats.recovery_calibration SOURCE [TRIALS]`.

SOURCE is `simulated`, or a file from `benchmarks.stats.patch_values`. Prompts are drawn with replacement from a
population whose share is known, and the threshold is that share. `benchmarks.stats.calibration` has sampled values.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

from benchmarks.common import row
from benchmarks.stats.calibration import print_worst, recovery_keys
from benchmarks.stats.read_calibration import SIZE, Drawn, Read
from benchmarks.stats.simulation import Design, Scenario, simulate

DESIGNS = [Design(prompts, 1) for prompts in (8, 16, 30, 60, 200)]
YES_OR_NO = "correct"  # whether the answer is more probable than the foil
# Each is `of`, `from` and `to`.
PATCHES = {
    "clean to corrupted": [(of, "clean", "corrupted") for of in ("movers", "inhibitors", "L9H9", "L10H7", "L9H0")],
    "corrupted to clean": [(of, "corrupted", "clean") for of in ("movers", "L9H6")],
    "to a few heads": [("L9H9", "clean", "movers"), ("L8H6", "clean", "inhibitors"), ("L9H6", "clean", "L10H7")],
    "to a weak head": list(itertools.product(("movers", "L9H9", "L8H6"), ["clean"], ("L9H0", "L11H2", "L9H6"))),
}


class Paired(Drawn):
    def arm(self, selection, metric):
        read = self.scenario.sweeps[selection.sweep]
        if read.metric != YES_OR_NO:
            return super().arm(selection, metric)
        return replace(super().arm(selection, metric), is_rate=True, bounds=None)


def share_of(of, start, end):
    whole = end.mean() - start.mean()
    return (of.mean() - start.mean()) / whole if abs(whole) > 1e-9 else None


def case(name, metric, arms, above=None, **keys):
    """With no denominator there is no share, so both verdicts are wrong at any threshold."""
    share = share_of(*arms) if above is None else above
    sweeps = {key: Read(values, metric) for key, values in zip("abc", arms, strict=True)}
    return Scenario(name, "recovers", recovery_keys(0.5 if share is None else share) | keys, sweeps)


def real_cases(path):
    saved, nulls = np.load(path), []

    def arms(metric, names):
        if metric == YES_OR_NO:
            return [1.0 * (values > 0) for values in arms("answer_margin", names)]
        return [saved[f"{metric} {name}"] for name in names]

    for metric, (group, triples) in itertools.product(("answer_margin", "answer_logprob", YES_OR_NO), PATCHES.items()):
        nulls += [case(f"{metric}, {group}: {names}", metric, arms(metric, names)) for names in triples]
    claims = [("inhibitors", 0.5), ("inhibitors", 0.75), ("L9H9", 0.0)]
    effects = {
        f"{metric}, {of}, above {above:.0%}": case("power", metric, arms(metric, (of, "clean", "corrupted")), above)
        for metric, (of, above) in itertools.product(("answer_margin", YES_OR_NO), claims)
    }
    return nulls, effects


def simulated_cases():
    random = np.random.default_rng(0)

    def standard(values):
        return (values - values.mean()) / values.std()

    noises = {
        "normal": lambda: standard(random.standard_normal(SIZE)),
        "heavy tails": lambda: standard(random.standard_t(3, SIZE)),
        "log-normal": lambda: standard(random.lognormal(0, 1, SIZE)),
        "rare": lambda: standard(1.0 * (random.random(SIZE) < 0.1)),
    }
    start, nulls = 3 + random.standard_normal(SIZE), []
    sizes = {"zero": 0, "weak": 0.3, "weak and negative": -0.3, "strong": 3, "strong and negative": -3}
    for (shape, noise), (strength, size) in itertools.product(noises.items(), sizes.items()):
        whole = size + noise()
        parts = {f"{share}": share * whole + 0.3 * noise() for share in (-0.5, 0.5, 1.5)}
        parts |= {"steady": 1 + 0.1 * noise(), "on some prompts": whole * (random.random(SIZE) < 0.9)}
        parts["on few prompts"] = whole * (random.random(SIZE) < 0.1)
        for name, part in parts.items():
            nulls.append(
                case(f"{strength} denominator: {shape}, {name}", "answer_margin", (start + part, start, start + whole))
            )
    whole = 3 + noises["normal"]()
    arms = start + 0.8 * whole + 0.5 * noises["normal"](), start, start + whole
    return nulls, {f"above {above:.0%}": case("power", "answer_margin", arms, above) for above in (0.5, 0.7)}


def print_power(effects, trials):
    print(f"\nPower, on {trials:,} trials\n")
    row("claim", "true share", *(f"{design.prompts} prompts" for design in DESIGNS))
    for label, scenario in effects.items():
        truth = share_of(*(read.values for read in scenario.sweeps.values()))
        shares = (simulate(scenario, design, trials, source=Paired)["holds"] for design in DESIGNS)
        row(label, f"{truth:.0%}", *(f"{share:.0%}" for share in shares))


def main(source, trials=400):
    nulls, effects = simulated_cases() if source == "simulated" else real_cases(source)
    print_power(effects, int(trials))
    return print_worst(list(itertools.product(nulls, DESIGNS)), int(trials), Paired)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
