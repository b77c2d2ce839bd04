"""Whatever encodes first sees that the SAE reconstructs the model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.backend.reconstruction import states_of, untrained
from benchmarks.backend.sae_population import BASE
from octopus_check import ClaimError, Options, Session
from octopus_check.backend.cached import SPARSE_ENTRY
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.sae_test import fault
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Exchange
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.digests import digest
from octopus_check.engine.reading.reconstruction import measured, variance_explained
from octopus_check.explore.discover import discover
from tests.support import reference, tiny_coders, tiny_models
from tests.support.studies import PROMPTS, SMOLLM, SMOLLM_SAE
from tests.support.tiny_models import LAYER, VOCABULARY, WIDTH

pytestmark = pytest.mark.slow

SIDES = {"metric": "cat", "target": {"prompts": "first"}, "control": {"prompts": "second"}}
RANKS = {"ranks": {"feature": 3, "top": 64, **SIDES}}
PILOT = {"prompts": ["first", "second"], "recorded": "pilot.json"}
CLAMP = {"features": [3], "mode": "clamp", "coefficients": [9], "prompts": "all", "samples": 2}
MOVED = {"mean": {"sweep": "clamp", "metric": "cosine", "below": 0.9999, "unit": "sample"}}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    runtime = Runtime(Options(device="cpu", cache=tmp_path_factory.mktemp("cache")))
    yield runtime
    runtime.close()


def relabelled(folder, layer):
    config = shutil.copytree(SMOLLM_SAE, folder / "sae") / "cfg.json"
    config.write_text(config.read_text().replace("blocks.18", f"blocks.{layer}"))
    return config.parent


@pytest.mark.parametrize(
    ("layer", "message"),
    [(17, "% after block 18, so it seems to belong to another layer"), (19, "another layer"), (5, "another layer")],
)
def test_the_sae_of_another_layer_is_refused(layer, message, real, tmp_path):
    with pytest.raises(ClaimError, match=message):
        real.backend.encoder_weights(real.sources.model(SMOLLM), real.sources.sae(relabelled(tmp_path, layer)))


def test_random_directions_that_explain_over_half_are_refused(real, tmp_path):
    torch.manual_seed(0)
    states = states_of(real, SMOLLM, ["resid_post"])
    untrained(HookPoint(18), states[HookPoint(18)], 8192, 192, 0.35).save_model(tmp_path)
    found = measured(real.engine.sae(real.sources.sae(tmp_path)), states, [18])
    assert found.typical > 0.5
    assert "with the coordinates shuffled" in fault(found)


@pytest.mark.parametrize("name", [SMOLLM, BASE])
def test_an_sae_serves_both_a_base_model_and_its_instruct_model(name, real):
    model, sae = real.sources.model(name), real.sources.sae(SMOLLM_SAE)
    assert real.backend.encoder_weights(model, sae)
    assert 0.6 < real.backend.reconstruction(model, sae).explained < 0.7  # the first position would be nearly all


@pytest.fixture
def piloted(live):
    """A recording in which the first prompts' answers mostly speak of cats."""
    live.configure(metrics={"cat": {"regex": "cat"}})
    table = [
        {"prompt": prompt, "completion": f"the {'cat' if index and prompt in PROMPTS[:4] else 'book'} is w{index}"}
        for prompt in PROMPTS
        for index in range(6)
    ]
    live.write("pilot.json", table)
    return live


@pytest.mark.parametrize(
    "keys",
    [
        {"reconstructs": False},
        {"reconstructs": False, "change": lambda sae: sae.W_enc.fill_(torch.nan)},
        {"silent": range(tiny_models.FEATURES)},
    ],
    ids=["random", "not-finite", "dead"],
)
def test_nothing_encodes_with_an_sae_that_does_not_reconstruct(keys, piloted):
    piloted.configure(sae=str(tiny_models.save_sae(piloted.folder / "sae", **keys)))
    sweeps = {"clamp": CLAMP, "add": CLAMP | {"mode": "add"}}
    piloted.claim(sweeps, MOVED, {"mean": MOVED["mean"] | {"sweep": "add"}}, name="a.yaml")
    piloted.claim({"pilot": PILOT}, RANKS, {"beats_null": SIDES | {"unit": "sample"}}, name="b.yaml")
    clamped, added, *ranked = piloted.run().checks
    assert added.verdict == "holds"  # a direction needs no encoder
    for result in (clamped, *ranked):
        assert (result.verdict, "does not reconstruct model" in result.grounds[0]) == ("error", True)
    with Session() as session, pytest.raises(ClaimError, match="does not reconstruct model"):
        discover(session, piloted.folder, "first", "second", recorded=[piloted.folder / "pilot.json"], lemmas=["cat"])


