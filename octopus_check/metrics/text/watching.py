"""Records the files that a user's code opens, through Python's audit events."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from octopus_check.core import limits
from octopus_check.core.parsing.providers import content_version

PACKAGE, ABSENT = "package ", "absent"
_watches: list["Watch"] = []


@cache
def _installed_folders() -> tuple[str, ...]:
    own = Path(__file__).parents[2]
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), own)
    return tuple(f"{folder}{os.sep}" for folder in folders)


def is_installed(path: Path) -> bool:
    return str(path).startswith(_installed_folders()) or "site-packages" in path.parts


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so there is one, from the first Python metric on."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watches and not isinstance(arguments[0], int):
            _watches[-1].opened(Path(os.fsdecode(arguments[0])).absolute(), flags=arguments[2])

    sys.addaudithook(hook)


class Watch:
    """What the code in `folder` has used so far. Files are named from that folder, so that every clone agrees."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.versions: dict[str, str] = {}
        self.complete = True
        self._states: dict[Path, object] = {}  # each file's size and times when it was first opened
        self._written: set[Path] = set()
        self._present: dict[str, str | None] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        _listen()
        _watches.append(self)
        try:
            yield
        finally:
            _watches.pop()

    def opened(self, path: Path, flags: int) -> None:
        if path in self._states or is_installed(path):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
            self.complete = self.complete and not flags & os.O_RDWR
        elif path in self._written or (name := self._name(path)) is None:
            self.complete = False
        else:
            self._states[path] = _state(path)  # first, since hashing the file opens it too
            self.note(name, _file_version(path))

    def note(self, name: str, version: str | None) -> None:
        if version is None:
            self.complete = False
        else:
            self.versions.setdefault(name, version)

    def read_module(self, path: Path) -> bytes:
        """Reads a module once, so that the bytes that run are the bytes that were recorded."""
        self._states[path] = None
        content = path.read_bytes()
        name = self._name(path)
        self.note(name or "", name and content_version(content))
        return content

    def _name(self, path: Path) -> str | None:
        """None for a file of the machine and not of the project, such as /proc/cpuinfo or one in ~/.cache."""
        if path.anchor != self.folder.anchor:
            return None
        relative = Path(os.path.relpath(path, self.folder))
        is_from_root = relative.parts.count("..") >= len(self.folder.parts) - 1
        is_hidden = any(part.startswith(".") and part != ".." for part in relative.parts)
        return None if is_from_root or is_hidden or "__pycache__" in relative.parts else relative.as_posix()

    def changed(self) -> list[str]:
        """The data files that were written to after they were first opened."""
        return [str(self._name(path)) for path, state in self._states.items() if state not in (None, _state(path))]

    def present_version(self, name: str) -> str | None:
        if name not in self._present:
            self._present[name] = self.versions.get(name) or self._look_up(name)
        return self._present[name]

    def _look_up(self, name: str) -> str | None:
        if name.startswith(PACKAGE):
            return next((each.version for each in metadata.distributions(name=name.removeprefix(PACKAGE))), None)
        version = _file_version(self.folder / name)
        # A job that gates on the lock may lack a file from outside the study.
        return None if version == ABSENT and name.startswith("../") else version


def _state(path: Path) -> object:
    if not os.path.exists(path):  # noqa: PTH110  (it is False, and no error, where there is no permission)
        return ABSENT
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _file_version(path: Path) -> str | None:
    if _state(path) == ABSENT:
        return ABSENT
    if not path.is_file() or path.stat().st_size > limits.DATA_FILE_BYTES or not os.access(path, os.R_OK):
        return None
    return content_version(path.read_bytes())
