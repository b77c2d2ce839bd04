"""A corpus as the short excerpts that a reader is shown, and fair draws of them."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.saes.scan import Firings, Numbers, ScannedText
from octopus_check.claims.prompts.rewordings import wording
from octopus_check.core.digests import digest
from octopus_check.evidence.corpus.near_copies import originals
from octopus_check.stats.arms import Truth

EXCERPT_TOKENS = 32
WORD_TOKENS = 6  # a cut moves back by at most so many, to the start of a word


class Excerpts:
    """They are cut whatever fires in them, so where one starts or ends tells a reader nothing."""

    def __init__(self, text: ScannedText) -> None:
        self.text = text
        self.starts = np.array(
            [*(cut for index in range(len(text.texts)) for cut in self._cuts(index)), text.starts[-1]]
        )
        self.owners = text.text_of(self.starts[:-1])
        self._orders: dict[object, Numbers] = {}

    def _cuts(self, index: int) -> Iterator[int]:
        first, last = self.text.starts[index : index + 2].tolist()
        count, string = -(-(last - first) // EXCERPT_TOKENS), self.text.texts[index]

        def starts_a_word(place: int) -> bool:
            at = self.text.spans[place, 0]
            return any(map(str.isspace, string[max(at - 1, 0) : at + 1]))

        for number in range(count):
            cut = first + number * (last - first) // count
            yield next(filter(starts_a_word, range(cut, cut - WORD_TOKENS, -1)), cut) if number else cut

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, excerpt: int) -> str:
        """Without a first token that was not measured, on which the feature would seem to be silent."""
        (first, last), owner, spans = self.starts[excerpt : excerpt + 2], int(self.owners[excerpt]), self.text.spans
        is_unmeasured = self.text.unmeasured[owner] and first == self.text.starts[owner]
        return self.text.texts[owner][spans[first, int(is_unmeasured)] : spans[last - 1, 1]].strip()

    @cached_property
    def wordings(self) -> list[str]:
        return [wording(self[excerpt]) for excerpt in range(len(self))]

    @cached_property
    def originals(self) -> Numbers:
        """For each excerpt, the first one of which it is nearly a copy."""
        return np.array(originals(map(self.__getitem__, range(len(self)))))

    @cached_property
    def units(self) -> Numbers:
        """For each excerpt, a hash of its document's wording. Near copies of a document are one unit of evidence."""
        by_document: dict[int, list[str]] = {}
        for document, text in zip(self.text.documents.tolist(), self.text.texts, strict=True):
            by_document.setdefault(document, []).append(text)
        texts = list(map("".join, by_document.values()))
        own = [_hash(wording(text)) for text in texts]
        hashes = {document: own[original] for document, original in zip(by_document, originals(texts), strict=True)}
        return np.array([hashes[document] for document in self.text.documents[self.owners].tolist()])

    def peaks(self, firings: Firings) -> NDArray[np.float32]:
        """A feature's largest activation in each."""
        peaks = np.zeros(len(self), np.float32)
        np.maximum.at(peaks, np.searchsorted(self.starts, firings.places, "right") - 1, firings.values)
        return peaks

    def count(self, among: Truth) -> int:
        """The documents that have one of these excerpts."""
        return len(np.unique(self.units[among]))

    def holding_half(self, among: Truth) -> int:
        """The fewest documents that have half of these excerpts."""
        counts = np.sort(np.unique(self.units[among], return_counts=True)[1])[::-1]
        return int(np.searchsorted(np.cumsum(counts), among.sum() / 2)) + 1

    def order(self, seed: object) -> Numbers:
        """Documents in a random order, and each one's excerpts too. It goes by wording, so no text moves another."""
        if seed not in self._orders:
            within = np.array([_hash(seed, each) for each in self.wordings])
            units, of_excerpt = np.unique(self.units, return_inverse=True)
            order = np.lexsort((within, np.array([_hash(seed, unit) for unit in units.tolist()])[of_excerpt]))
            self._orders[seed] = order[[bool(self[excerpt]) for excerpt in order]]
        return self._orders[seed]

    def draw(self, among: Truth, seed: object) -> Iterator[int]:
        order = self.order(seed)
        return self.one_of_each_document(order[among[order]].tolist())

    def one_of_each_document(self, excerpts: Iterable[int]) -> Iterator[int]:
        """A document whose excerpt repeats an earlier one is no new evidence."""
        units, copies = set(), set()
        for excerpt in excerpts:
            if self.units[excerpt] not in units:
                units.add(self.units[excerpt])
                if self.originals[excerpt] not in copies:
                    copies.add(self.originals[excerpt])
                    yield excerpt


def _hash(*parts: object) -> int:
    return int(digest(*parts)[:15], 16)
