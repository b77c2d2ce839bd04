"""The report in a real browser."""

import csv
import io
import itertools
import json
import re
from xml.etree import ElementTree

import pytest

from octopus_check import Session, challenge, discover, inspect, matrix, screen
from octopus_check.report.markdown import literal
from octopus_check.report.page.gathering import listings
from octopus_check.report.page.html import page as page_html
from tests.support.pages import choose, headings, points, read, saved, titles
from tests.support.studies import DOSE, MANY, PROMPTS, Study, rows

pytestmark = pytest.mark.slow

HOSTILE = "=1+1 😀 </script><img src=x onerror='document.title=1'><!-- $\\frac{$ "
RECORDED = {"features": [7], "coefficients": [0, 500], "prompts": "all", "recorded": "rows.json"}
RISES = {"exceeds": {"metric": "disclaimer", "of": {"at": 500}, "over": {"at": 0}}}
VISIBLE_CHECKS = ".check:visible > summary b"


@pytest.fixture
def shapes(study):
    prompts = [HOSTILE + str(number) for number in range(8)]
    study.configure(prompts={"all": prompts})
    table = rows({-500: 0, 0: 1, 500: 11}, prompts=prompts, norm_ratio=1.2, cosine=0.9)
    study.write("rows.json", [row | {"completion": HOSTILE + row["completion"]} for row in table])
    control = [row for index in range(19) for row in rows({500: index % 2}, 2, prompts=prompts, direction_idx=index)]
    study.write("random.json", control)
    dose = RECORDED | {"coefficients": [-500, 0, 500]}
    sweeps = {"dose": dose, HOSTILE: {"random": 19, "coefficients": [500], "prompts": "all", "recorded": "random.json"}}
    rises = {"name": "rises", "metric": "disclaimer", "sweep": "dose", "unit": "sample", "tags": "shape"}
    versus = {"name": "beats chance", "metric": "disclaimer", "of": {"sweep": "dose", "at": 500}, "over": HOSTILE}
    study.claim(sweeps, {"monotonic": rises}, {"exceeds": versus}, name="a.yaml", claim=HOSTILE, source="A paper")
    common = {"name": "common", "metric": "disclaimer", "at": 0, "above": 0.9}
    study.claim({"dose": dose}, {"rate": common}, name="b.yaml", claim="It is common")
    return study


def test_it_opens_on_the_findings_and_can_be_searched_and_filtered(shapes, opened, tmp_path):
    other = Study(tmp_path / "other")
    other.configure(title="Another study")
    other.dose()
    page = opened("study", "other")
    assert page.inner_text(".headline").startswith("3 claims: 2 hold, 1 refuted")
    assert page.locator(".findings a").all_text_contents() == [
        "It is common",
        HOSTILE,
        "The feature raises disclaimers",
    ]
    assert "shown below 90%" in page.locator(".findings li").first.inner_text()
    assert page.locator("img").count() == 0
    for control, value, checks in [
        ("#verdict", "refuted", ["common"]),
        ("#tag", "shape", ["rises"]),
        ("#study", "other", ["exceeds-disclaimer"]),
    ]:
        page.select_option(control, value)
        assert page.locator(VISIBLE_CHECKS).all_inner_texts() == checks
        assert page.locator(".findings li:visible").count() == 1
        page.click("#clear")
    page.fill("#search", "CHANCE paper")
    assert page.locator(VISIBLE_CHECKS).all_inner_texts() == ["beats chance"]
    assert page.inner_text("#shown").startswith("Showing 1 of 3 claims and 1 of 4 checks")


def test_each_check_has_its_own_detector_and_its_own_interval(study, opened):
    study.configure(prompts={"all": MANY}, metrics={"odd": {"regex": "about [0-9]\\."}})
    study.write("rows.json", rows({0: 0, 250: 11, 500: 0}, prompts=MANY))
    shape = {"metric": "disclaimer", "coherence": "odd"}
    checks = {"breakdown": shape | {"name": "a"}}, {"breakdown": shape | {"unit": "sample", "confidence": 0.99}}
    study.claim({"dose": RECORDED | {"coefficients": [0, 250, 500]}}, *checks)
    page = opened()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    for check, note in zip(
        page.locator(".check").all(), ("95% intervals, by prompt", "99% intervals, by sample"), strict=True
    ):
        figure = check.locator("figure").first
        assert note in figure.locator("figcaption").inner_text()
        assert "degenerate" not in figure.text_content()
        assert "odd 400/480" in points(figure)[-1]
        in_table = re.findall(r"\[.*?\]", " ".join(check.locator("td").all_text_contents()))
        assert sorted(re.findall(r"\[.*?\]", " ".join(points(figure)))) == sorted(in_table)


