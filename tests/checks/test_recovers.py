"""The check `recovers`, and the limits behind it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import Session
from octopus_check.checks.recovers import Recovers
from octopus_check.review.strictness import ruling_on
from octopus_check.stats.arms import Arm
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.recovery import SIGN_SHARE, Recovery, RecoveryBeyond
from tests.support.designs import cell, charts, configured, judged, planned, recorded, same_from_the_lock, text
from tests.support.studies import MANY

WAY = {"of": "part", "from": "none", "to": "whole"}
NOISE = np.random.default_rng(0).standard_normal((3, len(MANY)))
SEEDS, SHARES = st.integers(0, 999), st.floats(-2, 3)


def level(values, pooled=False, **keys):
    mean = np.reshape(values, (len(values), -1)).astype(float)
    ones = np.ones_like(mean)
    arm = Arm(mean, 0 * ones, ones, ones, tuple(map(str, range(len(mean)))), is_rate=False, nature="exact")
    return Level(replace(arm, **keys), pooled)


def drawn(seed, share, whole=4):
    start, *noise = np.random.default_rng(seed).standard_normal((3, 30))
    return start + share * whole + noise[0], start, start + whole + noise[1]


def limits(recovery):
    return [float(recovery.limit(0.05, side)) for side in (-1, 1)]


@given(SEEDS, SHARES)
def test_the_limits_do_not_depend_on_the_metrics_sign_or_scale_and_mirror_with_the_anchors(seed, share):
    of, start, end = drawn(seed, share)
    recovery = Recovery(*map(level, (of, start, end)))
    low, high = limits(recovery)
    assert recovery.estimate == pytest.approx((of - start).mean() / (end - start).mean())
    assert low < recovery.estimate < high
    assert limits(Recovery(*(level(-7 * each) for each in (of, start, end)))) == pytest.approx([low, high], abs=1e-3)
    assert limits(Recovery(*map(level, (of, end, start)))) == pytest.approx([1 - high, 1 - low], abs=1e-3)


@given(SEEDS, SHARES, SHARES, st.sampled_from([1, -1]))
def test_a_threshold_is_shown_exactly_if_the_limit_clears_it(seed, share, threshold, side):
    recovery = Recovery(*map(level, drawn(seed, share)))
    distance = side * (recovery.limit(0.05, -side) - threshold)
    assert abs(distance) < 1e-3 or RecoveryBeyond(recovery, side, threshold).shown(0.05) == (distance > 0)


@given(SEEDS, st.floats(-0.3, 0.3))
def test_a_share_above_nothing_takes_at_least_a_gap(seed, share):
    of, start, end = map(level, drawn(seed, share))
    exceeds = Gap(of, start).limit(0.05 * (1 - SIGN_SHARE), -1) > 0
    assert RecoveryBeyond(Recovery(of, start, end), 1, 0).shown(0.05) <= exceeds


@given(SEEDS, st.sampled_from(["exact", "sampled"]), st.sampled_from([100, -100]))
def test_a_perfect_recovery_allows_for_unseen_prompts_with_none(seed, nature, whole):
    end = 1 + np.random.default_rng(seed).random(30) / 10
    recovery = Recovery(*(level(each, nature=nature) for each in (end, end + whole, end)))
    assert recovery.limit(0.05, -1) <= 0.05 ** (1 / 30)


@given(SEEDS, SHARES)
def test_no_denominator_gives_no_limits(seed, share):
    of, start, end = drawn(seed, share)
    assert limits(Recovery(*map(level, (of, start, end - (end - start).mean())))) == [-np.inf, np.inf]


@pytest.mark.parametrize("whole", [4, -4])
def test_the_worst_stand_in_counts_and_one_that_is_missing_leaves_no_limits(whole):
    of, start, end = map(level, drawn(0, 0.5, whole))
    others = [level(drawn(0, share, whole)[0]) for share in (0.2, 0.9)]

    def with_stand_ins(level, *arms):
        return replace(level, arm=replace(level.arm, stand_ins=arms))

    low, high = (limits(Recovery(each, start, end)) for each in others)
    either = with_stand_ins(of, *(each.arm for each in others))
    assert limits(Recovery(either, start, end)) == pytest.approx([low[0], high[1]], abs=1e-3)
    reversed_end = with_stand_ins(end, end.arm, level(drawn(0, 0.5, -whole)[2]).arm)
    for case in ((with_stand_ins(of, of.arm, None), start, end), (of, start, reversed_end)):
        assert limits(Recovery(*case)) == [-np.inf, np.inf]


def claim_values(study, part, none, whole, **keys):
    sweeps = {}
    for name, values in {"part": part, "none": none, "whole": whole}.items():
        rows = [{"prompt": each, "coefficient": 0, "score": value} for each, value in zip(MANY, values, strict=True)]
        sweeps[name] = recorded(configured(study), name, rows, generate=False)
    study.claim(sweeps, {"recovers": {"metric": "score", **WAY, **keys}})


def claim_share(study, share, whole=-4, **keys):
    start, noise = 3 + NOISE[0], 0.3 * (NOISE[1:] - NOISE[1:].mean(1, keepdims=True))
    claim_values(study, start + share * whole + noise[0], start, start + whole + noise[1], **keys)


def rate_sweeps(study, part, none=0, whole=4, broken=(), **keys):
    """`part` has, for each coefficient, the hits of 4 in each direction. Those in `broken` are so on every prompt."""
    rows = [
        row
        for at, own in part.items()
        for index, hits in enumerate(own)
        for prompt in MANY
        for row in cell(prompt, at, hits, broken=index in broken, direction_idx=index)
    ]
    sweeps = {"part": recorded(configured(study), "part", rows, **(keys or {"features": [7]}))}
    for name, hits in {"none": none, "whole": whole}.items():
        sweeps[name] = recorded(study, name, [row for prompt in MANY for row in cell(prompt, 0, hits)])
    return sweeps


def claim_rates(study, sweeps, **keys):
    study.claim(sweeps, {"recovers": {"metric": "disclaimer", **WAY, "above": "50%", **keys}})


def test_a_share_of_a_fall_holds_as_a_percentage_and_names_its_caps(study):
    claim_share(study, 0.8, above="50%", below="120%")
    result = same_from_the_lock(study)
    [effect] = result.effects
    assert (result.verdict, effect.scale, effect.estimate) == ("holds", "rate", pytest.approx(0.8))
    assert "is 80% [" in effect.text
    assert "about capped values" in text(result.caveats)
    assert "no margin under" in planned(study).detects
    assert charts(study)


@pytest.mark.parametrize(
    ("share", "end", "remedy"),
    [(0.2, {"above": 0.5}, "at most 2"), (-1, {"above": "-50%"}, "moves away"), (2, {"below": "150%"}, "at least 1")],
)
def test_a_refutation_has_its_remedy(share, end, remedy, study):
    claim_share(study, share, **end)
    result = judged(study)
    assert result.verdict == "refuted"
    assert remedy in result.advice


@pytest.mark.parametrize("whole", [0, 0.01])
@pytest.mark.parametrize("unit", ["prompt", "sample"])
def test_a_weak_denominator_decides_nothing_and_is_named(whole, unit, study):
    claim_share(study, 100, whole, above="50%", unit=unit)
    result = same_from_the_lock(study)
    assert result.verdict == "inconclusive"
    assert result.evidence_lines[0].startswith("the denominator")
    assert "not shown to differ from 0" in result.advice
    assert charts(study)


@pytest.mark.parametrize(("above", "verdict"), [("77%", "holds"), ("79.9%", "inconclusive"), ("83%", "refuted")])
def test_on_these_very_prompts_only_rounding_is_allowed_for(above, verdict, study):
    claim_share(study, 0.8, above=above, unit="sample")
    assert judged(study).verdict == verdict


@pytest.mark.parametrize("unit", ["prompt", "sample"])
def test_rates_must_hold_at_each_coefficient(unit, study):
    sweeps = rate_sweeps(study, {1: [1], 2: [3], 3: [4]})
    claim_rates(study, sweeps, unit=unit)
    assert judged(study).verdict == "refuted"
    claim_rates(study, sweeps, of={"sweep": "part", "at": [2, 3]}, unit=unit)
    result = same_from_the_lock(study)
    assert (result.verdict, [each.estimate for each in result.effects]) == ("holds", [0.75, 1])
    assert "`to` at 100%) of" in planned(study).detects


def test_an_estimate_near_the_threshold_is_told_how_many_prompts_it_takes(study):
    claim_rates(study, rate_sweeps(study, {1: [3]}), above="72%")
    assert "prompts (now 40) would show it" in judged(study).advice


def test_a_plan_does_not_rule_out_a_share_over_the_whole(study):
    claim_rates(study, rate_sweeps(study, {1: [4]}, whole=2), above="120%")
    assert judged(study).verdict == "holds"
    assert "cannot hold" not in planned(study).detects


def test_features_are_judged_on_average_or_one_by_one_and_broken_ones_count_as_the_worst(study):
    keys = {"each_feature": list(range(12))}
    sweeps = rate_sweeps(study, {1: [3, 0, *[4] * 10]}, **keys)
    claim_rates(study, sweeps)
    assert judged(study).verdict == "holds"
    assert charts(study)
    rate_sweeps(study, {1: [3, 0, *[4] * 10]}, broken=range(8, 12), **keys)
    assert judged(study).verdict == "inconclusive"
    claim_rates(study, sweeps, share_of_features="50%")
    result = same_from_the_lock(study)
    assert (result.verdict, result.features["refuted"], result.features["broken"]) == ("holds", [1], [8, 9, 10, 11])
    assert "7 (100%), 0 (75%)" in result.grounds[1]


def test_a_weak_denominator_is_named_for_a_share_of_features_too(study):
    sweeps = rate_sweeps(study, {1: [4] * 3}, each_feature=[1, 2, 3])
    rows = [row for prompt in MANY for row in cell(prompt, 0, int(prompt == MANY[0]))]
    claim_rates(study, sweeps | {"whole": recorded(study, "whole", rows)}, share_of_features="50%")
    result = judged(study)
    assert (result.verdict, result.features["inconclusive"]) == ("inconclusive", [1, 2, 3])
    assert "the denominator" in result.advice


def test_random_directions_are_averaged(study):
    claim_rates(study, rate_sweeps(study, {1: [0, 1] * 10}, random=20))
    result = judged(study)
    assert (result.verdict, result.effects[0].estimate) == ("refuted", 0.125)


@pytest.mark.parametrize("name", ["part", "none", "whole"])
def test_broken_text_in_any_arm_cannot_make_the_share(name, study):
    """Unbroken, the share is a half. Breaking just under half of an arm's samples raises it."""
    hits = {"part": 10, "none": 5, "whole": 15}
    sweeps = {}
    for own, count in hits.items():
        rows = [row for prompt in MANY for row in cell(prompt, 0, count, samples=20)]
        if own == name:
            more = [row for prompt in MANY for row in cell(prompt, 0, 39 * (own == "part"), samples=39, broken=True)]
            rows += [row for row in more if row["sample_idx"] >= 20]
        sweeps[own] = recorded(configured(study), own, rows)
    claim_rates(study, sweeps, unit="sample", above="51%", allow_incoherent="To compare.")
    unguarded = judged(study).verdict
    claim_rates(study, sweeps, unit="sample", above="51%")
    assert same_from_the_lock(study).verdict == "inconclusive"
    assert unguarded == "holds" or name == "none"


