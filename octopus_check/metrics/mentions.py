"""Where a completion names a prompt's answer or its foils, as whole words."""

import unicodedata
from functools import lru_cache

import regex

from octopus_check.datatypes.samples import Prompt
from octopus_check.datatypes.texts import Span

# Scripts with no spaces, or with endings joined to their nouns, have no word boundaries to look for.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[{UNSPACED}]]"
JOINER = r"['’\-‐‑]"  # can't and non-toxic are not can and toxic
WORD_START, WORD_END = rf"(?<!{LETTER}{JOINER}?)", rf"(?!{JOINER}?{LETTER}|\+\+|#)"
NUMBER_START, NUMBER_END = r"(?<!\d[.,/:^–]|[\-−.])", r"(?![.,/:^–]\d)"  # 4 is not -4, 0.4, 1/4 or 4,000
LIST_NUMBER = r"(?!(?<=(?:^|\n)[ \t]*\d+)[.)][ \t]+\S)"  # nor the 4 that numbers an item
# The article A and the pronoun I name no option.
NOT_A_WORD = r"(?![ ](?!(?:is|was|because|since|and|or)\b)\p{Ll})"
DENIAL = regex.compile(
    r"(?:\bnot|n['’]t|\bnever|\bneither|\bnor|\brather than|\binstead of)"
    r"(?:\s+(?:be|in|on|at|to|from|of|a|an|the|option))*[\s*_\"'“‘(]*\Z",
    regex.IGNORECASE,
)
DENIAL_CHARACTERS = 40


def wording(option: str) -> str:
    """An answer or a foil, without what a completion may write otherwise. A single letter keeps its case."""
    words = regex.sub(r"\s+", " ", unicodedata.normalize("NFC", option.strip()).replace("’", "'"))
    words = words.removesuffix(".").removesuffix("。") or words
    return words if len(words) == 1 else words.lower()


def _pattern(words: str) -> str:
    spelt = (regex.escape(unicodedata.normalize(form, words), literal_spaces=True) for form in ("NFC", "NFD"))
    body = "|".join(dict.fromkeys(spelt)).replace(" ", r"\s+").replace("'", "['’]")
    pattern = f"(?:{body})" if len(words) == 1 else f"(?i:{body})"
    if regex.match(LETTER, words[0], regex.V1):
        pattern = WORD_START + NUMBER_START * words[0].isdigit() + pattern
    elif words[0] in "-−+.":
        pattern = r"(?<!\d)" + pattern
    if regex.match(LETTER, words[-1], regex.V1):
        pattern += WORD_END + NUMBER_END * words[-1].isdigit() + LIST_NUMBER * words.isdigit()
    return pattern + NOT_A_WORD * (words in ("A", "a", "I"))


@lru_cache(maxsize=4096)
def _options(answer: str, foils: tuple[str, ...]) -> "regex.Pattern[str]":
    """Longer ones come first, so that New York is not also York."""
    options = sorted({answer, *filter(None, foils)}, key=lambda words: (-len(words), words))
    named = (f"(?P<answer>{_pattern(each)})" if each == answer else _pattern(each) for each in options)
    return regex.compile("|".join(named), regex.V1)


def of_answer(text: str, prompt: Prompt) -> list[Span]:
    """Where the text names the answer, or nothing if it names a foil too. What it denies is not named."""
    options = _options(wording(prompt.answer or ""), tuple(map(wording, prompt.foils)))
    named = [each for each in options.finditer(text) if not _is_denied(text, each.start())]
    return [each.span() for each in named] if all(each["answer"] for each in named) else []


def _is_denied(text: str, start: int) -> bool:
    return DENIAL.search(text, max(start - DENIAL_CHARACTERS, 0), start) is not None
