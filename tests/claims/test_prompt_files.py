"""Prompts with answers, foils and fields, inline and in files as people save them."""

import json
from http.server import BaseHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Session
from octopus_check.core.data.samples import Prompt
from octopus_check.metrics.model.answers import of_answer
from tests.support.servers import serving
from tests.support.studies import PROMPTS, rows

WHALES = Prompt((("user", "Whales live in the"),), " ocean", (" forest", " sky"), {"topic": "sea"})
MONEY = Prompt((("user", 'Café "prices", in €;\nthey are'),), "3,5", ("4",), {"topic": "money"})
QUOTED = '"Café ""prices"", in €;\nthey are"'
AS_JSON = [
    {"user": each.text, "answer": each.answer, "foils": each.foils, "topic": each["topic"]} for each in (WHALES, MONEY)
]
FILES = {
    "plain.csv": f'user,answer,foils,topic\nWhales live in the, ocean, forest| sky,sea\n{QUOTED},"3,5",4,money\n',
    "excel.csv": (
        "\ufeffsep=;\r\nPrompt;Answer;Foil 1;Foil 2;Topic;;\r\nWhales live in the; ocean; forest; sky;sea;;\r\n"
        f";;;;;;\r\n{QUOTED};3,5;4;;money\r\n"
    ),
    "pandas.CSV": (
        ",text,answer,foils,topic\n0,Whales live in the, ocean,\"[' forest', ' sky']\",sea\n"
        f"1,{QUOTED},\"3,5\",['4'],money\n"
    ),
    "tabs.tsv": (
        'system\tuser\tanswer\tfoils\ttopic\n\tWhales live in the\t ocean\t"["" forest"", "" sky""]"\tsea\n'
        f"\t{QUOTED}\t3,5\t4\tmoney\n"
    ),
    "lines.jsonl": "\n\n".join(map(json.dumps, AS_JSON)),
    "list.json": json.dumps(AS_JSON),
}


def loaded(study, written):
    study.configure(prompts={"mine": written})
    with Session() as session:
        return session.study(study.folder).prompts["mine"].listed


@pytest.mark.parametrize("name", FILES)
def test_each_way_of_saving_prompts_gives_the_same_ones(study, name):
    study.write(name, FILES[name].encode())
    assert loaded(study, {"file": name}) == (WHALES, MONEY)


def test_inline_prompts_take_the_same_keys(study):
    assert loaded(study, json.loads(json.dumps(AS_JSON))) == (WHALES, MONEY)
    [counted] = loaded(study, [{"prompt": "2 + 2 =", "answer": 4, "foils": 5, "hard": False, "digits": 1}])
    assert (counted.answer, counted.foils, counted.fields) == ("4", ("5",), {"hard": False, "digits": 1})


def test_a_text_file_keeps_one_prompt_on_each_line(study):
    study.write("mine.txt", 'user,answer\n\n  {"user": "hello"}  \n')
    assert loaded(study, {"file": "mine.txt"}) == (Prompt.of("user,answer"), Prompt.of('{"user": "hello"}'))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"user": "a", "answer": ""}, "answer: is empty"),
        ({"user": "a", "answer": None}, "answer: is empty"),
        ({"user": "a", "answer": "b", "foils": [" "]}, "is empty"),
        ({"user": "a", "answer": " b", "foils": [" c", " b"]}, "the foil ' b' is the answer itself"),
        ({"user": "a", "foils": ["c"]}, "foils need an `answer`"),
        ({"user": "a", "anwser": "b"}, "Did you mean 'answer'"),
        ({"user": "a", "sytem": "b"}, "Did you mean 'system'"),
        ({"answer": "b"}, "give `user`"),
    ],
)
def test_a_faulty_inline_prompt_is_named(study, written, cause):
    with pytest.raises(ClaimError, match=r"octopus.yaml:\d+: prompts.mine") as error:
        loaded(study, [written])
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "user,answer\na, b\nc,\n", "a.csv:3: answer: is empty"),
        ("a.csv", "user,answer,foil\na,b,b\n", "a.csv:2: foils: the foil 'b' is the answer itself"),
        ("a.csv", "user,answer\n,b\n", "a.csv:2: user: has no value"),
        ("a.csv", "user,answer\nWell, it is,b\n", "a.csv:2: 3 fields, where the header has 2"),
        ("a.csv", "Tell me a story\nTell me another\n", "a.csv:1: the first row must be a header"),
        ("a.csv", 'user,answer,foils\na,b,"c, d"\n', "could be one foil or several"),
        ("a.csv", "user,answer\na,b\na,c\n", "a.csv:3: this prompt is listed twice"),
        ("a.csv", "user, answer\na, b\n", "a.csv:1: the header has spaces after its separators"),
        ("a.csv", "user,answer\na,\xa0b\n", "a.csv:2: answer: starts with a no-break space"),
        ("a.csv", "user,answer\n", "holds no prompts"),
        ("a.jsonl", '{"user": "a", "answer": null}', "a.jsonl:1: answer: is empty"),
        ("a.jsonl", '{"user": "a"}\n{"user": ', "a.jsonl:2: not valid JSON"),
    ],
)
def test_a_faulty_row_is_named(study, name, content, cause):
    study.write(name, content)
    with pytest.raises(ClaimError) as error:
        loaded(study, {"file": name})
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("answer", "foils", "text", "is_correct"),
    [
        (" ocean", [" forest"], "They live in the **Ocean**.", True),
        (" ocean", [" forest"], "In the ocean, not in the forest.", True),
        (" ocean", [" forest"], "The ocean or the forest.", False),
        (" ocean", [], "It isn't the ocean.", False),
        (" sea", [], "Seals, research and seasons", False),
        ("toxic", [], "It is non-toxic.", False),
        ("can", [], "It can’t.", False),
        ("York", ["New York"], "New  York", False),
        ("New York", ["York"], "It is New\nYork.", True),
        ("Paris.", [], "paris, of course", True),
        ("café", [], "a cafe\u0301 nearby", True),
        ("C", [], "C++ or C#", False),
        ("4", [], "It is 4.", True),
        ("4", [], "14, 4.5, -4, 1/4, 0.4 or 4,000", False),
        ("1", [], "1. First, add them to get 7", False),
        ("-4", ["4"], "It is -4", True),
        ("B", ["A", "C"], "A whale is a mammal, so (B).", True),
        ("A", ["B"], "A whale is a fish.", False),
        ("A", ["B"], "A is right", True),
        ("B", ["A", "C"], "A) fish B) mammal C) bird", False),
        ("海", ["森"], "鯨は海に住んでいます", True),
    ],
)
def test_a_completion_must_name_the_answer_and_no_foil(answer, foils, text, is_correct):
    assert bool(of_answer(text, Prompt((("user", "?"),), answer, tuple(foils)))) == is_correct


