"""Kinds of checkpoint, LoRA adapters, and where a model's weights go."""

import json
import shutil

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from octopus_check.backend.files import model_files
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.errors import ClaimError
from octopus_check.engine import Engine
from octopus_check.engine.loading import checkpoints, devices
from octopus_check.engine.model import packing
from tests.support import reference, tiny_models
from tests.support.decoding import TINY_PROMPTS, assert_parity
from tests.support.reading import assert_read_alike
from tests.support.tiny_models import save_trained_looking

pytestmark = pytest.mark.slow

PYTHIA = "EleutherAI/pythia-70m-deduped"
SWEEP = {"features": [3], "coefficients": [0, 4], "prompts": "first", "samples": 2}
CHECK = {"rate": {"metric": "loops", "below": 0.999}}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}


def text_config(folder, architecture):
    return AutoConfig.from_pretrained(tiny_models.save_model(folder, architecture)).to_dict()


@pytest.mark.parametrize(("wrapper", "text"), [("mistral3", "mistral"), ("gemma4", "gemma4_text")])
def test_the_text_of_a_vision_model_equals_generate(wrapper, text, runtime, tmp_path, logits_by_stream, monkeypatch):
    vision = {"vision_config": VISION | {"model_type": "pixtral"}} if wrapper == "mistral3" else {}
    config = AutoConfig.for_model(wrapper, text_config=text_config(tmp_path, text), **vision)
    network = AutoModelForImageTextToText.from_config(config).eval()
    network.generation_config.eos_token_id = [2, 3]
    network.save_pretrained(tmp_path)
    monkeypatch.setattr(reference, "load", lambda _: network)
    monkeypatch.setattr(reference, "blocks", lambda _: network.get_decoder().layers)
    assert_parity(runtime, runtime.sources.model(tmp_path), TINY_PROMPTS[:2], 1, 6, logits_by_stream, paths=["auto"])
    assert_read_alike(runtime.engine.model(runtime.sources.model(tmp_path)), network)


@pytest.mark.parametrize(
    ("kind", "cause"), [("gemma3n", "several residual streams"), ("t5", "no causal language model of t5")]
)
def test_a_model_that_cannot_be_steered_is_refused_in_a_sentence(kind, cause, live, tiny):
    folder = shutil.copytree(tiny / "model", live.folder / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": kind + "_text" * (kind == "gemma3n")}))
    live.claim({"s": SWEEP}, CHECK, model="model")
    [error] = live.result().grounds
    assert cause in error
    assert len(error.replace(str(folder), "")) < 160


def test_pythia_equals_generate_and_carries_a_claim(runtime, study, logits_by_stream):
    source = runtime.sources.model(PYTHIA)
    prompt = runtime.backend.prompt_tokens(source, (("user", "The capital of France is"),), PromptFormat())
    # Its attention scores pass 100,000, so transformers' own float32 logits are 0.002 off those in float64.
    assert_parity(runtime, source, [prompt], 2, 10, logits_by_stream, new_tokens=6, atol=0.02)
    sweep = {"random": 10, "coefficients": [1], "scale": "residual", "prompts": "all", "samples": 1}
    check = {"mean": {"metric": "cosine", "below": 0.9}}
    study.claim({"s": sweep}, check, model=PYTHIA, layer=2, sampling={"max_new_tokens": 8})
    assert study.result().verdict == "holds", study.result().grounds


def save_adapter(folder, base, seed=0, config=None, **settings):
    torch.manual_seed(seed)
    settings = {"target_modules": "all-linear", "r": 2, "lora_alpha": 2, "init_lora_weights": False} | settings
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config or LoraConfig(**settings))
    adapted.save_pretrained(folder)
    return folder


def rename_base(adapter, name):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model_name_or_path": name}))


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    ("settings", "architecture"),
    [({}, "llama"), ({"use_dora": True}, "llama"), ({"target_modules": ["q_proj", "lm_head", "embed_tokens"]}, None)],
)
def test_an_adapter_equals_peft(settings, architecture, runtime, tiny, tmp_path, logits_by_stream, monkeypatch):
    source = runtime.sources.model(save_adapter(tmp_path, tiny / "model", **settings))
    network = PeftModel.from_pretrained(reference.load(tiny / "model"), tmp_path).eval().get_base_model()
    monkeypatch.setattr(reference, "load", lambda _: network)
    assert_parity(runtime, source, TINY_PROMPTS[:2], 1, 6, logits_by_stream, paths=["auto"])
    assert runtime.engine.model(source).architecture == architecture


def changed_adapter(folder, part, factor):
    path = folder / "adapter_model.safetensors"
    weights = {name: each * factor if part in name else each for name, each in load_file(path).items()}
    save_file(weights, path, {"format": "pt"})
    return folder


