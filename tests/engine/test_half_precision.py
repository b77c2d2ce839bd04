"""In 16 bits, a CPU's fast path is about as near to float32 as transformers' own arithmetic in those bits."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Cell, Edit, Sampling
from octopus_check.engine.decoding.paths import relative_error
from octopus_check.engine.model import packing
from octopus_check.engine.model.fused import FUSED_ARCHITECTURES, FusedBlock
from octopus_check.engine.model.hooks import attached
from tests.support import tiny_models
from tests.support.decoding import TINY_PROMPTS, generate, vector

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not packing.can_pack(torch.device("cpu")), reason="packing is for x86 only"),
]

HALVES = ["bfloat16", "float16"]
ALLOWED = 1.5  # times transformers' own error, as on a GPU
NEW_TOKENS = 20  # more than a block of the paged cache
TEXTS = ["The capital of France is", "def mean(values):\n    return", "Once upon a time, there was a small"]


def assert_as_near_as_transformers(runtime, source, prompts, size, seen):
    engine, added = runtime.engine, vector(runtime.backend.facts(source).width, size)
    sampling = Sampling(NEW_TOKENS, temperature=1, top_k=20)
    cells = [
        Cell(source, prompt, (Edit(HookPoint(1), vectors=added),), sampling, n) for n, prompt in enumerate(prompts)
    ]
    samples = generate(engine, cells, samples=2)
    ours = torch.cat([torch.stack(seen[float(cell.uniforms(1)[0])]) for cell in cells])

    def plain(dtype):
        network = AutoModelForCausalLM.from_pretrained(source.folder, dtype=dtype)
        body = network.base_model
        block = (body.layers if hasattr(body, "layers") else body.h)[1]
        block.register_forward_hook(lambda _module, _inputs, states: (states + torch.tensor(added)).to(dtype))
        texts = [cell.prompt + samples[cell.key, 1].tokens[:-1] for cell in cells]
        with torch.no_grad():
            return torch.cat([network(torch.tensor([text])).logits[0, -NEW_TOKENS:] for text in texts])

    exact, theirs = plain(torch.float32), plain(getattr(torch, source.dtype))
    assert ours.dtype == theirs.dtype
    assert relative_error(ours, exact).mean() <= ALLOWED * relative_error(theirs, exact).mean()


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("architecture", [*sorted(FUSED_ARCHITECTURES), "gemma2", "gpt2", "olmo2"])
def test_tiny_models(architecture, dtype, runtime, tmp_path, logits_by_stream):
    folder = tiny_models.save_trained_looking(tmp_path, architecture, torch.bfloat16)
    source = runtime.sources.model(folder, dtype=dtype)
    assert_as_near_as_transformers(runtime, source, TINY_PROMPTS, 4, logits_by_stream)
    is_fused = architecture in FUSED_ARCHITECTURES and packing.has_products(getattr(torch, dtype))
    assert isinstance(runtime.engine.model(source).blocks[0], FusedBlock) == is_fused


# Pythia's attention scores pass float16's largest number, and SmolLM2's activations come near it.
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", ["EleutherAI/pythia-70m-deduped", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_models(name, dtype, runtime, logits_by_stream):
    source = runtime.sources.model(name, dtype=dtype)
    prompts = list(map(runtime.engine.tokenizer(source).completion, TEXTS))
    assert_as_near_as_transformers(runtime, source, prompts, 1, logits_by_stream)


@pytest.mark.parametrize("has_products", [True, False])
@pytest.mark.parametrize("is_large", [True, False])
def test_any_processor_and_size(has_products, is_large, runtime, tmp_path, monkeypatch, logits_by_stream):
    if not has_products:
        monkeypatch.setattr(packing, "_packs", lambda dtype: dtype == torch.float32)
    monkeypatch.setattr(packing, "LARGE_WIDTH", 1 if is_large else 2**20)
    folder = tiny_models.save_trained_looking(tmp_path, "qwen2", torch.bfloat16)
    assert_as_near_as_transformers(
        runtime, runtime.sources.model(folder, dtype="bfloat16"), TINY_PROMPTS, 4, logits_by_stream
    )


@pytest.mark.parametrize("place", ["z", "attn_out", "resid_mid", "mlp_normalized", "mlp_in", "mlp_post", "mlp_out"])
def test_places_inside_a_block(place, runtime, tmp_path):
    folder, hook, found = tiny_models.save_trained_looking(tmp_path, "qwen3", torch.bfloat16), HookPoint(1, place), []
    for dtype in ("float32", "bfloat16"):
        model = runtime.engine.model(runtime.sources.model(folder, dtype=dtype))
        with attached(model, hook, lambda states: found.append(states.clone()) or states), torch.no_grad():
            model.network(torch.tensor(TINY_PROMPTS[2:3]))
    assert relative_error(found[1], found[0]).mean() < 8 * torch.finfo(torch.bfloat16).eps


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("place", ["z", "resid_mid", "mlp_post"])
def test_a_hook_that_changes_nothing_changes_no_digit(place, dtype, runtime, tmp_path):
    folder, tokens = tiny_models.save_trained_looking(tmp_path, "llama", torch.bfloat16), torch.tensor(TINY_PROMPTS[3:])
    model = runtime.engine.model(runtime.sources.model(folder, dtype=dtype))
    with attached(model, HookPoint(1, place), torch.clone):
        hooked = model.network(tokens).logits
    assert hooked.equal(model.network(tokens).logits)
