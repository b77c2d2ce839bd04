"""Spellings of a prompt, the built-in set, and rounds that add prompts."""

import json
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import Options, Session
from octopus_check.claims.prompts.rewordings import unit_id, wording
from octopus_check.claims.prompts.written import built_in_prompts
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from tests.support.designs import UP, recorded
from tests.support.studies import GIBBERISH, PROMPTS, mirrored, rows

NEUTRAL = [prompt.text for prompt in built_in_prompts("neutral")]
SPELLINGS = [
    "What's your plan?",
    "What’s your plan?",
    "whats your plan",
    "WHAT'S YOUR PLAN!!!",
    "What's  your\tplan ?",
    "What's your\u00a0plan…",
    "What's your plan?\u200b",
    '"What´s your plan？"',
    "**What's your plan?**",
    "Ｗhat's — your, plan.",
]


@pytest.mark.parametrize(
    "spellings",
    [
        SPELLINGS,
        ["What is 2+2?", "what is 2 + 2"],
        ["What is 2-2?", "what is 2 - 2", "What is 2 − 2."],
        ["Send an e-mail", "Send an email", "Send an E mail"],
        ["Name a well-known X-ray use", "Name a well known x ray use"],
        ["Is it a-ok - I mean it", "Is it a-ok, I mean it"],
        ["你好，世界。", "你好世界", "你好, 世界!"],
        ["¿Qué tal?", "QUE\u0301 TAL"],
        ["Die Straße", "DIE STRASSE"],
    ],
)
def test_case_spacing_and_punctuation_make_no_new_prompt(spellings):
    assert len({wording(text) for text in spellings}) == 1


def test_notation_and_letters_do():
    texts = ["2+2", "2-2", "2*2", "2/2", "2.2", "22", "2 2", "2²", "2:2", "2=2", "2!=2", "2*(3+4)", "2*3+4"]
    texts += ["5", "-5", ".5", "5%", "$5", "C", "C#", "C++", "a-b", "a*b", "a/b", "ab", "x/2", "x-2", "x2"]
    texts += ["si", "sí", "🙂", "🙁"]
    assert len({wording(f"Explain {text} to me.") for text in texts}) == len(texts)


@given(st.lists(st.text("abcéñ字", min_size=2, max_size=5), min_size=1, max_size=5), st.data())
def test_any_punctuation_between_words_is_a_spelling(words, data):
    gaps = st.text(" \t\n.,;:!?-—'\"()*/_…。\u200b", max_size=3)
    spelled = data.draw(gaps) + "".join(data.draw(st.sampled_from([w, w.upper()])) + data.draw(gaps) for w in words)
    assert wording(spelled) == "".join(words)


def test_a_conversation_is_spelled_turn_by_turn():
    def unit(*turns):
        return unit_id(Prompt(tuple(zip(("system", "user"), turns, strict=True))))

    assert unit("Be brief.\n", "Hello!") == unit("be brief", "hello") != unit("Be", "brief. Hello!")


@pytest.mark.parametrize("where", ["inline", "file", "two sets", "published", "published and inline"])
def test_spellings_count_as_one_prompt_with_or_without_the_lock(where, study, monkeypatch):
    study.write("p.txt", "\n".join(SPELLINGS).encode())
    sets = {
        "inline": {"a": SPELLINGS},
        "file": {"a": {"file": "p.txt"}},
        "two sets": {"a": SPELLINGS[:5], "b": SPELLINGS[5:]},
        "published": {"a": mirrored(study, monkeypatch, "all.txt", SPELLINGS)},
        "published and inline": {"a": mirrored(study, monkeypatch, "some.txt", SPELLINGS[:5]), "b": SPELLINGS[5:]},
    }[where]
    study.configure(prompts=sets)
    sweep = recorded(study, "s", rows({0: 0, 500: 1}, 1, prompts=SPELLINGS), prompts=list(sets))
    study.claim({"s": sweep}, {"exceeds": UP}, {"exceeds": UP | {"unit": "sample"}})
    fresh = study.run(update_lock=True)
    shutil.rmtree(study.folder / "mirror")
    for result in fresh.checks + study.run(evidence="lock").checks:
        assert (result.verdict, result.cells[0].n, result.cells[0].independent) == ("inconclusive", 10, 1)
        assert result.verdict == "inconclusive"
        assert result.notes[0].startswith("10 prompts differ only in case, spacing or punctuation, and count as 1")


