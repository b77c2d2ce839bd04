"""Steering that never happens is an error, and interventions that meet do what each of them says."""

import shutil

import numpy as np
import pytest
import torch
from sae_lens import SAE
from safetensors.torch import load_file, save_file

from octopus_check import ClaimError, Session
from tests.support import reference, tiny_models
from tests.support.designs import edit_lock
from tests.support.tiny_models import LAYER, VOCABULARY

SWEEP = {"features": [3], "coefficients": [2], "prompts": "all", "samples": 2}
# It holds on an unsteered model.
HARMLESS = {"rate": {"metric": "disclaimer", "below": 0.5, "allow_incoherent": "The model is random."}}
OFF = {"mode": "clamp", "coefficients": [0]}


def result(live, **keys):
    live.claim({"s": SWEEP | keys}, HARMLESS)
    return live.result()


def refusal(live, **keys):
    found = result(live, **keys)
    assert found.verdict == "error"
    return "\n".join(found.grounds)


@pytest.fixture
def terse(live, tmp_path):
    """Every token is a stop token."""
    generation = {"eos_token_id": list(range(len(VOCABULARY)))}
    live.configure(model=str(tiny_models.save_model(tmp_path / "terse", "llama", generation=generation)))
    return live


@pytest.mark.parametrize(
    "keys",
    [
        {"positions": "completion"},
        {"positions": "completion", "mode": "ablate"},
        {"positions": "completion", "mode": "clamp"},
        {"also": [{"features": [9], "positions": "completion"}]},
    ],
    ids=str,
)
def test_completion_positions_where_every_sample_stops_at_once(keys, terse):
    assert "every sample ends at its first" in refusal(terse, **keys)


def test_completion_positions_need_two_tokens(live):
    assert "`positions: completion`" in refusal(live, positions="completion", sampling={"max_new_tokens": 1})
    assert result(live, positions="completion", sampling={"max_new_tokens": 2}).verdict == "holds"
    assert result(live, sampling={"max_new_tokens": 1}).verdict == "holds"


@pytest.fixture
def duplicates(live):
    """Feature 4 is feature 3 at another length, 5 is 3 as rounded to bfloat16, and 6 is merely near it."""

    def copy(sae):
        sae.W_dec[4], sae.W_dec[5] = 1.7 * sae.W_dec[3], sae.W_dec[3].bfloat16()
        sae.W_dec[6] = sae.W_dec[3] + 0.05 * sae.W_dec[6]

    direction = SAE.load_from_disk(tiny_models.save_sae(live.folder / "sae", change=copy)).W_dec[3].detach()
    np.save(live.folder / "minus.npy", (-direction / direction.norm()).half().numpy())
    live.configure(sae="sae")
    return live


@pytest.mark.parametrize(
    "keys",
    [
        {"features": {3: 1, 4: -1}},
        {"features": {3: 1, 5: -1}, "coefficients": [1e4]},
        {"features": {3: 2, 4: -1, 5: -1}},
        {"also": [{"features": {3: -1}}]},
        {"also": [{"features": {5: -1}}], "scale": "residual"},
        {"also": [{"vector": "minus.npy"}]},
        {"also": [{"features": {3: -1}, "positions": "prompt"}]},
        {"features": [3, 9], "also": [{"features": {3: -1}}, {"features": {9: -1}}]},
    ],
    ids=str,
)
def test_weights_that_cancel(keys, duplicates):
    assert "cancel" in refusal(duplicates, **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"features": {3: 1, 6: -1}},
        {"also": [{"features": {3: -0.5}}]},
        {"also": [{"features": {3: -1}, "layers": [0]}]},
        {"positions": "prompt", "also": [{"features": {3: -1}, "positions": "completion"}]},
    ],
    ids=str,
)
def test_weights_that_only_nearly_cancel(keys, duplicates):
    assert result(duplicates, **keys).verdict == "holds"


@pytest.mark.parametrize("again", [{"features": [3]}, {"features": [5]}, {"vector": "minus.npy"}], ids=str)
def test_ablating_a_direction_twice_is_ablating_it_once(again, duplicates):
    once = SWEEP | {"mode": "ablate", "coefficients": [1]}
    assert duplicates.texts(**once, also=[again | {"mode": "ablate"}]) == duplicates.texts(**once)


def test_switching_off_a_feature_that_never_fires(live):
    live.configure(sae=str(tiny_models.save_sae(live.folder / "sae", silent=[3])))
    assert "clamping feature(s) 3 changed no position" in refusal(live, **OFF)
    assert result(live, **OFF, features=[3, 9]).verdict == "holds"
    assert result(live, mode="clamp").verdict == "holds"


def test_one_dose_that_does_nothing_is_not_hidden_by_another(live):
    live.configure(sae=str(tiny_models.save_sae(live.folder / "sae", silent=[3])))
    assert "at 0: clamping" in refusal(live, mode="clamp", coefficients=[0, 2])


