"""A commit's files in a scratch folder. The repository, its index and its hooks are left alone."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import shown

# A hook or a file system monitor may be a script of the very change that is under review.
GIT = ("git", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
LINK, SUBMODULE = "120000", "160000"  # modes in a tree


@dataclass(frozen=True)
class BaseTree:
    commit: str
    root: Path
    tracked: frozenset[Path]  # the commit's files, from the root
    changed: frozenset[Path]  # the files that the working tree has changed, added or deleted

    def tracks(self, path: Path) -> bool:
        place = path.parent.resolve() / path.name
        return place.is_relative_to(self.root) and place.relative_to(self.root) in self.tracked


def _git(root: Path, *arguments: str, stdin: str = "", **variables: str) -> str:
    with explained("cannot run git"):
        done = subprocess.run(
            [*GIT, *arguments], cwd=root, input=os.fsencode(stdin), env=os.environ | variables, capture_output=True
        )
    if done.returncode:
        raise ClaimError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def _listed(root: Path, command: str, *arguments: str) -> list[str]:
    return _git(root, command, "-z", *arguments).split("\0")[:-1]


def repository_of(path: Path) -> Path:
    """The path need not exist, since a change may have deleted it."""
    for folder in (path, *path.parents):
        if (folder / ".git").exists():
            return folder
    raise ClaimError(f"{shown(path)} is not in a git repository")


def _commit(root: Path, ref: str) -> str:
    is_shallow = _git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
    with suppress(ClaimError):
        return _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    problem = f"the repository has no commit {ref!r}"
    if not is_shallow:
        raise ClaimError(problem)
    fetch = "git fetch --deepen=50"
    if not ("~" in ref or "^" in ref):
        fetch = f"git fetch --depth=1 origin {shlex.quote(ref.removeprefix('origin/'))}, and use --base FETCH_HEAD"
    raise ClaimError(f"{problem}, and is a shallow clone. Run {fetch}")


def _link(root: Path, names: Iterable[str], target: Path) -> None:
    """Never through another link, which would write outside the scratch folder."""
    by_folder: dict[str, list[str]] = {}
    for name in names:
        folder, _, own = name.rstrip("/").rpartition("/")
        by_folder.setdefault(folder, []).append(own)
    for folder, wanted in by_folder.items():
        place = target / folder
        if (root / folder).is_dir() and place.resolve().is_relative_to(target) and not place.is_file():
            place.mkdir(parents=True, exist_ok=True)
            lacking = set(wanted) - {each.name for each in place.iterdir()}
            for entry in os.scandir(root / folder):
                if entry.name in lacking:
                    (place / entry.name).symlink_to(entry.path, entry.is_dir())


def _check_out(root: Path, commit: str, names: list[str], target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        index = str(Path(scratch) / "index")
        _git(root, "read-tree", commit, GIT_INDEX_FILE=index)
        listed = "".join(f"{name}\0" for name in names)
        _git(root, "checkout-index", "-z", "--stdin", f"--prefix={target}/", stdin=listed, GIT_INDEX_FILE=index)


def _laid_out(root: Path, commit: str, target: Path) -> BaseTree:
    """Unchanged files are links to the working tree's, so that weights are neither copied nor fetched from LFS.

    So are ignored files, such as a recording that is too large to commit, of which git knows no other version.
    """
    entries = (line.partition("\t") for line in _listed(root, "ls-tree", "-r", commit))
    modes = {name: details.split() for details, _, name in entries}
    changed = set(_listed(root, "diff", "--name-only", "--no-renames", "--ignore-submodules", commit, "--"))
    files = {name: mode for name, (mode, _, _) in modes.items() if mode != SUBMODULE}
    _check_out(root, commit, [name for name, mode in files.items() if name in changed or mode == LINK], target)
    _link(root, files.keys() - changed, target)
    tracked, all_changed = set(map(Path, files)), set(map(Path, changed))
    for name in modes.keys() - files.keys():
        with suppress(ClaimError):  # with its commit not at hand, what a submodule holds counts as new
            if (root / name / ".git").exists():
                inner = _laid_out(root / name, modes[name][2], target / name)
                tracked.update(name / each for each in inner.tracked)
                all_changed.update(name / each for each in inner.changed)
    _link(root, _listed(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"), target)
    return BaseTree(commit, target, frozenset(tracked), frozenset(all_changed))


def _among_its_neighbours(root: Path, scratch: Path) -> Path:
    """A place for the repository from which `../` leads to the same files as from the real one."""
    place = scratch
    for folder, name in zip(reversed(root.parents), root.parts[1:], strict=True):
        with suppress(PermissionError):
            for neighbour in folder.iterdir():
                if neighbour.name != name:
                    (place / neighbour.name).symlink_to(neighbour, os.path.isdir(neighbour))  # noqa: PTH112
        place /= name
        place.mkdir()
    return place


@contextmanager
def base_tree(root: Path, ref: str) -> Iterator[BaseTree]:
    commit, real = _commit(root, ref), root.resolve()
    with tempfile.TemporaryDirectory(prefix="octopus-base-") as scratch:
        with explained(f"cannot lay out the files of {ref}"):
            tree = _laid_out(real, commit, _among_its_neighbours(real, Path(scratch).resolve()))
        yield tree
