"""What octopus.lock holds: sorted tallies and facts, with their fingerprints. It holds no completion and no verdict."""

import itertools
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, model_validator

from octopus_check.common.digests import digest
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.lock_cells import LockedCell, LockedRow, Stored, as_rows
from octopus_check.evidence.origin import Origin
from octopus_check.metrics.base import Dependencies
from octopus_check.stats.arms import Tally

FORMAT = 3
MOST_CELLS = 200  # of a metric that has a line for each


class LockedMetric(Stored):
    fingerprint: str
    checksum: str | None = None  # shows an edit or a bad merge; entries of format 1 have none
    dependencies: dict[str, Dependencies] = {}  # by the fingerprint of each part that is not self-contained
    cells: list[LockedCell] = []  # a sweep that is drawn in rounds has a cell once for each size
    rows: list[LockedRow] = []  # in place of many cells

    @model_validator(mode="after")
    def _each_cell_once(self) -> Self:
        rows = {(row.coefficient, row.direction, row.n) for row in self.rows}
        cells = {(cell.point, cell.n) for cell in self.cells}
        if len(cells) < len(self.cells) or len(rows) < len(self.rows) or (cells and rows):
            raise ValueError("a cell is listed twice")
        return self

    @classmethod
    def of(
        cls, fingerprint: str, dependencies: dict[str, Dependencies], tallies: Iterable[tuple[Point, Tally]]
    ) -> "LockedMetric":
        """Of two tallies of one cell and size, the later is kept."""
        latest = {(point, tally.n): (point, tally) for point, tally in tallies}
        ordered = [latest[key] for key in sorted(latest)]
        if len(ordered) > MOST_CELLS:
            return cls(fingerprint=fingerprint, dependencies=dependencies, rows=as_rows(ordered))
        return cls(fingerprint=fingerprint, dependencies=dependencies, cells=[LockedCell.of(*each) for each in ordered])

    def listed(self) -> list[tuple[Point, Tally]]:
        """Smaller sizes first."""
        found = [(cell.point, cell.tally) for cell in sorted(self.cells, key=lambda cell: cell.n)]
        for row in sorted(self.rows, key=lambda row: row.n):
            found += row.cells()
        return found

    @cached_property
    def tallies(self) -> dict[tuple[Point, int | None], Tally]:
        """By cell and size, where None is the largest."""
        return {(point, size): tally for point, tally in self.listed() for size in (tally.n, None)}

    def merged(self, newer: "LockedMetric") -> "LockedMetric":
        is_alike = self is not newer and self.fingerprint == newer.fingerprint and _used(self) <= _used(newer)
        if not is_alike or (self.cells, self.rows) == (newer.cells, newer.rows):
            return newer
        return self.of(newer.fingerprint, newer.dependencies, [*self.listed(), *newer.listed()])


def _used(metric: LockedMetric) -> set[tuple[str, str, str]]:
    return {(part, *each) for part, own in metric.dependencies.items() for each in own.versions.items()}


def _checksum(*parts: BaseModel, beside: str = "") -> str:
    return digest(
        beside, [part.model_dump(mode="json", exclude_defaults=True, exclude={"checksum"}) for part in parts]
    )[:16]


class LockedSweep(Stored):
    fingerprint: str
    origin: Origin
    metrics: dict[str, LockedMetric]

    def merged(self, newer: "LockedSweep") -> "LockedSweep":
        metrics = dict(self.metrics) if (self.fingerprint, self.origin) == (newer.fingerprint, newer.origin) else {}
        for name, metric in newer.metrics.items():
            # Cells that no checksum vouches for must not come under the new one.
            is_sound = name in metrics and metrics[name].checksum == self.checksum_of(metrics[name])
            merged = (metrics[name] if is_sound else metric).merged(metric)
            metrics[name] = merged.model_copy(update={"checksum": newer.checksum_of(merged)})
        return LockedSweep(fingerprint=newer.fingerprint, origin=newer.origin, metrics=dict(sorted(metrics.items())))

    def checksum_of(self, metric: LockedMetric) -> str:
        return _checksum(self.origin, metric, beside=self.fingerprint)

    def is_edited(self, name: str) -> bool:
        return self.metrics[name].checksum not in (None, self.checksum_of(self.metrics[name]))


class LockedFact(Stored):
    """The answer to one query of a check, such as decoder cosines, a ranking or a summary's figures."""

    fingerprint: str
    checksum: str | None = None
    folders: dict[str, str] = {}
    dependencies: dict[str, Dependencies] = {}
    value: Any

    def sealed(self, dependencies: dict[str, Dependencies]) -> "LockedFact":
        fact = self.model_copy(update={"dependencies": dependencies})
        return fact.model_copy(update={"checksum": _checksum(fact)})

    @property
    def is_edited(self) -> bool:
        return self.checksum not in (None, _checksum(self))


def fact_key(check: str, position: int) -> str:
    """CLAIM::CHECK for a check's first fact, then CLAIM::CHECK[2] and so on. No check's name has a `[`."""
    return f"{check}[{position + 1}]" if position else check


def check_of_fact(key: str) -> str:
    return re.sub(r"\[\d+\]$", "", key)


class Lock(Stored):
    format: int
    prompt_files: dict[str, list[str]] = {}  # the prompt ids in each published prompt file, by its SHA-256
    prompt_units: dict[str, dict[str, str]] = {}  # each of those ids' unit, which its other spellings share
    sweeps: dict[str, LockedSweep] = {}  # by CLAIM::SWEEP
    facts: dict[str, LockedFact] = {}  # by `fact_key`

    def facts_of(self, check: str) -> list[LockedFact]:
        keys = (fact_key(check, position) for position in itertools.count())
        return [self.facts[key] for key in itertools.takewhile(self.facts.__contains__, keys)]

    def merge(self, newer: "Lock") -> None:
        self.format = FORMAT
        self.prompt_files |= newer.prompt_files
        self.prompt_units |= newer.prompt_units
        kept = {key: fact for key, fact in self.facts.items() if check_of_fact(key) not in newer.facts}
        self.facts = kept | newer.facts
        for key, sweep in newer.sweeps.items():
            self.sweeps[key] = self.sweeps.get(key, sweep).merged(sweep)
