"""Findings, effects and next steps, as a reader of each report meets them."""

import json
import re
from pathlib import Path

import pytest

from octopus_check import Any, Fact, Options, Report, Session, Statement
from octopus_check.core.parsing.values import Printed
from octopus_check.report import summary, text
from octopus_check.report.markdown import markdown
from octopus_check.stats.contrasts import Contrast
from octopus_check.stats.effects import effects_of
from tests.support.studies import MANY, ROOT, Study, rows

MEANINGS = {
    "theirs": {"role": "published", "text": "As they test it"},
    "slips": {"role": "errata", "text": "Printed figures"},
    "ours": {"role": "stricter", "text": "As we test it"},
    "other": {"role": "rival", "text": "Another reading"},
    "also": {"role": "aside", "text": "Related"},
    "given": {"role": "premise", "text": "What it rests on"},
    "plain": "No role",
}
DOSE = {"features": [7], "coefficients": [0, 500], "prompts": "all", "samples": 12, "recorded": "rows.json"}
UP, DOWN = {"of": {"at": 500}, "over": {"at": 0}}, {"of": {"at": 0}, "over": {"at": 500}}
REFUTED, UNSURE = {"expect": "refuted", "reason": "It rises."}, {"expect": "inconclusive", "reason": "Too few."}


def check(kind, tags=None, **keys):
    return {kind: {"metric": "disclaimer", **keys} | ({"tags": tags} if tags else {})}


def holds(tags=None, **keys):
    return check("exceeds", tags, **UP, **keys)


def refuted(tags=None):
    return check("exceeds", tags, **DOWN, **REFUTED)


def unsure(tags=None):
    return check("rate", tags, at=500, above="90%", **UNSURE)


MISPRINT = check("reproduces", "slips", values={0: "12%", 500: "99%"}, **REFUTED)
CORRECTION = check("reproduces", "slips", values={0: "8/96", 500: "88/96"})
LIVE = {"orthogonal": {"features": [1, 2], "below": 0.1, "live_only": True}}


@pytest.fixture
def paper(study):
    study.dose()
    study.configure(title="On disclaimers", source="arXiv:0000.00000", meanings=MEANINGS)
    return study


def judged(study, *checks, **keys):
    study.claim({"dose": DOSE}, *checks, **keys)
    return study.run()


def terminal(report, verbose=False):
    parts = summary.failure_lines(report, verbose), summary.summary(report, verbose), summary.conclusion_lines(report)
    return "\n".join(line for part in parts for line, _ in part)


LAST_DIGIT = check("reproduces", "slips", values={0: "8.4%"}, **REFUTED)
FIGURE = check("reproduces", "theirs", values={0: "8.3%"})
WRONG_FIGURE = check("reproduces", "theirs", values={0: "12%"})
PUBLISHED = "as published: holds; "


