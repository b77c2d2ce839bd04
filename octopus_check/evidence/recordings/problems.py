"""Gathers all that is wrong with a recording, so that one message can say it."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar

from octopus_check.core.errors import ClaimError
from octopus_check.evidence.recordings.rows import Row

CheckedT = TypeVar("CheckedT")
MOST_SHOWN = 20
COLUMNS_SHOWN = 40
NO_VALUE = "has no value"
CAN_BE_DROPPED = f"{NO_VALUE}; `missing: drop` leaves out blanks, and counts them"


class Problems:
    """Each kind of problem is shown at its first place, with the number of others like it."""

    def __init__(self, sweep: str) -> None:
        self.sweep = sweep
        self._first: dict[Hashable, str] = {}
        self._counts: dict[Hashable, int] = {}
        self.hints: dict[str, str] = {}  # what to do about each column, if it is missing

    def __len__(self) -> int:
        return len(self._first)

    def add(self, message: str | Callable[[], str], kind: Hashable = None) -> None:
        """`message` may be a function, where most of many rows would build it in vain."""
        kind = message if kind is None else kind
        if kind not in self._first:
            self._first[kind] = message if isinstance(message, str) else message()
        self._counts[kind] = self._counts.get(kind, 0) + (kind is not message)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except ClaimError as error:
            self.add(str(error))

    def read(self, row: Row, column: str, parse: Callable[[Any], CheckedT]) -> CheckedT | None:
        if column not in row:
            self.add(lambda: no_column(row.where, column, row, self.hints.get(column)), ("absent", column))
            return None
        try:
            return parse(row[column])
        except ValueError as error:
            self.add(f"{row.where}: {column}: {error}", ("unreadable", column, str(error).startswith(NO_VALUE)))
            return None

    def raise_any(self) -> None:
        lines = [self._with_count(kind) for kind in self._first]
        if len(lines) == 1:
            raise ClaimError(lines[0])
        if lines:
            more = [f"and {len(lines) - MOST_SHOWN} more"] if len(lines) > MOST_SHOWN else []
            listed = "".join(f"\n- {line}" for line in [*lines[:MOST_SHOWN], *more])
            raise ClaimError(f"the recording of sweep {self.sweep!r} has {len(lines)} problems:{listed}")

    def _with_count(self, kind: Hashable) -> str:
        others = self._counts[kind] - 1
        return f"{self._first[kind]} (and {others:,} more like it)" if others > 0 else self._first[kind]


def no_column(where: str, column: str, columns: Mapping[str, object] | list[str], hint: str | None = None) -> str:
    names = list(columns)
    listed = ", ".join(names[:COLUMNS_SHOWN]) + ", …" * (len(names) > COLUMNS_SHOWN)
    close = get_close_matches(column, names, n=1, cutoff=0.8)
    hint = hint or (f"did you mean {close[0]!r}?" if close else "the sweep's `columns` can rename one")
    return f"{where} has no column {column!r} among {listed or 'none'}; {hint}"
