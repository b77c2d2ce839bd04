"""Error rates and power on exact values: `python -m benchmarks.stats.read_calibration SOURCE [TRIALS]`.

SOURCE is `simulated`, or a file from `benchmarks.stats.read_values`, or FILE:fit for the half of its features on which
the bounds were chosen. Each population has a known mean. Prompts are drawn from it with replacement, and
each check is set on its margin, where both verdicts are wrong.
"""

import itertools
import math
import sys
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special, stats

from benchmarks.common import row
from benchmarks.stats.calibration import PAIR, print_worst
from benchmarks.stats.simulation import NUMBER, Design, Scenario, Simulated, simulate
from octopus_check.checks.selections import ResolvedSelection
from octopus_check.metrics.base import MetricRegistry
from octopus_check.stats.arms import Arm

DESIGNS = [Design(prompts, 1) for prompts in (6, 12, 30, 60)]
POWER_DESIGNS = [Design(prompts, 1) for prompts in (16, 30, 60, 120)]
PAIRED = ("answer_logprob", "answer_margin", "loss")
INTERVENTIONS = ("clamp", "ablate", "add")
SIZE = 2000


@dataclass(frozen=True, eq=False)
class Read:
    values: np.ndarray = field(repr=False)  # [prompts] or [prompts, features]
    metric: str
    own_prompts: bool = False
    directions: int = 0  # how many of the features are drawn


class Drawn(Simulated):
    def pick(self, selection):
        name = selection.sweep or "a"
        directions = self.scenario.sweeps[name].directions
        return ResolvedSelection(name, (0.0,), "", directions, True, False, population=bool(directions), exact=True)

    def arm(self, selection, metric):
        read, count = self.scenario.sweeps[self.pick(selection).sweep], self.design.prompts
        values = read.values.reshape(len(read.values), -1)
        if read.own_prompts not in self.prompt_effects:
            self.prompt_effects[read.own_prompts] = self.random.integers(len(values), size=(self.trials, count, 1))
        features = self.random.integers(values.shape[1], size=(self.trials, 1, read.directions or 1))
        mean = values[self.prompt_effects[read.own_prompts], features]
        prompts, ones = tuple(f"{read.own_prompts} {index}" for index in range(count)), np.ones(mean.shape[1:])
        bounds = MetricRegistry({}).bounds(read.metric)
        arm = Arm(mean, 0 * ones, ones, ones, prompts, False, bool(read.directions), bounds=bounds, nature="exact")
        return replace(arm, features=tuple(range(read.directions)))


def level(name, metric, values):
    keys = {"metric": NUMBER, "above": values.mean()}
    return Scenario(f"mean, {metric}: {name}", "mean", keys, {"a": Read(values, metric)})


def gap(group, name, first, second, margin=None):
    """The higher arm over the lower, by their true gap unless there is a `margin`."""
    high, low = sorted((first, second), key=lambda read: -read.values.mean())
    keys = {"metric": NUMBER, **PAIR, "by": high.values.mean() - low.values.mean() if margin is None else margin}
    return Scenario(f"exceeds, {group}: {name}", "exceeds", keys, {"a": high, "b": low})


def separation(name, first, second, own_prompts=True, above=None):
    auroc = stats.mannwhitneyu(first, second).statistic / len(first) / len(second)
    high, low = (first, second) if auroc >= 0.5 else (second, first)
    keys = {"metric": NUMBER, "of": "a", "from": "b", "above": above or max(auroc, 1 - auroc)}
    sweeps = {"a": Read(high, "activation"), "b": Read(low, "activation", own_prompts)}
    return Scenario(f"separates: {name}", "separates", keys, sweeps)


