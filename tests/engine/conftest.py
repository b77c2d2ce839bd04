"""Fixtures of the engine's tests."""

import pytest

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Cell, Edit, Sampling
from octopus_check.engine.decoding import batch
from tests.support import tiny_models
from tests.support.decoding import TINY_PROMPTS, vector


@pytest.fixture
def logits_by_stream(monkeypatch):
    """Each row's logits at each step, by the first number of its random stream."""
    seen, advance = {}, batch.BatchRows.advance

    def watched(self, logits, *rest):
        for stream, alive, own in zip(self.uniforms[:, 0].tolist(), self.alive, logits, strict=True):
            if alive:
                seen.setdefault(stream, []).append(own.cpu().clone())
        advance(self, logits, *rest)

    monkeypatch.setattr(batch.BatchRows, "advance", watched)
    return seen


@pytest.fixture
def cells(runtime, tiny):
    source, sampling = runtime.sources.model(tiny / "model"), Sampling(40, top_k=30, top_p=0.95, stop=(2, 3))
    edits = [(), (Edit(HookPoint(1), vectors=vector(tiny_models.WIDTH, 4)),)]
    return [Cell(source, prompt, own, sampling, 0) for prompt in TINY_PROMPTS for own in edits]
