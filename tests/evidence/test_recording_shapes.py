"""Recordings as other authors release them: nested, split over files, wide, packed, and with units of their own."""

import gzip
import hashlib
import io
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octopus_check import Session
from octopus_check.core import files
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing import json_rows
from octopus_check.evidence import inputs
from octopus_check.evidence.recordings.tables import read_rows
from tests.support.recordings import ARMS, ITEMS, TABLE, WITH_BLANKS, as_csv, condition, counts, json_lines, nested
from tests.support.studies import PROMPTS

SCORE = {"score": {"column": "score", "kind": "rate"}}
RAISES = {"exceeds": {"metric": "score", "of": {"at": 1}, "over": {"at": 0}}}
ADDED = {"intervention": "adds their direction", "coefficients": [0, 1]}
BOTH = [
    {"file": "baseline.json", "rows": "completions", "set": {"coefficient": 0}},
    {"file": "added.json", "rows": "completions", "set": {"coefficient": 1}},
]


def released(study, baseline=None, added=None, check=RAISES, **keys):
    study.write("baseline.json", {"config": {"seed": 1}, "completions": baseline or condition(1)})
    study.write("added.json", {"completions": added or condition(11), "mean": 0.9})
    keys = ADDED | {"recorded": BOTH, "columns": {"completion": "response"}} | keys
    study.claim({"s": {key: value for key, value in keys.items() if value}}, check, metrics=SCORE)


def remarks(result):
    return "\n".join(result.caveats)


def test_one_file_for_each_condition_with_nested_rows(study):
    released(study)
    result = study.result()
    assert (result.verdict, counts(result)) == ("holds", [(88, 96), (8, 96)])
    assert "adds their direction" in result.notes[-1]
    assert "no completions" not in remarks(result)


def as_parquet(table):
    import pyarrow.parquet

    content, columns = io.BytesIO(), pyarrow.Table.from_pylist(table)
    position = columns.schema.get_field_index("dose")
    pyarrow.parquet.write_table(columns.set_column(position, "dose", columns["dose"].cast("float32")), content)
    return content.getvalue()


LONG = [row | {"dose": dose} for dose, table in ARMS.items() for row in table]


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("a.json", {"runs": [{"rows": []}, {"rows": LONG}]}, {"rows": "runs/1/rows"}),
        ("a.json", {"all": {"rows": LONG}}, {"rows": "all.rows"}),
        ("a.json", {"0": [], "0.5": LONG}, {"rows": "0.5"}),
        ("a.json", {"results": ITEMS}, {"rows": "results/*/samples"}),
        ("a.jsonl", json_lines(ITEMS), {"rows": "samples"}),
        (
            "a.json",
            {dose: nested(table) for dose, table in ARMS.items()},
            {"rows": "*/*", "columns": {"coefficient": "key", "prompt": "key_2"}},
        ),
        ("a.json", {column: [row[column] for row in LONG] for column in LONG[0]}, {}),
        (
            "a.json",
            [{"prompt": row["prompt"], "run": {"dose": row["dose"], "Score": row["score"]}} for row in LONG],
            {"columns": {"coefficient": "run.dose", "score": "run.score"}},
        ),
        ("a.json", [row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in LONG], {}),
        ("a.json", [row | {"unread": float("nan")} for row in LONG], {}),
        ("a.csv.gz", gzip.compress(as_csv(LONG).encode()), {}),
        ("a.jsonl.gz", gzip.compress(json_lines(LONG)), {}),
        ("a.parquet", as_parquet, {}),
        (
            "a.csv",
            as_csv([row | {"k": k, "score": row["score"] * (k != 1)} for k in (1, 16.0) for row in LONG]),
            {"where": {"K": [16]}},
        ),
    ],
    ids=lambda value: value[:10] if isinstance(value, str) else "",
)
def test_each_shape_gives_the_same_counts(name, content, keys, study):
    study.write(name, content(LONG) if callable(content) else content)
    sweep = {"intervention": "x", "coefficients": [0, 0.4], "columns": {"coefficient": "dose"}, "prompts": "all"}
    check = {"exceeds": {"metric": "score", "of": {"at": 0.4}, "over": {"at": 0}}}
    study.claim({"s": sweep | {"recorded": {"file": name, **keys}}}, check, metrics=SCORE)
    assert counts(study.result()) == [(88, 96), (8, 96)]


