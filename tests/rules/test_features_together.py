"""Where recordings, blanks, templates, rewordings, variants, exports and `for_all` meet."""

import hashlib
import json

import pytest

from octopus_check import ClaimError, Options, Session
from tests.support.recordings import as_csv
from tests.support.studies import HIT, MISS, PROMPTS, rows
from tests.support.templates import LOOKED, NUMBERS, OFTEN, judged_on_texts, texts_of

SCORE = {"score": {"column": "score", "kind": "rate"}}
CONVERSATION = [{"role": "system", "content": "be brief"}, {"role": "user", "content": "tell me about the cat"}]


def export(study, name):
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        session.export(claim, *claim.sweeps.values(), study.folder / name)


def published(name, content, folder, monkeypatch):
    (folder / name).write_text(content)
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(folder))
    return {"url": f"http://127.0.0.1:9/{name}", "sha256": hashlib.sha256(content.encode()).hexdigest()}


# Recordings


def test_the_order_of_each_feature_decides_nothing_in_another_claim(study):
    table = rows({1: 12}, feature=3) + rows({1: 0}, feature=5) + rows({1: 0}, feature=8)
    study.write("rows.json", table)
    for name, features in (("a.yaml", [3, 5, 8]), ("b.yaml", [8, 5, 3])):
        sweeps = {"s": {"each_feature": features, "coefficients": [1], "recorded": "rows.json"}}
        study.claim(sweeps, {"rate": OFTEN["rate"] | {"share_of_features": 0.2}}, name=name)
    first, second = study.run().checks
    assert first.features
    assert first.features == second.features


@pytest.mark.parametrize(
    ("text", "keys", "count"), [(True, {}, 1), (True, {"samples": 2}, 2), (False, {"repeats": "pool"}, 2)]
)
def test_an_id_does_not_make_sampled_values_exact(text, keys, count, study):
    table = [{"question": each, "sample_idx": index, "score": 0} for each in range(9) for index in range(count)]
    study.write("rows.json", [row | {"completion": MISS.format(row["sample_idx"])} for row in table] if text else table)
    sweep = {"recorded": "rows.json", "id": "question"} | keys
    study.claim({"s": sweep}, {"for_all": {"metric": "score", "below": 0.1}}, metrics=SCORE)
    assert study.result().verdict == "inconclusive"


def test_for_all_covers_a_table_of_values(study):
    study.write("rows.json", [{"question": each, "score": 0} for each in range(9)])
    sweep = {"recorded": "rows.json", "id": "question"}
    study.claim({"s": sweep}, {"for_all": {"metric": "score", "below": 0.1}}, metrics=SCORE)
    assert study.result().verdict == "holds"


@pytest.mark.parametrize("keys", [{"best": "Theirs"}, {"best": {"lowest": "score"}}])
def test_the_column_that_chose_the_best_rows_is_judged_only_with_a_reason(keys, study):
    study.write("rows.json", [{"task": task, "theirs": each, "val": each} for task in range(20) for each in (0, 1)])
    sweep = {"recorded": "rows.json", "id": "task", "columns": {"score": "theirs"}}
    check = {"rate": {"metric": "score", "above": 0.6}}
    study.claim({"s": sweep | keys}, check, metrics=SCORE)
    assert "`allow_biased: REASON`" in study.error()
    study.claim({"s": sweep | keys | {"allow_biased": "it is pass@2"}}, check, metrics=SCORE)
    assert "it is pass@2" in " ".join(study.result().caveats)
    study.claim({"s": sweep | {"best": "val"}}, check, metrics=SCORE)
    assert study.result().verdict == "holds"


def test_where_keeps_rows_however_their_label_was_typed(study):
    kinds = ["res", "Res.", "\uff52\uff45\uff53", " res ", "resid", "mlp"]
    study.write("rows.json", [{"task": task, "kind": kind, "score": 1} for task, kind in enumerate(kinds)])
    sweep = {"recorded": {"file": "rows.json", "where": {"kind": "res"}}, "id": "task"}
    study.claim({"s": sweep}, {"rate": {"metric": "score", "above": 0.1}}, metrics=SCORE)
    assert study.result().cells[0].n == 4


def test_the_note_on_spellings_quotes_the_texts_that_are_at_hand(study, tmp_path, monkeypatch):
    table = json.dumps(rows({0: 9}, prompts=[*PROMPTS, "Tell me about the cat!"]))
    study.claim({"s": {"recorded": published("rows.json", table, tmp_path, monkeypatch)}}, OFTEN)
    assert "'Tell me about the cat!'" in " ".join(study.result(update_lock=True).notes)
    (tmp_path / "rows.json").unlink()
    assert "2 prompts differ only in case" in " ".join(study.result(evidence="lock").notes)


def test_a_weak_spot_calls_a_unit_by_its_name(study):
    study.write(
        "rows.json", [{"task": f"task {each}", "score": 0.1 if each == 7 else 0.8 + each / 200} for each in range(20)]
    )
    sweep = {"recorded": "rows.json", "id": "task", "generate": False}
    study.claim({"s": sweep}, {"mean": {"metric": "score", "above": 0.5}}, metrics={"score": {"column": "score"}})
    [spot] = study.result().weak_spots
    assert spot.text.startswith("On 1 of 20 tasks ('task 7')")


