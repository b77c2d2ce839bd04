import numpy as np
import pytest
import torch

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.data.requests import Cell, Edit, Exchange, Request, Sampling
from octopus_check.core.errors import ClaimError
from octopus_check.engine import Engine
from octopus_check.engine.decoding import memory
from octopus_check.engine.decoding.decoder import Decoder
from octopus_check.engine.decoding.runners import FastRunner
from octopus_check.engine.model.network import FAST_ARCHITECTURES
from tests.support import reference, tiny_models
from tests.support.decoding import TINY_PROMPTS, assert_parity, generate, tokens_of
from tests.support.studies import SMOLLM

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("architecture", tiny_models.ARCHITECTURES)
def test_tiny_models_equal_generate(architecture, runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(tiny_models.save_model(tmp_path, architecture))
    assert_parity(runtime, source, TINY_PROMPTS, 1, 6, logits_by_stream, paths=("fast", "plain", "graphs"))


def test_every_fast_architecture_has_a_parity_test():
    assert set(tiny_models.ARCHITECTURES) >= FAST_ARCHITECTURES


@pytest.mark.parametrize(("name", "layer", "size"), [(SMOLLM, 18, 150), ("openai-community/gpt2", 6, 40)])
def test_real_models_equal_generate(name, layer, size, runtime, logits_by_stream):
    source = runtime.sources.model(name)
    texts = ["Name a fruit.", "Explain, in a few plain words, how a bicycle stays upright."]
    prompts = [runtime.backend.prompt_tokens(source, (("user", text),), PromptFormat()) for text in texts]
    assert_parity(runtime, source, prompts, layer, size, logits_by_stream, new_tokens=8)


@pytest.mark.parametrize("path", ["fast", "plain"])
def test_clamping_leaves_the_opening_token_alone(path, runtime, tiny, logits_by_stream):
    source, sae, network = (
        runtime.sources.model(tiny / "model"),
        runtime.sources.sae(tiny / "sae"),
        reference.load(tiny / "model"),
    )
    coder, edit = runtime.engine.sae(sae).network, Edit(HookPoint(1), "clamp", levels=(50.0,), features=(3,), sae=sae)
    openings = {(1, 9, 11, 1, 12): 1, (1, 1, 9): 2, (20, 21): 1}  # BOS, a doubled BOS, and none

    def first_logits(prompt, spared):
        def clamp(states):
            change = (50 - coder.encode(states)[..., 3, None]) * coder.W_dec[3]
            change[:, :spared] = 0
            return states + change

        return reference.greedy(network, prompt, 1, {1: clamp})[1][0]

    cells = [Cell(source, prompt, (edit,), Sampling(1), 0) for prompt in openings]
    generate(Engine("cpu", path), cells)
    for cell in cells:
        [found] = logits_by_stream[float(cell.uniforms(0)[0])]
        torch.testing.assert_close(found, first_logits(cell.prompt, openings[cell.prompt]), atol=5e-4, rtol=1e-4)
        assert not torch.allclose(found, first_logits(cell.prompt, openings[cell.prompt] - 1), atol=1e-2)


def test_a_sliding_window_that_is_reached_takes_the_plain_path(runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(tiny_models.save_model(tmp_path, "gemma2", sliding_window=8))
    assert_parity(runtime, source, TINY_PROMPTS, 1, 6, logits_by_stream, paths=("auto",))
    short = Cell(source, (1, 5), (), Sampling(4), 0)
    assert Decoder(runtime.engine.model(source), [Request(short, (0,))], runtime.engine.sae, "auto").fast


@pytest.mark.parametrize(("path", "most_rows"), [("fast", 5), ("fast", 23), ("plain", 7), ("graphs", 16)])
def test_a_sample_does_not_depend_on_its_batch(path, most_rows, cells, monkeypatch):
    together = generate(Engine("cpu"), cells, samples=9)
    assert len({len(sample.tokens) for sample in together.values()}) > 10, "rows must retire at different times"
    monkeypatch.setitem(memory.MOST_ROWS, "cpu", most_rows)
    refilled = generate(Engine("cpu", path), cells[::-1], samples=9)
    assert tokens_of(refilled) == tokens_of(together)
    assert [refilled[key].norm_ratio for key in together] == pytest.approx(
        [s.norm_ratio for s in together.values()], abs=1e-5
    )


def test_it_stops_on_every_stop_token_and_leaves_it_out_of_the_text(cells):
    samples = generate(Engine("cpu"), cells, samples=9).values()
    assert {sample.tokens[-1] for sample in samples if len(sample.tokens) < 40} == {2, 3}
    assert not any({2, 3} & set(sample.tokens[:-1]) or "<turn>" in sample.text for sample in samples)


def test_one_new_token(cells):
    cell = Cell(cells[1].model, cells[1].prompt, cells[1].edits, Sampling(1), 0)
    assert {len(sample.tokens) for sample in generate(Engine("cpu"), [cell], 5).values()} == {1}


@pytest.mark.parametrize("stage", ["prefill", "step"])
def test_out_of_memory_shrinks_the_batch_and_loses_nothing(stage, cells, monkeypatch):
    expected, original, refused = generate(Engine("cpu"), cells, samples=9), getattr(FastRunner, stage), []

    def small(self, *arguments):
        if (count := sum(arguments[-1]) if stage == "prefill" else len(arguments[0])) > 10:
            refused.append(count)
            torch.empty(2**50)  # a real failure of the allocator
        return original(self, *arguments)

    monkeypatch.setattr(FastRunner, stage, small)
    assert tokens_of(generate(Engine("cpu"), cells, samples=9)) == tokens_of(expected)
    assert refused


def test_no_memory_for_one_sample_is_an_error(cells, monkeypatch):
    monkeypatch.setattr(FastRunner, "prefill", lambda *_: torch.empty(2**50))
    with pytest.raises(ClaimError, match=r"too little memory.*`dtype: bfloat16`"):
        generate(Engine("cpu"), cells)


def test_the_batch_fits_free_memory(cells, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda _: 3_000_000)
    engine = Engine("cpu")
    decoder = Decoder(
        engine.model(cells[0].model), [Request(cell, tuple(range(20))) for cell in cells], engine.sae, "auto"
    )
    held = [(decoder.batch.runner.bytes, len(tick.finished)) for tick in decoder.run()]
    assert 500_000 < max(size for size, _ in held) <= 3_000_000
    assert sum(finished for _, finished in held) == 160


def test_one_model_is_resident(runtime, tiny, tmp_path):
    import weakref

    first = weakref.ref(runtime.engine.model(runtime.sources.model(tiny / "model")).network)
    runtime.engine.model(runtime.sources.model(tiny_models.save_model(tmp_path, "gpt2")))
    assert first() is None


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "gpt2", "cohere", "bloom"])
def test_nll_equals_the_models_own_loss_and_is_scored_in_parts(architecture, runtime, tmp_path, monkeypatch):
    source = runtime.sources.model(tiny_models.save_model(tmp_path, architecture))
    network, positions = reference.load(tmp_path), []
    exchanges = [Exchange(prompt, tuple(range(7, 7 + length))) for prompt in TINY_PROMPTS for length in (1, 9, 10)]
    monkeypatch.setattr("octopus_check.engine.model.passes.WIDE_VALUES", 8 * len(tiny_models.VOCABULARY))
    head = runtime.engine.model(source).network.get_output_embeddings()
    head.register_forward_hook(lambda _module, _inputs, logits: positions.append(logits.shape[1]))
    for each, nll in zip(exchanges, runtime.backend.mean_nll(source, exchanges), strict=True):
        labels = torch.tensor([(-100,) * len(each.prompt) + each.completion])
        assert nll == pytest.approx(
            network(torch.tensor([each.prompt + each.completion]), labels=labels).loss.item(), abs=1e-4
        )
    assert max(positions) <= 8


def test_encoding_equals_one_at_a_time_and_stops_at_the_hooked_layer(runtime, tiny):
    source, sae = runtime.sources.model(tiny / "model"), runtime.sources.sae(tiny / "sae")
    network, later = reference.load(tiny / "model"), []
    runtime.backend.reconstruction(source, sae)  # reads later blocks, once
    runtime.engine.model(source).blocks[tiny_models.LAYER + 1].register_forward_pre_hook(lambda *_: later.append(1))
    exchanges = [Exchange(prompt, tuple(range(7, 7 + length))) for prompt in TINY_PROMPTS for length in (9, 10)]
    for each, entries in zip(exchanges, runtime.backend.mean_activations(source, sae, exchanges), strict=True):
        states = reference.residual(network, each.prompt + each.completion, tiny_models.LAYER)[len(each.prompt) :]
        found = np.zeros(tiny_models.FEATURES)
        found[entries["feature"]] = entries["value"]
        np.testing.assert_allclose(found, runtime.engine.sae(sae).network.encode(states).mean(0), atol=1e-4)
    assert not later
