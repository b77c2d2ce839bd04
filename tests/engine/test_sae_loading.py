"""SAEs from a hub on loopback and from folders: formats, revisions, offline use, and the model they were made for."""

import json
import shutil
import time
import warnings
from contextlib import closing

import numpy as np
import pytest
import torch

from octopus_check import ClaimError, Options, Session
from octopus_check.backend.files.model_names import ModelName, are_one_model
from octopus_check.backend.runtime import Runtime
from octopus_check.core.digests import digest
from octopus_check.engine.saes import hub_registry
from octopus_check.engine.saes.sae import find_decoder
from octopus_check.report.markdown import markdown
from octopus_check.report.page.html import page
from octopus_check.report.summary import failure_lines
from tests.support import sae_formats, tiny_models
from tests.support.sae_formats import DECODER
from tests.support.servers import FIRST, SECOND
from tests.support.tiny_models import FEATURES, WIDTH

pytestmark = pytest.mark.slow

STEERED = {"prompts": "one", "samples": 1, "features": [3], "coefficients": [4]}
ANY_RATE = {"rate": {"metric": "loops", "below": 0.5}}


def fresh_runtime(cache):
    return closing(Runtime(Options(device="cpu", cache=cache)))


def forbid_the_engine(monkeypatch):
    monkeypatch.setattr(Runtime, "engine", property(lambda _: pytest.fail("this would import torch and sae-lens")))


def unit(row):
    return row.double().numpy() / np.linalg.norm(row.double().numpy())


@pytest.mark.parametrize(
    ("publish", "layer", "model"),
    [
        (sae_formats.old_sae_lens, 1, "gpt2"),
        (sae_formats.sparsify, 1, "EleutherAI/pythia-70m"),
        (sae_formats.gemma_scope_2, 13, "google/gemma-3-1b-pt"),
        (sae_formats.gemma_scope_2_transcoder, 13, "google/gemma-3-1b-pt"),
        (sae_formats.llama_scope, 1, "meta-llama/Llama-3.1-8B"),
        (sae_formats.llama_scope_r1, 0, "deepseek-ai/DeepSeek-R1-Distill-Llama-8B"),
        (sae_formats.dictionary_learning, 3, "EleutherAI/pythia-70m-deduped"),
        (sae_formats.attention_heads, 0, "gpt2"),
        (sae_formats.qwen_transcoder, 1, "Qwen/Qwen3-4B"),
        (sae_formats.befond, 12, "google/gemma-2-2b"),
        (sae_formats.temporal, 12, "google/gemma-2-2b"),
    ],
)
def test_each_format_loads_with_no_warning_and_then_offline(publish, layer, model, hub, tmp_path, monkeypatch):
    name = publish(hub)
    with fresh_runtime(tmp_path / "online") as runtime, warnings.catch_warnings(action="error"):
        facts = runtime.backend.sae_facts(source := runtime.sources.sae(*name))
        assert (facts.hook.layer, facts.width, facts.features, facts.model_name) == (layer, WIDTH, FEATURES, model)
        assert (facts.output_hook != facts.hook) == ("transcoder" in publish.__name__)
        if facts.encodes:
            assert runtime.engine.sae(source).encode(torch.ones(5, WIDTH)).shape == (5, FEATURES)
    hub.stop()
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("a request was retried"))
    with fresh_runtime(tmp_path / "offline") as runtime:
        assert runtime.backend.sae_facts(runtime.sources.sae(*name)) == facts
        np.testing.assert_allclose(runtime.backend.direction(source, 7), unit(DECODER[7]), atol=1e-6)


