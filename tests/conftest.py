import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.studies import MIRROR, Study

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SLOW_FIXTURES = {"tiny", "runtime", "reader", "release", "real_data"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    for name in ("OCTOPUS_CHECK_MIRROR", "OCTOPUS_CHECK_ALLOW", "OCTOPUS_CHECK_JUDGE_KEY", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OCTOPUS_CHECK_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A study with prompts and a metric, for recordings."""
    monkeypatch.chdir(tmp_path)
    return Study(tmp_path / "study")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder with a tiny Llama in `model` and an SAE for it in `sae`."""
    from tests import tiny_models

    folder = tmp_path_factory.mktemp("tiny")
    tiny_models.save_model(folder / "model", "llama")
    tiny_models.save_sae(folder / "sae")
    return folder


@pytest.fixture
def live(study, tiny):
    """A study of the tiny model."""
    study.configure(model=str(tiny / "model"), sae=str(tiny / "sae"), sampling={"temperature": 1, "max_new_tokens": 12})
    return study


@pytest.fixture
def runtime():
    from octopus_check import Options
    from octopus_check.backend.runtime import Runtime

    runtime = Runtime(Options(device="cpu"))
    yield runtime
    runtime.close()


@pytest.fixture(scope="session")
def release():
    """The paper's released files."""
    if MIRROR is None or not (Path(MIRROR) / "data").is_dir():
        if os.environ.get("OCTOPUS_CHECK_REQUIRE_MIRROR"):
            pytest.fail(f"OCTOPUS_CHECK_MIRROR is {MIRROR}, which does not hold the paper's release")
        pytest.skip("needs the paper's released data: set OCTOPUS_CHECK_MIRROR to a copy of it")
    return Path(MIRROR).resolve()


@pytest.fixture(scope="session")
def real_data():
    """Other people's data to calibrate on: a folder with `cases` and `coherence`."""
    folder = os.environ.get("OCTOPUS_CHECK_REAL_DATA")
    if folder is None:
        pytest.skip("needs real per-prompt rates and rated completions: set OCTOPUS_CHECK_REAL_DATA")
    return Path(folder)
