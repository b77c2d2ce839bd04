"""Files that a released version stored still open. Never rewrite tests/formats; add to it."""

import json
import shutil
from pathlib import Path

import pytest

from octopus_check import Options, Session
from octopus_check.discovery.pilot import Record
from octopus_check.lab.cache import Cache
from octopus_check.run.diff import difference
from octopus_check.run.results import Report
from tests.studies import SMOLLM_SAE


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "formats" / "1", tmp_path / "stored"))
    shutil.copytree(SMOLLM_SAE, "smollm_sae")
    for path in Path("study").glob("*.yaml.txt"):  # so named that pytest does not collect them where they are kept
        path.rename(path.with_suffix(""))
    return Report.model_validate_json(Path("report.json").read_text())


def outcome(report):
    return [(check.id, [(cell.k, cell.n, cell.mean) for cell in check.cells]) for check in report.checks]


def test_the_lock(stored):
    with Session(Options(evidence="lock")) as session:
        report = session.run("study")
    assert report.passed
    assert outcome(report) == outcome(stored)


def test_the_cache_serves_its_study_without_generating(stored):
    assert [each.samples for each in Cache(Path("cache")).holdings()] == [12]
    with Session(Options(cache=Path("cache"))) as session:
        report = session.run("study")
        assert "engine" not in vars(session.lab)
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
