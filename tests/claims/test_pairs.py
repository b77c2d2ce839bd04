"""Prompts with sources, the spans of their fields, slots that must differ, and files with other columns."""

import itertools
import json
from collections import Counter
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from octopus_check import Session
from octopus_check.claims.prompts.pairs import field_span, has_source, row_of, source_of, written_prompt
from octopus_check.claims.prompts.prompt_files import as_prompt
from octopus_check.claims.prompts.rewordings import REWORDINGS, reworded
from octopus_check.claims.prompts.templates import slot_labels
from octopus_check.claims.prompts.written import TemplateSet
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.inputs import Inputs
from octopus_check.explore.challenging.rewriting import _Dumper
from octopus_check.review.trees import PromptList, Trees
from tests.support.studies import mirrored
from tests.support.templates import prompts_of

NAMES = ["Mary", "John", "Anne", "Paul"]
KEY = "When Mary and John left, John gave a key to"
PAIR = {"user": KEY, "source": "When Mary and John left, Mary gave a key to", "answer": " Mary", "Subject": "John"}
GAVE = {
    "template": "When {a} and {b} left, {b} gave a key to",
    "source": "When {a} and {b} left, {c} gave a key to",
    "answer": " {a}",
    "foils": [" {b}"],
    "slots": dict.fromkeys("abc", NAMES),
    "distinct": ["a", "b", "c"],
}
THEIRS = [",clean,corrupted,Right Idx,note", "7,year 13,year 14,97,x", "8,year 13,year 15,3,y", "9,year 16,year 17,8,z"]
MAPPED = {"user": "clean", "source": "corrupted"}


def words_at(prompt, name, occurrence=None):
    start, end = field_span(prompt, name, occurrence)
    return start, prompt.messages[-1][1][start:end]


def set_of(study, written):
    study.configure(prompts={"own": written})
    with Session() as session:
        return session.study(study.folder).prompts["own"]


def theirs(study, lines=THEIRS, **columns):
    study.write("theirs.csv", "\n".join(lines))
    return {"file": "theirs.csv", "columns": MAPPED | columns}


def test_a_source_replaces_only_the_last_message():
    prompt = as_prompt(PAIR | {"system": "Be brief."})
    assert source_of(prompt).messages == (("system", "Be brief."), ("user", PAIR["source"]))


@pytest.mark.parametrize(
    ("source", "problem"), [("", "has no `source`"), (3, "is not text"), (" the cat", "is the prompt itself")]
)
def test_a_source_is_checked_only_when_it_is_asked_for(study, source, problem):
    study.write("rows.jsonl", '{"user": "the dog"}\n' + json.dumps({"user": "the cat", "source": source}))
    _, prompt = prompts_of(study, {"file": "rows.jsonl"})
    with pytest.raises(ClaimError, match=problem) as raised:
        source_of(prompt)
    assert "rows.jsonl:2" in row_of(prompt) in str(raised.value)


def test_the_place_of_a_row_and_the_new_keys_leave_old_digests_alone():
    prompt = as_prompt(PAIR | {"resource": "x", "sources": "y"})
    moved = replace(prompt, where="rows.csv:9")
    assert moved.details == digest(" Mary", [], sorted(prompt.fields.items()))
    assert (moved, PromptList.of([moved])) == (prompt, PromptList.of([prompt]))
    changed = [replace(prompt, source="a"), replace(prompt, other_answers=(" her",)), prompt]
    assert len({each.details for each in changed}) == len({PromptList.of([each]).digest for each in changed}) == 3


@pytest.mark.parametrize("rewording", REWORDINGS)
def test_a_source_is_reworded_alike(rewording):
    prompt = reworded(as_prompt(PAIR), rewording)
    words = zip(prompt.text.split(), source_of(prompt).text.split(), strict=True)
    assert [other.lower() for own, other in words if own != other] == ["mary"]
    start, word = words_at(prompt, "subject", 2)
    assert (sorted(word.lower()), prompt.text[start - 2]) == (sorted("john"), ",")


def test_a_source_gets_the_slip_of_its_prompt():
    prompt = reworded(as_prompt({"user": "a boat is at sea", "source": "a big boat is in"}), "typo")
    assert (prompt.text, source_of(prompt).text) == ("a baot is at sea", "a big baot is in")


