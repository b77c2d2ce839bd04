"""`attribute`: its screen by gradients, its real patches, and the claim that it writes."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from octopus_check import attribute
from octopus_check.claims.prompts.prompt_files import as_prompt
from octopus_check.core.errors import ClaimError
from octopus_check.explore.attribute import _halves
from tests.support import tiny_coders
from tests.support.patching import GPT2, NOUNS, OTHERS, opened, values_of
from tests.support.studies import cli

pytestmark = pytest.mark.slow
TEMPLATE = {"template": "the {a} and the {b} is very", "source": "the {b} and the {a} is very", "answer": " {a}"}
PAIRS = TEMPLATE | {"foils": [" {b}"], "slots": {"a": NOUNS[:7], "b": NOUNS[:7]}, "distinct": ["a", "b"]}
READ = {"generate": False, "prompts": "pairs"}


@pytest.mark.parametrize("edit", [{"mode": "patch"}, {"mode": "mean", "mean_of": "others"}, {"mode": "zero"}])
@pytest.mark.parametrize("kind", ["heads", "neurons", "features"])
def test_an_estimate_is_the_slope_of_a_small_real_edit(study, tiny, session, kind, edit):
    opened(study, tiny / "model", PAIRS | {"sample": 8}, sae=str(tiny / "sae"))
    everything = {"all_features": True} if kind == "features" else {"components": kind}
    by_unit, by_position = session.attributions(
        session.define_sweep(study.folder, READ | edit | everything), against_foils=True
    )
    block, unit = np.unravel_index(np.abs(by_unit).argmax(), by_unit.shape)
    part = {"features": [int(unit)]} if kind == "features" else {"components": [f"L{block}{kind[0].upper()}{unit}"]}
    clean, moved = (
        np.mean(list(values_of(study, **keys).values())) for keys in ({}, edit | part | {"coefficients": [0.002]})
    )
    assert by_unit[block, unit] == pytest.approx((moved - clean) / 0.002, rel=0.05)
    np.testing.assert_allclose(by_position.sum(1), by_unit.sum(1), atol=1e-3)


@pytest.mark.parametrize("architecture", ["gemma2", "gpt_neox", "gptj"])
def test_the_table_has_real_effects_on_prompts_that_the_claim_does_not(study, tmp_path, session, architecture):
    opened(study, tiny_coders.save_model(tmp_path / "model", architecture), PAIRS)
    found = attribute(session, study.folder, "pairs", top=6)
    sizes = [abs(each.estimate) for each in found.effects]
    assert (len(sizes), sizes) == (6, sorted(sizes, reverse=True))
    seen = list(session.views)[-1].claim.prompt_sets["seen_by_attribute"].listed
    patched, clean = values_of(study, mode="patch", components=[found.effects[0].member]), values_of(study)
    real = np.mean([patched[prompt.text, 0] - clean[prompt.text, 0] for prompt in seen])
    assert found.effects[0].estimate == pytest.approx(real, abs=1e-4)


def test_it_finds_the_known_heads_of_gpt2_and_writes_a_claim_that_pytest_judges(study):
    names = ["Mary", "John", "Anna", "Paul", "Sarah", "Tom", "Kate", "James"]
    pairs = {
        "template": "When {a} and {b} left, {b} gave a key to",
        "source": "When {a} and {b} left, {a} gave a key to",
    }
    pairs |= {"answer": " {a}", "foils": [" {b}"], "slots": {"a": names, "b": names}, "distinct": ["a", "b"]}
    study.configure(model=GPT2, bos=True, prompts={"pairs": pairs})
    done = cli(
        "attribute", study.folder, "--prompts", "pairs", "--positions", "[-1]", "--top", 4, "--html", "page.html"
    )
    assert done.returncode == 0, done.text
    assert {"L8H6", "L8H10"} <= set(done.stdout.split())
    page = (study.folder.parent / "page.html").read_text(encoding="utf-8")
    assert ("By layer and position" in page, 'class="lowers"' in page, "to (-1)" in page) == (True, True, True)
    assert study.pytest("-q").returncode == 0
    assert len(study.verdicts()) == 3


@given(st.dictionaries(st.integers(0, 99), st.integers(1, 99), min_size=60))
def test_no_unseen_prompt_was_searched_or_was_a_source(steps):
    prompts = [as_prompt({"user": f"w{own}", "source": f"w{(own + step) % 100}"}) for own, step in steps.items()]
    try:
        seen, unseen = _halves(prompts)
    except ClaimError:
        reject()
    assert {each.text for each in unseen}.isdisjoint(text for each in seen for text in (each.text, each["source"]))
    assert _halves(prompts[::-1]) == (seen, unseen)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (PAIRS | {"sample": 10}, "Each half needs 8"),
        ([*OTHERS, *(f"the {noun}" for noun in NOUNS)], "needs an `answer`"),
    ],
)
def test_prompts_that_cannot_be_searched_are_refused(study, tiny, session, pairs, message):
    opened(study, tiny / "model", pairs)
    with pytest.raises(ClaimError, match=message):
        attribute(session, study.folder, "pairs")
