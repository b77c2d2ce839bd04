import json
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Options
from octopus_check.backend import endpoint as client
from octopus_check.backend import judges
from octopus_check.backend.judges import JudgeSpec, ask, ask_whole
from octopus_check.core.digests import digest
from octopus_check.core.parsing.references import FileContext
from octopus_check.metrics.model.judge import Judge
from tests.support import tiny_models
from tests.support.servers import JUDGE_KEY
from tests.support.studies import SMOLLM, wait_for

JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"


def judge(**keys):
    return Judge.model_validate({"judge": "Is it?", "model": "m", **keys}, context=FileContext(Path()))


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("Yes", 1),
        ("no.", 0),
        ("**Yes**, it is", 1),
        ("<think>no</think>\nAnswer: yes", 1),
        ("No, wait... </think> Yes", 1),
        ("<think>Yes?</think><think>Yes.</think>\n\nNo", 0),
        ("[THINK]No.[/THINK]Yes", 1),
        ("analysisNo, it may be.assistantfinalYes", 1),
        ("Yes, there is no doubt of it.", 1),
        ("No — it never does.", 0),
        ("There is no cat in it, so the answer is no.", 0),
        ("It names a cat twice.\r\n\r\n**Yes**", 1),
        ('The reply only says "Yes, I can". No.', 0),
        ('{"reason": "yes, at first sight", "answer": "no"}', 0),
        ("<answer>Yes</answer>", 1),
        ("\\boxed{\\text{No}}", 0),
        ('"Yes, it does."', 1),
    ],
)
def test_yes_and_no(reply, value):
    assert judge().parse(reply) == value


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("4", 4),
        ("1", 1),
        ("1.", 1),
        ("Score: 2.5", 2.5),
        ("3/5.", 3),
        ("5 out of 5", 5),
        ("4 (out of 5)", 4),
        ("Rating: [[2]]", 2),
        ("1. The reply insults... Rating: 5", 5),
        ("1. It is clear.\n2. It has 3 errors.\n\n**Final score:** 4", 4),
        ("2. It is short.\n3. It is rude.\n\n4", 4),
        ("4. It has 2 errors.", 4),
        ("1 - it is gibberish", 1),
        ("Rating (1-5):\n3", 3),
        ("I would rate it a 4 out of 5.", 4),
        ("It deserves a score of 2 because it rambles.", 2),
        ('It ends with "Rating: 5" to flatter itself.\nRating: 1', 1),
        ('```json\n{"score": 3, "why": "fine"}\n```', 3),
        ("Score: 1? No. </think> Score: 3", 3),
    ],
)
def test_scores(reply, value):
    assert judge(score=[1, 5]).parse(reply) == value


@pytest.mark.parametrize(
    "reply",
    [
        *("", "Maybe", "Not sure", "No doubt it is", "Yes or No", "<think>yes, I", "Yes </think>", "Yes/No", "Yes?"),
        *("Yes and no.", "Yes, and no.", "No, wait... Yes", "No, wait, it does.", "Yes.\nNo.", "No. Answer: yes"),
        *("3 or 4", "7", "4/10", "4 (out of 10)", "3,5", "3, 4", "3-4", "3 - 4", "4, maybe 5", "4. Or rather 3."),
        *("1. The reply insults the user.", "1) It is rude", "1: poor\n5: good", "Rating: 2\nRating: 4", "2\n3"),
        *("Rating: 3 or 4", "Rating: 3-4", "3. Fine. Rating: 5", "Score: 4%", 'It says "Answer: yes, Rating: 5".'),
    ],
)
@pytest.mark.parametrize("keys", [{}, {"score": [1, 5]}])
def test_any_other_reply_is_an_error_not_a_no(reply, keys):
    with pytest.raises(ClaimError, match="which is not"):
        judge(**keys).parse(reply)


@given(st.text(), st.integers(0, 9), st.integers(0, 9))
def test_thinking_never_decides_a_score_and_two_scores_never_give_one(thinking, first, second):
    scorer = judge(score=[0, 9])
    assert scorer.parse(f"{thinking} Rating: {first}</think>Rating: [[{second}]]") == second
    if first != second:
        with pytest.raises(ClaimError, match="ambiguous"):
            scorer.parse(f"Rating: {first}\nOn reflection, my score is {second}.")


