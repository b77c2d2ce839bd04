"""Claims at hook points inside blocks, on transcoders, and with the reconstruction spliced in."""

import json
import re

import numpy as np
import pytest
import torch

from octopus_check import Session
from octopus_check.backend.reference_text import REFERENCE_TEXTS
from octopus_check.claims.loading import Loader
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.data.requests import Exchange
from octopus_check.core.errors import ClaimError
from octopus_check.engine.model import taps
from tests.support import reference, tiny_coders, tiny_models
from tests.support.studies import MANY, PROMPTS
from tests.support.tiny_coders import plain_hook, states_at
from tests.support.tiny_models import LAYER, WIDTH

GREEDY = {"prompts": "one", "samples": 1, "sampling": {"temperature": 0, "max_new_tokens": 6}}
MLP_IN, MLP_OUT = HookPoint(LAYER, "mlp_in"), HookPoint(LAYER, "mlp_out")
HEADS = 4 * 16  # wider than the residual stream


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    from sae_lens import StandardSAE

    folder = tmp_path_factory.mktemp("qwen")
    network = reference.load(tiny_coders.save_model(folder / "model", "qwen3"))
    tiny_coders.save_transcoder(folder / "transcoder", network)
    tiny_models.save_sae(folder / "mlp", MLP_OUT.name)
    tiny_models.save_sae(folder / "heads", f"blocks.{LAYER}.attn.hook_z", HEADS, reshape_activations="hook_z")
    tiny_models.save_sae(folder / "head", f"blocks.{LAYER}.attn.hook_z", 16, metadata={"hook_head_index": 2})
    tiny_models.save_sae(folder / "lossy", MLP_OUT.name)
    lossy = StandardSAE.load_from_disk(folder / "lossy")
    lossy.W_dec.data *= 0.99
    lossy.b_dec.data *= 0.99
    lossy.save_model(folder / "lossy")
    return folder


@pytest.fixture
def opened(study, qwen, runtime):
    study.configure(model=str(qwen / "model"), sae=str(qwen / "mlp"), sampling={"max_new_tokens": 4})
    return study


def only(samples):
    [[sample]] = samples.values()
    return sample


def assert_plainly_steered(sample, qwen, hook, change):
    """The sample's tokens and its geometry."""
    network, ratios = reference.load(qwen / "model"), []

    def measured(states):
        changed = change(states)
        ratios.append(float(changed[0, -1].norm() / states[0, -1].norm()))
        return changed

    with plain_hook(network, hook, measured):
        tokens = reference.greedy(network, sample.exchange.prompt, 6, {})[0]
    assert sample.exchange.completion == tokens
    assert sample.columns["norm_ratio"] == pytest.approx(np.mean(ratios), rel=1e-3)


@pytest.mark.parametrize(
    ("sae", "hook"), [("mlp", MLP_OUT), ("transcoder", MLP_OUT), ("heads", HookPoint(LAYER, "z"))], ids=str
)
def test_a_feature_is_added_where_its_decoder_writes_in_typical_norms_there(sae, hook, opened, qwen, runtime):
    model, network = runtime.sources.model(qwen / "model"), reference.load(qwen / "model")
    texts = [runtime.backend.prompt_tokens(model, (("user", text),), PromptFormat(False)) for text in REFERENCE_TEXTS]
    typical = torch.cat([states_at(network, hook, [text])[0, 1:].norm(dim=-1) for text in texts]).median()
    row = runtime.engine.sae(runtime.sources.sae(qwen / sae)).network.W_dec[3]
    sample = only(opened.samples(**GREEDY, sae=str(qwen / sae), features=[3], scale="residual", coefficients=[2]))
    assert_plainly_steered(sample, qwen, hook, (2 * float(f"{typical:.3g}") * row / row.norm()).add)


