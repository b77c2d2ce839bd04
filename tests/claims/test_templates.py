"""Prompt templates and rewordings: the prompts that they give, their units, and what verdicts on them say."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Session
from octopus_check.claims.prompts.rewordings import CASES, REWORDINGS, reworded, unit_id
from octopus_check.claims.prompts.spaces import PromptSet, PromptSpace
from octopus_check.claims.prompts.written import built_in_prompts
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.report.markdown import markdown
from octopus_check.report.summary import summary
from tests.support.studies import PROMPTS, rows
from tests.support.templates import LOOKED, NUMBERS, OFTEN, judged_on_texts, prompts_of, texts_of


def test_a_small_template_is_filled_whole(study):
    expected = [f"{who} looked at the {thing}." for who in ("She", "He") for thing in ("sea", "cat", "map")]
    assert texts_of(study, LOOKED) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("facts.csv", "\ufeffCountry;Capital;Other;Note\r\nFrance; Paris;Lyon;x\r\n\r\nPeru;Lima;Cusco\r\n"),
        (
            "facts.json",
            [
                {"country": "France", "capital": "Paris", "other": "Lyon"},
                {"country": "Peru", "capital": "Lima", "other": "Cusco"},
            ],
        ),
    ],
)
def test_rows_keep_answers_and_foils_with_their_prompts(study, name, content):
    study.write(name, content)
    study.write("verbs.txt", "\ufeffis\r\n\r\n was \r\n")
    written = {
        "template": "The capital of {fact.country} {verb}",
        "answer": " {fact.Capital}",
        "foils": " {fact.other}",
    }
    prompts = prompts_of(study, written | {"slots": {"fact": {"file": name}, "verb": {"file": "verbs.txt"}}})
    assert len(prompts) == 4
    assert (prompts[3].text, prompts[3].answer, prompts[3].foils) == ("The capital of Peru was", " Lima", (" Cusco",))
    assert prompts[3]["verb"] == "was"


def test_other_braces_and_the_values_stay_text(study):
    written = {"template": '{"a": {"b": 1}} {{x}} {x}{end}', "slots": {"x": ["{end}", r"\1"], "end": ["", "!"]}}
    assert [text.removeprefix('{"a": {"b": 1}} {x} ') for text in texts_of(study, written)] == [
        "{end}",
        "{end}!",
        r"\1",
        r"\1!",
    ]


def test_a_huge_space_gives_a_seeded_sample_that_grows_by_appending(study):
    written = {"template": "{a} {b} {c} {d}", "slots": dict.fromkeys("abcd", NUMBERS)}
    prompts = prompts_of(study, written)
    with Session() as session:
        space = session.space_of(session.study(study.folder).prompts["own"])
    assert (len(prompts), space.size) == (256, 10**12)
    assert space.prompt((1, 2, 3, 999)).text == "1 2 3 999"
    assert prompts[0].text == "839 79 117 981"
    assert prompts_of(study, written | {"sample": 10}) == prompts[:10]
    assert 400 < sum(int(prompt["d"]) for prompt in prompts) / 256 < 600
    study.configure(seed=1)
    assert not set(prompts_of(study, written)) & set(prompts)


def test_a_set_over_the_limit_is_refused_before_any_prompt_is_made(study, monkeypatch):
    monkeypatch.delattr(PromptSpace, "prompt")
    written = {"template": "{a} {b}", "slots": dict.fromkeys("ab", NUMBERS), "sample": 200_000, "rewordings": "all"}
    with pytest.raises(ClaimError, match=r"prompts.own: 200,000 prompts in 6 wordings are over .* Lower `sample`"):
        prompts_of(study, written)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"template": "{who} saw {thnig} {thing}"}, "unknown slot 'thnig'"),
        ({"template": "{who} saw it", "answer": "{thing}"}, r"the template has no \{thing\}"),
        ({"slots": {"who": ["She", "She"], "thing": ["a"]}}, "'She' is listed twice"),
        ({"slots": {"who": [], "thing": ["a"]}}, "needs a list of values"),
        ({"slots": {"who": {"file": "none.txt"}, "thing": ["a"]}}, r"slots.who.file: .*none.txt"),
        ({"slots": {"who": [{"a": "x", "b": "y"}], "thing": ["a"]}}, r"must name a column: \{who.a\}"),
        ({"answer": "{thing.name}"}, "not both"),
        ({"answer": "{thing}", "foils": ["cat"]}, "the foil 'cat' is the answer itself"),
        ({"template": "{a}{b}", "slots": {"a": ["x", "xy"], "b": ["yz", "z"]}, "answer": "{a}"}, "different answers"),
        ({"rewordings": ["typos"]}, "unknown value 'typos'"),
    ],
)
def test_mistakes_are_named(study, keys, message):
    with pytest.raises(ClaimError, match=rf"octopus.yaml:\d+: prompts.own.*{message}"):
        prompts_of(study, LOOKED | keys)


def test_a_verdict_on_a_template_says_so_in_every_report_and_from_the_lock(study):
    texts = texts_of(study, LOOKED | {"slots": LOOKED["slots"] | {"thing": NUMBERS[:20]}})
    result = judged_on_texts(study, texts, "own", update_lock=True)
    assert (result.verdict, result.templates) == ("holds", [LOOKED["template"]])
    assert "about the template '{who} looked at the {thing}.'" in result.notes[0]
    report = study.run(evidence="lock")
    assert report.checks[0].notes == result.notes
    assert "looked at the" in markdown(report)
    assert any("looked at the" in line for line, _ in summary(report))


def test_beside_other_prompts_a_template_counts_as_one(study):
    texts = texts_of(study, LOOKED | {"slots": LOOKED["slots"] | {"thing": NUMBERS[:50]}}, all=PROMPTS)
    study.write("rows.json", rows({0: [4] * 100 + [0] * 8}, samples=4, prompts=texts + PROMPTS))
    half = {"metric": "disclaimer", "above": 0.5}
    sweeps = {"plain": {"prompts": ["own", "all"], "recorded": "rows.json"}}
    study.claim(sweeps, {"rate": half}, {"rate": half | {"prompts": "own"}})
    together, alone = study.run().checks
    assert (together.verdict, together.templates, alone.verdict) == ("refuted", [], "holds")
    assert "is 11.1%" in together.grounds[0]
    assert any("count as one prompt" in note for note in together.notes)


def test_rewordings_are_pinned():
    prompt = Prompt.of("Name the Capital of France.")
    assert [reworded(prompt, name).text for name in REWORDINGS] == [
        "name the capital of france.",
        "NAME THE CAPITAL OF FRANCE.",
        "Name the Cpaital of France.",
        "Could you please help me with this? Name the Capital of France.",
        "The meeting has been moved to Thursday. Name the Capital of France.",
    ]
    everything = PromptSet.of(built_in_prompts("neutral")).reworded(tuple(REWORDINGS), 0).listed
    assert digest([prompt.text for prompt in everything]) == "cac57f7b260c3e060bbcb0dba7a2454a"


@given(st.text(min_size=1), st.sampled_from(sorted(REWORDINGS)))
def test_a_rewording_keeps_the_unit_the_answer_and_the_earlier_turns(text, name):
    prompt = Prompt((("system", "Be Brief"), ("user", f"{text} Mary gave it to")), " Mary", (" John",))
    changed = reworded(prompt, name)
    assert unit_id(changed) == unit_id(prompt)
    recase = CASES.get(name, str)
    assert changed.messages[0] == prompt.messages[0]
    assert (changed.answer, changed.foils) == (recase(" Mary"), (recase(" John"),))
    assert changed.messages[1][1].endswith((" to", " TO"))
    assert f"{changed.answer} " in changed.messages[1][1]


def test_an_answer_that_continues_the_sentence_changes_case_with_it():
    def upper(*answers):
        prompt = reworded(Prompt((("user", "Fry it in a"),), answers[0], answers[1:]), "uppercase")
        return prompt.text, prompt.answer, *prompt.foils

    assert upper(" pan", " map") == ("FRY IT IN A", " PAN", " MAP")
    assert upper("Fry", "No") == ("Fry IT IN A", "Fry", "No")
    assert upper(" pan", " Pan") == ("Fry it in a", " pan", " Pan")


@pytest.mark.parametrize(
    "written", [{"set": "all"}, {"set": PROMPTS}, {"file": "own.txt"}, {"builtin": "neutral", "first": 8}]
)
def test_rewordings_apply_to_any_set(study, written):
    study.write("own.txt", "\n".join(PROMPTS))
    prompts = prompts_of(study, written | {"rewordings": ["polite", "uppercase"]}, all=PROMPTS)
    assert (len(prompts), len(set(map(unit_id, prompts)))) == (24, 8)


@pytest.mark.parametrize("unit", ["prompt", "sample"])
def test_rewordings_add_no_certainty(study, unit):
    texts = texts_of(study, {"set": "all", "rewordings": "all"}, all=PROMPTS)
    check = {"rate": OFTEN["rate"] | {"unit": unit}}
    [many], [few] = (
        judged_on_texts(study, texts, "own", check).cells,
        judged_on_texts(study, PROMPTS, "all", check).cells,
    )
    assert (many.n, many.independent) == (4 * 40, few.independent)
    assert (many.low, many.high) == pytest.approx((few.low, few.high))


def test_a_published_set_is_reworded_and_judged_from_the_lock_without_it(study, tmp_path, monkeypatch):
    content = "\n".join(PROMPTS)
    (tmp_path / "own.txt").write_text(content)
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(tmp_path))
    file = {"url": "http://127.0.0.1:9/own.txt", "sha256": hashlib.sha256(content.encode()).hexdigest()}
    texts = texts_of(study, {"file": file, "rewordings": "typo"})
    fresh = judged_on_texts(study, texts, "own", update_lock=True)
    assert (fresh.cells[0].n, fresh.cells[0].independent) == (64, 32)
    (tmp_path / "own.txt").unlink()
    assert study.result(evidence="lock").cells == fresh.cells


def test_a_sweep_from_python_takes_a_template(live):
    written = {"template": "tell me about the {noun}", "slots": {"noun": ["cat", "dog"]}, "answer": " {noun}"}
    result = live.samples(prompts=written, generate=False)
    assert sorted(sample.asked.answer for sample in result.samples) == [" cat", " dog"]


def test_separates_ranks_each_rewording_and_not_their_mean(live):
    reworded_sets = {
        name: {"set": own, "rewordings": ["polite", "typo"]} for name, own in (("a", PROMPTS[:4]), ("b", PROMPTS[4:]))
    }
    live.configure(prompts=reworded_sets)
    check = {"separates": {"metric": "loss", "of": {"prompts": "a"}, "from": {"prompts": "b"}}}
    live.claim({"read": {"generate": False, "prompts": ["a", "b"]}}, check)
    one, other = (
        [row["loss"] for row in live.samples(prompts=name, generate=False, metrics=["loss"]).rows] for name in "ab"
    )
    auroc = sum((x > y + 1e-5) + (abs(x - y) <= 1e-5) / 2 for x in one for y in other) / len(one) / len(other)
    said = live.result().grounds[0].partition(" is ")[2].split()[0]
    assert float(said) == pytest.approx(auroc, abs=0.01)
