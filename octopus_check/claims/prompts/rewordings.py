"""The wordings of one prompt, which are one unit of evidence: its built-in rewordings, and its spellings.

Both are pinned: a change here would make users' locks stale.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal, TypeVar

import regex

from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError

ChoiceT = TypeVar("ChoiceT")
RewordingName = Literal["lowercase", "uppercase", "typo", "polite", "distraction"]
AS_WRITTEN = "as written"
CASES = {"lowercase": str.lower, "uppercase": str.upper}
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

INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
DASH = regex.compile(r"[\p{Pd}−]")
# Unicode's compatibility form would turn 2² into 22.
FOLDABLE = regex.compile(r"\P{No}+")
SEPARATOR = r"[\s\p{P}`]"
VARIABLE = r"(?<!\p{L}['’]?)[a-z](?!\p{L})"
# Punctuation is dropped, except where it is notation.
NOTATION = (
    rf"(?<=\d){SEPARATOR}++(?=\d)",  # 2-2, 2.2 and 2 2 are not 22
    r"(?<![\p{L}\p{N}.-])[-.](?=\d)",  # -5 and .5
    r"(?<=\d\s?)[%‰]",
    rf"(?<={VARIABLE})#",  # C#
    rf"(?<=(?:{VARIABLE}|\d)\s?)[-*/&](?=\s?(?:{VARIABLE}|\d))",  # a-b and x/2
    r"!(?==)",
)
PIECE = regex.compile(rf"(?P<notation>{'|'.join(NOTATION)})|{SEPARATOR}")


def _chosen(choices: Sequence[ChoiceT], text: str) -> ChoiceT:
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


def _continues_the_sentence(prompt: Prompt) -> bool:
    """Then its answers change case with it. A token's id cannot."""
    return (prompt.answer or "").startswith(" ") and not prompt.has_token_ids


def _changed(text: str, prompt: Prompt, rewording: str) -> str:
    if rewording in CASES and _continues_the_sentence(prompt):
        return CASES[rewording](text)
    # An answer may be copied from the prompt, so its words stay as they are there. An id could be any of them.
    copied = [text] if prompt.has_token_ids else [*prompt.answers, *prompt.foils]
    return REWORDINGS[rewording](text, {word.casefold() for each in copied for word in WORD.findall(each)})


def reworded(prompt: Prompt, rewording: str) -> Prompt:
    """With its last message reworded and its answer still right, or the prompt itself if that changes nothing."""
    role, text = prompt.messages[-1]
    changed, answers, foils = _changed(text, prompt, rewording), prompt.answers, prompt.foils
    if rewording in CASES and _continues_the_sentence(prompt):
        answers, foils = (tuple(map(CASES[rewording], each)) for each in (answers, foils))
    # Case may be all that tells them apart.
    if changed == text or len({*answers, *foils}) < len({*prompt.answers, *prompt.foils}):
        return prompt
    return replace(
        prompt.with_answers(answers),
        messages=(*prompt.messages[:-1], (role, changed)),
        foils=foils,
        template=None,
        rewording=rewording,
        original=prompt.as_written,
    )


def require_rewordable(prompts: Iterable[Prompt], rewordings: Sequence[str]) -> None:
    """Otherwise a claim would seem to hold in wordings that were never run."""
    if of_words := [each for each in rewordings if each in (*CASES, "typo")]:
        for prompt in (prompt for prompt in prompts if prompt.has_token_ids):
            raise ClaimError(
                f"`{of_words[0]}` could change the word that a token id of {prompt.row} stands for. Give answers and "
                "foils as text, or reword with only `polite` and `distraction`"
            )


def reworded_alike(source: str, prompt: Prompt) -> str:
    """With the very change that `prompt` has. Reworded on its own, it would get another sentence or another slip."""
    if prompt.rewording is None:
        return source
    before, after = prompt.as_written.messages[-1][1], prompt.messages[-1][1]
    if prompt.rewording in CASES:
        return _changed(source, prompt.as_written, prompt.rewording)
    return after.removesuffix(before) + source if after.endswith(before) else _same_typo(source, before, after)


def _same_typo(source: str, before: str, after: str) -> str:
    """In the same mention of the same word, if the source has it."""
    words = zip(WORD.finditer(before), WORD.findall(after), strict=True)
    right, wrong = next((word, typed) for word, typed in words if word[0] != typed)
    earlier = WORD.findall(before[: right.start()]).count(right[0])
    mentions = [word for word in WORD.finditer(source) if word[0] == right[0]][earlier:]
    return f"{source[: mentions[0].start()]}{wrong}{source[mentions[0].end() :]}" if mentions else source


def _kept(piece: "regex.Match[str]") -> str:
    if piece["notation"] is None:
        return ""
    return "".join(piece["notation"].split()) or " "


def wording(text: str) -> str:
    """The text without its case, spacing and punctuation."""
    visible = INVISIBLE.sub("", text.replace("´", "'"))
    folded = FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), visible).casefold()
    return PIECE.sub(_kept, " ".join(DASH.sub("-", folded).split()))


@lru_cache(maxsize=4096)
def unit_id(prompt: Prompt) -> str:
    """Equal for the spellings and rewordings of one prompt. Each keeps its own `Prompt.id`, and its own samples."""
    return digest([(role, wording(content)) for role, content in prompt.as_written.messages])[:12]
