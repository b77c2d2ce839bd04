"""The SQLite cache of samples, and of all else that took a model to find out."""

import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from octopus_check.core.data.requests import Generated
from octopus_check.core.errors import ClaimError

FORMAT = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS samples (
    cell TEXT, idx INTEGER, text TEXT, tokens BLOB, norm_ratio REAL, cosine REAL, checksum INTEGER,
    PRIMARY KEY (cell, idx));
CREATE TABLE IF NOT EXISTS cells (cell TEXT PRIMARY KEY, model TEXT, used REAL);
CREATE TABLE IF NOT EXISTS memos (key TEXT PRIMARY KEY, owner TEXT, value BLOB, checksum INTEGER, made REAL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
BUSY_SECONDS = 120
KEYS_AT_ONCE = 500
DAY = 86400
ADVICE = {
    "SQLITE_FULL": "The disk is full. Free some space and run again; finished samples are kept.",
    "SQLITE_IOERR": "The disk may be full or failing. Finished samples are kept.",
    "SQLITE_READONLY": "It is read-only. Make it writable, or name another folder with --claims-cache.",
    "SQLITE_CANTOPEN": "Its folder may be read-only. Make it writable, or name another with --claims-cache.",
    "SQLITE_BUSY": "Another program has held it for two minutes.",
}
DAMAGED = "It is damaged, and was left as it is. Move it aside, or name another folder with --claims-cache."


@dataclass(frozen=True)
class Holding:
    model: str
    cells: int
    samples: int
    tokens: int
    used: float


def _checksum(*parts: object) -> int:
    # SQLite notices a broken structure, but not a changed byte inside a value.
    return zlib.crc32(b"\0".join(part if isinstance(part, bytes) else str(part).encode() for part in parts))


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / "cache.sqlite"

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        self.folder.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            connection.close()
            raise ClaimError(f"the cache {self.path} has format {version}; upgrade octopus-check to read it")
        if version == 0:
            connection.executescript(SCHEMA)
        return connection

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection as connection:
                yield connection
        except sqlite3.Error as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            raise ClaimError(f"cannot use the cache {self.path} ({error}). {ADVICE.get(code, DAMAGED)}") from error
        except OSError as error:
            raise ClaimError(f"cannot make the cache {self.path} ({error}). {ADVICE['SQLITE_CANTOPEN']}") from error

    def close(self) -> None:
        if (connection := vars(self).pop("_connection", None)) is not None:
            connection.close()

    def _verify(self, checksum: int, *parts: object) -> None:
        if checksum != _checksum(*parts):
            raise ClaimError(f"cannot use the cache {self.path} (an entry fails its checksum). {DAMAGED}")

    def indices(self, cell: str) -> set[int]:
        with self._transaction() as db:
            return {index for (index,) in db.execute("SELECT idx FROM samples WHERE cell = ?", (cell,))}

    def samples(self, cell: str, count: int) -> list[Generated]:
        """Those of the cell's first `count` samples that are stored."""
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM samples WHERE cell = ? AND idx < ? ORDER BY idx", (cell, count)).fetchall()
        for *values, checksum in rows:
            self._verify(checksum, *values)
        return [
            Generated(cell, index, text, tuple(np.frombuffer(tokens, "<i4").tolist()), ratio, cosine)
            for _, index, text, tokens, ratio, cosine, _ in rows
        ]

    def add_samples(self, model: str, samples: Iterable[Generated]) -> None:
        # Adding 0.0 turns -0.0, which SQLite would not keep, into 0.0.
        rows = [
            (s.cell, s.index, s.text, np.array(s.tokens, "<i4").tobytes(), s.norm_ratio, s.cosine + 0.0)
            for s in samples
        ]
        with self._transaction() as db:
            # The first writer wins, so that two runs that share the cache judge the same samples.
            db.executemany("INSERT OR IGNORE INTO samples VALUES (?,?,?,?,?,?,?)", [(*r, _checksum(*r)) for r in rows])
            db.executemany("INSERT OR REPLACE INTO cells VALUES (?,?,?)", [(r[0], model, time.time()) for r in rows])

    def mark_used(self, cells: Iterable[str]) -> None:
        now = time.time()
        with suppress(ClaimError), self._transaction() as db:  # a read-only cache can still be read
            db.executemany("UPDATE cells SET used = ? WHERE cell = ? AND used < ?", [(now, c, now - 60) for c in cells])

    def memos(self, keys: Iterable[str]) -> dict[str, bytes]:
        found, wanted = {}, sorted(keys)
        with self._transaction() as db:
            for start in range(0, len(wanted), KEYS_AT_ONCE):
                part = wanted[start : start + KEYS_AT_ONCE]
                query = f"SELECT key, value, checksum FROM memos WHERE key IN ({','.join('?' * len(part))})"
                for key, value, checksum in db.execute(query, part).fetchall():
                    self._verify(checksum, key, value)
                    found[key] = value
        return found

    def add_memos(self, owner: str, values: dict[str, bytes]) -> None:
        rows = [(key, owner, value, _checksum(key, value), time.time()) for key, value in values.items()]
        with self._transaction() as db:
            db.executemany("INSERT OR IGNORE INTO memos VALUES (?,?,?,?,?)", rows)

    def holdings(self) -> list[Holding]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT model, COUNT(DISTINCT cell), COUNT(*), SUM(LENGTH(tokens)) / 4, MAX(used) "
                "FROM cells JOIN samples USING (cell) GROUP BY model ORDER BY model"
            )
            return [Holding(*row) for row in rows]

    def prune(self, *, model: str | None, days: float) -> int:
        """Remove the samples (of `model`, if given) unused for `days` days, and return how many."""
        limits = {"model": model, "before": time.time() - days * DAY}
        stale = "FROM cells WHERE used <= :before AND (:model IS NULL OR model = :model)"
        with self._transaction() as db:
            removed = db.execute(f"DELETE FROM samples WHERE cell IN (SELECT cell {stale})", limits).rowcount
            db.execute(f"DELETE {stale}", limits)
            db.execute(
                "DELETE FROM memos WHERE made <= :before AND (:model IS NULL OR owner = :model) "
                "AND owner NOT IN (SELECT model FROM cells)",
                limits,
            )
        with self._transaction() as db:
            db.execute("VACUUM")
        return removed
