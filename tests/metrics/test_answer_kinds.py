"""Token ids and sets of answers through real runs, and other people's files of pairs against plain transformers."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from octopus_check import Session
from octopus_check.claims.prompts.pairs import source_of
from octopus_check.core.errors import ClaimError
from octopus_check.explore.challenge import challenge
from octopus_check.metrics.model.answers import of_answer
from tests.support.studies import GIBBERISH

TEXT, METRICS = "tell me about the", ["answer_logprob", "answer_margin", "correct"]
GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-70m-deduped"
PAIRED = {"user": "clean", "source": "corrupted"}
ANIMALS = {
    "template": "the {a} and the {b}",
    "source": "the {c} and the {b}",
    "answer": [" {a}", " {c}"],
    "foils": [" {b}"],
    "slots": {name: ["cat", "dog", "soup", "star"] for name in "abc"},
    "distinct": ["a", "b", "c"],
}


def read(study, metrics=METRICS, **prompt):
    return study.samples(prompts={"prompt": TEXT} | prompt, generate=False, chat=False, metrics=metrics)


def test_a_token_id_reads_as_its_text_does(live):
    cat, dog = (read(live, False, answer=word).samples[0].encoded for word in (" cat", " dog"))
    by_id = read(live, answer={"token_id": cat.answer[0]}, foils=[{"token_id": dog.answer[0]}])
    [by_text] = read(live, answer=" cat", foils=[" dog"])
    assert [by_id.rows[0][name] for name in METRICS] == [by_text[name] for name in METRICS]
    assert (by_id.samples[0].text, by_id.samples[0].encoded.own) == (cat.text, cat.own)
    with pytest.raises(ClaimError, match="has the same tokens as the answer ' cat'"):
        read(live, answer=[" dog", " cat"], foils=[{"token_id": cat.answer[0]}])
    with pytest.raises(ClaimError, match="has no token 99999"):
        read(live, ["answer_logprob"], answer={"token_id": 99999})


def test_a_set_has_its_total_probability_and_the_margin_of_its_best(live):
    words = [" cat", " dog", " soup"]
    alone = [read(live, ["answer_logprob"], answer=word).rows[0]["answer_logprob"] for word in words]
    [row] = read(live, answer=words[:2], foils=words[2:])
    assert row["answer_logprob"] == pytest.approx(np.logaddexp(*alone[:2]), abs=1e-4)
    assert row["answer_margin"] == pytest.approx(max(alone[:2]) - alone[2], abs=1e-4)
    assert (row["expected_answer"], row["other_answers"]) == (" cat", [" dog"])


@pytest.mark.parametrize(
    ("prompt", "metric", "problem"),
    [
        ({"answer": [" cat and", " cat"]}, "answer_logprob", "would count twice"),
        ({"answer": [" dog", " cat"], "foils": [" cat and"]}, "answer_margin", "one begin the other"),
        ({"answer": [" dog", " cat and"], "foils": [" cat"]}, "correct", "one begin the other"),
        ({"answer": [" dog", "cat"], "foils": [" soup"]}, "answer_margin", "a leading space"),
        ({"answer": [" dog", " cat"], "foils": [" cat"]}, "correct", "is the answer itself"),
        ({"answer": []}, "answer_logprob", "is empty"),
    ],
)
def test_a_set_that_would_mislead_is_refused(live, prompt, metric, problem):
    with pytest.raises(ClaimError, match=problem):
        read(live, [metric], **prompt)


def test_a_completion_may_name_any_answer_but_no_id(live):
    asked = read(live, False, answer=[" cat", " dog"], foils=[" soup"]).samples[0].asked
    assert [bool(of_answer(text, asked)) for text in ("A dog.", "Cat or dog", "dog soup")] == [True, True, False]
    live.configure(prompts={"own": [{"user": TEXT, "answer": {"token_id": 9}}]})
    live.claim({"plain": {"prompts": "own", "samples": 2}}, {"rate": {"metric": "correct", "below": 0.5, **GIBBERISH}})
    assert "not as token ids" in live.error()


def test_a_challenge_writes_its_pairs_out(live):
    live.configure(prompts={"own": ANIMALS}, chat=False)
    path = live.claim(
        {"plain": {"prompts": "own", "generate": False}}, {"mean": {"metric": "answer_logprob", "below": -1e3}}
    )
    with Session() as session:
        [written] = challenge(session, path, over="prompts").claims
        [claim], _ = session.claims(written)
        fillings = {each.text: each for each in claim.prompt_sets["own"].listed}
        prompts = claim.prompt_sets["challenged_own"].listed
    for prompt in prompts:
        filling = fillings[prompt.text]
        assert (source_of(prompt).text, prompt.answers) == (source_of(filling).text, filling.answers)


def test_pairs_are_searched_locked_and_exported(live):
    live.configure(prompts={"own": ANIMALS}, chat=False)
    checks = ({"for_all": {"metric": "answer_logprob", side: -1e3, "name": side}} for side in ("above", "below"))
    live.claim({"plain": {"prompts": "own", "generate": False}}, *checks)
    assert live.verdicts(update_lock=True) == live.verdicts() == live.verdicts(evidence="lock") == ["holds", "refuted"]
    result = live.samples(prompts="own", generate=False)
    assert [row["field_source"] for row in result] == [source_of(each.asked).text for each in result.samples]
    with Session() as session:
        [claim], _ = session.claims(live.folder)
        session.export(claim, claim.sweeps["plain"], live.folder / "rows.csv")
    live.claim(
        {"plain": {"prompts": "own", "generate": False, "recorded": "rows.csv"}},
        {"mean": {"metric": "answer_logprob", "above": -1e3}},
    )
    assert live.verdicts() == ["holds"]


def run_on(study, real_data, name, model, columns, first):
    """The sweep's result, the file's own row for each prompt, the next token's log-probabilities, and the tokenizer."""
    path = shutil.copy(real_data / "causal" / "pairs" / name, study.folder)
    study.configure(
        model={"id": model, "dtype": "float32"}, prompts={"own": {"file": name, "columns": columns, "first": first}}
    )
    result = study.samples(prompts="own", generate=False, metrics=METRICS)
    with Path(path).open() as file:
        rows = list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))
    by_text = {row[columns["user"]]: row for row in reversed(rows)}
    tokenizer, network = (
        AutoTokenizer.from_pretrained(model),
        AutoModelForCausalLM.from_pretrained(model, dtype="float32"),
    )
    with torch.no_grad():
        logits = [network(**tokenizer(row["prompt"], return_tensors="pt")).logits[0, -1] for row in result]
    own = [by_text[row["prompt"]] for row in result]
    assert [source_of(each.asked).text for each in result.samples] == [row[columns["source"]] for row in own]
    return result, zip(result, own, torch.stack(logits).log_softmax(-1), strict=True), tokenizer


