"""A few prompts say nothing of a kind of prompt that they lack. The verdict says so, and what would help."""

import re
import shutil

import pytest

from octopus_check import Session
from tests.support.studies import MANY, PROMPTS, rows, run_pytest

UP = {"metric": "disclaimer", "of": {"at": 500}, "over": {"at": 0}}
SAME = {"metric": "disclaimer", "of": {"at": 500}, "to": {"at": 0}}
THESE = "on these very prompts"


def claim(study, hits, *checks, prompts=PROMPTS, samples=12, **columns):
    study.configure(prompts={"all": prompts})
    study.write("rows.json", rows(hits, samples, prompts=prompts, **columns))
    sweep = {"features": [7], "coefficients": list(hits), "prompts": "all", "recorded": "rows.json"}
    study.claim({"s": sweep}, *checks)


def numbered(count):
    return [f"tell me about the number {number}" for number in range(count)]


def planned(study):
    with Session() as session:
        return session.plan(session.claims(study.folder)[0][0].checks)[0]


@pytest.mark.parametrize(("case", "checks"), [("rare_prompts", 2), ("equivalent_skewed", 3)])
def test_the_studies_that_passed_falsely_are_inconclusive(case, checks, real_data, tmp_path):
    shutil.copytree(real_data / "cases" / case, tmp_path / case, copy_function=shutil.copyfile)
    done = run_pytest(case, "-p", "no:cacheprovider", cwd=tmp_path)
    assert done.returncode == 1
    assert f"\nChecks: {checks} inconclusive. " in done.stdout, done.text


@pytest.mark.parametrize(("count", "expected"), [(12, "inconclusive"), (30, "inconclusive"), (64, "holds")])
def test_prompts_with_no_hit_cannot_rule_out_rare_ones(count, expected, study):
    low = {"rate": {"metric": "disclaimer", "at": 500, "below": 0.05}}
    claim(study, {0: 0, 500: 0}, low, {"equivalent": SAME | {"within": 0.05}}, prompts=numbered(count))
    assert study.verdicts() == [expected] * 2


def test_a_gap_that_rests_on_rare_prompts_decides_nothing_that_their_rate_does_not(study):
    checks = [{"equivalent": SAME | {"within": 0.1}}, {"exceeds": UP | {"by": 0.1}}]
    claim(study, {0: 0, 500: [4] + [0] * 29}, *checks, prompts=numbered(30), samples=4)
    assert study.verdicts() == ["inconclusive"] * 2


def test_outranking_random_directions_on_a_few_prompts_shows_nothing_of_others(study):
    for prompts, expected in ((PROMPTS[:3], "inconclusive"), (MANY[:16], "holds")):
        study.configure(prompts={"all": prompts})
        study.write("a.json", rows({500: 3}, 4, prompts=prompts))
        study.write("b.json", [row for k in range(19) for row in rows({500: 0}, 4, prompts=prompts, direction_idx=k)])
        shared = {"coefficients": [500], "prompts": "all"}
        sweeps = {
            "a": {"features": [7], "recorded": "a.json", **shared},
            "b": {"random": 19, "recorded": "b.json", **shared},
        }
        study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "a", "over": "b"}})
        result = study.result()
        assert (result.verdict, "rank p = 0.050, within" in result.grounds[1]) == (expected, True)


def test_long_answers_on_a_few_prompts_cannot_rule_out_a_short_one(study):
    claim(study, {0: 0}, {"mean": {"metric": "nll", "above": 180}})
    study.write("rows.json", [row | {"nll": 200 + row["sample_idx"] % 3} for row in rows({0: 0})])
    assert study.result().verdict == "inconclusive"
    assert f"does hold {THESE}" in study.result().advice


@pytest.mark.parametrize(
    ("hits", "pooled", "said"),
    [
        ({0: 1, 500: 11}, "holds", "does hold"),
        ({0: 11, 500: 1}, "refuted", "is refuted"),
        ({0: 5, 500: 6}, "inconclusive", None),
    ],
)
def test_advice_gives_the_verdict_on_these_very_prompts(hits, pooled, said, study):
    claim(study, hits, {"exceeds": UP}, {"exceeds": UP | {"unit": "sample"}}, prompts=PROMPTS[:3])
    by_prompt, by_sample = study.run().checks
    assert (by_prompt.verdict, by_sample.verdict) == ("inconclusive", pooled)
    assert f"It {said} {THESE} (`unit: sample`)" in by_prompt.advice if said else THESE not in by_prompt.advice


def test_nothing_is_said_to_hold_of_a_broken_arm(study):
    claim(study, {0: 1, 500: 11}, {"exceeds": UP}, prompts=PROMPTS[:3], broken=[500])
    assert study.result().verdict == "inconclusive"
    assert THESE not in study.result().advice


def test_the_prompts_that_advice_and_plan_ask_for_are_enough(study):
    low = {"rate": {"metric": "disclaimer", "below": 0.01}}
    claim(study, {0: 0}, low, prompts=PROMPTS[:4], samples=2)
    [size], advice = planned(study), study.result().advice
    assert not size.possible
    assert "More samples alone would not." in advice
    for text in (size.detects, advice):
        assert "`neutral` has 320 prompts" in text
        count = int(re.search(r"about (\d+) prompts", text)[1])
        claim(study, {0: 0}, low, prompts=numbered(count), samples=1)
        assert (study.verdicts(), count < 2 * 299) == (["holds"], True)


def test_more_samples_are_advised_where_noise_makes_most_of_the_spread(study):
    claim(study, {0: [0, 1, 1, 2] * 10}, {"rate": {"metric": "disclaimer", "above": 0.42}}, prompts=MANY, samples=2)
    assert re.search(r"about \d+ samples a cell \(now 2\) would show it", study.result().advice)


def test_plan_gives_the_least_margin_for_a_number(study):
    claim(study, {0: 0}, {"mean": {"metric": "nll", "above": 1}}, nll=2)
    assert "or under 31% of the values' size" in planned(study)[0].detects


@pytest.mark.parametrize(
    ("key", "change"), [("max_new_tokens", {"max_new_tokens": 8}), ("sampling", {"temperature": 0.2})]
)
def test_a_cluster_is_not_compared_across_other_settings(key, change, study):
    study.configure(sampling={"temperature": 0.9, "max_new_tokens": 200})
    study.write("rows.json", rows({0: 0}, 2))
    sweeps = {
        "a": {"prompts": "first", "recorded": "rows.json"},
        "b": {"prompts": "second", "recorded": "rows.json", "sampling": change},
    }
    cluster = {"lemmas": ["answer"], "target": "a", "control": "b"}
    study.claim(sweeps, {"cluster": cluster})
    assert f"the comparison is unfair, as its arms differ in {key}" in study.error()
    study.claim(sweeps, {"cluster": cluster | {"differs": {key: "On purpose."}}})
    result = study.result()
    assert result.verdict == "refuted"
    assert [note.partition(" (")[0] for note in result.notes if "differ" in note] == [f"The arms differ in {key}"]