def test_a_prompt_that_one_arm_lacks_is_left_out_of_all():
    of, start, end = map(level, drawn(0, 0.5))
    fewer = [replace(each, arm=each.arm.without(frozenset("012"))) for each in (of, start, end)]
    assert limits(Recovery(of, start, fewer[2])) == limits(Recovery(*fewer))


STATED = {
    "part": {"features": [7], "coefficients": [1, 2], "prompts": "all", "samples": 2},
    "none": {"prompts": "all", "samples": 2},
    "whole": {"coefficients": [9], "prompts": "all", "samples": 2},
}


@pytest.mark.parametrize(
    ("keys", "whole", "message"),
    [
        ({"above": 50}, {}, "for a percentage write 50%"),
        ({"above": "60%", "below": "50%"}, {}, "greater than `above`"),
        ({"to": "none"}, {}, "share cells"),
        ({}, {"coefficients": [8, 9]}, "select one coefficient"),
        ({}, {"each_feature": [8, 9]}, "no directions"),
        ({}, {"prompts": "dev"}, "must have the same prompts"),
        ({"differs": {"prompts": "Why not."}}, {}, "must have the same prompts"),
        ({}, {"sampling": {"max_new_tokens": 3}}, "unfair"),
    ],
)
def test_what_is_refused_on_loading(keys, whole, message, study):
    configured(study).configure(model="an/absent-model", sae={"release": "a", "id": "b"})
    steering = {} if "each_feature" in whole else {"features": [8]}
    claim_rates(study, STATED | {"whole": STATED["whole"] | steering | whole}, **keys)
    with Session() as session:
        assert message in text(session.claims(study.folder)[1][0].grounds)


@pytest.mark.parametrize(("mode", "count"), [("add", 0), ("clamp", 1)])
def test_anchors_may_be_steered_harder_but_another_mode_is_remarked_on(mode, count, study):
    sweeps = rate_sweeps(study, {1: [4]})
    rows = [row for prompt in MANY for row in cell(prompt, 9, 4)]
    claim_rates(study, sweeps | {"whole": recorded(study, "whole", rows, features=[8, 9], mode=mode)})
    assumed = [each.text for each in judged(study).remarks if each.kind == "assumption"]
    assert len(assumed) == count
    assert all("different modes, add and clamp" in each for each in assumed)


def test_a_narrower_range_is_stricter():
    check = Recovers.model_construct()
    assert [ruling_on(check, ("check", key), -0.5, 1.2).effect for key in ("above", "below")] == ["stricter", "easier"]
