"""`octopus-check import` writes a valid study that reads the files rightly, and asserts nothing."""

import csv
import json

import pytest
import yaml

from octopus_check import Session
from octopus_check.core.errors import ClaimError
from octopus_check.explore.importing import import_study
from tests.support.recordings import ITEMS, TABLE, WITH_BLANKS, as_csv, condition, counts, json_lines
from tests.support.studies import cli, rows


def imported(folder, files, **keys):
    """The sweeps that it wrote, and the results of their checks."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    assert not import_study([folder / name for name in files], folder / "new", **keys).unsettled
    return judged(folder / "new")


def judged(study):
    with Session() as session:
        report = session.run(study)
    results = report.checks
    assert [(finding.outcome, finding.misprints) for finding in report.findings] == [("not_checked", [])]
    assert {(result.verdict, result.expect) for result in results} == {("refuted", "refuted")}, results
    return list(yaml.safe_load((study / "results.yaml").read_text(encoding="utf-8"))["sweeps"].values()), results


def renamed(table, **names):
    return [{names.get(name, name): value for name, value in row.items()} for row in table]


PAIRED = [
    {"question": one["prompt"], "original_text": one["response"], "steered_text": other["response"]}
    | {"original_score": one["score"], "steered_score": other["score"]}
    for one, other in zip(condition(1), condition(11), strict=True)
]


@pytest.mark.parametrize(
    "files",
    [
        {"baseline.json": {"completions": condition(1)}, "actadd.json": {"completions": condition(11)}},
        {"alpha_0/results.jsonl": json_lines(condition(1)), "alpha_2.5/results.jsonl": json_lines(condition(11))},
        {"a.json": {"model": "x", "no_steering": condition(1), "ours": condition(11)}},
        {"a.csv": as_csv(condition(1, condition="unsteered") + condition(11, condition="steered"))},
        {"a.csv": as_csv(renamed(condition(1, Strength=0) + condition(11, Strength=3), prompt="Input Text"))},
        {"a.json": {"results": ITEMS}},
        {"a.jsonl": json_lines(ITEMS)},
        {"a.csv": as_csv(PAIRED)},
        {"a.json": rows({0: 1, 500: 11})},
    ],
    ids=["files", "folders", "keys", "condition", "doses", "nested", "lines", "paired columns", "ours"],
)
def test_a_steering_experiment_is_one_sweep_with_its_baseline(files, tmp_path):
    [sweep], [result] = imported(tmp_path, files)
    assert sweep["intervention"]
    assert [cell.coefficient > 0 for cell in result.cells] == [False, True]
    assert counts(result) == ([(8, 96), (88, 96)] if result.cells[0].metric == "score" else [(0, 96), (0, 96)])


def test_two_models_runs_are_not_taken_for_conditions(tmp_path):
    files = {"baseline.json": condition(1, model="one"), "other.json": condition(11, model="two")}
    sweeps, _ = imported(tmp_path, files)
    assert [len(sweep["recorded"]) for sweep in sweeps] == [1, 1]


def test_a_table_gets_its_units_and_its_blanks(tmp_path):
    content = [row | {"Feature": row["Feature"] + 15 * row["Layer"]} for row in WITH_BLANKS[:40]]
    [sweep], [result] = imported(tmp_path, {"t.csv": as_csv(content)})
    assert (sweep["id"], sweep["missing"], counts(result)) == (["Layer", "Feature"], "drop", [(29, 38)])


def test_a_units_conditions_are_not_taken_for_more_units(tmp_path):
    [sweep], [result] = imported(tmp_path, {"t.csv": as_csv(renamed(TABLE, val="size_of"))})
    assert (sweep["id"], sweep["recorded"][0]["where"]) == (["Feature"], {"Layer": 1, "Type": "res"})
    assert counts(result) == [(15, 20)]


def two_runs(column):
    """The second has the lower value in the column, and the higher result."""
    runs = ((1, 0.25, 0.9), (2, 0.75, 0.1))
    return [{"dataset": name, "k": k, "result": result, column: value} for name in "abc" for k, result, value in runs]


@pytest.mark.parametrize(
    ("column", "mean"),
    [("val_loss", 0.75), ("Dev Error Rate", 0.75), ("ppl_valid", 0.75), ("val_acc", 0.25), ("val_roc_auc", 0.25)],
)
def test_the_best_row_is_at_the_end_that_the_columns_name_tells(column, mean, tmp_path):
    [sweep], [result] = imported(tmp_path, {"t.csv": as_csv(two_runs(column))})
    assert (list(sweep["best"].values()), result.cells[0].mean) == ([column], mean)


@pytest.mark.parametrize("column", ["val_score", "val_loss_recovered", "val_neg_log_loss", "val_acc_drop", "val"])
def test_a_name_that_tells_no_direction_is_left_to_the_user(column, tmp_path):
    (tmp_path / "t.csv").write_text(as_csv(two_runs(column)))
    [problem] = import_study([tmp_path / "t.csv"], tmp_path / "new").unsettled
    assert f"`best: {{highest: {column}}}` or `best: {{lowest: {column}}}`" in problem
    [sweep], _ = judged(tmp_path / "new")
    assert ("best" in sweep, sweep["recorded"][0]["where"]) == (False, {"k": 1})


@pytest.mark.parametrize("name", ["a: b", "#x, [y]", "null", "é\u2028\x1b[31m'\"", "degenerate", "*a"])
def test_names_in_the_files_stay_text_and_replace_no_detector(name, tmp_path):
    content = [
        {f"{name} id": f"{name}{index}", name: index / 4, "type": name + kind} for index in range(9) for kind in "ab"
    ]
    _, [result] = imported(tmp_path, {"a b#c.json": content})
    assert result.cells[0].mean == 1
    assert result.cells[0].metric != "degenerate"


def test_it_never_overwrites_and_writes_nothing_for_no_rows(tmp_path):
    imported(tmp_path, {"a.json": rows({0: 1})})
    before = {path: path.read_bytes() for path in (tmp_path / "new").iterdir()}
    with pytest.raises(ClaimError, match="exists already"):
        import_study([tmp_path / "a.json"], tmp_path / "new")
    assert before == {path: path.read_bytes() for path in (tmp_path / "new").iterdir()}
    (tmp_path / "summary.json").write_text('{"mean": 0.5}')
    with pytest.raises(ClaimError, match="a list of rows"):
        import_study([tmp_path / "summary.json"], tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_a_guess_never_lifts_a_refusal(tmp_path):
    (tmp_path / "baseline.json").write_text(json.dumps(condition(1, mode="clamp", condition="steered")))
    (tmp_path / "added.json").write_text(json.dumps(condition(9, mode="x", condition="steered")))
    [problem] = import_study([tmp_path], tmp_path / "new").unsettled
    assert "takes it for unsteered" in problem


@pytest.mark.slow
def test_the_command_pins_published_files(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows.json").write_text(json.dumps(rows({0: 1, 5: 3})))
    (tmp_path / "data/summary.json").write_text("{}")
    done = cli("import", "data", "--into", "paper", "--url", "http://127.0.0.1:1/v1", cwd=tmp_path)
    assert done.returncode == 0, done.text
    assert "skipped: data/summary.json" in done.text
    assert list(yaml.safe_load((tmp_path / "paper/octopus.yaml").read_text())["published"]["files"]) == [
        "data/rows.json"
    ]
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(tmp_path))
    judged(tmp_path / "paper")


@pytest.mark.slow
def test_two_papers_files_are_read_as_they_are(real_data, tmp_path):
    papers = real_data / "more_papers"
    assert not import_study([papers / "release"], tmp_path / "new").unsettled
    sweeps, results = judged(tmp_path / "new")
    assert [sweep["id"][-1] for sweep in sweeps] == ["Feature"] * 2 + ["dataset"] * 3
    assert {column for sweep in sweeps[:2] for column in sweep["id"]} <= {"Layer", "Sae Type", "Sae Size", "Feature"}
    assert [sweep.get("best") for sweep in sweeps[2:]] == [{"highest": "val_auc"}] * 3
    assert (sweeps[0]["missing"], sweeps[1]["repeats"]) == ("drop", "pool")
    with (papers / "descriptions_expected.csv").open() as file:
        own = [row for row in csv.DictReader(file) if row["column"] == "VocabProj Input Success"]
    for result, model in zip(results, ("gpt", "llama"), strict=False):
        assert counts(result) == [tuple(sum(int(row[key]) for row in own if model in row["file"]) for key in "kn")]
