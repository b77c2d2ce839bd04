"""Limits against SciPy's own, and the invariants of verdicts."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.stats.simulation import NUMBER, Simulated
from octopus_check.checks.base import CHECKS
from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.estimates import Gap, Level, Quantity
from octopus_check.stats.gaffke import gaffke
from octopus_check.stats.rank_test import as_extreme
from octopus_check.stats.recovery import Recovery
from octopus_check.stats.statements import All, Any, Beyond, Fact, decide, format_value

N = 12


def rates(hits, n=N, names="p"):
    """`hits` by prompt, or by prompt and direction."""
    cells = [[Tally.of_hits(k, n, n) for k in (row if isinstance(row, list) else [row])] for row in hits]
    return Arm.of(cells, [f"{names}{i}" for i in range(len(hits))], isinstance(hits[0], list))


def numbers(samples, names="p"):
    cells = [[Tally.of(own, len(own), is_rate=False)] for own in samples]
    return Arm.of(cells, [f"{names}{i}" for i in range(len(samples))], random=False)


def limits(quantity, alpha=0.05):
    return [float(quantity.limit(alpha, side)) for side in (-1, 1)]


def exact_tail(values, threshold):
    """The chance that a flat Dirichlet's weighted mean of `values` is above `threshold`, by the B-spline recurrence."""
    knots = np.sort(values)
    tail = (knots > threshold).astype(float)
    for step in range(1, len(knots)):
        low, high = knots[:-step], knots[step:]
        weight = np.clip((high - threshold) / np.where(high > low, high - low, 1), 0, 1)
        tail = weight * tail[1:] + (1 - weight) * tail[:-1]
    return tail[0]


def upper(values, bound=1.0, alpha=0.05):
    return np.mean(values) + gaffke(np.array(values, dtype=float), bound, alpha)


def test_the_exact_tail_is_that_of_random_dirichlet_weights():
    values = np.array([0, 0, 0.25, 0.25, 0.6, 1])
    means = np.random.default_rng(0).dirichlet(np.ones(6), 200_000) @ values
    assert exact_tail(values, 0.55) == pytest.approx((means > 0.55).mean(), abs=0.002)


GROUPS = st.lists(st.tuples(st.integers(0, 999), st.sampled_from([1, 1, 2, 5, 40, 200])), min_size=1, max_size=6)


@given(GROUPS, st.sampled_from([0.2, 0.05, 0.01, 1e-4, 1e-8]))
def test_gaffkes_limit_is_never_narrower_than_the_exact_one_and_barely_wider(groups, alpha):
    values = [thousandths / 1000 for thousandths, count in groups for _ in range(count)]
    assert 0.8 * alpha < exact_tail([*values, 1], upper(values, alpha=alpha)) <= alpha


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 12), (1, 12), (11, 12), (0, 20_000), (3, 5000), (2500, 5000)])
def test_on_all_or_nothing_prompts_gaffkes_limit_is_clopper_pearsons(k, n):
    assert 0.043 < stats.binom.cdf(k, n, upper([1] * k + [0] * (n - k))) <= 0.05


def test_a_limit_is_the_same_alone_and_among_other_data_sets():
    values = np.random.default_rng(0).integers(0, 3, (40, 3)) / 2
    assert gaffke(values, 1, 0.05) == pytest.approx([float(gaffke(row, 1, 0.05)) for row in values], abs=1e-7)
    assert gaffke(np.ones(3), 1, 0.05) == 0


def test_more_samples_of_a_few_prompts_rule_out_no_other_prompt():
    assert (
        limits(Level(rates([0] * 12, 4))) == limits(Level(rates([0] * 12, 4000))) == pytest.approx([0, 0.225], abs=2e-3)
    )


