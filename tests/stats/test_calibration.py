"""A quick, seeded cut of the calibration benchmarks."""

import itertools

import numpy as np
import pytest

from benchmarks.stats import (
    broken_text,
    ranking_calibration,
    read_calibration,
    real_calibration,
    recovery_calibration,
    share_calibration,
)
from benchmarks.stats.calibration import NULLS, POOLED_NULLS, POWER, errors, simulation_error, suits
from benchmarks.stats.ranking_calibration import Population
from benchmarks.stats.real_calibration import Resampled
from benchmarks.stats.simulation import UNEQUAL, Design, Simulated, simulate

TRIALS = 400
DESIGNS = [
    Design(6, 100, 3, 3),
    Design(12, UNEQUAL, 1, 1, unlike_sets=True),
    Design(30, 4, 0, 1, all_or_nothing=True),
    Design(12, 12, 1, 1, sequential=True),
]


def assert_calibrated(scenarios, designs, source=Simulated, run=simulate):
    cases = [case for case in itertools.product(scenarios, designs) if suits(*case)]
    worst = max((row for case in cases for row in errors(*case, TRIALS, source, run)), key=lambda row: row[1])
    assert worst[1] <= 0.05 + simulation_error(TRIALS), worst


@pytest.mark.parametrize("scenario", NULLS, ids=lambda scenario: scenario.name)
def test_false_verdicts_stay_within_five_percent(scenario):
    assert_calibrated([scenario], DESIGNS)


def test_false_verdicts_on_these_very_prompts_stay_within_five_percent():
    assert_calibrated(POOLED_NULLS, [Design(1, 12), Design(3, 100)])


def test_false_verdicts_on_exact_values_stay_within_five_percent():
    nulls, effects = read_calibration.simulated_cases()
    assert_calibrated(nulls, [Design(30, 1)], read_calibration.Drawn)
    assert simulate(effects["a fall of 1 SD"], Design(30, 1), TRIALS, source=read_calibration.Drawn)["holds"] > 0.9


def test_false_verdicts_on_a_recovered_share_stay_within_five_percent():
    nulls, effects = recovery_calibration.simulated_cases()
    assert_calibrated(nulls, [Design(30, 1)], recovery_calibration.Paired)
    assert simulate(effects["above 50%"], Design(16, 1), TRIALS, source=recovery_calibration.Paired)["holds"] > 0.9


def test_false_verdicts_on_a_share_of_features_stay_within_five_percent():
    nulls = [each for each in share_calibration.nulls() if each.kind == "rate" and "0.5 of" in each.name]
    assert_calibrated(nulls, [Design(30, 1, 0, 1, all_or_nothing=True)], share_calibration.Features)


def test_false_verdicts_on_every_real_population_of_rates(real_data):
    scenarios = list(real_calibration.rate_scenarios(real_data / "cases/prompt_rates.json"))
    assert_calibrated([each for each in scenarios if each.kind == "rate"], [Design(6, 12), Design(12, 12)], Resampled)
    assert_calibrated(scenarios[::7], [Design(24, 16)], Resampled)


def test_false_verdicts_on_real_numbers_and_counts_with_rare_huge_values(release):
    scenarios = list(real_calibration.number_scenarios(release))
    assert_calibrated(scenarios, [Design(6, 12)], Resampled, real_calibration.beyond_the_capped_truth)


def test_a_tenth_of_broken_texts_costs_little_power():
    whole, on_both = broken_text.power(POWER["`exceeds`, 25% over 2%"], Design(24, 4, prompt_sd=1), 1000)
    assert whole - 0.05 <= on_both < whole


@pytest.mark.parametrize(
    ("name", "prompts", "samples", "power"),
    [("`exceeds`, 60% over 10%", 12, 12, 0.9), ("`exceeds`, 25% over 2%", 24, 4, 0.85)],
)
def test_small_studies_find_plain_effects(name, prompts, samples, power):
    assert simulate(POWER[name], Design(prompts, samples, prompt_sd=1), 2000)["holds"] >= power


@pytest.mark.parametrize("name", POWER)
def test_clear_effects_are_found(name):
    prompts = 128 if "log-normal" in name else 48
    assert simulate(POWER[name], Design(prompts, 4, prompt_sd=1), TRIALS)["holds"] > 0.9


def test_clear_effects_stop_early():
    shares = simulate(POWER["`exceeds`, 60% over 10%"], Design(64, 16, 1, 0, sequential=True), TRIALS)
    assert shares["holds"] > 0.98
    assert shares["used"] < 0.1


@pytest.fixture(scope="module")
def population():
    """Sparse features, to each of which each prompt gives a size of its own. Feature 0 marks pool A."""
    random, prompt = np.random.default_rng(0), np.repeat(np.arange(40), 30)
    pool = np.where(prompt < 20, random.integers(0, 2, len(prompt)), 2)
    active = random.exponential(size=(len(prompt), 60)) * (random.random((len(prompt), 60)) < 0.2)
    active[:, 0] += pool == 0
    return Population((active * random.lognormal(0, 0.7, (40, 60))[prompt]).astype(np.float32), pool, prompt)


@pytest.mark.parametrize("size", [(2, 12), (8, 6)])
@pytest.mark.parametrize("top", [1, 5])
def test_ranks_is_seldom_wrong_about_the_features_on_either_side_of_the_line(top, size, population):
    most = 0.05 + simulation_error(100)
    assert ranking_calibration.ranks(population, top, top, 100, size)[1] <= most
    assert ranking_calibration.ranks(population, top + 1, top, 100, size)[0] <= most


def test_ranks_decides_clear_cases(population):
    assert ranking_calibration.ranks(population, 1, 5, 20, (24, 8))[0] > 0.8
    assert ranking_calibration.ranks(population, 60, 5, 20, (24, 8))[1] > 0.8


def test_beats_null_is_not_fooled_by_a_pool_with_few_samples_of_each_prompt(population):
    assert ranking_calibration.beats_null(population, TRIALS, (12, 20), pool_a_rate=0.03)[0] <= 0.05 + simulation_error(
        TRIALS
    )
    assert ranking_calibration.beats_null(population, 20, (40, 12))[0] > 0.8