def test_a_row_may_hold_both_conditions_in_its_columns(study):
    pairs = zip(condition(1), condition(11), strict=True)
    study.write("a.json", [one | {"after": other["response"], "then": other["score"]} for one, other in pairs])
    baseline = {"file": "a.json", "set": {"coefficient": 0}, "columns": {"completion": "response"}}
    added = {"file": "a.json", "set": {"coefficient": 1}}
    for columns, message in [
        ({"completion": "response"}, "a.json, row 1 is taken twice"),
        ({"completion": "after"}, "read the same rows"),
    ]:
        study.claim({"s": ADDED | {"recorded": [baseline, added | {"columns": columns}]}}, RAISES, metrics=SCORE)
        assert message in study.error()
    added["columns"] = {"completion": "after", "score": "then"}
    study.claim({"s": ADDED | {"recorded": [baseline, added]}}, RAISES, metrics=SCORE)
    assert counts(study.result()) == [(88, 96), (8, 96)]


def test_two_sweeps_may_share_their_baseline_file(study):
    released(study)
    study.write("other.json", {"completions": condition(2)})
    keys = ADDED | {"columns": {"completion": "response"}}
    sweeps = {"a": keys | {"recorded": BOTH}, "b": keys | {"recorded": [BOTH[0], BOTH[1] | {"file": "other.json"}]}}
    checks = [
        {"exceeds": {"metric": "score", "of": {"sweep": "a", "at": at}, "over": {"sweep": "b", "at": at}}}
        for at in (1, 0)
    ]
    study.claim(sweeps, *checks, metrics=SCORE)
    assert study.verdicts() == ["holds", "error"]


def test_broken_completions_are_guarded_whatever_the_metric_reads(study):
    released(study, added=condition(11, broken=True))
    result = study.result(update_lock=True)
    assert (result.verdict, len(result.broken_arms)) == ("inconclusive", 1)
    assert study.result(evidence="lock").verdict == "inconclusive"


@pytest.mark.parametrize("column", ["response", "target_model_output", "what_it_said"])
def test_completions_under_another_name_do_not_lift_the_guard(column, study):
    tables = condition(1, text=column), condition(11, broken=True, text=column)
    released(study, *tables, columns=None)
    assert f"write `columns: {{completion: {column}}}`" in study.error()
    released(study, *tables, columns=None, ignore={column: "a summary"})
    assert f"ignores the column {column!r}: a summary" in remarks(study.result())


def test_a_value_whose_completion_is_blank_counts_as_broken(study):
    added = [row | {"response": None} if index % 12 else row for index, row in enumerate(condition(11))]
    released(study, added=added)
    assert "completion: has no value; `missing: drop`" in study.error()
    released(study, added=added, missing="drop")
    result = study.result()
    assert counts(result) == [(88, 96), (8, 96)]
    assert result.verdict == "inconclusive"
    assert "is broken: degenerate flags 88 of its 96 samples" in result.grounds[0]


def test_no_key_hides_completions_from_the_guard(study):
    released(study, added=condition(11, broken=True), ignore={"completion": "no reason"})
    assert "is always read" in study.error()
    study.claim(
        {"s": ADDED | {"recorded": BOTH, "columns": {"completion": "response"}, "generate": False}},
        RAISES,
        metrics=SCORE,
    )
    assert "has a completion, but the sweep has `generate: false`" in study.error()
    study.claim({"s": ADDED | {"recorded": BOTH, "generate": False}}, RAISES, metrics=SCORE)
    assert "write `columns: {completion: response}`" in study.error()


