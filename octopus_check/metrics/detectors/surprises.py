"""Features of broken text from the reference model's surprisal, named as reports name them.

Names and facts surprise a small model in any text. Grammar does so only in a broken one, or in a language that the
model does not know, so tokens count by their kind, and lines in other languages are left out.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

import regex

from octopus_check.backend.reference_model import Token
from octopus_check.metrics.detectors.prose import TextLayout, words_of

UNLIKELY, IMPROBABLE, ABSURD, UNSURE = 4, 7, 12, 3.5  # in nats; only the excess over each counts
NOISE, NOISE_PRIOR_TOKENS = 7.5, 5  # a mean surprisal that no language reaches, however little the model knows it
FEWEST_TOKENS = 10  # a short right answer is all name or number, and has no grammar to judge
PRIOR_TOKENS, SATURATION = 35, 3  # as for the symptoms of the text alone
ENGLISH = frozenset(
    words_of(
        "the of and to is that it for with as was are be this have from or by not you your they which were has had can "
        "will at but there their what been its would about how these she his her"
    )
)
# The model's vocabulary holds English words whole, and those of other languages in pieces. A line is in another
# language if it has so many extra tokens for each word, and so many more for each word that looks English.
EXTRA_FOR_A_WORD, EXTRA_FOR_AN_ENGLISH_WORD = 0.35, 4
WHOLE_TOKEN = re.compile(r"[^\W\d]+|\d|[^\w\s]+")
SHORT_WORD = 3
LATIN, OTHER_SCRIPT = r"\p{Latin}", r"[\p{L}--\p{Latin}]"
CHANGE_OF_SCRIPT = regex.compile(rf"{LATIN}\P{{L}}*+{OTHER_SCRIPT}", regex.VERSION1)
MOST_CHANGES, TOKENS_BETWEEN_CHANGES = 2, 15  # any language borrows a Latin word now and then; salad does all the time


def _is_other_language(line: str, tokens: int) -> bool:
    if len(CHANGE_OF_SCRIPT.findall(line)) > max(MOST_CHANGES, tokens / TOKENS_BETWEEN_CHANGES):
        return False
    words = words_of(line)
    is_only_names = line.isascii() and sum(word.isalpha() and word.islower() for word in line.split()) < 2
    if len(words) < 2 or is_only_names:
        return False
    needed = EXTRA_FOR_A_WORD * len(words) + EXTRA_FOR_AN_ENGLISH_WORD * sum(word in ENGLISH for word in words)
    return tokens - len(WHOLE_TOKEN.findall(line)) >= needed


def _english_and_code(layout: TextLayout, tokens: Sequence[Token]) -> tuple[list[Token], list[Token]]:
    by_line: list[list[Token]] = [[] for _ in layout.lines]
    number = 0
    for token in tokens:
        by_line[number].append(token)
        number += token.text.count("\n")
    english, code = [], []
    for number, own in enumerate(by_line):
        judged = own[1:] if number == 0 else own  # a base model's text continues its prompt, and is no reply
        if number in layout.code_lines:
            code += judged
        elif not _is_other_language(layout.lines[number], len(own)):
            english += judged
    return english, code


def _of_grammar(tokens: Sequence[Token]) -> list[Token]:
    """Spacing, punctuation, short words and the later pieces of words, but no part of a name or number."""
    chosen, in_name = [], False
    for token in tokens:
        word = token.text.strip()
        is_piece = token.text[:1].isalpha()
        in_name = word[:1].isupper() or word[:1].isdigit() or not word.isascii() or (in_name and is_piece)
        is_content = word.isalpha() and not is_piece and len(word) > SHORT_WORD and word not in ENGLISH
        is_markup = any(mark in word for mark in "*#`")
        if not (in_name or is_content or is_markup):
            chosen.append(token)
    return chosen


def _forced(tokens: Sequence[Token]) -> float:
    """The surprise at words that come again. Steering forces them in where they do not fit."""
    words = [token.text.strip().lower() for token in tokens]
    uses, seen, total = Counter(words), set(), 0.0
    for word, token in zip(words, tokens, strict=True):
        if word.isalpha() and uses[word] > 1:
            total += max(0, token.surprisal - (UNLIKELY if word in seen else IMPROBABLE))
            seen.add(word)
    return total


def _excess(tokens: Sequence[Token], floor: float) -> float:
    return sum(max(0, token.surprisal - floor) for token in tokens)


def _density(nats: float, tokens: Sequence[Token]) -> float:
    return math.log1p(SATURATION * nats / (len(tokens) + PRIOR_TOKENS))


def _without_wrapping(tokens: Sequence[Token]) -> list[Token]:
    """Ignores the line breaks of wrapped prose and the word after each, which no model can predict."""
    kept = list(tokens)
    for index in range(1, len(tokens) - 1):
        before, token, after = tokens[index - 1 : index + 2]
        if token.text.rstrip(" ") == "\n" and before.text[:1] == " " and after.text.strip()[:1].islower():
            kept[index], kept[index + 1] = Token(token.text, 0, 0), Token(after.text, 0, 0)
    return kept


def is_noise(tokens: Sequence[Token]) -> bool:
    """Tokens drawn as if at random, which can look like code or like another language."""
    return sum(token.surprisal for token in tokens[1:]) > NOISE * (len(tokens) + NOISE_PRIOR_TOKENS)


def in_reading(layout: TextLayout, tokens: Sequence[Token]) -> dict[str, float]:
    english, code = _english_and_code(layout, _without_wrapping(tokens) if len(tokens) >= FEWEST_TOKENS else [])
    return {
        "improbable grammar": _density(_excess(_of_grammar(english), UNLIKELY), english),
        "improbable words": _density(_excess(english, IMPROBABLE), english),
        "forces a word in": _density(_forced(english), english),
        "hard to follow": _density(sum(max(0, token.entropy - UNSURE) for token in english), english),
        # Densities are shrunk towards 0 in a short text, and a long one is allowed as much.
        "length": -len(english) / (len(english) + PRIOR_TOKENS),
        "improbable code": _density(_excess(code, ABSURD), code),
        "forces a word into code": _density(_forced(code), code),
    }
