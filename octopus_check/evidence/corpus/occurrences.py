"""Where one feature fires in a corpus. `inspect` shows some of its texts, which `explains` then counts as seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from octopus_check.backend.saes.scan import Firings, Scan
from octopus_check.core.data.contexts import Context
from octopus_check.core.data.encoded_text import firings
from octopus_check.evidence.corpus.excerpts import Excerpts
from octopus_check.stats.labels import EXAMPLES, RANGES, TOP_TEXTS

WORD = regex.compile(r"\w+")


class Range(NamedTuple):
    low: float
    high: float
    examples: list[int]  # excerpts whose largest activation lies in it


@dataclass(frozen=True, eq=False)
class Occurrences:
    excerpts: Excerpts
    firings: Firings

    @cached_property
    def peaks(self) -> NDArray[np.float32]:
        return self.excerpts.peaks(self.firings)

    @property
    def largest(self) -> float:
        return float(self.firings.values.max(initial=0))

    def top(self, count: int) -> list[int]:
        """The strongest excerpt of each of the documents in which it is most active."""
        firing = np.flatnonzero(self.peaks)
        strongest = firing[np.argsort(-self.peaks[firing], kind="stable")]
        return list(islice(self.excerpts.one_of_each_document(strongest.tolist()), count))

    def ranges(self) -> list[Range]:
        """From the strongest down. No seed changes their examples, which are not from the top documents."""
        units, edges = self.excerpts.units, np.linspace(self.largest, 0, RANGES + 1).tolist()
        shown, found = self.top(TOP_TEXTS), []
        for high, low in pairwise(edges):
            among = (self.peaks > low) & (self.peaks <= high) & ~np.isin(units, units[shown])
            found.append(Range(low, high, list(islice(self.excerpts.draw(among, "examples"), EXAMPLES))))
            shown += found[-1].examples
        return found

    def shown(self, top: int) -> list[int]:
        return [*self.top(top), *(excerpt for each in self.ranges() for excerpt in each.examples)]

    def context(self, excerpt: int, whole: bool = False) -> Context:
        """The excerpt, or the `whole` text that it is from."""
        text, owner = self.excerpts.text, self.excerpts.owners[excerpt]
        first, last = text.starts[owner : owner + 2] if whole else self.excerpts.starts[excerpt : excerpt + 2]
        start, end = (0, None) if whole else (text.spans[first, 0], text.spans[last - 1, 1])
        own, values = slice(*np.searchsorted(self.firings.places, [first, last])), np.zeros(last - first)
        values[self.firings.places[own] - first] = self.firings.values[own]
        spans = [(one, other) for one, other in (text.spans[first:last] - start).tolist()]
        return Context(text.texts[owner][start:end], tuple(firings(spans, [values])))

    def tokens(self) -> dict[str, list[float]]:
        """Its activations on each token, with the commonest first."""
        text, found = self.excerpts.text, dict[str, list[float]]()
        places, values = self.firings
        for owner, (start, end), value in zip(text.text_of(places), text.spans[places], values.tolist(), strict=True):
            found.setdefault(text.texts[owner][start:end], []).append(value)
        return dict(sorted(found.items(), key=lambda item: (-len(item[1]), -max(item[1]))))

    def top_tokens(self, whole_words: bool = False) -> list[str]:
        """That on which it is most active in each of its top texts, each once."""
        found = []
        for context in map(self.context, self.top(TOP_TEXTS)):
            for start, end, _ in sorted(context.firings, key=lambda each: -each.value)[:1]:
                found.append(_word_at(context.text, start, end) if whole_words else context.text[start:end])
        return list(dict.fromkeys(filter(None, found)))


def _word_at(text: str, start: int, end: int) -> str:
    """Empty for punctuation."""
    return "".join(word[0] for word in WORD.finditer(text) if word.start() < end and word.end() > start)


def occurrences(scan: Scan, features: Sequence[int]) -> list[Occurrences]:
    excerpts = scan.backend.memo.once(("excerpts", scan), lambda: Excerpts(scan.text))
    return [Occurrences(excerpts, each) for each in scan.firings(features)]
