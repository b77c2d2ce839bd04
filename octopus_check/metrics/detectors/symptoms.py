"""Features of broken text, each under the name that reports give as the reason.

Each is a density, so that a long healthy text has no more of it than a short one.
"""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import pairwise

from octopus_check.metrics.detectors.prose import TextLayout, words_of

# Added to a text's length, so that one oddity in a few words is not a high density.
PRIOR_WORDS = 16
SATURATION = 30  # beyond one in so many words, more of the same sign says less and less
STEM_LETTERS, NEXT_WORDS, RECENT_WORDS, STRETCH_WORDS = 5, 3, 12, 20
SHORT_WORD, SHORTEST_STUTTER = 3, 6
ARTICLES_AND_LINKS = frozenset(words_of("the a and de la le les el los o da do di il der die das und het az"))

DOUBLED_WORD = re.compile(r"\b([^\W\d]++)[ *]++(?=\1\b([ *]++\1\b)?)")
DOUBLED_IN_CODE = re.compile(r"\b([a-z]{3,}+) (?=\1\b)")
STUTTER = re.compile(r"(.{3,10}?)\1|(..)\2\2")
STRAY_PUNCTUATION = re.compile(
    r"""
    ,(?=[,?]|\.(?!\.)) | ,(?<=[\s(\[],) | \.(?<=\s\.)(?![\w.])   # a mark that follows no word
    | \*\*\ ++\*\*(?<!,\*\*\ \*\*) | \*{4}(?!\*) | \?\?           # emphasis word by word, or of nothing
    | -(?<=[a-z]-)(?=[,.?]|\ (?!and|or|to|und|oder|en|og|och|ja))  # a word broken off
    | '(?:(?<=\b[Ii]t')|(?<=\bI')|(?<=ere')|(?<=[Yy]ou')|(?<=[Tt]hat'))(?!\w)
    | \ufffd(?!\ufffd{0,3}\Z)                                    # the budget may end inside the last character
    """,
    re.VERBOSE,
)
GAP = re.compile(r" (?<=[\w,] ) ++(?=[\w*])|\n\n\n\n|\n(?<=[a-z,]\n)\n ?(?=[a-z,])")
# English words that need another after them, followed by one that cannot be it.
DANGLING = re.compile(
    r"""\b(?:
    (?:[Tt]he|your|their|its)[ *]++(?=(?:the|an?|of|and|or|is|are|was|to|for|with|that|in|on|at|by|as)\b(?!-))
    | (?:[Tt]he|and|your|their|its)(?=\**+[.?](?![\w.])) | (?:[Tt]he|your|their)(?=\**+,)
    | (?:of|and|or|with|for|at|from|during|to|in|on)[ ]++(?=(?:of|or|and[ ](?:and|of|or))\b(?!-))
    | (?:of|with|for|at|from|during|to)[ ]++(?=(?:with|for|at|to|in|on)\b(?!-))
    )""",
    re.VERBOSE,
)
LIST_LABEL = re.compile(r"^[ *]{0,4}\w{1,2}\)|(?<![(\w])[A-E]\)|[:;]-?\)", re.MULTILINE)  # or a smiley
PARAGRAPH_END = re.compile(r"\n(?:\n|(?= {0,8}[-*] ))")


def _recurring(items: Iterable[Hashable], within: int) -> list[int]:
    """The positions of the items that came before, no more than `within` places back."""
    last: dict[Hashable, int] = {}
    positions = []
    for position, item in enumerate(items):
        if item in last and position - last[item] <= within:
            positions.append(position)
        last[item] = position
    return positions


def _third_uses(stems: list[str]) -> int:
    """Uses of a word beyond its second, within each stretch of a sentence."""
    parts = (stems[start : start + STRETCH_WORDS] for start in range(0, len(stems), STRETCH_WORDS))
    stretches = (Counter(part) for part in parts if len(part) - len(set(part)) > 1)
    return sum(n - 2 for counts in stretches for stem, n in counts.items() if n > 2 and stem not in ARTICLES_AND_LINKS)


def _repeated_phrases(stems: list[str]) -> int:
    """Runs of two or more words that a sentence uses again. Parallel clauses have one, so the first is free."""
    again = set(_recurring(pairwise(stems), RECENT_WORDS))
    return max(0, sum(position - 1 not in again for position in again) - 1)


def _unpaired(text: str) -> int:
    """Brackets and emphasis that a paragraph leaves open. The token budget may have cut the last one short."""
    *paragraphs, _ = PARAGRAPH_END.split(LIST_LABEL.sub("", text))
    return sum(
        abs(each.count("(") - each.count(")")) + abs(each.count("[") - each.count("]")) + each.count("**") % 2
        for each in paragraphs
    )


def _density(count: int, words: int) -> float:
    return math.log1p(SATURATION * count / (words + PRIOR_WORDS))


def _stutters(words: list[str]) -> int:
    return sum(map(_stutters_in, words))


@lru_cache(2**16)
def _stutters_in(word: str) -> int:
    return len(STUTTER.findall(word)) if len(word) >= SHORTEST_STUTTER and word.isalpha() else 0


def _in_prose(layout: TextLayout) -> dict[str, int]:
    stemmed = [[word[:STEM_LETTERS] for word in sentence] for sentence in layout.sentences]
    # Items of a list are alike by design, so most repeats count only within a sentence.
    repeating = [stems for stems in stemmed if len(set(stems)) < len(stems)]
    content = ([stem for stem in stems if len(stem) > SHORT_WORD] for stems in repeating)
    circling = sum(map(_third_uses, repeating)) + sum(len(_recurring(stems, RECENT_WORDS // 2)) for stems in content)
    doubled = DOUBLED_WORD.findall(layout.prose)
    return {
        "doubles words": sum(word.islower() or bool(third) for word, third in doubled),  # a name may: Bora Bora
        "echoes words": len(_recurring((stem for stems in stemmed for stem in stems), NEXT_WORDS)),
        "circles on a few words": circling,
        "repeats phrases": sum(map(_repeated_phrases, repeating)),
        "stutters within words": _stutters(layout.words),
        "stray punctuation": len(STRAY_PUNCTUATION.findall(layout.prose)),
        "unpaired brackets": _unpaired(layout.prose),
        "gaps between words": len(GAP.findall(layout.prose)),
        "phrases that break off": len(DANGLING.findall(layout.prose)),
    }


def in_text(layout: TextLayout) -> dict[str, float]:
    densities = {reason: _density(count, len(layout.words)) for reason, count in _in_prose(layout).items()}
    code, code_words = layout.code, words_of(layout.code)
    faults = len(DOUBLED_IN_CODE.findall(code)) + _stutters(code_words) + code.count("\n\n\n\n")
    return densities | {"stutters in code": _density(faults, len(code_words))}
