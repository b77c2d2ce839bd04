"""A check that reads every filling of a template is about those fillings, so choosing prompts adds no uncertainty."""

import itertools

import numpy as np
import pytest

from octopus_check import Session
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.stats.arms import Arm, Tally
from octopus_check.stats.auroc import Auroc
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.statements import Beyond
from tests.support import tiny_models
from tests.support.repositories import commit, reviewed_changes
from tests.support.studies import cli, rows

NOUNS = ["cat", "dog", "soup", "star", "river", "engine", "garden", "music", "house", "book", "city", "tree"]
WORDS = tiny_models.NOUNS.split()[:6]
ABOUT = {"template": "tell me about the {noun}", "slots": {"noun": NOUNS}}
TEXTS = [f"tell me about the {noun}" for noun in NOUNS]
SCOPE = 'the verdict is about these 12 fillings of the template "tell me about the {noun}" only'
UNEVEN = [12] * 8 + [0] * 4  # two thirds, which twelve prompts cannot show to be over a half for others like them
HALF = {"metric": "disclaimer", "above": 0.5}
RECORDED = {"prompts": "own", "recorded": "rows.json"}


def write(study, written=ABOUT, recorded=None, check=HALF, **sweep):
    study.configure(prompts={"own": written})
    study.write("rows.json", recorded or rows({0: UNEVEN}, prompts=TEXTS))
    study.claim({"plain": RECORDED | sweep}, {"rate": check})


def is_census(study):
    with Session() as session:
        return session.claims(study.folder)[0][0].checks[0].check.is_census


def test_the_verdict_is_about_its_fillings_in_every_report_and_from_the_lock(study, tmp_path):
    write(study)
    assert study.pytest("--claims-update-lock").returncode == 0
    reports = {"--junitxml": "junit.xml", "--claims-json": "report.json", "--claims-markdown": "report.md"}
    done = study.pytest("--claims-evidence=lock", *(f"{flag}={name}" for flag, name in reports.items()))
    assert done.returncode == 0, done.text
    assert SCOPE in done.text
    for name in reports.values():
        assert "these 12 fillings of the template" in (study.folder.parent / name).read_text()


@pytest.mark.parametrize(
    ("written", "keys", "sweep"),
    [
        (TEXTS, {}, {}),
        ({"template": "{x}", "slots": {"x": TEXTS}}, {}, {}),
        (ABOUT, {"unit": "prompt"}, {}),
        (ABOUT, {}, {"missing": "drop"}),
    ],
)
def test_the_same_prompts_otherwise_stand_for_others(study, written, keys, sweep):
    write(study, written, check=HALF | keys, **sweep)
    result = study.result()
    assert result.verdict == "inconclusive"
    assert not any("all its" in note for note in result.notes)
    assert ("more values in the slots" in result.advice) == isinstance(written, dict)


@pytest.mark.parametrize(
    ("written", "sweep"),
    [
        ({"template": "{x}.", "slots": {"x": TEXTS}}, {}),
        ({"template": "{x}", "system": "Be brief.", "slots": {"x": TEXTS}}, {}),
        (ABOUT | {"slots": {"noun": ["cat"]}}, {}),
        (ABOUT | {"slots": {"noun": ["cat", "Cat", "cat!"]}, "rewordings": "all"}, {}),
        (ABOUT | {"slots": {"noun": ["cat", "Cat", "cat!", "dog", "soup"]}}, {}),
        (ABOUT | {"sample": 11}, {}),
        (ABOUT, {"prompts": ["own", "other"]}),
        (ABOUT, {"random": 20, "coefficients": [1]}),
        (ABOUT, {"each_feature": {"sample": 20}, "coefficients": [1]}),
    ],
)
def test_what_is_not_every_filling_of_a_template(live, written, sweep):
    live.configure(prompts={"own": written, "other": ["a cat", "a dog"]})
    live.claim({"plain": {"prompts": "own", "samples": 2} | sweep}, {"rate": HALF})
    assert not is_census(live)