UNTRAINED = {"init_lora_weights": True}


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("settings", "part", "factor", "acts"),
    [
        ({}, "lora_B", 0, False),
        ({}, "lora_A", 0, False),
        ({"lora_alpha": 0}, "", 1, False),
        (UNTRAINED | {"use_dora": True}, "", 1, False),
        (UNTRAINED | {"target_modules": ["embed_tokens"]}, "", 1, False),
        (UNTRAINED | {"modules_to_save": ["norm"]}, "", 1, False),
        ({}, "lora_B", 1e-6, True),
        ({}, "layers.0", 0, True),
        (UNTRAINED | {"use_dora": True}, "magnitude", 1.1, True),
        (UNTRAINED | {"modules_to_save": ["norm"]}, "model.norm", 1.1, True),
    ],
)
def test_an_adapter_must_change_a_weight(settings, part, factor, acts, dtype, live, tiny):
    changed_adapter(save_adapter(live.folder / "adapter", tiny / "model", **settings), part, factor)
    live.claim({"s": SWEEP}, CHECK, model={"id": "adapter", "dtype": dtype})
    result = live.result()
    assert (result.verdict != "error") if acts else ("changes no weight" in result.grounds[0]), result.grounds


def test_an_untrained_adapter_beside_its_model_is_refused(live, tiny):
    save_adapter(shutil.copytree(tiny / "model", live.folder / "model"), tiny / "model", **UNTRAINED)
    live.claim({"s": SWEEP}, CHECK, model="model")
    assert "changes no weight" in live.error()


def test_only_an_idle_adapter_loses_the_samples_of_an_older_cache(live, tiny, monkeypatch):
    for name, settings in {"idle": UNTRAINED, "sound": {}}.items():
        save_adapter(live.folder / name, tiny / "model", **settings)
        live.claim({"s": SWEEP}, CHECK, model=name, name=f"{name}.yaml")
    with monkeypatch.context() as patch:
        patch.setattr("octopus_check.backend.cached.CachedBackend.require_adapted", lambda *_: None)
        patch.setattr("octopus_check.engine.loading.adapters.attach", lambda *_: None)
        before = live.run()
    after = live.run()
    assert (before.generated_samples, after.generated_samples) == (32, 0)
    assert "changes no weight" in after.checks[0].grounds[0]
    assert after.checks[1].cells == before.checks[1].cells != []
    (live.folder / "idle.yaml").unlink()
    monkeypatch.setattr("octopus_check.engine.Engine.model", None)
    assert live.result().cells == before.checks[1].cells


def test_an_adapter_in_16_bits_is_not_merged(runtime, tiny, tmp_path):
    model = runtime.engine.model(runtime.sources.model(save_adapter(tmp_path, tiny / "model"), dtype="bfloat16"))
    assert model.architecture is None
    assert any("lora_A" in name for name, _ in model.network.named_parameters())


def test_the_adapters_and_the_bases_weights_are_in_the_key_and_the_lock(live):
    base = tiny_models.save_model(live.folder / "base", "llama")
    rename_base(save_adapter(live.folder / "adapter", base), "../base")
    live.claim({"s": SWEEP}, CHECK, model="adapter")
    assert live.run(update_lock=True).generated_samples == 16
    assert live.texts(**SWEEP, model="adapter") != live.texts(**SWEEP, model="base", chat=True)
    assert live.run().generated_samples == 0
    tiny_models.save_model(base, "llama", seed=1)
    assert "the files in ../base have changed" in live.error(evidence="lock")
    assert live.run(update_lock=True).generated_samples == 16
    rename_base(save_adapter(live.folder / "adapter", base, seed=1), "../base")
    assert "the files in adapter have changed" in live.error(evidence="lock")
    assert live.run(update_lock=True).generated_samples == 16
    shutil.rmtree(base)
    assert live.result(evidence="lock").verdict != "error"


def test_an_adapter_beside_its_model_is_applied_and_in_the_key(live, tiny):
    folder = shutil.copytree(tiny / "model", live.folder / "model")
    greedy = SWEEP | {"sampling": {"temperature": 0}}
    plain = live.texts(**greedy, model="model")
    shutil.copytree(save_adapter(live.folder / "adapter", tiny / "model"), folder, dirs_exist_ok=True)
    assert plain != live.texts(**greedy, model="model") == live.texts(**greedy, model="adapter")


def test_an_adapters_own_chat_template_is_used(runtime, tiny, tmp_path):
    tiny_models.save_tokenizer(save_adapter(tmp_path, tiny / "model"), "soup {{ messages[0].content }}")
    tokens = runtime.backend.prompt_tokens(runtime.sources.model(tmp_path), (("user", "cat"),), PromptFormat())
    assert [tiny_models.VOCABULARY[token] for token in tokens] == ["soup", "cat"]