@pytest.mark.parametrize(
    ("checks", "label", "outcome", "tone"),
    [
        ([holds()], "holds", "holds", "good"),
        ([holds("plain"), refuted("plain")], "refuted", "refuted", "bad"),
        ([holds(), unsure()], "undecided", "inconclusive", "unsure"),
        ([holds(), check("mean", metric="nll", above=1)], "error", "error", "bad"),
        ([holds(), check("mean", "also", metric="nll", above=1)], "holds", "error", "bad"),
        ([holds("theirs")], "as published: holds", "reproduces", "good"),
        ([holds("ours")], "stricter test: holds", "survives", "good"),
        ([refuted("theirs"), holds("ours")], "as published: refuted; stricter test: holds", "not_reproduced", "bad"),
        ([holds("theirs"), refuted("ours")], PUBLISHED + "stricter test: refuted", "fails_stricter", "bad"),
        ([holds("theirs"), unsure("ours")], PUBLISHED + "stricter test: undecided", "stricter_undecided", "unsure"),
        ([unsure("theirs"), holds("theirs")], "as published: undecided", "inconclusive", "unsure"),
        ([unsure("ours")], "stricter test: undecided", "inconclusive", "unsure"),
        # A side check that fails leaves the sentence undecided, and one that holds does not show it.
        (
            [holds("theirs"), holds("ours"), refuted(["ours", "given"])],
            PUBLISHED + "stricter test: undecided",
            "stricter_undecided",
            "unsure",
        ),
        ([holds("theirs"), holds(["ours", "given"])], "as published: holds", "reproduces", "good"),
        ([holds(), refuted("given")], "undecided", "inconclusive", "unsure"),
        ([holds("given")], "not checked", "not_checked", "unsure"),
        ([holds("theirs"), MISPRINT, CORRECTION], PUBLISHED + "figures: 2 differ", "misprinted", "bad"),
        ([holds("theirs"), FIGURE], PUBLISHED + "figures: match", "reproduces", "good"),
        ([holds("theirs"), LAST_DIGIT], PUBLISHED + "figures: last digit", "misprinted", "unsure"),
        ([check("reproduces", values={0: "8.4%"}, **REFUTED)], "last digit", "misprinted", "unsure"),
        ([holds("theirs"), LAST_DIGIT, MISPRINT], PUBLISHED + "figures: 2 differ", "misprinted", "bad"),
        ([holds("theirs"), WRONG_FIGURE], PUBLISHED + "figures: 1 differs", "misprinted", "bad"),
        ([FIGURE, WRONG_FIGURE], "as published: figures differ; figures: 1 differs", "misprinted", "bad"),
        ([holds(), check("reproduces", values={0: "12%"})], "figures differ", "misprinted", "bad"),
        ([refuted("ours"), MISPRINT], "stricter test: refuted; figures: 2 differ", "fails_stricter", "bad"),
        ([CORRECTION], "not checked", "not_checked", "unsure"),
        (
            [holds("theirs"), check("reproduces", "slips", values={0: "9/96"})],
            PUBLISHED + "figures: 1 differs",
            "misprinted",
            "bad",
        ),
        ([holds("theirs"), holds(["ours", "other"])], PUBLISHED + "stricter test: refuted", "fails_stricter", "bad"),
        ([holds(), holds("other")], "refuted", "refuted", "bad"),
        ([holds(), refuted("other"), refuted("also")], "holds", "holds", "good"),
        ([holds("also")], "not checked", "not_checked", "unsure"),
        ([holds(), check("exceeds", "also", **DOWN)], "holds", "unexpected", "unsure"),
        ([holds(**REFUTED)], "holds", "unexpected", "unsure"),
        ([holds(), LIVE], "holds so far", "partial", "unsure"),
        ([holds("theirs"), LIVE], "not checked; as published: holds", "partial", "unsure"),
        ([LIVE], "not checked", "not_checked", "unsure"),
    ],
)
def test_what_comes_of_a_claim_is_the_same_in_every_report(checks, label, outcome, tone, paper):
    report = judged(paper, *checks)
    [finding] = report.as_json()["findings"]
    assert (finding["label"], finding["outcome"], finding["tone"]) == (label, outcome, tone)
    assert report.all_hold == markdown(report).startswith("## Claims passed") == (tone == "good")
    texts = [answer["text"] for answer in finding["answers"].values()]
    assert re.search(rf"^{' +'.join(texts)} +A claim$", terminal(report), re.MULTILINE)
    assert re.search(r"\*\* \| \S+ \*\*".join(texts) + r"\*\* \| ` A claim `", markdown(report))
    assert Report.model_validate(report.as_json()).findings == report.findings


@pytest.mark.parametrize(
    ("printed", "value", "is_last_digit"),
    [
        *[("1.51", 1.50485, True), ("0.38", 0.385411, True), ("88.8%", 0.88889, True)],
        *[("88.9%", 0, False), ("100%", 0.986, False), ("0%", 0.007, False), ("12", 11, False), ("1", 1.6, False)],
        *[("0.05", 0.056, False), ("10/12", 0.8334, False)],
    ],
)
def test_only_a_rounding_is_a_difference_in_the_last_digit(printed, value, is_last_digit):
    assert Printed.parse(printed).is_rounded_otherwise(value) == is_last_digit


def test_each_paper_has_its_own_tally(paper, tmp_path):
    judged(paper, holds("theirs"), refuted("ours"))
    for name, source in (("more", "arXiv:0000.00000"), ("other", "Another paper")):
        study = Study(tmp_path / name)
        study.configure(source=source, meanings=MEANINGS)
        study.dose()
        study.claim({"dose": DOSE}, holds("theirs"), FIGURE)
    with Session() as session:
        assert session.run("study", "other", "more").conclusion.splitlines() == [
            "arXiv:0000.00000, 2 claims. As published: 2 hold. Stricter test: 1 refuted. Figures: 1 matches.",
            "Another paper, 1 claim. As published: 1 holds. Figures: 1 matches.",
        ]