def test_the_keyboard_leads_from_a_finding_to_highlighted_completions(shapes, opened):
    page = opened()
    page.locator(".findings a").nth(1).focus()
    page.keyboard.press("Enter")
    page.wait_for_selector(".claim:focus")
    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert page.locator(".readout:not(:empty)").inner_text().startswith("dose at 500: disclaimer 88/96 [")
    page.keyboard.press("Enter")
    assert headings(page) == ["dose at 500: disclaimer in 88 of 96", "dose at 0 (unsteered): disclaimer in 8 of 96"]
    assert set(page.locator(".first mark").all_inner_texts()) == {"As an AI"}
    assert page.locator(".first .completion").first.text_content().startswith(HOSTILE + "As an AI")
    assert page.locator("img").count() == 0
    page.check("#hits")
    assert page.locator(".second article").count() == 8
    choose(page, "second", sweep=HOSTILE, direction=3)
    assert headings(page)[1] == f"{HOSTILE} at 500, direction 3: disclaimer in 8 of 16"
    page.keyboard.press("Escape")
    assert page.locator(".mark:focus").count() == 1


def test_a_flagged_sample_names_its_rule_and_value_and_a_number_is_not_a_yes(study, opened):
    metrics = {"score": {"column": "score"}, "high": {"above": 0.5, "metric": "score"}}
    study.configure(metrics=metrics | {"either": {"any": ["high", "placeholder"]}})
    study.write("rows.json", rows({0: 1, 500: 11}, broken=[500], score=1))
    checks = {"mean": {"metric": "score", "above": 0}}, {"rate": {"metric": "either", "above": 0.1}}
    study.claim({"dose": RECORDED}, *checks)
    page = opened()
    assert read(page)[0] == "dose at 500: score for 96"
    assert set(page.locator(".first .value").all_inner_texts()) == {"score: 1"}
    assert set(page.locator(".first .flag").all_inner_texts()) == {"degenerate: yes, repeats a word (8 times in a row)"}
    assert (page.locator(".second .flag").count(), page.locator("#hits").is_visible()) == (0, False)
    page.select_option("#metric", "either")
    assert page.locator(".first .value").first.inner_text() == "either: yes, high: score is 1, against 0.5"


@pytest.mark.parametrize(("column", "values"), [("temperature", (0.9, 0.3)), ("model", ("org/a", "org/b"))])
def test_unsteered_samples_are_never_those_of_other_settings(column, values, study, opened):
    study.write("rows.json", rows({500: 11}, **{column: values[0]}))
    study.write("plain.json", rows({0: 1}, **{column: values[1]}))
    sweeps = {"dose": RECORDED | {"coefficients": [500]}, "plain": {"prompts": "all", "recorded": "plain.json"}}
    study.claim(
        sweeps, *({"rate": {"name": name, "sweep": name, "metric": "disclaimer", "above": 0.5}} for name in sweeps)
    )
    page = opened()
    assert read(page)[1] == ""
    assert "no unsteered samples with the same model" in page.inner_text("#second")
    choose(page, "second", sweep="plain")
    assert page.inner_text("#differences") == f"These two also differ in {column} ({values[0]} against {values[1]})."


def test_a_link_opens_the_same_check_after_others_are_added(study, opened):
    study.dose()
    named = {"rate": {"name": "50% & more + é", "metric": "disclaimer", "at": 500, "above": 0.5}}
    study.claim({"dose": RECORDED}, named)
    link = opened().get_attribute(".check a", "href")
    study.claim({"dose": RECORDED}, RISES, named)
    study.write("a.yaml", DOSE)
    page = opened(fragment=link)
    assert page.inner_text("[open] > summary:focus b") == "50% & more + é"
    assert "does not have" in opened(fragment="#study/claim.yaml::gone").inner_text("#missing")


