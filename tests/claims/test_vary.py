"""`vary` and `--claims-seed`, from the claim file to ids, locks and reports."""

import json
import re

import pytest
from typer.testing import CliRunner

from octopus_check import ClaimError, Options, Session
from octopus_check.cli import app
from octopus_check.plugin.items import translated
from octopus_check.report.markdown import markdown
from octopus_check.report.summary import summary
from tests.support.studies import GIBBERISH, rows

PLAIN = {"plain": {"prompts": "first", "samples": 2}}
DOSE = {"dose": {"features": [7], "coefficients": [0, 3], "prompts": "first", "samples": 2}}
READ = {"read": {"generate": False, "prompts": "all"}}
RECORDED = {
    "old": {"features": [7], "coefficients": [0, 500], "prompts": "all", "samples": 12, "recorded": "rows.json"}
}
SEEDS = {"seed": [0, 1]}
RISES = {
    "exceeds": {
        "name": "rises",
        "metric": "disclaimer",
        "of": {"sweep": "old", "at": 500},
        "over": {"sweep": "old", "at": 0},
    }
}


def rare(**keys):
    return {"rate": {"name": "rare", "metric": "disclaimer", "below": 0.9, **GIBBERISH, **keys}}


def loss(**keys):
    return {"mean": {"name": "loss", "metric": "loss", "above": 0.001, "unit": "sample", **keys}}


@pytest.fixture
def stated(study):
    """For loading, which needs no model's files."""
    study.configure(model="some/model", sae={"release": "some", "id": "sae"})
    study.write("rows.json", rows({0: 1, 500: 11}))
    return study


def loaded(study, **options):
    with Session(Options(**options)) as session:
        claims, broken = session.claims(study.folder)
    if broken:
        raise ClaimError(" ".join(broken[0].grounds))
    return claims[0]


def names(study):
    return [claim_check.name for claim_check in loaded(study).checks]


def texts(study, **options):
    with Session(Options(**options)) as session:
        [claim], _ = session.claims(study.folder)
        return {
            name: [sample.text for cell in session.samples(sweep).values() for sample in cell]
            for name, sweep in claim.all_sweeps.items()
        }


@pytest.mark.parametrize(
    ("vary", "labels"),
    [
        (SEEDS, ["seed=0", "seed=1"]),
        (
            {"temperature": ["0.60", 1.0], "top_k": [0, 5]},
            [f"temperature={t},top_k={k}" for t in (0.6, 1) for k in (0, 5)],
        ),
        ({"model": ["a/small", {"id": "a/large", "dtype": "float16"}]}, ["model=small", "model=large+float16"]),
        ({"model": ["a/same", "b/same"]}, ["model=a/same", "model=b/same"]),
        ({"sae": [{"release": "r", "id": "one"}, {"release": "r", "id": "two"}]}, ["sae=one+r", "sae=two+r"]),
        ({"chat": [False, {"enable_thinking": False}]}, ["chat=false", "chat=enable_thinking-false"]),
        (
            {"prompt_template": {"bare": "{prompt}", "qa": "Q: {prompt}"}},
            ["prompt_template=bare", "prompt_template=qa"],
        ),
        ([{"model": "a", "seed": 1}, {"name": "b[2]::", "model": "b"}], ["model=a,seed=1", "name=b_2"]),
    ],
)
def test_each_value_is_a_check_with_its_label(stated, vary, labels):
    stated.claim(DOSE, rare(), vary=vary)
    assert names(stated) == [f"rare[{label}]" for label in labels]


def test_a_checks_own_values_replace_the_claims_and_multiply_the_rest(stated):
    stated.claim(PLAIN, rare(), rare(name="own", vary={"seed": [5, 6]}), vary=SEEDS | {"top_p": [0.5, 1]})
    checks = loaded(stated).checks
    assert [claim_check.name for claim_check in checks[4:]] == [
        f"own[top_p={p},seed={s}]" for p in (0.5, 1) for s in (5, 6)
    ]
    setup = checks[5].claim.sweeps["plain"].setup
    assert (setup.seed, setup.sampling.top_p) == (6, 0.5)


def test_a_claim_that_varies_its_model_need_not_name_one(study):
    study.claim(PLAIN, rare(), vary={"model": ["a", "b"]})
    assert [claim_check.claim.sweeps["plain"].setup.model.id.name for claim_check in loaded(study).checks] == ["a", "b"]


