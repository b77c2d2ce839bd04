"""Fixtures of the back end's tests."""

import pytest

from tests.support.caches import LOOSE_CHECK, stored_samples


@pytest.fixture(scope="session")
def unbroken_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("unbroken")


@pytest.fixture
def long_run(live, unbroken_cache):
    """A claim of many batches, and the samples of an unbroken run."""
    live.configure(layer=1, sampling={"temperature": 1, "max_new_tokens": 60})
    live.claim({"s": {"random": 2, "coefficients": [4], "prompts": "all", "samples": 250}}, LOOSE_CHECK)
    live.run(cache=unbroken_cache)
    samples = stored_samples(unbroken_cache)
    assert len(samples) == 4000
    return samples
