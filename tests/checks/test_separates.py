"""The check `separates`, and the AUROC behind it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.auroc import Auroc
from octopus_check.stats.estimates import Gap, Level
from tests.support.designs import SCORE, SIDES, cell, claim_separation, judged, planned, same_from_the_lock, text
from tests.support.studies import MANY

SPARSE = st.lists(st.sampled_from([0.0, 0.0, 0.0, 0.5, 1.0, 7.0]), min_size=2, max_size=30)


def auroc(first, second):
    arms = [
        Arm.of([[Tally(1, 1, value)] for value in own], [f"{side} {at}" for at in range(len(own))], random=False)
        for side, own in enumerate((first, second))
    ]
    return Auroc(Gap(*map(Level, arms)))


@given(SPARSE, SPARSE)
def test_it_is_mann_and_whitneys_statistic_with_ties_as_halves(first, second):
    found, mirrored = auroc(first, second), auroc(second, first)
    assert found.estimate == pytest.approx(stats.mannwhitneyu(first, second).statistic / len(first) / len(second))
    assert 0 <= found.limit(0.05, -1) <= found.estimate <= found.limit(0.05, 1) <= 1
    assert found.limit(0.05, -1) == pytest.approx(1 - mirrored.limit(0.05, 1), abs=1e-6)
    assert found.limit(0.05, -1) == pytest.approx(auroc(np.exp(first), np.exp(second)).limit(0.05, -1))


@given(st.integers(2, 200), st.integers(2, 200))
def test_perfect_separation_shows_no_more_than_the_smaller_side_can(first, second):
    assert auroc([1.0] * first, [0.0] * second).limit(0.05, -1) <= 0.05 ** (1 / min(first, second))


def test_a_feature_that_fires_on_one_set_separates_it_from_another(study):
    claim_separation(study, [0] * 6 + [3] * 54, [0] * 60, above=0.8)
    result = same_from_the_lock(study)
    assert result.verdict == "holds"
    assert "the AUROC of score between yes and no is 0.95" in result.grounds[0]
    assert "perfect separation shows 0.93" in planned(study).detects


def test_perfect_separation_on_few_prompts_does_not_pass(study):
    claim_separation(study, [3] * 12, [0] * 12, above=0.9)
    result = judged(study)
    assert result.verdict == "inconclusive"
    assert "48 prompts (now 12) would show it" in result.advice
    assert "samples" not in result.advice
    assert "It takes about 48 prompts" in planned(study).detects


def test_a_feature_that_never_fires_is_at_chance(study):
    claim_separation(study, [0] * 40, [0] * 40, above=0.7)
    result = judged(study)
    assert result.verdict == "refuted"
    assert "is 0.5 " in result.grounds[0]


def test_generated_samples_are_compared_one_by_one_and_not_by_their_means(study):
    claim_separation(study, [[0, 0, 0, 40]] * 40, [[1, 2, 3, 4]] * 40, generate=True)
    result = same_from_the_lock(study)
    assert result.verdict == "refuted"
    assert "is 0.25 " in result.grounds[0]


def test_a_yes_or_no_metric_has_half_of_its_gap_above_chance(study):
    rate = {"score": {"column": "score", "kind": "rate"}}
    claim_separation(study, [[1, 1, 1, 0]] * 40, [[0, 0, 0, 1]] * 40, generate=True, metrics=rate, above=0.6)
    result = judged(study)
    assert result.verdict == "holds"
    assert "is 0.75 " in result.grounds[0]


def test_steering_cannot_take_credit_for_other_prompts_and_is_guarded(study):
    study.configure(prompts={"yes": MANY[:20], "no": MANY[20:]})
    study.write("rows.json", [row for at in (0, 1) for p in MANY for row in cell(p, at, 4 * at, broken=bool(at))])
    sweeps = {"s": {"features": [7], "coefficients": [0, 1], "prompts": ["yes", "no"], "recorded": "rows.json"}}
    check = {"metric": "disclaimer", "of": {"at": 1, "prompts": "yes"}, "from": {"at": 0, "prompts": "no"}}
    study.claim(sweeps, {"separates": check})
    assert "unfair" in study.error()
    study.claim(sweeps, {"separates": check | {"of": {"at": 1}, "from": {"at": 0}}})
    assert "is broken" in judged(study).grounds[0]


def test_each_feature_is_compared_with_itself(study):
    """The features' scales differ, so that their pooled values would overlap."""
    sets = {"yes": MANY[:20], "no": MANY[20:]}
    study.configure(prompts=sets, metrics=SCORE)
    lead = [1] * 8 + [-1] * 2
    rows = [
        {"prompt": prompt, "direction_idx": index, "score": 10 * index + own * (prompt in sets["yes"])}
        for index, own in enumerate(lead)
        for prompt in MANY
    ]
    study.write("rows.json", rows)
    sweep = {"generate": False, "each_feature": list(range(10)), "prompts": ["yes", "no"], "recorded": "rows.json"}
    study.claim({"s": sweep}, {"separates": SIDES}, {"separates": SIDES | {"above": 0.6, "share_of_features": 0.7}})
    average, share = study.run().checks
    assert "is 0.8 " in text(average.grounds)
    assert (share.verdict, share.features["refuted"]) == ("holds", [8, 9])


def test_a_threshold_under_chance_is_refused(study):
    claim_separation(study, [1], [0], above=0.3)
    assert "chance is 0.5" in study.error()
