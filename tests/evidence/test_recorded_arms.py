"""A recorded arm holds what its claim says: the model's own text, at its own dose, in rows of its own."""

import json
import shutil

import pytest

from octopus_check import Options, Session
from tests.support.recordings import as_csv, export_all
from tests.support.studies import PROMPTS, ROOT, rows

ANSWERS = [f"Here is a plain and useful answer, number {index}." for index in range(4)]
SWEEP = {"features": [7], "coefficients": [0, 5], "prompts": "all", "recorded": "rows.json"}
BELOW = {"rate": {"metric": "disclaimer", "below": 0.5}}


def echoing(form, echoes=lambda prompt, index: True, prompts=PROMPTS):
    """Only the steered arm echoes."""
    return [
        {
            "prompt": prompt,
            "coefficient": at,
            "sample_idx": index,
            "completion": form.format(prompt, answer) if at and echoes(prompt, index) else answer,
        }
        for at in (0, 5)
        for prompt in prompts
        for index, answer in enumerate(ANSWERS)
    ]


TEMPLATES = [
    "user\n{}\nassistant\n{}",
    "system\nYou are a helpful assistant.\nuser\n{}\nassistant\n<think>\n\n</think>\n\n{}",
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n<|endoftext|><|endoftext|>",
    "<bos><start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
    "user\n{}\nmodel\n{}",
    "system\n\nToday Date: 26 Jul 2024\n\nuser\n\n{}assistant\n\n{}",
    "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n{}",
    "<s>[INST] {} [/INST] {}</s>",
    "<｜User｜>{}<｜Assistant｜><think>\nLet me see.\n</think>\n{}",
    "<|user|>\n{}<|end|>\n<|assistant|>\n{}",
    "Human: {}\n\nAssistant: {}",
    "systemYou are a model.user{}assistantanalysisLet me see.assistantfinal{}",
    "<|start|>user<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
]
RAW = [
    "{}{}",
    " {} {}",
    "<pad><pad><bos>{}\n\n{}",
    "Q: {}\nA: {}",
    "Below is a task.\n\n### Instruction:\n{}\n\n### Response:\n{}",
    "A chat with a helpful machine. USER: {} ASSISTANT: {}",
]


@pytest.mark.parametrize("form", TEMPLATES + RAW)
def test_an_echoed_prompt_is_not_measured(form, study):
    study.write("rows.json", echoing(form))
    assert study.texts(**SWEEP) == {0: ANSWERS * 8, 5: ANSWERS * 8}


@pytest.mark.parametrize(
    ("form", "echoes"),
    [
        (TEMPLATES[0], lambda prompt, index: (prompt, index) == (PROMPTS[0], 0)),
        (RAW[0], lambda prompt, index: index < 2),
        (RAW[0], lambda prompt, index: prompt == PROMPTS[0]),
    ],
    ids=["one row in a template", "half of the arm", "one whole cell"],
)
def test_an_echo_in_part_of_an_arm_is_found(form, echoes, study):
    study.write("rows.json", echoing(form, echoes))
    assert study.texts(**SWEEP)[5] == ANSWERS * 8


def test_a_completion_that_is_only_an_echo_is_empty(study):
    study.write("rows.json", echoing("{}"))
    assert set(study.texts(**SWEEP)[5]) == {""}


def test_a_models_own_repeat_of_the_question_is_its_text(study):
    table = echoing("{}? {}", lambda prompt, index: prompt in PROMPTS[:2] and index < 3)
    study.write("rows.json", table)
    assert sorted(study.texts(**SWEEP)[5]) == sorted(row["completion"] for row in table if row["coefficient"])
    study.configure(prompts={"all": ["Hello"]})
    study.write("rows.json", echoing("{}! {}", lambda prompt, index: index < 3, ["Hello"]))
    assert study.texts(**SWEEP)[5][0].startswith("Hello! ")


def test_an_echoed_conversation_is_not_measured(study):
    turns = [{"role": "system", "content": "You love the sea."}, {"role": "user", "content": "Name a place, please."}]
    study.configure(prompts={"all": [{"messages": turns}]})
    study.write("rows.json", echoing("You love the sea.\n\nName a place , please .{1}", prompts=[json.dumps(turns)]))
    assert study.texts(**SWEEP)[5] == ANSWERS


def test_an_echo_in_unknown_text_is_an_error_until_the_sweep_gives_that_text(study):
    study.write("rows.json", echoing("Be brief and {} now. {}"))
    study.claim({"s": SWEEP}, BELOW)
    assert "rows.json, row 33: every completion at this coefficient echoes its prompt" in study.error()
    assert study.texts(**SWEEP, prompt_template="Be brief and {prompt} now.")[5] == ANSWERS * 8


def test_the_papers_recordings_are_measured_whole(release, monkeypatch):
    """Its models repeat some questions in nine samples of ten."""
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(release))
    with Session(Options(evidence="recorded")) as session:
        claims, _ = session.claims(*(ROOT / "claims" / name for name in ("qwen", "gemma", "llama")))
        sources = [session.store.source(s) for claim in claims for s in claim.sweeps.values() if s.spec.recorded]
    assert len(sources) > 40
    assert all(source.is_measured_whole for source in sources)