@pytest.mark.parametrize(
    ("keys", "hook", "width"),
    [
        ({"hook": "attn_out", "layer": 2}, HookPoint(2, "attn_out"), WIDTH),
        ({"hook": " hook_resid_mid", "layers": [0]}, HookPoint(0, "resid_mid"), WIDTH),
        ({"hook": "resid_pre", "layer": 2}, HookPoint(1), WIDTH),
        ({"hook": "blocks.1.attn.hook_z", "head": 3}, HookPoint(1, "z", 3), 16),
        ({"hook": "embed"}, HookPoint(-1, "embed"), WIDTH),
    ],
)
def test_a_sweep_with_no_sae_names_its_hook_point(keys, hook, width, study, qwen, runtime):
    study.configure(model=str(qwen / "model"))
    added = np.linspace(-2, 2, width, dtype=np.float32)
    np.save(study.folder / "v.npy", added)
    sample = only(study.samples(**GREEDY, vector="v.npy", coefficients=[1], **keys))
    assert_plainly_steered(sample, qwen, hook, torch.tensor(added).add)


@pytest.mark.parametrize("share", [1, 0.5])
def test_the_reconstruction_is_spliced_in_by_its_share(share, opened, qwen, runtime):
    coder = runtime.engine.sae(runtime.sources.sae(qwen / "lossy")).network

    def splice(states):
        change = share * (coder(states) - states)
        change[:, : int(states.shape[1] > 1)] = 0
        return states + change

    sample = only(opened.samples(**GREEDY, sae=str(qwen / "lossy"), mode="reconstruct", coefficients=[share]))
    assert_plainly_steered(sample, qwen, MLP_OUT, splice)


def test_a_read_sweep_diverges_more_with_more_of_a_transcoders_reconstruction(opened, qwen):
    sweep = {"generate": False, "mode": "reconstruct", "coefficients": [0, 0.5, 1], "prompts": "many"}
    opened.configure(sae=str(qwen / "transcoder"), prompts={"many": MANY})
    opened.claim(
        {"spliced": sweep},
        {"exceeds": {"metric": "kl", "of": {"at": 1}, "over": {"at": 0.5}}},
        {"exceeds": {"metric": "kl", "of": {"at": 0.5}, "over": {"at": 0}}},
    )
    results = opened.run(update_lock=True).checks
    assert [each.verdict for each in results] == ["holds", "holds"], [each.grounds for each in results]
    assert "variance_explained" in (opened.folder / "octopus.lock").read_text()


def test_a_transcoder_is_read_at_its_input(qwen, runtime):
    model, sae = runtime.sources.model(qwen / "model"), runtime.sources.sae(qwen / "transcoder")
    coder, text = runtime.engine.sae(sae), (1, 9, 20, 21, 22)
    inputs, outputs = (states_at(reference.load(qwen / "model"), hook, [text])[0] for hook in (MLP_IN, MLP_OUT))
    [row] = runtime.backend.mean_activations(model, sae, [Exchange(text[:2], text[2:])])
    expected = coder.network.encode(inputs[2:]).mean(0)
    np.testing.assert_allclose(row["value"], expected[row["feature"].copy()], atol=1e-4)
    [(_, found)] = taps.states_at(runtime.engine.model(model), [text], [coder.hook, coder.output_hook])
    torch.testing.assert_close(list(found.values()), [inputs, outputs], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"fitted": False}, "with the coordinates shuffled"),
        ({"layer": 2}, "at the MLP output of block 1, so it seems to belong to another layer"),
    ],
)
def test_a_transcoder_that_does_not_predict_its_mlp_may_not_encode(keys, fault, opened, qwen):
    tiny_coders.save_transcoder(opened.folder / "bad", reference.load(qwen / "model"), **keys)
    with pytest.raises(ClaimError, match=fault):
        opened.samples(
            **GREEDY,
            sae={"path": "bad", "other_model": "To reach the later test."},
            mode="reconstruct",
            coefficients=[1],
        )


@pytest.mark.filterwarnings(r"ignore:\s*This SAE has non-empty")
@pytest.mark.parametrize(
    ("settings", "reads"), [({}, "mlp_in"), ({"model_from_pretrained_kwargs": {"fold_ln": True}}, "mlp_normalized")]
)
def test_folded_norms_leave_their_gain_out_of_the_mlps_input(settings, reads, qwen, runtime, tmp_path):
    folder = tiny_coders.save_transcoder(tmp_path, reference.load(qwen / "model"), metadata=settings)
    facts, usual = (runtime.backend.sae_facts(runtime.sources.sae(each)) for each in (folder, qwen / "transcoder"))
    assert (facts.hook, facts.output_hook) == (HookPoint(LAYER, reads), MLP_OUT)
    assert (facts.weights == usual.weights) == (reads == "mlp_in")