@pytest.mark.parametrize(
    ("sweeps", "check", "vary", "cause"),
    [
        ({"plain": PLAIN["plain"] | {"seed": 4}}, rare, SEEDS, "sweep 'plain' sets its own `seed`"),
        (
            {"plain": PLAIN["plain"] | {"sampling": {"temperature": 1}}},
            rare,
            {"temperature": [1, 2]},
            "its own `temperature`",
        ),
        ({"plain": PLAIN["plain"] | {"sampling": {"temperature": 0}}}, rare, SEEDS, "is greedy"),
        ({"plain": PLAIN["plain"] | {"sampling": {"top_k": 1}}}, rare, {"top_p": [0.5, 1]}, "is greedy"),
        (RECORDED, rare, {"model": ["a", "b"]}, "is recorded"),
        (READ, loss, SEEDS, "only reads its prompts"),
        (READ, loss, {"temperature": [1, 2]}, "only reads its prompts"),
        (PLAIN, rare, {"sae": ["a", "b"]}, "neither steers nor reads"),
        (DOSE, lambda **keys: rare(at=0, **keys), {"sae": ["a", "b"]}, "neither steers nor reads"),
        ({}, lambda **keys: {"orthogonal": {"features": [1, 2], "below": 0.5, **keys}}, SEEDS, "does not depend"),
    ],
)
def test_what_cannot_change_the_evidence_is_refused(stated, sweeps, check, vary, cause):
    stated.claim(sweeps, check(vary=vary))
    with pytest.raises(ClaimError, match=rf"claim.yaml:\d+: checks\[0\].*cannot change this check.*{cause}"):
        loaded(stated)
    stated.claim(sweeps, check(), vary=vary)
    with pytest.raises(ClaimError, match=f"changes none of the checks.*{cause}"):
        loaded(stated)


def test_a_check_that_the_claims_vary_cannot_change_stays_one_item_and_says_so(stated):
    stated.claim(PLAIN | RECORDED, rare(sweep="plain"), RISES, vary=SEEDS)
    checks = loaded(stated).checks
    assert [claim_check.name for claim_check in checks] == ["rare[seed=0]", "rare[seed=1]", "rises"]
    with Session() as session:
        [result] = session.judge(checks[-1:])
    assert result.verdict == "holds"
    assert "it is not varied by `seed`, as sweep 'old' is recorded" in result.caveats


def test_seeds_at_temperature_zero_are_one_item(stated):
    stated.claim(PLAIN, rare(vary=SEEDS | {"temperature": [0, 1]}))
    assert names(stated) == ["rare[temperature=0]", "rare[seed=0,temperature=1]", "rare[seed=1,temperature=1]"]


def test_the_seed_varies_a_read_sweep_that_draws_directions_or_prompts(stated):
    slots = {"a": list("abcdefgh"), "b": list("stuvwxyz")}
    stated.claim(READ, loss(vary=SEEDS), prompts={"all": {"template": "{a} {b}", "slots": slots, "sample": 9}})
    one, other = (claim_check.claim.sweeps["read"].prompts["all"].listed for claim_check in loaded(stated).checks)
    assert len(one) == len(other) == 9
    assert set(one) != set(other)
    stated.claim({"read": READ["read"] | {"random": 3, "coefficients": [1]}}, loss(vary=SEEDS))
    assert names(stated) == ["loss[seed=0]", "loss[seed=1]"]


def test_a_new_sample_is_no_variant_of_a_check_on_the_whole_template(stated):
    template = {"template": "{a} {b}", "slots": {"a": list("abcd"), "b": list("wxyz")}, "sample": 4}
    stated.claim(READ, loss(), {"for_all": {"metric": "loss", "below": 9}}, vary=SEEDS, prompts={"all": template})
    assert names(stated) == ["loss[seed=0]", "loss[seed=1]", "for_all-loss"]


