"""The checks of the base or of the working tree, each judged by its own claim and its own evidence."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import shown
from octopus_check.common.options import Options
from octopus_check.run.results import Result
from octopus_check.run.review.terms import Terms
from octopus_check.run.review.values import Tree
from octopus_check.run.runner import CheckRunner
from octopus_check.studies.claims import Claim, ClaimCheck
from octopus_check.studies.rounds import sweeps_of

NOT_CHECKED = "not checked"


@dataclass(frozen=True, eq=False)
class Judged:
    file: str  # from the repository's root
    bound: ClaimCheck
    terms: Tree
    result: Result | None  # None for a check that runs only on live evidence
    versions: Tree  # of what its evidence was measured with, which its claim need not pin

    @property
    def id(self) -> str:
        return f"{self.file}::{self.bound.name}"

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result else NOT_CHECKED

    @property
    def sweep_names(self) -> list[str]:
        """As the file has them, whatever the variant."""
        return [sweep.name.removesuffix(self.bound.claim.variation.suffix) for sweep in sweeps_of(self.bound)]


@dataclass(frozen=True)
class Side:
    root: Path
    checks: list[Judged]
    invalid: dict[str, str]  # what is wrong with each claim file that cannot be read

    def from_root(self, message: str) -> str:
        """With its paths as the repository names them, since the base's folder is gone once the run ends."""
        return message.replace(f"{shown(self.root)}/", "")


def judged_side(
    root: Path, paths: Sequence[Path], changed: Collection[Path], options: Options, has: Callable[[Path], bool]
) -> Side:
    """`paths` and `changed` are from the root. `has` says whether a claim file belongs to this side."""
    with closing(Runtime(options)) as runtime:
        runner = CheckRunner(runtime)
        found = {file: each for path in paths for file, each in runner.loader.claims(root / path) if has(file)}
        checks = [bound for claim in found.values() if isinstance(claim, Claim) for bound in claim.checks]
        running = list(filter(runner.runs, checks))
        results = dict(zip(running, runner.judge(running, advise=False), strict=True))
        terms = Terms(runner.loader, root, changed)
        judged = [
            Judged(
                bound.claim.file.path.relative_to(root).as_posix(),
                bound,
                terms.of(bound),
                results.get(bound),
                _versions(runner, bound, results.get(bound)),
            )
            for bound in checks
        ]
    errors = {file: each for file, each in found.items() if isinstance(each, ClaimError)}
    return Side(root, judged, {file.relative_to(root).as_posix(): str(error) for file, error in errors.items()})


def _versions(runner: CheckRunner, bound: ClaimCheck, result: Result | None) -> Tree:
    """Weights, and the files and packages that metrics used. Only evidence tells them, so some may be unknown."""
    found: Tree = {}
    for origin in result.origins.values() if result else ():
        if "weights" in origin.model:
            found[origin.model["id"]] = origin.model["weights"]
        found |= origin.sae_commits | origin.folders
    with suppress(ClaimError):  # a damaged lock is this check's verdict
        lock = runner.store.locks.lock(bound.claim)
        facts = lock.facts_of(bound.lock_key)
        entries = filter(None, (lock.sweeps.get(f"{bound.claim.name}::{each.name}") for each in sweeps_of(bound)))
        metrics = [entry.metrics[name] for entry in entries for name in bound.metrics if name in entry.metrics]
        for fact in facts:
            found |= fact.folders
        for parts in (*(each.dependencies for each in metrics), *(each.dependencies for each in facts)):
            for used in parts.values():
                found |= used.versions
    return found
