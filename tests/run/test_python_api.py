"""The Python API as a notebook uses it."""

import csv
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from octopus_check import ClaimError, Options, Session, discover, matrix
from octopus_check.cli.starter import write_study
from tests.support.docs import code_blocks
from tests.support.studies import DOSE, PROMPTS, ROOT, cli, rows, run_pytest

RECORDED = {"coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}
HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)> $1 and $2 \x1b[2J"
MARKS = "from pathlib import Path\ndef words(text):\n    Path('ran').touch()\n    return len(text.split())"


def test_a_sweep_is_rows_that_pandas_takes_after_the_session_has_closed(study):
    study.dose()
    study.configure(metrics={"ai": {"regex": "As an AI"}})
    result = study.samples(**RECORDED | {"prompts": ["second", "first"]})
    frame = pd.DataFrame(result)
    assert frame.equals(pd.DataFrame(result.rows))
    assert frame.groupby("coefficient")["ai"].sum().to_dict() == {0: 8, 500: 88}
    assert list(frame["prompt"].unique()) == PROMPTS[4:] + PROMPTS[:4]
    assert list(frame["prompt_set"].unique()) == ["second", "first"]
    assert frame["ai"].equals(frame["completion"].str.contains("As an AI"))
    assert (len(result[500]), result.keys(), 500 in result, 5 in result) == (96, [0, 500], True, False)
    with pytest.raises(KeyError, match="no coefficient 5 among"):
        result[5]


def test_rows_tell_random_directions_apart(live):
    frame = pd.DataFrame(live.samples(random=3, coefficients=[1], scale="residual", prompts="one", samples=2))
    assert frame[["direction_idx", "sample_idx"]].to_numpy().tolist() == [[d, s] for d in range(3) for s in range(2)]
    assert frame.groupby("direction_idx")["cosine"].mean().nunique() == 3


def test_costly_metrics_run_only_when_they_are_asked_for(study):
    study.dose()
    study.write("mine.py", MARKS)
    words, absent = {"python": "mine.py:words", "kind": "number"}, {"column": "absent"}
    study.configure(metrics={"words": words, "long": {"above": 9, "metric": "words"}, "absent": absent})
    result = study.samples(Options(allow="python"), **RECORDED)
    assert (result.metrics, list(result.unmeasured)) == (["degenerate"], ["absent", "long", "words"])
    assert "no column 'absent'" in result.unmeasured["absent"]
    assert not Path("ran").exists()
    assert study.samples(**RECORDED, metrics=False).metrics == []
    for metrics, message in (("words", "needs your consent"), (True, "no column"), (["wrods"], "mean 'words'")):
        with pytest.raises(ClaimError, match=message):
            study.samples(**RECORDED, metrics=metrics)
    frame = pd.DataFrame(study.samples(Options(allow="python"), **RECORDED, metrics=["words", "disclaimer"]))
    assert frame["words"].tolist() == [len(text.split()) for text in frame["completion"]]


@pytest.mark.parametrize(
    "prompts",
    [PROMPTS[:4], tuple(PROMPTS[:4]), np.array(PROMPTS[:4]), pd.Series(PROMPTS[:4]), {"mine": PROMPTS[:4]}],
    ids=lambda prompts: type(prompts).__name__,
)
def test_inline_prompts_give_the_samples_of_a_named_set(prompts, live):
    assert live.texts(prompts=prompts, samples=1) == live.texts(prompts="first", samples=1)


def test_one_prompt_a_conversation_and_single_words(live):
    assert live.texts(prompts=PROMPTS[0], samples=1) == live.texts(prompts="one", samples=1)
    [row] = live.samples(prompts={"system": "be good", "user": "cat"}, samples=1)
    assert '"role": "system"' in row["prompt"]
    assert [row["prompt"] for row in live.samples(prompts={"words": ["cat", "one"]}, samples=1)] == ["cat", "one"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompts": "frist"}, "Did you mean 'first'.*give their set a name"),
        ({"prompts": ["first", "a text"]}, "unknown prompt set 'a text'"),
        ({"prompts": []}, "prompts: must not be empty"),
        ({"prompts": ["a b", "a b"]}, "listed twice"),
        ({"prompts": pd.Series(["a b", None])}, "prompts.*has no value"),
        ({"coefficients": np.array([np.nan])}, "not a finite number"),
        ({"vector": np.ones((2, 3))}, r"a row of .* has shape \(3,\)"),
        ({"vector": ["a"]}, "an array of numbers"),
    ],
)
def test_bad_arguments_are_named(keys, message, live):
    steered = {} if "vector" in keys else {"features": [3]}
    with pytest.raises(ClaimError, match=message):
        live.samples(**{"prompts": "one", "samples": 1, "coefficients": [1], **steered} | keys)