@pytest.mark.parametrize(
    "publish",
    [sae_formats.sparsify, sae_formats.llama_scope, sae_formats.dictionary_learning, sae_formats.gemma_scope_2],
)
def test_a_new_direction_needs_no_engine_and_is_the_same_to_the_last_bit(publish, hub, tmp_path, monkeypatch):
    name = publish(hub)
    with fresh_runtime(tmp_path / "cache") as runtime:
        runtime.backend.sae_facts(source := runtime.sources.sae(*name))
        loaded = runtime.engine.sae(source).network.W_dec
    forbid_the_engine(monkeypatch)
    with fresh_runtime(tmp_path / "cache") as runtime:
        for feature in (0, 9, FEATURES - 1):
            assert np.array_equal(runtime.backend.direction(runtime.sources.sae(*name), feature), unit(loaded[feature]))


def test_a_gemma_scope_transcoder_that_the_registry_does_not_list(runtime, hub):
    decoder = np.random.default_rng(0).standard_normal((1024, 2304), np.float32)
    biases = {"b_enc": np.zeros(1024), "threshold": np.zeros(1024), "b_dec": np.zeros(2304)}
    name = "google/gemma-scope-2b-pt-transcoders", "layer_4/width_1k/average_l0_9"
    np.savez(hub.folder(*name) / "params.npz", W_enc=decoder.T, W_dec=decoder, **biases)
    facts = runtime.backend.sae_facts(source := runtime.sources.sae(*name))
    assert (facts.hook.name, facts.output_hook.name) == ("blocks.4.ln2.hook_normalized", "blocks.4.hook_mlp_out")
    assert facts.decoder.file.endswith("params.npz")
    assert np.array_equal(runtime.backend.direction(source, 7), unit(torch.tensor(decoder[7])))


@pytest.mark.filterwarnings(r"ignore:\s*This SAE has non-empty")  # on saving it
def test_a_centred_sae_runs_where_warnings_are_errors(live, tmp_path):
    centred = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    sweep = STEERED | {"sae": str(tiny_models.save_sae(tmp_path / "sae", metadata=centred))}
    live.claim({"s": sweep}, {"rate": ANY_RATE["rate"] | {"expect": "inconclusive", "reason": "one sample"}})
    done = live.pytest("-W", "error")
    assert done.returncode == 0, done.text


def test_a_moved_folder_gives_new_directions_with_no_engine(tmp_path, monkeypatch):
    folder = tiny_models.save_sae(tmp_path / "a" / "sae", change=lambda sae: sae.W_dec.copy_(DECODER))
    with fresh_runtime(tmp_path / "cache") as runtime:
        runtime.backend.sae_facts(runtime.sources.sae(folder))
    forbid_the_engine(monkeypatch)
    moved = (tmp_path / "a").rename(tmp_path / "b") / "sae"
    with fresh_runtime(tmp_path / "cache") as runtime:
        assert np.array_equal(runtime.backend.direction(runtime.sources.sae(moved), 5), unit(DECODER[5]))


def test_a_row_is_not_read_from_a_file_that_has_changed(runtime, tmp_path):
    source = runtime.sources.sae(tiny_models.save_sae(tmp_path, change=lambda sae: sae.W_dec.copy_(DECODER)))
    runtime.backend.sae_facts(source)
    tiny_models.save_sae(tmp_path, seed=1)
    assert np.array_equal(runtime.backend.direction(source, 5), unit(DECODER[5]))


def test_files_that_were_deleted_from_the_hubs_cache_are_fetched_again(hub, tmp_path):
    name = sae_formats.sparsify(hub)
    for feature in (1, 2):
        with fresh_runtime(tmp_path / "cache") as runtime:
            assert np.array_equal(
                runtime.backend.direction(runtime.sources.sae(*name), feature), unit(DECODER[feature])
            )
        shutil.rmtree(tmp_path / "hub")


def test_a_decoder_is_found_only_where_every_value_matches(tmp_path):
    decoder = DECODER.numpy()
    nearly = decoder.copy()
    nearly[-1, -1] += 1
    np.savez(tmp_path / "plain.npz", W_enc=nearly.T, W_dec=decoder.astype(np.float64))
    np.savez_compressed(tmp_path / "compressed.npz", W_dec=decoder)
    found = find_decoder(decoder, {"plain.npz": tmp_path / "plain.npz"}, 1.0)
    assert (found.dtype, found.transposed) == ("F64", False)
    assert find_decoder(decoder, {"compressed.npz": tmp_path / "compressed.npz"}, 1.0) is None


