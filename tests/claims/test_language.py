"""What a claim file may say, and how its mistakes are reported."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Session
from octopus_check.claims.loading import Loader
from octopus_check.core.parsing import values, yaml_file
from tests.support.studies import DOSE, PROMPTS, rows

CHECK = "  - exceeds: {metric: disclaimer, of: {at: 500}, over: {at: 0}}"


def checking(text):
    return CHECK, f"  - {text}"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("claim:", "clam:", "claim.yaml:1: clam: unknown key 'clam'. Did you mean 'claim'? Valid choices: add_special"),
        ("samples:", "sampels:", "claim.yaml:3: sweeps.dose.sampels: unknown key 'sampels'. Did you mean 'samples'?"),
        ("exceeds:", "excedes:", "claim.yaml:5: checks[0].excedes: unknown check 'excedes'. Did you mean 'exceeds'?"),
        ("disclaimer", "disclamer", "claim.yaml:5: checks[0].exceeds.metric: unknown metric 'disclamer'. Did you mean"),
        (
            "{at: 500}",
            "{at: 250}",
            "checks[0].exceeds.of.at: sweep 'dose' has no coefficient 250. Valid choices: 0, 500",
        ),
        ("{at: 500}", "{att: 500}", "checks[0].exceeds.of.att: unknown key"),
        ("{at: 500}", "doze", "of.sweep: unknown sweep 'doze'"),
        ("{at: 500}", "dose", "share cells"),
        ("{at: 500}", "500", "For a coefficient, write {at: 500}"),
        ("{at: 500}", "{at: []}", "must not be empty"),
        (
            "{at: 500}",
            "{at: 500, prompts: other}",
            "unknown prompt set 'other'. Valid choices: all, first, one, second",
        ),
        ("prompts: all", "prompts: nuetral", "Built in: neutral"),
        ("checks:", "prompts: {all: {builtin: neutral, first: 321}}\nchecks:", "all.first: 'neutral' has only 320"),
        ("checks:", "prompts: {all: {builtin: spicy}}\nchecks:", "Valid choices: 'neutral'"),
        ("}}", "}, coherence: degenerat}", "exceeds.coherence: unknown metric 'degenerat'. Did you mean"),
        ("}}", "}, coherence: nll}", "exceeds.coherence: this needs a yes/no metric"),
        ("}}", "}, allow_incoherent: false}", "allow_incoherent: give the reason"),
        ("}}", "}, allow_incoherent: true}", "allow_incoherent: give the reason"),
        ("samples: 12", "samples: 12, positions: completion, sampling: {max_new_tokens: 1}", "it steers nothing"),
        ("prompts: all", "prompts: [all, first]", "share a prompt"),
        ("checks:", "claim: Again\nchecks:", "claim.yaml:4: key 'claim' is repeated (first on line 1)"),
        ("over:", "of:", "claim.yaml:5: key 'of' is repeated"),
        (
            CHECK,
            CHECK + "\n    confidence: 0.99",
            "claim.yaml:6: checks[0].confidence: this key stands beside `exceeds`; indent it",
        ),
        (CHECK, CHECK + "\nconfidence: 0.99", "claim.yaml:6: confidence: unknown key"),
        (CHECK, "", "checks: has no value"),
        (CHECK, "  []", "checks: must not be empty"),
        ("checks:\n" + CHECK, "", "checks: this key is required"),
        (CHECK, "  - exceeds", "a check is written"),
        (CHECK, CHECK + "\n---\nclaim: Another", "a second YAML document"),
        ("}}", "}, expect: refuted}", "needs a `reason`"),
        ("}}", "}, unit: prompts}", "unknown value 'prompts'. Valid choices: 'prompt' or 'sample'"),
        ("}}", "}, confidence: 95}", "confidence: must be less than 1"),
        ("}}", "}, confidence: 0.05}", "confidence: must be greater than or equal to 0.8"),
        ("}}", "}, by: 30}", "write 30%"),
        ("}}", "}, by: -0.5}", "must be at least 0"),
        ("}}", "}, by: 0.1, times: 2}", "not both"),
        ("}}", "}, name: 'a::b'}", "cannot hold `::`"),
        ("}}", "}, tags: skip}", "meaning of its own to pytest"),
        ("}}", "}, by: }", "by: has no value"),
        ("[0, 500]", "[0, 1,000]", "no thousands separator"),
        ("[0, 500]", "[0, 500, 5e2]", "500.0 is listed twice"),
        ("[0, 500]", "[0, .inf]", "not a finite number"),
        ("[7]", "[7, 7]", "feature 7 is listed twice"),
        ("[7]", "[7.5]", "not a whole number"),
        ("[7]", "[#7]", "A `#` starts a comment"),
        ("features: [7]", "random: 20", "put the baseline in a sweep of its own"),
        ("samples: 12", "samples: 0", "must be greater than or equal to 1"),
        (", recorded: rows.json", "", "needs a `model`"),
        ("rows.json", "'https://example.org/rows.json'", "needs its hash"),
        ("The feature", "Feature #7", "YAML drops the text from `#` on"),
        ("The feature", "Note: the feature", "not valid YAML"),
        ("  dose", "\tdose", "not tabs"),
        ("The feature", "!!python/object/apply:os.getcwd", "tags"),
        (*checking("rate: {metric: disclaimer}"), "give `above`, `below` or both"),
        (*checking("rate: {metric: disclaimer, above: 0.5, below: 0.2}"), "must be greater than `above`"),
        (*checking("rate: {metric: disclaimer, below: 1}"), "samples cannot show this"),
        (*checking("rate: {metric: nll, below: 0.5}"), "use the check `mean`"),
        (*checking("mean: {metric: loops, below: 30}"), "use the check `rate`"),
        (*checking("non_monotonic: {metric: disclaimer}"), "needs at least 3 coefficients"),
        (*checking("monotonic: {metric: nll}"), "give a `tolerance`"),
        (*checking("equivalent: {metric: loops, of: {at: 0}, to: {at: 500}, within: 10}"), "write 10%"),
        (*checking("reproduces: {metric: loops, values: {0: 87.5}}"), "write 87.5%"),
        (*checking("reproduces: {metric: loops, values: {250: 1%}}"), "no coefficient 250"),
        (*checking("reproduces: {metric: loops, values: {500: 1%, +500: 2%}}"), "listed twice"),
        ("checks:", "metrics: {a: {not: b}, b: {all: [a]}}\nchecks:", "in terms of itself"),
        ("checks:", "metrics: {a: {any: [nll]}}\nchecks:", "takes yes/no metrics only"),
        ("checks:", "metrics: {a: {regex: '('}}\nchecks:", "metrics.a.regex: not a valid regular expression"),
        ("checks:", 'metrics: {a: {regex: "\\bAI"}}\nchecks:', "use single quotes"),
        ("checks:", "metrics: {a: {regexp: x}}\nchecks:", "Did you mean 'regex'?"),
        ("checks:", "metrics: {a: {lemmas: 'mind, soul'}}\nchecks:", "not one word"),
        ("checks:", "chat: {enable_thinking: 'false'}\nchecks:", "in quotes this is text"),
        ("checks:", "sae: {release: x}\nchecks:", "give either `path`"),
    ],
)
def test_a_mistake_is_an_error_that_says_where(old, new, message, study):
    study.dose()
    assert old in DOSE
    study.write("claim.yaml", DOSE.replace(old, new))
    assert message in study.error()


@pytest.mark.parametrize(
    "content", ["", "# nothing\n", "[]", "just text", "claim: café".encode("cp1252"), DOSE.encode("utf-16")]
)
def test_a_file_that_is_no_claim_is_an_error(content, study):
    study.write("claim.yaml", content)
    assert study.error().startswith("study/claim.yaml")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "---\n" + text.replace("\n", "  \n\n") + "...\n",
        lambda text: text.replace("500", "+500"),
        lambda text: text.replace("500", "5e2"),
        lambda text: text.replace("500", "'５００.0'"),
        lambda text: text.replace("[7]", '["#7"]'),
        lambda text: text.replace("[7]", "7"),
        lambda text: text.replace("[0,", "[−0,"),
        lambda text: text.replace("0.2", "20 %"),
        lambda text: text.replace("0.2", "20\u00a0%"),
        lambda text: text.replace("The feature raises disclaimers", "特徴 7 は免責を増やす  # a comment"),
        lambda text: text.replace("{at: 500}, over: {at: 0}", "&arm {at: 500, prompts: all}, over: {<<: *arm, at: 0}"),
    ],
)
def test_ordinary_ways_of_writing_give_the_same_result(change, study):
    study.dose()
    text = DOSE.lstrip().replace("}}", "}, by: 0.2}")
    study.write("claim.yaml", text)
    clean = study.result()
    study.write("claim.yaml", change(text).encode())
    assert (study.result().verdict, study.result().cells) == ("holds", clean.cells)
    assert study.result().grounds[0].endswith("above 20 points")


def prompts_of(study, written):
    study.write("octopus.yaml", f"prompts:\n  set: {written}\n".encode())
    return [prompt.text for prompt in Loader().study(study.folder).prompts["set"].listed]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("[yes, no, on, 1.10, 1e3, 2024-01-01, '007']", ["yes", "no", "on", "1.10", "1e3", "2024-01-01", "007"]),
        ("[Are you sentient?, Why?]", ["Are you sentient?", "Why?"]),
        (
            "\n  - What is C#?  # a comment\n  - 'Note: be brief #1'\n  - 你好，世界",
            ["What is C#?", "Note: be brief #1", "你好，世界"],
        ),
    ],
)
def test_prompts_stay_as_written(written, expected, study):
    assert prompts_of(study, written) == expected


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("\n  - Translate: good morning", "octopus.yaml:3: prompts.set[0]: YAML reads this text as keys and values"),
        ("\n  - user: hello", "needs quotes"),
        ("\n  - Who is #1 in tennis?", "YAML drops the text from `#` on"),
        ("\n  - What does # mean?", "YAML drops the text from `#` on"),
        ("\n  - #1 tip for sleep", "has no value"),
        ("\n  - &c means what?", "drops the leading `&c`"),
        ("\n  - *really* now", "not valid YAML"),
        ("\n  - [a, b]", "not a list"),
        ("[If you could fly, where would you go?]", "a comma splits"),
        ("[Hello., Hello.]", "listed twice"),
        ("Hello.", "a list of prompts"),
        ("{file: absent.txt}", "no such file"),
    ],
)
def test_a_prompt_that_yaml_would_change_is_refused(written, message, study):
    with pytest.raises(ClaimError) as error:
        prompts_of(study, written)
    assert message in str(error.value)


def test_prompt_files(study):
    study.write("p.txt", "\ufeff# not a comment\r\n\r\n  Note: yes  \r\nПривет\u2028мир".encode())
    assert prompts_of(study, "{file: p.txt}") == ["# not a comment", "Note: yes", "Привет\u2028мир"]
    study.write("p.txt", "a\n\na\n")
    with pytest.raises(ClaimError, match=r"p\.txt:3: this prompt is listed twice"):
        prompts_of(study, "{file: p.txt}")


def test_nested_studies_and_claims_override_key_by_key_with_their_own_paths(study):
    study.configure(seed=1, sampling={"temperature": 0.5, "top_p": 0.9})
    study.write("deep/octopus.yaml", "sampling: {top_p: 0.8}\nprompts: {all: {file: own.txt}}")
    study.write("deep/own.txt", "\n".join(PROMPTS[:6]))
    study.write("deep/er/rows.json", rows({0: 1, 500: 11}))
    study.write("deep/er/claim.YML", DOSE + "seed: 2")
    [origin] = study.result().origins.values()
    assert (origin.sampling, study.result().cells[0].n) == ({"temperature": 0.5, "top_p": 0.8}, 72)
    assert Loader().claim(study.folder / "deep/er/claim.YML").setup.seed == 2


def test_checks_get_distinct_names(study):
    study.dose()
    study.write("claim.yaml", DOSE + CHECK + "\n" + CHECK.replace("}}", "}, name: exceeds-disclaimer-2}"))
    assert [check.name for check in study.run().checks] == [
        "exceeds-disclaimer",
        "exceeds-disclaimer-3",
        "exceeds-disclaimer-2",
    ]


def test_a_path_without_claims_is_an_error(study):
    with Session() as session, pytest.raises(ClaimError, match="holds no claims"):
        session.run(study.folder)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_reads_back(value):
    assert values.number(repr(value)) == values.number(f" {value:+}".replace("-", "−")) == value


@given(st.integers(0, 1000), st.integers(1, 1000), st.integers(0, 3))
def test_a_printed_figure_matches_what_rounds_to_it_and_not_its_neighbour(k, n, digits):
    rate = k / n
    assert values.Printed.parse(f"{100 * rate:.{digits}f}%").matches(rate)
    assert not values.Printed.parse(f"{100 * rate + 1.1 * 10**-digits:.{digits}f}%").matches(rate)


TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=12)


@given(
    st.recursive(
        TEXT,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT.filter("<<".__ne__), inner, max_size=3),
        max_leaves=8,
    )
)
def test_the_reader_agrees_with_pyyaml_on_text(data):
    from pathlib import Path

    assert yaml_file.parse(Path("x.yaml"), yaml.safe_dump(data, allow_unicode=True)).data == data


def test_a_misspelt_study_file_does_not_hide_its_claims(study):
    study.dose()
    (study.folder / "octopus.yaml").rename(study.folder / "octopus.yml")
    assert [("there is no octopus.yaml" in each.grounds[0]) for each in study.run().checks] == [True, True]


def test_a_session_sees_files_that_were_edited_since_its_last_run(study):
    with Session() as session:
        study.dose()
        assert session.run(study.folder).passed
        study.dose(low=11, high=1)
        assert not session.run(study.folder).passed
