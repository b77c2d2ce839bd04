"""What reports say of an SAE that encodes, and the waiver of its test."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from octopus_check.backend.saes.sae_test import fault
from octopus_check.core.data.hook_points import HookPoint
from tests.support import reference, tiny_coders, tiny_models

pytestmark = pytest.mark.slow
READ = {"generate": False, "prompts": "all"}
USES = {
    "metric": (READ, "own"),
    "clamp": (READ | {"features": [3], "mode": "clamp", "coefficients": [0]}, "loss"),
    "splice": (READ | {"mode": "reconstruct", "coefficients": [1]}, "loss"),
}


def write(study, use, **sae):
    sweep, metric = USES[use]
    study.configure(sae={"path": "./sae", **sae}, metrics={"own": {"activation": 3}})
    study.claim(
        {"s": sweep}, {"mean": {"metric": metric, "below": 999, "unit": "sample", "allow_incoherent": "Random"}}
    )


@pytest.mark.parametrize("use", USES)
def test_a_refusal_is_waived_only_where_a_reason_is_given(live, use):
    tiny_models.save_sae(live.folder / "sae", reconstructs=False)
    write(live, use, allow_unfit="It is the untrained baseline.")
    for options in ({"update_lock": True}, {"evidence": "lock"}):
        [result] = live.run(**options).checks
        assert result.verdict == "holds", result.grounds
        assert "SAE ./sae is used even if it fails its test: It is the untrained baseline." in result.caveats
        assert any(text.startswith("SAE ./sae is weak: it explains") for text in result.caveats)
    write(live, use, other_model="Its name tells nothing.")  # with the waived run's values in the cache
    assert "say why with `allow_unfit: REASON`" in live.error()
    assert "is stale" in live.error(evidence="lock")
    write(live, use, allow_unfit="yes")
    assert "give the reason why this SAE is used even" in live.error()


def test_every_report_has_the_variance_explained_the_l0_and_the_live_features(live):
    tiny_models.save_sae(live.folder / "sae", silent=range(48, 64))
    write(live, "metric")
    run = live.pytest("-v", "--claims-json=r.json", "--claims-markdown=r.md", "--claims-html=r.html")
    [check] = json.loads(Path("r.json").read_text())["checks"]
    [fit] = check["saes"]
    assert (fit["variance_explained"], fit["live"], fit["features"]) == (1, 48, 64)
    assert fit["l0"] == pytest.approx(48, abs=0.5)
    assert not [text for text in check["caveats"] if "SAE" in text]
    for text in (run.stdout, Path("r.md").read_text(), Path("r.html").read_text()):
        assert f"explains 100% of the variance with an L0 of {fit['l0']:g}, and 75% of its features fire" in text


def test_an_sae_with_few_live_features_gets_a_remark(live, monkeypatch):
    monkeypatch.setattr(tiny_models, "FEATURES", 2048)
    tiny_models.save_sae(live.folder / "sae", silent=range(94, 2048))
    write(live, "metric")
    [remark] = [text for text in live.result().caveats if "SAE" in text]
    assert "5% of its features fire (94 of 2,048)" in remark


def test_an_sae_that_was_trained_with_another_opening_gets_a_remark(live):
    tiny_models.save_sae(live.folder / "sae", metadata={"prepend_bos": False})
    write(live, "metric")
    remark = "SAE ./sae was trained on texts without BOS, unlike these prompts; `bos: false` would match it"
    for settings, differs in (({"chat": True}, False), ({"chat": False}, False), ({"bos": True}, True)):
        live.configure(**settings)
        assert (remark in live.result().caveats) == differs


def test_reconstructs_shows_the_figures_of_an_sae_that_it_does_not_refuse(live):
    tiny_models.save_sae(live.folder / "sae", silent=range(4, 64))
    live.configure(sae="./sae")
    live.claim({}, {"reconstructs": {"prompts": "all", "l0": 20, "unit": "sample"}})
    result = live.result()
    assert (result.verdict, result.saes[0].live) == ("holds", 4)
    assert any(text.startswith("SAE ./sae is weak") for text in result.caveats)


def test_a_skip_transcoder_must_owe_something_to_its_features(live, tiny, runtime):
    folder = tiny_coders.save_transcoder(live.folder / "sae", reference.load(tiny / "model"))
    write(live, "metric")
    assert live.result().saes[0].beyond_skip > 0
    weights = load_file(folder / "sae_weights.safetensors")
    save_file(weights | {"W_dec": 0 * weights["W_dec"]}, folder / "sae_weights.safetensors")
    found = runtime.backend.reconstruction(runtime.sources.model(tiny / "model"), runtime.sources.sae(folder))
    assert found.typical == found.skip_alone
    good_skip = replace(found, typical=0.6, skip_alone=0.6, shuffled=0, elsewhere=[])
    assert "its features add nothing" in fault(good_skip)
    assert fault(replace(good_skip, typical=0.61)) is None


@pytest.mark.parametrize("hook", ["blocks.1.hook_mlp_out", "blocks.1.hook_resid_post", "blocks.0.hook_mlp_out"])
def test_a_place_that_only_the_study_gives_is_tested_even_for_an_ablation(live, tiny, hook):
    """The SAE keeps the three main directions of block 1's MLP, and its files name no place."""
    states = tiny_coders.states_at(reference.load(tiny / "model"), HookPoint(1, "mlp_out"), [[1] + [4] * 90])[0, 1:]
    centre = states.mean(0)
    main = torch.linalg.svd(states - centre).Vh[:3]

    def fitted(sae):
        sae.W_dec.zero_()[:3], sae.W_enc.zero_()[:, :3] = main, main.T
        sae.b_enc.zero_()[:3] = 99 - centre @ main.T
        sae.b_dec.copy_(centre - 99 * main.sum(0))

    tiny_models.save_sae(live.folder / "sae", None, change=fitted, reconstructs=False)
    live.configure(sae={"path": "./sae", "hook": hook, "other_model": "Its name tells nothing."})
    sweep = READ | {"features": [0], "mode": "ablate", "coefficients": [1]}
    live.claim({"s": sweep}, {"mean": {"metric": "loss", "below": 99}})
    result = live.result()
    assert ("seems to belong to another" in result.grounds[0]) == (hook != "blocks.1.hook_mlp_out"), result.grounds