@given(st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_binomial_limits_equal_scipys(case):
    k, n = case
    test, pooled = stats.binomtest(k, n), Level(rates([k], n), pooled=True)
    assert limits(pooled, 0.025) == pytest.approx(test.proportion_ci(method="exact"), abs=1e-7)
    assert limits(Level(rates([k], n))) == [0, 1]  # one prompt says nothing of others
    if 7 <= k <= n - 7:
        assert [pooled.interval_end(0.05, side) for side in (-1, 1)] == pytest.approx(
            test.proportion_ci(method="wilson")
        )


@pytest.mark.parametrize("n", [1, 12, 72, 2400])
def test_the_papers_interval_gives_way_to_exact_limits_where_hits_are_few(n):
    for k in range(1, min(n, 30) + 1):
        low = Level(rates([k], n), pooled=True).interval_end(0.05, -1)
        assert stats.binom.sf(k - 1, n, low) < (0.0501 if k < 7 else 0.0575)


def test_the_papers_rule_is_the_gap_between_two_sided_wilson_intervals():
    gap = Gap(Level(rates([7], 72), pooled=True), Level(rates([6], 2400), pooled=True), times=2, disjoint=True)
    exact = replace(gap, disjoint=False)
    assert limits(gap)[0] == pytest.approx(min(0.04789 - 2 * 0.005444, limits(exact)[0]), abs=1e-4)


FIRST, SECOND = np.array([12, 3, 12, 7, 12, 9, 11, 5]), np.array([0, 6, 1, 7, 0, 0, 9, 0])


@pytest.mark.parametrize("times", [1, 3])
def test_a_paired_gap_is_bounded_by_its_differences(times):
    differences = (FIRST - times * SECOND) / N
    expected = [-upper(-differences, times), upper(differences)]
    assert limits(Gap(Level(rates(FIRST)), Level(rates(SECOND)), times)) == pytest.approx(expected)


def test_other_prompts_join_their_limits_and_shared_ones_share_the_error_rate():
    first = Level(rates(FIRST))
    other, overlapping = Level(rates(SECOND, names="q")), Level(rates(SECOND[:6]))
    reach = math.hypot(first.estimate - limits(first)[0], limits(other)[1] - other.estimate)
    assert limits(Gap(first, other))[0] == pytest.approx(first.estimate - other.estimate - reach)
    assert limits(Gap(first, overlapping))[0] == pytest.approx(limits(first, 0.025)[0] - limits(overlapping, 0.025)[1])


def test_few_directions_rule_out_no_other_direction():
    assert limits(Level(rates([[0] * 5] * 200)))[1] == pytest.approx(1 - 0.05 ** (1 / 5), abs=0.01)
    assert limits(Level(rates([[0] * 200] * 5)))[1] == pytest.approx(1 - 0.05 ** (1 / 5), abs=0.01)


def test_directions_that_act_in_opposite_ways_at_two_coefficients_are_paired():
    up, down = Level(rates([[12, 0] * 20] * 2000)), Level(rates([[0, 12] * 20] * 2000))
    assert limits(Gap(up, down))[1] == pytest.approx(upper([1, -1] * 20), rel=1e-3)


def test_numbers_allow_for_a_prompt_at_the_origin_or_at_four_times_the_largest():
    lengths = [200.0, 198, 201, 199, 200, 202] * 2
    arm = numbers([[length - 1, length + 1] for length in lengths])
    assert limits(Level(arm)) == pytest.approx([-upper(-np.array(lengths), 0), upper(lengths, 808)])
    ratios = replace(arm, mean=1 + arm.mean / 2000, variance=arm.variance / 2000**2, origin=1.0)
    assert limits(Level(ratios)) == pytest.approx(1 + np.array(limits(Level(arm))) / 2000)


def test_an_arm_that_stays_at_the_origin_may_be_where_the_other_is_on_other_prompts():
    def lower_limit(prompts):
        return limits(Gap(Level(numbers([[4.9, 5.1]] * prompts)), Level(numbers([[0.0, 0.0]] * prompts))))[0]

    assert lower_limit(4) < 0 < lower_limit(5)


def test_a_count_that_is_mostly_zero_allows_for_a_prompt_on_which_it_is_not():
    arm = numbers([[0] * 12] * 5 + [[0] * 11 + [2]])
    assert float(arm.bound(1)) == pytest.approx(4 * 2)


def test_very_few_numbers_get_students_limits():
    means = [-3.0, 4.0]
    arm = numbers([[mean - 0.1, mean + 0.1] for mean in means])
    assert limits(Level(arm)) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(0.9))


