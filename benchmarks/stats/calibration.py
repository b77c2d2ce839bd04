"""Error rates and power of every check's default rule: `python -m benchmarks.stats.calibration [TRIALS [CHECK]]`."""

import itertools
import math
import sys
from dataclasses import replace

from benchmarks.common import row
from benchmarks.stats.simulation import NUMBER, UNEQUAL, Design, Scenario, Simulated, SimulatedSweep, simulate

RATE, FLAG = "disclaimer", "degenerate"
RATES = (0.002, 0.02, 0.1, 0.5, 0.9)
CLEAN = (0.01,) * 5
PAIR = {"of": "a", "over": "b"}
RANDOM, POOLED = "exceeds, random control", "unit sample"


def sweep(*means, metric=RATE, flagged=None, **more):
    return SimulatedSweep({metric: means} | ({FLAG: flagged} if flagged else {}), **more)


def two(name, kind, keys, first, second, metric=RATE, **more):
    sweeps = {"a": sweep(first, metric=metric), "b": sweep(second, metric=metric, **more)}
    return Scenario(name, kind, {"metric": metric, **keys}, sweeps)


def shape(kind, rates, flagged=None, wrong=("holds", "refuted")):
    keys = {"metric": RATE, "coherence": FLAG}
    return Scenario(f"{kind}: {rates} {flagged or ''}", kind, keys, {"a": sweep(*rates, flagged=flagged)}, wrong)


def cluster(target, control, lemmas=("sea", "ship")):
    """The first lemma has the given rates, and any other is clearly in the cluster."""
    sweeps = {
        name: SimulatedSweep(
            {f"lemma:{lemma}": (clear if index else rate,) for index, lemma in enumerate(lemmas)},
            own_prompts=name == "b",
        )
        for name, rate, clear in (("a", target, 0.9), ("b", control, 0))
    }
    keys = {"target": "a", "control": "b", "lemmas": lemmas, "below": 0.25}
    return Scenario(f"cluster: {target} {control}", "cluster", keys, sweeps)


def level_scenarios():
    for rate in RATES:
        yield Scenario(f"rate: {rate}", "rate", {"metric": RATE, "above": rate}, {"a": sweep(rate)})
    for rate, directions in ((0.02, 3), (0.1, 5), (0.5, 20)):
        random = sweep(rate, directions=directions, direction_sd=1)
        yield Scenario(
            f"rate: {rate} over {directions} directions", "rate", {"metric": RATE, "above": rate}, {"a": random}
        )
    yield from (cluster(0.2, 0), cluster(0.9, 0.25), cluster(0.2, 0.25))
    yield Scenario("mean: log-normal", "mean", {"metric": NUMBER, "above": 1}, {"a": sweep(1, metric=NUMBER)})
    for printed, truth, wrong in (
        (0.02, 0.02, "refuted"),
        (0.5, 0.5, "refuted"),
        (0.5, 0.2, "holds"),
        (0.02, 0.32, "holds"),
    ):
        keys = {"metric": RATE, "values": dict.fromkeys("012", f"{printed:.0%}")}
        yield Scenario(
            f"reproduces: {printed} {truth}", "reproduces", keys, {"a": sweep(printed, printed, truth)}, (wrong,), True
        )


def comparison_scenarios():
    for rate in RATES:
        yield two(f"exceeds: {rate}", "exceeds", PAIR, rate, rate)
    for low in (0.002, 0.4, 0.7):
        yield two(f"exceeds: {low} by 0.2", "exceeds", PAIR | {"by": 0.2}, low + 0.2, low)
        yield two(f"equivalent: {low}", "equivalent", {"of": "a", "to": "b", "within": 0.1}, low + 0.1, low)
    for low in (0.02, 0.4):
        yield two(f"exceeds: {low} times 2", "exceeds", PAIR | {"times": 2}, 2 * low, low)
        yield two(f"exceeds: {low} on other prompts", "exceeds", PAIR, low, low, own_prompts=True)
    for name, counts in (("as many", (5, 5)), ("unequally many", (5, 8))):
        sweeps = {key: sweep(0.3, directions=count, direction_sd=3) for key, count in zip("ab", counts, strict=True)}
        yield Scenario(f"exceeds: {name} directions in both arms", "exceeds", {"metric": RATE, **PAIR}, sweeps)
    for keys, high in (({}, 1), ({"times": 2}, 2), ({"by": 4}, 5)):
        yield two(f"exceeds, numbers: {keys}", "exceeds", PAIR | keys, high, 1, NUMBER)
    yield two("equivalent, numbers: 1", "equivalent", {"of": "a", "to": "b", "within": 1}, 2, 1, NUMBER)


