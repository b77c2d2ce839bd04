"""The share of sae-lens's registry that can be used, and the grounds on which it is counted."""

import socket

import pytest
import torch
from transformers import AutoConfig

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Edit
from octopus_check.core.errors import ClaimError
from octopus_check.engine import Engine
from octopus_check.engine.model.layouts import LAYOUTS
from octopus_check.engine.saes import hub_registry
from scripts import registry_coverage
from tests.support import tiny_coders, tiny_models
from tests.support.decoding import HOOK_PROMPTS, assert_steers_as, vector
from tests.support.studies import ROOT
from tests.support.tiny_coders import points_of

pytestmark = pytest.mark.slow

SHAPE = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "initializer_range": 0.2}
TEXT = SHAPE | tiny_models.GROUPED | {"head_dim": 16, "vocab_size": len(tiny_models.VOCABULARY)}
HYBRID = TEXT | {
    "layer_types": ["linear_attention", "linear_attention", "full_attention"],
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}
EYE = {"hidden_size": 8, "intermediate_size": 8, "patch_size": 4}
QWEN_EYE = EYE | {"depth": 1, "num_heads": 1, "out_hidden_size": 32}
# Published as models of images and text. Only Gemma's have SAEs inside their blocks.
WRAPPED = {
    "gemma3": (TEXT, EYE | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 64}),
    "qwen3_5": (HYBRID, QWEN_EYE),
    "qwen3_5_moe": (HYBRID | EXPERTS, QWEN_EYE),
}


@pytest.fixture(scope="module")
def entries():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the walk must make no request"))
        return list(registry_coverage.entries())


def test_over_95_percent_are_usable_as_the_docs_say(entries):
    assert sum(each.status == registry_coverage.USABLE for each in entries) > 0.95 * len(entries)
    assert registry_coverage.table(entries) in (ROOT / "benchmarks/backend/README.md").read_text(encoding="utf-8")


def test_the_rest_give_directions_or_are_refused_before_any_request(entries, runtime, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it must be refused with no request"))
    assert not [each for each in entries if each.status == registry_coverage.UNHANDLED]
    refused = {each.release: each.id for each in entries if each.status == registry_coverage.REFUSED}
    assert len(refused) == 2
    for release, sae_id in refused.items():
        with pytest.raises(ClaimError, match=f"SAE {release} {sae_id} cannot be used"):
            runtime.sources.sae(release, sae_id)


@pytest.mark.parametrize("loader", ["gemma_2", "gemma_2_transcoder", "gemma_3", "qwen_scope"])
def test_the_walk_gives_the_hook_points_that_sae_lens_does(loader, entries, monkeypatch):
    """These loaders tell them from an SAE's name."""
    from huggingface_hub.errors import EntryNotFoundError
    from sae_lens.loading import pretrained_sae_loaders as loaders

    def no_file(*_, **__):
        raise EntryNotFoundError("no config")

    monkeypatch.setattr(loaders, "hf_hub_download", no_file)
    monkeypatch.setattr(loaders, "get_safetensors_tensor_shapes", lambda *_: {"w_enc": [4, 8], "w_dec": [8, 4]})
    saes = [sae for sae in (hub_registry.find(each.release, each.id) for each in entries) if sae.loader == loader]
    assert saes
    for sae in saes:
        config = loaders.NAMED_PRETRAINED_SAE_CONFIG_GETTERS[loader](sae.repository, sae.path, "cpu", False, None)
        places = [HookPoint.named(config[key]).place for key in ("hook_name", "hook_name_out") if key in config]
        assert places == [hook.place for hook in registry_coverage.hook_points(sae)], sae


def test_every_counted_architecture_has_a_test():
    assert set(registry_coverage.ARCHITECTURES.values()) <= {*LAYOUTS, *WRAPPED}


@pytest.mark.parametrize("architecture", WRAPPED)
def test_models_of_images_and_text_steer_as_a_plain_hook_does(architecture, runtime, tmp_path, logits_by_stream):
    from transformers import AutoModelForImageTextToText

    text, vision = WRAPPED[architecture]
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, text_config=text, vision_config=vision)
    AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    tiny_models.save_tokenizer(tmp_path)
    source = runtime.sources.model(tmp_path)
    hooks = [hook for hook in points_of(architecture) if architecture == "gemma3" or not hook.inside_block]
    edits = [
        (Edit(hook, vectors=vector(runtime.backend.width_at(source, hook), 3, n)),) for n, hook in enumerate(hooks)
    ]
    plainly = [
        lambda network, edit=edit: tiny_coders.plain_hook(network, edit.hook, torch.tensor(edit.vectors).add)
        for (edit,) in edits
    ]
    assert_steers_as(plainly, edits, source, logits_by_stream, [(Engine("cpu"), HOOK_PROMPTS)])
