"""Fixtures of the back end's tests."""

import pytest

from tests.support.caches import LOOSE_CHECK, stored_samples


@pytest.fixture
def long_run(live, tmp_path):
    """A claim of many batches, and the samples of an unbroken run."""
    live.configure(layer=1, sampling={"temperature": 1, "max_new_tokens": 60})
    live.claim({"s": {"random": 2, "coefficients": [4], "prompts": "all", "samples": 250}}, LOOSE_CHECK)
    assert live.run(cache=tmp_path / "unbroken").generated_samples == 4000
    return stored_samples(tmp_path / "unbroken")