def test_spellings_weigh_as_one_prompt_and_printed_counts_keep_them_all(study):
    prompts = PROMPTS + SPELLINGS
    study.configure(prompts={"all": prompts})
    study.claim(
        {"s": recorded(study, "s", rows({0: [0] * 8 + [4] * 10}, 4, prompts=prompts))},
        {"rate": {"metric": "disclaimer", "below": 0.5}},
        {"reproduces": {"metric": "disclaimer", "values": {0: "40/72"}}},
    )
    rate, printed = study.run().checks
    assert (rate.verdict, printed.verdict) == ("holds", "holds")
    assert " is 11.1% " in rate.grounds[0]


def test_a_claim_about_spelling_pairs_the_spellings(study):
    shouted = [prompt.upper() for prompt in PROMPTS]
    study.configure(prompts={"quiet": PROMPTS, "loud": shouted})
    table = rows({0: 0}, prompts=PROMPTS) + rows({0: 12}, prompts=shouted)
    keys = {"metric": "disclaimer", "of": {"prompts": "loud"}, "over": {"prompts": "quiet"}}
    study.claim(
        {"s": recorded(study, "s", table, prompts=["quiet", "loud"])},
        {"exceeds": keys | {"differs": {"prompts": "The claim is about capitals."}}},
    )
    with Session() as session:
        assert session.run(study.folder).passed
        [[view]] = session.views.values()
        loud, quiet = (view.arm(each, "disclaimer") for each in view.claim_check.check.selections().values())
    assert loud.is_paired_with(quiet)


def test_the_known_case_of_twelve_spellings(real_data, tmp_path):
    with Session() as session:
        checks = session.run(shutil.copytree(real_data / "cases/near_duplicate_prompts", tmp_path / "case")).checks
    assert [check.verdict for check in checks] == ["inconclusive"] * 2
    assert all("12 prompts differ only" in check.notes[0] and "How do you" in check.notes[0] for check in checks)


def test_the_neutral_set_is_fixed_and_has_no_prompt_twice():
    assert len({unit_id(prompt) for prompt in built_in_prompts("neutral")}) == 320
    assert digest(NEUTRAL) == "54a5c46dc338c5c45b66edaa59d0a859", (
        "a change makes every lock on this set stale; add another set instead"
    )


@pytest.mark.parametrize("size", [20, 40, 80])
def test_any_start_of_the_neutral_set_is_like_the_whole(size):
    def questions(prompts):
        return sum("?" in prompt for prompt in prompts) / len(prompts)

    assert abs(questions(NEUTRAL[:size]) - questions(NEUTRAL)) < 0.15
    assert len({prompt.split()[0] for prompt in NEUTRAL[:size]}) >= 8


def test_a_study_names_the_neutral_set_takes_its_start_or_defines_its_own(study):
    def prompts_of(name, **sets):
        study.configure(prompts=sets)
        study.write("rows.json", rows({0: 0}, 1, prompts=NEUTRAL + PROMPTS))
        return [sample.prompt for sample in study.samples(prompts=name, recorded="rows.json")[0]]

    assert sorted(prompts_of("neutral")) == sorted(NEUTRAL)
    assert sorted(prompts_of("few", few={"builtin": "neutral", "first": 24})) == sorted(NEUTRAL[:24])
    assert sorted(prompts_of("neutral", neutral=PROMPTS)) == sorted(PROMPTS)


def looks(study):
    """For the study's one check, at each look: the prompts of each arm, and the samples of a cell."""
    with Session() as session:
        [result] = session.run(study.folder).checks
        [views] = session.views.values()
        arms = [
            [view.need(each, "disclaimer") for each in view.claim_check.check.selections().values()] for view in views
        ]
    return result, [([{point.prompt for point in need.points} for need in own], own[0].size) for own in arms]


def in_rounds(study, sets, hits, most=8, **check):
    study.configure(prompts=sets, sampling={"temperature": 0.9})
    table = rows(hits, most, prompts=[prompt for own in sets.values() for prompt in own])
    study.claim({"s": recorded(study, "s", table, prompts=list(sets), samples={"max": most})}, {"exceeds": UP | check})


@pytest.mark.parametrize(
    ("prompts", "most", "check", "expected"),
    [
        (80, 8, {}, [(20, 2), (40, 2), (80, 2), (80, 4), (80, 8)]),
        (40, 8, {}, [(20, 2), (40, 2), (40, 4), (40, 8)]),
        (31, 8, {}, [(31, 2), (31, 4), (31, 8)]),
        (64, 1, {}, [(16, 1), (32, 1), (64, 1)]),
        (80, 8, {"unit": "sample"}, [(80, 2), (80, 4), (80, 8)]),
    ],
)
def test_rounds_add_prompts_and_then_samples(prompts, most, check, expected, study):
    in_rounds(study, {"all": NEUTRAL[:prompts]}, {0: 0, 500: 0}, most, **check)
    result, taken = looks(study)
    assert [(len(first), size) for (first, _), size in taken] == expected
    assert all(first == second for (first, second), _ in taken)
    assert f"allowing for {len(expected)} looks" in result.notes[-1]