def test_a_recording_keeps_its_own_settings_so_an_unfair_variant_is_refused(stated):
    stated.configure(sampling={"temperature": 1})
    sweeps = RECORDED | {"plain": {"prompts": "all", "samples": 12}}
    check = {"metric": "disclaimer", "of": {"sweep": "old", "at": 500}, "over": "plain"}
    stated.claim(sweeps, {"exceeds": check | {"vary": {"temperature": [1, 2]}}})
    with pytest.raises(ClaimError, match=r"(?s)unfair.*in the variant \[temperature=2\]"):
        loaded(stated)
    stated.claim(sweeps, {"exceeds": check | {"vary": SEEDS}})
    assert loaded(stated).checks[1].unvaried == ("one side is the same for each `seed`, as sweep 'old' is recorded",)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vary": {"sead": [0, 1]}}, "unknown key to vary 'sead'"),
        ({"vary": {"seed": 1}}, "at least two values"),
        ({"vary": {"seed": [1, "1.0"]}}, "would both be `seed=1`"),
        ({"vary": {"temperature": [1, -1]}}, r"vary.temperature\[1\]: must be greater"),
        ({"vary": {"seed": {"a": 1, "b": 1, "c": 2}}}, "would be judged on the same evidence"),
        ({"vary": {"model": {"id": "a", "dtype": "float16"}}}, "this is one value"),
        ({"vary": [0, 1]}, "settings that go together"),
        ({"vary": {"seed": list(range(300))}}, "limit of 256"),
        ({"vary": SEEDS, "expect_for": {"seed=2": "holds"}}, "unknown variant 'seed=2'"),
        ({"vary": SEEDS, "expect_for": {"seed=1": "refuted"}}, "needs a `reason`"),
        ({"expect_for": {"seed=1": "holds"}}, "has no variants"),
        (
            {
                "vary": SEEDS | {"top_k": [2, 3]},
                "expect_for": {"seed=1": "holds", "top_k=2": {"expect": "refuted", "reason": "x"}},
            },
            "expect different verdicts",
        ),
    ],
)
def test_mistakes_are_named(stated, keys, message):
    stated.claim(PLAIN, rare(**keys))
    with pytest.raises(ClaimError, match=message):
        loaded(stated)


def test_one_label_cannot_stand_for_two_settings(stated):
    stated.claim(PLAIN, rare(vary={"seed": {"a": 1, "b": 2}}), rare(name="other", vary={"seed": {"a": 3, "b": 2}}))
    with pytest.raises(ClaimError, match="stands for other settings"):
        loaded(stated)


def test_variants_count_in_the_family(stated):
    stated.claim(PLAIN, rare(vary={"seed": [0, 1, 2]}), rare(name="once"), correction="bonferroni")
    with Session() as session:
        [claim], _ = session.claims(stated.folder)
        assert {session.schedule(claim_check).family for claim_check in claim.checks} == {4}


def test_variants_have_their_own_samples_expectations_and_lock_entries_and_share_the_cache(live):
    live.claim(PLAIN, rare())
    assert live.run().generated_samples == 8
    expect = {"seed=1": {"expect": "refuted", "reason": "a guess"}}
    live.claim(PLAIN, rare(expect_for=expect), vary=SEEDS)
    report = live.run(update_lock=True)
    assert report.generated_samples == 8  # seed 0 is in the cache
    assert [(each.variant, each.expect, each.passed) for each in report.checks] == [
        (["seed=0"], "holds", True),
        (["seed=1"], "refuted", False),
    ]
    found = texts(live)
    assert found["plain"] == found["plain[seed=0]"] != found["plain[seed=1]"]
    assert re.findall(r"claim.yaml::[^\"]+", (live.folder / "octopus.lock").read_text()) == [
        "claim.yaml::plain[seed=0]",
        "claim.yaml::plain[seed=1]",
    ]
    live.claim(PLAIN, rare(), vary={"seed": [2, 1, 0]})
    assert live.verdicts(evidence="lock") == ["error", "holds", "holds"]
    live.claim(PLAIN, rare(), vary={"seed": [2, 1]})
    live.run(update_lock=True)
    assert "seed=0" not in (live.folder / "octopus.lock").read_text()


def test_each_variant_keeps_its_own_facts(live, tiny):
    from tests.support import tiny_models

    tiny_models.save_sae(live.folder / "other", seed=5)
    vary = {"sae": {"1": str(tiny / "sae"), "2": "other"}}
    live.claim({}, {"orthogonal": {"features": [1, 2], "below": 0.99, "vary": vary}})
    fresh = [each.grounds for each in live.run(update_lock=True).checks]
    assert fresh[0] != fresh[1]
    assert [each.grounds for each in live.run(evidence="lock").checks] == fresh


def test_what_only_the_models_files_make_idle_is_an_error(live):
    from tests.support import tiny_models

    live.claim(PLAIN, rare(vary={"chat": [True, {"unheard_of": 1}, False]}))
    assert live.verdicts() == ["holds", "error", "holds"]
    tiny_models.save_model(live.folder / "greedy", "llama", generation={"do_sample": False})
    live.configure(model="greedy", sampling={"max_new_tokens": 4})
    live.claim(PLAIN, rare(vary=SEEDS))
    assert "nothing is varied" in live.run().checks[1].grounds[0]
    live.claim(PLAIN, rare())
    assert "no new samples" in live.error(seed=1)