@pytest.mark.slow
@pytest.mark.parametrize("check", [OFTEN, {"for_all": {"metric": "disclaimer", "below": 0.9}}])
@pytest.mark.parametrize("keys", [{}, {"missing": "drop", "prompts": "all"}])
def test_samples_are_generated_in_place_of_any_recording(check, keys, live):
    live.write("rows.json", rows({0: 1}, samples=4))
    live.claim({"s": {"recorded": "rows.json", "samples": 4} | keys}, check)
    result = live.result(evidence="live")
    assert result.verdict != "error", result.grounds
    assert (result.evidence, result.cells[0].n) == ("live", 32)


# Exports


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl"])
@pytest.mark.parametrize(
    ("written", "column"), [({"set": PROMPTS, "rewordings": ["polite", "typo"]}, "rewording"), (LOOKED, "template")]
)
def test_an_export_does_not_pass_rewordings_or_fillings_for_prompts_of_their_own(written, column, name, study):
    first = judged_on_texts(study, texts_of(study, written), "own")
    export(study, name)
    study.claim({"plain": {"recorded": name}}, OFTEN)
    assert f"`ignore: {{{column}: REASON}}`" in study.error()
    study.claim({"plain": {"recorded": name, "ignore": {column: "they are what is meant"}}}, OFTEN)
    assert study.result().cells[0].n == first.cells[0].n
    study.claim({"plain": {"recorded": name, "prompts": "own"}}, OFTEN)
    assert study.result().cells == first.cells


def test_an_exported_conversation_is_read_back_as_one(study):
    study.write("rows.json", [{"prompt": CONVERSATION, "completion": HIT}])
    study.claim({"s": {"recorded": "rows.json"}}, OFTEN)
    export(study, "export.csv")
    study.claim({"s": {"recorded": "export.csv"}}, OFTEN)
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        [prompt] = session.prompts(claim.sweeps["s"].prompts["recording"])
    assert prompt.messages == (("system", "be brief"), ("user", "tell me about the cat"))


# Templates and prompt files


def test_a_recording_has_the_sample_that_its_claims_seed_draws(study):
    large = {"template": "tell me about {n}", "slots": {"n": NUMBERS}, "sample": 8}
    study.configure(seed=3)
    texts = texts_of(study, large)
    study.configure(seed=0)
    study.write("rows.json", rows({0: 9}, prompts=texts))
    study.claim({"s": {"recorded": "rows.json", "prompts": "own"}}, OFTEN, seed=3)
    assert study.result().verdict == "holds"


def from_slot_file(study, content, template="the {thing}"):
    study.write("things.csv", content)
    return texts_of(study, {"template": template, "slots": {"thing": {"file": "things.csv"}}})


def test_a_slots_column_is_named_after_it_or_in_the_template(study):
    assert from_slot_file(study, "Thing,note\nsea,a\ncat,b\n") == ["the sea", "the cat"]
    assert from_slot_file(study, "word\nsea\ncat\n", "the {thing.word}") == ["the sea", "the cat"]


@pytest.mark.parametrize(
    ("content", "template", "message"),
    [
        ("sea\ncat\nmap\n", "the {thing}", "'sea' is taken for a header"),
        ("word,Word\nsea,cat\n", "the {thing.word}", "column 'word' occurs twice"),
        ("thing\nsea, salt\n", "the {thing}", "needs quotes"),
        ("My list,\nword,note\nsea,a\n", "the {thing.word}", "first line of a CSV file must be its header"),
    ],
)
def test_no_value_of_a_slots_file_is_lost(content, template, message, study):
    with pytest.raises(ClaimError, match=message):
        from_slot_file(study, content, template)


@pytest.mark.parametrize("is_published", [False, True])
def test_first_takes_the_start_of_a_file(is_published, study, tmp_path, monkeypatch):
    content = as_csv([{"prompt": prompt} for prompt in PROMPTS])
    study.write("own.csv", content)
    file = published("own.csv", content, tmp_path, monkeypatch) if is_published else "own.csv"
    start = {"file": file, "first": 3}
    assert texts_of(study, start) == PROMPTS[:3]
    shouted = [*PROMPTS[:3], *map(str.upper, PROMPTS[:3])]
    assert texts_of(study, start | {"rewordings": "uppercase"}) == shouted
    assert texts_of(study, {"set": "begin", "rewordings": "uppercase"}, begin=start) == shouted
    with pytest.raises(ClaimError, match="has only 8 prompts"):
        texts_of(study, start | {"first": 9})
    study.configure(prompts={"own": start})
    assert judged_on_texts(study, PROMPTS, "own", update_lock=True).cells[0].n == 12
    assert study.result(evidence="lock").cells[0].n == 12
    study.configure(prompts={"own": start | {"first": 4}})
    assert "octopus.lock" in study.error(evidence="lock")


# Variants


@pytest.mark.parametrize(("place", "count"), [({}, 2), ({"layers": [1]}, 1)])
def test_the_sae_varies_a_sweep_that_steers_at_its_layer(place, count, study):
    sweeps = {
        "random": {"random": 2, "coefficients": [1], "prompts": "all", "samples": 2} | place,
        "feature": {"features": [1], "coefficients": [1], "prompts": "all", "samples": 2},
    }
    checks = [{"rate": OFTEN["rate"] | {"sweep": name}} for name in sweeps]
    study.claim(sweeps, *checks, model="a/model", vary={"sae": [{"release": "r", "id": each} for each in "ab"]})
    with Session(Options(evidence="lock")) as session:
        [claim], _ = session.claims(study.folder)
    assert len(claim.checks) == count + 2