def test_a_filling_with_more_samples_weighs_no_more(study):
    write(
        study, recorded=rows({0: 100}, 100, prompts=TEXTS[:3]) + rows({0: 0}, 8, prompts=TEXTS[3:]), samples={"min": 8}
    )
    result = study.result()
    assert (result.verdict, result.effects[0].estimate) == ("refuted", pytest.approx(0.25))
    assert result.cells[0].low < 0.25 < result.cells[0].high


def test_broken_text_still_decides_nothing(study):
    write(study, recorded=rows({0: 12}, prompts=TEXTS[:5], broken=[0]) + rows({0: 5}, prompts=TEXTS[5:]))
    assert "unbroken ones alone do not" in study.result().advice


def test_advice_and_the_plan_ask_for_samples(study):
    write(study, recorded=rows({0: [1] * 8 + [0] * 4}, 1, prompts=TEXTS), check=HALF)
    advice = study.result().advice
    assert "samples a cell (now 1) would show it" in advice
    assert "prompts" not in advice
    study.claim({"plain": RECORDED}, {"rate": HALF | {"above": 0.9}})
    assert "3 samples a cell at the least" in " ".join(cli("plan", study.folder).text.split())


def test_a_sampled_template_is_advised_no_more_fillings_than_it_has(study):
    study.configure(prompts={"own": ABOUT | {"sample": 9}})
    with Session() as session:
        texts = [prompt.text for prompt in session.prompts(session.study(study.folder).prompts["own"])]
    write(study, ABOUT | {"sample": 9}, rows({0: [12] * 6 + [0] * 3}, prompts=texts))
    advice = study.result().advice
    assert "raise `sample`, at most to 12. That is every filling" in advice
    assert "(now 9)" not in advice


def test_values_that_are_read_are_exact_and_a_tie_shows_nothing(live):
    live.configure(prompts={"own": ABOUT})
    read = {"prompts": "own", "generate": False}
    mean = np.mean([row["loss"] for row in live.samples(**read, metrics=["loss"]).rows]).item()
    tie = {"metric": "loss", "of": "one", "allow_incoherent": "a random model"}
    live.claim(
        {"one": read, "same": read | {"features": [7], "coefficients": [0.001]}},
        {"mean": {"sweep": "one", "metric": "loss", "above": mean * 0.98}},
        {"exceeds": tie | {"over": "same"}},
        {"separates": tie | {"from": "same"}},
        {"reconstructs": {"prompts": "own", "variance_explained": {"above": 0.99}}},
    )
    checks = live.run().checks
    assert [check.verdict for check in checks] == ["holds", "inconclusive", "inconclusive", "holds"]
    assert all([remark.text for remark in check.remarks if remark.kind == "scope"] == [SCOPE] for check in checks)
    assert "Nothing is sampled" in checks[1].advice


@pytest.mark.parametrize("size", [0, 1])
def test_rounding_does_not_order_exact_values(size):
    values = size * np.linspace(1, 9, 12)[:, None]
    ones = np.ones_like(values)
    higher, lower = (
        Level(Arm(own, 0 * ones, ones, ones, tuple(NOUNS), False, nature="exact"), pooled=True)
        for own in (values + 1e-6, values)
    )
    assert not Beyond(Gap(higher, lower), 1, 0).shown(0.05)
    assert not Beyond(Auroc(Gap(higher, lower)), 1, 0.5).shown(0.05)


def test_a_lock_of_a_partial_round_does_not_stand_for_every_filling(live, monkeypatch):
    live.configure(prompts={"own": ABOUT | {"slots": {"noun": [f"w{number}" for number in range(48)]}}})
    rare = {"metric": "disclaimer", "below": 0.5, "allow_incoherent": "a random model"}
    live.claim({"plain": {"prompts": "own", "samples": {"max": 4}}}, {"rate": rare})
    with monkeypatch.context() as patch:
        patch.setattr(PromptSet, "is_whole_template", False)
        assert live.result(update_lock=True).cells[0].n < 48
    assert "--claims-update-lock" in live.error(evidence="lock")
    assert live.result(update_lock=True).verdict == live.result(evidence="lock").verdict == "holds"