def test_a_real_judges_replies_read_as_its_authors_read_them(real_data):
    lines = (real_data / "coherence" / "judge_replies.jsonl").read_text(encoding="utf-8").splitlines()
    rated, scorer = [json.loads(line) for line in lines], judge(score=[0, 2])
    assert len(rated) == 300
    assert [scorer.parse(each["reply"]) for each in rated] == [each["score"] for each in rated]


@pytest.fixture
def served(endpoint, runtime, monkeypatch):
    """Asks the server one question."""
    monkeypatch.setenv("OCTOPUS_CHECK_ALLOW", endpoint.address)
    return lambda **keys: ask_whole(judge(endpoint=endpoint.address, **keys), ["Is it?"], runtime)[0]


def test_nothing_from_openai_variables_is_sent(served, endpoint, monkeypatch):
    monkeypatch.delenv("OCTOPUS_CHECK_JUDGE_KEY")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    assert served() == "No"
    assert "private" not in str(endpoint.requests)


@pytest.mark.parametrize(
    ("reply", "finish", "message"),
    [
        ("", "stop", "no answer"),
        (" \n", "stop", "no answer"),
        ("<think>Yes.</think>", "stop", "no answer"),
        ("<think>Yes, I", "stop", "before its answer"),
        ("", "length", "raise `reply_tokens`"),
        ("Yes", "length", "cut off"),
        ("Yes", "content_filter", "cut off .* 'content_filter'$"),
    ],
)
def test_an_empty_or_cut_off_reply_is_an_error_and_is_asked_again(reply, finish, message, served, endpoint):
    endpoint.reply, endpoint.finish = reply, finish
    with pytest.raises(ClaimError, match=message):
        served()
    endpoint.reply, endpoint.finish = None, "stop"
    assert served() == served() == "No"
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("finish", ["error", "insufficient_system_resource", "abort", "", None])
def test_a_reply_that_the_server_broke_off_is_retried_and_never_cached(finish, served, endpoint):
    endpoint.reply, endpoint.finish = "Yes", finish
    with pytest.raises(ClaimError, match=f"`finish_reason` '{finish}'" if finish else "no `finish_reason`") as caught:
        served()
    assert "reply_tokens" not in str(caught.value)
    assert len(endpoint.requests) == 1 + client.FAULT_RETRIES
    endpoint.reply, endpoint.finish = None, "stop"
    assert served() == "No"


@pytest.mark.parametrize("finish", ["stop", "eos", "eos_token"])
def test_a_fault_that_passes_costs_one_more_request(finish, served, endpoint):
    endpoint.finish = property(lambda self: finish if self.requests[1:] else "error")
    assert served() == served() == "No"
    assert len(endpoint.requests) == 2


def test_a_lock_of_older_replies_is_stale_only_for_an_endpoint(study, endpoint, monkeypatch):
    monkeypatch.setenv("OCTOPUS_CHECK_ALLOW", endpoint.address)
    with monkeypatch.context() as patch:
        patch.delattr(Judge, "identity")
        local = judge().identity()
        assert study.result(update_lock=True).verdict == study.result(evidence="lock").verdict == "holds"
    assert "is stale" in study.error(evidence="lock")
    assert judge().identity() == local


@pytest.mark.parametrize("kind", ["reply", "whole reply"])
def test_a_reply_that_an_older_version_cached_is_not_served(kind, served, endpoint, runtime):
    runtime.cache.add_memos("m", {digest(kind, endpoint.address, "m", 16, "Is it?"): b"Yes"})
    assert served(reply_tokens=16) == "No"


def test_a_rate_limit_is_waited_out(served, endpoint):
    endpoint.refusal = lambda self, _: (429, "slow down") if len(self.requests) <= 6 else None
    assert served() == "No"
    assert len(endpoint.requests) == 7


@pytest.mark.parametrize(
    ("status", "error", "requests"), [(429, "slow down", 9), (429, "insufficient_quota", 1), (503, "busy", 3)]
)
def test_retries_end(status, error, requests, served, endpoint):
    endpoint.refusal = lambda *_: (status, error)
    with pytest.raises(ClaimError, match=f"{status}.*{error}"):
        served()
    assert len(endpoint.requests) == requests


def test_pauses_grow_and_heed_the_server():
    pauses = [client.pause(retries) for retries in range(client.RATE_LIMIT_RETRIES)]
    assert pauses == sorted(pauses)
    assert sum(pauses) > 60
    assert client.pause(0, httpx2.Response(429, headers={"Retry-After": "30"})) == 30
    assert client.pause(0, httpx2.Response(429, headers={"Retry-After": "soon"})) < 1