def test_positive_numbers_get_a_log_normal_upper_limit():
    means = np.array([1.0, 2.0, 4.0, 3.0, 9.0, 1.5])
    variance = np.log(means).var(ddof=1)
    reach = math.hypot(
        stats.t.ppf(0.975, 5) * math.sqrt(variance / 6), variance / 2 * (5 / stats.chi2.ppf(0.025, 5) - 1)
    )
    high = limits(Level(numbers([[mean, mean] for mean in means])))[1]
    assert high == pytest.approx(math.exp(np.log(means).mean() + variance / 2 + reach))


def test_one_prompts_samples_allow_for_skew_and_for_a_kind_that_was_not_drawn():
    samples = [0.2, 0.5, 0.4, 1.0, 0.3, 6.0, 0.8, 0.6]
    variance, mean = math.log1p(np.var(samples, ddof=1) / np.mean(samples) ** 2), np.mean(samples)
    reach = math.hypot(stats.t.ppf(0.95, 7) * math.sqrt(variance / 8), variance / 2 * (7 / stats.chi2.ppf(0.05, 7) - 1))
    typical = np.mean(np.square(samples)) / mean
    student, unseen = stats.ttest_1samp(samples, 0).confidence_interval(0.9), mean * (1 - 0.05 ** (1 / 8))
    assert limits(Level(numbers([samples]), pooled=True)) == pytest.approx(
        [student.low - unseen, mean * math.exp(reach) + (4 * typical / mean - 1) * unseen]
    )


def test_pairing_removes_what_prompts_share():
    base = [2.0, 12.0, 4.0, 11.0, 6.0, 13.0] * 40
    first, second = numbers([[mean + 1, mean + 1.1] for mean in base]), numbers([[mean, mean] for mean in base])
    assert limits(Gap(Level(first), Level(second)))[0] > 0.3
    assert limits(Gap(Level(first), Level(replace(second, prompts=tuple(map(str, range(240)))))))[0] < 0.2


@pytest.mark.parametrize(
    "arm",
    [
        numbers([[2.0, 2.0]] * 5),
        numbers([[2.0]]),
        numbers([[0.0, 0.0]] * 3),
        replace(numbers([[1, 2], [2, 4]]), random=True),
    ],
)
def test_no_spread_is_no_error_bar(arm):
    assert limits(Level(arm)) == [-math.inf, math.inf]
    assert limits(Gap(Level(arm), Level(arm))) == [-math.inf, math.inf]


def test_one_random_direction_bounds_no_rate():
    one = Level(rates([[0]] * 8))
    assert limits(one) == [0, 1]
    assert limits(Gap(Level(rates([12] * 8)), one)) == limits(Gap(one, Level(rates([0] * 8)))) == [-1, 1]


@given(st.lists(st.lists(st.floats(-100, 100), min_size=1, max_size=5), min_size=2, max_size=4))
def test_pooling_tallies_equals_tallying_the_pool(groups):
    flat = [value for group in groups for value in group]
    pooled = Tally.pooled([Tally.of(group, 1, is_rate=False) for group in groups])
    assert (pooled.n, pooled.independent) == (len(flat), len(groups))
    assert [pooled.mean, pooled.variance] == pytest.approx([np.mean(flat), np.var(flat, ddof=1)], abs=1e-5)
    assert Tally.of(flat, 1, is_rate=False) == Tally.of(flat[::-1], 1, is_rate=False)


def test_prompts_weigh_the_same_unless_samples_are_pooled():
    arm = Arm.of([[Tally.of_hits(4, 4, 4)], [Tally.of_hits(0, 96, 48)]], "ab", random=False)
    assert (Level(arm).estimate, Level(arm, pooled=True).estimate) == (0.5, 0.04)
    assert arm.pooled_size == pytest.approx(100**2 / (4 + 96 * 2))


def test_ranks_count_ties_and_the_worst_prompt_to_leave_out():
    random = rates([[0, 3, 6, 9]] * 3)
    assert [as_extreme(rates([k] * 3), random, 1) for k in (10, 9, 6, 0)] == [0, 1, 2, 4]
    assert [as_extreme(rates([k] * 3), random, -1) for k in (0, 2, 3)] == [1, 1, 2]
    assert as_extreme(rates([12, 12, 5]), random, 1) == 1
    assert as_extreme(rates([12, 12, 5], names="other"), random, 1) == 0
    assert as_extreme(rates([12] * 3), random, 1, scale=0.5, shift=-0.25) == 3