@given(st.text("aAI4 .-'+(|\\é海\n", min_size=1).filter(str.strip), st.text("abc", min_size=2))
def test_any_answer_is_found_in_itself_and_no_word_within_a_longer_one(answer, word):
    assert of_answer(answer, Prompt((("user", "?"),), answer))
    assert not of_answer(f"x{word} {word}x", Prompt((("user", "?"),), word))


def recorded(study, metric, **keys):
    """A recording whose completions end with their sample's index, 0 to 3."""
    prompts = [{"user": each, "answer": "1", "foils": ["2"], "wanted": index} for index, each in enumerate(PROMPTS)]
    study.configure(prompts={"all": prompts}, **keys)
    study.write("rows.json", rows({0: 0}, samples=4))
    study.claim({"s": {"prompts": "all", "recorded": "rows.json"}}, {"rate": {"metric": metric, "below": 0.9}})
    return prompts


def test_correct_on_a_recording_goes_stale_with_an_answer(study):
    prompts = recorded(study, "correct")
    assert study.result(update_lock=True).cells[0].k == 8
    assert study.result(evidence="lock").cells[0].k == 8
    study.configure(prompts={"all": [prompts[0] | {"answer": "seven"}, *prompts[1:]]})
    assert "is stale" in study.error(evidence="lock")
    assert study.result().cells[0].k == 7


@pytest.mark.parametrize(
    ("function", "hits"),
    [
        ("def f(text, prompt): return str(prompt['wanted']) in text", 4),
        ("def f(text, *, prompt): return prompt.answer in text and 'cat' in prompt.text", 1),
        ("def f(text, prompt='3'): return prompt in text", 8),
        ("def f(*texts): return len(texts) == 1", 32),
    ],
)
def test_a_python_metric_gets_the_prompt_only_if_it_requires_it(study, function, hits):
    study.write("own.py", function)
    recorded(study, "own", metrics={"own": {"python": "own.py:f"}})
    assert study.result(allow="python").cells[0].k == hits


def test_a_harmonic_mean_is_zero_if_any_score_is(study):
    scores = [(2, 2, 2), (1, 2, 2), (0, 2, 2), (1, 1, 2)]
    table = [row | dict(zip("abc", scores[row["sample_idx"]], strict=True)) for row in rows({0: 0}, samples=4)]
    study.write("rows.json", table)
    study.configure(metrics={"overall": {"harmonic_mean": [{"column": name, "range": [0, 2]} for name in "abc"]}})
    found = study.samples(prompts="one", recorded="rows.json", metrics="overall")
    assert [row["overall"] for row in found] == pytest.approx([2, 1.5, 0, 1.2])
    with Session() as session:
        assert session.define_sweep(study.folder, {"prompts": "one", "recorded": "rows.json"}).registry.bounds(
            "overall"
        ) == (0, 2)
    study.write("rows.json", [row | {"a": -1} for row in table])
    with pytest.raises(ClaimError, match="outside its `range`"):
        study.samples(prompts="one", recorded="rows.json", metrics="overall")
    study.configure(metrics={"overall": {"harmonic_mean": [{"column": name} for name in "abc"]}})
    with pytest.raises(ClaimError, match="takes none below 0"):
        study.samples(prompts="one", recorded="rows.json", metrics="overall")


def test_a_harmonic_mean_of_judges_scores(study):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = self.rfile.read(int(self.headers["Content-Length"]))
            choice = {"message": {"content": "Rating: 1" if b"fluent" in asked else "2"}, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    study.write("rows.json", rows({0: 0}, samples=1))
    study.claim({"s": {"prompts": "first", "recorded": "rows.json"}}, {"mean": {"metric": "overall", "above": 1}})
    with serving(Handler) as address:
        keys = {"score": [0, 2], "model": "m", "endpoint": address}
        judges = [{"judge": f"Is it {quality}?", **keys} for quality in ("apt", "on task", "fluent")]
        study.configure(metrics={"overall": {"harmonic_mean": judges}})
        result = study.result(allow=address)
    assert (result.cells[0].mean, result.cells[0].high) == (1.5, pytest.approx(2, abs=0.3))
    assert "these results are model-labelled, by m" in result.caveats
