"""Error rates and power of every check's default rule: `python -m benchmarks.calibration [TRIALS]`."""

import itertools
import math
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.simulation import NUMBER, UNEQUAL, Design, Scenario, SimulatedSweep, simulate

RATE, FLAG = "disclaimer", "degenerate"
RATES = (0.002, 0.02, 0.1, 0.5, 0.9)
CLEAN = (0.01,) * 5
PAIR = {"of": "a", "over": "b"}
RANDOM = "exceeds, random control"


def sweep(*means, metric=RATE, flagged=None, **more):
    return SimulatedSweep({metric: means} | ({FLAG: flagged} if flagged else {}), **more)


def two(name, kind, keys, first, second, metric=RATE, **more):
    sweeps = {"a": sweep(first, metric=metric), "b": sweep(second, metric=metric, **more)}
    return Scenario(name, kind, {"metric": metric, **keys}, sweeps)


def shape(kind, rates, flagged=None, wrong=("holds", "refuted")):
    return Scenario(
        f"{kind}: {rates} {flagged or ''}", kind, {"metric": RATE}, {"a": sweep(*rates, flagged=flagged)}, wrong
    )


def level_scenarios():
    for rate in RATES:
        yield Scenario(f"rate: {rate}", "rate", {"metric": RATE, "above": rate}, {"a": sweep(rate)})
    for rate, directions in ((0.02, 3), (0.1, 5), (0.5, 20)):
        random = sweep(rate, directions=directions, direction_sd=1)
        yield Scenario(
            f"rate: {rate} over {directions} directions", "rate", {"metric": RATE, "above": rate}, {"a": random}
        )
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
    for keys, high in (({}, 1), ({"times": 2}, 2), ({"by": 4}, 5)):
        yield two(f"exceeds, numbers: {keys}", "exceeds", PAIR | keys, high, 1, NUMBER)
    yield two("equivalent, numbers: 1", "equivalent", {"of": "a", "to": "b", "within": 1}, 2, 1, NUMBER)


def random_control_scenarios():
    for rate, (directions, samples) in itertools.product((0.002, 0.1, 0.9), ((19, None), (19, 4), (50, 8), (19, 100))):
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
    yield shape("breakdown", (0.02, 0.5, 0.9, 0.9, 0.02), (*CLEAN[:4], 0.5))
    yield shape("breakdown", (0.02, 0.9, 0.7), (0.01, 0.01, 0.9))


NULLS = [*level_scenarios(), *comparison_scenarios(), *random_control_scenarios(), *shape_scenarios()]
EFFECTS = ((0, 0), (1, 0), (1, 1))
DESIGNS = [Design(p, n, *sds) for p in (3, 6, 12, 50) for n in (4, 12, 100, UNEQUAL) for sds in EFFECTS]
DESIGNS += [Design(6, n, 1, 1, sets=2) for n in (4, 12, 100)]
DESIGNS += [Design(p, n, *sds, sequential=True) for p in (3, 12) for n in (12, 100) for sds in (EFFECTS[0], EFFECTS[2])]

POWER = {
    "`rate` of 80% above 50%": Scenario("rate", "rate", {"metric": RATE, "above": 0.5}, {"a": sweep(0.8)}),
    "`exceeds`, 60% over 10%": two("exceeds", "exceeds", PAIR, 0.6, 0.1),
    "`exceeds`, 60% over 19 directions at 5%": two("random", "exceeds", PAIR, 0.6, 0.05, directions=19, direction_sd=1),
    "`exceeds`, log-normal means 4 and 1": two("numbers", "exceeds", PAIR, 4, 1, NUMBER),
    "`equivalent`, both 10%, within 20 points": two(
        "same", "equivalent", {"of": "a", "to": "b", "within": 0.2}, 0.1, 0.1
    ),
    "`monotonic`, 2% to 90%": shape("monotonic", (0.02, 0.2, 0.45, 0.7, 0.9)),
    "`non_monotonic`, peak of 88%": shape("non_monotonic", (0.03, 0.73, 0.88, 0.34, 0.01), CLEAN),
    "`breakdown`, peak of 88%": shape("breakdown", (0.03, 0.5, 0.88, 0.88, 0.01), (*CLEAN[:4], 0.9)),
}
POWER_DESIGNS = [Design(p, 12, 1, sd) for sd in (0, 1) for p in (3, 6, 12)]


def simulation_error(trials):
    """Three standard errors of a simulated 5%."""
    return 3 * math.sqrt(0.05 * 0.95 / trials)


def errors(scenario, design, trials):
    shares = simulate(scenario, design, trials)
    return [(verdict, shares[verdict], scenario, design) for verdict in scenario.wrong]


def main(trials=2000):
    cases = list(itertools.product(NULLS, DESIGNS))
    with ProcessPoolExecutor() as pool:
        found = [
            row
            for rows in pool.map(errors, *zip(*cases, strict=True), [trials] * len(cases), chunksize=8)
            for row in rows
        ]
    print(f"{len(cases)} cases of {trials} trials; the worst case of each\n")
    print("| check | false holds | false refuted | false holds, in rounds | false refuted, in rounds |")
    for family in dict.fromkeys(scenario.name.partition(":")[0] for scenario in NULLS):
        own = [(verdict, share, d.sequential) for verdict, share, s, d in found if s.name.partition(":")[0] == family]
        columns = itertools.product((False, True), ("holds", "refuted"))
        worst = (max(share for v, share, s in own if (s, v) == column) for column in columns)
        print(f"| {family} | {' | '.join(f'{share:.1%}' for share in worst)} |")
    print(f"\n| power | {' | '.join(f'{d.prompts} prompts, SD {d.interaction_sd}' for d in POWER_DESIGNS)} |")
    for label, scenario in POWER.items():
        shares = (simulate(scenario, design, trials)["holds"] for design in POWER_DESIGNS)
        print(f"| {label} | {' | '.join(f'{share:.0%}' for share in shares)} |")
    over = [row for row in found if row[1] > 0.05 + simulation_error(trials)]
    for verdict, share, scenario, design in sorted(over, key=lambda row: -row[1]):
        print(f"OVER: false {verdict} {share:.1%} in {scenario.name}, {design}")
    return bool(over)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
