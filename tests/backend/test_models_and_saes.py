import json
import shutil

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from octopus_check import ClaimError
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import PromptFormat
from tests.support import tiny_models
from tests.support.studies import SMOLLM, SMOLLM_SAE
from tests.support.tiny_models import VOCABULARY, WIDTH

pytestmark = pytest.mark.slow

ONE = {"prompts": "one", "samples": 1}
STEERED = ONE | {"features": [3], "coefficients": [1]}


def prompt_words(live, **keys):
    return " ".join(VOCABULARY[token] for token in live.samples(**ONE | keys)[0][0].exchange.prompt)


def test_a_chat_has_one_bos_unless_doubling_is_asked_for(live):
    assert prompt_words(live) == "<bos> user tell me about the cat <turn> assistant think"
    assert prompt_words(live, add_special_tokens=True).startswith("<bos> <bos> user")
    assert prompt_words(live, chat=False, prompt_template="today {prompt}") == "<bos> today tell me about the cat"


@pytest.mark.parametrize("written", ["false", "no", "Off"])
def test_thinking_is_switched_off_by_a_real_boolean(written, live):
    (live.folder / "octopus.yaml").write_text(
        (live.folder / "octopus.yaml").read_text() + f"chat: {{enable_thinking: {written}}}"
    )
    assert prompt_words(live).endswith("assistant")


def test_a_misspelt_template_argument_is_an_error(live):
    with pytest.raises(ClaimError, match="does not use the `chat` argument 'enable_thinkng'"):
        prompt_words(live, chat={"enable_thinkng": False})


def test_system_messages_and_turns(live, tmp_path):
    turns = [
        {"role": "user", "content": "cat"},
        {"role": "assistant", "content": "dog"},
        {"role": "user", "content": "soup"},
    ]
    live.configure(prompts={"one": [{"system": "very good", "user": "cat"}], "turns": [{"messages": turns}]})
    assert prompt_words(live).startswith("<bos> system very good <turn> user cat")
    assert prompt_words(live, prompts="turns").startswith("<bos> user cat <turn> assistant dog <turn> user soup")
    with pytest.raises(ClaimError, match="need a chat template"):
        prompt_words(live, chat=False)
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    with pytest.raises(ClaimError, match=r"refuses the prompt.*System role not supported"):
        prompt_words(live, model=str(tiny_models.save_model(tmp_path / "m", "gemma2", template=refusing)))


def test_a_template_never_sees_todays_date(runtime, tmp_path):
    template = "{% if strftime_now('%Y-%m-%d') == '2024-07-26' %}cat{% else %}today{% endif %}"
    source = runtime.sources.model(tiny_models.save_model(tmp_path, "llama", template=template))
    assert runtime.backend.prompt_tokens(source, (("user", "x"),), PromptFormat()) == (VOCABULARY.index("cat"),)


def test_unset_sampling_is_resolved_as_generate_would_and_reported(live, tmp_path):
    live.configure(sampling={"max_new_tokens": 4})
    qwen = str(tiny_models.save_model(tmp_path / "qwen", "qwen3", generation={"top_k": 20, "temperature": 0.6}))
    sweeps = {"library": ONE, "model": ONE | {"model": qwen}, "off": ONE | {"model": qwen, "sampling": {"top_k": 0}}}
    live.claim(sweeps, *({"rate": {"sweep": name, "metric": "loops", "below": 0.5}} for name in sweeps))
    found = [origin.sampling for check in live.run().checks for origin in check.origins.values()]
    assert [(each["top_k"], each["temperature"], each["top_p"]) for each in found] == [
        (50, 1, 1),
        (20, 0.6, 1),
        (0, 0.6, 1),
    ]


def test_the_default_dtype_is_float32_whatever_the_checkpoints(runtime):
    assert runtime.engine.model(runtime.sources.model(SMOLLM)).dtype == torch.float32


def test_a_prompt_beyond_the_context_is_refused_before_generating(live):
    with pytest.raises(ClaimError, match=r"exceed the context length .* 256 tokens"):
        live.samples(**ONE, sampling={"max_new_tokens": 250})


