"""Counterexamples that are tried first: from the cache at once, and from the lock for whoever shares the study."""

from collections.abc import Iterator
from pathlib import Path

from octopus_check.checks.search_record import FORMAT, Kept
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.files import shown, write_text
from octopus_check.evidence.store import Store
from octopus_check.studies.claims import ClaimCheck

FOLDER = "counterexamples"


def owner(bound: ClaimCheck) -> str:
    """A check's variants share their counterexamples, so that no seed loses one."""
    return f"{bound.claim.name}::{bound.name.partition('[')[0]}"


class KeptCounterexamples:
    def __init__(self, store: Store, bound: ClaimCheck) -> None:
        self.bound, self.owner = bound, owner(bound)
        self.folder: Path = store.runtime.options.cache / FOLDER / digest(str(bound.claim.study.resolve()))
        self._lock = store.locks.lock(bound.claim)

    def own(self) -> list[Kept]:
        return [each for each in self._all() if each.check == self.owner]

    def orphans(self) -> list[Kept]:
        """Those of checks that have been renamed or moved. Any check whose space has one takes it over."""
        return [each.model_copy(update={"check": self.owner}) for each in self._all() if self._is_orphan(each)]

    def add(self, kept: Kept) -> None:
        """A file for each, so that runs side by side need no turns."""
        write_text(self.folder / f"{digest(kept.check, kept.labels)}.json", kept.model_dump_json())

    def _is_orphan(self, kept: Kept) -> bool:
        claim, name = self.bound.claim, kept.check.partition("::")[0]
        if name != claim.name:
            return not (claim.study / name).exists()
        return kept.check not in map(owner, claim.written.checks)

    def _all(self) -> list[Kept]:
        found = [*self._in_the_lock(), *map(_read, sorted(self.folder.glob("*.json")))]
        if newer := [each.format for each in found if each.format != FORMAT]:
            raise ClaimError(f"a kept counterexample has format {newer[0]}; upgrade octopus-check to read it")
        return found

    def _in_the_lock(self) -> Iterator[Kept]:
        """Stale entries too: a counterexample outlives the settings that it was found under."""
        for fact in self._lock.facts.values():
            if isinstance(fact.value, dict) and "coverage" in fact.value:
                with explained("a counterexample in the lock is damaged"):
                    yield from map(Kept.model_validate, fact.value.get("kept", ()))


def _read(path: Path) -> Kept:
    with explained(f"the kept counterexample {shown(path)} is damaged; delete it"):
        return Kept.model_validate_json(path.read_bytes())
