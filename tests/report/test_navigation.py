"""The page in a real browser: charts agree with their verdicts, points with their samples, and Back works."""

import re

import pytest

from octopus_check import Session, discover, inspect, matrix
from octopus_check.report.page.html import page as page_html
from tests.support.pages import headings, points, read, report_html, titles
from tests.support.studies import MANY, PROMPTS, Study, rows

pytestmark = pytest.mark.slow

DOSE = {"features": [7], "coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}
RISES = {"exceeds": {"metric": "disclaimer", "of": {"at": 500}, "over": {"at": 0}}}
ROLES = {"errata": {"role": "errata", "text": "Printed figures"}}


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def shown_claims(page):
    return sorted(texts(page, ".findings li:visible a"))


# Charts


def test_separates_opens_on_the_values_and_draws_no_bars_of_their_means(study, opened):
    study.configure(prompts={"on": MANY[:20], "off": MANY[20:]}, metrics={"level": {"column": "level"}})
    levels = [*range(20, 40), 12, *[0] * 19]
    study.write("rows.json", [{"prompt": prompt, "level": level} for prompt, level in zip(MANY, levels, strict=True)])
    check = {"metric": "level", "of": {"prompts": "on"}, "from": {"prompts": "off"}, "above": 0.7}
    study.claim({"read": {"generate": False, "prompts": ["on", "off"], "recorded": "rows.json"}}, {"separates": check})
    page = opened()
    assert titles(page)[0] == "Each value of level"
    assert sorted(float(each.split()[-1]) for each in points(page.locator("figure").first)) == sorted(levels)
    assert not [each for each in points(page) if "[" in each and "AUROC" not in each]


def test_a_paired_difference_comes_before_its_arms_overlapping_bars(study, opened):
    study.configure(prompts={"all": MANY})
    study.write("rows.json", rows({0: [0, 9] * 20, 500: [3, 12] * 20}, prompts=MANY))
    study.claim({"dose": DOSE}, RISES)
    page = opened()
    assert titles(page.locator(".check")) == ["The test: is it above 0 points?", "disclaimer by condition"]
    assert "clear where they overlap" in page.inner_text(".check")


def test_a_recomputed_figure_is_not_called_the_printed_one(study, opened):
    study.dose()
    study.configure(meanings=ROLES)
    figure = {"metric": "disclaimer", "tags": "errata"}
    printed = figure | {"values": {0: "12%"}, "expect": "refuted", "reason": "A slip."}
    study.claim({"dose": DOSE}, {"reproduces": printed}, {"reproduces": figure | {"values": {0: "8/96"}}})
    page = opened()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    legends = [re.findall(r"the (\w+) figure", each) for each in page.locator(".check svg").all_text_contents()]
    assert legends == [["printed"], ["recomputed"]]


def test_other_features_are_not_called_random_directions_and_no_title_states_a_claim(live, opened):
    steered = {"generate": False, "features": [3], "coefficients": [0.1], "scale": "residual", "prompts": "all"}
    others = {"generate": False, "random_features": 3, "match": "steered", "prompts": "all"}
    promotes = {"promotes": {"feature": 3, "tokens": [" cat"], "top": 1}}
    live.claim(
        {"steered": steered, "others": others},
        {"exceeds": {"metric": "loss", "of": "steered", "over": "others"}},
        promotes,
    )
    page = opened()
    assert {"loss among the random features", "How the claimed tokens rank for feature 3"} <= set(titles(page))
    assert "of 3 random features" in page.text_content("main")
    assert "random direction" not in page.text_content("main")


# The reader


def test_a_point_of_an_early_round_opens_the_samples_that_it_counts(study, opened):
    study.configure(prompts={"all": MANY})
    study.write("rows.json", rows({0: 0, 500: 7}, prompts=MANY))
    study.claim(
        {"dose": DOSE | {"samples": {"max": 12}}}, RISES, {"reproduces": {"metric": "loops", "values": {500: "0%"}}}
    )
    page = opened()
    for mark in page.locator(".check").first.locator(".mark[data-cells]").all():
        hits, total = re.search(r"(\d+)/(\d+)", mark.text_content()).groups()
        mark.click()
        assert headings(page)[0].endswith(f" in {hits} of {total}")
        assert int(total) < 12 * len(MANY)
        assert "not measured" not in page.inner_text("#pairs .first >> nth=0")
        page.keyboard.press("Escape")


def test_the_reader_pairs_the_compared_arms_by_prompt_and_sorts_by_their_difference(study, opened):
    study.write("rows.json", rows({0: 0, 500: [5, 6, 12, 7, 8, 9, 1, 10]}))
    study.write("other.json", rows({500: 2})[::-1])
    sweeps = {"dose": DOSE, "other": DOSE | {"features": [8], "coefficients": [500], "recorded": "other.json"}}
    versus = {"metric": "disclaimer", "of": {"sweep": "dose", "at": 500}, "over": "other"}
    study.claim(sweeps, {"exceeds": versus}, {"rate": {"metric": "disclaimer", "sweep": "dose", "at": 0, "below": 0.5}})
    page = opened()
    assert read(page) == ["dose at 500: disclaimer in 58 of 96", "other at 500: disclaimer in 16 of 96"]
    assert page.locator(".pair:has(.first article):has(.second article)").count() == page.locator(".pair").count()
    for order, prompt, difference in (("rise", PROMPTS[2], "83 points"), ("fall", PROMPTS[6], "-8 points")):
        page.select_option("#order", order)
        assert texts(page, ".pair >> nth=0 >> css=.prompt") == [prompt]
        assert texts(page, ".difference")[0] == f"difference on this prompt: {difference}"
    page.check("#hits")
    page.click("#close")
    read(page)
    assert not page.is_checked("#hits")


def test_a_point_of_a_pooled_comparison_opens_beside_the_same_dose(study, opened):
    study.write("rows.json", rows({100: 8, 500: 11}))
    study.write("other.json", rows({100: 1, 500: 2}))
    dose = DOSE | {"coefficients": [100, 500]}
    versus = {"metric": "disclaimer", "of": "dose", "over": "other", "pool": True}
    study.claim({"dose": dose, "other": dose | {"features": [8], "recorded": "other.json"}}, {"exceeds": versus})
    assert read(opened(), ".mark:has(title:text('dose at 500'))")[1] == "other at 500: disclaimer in 16 of 96"


def test_the_reader_marks_the_answer(live, opened):
    live.configure(prompts={"all": [{"user": "tell me about the", "answer": " cat"}]}, chat=False)
    live.claim({"read": {"generate": False, "prompts": "all"}}, {"mean": {"metric": "answer_logprob", "below": 0}})
    page = opened()
    read(page)
    assert (page.text_content(".completion"), page.text_content(".answer")) == ("tell me about the cat", " cat")


# Search and the address


@pytest.fixture
def papers(study, tmp_path):
    for name, title, source, feature in (
        ("a", "Octopi, on Qwen", "arXiv:1", 96),
        ("b", "Octopi, on Gemma", "arXiv:1", 9),
        ("c", "Squid", "arXiv:2", 196),
    ):
        own = Study(tmp_path / name)
        own.configure(title=title, source=source)
        own.write("rows.json", rows({0: 1, 500: 11}))
        own.claim({"dose": DOSE | {"features": [feature]}}, RISES, claim=name)
    return "a", "b", "c"


def test_search_finds_a_paper_by_its_title_and_a_feature_by_its_number(papers, opened):
    page = opened(*papers)
    for words, claims in (("octopi", ["a", "b"]), ("96", ["a"]), ("9", ["b"]), ("squid 196", ["c"]), ("500", [])):
        page.fill("#search", words)
        assert shown_claims(page) == claims
    page.click("#clear")
    page.select_option("#study", label="arXiv:1 (2 studies)")
    assert shown_claims(page) == ["a", "b"]


def test_a_study_that_is_run_from_its_own_folder_has_its_name(study, opened, monkeypatch):
    study.dose()
    monkeypatch.chdir(study.folder)
    page = opened(html=report_html("."))
    assert texts(page, "h1, .study h2") == ["study"]


def test_back_and_reload_keep_the_filters_and_the_reader(papers, opened):
    page = opened(*papers)
    page.locator("#search").press_sequentially("gemma")
    page.click(".findings li:visible a")
    opening = read(page, ".browse:visible")
    page.select_option("#order", "fall")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert (headings(page), page.input_value("#order"), page.input_value("#search")) == (opening, "fall", "gemma")
    page.go_back()
    page.wait_for_selector("dialog", state="hidden")
    page.go_back()
    assert (page.url.endswith("#?search=gemma"), shown_claims(page)) == (True, ["b"])
    page.go_back()
    page.wait_for_selector("#clear", state="hidden")
    assert shown_claims(page) == ["a", "b", "c"]
    for _ in range(3):
        page.go_forward()
    assert headings(page) == opening


@pytest.mark.parametrize("width", [360, 720, 1200])
def test_the_bar_never_covers_a_linked_check(papers, opened, width):
    page = opened(*papers)
    page.set_viewport_size({"width": width, "height": 400})
    page.fill("#search", "disclaimer")
    page.click(".check a.screen >> nth=1")
    bar, check = (page.locator(each).bounding_box() for each in ("search", ".check >> nth=1"))
    assert max(bar["y"] + bar["height"], 0) <= check["y"] < 200


# The exploring commands


def test_the_commands_pages_lead_to_their_evidence_and_fit_a_phone(cat_study, opened):
    folder = cat_study.folder
    sets = {"target": "target", "control": "control", "metric": "cat"}
    with Session() as session:
        discovered = discover(session, folder, "target", "control", recorded=[folder / "pilot.json"], top=10)
        joined = matrix(session, folder, [0, 1], coefficients=[0.35], samples=8, random=0, **sets)
        inspected = inspect(session, folder, 0, prompts=["target"], reference=False)
        pages = [page_html(*found.report(session)) for found in (discovered, joined, inspected)]

    page, feature = opened(html=pages[0]), discovered.ranking[3]["feature"]
    assert page.locator("details.table tr:visible").count() == 0
    page.click(f"#Ranking a:text-is('{feature}')")
    assert page.inner_text("details.table[open] summary") == f"Top-activating samples of feature {feature}"

    page = opened(html=pages[1])
    closest = texts(page, ".table >> nth=0 >> css=td:last-child")
    assert len(closest) == 2
    assert all("the difference is" in each for each in closest)
    assert read(page, ".claim:has(.check) .browse")[1].startswith("only ")

    for html in pages:
        page = opened(html=html)
        page.set_viewport_size({"width": 360, "height": 740})
        edges = page.eval_on_selector_all(
            ".table td", "(cells) => cells.map((each) => each.getBoundingClientRect().right)"
        )
        assert 0 < max(edges) <= 360
