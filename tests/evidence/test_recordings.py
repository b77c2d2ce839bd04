import csv
import hashlib
import io
import json
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from octopus_check.core import limits
from tests.support.recordings import as_csv, export_all
from tests.support.servers import serving
from tests.support.studies import DOSE, PROMPTS, rows

ROWS = rows({0: 1, 500: 11})


def recording(study, name, content, claim=DOSE):
    study.write(name, content.encode() if isinstance(content, str) else content)
    study.write("claim.yaml", claim.replace("rows.json", name))


def with_each(table, **changes):
    return [row | {name: change(row[name]) for name, change in changes.items()} for row in table]


def with_first(**changes):
    return [*ROWS[:-1], ROWS[-1] | changes]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", "\ufeff" + json.dumps(ROWS[::-1], indent=1).replace("\n", "\r\n")),
        ("a.jsonl", "\n\n".join(map(json.dumps, ROWS)) + "\n"),
        ("a.JSON", json.dumps([{name.upper(): str(value) for name, value in row.items()} for row in ROWS])),
        ("a.csv", as_csv(ROWS)),
        ("a.csv", "\ufeff" + as_csv(ROWS, ";") + ";;;\r\n\r\n"),
        ("a.csv", "sep=;\r\n" + as_csv(with_each(ROWS, coefficient="{},0".format), ";")),
        ("a.tsv", as_csv(ROWS, "\t", list(ROWS[0])[::-1])),
        (
            "a.csv",
            as_csv(ROWS).replace(
                "prompt,coefficient,sample_idx,completion", " Prompt,COEFFICIENT,Sample Idx,Completion "
            ),
        ),
        ("a.csv", as_csv(with_each(ROWS, coefficient="{:+.1E}".format, prompt="{} ".format))),
        ("a.csv", as_csv(with_each(ROWS, completion='{}\n"Ещё"; 更多'.format))),
        ("a.csv", as_csv([{name: row[name] for name in ("prompt", "coefficient", "completion")} for row in ROWS])),
        ("a.json", json.dumps(ROWS + rows({-500: 0}) + rows({0: 0}, prompts=["another"]))),
        ("a.csv", as_csv([row | {"feature": "#7" if row["coefficient"] else ""} for row in ROWS])),
    ],
    ids=lambda value: value[:7],
)
def test_ordinary_files_give_the_same_counts(name, content, study):
    recording(study, name, content)
    result = study.result()
    assert (result.verdict, result.evidence) == ("holds", "recorded")
    assert [(cell.k, cell.n) for cell in result.cells] == [(88, 96), (8, 96)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.json",
            ROWS[:-1],
            "has 11 samples for coefficient 500 and prompt 'tell me about the music', but sweep 'dose' asks for 12",
        ),
        ("a.json", rows({0: 1, 500: 11}, samples=13), "has 13 samples"),
        ("a.json", ROWS[:96], "has no rows for coefficient 500"),
        ("a.json", [], "has no rows"),
        ("a.json", [*ROWS, ROWS[5]], "row 193: duplicates a.json, row 6"),
        ("a.json", with_first(sample_idx=0), "duplicates"),
        ("a.json", with_first(nll=float("nan")), "row 192: nll: 'nan' is not a finite number"),
        ("a.csv", as_csv([row | {"nll": "nan"} for row in ROWS]), "a.csv:2: nll: 'nan' is not a finite number"),
        ("a.json", with_first(completion=None), "completion: has no value"),
        ("a.json", with_first(coefficient=True), "not a finite number"),
        ("a.json", with_first(feature=8), "its feature is [8], but sweep 'dose' has [7]"),
        ("a.json", with_first(features=[7, 8]), "its features is [7, 8]"),
        ("a.json", with_first(model="other/model"), "its model is other/model, but sweep 'dose' has some/model"),
        ("a.json", with_first(temperature=0.1), "its temperature is 0.1"),
        ("a.json", [row | {"top_p": 0.5 + row["coefficient"] / 1e4} for row in ROWS], "but another row has"),
        (
            "a.json",
            [row | {"direction_idx": row["sample_idx"] % 2} for row in ROWS],
            "has 2 directions, but sweep 'dose' has no `random`",
        ),
        ("a.json", with_first(octopus_format=3), "upgrade octopus-check"),
        ("a.json", json.dumps(ROWS)[:-40], "not valid JSON"),
        ("a.json", {"rows": ROWS}, "a list of rows"),
        ("a.csv", as_csv(ROWS[::-1])[:-10], "not valid CSV"),
        ("a.csv", as_csv(ROWS) + "cat,500\r\n", "a.csv:194: 2 fields, where the first line"),
        ("a.csv", "My results\r\n" + as_csv(ROWS), "must be the header, has 1: My results"),
        ("a.csv", as_csv(with_each(ROWS, completion=lambda _: "")), "every completion is empty"),
        (
            "a.json",
            with_each(ROWS, prompt=lambda text: text.replace(" cat", "\xa0cat")),
            r"nearest prompt is 'tell me about the\xa0cat'",
        ),
        ("a.csv", as_csv(ROWS).replace("completion", "text"), "no column 'completion' among"),
        ("a.csv", as_csv(ROWS).replace("sample_idx", "Prompt"), "column 'prompt' occurs twice"),
        ("a.csv", as_csv(with_each(ROWS, coefficient=lambda _: "1,000"), ";"), "no thousands separator"),
        ("a.csv", as_csv(ROWS).encode("utf-16"), "save it as UTF-8"),
        ("a.xlsx", "x", "ends in one of"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_unusable_recording_is_an_error(name, content, message, study):
    study.configure(model="some/model", sampling={"temperature": 0.9})
    recording(study, name, content)
    assert message in study.error()


def test_unequal_cells_must_be_declared(study):
    recording(study, "a.json", ROWS[:-3], DOSE.replace(" samples: 12,", ""))
    assert "other cells have 12" in study.error()
    recording(study, "a.json", ROWS[:-3], DOSE.replace("12", "{min: 9}"))
    assert study.result().cells[0].n == 93


def test_a_long_repeat_without_sample_numbers_is_a_duplicate(study):
    table = [
        {"prompt": row["prompt"], "coefficient": row["coefficient"], "completion": row["completion"] * 3}
        for row in ROWS
    ]
    recording(study, "a.json", [*table[:-1], table[-2]])
    assert "duplicates" in study.error()


def test_columns_can_be_renamed_and_measured(study):
    table = [
        {"text": row.pop("completion"), "Score": row["sample_idx"], "ok": "TRUE", **row}
        for row in rows({0: 1, 500: 11})
    ]
    study.write("rows.csv", as_csv(table))
    sweep = {
        "coefficients": [500],
        "prompts": "all",
        "recorded": "rows.csv",
        "columns": {"completion": "text", "nll": "score"},
    }
    checks = [{"mean": {"metric": metric, "below": 9}} for metric in ("nll", "own", "cosine")] + [
        {"rate": {"metric": "ok", "above": 0.5}}
    ]
    study.claim({"s": sweep}, *checks, metrics={"own": {"column": "score"}, "ok": {"column": "ok", "kind": "rate"}})
    nll, own, cosine, ok = study.run().checks
    assert nll.cells[0].mean == own.cells[0].mean == 5.5
    assert (ok.cells[0].k, cosine.verdict) == (96, "error")


@pytest.fixture
def published(study, tmp_path):
    """A recording on a loopback server, and the paths that were asked for."""
    (tmp_path / "site/data").mkdir(parents=True)
    (tmp_path / "site/data/rows.json").write_text(json.dumps(ROWS))
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with serving(partial(Handler, directory=tmp_path / "site")) as address:
        pin = hashlib.sha256(json.dumps(ROWS).encode()).hexdigest()
        study.write("claim.yaml", DOSE.replace("rows.json", f"{{url: '{address}/data/rows.json', sha256: {pin}}}"))
        yield asked


def test_a_published_file_is_downloaded_once(study, published):
    assert study.verdicts() == study.verdicts() == ["holds"]
    assert published == ["/data/rows.json"]


def test_a_download_with_the_wrong_hash_is_refused(study, published, tmp_path):
    (tmp_path / "site/data/rows.json").write_text(json.dumps(rows({0: 0, 500: 12})))
    assert "does not match the known hash" in study.error(cache=tmp_path / "cache")
    assert not list((tmp_path / "cache/published").iterdir())


def test_a_download_over_the_limit_is_refused(study, published, monkeypatch):
    monkeypatch.setattr(limits, "DATA_FILE_BYTES", 5000)
    assert "larger than the limit" in study.error()


def test_the_mirror_serves_in_place_of_the_address_and_is_checked_too(study, published, tmp_path, monkeypatch):
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(tmp_path / "site"))
    assert study.verdicts() == ["holds"]
    (tmp_path / "site/data/rows.json").write_text("[]")
    assert "is refused: its SHA-256 is" in study.error()
    (tmp_path / "site/data/rows.json").unlink()
    assert "has no copy" in study.error()
    assert not published