def test_the_lock_shows_idle_variants_too(live):
    from tests.support import tiny_models

    tiny_models.save_model(live.folder / "greedy", "llama", generation={"do_sample": False})
    live.configure(model="greedy", sampling={"max_new_tokens": 4})
    sweeps = PLAIN | {"hot": PLAIN["plain"] | {"sampling": {"temperature": 1}}}
    both = {"metric": "disclaimer", "of": "hot", "over": "plain", "differs": {"sampling": "That is the question."}}
    live.claim(sweeps, rare(sweep="plain"), {"exceeds": both}, vary=SEEDS)
    fresh = [each.verdict for each in live.run(update_lock=True).checks]
    assert fresh.count("error") == 1
    assert live.verdicts(evidence="lock") == fresh


def test_the_commands_know_variants(live):
    live.claim(PLAIN, rare(), vary=SEEDS)

    def said(*arguments):
        return CliRunner().invoke(app, list(arguments), catch_exceptions=False).output

    assert "2 checks are valid" in said("validate", "study")
    assert "rare[seed=1]" in said("plan", "study")
    assert "plain[seed=1] at 0" in said("show", "study/claim.yaml::rare[seed=1]")
    said("export", "study/claim.yaml", "out.json", "--sweep", "plain[seed=1]")
    assert {row["seed"] for row in json.loads((live.folder.parent / "out.json").read_text())} == {1}
    assert "--claims-seed 3" in said("run", "study", "--seed", "3", "--html", "page.html")
    assert "rare[seed=1]" in (live.folder.parent / "page.html").read_text(encoding="utf-8")


def test_k_takes_variants_as_their_ids_have_them():
    assert translated("not seed=1 or a-b[seed=2,top_k=5]") == "not ([seed:1]) or (a-b and [seed:2] and [top_k:5])"
    assert translated("rare and not slow") == "rare and not slow"


def test_pytest_selects_variants_and_runs_them_under_xdist(live):
    live.claim(PLAIN, rare(), vary={"seed": [1, 10], "top_k": [0, 5]})
    live.run(update_lock=True)
    done = live.pytest("-k", "seed=1", "-n", "1", "--claims-evidence=lock", "--claims-json=report.json")
    assert done.returncode == 0, done.text
    checks = json.loads((live.folder.parent / "report.json").read_text())["checks"]
    assert [each["id"].partition("::")[2] for each in checks] == ["rare[seed=1,top_k=0]", "rare[seed=1,top_k=5]"]


def test_a_rerun_has_samples_that_no_seed_of_the_study_has(live):
    live.claim(PLAIN | {"own": PLAIN["plain"] | {"seed": 1}}, rare(sweep="plain"), rare(name="own", sweep="own"))
    runs = [texts(live, seed=seed) for seed in (None, 0, 1)]
    assert len({tuple(own) for run in runs for own in run.values()}) == 6
    assert texts(live, seed=1) == runs[2]


def test_a_rerun_leaves_out_old_evidence_and_the_lock_and_says_so(live):
    live.write("rows.json", rows({0: 1, 500: 11}))
    live.claim(PLAIN | RECORDED | READ, rare(sweep="plain"), RISES, loss(sweep="read"))
    live.run(update_lock=True)
    lock = (live.folder / "octopus.lock").read_bytes()
    report = live.run(seed=7)
    assert [(each.name, each.evidence) for each in report.checks] == [("rare", "live")]
    assert (report.seed, report.generated_samples, len(report.not_checked)) == (7, 8, 2)
    assert "--claims-seed 7" in markdown(report)
    assert any("--claims-seed 7" in line for line, _ in summary(report))
    with pytest.raises(ClaimError, match="lock keeps the samples of a study's own seeds"):
        live.run(update_lock=True, seed=7)
    with pytest.raises(ClaimError, match="lock has no new samples"):
        live.run(evidence="lock", seed=7)
    assert (live.folder / "octopus.lock").read_bytes() == lock


def test_a_rerun_generates_in_place_of_a_recording_only_when_live(stated):
    stated.claim(RECORDED, RISES)
    assert loaded(stated, seed=1).sweeps["old"].setup.seed == 0
    assert loaded(stated, seed=1, evidence="live").sweeps["old"].setup.seed not in (0, 1)
    assert not stated.run(seed=1).passed


@pytest.mark.slow
def test_pytest_does_not_pass_a_recording_as_a_rerun(study):
    study.dose()
    done = study.pytest("--claims-seed=3")
    assert done.returncode == pytest.ExitCode.NO_TESTS_COLLECTED
    assert "1 not checked (no new samples)" in done.text


def test_a_name_without_its_label_selects_every_variant(stated, capsys):
    path = stated.claim(PLAIN, rare(), rare(name="other"), vary=SEEDS)
    assert pytest.main([f"{path}::rare", "--collect-only", "-q", "-p", "no:cacheprovider"]) == 0
    assert re.findall(r"::(\S+)", capsys.readouterr().out) == ["rare[seed=0]", "rare[seed=1]"]
