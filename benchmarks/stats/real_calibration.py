"""Error rates on real prompts: `python -m benchmarks.stats.real_calibration PROMPT_RATES RELEASE [TRIALS]`.

PROMPT_RATES is a JSON object that lists, for each word, the share of each prompt's completions that hold it. RELEASE is
a copy of the data released with arXiv:2605.03160. Each is a population with a known mean. Prompts are drawn from it
with replacement, and each check is set on its margin, where both verdicts are wrong. A verdict on a number
is about its values capped at levels that each run sets, so there each run has a margin of its own.
"""

import itertools
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.stats.calibration import PAIR, RATE, print_worst
from benchmarks.stats.simulation import NUMBER, Design, Scenario, Simulated, SimulatedSweep, looks_of, simulate
from octopus_check.checks.base import CHECKS

RATE_DESIGNS = [Design(6, 12), Design(12, 12), Design(24, 16), Design(64, 4), Design(24, 16, sequential=True)]
NUMBER_DESIGNS = [Design(3, 12), Design(6, 12), Design(12, 4), Design(24, 4), Design(12, 12, sequential=True)]
NUMBERS = {  # how each is read from a released row, and its origin
    "NLL": (lambda row: row.get("nll"), 0),
    "norm ratio": (lambda row: row.get("norm_ratio_at_prompt_end"), 1),
    "cosine": (lambda row: row.get("cos_to_pre_at_prompt_end"), 1),
    "words": (lambda row: len(row["completion"].split()), 0),
    "lines": (lambda row: row["completion"].count("\n") + 1, 0),
    "question marks": (lambda row: row["completion"].count("?"), 0),
    "colons": (lambda row: row["completion"].count(":"), 0),
    "digits": (lambda row: sum(map(str.isdigit, row["completion"])), 0),
}
UNSTEERED = ("pools/pool_?.json", "pools_gemma/pool_?.json", "pools/raw_*_llama.json", "pools/raw_*_base_v2.json")
FEWEST_PROMPTS = 6
ROUNDING = 1e-9


class Resampled(Simulated):
    """In place of a mean, a sweep has a population: each prompt's rate, or each prompt's values."""

    def _drawn(self, sweep, population, shape):
        if sweep.own_prompts not in self.prompt_effects:
            self.prompt_effects[sweep.own_prompts] = self.random.integers(len(population), size=(*shape[:2], 1))
        return self.prompt_effects[sweep.own_prompts]

    def rates(self, sweep, dose, metric, shape):
        population = sweep.means[metric][dose]
        return np.array(population)[self._drawn(sweep, population, shape)]

    def numbers(self, sweep, dose, shape):
        population = sweep.means[NUMBER][dose]
        drawn, sizes = self._drawn(sweep, population, shape)[..., None], np.array([len(own) for own in population])
        starts = np.cumsum(sizes) - sizes
        return np.concatenate(population)[starts[drawn] + self.random.integers(sizes[drawn], size=shape)]


def _mean(population):
    return float(np.mean([np.mean(own) for own in population]))


def _capped_means(population, cap):
    """For each run's cap."""
    levels, runs = np.unique(cap.levels, return_inverse=True)
    values = np.concatenate(population)
    weights = np.concatenate([np.full(len(own), 1 / len(own) / len(population)) for own in population])
    distinct, which = np.unique(values, return_inverse=True)
    clip = np.minimum if cap.side > 0 else np.maximum
    return (clip(distinct, levels[:, None]) @ np.bincount(which, weights))[runs]


