"""What a `for_all` stored in 0.3, in the lock, the cache and the JSON report, still opens."""

import json
import shutil
from pathlib import Path

import pytest

from octopus_check import Options, Report, Session
from octopus_check.core.digests import digest
from octopus_check.evidence.lock.file_format import read_lock, write_lock

SAMPLES = Path(__file__).parents[1] / "formats" / "3" / "search"
LOCK = Path("study/octopus.lock")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "stored"))
    for path in Path("study").glob("*.yaml.txt"):
        path.rename(path.with_suffix(""))


def checks(**options):
    with Session(Options(cache=Path("cache"), **options)) as session:
        return session.run("study").checks


def keep(**changes):
    """Leaves the cache's counterexample as the only one, in a table where it passes."""
    folder = Path("cache/counterexamples", digest(str(Path("study").resolve())))
    folder.mkdir(parents=True)
    (folder / "kept.json").write_text(json.dumps(json.loads(Path("counterexample.json").read_text()) | changes))
    LOCK.unlink()
    Path("study/scores.csv").write_text("task,score\nadding,1\nsorting,3\n")


def test_the_lock_gives_the_verdicts_of_the_stored_report():
    stored, now = Report.model_validate_json(Path("report.json").read_text()), checks(evidence="lock")
    assert json.loads(Path("report.json").read_text())["format"] == 2
    assert [(each.verdict, each.evidence) for each in now] == [("holds", "lock"), ("refuted", "lock")]
    assert [(each.verdict, each.cells) for each in stored.checks] == [(each.verdict, each.cells) for each in now]
    assert "score is 7 on 'sorting'" in now[1].grounds[0]


def test_the_caches_counterexample_is_tried():
    keep()
    assert "the kept counterexample 'sorting' no longer fails" in checks()[1].grounds


def test_a_counterexample_of_a_later_format_is_refused():
    keep(format=2)
    assert "has format 2; upgrade" in checks()[1].grounds[0]


def test_a_search_of_a_later_format_is_refused():
    lock = read_lock(LOCK)
    fact = lock.facts["claim.yaml::loose"]
    fact.value["format"] += 1
    lock.facts["claim.yaml::loose"] = fact.sealed(fact.dependencies)
    write_lock(LOCK, lock)
    assert "has format 2; upgrade" in checks(evidence="lock")[0].grounds[0]