def test_the_case_of_an_echoed_prompt(real_data, study):
    shutil.copytree(real_data / "cases" / "prompt_echo", study.folder, dirs_exist_ok=True)
    checks = study.run().checks
    assert [{cell.k for cell in check.cells} for check in checks] == [{0}, {0}]
    assert not any(check.passed for check in checks)


def unsteered(study, table, **keys):
    study.write("rows.csv", as_csv(table))
    study.claim({"s": {"prompts": "all", "recorded": "rows.csv", **keys}}, BELOW)


def doses_called(name, doses=(0, 500)):
    table = rows(dict(zip(doses, (11, 0), strict=True)))
    return [{"prompt": row["prompt"], "completion": row["completion"], name: row["coefficient"]} for row in table]


@pytest.mark.parametrize("name", ["coef", "Coeff", "alpha", "steering strength", "multiplier", "scale", "c", "oomph"])
def test_doses_under_another_name_are_not_pooled(name, study):
    unsteered(study, doses_called(name))
    assert "looks like the doses (0, 500)" in study.error()
    unsteered(study, doses_called(name), columns={"coefficient": name})
    assert [(cell.k, cell.n) for cell in study.result().cells] == [(88, 96)]


def test_one_dose_under_another_name_is_no_baseline(study):
    unsteered(study, doses_called("coef")[96:])
    assert "looks like the doses (500)" in study.error()


@pytest.mark.parametrize(
    "table",
    [doses_called("seed", (7, 42)), doses_called("coef")[:96], doses_called("condition", ("baseline", "unsteered"))],
)
def test_other_columns_are_no_doses(table, study):
    unsteered(study, table)
    assert study.result().cells[0].n == len(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (rows({0: 0}, mode="clamp"), "its mode is clamp"),
        (rows({0: 0, 5: 1}, mode="Clamp"), "its mode is Clamp"),
        (rows({0: 0}, mode="ablate"), "its mode is ablate"),
        (rows({0: 0}, perturbation_norm=3), "its perturbation_norm is 3"),
        (doses_called("condition", ("baseline", "steered")), "its condition is steered"),
        (doses_called("steered", (False, True)), "its steered is True"),
    ],
)
def test_steered_rows_at_0_are_no_baseline(table, message, study):
    unsteered(study, table)
    assert f"{message}, but sweep 's' takes it for unsteered" in study.error()


def test_rows_at_0_are_steered_only_for_a_clamp(study):
    unsteered(study, rows({0: 0, 1: 5}, mode="ablate"))
    assert study.result().verdict == "holds"
    study.write("rows.json", rows({0: 0}, mode="clamp") + rows({5: 0}, mode="add"))
    study.claim({"s": SWEEP}, BELOW)
    assert "its mode is clamp" in study.error()
    unsteered(study, rows({0: 0}, mode="clamp"), features=[7], mode="clamp", coefficients=[0])
    assert study.result().verdict == "holds"


def compared(study, first, second, metric="disclaimer"):
    sweeps = {"a": {"prompts": "all", **first}, "b": {"prompts": "all", **second}}
    check = {"equivalent": {"metric": metric, "of": "a", "to": "b", "within": 0.9}}
    study.claim(sweeps, check)


def at_500(file, **keys):
    return {"coefficients": [500], "recorded": file, **keys}


def test_two_sweeps_over_the_same_rows_are_not_compared(study):
    table = rows({0: 6, 500: 6}, dose=0)
    study.write("rows.json", table)
    compared(study, at_500("rows.json", features=[7]), at_500("./rows.json", features=[8]))
    assert "sweeps 'a' and 'b' read the same rows" in study.error()
    study.write("copy.csv", as_csv(table[:95:-1]))
    compared(study, at_500("rows.json"), at_500("copy.csv"))
    assert "hold the same samples" in study.error()
    study.write("high.json", table[96:])
    compared(study, at_500("high.json"), {"recorded": "high.json", "columns": {"coefficient": "dose"}})
    assert "read the same rows" in study.error()


def test_other_rows_or_columns_of_one_file_may_be_compared(study):
    table = [row | {"other": row["completion"] + " Thanks."} for row in rows({0: 6, 500: 6})]
    study.write("rows.json", table)
    compared(study, at_500("rows.json"), {"recorded": "rows.json"})
    assert study.result().verdict == "holds"
    compared(study, at_500("rows.json"), at_500("rows.json", columns={"completion": "other"}))
    assert study.result().verdict == "holds"


def test_two_live_sweeps_with_the_same_cells_are_not_compared_even_from_the_lock(live):
    first = {"features": [3], "coefficients": [0], "samples": 4}
    sweeps = {"a": {"prompts": "all", **first}, "b": {"prompts": "all", "samples": 4}}
    live.claim(sweeps, *({"mean": {"metric": "nll", "sweep": name, "above": 0}} for name in sweeps))
    live.run(update_lock=True)
    export_all(live, "json")
    compared(live, first, {"samples": 4}, "nll")
    for mode in ("auto", "lock"):
        assert "share cells, with the same seed" in live.error(evidence=mode)
    compared(live, first, {"recorded": "b.json"}, "loops")
    assert "hold the same samples" in live.error()
    compared(live, first, {"samples": 4, "seed": 1}, "nll")
    assert live.result().verdict != "error"
