"""The default reader of `about`: how near a text and its best word lie to an explanation, in a sentence encoder.

A change to anything here that moves a score needs a new `About.revision`.
"""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from octopus_check.backend.reference_text import reference_text
from octopus_check.metrics.detectors.prose import UNSPACED

Embed = Callable[[Sequence[str]], NDArray[np.int8]]

WORD_WEIGHT, QUOTATION_WEIGHT = 1.5, 0.4  # beside the cosine of the whole passage
SLOPE, MIDPOINT = 6.1, 0.47  # `python -m benchmarks.metrics.about fit` prints them
BACKGROUND_TEXTS = 24  # of the reference text
# The best of more words is higher by chance, so a long text is read in passages of a bounded size.
PASSAGE_WORDS, PASSAGE_CHARACTERS = 32, 400
MOST_FOREIGN = 0.25  # of a text's words. A subject that only so few were about would score low anyway
# A passage of so many words is foreign if another language is so many times as likely as English.
LANGUAGE_WORDS, LANGUAGE_ODDS, NO_LANGUAGE = 5, 10, "zxx"
BLOCK_ROWS = 4096  # widened from bytes at a time
# What these share is the manner of an explanation and no subject, so their mean is taken out of each. Model-written.
MANNER = (
    *("words related to something.", "words and phrases related to things or concepts."),
    *("words related to beginnings and starting.", "words and phrases related to agreement and approval."),
    *("words related to speed or slowness.", "words and phrases related to choices and decisions."),
    *("words related to difficulty or ease.", "words and phrases related to ownership and belonging."),
    *("words related to order and arrangement.", "words and phrases related to causes and results."),
    *("words related to shapes or edges.", "words and phrases related to waiting and delay."),
    *("verbs related to giving or taking something.", "verbs related to opening and closing."),
    *("adjectives describing qualities or states.", "adverbs indicating frequency or degree."),
    *("terms related to rank and position.", "phrases indicating a reason or purpose."),
    *("references to groups and their members.", "mentions of places and events."),
    *('the word "it" and related phrases.', 'instances of the word "with" and its context.'),
    *("words ending in a particular suffix.", "expressions of doubt or certainty."),
)

WORD = regex.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[\p{{L}}\p{{N}}\p{{M}}]){{1,40}}")
LATIN = regex.compile(r"[a-zA-Z0-9]")
PICTURE = regex.compile(r"\p{Extended_Pictographic}")
QUOTED = regex.compile(r"""(?<!\w)(?:"([^"]{1,60})"|“([^”]{1,60})”|['‘]([^"]{1,60}?)['’](?!\w))""")
OF_LANGUAGE = regex.compile(r"\b(?:word|phrase|term|token|verb|noun|adjective|adverb|expression|mention|reference)s?\b")
OF_ENDS = regex.compile(r"\b(?:suffix|ending|ends? (?:in|with))")
OF_STARTS = regex.compile(r"\b(?:prefix|(?:start|beginn?)(?:s|ing)? with)")
OF_PARTS = regex.compile(r"\b(?:letters?|substrings?|syllables?|fragments?|parts? of words)\b")
NEGATION = regex.compile(
    r"\b(?:not|no|non|none|never|neither|nor|nothing|without|except|excluding|unrelated|(?:other|rather) than"
    r"|instead of|apart from|absence of|(?:any|every)thing but|\w+n['’]t)\b"
)
BROADENING = regex.compile(
    r"\b(?:related|similar|associated|such as|like|e\.g|for example|including|other|etc|synonyms?|vari(?:ant|ation)s?"
    r"|forms?|concepts?|specifically|particularly|especially)\b"
)
# Words that a label names without quotation marks, as in "the words day and daily" but not "the words of a song".
_ITEM = r"(?!(?:and|or|in|that|which) \w)\w+"
NAMED = regex.compile(
    rf"\bthe (?:(?:word|token)s? (?P<item>\w+)|(?:number|digit)s? (?P<item>\d+))"
    rf"(?:(?:, (?P<item>{_ITEM}))*,? (?:and|or) (?P<item>\w+))?"
    r"(?=$|[.,;:]| (?:that|which|in|at|as|when|before|after)\b)"
)


def plain(text: str) -> str:
    """As the model reads it: in lower case, with no accents, styled letters, lone surrogates or invisible marks."""
    return " ".join(regex.sub(r"[\p{Mn}\p{Cs}\p{Cf}]", "", unicodedata.normalize("NFKD", text)).lower().split())


def _known_words(text: str) -> list[str]:
    return [word for word in WORD.findall(text) if LATIN.search(word)]


def _why_unspelt(text: str, most: float) -> str | None:
    """The model spells other scripts out or maps them to its unknown token, and either would pass for a low score."""
    words = WORD.findall(text)
    if sum(not LATIN.search(word) for word in words) > most * len(words):
        return "much of it is in a script that the model's vocabulary lacks"
    return "it has only emoji, which the model's vocabulary lacks" if not words and PICTURE.search(text) else None


@cache
def _languages() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _is_foreign(passage: str) -> bool:
    if sum(map(str.isalpha, _known_words(passage))) < LANGUAGE_WORDS:
        return False
    ranked = _languages().rank(passage)
    return bool(ranked[0][0] != NO_LANGUAGE and ranked[0][1] > LANGUAGE_ODDS * dict(ranked)["en"])