def test_the_indirect_object_file_gives_its_known_margin(study, real_data):
    columns = PAIRED | {"answer": {"token_id": "correct_idx"}, "foils": {"token_id": "incorrect_idx"}}
    result, rows, _ = run_on(study, real_data, "ioi.csv", GPT2, columns, 150)
    for row, own, scores in rows:
        margin = scores[int(own["correct_idx"])] - scores[int(own["incorrect_idx"])]
        assert row["answer_margin"] == pytest.approx(float(margin), abs=2e-3)
    lengths = (each.encoded.prompt_length for each in result.samples)
    margins = [row["answer_margin"] for row, length in zip(result, lengths, strict=True) if length == 15][:32]
    assert (len(margins), np.mean(margins)) == (32, pytest.approx(3.501, abs=1e-3))
    assert result.samples[0].text.endswith("give it to Amy")


def test_any_later_year_is_right(study, real_data):
    columns = PAIRED | {"answer": {"above": "correct_idx", "to": 99}, "foils": {"from": 0, "to": "correct_idx"}}
    _, rows, tokenizer = run_on(study, real_data, "greater_than.csv", GPT2, columns, 20)
    years = tokenizer.convert_tokens_to_ids([f"{year:02}" for year in range(100)])
    for row, own, scores in rows:
        earlier, later = scores[years].tensor_split([int(own["correct_idx"]) + 1])
        assert row["answer_logprob"] == pytest.approx(float(later.logsumexp(0)), abs=2e-3)
        assert row["answer_margin"] == pytest.approx(float(later.max() - earlier.max()), abs=2e-3)


def test_the_agreement_file_loads_with_its_repeats(study, real_data):
    columns = {"user": "clean_prefix", "source": "patch_prefix", "answer": "clean_answer", "foils": "patch_answer"}
    _, rows, tokenizer = run_on(study, real_data, "agreement.jsonl", PYTHIA, columns, 40)
    for row, own, scores in rows:
        [right], [wrong] = (tokenizer.encode(own[name]) for name in ("clean_answer", "patch_answer"))
        assert row["answer_margin"] == pytest.approx(float(scores[right] - scores[wrong]), abs=5e-3)
