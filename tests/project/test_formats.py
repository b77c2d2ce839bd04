"""Files that a released version stored still open. Never rewrite tests/formats; add to it."""

import json
import shutil
from pathlib import Path

import pytest

from octopus_check import Options, Session
from octopus_check.backend.cache import Cache
from octopus_check.evidence.lock.file_format import read_lock
from octopus_check.explore.pilot import Record
from octopus_check.review.between_files import difference
from octopus_check.run.json_report import Report
from tests.support.studies import SMOLLM_SAE


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "formats" / "1", tmp_path / "stored"))
    shutil.copytree(SMOLLM_SAE, "smollm_sae")
    for path in Path("study").glob("*.yaml.txt"):  # so named that pytest does not collect them where they are kept
        path.rename(path.with_suffix(""))
    return Report.model_validate_json(Path("report.json").read_text())


@pytest.fixture
def stored_2(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "formats" / "2", tmp_path / "stored"))
    for path in Path("study").glob("*.yaml.txt"):
        path.rename(path.with_suffix(""))
    Path("study/own.py.txt").rename("study/own.py")


@pytest.fixture
def stored_3(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "formats" / "3", tmp_path / "stored"))
    for path in Path("study").glob("*.yaml.txt"):
        path.rename(path.with_suffix(""))


def stored_and_judged(version, tmp_path, monkeypatch):
    """The stored report, and the one that the stored lock gives."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "formats" / str(version), tmp_path / "stored"))
    for path in Path("study").glob("*.yaml.txt"):
        path.rename(path.with_suffix(""))
    with Session(Options(evidence="lock")) as session:
        return Report.model_validate_json(Path("report.json").read_text()), session.run("study")


def test_the_lock_and_the_report_of_format_5(tmp_path, monkeypatch):
    """They have an SAE's fit, silent features and missed words, and are read with neither the model nor the SAE."""
    stored, report = stored_and_judged(5, tmp_path, monkeypatch)
    assert [(each.verdict, each.evidence) for each in report.checks] == [("holds", "lock")] * 2
    assert [(each.saes, each.caveats) for each in report.checks] == [
        (each.saes, each.caveats) for each in stored.checks
    ]
    assert (report.checks[0].saes[0].live, report.checks[1].features["silent"]) == (1873, [1118])


def test_the_lock_and_the_report_of_format_4(tmp_path, monkeypatch):
    """The lock has tallies of unbroken samples, and the report has remarks."""
    stored, report = stored_and_judged(4, tmp_path, monkeypatch)
    assert [(each.verdict, each.evidence) for each in report.checks] == [("holds", "lock"), ("inconclusive", "lock")]
    assert outcome(report) == outcome(stored)
    assert [each.effects[0].estimate for each in report.checks] == [1, 0]
    assert [[remark.kind for remark in each.remarks] for each in stored.checks] == [["guard"], ["scope", "guard"]]


def test_a_report_of_format_2_keeps_all_that_weakened_a_verdict():
    stored = json.loads((Path(__file__).parents[1] / "formats/3/search/report.json").read_text())
    stored["checks"][0] |= {"caveats": ["the arms may differ in model: Tuned."], "templates": ["On {topic}"]}
    first, second = Report.model_validate(stored).checks
    assert [(remark.kind, remark.text) for remark in first.remarks] == [
        ("scope", 'the verdict is about the template "On {topic}" only'),
        ("waiver", "the arms may differ in model: Tuned."),
    ]
    assert second.remarks == []


def outcome(report):
    return [(check.id, [(cell.k, cell.n, cell.mean) for cell in check.cells]) for check in report.checks]


def test_the_lock(stored):
    with Session(Options(evidence="lock")) as session:
        report = session.run("study")
    # Its `degenerate` is an older detector, so only the checks that broken text could not help are decided.
    assert [check.verdict for check in report.checks] == ["inconclusive", "holds", "holds"]
    assert report.checks[0].grounds == [
        "the lock has no current tallies of degenerate at 0, so any sample may be broken"
    ]
    assert "--claims-update-lock" in report.checks[0].advice
    assert outcome(report) == outcome(stored)


