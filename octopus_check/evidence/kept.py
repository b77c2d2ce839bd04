"""Counterexamples that are tried first: from the cache at once, and from the lock for whoever shares the study."""

from collections.abc import Iterator
from pathlib import Path

from octopus_check.checks.search_record import FORMAT, Counterexample
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.files import shown, write_text
from octopus_check.evidence.store import Store
from octopus_check.studies.claims import ClaimCheck

FOLDER = "counterexamples"


def owner(claim_check: ClaimCheck) -> str:
    """A check's variants share their counterexamples, so that no seed loses one."""
    return f"{claim_check.claim.name}::{claim_check.name.partition('[')[0]}"


class CounterexampleStore:
    def __init__(self, store: Store, claim_check: ClaimCheck) -> None:
        self.claim_check, self.owner = claim_check, owner(claim_check)
        self.folder: Path = store.runtime.options.cache / FOLDER / digest(str(claim_check.claim.study.resolve()))
        self._lock = store.locks.lock(claim_check.claim)

    def own(self) -> list[Counterexample]:
        return [each for each in self._all() if each.check == self.owner]

    def orphans(self) -> list[Counterexample]:
        """Those of checks that have been renamed or moved. Any check whose space has one takes it over."""
        return [each.model_copy(update={"check": self.owner}) for each in self._all() if self._is_orphan(each)]

    def add(self, example: Counterexample) -> None:
        """A file for each, so that runs side by side need no turns."""
        write_text(self.folder / f"{digest(example.check, example.labels)}.json", example.model_dump_json())

    def _is_orphan(self, example: Counterexample) -> bool:
        claim, name = self.claim_check.claim, example.check.partition("::")[0]
        if name != claim.name:
            return not (claim.study / name).exists()
        return example.check not in map(owner, claim.written.checks)

    def _all(self) -> list[Counterexample]:
        found = [*self._in_the_lock(), *map(_read, sorted(self.folder.glob("*.json")))]
        if newer := [each.format for each in found if each.format != FORMAT]:
            raise ClaimError(f"a kept counterexample has format {newer[0]}; upgrade octopus-check to read it")
        return found

    def _in_the_lock(self) -> Iterator[Counterexample]:
        """Stale entries too: a counterexample outlives the settings that it was found under."""
        for fact in self._lock.facts.values():
            if isinstance(fact.value, dict) and "coverage" in fact.value:
                with explained("a counterexample in the lock is damaged"):
                    yield from map(Counterexample.model_validate, fact.value.get("kept", ()))


def _read(path: Path) -> Counterexample:
    with explained(f"the kept counterexample {shown(path)} is damaged; delete it"):
        return Counterexample.model_validate_json(path.read_bytes())