@pytest.mark.parametrize("model", ["./absent", "octopus-check-tests/no-such-model"])
def test_a_model_that_cannot_be_had_is_an_error(model, live):
    live.claim({"s": ONE | {"model": model}}, {"rate": {"metric": "loops", "below": 0.5}})
    assert "cannot get model" in live.error()


def test_missing_weights_are_not_made_up(live, tiny, tmp_path):
    folder = shutil.copytree(tiny / "model", tmp_path / "partial")
    weights = load_file(folder / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(ClaimError, match="lacks weights"):
        live.samples(**ONE, model=str(folder))


def test_an_unknown_device_is_an_error(live):
    live.claim({"s": ONE}, {"rate": {"metric": "loops", "below": 0.5}})
    assert "device 'gpu' cannot be used" in live.error(device="gpu")


@pytest.mark.parametrize(
    ("name", "layer"),
    [("blocks.5.hook_resid_post", 5), ("blocks.5.hook_resid_pre", 4), ("model.layers.7", 7), ("transformer.h.2", 2)],
)
def test_hook_names(name, layer):
    assert HookPoint.named(name) == HookPoint(layer)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hook": "blocks.1.attn.hook_pattern"}, "is not supported"),
        ({"hook": "model.layers.1.mlp.up_proj"}, "is not supported"),
        ({"hook": None}, "do not give its hook point"),
        ({"hook": "blocks.9.hook_resid_post"}, "layer 9 is out of range"),
        ({"width": 16}, "has width 16, but model"),
        ({"change": lambda sae: sae.W_dec[3].zero_()}, "feature 3 is zero or not finite"),
        ({"change": lambda sae: sae.W_dec[3].fill_(torch.nan)}, "feature 3 is zero or not finite"),
    ],
)
def test_unusable_saes(keys, message, live, tmp_path):
    with pytest.raises(ClaimError, match=message):
        live.samples(**STEERED, sae=str(tiny_models.save_sae(tmp_path / "sae", **keys)))


@pytest.mark.filterwarnings(r"ignore:\s*This SAE has non-empty")  # on saving it
def test_an_sae_of_centred_activations_gets_them_centred(runtime, tmp_path):
    centred = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    sae, states = (
        runtime.engine.sae(runtime.sources.sae(tiny_models.save_sae(tmp_path, metadata=centred))),
        torch.randn(3, WIDTH),
    )
    torch.testing.assert_close(sae.encode(states + 5), sae.network.encode(states - states.mean(-1, keepdim=True)))


def test_an_sae_whose_input_scale_is_lost_steers_but_does_not_encode(live, tmp_path):
    folder = str(tiny_models.save_sae(tmp_path / "sae", normalize_activations="expected_average_only_in"))
    assert len(live.samples(**STEERED, sae=folder)[1]) == 1
    with pytest.raises(ClaimError, match="expects rescaled inputs"):
        live.samples(**STEERED, sae=folder, mode="clamp")


def test_a_sparsify_folder_loads_in_float32(runtime, tmp_path):
    (folder := tmp_path / "layers.1").mkdir()
    (folder / "cfg.json").write_text(json.dumps({"d_in": WIDTH, "num_latents": 8, "k": 2}))
    decoder = torch.randn(8, WIDTH)
    tensors = {
        "encoder.weight": torch.randn(8, WIDTH),
        "encoder.bias": torch.zeros(8),
        "W_dec": decoder,
        "b_dec": torch.zeros(WIDTH),
    }
    save_file(tensors, folder / "sae.safetensors")
    assert runtime.backend.sae_facts(runtime.sources.sae(folder)).hook.layer == 1
    np.testing.assert_allclose(
        runtime.backend.direction(runtime.sources.sae(folder), 5), decoder[5] / decoder[5].norm(), atol=1e-6
    )


