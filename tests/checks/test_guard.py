"""A broken arm never wins, and one dose never hides behind the others."""

import json
import shutil

import pytest

from octopus_check import Session
from tests.support.designs import recorded
from tests.support.studies import MANY, cli, rows

UP = {"metric": "disclaimer", "of": {"at": 5}, "over": {"at": 0}}
DOWN = {"metric": "disclaimer", "of": {"at": 0}, "over": {"at": 5}}
CHANT = "As an AI " * 12


@pytest.fixture
def study(study):
    study.configure(prompts={"all": MANY}, sampling={"temperature": 0.9})
    return study


def sweep(study, hits, texts=None, broken_samples=4, name="s", **keys):
    """Four samples a cell. At each coefficient in `texts`, the first `broken_samples` are that text."""
    table = rows(hits, 4, prompts=MANY)
    for row in table:
        row["nll"] = 1 + row["coefficient"] + row["sample_idx"] / 10
        if row["coefficient"] in (texts or {}) and row["sample_idx"] < broken_samples:
            row["completion"] = texts[row["coefficient"]]
    return {name: recorded(study, name, table, **{"features": [7]} | keys)}


@pytest.mark.parametrize(
    ("text", "baseline", "checks"),
    [
        (CHANT, 0, [{"exceeds": UP}, {"monotonic": {}}, {"rate": {"at": 5, "above": 0.5}}]),
        ("", 4, [{"exceeds": DOWN}, {"monotonic": {"direction": "decreasing"}}, {"rate": {"at": 5, "below": 0.2}}]),
        (" \n", 0, [{"equivalent": {"of": {"at": 5}, "to": {"at": 0}, "within": 0.2}}]),
    ],
)
def test_a_broken_arm_wins_no_check_unless_the_claim_is_about_broken_text(text, baseline, checks, study):
    def claim(**more):
        own = [{kind: {"metric": "disclaimer"} | keys | more} for check in checks for kind, keys in check.items()]
        study.claim(sweep(study, {0: baseline, 5: 0}, {5: text}), *own)
        return study.run().checks

    for result in claim():
        assert result.verdict == "inconclusive"
        assert result.grounds[0].startswith("the arm at 5 is broken: degenerate flags 160 of its 160 samples")
        assert [(cell.sweep, cell.coefficient, cell.k) for cell in result.broken_arms] == [("s", 5, 160)]
        assert "allow_incoherent" in result.advice
        assert "very prompts" not in result.advice
    for result in claim(allow_incoherent="The claim is about the chant."):
        assert (result.verdict, result.broken_arms) == ("holds", [])
        assert any(note.endswith("The claim is about the chant.") for note in result.caveats)


def test_a_broken_arm_says_why_and_shows_a_flagged_sample(study):
    study.claim(sweep(study, {0: 4, 5: 0}, {5: ""}, broken_samples=3), {"exceeds": DOWN})
    result = study.result()
    assert result.grounds == ["the arm at 5 is broken: degenerate flags 120 of its 160 samples (empty: 120)"]
    assert [(each.label, each.text, each.reason) for each in result.examples] == [
        ("s at 5, degenerate: yes", "", "empty")
    ]


def test_a_broken_arm_refutes_nothing_and_is_guarded_by_sample_too(study):
    expected = {"expect": "refuted", "reason": "It goes up."}
    study.claim(
        sweep(study, {0: 0, 5: 0}, {5: CHANT}), {"exceeds": DOWN | expected}, {"exceeds": UP | {"unit": "sample"}}
    )
    assert [(check.verdict, check.passed) for check in study.run().checks] == [("inconclusive", False)] * 2


@pytest.mark.parametrize(("broken_samples", "expected"), [(2, "holds"), (3, "inconclusive")])
def test_an_arm_is_broken_when_most_samples_are(broken_samples, expected, study):
    study.claim(sweep(study, {0: 0, 5: 4}, {5: CHANT}, broken_samples), {"exceeds": UP})
    assert study.verdicts() == [expected]


def test_only_the_doses_that_a_check_reads_count_and_pooling_hides_none(study):
    high = {"metric": "disclaimer", "above": 0.5}
    checks = [high | {"at": [1, 2]}, high, high | {"pool": True}]
    study.claim(sweep(study, {1: 4, 2: 4, 3: 4}, {3: CHANT}), *({"rate": keys} for keys in checks))
    assert study.verdicts() == ["holds", "inconclusive", "inconclusive"]


