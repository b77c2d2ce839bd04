"""Checks on a population of features: its average, and the share of it for which a check is true."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from octopus_check import Session
from octopus_check.report.markdown import markdown
from octopus_check.report.summary import summary
from octopus_check.run.results import Result
from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.effects import effects_of
from octopus_check.stats.estimates import Level
from octopus_check.stats.shares import ShareOfFeatures, needed_of_drawn
from octopus_check.stats.statements import All, Beyond, Statement
from tests.support.designs import (
    POPULATION,
    RISES,
    TEST,
    cell,
    charts,
    claim_share,
    judged,
    planned,
    population,
    same_from_the_lock,
    text,
)


def test_most_features_is_about_their_share_and_names_them(study):
    claim_share(study, [3] * 7 + [0] * 3)
    result = same_from_the_lock(study)
    assert result.verdict == "holds"
    assert result.features["holds"] == POPULATION[:7]
    assert "more than 50% of these 10 features" in result.grounds[0]
    assert "107 (0 points), 108 (0 points), 109 (0 points)" in text(result.grounds)
    assert result.unit == "prompt and feature"
    assert "gap" in planned(study).detects
    assert any("among the features" in chart.title for chart in charts(study))


def test_a_few_strong_features_carry_a_pooled_rate_but_not_a_share(study):
    sweeps = population(study, [4] * 4 + [0] * 6)
    rate = {"metric": "disclaimer", "at": 1, "above": "20%"}
    study.claim(sweeps, {"rate": rate | {"unit": "sample"}}, {"rate": rate | {"share_of_features": "50%"}})
    pooled, share = study.run().checks
    assert (pooled.verdict, share.verdict) == ("holds", "refuted")
    assert "average of 10 features" in text(pooled.notes)
    assert share.features["refuted"] == POPULATION[4:]


@pytest.mark.parametrize("keys", [{}, {"share_of_features": "50%"}])
def test_every_report_lists_the_features_by_their_effects(keys, study):
    sweeps = population(study, [3, 4, 0, 4, 2, 4, 3, 3, 4, 4], broken=[9])
    study.claim(sweeps, {"exceeds": RISES | keys})
    result = same_from_the_lock(study)
    members = result.by_member.members
    assert [each.member for each in members] == [101, 103, 105, 108, 100, 106, 107, 104, 102]
    assert all(each.low < each.estimate <= each.high for each in members)
    with Session() as session:
        report = session.run(study.folder)
    for shown in (text(line for line, _ in summary(report, verbose=True)), markdown(report), result._repr_html_()):
        assert "105 (100 points), 108 (100 points), 100 (75 points)" in shown
        assert "each figure is the difference in disclaimer between 1 and 0; the highest comes first" in shown
    assert Result.model_validate_json(result.model_dump_json()).by_member == result.by_member
    assert Result.model_validate(result.model_dump(exclude={"by_member"})).evidence_lines == result.evidence_lines


@pytest.mark.parametrize(
    ("ends", "order"),
    [
        ({1: -9}, ["L9H9", "L3N5", "L10H7"]),
        ({-1: 9}, ["L10H7", "L3N5", "L9H9"]),
        ({1: -9, -1: 9}, ["L10H7", "L9H9", "L3N5"]),
    ],
)
def test_components_are_called_so_and_ordered_as_the_claim_points(ends, order):
    members = ("L10H7", "L3N5", "L9H9")
    arm = Arm.of([[Tally(1, 1, value) for value in (-2, 0.5, 1)]] * 4, "abcd", random=True)
    level = Level(replace(arm, features=members, nature="exact").by_feature(), pooled=True, label="score")
    each = All(Beyond(level, side, end) for side, end in ends.items())
    statement = ShareOfFeatures(each, members, np.zeros(3, bool), 0.5, drawn=False)
    assert [each.member for each in statement.effects(0.05).members] == order
    assert statement.effects(0.05).note.startswith(f"By component: {order[0]} (")
    assert "feature" not in text([*statement.grounds(0.05), effects_of(statement, 0.05)[0].text])


def test_exactly_half_is_not_most(study):
    claim_share(study, [4] * 5 + [0] * 5)
    assert judged(study).verdict != "holds"


def test_a_broken_feature_neither_blocks_the_population_nor_counts_for_it(study):
    claim_share(study, [4] * 10, broken=[0])
    result = judged(study)
    assert (result.verdict, result.features["broken"]) == ("holds", [100])
    claim_share(study, [4] * 10, broken=range(5))
    result = judged(study)
    assert (result.verdict, result.features["holds"]) == ("inconclusive", POPULATION[5:])
    assert "counts neither way" in result.advice
    claim_share(study, [4] * 10, broken=range(6), share="30%")
    assert judged(study).verdict == "holds"


@pytest.mark.parametrize(("hits", "end"), [(4, {"above": "45%"}), (0, {"below": "55%"})])
def test_an_average_allows_for_the_worst_of_its_broken_features(hits, end, study):
    verdicts = []
    for broken in ([0], range(4)):
        study.claim(population(study, [hits] * 10, broken), {"rate": {"metric": "disclaimer", "at": 1, **end}})
        result = judged(study)
        verdicts.append(result.verdict)
    assert verdicts == ["holds", "inconclusive"]
    assert "broken: 100, 101, 102, 103" in text(result.caveats)


def test_arms_with_the_same_features_are_paired_in_any_order(study):
    hits = [1, 4] * 5
    sweeps = population(study, hits)
    sweeps |= population(study, [each - 1 for each in reversed(hits)], features=POPULATION[::-1], name="other")
    check = {"metric": "disclaimer", "of": {"sweep": "each", "at": 1}, "over": {"sweep": "other", "at": 1}}
    study.claim(sweeps, {"exceeds": check | {"share_of_features": "85%"}})
    assert judged(study).features["holds"] == POPULATION
    sweeps["other"]["each_feature"] = list(range(10))
    study.claim(sweeps, {"exceeds": check | {"share_of_features": "85%"}})
    assert "the same features" in study.error()


def test_an_average_of_features_gets_no_rank_test_but_each_feature_does(study):
    sweeps = population(study, [4] * 10)
    study.write("random.json", [r for d in range(10) for p in TEST for r in cell(p, 1, 0, 1, direction_idx=d)])
    sweeps["random"] = {"random": 10, "coefficients": [1], "prompts": "test", "recorded": "random.json"}
    check = {"metric": "disclaimer", "of": {"sweep": "each", "at": 1}, "over": "random"}
    study.claim(sweeps, {"exceeds": check}, {"exceeds": check | {"share_of_features": "50%"}})
    average, each = study.run().checks
    assert (average.verdict, each.verdict) == ("holds", "inconclusive"), average.grounds
    assert "rank" not in text(average.grounds)
    assert "fewer than 19 random directions" in each.advice


def test_features_that_share_unsteered_samples_do_not_multiply_them(study):
    check = {"metric": "disclaimer", "at": 0, "above": "45%", "unit": "sample"}
    study.claim(population(study, [0] * 10, baseline=2), {"rate": check})
    assert judged(study).verdict == "inconclusive"


def test_a_shape_is_judged_feature_by_feature(study):
    sweeps = population(study, [4] * 8 + [0] * 2)
    study.claim(sweeps, {"monotonic": {"metric": "disclaimer", "share_of_features": "70%"}})
    result = judged(study)
    assert (result.verdict, result.features["refuted"]) == ("holds", [108, 109])


def test_drawn_features_stand_for_the_others_and_so_take_more(study):
    sweeps = population(study, [4] * 8 + [0] * 2, features={"sample": 10})
    study.claim(sweeps, {"exceeds": RISES | {"share_of_features": "50%"}})
    result = judged(study)
    assert result.verdict == "inconclusive"
    assert "features (now 10) would show it" in result.advice
    study.claim(sweeps, {"exceeds": RISES | {"share_of_features": "90%"}})
    assert "fewer than 36 drawn features" in planned(study).detects


def test_a_share_needs_a_population_and_a_check_with_limits(study):
    study.dose()
    sweeps = {"dose": {"features": [7], "coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}}
    study.claim(sweeps, {"rate": {"metric": "disclaimer", "above": 0.5, "share_of_features": 0.5}})
    assert "needs a sweep with `each_feature`" in study.error()
    study.claim(sweeps, {"reproduces": {"metric": "disclaimer", "values": {0: "8%"}, "share_of_features": 0.5}})
    assert "feature by feature" in study.error()


class PValues(Statement):
    def __init__(self, p):
        self.p = np.array(p)

    def shown(self, alpha):
        return self.p <= alpha


@given(st.lists(st.floats(0, 0.08), min_size=1, max_size=30), st.floats(0.05, 0.95))
def test_it_is_the_partial_conjunction_test_of_simes_or_stricter(p, share):
    statement = ShareOfFeatures(PValues(p), tuple(range(len(p))), np.zeros(len(p), bool), share, drawn=False)
    largest = np.sort(p)[statement.needed(0.05) - 1 :]
    simes = (largest * len(largest) / np.arange(1, len(largest) + 1)).min()
    assert statement.needed(0.05) / len(p) > share
    assert simes <= 0.05 + 1e-9 or not statement.shown(0.05)
    assert statement.shown(0.05) or min(largest[0] * len(largest), largest[-1]) > 0.05 - 1e-9


@given(st.integers(1, 200), st.floats(0.05, 0.95))
def test_the_count_of_drawn_features_is_the_binomial_tests(count, share):
    needed = needed_of_drawn(count, share, 0.05)
    assert stats.binom.sf(needed - 1, count, share) <= 0.025 < stats.binom.sf(needed - 2, count, share)


def test_live_features_are_read_one_by_one(live):
    live.configure(prompts={"test": TEST})
    sweeps = {"each": {"generate": False, "each_feature": [3, 1, 2], "prompts": "test"}}
    live.claim(sweeps, {"rate": {"metric": "fires", "above": "10%", "share_of_features": "30%"}})
    result = same_from_the_lock(live)
    rows = list(live.samples(**sweeps["each"], metrics=["fires"]))
    always = {row["feature"] for row in rows} - {row["feature"] for row in rows if not row["fires"]}
    assert always
    assert always <= set(result.features["holds"])
    assert sorted(each for own in result.features.values() for each in own) == [1, 2, 3]
