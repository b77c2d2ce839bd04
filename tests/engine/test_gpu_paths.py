"""The GPU's kernels on every architecture, and the choice of a path there."""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import pytest
import torch

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Cell, Edit, Request, Sampling
from octopus_check.core.errors import ClaimError
from octopus_check.engine import Engine
from octopus_check.engine.decoding import batch, memory, paths
from octopus_check.engine.decoding.decoder import Decoder
from octopus_check.engine.decoding.runners import FastRunner
from octopus_check.engine.model.network import FAST_ARCHITECTURES
from tests.support import tiny_models
from tests.support.decoding import TINY_PROMPTS, assert_parity, generate, tokens_of, vector
from tests.support.tiny_models import save_trained_looking

pytestmark = pytest.mark.slow

CUDA = torch.cuda.is_available()
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cuda" if CUDA else "cpu"
needs_cuda = pytest.mark.skipif(not CUDA, reason="needs a CUDA device")
# Widths and groups that are no power of two, and every bias.
ODD = {"hidden_size": 72, "num_attention_heads": 6, "head_dim": 12, "attention_bias": True, "mlp_bias": True}
MODELS = {name: (name, {}) for name in sorted(FAST_ARCHITECTURES)} | {
    "odd": ("llama", ODD),
    "gelu": ("llama", {"hidden_act": "gelu"}),
}


@pytest.fixture
def trials(monkeypatch):
    """Makes a CPU choose its path as a GPU does."""
    monkeypatch.setattr(paths, "UNTRIED_DEVICES", ())
    monkeypatch.setitem(paths.DEFAULTS, "cpu", paths.DEFAULTS["cuda"])


@pytest.fixture
def requests(runtime, tiny):
    return [
        Request(Cell(runtime.sources.model(tiny / "model"), prompt, (), Sampling(20), 0), (0, 1))
        for prompt in TINY_PROMPTS
    ]


def decoder_of(requests, path, engine=None):
    engine = engine or Engine(DEVICE)
    return Decoder(engine.model(requests[0].cell.model), requests, engine.sae, path)


if CUDA or INTERPRETED:

    @pytest.mark.parametrize("name", MODELS)
    def test_kernels_give_the_plain_paths_logits(name, runtime, tmp_path, monkeypatch):
        monkeypatch.setattr(paths, "KERNEL_DEVICES", (DEVICE,))
        monkeypatch.setattr("octopus_check.engine.model.network.can_pack", lambda *_: False)
        architecture, changes = MODELS[name]
        model = Engine(DEVICE).model(runtime.sources.model(save_trained_looking(tmp_path, architecture, **changes)))
        assert max(paths.errors(model, partial(paths.runner_for, "graphs"), TINY_PROMPTS[::3]).values()) < 1e-4
        assert type(paths.runner_for("graphs", model, None, 2)).__name__ == "KernelRunner"

    def test_kernels_give_the_plain_paths_samples_when_steered_inside_a_qwen3_block(runtime, tmp_path, monkeypatch):
        monkeypatch.setattr(paths, "KERNEL_DEVICES", (DEVICE,))
        monkeypatch.setattr("octopus_check.engine.model.network.can_pack", lambda *_: False)
        source = runtime.sources.model(save_trained_looking(tmp_path, "qwen3"))
        hooks = [HookPoint.at(1, place) for place in ("embed", "z", "attn_out", "resid_mid", "mlp_out")]
        edits = tuple(Edit(hook, vectors=vector(runtime.backend.width_at(source, hook), 3)) for hook in hooks)
        cells = [Cell(source, TINY_PROMPTS[0], edits, Sampling(4, temperature=0), 0)]
        [found], [expected] = (generate(Engine(DEVICE, path), cells).values() for path in ("graphs", "plain"))
        assert found.tokens == expected.tokens
        assert found.cosine == pytest.approx(expected.cosine, abs=1e-4)

else:

    @pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
    def test_kernels_in_tritons_interpreter():
        # Triton chooses its interpreter as it is imported, so that takes a process of its own.
        chosen = "kernels_give and (qwen3 or gemma2 or gpt_neox or odd)"
        command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
        run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
        assert "5 passed" in run.stdout, run.stdout


@needs_cuda
@pytest.mark.parametrize("architecture", tiny_models.ARCHITECTURES)
def test_every_architecture_equals_generate(architecture, runtime, tmp_path):
    source = runtime.sources.model(save_trained_looking(tmp_path, architecture))
    assert_parity(
        runtime, source, TINY_PROMPTS[::3], 1, 6, {}, ("plain", "fast", "graphs"), new_tokens=20, device="cuda"
    )


@needs_cuda
@pytest.mark.parametrize("settings", [{"top_k": 30}, {"top_p": 0.9, "min_p": 0.02, "repetition_penalty": 1.3}])
def test_samples_are_the_cpus_as_rows_join_and_leave(settings, runtime, tiny, monkeypatch):
    sampling, edits = (
        Sampling(60, stop=(2,), **settings),
        [(), (Edit(HookPoint(1), vectors=vector(tiny_models.WIDTH, 4)),)],
    )
    cells = [
        Cell(runtime.sources.model(tiny / "model"), prompt, own, sampling, 0)
        for prompt in TINY_PROMPTS
        for own in edits
    ]
    expected = tokens_of(generate(Engine("cpu"), cells, samples=9))
    monkeypatch.setitem(memory.MOST_ROWS, "cuda", 23)
    assert tokens_of(generate(Engine("cuda", "graphs"), cells, samples=9)) == expected


def test_the_default_is_graphs_and_is_tried_once_for_a_model(trials, requests, monkeypatch):
    engine, tried, errors = Engine(DEVICE), [], paths.errors
    monkeypatch.setattr(paths, "errors", lambda *given: tried.extend(given[1].args) or errors(*given))
    assert [decoder_of(requests, "auto", engine).path for _ in range(2)] == ["graphs", "graphs"]
    assert tried == ["graphs"]


def test_a_path_that_computes_something_else_is_not_used(trials, requests, monkeypatch):
    step = FastRunner.step
    monkeypatch.setattr(FastRunner, "step", lambda self, tokens, at, duplicates: step(self, tokens, at + 1, duplicates))
    with pytest.warns(UserWarning, match="off the plain path") as warned:
        assert decoder_of(requests, "auto").path == "plain"
    assert len(warned) == 2
    with pytest.raises(ClaimError, match=r"the `fast` engine cannot run .* Leave out --claims-engine"):
        decoder_of(requests, "fast")


def test_a_failed_capture_leaves_the_fast_path_working(trials, requests, monkeypatch):
    captured = batch.captured

    def with_a_visit_to_the_host(step, device):
        if device.type != "cuda":
            raise RuntimeError("operation not permitted when stream is capturing")
        return captured(lambda: step().cpu(), device)

    expected = [tick.finished for tick in decoder_of(requests, "fast").run()]
    monkeypatch.setattr(batch, "captured", with_a_visit_to_the_host)
    with pytest.warns(UserWarning, match="the `graphs` engine cannot run"):
        decoder = decoder_of(requests, "auto")
    assert decoder.path == "fast"
    assert [tick.finished for tick in decoder.run()] == expected


def test_dynamic_rope_is_never_captured(trials, runtime, tmp_path):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    source = runtime.sources.model(tiny_models.save_model(tmp_path, "llama", rope_parameters=rope))
    assert decoder_of([Request(Cell(source, (1, 5), (), Sampling(20), 0), (0,))], "auto").path == "fast"