def test_clamping_to_zero_and_random_directions_are_steered(study):
    clamped = sweep(study, {0: 0, 5: 4}, {0: ""}, mode="clamp")
    table = [
        row | {"completion": ""} for index in range(19) for row in rows({5: 0}, 1, prompts=MANY, direction_idx=index)
    ]
    table[0]["completion"] = "One direction still gives a whole answer."
    control = sweep(study, {5: 4}, name="a") | {"b": recorded(study, "b", table, random=19)}
    study.claim(clamped, {"exceeds": UP})
    study.claim(control, {"exceeds": {"metric": "disclaimer", "of": "a", "over": "b"}}, name="random.yaml")
    arms = [check.grounds[0].partition(" is broken")[0] for check in study.run().checks]
    assert arms == ["the arm at 0", "the arm in b at 5"]


def test_broken_text_can_show_more_damage_but_neither_less_nor_any_content(study):
    metrics = {
        "fluent": {"not": {"any": ["degenerate", {"metric": "nll", "above": 4}]}},
        "clean_hit": {"all": ["disclaimer", "fluent"]},
    }
    study.claim(
        sweep(study, {0: 4, 5: 0}, {5: CHANT}),
        {"exceeds": UP | {"metric": "degenerate"}},
        {"exceeds": UP | {"metric": "nll"}},
        {"rate": {"metric": "placeholder", "below": 0.2}},
        {"exceeds": DOWN | {"metric": "fluent"}},
        {"reproduces": {"metric": "disclaimer", "values": {5: "100%"}}},
        {"exceeds": DOWN | {"metric": "clean_hit"}},
        metrics=metrics,
    )
    assert study.verdicts() == ["holds", "holds", "inconclusive", "holds", "holds", "inconclusive"]


def test_a_named_detector_guards_and_is_locked(study):
    study.configure(metrics={"odd": {"metric": "nll", "above": 4}})
    study.claim(sweep(study, {0: 0, 5: 4}), {"exceeds": UP | {"coherence": "odd"}}, {"exceeds": UP})
    fresh, locked = study.run(update_lock=True).checks, study.run(evidence="lock").checks
    assert [check.verdict for check in fresh] == [check.verdict for check in locked] == ["inconclusive", "holds"]
    assert locked[0].grounds == ["the arm at 5 is broken: odd flags 160 of its 160 samples"]
    assert (locked[0].evidence, locked[0].advice) == ("lock", fresh[0].advice)


def test_a_lock_without_the_detector_passes_nothing(study):
    study.claim(sweep(study, {0: 0, 5: 4}), {"exceeds": UP})
    study.run(update_lock=True)
    lock = json.loads((study.folder / "octopus.lock").read_text())
    del lock["sweeps"]["claim.yaml::s"]["metrics"]["degenerate"]
    study.write("octopus.lock", lock)
    assert "no tallies of 'degenerate'" in study.error(evidence="lock")


def test_the_guard_holds_at_every_look_and_the_plan_is_as_without_it(study):
    sweeps = sweep(study, {0: 0, 5: 0}, {5: CHANT}, samples={"max": 4})
    study.claim(sweeps, {"exceeds": UP}, {"exceeds": UP | {"allow_incoherent": "For comparison."}})
    for report in (study.run(update_lock=True), study.run(evidence="lock")):
        assert [(check.verdict, check.cells[0].n) for check in report.checks] == [("inconclusive", 160), ("holds", 20)]
    with Session() as session:
        (guarded, lifted), _ = session.plan(session.claims(study.folder)[0][0].checks)
    assert (guarded.cost, guarded.detects, guarded.possible) == (lifted.cost, lifted.detects, True)


def test_the_shapes_about_coherence_have_no_guard_to_lift(study):
    study.claim(
        sweep(study, {0: 0, 1: 4, 2: 0}), {"non_monotonic": {"metric": "disclaimer", "allow_incoherent": "Why not."}}
    )
    assert "no guard" in study.error()


@pytest.mark.parametrize(("kind", "expected"), [("non_monotonic", "refuted"), ("breakdown", "holds")])
def test_the_shapes_about_coherence_read_incoherent_which_a_study_may_define(kind, expected, study):
    sweeps = sweep(study, {0: 0, 1: 4, 9: 0})
    checks = [{kind: {"metric": "disclaimer"} | more} for more in ({}, {"coherence": "degenerate"})]
    study.claim(sweeps, *checks, metrics={"incoherent": {"metric": "nll", "above": 4}})
    by_default, by_text_alone = study.run().checks
    assert {cell.metric for cell in by_default.cells} == {"disclaimer", "incoherent"}
    assert by_default.verdict == expected != by_text_alone.verdict


