"""What each kind of check draws, and that any chart can be drawn."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import Session
from octopus_check.report.page.charts import draw, told_apart
from octopus_check.report.page.data import Chart, Mark, Series
from octopus_check.report.page.html import page
from octopus_check.report.page.scales import round_ticks
from octopus_check.report.page.scene import WIDTH, Marker, svg
from octopus_check.report.page.sections import blocks
from tests.support import tiny_models
from tests.support.designs import claim_chosen_rate, claim_separation, claim_share
from tests.support.recordings import as_csv
from tests.support.studies import DOSE, MANY, rows

VALUES = st.floats(-1e9, 1e9).map(lambda value: round(value, 9))


def drawn(study):
    """Each check's charts by title, once the page has been written."""
    with Session() as session:
        report, data = session.run(study.folder), session.page_data()
    assert "error" not in [each.verdict for each in report.checks], report.checks[0].grounds
    page(report, data)
    [block] = blocks(report, data)
    own = [chart for part in block.parts for check in part.checks for chart in check.charts]
    return {chart.title: chart for chart in (*block.parts[0].overviews, *own)}, report.checks[0]


def places(chart):
    return [f"{series.label} {mark.name}".strip() for series in chart.series for mark in series.marks]


def test_a_population_names_its_features(study):
    claim_share(study, [3] * 7 + [0] * 3)
    charts, _ = drawn(study)
    assert places(charts["disclaimer among the features"])[:2] == ["each at 1 feature 100", "each at 1 feature 101"]
    assert charts["The test: is it above 50%?"].series[0].marks[0].y == 0.7


def test_two_doses_of_one_sweep_are_two_rows_or_one_curve(study):
    study.dose()
    chart = drawn(study)[0]["disclaimer by condition"]
    targets = [each.target.text.partition(" [")[0] for each in draw(chart).shapes if isinstance(each, Marker)]
    assert targets == [
        "dose at 500: disclaimer 88/96",
        "dose at 500: degenerate 0/96",
        "dose at 0: disclaimer 8/96",
        "dose at 0: degenerate 0/96",
    ]
    study.write("rows.json", rows({0: 1, 250: 9, 500: 11}))
    study.write("claim.yaml", DOSE.replace("[0, 500]", "[0, 250, 500]").replace("at: 500", "at: [250, 500]"))
    [curve] = drawn(study)[0]["disclaimer by coefficient"].series
    assert [mark.text for mark in curve.marks] == ["8/96", "72/96", "88/96"]


def test_a_chosen_dose_stands_beside_its_candidates(study):
    claim_chosen_rate(study, dev=[1, 3, 2], test=[0, 4, 0])
    chart = drawn(study)[0]["disclaimer by coefficient"]
    assert places(chart) == ["a, dev at 1", "a, dev at 2", "a, dev at 3", "a, test at 2 (chosen)"]


def test_the_area_under_the_drawn_curve_is_the_auroc(study):
    claim_separation(study, [0, 2, 3, 3, 5] * 6, [0, 0, 1, 3] * 6)
    charts, result = drawn(study)
    curve = charts["ROC curve of score"].series[0].marks
    assert np.trapezoid([mark.y for mark in curve], [mark.x for mark in curve]) == pytest.approx(
        result.effects[0].estimate
    )


def test_a_table_has_no_coefficient_and_shows_the_spread_of_its_units(study):
    study.write("table.csv", as_csv([{"feature": number, "a": 12346 + number % 6} for number in range(90)]))
    sweeps = {"table": {"recorded": "table.csv", "id": "feature"}}
    study.claim(sweeps, {"mean": {"metric": "a", "above": 12000}}, metrics={"a": {"column": "a"}})
    charts, _ = drawn(study)
    assert places(charts["a"]) == ["table"]
    assert {"12346", "12351"} <= set(re.findall(r">(\d+)<", svg(draw(charts["How a is spread over the features"]))))