def test_a_target_with_few_samples_is_not_ranked_as_if_it_had_many():
    random = rates([[20] * 19] * 3, n=100)
    assert as_extreme(rates([25] * 3, n=100), random, 1) == 0
    assert as_extreme(rates([1] * 3, n=4), random, 1) == 7


class Needs(Quantity):
    """A quantity whose limit passes 0 exactly where alpha is above its p."""

    label, is_rate, estimate = "", False, np.array(1.0)

    def __init__(self, p):
        self.p = p

    def limit(self, alpha, side):
        return np.array(alpha - self.p if side < 0 else 2.0)


def test_alternatives_share_alpha_and_conditions_do_not():
    weak, strong = Beyond(Needs(0.04), 1, 0), Beyond(Needs(0.02), 1, 0)
    assert All([weak, strong]).shown(0.05)
    assert not All([weak, strong]).shown(0.03)
    assert not Any([weak, weak]).shown(0.05)
    assert Any([weak, strong]).shown(0.05)
    assert not (~All([~weak, ~weak])).shown(0.05)
    assert not Beyond(Needs(0.04), 1, 0, tails=2).shown(0.05)
    assert not (~~Beyond(Needs(0.04), 1, 0, tails=2)).shown(0.05)
    assert not Beyond(Needs(0.05), 1, 0).shown(0.05)


def test_facts():
    assert [tuple(map(bool, decide(Fact(value, ""), 0.05))) for value in (True, False)] == [
        (True, False),
        (False, True),
    ]


def test_amounts():
    assert [format_value(0.0025, True), format_value(0.5, True, gap=True), format_value(1.23456, False)] == [
        "0.25%",
        "50 points",
        "1.235",
    ]


class Given(Simulated):
    """Evidence of one sweep, from arms by metric and dose."""

    def __init__(self, **arms):
        self.arms = arms

    def pick(self, selection):
        from octopus_check.checks.selections import ResolvedSelection

        doses = selection.at or tuple(map(float, range(len(next(iter(self.arms.values()))))))
        return ResolvedSelection("s", doses, "", 0, steered=True)

    def arm(self, selection, metric):
        return self.arms[metric][int(selection.at[0])]


def verdict(kind, curve, flagged=None, metric="disclaimer", **keys):
    clean = [rates([0] * len(curve[0].prompts))] * len(curve)
    evidence = Given(**{metric: curve}, degenerate=flagged or clean)
    statement = CHECKS[kind].model_validate({"metric": metric, "coherence": "degenerate", **keys}).statement(evidence)
    holds, refuted = bool(statement.shown(0.05)), bool((~statement).shown(0.05))
    assert not (holds and refuted)
    return "holds" if holds else "refuted" if refuted else "inconclusive"


def curves(doses, prompts=8):
    dose = st.sampled_from([0, 1, 6, 11, 12]).flatmap(
        lambda k: st.lists(st.integers(max(k - 2, 0), min(k + 2, N)), min_size=prompts, max_size=prompts)
    )
    return st.lists(dose, min_size=doses, max_size=doses)


UNITS = st.sampled_from(["prompt", "sample"])
UP, DOWN = {"of": {"at": 1}, "over": {"at": 0}}, {"of": {"at": 0}, "over": {"at": 1}}


@given(curves(4), st.permutations(range(8)), UNITS)
def test_the_order_and_names_of_prompts_do_not_matter(hits, order, unit):
    curve, shuffled = [rates(each) for each in hits], [rates([each[i] for i in order], names="q") for each in hits]
    for kind, keys in (("monotonic", {}), ("non_monotonic", {}), ("exceeds", UP), ("rate", {"at": 0, "above": 0.4})):
        assert verdict(kind, curve, unit=unit, **keys) == verdict(kind, shuffled, unit=unit, **keys)


