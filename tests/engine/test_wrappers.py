"""A decoder inside a model of images and text takes the shortcuts only where they equal the wrapper's own results."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from octopus_check.engine import Engine
from octopus_check.engine.decoding.paths import choose_path
from octopus_check.engine.model import packing, passes
from tests.support import reference, tiny_models
from tests.support.decoding import TINY_PROMPTS, assert_parity
from tests.support.reading import assert_read_alike, assert_reading_parity, clamp_edit, edit_sets

pytestmark = pytest.mark.slow

# As many blocks as the decoder, so that taking the one for the other would show.
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": tiny_models.LAYERS, "num_attention_heads": 2}
AROUND = {
    "gemma3": {"vision_config": TOWER | {"image_size": 32}, "mm_tokens_per_image": 4},
    "mistral3": {"vision_config": TOWER | {"model_type": "pixtral", "head_dim": 8}},
}
# The wrapper of Gemma 3 leaves out the cap that its decoder's configuration states.
CASES = [
    ("gemma3", "gemma3_text", {}),
    ("gemma3", "gemma3_text", {"final_logit_softcapping": 1.0}),
    ("mistral3", "mistral", {}),
]


def load(folder):
    return AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()


@pytest.fixture
def saved(tmp_path, runtime, monkeypatch):
    monkeypatch.setattr(reference, "load", load)

    def save(wrapper, decoder, stored=torch.float32, **changes):
        text = AutoConfig.from_pretrained(tiny_models.save_model(tmp_path, decoder, **changes)).to_dict()
        config = AutoConfig.for_model(wrapper, text_config=text, initializer_range=0.2, **AROUND[wrapper])
        network = AutoModelForImageTextToText.from_config(config)
        network.generation_config.eos_token_id = [2, 3]
        network.to(stored).save_pretrained(tmp_path)
        return runtime.sources.model(tmp_path)

    return save


@pytest.mark.parametrize(("wrapper", "decoder", "changes"), CASES)
def test_it_generates_and_reads_on_the_fast_path(wrapper, decoder, changes, saved, runtime, tiny, logits_by_stream):
    source = saved(wrapper, decoder, **changes)
    model = runtime.engine.model(source)
    assert type(model.network).__name__ == f"{wrapper.title()}ForConditionalGeneration"
    assert choose_path(model, "auto", TINY_PROMPTS, 10) == "fast"
    assert passes.can_share(model, TINY_PROMPTS)
    assert_parity(runtime, source, TINY_PROMPTS, 1, 6, logits_by_stream, paths=("fast", "plain", "graphs"))
    clamped, sae = clamp_edit(runtime, tiny / "sae", 1, 3, 9.0)
    edits = [*edit_sets(tiny_models.WIDTH, 1, 4), (clamped,)]
    assert_reading_parity(runtime.engine, source, edits, 2e-4, sae)


@pytest.mark.skipif(not packing.can_pack(torch.device("cpu")), reason="packing is for x86 only")
@pytest.mark.parametrize(("wrapper", "decoder"), [("gemma3", "gemma3_text"), ("mistral3", "mistral")])
def test_a_large_one_keeps_its_weights_as_stored(wrapper, decoder, saved, runtime, logits_by_stream, monkeypatch):
    monkeypatch.setattr(packing, "LARGE_WIDTH", tiny_models.WIDTH)
    source = saved(wrapper, decoder, torch.bfloat16)
    model = Engine("cpu").model(source)
    layers = [each for each in model.network.modules() if isinstance(each, packing.InPlaceLinear)]
    assert ({tile.dtype for layer in layers for tile in layer.tiles}, model.dtype) == ({torch.bfloat16}, torch.float32)
    assert_parity(runtime, source, TINY_PROMPTS[:2], 1, 6, logits_by_stream, paths=["fast"])
    assert_read_alike(model, load(source.folder))


@pytest.mark.parametrize(
    ("wrapper", "decoder", "changes"),
    [
        ("gemma3", "gemma3_text", {"sliding_window": 8}),
        ("gemma3", "gemma3_text", {"use_bidirectional_attention": True}),
        ("mistral3", "qwen2", {}),
    ],
)
def test_what_is_not_proven_takes_the_plain_path(wrapper, decoder, changes, saved, runtime):
    model = runtime.engine.model(saved(wrapper, decoder, **changes))
    assert choose_path(model, "auto", TINY_PROMPTS, 10) == "plain"