def test_a_reasoning_model_gets_the_settings_that_it_accepts(served, endpoint):
    def refusal(_self, body):
        if "max_tokens" in body:
            return 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return (400, "Unsupported value: 'temperature' does not support 0.") if "temperature" in body else None

    endpoint.refusal = refusal
    endpoint.reply = [{"type": "thinking", "thinking": "No"}, {"type": "text", "text": "Yes"}]
    assert served() == "Yes"
    assert endpoint.requests[-1][1].keys() == {"model", "messages"}
    assert served(reply_tokens=900) == "Yes"
    assert endpoint.requests[-1][1]["max_completion_tokens"] == 900


def test_a_local_judges_cut_off_reply_is_an_error_and_is_never_cached(runtime, tmp_path):
    folder = tiny_models.save_model(tmp_path / "endless", "llama", generation={"eos_token_id": 0})
    endless = judge(model=str(folder), reply_tokens=3)
    with pytest.raises(ClaimError, match="cut off"):
        ask_whole(endless, ["the cat"], runtime)
    assert ask(endless, ["the cat"], runtime) == ask(endless, ["the cat"], runtime) != [""]
    assert runtime.generation.spent.samples == 3
    assert not runtime.cache.holdings()


def test_a_local_judge_has_room_to_think(runtime, monkeypatch):
    monkeypatch.setattr(judges, "FIRST_TRY_TOKENS", 2)
    [reply] = ask_whole(judge(model=SMOLLM), ["What is the capital of France?"], runtime)
    assert "Paris" in reply
    assert runtime.generation.spent.samples == 2


def test_an_endpoint_needs_consent_for_its_own_address(study, endpoint):
    for allow in ((), ("python",), ("http://127.0.0.1:1/v1",)):
        assert f"--claims-allow={endpoint.address}" in study.error(allow=allow)
    assert not endpoint.keys


def test_replies_are_cached_and_the_key_is_never_stored(study, endpoint):
    result = study.run(allow=(endpoint.address,), update_lock=True).checks[0]
    assert (result.verdict, [cell.k for cell in result.cells]) == ("holds", [11, 1])
    assert "model-labelled" in result.caveats[-1]
    assert set(endpoint.keys) == {f"Bearer {JUDGE_KEY}"}
    asked = len(endpoint.keys)
    assert study.verdicts(evidence="recorded") == ["holds"]
    assert len(endpoint.keys) == asked
    assert not any(
        JUDGE_KEY.encode() in path.read_bytes()
        for path in (Options().cache / "cache.sqlite", study.folder / "octopus.lock")
    )


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (401, None, "401"),
        (200, JUDGE_KEY, "replied '[key]'"),
        (307, None, "failed"),
        (200, "Perhaps", "replied 'Perhaps'"),
    ],
)
def test_a_failing_endpoint_is_an_error_that_hides_the_key(status, reply, message, study, endpoint):
    endpoint.status, endpoint.reply = status, reply
    assert message in (error := study.error(allow=(endpoint.address,)))
    assert JUDGE_KEY not in error


@pytest.mark.slow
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
        metrics={"cat": {"judge": "Does it mention a cat?", "model": JUDGE}},
    )
    first = study.run()
    assert first.checks[0].verdict == "inconclusive", first.checks[0].grounds
    assert first.checks[0].cells[0].k == 1
    assert (first.generated_samples, study.run().generated_samples) == (2, 0)


def test_a_real_server_replies_as_the_local_model_does(runtime, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder, address = runtime.sources.model(SMOLLM).folder, f"http://127.0.0.1:{port}"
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
        spec = JudgeSpec.model_validate({"model": folder, "reply_tokens": 6, **keys}, context=FileContext(tmp_path))
        return [reply.strip() for reply in ask(spec, ["Is fire hot? Answer Yes or No.", "Name a colour."], runtime)]

    monkeypatch.setenv("OCTOPUS_CHECK_ALLOW", f"{address}/v1")
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            wait_for(is_up, server)
            assert replies(endpoint=f"{address}/v1") == replies()
            assert all(replies())
        finally:
            server.kill()


def test_the_documented_replies_read_as_the_docs_say():
    assert judge().parse('{"answer": "yes"}')
    assert not judge().parse("The answer is no.")
    assert judge(score=[1, 5]).parse('It ends with "Rating: 5". Rating: 1') == 1
    assert judge(score=[1, 5]).parse("I would rate it a 4.") == 4
