"""A check's terms: all that its verdict rests on, with inherited settings applied and names replaced by contents.

A key is left out only if it is named here. Any other, of ours or of another package, is part of the terms.
"""

import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import Claim, ClaimCheck, named_sets
from octopus_check.claims.documents import StudyFile
from octopus_check.claims.loading import Loader, Study
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.rounds import modes_of, sweeps_of
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core import limits
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import read_text
from octopus_check.core.parsing import yaml_file
from octopus_check.core.parsing.providers import providers_of
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.study_files import study_files
from octopus_check.metrics.base import Metric
from octopus_check.review.strictness import CENSUS
from octopus_check.review.trees import PromptList, Tree, Trees, fields_of, texts_in

COSMETIC_IN_A_CHECK = {"name", "reason"}
COSMETIC_IN_A_SWEEP = {"unit_name"}
COSMETIC_IN_A_FILE = {"source", "title"}
# These count through what they resolve to, and only for the checks that use them. Each variant is a check.
RESOLVED_IN_A_FILE = {
    *Setup.model_fields,
    *("prompts", "metrics", "published", "sweeps", "checks", "tags", "correction", "vary", "meanings"),
}
RESOLVED_IN_A_SWEEP = {*Setup.model_fields, "coefficients", "match", "prompts"}
PYTEST_FILES = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
SHARED_PYTEST_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