def separation_scenarios():
    """benchmarks/stats/read_calibration.py has those on exact values."""
    sides = {"of": "a", "from": "b"}
    yield two("separates: 0.1", "separates", sides, 0.1, 0.1, own_prompts=True)
    yield two("separates: 0.9", "separates", sides | {"above": 0.9}, 0.802, 0.002, own_prompts=True)
    yield two("separates, numbers: on the same prompts", "separates", sides, 1, 1, NUMBER)
    yield two("separates, numbers: on other prompts", "separates", sides, 1, 1, NUMBER, own_prompts=True)


def recovery_keys(share, metric=NUMBER):
    return {"metric": metric, "of": "a", "from": "b", "to": "c", "above": f"{100 * share:.10f}%"}


def recovery_scenarios():
    """benchmarks/stats/recovery_calibration.py has those on exact values. With no denominator, any verdict is wrong."""
    rates = [(0.5, 0.1, 0.9), (0.1, 0.98, 0.002), (0.02, 0.002, 0.9), (0.9, 0.02, 0.5), (0.02, 0.3, 0.9)]
    rates += [(0.9, 0.4, 0.5), (0.45, 0.4, 0.5), (0.9, 0.3, 0.3)]
    numbers = [(5, 1, 9), (2, 9, 1), (9, 1, 5), (1, 3, 9), (5, 1, 1.5), (5, 1, 1)]
    for name, metric, triples in (("recovers", RATE, rates), ("recovers, numbers", NUMBER, numbers)):
        for of, start, end in triples:
            keys = recovery_keys((of - start) / (end - start) if end != start else 0.5, metric)
            sweeps = {key: sweep(mean, metric=metric) for key, mean in zip("abc", (of, start, end), strict=True)}
            yield Scenario(f"{name}: {of} from {start} to {end}", "recovers", keys, sweeps)
    sweeps = {"a": sweep(0.3, directions=5, direction_sd=3), "b": sweep(0.1), "c": sweep(0.9)}
    yield Scenario("recovers: over 5 directions", "recovers", recovery_keys(0.25, RATE), sweeps)


def random_control_scenarios():
    for rate, (directions, samples) in itertools.product((0.002, 0.1, 0.9), ((19, None), (19, 4), (30, 8))):
        random = sweep(rate, directions=directions, direction_sd=1, samples=samples)
        name, keys = f"{RANDOM}: {rate}, {directions} directions of {samples}", {"metric": RATE, **PAIR}
        yield Scenario(
            f"{name}, one of them", "exceeds", keys, {"a": sweep(rate, direction_sd=1), "b": random}, ("holds",)
        )
        if samples == 8:
            yield Scenario(f"{name}, their average", "exceeds", keys, {"a": sweep(rate), "b": random})
    sweeps = {
        "a": sweep(1, metric=NUMBER, direction_sd=1),
        "b": sweep(1, metric=NUMBER, directions=19, direction_sd=1, samples=8),
    }
    yield Scenario(f"{RANDOM}: numbers", "exceeds", {"metric": NUMBER, **PAIR}, sweeps, ("holds",))