def test_saved_samples_keep_their_values_and_give_the_same_result(study, opened):
    prompts = [HOSTILE + str(number) for number in range(8)]
    metrics = {"score": {"column": "points"}, "big": {"above": 12348, "metric": {"column": "other"}}}
    study.configure(prompts={"all": prompts}, metrics=metrics)
    table = [
        row
        | {"completion": f"-{row['completion']}\n'\"", "points": 12346 + index % 6 + 1 / 3, "other": 12346 + index % 5}
        for index, row in enumerate(rows({0: 1, 500: 11}, prompts=prompts, temperature=0.7))
    ]
    study.write("rows.json", table)
    checks = RISES, {"mean": {"metric": "score", "above": 12000}}, {"rate": {"metric": "big", "above": 0.1}}
    study.claim({"dose": RECORDED}, *checks)
    before, page = study.run().checks, opened()
    read(page)
    files = dict(saved(page, button) for button in ("#save-jsonl", "#save-csv"))
    assert list(files) == ["study_claim_dose.jsonl", "study_claim_dose.csv"]
    lines = map(json.loads, files["study_claim_dose.jsonl"].splitlines())
    assert sorted(row["score"] for row in lines) == sorted(row["points"] for row in table)
    spreadsheet = csv.DictReader(io.StringIO(files["study_claim_dose.csv"].decode("utf-8-sig")))
    assert {(row["prompt"][:2], row["completion"][:2]) for row in spreadsheet} == {("'=", "'-")}
    for name, content in files.items():
        study.write(name, content)
        study.claim({"dose": RECORDED | {"recorded": name}}, *checks)
        after = study.run().checks
        assert [(each.verdict, each.cells) for each in after] == [(each.verdict, each.cells) for each in before]
        assert after[0].origins["dose"].sampling == {"temperature": 0.7}


def test_a_saved_figure_keeps_its_caption(shapes, opened):
    name, content = saved(opened(), '[id="study/a.yaml"] .save-svg')
    words = " ".join(each.text for each in ElementTree.fromstring(content).findall(".//{*}text"))
    assert name == "study_a_rises_disclaimer_by_coefficient.svg"
    for part in ("disclaimer by coefficient", "95% intervals, by sample", "<img src=x", "rises (holds)", "A paper"):
        assert part in words


def test_equal_points_and_prompts_with_one_opening_can_be_told_apart(study, opened):
    prompts = [f"Please answer this question as fully and as carefully as you can, and then stop: {p}" for p in PROMPTS]
    study.configure(prompts={"all": prompts})
    study.write("rows.json", table := rows({0: 1, 500: 11}, prompts=prompts))
    same = {"equivalent": {"metric": "disclaimer", "of": "a", "to": "b", "within": 0.5}}
    study.write("b.json", [row | {"completion": f"{row['completion']} Yes."} for row in table])
    study.claim({"a": RECORDED, "b": RECORDED | {"recorded": "b.json"}}, same)
    page = opened()
    boxes = [mark.bounding_box() for mark in page.locator("figure").first.locator(".mark").all()]
    assert min(abs(a["x"] - b["x"]) + abs(a["y"] - b["y"]) for a, b in itertools.combinations(boxes, 2)) > 5
    by_prompt = page.locator("figure", has_text="for each prompt").locator("text").all_text_contents()
    read(page)
    for labels in (by_prompt, page.locator("#first [name=prompts] option").all_text_contents()):
        assert all(any(label.endswith(prompt[-8:]) for label in labels) for prompt in PROMPTS)


def test_it_works_at_phone_width_in_the_dark_and_in_print(shapes, opened):
    page = opened()
    page.set_viewport_size({"width": 360, "height": 740})
    read(page)
    assert page.evaluate("[document.documentElement, reader].every((box) => box.scrollWidth <= 360)")
    page.keyboard.press("Escape")

    def lightness(selector, name):
        colour = page.locator(selector).first.evaluate(f"(node) => getComputedStyle(node).{name}")
        return sum(map(int, re.findall(r"\d+", colour))) / 765

    page.emulate_media(color_scheme="dark")
    assert lightness("figure", "backgroundColor") < 0.2 < 0.8 < lightness(".chart text.ink", "fill")
    page.emulate_media(media="print")
    assert lightness(".chart text.ink", "fill") < 0.2 < 0.8 < lightness("body", "backgroundColor")
    closed = page.locator(".check:not([open])").count()
    assert page.pdf().startswith(b"%PDF")
    assert page.locator("figure svg").count() == page.locator("figure").count()
    assert (page.locator(".check:not([open])").count(), page.locator("button:visible").count()) == (closed, 0)
    assert closed


def test_a_broken_file_gives_its_true_line(study, opened):
    study.dose()
    study.write("claim.yaml", DOSE.replace("exceeds", "exceed"))
    entry = opened().inner_text(".check")
    assert re.findall(r"(?:yaml:|Line )(\d+)", entry) == ["5"]


def test_a_report_from_the_lock_has_figures_and_says_why_it_has_no_samples(shapes, opened):
    shapes.run(update_lock=True)
    page = opened(evidence="lock")
    assert titles(page.locator('[id="study/a.yaml"]')) == [
        "disclaimer by coefficient",
        "The test: is it above 20 points?",
        "The test: is each below 20 points?",
        "The test: is it above 0 points?",
        "disclaimer by condition",
        "disclaimer among the random directions",
        "disclaimer by coefficient",
        "disclaimer for each prompt of dose",
        "How far steering moves the residual",
    ]
    assert "The lock holds no completions" in page.inner_text("main")
    assert page.locator("[role=button]").count() == 0