def test_a_recording_with_no_completions_says_that_it_is_unguarded(study):
    why = {"judge_reasoning": "The reply does not do what the user asked of it."}
    tables = condition(1, text=None, **why), condition(11, text=None, **why)
    released(study, *tables, columns=None)
    for result in (study.result(update_lock=True), study.result(evidence="lock")):
        assert (result.verdict, counts(result)) == ("holds", [(88, 96), (8, 96)])
        assert "has no completions, so broken text has not been ruled out" in remarks(result)
    released(study, *tables, {"rate": {"metric": "disclaimer", "below": 0.5}}, columns=None)
    assert "has no column 'completion'" in study.error()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"coefficient": 8}, "its coefficient is 8, but `set` says 0"),
        ({"alpha": 8}, "'alpha' looks like the doses (8)"),
        ({"run": {"alpha": 8}}, "'run.alpha' looks like the doses (8)"),
        ({"condition": "steered"}, "its condition is steered"),
        ({"mode": "ablate"}, "its mode is ablate"),
        ({"steered": True}, "its steered is True"),
    ],
)
def test_set_cannot_make_a_baseline_of_steered_rows(columns, message, study):
    released(study, baseline=condition(1, **columns), added=condition(11, mode="ablate"))
    assert message in study.error()


def test_set_cannot_pool_several_doses_as_one(study):
    released(study, added=[row | {"alpha": 4 + 4 * (index % 2)} for index, row in enumerate(condition(11))])
    assert "looks like the doses (4, 8), which `set` would pool as one" in study.error()


def test_all_problems_come_in_one_message(study):
    table = [{"instruction": row["prompt"], "verdict": row["score"], "alpha": 8} for row in condition(1)]
    study.write("a.json", {"completions": table})
    study.write("b.csv", "prompt,coefficient,score\nhello,much,1\nhello,more,1\n")
    study.claim({"s": ADDED | {"recorded": ["a.json", "b.csv", {"file": "c.csv.gz"}]}}, RAISES, metrics=SCORE)
    study.write("c.csv.gz", gzip.compress(b""))
    message = study.error()
    for part in (
        "has 6 problems",
        "`rows: 'completions'`",
        "write `columns: {prompt: instruction}`",
        "write `columns: {coefficient: alpha}`",
        "has no column 'score'",
        "b.csv:2: coefficient: 'much' is not a finite number (and 1 more like it)",
        "c.csv.gz has no rows",
    ):
        assert part in message


COLUMNS = {name: {"column": name, "kind": "rate"} for name in "AB"}
RATES = [{"rate": {"metric": name, "above": 0.1}} for name in "AB"]


def table(study, content=TABLE, *checks, where=None, **keys):
    study.write("t.csv", as_csv(content))
    sweep = {"recorded": {"file": "t.csv", "where": where or {"Type": "res"}}, "id": ["Layer", "Feature"], **keys}
    study.claim({"s": sweep}, *(checks or RATES), metrics=COLUMNS)


def all_counts(study, **options):
    return [each for result in study.run(**options).checks for each in counts(result)]


def test_a_wide_table_has_a_unit_for_each_id(study):
    table(study)
    assert all_counts(study) == [(30, 40), (10, 40)]
    table(study, TABLE, RATES[0], where={"Type": ["res", "mpl"]})
    assert "no row's type is 'mpl'. It has 'res', 'mlp'" in study.error()


def test_a_title_above_the_header_is_named_as_the_cause(study):
    table(study, TABLE, RATES[0])
    study.write("t.csv", "Results,,,,,\r\n" + as_csv(TABLE))
    assert "t.csv:1: the first line must be the header, but it names only 1 of 6 columns" in study.error()


def test_two_columns_are_compared_on_the_units_that_both_have(study):
    table(study, WITH_BLANKS, {"exceeds": {"of": {"metric": "A"}, "over": {"metric": "B"}}}, missing="drop")
    result = study.result()
    assert result.verdict == "holds"
    assert "lost different features, so they are compared on the 38 that both have" in remarks(result)


def test_a_repeated_unit_is_an_error_until_the_study_says_how_to_treat_it(study):
    repeated = [*TABLE, TABLE[0] | {"Feature": "0.0", "A": True, "val": 5}]
    table(study, repeated, RATES[0])
    assert "t.csv:82: feature '1, 0' already has a row, at t.csv:2" in study.error()
    for keys, expected in [
        ({"repeats": "pool"}, (31, 41)),
        ({"repeats": "first"}, (30, 40)),
        ({"best": "val"}, (31, 40)),
        ({"best": {"lowest": "val"}}, (30, 40)),
    ]:
        table(study, repeated, RATES[0], **keys)
        assert all_counts(study) == [expected]
    assert "keeps each feature's row with the lowest val, and leaves out 1 row" in remarks(study.result())