def shape_scenarios():
    yield shape("monotonic", (0.002, 0.05, 0.1, 0.15, 0.202))
    yield shape("monotonic", (0.02, 0.5, 0.3, 0.7, 0.9))
    yield shape("monotonic", (0.002, 0.5, 0.99, 0.79))
    yield shape("monotonic", (0.5, 0.7, 0.5, 0.7, 0.7))
    yield shape("non_monotonic", (0.02, 0.5, 0.5, 0.3, 0.3), CLEAN)
    yield shape("non_monotonic", (0.002, 0.9, 0.7), CLEAN[:3])
    yield shape("non_monotonic", (0.02, 0.9, 0.02), (0.01, 0.01, 0.3))
    yield shape("non_monotonic", (0.02, 0.3, 0.5, 0.5, 0.5), CLEAN, ("holds",))
    yield shape("non_monotonic", (0.02, 0.7, 0.7, 0.7, 0.7, 0.5, 0.5), (0.01,) * 7)
    yield shape("non_monotonic", (0.02, 0.9, 0.9, 0.02), (0.3,) * 4)
    yield shape("breakdown", (0.02, 0.9, 0.9, 0.9, 0.02), (0.5,) * 5)
    yield shape("breakdown", (0.02, 0.5, 0.9, 0.9, 0.02), (*CLEAN[:4], 0.5))
    yield shape("breakdown", (0.02, 0.9, 0.7), (0.01, 0.01, 0.9))


def on_these_prompts(scenario):
    """The same with `unit: sample`. Prompts are then alike, which is when pooled hits vary most."""
    name, keys = f"{POOLED}, {scenario.name}", scenario.keys | {"unit": "sample"}
    return replace(scenario, name=name, keys=keys, fixed_prompts=True)


NULLS = [
    *level_scenarios(),
    *comparison_scenarios(),
    *separation_scenarios(),
    *recovery_scenarios(),
    *random_control_scenarios(),
    *shape_scenarios(),
]
POOLED_NULLS = [
    on_these_prompts(each)
    for each in NULLS
    if not each.fixed_prompts and not any(own.directions for own in each.sweeps.values())
]

SIZES = ((3, 12), (6, 100), (12, 1), (12, 12), (24, UNEQUAL), (60, 4))
SPREADS = ((0, 0), (1, 1), (3, 0), (3, 3))  # logit SDs of prompts, and of prompts by coefficient
DESIGNS = [Design(*size, *sds) for size in SIZES for sds in SPREADS]
DESIGNS += [Design(p, 4, *sds, all_or_nothing=True) for p in (6, 12, 30, 60) for sds in ((1, 0), (0, 1))]
DESIGNS += [Design(p, 4, 1, 1, unlike_sets=True, all_or_nothing=rigid) for p in (12, 30) for rigid in (False, True)]
DESIGNS += [Design(12, 12, sd, sd, sequential=True) for sd in (0, 3)]
DESIGNS += [Design(p, 4, 1, 1, sequential=True, all_or_nothing=True) for p in (24, 64)]
POOLED_DESIGNS = [Design(p, n) for p in (1, 3, 8) for n in (4, 12, 100)] + [Design(6, 16, sequential=True)]
HEAVIEST_NUMBERS = 1  # a log-normal with a log SD of 3 has half of its mean in one prompt of 740

POWER = {
    "`rate` of 80%, above 50%": Scenario("rate", "rate", {"metric": RATE, "above": 0.5}, {"a": sweep(0.8)}),
    "`rate` of 2%, below 30%": Scenario("low", "rate", {"metric": RATE, "below": 0.3}, {"a": sweep(0.02)}),
    "`exceeds`, 60% over 10%": two("exceeds", "exceeds", PAIR, 0.6, 0.1),
    "`exceeds`, 25% over 2%": two("slight", "exceeds", PAIR, 0.25, 0.02),
    "`exceeds`, 60% over 19 directions at 5%": two("random", "exceeds", PAIR, 0.6, 0.05, directions=19, direction_sd=1),
    "`exceeds`, log-normal means of 4 and 1": two("numbers", "exceeds", PAIR, 4, 1, NUMBER),
    "`equivalent`, both 10%, within 20 points": two(
        "same", "equivalent", {"of": "a", "to": "b", "within": 0.2}, 0.1, 0.1
    ),
    "`monotonic`, 2% to 90%": shape("monotonic", (0.02, 0.2, 0.45, 0.7, 0.9)),
    "`non_monotonic`, a peak of 88%": shape("non_monotonic", (0.03, 0.73, 0.88, 0.34, 0.01), CLEAN),
    "`breakdown`, a peak of 88%": shape("breakdown", (0.03, 0.5, 0.88, 0.88, 0.01), (*CLEAN[:4], 0.9)),
}
POWER_DESIGNS = [Design(*size, prompt_sd=1) for size in ((6, 12), (12, 12), (24, 4), (48, 4))]
ROUND_DESIGNS = [Design(prompts, 4, prompt_sd=1, sequential=True) for prompts in (24, 64)]
FINALISTS, FINAL_FACTOR = 3, 10


