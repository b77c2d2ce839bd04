"""Questions to a judge model, local or behind an OpenAI-compatible endpoint. Replies are cached."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from octopus_check.errors import ClaimError, explained
from octopus_check.jobs import Sampling
from octopus_check.lab import Lab
from octopus_check.samples import Prompt
from octopus_check.syntax.closed import Closed
from octopus_check.syntax.references import Address
from octopus_check.syntax.settings import ModelSpec, Setup
from octopus_check.syntax.values import Count

KEY_VARIABLE = "OCTOPUS_CHECK_JUDGE_KEY"  # fixed, so that a study cannot choose which secret is sent
PARALLEL_REQUESTS = 8
TIMEOUT_SECONDS = 120


class JudgeSpec(Closed):
    model: ModelSpec
    """The judge: a hub id or a folder, or with `endpoint` the name that the server knows it by."""
    endpoint: Address | None = None
    """An OpenAI-compatible base address, such as `http://localhost:8000/v1`. It needs consent."""
    reply_tokens: Count = 16
    """The token budget of a reply. A judge that thinks aloud needs more."""


def without_thinking(reply: str) -> str:
    return re.sub(r"\A\s*<think>.*?(?:</think>|\Z)", "", reply, flags=re.DOTALL)


def ask(judge: JudgeSpec, questions: Sequence[str], lab: Lab) -> list[str]:
    """The judge's greedy reply to each question."""
    if judge.endpoint is None:
        return _ask_local(judge, questions, lab)
    name, endpoint = judge.model.id.name, judge.endpoint.rstrip("/")

    def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
        lab.options.require(endpoint, f"sending completions and ${KEY_VARIABLE} to {endpoint}")
        return enumerate(reply.encode() for reply in _ask_endpoint(endpoint, name, judge.reply_tokens, missing))

    stored = lab.memo.each(
        name, "judging", questions, lambda q: ("reply", endpoint, name, judge.reply_tokens, q), compute
    )
    return [reply.decode() for reply in stored]


def _ask_local(judge: JudgeSpec, questions: Sequence[str], lab: Lab) -> list[str]:
    model = lab.model_of(judge.model)
    sampling = Sampling(judge.reply_tokens, temperature=0, stop=tuple(lab.facts(model).stop))
    cells = [lab.cell(model, Setup(), Prompt.of(question), (), sampling) for question in questions]
    lab.generation.fill([(cell, 1) for cell in cells])
    return [lab.generation.samples(cell.key, 1)[0].text for cell in cells]


def _ask_endpoint(endpoint: str, model: str, tokens: int, questions: list[str]) -> Iterator[str]:
    with explained("a judge endpoint needs octopus-check's `judge` extra"):
        import openai

    key = os.environ.get(KEY_VARIABLE, "").strip()
    # Consent is for this address, so a redirect to another is not followed.
    transport = openai.DefaultHttpxClient(follow_redirects=False)
    client = openai.OpenAI(base_url=endpoint, api_key=key or "none", timeout=TIMEOUT_SECONDS, http_client=transport)

    def hidden(text: str) -> str:  # servers quote a key that they refuse
        return text.replace(key, "[key]") if key else text

    def reply(question: str) -> str:
        try:
            answer = client.chat.completions.create(
                model=model, messages=[{"role": "user", "content": question}], temperature=0, max_tokens=tokens
            )
            return hidden(answer.choices[0].message.content or "")
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ClaimError(hidden(f"the judge at {endpoint} failed: {type(error).__name__}: {error}")) from None

    with client, ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        yield from pool.map(reply, questions)