@lru_cache(maxsize=2**16)
def why_unreadable(text: str) -> str | None:
    """Another language would score low, whatever it said."""
    if cause := _why_unspelt(text := plain(text), MOST_FOREIGN):
        return cause
    foreign = sum(len(WORD.findall(part)) for part in passages(text) if _is_foreign(part))
    return "much of it is not in English" if foreign > MOST_FOREIGN * len(WORD.findall(text)) else None


def why_unusable(explanation: str) -> str | None:
    """An embedding puts "not cooking" beside "cooking"."""
    if found := NEGATION.search(QUOTED.sub(" ", plain(explanation))):
        return f"it would ignore the negation {found[0]!r}, unless that is a word to find, which takes quotation marks"
    return _why_unspelt(plain(explanation), 0.5)


def passages(text: str) -> list[str]:
    """All of a plain text that has words to read, in parts of about equal numbers of words."""
    starts = [word.start() for word in WORD.finditer(text)]
    count = -(-len(starts) // PASSAGE_WORDS)
    cuts = [0, *(starts[part * len(starts) // count] for part in range(1, count)), len(text)]
    # A token has at least one character, so the second cut makes any passage fit the model.
    parts = (
        text[at : min(end, at + PASSAGE_CHARACTERS)].strip()
        for start, end in pairwise(cuts)
        for at in range(start, end, PASSAGE_CHARACTERS)
    )
    return [part for part in parts if _known_words(part)]


def _quotations(explanation: str, ending: str = "") -> regex.Pattern[str] | None:
    """Finds what the explanation quotes, which an embedding blurs: whole words, unless it speaks of their parts."""
    quoted = ["".join(groups).strip() for groups in QUOTED.findall(explanation)]
    quoted = [each.strip(".,-") if WORD.search(each) else each for each in quoted if each]
    own = QUOTED.sub(" ", explanation)
    inside = OF_PARTS.search(own)
    before = "" if inside or OF_ENDS.search(own) else r"(?!(?<=\w)\w)"
    after = "" if inside or OF_STARTS.search(own) else r"(?!(?<=\w)\w)"
    return regex.compile(f"{before}(?:{'|'.join(map(regex.escape, quoted))}){ending}{after}") if quoted else None


def named_words(explanation: str) -> regex.Pattern[str] | None:
    """Finds, in a plain text, the words that an explanation names, unless it also means others like them."""
    quoted = NAMED.sub(lambda found: " ".join(f'"{each}"' for each in found.captures("item")), plain(explanation))
    return None if BROADENING.search(QUOTED.sub(" ", quoted)) else _quotations(quoted, "s?")


def _unit(vectors: NDArray[np.generic]) -> NDArray[np.float64]:
    wide = vectors.astype(np.float64)
    unit: NDArray[np.float64] = wide / np.linalg.norm(wide, axis=-1, keepdims=True)
    return unit


def _cosines(explanations: Sequence[str], parts: Sequence[str], embed: Embed) -> NDArray[np.float64]:
    """[explanations, passages]: that of the whole passage, plus that of its best word."""
    # A bare subject is put in the manner of the others, or taking that manner out would distort it.
    framed = [each if OF_LANGUAGE.search(each) else f"words related to {each}" for each in explanations]
    words = [_known_words(part) for part in parts]
    texts = list(dict.fromkeys((*MANNER, *framed, *parts, *(word for own in words for word in own))))
    vectors, rows = embed(texts), {text: row for row, text in enumerate(texts)}
    manner = _unit(_unit(vectors[: len(MANNER)]).mean(axis=0))
    meant = _unit(vectors[[rows[each] for each in framed]])
    meant = _unit(meant - np.outer(meant @ manner, manner))
    near = np.concatenate([_unit(vectors[at : at + BLOCK_ROWS]) @ meant.T for at in range(0, len(texts), BLOCK_ROWS)])
    best = np.array([near[[rows[word] for word in own]].max(axis=0) for own in words])
    return np.transpose(near[[rows[part] for part in parts]] + WORD_WEIGHT * best)


def nearness(explanations: Sequence[str], parts: Sequence[str], embed: Embed) -> NDArray[np.float64]:
    """[explanations, passages], above that of ordinary text, since some explanations are a little near everything."""
    explanations = [plain(each) for each in explanations]
    background = [passages(plain(text))[0] for text in reference_text()[:BACKGROUND_TEXTS]]
    ordinary, own = np.split(_cosines(explanations, [*background, *parts], embed), [len(background)], axis=1)
    quoted = [[bool(found and found.search(part)) for part in parts] for found in map(_quotations, explanations)]
    above: NDArray[np.float64] = own - np.median(ordinary, axis=1, keepdims=True) + QUOTATION_WEIGHT * np.array(quoted)
    return above


def scores(explanations: Sequence[str], texts: Sequence[str], embed: Embed) -> NDArray[np.float64]:
    """[explanations, texts]: the mean of a text's passages by their words, or 0 for a text with no words."""
    by_text = [passages(plain(text)) for text in texts]
    parts = {part: column for column, part in enumerate(dict.fromkeys(part for own in by_text for part in own))}
    found = np.zeros((len(explanations), len(texts)))
    if parts and explanations:
        of_parts = 1 / (1 + np.exp(SLOPE * (MIDPOINT - nearness(explanations, list(parts), embed))))
        for column, own in enumerate(by_text):
            if own:
                sizes = [len(_known_words(part)) for part in own]
                found[:, column] = np.average(of_parts[:, [parts[part] for part in own]], axis=1, weights=sizes)
    return found
