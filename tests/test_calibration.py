"""A quick, seeded cut of benchmarks/calibration.py."""

import numpy as np
import pytest
from scipy import special

from benchmarks.calibration import NULLS, POWER, errors, simulation_error
from benchmarks.simulation import UNEQUAL, Design, intercept, simulate

TRIALS = 500
DESIGNS = [Design(3, 12, 1, 1), Design(6, 100, 1, 1), Design(12, UNEQUAL), Design(6, 12, 1, 1, sequential=True, sets=2)]


@pytest.mark.parametrize("scenario", NULLS, ids=lambda scenario: scenario.name)
def test_false_verdicts_stay_within_five_percent(scenario):
    worst = max((row for design in DESIGNS for row in errors(scenario, design, TRIALS)), key=lambda row: row[1])
    assert worst[1] <= 0.05 + simulation_error(TRIALS), worst


@pytest.mark.parametrize("name", [name for name in POWER if "log-normal" not in name])
def test_clear_effects_are_found(name):
    assert simulate(POWER[name], Design(24, 12, 1, 1), TRIALS)["holds"] > 0.9


def test_clear_effects_stop_early():
    shares = simulate(POWER["`exceeds`, 60% over 10%"], Design(12, 16, 1, 0, sequential=True), TRIALS)
    assert shares["holds"] > 0.98
    assert shares["used"] < 0.4


def test_no_calibrated_rule_could_find_22082_monotonic():
    """Its last step falls by 5 of 72. A true fall of 20 points looks as small as that in over 5% of runs."""
    random = np.random.default_rng(0)
    shared = random.standard_normal((200_000, 6))
    logits = (intercept(rate, 2**0.5) + shared + random.standard_normal(shared.shape) for rate in (0.99, 0.79))
    before, after = (random.binomial(12, special.expit(each)).sum(1) for each in logits)
    assert 0.06 < (before - after <= 5).mean() < 0.07