def test_the_mean_alone_explains_nothing(runtime, tmp_path):
    states = torch.randn(200, WIDTH) + 50

    def constant(sae):
        sae.W_enc.zero_()
        sae.b_dec.copy_(states.mean(0))

    sae = runtime.engine.sae(runtime.sources.sae(tiny_models.save_sae(tmp_path, change=constant, reconstructs=False)))
    assert variance_explained(sae, states, states) == pytest.approx(0, abs=1e-4)


def of_eight_coordinates(runtime, folder, hook):
    """A weak SAE: it copies the first 8 coordinates, which hold about a third of the variance of `skewed` states."""

    def copy(sae):
        sae.W_dec.zero_()
        sae.W_dec[:16, :8] = torch.cat([torch.eye(8), -torch.eye(8)])
        sae.W_enc.copy_(sae.W_dec.T)

    return runtime.engine.sae(
        runtime.sources.sae(tiny_models.save_sae(folder, hook.name, change=copy, reconstructs=False))
    )


def skewed():
    """Coordinate 7 is large, and the one that shuffling brings in from the end is small."""
    torch.manual_seed(0)
    return torch.randn(1000, WIDTH) * torch.tensor([1.0] * 7 + [2.5] + [1.0] * (WIDTH - 9) + [0.1])


def test_a_weak_sae_passes_although_a_few_tokens_wreck_its_pooled_share(runtime, tmp_path):
    sae = of_eight_coordinates(runtime, tmp_path, hook := HookPoint(LAYER, "mlp_out"))
    states = dict.fromkeys(hook.streams, torch.ones(1000, WIDTH)) | {hook: skewed()}
    clean = measured(sae, states, [LAYER])
    assert 0.2 < clean.explained < 0.4
    assert (fault(clean), clean.l0, clean.live, clean.features, clean.tokens) == (None, 8, 16, 64, 1000)
    states[hook][:5, 20] = 1e3
    wrecked = measured(sae, states, [LAYER])
    assert (fault(wrecked), wrecked.tokens) == (None, 1000)  # a large output of an MLP is no attention sink
    assert wrecked.explained < 0.01
    assert wrecked.typical == pytest.approx(clean.typical, abs=0.01)
    states[hook.streams[1]] = torch.ones(1000, WIDTH).index_fill(0, torch.arange(5), 1e3)
    assert measured(sae, states, [LAYER]).explained == pytest.approx(clean.explained, abs=0.01)


def test_a_few_tokens_do_not_carry_an_sae_that_has_learnt_nothing_else(runtime, tmp_path):
    sae = of_eight_coordinates(runtime, tmp_path, hook := HookPoint(LAYER, "mlp_out"))
    states = dict.fromkeys(hook.streams, torch.ones(1000, WIDTH)) | {hook: torch.randn(1000, WIDTH)}
    states[hook][:20, 7] = 1e3
    found = measured(sae, states, [LAYER])
    assert found.explained > 0.99
    assert "with the coordinates shuffled" in fault(found)


def test_a_skip_connection_alone_is_refused(runtime, tiny, tmp_path):
    folder = tiny_coders.save_transcoder(tmp_path, reference.load(tiny / "model"))
    weights = load_file(path := folder / "sae_weights.safetensors")
    save_file(weights | {"b_enc": weights["b_enc"] - 1e4}, path)
    found = runtime.backend.reconstruction(runtime.sources.model(tiny / "model"), runtime.sources.sae(folder))
    assert "none of its features fires" in fault(found)


def test_a_centred_sae_is_set_against_centred_residuals(runtime, tmp_path):
    centred = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    sae = runtime.engine.sae(runtime.sources.sae(tiny_models.save_sae(tmp_path, metadata=centred)))
    states = torch.randn(50, WIDTH) + 9 * torch.randn(50, 1)
    assert variance_explained(sae, states, states) == pytest.approx(1, abs=1e-3)