class Terms:
    """Of the checks on one side of a comparison. `changed` are the files that differ between the sides."""

    def __init__(self, loader: Loader, root: Path, changed: Collection[Path]) -> None:
        self._loader, self._root, self._changed = loader, root, changed
        self.trees = Trees(root / path for path in changed)
        self._documents: dict[Path, tuple[StudyFile, Study]] = {}
        self._prompt_sets: dict[tuple[int, ...], tuple[list[PromptSet], Any]] = {}
        self._pytest: dict[Path, Tree] = {}

    def of(self, claim_check: ClaimCheck) -> Tree:
        """Sweeps stand under their place among the check's, so that renaming one changes nothing."""
        claim, sweeps = claim_check.claim, sweeps_of(claim_check)
        metrics = _metrics_in(claim_check)
        is_foreign = bool(providers_of(type(claim_check.check)))
        setup = claim.setup if is_foreign or "corpus" in claim_check.check.rests_on else claim.setup.without_corpus
        return {
            "kind": claim_check.check.key,
            "check": self._check(claim_check),
            "tags": frozenset(claim_check.tags),
            "role": claim.description.role_of(claim_check.tags),
            "correction": self.family_size(claim),
            "sweeps": {place: self._sweep(sweep) for place, sweep in enumerate(sweeps)},
            "metrics": {name: self.trees.of(claim.registry[name]) for name in metrics if isinstance(name, str)},
            "settings": self.trees.of(setup) if is_foreign or not sweeps else {},
            "prompts": self._sets_it_may_name(claim_check) if is_foreign else {},
            "files": self._other_keys(claim),
            "pytest": self._pytest_settings(claim.file.path.parent),
            "package": self._package_files(kinds_in(claim_check)),
        }

    def _check(self, claim_check: ClaimCheck) -> Tree:
        check = claim_check.check
        tree: Tree = self.trees.of(_without(fields_of(check), {*COSMETIC_IN_A_CHECK, "tags"}))
        tree["unit"] = CENSUS if check.is_census else check.unit
        for role, selection in check.selections().items():
            own = tree.setdefault(role, {}) if role else tree
            own.update(self._selection(claim_check, selection))
        if check.prompt_sets:
            tree["prompts"] = self._named_prompts(claim_check.claim, check.prompt_sets)
        if not all(sweep.generates for sweep in sweeps_of(claim_check)) and not check.given("coherence"):
            del tree["coherence"]  # a sweep that reads has another default, so naming `degenerate` is a change
        return tree

    def _selection(self, claim_check: ClaimCheck, selection: Selection) -> Tree:
        claim = claim_check.claim
        tree: Tree = {
            "sweep": sweeps_of(claim_check).index(claim.sweep_of(selection)),
            "at": frozenset(claim.pick(selection).coefficients),
        }
        if selection.prompts:
            tree["prompts"] = self._named_prompts(claim, selection.prompts)
        if selection.choose:
            prompts = self._named_prompts(claim, selection.choose.prompts)
            tree["choose"] = self.trees.of(selection.choose) | {"prompts": prompts}
        return tree

    def _sweep(self, sweep: Sweep) -> Tree:
        """Its coefficients count only in the selections that read them."""
        own = _without(fields_of(sweep.spec), RESOLVED_IN_A_SWEEP | COSMETIC_IN_A_SWEEP)
        tree: Tree = self.trees.of(own) | self.trees.of(sweep.setup)
        if sweep.spec.prompts:
            tree["prompts"] = self._prompts(sweep.prompts.values())
        if sweep.matched:
            tree["match"] = self._sweep(sweep.matched)
        if sweep.fitting_sets:
            tree["fitted on"] = {name: self._prompts([each]) for name, each in sweep.fitting_sets.items()}
        if sweep.spec.random_features:
            tree["leaves out"] = self.trees.of(sweep.steered_features._asdict())
        return tree

    def _named_prompts(self, claim: Claim, names: Iterable[str]) -> Any:
        return self._prompts(named_sets(list(names), claim.prompt_sets).values())

    def _prompts(self, sets: Iterable[PromptSet]) -> Any:
        listed = list(sets)
        if (key := tuple(map(id, listed))) not in self._prompt_sets:
            self._prompt_sets[key] = listed, self._read_prompts(listed)  # holding the sets keeps their ids unique
        return self._prompt_sets[key][1]

    def _read_prompts(self, sets: list[PromptSet]) -> Tree:
        """A search reads a set's whole space, which may be more than the prompts that were drawn from it."""
        templates = [each.space for each in sets if each.space.template]
        return {
            "": PromptList.of(prompt for each in sets for prompt in each.listed),
            "published": self.trees.of([each.published for each in sets if each.published]),
            "templates": dict(enumerate(map(self.trees.of, templates), 1)),
        }

    def _sets_it_may_name(self, claim_check: ClaimCheck) -> Tree:
        """Another package's check may name a prompt set under any key."""
        words = set(texts_in(self.trees.of(claim_check.check)))
        return {name: self._prompts([each]) for name, each in claim_check.claim.prompt_sets.items() if name in words}

    def family_size(self, claim: Claim) -> int | str:
        try:
            return self._loader.family_size(claim)
        except ClaimError:
            return "unknown"

    def _other_keys(self, claim: Claim) -> Tree:
        """The remaining keys of the claim file and of each octopus.yaml above it. How they combine is not assumed."""
        by_key: dict[str, list[Any]] = {}
        for document in (*self.study_documents(claim.file.path.parent), claim.document):
            given = {name: getattr(document, name) for name in sorted(document.model_fields_set)}
            for key, value in _without(given, RESOLVED_IN_A_FILE | COSMETIC_IN_A_FILE).items():
                by_key.setdefault(key, []).append(" ".join(value.split()) if key == "claim" else value)
        return {key: self.trees.of(values[0] if len(values) == 1 else values) for key, values in by_key.items()}

    def study_documents(self, folder: Path) -> Iterator[StudyFile]:
        study = Study()
        for path in study_files(folder):
            if path not in self._documents:
                file = yaml_file.parse(path, read_text(path, limits.YAML_BYTES))
                self._documents[path] = study.read(file, StudyFile)
            document, study = self._documents[path]
            yield document

    def _pytest_settings(self, folder: Path) -> Tree:
        """They can deselect a check, or excuse its failure."""
        if not folder.is_relative_to(self._root):
            return {}
        if folder not in self._pytest:
            own = {folder / name: self.trees.of(folder / name) for name in PYTEST_FILES if (folder / name).is_file()}
            own |= {folder / name: _pytest_section(folder / name) for name in SHARED_PYTEST_FILES}
            named = {path.relative_to(self._root).as_posix(): value for path, value in own.items() if value}
            self._pytest[folder] = self._pytest_settings(folder.parent) | self.trees.of(named)
        return self._pytest[folder]

    def _package_files(self, kinds: Iterable[type]) -> Tree:
        """Both sides are judged by the installed copy of a package, though its source may be among the changes."""
        packages = {package for kind in kinds for provider in providers_of(kind) for package in provider.sources}
        own = [path for path in self._changed if packages & {*path.parts, path.stem}] if packages else []
        return {path.as_posix(): self.trees.of(self._root / path) for path in own if (self._root / path).is_file()}


def kinds_in(claim_check: ClaimCheck) -> list[type]:
    """Of the check, its modes and its metrics."""
    metrics = map(claim_check.claim.registry.__getitem__, _metrics_in(claim_check))
    return list(map(type, [claim_check.check, *modes_of(claim_check), *metrics]))


def _metrics_in(claim_check: ClaimCheck) -> list[Metric | str]:
    """With all that they are built from."""
    found: list[Metric | str] = list(dict.fromkeys([*claim_check.metrics, claim_check.check.coherence]))
    for metric in found:  # which grows
        found += [member for member in claim_check.claim.registry[metric].members() if member not in found]
    return found


def _pytest_section(path: Path) -> object:
    """Of a file that other tools share."""
    if not path.is_file():
        return None
    text = path.read_text(encoding="utf-8", errors="replace")
    if path.suffix == ".toml":
        with suppress(tomllib.TOMLDecodeError, AttributeError):
            return tomllib.loads(text).get("tool", {}).get("pytest")
    section = text.partition("pytest]")[2]
    return section and f"settings {digest(section)[:8]}"


def _without(tree: Mapping[str, Any], keys: Collection[str]) -> Tree:
    return {key: value for key, value in tree.items() if key not in keys}