def test_a_review_sees_a_list_become_a_template_and_its_slots_shrink(study, tmp_path):
    def easier():
        return {what for kind, what, _ in reviewed_changes() if kind == "easier"}

    write(study, TEXTS)
    commit(tmp_path)
    write(study)
    assert easier() == {"unit"}
    commit(tmp_path)
    write(study, ABOUT | {"slots": {"noun": NOUNS[:8]}})
    assert "sweeps.plain.prompts.templates.1.source.slots.noun" in easier()


def test_greedy_text_is_not_advised_more_samples(live):
    live.configure(prompts={"own": ABOUT})
    rare = {"metric": "disclaimer", "below": 0.1, "allow_incoherent": "a random model"}
    live.claim({"plain": {"prompts": "own", "samples": 1, "sampling": {"temperature": 0}}}, {"rate": rare})
    assert live.result().advice.startswith("Greedy text")


def test_features_that_are_judged_one_by_one_are_so_on_every_filling(live):
    live.configure(prompts={"own": ABOUT})
    sweep = {"prompts": "own", "samples": 2, "each_feature": {"sample": 20}, "coefficients": [1]}
    live.claim({"plain": sweep}, {"rate": HALF | {"share_of_features": 0.5}})
    assert is_census(live)


def test_a_small_steady_effect_is_still_shown_by_pairing(live):
    live.configure(prompts={"own": ABOUT | {"template": "{a} is the {b}", "slots": dict.fromkeys("ab", WORDS)}})
    sweep = {"generate": False, "prompts": "own", "features": [3], "coefficients": [0, 0.3]}
    live.claim({"s": sweep}, {"exceeds": {"metric": "cosine", "of": {"at": 0}, "over": {"at": 0.3}}})
    result = live.result()
    first, second = (cell.mean for cell in result.cells)
    assert (result.verdict, result.unit) == ("holds", "prompt"), result.grounds
    assert first - second < 0.01 * (first + second)


def test_values_that_differ_within_a_cell_are_not_exact(study):
    values = np.random.default_rng(0).normal(0, 3, (len(TEXTS), 3))
    values += 0.3 - values.mean()
    table = [{"prompt": TEXTS[row], "sample_idx": index, "v": values[row, index]} for row, index in np.ndindex(12, 3)]
    study.configure(prompts={"own": ABOUT}, metrics={"v": {"column": "v"}})
    study.write("rows.json", table)
    study.claim({"s": RECORDED | {"generate": False}}, {"mean": {"metric": "v", "above": 0}})
    assert study.verdicts(update_lock=True) == study.verdicts(evidence="lock") == ["inconclusive"]


def false_holds(rates, sizes, runs=2000):
    """The shares of runs in which `rate` and `exceeds` hold, where the truth is on their margins."""
    random, names = np.random.default_rng(0), list(map(str, range(len(rates))))

    def arm(own):
        cells = [
            [Tally.of_hits(int(k), int(n), int(n))] for k, n in zip(random.binomial(sizes, own), sizes, strict=True)
        ]
        return Arm.of(cells, names, random=False)

    def verdicts(first, second, pooled):
        one, other = (Level(each.evenly_weighed() if pooled else each, pooled) for each in (first, second))
        rate = Beyond(one, 1, rates.mean(), tails=1 + pooled)
        return rate.shown(0.05), Beyond(Gap(one, other, disjoint=True), 1, rates.mean() / 2).shown(0.05)

    arms = ((arm(rates), arm(rates / 2)) for _ in range(runs))
    shown = [np.logical_or(verdicts(*each, pooled=True), verdicts(*each, pooled=False)) for each in arms]
    return np.mean(shown, 0)


@pytest.mark.slow
def test_the_error_rate_on_the_margin():
    alike, uneven = [np.full(48, rate) for rate in (0.05, 0.5, 0.9)], [np.tile([0.05, 0.9], 24), np.tile([0.5, 0], 24)]
    for rates, sizes in itertools.product([*alike, *uneven], ([1, 1], [4, 4], [2, 16])):
        shares = false_holds(rates, np.tile(sizes, 24))
        assert shares.max() <= 0.05