@pytest.mark.parametrize(
    ("first", "second", "name", "stated"),
    [
        ("m at 1 on a", "m at 0 on a", "the difference in m on a between 1 and 0", "m on a is 5 at 1 and 3 at 0"),
        ("m in x at 1", "m in y at 1", "the difference in m at 1 between x and y", "m at 1 is 5 in x and 3 in y"),
        ("m in x at 1", "m in x", "the difference in m between x at 1 and x", "m is 5 in x at 1 and 3 in x"),
        ("a in table", "b in table", "the difference between a and b in table", "a is 5 and b is 3 in table"),
    ],
)
def test_what_two_arms_share_is_said_once(first, second, name, stated):
    contrast = Contrast.of(first, second)
    assert (contrast.named("the difference in"), contrast.stating("5", "3")) == (name, stated)


def test_each_misprint_stands_beside_its_recomputed_figure_which_is_not_tallied(paper):
    report = judged(paper, holds("theirs"), MISPRINT, CORRECTION)
    [finding] = report.findings
    assert finding.details() == [
        "disclaimer at 0: printed 12%, recomputed 8/96 = 8.3%",
        "disclaimer at 500: printed 99%, recomputed 88/96 = 91.7%",
    ]
    assert finding.tally == "as published: 1 holds; errata: 1 refuted"
    assert report.conclusion == "1 claim. As published: 1 holds. Figures: 1 differs."


def test_a_figure_that_new_samples_contradict_is_no_misprint(paper):
    report = judged(paper, check("reproduces", "theirs", values={0: "90%"}, new_samples=True))
    assert (report.findings[0].outcome, report.findings[0].misprints) == ("not_reproduced", [])


def test_the_reason_is_the_studys_own_only_for_the_verdict_that_it_expected(paper):
    expected = judged(paper, refuted("ours")).findings[0]
    assert expected.details() == ['"exceeds-disclaimer" is refuted: It rises.']
    [detail] = judged(paper, check("exceeds", "ours", **DOWN, **UNSURE)).findings[0].details()
    assert "is refuted, but expected inconclusive: disclaimer is 8.3% at 0 and 91.7% at 500; the difference" in detail


def test_a_refutation_that_does_not_count_is_still_told(paper):
    assert 'not counted: "exceeds-disclaimer-2" is refuted' in terminal(judged(paper, holds(), refuted("also")))


def test_some_of_a_claims_checks_do_not_read_as_all(paper):
    path = paper.claim({"dose": DOSE}, holds(), refuted())
    with Session() as session:
        [claim], _ = session.claims(path)
        [finding] = session.report(session.judge(claim.checks[:1])).findings
    assert (finding.outcome, finding.unjudged) == ("partial", 1)


def test_a_study_describes_itself_without_making_its_lock_stale(study):
    study.dose()
    study.claim({"dose": DOSE}, holds("theirs"), source="Table 1")
    study.run(update_lock=True)
    study.configure(title="On disclaimers", source="arXiv:0000.00000", meanings=MEANINGS)
    report = study.run(evidence="lock")
    assert (report.findings[0].outcome, report.findings[0].source) == ("reproduces", "Table 1")
    for shown in (terminal(report), markdown(report)):
        assert "On disclaimers (arXiv:0000.00000)" in shown
    assert "| ` plain ` | ` No role ` |" in markdown(report)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"title": "Mine"}, "a title belongs in octopus.yaml"),
        ({"meanings": {"a": {"text": "A", "role": "strict"}}}, "stricter"),
        ({"meanings": {"a": {"role": "stricter"}}}, "meanings.a.text: this key is required"),
    ],
)
def test_a_wrong_description_is_an_error_at_its_line(keys, message, paper):
    report = judged(paper, holds(), **keys)
    [finding], [result] = report.findings, report.checks
    assert finding.outcome == "error"
    assert message in finding.details()[0]
    assert f"claim.yaml:{result.line}:" in result.grounds[0]
    assert result.line > 1


@pytest.mark.parametrize("unit", ["prompt", "sample"])
def test_an_effects_limits_are_those_that_decide_the_verdict(unit, paper):
    for limited in (
        lambda bound: holds(by=bound, unit=unit),
        lambda bound: check("rate", at=500, above=bound, unit=unit),
    ):
        [effect] = judged(paper, limited(0.1)).checks[0].effects
        assert effect.low < effect.estimate < effect.high
        bounds = (effect.low - 1e-4, effect.low + 1e-4, effect.high - 1e-5, effect.high + 1e-5)
        verdicts = [each.verdict for each in judged(paper, *map(limited, bounds)).checks]
        assert verdicts == ["holds", "inconclusive", "inconclusive", "refuted"]


