"""A dose that is chosen on some prompts and judged on others."""

import pytest

from tests.support.designs import (
    CHOSEN,
    DEV,
    DOSES,
    TEST,
    charts,
    claim_chosen_rate,
    dosed_method,
    judged,
    planned,
    same_from_the_lock,
    text,
)


def chosen(result):
    return [cell.chosen for cell in result.cells if cell.chosen]


def test_the_choice_is_made_on_its_own_prompts_and_reported(study):
    claim_chosen_rate(study, dev=[1, 3, 2], test=[0, 4, 0])
    result = same_from_the_lock(study)
    assert (result.verdict, chosen(result)) == ("holds", [(2,)])
    assert "coefficient 2 was chosen for the highest disclaimer on dev, and judged on test" in text(result.notes)
    assert result.cells[-1].n == 4 * len(TEST)
    assert "rate of" in planned(study).detects
    assert [series.label for series in charts(study)[0].series] == ["a, dev", "a, test"]


def test_the_choice_never_sees_the_judged_prompts(study):
    claim_chosen_rate(study, dev=[1, 3, 2], test=[4, 0, 4])
    result = judged(study)
    assert (result.verdict, chosen(result)) == ("refuted", [(2,)])
    assert "chosen coefficient" in result.examples[0].label


def test_a_tie_goes_to_the_weakest_and_a_ceiling_chooses_the_lowest(study):
    claim_chosen_rate(study, dev=[2, 0, 0], test=[4, 0, 4], end={"below": "30%"})
    result = judged(study)
    assert (result.verdict, chosen(result)) == ("holds", [(2,)])


def test_a_broken_dose_is_never_chosen_and_does_not_block_the_check(study):
    claim_chosen_rate(study, dev=[1, 3, 4], test=[0, 4, 4], broken=[3], broken_on_test=[3])
    result = judged(study)
    assert (result.verdict, chosen(result)) == ("holds", [(2,)])
    assert "Broken text ruled out 3." in text(result.notes)


@pytest.mark.parametrize("where", [{"broken": DOSES}, {"broken_on_test": [2]}])
def test_it_is_inconclusive_if_all_candidates_are_broken_or_the_chosen_one_is(where, study):
    claim_chosen_rate(study, dev=[1, 3, 2], test=[4, 4, 4], **where)
    result = same_from_the_lock(study)
    assert result.verdict == "inconclusive"
    assert "is broken" in result.grounds[0]


def methods(study, ours, theirs):
    sweeps = (
        dosed_method(study, "a", [1, 4, 2], [0, 4, 0])[0] | dosed_method(study, "b", [0, 1, 2], [0, 0, 1], feature=8)[0]
    )
    study.claim(
        sweeps, {"exceeds": {"metric": "disclaimer", "of": {"sweep": "a", **ours}, "over": {"sweep": "b", **theirs}}}
    )


def test_each_method_of_a_comparison_is_at_its_own_best_dose(study):
    methods(study, CHOSEN, CHOSEN)
    result = same_from_the_lock(study)
    assert (result.verdict, chosen(result)) == ("holds", [(2,), (3,)])
    assert "is 75 points" in result.grounds[0]


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ({"choose": "dev"}, CHOSEN, "name the other prompt sets"),
        ({"prompts": ["dev", "test"], "choose": "dev"}, CHOSEN, "chosen on other prompts"),
        (CHOSEN | {"at": 1}, CHOSEN, "only one coefficient"),
        (CHOSEN | {"choose": "deb"}, CHOSEN, "'deb'"),
        (CHOSEN, CHOSEN | {"choose": {"prompts": "dev", "best": "lowest"}}, "one is at its worst"),
    ],
)
def test_a_choice_that_could_mislead_is_refused(ours, theirs, message, study):
    methods(study, ours, theirs)
    assert message in study.error()


def test_another_spelling_of_a_judged_prompt_cannot_be_chosen_on(study):
    sweeps, rows = dosed_method(study, "a", [1, 3, 2], [0, 4, 0])
    study.configure(prompts={"dev": [TEST[0].upper(), *DEV[1:]], "test": TEST})
    study.write("a.json", [row | {"prompt": TEST[0].upper()} if row["prompt"] == DEV[0] else row for row in rows])
    study.claim(sweeps, {"rate": {"metric": "disclaimer", "above": "50%", **CHOSEN}})
    assert "chosen on other prompts" in study.error()


def test_each_feature_of_a_population_gets_its_own_dose(study):
    rows = []
    for index, (hits, broken) in enumerate([([4, 0, 0], ()), ([0, 4, 4], [2]), ([4, 4, 4], DOSES)]):
        sweeps, own = dosed_method(study, "a", hits, hits, broken=broken, direction_idx=index)
        rows += own
    study.write("a.json", rows)
    sweeps["a"]["each_feature"] = sweeps["a"].pop("features") and [30, 20, 10]
    study.claim(sweeps, {"rate": {"metric": "disclaimer", "above": "50%", "share_of_features": "50%", **CHOSEN}})
    result = same_from_the_lock(study)
    assert (result.verdict, chosen(result)[0][:2]) == ("holds", (1, 3))
    assert (result.features["holds"], result.features["broken"]) == ([20, 30], [10])
    assert charts(study)


def test_in_rounds_only_the_chosen_dose_is_generated_on_the_judged_prompts(live):
    live.configure(prompts={"dev": DEV[:2], "test": TEST}, metrics={"any": {"regex": r"\w"}})
    sweep = {"features": [3], "coefficients": DOSES, "prompts": ["dev", "test"], "samples": {"max": 4}}
    check = {"metric": "any", "above": "20%", "allow_incoherent": "A random model.", **CHOSEN}
    live.claim({"a": sweep}, {"rate": check})
    assert planned(live).cost.samples == 4 * 3 * (2 + len(TEST))
    report = live.run()
    assert report.checks[0].verdict == "holds", report.checks[0].grounds
    assert report.generated_samples == 3 * 2 + len(TEST)
    assert "3 looks" in text(same_from_the_lock(live).notes)