def test_a_tie_goes_to_the_first_file_and_best_rows_may_coincide(study):
    own = TABLE[:20]
    study.write("plain.csv", as_csv(own))
    study.write("sae.csv", as_csv([row | {"A": True, "val": row["val"] + (row["Feature"] == 0)} for row in own]))
    sweeps = {
        name: {"recorded": files, "id": "Feature", "best": "val"}
        for name, files in {"plain": ["plain.csv"], "both": ["plain.csv", "sae.csv"], "also": ["plain.csv"]}.items()
    }
    checks = [{"equivalent": {"metric": "A", "of": of, "to": "plain", "within": 0.5}} for of in ("both", "also")]
    study.claim(sweeps, *checks, metrics=COLUMNS)
    both, also = study.run().checks
    assert (both.verdict, counts(both)) == ("holds", [(16, 20), (15, 20)])
    assert "read the same rows" in also.grounds[0]


def test_a_copy_of_a_table_is_not_compared_with_it(study):
    study.write("a.csv", as_csv(TABLE[:20]))
    study.write("b.json", TABLE[19::-1])
    sweeps = {name[0]: {"recorded": name, "id": "Feature"} for name in ("a.csv", "b.json")}
    study.claim(sweeps, {"equivalent": {"metric": "A", "of": "a", "to": "b", "within": 0.5}}, metrics=COLUMNS)
    assert "hold the same samples" in study.error()


def test_a_blank_is_an_error_of_the_metrics_that_read_it(study):
    table(study, WITH_BLANKS)
    blank, whole = study.run().checks
    assert "t.csv:2: a: has no value; `missing: drop`" in blank.grounds[0]
    assert "and 1 more like it" in blank.grounds[0]
    assert counts(whole) == [(10, 40)]


def test_blanks_are_dropped_for_each_metric_and_counted(study):
    table(study, WITH_BLANKS, missing="drop")
    for options in ({"update_lock": True}, {"evidence": "lock"}, {}):
        blank, whole = study.run(**options).checks
        assert counts(blank) + counts(whole) == [(29, 38), (10, 40)]
        assert "dropped: 2, and with them 2 of 40 features" in remarks(blank)
        assert "dropped" not in remarks(whole)


def test_a_misspelt_column_is_no_blank(study):
    table(study, [{name.replace("A", "Aa"): v for name, v in row.items()} for row in TABLE], RATES[0], missing="drop")
    assert "has no column 'a'" in study.error()


def test_a_unit_that_one_condition_lacks_is_an_error_or_a_blank(study):
    fewer = [row for row in condition(11) if row["prompt"] != PROMPTS[0]]
    released(study, added=fewer)
    assert "has no rows for coefficient 1 and prompt 'tell me about the cat'; `missing: drop`" in study.error()
    released(study, added=fewer, missing="drop", samples=12)
    for result in (study.result(update_lock=True), study.result(evidence="lock")):
        assert counts(result)[0] == (77, 84)
        assert "dropped: 12" in remarks(result)
        assert "the arms lost different prompts" in remarks(result)


def test_the_page_shows_a_table_with_blanks(study):
    table(study, WITH_BLANKS, missing="drop")
    with Session() as session:
        session.run(study.folder)
        [section] = session.page_data().claims
    values = [sample.values for sample in section.samples["s"]]
    assert [sum(name in own for own in values) for name in "AB"] == [38, 40]


def test_a_table_is_exported_with_its_units_and_blanks(study):
    table(study, WITH_BLANKS, missing="drop")
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        session.export(claim, claim.sweeps["s"], study.folder / "out.csv")
    study.claim({"s": {"recorded": "out.csv", "id": ["Layer", "Feature"], "missing": "drop"}}, *RATES, metrics=COLUMNS)
    assert all_counts(study) == [(29, 38), (10, 40)]


