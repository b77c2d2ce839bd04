"""Where a sweep's samples come from: generated, read or recorded. All that follows treats the three alike."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from octopus_check.backend.queries import Query
from octopus_check.claims.signatures import Decoding
from octopus_check.core.data.requests import Cell
from octopus_check.core.data.samples import Point, Sample
from octopus_check.evidence.origin import Origin

# For each group of cells, why the steering did nothing in any of them, if it did not.
WhyIdle = Callable[[Sequence[list[Point]]], list[str | None]]
QueriesOf = Callable[[tuple[Point, ...]], list[Query]]  # what a metric asks of the model's passes, in some cells


class Source:
    """By default it costs nothing and has no model to ask, as a recording does."""

    is_read = False  # whether every value takes a pass of the model

    @cached_property
    def origin(self) -> Origin:
        raise NotImplementedError

    @property
    def is_measured_whole(self) -> bool:
        """Whether each answer is a whole recorded completion, with no thinking and no echo."""
        return False

    def key(self, point: Point) -> object:
        """Equal for cells of any two sweeps that have the same samples."""
        raise NotImplementedError

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        raise NotImplementedError

    def wanted(self, points: Iterable[Point], size: int | None) -> list[tuple[Cell, int]]:
        """What must be generated before `samples` can give these cells."""
        return []

    def cost(self, point: Point, size: int | None) -> int:
        """The most tokens that a cell generates or reads."""
        return 0

    def pieces(self, prompts: Sequence[str]) -> dict[str, list[str]]:
        """What the model is given for each of these prompt ids, token by token."""
        return {}

    def decoding(self, point: Point) -> Decoding:
        """How a cell is prompted and sampled."""
        return Decoding(None, {})

    def why_idle(self, size: int | None, queries_of: QueriesOf | None) -> WhyIdle | None:
        """The test of whether its steering acted, if it has one. A value that is read needs its metric's queries."""
        return None
