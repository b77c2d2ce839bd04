"""The ways in which measuring, planning and `steer` save time change no result."""

import io
import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Options, Session
from octopus_check.backend.services import MetricServices
from octopus_check.cli import main
from octopus_check.cli.steering import SteeringTrial
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.data.samples import Sample
from octopus_check.metrics.base import Meter, MetricRegistry
from octopus_check.metrics.detectors import loops
from octopus_check.metrics.text import lemmas
from tests.support.studies import PROMPTS, SMOLLM, command

FILLER = "It was rather late when they finally arrived, and so they decided to wait until it stopped raining. " * 4
SENTENCES = [
    "Minds wander.\n\nThe  mice and two wolves saw women, boxes and CITIES; the cities' minds did not mind.",
    "You cannot open a can (or cans) with a well-read mind/mouse, as **the mind** knows... Never mind",
    "Let's see something that we said: a mind's eye, minds—and reminders of a mindful city.",
    "İstanbul is a city of mice.",
    "mind," * 40,
]


def spans(metric, texts, runtime):
    samples = [Sample("a prompt", text) for text in texts]
    return metric.spans(samples, Meter(MetricRegistry({}), MetricServices(runtime), samples))


@pytest.mark.parametrize(
    "cluster", [["mind"], ["mouse", "wolf", "woman", "box", "city"], ["can"], ["something", "us", "mind"]]
)
def test_excerpts_give_the_nouns_of_the_whole_text(runtime, cluster):
    texts = [text for own in SENTENCES for text in (own + " " + FILLER, FILLER + own, f"{FILLER}\n{own}\n {FILLER}")]
    whole = lemmas.parse(texts, lemmas.PIPELINE, lemmas.VERSION)
    expected = [sorted(span for lemma in cluster for span in found.get(lemma, ())) for found in whole]
    assert any(expected)
    assert spans(lemmas.Lemmas(lemmas=cluster), texts, runtime) == expected


def test_a_long_text_without_a_clusters_words_is_not_tagged(runtime, monkeypatch):
    monkeypatch.setattr(lemmas, "tag", lambda *_: pytest.fail("tagged"))
    monkeypatch.setattr(lemmas, "parse", lambda *_: pytest.fail("parsed"))
    assert spans(lemmas.Lemmas(lemmas=["mind"]), [FILLER + "A reminder."], runtime) == [[]]


@given(st.lists(st.tuples(st.text("ab -\n", min_size=1, max_size=24), st.integers(1, 24)), max_size=5))
def test_the_quick_rejections_hide_no_loop(parts):
    text = "".join(part * times for part, times in parts)
    quick = list(loops._loops(text))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loops, "_may_loop", lambda *_: True)
        patch.setattr(loops, "_character_loops", loops.CHARACTER_LOOP.finditer)
        assert quick == list(loops._loops(text))


@given(st.sampled_from(["aA", "sSſ", "σςΣ", "iIİı", "ßẞ", "kKK"]), st.data())
def test_a_text_with_no_doubled_word_has_no_loop_of_words(letters, data):
    words = st.tuples(st.sampled_from(letters), st.sampled_from([" ", "\n ", "\xa0", "\x1f"])).map("".join)
    text = "(" + "".join(data.draw(st.lists(words, min_size=6, max_size=7))).rstrip() + ")"
    has_loop = loops.PUBLISHED_WORD_LOOP.search(text) or loops.MARKED_WORD_LOOP.search(text)
    assert loops._may_repeat_a_word(text) or not has_loop


def planned(study):
    with Session(Options()) as session:
        return session.plan([claim_check for claim in session.claims(study.folder)[0] for claim_check in claim.checks])


def fitted_claim(study, **keys):
    study.configure(prompts={"of": PROMPTS[:2], "over": PROMPTS[2:4], "judged": PROMPTS[4:]})
    sweeps = {
        "feature": {"features": [3], "coefficients": [0.5], "scale": "residual", "prompts": "judged", **keys},
        "means": {"vector": {"mean_difference": {"of": "of", "over": "over"}}, "match": "feature", "prompts": "judged"}
        | keys,
    }
    metric = "cosine" if "samples" in keys else "loss"
    study.claim(sweeps, {"exceeds": {"metric": metric, "of": "feature", "over": "means"}})