@pytest.mark.parametrize(
    "change",
    [
        {"where": {"Type": "mlp"}},
        {"id": ["Feature", "Layer"]},
        {"best": "val"},
        {"repeats": "first"},
        {"missing": "drop"},
        {"ignore": {"val": "unused"}},
        {"recorded": {"file": "t.csv", "where": {"Type": "res"}, "columns": {"A": "B"}}},
        {"recorded": {"file": "t.csv", "where": {"Type": "res"}, "set": {"model": "x"}}},
    ],
    ids=str,
)
def test_each_key_of_a_table_is_in_the_fingerprint(change, study):
    table(study, TABLE, RATES[0])
    study.run(update_lock=True)
    assert study.result(evidence="lock").verdict == "holds"
    table(study, TABLE, RATES[0], **change)
    assert "is stale: sweep 's'" in study.error(evidence="lock")


def test_the_lock_knows_which_file_is_which_condition(study):
    released(study)
    study.run(update_lock=True)
    for change in ({"intervention": "another"}, {"recorded": [BOTH[0], BOTH[1] | {"rows": "/completions"}]}):
        released(study, **change)
        assert "is stale" in study.error(evidence="lock")
    released(study)
    first, second = ((study.folder / name).read_bytes() for name in ("baseline.json", "added.json"))
    study.write("baseline.json", second)
    study.write("added.json", first)
    assert "is stale" in study.error(evidence="lock")


def test_published_units_come_from_the_lock_and_a_mirror_may_be_several_folders(study, tmp_path, monkeypatch):
    content = as_csv(WITH_BLANKS).encode()
    for folder, own in (("other", b"another paper's"), ("ours", content)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "t.csv").write_bytes(own)
    file = {"url": "http://127.0.0.1:1/t.csv", "sha256": hashlib.sha256(content).hexdigest(), "where": {"Type": "res"}}
    study.claim({"s": {"recorded": file, "id": ["Layer", "Feature"], "missing": "drop"}}, *RATES, metrics=COLUMNS)
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", os.pathsep.join(str(tmp_path / each) for each in ("other", "ours")))
    assert all_counts(study, update_lock=True) == [(29, 38), (10, 40)]
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(tmp_path / "nothing"))
    assert all_counts(study) == all_counts(study, evidence="lock") == [(29, 38), (10, 40)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"id": "x", "prompts": "all"}, "`id` takes the place of `prompts`"),
        ({"intervention": "x"}, "give `coefficients`"),
        (ADDED | {"features": [1]}, "`intervention` takes the place of `features`"),
        ({"best": "x", "repeats": "pool"}, "already says what becomes"),
        ({"recorded": {"file": "t.csv", "rows": "a"}}, "`rows` is a path within JSON"),
        ({"recorded": "t.csv.gz"}, "not a whole gzip file"),
        ({"recorded": "t.parquet"}, "not valid Parquet"),
    ],
)
def test_keys_and_files_that_do_not_fit_are_refused(keys, message, study):
    for name in ("t.csv", "t.csv.gz", "t.parquet"):
        study.write(name, as_csv(TABLE))
    study.claim({"s": {"recorded": "t.csv"} | keys}, RATES[0], metrics=COLUMNS)
    assert message in study.error()


def test_a_packed_file_is_held_to_the_limit_once_unpacked(study, monkeypatch):
    monkeypatch.setattr(inputs.limits, "DATA_FILE_BYTES", 5000)
    study.write("t.csv.gz", gzip.compress(b"a" * 6000))
    study.claim({"s": {"recorded": "t.csv.gz"}}, RATES[0], metrics=COLUMNS)
    assert "unpacked: larger than the limit" in study.error()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=90),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=5), VALUES, st.integers(1, 90), st.sampled_from([None, 1]), st.data())
def test_streamed_json_is_read_as_json_reads_it(values, other, chunk, indent, data):
    text = json.dumps({"before": other, "rows": [{"x": value} for value in values], "after": other}, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "CHUNK_CHARACTERS", chunk)
        assert [row["x"] for row in read_rows(io.BytesIO(text.encode()), "a.json", "rows")] == values
        with pytest.raises(ClaimError):
            read_rows(io.BytesIO(text[: data.draw(st.integers(0, len(text) - 1))].encode()), "a.json", "rows")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.sampled_from('a"\\\r\né😀\t')), st.integers(1, 9))
def test_a_streamed_digest_is_the_one_that_earlier_locks_hold(text, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "MIB", chunk)
        found = inputs.Snapshot(io.BytesIO(text.encode()), "a").text_digest
    assert found == digest(text.replace("\r\n", "\n").replace("\r", "\n"))