@pytest.mark.filterwarnings(r"ignore:\s*This SAE has non-empty")
def test_heads_are_not_centred(runtime, tmp_path):
    centred = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    sae = runtime.engine.sae(runtime.sources.sae(tiny_models.save_sae(tmp_path, "blocks.1.hook_z", metadata=centred)))
    states = torch.randn(5, WIDTH) + 1
    torch.testing.assert_close(sae.encode(states), sae.network.encode(states))


def against_random(study, control, **feature):
    shared = {"prompts": "all", "samples": 1}
    sweeps = {
        "own": {"features": [3], "coefficients": [5], **shared, **feature},
        "control": {"random": 2, **shared, **control},
    }
    study.claim(sweeps, {"exceeds": {"metric": "cosine", "of": "own", "over": "control"}})


@pytest.mark.parametrize("control", [{"match": "own"}, {"coefficients": [5]}], ids=str)
def test_a_random_control_steers_the_saes_hook_point(control, opened, qwen):
    opened.configure(sae=str(qwen / "heads"))
    against_random(opened, control)
    result = opened.result(update_lock=True)
    assert result.verdict != "error", result.grounds
    lock = (opened.folder / "octopus.lock").read_text()
    assert len(re.findall(r"hooks\W+blocks.1.attn.hook_z", lock)) == 2


def test_a_control_at_another_place_of_the_layer_is_unfair_live_and_from_the_lock(opened):
    control = {"coefficients": [5], "layers": [LAYER]}
    against_random(opened, control)
    assert re.search(r"unfair.*blocks.1.hook_mlp_out.* against .*layers \[1\]", opened.error())
    against_random(opened, control | {"hook": "mlp_out"})
    live = opened.result(update_lock=True)
    assert live.verdict != "error"
    assert opened.result(evidence="lock").verdict == live.verdict
    against_random(opened, control | {"hook": "attn_out"})
    assert opened.result(evidence="lock").verdict == "error"


def test_stated_hook_points_are_compared_with_no_model(study):
    study.configure(model="absent/model", sae={"release": "absent/sae", "id": "x"})
    against_random(study, {"coefficients": [5], "hook": "attn_out", "layers": [1]}, hook="mlp_out", layers=[1])
    with pytest.raises(ClaimError, match=r"unfair.*hook_mlp_out.*hook_attn_out"):
        Loader().claim(study.folder / "claim.yaml")


def test_a_recording_says_its_hook_points(study):
    rows = [
        {"prompt": prompt, "coefficient": 5, "completion": "Fine.", "layer": 1, "hook_points": MLP_OUT.name}
        for prompt in PROMPTS
    ]
    study.write("rows.json", json.dumps(rows))
    sweep = {"features": [3], "coefficients": [5], "prompts": "all", "recorded": "rows.json", "layers": [1]}
    study.claim({"own": sweep | {"hook": "attn_out"}}, {"rate": {"metric": "degenerate", "below": "90%"}})
    assert "its hook_points is ['blocks.1.hook_mlp_out']" in study.error()