def test_numpy_values_and_paths_reach_the_same_cached_samples(live, tmp_path):
    keys = {"scale": "residual", "prompts": "one"}
    with Session(Options(cache=str(tmp_path / "cache"), device=torch.device("cpu"))) as own:
        first = own.sweep(live.folder, features={3: 0.1}, coefficients=[0, 0.4], samples=2, seed=1, **keys)
        again = own.sweep(
            "study",
            features={np.int64(3): np.float32(0.1)},
            coefficients=np.array([0, 0.4], dtype=np.float32),
            samples=np.int32(2),
            seed=np.array(1),
            model=Path(live.settings["model"]),
            **keys,
        )
        assert (again.rows, own.report([]).generated_samples) == (first.rows, 4)
        assert len(own.sweep("study", features=3, coefficients=np.linspace(0, 0.6, 4), samples=1, **keys)[0.2]) == 1


def test_an_array_steers_as_the_same_vector_in_a_file_does(live, session):
    vector = session.features("study").direction(3).astype(np.float32)
    np.save(live.folder / "vector.npy", vector)
    keys = {"coefficients": [2], "scale": "residual", "prompts": "one", "samples": 2}
    expected = session.sweep("study", vector="vector.npy", **keys).rows
    for given in (vector, vector.tolist(), vector[None], torch.tensor(vector, requires_grad=True)):
        assert session.sweep("study", vector=given, **keys).rows == expected
    assert session.sweep("study", vector=-vector, **keys).rows != expected
    two = session.sweep("study", vector=vector, also=[{"vector": np.roll(vector, 1)}], **keys).rows
    assert two[0]["cosine"] != expected[0]["cosine"]
    with pytest.raises(ClaimError, match="<array>"):
        session.sweep("study", vector=vector * np.nan, **keys)


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, _attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_results_display_as_tables_in_which_text_stays_text(study):
    study.dose()
    study.write("rows.json", [row | {"completion": row["completion"] + HOSTILE} for row in rows({0: 11, 500: 1})])
    study.write("claim.yaml", DOSE.replace("exceeds: {", "exceeds: {name: <script>, allow_incoherent: the markup, "))
    report = study.run()
    for shown in (study.samples(**RECORDED), report, report.checks[0]):
        page = Page(shown)
        assert "<script>" in page.text
        assert "\x1b" not in page.text
        assert {"table"} <= page.tags <= {"div", "h4", "p", "table", "caption", "tr", "th", "td"}
    assert "refuted" in Page(report).text
    assert "8/96" in Page(report.checks[0]).text


def test_discovery_takes_strings_and_arrays_and_displays(cat_study, session):
    found = discover(session, "study", "target", "control", recorded="study/pilot.json", lemmas="cat", top=np.int64(3))
    assert (found.lemmas, len(found.ranking)) == (["cat"], 3)
    assert "«cat|" in Page(found).text.partition("Where each feature fires")[2]
    doses = np.array([0.3], dtype=np.float32)
    joint = matrix(session, "study", np.arange(2), metric="cat", coefficients=doses, samples=np.int64(1), random=0)
    assert {at for _, _, at in joint.cells} == {0, 0.3}


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_an_export_holds_metric_values_and_reads_back(kind, study):
    study.dose()
    study.write("mine.py", MARKS)
    taken = {name: {"regex": "As an AI"} for name in ("layer", "Completion", "steered", "=ai", "a-b", "a_b")}
    study.configure(metrics=taken | {"words": {"python": "mine.py:words", "kind": "number"}})
    before = study.result()
    assert "not measured: words" in cli("export", "study/claim.yaml", f"study/out.{kind}").stdout
    study.write("claim.yaml", DOSE.replace("rows.json", f"out.{kind}"))
    assert study.result().cells == before.cells
    for column in ("disclaimer", "metric_layer", "metric_=ai", "metric_a_b"):
        study.configure(metrics={"disclaimer": {"column": column, "kind": "rate"}})
        assert study.result().cells == before.cells


def test_an_export_measures_the_metrics_that_are_named(study):
    study.dose()
    study.write("mine.py", MARKS)
    study.configure(metrics={"words": {"python": "mine.py:words", "kind": "number"}})
    assert cli("export", "study/claim.yaml", "out.csv", "--metrics", "words", "--allow", "python").returncode == 0
    table = list(csv.DictReader(io.StringIO(Path("out.csv").read_text(encoding="utf-8-sig"))))
    assert [float(row["words"]) for row in table] == [len(row["completion"].split()) for row in table]


def test_nothing_outside_the_session_reaches_into_it():
    for path in (ROOT / "octopus_check").rglob("*.py"):
        assert not re.search(r"\bsession\.(store|runtime|loader|views|_)", path.read_text(encoding="utf-8")), path


def test_the_documented_examples_run(tiny, tmp_path):
    write_study(tmp_path / "demo", str(tiny / "model"), str(tiny / "sae"))
    (tmp_path / "test_page.py").write_text("\n".join(code_blocks("python.md", "python", "Sweeps and verdicts")))
    done = run_pytest("test_page.py", "-s", cwd=tmp_path)
    assert "1 passed" in done.stdout, done.text
    assert "1 holds" in done.stdout