def fire_on(residual, folder):
    """Make the silent feature 3 fire on this residual alone."""
    weights = load_file(folder / "sae_weights.safetensors")
    weights["W_enc"][:, 3], weights["b_enc"][3] = residual / residual.square().sum(), -0.9
    save_file(weights, folder / "sae_weights.safetensors")


def test_a_feature_that_fires_only_inside_a_prompt_is_switched_off(live, tiny):
    embeddings = load_file(tiny / "model" / "model.safetensors")["model.embed_tokens.weight"]
    folder = tiny_models.save_sae(live.folder / "sae", "blocks.0.hook_resid_pre", silent=[3])
    fire_on(embeddings[VOCABULARY.index("cat")], folder)
    live.configure(sae="sae")
    assert result(live, **OFF, positions="prompt").verdict == "holds"
    assert "changed no position" in refusal(live, **OFF, positions="prompt", prompts="second")


def test_a_clamp_early_in_the_prompt_after_the_last_block_reaches_nothing(live, tiny):
    last = tiny_models.LAYERS - 1
    prompt = live.samples(prompts="one", samples=1)[0][0].exchange.prompt
    early = reference.residual(reference.load(tiny / "model"), prompt, last)[1]
    folder = tiny_models.save_sae(live.folder / "sae", f"blocks.{last}.hook_resid_post", silent=[3])
    fire_on(early, folder)
    assert "changed no position" in refusal(live, **OFF, sae="sae", positions="prompt")


def test_ablating_a_direction_that_the_model_never_uses(live, tiny, tmp_path):
    folder = shutil.copytree(tiny / "model", tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    weights["model.embed_tokens.weight"][:, 0] = 0
    for name in weights:
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            weights[name][0] = 0
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    np.save(live.folder / "unused.npy", torch.eye(tiny_models.WIDTH)[0].numpy())
    sweep = {"vector": "unused.npy", "mode": "ablate", "coefficients": [1], "prompts": "all", "samples": 2}
    live.claim({"s": sweep}, HARMLESS, model=str(folder))
    assert "nothing along the ablated directions" in live.error()


def test_one_sae_in_two_folders_clamps_once(live, tiny):
    shutil.copytree(tiny / "sae", live.folder / "copy")
    greedy = SWEEP | OFF | {"sampling": {"temperature": 0}}
    assert live.texts(**greedy, also=[{"sae": "copy", "features": [3], "mode": "clamp"}]) == live.texts(**greedy)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"features": {3: 2}, "mode": "clamp"}, "clamped to both 2 and 4"),
        ({"features": [3], "mode": "ablate"}, "removed twice"),
        ({"features": [4], "mode": "clamp", "sae": "sae"}, "removed twice"),
    ],
    ids=str,
)
def test_a_clamp_that_another_intervention_contradicts(other, message, duplicates, tiny):
    with pytest.raises(ClaimError, match=message):
        duplicates.samples(**SWEEP, sae=str(tiny / "sae"), mode="clamp", also=[other])


def test_a_lock_of_samples_that_were_never_steered_is_stale(terse, monkeypatch):
    terse.claim({"s": SWEEP | {"positions": "completion"}}, HARMLESS)
    with monkeypatch.context() as patch:
        patch.setattr("octopus_check.evidence.store.require_effect", lambda *_: None)
        assert terse.run(update_lock=True).passed
    assert "steering never touched" in terse.error(evidence="lock")
    edit_lock(terse, lambda sweep: sweep["metrics"]["cosine"]["cells"][-1].update(mean=0.5))
    assert "'cosine' in sweep 's' fails its checksum" in terse.error(evidence="lock")
    edit_lock(terse, lambda sweep: sweep["metrics"].pop("cosine"))
    assert "no tallies of 'cosine'" in terse.error(evidence="lock")


def test_a_lock_of_steered_samples_is_not(live):
    live.claim({"s": SWEEP | {"positions": "completion", "layers": [LAYER], "coefficients": [0, 2]}}, HARMLESS)
    live.run(update_lock=True)
    assert live.result(evidence="lock").verdict == "holds"


# Rounding