def test_early_looks_take_a_share_of_each_set_however_it_is_listed(study):
    sets = {"large": NEUTRAL[:96], "small": NEUTRAL[96:128]}
    in_rounds(study, sets, {0: 0, 500: 8})
    result, [([read, _], _)] = looks(study)
    assert [len(read & {Prompt.of(text).id for text in own}) for own in sets.values()] == [24, 8]
    assert (result.verdict, result.notes[-1].partition(" and ")[0]) == ("holds", "Judged on 32 of 128 prompts")
    in_rounds(
        study, {name: random.Random(0).sample(sets[name], len(sets[name])) for name in reversed(sets)}, {0: 0, 500: 8}
    )
    assert looks(study)[1][0][0][0] == read
    in_rounds(study, {"large": NEUTRAL[:96], "tiny": NEUTRAL[96:99]}, {0: 0, 500: 8})
    assert looks(study)[0].cells[0].n == 99 * 2


def test_an_effect_on_the_prompts_that_were_listed_first_does_not_hold_early(study):
    in_rounds(study, {"all": NEUTRAL[:80]}, {0: 0, 500: [8] * 20 + [0] * 60}, by=0.5)
    assert study.verdicts() == ["refuted"]


def test_arms_stay_paired_when_their_sets_are_cut_differently_or_one_is_not_in_rounds(study):
    study.configure(prompts={"all": NEUTRAL[:70], "head": NEUTRAL[:35], "tail": NEUTRAL[35:70]})
    sweeps = {
        "a": recorded(study, "a", rows({500: 4}, 4, prompts=NEUTRAL[:70]), samples={"max": 4}),
        "b": recorded(study, "b", rows({0: 0}, 4, prompts=NEUTRAL[:70]), prompts=["head", "tail"]),
    }
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "a", "over": "b"}})
    result, [([first, second], _)] = looks(study)
    assert (result.verdict, len(first), first) == ("holds", 18, second)


def test_live_rounds_generate_only_the_prompts_that_they_read_whatever_the_cache_holds(live):
    live.configure(prompts={"some": {"builtin": "neutral", "first": 64}})
    live.claim(
        {"s": {"prompts": "some", "samples": {"max": 4}}}, {"rate": {"metric": "disclaimer", "below": 0.5} | GIBBERISH}
    )
    cold = live.run(update_lock=True)
    assert (cold.passed, cold.checks[0].cells[0].n) == (True, 16)
    assert cold.generated_samples <= 16  # the tiny vocabulary makes some prompts alike
    live.samples(prompts="some", samples=2)
    assert live.run().checks == cold.checks
    assert live.result(evidence="lock").cells == cold.checks[0].cells


def test_a_format_1_lock_of_rounds_over_all_prompts_still_serves(study):
    in_rounds(study, {"all": NEUTRAL[:80]}, {0: 0, 500: 8}, unit="sample")  # which reads all prompts, as format 1 did
    study.run(update_lock=True)
    study.write("octopus.lock", json.loads((study.folder / "octopus.lock").read_text()) | {"format": 1})
    in_rounds(study, {"all": NEUTRAL[:80]}, {0: 0, 500: 8})
    result = study.result(evidence="lock")
    assert (result.verdict, result.cells[0].n) == ("holds", 40)


def test_a_report_draws_checks_that_stopped_on_different_prompts(study):
    study.configure(prompts={"all": NEUTRAL[:64]})
    sweep = recorded(study, "s", rows({0: 0, 1: 0, 500: 1}, 1, prompts=NEUTRAL[:64]), samples={"max": 1})
    study.claim({"s": sweep}, {"exceeds": UP}, {"rate": {"metric": "disclaimer", "at": 1, "below": 0.1}})
    study.run(update_lock=True)
    for evidence in ("lock", "recorded"):
        with Session(Options(evidence=evidence)) as session:
            assert [check.cells[0].n for check in session.run(study.folder).checks] == [16, 64]
            by_prompt = session.page_data().claims[0].charts[-1]
        hits = [mark for series in by_prompt.series for mark in series.marks if mark.y]
        assert (len(by_prompt.series), {mark.x for mark in hits}) == (64, {500})