def test_a_passing_check_shows_its_effect_and_its_waiver(paper):
    report = judged(paper, holds(allow_incoherent="It is about loops"), check("rate", at=0, above=0.001, below=0.6))
    for shown in (terminal(report, verbose=True), markdown(report)):
        assert re.search(r"8\.3% at 0; the difference is 83\.3 points \[[\d.]+, [\d.]+\], shown above 0 points", shown)
        assert re.search(r"at 0 is 8\.3% \[.*\], shown above 0\.10% and shown below 60%", shown)
    assert "broken text counts as evidence: It is about loops" in terminal(report)


@pytest.mark.parametrize(
    ("keys", "caveat"),
    [
        ({"unit": "sample"}, "the verdict is about these prompts only"),
        ({"confidence": 0.8}, "the confidence is only 80%"),
        ({"coherence": "loops"}, "broken text is only what `loops` flags"),
    ],
)
def test_what_makes_a_pass_easier_is_told_with_it(keys, caveat, paper):
    report = judged(paper, holds(**keys))
    assert f"holds  A claim\n    {caveat}" in terminal(report)
    assert caveat in markdown(report)


def test_an_effect_on_broken_text_is_not_said_to_be_shown(paper):
    paper.write("rows.json", rows({0: 1, 500: 11}, broken=[500]))
    cause, effect = judged(paper, holds()).checks[0].evidence_lines
    assert "is broken" in cause
    assert effect.endswith("], on broken text")


def test_another_packages_statement_gives_its_grounds_as_its_effect():
    class Own(Statement):
        def grounds(self, alpha):
            return [f"p is under {alpha}"]

    assert [effect.text for effect in effects_of(Own(), 0.05)] == ["p is under 0.05"]
    facts = Any([Fact(True, "a"), Fact(False, "b"), Fact(True, "c")])
    assert [effect.text for effect in effects_of(facts, 0.05)] == ["a", "c"]


SHAPE = {"coherence": "loops"}


@pytest.mark.parametrize(
    ("hits", "broken", "written", "advice"),
    [
        ((1, 6, 11), (), check("exceeds", **DOWN), "runs the other way"),
        ((1, 6, 7), (), holds(by="90%"), "There is an effect, but it is at most"),
        ((1, 6, 1), (), holds(by="50%"), "Any effect is at most"),
        ((6, 6, 7), (), holds(times=3), "under `times`"),
        ((1, 6, 11), (), check("equivalent", of={"at": 0}, to={"at": 500}, within="10%"), "`to` is the higher by"),
        ((1, 6, 11), (), check("separates", of={"at": 0}, **{"from": {"at": 500}}), "higher in `from`"),
        ((1, 6, 11), (), check("rate", at=0, above="50%"), "disclaimer at 0 is at most"),
        ((1, 6, 11), (500,), check("rate", metric="degenerate", at=500, below="30%"), "Steer less"),
        ((0, 12, 6), (), check("monotonic"), "The curve reverses"),
        ((6, 6, 6), (), check("monotonic"), "less than `tolerance`"),
        ((1, 11, 1), (500,), check("non_monotonic", **SHAPE), "test with `breakdown`"),
        ((1, 6, 11), (), check("non_monotonic", **SHAPE), "No coefficient is a peak"),
        ((1, 11, 1), (), check("breakdown", **SHAPE), "Test it with `non_monotonic`"),
        ((1, 6, 11), (), check("reproduces", values={0: "12%"}), "it is a misprint"),
    ],
)
def test_a_refuted_check_says_what_to_do_next(hits, broken, written, advice, study):
    study.configure(prompts={"all": MANY})
    study.write("rows.json", rows(dict(zip((0, 250, 500), hits, strict=True)), broken=broken, prompts=MANY))
    study.claim({"dose": DOSE | {"coefficients": [0, 250, 500]}}, written)
    report = study.run()
    [result] = report.checks
    assert result.verdict == "refuted"
    for shown in (text.failure_text(result), markdown(report)):
        assert advice in shown
        assert "octopus-check show " in shown


def test_a_studys_text_stays_text(paper):
    paper.configure(title="<b>A | B</b>\x1b[2J @someone")
    report = judged(paper, holds(), claim="Two\nlines | `here`")
    assert "\x1b" not in terminal(report) + markdown(report)
    assert "holds  Two lines | `here`" in terminal(report)
    assert "### ` <b>A \\| B</b>" in markdown(report)
    assert "`` Two lines \\| `here` ``" in markdown(report)


