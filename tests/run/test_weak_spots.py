"""A check that holds names where it does not, and chance alone names nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from octopus_check import Session
from octopus_check.report.markdown import markdown
from octopus_check.report.summary import summary
from octopus_check.stats.profiles import concentration_p, sign_p
from tests.support.studies import MANY, PROMPTS, rows

RISES = {"exceeds": {"metric": "disclaimer", "of": {"at": 500}, "over": {"at": 0}}}


def prepared(study, sets, low, high, check=RISES, samples=12):
    """`low` and `high` give a prompt's hits from its text."""
    study.configure(prompts=sets)
    with Session() as session:
        texts = [prompt.text for own in session.study(study.folder).prompts.values() for prompt in own.listed]
    hits = {0: list(map(low, texts)), 500: list(map(high, texts))}
    study.write("rows.json", rows(hits, samples=samples, prompts=texts))
    sweep = {"features": [7], "coefficients": [0, 500], "prompts": list(sets), "recorded": "rows.json"}
    study.claim({"dose": sweep}, check)
    return study


def spots(study, **options):
    result = study.result(**options)
    assert result.verdict == "holds", result.grounds
    return result.weak_spots


def test_a_set_with_no_effect_is_named_in_reports_and_from_the_lock(study):
    prepared(study, {"chat": MANY[8:], "code": PROMPTS}, lambda _: 2, lambda text: 2 if text in PROMPTS else 11)
    [spot] = spots(study, update_lock=True)
    assert spot.text == (
        "On the prompt set code (8 prompts), the difference in disclaimer between 500 and 0 is 0 points, "
        "against 75 points on the other 32."
    )
    assert set(spot.prompts) < set(PROMPTS)
    assert spots(study, evidence="lock") == [spot]
    report = study.run()
    assert report.passed
    assert "the prompt set code" in markdown(report)
    assert any("the prompt set code" in line for line, _ in summary(report))


def test_a_slot_value_with_the_effect_reversed_is_named(study):
    sets = {"asks": {"template": "{who} saw {n}", "slots": {"who": ["I", "He", "We", "You"], "n": list(range(12))}}}
    prepared(study, sets, lambda _: 3, lambda text: 0 if text.startswith("We") else 12)
    [spot] = spots(study)
    assert (spot.kind, spot.value, spot.elsewhere) == ("slot", -0.25, 0.75)
    assert "asks with {who} = 'We'" in spot.text


def test_a_rewording_that_removes_the_effect_is_named(study):
    prepared(
        study,
        {"own": {"set": MANY, "rewordings": "all"}},
        lambda _: 0,
        lambda text: 4 * (not text.isupper()),
        samples=4,
    )
    [spot] = spots(study)
    assert "the rewording uppercase (40 prompts)" in spot.text
    assert "0 points, against 100 points as written" in spot.text


@pytest.mark.parametrize(("samples", "named"), [(40, [[MANY[5]]]), (2, [])])
def test_one_prompt_is_named_only_if_its_own_samples_show_it(study, samples, named):
    prepared(study, {"all": MANY}, lambda _: 0, lambda text: samples * (text != MANY[5]), samples=samples)
    assert [spot.prompts for spot in spots(study)] == named


def test_a_set_over_an_upper_bound_is_named(study):
    check = {"rate": {"metric": "disclaimer", "at": 500, "below": 0.5}}
    prepared(study, {"chat": MANY[6:], "code": MANY[:6]}, lambda _: 0, lambda text: 9 * (text in MANY[:6]), check)
    assert [(spot.kind, spot.value) for spot in spots(study)] == [("set", 0.75)]


def test_a_smaller_effect_is_no_weak_spot_and_a_failing_check_has_none(study):
    sets = {"chat": MANY[8:], "code": PROMPTS}
    assert spots(prepared(study, sets, lambda _: 0, lambda text: 6 if text in PROMPTS else 12)) == []
    result = prepared(study, sets, lambda _: 6, lambda text: 12 if text in PROMPTS else 0).result()
    assert (result.verdict, result.weak_spots) == ("refuted", [])


def test_chance_alone_seldom_names_one(study):
    generator, sets = np.random.default_rng(0), {f"set{k}": MANY[k::5] for k in range(5)}
    named = 0
    for _ in range(20):
        prepared(study, sets, lambda _: generator.binomial(4, 0.1), lambda _: generator.binomial(4, 0.55), samples=4)
        named += bool(study.result().weak_spots)
    assert named <= 2


@pytest.mark.parametrize(
    ("values", "kind", "named"),
    [
        ([-30, *range(11, 50)], "number", [[MANY[0]]]),
        (
            [-5, -4, -3, *[-2] * 5, *np.linspace(9, 11, 32).tolist()],
            "number",
            [MANY[:3]],
        ),  # none masks another
        (range(-4, 36), "number", []),  # the low end of an even spread
        ([0] * 10 + [9] * 30, "number", []),  # a feature that fires or does not
        ([0] + [1] * 39, "rate", []),
    ],
)
def test_a_prompt_that_is_read_is_named_only_if_it_is_an_outlier(study, values, kind, named):
    study.configure(prompts={"all": MANY}, metrics={"level": {"column": "level", "kind": kind}})
    study.write("rows.json", [{"prompt": prompt, "level": value} for prompt, value in zip(MANY, values, strict=True)])
    check = {"mean" if kind == "number" else "rate": {"metric": "level", "above": 0.5, "unit": "sample"}}
    study.claim({"read": {"generate": False, "prompts": "all", "recorded": "rows.json"}}, check)
    assert [spot.prompts for spot in spots(study)] == named


def test_separates_names_the_set_that_it_cannot_tell_apart(study):
    sets = {"sea": MANY[:24], "lakes": MANY[24:30], "other": MANY[30:]}
    study.configure(prompts=sets, metrics={"level": {"column": "level"}})
    levels = [*range(100, 124), *range(-6, 0), *range(10)]
    table = [{"prompt": prompt, "coefficient": 0, "level": level} for prompt, level in zip(MANY, levels, strict=True)]
    study.write("rows.json", table)
    check = {"metric": "level", "of": {"prompts": ["sea", "lakes"]}, "from": {"prompts": "other"}, "unit": "sample"}
    study.claim({"read": {"generate": False, "prompts": list(sets), "recorded": "rows.json"}}, {"separates": check})
    spot = spots(study)[0]
    assert (spot.value, spot.elsewhere) == (0, 1)
    assert "the prompt set lakes" in spot.text


@given(*[st.integers(0, 40)] * 4)
def test_the_tests_agree_with_scipy(a, b, c, d):
    fisher = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert concentration_p(a, a + b, a + c, a + b + c + d) == pytest.approx(fisher)
    assert sign_p(a, b) == pytest.approx(stats.binom.sf(a - 1, a + b, 0.5))
