"""The checks of the base or of the working tree, each judged by its own claim and its own evidence."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.loading import Loader
from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown
from octopus_check.core.options import Options
from octopus_check.metrics.base import Dependencies
from octopus_check.metrics.text.user_code import Python
from octopus_check.review.inputs import Inputs
from octopus_check.review.terms import Terms
from octopus_check.review.trees import Tree
from octopus_check.run.results import Result
from octopus_check.run.runner import CheckRunner

NOT_CHECKED = "not checked"


@dataclass(frozen=True, eq=False)
class Judged:
    file: str  # from the repository's root
    claim_check: ClaimCheck
    terms: Tree
    result: Result | None  # None for a check that runs only on live evidence, or reads the same files on both sides
    versions: Tree  # of what its evidence was measured with, which its claim need not pin
    outside_files: frozenset[str]  # what its lock lists for a Python metric beyond that one's folder, from the root

    @property
    def id(self) -> str:
        return f"{self.file}::{self.claim_check.name}"

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result else NOT_CHECKED

    @property
    def sweep_names(self) -> list[str]:
        """As the file has them, whatever the variant."""
        return [
            sweep.name.removesuffix(self.claim_check.claim.variation.suffix) for sweep in sweeps_of(self.claim_check)
        ]


@dataclass(frozen=True)
class Side:
    root: Path
    checks: list[Judged]
    invalid: dict[str, str]  # what is wrong with each claim file that cannot be read

    def from_root(self, message: str) -> str:
        """With its paths as the repository names them, since the base's folder is gone once the run ends."""
        return re.sub(rf"(?<![\w./-]){re.escape(shown(self.root))}/", "", message)


class Checkout:
    """One side's claim files, read and not yet judged. They are named from the repository's root."""

    def __init__(
        self,
        root: Path,
        paths: Sequence[Path],
        changed: Collection[Path],
        options: Options,
        has: Callable[[Path], bool],
    ) -> None:
        """`paths` and `changed` are from the root. `has` says whether a claim file belongs to this side."""
        self.root, self._options, self._loader = root, options, Loader(options)
        self._terms = Terms(self._loader, root, changed)
        found = {
            file.relative_to(root).as_posix(): each
            for path in paths
            for file, each in self._loader.claims(root / path)
            if has(file)
        }
        self.claims = {file: each for file, each in found.items() if isinstance(each, Claim)}
        self.invalid = {file: str(each) for file, each in found.items() if isinstance(each, ClaimError)}

    def has_claims(self, path: Path) -> bool:
        return any(Path(file).is_relative_to(path) for file in (*self.claims, *self.invalid))

    def same_in(self, other: "Checkout") -> set[str]:
        """The claims that read the very same files on both sides, so that judging them could show no change."""
        own, others = Inputs(self._terms), Inputs(other._terms)
        found = ((file, own.of(self.claims[file])) for file in self.claims.keys() & other.claims.keys())
        return {file for file, inputs in found if inputs and inputs == others.of(other.claims[file])}

    def judged(self, spared: Collection[str]) -> Side:
        """The `spared` claims keep their terms, which pytest's settings are among, and get no verdict."""
        checks = {claim_check: file for file, claim in self.claims.items() for claim_check in claim.checks}
        with closing(Runtime(self._options)) as runtime:
            runner = CheckRunner(runtime)
            runner.loader = self._loader
            running = [each for each, file in checks.items() if file not in spared and runner.runs(each)]
            results = dict(zip(running, runner.judge(running, advise=False), strict=True))
            judged = [
                Judged(
                    file,
                    claim_check,
                    self._terms.of(claim_check),
                    results.get(claim_check),
                    _versions(runner, claim_check, results.get(claim_check)),
                    frozenset(os.path.relpath(path, self.root) for path in _outside_files(runner, claim_check)),
                )
                for claim_check, file in checks.items()
            ]
        return Side(self.root, judged, self.invalid)


def _versions(runner: CheckRunner, claim_check: ClaimCheck, result: Result | None) -> Tree:
    """Weights, and the files and packages that metrics used. Only evidence tells them, so some may be unknown."""
    found: Tree = {}
    for origin in result.origins.values() if result else ():
        if "weights" in origin.model:
            found[origin.model["id"]] = origin.model["weights"]
        found |= origin.sae_commits | origin.folders
    with suppress(ClaimError):  # a damaged lock is this check's verdict
        for fact in runner.store.locks.lock(claim_check.claim).facts_of(claim_check.lock_key):
            found |= fact.folders
    for parts in _locked_dependencies(runner, claim_check):
        for used in parts.values():
            found |= used.versions
    return found


def _locked_dependencies(runner: CheckRunner, claim_check: ClaimCheck) -> Iterator[Mapping[str, Dependencies]]:
    """Of each of its tallies and facts, by the fingerprints of the metrics' parts."""
    with suppress(ClaimError):
        lock = runner.store.locks.lock(claim_check.claim)
        for entry in filter(
            None, (lock.sweeps.get(f"{claim_check.claim.name}::{each.name}") for each in sweeps_of(claim_check))
        ):
            yield from (entry.metrics[name].dependencies for name in claim_check.metrics if name in entry.metrics)
        yield from (fact.dependencies for fact in lock.facts_of(claim_check.lock_key))


def _outside_files(runner: CheckRunner, claim_check: ClaimCheck) -> Iterator[Path]:
    """The lock does not go stale where one of these is missing, since a job may lack them."""
    registry = claim_check.claim.registry
    own = [leaf for name in claim_check.metrics for leaf in registry.leaves(name) if isinstance(leaf, Python)]
    for leaf in own:
        for parts in _locked_dependencies(runner, claim_check):
            names = parts.get(registry.fingerprint(leaf), Dependencies()).versions
            yield from (leaf.python.path.parent / name for name in names if name.startswith("../"))
