"""What changed between two locks or two JSON reports."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core import limits
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import absolute, read_text, shown
from octopus_check.core.options import Options
from octopus_check.core.parsing.records import parse_json
from octopus_check.core.study_files import STUDY_FILE
from octopus_check.evidence.lock.entries import Lock, LockedFact, LockedSweep
from octopus_check.evidence.lock.file_format import read_lock
from octopus_check.evidence.lock.freshness import Stale
from octopus_check.evidence.lock.reader import LockReader, cells_for
from octopus_check.evidence.lock.tallies import LockedCells
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.store import Store
from octopus_check.run.auditing import has_moved
from octopus_check.run.json_report import FORMAT, Report
from octopus_check.run.results import CellResult
from octopus_check.run.runner import CheckRunner
from octopus_check.stats.arms import Tally

ALPHA = 0.05  # for all the rates together
ABSENT = "absent"
Rates = dict[str, dict[object, Tally]]  # by the rate's name, then by cell


class InvalidClaims(ClaimError):
    """A claim file cannot be read, so its checks could not be compared."""


@dataclass(frozen=True)
class Difference:
    verdicts: list[tuple[str, str, str]]  # check, before, after
    moved: list[tuple[str, Tally, Tally]]
    compared: int
    judged: bool  # locks hold no verdicts, so they can be judged only with their study


class _AsLocked(LockReader):
    """Takes a lock as the evidence of its own time, however stale. What was edited is no evidence."""

    is_audited = False

    def __init__(self, store: Store, lock: Lock) -> None:
        super().__init__(store)
        self._lock = lock
        self._first_queries: dict[ClaimCheck, str] = {}

    def lock(self, claim: Claim) -> Lock:
        return self._lock

    def entry(self, claim: Claim, sweep: Sweep) -> LockedSweep:
        if (entry := self._lock.sweeps.get(f"{claim.name}::{sweep.name}")) is None or entry.is_edited():
            raise Stale(claim, "has no entry")
        return entry

    def found(self, need: Need) -> FoundTallies:
        entry = self.entry(need.claim, need.sweep)
        if need.metric not in entry.metrics or entry.is_edited(need.metric):
            raise Stale(need.claim, f"has no tallies of {need.metric!r}")
        largest, own = (entry.metrics[need.metric].at(size) for size in (None, need.size))
        return cells_for(need, LockedCells(largest.tallies | own.tallies, largest.dropped | own.dropped), entry.origin)

    def fact(self, claim_check: ClaimCheck, wanted: LockedFact) -> LockedFact:
        """Among several facts, only the fingerprint tells which one answers a query."""
        facts = [fact for fact in self._lock.facts_of(claim_check.lock_key) if not fact.is_edited]
        if len(facts) == 1 and self._first_queries.setdefault(claim_check, wanted.fingerprint) == wanted.fingerprint:
            return facts[0]
        if found := next((fact for fact in facts if fact.fingerprint == wanted.fingerprint), None):
            return found
        raise Stale(claim_check.claim, f"has no entry for check {claim_check.name!r}")


def _lock_verdicts(lock: Lock, study: Path, options: Options) -> dict[str, str]:
    with closing(Runtime(replace(options, evidence="lock"))) as runtime:
        runner = CheckRunner(runtime)
        runner.store.locks = _AsLocked(runner.store, lock)
        found = runner.loader.below([study]).values()
        if problems := [str(each) for each in found if isinstance(each, ClaimError)]:
            raise InvalidClaims("\n".join(dict.fromkeys(problems)))
        claims = [each for each in found if isinstance(each, Claim)]
        checks = [claim_check for claim in claims if claim.study == study for claim_check in claim.checks]
        return {result.id: result.verdict for result in runner.judge(checks, advise=False) if result.verdict != "error"}


def _lock_rates(lock: Lock) -> Rates:
    rates: Rates = {}
    for key, sweep in lock.sweeps.items():
        for name in filterfalse(sweep.is_edited, sweep.metrics):
            for point, tally in sweep.metrics[name].at(None).tallies.items():
                rates.setdefault(f"{key} {name} at {point.coefficient:g}", {})[point] = tally
    return rates


def tally_of(cell: CellResult) -> Tally:
    return Tally(cell.n, cell.independent, cell.mean, cell.variance or 0.0, cell.k)


def _report_rates(report: Report) -> Rates:
    return {
        f"{check.file}::{cell.sweep} {cell.metric} at {cell.coefficient:g} on {', '.join(cell.prompts)}": {
            None: tally_of(cell)
        }
        for check in report.checks
        for cell in check.cells
    }


def _read(path: Path) -> Lock | Report:
    data: Any = None if path.suffix == ".lock" else parse_json(read_text(path, limits.DATA_FILE_BYTES), shown(path))
    if not (isinstance(data, dict) and "checks" in data):
        return read_lock(path)
    if data.get("format", FORMAT) not in range(1, FORMAT + 1):
        raise ClaimError(f"{shown(path)} has format {data['format']}; upgrade octopus-check to read it")
    with explained(f"{shown(path)} is not a JSON report"):
        return Report.model_validate(data)


def difference(old: Path, new: Path, study: Path | None, options: Options) -> Difference:
    before, after = _read(old), _read(new)
    if isinstance(before, Report) and isinstance(after, Report):
        verdicts = [{check.id: str(check.verdict) for check in report.checks} for report in (before, after)]
        rates, judged = [_report_rates(before), _report_rates(after)], True
    elif isinstance(before, Lock) and isinstance(after, Lock):
        folders = [absolute(each) for each in ([study] if study else [new.parent, old.parent])]
        found = next((folder for folder in folders if study or (folder / STUDY_FILE).exists()), None)
        verdicts = [_lock_verdicts(lock, found, options) if found else {} for lock in (before, after)]
        rates, judged = [_lock_rates(before), _lock_rates(after)], found is not None
    else:
        raise ClaimError("give two locks or two JSON reports, not one of each")
    pairs = [
        (name, Tally.pooled([cells[cell] for cell in shared]), Tally.pooled([rates[1][name][cell] for cell in shared]))
        for name, cells in rates[0].items()
        if (shared := [cell for cell in cells if cell in rates[1].get(name, ())])
    ]
    changes = [(key, verdicts[0].get(key, ABSENT), verdicts[1].get(key, ABSENT)) for key in verdicts[0] | verdicts[1]]
    moved = [
        (name, one, other)
        for name, one, other in pairs
        if has_moved(one, other, alpha=ALPHA / len(pairs), allows_rounding=False)
    ]
    return Difference([change for change in changes if change[1] != change[2]], moved, len(pairs), judged)
