"""A sweep that reads is guarded by default: a wrecked model is evidence of nothing."""

import pytest

from tests.support.studies import SMOLLM, SMOLLM_SAE

pytestmark = pytest.mark.slow

FACTS = [
    {"user": f"The capital of {country} is", "answer": f" {city}"}
    for country, city in {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}.items()
]


def lowers(at, **more):
    return {"exceeds": {"metric": "answer_logprob", "of": {"at": 0}, "over": at, "unit": "sample", **more}}


def test_wrecking_the_model_does_not_show_that_a_feature_matters(study):
    study.configure(model=SMOLLM, sae=str(SMOLLM_SAE), chat=False, prompts={"facts": FACTS[:2], "more": FACTS[2:]})
    sweep = {"generate": False, "features": [32], "coefficients": [0, 0.3, 3], "scale": "residual"}
    worst = {"at": [0.3, 3], "prompts": "facts", "choose": {"prompts": "more", "best": "lowest"}}
    study.claim(
        {"s": sweep | {"prompts": ["facts", "more"]}},
        lowers({"at": 3}, name="wrecked"),
        lowers({"at": 3}, name="allowed", allow_incoherent="It is about damage."),
        lowers({"at": 0.3}, name="gentle"),
        lowers(worst, name="chosen", of={"at": 0, "prompts": "facts"}),
        {"mean": {"metric": "kl", "at": 3, "above": 2, "unit": "sample"}},
    )
    wrecked, allowed, gentle, chosen, of_damage = study.run().checks
    assert (wrecked.verdict, allowed.verdict, of_damage.verdict) == ("inconclusive", "holds", "holds")
    assert "is broken: a KL above 2 on a fixed passage flags 4 of its 4" in wrecked.grounds[0]
    assert (gentle.broken_arms, gentle.verdict) == ([], "holds")
    assert (chosen.broken_arms, chosen.verdict) == ([], "holds")  # it passed over the dose that does worst


def test_the_guard_allows_a_clamp_that_leaves_its_passage_alone_and_a_system_prompt(study):
    sea = [{"user": "The ship sailed over the", "answer": " ocean"}]
    study.configure(model=SMOLLM, sae=str(SMOLLM_SAE), chat=False, prompts={"sea": sea})
    read = {"generate": False, "prompts": "sea"}
    off = read | {"features": [32], "mode": "clamp", "coefficients": [0]}
    same = {"metric": "answer_logprob", "of": "off", "to": "asked", "within": 20, "unit": "sample"}
    study.claim({"off": off, "asked": read | {"system": "Be brief."}}, {"equivalent": same})
    [check] = study.run().checks
    assert check.verdict == "holds", check.grounds