def test_for_all_shows_each_prompt_against_the_bound(study):
    study.dose(high=[12] * 7 + [0])
    study.write("claim.yaml", DOSE.split("  - exceeds")[0] + "  - for_all: {metric: disclaimer, at: 500, above: 40%}")
    chart = drawn(study)[0]["disclaimer on each prompt"]
    assert (places(chart)[0], chart.thresholds[0].value) == ("dose at 500 on 'tell me about the music'", 0.4)


def test_many_prompts_do_not_make_a_large_chart(study):
    prompts = [f"{prompt} {number}" for prompt in MANY for number in range(5)]
    study.configure(prompts={"all": prompts})
    study.write("rows.json", rows({0: 0, 500: 1}, samples=2, prompts=prompts))
    study.write("claim.yaml", DOSE.replace("12", "2"))
    assert max(len(svg(draw(chart))) for chart in drawn(study)[0].values()) < 6000


def test_the_sae_checks_show_their_values_against_their_thresholds(live):
    tiny_models.save_sae(live.folder / "other", seed=1)
    checks = [
        {"reconstructs": {"prompts": "many", "variance_explained": "90%"}},
        {"promotes": {"feature": 5, "tokens": " cat", "top": 90}},
        {"matches": {"feature": 5, "other": "other", "above": 0.1, "counterpart": 6}},
        {"orthogonal": {"features": [1, 2, 3], "below": 0.5}},
    ]
    live.claim({}, *checks, prompts={"many": MANY})
    assert sorted(chart.thresholds[0].value for chart in drawn(live)[0].values()) == [0.1, 0.5, 0.9, 90]
    assert "chance level, at 95% confidence" in [each.label for own in drawn(live)[0].values() for each in own.series]


def test_each_variant_has_its_own_charts_and_samples(live):
    live.configure(metrics={"any": {"regex": r"\w"}})
    sweeps = {"s": {"prompts": "first", "samples": 1}}
    live.claim(sweeps, {"rate": {"metric": "any", "above": 0.1}}, vary={"temperature": [0.7, 1]})
    with Session() as session:
        report, data = session.run(live.folder), session.page_data()
    [block] = blocks(report, data)
    assert [sweep.settings["temperature"] for part in block.parts for sweep in part.section.sweeps.values()] == [
        "0.7",
        "1",
    ]
    assert all(part.checks[0].charts for part in block.parts)
    assert "Variant [temperature=0.7]" in page(report, data)


def test_half_a_surrogate_pair_does_not_cost_the_page(study, tmp_path):
    study.dose()
    study.write("rows.json", [row | {"completion": f"\ud83d {row['completion']}"} for row in rows({0: 1, 500: 11})])
    done = study.pytest("--claims-html=r.html")
    assert (done.returncode, (tmp_path / "r.html").is_file()) == (0, True), done.text


@given(st.lists(st.text("ab ", max_size=60).map(("x " * 20).__add__), max_size=12))
def test_labels_are_short_and_distinct(texts):
    labels = told_apart(texts, 30)
    assert len(set(labels.values())) == len(set(texts))
    assert all(len(label) <= 30 for label in labels.values())


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_ticks_take_in_every_value(values):
    ticks = round_ticks(values, 4)
    slack = (ticks[-1] - ticks[0]) * 1e-6
    assert 2 <= len(ticks) <= 6
    assert ticks[0] - slack <= min(values) <= max(values) <= ticks[-1] + slack


@given(
    st.sampled_from(["curves", "points", "directions", "heat", "lines"]),
    st.text(),
    st.lists(VALUES, min_size=1, max_size=4),
)
def test_any_text_and_values_make_a_valid_drawing(kind, text, values):
    series = Series(label=text, marks=[Mark(x=x, y=y, text=text, name=text) for x, y in enumerate(values)])
    scene = draw(Chart(kind=kind, title=text, metric=text, is_rate=False, series=[series]), [text])
    assert ElementTree.fromstring(svg(scene, standalone=True).encode()).tag.endswith("svg")
    assert all(
        0 <= each.x <= WIDTH and 0 <= each.y <= scene.height for each in scene.shapes if isinstance(each, Marker)
    )
