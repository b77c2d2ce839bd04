"""Which texts are copies of each other but for a few words, as mirrored pages and filled-in forms are."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from zlib import crc32

from octopus_check.metrics.model.similarity import WORD

SHINGLE_WORDS, SKETCH = 3, 16
MOST_HOLDERS = 32  # of one shingle. A common phrase would otherwise make the work quadratic


def _sketch(text: str) -> list[int]:
    """A bottom-k MinHash of its word triples, in which all numbers are alike."""
    words = ["0" if word.isdigit() else word for word in WORD.findall(text.casefold())]
    shingles = (" ".join(words[at : at + SHINGLE_WORDS]) for at in range(max(len(words) - SHINGLE_WORDS, 0) + 1))
    return heapq.nsmallest(SKETCH, {crc32((each or text).encode(errors="replace")) for each in shingles})


def originals(texts: Iterable[str]) -> list[int]:
    """For each text, the place of an earlier one that has over half of its sketch, or else its own."""
    holders: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=MOST_HOLDERS))
    found: list[int] = []
    for place, sketch in enumerate(map(_sketch, texts)):
        shared = Counter(holder for shingle in sketch for holder in holders.get(shingle, ()))
        [(nearest, count)] = shared.most_common(1) or [(place, 0)]
        found.append(nearest if 2 * count > len(sketch) else place)
        if found[-1] == place:
            for shingle in sketch:
                holders[shingle].append(place)
    return found