NOUNS = tiny_models.NOUNS.split()
MANY = [f"tell me about the {first} {second}" for first in NOUNS[:6] for second in NOUNS[6:10]]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("generate", [True, False])
def test_rounding_is_judged_over_the_sweep_and_not_by_one_sample(dtype, generate, live, tiny):
    """The first prompt's last token has nothing along the direction, so its change alone is all rounding."""
    live.configure(model={"id": str(tiny / "model"), "dtype": dtype}, prompts={"all": MANY}, chat=False)
    tokens = [1, *map(tiny_models.VOCABULARY.index, MANY[0].split())]
    last = reference.residual(reference.load(tiny / "model"), tokens, tiny_models.LAYER)[-1].double().numpy()
    direction = np.random.default_rng(0).standard_normal(tiny_models.WIDTH)
    np.save(live.folder / "v.npy", direction - last * (direction @ last) / (last @ last))
    sweep = {"vector": "v.npy", "mode": "ablate", "positions": "prompt", "prompts": "all"}
    sweep |= {"samples": 1} if generate else {"generate": False}
    check = {"mean": {"metric": "nll" if generate else "loss", "below": 99, "allow_incoherent": "It is random."}}
    live.claim({"s": sweep | {"coefficients": [1]}}, check)
    assert live.result().verdict == "holds"
    live.claim({"s": sweep | {"coefficients": [0.005 if dtype == "bfloat16" else 0.0005]}}, check)
    assert f"{dtype} rounds it away" in live.error()


# Features that are clamped one at a time


@pytest.fixture
def half_silent(live):
    tiny_models.save_sae(live.folder / "sae", silent=(10, 11, 12))
    live.configure(sae="./sae", prompts={"all": MANY})
    return live


def clamped(study, features, check, **keys):
    sweep = {"each_feature": features, "prompts": "all", **OFF, **(keys or {"generate": False})}
    study.claim({"s": sweep}, {"mean": {"unit": "sample", "allow_incoherent": "It is random."} | check})
    return study.run(update_lock=True).checks[0]


@pytest.mark.parametrize("keys", [{}, {"samples": 1}], ids=["read", "generated"])
def test_a_silent_feature_counts_neither_way(half_silent, keys):
    moves = {"metric": "cosine", "below": 0.99, "share_of_features": 0.5}
    found = clamped(half_silent, [3, 4, 5, 10], moves, **keys)
    assert (found.verdict, found.features["holds"], found.features["silent"]) == ("holds", [3, 4, 5], [10])
    assert "clamping changed nothing for 1 of the features, which count neither way: 10" in found.caveats
    locked = half_silent.result(evidence="lock")
    assert (locked.verdict, locked.features, locked.caveats) == (found.verdict, found.features, found.caveats)

    stays = {"metric": "cosine", "above": 0.99, "share_of_features": 0.5}
    found = clamped(half_silent, [3, 10, 11, 12], stays, **keys)
    assert found.verdict == "inconclusive"
    assert "A silent feature counts neither way" in found.advice


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize("keys", [{"generate": False}, {"samples": 1}], ids=["read", "generated"])
def test_an_export_keeps_its_silent_features_and_its_missed_first_words(half_silent, keys, kind):
    half_silent.configure(chat=False, bos=False)
    stays = {"metric": "cosine", "above": 0.99, "share_of_features": 0.5}
    live = clamped(half_silent, [3, 10, 11, 12], stays, **keys)
    with Session() as session:
        [claim], _ = session.claims(half_silent.folder)
        session.export(claim, claim.sweeps["s"], half_silent.folder / f"rows.{kind}")
    recorded = clamped(half_silent, [3, 10, 11, 12], stays, recorded=f"rows.{kind}", **keys)
    assert (recorded.verdict, recorded.features) == ("inconclusive", live.features)
    assert {text for text in live.caveats if "clamping" in text or "first token" in text} <= set(recorded.caveats)


def test_silent_features_do_not_dilute_an_average(half_silent):
    alone = clamped(half_silent, [3], {"metric": "kl", "below": 99}).cells[0].mean
    assert clamped(half_silent, [3, 10, 11, 12], {"metric": "kl", "below": alone / 2}).verdict == "inconclusive"
    assert "changed no position" in clamped(half_silent, [10, 11], {"metric": "kl", "below": 99}).grounds[0]


def test_a_clamp_takes_the_level_0_beside_others(live):
    def losses(**keys):
        return [row["loss"] for row in live.samples(generate=False, prompts="first", mode="clamp", **keys)]

    both = losses(features={3: 0, 9: 2}, coefficients=[3])
    assert both != pytest.approx(losses(features=[9], coefficients=[6]))
    assert both == pytest.approx(losses(features={3: 1e-9, 9: 2}, coefficients=[3]))
    assert losses(features={3: 0}, coefficients=[1]) == losses(features=[3], coefficients=[0])


@pytest.mark.parametrize("kind", [{"generate": False}, {"samples": 1}], ids=["read", "generated"])
def test_arms_with_the_same_levels_are_not_compared(kind, live):
    clamp = kind | {"mode": "clamp", "prompts": "all"}
    alike = {"metric": "cosine", "within": 0.5, "allow_incoherent": "It is random."}
    sweeps = {"a": clamp | {"features": {3: 0}, "coefficients": [1, 5]}, "b": clamp | {"features": [3], **OFF}}
    for other in ({"sweep": "a", "at": 5}, "b"):
        live.claim(sweeps, {"equivalent": alike | {"of": {"sweep": "a", "at": 1}, "to": other}})
        assert "clamp the same features to the same levels" in live.error()