def real_cases(path, fit):
    """Even-numbered features are those that were looked at to choose the bounds, and the others were held out."""
    saved, half = np.load(path), slice(0 if fit else 1, None, 2)
    nulls, effects = [], {}
    for metric, kind in itertools.product((*PAIRED, "kl"), INTERVENTIONS):
        columns = saved[f"{metric} {kind}"].T
        for index, steered in list(enumerate(columns))[half]:
            other = columns[index - 2] if metric == "kl" else saved[metric][:, 0]
            arms = Read(steered, metric), Read(other, metric)
            nulls += [level(f"{kind} {index}", metric, steered), gap(metric, f"{kind} {index}", *arms)]
            if metric != "kl":
                effects[f"{metric}, {kind} {index}"] = gap(metric, "power", *arms, margin=0)
    for metric, count in itertools.product(PAIRED, (3, 19)):
        steered = np.hstack([saved[f"{metric} {kind}"][:, half] for kind in INTERVENTIONS])
        nulls.append(
            gap(
                "over features",
                f"{metric} {count}",
                Read(steered, metric, directions=count),
                Read(saved[metric], metric),
            )
        )
    firing = [values for values in saved["activation"].T[half] if values.any()]
    for index, (one, other) in enumerate(itertools.pairwise(firing)):
        nulls += [level(index, "activation", one), separation(index, one, other)]
        nulls += [separation(f"{index} paired", one, other, own_prompts=False)]
        halves = Read(one[::2], "activation"), Read(one[1::2], "activation", own_prompts=True)
        if halves[0].values.any() and halves[1].values.any():
            nulls.append(gap("activation on other prompts", f"{index} halves", *halves))
        nulls.append(gap("activation on other prompts", index, Read(one[one > 0], "activation"), halves[1]))
        pair = gap("activations of two features", index, Read(one, "activation"), Read(other, "activation"))
        sides = {role: {"sweep": sweep, "metric": sweep} for role, sweep in PAIR.items()}
        nulls.append(replace(pair, keys=sides | {"by": pair.keys["by"]}))
    return nulls, effects


def simulated_cases():
    random, normal = np.random.default_rng(0), special.ndtri((np.arange(SIZE) + 0.5) / SIZE)
    logprobs, share = -random.gamma(4, 1.5, SIZE), np.arange(SIZE) / SIZE

    def fall(name, falls, margin=None):
        arms = (Read(values, "answer_logprob") for values in (logprobs - 10, logprobs - 10 - falls))
        return gap("paired", name, *arms, margin)

    falls = {
        "none": normal,
        "normal": 1 + normal,
        "log-normal": np.exp(normal),
        "heavy tails": stats.t.ppf(special.ndtr(normal), 3),
    }
    falls |= {f"{rare} fall": 2 * (share < rare) * np.exp(normal[::-1] / 4) for rare in (0.02, 0.1, 0.3)}
    falls |= {"rare falls beside rounding": falls["0.1 fall"] + 1e-5 * random.standard_normal(SIZE)}
    falls |= {f"{rare} reversed": np.where(share < rare, -2.0, 0.2) for rare in (0.02, 0.1, 0.3)}
    nulls = [fall(name, own) for name, own in falls.items()]
    for own_prompts in (False, True):
        nulls += [separation(f"shift {by} {own_prompts}", normal + by, normal, own_prompts) for by in (0, 1, 3)]
        for missed, stray in ((0.1, 0), (0.02, 0.02), (0.6, 0.1), (0.3, 0)):
            fires, strays = (share >= missed) * np.exp(normal), (share < stray) * 100.0
            nulls.append(separation(f"sparse {missed} {stray} {own_prompts}", fires, strays, own_prompts))
            nulls.append(separation(f"reversed {missed} {stray} {own_prompts}", fires - 0.001, strays, own_prompts))
    effects = {f"a fall of {size} SD": fall("power", 0.5 * (size + normal), 0) for size in (0.5, 1, 2)}
    for auroc, above in ((0.8, 0.5), (0.95, 0.8), (0.99, 0.9)):
        shifted = normal + math.sqrt(2) * special.ndtri(auroc)
        effects[f"an AUROC of {auroc}, above {above}"] = separation("power", shifted, normal, above=above)
    return nulls, effects


def print_power(effects, trials):
    print(f"\nPower, on {trials:,} trials\n")
    row("true effect", "in SDs", *(f"{design.prompts} prompts" for design in POWER_DESIGNS))
    for label, scenario in effects.items():
        differences = scenario.sweeps["a"].values - scenario.sweeps["b"].values
        size = (
            f"{differences.mean():.2g} = {differences.mean() / differences.std():.2f}"
            if scenario.kind == "exceeds"
            else ""
        )
        shares = (simulate(scenario, design, trials, source=Drawn)["holds"] for design in POWER_DESIGNS)
        row(label, size, *(f"{share:.0%}" for share in shares))


def main(source, trials=400):
    path = source.removesuffix(":fit")
    nulls, effects = simulated_cases() if source == "simulated" else real_cases(path, fit=path != source)
    print_power(effects, int(trials))
    return print_worst(list(itertools.product(nulls, DESIGNS)), int(trials), Drawn)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