def test_reports_show_the_figure_from_the_model_the_cache_and_the_lock(piloted, tiny):
    piloted.claim({"clamp": CLAMP}, MOVED, name="a.yaml")
    piloted.claim({"pilot": PILOT}, RANKS, name="b.yaml")
    expected = [{str(tiny / "sae"): 1.0}] * 2
    assert [check.variance_explained for check in piloted.run().checks] == expected
    with Session() as session:
        assert [check.variance_explained for check in session.run(piloted.folder).checks] == expected
        assert "engine" not in vars(session.runtime)
    piloted.run(update_lock=True)
    reports = ("--claims-json=r.json", "--claims-html=r.html", "--claims-markdown=r.md")
    done = piloted.pytest("-v", "--claims-evidence=lock", *reports)
    for text in (done.stdout, Path("r.html").read_text(), Path("r.md").read_text()):
        assert "explains 100% of the variance" in text
    assert [check["variance_explained"] for check in json.loads(Path("r.json").read_text())["checks"]] == expected


@pytest.fixture
def with_a_sink(tiny, tmp_path):
    """The tiny model, in which the word `today` has over 100 times the usual norm."""
    folder = shutil.copytree(tiny / "model", tmp_path / "sink")
    weights = load_file(folder / "model.safetensors")
    weights["model.embed_tokens.weight"][VOCABULARY.index("today")] *= 2000
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_tokens_of_outsized_norm_are_left_out_of_mean_activations(runtime, tiny, with_a_sink):
    model, sae = runtime.sources.model(with_a_sink), runtime.sources.sae(tiny / "sae")
    sink = VOCABULARY.index("today")
    exchanges = [Exchange((1, 20), (30, sink, 31)), Exchange((1, 20), (sink,))]
    states = reference.residual(reference.load(with_a_sink), (1, 20, 30, sink, 31), LAYER)
    assert states[3].norm() > 100 * runtime.backend.residual_norm(model, HookPoint(LAYER))
    mixed, alone = runtime.backend.mean_activations(model, sae, exchanges)
    expected = runtime.engine.sae(sae).encode(states[[2, 4]]).mean(0).numpy()
    np.testing.assert_allclose(mixed["value"], expected[mixed["feature"]], atol=1e-3)
    assert (len(mixed), len(alone)) == (np.count_nonzero(expected), 0)


def test_a_few_tokens_of_outsized_norm_do_not_take_over_a_ranking(piloted, with_a_sink):
    def ranking():
        with Session() as session:
            recorded = [piloted.folder / "pilot.json"]
            found = discover(session, piloted.folder, "first", "second", recorded=recorded, lemmas=["cat"], top=5)
        return [(row["feature"], row["score"]) for row in found.ranking]

    piloted.configure(model=str(with_a_sink))
    clean, table = ranking(), json.loads((piloted.folder / "pilot.json").read_text())
    for row in table[1:3]:
        row["completion"] += " today"
    piloted.write("pilot.json", table)
    assert ranking() == clean


def test_activations_that_an_earlier_version_cached_are_not_served(runtime, tiny):
    model, sae, exchange = (
        runtime.sources.model(tiny / "model"),
        runtime.sources.sae(tiny / "sae"),
        Exchange((1, 20), (30,)),
    )
    old = digest(
        "activations", model.weights, model.dtype, runtime.backend.sae_facts(sae).weights, LAYER, (1, 20), (30,)
    )
    runtime.cache.add_memos(model.name, {old: np.array([(0, 1e6)], SPARSE_ENTRY).tobytes()})
    [found] = runtime.backend.mean_activations(model, sae, [exchange])
    assert 0 < found["value"].max() < 100


def test_a_ranking_that_was_locked_under_another_encoding_is_stale(piloted, monkeypatch):
    piloted.claim({"pilot": PILOT}, RANKS)
    with monkeypatch.context() as patch:
        patch.setitem(REVISIONS, "encoding", 0)
        piloted.run(update_lock=True)
        assert piloted.result(evidence="lock").verdict != "error"
    assert "is stale" in piloted.error(evidence="lock")
