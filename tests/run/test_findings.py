"""Findings, effects and next steps, as a reader of each report meets them."""

import json
import re
from pathlib import Path

import pytest

from octopus_check import Any, Fact, Options, Report, Session, Statement
from octopus_check.report import text
from octopus_check.report.markdown import markdown
from octopus_check.stats.effects import effects_of
from tests.support.studies import MANY, ROOT, rows

MEANINGS = {
    "theirs": {"role": "published", "text": "As they test it"},
    "slips": {"role": "errata", "text": "Printed figures"},
    "ours": {"role": "stricter", "text": "As we test it"},
    "other": {"role": "rival", "text": "Another reading"},
    "also": {"role": "aside", "text": "Related"},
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


def terminal(report, **options):
    return "\n".join(line for line, _ in text.summary(report, **options))


@pytest.mark.parametrize(
    ("checks", "label", "tone"),
    [
        ([holds()], "holds", "good"),
        ([holds("plain"), refuted("plain")], "refuted", "bad"),
        ([holds(), unsure()], "inconclusive", "unsure"),
        ([holds(), check("mean", metric="nll", above=1)], "has an error", "bad"),
        ([holds("theirs")], "reproduces", "good"),
        ([holds("ours")], "survives a stricter test", "good"),
        ([refuted("theirs"), holds("ours")], "does not reproduce", "bad"),
        ([holds("theirs"), refuted("ours")], "does not survive a stricter test", "bad"),
        ([holds("theirs"), unsure("ours")], "reproduces, but a stricter test is undecided", "unsure"),
        ([unsure("theirs"), holds("theirs"), unsure("ours")], "inconclusive", "unsure"),
        ([holds("theirs"), unsure("ours"), LIVE], "inconclusive", "unsure"),
        ([unsure("ours")], "inconclusive", "unsure"),
        ([holds("theirs"), MISPRINT, CORRECTION], "has misprinted figures", "bad"),
        ([check("reproduces", values={0: "12%"})], "has misprinted figures", "bad"),
        ([refuted("ours"), MISPRINT], "does not survive a stricter test, and has misprinted figures", "bad"),
        ([unsure("theirs"), MISPRINT], "has misprinted figures, and is inconclusive", "bad"),
        ([CORRECTION], "was not checked", "unsure"),
        ([holds("theirs"), check("reproduces", "slips", values={0: "9/96"})], "has an unexpected verdict", "unsure"),
        ([holds("theirs"), holds(["ours", "other"])], "does not survive a stricter test", "bad"),
        ([holds(), refuted("other"), refuted("also")], "holds", "good"),
        ([holds("also")], "was not checked", "unsure"),
        ([holds(), check("exceeds", "also", **DOWN)], "has an unexpected verdict", "unsure"),
        ([holds(**REFUTED)], "has an unexpected verdict", "unsure"),
        ([holds("theirs"), LIVE], "holds as far as checked", "unsure"),
        ([LIVE], "was not checked", "unsure"),
    ],
)
def test_what_comes_of_a_claim_is_the_same_in_every_report(checks, label, tone, paper):
    report = judged(paper, *checks)
    [finding] = report.as_json()["findings"]
    assert (finding["label"], finding["tone"], report.all_hold) == (label, tone, tone == "good")
    assert f"\n{label}: A claim\n" in terminal(report, each_check=False)
    assert f"**{label}** | ` A claim `" in markdown(report)
    assert markdown(report).startswith("## Claims passed") == (tone == "good")
    assert Report.model_validate(report.as_json()).findings == report.findings


def test_each_misprint_stands_beside_its_recomputed_figure_which_is_not_tallied(paper):
    report = judged(paper, holds("theirs"), MISPRINT, CORRECTION)
    [finding] = report.findings
    assert finding.details() == [
        "disclaimer at 0: printed 12%, recomputed 8/96 = 8.3%",
        "disclaimer at 500: printed 99%, recomputed 88/96 = 91.7%",
    ]
    assert finding.tally == "as published: 1 holds; errata: 1 refuted"
    assert report.conclusion.endswith("the data contradicts 2 printed figures, in 1 claim.")


def test_a_figure_that_new_samples_contradict_is_no_misprint(paper):
    report = judged(paper, check("reproduces", "theirs", values={0: "90%"}, new_samples=True))
    assert (report.findings[0].label, report.findings[0].misprints) == ("does not reproduce", [])


def test_the_reason_is_the_studys_own_only_for_the_verdict_that_it_expected(paper):
    expected = judged(paper, refuted("ours")).findings[0]
    assert expected.details() == ['"exceeds-disclaimer" is refuted: It rises.']
    [detail] = judged(paper, check("exceeds", "ours", **DOWN, **UNSURE)).findings[0].details()
    assert "is refuted, but expected inconclusive: disclaimer at 0 minus that at 500 is -83.3 points [" in detail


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
    assert (report.findings[0].label, report.findings[0].source) == ("reproduces", "Table 1")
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
    for shown in (terminal(report), markdown(report)):
        assert re.search(r"at 500 minus that at 0 is 83\.3 points \[[\d.]+, [\d.]+\], shown above 0 points", shown)
        assert re.search(r"at 0 is 8\.3% \[.*\], shown above 0\.10% and shown below 60%", shown)
    assert "in 1 check, broken text counts as evidence: It is about loops" in terminal(report, each_check=False)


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
    assert f"holds: A claim\n    {caveat}" in terminal(report, each_check=False)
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
    assert "holds: Two lines | `here`" in terminal(report)
    assert "### ` <b>A \\| B</b>" in markdown(report)
    assert "`` Two lines \\| `here` ``" in markdown(report)


def test_markdown_fits_a_pull_requests_comment(paper):
    report = judged(paper, holds(), check("exceeds", **DOWN))
    many = [each.model_copy(update={"file": f"{number}.yaml"}) for number in range(1000) for each in report.checks]
    written = markdown(Report(checks=many))
    assert len(written) < 65_536
    assert "Of 1000 claims: 1000 are refuted." in written
    assert written.count("more, which the HTML and JSON reports have") == 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_report_opens_with_its_findings(version):
    stored = json.loads((Path(__file__).parents[1] / "formats" / str(version) / "report.json").read_text())
    report = Report.model_validate(stored)
    assert (report.format, report.as_json()["format"]) == (version, 4)
    assert [finding.label for finding in report.findings] == [{1: "holds", 2: "has misprinted figures"}[version]]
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
    assert last == "Of 3 claims: 1 does not survive a stricter test; 1 was not checked; 1 holds as far as checked."
    assert "Findings: On disclaimers" in done.stdout
    assert "holds as far as checked: Half\n    1 of 2 checks left out: not selected" in done.stdout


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
        report = session.run(*(ROOT / "claims" / "qwen" / f"{name}.yaml" for name in names))
    assert report.passed
    assert {Path(each.file).stem: (each.outcome, len(each.misprints)) for each in report.findings} == {
        "26221_inverted_u": ("fails_stricter", 1),
        "joint_placeholders": ("fails_stricter", 1),
        "ranks": ("misprinted", 4),
        "engine_prompt": ("reproduces", 0),
        "orthogonal": ("partial", 0),
    }
