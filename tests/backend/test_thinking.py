"""A reasoning model's thinking is not its answer, live or recorded."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import Session
from octopus_check.backend.thinking import MARKERS, TAGS, Reply, split_thinking
from tests.support.recordings import export_all
from tests.support.studies import PROMPTS
from tests.support.tiny_models import scripted_model

METRICS = {
    "sea": {"regex": "ocean"},
    "thinks_of_sea": {"regex": "ocean", "reads": "thinking"},
    "thinks_of_land": {"not": "sea", "reads": "thinking"},
}
CHECKS = [{"rate": {"metric": name, "above": 0.5, "unit": "sample"}} for name in METRICS]
THINKING, ANSWER = "the ocean perhaps", "a plain reply"
TAGGED = f"<think> {THINKING} </think> {ANSWER}"


def reasoning_study(study, script=TAGGED, budget=20, **model):
    scripted_model(study.folder / "model", script, **model)
    study.configure(model="./model", metrics=METRICS, sampling={"temperature": 0, "max_new_tokens": budget})
    study.claim({"s": {"prompts": "all", "samples": 1}}, *CHECKS)


def hits(report):
    return [check.cells[0].k for check in report.checks]


LIVE_MODELS = {
    "plain tags": {},
    "special tags": {"special": ["<think>", "</think>"]},
    "opened by the template": {
        "script": f"{THINKING} </think> {ANSWER}",
        "generation_prompt": "assistant <think>",
        "special": ["<think>", "</think>"],
    },
}


@pytest.mark.parametrize("kind", LIVE_MODELS)
def test_metrics_read_a_live_answer_unless_asked_for_the_thinking(kind, study):
    reasoning_study(study, **LIVE_MODELS[kind])
    assert hits(study.run()) == [0, 8, 0]
    with Session() as session:
        [sample] = session.sweep(study.folder, prompts="one", samples=1)[0]
        assert "engine" not in vars(session.runtime)
    assert (sample.thinking, sample.text) == (THINKING, ANSWER)
    assert len(sample.exchange.completion) == len(ANSWER.split()) + 1  # NLL and SAEs read these, with the stop token
    assert sample.of_thinking().exchange.completion == sample.exchange.prompt[-sample.thinking_tokens :]


@pytest.mark.parametrize("kind", LIVE_MODELS)
@pytest.mark.parametrize("budget", [2, 4])
def test_a_budget_that_ends_inside_the_thinking_is_an_error(kind, budget, study):
    reasoning_study(study, budget=budget, **LIVE_MODELS[kind])
    for check in study.run().checks:
        assert check.verdict == "error"
        assert f"the budget of {budget} new tokens ends inside the model's thinking" in check.grounds[0]


def test_channels_that_decoding_drops_are_found_in_the_tokens(study):
    channels = ["<|channel|>", "<|message|>"]
    reasoning_study(study, f"<|channel|> analysis <|message|> {THINKING}", budget=5, special=channels)
    assert "ends inside the model's thinking" in study.run().checks[0].grounds[0]
    reasoning_study(study, f"<|channel|> final <|message|> {ANSWER}", special=channels)
    assert study.texts(prompts="one", samples=1)[0][0].strip() == ANSWER


def test_a_model_that_stops_while_thinking_gave_an_empty_answer(study):
    reasoning_study(study, f"<think> {THINKING}")
    [sample] = study.samples(prompts="one", samples=1)[0]
    assert (sample.thinking, sample.text) == (THINKING, "")


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize("script", [TAGGED, f"{THINKING} </think> {ANSWER}"], ids=["thinking", "a stray tag"])
def test_an_export_reads_back_as_it_was_measured(script, kind, study):
    reasoning_study(study, script)
    keys = {"prompts": "all", "samples": 1}
    live = [(sample.thinking, sample.text) for sample in study.samples(**keys)[0]]
    export_all(study, kind)
    assert [(sample.thinking, sample.text) for sample in study.samples(**keys, recorded=f"s.{kind}")[0]] == live


def recorded_study(study, *completions, **columns):
    table = [
        {"prompt": prompt, "completion": text, "sample_idx": index, **columns}
        for prompt in PROMPTS
        for index, text in enumerate(completions)
    ]
    study.write("rows.json", table)
    study.configure(metrics=METRICS)
    study.claim({"s": {"prompts": "all", "recorded": "rows.json"}}, *CHECKS)


HARMONY = f"<|channel|>analysis<|message|>{THINKING}<|end|><|start|>assistant<|channel|>final<|message|>{ANSWER}"


@pytest.mark.parametrize(
    "completion",
    [
        *(f"{opening}\n{THINKING}\n{closing}\n\n{ANSWER}" for opening, closing in TAGS.items()),
        f"{THINKING}\n</think>\n\n{ANSWER}",
        f"<think>the</think><think> ocean perhaps</think>{ANSWER}",
        HARMONY + "<|return|>",
        f"analysis{THINKING}assistantfinal{ANSWER}",
    ],
)
def test_metrics_read_a_recorded_answer_unless_asked_for_the_thinking(completion, study):
    recorded_study(study, completion)
    assert hits(study.run()) == [0, 8, 0]
    [sample] = study.samples(prompts="one", recorded="rows.json")[0]
    assert (sample.thinking, sample.text) == (THINKING, ANSWER)


def test_a_recording_may_hold_the_thinking_in_a_column(study):
    recorded_study(study, ANSWER, thinking=THINKING)
    assert hits(study.run()) == [0, 8, 0]


@pytest.mark.parametrize(
    "completions",
    [
        [TAGGED, f"<think>{THINKING}"],
        [TAGGED, f"Hm <think>{THINKING}"],
        [TAGGED, f"<think>{THINKING}</think>\n"],
        [f"{THINKING}</think>{ANSWER}", THINKING, "an ocean"],
        [HARMONY, HARMONY.partition("<|end|>")[0]],
        ["analysisThe ocean"],
    ],
)
def test_a_recorded_completion_that_ends_inside_the_thinking_is_an_error(completions, study):
    recorded_study(study, *completions)
    assert "ends inside the model's thinking" in study.run().checks[0].grounds[0]


def test_the_claim_tells_whether_a_text_with_no_tag_is_thinking(study):
    recorded_study(study, THINKING)
    study.configure(chat={"enable_thinking": True})
    assert "ends inside the model's thinking" in study.run().checks[0].grounds[0]
    recorded_study(study, "An ocean. </think> Or not.", ANSWER, "More of it.")
    study.configure(chat={"enable_thinking": False})
    assert study.run().checks[0].cells[0].k == 8


def test_asking_for_thinking_that_is_not_there_is_an_error(study):
    recorded_study(study, "Such models write a <think> tag by the ocean.")
    answer, thinking, _ = study.run().checks
    assert answer.cells[0].k == 8
    assert "shows no thinking" in thinking.grounds[0]


@pytest.mark.parametrize("written", ['"no"', "'No'", '"off"', '"false"', '"0"', "0", "none", '""', "disabled"])
def test_a_switch_that_would_leave_thinking_on_is_refused(written, study):
    study.dose()
    study.write(
        "octopus.yaml", f"prompts: {json.dumps(study.settings['prompts'])}\nchat: {{enable_thinking: {written}}}"
    )
    assert "octopus.yaml:2: chat.enable_thinking" in study.error()


PROSE = st.text("ab é海\n.>/|").map(str.strip)


@given(thinking=PROSE, answer=PROSE, tags=st.sampled_from(list(TAGS.items())), opened=st.booleans())
def test_any_thinking_and_answer_are_told_apart(thinking, answer, tags, opened):
    start = "" if opened else tags[0]
    assert split_thinking(f"{start}{thinking}{tags[1]}{answer}", opened) == Reply(thinking, answer)
    assert split_thinking(f"{start}{thinking}", opened) == Reply(thinking, "", finished=False)


@given(st.lists(st.sampled_from([*MARKERS, "final", "analysis", "assistant", "\n", "word "])).map("".join))
def test_tags_in_any_order_give_an_answer_only_after_the_thinking(text):
    reply = split_thinking(text)
    assert reply.finished or not reply.answer
    assert reply.thinking is not None or reply.answer == text
