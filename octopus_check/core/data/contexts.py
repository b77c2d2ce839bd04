"""Texts with the tokens marked on which a feature fires."""

from collections.abc import Sequence
from dataclasses import dataclass

from octopus_check.core.data.encoded_text import Firing, firings, marked
from octopus_check.core.data.sae_measurements import ActiveFeatures
from octopus_check.core.data.table import Piece, Table

LINE_WIDTH, PAGE_CHARACTERS = 100, 240
CUT, LINE_BREAK = "…", "↵"


@dataclass(frozen=True)
class Context:
    """A text, and a feature's activation on each token of it where that is above 0."""

    text: str
    firings: tuple[Firing, ...]

    @classmethod
    def of(cls, active: ActiveFeatures, feature: int) -> "Context":
        return cls(active.text.text, tuple(firings(active.text.spans, [active.of(feature)])))

    @property
    def activation(self) -> float:
        """The largest."""
        return max((each.value for each in self.firings), default=0.0)

    @property
    def tokens(self) -> list[tuple[str, float]]:
        """Those that it fires on, strongest first."""
        ranked = sorted(self.firings, key=lambda each: -each.value)
        return [(self.text[each.start : each.end], each.value) for each in ranked]

    def excerpt(self, length: int) -> "Context":
        """About this many characters on one line, with the strongest token two thirds of the way along."""
        strongest = max(self.firings, key=lambda each: each.value, default=Firing(0, 0, 0))
        start = max(min(strongest.start - 2 * length // 3, len(self.text) - length), 0)
        end = max(start + length, strongest.end)
        if start > 0:  # cut between words, where there is a space to cut at
            start = max(self.text.find(" ", start, strongest.start + 1), start)
        if end < len(self.text) and (space := self.text.rfind(" ", strongest.end, end + 1)) > 0:
            end = space
        before, after = CUT * (start > 0), CUT * (end < len(self.text))
        shift = len(before) - start
        inside = [each for each in self.firings if start <= each.start and each.end <= end]
        text = before + self.text[start:end].replace("\n", LINE_BREAK) + after
        return Context(text, tuple(Firing(first + shift, last + shift, value) for first, last, value in inside))

    def line(self, width: int = LINE_WIDTH) -> str:
        """For a terminal: the longest excerpt that fits, marks included."""
        excerpts = (self.excerpt(length) for length in range(width, 0, -4))
        lines = [marked(each.text, each.firings) for each in excerpts]
        return next((line for line in lines if len(line) <= width), lines[-1])

    def pieces(self, scale: float) -> list[Piece]:
        """For a page. An activation of `scale` gets the deepest shade."""
        pieces, done = [], 0
        for start, end, value in self.firings:
            if start >= done:
                pieces.append(Piece(text=self.text[done:start]))
                pieces.append(Piece(text=self.text[start:end], value=value, strength=round(min(value / scale, 1), 2)))
                done = end
        return [*pieces, Piece(text=self.text[done:])]


def marked_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[tuple[Sequence[str], Context, float]],
    note: str = "",
    width: int = LINE_WIDTH,
) -> Table:
    """Each row is its first cells, the text for its last, and the activation that gets the deepest shade."""
    return Table(
        title=title,
        rows=[list(header), *([*cells, context.line(width)] for cells, context, _ in rows)],
        marked=[context.excerpt(PAGE_CHARACTERS).pieces(scale) for _, context, scale in rows],
        note=note,
    )
