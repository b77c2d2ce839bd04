"""Questions to a judge model, local or behind an OpenAI-compatible endpoint. Only whole replies are cached."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from octopus_check.backend import generation_config
from octopus_check.backend.cells import make_cell, tokens_of
from octopus_check.backend.files.checkpoint import checkpoint_of
from octopus_check.backend.replies import Replies
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.thinking import split_thinking
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.requests import Failed, Request
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import KEY_VARIABLE, ClaimError, explained
from octopus_check.core.parsing.closed import Closed
from octopus_check.core.parsing.references import Address
from octopus_check.core.parsing.settings import ModelSpec, Setup
from octopus_check.core.parsing.values import Count

LOCAL_REPLY_TOKENS = 2048
# A row holds memory for its whole budget, so only the replies that outgrow a small one are made with the full one.
FIRST_TRY_TOKENS = 32


class JudgeSpec(Closed):
    model: ModelSpec
    """The judge: a hub id or a folder, or with `endpoint` the name that the server knows it by."""
    endpoint: Address | None = None
    """An OpenAI-compatible base address, such as `http://localhost:8000/v1`. It needs consent."""
    reply_tokens: Count | None = None
    """The token budget of a reply, thinking included. Unset, it is the server's own, or 2,048 for a local judge."""


class JudgeReply(NamedTuple):
    question: str
    text: str  # without the thinking
    finished: bool  # False if it was cut off
    fault: str | None = None  # what cut it off, unless that was the token budget

    @property
    def is_whole(self) -> bool:
        return self.finished and bool(self.text.strip())


class _Incomplete(Exception):
    """Some questions have no reply to cache."""


def without_thinking(reply: str) -> str:
    return split_thinking(reply).answer


def ask_whole(judge: JudgeSpec, questions: Sequence[str], runtime: Runtime) -> list[str]:
    """The judge's greedy answer to each question. The first that is empty or cut off is an error."""

    def refuse(reply: JudgeReply) -> None:
        name = judge.model.id.name
        if reply.finished:
            raise ClaimError(f"the judge {name} gave no answer")
        where = f"at {reply.text[-200:]!r}" if reply.text else "before its answer"
        cause = f": {reply.fault}" if reply.fault else "; raise `reply_tokens`"
        raise ClaimError(f"the reply of the judge {name} was cut off {where}{cause}")

    return _cached(judge, questions, runtime, refuse)


def ask(judge: JudgeSpec, questions: Sequence[str], runtime: Runtime) -> list[str]:
    """The same for replies that a person will read, where one that is cut off is still of use."""
    texts: dict[str, str] = {}
    with suppress(_Incomplete):
        return _cached(judge, questions, runtime, lambda reply: texts.update({reply.question: reply.text}))
    whole = [question for question in questions if question not in texts]
    texts |= zip(whole, ask_whole(judge, whole, runtime), strict=True)
    return [texts[question] for question in questions]


def _cached(
    judge: JudgeSpec, questions: Sequence[str], runtime: Runtime, on_incomplete: Callable[[JudgeReply], None]
) -> list[str]:
    """Whole replies, from the cache or else from the judge."""
    name = judge.model.id.name
    identity: tuple[object, ...]
    if judge.endpoint is None:
        model = runtime.sources.model_of(judge.model)
        identity, replies = (model.files, model.dtype), partial(_local_replies, judge, runtime)
        if generation_config.eos_is_unlisted(checkpoint_of(model)):
            identity += ("ends its turn",)  # older caches hold replies that ran on
    else:
        address = judge.endpoint.rstrip("/")
        identity, replies = (address, name, REVISIONS["judges"]), partial(_served_replies, judge, address, runtime)

    def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
        waiting = {question: index for index, question in enumerate(missing)}
        with closing(replies(missing)) as arriving:
            for reply in arriving:
                if reply.is_whole:
                    yield waiting.pop(reply.question), reply.text.encode()
                else:
                    on_incomplete(reply)
        if waiting:
            raise _Incomplete

    def key(question: str) -> tuple[object, ...]:
        # Earlier versions kept cut-off replies too, under other keys.
        return "whole reply", *identity, judge.reply_tokens, question

    return [reply.decode() for reply in runtime.memo.each(name, "judging", questions, key, compute)]


def _served_replies(
    judge: JudgeSpec, address: str, runtime: Runtime, questions: list[str]
) -> Generator[JudgeReply, None, None]:
    from octopus_check.backend.endpoint import Endpoint

    runtime.options.require(address, f"sending completions and ${KEY_VARIABLE} to {address}")
    completions = Endpoint(address, judge.model.id.name, judge.reply_tokens).completions(questions)
    with closing(completions):
        for question, completion in zip(questions, completions, strict=True):
            reply = split_thinking(completion.text)
            yield JudgeReply(question, reply.answer, reply.finished and completion.finished, completion.fault)


def _setup(model: ModelSource) -> Setup:
    """A judge has no `chat` to state, and is asked in its template whatever its name."""
    return Setup(chat=True) if checkpoint_of(model).has_chat_template else Setup()


def _local_replies(judge: JudgeSpec, runtime: Runtime, questions: list[str]) -> Generator[JudgeReply, None, None]:
    model = runtime.sources.model_of(judge.model)
    longest = max(len(tokens_of(runtime.backend, model, _setup(model), Prompt.of(question))) for question in questions)
    room = max(1, runtime.backend.facts(model).context - longest)
    budget = judge.reply_tokens or min(LOCAL_REPLY_TOKENS, room)
    unfinished = []
    for reply in _generated(judge, runtime, questions, min(budget, FIRST_TRY_TOKENS)):
        if reply.finished or budget <= FIRST_TRY_TOKENS:
            yield reply
        else:
            unfinished.append(reply.question)
    if unfinished:
        yield from _generated(judge, runtime, unfinished, budget)


def _generated(judge: JudgeSpec, runtime: Runtime, questions: list[str], budget: int) -> Iterator[JudgeReply]:
    """Greedy replies, made past the cache of samples, which would keep those that are cut off."""
    model = runtime.sources.model_of(judge.model)
    sampling = generation_config.greedy(model, runtime.backend, budget)
    requests: dict[str, Request] = {}
    asked: dict[str, list[str]] = {}  # two questions can have the same tokens
    for question in questions:
        cell = make_cell(runtime.backend, model, _setup(model), Prompt.of(question), (), sampling)
        requests[cell.key] = Request(cell, (0,))
        asked.setdefault(cell.key, []).append(question)
    replies = Replies(model, runtime)
    with explained(f"generation with the judge {model.name} failed"):
        for tick in runtime.generation.ticks(model, list(requests.values())):
            for made in tick.finished:
                if isinstance(made, Failed):
                    raise ClaimError(made.cause)
                runtime.generation.spent.samples += 1
                runtime.generation.spent.tokens += len(made.tokens)
                reply = replies.of(requests[made.cell].cell, made)
                finished = reply.finished and made.tokens[-1] in sampling.stop
                yield from (JudgeReply(question, reply.answer, finished) for question in asked[made.cell])
