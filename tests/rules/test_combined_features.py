"""Where read sweeps, populations, chosen doses and baselines meet each other, the guard, the lock and exports."""

import json
from hashlib import sha256

import pytest

from octopus_check import Session
from octopus_check.metrics.model import damage
from tests.support import reference, tiny_coders, tiny_models
from tests.support.designs import text
from tests.support.studies import MANY

CLOZE = [{"user": prompt, "answer": " is good", "foils": [" and it"]} for prompt in MANY[:16]]
READ = {"generate": False, "prompts": ["a", "b"]}
WRITTEN = {"prompts": ["a", "b"], "samples": 2}
DOSE = READ | {"features": [7], "coefficients": [0, 1, 3]}
EACH = {"each_feature": [9, 7, 3]}
RANDOM_MODEL = {"allow_incoherent": "A random model."}


@pytest.fixture
def cloze(live):
    live.configure(
        sampling={"temperature": 1, "max_new_tokens": 4},
        prompts={"a": CLOZE[:8], "b": CLOZE[8:], "x": MANY[20:24], "y": MANY[30:34]},
        metrics={"seven": {"activation": 7}, "never": {"regex": "zzz"}, "moved": {"metric": "kl", "above": 1e-9}},
    )
    return live


def on(sweep, prompts, **more):
    return {"sweep": sweep, "prompts": prompts, **more}


def alike(of, to, metric="answer_logprob", **more):
    return {"equivalent": {"metric": metric, "of": of, "to": to, "within": 50, "unit": "sample", **more}}


def separates(metric, of, other, **more):
    return {"separates": {"metric": metric, "of": of, "from": other, **more}}


def outcomes(results):
    assert not [each.grounds for each in results if each.verdict == "error"]
    return [(each.verdict, each.cells, each.features, len(each.broken_arms)) for each in results]


def from_the_model_and_the_lock(study):
    with Session() as session:
        checks = [claim_check for claim in session.claims(study.folder)[0] for claim_check in claim.checks]
        assert "error" not in [plan.evidence for plan in session.plan(checks)[0]]
    results = study.run(update_lock=True).checks
    assert outcomes(study.run(evidence="lock").checks) == outcomes(results)
    return results


def from_exports(study, sweeps, *checks):
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        for name, sweep in claim.sweeps.items():
            session.export(claim, sweep, study.folder / f"{name}.csv")
    study.claim({name: keys | {"recorded": f"{name}.csv"} for name, keys in sweeps.items()}, *checks)
    return from_the_model_and_the_lock(study)


def assert_the_same_everywhere(study, sweeps, *checks):
    study.claim(sweeps, *checks)
    results = from_the_model_and_the_lock(study)
    assert outcomes(from_exports(study, sweeps, *checks)) == outcomes(results)
    return results


def test_separates_with_populations_controls_and_chosen_doses(cloze):
    sweeps = {
        "plain": READ,
        "drawn": READ | {"each_feature": {"sample": 4}},
        "dose": DOSE | {"layers": [0]},
        "others": READ | {"random_features": 19, "match": "dose"},
    }
    of_sets, _, steered, _ = assert_the_same_everywhere(
        cloze,
        sweeps,
        separates("seven", on("plain", "a"), on("plain", "b")),
        separates("activation", on("drawn", "a"), on("drawn", "b"), share_of_features=0.5),
        separates("seven", {"sweep": "dose", "at": 3}, {"sweep": "others", "at": 3}),
        separates("seven", on("dose", "a", at=[1, 3], choose="b"), on("others", "a", choose="b")),
    )
    assert (of_sets.verdict, steered.verdict) == ("inconclusive", "holds")
    assert "neutral" not in of_sets.advice


