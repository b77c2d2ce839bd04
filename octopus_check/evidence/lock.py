"""octopus.lock: sorted tallies with their fingerprints, one cell a line. It holds no text and no verdict."""

import itertools
import json
import re
import shlex
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from octopus_check.common import limits
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import read_text, shown, write_text
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.origin import Origin
from octopus_check.metrics.base import Dependencies
from octopus_check.stats.arms import Tally

FORMAT = 2
ONE_LINE_FIELDS = ("origin", "value")


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class LockedCell(Stored):
    coefficient: float
    direction: int = 0
    prompt: str
    k: Annotated[int, Field(ge=0)] | None = None
    n: int = Field(ge=1)
    independent: Annotated[int, Field(ge=1)] | None = None  # where it is less than n
    mean: float | None = None
    variance: Annotated[float, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _is_a_tally(self) -> Self:
        is_count = self.k is not None
        if (self.mean is None, self.variance is None) != (is_count, is_count) or max(
            self.k or 0, self.independent or 0
        ) > self.n:
            raise ValueError("a cell has k of n, or n with mean and variance")
        return self

    @classmethod
    def of(cls, point: Point, tally: Tally) -> "LockedCell":
        values = {"mean": tally.mean, "variance": tally.variance} if tally.k is None else {"k": tally.k}
        independent = tally.independent if tally.independent < tally.n else None
        return cls.model_validate({**point._asdict(), "n": tally.n, "independent": independent, **values})

    @property
    def point(self) -> Point:
        return Point(self.coefficient, self.direction, self.prompt)

    @property
    def tally(self) -> Tally:
        if self.k is not None:
            return Tally.of_hits(self.k, self.n, self.independent or self.n)
        return Tally(self.n, self.independent or self.n, self.mean or 0.0, self.variance or 0.0)


class LockedMetric(Stored):
    fingerprint: str
    checksum: str | None = None  # shows an edit or a bad merge; entries of format 1 have none
    dependencies: dict[str, Dependencies] = {}  # by the fingerprint of each part that is not self-contained
    cells: list[LockedCell]  # a sweep that is drawn in rounds has a cell once for each size

    @model_validator(mode="after")
    def _each_cell_once(self) -> Self:
        if len({(cell.point, cell.n) for cell in self.cells}) < len(self.cells):
            raise ValueError("a cell is listed twice")
        return self

    @cached_property
    def tallies(self) -> dict[tuple[Point, int | None], Tally]:
        """By cell and size, where None is the largest."""
        by_size = sorted(self.cells, key=lambda cell: cell.n)
        return {(cell.point, size): cell.tally for cell in by_size for size in (cell.n, None)}

    def merged(self, newer: "LockedMetric") -> "LockedMetric":
        is_alike = self.fingerprint == newer.fingerprint and _used(self) <= _used(newer)
        cells = {(cell.point, cell.n): cell for cell in (*(self.cells if is_alike else ()), *newer.cells)}
        ordered = [cells[key] for key in sorted(cells)]
        return LockedMetric(fingerprint=newer.fingerprint, dependencies=newer.dependencies, cells=ordered)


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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def read_lock(path: Path) -> Lock:
    text = read_text(path, limits.DATA_FILE_BYTES)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
        if isinstance(data, dict) and isinstance(data.get("format"), int) and not 1 <= data["format"] <= FORMAT:
            raise ClaimError(f"{shown(path)} has format {data['format']}; upgrade octopus-check to read it")
        return Lock.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        conflict = any(line.startswith(("<<<<<<<", ">>>>>>>")) for line in text.split("\n"))
        cause = "has an unresolved merge conflict" if conflict else f"is truncated or damaged ({error})"
    raise ClaimError(
        f"{shown(path)} {cause}. Restore it from version control, or delete it and run: {mending_command(path.parent)}"
    )


def mending_command(study: Path) -> str:
    return f"pytest {shlex.quote(shown(study))} --claims-update-lock"


def _block(brackets: str, lines: Iterable[str], depth: int) -> str:
    inside = ",".join(f"\n{' ' * (depth + 1)}{line}" for line in lines)
    return f"{brackets[0]}{inside}\n{' ' * depth}{brackets[1]}" if inside else brackets


def _layout(value: Any, depth: int = 0, key: str = "") -> str:
    if key == "cells" and isinstance(value, list):
        return _block("[]", map(json.dumps, value), depth)
    if not isinstance(value, dict) or (key in ONE_LINE_FIELDS and depth == 3):
        return json.dumps(value, ensure_ascii=False)
    entries = sorted(value.items()) if depth == 1 else value.items()
    return _block("{}", (f"{json.dumps(name)}: {_layout(item, depth + 1, name)}" for name, item in entries), depth)


def write_lock(path: Path, lock: Lock) -> None:
    write_text(path, _layout(lock.model_dump(mode="json", exclude_defaults=True)) + "\n")
