"""Decoding stays within its budget, and the budget within the system's limits."""

import pytest
import torch

from benchmarks.engine.memory import MB, peak_bytes, requests_of, save_wide_sae
from octopus_check.core.data.requests import Exchange, Sampling
from octopus_check.core.errors import ClaimError
from octopus_check.engine import Engine
from octopus_check.engine.decoding import memory
from octopus_check.engine.decoding.runners import FastRunner, PlainRunner
from octopus_check.engine.loading import cgroups, devices
from octopus_check.engine.model import passes
from tests.support import tiny_models
from tests.support.decoding import generate, tokens_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("path", ["fast", "plain"])
@pytest.mark.parametrize(
    ("architecture", "changes", "shape", "features"),
    [
        ("llama", {}, (24, 1, 200, Sampling(2)), 0),
        ("gemma2", {}, (8, 1, 150, Sampling(2)), 0),
        ("llama", {}, (4, 60, 20, Sampling(16, stop=tuple(range(5)))), 0),
        ("llama", {"vocab_size": 8000}, (2, 30, 5, Sampling(3, top_p=0.9, repetition_penalty=1.1)), 0),
        ("llama", {}, (6, 2, 200, Sampling(2)), 8192),
    ],
    ids=["long prompts", "eager attention", "many rows", "sampling", "clamp"],
)
def test_the_measured_peak_is_within_the_budget(architecture, changes, shape, features, path, runtime, tmp_path):
    source = runtime.sources.model(tiny_models.save_model(tmp_path / "model", architecture, **changes))
    sae = runtime.sources.sae(save_wide_sae(tmp_path / "sae", tiny_models.WIDTH, features)) if features else None
    engine, requests, budget = Engine("cpu", path), requests_of(source, *shape, sae), 3 * MB
    assert budget / 8 < peak_bytes(engine, requests, budget) <= budget


def test_the_free_memory_is_the_least_of_all_limits(monkeypatch):
    monkeypatch.setattr(cgroups, "headroom", lambda: [5000, 1000])
    assert memory.usable_bytes(torch.device("cpu")) == 1000 * memory.USABLE_SHARE
    monkeypatch.setattr(devices, "_sharers", 1)
    assert devices.join_workers(3, 4, "cpu") == "cpu"
    assert memory.usable_bytes(torch.device("cpu")) == int(250 * memory.USABLE_SHARE)


@pytest.mark.parametrize(
    ("runner", "message"),
    [
        (PlainRunner, "Invalid buffer size: 18.00 GB"),
        (PlainRunner, "MPS backend out of memory (MPS allocated: 17.00 GB)"),
        (FastRunner, "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_other_devices_words_for_it_halve_the_batch(runner, message, cells, monkeypatch):
    engine, prefill, sizes = Engine("cpu", "plain" if runner is PlainRunner else "fast"), runner.prefill, []
    expected = tokens_of(generate(engine, cells[:1], samples=8))

    def small(self, prompts, condition, counts):
        sizes.append(sum(counts))
        if sum(counts) > 2:
            raise RuntimeError(message)
        return prefill(self, prompts, condition, counts)

    monkeypatch.setattr(runner, "prefill", small)
    assert tokens_of(generate(engine, cells[:1], samples=8)) == expected
    assert sizes[:3] == [8, 4, 2]


def test_no_memory_for_one_text_suggests_a_dtype(runtime, tiny, monkeypatch):
    monkeypatch.setattr(passes.Shared, "nodes", lambda *_: torch.empty(2**50))
    with pytest.raises(ClaimError, match=r"too little memory for one text .*`dtype: bfloat16`"):
        runtime.backend.mean_nll(runtime.sources.model(tiny / "model"), [Exchange((1, 5), (6, 7))])