def publish_two_commits(hub):
    for seed, commit, ref in ((0, FIRST, "v1"), (1, SECOND, "main")):
        tiny_models.save_sae(hub.folder("someone/saes", "small", commit, ref), seed=seed)
    return {"release": "someone/saes", "id": "small"}


def test_a_revision_chooses_the_commit(live, hub, tiny):
    sae = publish_two_commits(hub)
    first = live.texts(**STEERED, sae=str(tiny / "sae"))
    assert live.texts(**STEERED, sae=sae) != first
    assert live.texts(**STEERED, sae=sae | {"revision": "v1"}) == first
    hub.requests.clear()
    assert live.texts(**STEERED, sae=sae | {"revision": FIRST}) == first
    assert not hub.requests
    with pytest.raises(ClaimError, match=r"(?s)cannot get SAE someone/saes small.*Revision Not Found"):
        live.texts(**STEERED, sae=sae | {"revision": "v2"})


def test_the_version_in_cache_keys_is_as_it_was(runtime, hub):
    publish_two_commits(hub)
    assert runtime.sources.sae("someone/saes", "small").version == digest("someone/saes", "small", SECOND)


def test_the_commit_is_in_the_origin_and_another_revision_makes_the_lock_stale(live, hub):
    sae = publish_two_commits(hub)
    live.configure(sae=sae | {"revision": "v1"})
    live.claim({"s": STEERED}, ANY_RATE)
    live.run(update_lock=True)
    hub.stop()
    origin = live.result(evidence="lock").origins["s"]
    assert origin.sae == "someone/saes small at v1"
    assert origin.sae_commits == {"someone/saes small": FIRST}
    live.configure(sae=sae | {"revision": SECOND})
    assert "is stale" in live.error(evidence="lock")


@pytest.mark.parametrize(
    ("sae", "message"),
    [
        ({"path": "sae", "revision": "v1"}, "this is for an SAE on the hub"),
        ({"path": "sae", "other_model": True}, "give the reason"),
    ],
)
def test_keys_that_make_no_sense(sae, message, live):
    live.claim({"s": STEERED | {"sae": sae}}, ANY_RATE)
    assert message in live.error()


def test_a_repository_in_the_registry_gets_the_registrys_settings(runtime, hub):
    sae_formats.old_sae_lens(hub)
    folder = hub.folder("jbloom/GPT2-Small-SAEs-Reformatted")
    shutil.copytree(folder / "blocks.2.hook_resid_pre", folder / "unlisted")
    for path in ("blocks.2.hook_resid_pre", "unlisted"):
        with warnings.catch_warnings(action="error"):
            assert runtime.engine.sae(runtime.sources.sae("jbloom/GPT2-Small-SAEs-Reformatted", path)).centred


def test_an_sae_at_the_root_of_a_repository(runtime, hub):
    tiny_models.save_sae(hub.folder("someone/sae"))
    assert runtime.backend.sae_facts(runtime.sources.sae("someone/sae", ".")).features == FEATURES


@pytest.mark.parametrize(
    ("release", "sae_id", "message"),
    [
        ("mntss-gemma-2-2b-2.5m-clt-as-per-layer", "layer_3", "cross-layer transcoder"),
        ("google/gemma-scope-2-1b-pt", "clt/width_262k_l0_big/params_layer_3", "cross-layer transcoder"),
        ("gpt2-small-res-jb", "blocks.2.hook_resid_post", "has no id .* Did you mean .*'blocks.2.hook_resid_pre'"),
        ("gpt2-small-res-bj", "blocks.2.hook_resid_pre", "is neither .* Did you mean 'gpt2-small-res-jb'"),
    ],
)
def test_refusals_by_name_make_no_request(release, sae_id, message, runtime, hub):
    with pytest.raises(ClaimError, match=message):
        runtime.sources.sae(release, sae_id)
    assert not hub.requests


