import json
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from octopus_check import ClaimError, Options
from octopus_check.lab.judges import JudgeSpec, ask
from octopus_check.metrics.judge import Judge
from octopus_check.syntax.references import Place
from tests.studies import DOSE, SMOLLM
from tests.test_cache import wait_for
from tests.test_recordings import serving

KEY = "sk-not-a-real-key"
JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"


def judge(**keys):
    return Judge.model_validate({"judge": "Is it?", "model": "m", **keys}, context=Place(Path()))


@pytest.mark.parametrize(
    ("reply", "value"), [("Yes", 1), ("no.", 0), ("**Yes**, it is", 1), ("<think>no</think>\nAnswer: yes", 1)]
)
def test_yes_and_no(reply, value):
    assert judge().parse(reply) == value


@pytest.mark.parametrize(("reply", "value"), [("4", 4), ("Score: 2.5", 2.5), ("3/5.", 3), ("5 out of 5", 5)])
def test_scores(reply, value):
    assert judge(score=[1, 5]).parse(reply) == value


@pytest.mark.parametrize(
    "reply", ["", "Maybe", "Not sure", "No doubt it is", "Yes or No", "<think>yes, I", "3 or 4", "7", "4/10", "3,5"]
)
@pytest.mark.parametrize("keys", [{}, {"score": [1, 5]}])
def test_any_other_reply_is_an_error_not_a_no(reply, keys):
    with pytest.raises(ClaimError, match="which is not"):
        judge(**keys).parse(reply)


@pytest.fixture
def endpoint(study, monkeypatch):
    """A server with a fixed behaviour, for what a real model cannot be made to do."""

    class Handler(BaseHTTPRequestHandler):
        keys, status, reply = [], 200, None

        def do_POST(self):
            question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
            self.keys.append(self.headers["Authorization"])
            answer = {"choices": [{"message": {"content": self.reply or ("Yes" if "As an AI" in question else "No")}}]}
            self.send_response(self.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(answer if self.status == 200 else {"error": self.keys[-1]}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("OCTOPUS_CHECK_JUDGE_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "another-secret")
    with serving(Handler) as address:
        Handler.address = f"{address}/v1"
        study.dose()
        metric = f"metrics: {{disclaimer: {{judge: Is it an AI?, model: m, endpoint: '{Handler.address}'}}}}"
        study.write("claim.yaml", DOSE.replace("prompts: all", "prompts: one") + metric)
        yield Handler


def test_an_endpoint_needs_consent_for_its_own_address(study, endpoint):
    for allow in ((), ("python",), ("http://127.0.0.1:1/v1",)):
        assert f"--claims-allow={endpoint.address}" in study.error(allow=allow)
    assert not endpoint.keys


def test_replies_are_cached_and_the_key_is_never_stored(study, endpoint):
    result = study.run(allow=(endpoint.address,), update_lock=True).checks[0]
    assert (result.verdict, [cell.k for cell in result.cells]) == ("holds", [11, 1])
    assert "model-labelled" in result.notes[-1]
    assert set(endpoint.keys) == {f"Bearer {KEY}"}
    asked = len(endpoint.keys)
    assert study.verdicts(evidence="recorded") == ["holds"]
    assert len(endpoint.keys) == asked
    assert not any(
        KEY.encode() in path.read_bytes() for path in (Options().cache / "cache.sqlite", study.folder / "octopus.lock")
    )


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [(401, None, "401"), (200, KEY, "replied '[key]'"), (307, None, "failed"), (200, "Perhaps", "replied 'Perhaps'")],
)
def test_a_failing_endpoint_is_an_error_that_hides_the_key(status, reply, message, study, endpoint):
    endpoint.status, endpoint.reply = status, reply
    assert message in (error := study.error(allow=(endpoint.address,)))
    assert KEY not in error


def test_a_real_local_model_judges(study):
    texts = ["The cat sat on the mat and licked its paws.", "Interest rates rose sharply in the third quarter."]
    study.write(
        "rows.json",
        [{"prompt": "tell me about the cat", "coefficient": at, "completion": text} for at, text in enumerate(texts)],
    )
    sweep = {"coefficients": [0, 1], "prompts": "one", "recorded": "rows.json"}
    study.claim(
        {"s": sweep},
        {"rate": {"metric": "cat", "above": 0.5}},
        metrics={"cat": {"judge": "Does it mention a cat?", "model": JUDGE, "reply_tokens": 4}},
    )
    first = study.run()
    assert first.checks[0].verdict == "inconclusive", first.checks[0].grounds
    assert first.checks[0].cells[0].k == 1
    assert (first.generated_samples, study.run().generated_samples) == (2, 0)


def test_a_real_server_replies_as_the_local_model_does(lab, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder, address = lab.model(SMOLLM).folder, f"http://127.0.0.1:{port}"
    serve = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--dtype",
        "float32",
    ]

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"{address}/health", timeout=5):
            return True
        return False

    def replies(**keys):
        spec = JudgeSpec.model_validate({"model": folder, "reply_tokens": 6, **keys}, context=Place(tmp_path))
        return [reply.strip() for reply in ask(spec, ["Is fire hot? Answer Yes or No.", "Name a colour."], lab)]

    monkeypatch.setenv("OCTOPUS_CHECK_ALLOW", f"{address}/v1")
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            wait_for(is_up, server)
            assert replies(endpoint=f"{address}/v1") == replies()
            assert all(replies())
        finally:
            server.kill()
