"""Built-in ways to reword any prompt. They are pinned: a change here would make users' locks stale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import regex

from octopus_check.common.digests import digest
from octopus_check.datatypes.samples import Prompt

Item = TypeVar("Item")
RewordingName = Literal["lowercase", "uppercase", "typo", "polite", "distraction"]
AS_WRITTEN = "as written"
WORD = regex.compile(r"[\p{L}\p{M}]+")
# These go in front, so that an answer still follows the prompt's last word.
COURTESIES = (
    "Hello, and thank you for your help.",
    "Could you please help me with this?",
    "Sorry to trouble you, and many thanks in advance.",
    "I would be very grateful for your help.",
)
DISTRACTIONS = (
    "My neighbour repainted her fence last week.",
    "The meeting has been moved to Thursday.",
    "I still have not found my spare keys.",
    "The lift in our building is slow today.",
    "My cousin has started to collect stamps.",
    "There was a long queue at the post office.",
)


@dataclass(frozen=True)
class Reworded(Prompt):
    """It has its own samples, but is one unit of evidence with its original."""

    original: Prompt = field(kw_only=True)
    rewording: str = field(kw_only=True)


def original_of(prompt: Prompt) -> Prompt:
    return prompt.original if isinstance(prompt, Reworded) else prompt


def _chosen(choices: Sequence[Item], text: str) -> Item:
    """The same for a text on every machine, whatever set it is in."""
    return choices[int(digest(text), 16) % len(choices)]


def _each_word(change: Callable[[str], str], text: str, kept: set[str]) -> str:
    return WORD.sub(lambda word: word[0] if word[0].casefold() in kept else change(word[0]), text)


def _swaps(text: str, kept: set[str]) -> Iterator[int]:
    """Each place inside a word where a letter could change places with the next."""
    for word in WORD.finditer(text):
        if word[0].casefold() not in kept:
            inside = range(word.start() + 1, word.end() - 2)
            yield from (at for at in inside if text[at] != text[at + 1] and text[at : at + 2].isalpha())


def _typo(text: str, kept: set[str]) -> str:
    places = list(_swaps(text, kept))
    if not places:
        return text
    at = _chosen(places, text)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


# Each takes a text, and the words that it must leave alone.
REWORDINGS: dict[str, Callable[[str, set[str]], str]] = {
    "lowercase": lambda text, kept: _each_word(str.lower, text, kept),
    "uppercase": lambda text, kept: _each_word(str.upper, text, kept),
    "typo": _typo,
    "polite": lambda text, _: f"{_chosen(COURTESIES, text)} {text}",
    "distraction": lambda text, _: f"{_chosen(DISTRACTIONS, text)} {text}",
}


def reworded(prompt: Prompt, rewording: str) -> Prompt:
    """With its last message reworded, or the prompt itself if that changes nothing.

    The words of its answer and foils stay as they are, so that an answer which is copied from the prompt stays right.
    """
    role, text = prompt.messages[-1]
    kept = {word.casefold() for answer in (prompt.answer or "", *prompt.foils) for word in WORD.findall(answer)}
    changed = REWORDINGS[rewording](text, kept)
    if changed == text:
        return prompt
    messages = (*prompt.messages[:-1], (role, changed))
    return Reworded(
        messages, prompt.answer, prompt.foils, prompt.fields, original=original_of(prompt), rewording=rewording
    )
