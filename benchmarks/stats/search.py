"""Searches with planted failures, and no model: `python -m benchmarks.stats.search [slopes|errors] [TRIALS]`."""

import itertools
import sys

import numpy as np

from benchmarks.common import row
from benchmarks.stats.landscapes import LANDSCAPES, SHAPES, SampledSpace, SimulatedCheck, evaluations
from octopus_check.stats.search.falsifying import draws_needed, falsify
from octopus_check.stats.search.observations import Allowed
from octopus_check.stats.search.regions import hunt

ALPHA = 0.05


def compared(name, landscapes):
    counts = [[evaluations(each, seed, guided) for guided in (True, False)] for seed, each in enumerate(landscapes)]
    guided, unguided = np.mean(counts, axis=0)
    row(name, len(counts), f"{guided:.0f}", f"{unguided:.0f}", f"{guided / unguided:.2f}")


def slopes(trials):
    row("landscape", "searches", "guided", "random", "ratio")
    for number, (name, make) in enumerate(LANDSCAPES.items()):
        random = np.random.default_rng([1, number])
        compared(name, (make(random, shape) for shape in itertools.islice(itertools.cycle(SHAPES), trials)))


def for_all_outcome(seed, truth, allowed, share=0.1, **keys):
    random = np.random.default_rng([2, seed])
    space = SampledSpace(truth(random), allowed, random, **keys)
    count = draws_needed(share, ALPHA, space.exact)
    drawn = random.choice(space.truth.size, count, replace=False)
    cases = [tuple(map(int, np.unravel_index(each, space.sizes))) for each in drawn]
    outcome = falsify(space, [(1, 2, 3)], cases, 0 if space.exact else 32, seed, ALPHA)
    return "refuted" if outcome.failure else "inconclusive" if outcome.undecided else "holds"


def challenge_outcome(seed, gap, spread):
    check = SimulatedCheck(np.random.default_rng([3, seed]), gap, spread)
    return "refuted" if hunt(check, check.terrain, seed, ALPHA).simplest else "nothing"


SPACE = (10, 10, 10)
HALF, ONE = Allowed(below=0.5), Allowed(below=1.0)


def _tenth_at(value):
    return lambda random: np.where(random.permutation(1000).reshape(SPACE) < 100, value, 0.0)


# Each has the outcome that is counted, which is wrong in all but the last two.
SCENARIOS = {
    "for_all, every rate on the margin": ("refuted", for_all_outcome, lambda _: np.full(SPACE, 0.5), HALF, {}),
    "for_all, rates up to the margin": ("refuted", for_all_outcome, lambda r: r.uniform(0.2, 0.5, SPACE), HALF, {}),
    "for_all, every mean on the margin": (
        "refuted",
        for_all_outcome,
        lambda _: np.ones(SPACE),
        ONE,
        {"is_rate": False},
    ),
    "for_all, the stated share fails, read": (
        "holds",
        for_all_outcome,
        _tenth_at(1.0),
        HALF,
        {"exact": True},
    ),
    "for_all, the stated share just fails, sampled": ("holds", for_all_outcome, _tenth_at(0.5), HALF, {}),
    "challenge, on the margin everywhere": ("refuted", challenge_outcome, lambda *_: 0.2, 0.0, {}),
    "challenge, on the margin, and prompts differ": ("refuted", challenge_outcome, lambda *_: 0.2, 0.25, {}),
    "challenge, no effect under one rewording": (
        "refuted",
        challenge_outcome,
        lambda _, settings: 0.5 * (settings[0] != 2),
        0.0,
        {},
    ),
    "challenge, no effect under a rewording at one dose": (
        "refuted",
        challenge_outcome,
        lambda _, settings: 0.5 * (settings[:2] != (2, 1)),
        0.0,
        {},
    ),
}


def share_of(name, trials):
    counted, outcome, *arguments, keys = SCENARIOS[name]
    return sum(outcome(seed, *arguments, **keys) == counted for seed in range(trials)) / trials


def errors(trials):
    row("scenario", "outcome", f"share of {trials} searches")
    for name, (counted, *_) in SCENARIOS.items():
        row(name, counted, f"{share_of(name, trials):.1%}")


if __name__ == "__main__":
    parts = {"slopes": slopes, "errors": errors}
    for part in sys.argv[1:2] or parts:
        parts[part](int(sys.argv[2]) if sys.argv[2:] else 200)