def whitened(hub):
    tiny_models.save_sae(hub.folder("someone/saes", "a"), normalize_activations="covariance_whitening")
    return "someone/saes", "a"


def on_queries(hub):
    tiny_models.save_sae(hub.folder("someone/saes", "a"), hook="blocks.1.attn.hook_q")
    return "someone/saes", "a"


@pytest.mark.parametrize(
    ("publish", "message"),
    [
        (whitened, "checkpoint of training on whitened activations"),
        (on_queries, "hook_q"),
        (lambda hub: sae_formats.sparsify(hub, transcode=True), "must stand for an MLP"),
    ],
)
def test_refusals_by_settings_download_no_weights(publish, message, runtime, hub):
    with pytest.raises(ClaimError, match=message):
        runtime.backend.sae_facts(runtime.sources.sae(*publish(hub)))
    assert not [path for path in hub.requests if path.endswith(".safetensors")]


def test_a_whitened_folder_does_not_even_steer(live, tmp_path):
    folder = tiny_models.save_sae(tmp_path / "sae", normalize_activations="covariance_whitening")
    with pytest.raises(ClaimError, match="whitened activations"):
        live.samples(**STEERED, sae=str(folder))


def test_a_temporal_sae_steers_but_does_not_encode(live, tmp_path):
    from sae_lens import TemporalSAE, TemporalSAEConfig
    from sae_lens.saes.sae import SAEMetadata

    metadata = SAEMetadata(hook_name="blocks.1.hook_resid_post", model_name="model")
    sae = TemporalSAE(TemporalSAEConfig(WIDTH, FEATURES, n_heads=2, bottleneck_factor=2, metadata=metadata))
    sae.save_model(tmp_path / "sae")
    np.save(tmp_path / "row.npy", unit(sae.W_dec[3].detach()))
    by_vector = live.texts(prompts="one", samples=1, coefficients=[4], vector=str(tmp_path / "row.npy"))
    assert live.texts(**STEERED, sae=str(tmp_path / "sae")) == by_vector
    with pytest.raises(ClaimError, match="is temporal"):
        live.samples(**STEERED, sae=str(tmp_path / "sae"), mode="clamp")


@pytest.mark.parametrize(
    ("trained_on", "used", "expected"),
    [
        ("gpt2-small", "openai-community/gpt2", True),
        ("gpt2-small", "openai-community/gpt2-medium", False),
        ("gemma-2-2b", "google/gemma-2-2b-it", True),
        ("gemma-2b", "google/gemma-2-2b", False),
        ("mistral-7b", "mistralai/Mistral-7B-Instruct-v0.1", True),
        ("mistral-7b", "mistralai/Mistral-7B-v0.3", False),
        ("pythia-70m-deduped", "EleutherAI/pythia-70m", False),
        ("google/gemma-3-1b-pt", "google/gemma-3-1b-it", True),
        ("Qwen/Qwen3-1.7B-Base", "Qwen/Qwen3-1.7B", True),
        ("Qwen/Qwen3-1.7B-Base", "Qwen/Qwen3.5-2B", False),
        ("Qwen/Qwen3-30B-A3B-Base", "Qwen/Qwen3-30B-A3B-Instruct-2507", True),
        ("meta-llama/Llama-3.1-8B", "meta-llama/Meta-Llama-3.1-8B-Instruct", True),
        ("meta-llama/Llama-3.1-8B", "meta-llama/Meta-Llama-3-8B", False),
        ("meta-llama/Llama-3.1-8B", "deepseek-ai/DeepSeek-R1-Distill-Llama-8B", False),
        ("meta-llama/Llama-3.1-8B", "unsloth/Llama-3.1-8B-bnb-4bit", None),
        ("gemma-2-2b", "/data/google--gemma-2-2b-it/", True),
        ("gemma-2-2b", r"C:\models\gemma_2_2b", True),
        ("gemma-2-2b", "./runs/checkpoint-500", None),
        ("gemma-2-2b", "/cache/models--google--gemma-2-2b/snapshots/abc", True),
        ("gemma-2-2b", "/cache/models--Qwen--Qwen3-1.7B/snapshots/abc", False),
        ("/runs/first/final", "/runs/second/final", None),
    ],
)
def test_which_names_mean_one_model(trained_on, used, expected):
    assert are_one_model(ModelName.parse(hub_registry.hub_name(trained_on)), ModelName.parse(used)) is expected