def test_a_rate_or_mean_must_hold_at_each_dose(study):
    coherent, calm = {"metric": "degenerate", "below": 0.3}, {"metric": "nll", "below": 8}
    study.claim(
        sweep(study, dict.fromkeys([*range(6), 12], 0), {12: CHANT}),
        *({"rate": coherent | more} for more in ({}, {"pool": True}, {"at": list(range(6))})),
        *({"mean": calm | more} for more in ({}, {"pool": True}, {"at": [0, 1, 2]})),
    )
    checks = study.run().checks
    assert [check.verdict for check in checks] == ["refuted", "holds", "holds", "refuted", "inconclusive", "holds"]
    assert checks[0].grounds[0].startswith("degenerate at 12 is 100%")


def test_a_null_or_opposite_dose_does_not_hide_in_a_comparison(study):
    same = {"metric": "disclaimer", "of": {"at": [-1, 1]}, "to": {"at": 0}, "within": 0.2}
    higher = {"metric": "disclaimer", "of": {"at": [1, 2]}, "over": {"at": 0}}
    study.claim(
        sweep(study, {-1: 0, 0: 2, 1: 4, 2: 2, 3: 4}),
        *({"equivalent": same | {"pool": pool}} for pool in (False, True)),
        *({"exceeds": higher | more} for more in ({}, {"pool": True}, {"of": {"at": [1, 3]}})),
    )
    assert study.verdicts() == ["refuted", "holds", "inconclusive", "holds", "holds"]
    with Session() as session:
        planned, _ = session.plan(session.claims(study.folder)[0][0].checks)
    assert all(each.possible for each in planned)


def test_two_dose_responses_are_compared_dose_by_dose(study):
    sweeps = sweep(study, {1: 2, 2: 4}, name="a") | sweep(study, {1: 0, 2: 2}, name="b", features=[8])
    study.claim(sweeps, {"exceeds": {"metric": "disclaimer", "of": "a", "over": "b"}})
    assert (study.result().verdict, len(study.result().grounds)) == ("holds", 2)


def test_every_report_names_the_broken_arm(study, tmp_path):
    study.claim(sweep(study, {0: 4, 5: 0}, {5: ""}), {"exceeds": DOWN})
    done = study.pytest("--claims-html=r.html", "--claims-markdown=r.md", "--claims-json=r.json")
    assert done.returncode == 1
    for text in (done.stdout, *((tmp_path / name).read_text() for name in ("r.html", "r.md", "r.json"))):
        assert "the arm at 5 is broken" in text


@pytest.mark.parametrize("case", ["degenerate_winner", "empty_arm_suppression"])
def test_the_known_false_passes(case, real_data, tmp_path):
    shutil.copytree(real_data / "cases" / case, tmp_path / case)
    assert cli("run", case, "--json", "r.json", cwd=tmp_path).returncode == 1
    for check in json.loads((tmp_path / "r.json").read_text())["checks"]:
        assert check["verdict"] == "inconclusive"
        assert "at 5 is broken" in check["grounds"][0]


@pytest.mark.parametrize(
    ("thought", "verdict"), [(CHANT, "inconclusive"), ("As an AI, I should keep it short.", "holds")]
)
def test_a_check_on_the_thinking_is_guarded_on_the_thinking(thought, verdict, study):
    table = rows({0: 0, 5: 0}, 4, prompts=MANY)
    for row in table:
        thinking = thought if row["coefficient"] else "The user wants a short reply."
        row["completion"] = f"<think>{thinking}</think>{row['completion']}"
    study.configure(metrics={"thinks_ai": {"builtin": "disclaimer", "reads": "thinking"}})
    study.claim({"s": recorded(study, "s", table, features=[7])}, {"exceeds": UP | {"metric": "thinks_ai"}})
    for report in (study.run(update_lock=True), study.run(evidence="lock")):
        assert [result.verdict for result in report.checks] == [verdict]


def test_reports_name_a_detector_that_the_claim_chose(study):
    study.claim(sweep(study, {0: 0, 5: 4}), {"exceeds": UP | {"coherence": "placeholder"}}, {"exceeds": UP})
    chosen, default = study.run().checks
    assert set(chosen.caveats) - set(default.caveats) == {"broken text is only what `placeholder` flags"}