def test_an_added_sentence_holds_no_field():
    prompt = reworded(as_prompt({"user": "I saw you", "who": "you"}), "polite")
    assert words_at(prompt, "who") == (len(prompt.text) - 3, "you")
    assert (
        words_at(reworded(as_prompt({"user": "die Straße da", "x": "da", "answer": " a"}), "uppercase"), "x")[0] == 12
    )


@pytest.mark.parametrize(
    ("text", "value", "start"),
    [("Johnson met John's dog", "John", 12), ("in 1352 or 13", 13, 11), ("我爱北京", "北京", 2)],
)
def test_a_field_is_found_as_whole_words(text, value, start):
    assert words_at(as_prompt({"user": text, "my field": value}), "My-Field") == (start, str(value))


@pytest.mark.parametrize(
    ("name", "occurrence", "problem"),
    [
        ("subject", None, "occurs 2 times"),
        ("subject", 3, "no occurrence 3"),
        ("subject", 0, "no occurrence 0"),
        ("subjct", None, "unknown field 'subjct'"),
        ("blank", None, "is blank"),
        ("lower", 1, "is not among the words"),
    ],
)
def test_a_field_that_is_not_there_once_is_an_error(name, occurrence, problem):
    with pytest.raises(ClaimError, match=problem) as raised:
        field_span(as_prompt(PAIR | {"blank": " ", "lower": "john"}), name, occurrence)
    assert KEY in str(raised.value)


def test_a_slot_is_found_by_its_placeholder(study):
    slots = {"source": ["cat"], "pair": [{"one": "cat", "two": "dog"}]}
    [prompt] = prompts_of(
        study, {"template": "A cat, {source} and {pair.one}", "answer": " {pair.two}", "slots": slots}
    )
    assert [words_at(prompt, name) for name in ("source", "pair.One")] == [(7, "cat"), (15, "cat")]
    assert not has_source(prompt)
    with pytest.raises(ClaimError, match="is not among the words"):
        field_span(prompt, "pair.two", None)


@settings(max_examples=40, deadline=None)
@given(st.data())
def test_the_choices_are_the_valid_fillings_each_once(data):
    apart = data.draw(st.lists(st.sampled_from("abcz"), min_size=2, unique=True))
    values = list("VWXYZ"[: data.draw(st.integers(len(apart), 5))])
    slots = {name: data.draw(st.permutations(values)) for name in "abcz"}
    written = {"template": "{b} {a} {c}", "source": "{z} only", "slots": slots, "distinct": apart}
    space = TemplateSet.model_validate(written).resolved({}, 0).space
    fillings = [dict(zip("abc", each, strict=True)) for each in itertools.product(values, repeat=3)]
    valid = [each for each in fillings if max(Counter(each.get(name) for name in apart).values()) == 1]
    texts = [space.prompt(choices).text for choices in space.all_choices()]
    assert sorted(texts) == sorted("{b} {a} {c}".format(**each) for each in valid)
    for choices in space.all_choices():
        prompt, labels = space.prompt(choices), space.labels(choices)
        assert labels == slot_labels(prompt) == dict(zip("bac", prompt.text.split(), strict=True))
        assert space.source.choices(space.source.numbers(choices)) == choices
        assert len({(labels | {"z": source_of(prompt).text[0]})[name] for name in apart}) == len(apart)


def test_a_template_gives_each_filling_a_source(study):
    prompts = prompts_of(study, GAVE)
    assert len(prompts) == 12
    assert {source_of(prompt).text.split()[5] for prompt in prompts} == set(NAMES)
    assert set(prompts_of(study, GAVE | {"sample": 5})) < set(prompts)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"distinct": ["a", "b"]}, "is empty or the prompt itself"),
        ({"distinct": ["a", "d"]}, "unknown slot 'd'"),
        ({"distinct": ["a"]}, "two slots or more"),
        ({"slots": GAVE["slots"] | {"c": NAMES[1:]}}, "must list the same values, and a and c do not"),
        ({"slots": dict.fromkeys("abc", NAMES[:2])}, "cannot all differ"),
        ({"source": "{c} {d}"}, "unknown slot 'd'"),
        ({"slots": GAVE["slots"] | {"source": NAMES}}, "this name is taken"),
    ],
)
def test_a_template_that_gives_no_pairs_is_refused(study, change, problem):
    with pytest.raises(ClaimError, match=problem):
        prompts_of(study, GAVE | change)


