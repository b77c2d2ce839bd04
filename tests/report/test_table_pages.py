"""The HTML report of a table's units."""

import pytest

from octopus_check import Options, Session
from tests.support.recordings import as_csv


@pytest.mark.parametrize("evidence", ["recorded", "lock"])
def test_an_arm_with_blanks_is_drawn_without_them(evidence, study):
    rows = [{"feature": number, "a": int(number % 4 > 0) if number else "", "norm_ratio": ""} for number in range(41)]
    study.write("table.csv", as_csv(rows))
    study.claim(
        {"table": {"recorded": "table.csv", "id": "feature", "missing": "drop"}},
        {"rate": {"metric": "a", "above": 0.5}},
        metrics={"a": {"column": "a", "kind": "rate"}},
    )
    assert study.run(update_lock=True).passed
    with Session(Options(evidence=evidence)) as session:
        session.run(study.folder)
        [chart] = session.page_data().claims[0].charts
    assert [mark.text for series in chart.series for mark in series.marks] == ["30/40"]


def test_an_interval_stays_within_the_range_that_the_study_gives_its_column(study):
    study.write("table.csv", as_csv([{"task": number, "auc": 1 - number / 500} for number in range(40)]))
    metrics = {"auc": {"column": "auc"}, "bounded": {"column": "auc", "range": [0, 1]}}
    table = {"table": {"recorded": "table.csv", "id": "task"}}
    study.claim(table, {"mean": {"metric": "auc", "above": 0.5}}, metrics=metrics)
    [cell] = study.result().cells
    assert 0.5 < cell.low < cell.mean < cell.high == 1
