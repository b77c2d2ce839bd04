"""The most bytes that torch holds while decoding, against the budget that the engine was given."""

import itertools
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from torch.profiler import ProfilerActivity, profile

from benchmarks.common import SMOLLM, row
from octopus_check import Options
from octopus_check.backend.runtime import Runtime
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Cell, Edit, Request, Sampling
from octopus_check.engine import Engine
from octopus_check.engine.decoding import memory

MB = 10**6
WIDE_FEATURES = 32_768
# (cells, samples in each, prompt tokens, sampling, whether it clamps)
CASES = {
    "long prompts": (8, 1, 200, Sampling(2, top_k=50), False),
    "many rows": (2, 40, 12, Sampling(8, top_k=50), False),
    "no top-k, with a penalty": (2, 40, 12, Sampling(3, top_p=0.9, repetition_penalty=1.1), False),
    "a clamp with 32,768 features": (3, 2, 150, Sampling(2, top_k=50), True),
}


def peak_bytes(engine, requests, budget):
    """Beside the weights."""
    source = requests[0].cell.model
    engine.model(source)
    for edit in requests[0].cell.edits:
        engine.sae(edit.sae)
    with (
        patch.object(memory, "usable_bytes", lambda _: budget),
        profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler,
    ):
        finished = sum(len(tick.finished) for tick in engine.generate(source, requests))
    assert finished == sum(len(request.indices) for request in requests)
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


def requests_of(source, cells, samples, length, sampling, sae=None, layer=1):
    edits = (Edit(HookPoint(layer), "clamp", levels=(1.0,), features=(3,), sae=sae),) if sae else ()
    prompts = np.random.default_rng(0).integers(5, 80, (cells, length)).tolist()
    return [Request(Cell(source, tuple(prompt), edits, sampling, 0), tuple(range(samples))) for prompt in prompts]


def save_wide_sae(folder, width, features, layer=1):
    from sae_lens import StandardSAE, StandardSAEConfig
    from sae_lens.saes.sae import SAEMetadata

    metadata = SAEMetadata(hook_name=f"blocks.{layer}.hook_resid_post")
    StandardSAE(StandardSAEConfig(d_in=width, d_sae=features, metadata=metadata)).save_model(folder)
    return folder


def main(budget=100 * MB):
    with tempfile.TemporaryDirectory() as folder:
        runtime = Runtime(Options(cache=Path(folder)))
        source = runtime.sources.model(SMOLLM)
        sae = runtime.sources.sae(save_wide_sae(Path(folder) / "sae", 576, WIDE_FEATURES))
        engines = [Engine("cpu", path) for path in ("fast", "plain")]
        row(f"MB at the peak, with a budget of {budget // MB}", "fast", "plain")
        for name, (*shape, clamps) in CASES.items():
            requests = requests_of(source, *shape, sae if clamps else None)
            row(name, *(round(peak_bytes(engine, requests, budget) / MB) for engine in engines))
        runtime.close()


if __name__ == "__main__":
    main()
