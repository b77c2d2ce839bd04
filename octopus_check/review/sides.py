"""The checks of the base or of the working tree, each judged by its own claim and its own evidence."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import shown
from octopus_check.core.options import Options
from octopus_check.metrics.base import Dependencies
from octopus_check.metrics.text.user_code import Python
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
    result: Result | None  # None for a check that runs only on live evidence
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


def judged_side(
    root: Path, paths: Sequence[Path], changed: Collection[Path], options: Options, has: Callable[[Path], bool]
) -> Side:
    """`paths` and `changed` are from the root. `has` says whether a claim file belongs to this side."""
    with closing(Runtime(options)) as runtime:
        runner = CheckRunner(runtime)
        found = {file: each for path in paths for file, each in runner.loader.claims(root / path) if has(file)}
        checks = [claim_check for claim in found.values() if isinstance(claim, Claim) for claim_check in claim.checks]
        running = list(filter(runner.runs, checks))
        results = dict(zip(running, runner.judge(running, advise=False), strict=True))
        terms = Terms(runner.loader, root, changed)
        judged = [
            Judged(
                claim_check.claim.file.path.relative_to(root).as_posix(),
                claim_check,
                terms.of(claim_check),
                results.get(claim_check),
                _versions(runner, claim_check, results.get(claim_check)),
                frozenset(os.path.relpath(path, root) for path in _outside_files(runner, claim_check)),
            )
            for claim_check in checks
        ]
    errors = {file: each for file, each in found.items() if isinstance(each, ClaimError)}
    return Side(root, judged, {file.relative_to(root).as_posix(): str(error) for file, error in errors.items()})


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