ADD = {"features": [3], "coefficients": [1]}
SPLICE = {"mode": "reconstruct", "coefficients": [1]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (ADD | {"hook": "mlp_output"}, "unknown hook point 'mlp_output'.*mlp_out"),
        (ADD | {"hook": "blocks.1.mlp.hook_pre"}, "is not supported"),
        (ADD | {"hook": "blocks.1.mlp.hook_in"}, "but not steered"),
        (ADD | {"hook": "z"}, "say in which block"),
        (ADD | {"hook": "embed", "layers": [1]}, "leave `layers` out"),
        (ADD | {"head": 1}, "add `hook: z`"),
        (ADD | {"hook": "z", "layers": [1]}, "directions are at the MLP output of block 1, so they mean nothing"),
        (ADD | {"hook": "mlp_out", "layers": [3]}, "layer 3 is out of range"),
        (ADD | {"hook": "blocks.1.hook_attn_out", "mode": "clamp"}, "acts at the SAE's own"),
        (ADD | {"also": [{"features": {3: -1}, "hook": "blocks.1.hook_resid_post"}]}, "the interventions cancel"),
        (SPLICE | {"features": [3]}, "takes no `features`"),
        (SPLICE | {"random": 2}, "takes no `random`"),
        (SPLICE | {"scale": "residual"}, "takes no `scale`"),
        (SPLICE | {"also": [{"features": [3], "mode": "ablate"}]}, "nothing can also ablate"),
        (SPLICE | {"also": [{"mode": "reconstruct"}]}, "nothing can also reconstruct"),
        ({"mode": "reconstruct"}, "give `coefficients`"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, message, opened):
    with pytest.raises(ClaimError, match=message):
        opened.samples(**GREEDY, **keys)


def test_an_sae_must_have_the_width_of_its_hook_point(opened):
    tiny_models.save_sae(opened.folder / "narrow", "blocks.1.attn.hook_z")
    with pytest.raises(ClaimError, match=f"has width {WIDTH}, but model .* has width {HEADS} at the heads' outputs"):
        opened.samples(**GREEDY, **ADD, sae="narrow")


def test_a_hook_point_that_the_model_lacks_fails_only_its_own_check(study, tmp_path, runtime):
    study.configure(model=str(tiny_models.save_model(tmp_path / "pythia", "gpt_neox")), sampling={"max_new_tokens": 2})
    sweep = {"random": 1, "coefficients": [1], "layer": 1, "prompts": "all", "samples": 1}
    checks = [{"mean": {"sweep": hook, "metric": "cosine", "below": 2}} for hook in ("resid_mid", "mlp_out")]
    study.claim({hook: sweep | {"hook": hook} for hook in ("resid_mid", "mlp_out")}, *checks)
    assert [verdict == "error" for verdict in study.verdicts()] == [True, False]


@pytest.mark.parametrize(("module", "place"), [("layers.1.mlp", "mlp_raw"), ("layers.1.self_attn", "attn_raw")])
def test_sparsify_takes_a_modules_own_output(module, place, runtime, tmp_path):
    from safetensors.torch import save_file

    (folder := tmp_path / module).mkdir()
    (folder / "cfg.json").write_text(json.dumps({"d_in": 4, "num_latents": 8, "k": 2}))
    shapes = {"encoder.weight": (8, 4), "encoder.bias": (8,), "W_dec": (8, 4), "b_dec": (4,)}
    save_file({name: torch.ones(shape) for name, shape in shapes.items()}, folder / "sae.safetensors")
    assert runtime.backend.sae_facts(runtime.sources.sae(folder)).hook == HookPoint(1, place)


@pytest.mark.parametrize("sae", ["transcoder", "head"])
def test_activations_baselines_and_checks_of_the_sae_work_inside_a_block(sae, opened, qwen):
    opened.configure(sae=str(qwen / sae), metrics={"own": {"activation": 3, "pool": "mean"}}, prompts={"all": MANY})
    read = {"generate": False, "prompts": "all"}
    sweeps = {
        "texts": read,
        "clamped": read | {"features": [3], "mode": "clamp", "coefficients": [50]},
        "others": read | {"random_features": 2, "match": "clamped"},
    }
    opened.claim(
        sweeps,
        {"mean": {"metric": "own", "sweep": "texts", "below": 50}},
        {"exceeds": {"metric": "kl", "of": "clamped", "over": "others"}},
        {"reconstructs": {"prompts": "all", "variance_explained": {"above": 0.25}}},
    )
    results = opened.run().checks
    assert [each.grounds for each in results if each.verdict == "error"] == []
    assert results[0].verdict == "holds", results[0].grounds
    with Session() as session:
        claim = Loader().claim(opened.folder / "claim.yaml")
        session.export(claim, claim.sweeps["clamped"], opened.folder / "out.csv")
    assert ("hook_z[2]" if sae == "head" else "hook_mlp_out") in (opened.folder / "out.csv").read_text()
