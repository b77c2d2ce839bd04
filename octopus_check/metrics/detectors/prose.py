"""A text's prose, apart from its code, formulas and tables, which repeat by design."""

import re
from dataclasses import dataclass
from functools import cached_property

import regex

FENCED = re.compile(r"```(?:[^`]++|`(?!``))*+(?:```|\Z)")
INLINE_CODE_OR_ADDRESS = re.compile(r"`[^`\n]*+`|https?://[^\s)\]>]++")
CODE_WITHIN_A_LINE = re.compile(
    r"""
    =(?:(?<=[\w\])'"]=)|(?<=[\w\])'"]\ =)|(?<=[-+*/:!<>=]=))\ ?[\w\[({'"\\$-]  # an assignment or equation
    | [{}(\[;]$                                                              # the end of a statement
    | \((?<=\w\()\w*+[.,)] | _(?<=\w_)[a-z]{1,30}+[.(] | \\[a-z]{2}            # a call, or LaTeX
    | \|(?<=\ \|)[ ]                                                         # a table's row
    """,
    re.VERBOSE,
)
START_OF_CODE = re.compile(
    r"""[ \t]*+(?:[})\]|]|[\[{]++"|"[^"]*+":|<[/a-z])|(?:import|from \S++ import|def|class|#include|SELECT|WHERE)\b"""
)
PLAIN_WORDS = re.compile(r"(?: [a-z]++,?+){6}")
# Broken prose can look like one line of these kinds, so they count only where there are several.
COLUMNS = re.compile(
    r"""
    \S[^\t]*+\t | (?>.*?\S[ ][ ]++)(?>.*?\S[ ][ ]++)\S | [^,]{1,40}+,[^,\ ]  # by tabs, spaces or commas
    | [\ \[(]*+(?:-?\d[\d.]*+[,\ \])]*+){3,}+$                              # a row of numbers
    """,
    re.VERBOSE,
)
INDENTED = re.compile(r"(?: {4}|\t)[ \t]*+(?![-*+•\d])\S")  # and not a list's item
RULE = re.compile(r" *+([-=_*~#^])\1{2,}+$")
SET_ASIDE = "§"  # stands where something was, so that no gap is left

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
UNSPACED_RUN = regex.compile(f"[{UNSPACED}]+")
NUMBER = r"\d++(?:[.,:]\d++)*+"
SPACED_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]++(?:['’]\p{{L}}++)?|{NUMBER}", regex.VERSION1)
ASCII_WORD = re.compile(rf"[a-z]++(?:'[a-z]++)?|{NUMBER}")
SENTENCE_END = re.compile(r"[\n。]|[.!?:][*\s]")


def words_of(text: str) -> list[str]:
    """Words in lower case, numbers, and three characters at a time of a script without spaces."""
    lowered = text.lower()
    if lowered.isascii():
        return ASCII_WORD.findall(lowered)
    runs = UNSPACED_RUN.findall(lowered)
    triples = [run[start : start + 3] for run in runs for start in range(max(1, len(run) - 2))]
    return [*SPACED_WORD.findall(lowered), *triples]


@dataclass(frozen=True)
class TextLayout:
    """A text's lines, each of them prose or not."""

    lines: list[str]
    code_lines: frozenset[int]

    @classmethod
    def of(cls, text: str) -> "TextLayout":
        lines = [line.rstrip() for line in text.split("\n")]
        doubtful = {number: line for number, line in enumerate(lines) if line and not PLAIN_WORDS.search(line)}
        code = {n for n, line in doubtful.items() if START_OF_CODE.match(line) or CODE_WITHIN_A_LINE.search(line)}
        code |= {number for number, line in doubtful.items() if RULE.match(line)}
        in_columns = {number for number, line in doubtful.items() if COLUMNS.match(line)}
        indented = {number for number, line in enumerate(lines) if INDENTED.match(line)}
        if len(in_columns | indented) > 1:
            code |= in_columns | indented
        return cls(lines, frozenset(code | _fenced_lines(text)))

    @cached_property
    def code(self) -> str:
        return "\n".join(self.lines[number] for number in sorted(self.code_lines))

    @cached_property
    def prose(self) -> str:
        kept = (SET_ASIDE if number in self.code_lines else line for number, line in enumerate(self.lines))
        return INLINE_CODE_OR_ADDRESS.sub(SET_ASIDE, "\n".join(kept))

    @cached_property
    def sentences(self) -> list[list[str]]:
        """The words of each sentence, line or heading of the prose."""
        return [words for part in SENTENCE_END.split(self.prose) if (words := words_of(part))]

    @cached_property
    def words(self) -> list[str]:
        return [word for sentence in self.sentences for word in sentence]


def _fenced_lines(text: str) -> set[int]:
    numbers: set[int] = set()
    line = position = 0
    for block in FENCED.finditer(text):
        first = line + text.count("\n", position, block.start())
        line, position = first + block[0].count("\n"), block.end()
        numbers.update(range(first, line + 1))
    return numbers