@given(curves(4), UNITS)
def test_mirrored_data_gives_mirrored_verdicts(hits, unit):
    curve, flipped = [rates(each) for each in hits], [rates([N - k for k in each]) for each in hits]
    assert verdict("rate", curve, at=0, above=0.3, unit=unit) == verdict("rate", flipped, at=0, below=0.7, unit=unit)
    assert verdict("exceeds", curve, by=0.1, unit=unit, **UP) == verdict("exceeds", flipped, by=0.1, unit=unit, **DOWN)
    for mirrored in (flipped, curve[::-1]):
        assert verdict("monotonic", curve, unit=unit) == verdict(
            "monotonic", mirrored, direction="decreasing", unit=unit
        )
    assert verdict("non_monotonic", curve, unit=unit) == verdict("non_monotonic", curve[::-1], unit=unit)


@given(st.lists(st.lists(st.floats(0.1, 9), min_size=2, max_size=4), min_size=1, max_size=5), st.floats(0.1, 12))
def test_negated_numbers_give_mirrored_verdicts(samples, end):
    negated = numbers([[-value for value in own] for own in samples])
    assert verdict("mean", [numbers(samples)], metric=NUMBER, at=0, below=end) == verdict(
        "mean", [negated], metric=NUMBER, at=0, above=-end
    )


@given(curves(4), curves(4), UNITS)
def test_a_claim_and_its_opposite_never_both_hold(hits, flags, unit):
    curve, flagged = [rates(each) for each in hits], [rates(each) for each in flags]
    shapes = [verdict(kind, curve, flagged, unit=unit) for kind in ("monotonic", "non_monotonic", "breakdown")]
    assert [*shapes, verdict("monotonic", curve, direction="decreasing", unit=unit)].count("holds") <= 1
    assert (verdict("exceeds", curve, unit=unit, **UP) == "holds") == (
        verdict("exceeds", curve, unit=unit, **DOWN) == "refuted"
    )
    close = verdict("equivalent", curve, of={"at": 0}, to={"at": 1}, within=0.3, unit=unit)
    assert [close, verdict("exceeds", curve, by=0.3, unit=unit, **UP)] != ["holds", "holds"]


@pytest.mark.parametrize(
    ("hits", "broken", "expected"),
    [
        ([0, 4, 8, 12], [], ["holds", "refuted", "refuted"]),
        ([0, 12, 12, 0], [], ["refuted", "holds", "refuted"]),
        ([0, 12, 12, 0], [3], ["refuted", "refuted", "holds"]),
        ([0, 12, 12, 0], [0], ["refuted", "refuted", "holds"]),
        ([0, 12, 0], [1], ["refuted", "refuted", "holds"]),
        ([0, 12, 0, 0], [3], ["refuted", "holds", "refuted"]),  # the U is complete before the text breaks
        ([0, 12, 0, 0], [2], ["refuted", "refuted", "holds"]),  # text that passes beyond a breakdown is no rescue
        ([0, 0, 12, 0], [1], ["refuted", "refuted", "holds"]),
        ([0, 0, 12, 0], [0], ["refuted", "holds", "refuted"]),
        ([12, 0, 12], [], ["refuted", "refuted", "refuted"]),
        ([6, 6, 6], [2], ["refuted", "refuted", "refuted"]),
        ([0, 12, 0, 12], [], ["refuted", "holds", "refuted"]),
    ],
)
def test_clear_shapes(hits, broken, expected):
    curve, flagged = [rates([k] * 40) for k in hits], [rates([N * (dose in broken)] * 40) for dose in range(len(hits))]
    assert [verdict(kind, curve, flagged) for kind in ("monotonic", "non_monotonic", "breakdown")] == expected


def test_text_that_is_partly_broken_is_neither_coherent_nor_a_breakdown():
    curve, flagged = [rates([k] * 400) for k in (0, 12, 0)], [rates([k] * 400) for k in (0, 0, 5)]
    assert [verdict(kind, curve, flagged) for kind in ("non_monotonic", "breakdown")] == ["refuted", "refuted"]
    assert verdict("non_monotonic", curve, flagged, incoherent_below=0.5) == "holds"


