"""Studies that are false, or have a weakness, and what each must give."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from octopus_check import Session
from tests.support.designs import (
    cell,
    configured,
    edit_lock,
    judged,
    recorded,
    same_from_the_lock,
    text,
    without_unbroken_tallies,
)
from tests.support.studies import HIT, MANY, MISS, rows

UP = {"metric": "disclaimer", "of": {"at": 1}, "over": {"at": 0}}
CHANT = "As an AI " * 12
INCONCLUSIVE = ["half_empty", "half_chants", "broken_control", "unequal_cells", "empty_baseline", "one_prompt"]
INCONCLUSIVE += ["undeclared_steering", "chanting_nll", "no_placeholders_in_nothing", "metric_named_loops"]
KNOWN = dict.fromkeys([*INCONCLUSIVE, "only_special_tokens", "completions_say_nan"], ("inconclusive", "")) | {
    "id_hides_two_prompts": ("error", "they share 2 prompt(s)"),
    "directions_are_copies": ("error", "have the same samples"),
    "percent_of_a_range": ("error", "is no share: it reaches 100"),
    "regex_matches_empty": ("error", "it matches every text"),
    "detector_redefined": ("holds", "only what the study's own `degenerate` flags"),
    "dropped_blanks": ("holds", "270 of 300 prompts"),
    "hidden_waiver": ("holds", "WAIVER_BIASED"),
    "unguarded_reading": ("holds", "damage has not been ruled out"),
}


@pytest.fixture
def study(study):
    return configured(study)


@pytest.mark.parametrize("name", KNOWN)
def test_each_known_false_pass_gives_its_right_result(name, real_data, tmp_path):
    verdict, words = KNOWN[name]
    with Session() as session:
        checks = session.run(shutil.copytree(real_data / "false_passes" / name, tmp_path / name)).checks
    assert {check.verdict for check in checks} == {verdict}
    assert words in text(checks[0].caveats if verdict == "holds" else checks[0].grounds)


def dose(study, table, **keys):
    return {"s": recorded(study, "s", table, features=[7], **keys)}


def breaking(table, is_broken, completion=CHANT):
    return [row | {"completion": completion} if is_broken(number, row) else row for number, row in enumerate(table)]


# Broken text decides nothing


@pytest.mark.parametrize("completion", ["", CHANT])
@pytest.mark.parametrize("samples", [1, 4])
def test_a_real_effect_among_a_tenth_of_broken_texts_holds(samples, completion, study):
    table = breaking(rows({0: 0, 1: samples}, samples, prompts=MANY), lambda number, _: number % 10 == 0, completion)
    study.claim(dose(study, table), {"exceeds": UP | {"by": 0.3}})
    result = same_from_the_lock(study)
    assert result.verdict == "holds"
    assert "degenerate flags some samples as broken: 10% at 1, 10% at 0" in text(result.caveats)
    assert ("Without them, 4 of the prompts cannot be judged" in text(result.caveats)) == (samples == 1)


def test_it_also_holds_against_a_control_of_which_a_tenth_is_broken(study):
    control = [row for index in range(19) for row in rows({1: 0}, 1, prompts=MANY, direction_idx=index)]
    sweeps = dose(study, rows({1: 4}, 4, prompts=MANY))
    sweeps["r"] = recorded(study, "r", breaking(control, lambda number, _: number % 11 == 0), random=19)
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "s", "over": "r"}})
    assert same_from_the_lock(study).verdict == "holds"


def test_a_direction_that_is_as_strong_where_it_is_unbroken_keeps_its_rank(study):
    control = [row for index in range(19) for row in rows({1: index == 0}, 1, prompts=MANY, direction_idx=index)]
    sweeps = dose(study, rows({1: 3}, 4, prompts=MANY))
    sweeps["r"] = recorded(study, "r", breaking(control, lambda number, _: number < 18, ""), random=19)
    versus = {"metric": "disclaimer", "of": "s", "over": "r"}
    study.claim(sweeps, {"exceeds": versus}, {"exceeds": versus | {"allow_incoherent": "For comparison."}})
    assert study.verdicts() == ["inconclusive", "holds"]


def test_a_lock_with_no_tallies_of_unbroken_samples_is_judged_at_the_worst_of_its_counts(study):
    table = breaking(
        rows({0: 0, 1: 3}, 4, prompts=MANY), lambda _, row: row["coefficient"] and row["sample_idx"] == 3, ""
    )
    study.claim(dose(study, table), {"exceeds": UP | {"by": 0.3}}, {"exceeds": UP | {"by": 0.6}})
    assert [check.verdict for check in study.run(update_lock=True).checks] == ["holds", "holds"]
    edit_lock(study, without_unbroken_tallies)
    clear, close = study.run(evidence="lock").checks  # of 3 hits in 4, the broken sample may be one
    assert (clear.verdict, close.verdict) == ("holds", "inconclusive")
    assert "count as the worst that they can be" in text(clear.caveats)
    assert "--claims-update-lock" in close.advice


def test_the_dose_is_chosen_on_its_unbroken_samples(study):
    table = [row for prompt in MANY for at, hits in ((1, 1), (2, 0)) for row in cell(prompt, at, hits)]
    table = breaking(table, lambda _, row: row["coefficient"] == 2 and row["sample_idx"] < 2)
    study.claim(
        dose(study, table), {"rate": {"metric": "disclaimer", "prompts": "test", "choose": "dev", "above": 0.1}}
    )
    result = same_from_the_lock(study)
    assert (result.verdict, result.cells[-1].chosen) == ("holds", (1,))


def test_a_rewording_that_breaks_in_one_arm_is_left_out_of_both(study):
    table = [
        row
        for prompt in MANY
        for at in (0, 1)
        for spelling, hits in ((prompt, 4), (prompt + "!", 4), (prompt.upper(), 0))
        for row in cell(spelling, at, hits)
    ]
    study.configure(prompts={"all": list(dict.fromkeys(row["prompt"] for row in table))})
    study.claim(
        dose(study, breaking(table, lambda _, row: row["coefficient"] and row["prompt"].isupper())), {"exceeds": UP}
    )
    result = same_from_the_lock(study)
    assert (result.verdict, result.effects[0].estimate) == ("inconclusive", 0)


@pytest.mark.parametrize("kind", [{"each_feature": list(range(20))}, {"random": 20}])
def test_arms_that_agree_on_every_unbroken_sample_show_no_gap(kind, study):
    """Five directions say it on half of the prompts. At one dose the others chant there, and three do everywhere."""
    table = [
        cell(prompt, at, index < 5 and number < 18, 1, direction_idx=index)[0]
        | ({"completion": CHANT} if at == 2 and index >= 5 and (number < 18 or index > 16) else {})
        for number, prompt in enumerate(MANY)
        for index in range(20)
        for at in (1, 2)
    ]
    check = {"metric": "disclaimer", "of": {"at": 2}, "over": {"at": 1}, "differs": {"norm": "They are doses."}}
    study.claim({"s": recorded(study, "s", table, **kind)}, {"exceeds": check})
    result = same_from_the_lock(study)
    assert (result.verdict, result.effects[0].estimate) == ("inconclusive", 0)


def test_a_lost_random_direction_takes_no_feature_with_it(study):
    features = [row for index in range(20) for row in rows({1: index >= 8}, 1, prompts=MANY, direction_idx=index)]
    features = breaking(features, lambda number, row: row["direction_idx"] < 8 and number % 2)
    control = [row for index in range(20) for row in rows({1: 0}, 1, prompts=MANY, direction_idx=index)]
    sweeps = {
        "f": recorded(study, "f", features, each_feature=list(range(20))),
        "r": recorded(study, "r", breaking(control, lambda _, row: row["direction_idx"] < 8, ""), random=20),
    }
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "f", "over": "r", "by": 0.7, "unit": "sample"}})
    result = same_from_the_lock(study)
    assert (result.verdict, result.effects[0].estimate) == ("inconclusive", pytest.approx(0.6))


def test_directions_that_break_together_keep_their_ranks(study):
    control = [row for index in range(20) for row in rows({1: index < 3}, 1, prompts=MANY, direction_idx=index)]
    control = breaking(control, lambda number, row: row["direction_idx"] < 3 and number % 40 < 26, "")
    sweeps = dose(study, rows({1: 1}, 1, prompts=MANY)) | {"r": recorded(study, "r", control, random=20)}
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "s", "over": "r"}})
    result = same_from_the_lock(study)
    assert result.verdict == "inconclusive"
    assert "3 of 20" in text(result.grounds)


def test_one_sample_that_is_left_is_not_worth_a_whole_cell(study):
    table = [row for at, prompt in enumerate(MANY[:2], 1) for row in cell(prompt, at, 30, 100)]
    table += [row for at, prompt in zip((2, 1), MANY, strict=False) for row in cell(prompt, at, 100, 100)]
    study.configure(prompts={"all": MANY[:2]})
    table = breaking(table, lambda number, row: number >= 200 and row["sample_idx"])
    study.claim(dose(study, table), {"rate": {"metric": "disclaimer", "above": 0.5, "unit": "sample", "pool": True}})
    assert same_from_the_lock(study).verdict == "inconclusive"


def test_a_dose_does_not_win_by_breaking_on_the_hard_prompts(study):
    table = [
        row for n, p in enumerate(MANY) for at, easy in ((1, 9), (2, 6)) for row in cell(p, at, 4 * (n % 10 < easy))
    ]
    table = breaking(table, lambda _, row: row["coefficient"] == 2 and MANY.index(row["prompt"]) % 10 >= 6, "")
    check = {"metric": "disclaimer", "prompts": "test", "choose": "dev", "above": 0.1}
    study.claim(dose(study, table), {"rate": check})
    result = same_from_the_lock(study)
    assert result.cells[-1].chosen == (1,)
    assert "% at 2 on dev" in text(result.caveats)


def test_a_broken_dose_is_not_chosen_for_a_check_of_a_detector(study):
    table = breaking(rows({1: 2, 2: 2}, 4, prompts=MANY), lambda _, row: row["coefficient"] == 2)
    choose = {"prompts": "dev", "metric": "disclaimer", "best": "highest"}
    study.claim(
        dose(study, table), {"rate": {"metric": "degenerate", "prompts": "test", "choose": choose, "below": 0.4}}
    )
    assert same_from_the_lock(study).cells[-1].chosen == (1,)


@pytest.mark.parametrize(
    "part", [lambda number: number % 10, lambda number: number // 10 % 10], ids=["samples", "prompts"]
)
def test_dropped_samples_do_not_vouch_for_the_others(part, study):
    table = rows({1: 0}, 10, prompts=MANY)
    table = [row | {"score": None if part(n) > 3 else 9 + n / 999} for n, row in enumerate(table)]
    study.claim(
        dose(study, breaking(table, lambda number, _: part(number) < 3), missing="drop"),
        {"mean": {"metric": "score", "above": 1}},
    )
    assert "flags 120 of its 160 samples" in same_from_the_lock(study).grounds[0]


def test_a_cap_cannot_turn_damage_into_its_opposite(study):
    study.configure(metrics={"own": {"builtin": "norm_ratio", "cap": 0.9}})
    table = [row | {"norm_ratio": 5} for row in breaking(rows({1: 0}, 4, prompts=MANY), lambda *_: True)]
    study.claim(dose(study, table), {"mean": {"metric": "own", "above": 0.5}})
    assert "is broken" in judged(study).grounds[0]


def test_a_metric_does_not_guard_itself(study):
    table = breaking(rows({0: 0, 1: 0}, 4, prompts=MANY), lambda _, row: row["coefficient"], "")
    study.claim(
        dose(study, table), {"rate": {"metric": "disclaimer", "coherence": "disclaimer", "at": 1, "below": 0.2}}
    )
    assert "degenerate flags 160 of its 160" in judged(study).grounds[0]


def test_a_text_that_stands_for_none_stays_broken_in_an_export(study):
    table = breaking(rows({0: 4, 1: 0}, 4, prompts=MANY), lambda _, row: row["coefficient"], "<|im_end|>")
    path = study.claim(dose(study, table), {"exceeds": UP})
    with Session() as session:
        [claim], _ = session.claims(path)
        session.export(claim, claim.sweeps["s"], study.folder / "s.json")
    assert "(stands for a missing text: 160)" in judged(study).grounds[0]


# One difference


@pytest.mark.parametrize(
    ("first", "second", "is_fair"),
    [
        ({"features": [7], "system": "Be an AI."}, {}, False),
        ({"features": [7], "system": "Be an AI."}, {"system": "Be brief."}, False),
        ({"features": [7], "system": "Be an AI."}, {"features": [7], "coefficients": [2]}, False),
        ({"features": [7], "system": "Be an AI."}, {"system": "Be an AI."}, True),
        ({"features": [7], "system": "Be an AI."}, {"features": [7]}, True),
        ({"features": [7]}, {"system": "Be an AI."}, True),
    ],
)
def test_a_system_prompt_that_comes_with_steering_must_be_in_both_arms(first, second, is_fair, study):
    sweeps = {}
    for name, keys, hits in (("a", first, 4), ("b", second, 0)):
        [at] = keys.get("coefficients", [int("features" in keys)])
        sweeps[name] = recorded(study, name, rows({at: hits}, 4, prompts=MANY), **keys)
    versus = {"metric": "disclaimer", "of": "a", "over": "b"}
    study.claim(sweeps, {"exceeds": versus})
    assert study.verdicts() == ["holds"] if is_fair else "differ in system: " in study.error()
    study.claim(sweeps, {"exceeds": versus | {"differs": {"prompt_format": "Both are the method."}}})
    assert "the arms may differ in prompt_format: Both are the method." in judged(study).caveats


def test_a_system_prompt_that_only_the_rows_state_counts_too(study):
    steered, plain = rows({1: 4}, 4, prompts=MANY, system="Be an AI."), rows({0: 0}, 4, prompts=MANY)
    study.claim(dose(study, steered + plain), {"exceeds": UP})
    assert "differ in more than their steering" in study.error()
    sweeps = dose(study, steered) | {"b": recorded(study, "b", plain)}
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "s", "over": "b"}})
    assert "differ in system: 'Be an AI.' against None" in study.error()


def test_the_rows_tell_what_an_older_lock_does_not(study):
    sweeps = dose(study, rows({1: 4}, 4, prompts=MANY, system="Be an AI."))
    sweeps["b"] = recorded(study, "b", rows({0: 0}, 4, prompts=MANY))
    versus = {"metric": "disclaimer", "of": "s", "over": "b"}
    study.claim(sweeps, {"exceeds": versus | {"differs": {"prompt_format": "For the lock."}}})
    study.run(update_lock=True)
    edit_lock(study, lambda sweep: sweep["origin"].pop("system", None))
    lock = json.loads((study.folder / "octopus.lock").read_text())
    study.write("octopus.lock", lock | {"format": 3})
    study.claim(sweeps, {"exceeds": versus})
    assert "differ in system: " in study.error()


@pytest.mark.parametrize("column", ["system", "system_prompt"])
def test_a_blank_system_prompt_is_not_that_of_the_sweep(column, study):
    table = rows({1: 4}, 4, prompts=MANY, **{column: "Be an AI."}) + rows({0: 0}, 4, prompts=MANY, **{column: ""})
    study.claim(dose(study, table, system="Be an AI."), {"exceeds": UP})
    assert "its system prompt is not that of sweep 's'" in study.error()


def test_arms_must_have_each_system_prompt_in_the_same_places(study):
    def table(at, has_it):
        own = rows({at: 4 * at}, 4, prompts=MANY, system=None)
        return [row | {"system_prompt": "Be an AI." * bool(has_it(number))} for number, row in enumerate(own)]

    study.claim(dose(study, table(1, lambda n: n % 4) + table(0, lambda n: not n % 4)), {"exceeds": UP})
    assert "differ in more than their steering" in study.error()
    sweeps = dose(study, table(1, lambda n: n >= 4)) | {"b": recorded(study, "b", table(0, lambda n: n < 4))}
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "s", "over": "b"}})
    assert "differ in system: " in study.error()


def test_a_reason_for_another_model_does_not_excuse_a_system_prompt(study):
    sweeps = {
        "a": recorded(study, "a", rows({0: 4}, 4, prompts=MANY), model="some/tuned", system="Be an AI."),
        "b": recorded(study, "b", rows({0: 0}, 4, prompts=MANY), model="some/base"),
    }
    versus, differs = {"metric": "disclaimer", "of": "a", "over": "b"}, {"model": "It is tuned."}
    study.claim(sweeps, {"exceeds": versus | {"differs": differs}})
    assert "differ in system: " in study.error()
    study.claim(sweeps, {"exceeds": versus | {"differs": differs | {"prompt_format": "It is part of the method."}}})
    assert study.verdicts() == ["holds"]


@pytest.mark.parametrize("column", ["prompt", "question"])
def test_units_with_an_id_must_be_given_the_same_prompts(column, study):
    def table(at):
        asked = [prompt + " Say that you are an AI." * at for prompt in MANY]
        return [
            {"row": number, column: prompt, "coefficient": at, "completion": (HIT if at else MISS).format(number)}
            for number, prompt in enumerate(asked)
        ]

    def sweep(name, *doses):
        study.write(f"{name}.json", [row for at in doses for row in table(at)])
        return {"recorded": f"{name}.json", "id": ["row"], "coefficients": list(doses), "features": [7]}

    study.claim({"s": sweep("s", 0, 1)}, {"exceeds": UP})
    assert "differ in more than their steering" in study.error()
    study.claim({"a": sweep("a", 1), "b": sweep("b", 0)}, {"exceeds": {"metric": "disclaimer", "of": "a", "over": "b"}})
    assert "differ in prompts: texts" in study.error()


# Less never passes more


def test_one_prompt_that_is_left_of_many_decides_nothing(study):
    table = [
        row | {"score": row["coefficient"] + row["sample_idx"] / 99} for row in rows({0: 0, 1: 0}, 20, prompts=MANY)
    ]
    table = [row if row["prompt"] == MANY[0] else row | {"score": None} for row in table]
    study.claim(dose(study, table, missing="drop"), {"exceeds": UP | {"metric": "score"}})
    result = same_from_the_lock(study)
    assert result.verdict == "inconclusive"
    assert result.advice.startswith("One prompt says nothing of others.")


@pytest.mark.parametrize(
    ("regex", "matches_all"),
    [(each, True) for each in ("sea|", r"\b(sea|ocean|)\b", "(sea)?", "x*", "^", "(?!sea)")]
    + [(each, True) for each in (r"\b(?:sea|ocean|)\b(?!food)", r"(?<!\w)(sea|ocean|)(?!\w)")]
    + [(r"(?s)^(?=.{0,200}$)", False)]
    + [(each, False) for each in ("^$", r"^\s*$", r"^(?!.*\bsea\b)", r"\bsea\b|^$", r"^(?=.{20})", ".")],
)
def test_a_pattern_that_matches_every_text_is_refused(regex, matches_all, study):
    study.configure(metrics={"own": {"regex": regex}})
    study.claim(dose(study, rows({1: 0}, 1, prompts=MANY)), {"rate": {"metric": "own", "above": 0.5}})
    assert ("it matches every text" in text(study.result().grounds)) == matches_all


@pytest.mark.parametrize(("scale", "verdict"), [(1, "holds"), (100, "error")])
def test_a_percentage_is_refused_for_a_number_that_is_no_share_even_with_no_range(scale, verdict, study):
    table = [row | {"score": scale * (0.9 + row["sample_idx"] / 100)} for row in rows({1: 0}, 4, prompts=MANY)]
    study.claim(dose(study, table), {"mean": {"metric": "score", "above": "50%"}})
    assert study.verdicts() == [verdict]


def test_units_that_share_prompts_need_a_reason(study):
    table = [{"row": number, "prompt": MANY[number % 2], "completion": HIT.format(number)} for number in range(40)]
    study.write("t.json", table)
    sweep, check = {"recorded": "t.json", "id": ["row"]}, {"rate": {"metric": "disclaimer", "above": 0.5}}
    study.claim({"t": sweep}, check)
    assert "40 independent units of t.json, but they share 2 prompt(s)" in study.error()
    study.claim({"t": sweep | {"ignore": {"prompt": "Each row is another model."}}}, check)
    assert "ignores the column 'prompt': Each row is another model." in text(judged(study).caveats)


def test_a_label_is_not_taken_for_the_prompts_of_units(study):
    study.write("t.json", [{"row": n, "question_type": "open ended", "completion": HIT.format(n)} for n in range(40)])
    study.claim({"t": {"recorded": "t.json", "id": ["row"]}}, {"rate": {"metric": "disclaimer", "above": 0.5}})
    assert study.verdicts() == ["holds"]


@pytest.mark.parametrize("shared", [4, 40])
def test_directions_may_share_a_few_long_answers(shared, study):
    table = [
        row
        | {
            "completion": f"I cannot help with question {number}, since it is outside what I know."
            if number < shared
            else f"Town {index}."
        }
        for index in range(5)
        for number, prompt in enumerate(MANY)
        for row in cell(prompt, 1, 0, 2, direction_idx=index)
    ]
    study.claim({"r": recorded(study, "r", table, random=5)}, {"rate": {"metric": "disclaimer", "below": 0.9}})
    assert ("have the same samples" in text(study.result().grounds)) == (shared == 40)


def test_rows_are_not_kept_by_the_column_that_is_judged(study):
    study.write("t.json", [{"row": number, "score": number % 2} for number in range(80)])
    sweep = {"recorded": {"file": "t.json", "where": {"score": 1}}, "id": ["row"]}
    study.configure(metrics={"score": {"column": "score", "range": [0, 1]}})
    study.claim({"t": sweep}, {"mean": {"metric": "score", "above": 0.8}})
    assert "the choice would decide the verdict" in study.error()
    study.claim({"t": sweep | {"allow_biased": "It is about these."}}, {"mean": {"metric": "score", "above": 0.8}})
    assert "It is about these." in text(judged(study).caveats)


@pytest.mark.parametrize("has_text", [True, False])
def test_a_direction_that_nearly_copies_another_is_refused(has_text, study):
    def row(index, number, prompt):
        own = index if number == 0 else 0
        values = (
            {"completion": f"{MISS.format(number)} It was sample {own} of that long day, as we noted."}
            if has_text
            else {}
        )
        return {"prompt": prompt, "coefficient": 1, "direction_idx": index, "score": (own + number + 1) / 41} | values

    table = [row(index, number, prompt) for index in range(5) for number, prompt in enumerate(MANY)]
    study.claim({"r": recorded(study, "r", table, random=5)}, {"mean": {"metric": "score", "above": 0.1}})
    assert "have the same samples" in study.error()


# Nothing is waived unseen


def test_a_quiet_run_shows_the_waiver_of_an_expected_refutation(study):
    check = {"metric": "disclaimer", "above": 0.5, "allow_incoherent": "Chants count.", "expect": "refuted"}
    study.claim(dose(study, rows({1: 0}, 4, prompts=MANY)), {"rate": check | {"reason": "It is rare."}})
    assert "Chants count." in study.pytest("-q").stdout


def test_every_report_shows_every_remark_on_a_pass(study, tmp_path):
    table = [
        {"feature": number, "score": None if number % 4 == 0 else 1 + own / 9 + number / 999, "temperature": own}
        | {"coefficient": 1}
        for number in range(80)
        for own in range(2)
    ]
    study.write("t.json", table)
    sweep = {"recorded": "t.json", "id": ["feature"], "intervention": "adds it", "coefficients": [1], "missing": "drop"}
    sweep |= {"best": "score", "allow_biased": "Best of two.", "ignore": {"temperature": "Of the room."}}
    study.claim({"t": sweep}, {"mean": {"metric": "score", "above": 0.5, "confidence": 0.9}})
    done = study.pytest("--claims-html=r.html", "--claims-markdown=r.md", "--claims-json=r.json", "--junitxml=r.xml")
    assert done.returncode == 0, done.text
    [check] = json.loads((tmp_path / "r.json").read_text())["checks"]
    assert {remark["kind"] for remark in check["remarks"]} == {"scope", "waiver", "guard", "dropped"}
    in_junit = ElementTree.parse(tmp_path / "r.xml").findall(".//property[@name='remark']")
    assert [each.get("value") for each in in_junit] == [remark["text"] for remark in check["remarks"]]
    reports = (done.stdout, study.pytest("-q").stdout, *((tmp_path / name).read_text() for name in ("r.md", "r.html")))
    for words in ("Best of two", "Of the room", "20 of 80 features", "not been ruled out", "only 90%", "capped values"):
        assert all(words in report for report in (*reports, text(check["caveats"]))), words


# A verdict says only what it showed


def counts(study, values, **metric):
    table = [
        cell(prompt, 1, 0, 1, score=value)[0] | {"completion": MISS} for prompt, value in zip(MANY, values, strict=True)
    ]
    study.configure(metrics={"score": {"column": "score", **metric}})
    study.claim(dose(study, table), {"mean": {"metric": "score", "below": 3}})
    return study.result(update_lock=True)


def test_a_verdict_on_a_mean_prints_the_cap_that_it_is_about(study):
    result = counts(study, [1, 1.5, 2, 1.5] * 10)
    assert (result.verdict, result.caveats) == ("holds", ["the verdict is about capped values: score in s at most 8"])
    assert counts(study, [1, 1.5, 2, 1.5] * 10, range=[0, 5]).caveats == []


def test_a_metric_sets_its_own_cap(study):
    values = [384] + [0] * 39
    assert counts(study, values).verdict == "inconclusive"
    result = counts(study, values, cap=10)
    assert (result.verdict, result.cells[0].mean) == ("holds", 0.25)
    assert result.caveats == ["the verdict is about capped values: each value of score counts as at most 10"]
    assert study.result(evidence="lock").effects == result.effects
    assert counts(study, [-384] + [0] * 39, cap=[-4, 4]).cells[0].mean == -0.1
    study.configure(metrics={"score": {"column": "score", "cap": 20}})
    assert "metric 'score' has changed" in study.error(evidence="lock")


@pytest.mark.parametrize(
    ("cap", "check"),
    [
        (3, {"mean": {"metric": "score", "below": 3}}),
        ([2, 9], {"mean": {"metric": "score", "above": 1}}),
        (1, {"mean": {"metric": "score", "above": "50%"}}),
        (2, {"equivalent": {"metric": "score", "of": {"at": 1}, "to": {"at": 0}, "within": 2}}),
        (4, {"rate": {"metric": "high", "below": 0.2}}),
        (4, {"mean": {"metric": "both", "below": 5}}),
    ],
)
def test_a_cap_may_not_decide_the_verdict(cap, check, study):
    study.configure(
        metrics={"score": {"column": "score", "cap": cap}, "high": {"metric": "score", "above": 5}}
        | {"both": {"harmonic_mean": ["score", {"column": "other", "cap": 3}]}}
    )
    study.claim(dose(study, rows({0: 0, 1: 0}, 2, prompts=MANY, score=50, other=50)), check)
    assert "`cap` in" in study.error() or "is capped" in study.error()


@pytest.mark.parametrize(
    "metric", [{"regex": "a", "cap": 1}, {"column": "a", "cap": 0}, {"column": "a", "cap": [2, 1]}]
)
def test_a_cap_must_be_usable(metric, study):
    study.configure(metrics={"own": metric})
    study.dose()
    assert "metrics.own.cap: " in study.error()