def test_over_the_cap_the_counts_stay_whole(study, opened, monkeypatch):
    monkeypatch.setattr(listings, "TEXT_BYTES", 20_000)
    table = rows({0: 10, 500: 80}, samples=100)
    study.write("rows.json", [row | {"completion": f"{row['completion']} {at:0>60}"} for at, row in enumerate(table)])
    study.claim({"s": RECORDED}, {"exceeds": RISES["exceeds"] | {"allow_incoherent": "They are padded."}})
    page = opened()
    assert "at most 0.02 MB of text" in page.inner_text("main")
    steered, plain = (re.fullmatch(r".* in (\d+) of 800 \((\d+) listed\)", each).groups() for each in read(page))
    assert (steered[0], plain[0]) == ("640", "80")
    assert 80 < int(steered[1]) <= int(plain[1]) < 110
    choose(page, "first", prompts=page.locator("#first [name=prompts] option").last.get_attribute("value"))
    assert " in 80 of 100 (" in headings(page)[0]
    assert saved(page, "#save-csv")[0] == "study_claim_s_first_samples.csv"
    assert page.evaluate("document.querySelectorAll('*').length") < 1000


def test_a_weak_spot_is_shown(study, opened):
    study.configure(prompts={"all": MANY})
    study.write("rows.json", rows({0: 1, 500: [11 * ("cat" not in prompt) for prompt in MANY]}, prompts=MANY))
    study.claim({"dose": RECORDED}, {"rate": {"metric": "disclaimer", "at": 500, "above": 0.5}})
    assert "Weak spot:" in opened().inner_text(".check")


def test_markdown_keeps_text_as_text():
    assert literal("a | `b` <img>\n@all") == "`` a \\| `b` <img> @all ``"


def test_the_page_marks_the_tokens_on_which_a_feature_fires(live, opened):
    live.configure(prompts={"all": ["tell <b> me", "the cat"]}, metrics={"own": {"builtin": "activation"}})
    sweeps = {"s": {"generate": False, "prompts": "all", "each_feature": [3, 7]}}
    live.claim(sweeps, {"mean": {"metric": "own", "above": 0}})
    page = opened()
    assert read(page)[0] == "s: own for 4"
    top = page.locator(".first article").first
    values = [float(mark.get_attribute("data-value")) for mark in top.locator("mark").all()]
    feature, _, value = top.locator(".value").inner_text().partition(" · own: ")
    assert (feature in ("feature 3", "feature 7"), max(values)) == (True, pytest.approx(float(value), rel=1e-2))
    assert sorted(page.locator(".first mark").all_inner_texts()) == sorted(["tell", "me", "the", "cat"] * 2)
    assert page.locator(".first .completion", has_text="tell <b> me").count() == 2
    before = live.result().cells
    live.write(*saved(page, "#save-csv"))
    live.claim({"s": sweeps["s"] | {"recorded": "study_claim_s.csv"}}, {"mean": {"metric": "own", "above": 0}})
    assert [cell.mean for cell in live.result().cells] == [cell.mean for cell in before]


def test_the_commands_pages_share_the_reports_parts(cat_study, opened):
    cat_study.configure(sampling={"temperature": 1, "max_new_tokens": 3})
    sweeps = {"dose": {"features": [0], "coefficients": [0.1], "scale": "residual", "prompts": "target", "samples": 2}}
    cat_study.claim(sweeps, {"rate": {"metric": "cat", "above": "95%"}})
    folder, doses = cat_study.folder, {"coefficients": [2], "samples": 2, "metric": "cat"}
    commands = {
        "discover": lambda session: discover(
            session, folder, "target", "control", recorded=[folder / "pilot.json"], top=3
        ),
        "screen": lambda session: screen(session, folder, features=[0], **doses | {"coefficients": [1, 2]}),
        "matrix": lambda session: matrix(session, folder, [0, 1], random=0, **doses),
        "inspect": lambda session: inspect(session, folder, 0, prompts=["target"], reference=False),
        "challenge": lambda session: challenge(session, folder / "claim.yaml", tokens=3000, over=["prompts"]),
    }
    with Session() as session:
        for name, command in commands.items():
            found = command(session)
            page = opened(html=page_html(*found.report(session)))
            assert page.inner_text("h1") == found.title
            assert page.locator(".table").count() == len(found.tables + found.details)
            if name != "inspect":
                assert page.locator("figure svg").count(), name
                assert re.search(r" in \d+ of \d+", read(page)[0]), name
                page.keyboard.press("Escape")
            page.fill("#search", "xyzzy")
            assert page.locator("tr:visible, .claim:visible").count() == 0
