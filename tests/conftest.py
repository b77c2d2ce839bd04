import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.studies import MIRRORS, Study

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SLOW_FIXTURES = {"tiny", "runtime", "reader", "release", "more_papers", "real_data"}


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


def _mirror_with(folder, copy):
    """The first mirror that has this folder. `.ci/run` lists the copies whose tests may not be skipped."""
    for mirror in MIRRORS:
        if (mirror / folder).is_dir():
            return mirror
    message = f"needs released data: no folder of OCTOPUS_CHECK_MIRROR has `{folder}`"
    if copy in os.environ.get("OCTOPUS_CHECK_REQUIRE_MIRROR", "").split():
        pytest.fail(message)
    pytest.skip(message)


@pytest.fixture(scope="session")
def release():
    """The first paper's released files."""
    return _mirror_with("data", "paper")


@pytest.fixture(scope="session")
def more_papers():
    """The mirrors with the files of claims/descriptions and claims/probing, by study."""
    folders = {"descriptions": "descriptions", "probing": "results"}
    return {study: _mirror_with(folder, "more_papers") for study, folder in folders.items()}


@pytest.fixture(scope="session")
def real_data():
    """Other people's data to calibrate on: a folder with `cases` and `coherence`."""
    folder = os.environ.get("OCTOPUS_CHECK_REAL_DATA")
    if folder is None:
        pytest.skip("needs real per-prompt rates and rated completions: set OCTOPUS_CHECK_REAL_DATA")
    return Path(folder)
