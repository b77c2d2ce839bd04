"""A lock's tallies: one cell at a time, or as rows where there are too many to read."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from octopus_check.core.data.samples import Point
from octopus_check.stats.arms import Tally

Hits = Annotated[int, Field(ge=0)]
Size = Annotated[int, Field(ge=1)]
Variance = Annotated[float, Field(ge=0)]
ONE_SAMPLE = {"0": Tally.of_hits(0, 1, 1), "1": Tally.of_hits(1, 1, 1)}


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class LockedCell(Stored):
    coefficient: float
    direction: int = 0
    prompt: str
    k: Hits | None = None
    n: Hits
    independent: Size | None = None  # where it is less than n
    dropped: Hits = 0  # blank values of a recording, beside the n
    mean: float | None = None
    variance: Variance | None = None

    @model_validator(mode="after")
    def _is_a_tally(self) -> Self:
        is_count = self.k is not None
        has_one_kind = (self.mean is None, self.variance is None) == (is_count, is_count)
        if not (has_one_kind and self.size) or max(self.k or 0, self.independent or 0) > self.n:
            raise ValueError("a cell has k of n, or n with mean and variance")
        return self

    @classmethod
    def of(cls, point: Point, tally: Tally | None, dropped: int = 0) -> "LockedCell":
        if tally is None:
            return cls.model_validate({**point._asdict(), "k": 0, "n": 0, "dropped": dropped})
        values = {"mean": tally.mean, "variance": tally.variance} if tally.k is None else {"k": tally.k}
        independent = tally.independent if tally.independent < tally.n else None
        counts = {"n": tally.n, "independent": independent, "dropped": dropped}
        return cls.model_validate({**point._asdict(), **counts, **values})

    @property
    def size(self) -> int:
        return self.n + self.dropped

    @property
    def point(self) -> Point:
        return Point(self.coefficient, self.direction, self.prompt)

    @property
    def tally(self) -> Tally | None:
        if not self.n:
            return None
        if self.k is not None:
            return Tally.of_hits(self.k, self.n, self.independent or self.n)
        return Tally(self.n, self.independent or self.n, self.mean or 0.0, self.variance or 0.0)


class LockedRow(Stored):
    """Cells that differ only in their prompt. Each list has a value for each prompt."""

    coefficient: float
    direction: int = 0
    n: Size
    prompts: str  # their ids, with spaces between
    bits: Annotated[str, Field(pattern="^[0-9a-f]+$")] | None = None  # k where n is 1, in hexadecimal, four to a digit
    k: list[Hits] | None = None
    independent: list[Size] | None = None  # where some are less than n
    mean: list[float] | None = None
    variance: list[Variance] | None = None  # where some are not 0

    @model_validator(mode="after")
    def _is_a_row_of_tallies(self) -> Self:
        count = self.prompts.count(" ") + 1
        lists = [each for each in (self.k, self.independent, self.mean, self.variance) if each is not None]
        has_one_kind = sum(each is not None for each in (self.bits, self.k, self.mean)) == 1
        has_its_bits = self.bits is None or (self.n, len(self.bits)) == (1, _digits(count))
        largest = max([0, *(self.k or ()), *(self.independent or ())])
        if not (has_one_kind and has_its_bits) or any(len(each) != count for each in lists) or largest > self.n:
            raise ValueError("a row has k of n, or a mean, for each of its prompts")
        return self

    @classmethod
    def of(cls, coefficient: float, direction: int, n: int, by_prompt: Mapping[str, Tally]) -> "LockedRow":
        tallies = list(by_prompt.values())
        row: dict[str, object] = {"coefficient": coefficient, "direction": direction, "n": n}
        if tallies[0].k is None:
            row["mean"] = [each.mean for each in tallies]
        elif n == 1:
            bits = "".join(str(each.k) for each in tallies).ljust(4 * _digits(len(tallies)), "0")
            row["bits"] = f"{int(bits, 2):0{_digits(len(tallies))}x}"
        else:
            row["k"] = [each.k for each in tallies]
        if any(each.variance for each in tallies):
            row["variance"] = [each.variance for each in tallies]
        if any(each.independent < n for each in tallies):
            row["independent"] = [each.independent for each in tallies]
        return cls.model_validate(row | {"prompts": " ".join(by_prompt)})

    @property
    def size(self) -> int:
        return self.n

    def cells(self) -> Iterator[tuple[Point, Tally]]:
        points = _points(self.coefficient, self.direction, self.prompts)
        return zip(points, self._tallies(len(points)), strict=True)

    def _tallies(self, count: int) -> list[Tally]:
        if self.bits is not None:
            return [ONE_SAMPLE[bit] for bit in f"{int(self.bits, 16):0{4 * len(self.bits)}b}"[:count]]
        independent = self.independent or [self.n] * count
        if self.k is not None:
            return [Tally.of_hits(k, self.n, fresh) for k, fresh in zip(self.k, independent, strict=True)]
        numbers = zip(independent, self.mean or (), self.variance or [0.0] * count, strict=True)
        return [Tally(self.n, *each) for each in numbers]


@lru_cache(maxsize=64)  # a table's columns have the same ones
def _points(coefficient: float, direction: int, prompts: str) -> list[Point]:
    return [Point(coefficient, direction, prompt) for prompt in prompts.split(" ")]


def _digits(bits: int) -> int:
    return -(-bits // 4)


def as_rows(cells: Iterable[tuple[Point, Tally]]) -> list[LockedRow]:
    grouped: dict[tuple[float, int, int], dict[str, Tally]] = {}
    for point, tally in cells:
        grouped.setdefault((point.coefficient, point.direction, tally.n), {})[point.prompt] = tally
    return [LockedRow.of(*key, grouped[key]) for key in sorted(grouped)]


class Entry(NamedTuple):
    """One cell at one size. It has no tally if all its values were blank."""

    point: Point
    tally: Tally | None
    dropped: int = 0

    @property
    def size(self) -> int:
        return self.dropped + (self.tally.n if self.tally else 0)


class LockedCells(NamedTuple):
    tallies: dict[Point, Tally]
    dropped: dict[Point, int]

    def add(self, part: LockedCell | LockedRow) -> None:
        if isinstance(part, LockedRow):
            self.tallies.update(part.cells())
            return
        if tally := part.tally:
            self.tallies[part.point] = tally
        if part.dropped:
            self.dropped[part.point] = part.dropped