def simulation_error(trials):
    """Three standard errors of a simulated 5%."""
    return 3 * math.sqrt(0.05 * 0.95 / trials)


def suits(scenario, design):
    if scenario.keys.get("metric") != NUMBER:
        return True
    return design.prompt_sd <= HEAVIEST_NUMBERS and not (design.all_or_nothing or design.unlike_sets)


def errors(scenario, design, trials, source=Simulated, simulate=simulate):
    shares = simulate(scenario, design, trials, source=source)
    return [(verdict, shares[verdict], scenario, design) for verdict in scenario.wrong]


def print_worst(cases, trials, source=Simulated, simulate=simulate):
    """The worst of many noisy shares is too high, so the worst few are measured again, on more and other trials."""
    groups = {}
    for scenario, design in cases:
        for verdict, share, *case in errors(scenario, design, trials, source, simulate):
            family = groups.setdefault(scenario.name.partition(":")[0], {})
            family.setdefault((design.sequential, verdict), []).append((share, case))
    final, over = trials * FINAL_FACTOR, []
    print(f"\n{len(cases):,} cases of {trials:,} trials; the worst {FINALISTS} of each figure again with {final:,}\n")
    row("check", "false holds", "false refuted", "false holds, in rounds", "false refuted, in rounds")
    for name, family in groups.items():
        figures = []
        for rounds, verdict in itertools.product((False, True), ("holds", "refuted")):
            finalists = sorted(family.get((rounds, verdict), []), key=lambda each: -each[0])[:FINALISTS]
            again = [(simulate(*case, final, seed=1, source=source)[verdict], case) for _, case in finalists]
            figures.append(f"{max(share for share, _ in again):.1%}" if again else "")
            over += [(verdict, share, *case) for share, case in again if share > 0.05 + simulation_error(final)]
        row(name, *figures)
    for verdict, share, scenario, design in over:
        print(f"OVER: false {verdict} {share:.1%} in {scenario.name}, {design}")
    return bool(over)


def print_power(trials):
    print(f"\nPower, on {trials:,} trials\n")
    row("true effect", *(f"{design.prompts} prompts of {design.samples}" for design in POWER_DESIGNS))
    for label, scenario in POWER.items():
        row(label, *(f"{simulate(scenario, design, trials)['holds']:.0%}" for design in POWER_DESIGNS))


def print_rounds(trials):
    print(f"\nPower, and the share of a fixed design's samples that rounds use, on {trials:,} trials\n")
    row("true effect", *(f"{design.prompts} prompts of at most {design.samples}" for design in ROUND_DESIGNS))
    for label, scenario in POWER.items():
        shares = (simulate(scenario, design, trials) for design in ROUND_DESIGNS)
        row(label, *(f"{each['holds']:.0%} on {each['used']:.0%}" for each in shares))


def main(trials=500, kind=None):
    """With `kind`, only the error rates of that check."""
    trials = int(trials)
    if not kind:
        print_power(4 * trials)
        print_rounds(trials)
    cases = [*itertools.product(NULLS, DESIGNS), *itertools.product(POOLED_NULLS, POOLED_DESIGNS)]
    return print_worst([case for case in cases if suits(*case) and kind in (None, case[0].kind)], trials)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