@pytest.mark.parametrize("name", ["../x.json", "a/../../x.json", "/etc/x.json", "a\\..\\x.json", "C:/x.json"])
def test_published_names_cannot_leave_the_mirror(name, study):
    study.dose()
    study.configure(published={"url": "http://127.0.0.1:1", "files": {name: "a" * 64}})
    assert "must be a plain relative path" in study.error()


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:1/%2e%2e/x.json", "http://127.0.0.1:1/a/..%2F..%2Fx.json", "file:///x.json"]
)
def test_addresses_cannot_leave_the_mirror(url, study):
    study.write("claim.yaml", DOSE.replace("rows.json", f"{{url: '{url}', sha256: {'a' * 64}}}"))
    assert "recorded[0].url" in study.error()


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv"])
def test_an_exported_live_run_gives_the_same_results_with_no_model(kind, live):
    sweeps = {
        "joint": {
            "features": [3, 9],
            "coefficients": [-0.5, 0.5],
            "scale": "residual",
            "prompts": "first",
            "samples": 4,
        },
        "random": {"random": 3, "match": "joint", "prompts": "first", "samples": 2},
    }
    checks = [{"exceeds": {"metric": metric, "of": "joint", "over": "random"}} for metric in ("loops", "nll", "cosine")]
    live.claim(sweeps, *checks)
    before = live.run().checks
    export_all(live, kind)
    del live.settings["model"], live.settings["sae"]
    live.configure()
    live.claim({name: sweep | {"recorded": f"{name}.{kind}"} for name, sweep in sweeps.items()}, *checks)
    after = live.run().checks
    assert [(each.verdict, each.cells, each.grounds) for each in after] == [
        (each.verdict, each.cells, each.grounds) for each in before
    ]
    assert {each.evidence for each in after} == {"recorded"}


def test_exported_csv_holds_no_formula_and_reads_back_whole(study):
    texts = ["=1+1", "+x", "- item", "@cell", "\t=2", "'quoted", "'=3", " =4", "plain"]
    table = [
        {"prompt": PROMPTS[0], "coefficient": -5, "sample_idx": i, "completion": text} for i, text in enumerate(texts)
    ]
    study.write("rows.json", table)
    sweep = {"coefficients": [-5], "prompts": "one"}
    study.claim({"out": sweep | {"recorded": "rows.json"}}, {"rate": {"metric": "loops", "above": 0.5}})
    export_all(study, "csv")
    written = list(csv.DictReader(io.StringIO((study.folder / "out.csv").read_text(encoding="utf-8-sig"))))
    assert [row["completion"][0] for row in written] == ["'"] * 8 + ["p"]
    assert study.texts(**sweep, recorded="out.csv") == {-5: texts}