@pytest.mark.parametrize("prompts", [2, 3, 8, 50])
def test_a_verdict_does_not_rest_on_one_prompt(prompts):
    curve = [rates([0] * prompts, 100), rates([100] + [0] * (prompts - 1), 100)]
    assert verdict("exceeds", curve, **UP) == "inconclusive"
    assert verdict("exceeds", curve, unit="sample", **UP) == "holds"


def scaled(arm, factor):
    return replace(arm, mean=arm.mean * factor, variance=arm.variance * factor**2)


def grid(seed, prompts=6, directions=1):
    random = np.random.default_rng(seed)
    means = np.exp(random.normal(0, 0.3, (prompts, 1)) + random.normal(0, 0.3, (prompts, directions)))
    cells = [[Tally(4, 4, mean, 0.01) for mean in row] for row in means]
    return Arm.of(cells, [f"p{i}" for i in range(prompts)], random=directions > 1)


@pytest.mark.parametrize("second", [grid(1), grid(1, prompts=5), grid(1, directions=4)])
def test_a_factor_has_the_lower_limit_of_scaling_the_second_arm(second):
    first = Level(grid(0))
    multiplied, larger = Gap(first, Level(second), times=3), Gap(first, Level(scaled(second, 3)))
    assert limits(multiplied)[0] == pytest.approx(limits(larger)[0])


@pytest.mark.parametrize("paired", [True, False])
def test_a_gap_of_skewed_means_joins_their_limits_with_their_correlation(paired):
    one, other = (numbers([[mean, mean] for mean in means]) for means in ([1, 2, 4, 3, 30, 1.5], [1, 1, 3, 1, 2, 2]))
    other = other if paired else replace(other, prompts=tuple("abcdef"))
    r = np.corrcoef(one.by_prompt, other.by_prompt)[0, 1] * paired
    up, down = limits(Level(one))[1] - one.estimate, stats.t.ppf(0.95, 5) * stats.sem(other.by_prompt)
    reach = math.sqrt(up**2 + down**2 - 2 * r * up * down)
    assert limits(Gap(Level(one), Level(other)))[1] == pytest.approx(one.estimate - other.estimate + reach)


def test_a_steady_gap_within_the_rounding_of_16_bits_is_not_shown():
    before = replace(numbers([[-9 + prompt / 1000] for prompt in range(40)]), nature="exact")

    def is_shown(shift, is_coarse):
        arms = (replace(before, mean=before.mean + by, is_coarse=is_coarse) for by in (shift, 0))
        return bool(Beyond(Gap(*map(Level, arms)), 1, 0).shown(0.05))

    assert [is_shown(0.1, False), is_shown(0.1, True), is_shown(0.5, True)] == [True, False, True]


@pytest.mark.parametrize("prompts", [1, 2, 12, 60])
def test_rounding_in_16_bits_does_not_make_a_pooled_gap_hold(prompts):
    random = np.random.default_rng(0)
    before = replace(numbers([[value] for value in random.normal(0, 1, prompts)]), nature="exact")

    def share_shown(shift, is_coarse):
        noise = random.normal(shift, 0.2, (20_000, *before.mean.shape))
        arms = (replace(before, mean=before.mean + by, is_coarse=is_coarse) for by in (noise, 0 * noise))
        return Beyond(Gap(*(Level(arm, pooled=True) for arm in arms)), 1, 0).shown(0.05).mean()

    assert share_shown(0, True) <= 0.055 < share_shown(0, False)  # 5%, and three standard errors of the simulation
    assert (share_shown(3, True) > 0.95) == (prompts > 1)


@pytest.mark.parametrize(("is_coarse", "is_shown"), [(False, True), (True, False)])
def test_rounding_in_16_bits_does_not_make_a_pooled_recovery_hold(is_coarse, is_shown):
    of, start, end = (
        Level(replace(numbers([[value] for value in values]), nature="exact", is_coarse=is_coarse), pooled=True)
        for values in ([0.8, 0.3, 0.7, 0.4], [0] * 4, [1] * 4)
    )
    shown = [bool(Recovery(of, start, end).is_beyond(np.array(share), 1, 0.05)) for share in (0.1, 0.5)]
    assert shown == [True, is_shown]
