"""Samples and values need no check, and each query of a check has its own answer."""

import shutil

import pytest

from octopus_check import Fact, Options, Selection, Session
from octopus_check.checks.figures import Reported
from octopus_check.checks.ranges import Rate
from octopus_check.evidence.lock.file_format import read_lock
from octopus_check.review.between_files import difference
from tests.support.studies import LOOP, rows

SWEEP = {"features": [7], "coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}


def test_samples_and_values_of_a_sweep_that_no_check_reads(study):
    study.dose()
    with Session() as session:
        sweep = session.define_sweep("study", SWEEP)
        texts = [sample.text for cell in session.samples(sweep).values() for sample in cell]
        assert session.values(sweep, "disclaimer") == ["As an AI" in text for text in texts]
    assert len(texts) == 192


def asks(study, monkeypatch, query, **keys):
    """A check whose grounds are what `query` finds."""
    study.dose()
    study.claim({"dose": SWEEP}, {"rate": {"name": "asks", "metric": "disclaimer", "above": 0.5, **keys}})
    monkeypatch.setattr(Rate, "stops_early", False)
    monkeypatch.setattr(Rate, "statement", lambda _, evidence: Fact(True, str(query(evidence))))


def hits(*coefficients):
    def at(evidence, dose):
        return evidence.fact(f"hits at {dose}", lambda: sum(evidence.values(Selection(at=[dose]), "disclaimer")))

    return lambda evidence: [at(evidence, dose) for dose in coefficients]


def test_each_key_has_its_own_answer_here_in_the_lock_and_in_diff(study, monkeypatch):
    asks(study, monkeypatch, hits(0, 500, 0))
    path = study.folder / "octopus.lock"
    assert study.result(update_lock=True).grounds == study.result(evidence="lock").grounds == ["[8, 88, 8]"]
    assert list(read_lock(path).facts) == ["claim.yaml::asks", "claim.yaml::asks[2]"]
    shutil.copy(path, "old.lock")
    asks(study, monkeypatch, hits(500))
    assert study.result(evidence="lock").grounds == ["[88]"]
    study.run(update_lock=True)
    assert [fact.value for fact in read_lock(path).facts.values()] == [88]
    asks(study, monkeypatch, hits(500, 0))
    assert "is stale" in study.error(evidence="lock")
    changed = difference(study.folder.parent / "old.lock", path, study.folder, Options()).verdicts
    assert changed == [("study/claim.yaml::asks", "holds", "absent")]


def test_a_second_query_of_figures_is_not_given_the_first_answer(study, monkeypatch):
    study.write("summary.json", {"a": 1, "b": 2})
    study.claim({}, {"reported": {"summary": "summary.json", "path": "{}", "values": {"a": 1}}})

    def statement(check, evidence):
        return Fact(True, str([evidence.figures(check.summary, [path]) for path in "ab"]))

    monkeypatch.setattr(Reported, "statement", statement)
    assert study.result(update_lock=True).grounds == study.result(evidence="lock").grounds == ["[[1.0], [2.0]]"]


@pytest.mark.parametrize("change", ["recording", "metric", "keys"])
def test_a_fact_goes_stale_with_what_it_rests_on(change, study, monkeypatch):
    asks(study, monkeypatch, hits(500))
    study.run(update_lock=True)
    if change == "recording":
        study.write("rows.json", rows({0: 1, 500: 2}))
    elif change == "metric":
        study.configure(metrics={"disclaimer": {"regex": "plain"}})
    else:
        asks(study, monkeypatch, hits(500), above=0.6)
    assert "is stale" in study.error(evidence="lock")
    assert study.result().grounds == [{"recording": "[16]", "metric": "[8]", "keys": "[88]"}[change]]


def test_a_lock_whose_fact_disagrees_with_a_fresh_one_is_an_error(study, monkeypatch):
    asks(study, monkeypatch, lambda evidence: evidence.fact("count", lambda: {"n": 1.0}))
    study.run(update_lock=True)
    asks(study, monkeypatch, lambda evidence: evidence.fact("count", lambda: {"n": 2.0}))
    assert "has other figures" in study.error(evidence="recorded")


def test_a_check_with_no_metric_reads_texts_under_the_guard(study, monkeypatch):
    asks(study, monkeypatch, lambda evidence: evidence.fact("n", lambda: len(evidence.samples(Selection()))))
    monkeypatch.setattr(Rate, "metrics", lambda _: {})
    assert study.result(update_lock=True).grounds == study.result(evidence="lock").grounds == ["192"]
    study.write("rows.json", [row | {"completion": LOOP * 3} for row in rows({0: 1, 500: 1})])
    assert study.verdicts() == ["inconclusive"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda evidence: evidence.samples(Selection(at=[0])), "only in the `compute` of a `fact`"),
        (lambda evidence: evidence.arm(Selection(at=[0]), "loops"), "its `metrics` do not list"),
        (lambda evidence: evidence.arm(Selection(at=[500]), "disclaimer"), "its `selections` do not list"),
        (hits(500), "its `selections` do not list"),
        (lambda evidence: evidence.fact("odd", lambda: float("nan")), "is not a JSON value"),
    ],
)
def test_a_check_reads_only_what_the_guard_and_the_lock_cover(query, message, study, monkeypatch):
    asks(study, monkeypatch, query, at=0)
    assert message in study.error()