def made_for(folder, model_name, **keys):
    settings = json.loads((tiny_models.save_sae(folder, **keys) / "cfg.json").read_text())
    settings["metadata"]["model_name"] = model_name
    (folder / "cfg.json").write_text(json.dumps(settings))
    return str(folder)


@pytest.fixture
def qwen(tiny, tmp_path):
    """The tiny model, where the hub's client would keep Qwen3-1.7B."""
    return shutil.copytree(tiny / "model", tmp_path / "models--Qwen--Qwen3-1.7B" / "snapshots" / FIRST)


def test_an_sae_of_another_model_needs_a_reason_which_reports_print(live, qwen, tmp_path):
    sae = made_for(tmp_path / "sae", "Qwen/Qwen3.5-2B-Base")
    live.configure(model=str(qwen), sae=sae)
    live.claim({"s": STEERED}, ANY_RATE)
    assert "was made for Qwen/Qwen3.5-2B-Base, and the model is" in live.error()
    live.configure(sae={"path": sae, "other_model": "a control for transfer"})
    assert live.result(update_lock=True).verdict != "error"
    with Session(Options(evidence="lock")) as session:
        report = session.run(live.folder)
        html = page(report, session.page_data())
    for text in (html, markdown(report), str(list(failure_lines(report))), json.dumps(report.as_json())):
        assert "a control for transfer" in text
    live.configure(sae=sae)
    assert "is stale" in live.error(evidence="lock")


def test_a_base_models_sae_is_ordinary_on_its_instruct_model(live, qwen, tmp_path):
    sae = made_for(tmp_path / "sae", "Qwen/Qwen3-1.7B-Base", reconstructs=False)
    assert live.samples(**STEERED, model=str(qwen), sae=sae)[4]


@pytest.mark.parametrize("model_name", ["google/gemma-2-2b", None])
def test_where_names_cannot_tell_the_sae_must_have_learnt_the_model(model_name, live, tmp_path):
    assert live.samples(**STEERED, sae=made_for(tmp_path / "fits", model_name))[4]
    with pytest.raises(ClaimError, match="seems to be another"):
        live.samples(**STEERED, sae=made_for(tmp_path / "foreign", model_name, reconstructs=False))
    unscaled = made_for(tmp_path / "unscaled", model_name, normalize_activations="expected_average_only_in")
    with pytest.raises(ClaimError, match="nothing shows that model"):
        live.samples(**STEERED, sae=unscaled)


def test_a_lora_adapter_counts_as_its_base_model(live, qwen, tmp_path):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    adapted = get_peft_model(
        AutoModelForCausalLM.from_pretrained(qwen), LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    )
    adapted.save_pretrained(tmp_path / "Qwen3.5-2B")
    live.configure(model=str(tmp_path / "Qwen3.5-2B"))
    assert live.samples(**STEERED, sae=made_for(tmp_path / "a", "Qwen/Qwen3-1.7B-Base", reconstructs=False))[4]
    with pytest.raises(ClaimError, match=r"was made for Qwen/Qwen3\.5-2B"):
        live.samples(**STEERED, sae=made_for(tmp_path / "b", "Qwen/Qwen3.5-2B"))
