"""Work that the engine fuses or skips: the results stay the model's own, and the work is in fact saved."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from octopus_check import Options
from octopus_check.backend.runtime import Runtime
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Cell, Edit, Exchange, Sampling
from octopus_check.engine import Engine
from octopus_check.engine.decoding.runners import LEAST_SAVING, FastRunner
from octopus_check.engine.model import passes, prefixes
from octopus_check.engine.model.fused import FUSED_ARCHITECTURES, FusedBlock
from octopus_check.engine.model.network import FAST_ARCHITECTURES
from octopus_check.engine.model.packing import can_pack
from tests.support import reference, tiny_models
from tests.support.decoding import TINY_PROMPTS, assert_parity, generate, tokens_of, vector
from tests.support.reading import LONG_COMPLETION, assert_read_alike, mean_nll
from tests.support.tiny_models import save_trained_looking

pytestmark = pytest.mark.slow

REMOTE_CODE = """
from transformers import LlamaForCausalLM


class Sharper(LlamaForCausalLM):
    def forward(self, input_ids, past_key_values=None, position_ids=None, **inputs):
        output = super().forward(input_ids, past_key_values=past_key_values, position_ids=position_ids, **inputs)
        output.logits = 3 * output.logits
        return output
"""


@pytest.mark.skipif(not can_pack(torch.device("cpu")), reason="blocks are fused on x86 only")
@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        *((architecture, {}) for architecture in sorted(FUSED_ARCHITECTURES)),
        ("llama", {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu", "rms_norm_eps": 0.1}),
        ("llama", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0}}),
        ("qwen3", {"attention_bias": True, "rms_norm_eps": 0.1}),
        ("mistral", {"sliding_window": 8}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}),
    ],
)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
def test_fused_blocks_equal_the_models_own(architecture, changes, stored, runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(save_trained_looking(tmp_path, architecture, stored, **changes))
    model = runtime.engine.model(source)
    assert all(isinstance(block, FusedBlock) for block in model.blocks)
    assert_parity(runtime, source, TINY_PROMPTS, 1, 6, logits_by_stream)
    assert_read_alike(model, reference.load(tmp_path))


@pytest.mark.parametrize("architecture", sorted(tiny_models.ARCHITECTURES.keys() - FUSED_ARCHITECTURES))
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
def test_texts_read_together_equal_texts_read_alone(architecture, stored, runtime, tmp_path):
    source = runtime.sources.model(save_trained_looking(tmp_path, architecture, stored))
    assert_read_alike(runtime.engine.model(source), reference.load(tmp_path))


def test_fused_architectures_are_fast_ones():
    assert FUSED_ARCHITECTURES <= FAST_ARCHITECTURES


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9).map(tuple), min_size=1, max_size=8), st.booleans())
def test_a_tree_holds_each_text_and_attends_within_it(texts, ordered):
    texts = sorted(texts) if ordered else texts
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prefixes, "QUERIES", 4)
        tree = prefixes.PrefixTree(texts)
        nodes, random = tree.tokens.shape[1], torch.Generator().manual_seed(0)
        heads = [torch.randn(1, count, nodes, 8, generator=random) for count in (4, 2, 2)]
        mixed = tree.attend(*heads, 0.5)
    if ordered:
        assert nodes == len({text[: end + 1] for text in texts for end in range(len(text))})
    for text, path in zip(texts, tree.paths, strict=True):
        assert tuple(tree.tokens[0, path].tolist()) == text
        assert tree.positions[0, path].tolist() == list(range(len(text)))
        alone = scaled_dot_product_attention(
            *(h[:, :, path] for h in heads), is_causal=True, scale=0.5, enable_gqa=True
        )
        torch.testing.assert_close(mixed[:, path], alone.transpose(1, 2))


def test_a_prompt_is_read_once_for_its_samples(runtime, tiny):
    model, positions = runtime.engine.model(runtime.sources.model(tiny / "model")), []
    model.blocks[0].register_forward_pre_hook(lambda _module, inputs: positions.append(inputs[0].shape[:2].numel()))
    mean_nll(model, [Exchange(LONG_COMPLETION, (first, 5, 6)) for first in range(10, 22)])
    assert positions == [len(LONG_COMPLETION) + 12 * 2]


def test_a_shared_prediction_is_computed_once_for_its_samples(runtime, tiny):
    model, positions = runtime.engine.model(runtime.sources.model(tiny / "model")), []
    head = model.network.get_output_embeddings()
    head.register_forward_hook(lambda _module, _inputs, logits: positions.append(logits.shape[1]))
    mean_nll(model, [Exchange(LONG_COMPLETION, (first, 5, 6)) for first in range(10, 22)])
    assert positions == [1 + 12 * 2]


@pytest.mark.parametrize(("architecture", "layout"), [("llama", passes.Shared), ("bloom", passes.Padded)])
def test_reading_shrinks_on_out_of_memory(architecture, layout, runtime, tmp_path, monkeypatch):
    model = runtime.engine.model(runtime.sources.model(tiny_models.save_model(tmp_path, architecture)))
    exchanges = [Exchange((1, 5), (first, 6, 7)) for first in range(10, 30)]
    expected, original, sizes = mean_nll(model, exchanges), layout.nodes, []

    def small(batch, tap):
        sizes.append(len(batch.paths))
        if len(batch.paths) > 6:
            torch.empty(2**50)
        return original(batch, tap)

    monkeypatch.setattr(layout, "nodes", small)
    assert mean_nll(model, exchanges) == pytest.approx(expected, abs=1e-5)
    assert sizes == [20, 10, 5, 5, 5, 5]


@pytest.mark.parametrize("penalty", [1.0, 1.3])
def test_duplicates_step_once_and_draw_what_they_would_alone(penalty, runtime, tiny, monkeypatch):
    source = runtime.sources.model(tiny / "model")
    sampling = Sampling(20, temperature=0.15, repetition_penalty=penalty, stop=(2, 3))
    # The faint edit leaves the tokens as they were, so only its measures show if two cells were taken for one.
    edits = [(), *((Edit(HookPoint(1), vectors=vector(tiny_models.WIDTH, size)),) for size in (0.05, 4))]
    cells = [Cell(source, prompt, own, sampling, 0) for prompt in TINY_PROMPTS for own in edits]
    step, stepped = FastRunner.step, []
    monkeypatch.setattr(FastRunner, "step", lambda *given: stepped.append(len(given[1])) or step(*given))
    merged, alone = (generate(Engine("cpu", path), cells, samples=8) for path in ("fast", "plain"))
    assert tokens_of(merged) == tokens_of(alone)
    for measure in ("norm_ratio", "cosine"):
        found, expected = ([getattr(samples[key], measure) for key in alone] for samples in (merged, alone))
        assert found == pytest.approx(expected, abs=1e-5)
    assert len({sample.tokens for sample in merged.values()}) > 2 * len(cells), "duplicates must part"
    texts = [(sample.cell, sample.tokens[:end]) for sample in merged.values() for end in range(1, len(sample.tokens))]
    assert len(set(texts)) <= sum(stepped) <= len(set(texts)) + LEAST_SAVING * len(texts) < len(texts)


def test_code_that_comes_with_a_model_runs_as_written_whatever_it_calls_itself(tmp_path, monkeypatch):
    folder = tiny_models.save_model(tmp_path / "model", "llama")
    plain = reference.load(folder)
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoModelForCausalLM": "own.Sharper"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(REMOTE_CODE)
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    runtime = Runtime(Options(device="cpu", allow=("remote-code",)))
    model = runtime.engine.model(runtime.sources.model(folder, remote_code=True))
    assert not model.attends_plainly(10)
    assert not any(isinstance(block, FusedBlock) for block in model.blocks)
    plain.lm_head.register_forward_hook(lambda _module, _inputs, logits: 3 * logits)
    assert_read_alike(model, plain)
