"""What octopus.lock holds: sorted tallies and facts, with their fingerprints. It holds no completion and no verdict.

Each part has a checksum, which shows an edit or a bad merge. A part that lacks it counts as edited.
"""

import itertools
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from octopus_check.core.digests import digest
from octopus_check.evidence.lock.tallies import Entry, LockedCell, LockedCells, LockedRow, Stored, as_rows
from octopus_check.evidence.origin import Origin
from octopus_check.metrics.base import Dependencies

FORMAT = 5
MOST_CELLS = 200  # of a metric that has a line for each


class LockedMetric(Stored):
    fingerprint: str
    checksum: str | None = None
    format: Literal[1] | None = None  # of an entry that was measured by the rules of that format
    dependencies: dict[str, Dependencies] = {}  # by the fingerprint of each part that is not self-contained
    cells: list[LockedCell] = []  # a sweep that is drawn in rounds has a cell once for each size
    rows: list[LockedRow] = []  # in place of many cells, but for those with blanks

    @model_validator(mode="after")
    def _each_cell_once(self) -> Self:
        rows = {(row.coefficient, row.direction, row.n) for row in self.rows}
        if len({(cell.point, cell.size) for cell in self.cells}) < len(self.cells) or len(rows) < len(self.rows):
            raise ValueError("a cell is listed twice")
        return self

    @classmethod
    def of(cls, fingerprint: str, dependencies: dict[str, Dependencies], entries: Iterable[Entry]) -> "LockedMetric":
        """Of two entries of one cell and size, the later is kept."""
        latest = {(entry.point, entry.size): entry for entry in entries}
        ordered, rows = [latest[key] for key in sorted(latest)], []
        if len(ordered) > MOST_CELLS:
            rows = as_rows((point, tally) for point, tally, dropped in ordered if tally and not dropped)
            ordered = [entry for entry in ordered if entry.dropped]
        cells = [LockedCell.of(*entry) for entry in ordered]
        return cls(fingerprint=fingerprint, dependencies=dependencies, cells=cells, rows=rows)

    def entries(self) -> list[Entry]:
        in_rows = [Entry(*cell) for row in self.rows for cell in row.cells()]
        return [*(Entry(cell.point, cell.tally, cell.dropped) for cell in self.cells), *in_rows]

    def at(self, size: int | None) -> LockedCells:
        """The cells that have this many samples. For None, each cell at its largest size."""
        if size not in self._by_size:
            found = self._by_size[size] = LockedCells({}, {})
            parts: list[LockedCell | LockedRow] = [*self.cells, *self.rows]
            for part in sorted(parts, key=lambda part: part.size):
                if size in (None, part.size):
                    found.add(part)
        return self._by_size[size]

    @cached_property
    def _by_size(self) -> dict[int | None, LockedCells]:
        return {}

    def merged(self, newer: "LockedMetric") -> "LockedMetric":
        is_alike = (self.fingerprint, self.format) == (newer.fingerprint, newer.format) and _used(self) <= _used(newer)
        if not is_alike or (self.cells, self.rows) == (newer.cells, newer.rows):
            return newer
        return self.of(newer.fingerprint, newer.dependencies, [*self.entries(), *newer.entries()])


def _used(metric: LockedMetric) -> set[tuple[str, str, str]]:
    return {(part, *each) for part, own in metric.dependencies.items() for each in own.versions.items()}


def _checksum(*parts: BaseModel, beside: str = "") -> str:
    return digest(
        beside, [part.model_dump(mode="json", exclude_defaults=True, exclude={"checksum"}) for part in parts]
    )[:16]


class LockedSweep(Stored):
    fingerprint: str
    checksum: str | None = None  # of all but its metrics, which an update replaces one by one
    origin: Origin
    listed_units: str = ""  # of a recording that names its own: ID, or ID:UNIT for a spelling, with spaces between
    metrics: dict[str, LockedMetric]

    @cached_property
    def units(self) -> dict[str, str]:
        listed = (each.partition(":") for each in self.listed_units.split())
        return {own: unit or own for own, _, unit in listed}

    def merged(self, newer: "LockedSweep") -> "LockedSweep":
        is_alike = all(getattr(self, key) == getattr(newer, key) for key in ("fingerprint", "origin", "listed_units"))
        metrics = dict(self.metrics) if is_alike else {}
        for name, metric in newer.metrics.items():
            # Cells that no checksum vouches for must not come under the new one.
            is_sound = name in metrics and not self.is_edited(name)
            merged = (metrics[name] if is_sound else metric).merged(metric)
            metrics[name] = merged.model_copy(update={"checksum": newer.checksum_of(merged)})
        return newer.model_copy(update={"checksum": newer.checksum_of(), "metrics": dict(sorted(metrics.items()))})

    def checksum_of(self, *metrics: LockedMetric) -> str:
        return _checksum(self.origin, *metrics, beside=self.fingerprint + self.listed_units)

    def is_edited(self, name: str | None = None) -> bool:
        """Of one metric, or else of the sweep's own part."""
        if name is None:
            return self.checksum != self.checksum_of()
        return self.metrics[name].checksum != self.checksum_of(self.metrics[name])


def listed_units(units: Mapping[str, str]) -> str:
    return " ".join(own if unit == own else f"{own}:{unit}" for own, unit in sorted(units.items()))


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
        return self.checksum != _checksum(self)


def fact_key(check: str, position: int) -> str:
    """CLAIM::CHECK for a check's first fact, then CLAIM::CHECK[2] and so on. A variant's label is never a number."""
    return f"{check}[{position + 1}]" if position else check


def check_of_fact(key: str) -> str:
    return re.sub(r"\[\d+\]$", "", key)


class Lock(Stored):
    format: int
    prompt_files: dict[str, list[str]] = {}  # the prompt ids in each published prompt file, by its SHA-256
    prompt_units: dict[str, dict[str, str]] = {}  # each of those ids' unit, which its other spellings share
    prompt_checksums: dict[str, str] = {}  # of each file's ids and units
    sweeps: dict[str, LockedSweep] = {}  # by CLAIM::SWEEP
    facts: dict[str, LockedFact] = {}  # by `fact_key`

    def facts_of(self, check: str) -> list[LockedFact]:
        keys = (fact_key(check, position) for position in itertools.count())
        return [self.facts[key] for key in itertools.takewhile(self.facts.__contains__, keys)]

    def checksum_of_prompts(self, pin: str) -> str:
        return digest(pin, self.prompt_files[pin], self.prompt_units.get(pin, {}))[:16]

    def merge(self, newer: "Lock") -> None:
        self.format = FORMAT
        self.prompt_files |= newer.prompt_files
        self.prompt_units |= newer.prompt_units
        self.prompt_checksums |= {pin: self.checksum_of_prompts(pin) for pin in newer.prompt_files}
        kept = {key: fact for key, fact in self.facts.items() if check_of_fact(key) not in newer.facts}
        self.facts = kept | newer.facts
        for key, sweep in newer.sweeps.items():
            self.sweeps[key] = self.sweeps.get(key, sweep).merged(sweep)