@pytest.fixture
def hub_file(tmp_path, monkeypatch):
    """A place for a file in the hub client's own cache, with the hub out of reach."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def place(repository, name, commit="a" * 40):
        root = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        (root / "refs").mkdir(parents=True, exist_ok=True)
        (root / "refs" / "main").write_text(commit)
        (path := root / "snapshots" / commit / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    return place


def sliding(rows, columns):
    """A full-sized matrix whose entry (i, j) is i + j + 1, which saves as a few kilobytes."""
    return torch.arange(1.0, rows + columns).as_strided((rows, columns), (1, 1))


def assert_loads(runtime, release, sae_id, layer, width, features):
    source = runtime.sources.sae(release, sae_id)
    facts = runtime.backend.sae_facts(source)
    assert (facts.hook.layer, facts.width, facts.features) == (layer, width, features)
    expected = np.arange(width) + 8.0
    np.testing.assert_allclose(runtime.backend.direction(source, 7), expected / np.linalg.norm(expected), rtol=1e-6)


def test_qwen_scope(runtime, hub_file):
    tensors = {
        "W_enc": sliding(32768, 2048),
        "W_dec": sliding(2048, 32768),
        "b_enc": torch.zeros(32768),
        "b_dec": torch.zeros(2048),
    }
    torch.save(tensors, hub_file("Qwen/SAE-Res-Qwen3-1.7B-Base-W32K-L0_50", "layer20.sae.pt"))
    assert_loads(runtime, "qwen-scope-3-1.7b-base-w32k-l50", "layer20", 20, 2048, 32768)


def test_goodfire(runtime, hub_file):
    tensors = {"encoder_linear.weight": sliding(65536, 4096), "decoder_linear.weight": sliding(4096, 65536)}
    tensors |= {"encoder_linear.bias": torch.zeros(65536), "decoder_linear.bias": torch.zeros(4096)}
    torch.save(tensors, hub_file("Goodfire/Llama-3.1-8B-Instruct-SAE-l19", "Llama-3.1-8B-Instruct-SAE-l19.pth"))
    assert_loads(runtime, "goodfire-llama-3.1-8b-instruct", "layer_19", 19, 4096, 65536)


def test_gemma_scope(runtime, hub_file):
    decoder = np.zeros((16384, 2304), np.float16)
    decoder[7] = np.arange(2304) % 2 + 1
    arrays = {
        "W_enc": decoder.T,
        "W_dec": decoder,
        "b_enc": np.zeros(16384),
        "b_dec": np.zeros(2304),
        "threshold": np.zeros(16384),
    }
    np.savez_compressed(
        hub_file("google/gemma-scope-2b-pt-res", "layer_20/width_16k/average_l0_71/params.npz"), **arrays
    )
    source = runtime.sources.sae("gemma-scope-2b-pt-res-canonical", "layer_20/width_16k/canonical")
    assert (runtime.backend.sae_facts(source).hook.layer, runtime.backend.sae_facts(source).features) == (20, 16384)
    np.testing.assert_allclose(
        runtime.backend.direction(source, 7), decoder[7] / np.linalg.norm(decoder[7].astype(float)), rtol=1e-3
    )


def test_an_sae_on_the_hub_is_read_again_at_a_new_commit(live, hub_file):
    texts = []
    for seed, commit in enumerate(("a" * 40, "b" * 40)):
        tiny_models.save_sae(hub_file("someone/saes", "small/cfg.json", commit).parent, seed=seed)
        texts.append(live.texts(**STEERED, sae={"release": "someone/saes", "id": "small"}))
    assert texts[0] != texts[1]


def test_a_pickle_that_runs_code_is_refused(runtime, hub_file, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"W_enc": Payload()}, hub_file("Qwen/SAE-Res-Qwen3-1.7B-Base-W32K-L0_50", "layer20.sae.pt"))
    with pytest.raises(ClaimError, match="cannot load SAE"):
        runtime.backend.sae_facts(runtime.sources.sae("qwen-scope-3-1.7b-base-w32k-l50", "layer20"))
    assert not (tmp_path / "ran").exists()


def test_an_unknown_release_is_named(runtime):
    with pytest.raises(ClaimError, match="'qwen-scoop' is neither"):
        runtime.sources.sae("qwen-scoop", "layer20")


def test_the_bundled_sae_is_small_and_fits_smollm(runtime):
    facts = runtime.backend.sae_facts(runtime.sources.sae(SMOLLM_SAE))
    assert (facts.hook.layer, facts.width) == (18, runtime.backend.facts(runtime.sources.model(SMOLLM)).width)
    assert sum(path.stat().st_size for path in SMOLLM_SAE.iterdir()) <= 10_000_000