@pytest.mark.slow
def test_the_cache_serves_its_study_without_generating(stored):
    assert [each.samples for each in Cache(Path("cache")).holdings()] == [12]
    with Session(Options(cache=Path("cache"))) as session:
        report = session.run("study")
        assert session.runtime.engine._model is None
    with Session(Options(cache=Path("cache"))) as session:  # the first run read more of the SAE than that cache has
        assert outcome(session.run("study")) == outcome(stored)
        assert "engine" not in vars(session.runtime)
    assert (report.generated_samples, outcome(report)) == (0, outcome(stored))


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv"])
def test_exports(kind, stored):
    with Session() as session:
        keys = {"features": [32], "coefficients": [0, 0.4], "scale": "residual", "prompts": "two", "samples": 3}
        samples = session.sweep("study", **keys, recorded=f"../export.{kind}")
    expected = [row["completion"] for row in json.loads(Path("export.json").read_text())]
    assert [sample.text for own in samples.values() for sample in own] == expected


def test_the_report_and_the_discovery_record(stored):
    found = difference(Path("report.json"), Path("report.json"), None, Options())
    assert (found.verdicts, found.moved, found.compared) == ([], [], 3)
    assert Record.read(Path("study")).features == [1306, 32]


@pytest.mark.slow
def test_an_update_raises_the_lock_and_keeps_what_it_did_not_measure(stored):
    before = read_lock(Path("study/octopus.lock"))
    with Session(Options(cache=Path("cache"))) as session:
        [claim], _ = session.claims("study")
        session.judge(claim.checks[:1])
        [path] = session.update_locks()
    after = read_lock(path)
    assert (before.format, after.format, after.facts) == (1, 5, before.facts)
    assert after.sweeps["claim.yaml::dose"].metrics["nll"] == before.sweeps["claim.yaml::dose"].metrics["nll"]
    claim_file = Path("study/claim.yaml")  # the update has no tallies of the guard at the dose that it left out
    claim_file.write_text(claim_file.read_text().replace("above: -100", "above: -100, allow_incoherent: As stored"))
    with Session(Options(evidence="lock")) as session:
        assert outcome(session.run("study")) == outcome(stored)


def test_the_lock_of_format_2(stored_2):
    with Session(Options(evidence="lock")) as session:
        report = session.run("study")
        assert [check.verdict for check in report.checks] == ["inconclusive", "inconclusive", "holds"]  # on one prompt
        assert [cell.k for check in report.checks for cell in check.cells] == [6, 0]
        Path("study/word.txt").write_text("other")
        assert "a metric uses word.txt" in session.run("study").checks[1].grounds[0]


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv"])
def test_exports_of_format_2(kind, stored_2):
    with Session() as session:
        samples = session.sweep("study", prompts="one", recorded=f"../export.{kind}")[0]
    assert [(each.thinking, each.text) for each in samples] == [(f"The sea, {n}?", f"Town {n}.") for n in range(6)]


def test_the_lock_of_format_3(stored_3):
    """It has rows of bits, counts and means, shared lists, a recording's units with their spellings, and blanks."""
    with Session(Options(evidence="lock")) as session:
        report = session.run("study")
    paired, numbers, spellings = report.checks
    assert report.passed
    assert {check.evidence for check in report.checks} == {"lock"}
    assert [(cell.k, cell.n) for cell in (*paired.cells, *spellings.cells)] == [(157, 210), (53, 208), (2, 3)]
    assert numbers.cells[0].mean == pytest.approx((91 + 0.875) / 210)
    assert paired.caveats[0].startswith("blank values of second in table were dropped: 2,")
    sweeps = read_lock(Path("study/octopus.lock")).sweeps
    assert [len(set(sweeps[f"claim.yaml::{name}"].units.values())) for name in ("table", "answers")] == [208, 2]


def test_a_report_of_format_5_keeps_its_answers():
    stored = json.loads((Path(__file__).parents[1] / "formats/5/report_of_format_5.json").read_text())
    [finding] = Report.model_validate(stored).findings
    assert finding.label == stored["findings"][0]["label"]
    assert [answer.kind for answer in finding.answers.values()] == ["holds", "undecided", "last_digit"]