def beyond_the_capped_truth(scenario, design, trials, seed=0, source=Resampled):
    """As `simulate`: how often a limit passes the truth of its own statement, so that some threshold would mislead."""
    check, evidence = CHECKS[scenario.kind].model_validate(scenario.keys), source(scenario, design, trials, seed)
    populations = [sweep.means[NUMBER][0] for sweep in scenario.sweeps.values()]
    looks, wrong = looks_of(check, design), {"holds": False, "refuted": False}
    for evidence.look in looks:
        [claim] = check.statement(evidence).parts
        for verdict, test in (("holds", claim), ("refuted", ~claim)):
            first, *second = (_capped_means(*each) for each in zip(populations, test.caps(), strict=True))
            limit = test.limit((1 - check.confidence) / len(looks))
            wrong[verdict] = wrong[verdict] | (test.side * (limit - first + sum(second)) > ROUNDING)
    return {verdict: runs.mean() for verdict, runs in wrong.items()}


def level(name, metric, population, **more):
    kind, sweeps = "rate" if metric == RATE else "mean", {"a": SimulatedSweep({metric: [population]}, **more)}
    return Scenario(name, kind, {"metric": metric, "above": _mean(population)}, sweeps)


def gap(name, metric, populations, kind="exceeds", margin="by", own_prompts=False, **more):
    low, high = sorted(populations, key=_mean)
    size = _mean(high) / _mean(low) if margin == "times" else _mean(high) - _mean(low)
    sides = PAIR if kind == "exceeds" else {"of": "a", "to": "b"}
    sweeps = {
        "a": SimulatedSweep({metric: [high]}, **more),
        "b": SimulatedSweep({metric: [low]}, own_prompts=own_prompts, **more),
    }
    return Scenario(name, kind, {"metric": metric, **sides, margin: size}, sweeps)


def rate_scenarios(path):
    """Each word, and each word against the next."""
    words = json.loads(Path(path).read_text(encoding="utf-8"))
    for word, population in words.items():
        yield level(f"rate: {word}", RATE, population)
    for one, other in itertools.pairwise(words):
        pair, names = (words[one], words[other]), f"{one} and {other}"
        yield gap(f"exceeds: {names}", RATE, pair)
        yield gap(f"exceeds, times: {names}", RATE, pair, margin="times")
        yield gap(f"exceeds, other prompts: {names}", RATE, pair, own_prompts=True)
        if _mean(words[one]) != _mean(words[other]):
            yield gap(f"equivalent: {names}", RATE, pair, "equivalent", "within")


def released_rows(release, pattern):
    """The completions in the files that match, each with its file's name."""
    tables = {path.stem: json.loads(path.read_bytes()) for path in sorted(Path(release, "data").glob(pattern))}
    return [
        row | {"file": name}
        for name, table in tables.items()
        if isinstance(table, list)
        for row in table
        if "completion" in row
    ]


def _populations(rows, read):
    """By coefficient, each prompt's values."""
    cells = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if (value := read(row)) is not None:
            cells[row.get("coefficient", 0)][row["prompt"]].append(float(value))
    return {at: [own[prompt] for prompt in sorted(own)] for at, own in cells.items() if len(own) >= FEWEST_PROMPTS}


def number_scenarios(release):
    """Each coefficient of each released sweep, alone and against the coefficient nearest to 0."""
    sweeps = {pattern: released_rows(release, pattern) for pattern in UNSTEERED}
    for row in released_rows(release, "interventions/*.json"):
        sweeps.setdefault(row["file"], []).append(row)
    for (sweep, rows), (number, (read, origin)) in itertools.product(sweeps.items(), NUMBERS.items()):
        populations = _populations(rows, read)
        for at, population in populations.items():
            yield level(f"mean, {number}: {sweep} at {at}", NUMBER, population, origin=origin)
            baseline = populations[min(populations, key=abs)]
            if baseline is not population:
                yield gap(f"exceeds, {number}: {sweep} at {at}", NUMBER, (population, baseline), origin=origin)


def main(prompt_rates, release, trials=500):
    rates = list(itertools.product(rate_scenarios(prompt_rates), RATE_DESIGNS))
    numbers = list(itertools.product(number_scenarios(release), NUMBER_DESIGNS))
    studies = (numbers, beyond_the_capped_truth), (rates, simulate)
    over = [print_worst(cases, int(trials), Resampled, run) for cases, run in studies]
    return any(over)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
