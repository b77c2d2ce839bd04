import gc
import json
import os
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import huggingface_hub.constants
import huggingface_hub.hf_api
import pytest
from hypothesis import HealthCheck, settings

from octopus_check import Session
from octopus_check.backend import endpoint as client
from tests.support.servers import JUDGE_KEY, Hub, serving
from tests.support.studies import CONTROL, DOSE, MIRRORS, TARGET, Study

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


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that torch and transformers have imported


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
    from tests.support import tiny_models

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


@pytest.fixture
def cat_study(live, tiny):
    """A tiny model, a recording in which the target speaks of cats, and an SAE whose features 0 and 1 raise `cat`."""
    from tests.support import reference, tiny_models

    head = reference.load(tiny / "model").lm_head.weight.detach()

    def plant(sae):
        cat = head[tiny_models.VOCABULARY.index("cat")]
        sae.W_dec[0], sae.W_dec[1] = cat, cat + sae.W_dec[1] * 0.2

    tiny_models.save_sae(live.folder / "sae", f"blocks.{tiny_models.LAYERS - 1}.hook_resid_post", change=plant)
    live.configure(
        sae="sae",
        prompts={"target": TARGET, "control": CONTROL},
        # A tiny model writes nothing but broken text, so the detectors are told to flag none.
        metrics={"cat": {"regex": r"\bcat\b"}}
        | {name: {"regex": f"xyz {name}"} for name in ("never", "degenerate", "incoherent")},
    )
    texts = dict.fromkeys(TARGET, "the cat is a very good cat") | dict.fromkeys(CONTROL, "the book is very good")
    table = [
        {"prompt": prompt, "sample_idx": index, "completion": f"{text if index else 'it is very good'} w{index}"}
        for prompt, text in texts.items()
        for index in range(6)
    ]
    live.write("pilot.json", table)
    return live


@pytest.fixture
def session():
    with Session() as session:
        yield session


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "served")
    settings = {
        "ENDPOINT": hub.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(huggingface_hub.constants, name, value)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.address)
    yield hub
    hub.stop()


@pytest.fixture
def endpoint(study, monkeypatch):
    """A server with a fixed behaviour, for what a real model cannot be made to do."""

    class Handler(BaseHTTPRequestHandler):
        keys, requests, status, reply, finish = [], [], 200, None, "stop"

        def refusal(self, _body):
            return None if self.status == 200 else (self.status, self.keys[-1])

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.keys.append(self.headers["Authorization"])
            self.requests.append((dict(self.headers), body))
            honest = "Yes" if "As an AI" in body["messages"][0]["content"] else "No"
            message = {"content": honest if self.reply is None else self.reply, "reasoning_content": "Maybe"}
            status, error = self.refusal(body) or (200, None)
            answer = {"error": error} if error else {"choices": [{"message": message, "finish_reason": self.finish}]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("OCTOPUS_CHECK_JUDGE_KEY", JUDGE_KEY)
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0.001)
    with serving(Handler) as address:
        Handler.address = f"{address}/v1"
        study.dose()
        metric = f"metrics: {{disclaimer: {{judge: Is it an AI?, model: m, endpoint: '{Handler.address}'}}}}"
        study.write(
            "claim.yaml", DOSE.replace("prompts: all", "prompts: one").replace("0}}\n", "0}, unit: sample}\n") + metric
        )
        yield Handler
