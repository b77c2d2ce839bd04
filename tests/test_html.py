"""The report in a real browser."""

import csv
import io
import json
import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from octopus_check import Session
from octopus_check.report.markdown import literal
from octopus_check.report.page import page as page_html
from tests.studies import cli, rows

pytestmark = pytest.mark.slow

HOSTILE = "=1+1 😀 </script><img src=x onerror='document.title=1'><!-- $\\frac{$ "
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    context, problems = browser.new_context(offline=True), []

    def open_report(*arguments):
        done = cli("run", "study", "--html", "r.html", *arguments)
        assert "wrote r.html" in done.stdout, done.text
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or problems.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        return page

    yield open_report
    context.close()
    assert not problems


@pytest.fixture
def shapes(study):
    prompts = [HOSTILE + str(number) for number in range(8)]
    study.configure(prompts={"all": prompts})
    table = rows({-500: 0, 0: 1, 500: 11}, prompts=prompts, norm_ratio=1.2, cosine=0.9)
    study.write("rows.json", [row | {"completion": HOSTILE + row["completion"]} for row in table])
    study.write(
        "random.json",
        [row for index in range(19) for row in rows({500: index % 2}, 2, prompts=prompts, direction_idx=index)],
    )
    dose = {"features": [7], "coefficients": [-500, 0, 500], "prompts": "all", "recorded": "rows.json"}
    sweeps = {"dose": dose, HOSTILE: {"random": 19, "coefficients": [500], "prompts": "all", "recorded": "random.json"}}
    versus = {"exceeds": {"metric": "disclaimer", "of": {"sweep": "dose", "at": 500}, "over": HOSTILE}}
    study.claim(
        sweeps,
        {"monotonic": {"metric": "disclaimer", "sweep": "dose", "unit": "sample"}},
        versus,
        name="a.yaml",
        claim=HOSTILE,
        source="A paper",
    )
    study.claim(
        {"dose": dose}, {"rate": {"metric": "disclaimer", "at": 0, "above": 0.9}}, name="b.yaml", claim="It is common"
    )
    return study


def test_it_opens_with_failures_and_draws_what_fits(shapes, opened):
    page = opened()
    assert [text.split()[-1] for text in page.locator(".verdicts .badge").all_inner_texts()] == [
        "refuted",
        "holds",
        "holds",
    ]
    assert page.locator("section.claim h2").all_text_contents() == ["It is common", HOSTILE]
    assert [
        text.removesuffix(" SVG")
        for text in page.locator("section.claim").nth(1).locator("figcaption").all_inner_texts()
    ] == [
        "disclaimer among the random directions",
        "disclaimer by coefficient",
        "disclaimer for each prompt of dose",
        "Norm ratio and cosine",
    ]
    assert "shown to be below 90%" in page.locator("section.claim").first.inner_text()
    assert page.locator("img").count() == 0
    assert page.title().startswith("Claims")


def test_the_keyboard_leads_from_a_point_to_its_highlighted_completions(shapes, opened):
    page = opened()
    page.locator("section.claim").nth(1).locator("figure").nth(1).locator(".save-svg").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.locator("dialog h3").all_inner_texts() == ["dose at 500: 88 of 96 match", "Unsteered: 8 of 96 match"]
    assert set(page.locator("#steered mark").all_inner_texts()) == {"As an AI"}
    assert page.locator("#steered .completion").first.text_content().startswith(HOSTILE + "As an AI")
    assert page.locator("img").count() == 0
    page.check("#hits")
    assert page.locator("#unsteered article").count() == 8
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible()


def test_a_broken_sample_is_shown_with_its_reason(study, opened):
    study.dose()
    study.write("rows.json", rows({0: 1, 500: 11}, broken=[500]))
    page = opened()
    page.locator(".browse").click()
    page.select_option("#coefficient", "500")
    assert all("broken: repeats a word" in label for label in page.locator("#steered .quiet").all_inner_texts())
    assert page.locator("#steered .quiet").count() == 20
    assert "broken" not in page.locator("#unsteered").inner_text()


def test_figures_and_samples_can_be_saved(shapes, opened):
    page = opened()

    def saved(button):
        with page.expect_download() as download:
            page.locator(button).first.click()
        return download.value.path().read_text(encoding="utf-8-sig")

    assert ElementTree.fromstring(saved(".save-svg")).tag.endswith("svg")
    page.locator("svg [role=button]").first.click()
    lines, table = saved("#save-jsonl").splitlines(), list(csv.DictReader(io.StringIO(saved("#save-csv"))))
    assert len(lines) == len(table) == 288
    assert json.loads(lines[0])["completion"].startswith("=1+1")
    assert all(row["completion"].startswith("'=1+1") and row["prompt"].startswith("'=") for row in table)


def test_a_report_from_the_lock_has_figures_and_says_why_it_has_no_samples(shapes, opened):
    shapes.run(update_lock=True)
    page = opened("--evidence", "lock")
    assert page.locator("figure").count() >= 5
    assert "The lock holds no completions" in page.inner_text("main")


def test_15000_samples_stay_out_of_the_page_until_they_are_asked_for(study, opened):
    table = rows({0: 100, 500: 800}, samples=938)
    study.write(
        "rows.json",
        [row | {"completion": f"{row['completion']} {index} " + "word " * 200} for index, row in enumerate(table)],
    )
    study.claim(
        {"s": {"coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}},
        {"monotonic": {"metric": "disclaimer"}},
    )
    page = opened()
    page.click(".browse")
    assert page.locator("#steered h3").inner_text() == "s at 0: 800 of 7504 match"
    assert page.evaluate("document.querySelectorAll('*').length") < 2000


def test_markdown_keeps_text_as_text():
    assert literal("a | `b` <img>\n@all") == "`` a \\| `b` <img> @all ``"


def test_the_page_marks_the_tokens_on_which_a_feature_fires(browser, live):
    live.configure(prompts={"all": ["tell <b> me", "the cat"]}, metrics={"own": {"builtin": "activation"}})
    live.claim(
        {"s": {"generate": False, "prompts": "all", "each_feature": [3, 7]}}, {"mean": {"metric": "own", "above": 0}}
    )
    with Session() as session:
        html = page_html(session.run(live.folder), session.page_data(), session)
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(live.write("r.html", html.encode()).as_uri())
        page.click(".browse")
        assert page.inner_text("#steered h3") == "s at 0: 4 texts"
        top = page.locator("#steered article").first
        values = [float(mark.get_attribute("data-value")) for mark in top.locator("mark").all()]
        feature, _, value = top.locator(".quiet").inner_text().partition(" · own: ")
        assert (feature in ("feature 3", "feature 7"), max(values)) == (True, pytest.approx(float(value), rel=1e-2))
        assert sorted(page.locator("#steered mark").all_inner_texts()) == sorted(["tell", "me", "the", "cat"] * 2)
        assert page.locator("#steered .completion", has_text="tell <b> me").count() == 2