def test_an_adapter_from_the_hub_brings_its_base(runtime, tiny, tmp_path, monkeypatch):
    rename_base(save_adapter(tmp_path, tiny / "model"), "someone/base")
    folders = {"someone/adapter": tmp_path, "someone/base": tiny / "model"}
    monkeypatch.setattr(model_files, "snapshot", lambda name, *_: folders[name])
    source = runtime.sources.model("someone/adapter")
    assert source.folders == tuple(map(str, folders.values()))
    assert source.weights != runtime.sources.model("someone/base").weights


def test_adapters_that_cannot_be_applied_whole_are_refused(runtime, tiny, tmp_path):
    other = save_adapter(tmp_path / "ia3", tiny / "model", config=IA3Config())
    with pytest.raises(ClaimError, match="is IA3, and only plain LoRA"):
        runtime.engine.model(runtime.sources.model(other))
    path = save_adapter(tmp_path / "partial", tiny / "model") / "adapter_model.safetensors"
    save_file(dict(list(load_file(path).items())[1:]), path, {"format": "pt"})
    with pytest.raises(ClaimError, match="does not fit its base model"):
        runtime.engine.model(runtime.sources.model(path.parent))
    rename_base(other, "/nowhere/base")
    runtime.refresh()
    with pytest.raises(ClaimError, match=r"cannot get model /nowhere/base, which adapter .* names"):
        runtime.sources.model(other)


def test_a_model_that_does_not_fit_is_split_over_the_cpu_and_disk(
    runtime, tiny, tmp_path, logits_by_stream, monkeypatch
):
    source, adapted = (
        runtime.sources.model(tiny / "model"),
        runtime.sources.model(save_adapter(tmp_path, tiny / "model")),
    )
    size = (tiny / "model" / "model.safetensors").stat().st_size
    monkeypatch.setattr(devices, "free_bytes", lambda _: size * 0.9)
    monkeypatch.setattr(devices, "own_free_bytes", lambda _: 2**30)
    with pytest.warns(UserWarning, match=r"runs slowly from the disk; .*`dtype: bfloat16`"):
        model = runtime.engine.model(source)
    assert set(model.network.hf_device_map.values()) == {"cpu", "disk"}
    assert_read_alike(model, reference.load(source.folder))
    with pytest.warns(UserWarning, match="runs slowly"):
        assert_parity(runtime, source, TINY_PROMPTS[:2], 1, 6, logits_by_stream, paths=["auto"], new_tokens=4)
    with pytest.warns(UserWarning, match="runs slowly"), pytest.raises(ClaimError, match="for the base of adapter"):
        runtime.engine.model(adapted)


@pytest.mark.parametrize(
    ("size", "any_gpu", "device_map", "places"),
    [
        (90, True, torch.device("cuda", 1), []),
        (150, True, "balanced", [0, 1, "cpu"]),
        (150, False, "sequential", [1, "cpu"]),
    ],
)
def test_other_gpus_are_taken_only_if_needed_and_allowed(size, any_gpu, device_map, places, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "free_bytes", lambda _: 100)
    placement = devices.placement(size, torch.device("cuda", 1), any_gpu)
    assert (placement["device_map"], list(placement.get("max_memory", ()))) == (device_map, places)


def test_running_out_of_memory_while_loading_suggests_a_dtype(runtime, tiny, monkeypatch):
    monkeypatch.setattr(checkpoints.ModelLoader, "_from_pretrained", lambda *_: torch.empty(2**50))
    with pytest.raises(ClaimError, match=r"too little memory for the weights .*`dtype: bfloat16`"):
        runtime.engine.model(runtime.sources.model(tiny / "model"))


@pytest.mark.skipif(not packing.can_pack(torch.device("cpu")), reason="packing is for x86 only")
@pytest.mark.parametrize(
    ("architecture", "stored"),
    [("qwen2", torch.bfloat16), ("gemma3_text", torch.bfloat16), ("gpt2", torch.float16), ("llama", torch.float32)],
)
def test_a_large_model_keeps_its_weights_as_stored(
    architecture, stored, tmp_path, runtime, logits_by_stream, monkeypatch
):
    monkeypatch.setattr(packing, "LARGE_WIDTH", tiny_models.WIDTH)
    monkeypatch.setattr(packing, "TILE_VALUES", 500)
    source = runtime.sources.model(save_trained_looking(tmp_path, architecture, stored))
    model = Engine("cpu").model(source)
    layers = [each for each in model.network.modules() if isinstance(each, packing.InPlaceLinear)]
    assert {tile.dtype for layer in layers for tile in layer.tiles} == {stored}
    assert model.dtype == torch.float32
    assert_parity(runtime, source, TINY_PROMPTS[:2], 1, 6, logits_by_stream, paths=["fast"])
    assert_read_alike(model, reference.load(tmp_path))