@pytest.mark.parametrize("written", [GAVE, {"set": [PAIR | {"b": "John", "answer": [" Mary", " her"]}]}])
def test_a_prompt_that_is_written_out_keeps_its_source_and_answers(study, written):
    for prompt in prompts_of(study, written | {"rewordings": ["polite", "uppercase"]})[-3:]:
        study.write("octopus.yaml", yaml.dump({"prompts": {"own": [written_prompt(prompt)]}}, Dumper=_Dumper))
        with Session() as session:
            [again] = session.study(study.folder).prompts["own"].listed
        assert (source_of(again).text, again.answers) == (source_of(prompt).text, prompt.answers)
        assert field_span(again, "b", 2) == field_span(prompt, "b", 2)


def test_a_file_with_columns_keeps_the_first_of_each_prompt(study):
    ranges = {"answer": {"above": "right_idx", "to": 99}, "foils": {"from": 0, "to": "Right Idx"}, "kind": "note"}
    first, second = prompts_of(study, theirs(study, **ranges))
    assert (first.answers, first.fields) == (("98", "99"), {"source": "year 14", "kind": "x"})
    assert (second.answer, second.foils[0], second.foils[-1]) == ("09", "00", "08")
    assert set_of(study, theirs(study) | {"first": 1, "rewordings": "all"}).repeats == 1


def test_columns_give_several_answers_and_replace_the_files_own(study):
    lines = ["clean,corrupted,a,b,ids,foil,text", """x,y,"[' p', ' q']","[1, 2]","[3, 4]",no,t"""]
    [prompt] = prompts_of(study, theirs(study, lines, answer=["a", "b"], foils={"token_id": "ids"}))
    assert (prompt.answers, prompt.foils) == ((" p", " q", "[1, 2]"), ("<token 3>", "<token 4>"))
    assert prompt.fields == {"source": "y", "text": "t"}


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"answer": "wrong"}, r"theirs.csv:1: .*unknown column 'wrong'.*clean, corrupted, note, right_idx"),
        ({"answer": {"token_id": "note"}}, "theirs.csv:2: answer: 'x' is not a token id"),
        ({"answer": {"above": "note", "to": 9}}, "theirs.csv:2: note: 'x' is not a whole number"),
        ({"answer": {"above": "right_idx", "to": 97}}, "theirs.csv:2: .* has no number"),
        ({"answer": {"from": 0, "to": 10**8}}, "over 1,000 numbers"),
        ({"answer": {"from": -1, "to": 9}}, "must not be negative"),
        ({"answer": {"above": 1}}, "a range needs"),
        ({"answer": {"from": 0, "to": 99}, "foils": "right_idx"}, "the foil '97' is the answer itself"),
        ({"source": ["clean"]}, "give the name of one column"),
        ({"prompt": "note"}, "'user' is listed twice"),
    ],
)
def test_columns_that_do_not_fit_are_refused(study, columns, problem):
    with pytest.raises(ClaimError, match=problem):
        prompts_of(study, theirs(study, **columns))


def test_token_ids_are_not_reworded_in_their_words(study):
    written = theirs(study, answer={"token_id": "right_idx"})
    assert len(prompts_of(study, written | {"rewordings": "polite"})) == 4
    with pytest.raises(ClaimError, match="`typo` could change the word"):
        prompts_of(study, written | {"rewordings": "typo"})


def test_a_published_set_is_known_by_its_columns_too(study, monkeypatch, tmp_path):
    file, inputs = mirrored(study, monkeypatch, "theirs.csv", THEIRS), Inputs(tmp_path)
    mappings = [MAPPED, MAPPED | {"source": "note"}, MAPPED | {"answer": {"token_id": "right_idx"}}]
    sets = [set_of(study, file | {"columns": each}) for each in mappings]
    assert len({each.published.sha256 for each in sets} | {file["file"]["sha256"]}) == 4
    assert Trees().of(sets[0].published) != Trees().of(sets[1].published)
    fetched = list(map(inputs.fetched, sets))
    assert [source_of(each.listed[0]).text for each in fetched] == ["year 14", "x", "year 14"]
    assert [each.repeats for each in fetched] == [1, 1, 1]
