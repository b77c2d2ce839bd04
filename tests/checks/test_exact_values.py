"""Values that were read or tabulated, and comparisons of two columns."""

import numpy as np
import pytest

from tests.support.designs import configured, judged, planned, same_from_the_lock, text
from tests.support.studies import MANY

RANDOM = np.random.default_rng(0)
LOGPROBS = -RANDOM.gamma(4, 1.5, len(MANY))
FALLS = RANDOM.normal(0.6, 0.3, len(MANY))
DROPS = {"metric": "answer_logprob", "of": {"at": 0}, "over": {"at": 1}}


def read(study, before, after, check, metric="answer_logprob"):
    prompts = MANY[: len(before)]
    study.configure(prompts={"cloze": [{"user": each, "answer": " a", "foils": [" b"]} for each in prompts]})
    rows = [
        {"prompt": prompt, "coefficient": at, metric: float(value)}
        for at, values in enumerate((before, after))
        for prompt, value in zip(prompts, values, strict=True)
    ]
    study.write("rows.json", rows)
    keys = {"generate": False, "features": [7], "mode": "ablate", "coefficients": [0, 1], "recorded": "rows.json"}
    study.claim({"s": keys | {"prompts": "cloze"}}, check)


def test_a_small_fall_of_large_log_probabilities_is_found_on_forty_prompts(study):
    read(study, LOGPROBS, LOGPROBS - FALLS, {"exceeds": DROPS})
    assert same_from_the_lock(study).verdict == "holds"
    assert "the largest difference" in planned(study).detects


def test_the_same_fall_on_five_prompts_is_not(study):
    read(study, LOGPROBS[:5], LOGPROBS[:5] - 0.6, {"exceeds": DROPS})
    result = judged(study)
    assert result.verdict == "inconclusive"
    assert "prompts (now 5) would show it" in result.advice
    assert "samples" not in result.advice


def test_tiny_differences_do_not_rule_out_a_rare_large_one(study):
    check = {"equivalent": {"metric": "answer_logprob", "of": {"at": 0}, "to": {"at": 1}, "within": 0.05}}
    read(study, LOGPROBS, LOGPROBS - FALLS / 1000, check)
    assert judged(study).verdict == "inconclusive"


def test_a_few_small_values_do_not_rule_out_a_rare_large_one(study):
    check = {"mean": {"metric": "kl", "at": 1, "below": 0.002}}
    read(study, [0] * 40, [0.001] * 2 + [0] * 38, check, "kl")
    assert judged(study).verdict == "inconclusive"
    read(study, [0] * 40, np.linspace(0.0005, 0.001, 40), check, "kl")
    assert judged(study).verdict == "holds"


def test_a_margin_that_was_always_positive_can_still_be_negative(study):
    check = {"mean": {"metric": "answer_margin", "at": 0, "above": 0}}
    read(study, [2.0, 2.1, 2.2], [0, 0, 0], check, "answer_margin")
    assert judged(study).verdict == "inconclusive"


def test_the_interval_of_a_log_probability_stays_near_the_values(study):
    values = np.array([-1e-4, -0.01, -0.3, -1, -2, -3, -4, -6])
    read(study, values, values - 1, {"exceeds": DROPS})
    assert -100 < judged(study).cells[0].low < -2


@pytest.mark.parametrize(("fall", "verdict"), [(0.6, "holds"), (-0.6, "refuted"), (0.001, "inconclusive")])
@pytest.mark.parametrize("prompts", [1, 3])
def test_on_these_very_prompts_only_rounding_is_in_doubt(prompts, fall, verdict, study):
    read(study, LOGPROBS[:prompts], LOGPROBS[:prompts] - fall, {"exceeds": DROPS | {"unit": "sample"}})
    result = judged(study)
    assert result.verdict == verdict
    assert ("these prompts only" if prompts > 1 else "one prompt only") in text(result.caveats)
    assert verdict != "inconclusive" or "rounding" in result.advice


def test_a_rate_that_was_read_must_pass_its_threshold(study):
    for above, verdict in (("70%", "inconclusive"), ("69%", "holds")):
        check = {"rate": {"metric": "correct", "at": 0, "above": above, "unit": "sample"}}
        read(study, [1] * 7 + [0] * 3, [0] * 10, check, "correct")
        assert judged(study).verdict == verdict


@pytest.mark.parametrize(("figure", "verdict"), [("-2.3", "holds"), ("-2.5", "refuted")])
def test_a_figure_is_reproduced_but_for_rounding(figure, verdict, study):
    check = {"reproduces": {"metric": "answer_logprob", "values": {0: figure}, "new_samples": True}}
    read(study, [-2.0, -2.68], [-1, -1], check)
    assert judged(study).verdict == verdict