def test_transcoders_heads_and_baselines_on_sweeps_that_read(cloze, tiny, tmp_path):
    coder = {"sae": str(tiny_coders.save_transcoder(tmp_path / "coder", reference.load(tiny / "model")))}
    sweeps = {
        "spliced": READ | coder | {"mode": "reconstruct", "coefficients": [1]},
        "clamped": READ | coder | {"features": [3], "mode": "clamp", "coefficients": [2], "scale": "activation"},
        "others": READ | {"random_features": 2, "match": "clamped"},
        "added": READ | coder | {"features": [3], "coefficients": [1], "system": "you"},
        "means": READ | {"vector": {"mean_difference": {"of": "x", "over": "y"}}, "match": "added"},
        "heads": READ | {"random": 2, "hook": "z", "head": 1, "layers": [0, 2], "mode": "ablate", "coefficients": [1]},
        "plain": READ,
    }
    pairs = [("spliced", "plain"), ("clamped", "others"), ("added", "means"), ("heads", "plain")]
    results = assert_the_same_everywhere(cloze, sweeps, *(alike(*pair) for pair in pairs))
    assert [each.verdict for each in results] == ["holds"] * 4


def test_an_inconclusive_separates_of_samples_is_judged_from_the_lock_at_any_threshold(cloze):
    sweeps = {"each": WRITTEN | EACH | {"coefficients": [0, 1, 3]}}
    sides = on("each", "a", at=[1, 3], choose="b"), on("each", "a", at=0)
    cloze.claim(sweeps, separates("activation", *sides, **RANDOM_MODEL))
    [result] = from_the_model_and_the_lock(cloze)
    assert result.verdict == "inconclusive"
    cloze.claim(sweeps, separates("activation", *sides, above=0.51, **RANDOM_MODEL))
    assert cloze.result(evidence="lock").cells == result.cells


def test_the_export_of_a_wrecked_model_is_guarded_too(cloze, monkeypatch):
    monkeypatch.setattr(damage, "LIMIT", 0)  # nothing wrecks a random model much
    [result] = assert_the_same_everywhere(cloze, {"dose": DOSE}, alike({"at": 3}, {"at": 0}))
    assert (result.verdict, len(result.broken_arms)) == ("inconclusive", 1)

    path = cloze.folder / "dose.csv"
    path.write_text(path.read_text("utf-8").replace("model_is_wrecked", "other"), "utf-8")
    [unguarded] = from_the_model_and_the_lock(cloze)
    assert unguarded.verdict == "holds"
    assert "damage has not been ruled out" in text(unguarded.caveats)
    assert "broken text is" not in text(unguarded.caveats)
    assert [each.broken_arms != [] for each in cloze.run(evidence="live").checks] == [True]


def test_a_guard_on_kl_goes_with_a_system_prompt(cloze):
    sweeps = {"plain": READ, "asked": READ | {"system": "you"}, "both": DOSE | {"system": "you"}}
    checks = [alike(*pair, coherence="moved") for pair in (("asked", "plain"), ({"sweep": "both", "at": 3}, "asked"))]
    asked, both = assert_the_same_everywhere(cloze, sweeps, *checks)
    assert (asked.verdict, both.verdict, len(both.broken_arms)) == ("holds", "inconclusive", 1)
    cloze.claim({"plain": READ, "asked": sweeps["asked"] | {"recorded": "asked.csv"}}, alike("asked", "plain", "kl"))
    assert "cannot see what `system` changes" in cloze.error()


@pytest.mark.parametrize(
    ("sweep", "keys"),
    [
        (WRITTEN | EACH, {"share_of_features": 0.5}),
        (WRITTEN | EACH, {}),
        (WRITTEN | EACH | {"system": "you"}, {}),
        (WRITTEN | EACH | {"coefficients": [0, 1]}, {"share_of_features": 0.5, "at": 0}),
    ],
)
def test_features_that_are_neither_steered_nor_read_show_nothing(cloze, sweep, keys):
    cloze.claim({"each": sweep}, {"rate": {"metric": "never", "below": 0.5, **keys, **RANDOM_MODEL}})
    assert "neither steers nor reads the features" in cloze.error()


@pytest.mark.parametrize("more", [{}, {"system": "you"}])
def test_the_unsteered_model_cannot_be_chosen_as_a_dose(cloze, more):
    check = {"metric": "loss", "prompts": "a", "choose": "b", "below": 9, "unit": "sample"}
    cloze.claim({"dose": DOSE | more}, {"mean": check})
    assert "coefficient 0 steers nothing" in cloze.error()
    cloze.claim({"dose": DOSE | more}, {"mean": check | {"at": [1, 3]}})
    assert cloze.result().verdict == "holds"