@pytest.mark.parametrize("keys", [{"samples": 2}, {"generate": False}])
def test_a_plan_counts_cells_whose_direction_is_yet_to_be_fitted(live, keys):
    fitted_claim(live, **keys)
    [before], cost = planned(live)
    assert before.provisional
    assert (cost.cells + cost.texts, cost.cached + cost.texts_cached) == (8, 0)
    assert live.result().verdict != "error"
    [after], later = planned(live)
    assert not after.provisional
    assert (later.cells, later.samples, later.texts) == (cost.cells, cost.samples, cost.texts)
    assert (later.cached, later.texts_cached) == (later.samples, later.texts)


def test_a_plan_of_a_new_claim_imports_no_torch_once_the_model_has_been_seen(live):
    live.samples(features=[1], coefficients=[1], scale="residual", prompts="one", samples=1)
    fitted_claim(live, generate=False)
    program = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"
    done = command("-c", program + "; import octopus_check.cli as cli; cli.main()", "plan", live.folder)
    assert done.returncode == 0, done.text
    assert "8 cells to read" in done.stdout
    assert done.stdout.endswith("False\n")


@pytest.mark.parametrize("name", [SMOLLM, "openai-community/gpt2"])
def test_a_plans_tokens_are_those_of_transformers(runtime, name):
    from octopus_check.backend.file_tokenizer import FileTokenizer
    from octopus_check.core.data.tokenizer import PromptTokenizer

    model = runtime.sources.model(name)
    own, theirs = PromptTokenizer(name, FileTokenizer(model)), runtime.engine.tokenizer(model)
    assert own.special_tokens() == theirs.special_tokens()
    for text, form in itertools.product(SENTENCES, (PromptFormat(), PromptFormat(chat=False))):
        assert own.prompt((("user", text),), form) == theirs.prompt((("user", text),), form)
        assert own.located(text, form) == theirs.located(text, form)


def test_a_typed_line_changes_only_what_it_names():
    first = SteeringTrial(["3"], None, None, None, None, None, None, None, ["all"], 2, generate=True)
    assert vars(first.after("-0.2, 0.4\n")) == vars(first) | {"coefficients": ["-0.2", "0.4"]}
    assert vars(first.after("2 + 2, isn't it?")) == vars(first) | {"prompt": ["2 + 2, isn't it?"], "prompts": None}
    changed = first.after("--each-feature 1,2 --system 'Be brief.' --scale=absolute")
    expected = {"features": None, "each_feature": ["1", "2"], "system": "Be brief.", "scale": "absolute"}
    assert vars(changed) == vars(first) | expected
    for line, cause in (("--featur 3", "--feature'"), ("--prompt a b", "quotes"), ("--prompt 'a", "quotation")):
        with pytest.raises(ClaimError, match=cause):
            first.after(line)


def test_an_interactive_steer_keeps_its_model_and_outlives_a_mistake(live, monkeypatch, capsys):
    from octopus_check.engine import Engine

    def steered(*arguments, typed=""):
        monkeypatch.setattr(sys, "argv", ["octopus-check", "steer", str(live.folder), *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr()

    loaded, load = [], Engine._load
    monkeypatch.setattr(Engine, "_load", lambda self, source: loaded.append(source) or load(self, source))
    said = steered("--feature", 3, "-i", typed="0.9\n--feature 99999\n--feature 5 --samples 1\n")
    assert len(loaded) == 1
    assert "out of range" in said.err
    assert said.out.count("[at 0.9") == 3
    alone = steered("--feature", 5, "--coefficients", 0.9, "--samples", 1, "--cache", live.folder / "another")
    assert said.out.endswith(alone.out)