def table(study, first, second, kind="exceeds", definition=None, **keys):
    rows = [
        {"Data Set": f"set {at}", "a": one, "b": other}
        for at, (one, other) in enumerate(zip(first, second, strict=True))
    ]
    configured(study).write("table.json", rows)
    metrics = {name: {"column": name, **(definition or {})} for name in "ab"}
    sides = {"of": {"metric": "a"}, "over" if kind == "exceeds" else "to": {"metric": "b"}}
    sweep = {"recorded": "table.json", "id": "Data Set", "missing": "drop"}
    study.claim({"table": sweep}, {kind: sides | keys}, metrics=metrics)


def test_two_columns_are_compared_on_the_same_units(study):
    """Unpaired, a gap of 8 points between rates near a half would be lost in 200 units."""
    table(study, [1] * 116 + [0] * 84, [1] * 100 + [0] * 100, definition={"kind": "rate"})
    result = same_from_the_lock(study)
    assert (result.verdict, result.unit) == ("holds", "data set")
    assert "the difference between a and b in table is 8 points" in result.grounds[0]
    assert [(cell.metric, cell.k) for cell in result.cells] == [("a", 116), ("b", 100)]
    assert "gap of" in planned(study).detects


def test_advice_calls_the_unit_by_its_name(study):
    table(study, [1] * 6 + [0] * 4, [1] * 4 + [0] * 6, definition={"kind": "rate"})
    advice = judged(study).advice
    assert "data sets (now 10)" in advice
    assert "prompt" not in advice


def test_arms_that_lost_different_units_say_so_and_pair_the_rest(study):
    """The units that only one arm has would make a gap of their own."""
    table(
        study, [1] * 40 + [None] * 30 + [1, 0] * 20, [None] * 40 + [0] * 30 + [1, 0] * 20, definition={"kind": "rate"}
    )
    result = same_from_the_lock(study)
    assert result.verdict == "inconclusive"
    assert "is 0 points" in result.grounds[0]
    assert "dropped: 30, and with them 30 of 110 data sets" in text(result.caveats)
    assert "lost different data sets, so they are compared on the 40" in text(result.caveats)
    table(study, [1, None], [None, 1], definition={"kind": "rate"})
    assert "nothing can be paired" in study.error()


def test_a_known_range_replaces_the_assumption_on_unseen_values(study):
    aucs = np.linspace(0.7, 0.99, 113)
    first, second = aucs.tolist(), (aucs + RANDOM.normal(0, 0.004, 113)).clip(0, 1).tolist()
    verdicts = []
    for definition, within in (({}, 0.01), ({"range": [0, 1]}, 0.01), ({"range": [0, 1]}, 0.03)):
        table(study, first, second, "equivalent", definition, within=within)
        verdicts.append(judged(study).verdict)
    assert verdicts == ["holds", "inconclusive", "holds"]


def test_two_metrics_of_the_same_samples_are_not_taken_as_independent(study):
    """Each is the other's opposite, so their gap varies as much as it can."""
    table(study, [1] * 57 + [0] * 43, [0] * 57 + [1] * 43, "equivalent", {"kind": "rate"}, within=0.28, unit="sample")
    assert judged(study).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"exceeds": {"of": {"metric": "a"}, "over": "table"}}, "required, unless each selection"),
        ({"exceeds": {"metric": "a", "of": {"metric": "a"}, "over": {"metric": "b"}}}, "leave this out"),
        ({"exceeds": {"of": {"metric": "a"}, "over": {"metric": "again"}}}, "share cells"),
        ({"exceeds": {"of": {"metric": "a"}, "over": {"metric": "yes"}}}, "the other is yes or no"),
        ({"exceeds": {"of": {"metric": "a"}, "over": {"metric": "c"}}}, "'c'"),
        ({"cluster": {"lemmas": "sea", "target": {"metric": "a"}, "control": "table"}}, "cannot have its own `metric`"),
    ],
)
def test_a_selections_own_metric_is_never_ignored(check, message, study):
    table(study, [1, 2], [2, 3])
    metrics = {
        "a": {"column": "a"},
        "again": {"column": "a"},
        "b": {"column": "b"},
        "yes": {"column": "b", "kind": "rate"},
    }
    study.claim({"table": {"recorded": "table.json", "id": "Data Set"}}, check, metrics=metrics)
    assert message in study.error()
