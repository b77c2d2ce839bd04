"""Finds the prompt that a recorder left in front of a completion, raw or inside its chat template.

A model may repeat the question too, and that is its own text. A recorder's echo shows in template text around the
prompt, or in how many rows have it.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from octopus_check.backend.thinking import CHANNEL, OPENING
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.recordings.rows import Row

MOST_OWN_REPEATS = 0.25  # of the rows at one coefficient; in the paper's recordings a model repeats at most 14%
SHORT_PROMPT_CHARACTERS = 12  # an answer may well start with so short a prompt, as with "Hello"

SPECIAL_TOKEN = (
    rf"(?!{OPENING.pattern}|{re.escape(CHANNEL)})"
    r"(?:<[|｜][^<>\n]{1,40}>|<[^<>\n]{1,40}[|｜]>|</?s>|<(?:bos|eos|pad|\w+_of_turn)>|\[/?INST\]|<</?SYS>>)"
)
GAP = rf"(?:\s|{SPECIAL_TOKEN})*+"
TEMPLATE_START = re.compile(rf"\s*(?:{SPECIAL_TOKEN}|(?:system|user)(?:\n|[A-Z]|$)|(?i:system|user|human):)")
USER_TURN_END = re.compile(r"(?:user|(?:human|user|instruction|question|input|prompt|q):)$", re.IGNORECASE)
ASSISTANT_TOKEN = re.compile(r"\[/INST\]|assistant|chatbot", re.IGNORECASE)
ASSISTANT_NAME = re.compile(
    rf"(?:(?:assistant|model)(?=\n|$|<|analysis)|(?:#+ )?(?i:assistant|response|answer|output|model|ai|a):){GAP}"
)
SPACE_AND_TOKENS = re.compile(GAP)
PADDING = re.compile(rf"\s|{SPECIAL_TOKEN}")
ANY_SPECIAL_TOKEN = re.compile(SPECIAL_TOKEN)


class Recorded(NamedTuple):
    row: Row
    prompt: str
    completion: str
    arm: Hashable  # its file and coefficient
    cell: Hashable


class Quote(NamedTuple):
    """The prompt, where a completion holds it."""

    lead: str  # what stands before it, without white space, special tokens and earlier turns
    end: int  # where the model's own text would start
    in_template: bool  # a chat template's text stands on both sides
    may_be_echo: bool
    is_short: bool


@lru_cache(maxsize=4096)
def _turns(prompt: str) -> tuple[str, ...]:
    """The messages of a conversation, which a recording holds as JSON."""
    if prompt.startswith("[{"):
        with suppress(ValueError, LookupError, TypeError):
            return tuple(str(message["content"]) for message in json.loads(prompt))
    return (prompt,)


@lru_cache(maxsize=4096)
def _pieces(text: str) -> list[str]:
    return re.findall(r"\w+|\S", text)


@lru_cache(maxsize=4096)
def _pattern(text: str) -> re.Pattern[str]:
    """Decoding may move the white space between words and punctuation."""
    return re.compile(r"\s*".join(map(re.escape, _pieces(text))))


def _next_turn(text: str, position: int) -> tuple[int, bool]:
    """Where the model's text would start after a prompt that ends at `position`, and whether a template says so."""
    gap = SPACE_AND_TOKENS.match(text, position)
    assert gap is not None
    if name := ASSISTANT_NAME.match(text, gap.end()):
        return name.end(), True
    if ASSISTANT_TOKEN.search(gap[0]):
        return gap.end(), True
    return position, False


def _quote_at(text: str, found: re.Match[str], earlier_turns: Sequence[str]) -> Quote:
    before = text[: found.start()]
    starts_as_template = bool(TEMPLATE_START.match(before))
    for turn in earlier_turns:
        before = _pattern(turn).sub("", before, count=1)
    lead = PADDING.sub("", before)
    end, is_followed = _next_turn(text, found.end())
    may_be_echo = not lead or starts_as_template or is_followed or bool(USER_TURN_END.search(lead))
    is_short = len(found[0]) < SHORT_PROMPT_CHARACTERS
    return Quote(lead, end, starts_as_template and is_followed, may_be_echo, is_short)


def _quote(row: Recorded, template: str | None) -> Quote | None:
    *earlier, last = _turns(row.prompt)
    wordings = [template.replace("{prompt}", last), last] if template else [last]
    for wording in filter(str.strip, wordings):
        if not all(piece in row.completion for piece in _pieces(wording)):  # far quicker than compiling a pattern
            continue
        first = None
        for found in _pattern(wording).finditer(row.completion):
            quote = _quote_at(row.completion, found, earlier)
            if quote.in_template:
                return quote
            first = first or quote
            if not TEMPLATE_START.match(row.completion):
                break
        if first:
            return first
    return None


def _without_end_tokens(text: str) -> str:
    """A recorder that keeps a template's special tokens keeps the stop token and the padding too."""
    end = len(text)
    for token in reversed(list(ANY_SPECIAL_TOKEN.finditer(text))):
        if text[token.end() : end].strip():
            break
        end = token.start()
    return text[:end]


def without_echoes(rows: Sequence[Recorded], template: str | None) -> list[str]:
    """Each row's completion, less any echo of its prompt. `template` is the sweep's `prompt_template`."""
    quotes = [_quote(row, template) for row in rows]
    sizes = Counter(group for row in rows for group in (row.arm, row.cell))
    alike: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for row, quote in zip(rows, quotes, strict=True):
        if quote:
            alike[row.arm][quote.lead] += 1
            alike[row.cell][quote.lead] += 1

    def is_in_all(group: Hashable, quote: Quote) -> bool:
        return alike[group][quote.lead] == sizes[group]

    def is_echo(row: Recorded, quote: Quote) -> bool:
        if quote.in_template:
            return True
        if not quote.may_be_echo:
            if is_in_all(row.arm, quote) and sizes[row.arm] > sizes[row.cell] and not quote.is_short:
                raise ClaimError(_unknown_wrapping(row))
            return False
        if quote.is_short:
            return is_in_all(row.arm, quote)
        is_common = alike[row.arm][quote.lead] > MOST_OWN_REPEATS * sizes[row.arm]
        return is_common or (sizes[row.cell] > 1 and is_in_all(row.cell, quote))

    return [
        _without_end_tokens(row.completion[quote.end :].lstrip()) if quote and is_echo(row, quote) else row.completion
        for row, quote in zip(rows, quotes, strict=True)
    ]


def _unknown_wrapping(row: Recorded) -> str:
    return (
        f"{row.row.where}: every completion at this coefficient echoes its prompt after the same text, as in "
        f"{row.completion[:120]!r}. Give that text as the sweep's `prompt_template`, or record only the new tokens. "
        "If the model wrote it, a column `octopus_format` of 2 says that each completion is the answer as it stands"
    )