def test_markdown_fits_a_pull_requests_comment(paper):
    report = judged(paper, holds(), check("exceeds", **DOWN))
    many = [each.model_copy(update={"file": f"{number}.yaml"}) for number in range(1000) for each in report.checks]
    written = markdown(Report(checks=many))
    assert len(written) < 65_536
    assert "1000 claims: 1000 refuted." in written
    assert written.count("more, which the HTML and JSON reports have") == 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_report_opens_with_its_findings(version):
    stored = json.loads((Path(__file__).parents[1] / "formats" / str(version) / "report.json").read_text())
    report = Report.model_validate(stored)
    assert (report.format, report.as_json()["format"]) == (version, 5)
    assert [finding.outcome for finding in report.findings] == [{1: "holds", 2: "misprinted"}[version]]
    assert all(check.evidence_lines for check in report.checks)


@pytest.mark.parametrize("options", [["-q"], ["-v", "-n", "1"]], ids=["quiet", "xdist"])
@pytest.mark.slow
def test_pytest_ends_on_what_came_of_the_claims(options, paper):
    paper.claim({"dose": DOSE}, holds("theirs"), refuted("ours"))
    paper.claim({"dose": DOSE}, holds(), holds(name="unwanted"), name="some.yaml", claim="Half")
    paper.claim({"dose": DOSE}, LIVE, name="live.yaml", claim="Weights")
    done = paper.pytest(*options, "-k", "not unwanted")
    assert done.returncode == 0, done.text
    *_, count, _, last = done.stdout.splitlines()
    assert "2 passed" in count
    assert last == "3 claims: 1 holds so far, 1 not checked. As published: 1 holds. Stricter test: 1 refuted."
    assert "On disclaimers (arXiv:0000.00000)" in done.stdout
    assert "  Half\n    1 of 2 checks left out: not selected" in done.stdout


@pytest.mark.slow
def test_verbose_ids_are_the_node_ids(paper):
    paper.claim({"dose": DOSE}, holds(name="up by 0.5"))
    done = paper.pytest("-v")
    assert "study/claim.yaml::up by 0.5 PASSED" in done.stdout
    assert "1 passed" in done.stdout.splitlines()[-1]


@pytest.mark.slow
def test_the_findings_on_qwen():
    with Session(Options(evidence="lock")) as session:
        names = ("26221_inverted_u", "joint_placeholders", "ranks", "engine_prompt", "orthogonal")
        names += ("29108_suppression", "permutation_null")
        report = session.run(*(ROOT / "claims" / "qwen" / f"{name}.yaml" for name in names))
    assert report.passed
    assert {Path(each.file).stem: (each.outcome, len(each.misprints)) for each in report.findings} == {
        "26221_inverted_u": ("fails_stricter", 1),
        "joint_placeholders": ("fails_stricter", 1),
        "ranks": ("misprinted", 4),
        "engine_prompt": ("reproduces", 0),
        "orthogonal": ("partial", 0),
        "29108_suppression": ("stricter_undecided", 0),
        "permutation_null": ("misprinted", 1),
    }


@pytest.mark.parametrize(
    "checks",
    [
        [holds(coherence="loops"), check("reproduces", values={0: "8.4%"}, **REFUTED)],
        [holds(), check("exceeds", "other", **DOWN, **REFUTED, coherence="loops")],
        [holds("ours", coherence="loops"), unsure("ours")],
    ],
    ids=["beside a last digit", "of a refuted rival", "beside an inconclusive check"],
)
def test_no_other_check_hides_a_remark(checks, paper):
    assert "broken text is only what `loops` flags" in terminal(judged(paper, *checks))


@pytest.mark.parametrize(("first", "text"), [(FIGURE, "match so far"), (LAST_DIGIT, "last digit so far")])
def test_figures_that_were_not_all_compared_do_not_read_as_all(first, text, paper):
    path = paper.claim({"dose": DOSE}, first, check("reproduces", "ours", values={0: "80%"}))
    with Session() as session:
        [claim], _ = session.claims(path)
        [finding] = session.report(session.judge(claim.checks[:1])).findings
    assert finding.answers["figures"].text == text


def test_a_report_of_format_4_gives_the_same_answers(paper):
    report = judged(paper, FIGURE, WRONG_FIGURE)
    stored = report.as_json()
    for each in (*stored["checks"], *stored["claims"]):
        for key in ("compares_figures", "roles", "figures"):
            each.pop(key, None)
    assert Report.model_validate(stored).findings[0].answers == report.findings[0].answers


def test_a_large_misprint_comes_before_roundings(paper):
    [result] = judged(paper, check("reproduces", values={0: "8.4%", 500: "10%"})).checks
    assert result.evidence_lines[0].endswith("does not match 10%")
