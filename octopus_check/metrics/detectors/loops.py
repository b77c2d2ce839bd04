"""Loops in text: the paper's exact rules, and rules that hold for any script, for code and for tables."""

import operator
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from octopus_check.core.data.encoded_text import Span
from octopus_check.metrics.detectors.prose import UNSPACED

REMEMBERED_TEXTS = 2**15  # a text is judged for each check's guard, and again for reports
PUBLISHED_SHORTEST = 20
PUBLISHED_WORD_LOOP = re.compile(r"\b(\w++)(?:\s++\1\b){5,}", re.IGNORECASE)
CHARACTER_LOOP = re.compile(r"(.)\1{20,}")
FIVE_ALIKE = re.compile(r"(.)\1\1\1\1")
PUBLISHED_LEAST_DISTINCT, FEWEST_WORDS, WINDOW, LEAST_IN_ONE_WINDOW = 0.45, 12, 256, 0.30

# To `re`, the vowel signs of scripts such as Devanagari end a word. To `regex` they are part of it.
MARKED_WORD_LOOP = regex.compile(PUBLISHED_WORD_LOOP.pattern, regex.IGNORECASE)
UNSPACED_LOOP = regex.compile(rf"(?=[{UNSPACED}])(\S{{1,8}}?)\1{{5,}}")
CHANT = regex.compile(
    r"\W*+(\p{L}\w*+)(?:(?:\s++\1\b){2,}+|(?:\W++\1\b){3,}+)\W*+", regex.IGNORECASE
)  # and nothing else
SAYS_SOMETHING = regex.compile(r"[\p{L}\p{N}]|\A\p{Extended_Pictographic}.{0,7}\Z")
LETTER = regex.compile(r"\p{L}")
# Rules, table borders, padding and rows of equal numbers repeat by design, up to the width of a wide page.
LAYOUT_CHARACTER = regex.compile(r"[-=_*~#. \t─-▟—\d]")
WIDEST_LAYOUT = 160
# A repeated string is found by looking, every few characters, for the next place where a short probe comes again.
PROBE, PROBE_EVERY, LONGEST_STRING = 8, 8, 400
SHORTEST_LOOP, LONG_STRING, REPEATS, REPEATS_OF_A_LONG_STRING = 18, 20, 5, 3


class Loop(NamedTuple):
    reason: str
    span: Span


@lru_cache(REMEMBERED_TEXTS)
def loops_as_published(text: str) -> tuple[Loop, ...]:
    return tuple(_loops_as_published(text))


@lru_cache(REMEMBERED_TEXTS)
def loops(text: str) -> tuple[Loop, ...]:
    return tuple(_loops(text))


def _character_loops(text: str) -> Iterator[re.Match[str]]:
    """Any such loop shows among every fourth character too, where looking costs a quarter as much."""
    return CHARACTER_LOOP.finditer(text if FIVE_ALIKE.search(text[::4]) else "")


def _may_repeat_a_word(text: str) -> bool:
    """A loop's inner words stand between spaces. Patterns fold the case of Turkish's two letters otherwise."""
    words = text.casefold().split()
    return any(map(operator.eq, words, words[1:])) or "İ" in text or "ı" in text


def _word_loops(pattern: re.Pattern[str] | regex.Pattern[str], text: str) -> Iterator[re.Match[str] | regex.Match[str]]:
    return pattern.finditer(text if _may_repeat_a_word(text) else "")


def _loops_as_published(text: str) -> Iterator[Loop]:
    if len(text) < PUBLISHED_SHORTEST:
        yield Loop("under 20 characters", (0, 0))
    yield from (Loop("repeats a word", found.span()) for found in _word_loops(PUBLISHED_WORD_LOOP, text))
    yield from (Loop("repeats a character", found.span()) for found in _character_loops(text))


def _loops(text: str) -> Iterator[Loop]:
    if not SAYS_SOMETHING.search(text):
        yield Loop("no words" if text else "empty", (0, len(text)))
    if CHANT.fullmatch(text):
        yield Loop("repeats a word", (0, len(text)))
    word_loop = PUBLISHED_WORD_LOOP if text.isascii() else MARKED_WORD_LOOP
    for found in _word_loops(word_loop, text):
        if not found[1].isdigit() or len(found[0]) == len(text):  # a row of a matrix is no chant
            yield Loop("repeats a word", found.span())
    for found in _character_loops(text):
        if not LAYOUT_CHARACTER.match(found[1]) or len(found[0]) > WIDEST_LAYOUT:
            yield Loop("repeats a character", found.span())
    if not text.isascii():
        yield from (Loop("repeats a string", found.span()) for found in UNSPACED_LOOP.finditer(text))
    yield from (Loop("repeats a string", span) for span in _repeated_strings(text))


def _repeated_strings(text: str) -> Iterator[Span]:
    """Where a string follows itself often enough to be a loop. The time taken is linear in the text's length."""
    position = 0
    while position + PROBE < len(text):
        again = text.find(text[position : position + PROBE], position + 1, position + LONGEST_STRING + PROBE)
        if again > 0 and _may_loop(text, position, again):
            start, end = _extent(text, position, again - position)
            if end - start >= _length_of_a_loop(text[position:again]):
                yield start, end
                position = end
        position += PROBE_EVERY


def _may_loop(text: str, position: int, again: int) -> bool:
    """Three repeats that start within a probe's distance before `position` reach at least this far."""
    return text.startswith(text[position : max(position, 2 * again - position - PROBE_EVERY - 2)], again)


def _extent(text: str, position: int, period: int) -> Span:
    """How far the text around `position` repeats with this period."""
    start, end = position, position + period + PROBE
    while start > max(0, position - PROBE_EVERY) and text[start - 1] == text[start - 1 + period]:
        start -= 1
    while end < len(text) and text[end] == text[end - period]:
        end += 1
    return start, end


def _length_of_a_loop(string: str) -> int:
    repeats = REPEATS_OF_A_LONG_STRING if len(string) >= LONG_STRING else REPEATS
    # The last repeat may lack the space or comma that follows the others.
    length = max(SHORTEST_LOOP, repeats * len(string) - 2)
    if "|" in string or "<" in string or not LETTER.search(string):  # cells, tags, borders or numbers
        return max(WIDEST_LAYOUT + 1, 4 * length)
    return length


def few_distinct(words: list[str], least: float = PUBLISHED_LEAST_DISTINCT) -> bool:
    """The rule of the paper's Appendix H. Healthy prose falls to 45% near 1,000 words, so it is judged by windows."""
    if len(words) < FEWEST_WORDS:
        return False
    starts = {*range(0, len(words) - WINDOW, WINDOW), max(0, len(words) - WINDOW)}
    shares = [len(set(window)) / len(window) for window in (words[start : start + WINDOW] for start in starts)]
    # One window of healthy technical prose can dip under the limit. A loop goes far under it.
    return sum(shares) / len(shares) < least or min(shares) < LEAST_IN_ONE_WINDOW
