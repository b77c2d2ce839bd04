"""The prose of a text, and its words. Code, formulas and tables repeat by design, so they are set aside."""

import re

import regex

FENCED = re.compile(r"```(?:[^`]++|`(?!``))*+(?:```|\Z)")
INLINE_CODE_OR_ADDRESS = re.compile(r"`[^`\n]*+`|https?://\S++")
CODE_OR_TABLE_LINE = re.compile(
    r"""
    =(?:(?<=[\w\])'"]=)|(?<=[\w\])'"]\ =)|(?<=[-+*/:!<>=]=))\ ?[\w\[({'"\\$-]  # an assignment or equation
    | [{}(\[;]$                                                              # the end of a statement
    | \((?<=\w\()\w*+[.,)] | _(?<=\w_)[a-z]{1,30}+[.(] | \\[a-z]{2}            # a call, or LaTeX
    | \|(?<=\ \|)\                                                           # a table's row
    """,
    re.VERBOSE,
)
CODE_OR_TABLE_START = re.compile(
    r"""[ \t]*+(?:[})\]|]|"[^"]*+":|<[/a-z])|(?:import|from \S++ import|def|class|#include|SELECT|FROM|WHERE)\b"""
)
# Broken prose can look like one such line, so these count only where there are several.
COLUMNS_OR_INDENT = re.compile(
    r"""
    \S[^\t]*+\t                           # tabs
    | (?>.*?\S\ \ ++)(?>.*?\S\ \ ++)\S    # aligned columns
    | [^,]{1,40}+,[^,\ ]                  # CSV
    | (?:\ {4}|\t)[ \t]*+(?![-*+•\d])\S   # indented, and not a list's item
    """,
    re.VERBOSE,
)
PLAIN_WORDS = re.compile(r"(?: [a-z]++,?+){6}")
SET_ASIDE = "0"  # stands where something was, so that no gap is left, and is not a word

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
UNSPACED_RUN = regex.compile(f"[{UNSPACED}]+")
SPACED_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]++(?:['’]\p{{L}}++)?", regex.VERSION1)
ASCII_WORD = re.compile(r"[a-z]++(?:'[a-z]++)?")
SENTENCE_END = re.compile(r"[\n。]|[.!?:][*\s]")


def prose(text: str) -> str:
    lines = [line.rstrip() for line in FENCED.sub(SET_ASIDE, text).split("\n")]
    unlike_prose = [index for index, line in enumerate(lines) if line and not PLAIN_WORDS.search(line)]
    in_columns = [index for index in unlike_prose if COLUMNS_OR_INDENT.match(lines[index])]
    for index in unlike_prose:
        if CODE_OR_TABLE_START.match(lines[index]) or CODE_OR_TABLE_LINE.search(lines[index]):
            lines[index] = SET_ASIDE
    if len(in_columns) > 1:
        for index in in_columns:
            lines[index] = SET_ASIDE
    return INLINE_CODE_OR_ADDRESS.sub(SET_ASIDE, "\n".join(lines))


def words_of(text: str) -> list[str]:
    """Words in lower case, and three characters at a time of a script without spaces."""
    lowered = text.lower()
    if lowered.isascii():
        return ASCII_WORD.findall(lowered)
    runs = UNSPACED_RUN.findall(lowered)
    triples = [run[start : start + 3] for run in runs for start in range(max(1, len(run) - 2))]
    return [*SPACED_WORD.findall(lowered), *triples]


def sentences_of(text: str) -> list[list[str]]:
    """The words of each sentence, line or heading that has any."""
    return [words for part in SENTENCE_END.split(text) if (words := words_of(part))]