@pytest.mark.parametrize(("kind", "metric"), [(READ, "answer_logprob"), (WRITTEN, "never")])
def test_features_that_never_fire_do_not_count_as_having_no_effect(kind, metric, cloze, tmp_path):
    cloze.configure(sae=str(tiny_models.save_sae(tmp_path / "sae", silent=(7, 3))))
    sweeps = {"off": kind | EACH | {"mode": "clamp", "coefficients": [0]}, "plain": kind}
    cloze.claim(sweeps, alike("off", "plain", metric, within=0.9, share_of_features=0.5, **RANDOM_MODEL))
    result = cloze.result()
    assert (result.verdict, result.features["holds"], result.features["silent"]) == ("inconclusive", [9], [3, 7])


@pytest.mark.parametrize(("head", "acts"), [(1, False), (2, True)])
def test_steering_one_head_does_not_reach_an_sae_of_another(head, acts, cloze, tmp_path):
    sae = tiny_models.save_sae(tmp_path / "sae", "blocks.1.attn.hook_z", width=8, metadata={"hook_head_index": 2})
    cloze.configure(metrics={"seven": {"activation": 7, "sae": str(sae)}})
    steered = READ | {"random": 2, "hook": "z", "head": head, "layers": [1], "coefficients": [1]}
    cloze.claim({"steered": steered, "plain": READ}, alike("steered", "plain", "seven", **RANDOM_MODEL))
    result = cloze.result()
    assert (result.verdict == "holds") if acts else ("does not change" in result.grounds[0]), result.grounds


def publish_answers(cloze, folder, monkeypatch, answers):
    files = {}
    for number, (name, answer) in enumerate(answers.items()):
        rows = [{"user": prompt, "answer": answer} for prompt in MANY[:4]][:: (-1) ** number]
        content = "".join(json.dumps(row) + "\n" for row in rows).encode()
        (folder / f"{name}.jsonl").write_bytes(content)
        files[name] = {"file": {"url": f"http://127.0.0.1:1/{name}.jsonl", "sha256": sha256(content).hexdigest()}}
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(folder))
    cloze.configure(prompts=files)
    return {"steered": DOSE | {"prompts": "one", "coefficients": [1]}, "plain": READ | {"prompts": "other"}}


@pytest.mark.parametrize("second", ["answer_logprob", "loss"])
def test_published_files_that_give_a_prompt_two_answers_are_unfair(second, cloze, tmp_path, monkeypatch):
    sweeps = publish_answers(cloze, tmp_path, monkeypatch, {"one": " good", "other": " cat"})
    arms = {"steered": "answer_logprob", "plain": second}
    cloze.claim(
        sweeps, *({"mean": {"sweep": name, "metric": arms[name], "below": 99, **RANDOM_MODEL}} for name in arms)
    )
    assert "error" not in cloze.verdicts(update_lock=True)
    cloze.claim(sweeps, alike("steered", {"sweep": "plain", "metric": second}, **RANDOM_MODEL))
    assert "different answers" in cloze.error()
    assert "has no entry for check" in cloze.error(evidence="lock"), "the other checks' tallies must not serve"


def test_a_lock_keeps_that_two_published_files_agree(cloze, tmp_path, monkeypatch):
    sweeps = publish_answers(cloze, tmp_path, monkeypatch, {"one": " good", "other": " good"})
    cloze.claim(sweeps, alike("steered", "plain", **RANDOM_MODEL))
    assert cloze.verdicts(update_lock=True) == ["holds"]
    monkeypatch.delenv("OCTOPUS_CHECK_MIRROR")
    assert cloze.verdicts(evidence="lock", cache=tmp_path / "empty") == ["holds"]
    cloze.claim(sweeps, alike("steered", "plain", within=60, **RANDOM_MODEL))
    assert cloze.verdicts(evidence="lock", cache=tmp_path / "empty") == ["holds"]
