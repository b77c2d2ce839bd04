"""A client for the chat completions of an OpenAI-compatible server.

It does not use OpenAI's own library, which sends headers from `OPENAI_*` variables to whatever address it is given.
"""

import json
import logging
import os
import random
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2

from octopus_check.core.errors import KEY_VARIABLE, ClaimError, without_key

logger = logging.getLogger(__name__)
PARALLEL_REQUESTS = 8
TIMEOUT = httpx2.Timeout(600, connect=10)  # a reasoning model sends nothing while it thinks
TOO_MANY_REQUESTS, BAD_REQUEST = 429, 400
PASSING_FAULTS = (408, 500, 502, 503, 504, 529)
# The pauses double, so those after a 429 outlast a limit that is counted by the minute.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 120
RATE_LIMIT_RETRIES, FAULT_RETRIES = 8, 2
# Values of `finish_reason`. Together and older versions of TGI have their own words for `stop`.
WHOLE = ("stop", "eos", "eos_token")
OUT_OF_TOKENS = "length"
LASTING = (OUT_OF_TOKENS, "content_filter", "tool_calls", "function_call")  # asking again would end the same way


class Completion(NamedTuple):
    text: str
    finish_reason: str | None

    @property
    def finished(self) -> bool:
        return self.finish_reason in WHOLE

    @property
    def fault(self) -> str | None:
        """What cut it off, unless that was the token budget."""
        if self.finished or self.finish_reason == OUT_OF_TOKENS:
            return None
        if self.finish_reason is None:
            return "the server gave no `finish_reason`, so it may not be whole"
        return f"the server ended it with the `finish_reason` {self.finish_reason!r}"


class Endpoint:
    def __init__(self, address: str, model: str, reply_tokens: int | None) -> None:
        self.address, self.model = address, model
        self.key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise ClaimError(f"${KEY_VARIABLE} holds a character that no key has; copy the key again")
        self.settings: dict[str, int] = {"temperature": 0}
        if reply_tokens is not None:
            self.settings["max_tokens"] = reply_tokens
        self.stopped = threading.Event()

    def completions(self, questions: Sequence[str]) -> Generator[Completion, None, None]:
        """In the questions' order. Once the caller stops reading, no more are asked."""
        headers = {"Authorization": f"Bearer {self.key or 'none'}", "Content-Type": "application/json"}
        # Consent is for this address, so a redirect to another is not followed.
        client = httpx2.Client(headers=headers, timeout=TIMEOUT, follow_redirects=False)
        with client, ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            try:
                yield from pool.map(lambda question: self._complete(client, question), questions)
            finally:
                self.stopped.set()

    def _complete(self, client: httpx2.Client, question: str) -> Completion:
        """A server can also fail in the middle of a reply, and still answer with the status 200."""
        retries = 0
        while True:
            completion = self._ask(client, question)
            is_final = completion.finished or completion.finish_reason in LASTING
            if is_final or not self._waits_to_retry(retries, FAULT_RETRIES, completion.fault):
                return completion
            retries += 1

    def _ask(self, client: httpx2.Client, question: str) -> Completion:
        while True:
            settings = self.settings
            body = {"model": self.model, "messages": [{"role": "user", "content": question}], **settings}
            response = self._post(client, body)
            if response.is_success:
                return self._read(response)
            accepted = _without_refused(settings, response)
            if accepted == settings:
                raise self._failure(f"status {response.status_code}: {response.text}")
            self.settings = accepted

    def _post(self, client: httpx2.Client, body: dict[str, Any]) -> httpx2.Response:
        """The server's response, after waiting out a rate limit or a passing fault."""
        retries = 0
        while True:
            try:
                response = client.post(f"{self.address}/chat/completions", content=json.dumps(body))
            except httpx2.HTTPError as error:
                if not self._waits_to_retry(retries, FAULT_RETRIES, type(error).__name__):
                    raise self._failure(f"{type(error).__name__}: {error}") from None
            else:
                status = f"status {response.status_code}"
                if not self._waits_to_retry(retries, _retries_for(response), status, response):
                    return response
            retries += 1

    def _waits_to_retry(
        self, retries: int, most: int, cause: str | None, response: httpx2.Response | None = None
    ) -> bool:
        """Pauses before another try. False if none is left, or if the caller has stopped reading."""
        if retries >= most or self.stopped.wait(pause(retries, response)):
            return False
        logger.info("asking the judge at %s again (retry %d): %s", self.address, retries + 1, cause)
        return True

    def _read(self, response: httpx2.Response) -> Completion:
        try:
            choice = response.json()["choices"][0]
            content = choice["message"].get("content") or ""
            if isinstance(content, list):  # in parts, of which some may be thinking
                content = "".join(part["text"] for part in content if part["type"] == "text")
            reason = choice.get("finish_reason")
            return Completion(_hidden(content), _hidden(reason)[:100] if reason else None)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self._failure(f"this is not a chat completion: {response.text}") from None

    def _failure(self, cause: str) -> ClaimError:
        return ClaimError(f"the judge at {self.address} failed: {_hidden(cause)[:500]}")


def _hidden(text: str) -> str:
    """Servers quote a key that they refuse. A lone surrogate, which JSON can hold, could not be stored."""
    return without_key(text.encode(errors="replace").decode())


def _without_refused(settings: dict[str, int], response: httpx2.Response) -> dict[str, int]:
    """OpenAI's reasoning models refuse a temperature, and know the token budget by another name."""
    accepted = dict(settings)
    if response.status_code == BAD_REQUEST:
        if "temperature" in response.text:
            accepted.pop("temperature", None)
        if "max_completion_tokens" in response.text and "max_tokens" in accepted:
            accepted["max_completion_tokens"] = accepted.pop("max_tokens")
    return accepted


def _retries_for(response: httpx2.Response) -> int:
    if response.status_code == TOO_MANY_REQUESTS:
        return 0 if "insufficient_quota" in response.text else RATE_LIMIT_RETRIES  # waiting brings no credit
    return FAULT_RETRIES if response.status_code in PASSING_FAULTS else 0


def pause(retries: int, response: httpx2.Response | None = None) -> float:
    """Exponential back-off with jitter, and no less than the server asks for."""
    seconds = FIRST_PAUSE_SECONDS * 2.0**retries * random.uniform(1, 1.25)
    if response is not None:
        with suppress(ValueError):  # it may be absent, or a date
            seconds = max(seconds, float(response.headers.get("Retry-After", "")))
    return min(seconds, LONGEST_PAUSE_SECONDS)
