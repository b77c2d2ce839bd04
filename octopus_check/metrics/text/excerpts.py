"""The parts of a long text that decide whether it has a noun with some lemma, so that the rest needs no tagging."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from octopus_check.metrics.text.tagging import REACH

CONTEXT = re.compile(rf"\S*+(?:\s++\S++){{,{REACH}}}+\s*+")  # a word is at least one token

MOST_EXCERPTS = 32  # of one text. With no spaces, each could be as long as the text


class Excerpt(NamedTuple):
    """A word, at `start` and before `end`, in all the text that its tag depends on."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Morphology:
    """All the ways in which a pipeline gets from a word to a noun's lemma, in lower case."""

    endings: list[list[str]]  # each is a word's, and its lemma's in its place
    irregular: dict[str, list[str]]  # the words of each lemma
    joined: dict[str, list[str]]  # the words that the tokenizer splits into each piece, as `cannot` into `can`
    ruled: list[str]  # lemmas that a rule gives to words of any spelling

    @classmethod
    def of(cls, pipeline: Any) -> "Morphology":
        tables = pipeline.get_pipe("lemmatizer").lookups
        irregular: dict[str, list[str]] = {}
        for word, lemmas in tables.get_table("lemma_exc")["noun"].items():
            for lemma in lemmas:
                irregular.setdefault(lemma.lower(), []).append(word)
        joined: dict[str, list[str]] = {}
        for word, pieces in pipeline.tokenizer.rules.items():
            for piece in pieces if len(pieces) > 1 else ():
                joined.setdefault(piece[pipeline.vocab.strings["ORTH"]].lower(), []).append(word.lower())
        ruled = {rule["attrs"].get("LEMMA", "").lower() for rule in pipeline.get_pipe("attribute_ruler").patterns}
        return cls(tables.get_table("lemma_rules")["noun"], irregular, joined, sorted(ruled))

    def spellings(self, lemmas: Collection[str]) -> set[str] | None:
        """Every word that could be a noun with one of the lemmas, or None if they cannot be listed."""
        if any(lemma in self.ruled or not (lemma.isascii() and lemma.isalpha()) for lemma in lemmas):
            return None
        forms = {form for lemma in lemmas for form in (lemma, *self.irregular.get(lemma, ()))}
        for own, lemmas_own in self.endings:
            forms |= {lemma.removesuffix(lemmas_own) + own for lemma in lemmas if lemma.endswith(lemmas_own)}
        return forms | {word for form in forms for word in self.joined.get(form, ())}


def excerpts(text: str, spellings: Collection[str]) -> list[tuple[int, Excerpt]] | None:
    """One for each place where one of the words stands, with its offset. None if the text must be read whole."""
    lowered = text.lower()
    if len(lowered) != len(text):
        return None
    cores = [core for word in spellings if word in lowered for core in _places(word, lowered)]
    return None if len(cores) > MOST_EXCERPTS else [_around(core, text) for core in cores]


def _places(word: str, text: str) -> Iterator[range]:
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        if not (_is_letter(text[start - 1 : start]) or _is_letter(text[end : end + 1])):
            yield range(start, end)
        start = text.find(word, start + 1)


def _is_letter(character: str) -> bool:
    return "a" <= character <= "z"


def _around(core: range, text: str) -> tuple[int, Excerpt]:
    before, after = CONTEXT.match(text[: core.start][::-1]), CONTEXT.match(text, core.stop)
    assert before is not None
    assert after is not None
    start = core.start - before.end()
    if start:  # a space that follows a word is part of that word's token, and must not become one of its own
        start += len(before[0]) - len(before[0].rstrip())
    return start, Excerpt(text[start : after.end()], core.start - start, core.stop - start)
