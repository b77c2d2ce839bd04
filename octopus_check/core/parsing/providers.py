"""Providers: installed packages that add checks, metrics and modes through the entry point group `octopus_check`."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.parsing.closed import Closed

GROUP = OWN_PACKAGE = "octopus_check"
COMPILED = (".pyc", ".so", ".pyd", ".dll", ".dylib")
KEY_ATTRIBUTES = ("key", "built_in")


@dataclass(frozen=True)
class Provider:
    """One entry point of an installed distribution."""

    name: str
    version: str
    classes: tuple[type[Closed], ...]
    sources: dict[str, str]  # a digest of each of its top-level packages

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@contextmanager
def foreign_code(subject: str) -> Iterator[None]:
    """Report anything that other people's code raises. `sys.exit(0)` and `pytest.skip()` must not look like success."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise ClaimError(f"{subject} raised {type(error).__name__}: {error}") from error


def content_version(content: bytes) -> str:
    """A file's digest, which is the same in a checkout with other line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:32]


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _has_own_key(candidate: object) -> bool:
    if not (inspect.isclass(candidate) and issubclass(candidate, Closed)):
        return False
    return any(vars(candidate).get(attribute) for attribute in KEY_ATTRIBUTES)


def keyed_classes(module: ModuleType) -> list[type[Closed]]:
    """The checks, metrics and modes in a module, without those that it imports from other packages."""
    package = module.__name__.partition(".")[0]
    return [each for each in vars(module).values() if _has_own_key(each) and package_of(each) == package]


def _portable_files(package: str) -> dict[str, Path]:
    """A package's code and data by name, without the hidden and compiled files that differ between machines."""
    spec = find_spec(package)
    assert spec is not None
    if spec.submodule_search_locations is None:
        return {package: Path(spec.origin or "")}
    files = {}
    for folder in map(Path, spec.submodule_search_locations):
        for file in folder.rglob("*"):
            name = file.relative_to(folder)
            is_hidden = any(part.startswith((".", "__pycache__")) for part in name.parts)
            if file.is_file() and not is_hidden and file.suffix not in COMPILED:
                files[name.as_posix()] = file
    return files


@cache
def _source_digest(package: str) -> str:
    """It changes with an edit that leaves the version alone, as in an editable install."""
    files = _portable_files(package)
    return digest({name: content_version(file.read_bytes()) for name, file in files.items()})


@cache
def _distributions_by_package() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()  # which reads the records of all that is installed


def _packages_of(distribution: str) -> list[str]:
    """A class may call any of them. The loader of an editable install is none of its code."""
    own = (package for package, owners in _distributions_by_package().items() if distribution in owners)
    return [package for package in own if package.isidentifier() and "_editable_" not in package and find_spec(package)]


def _entry_points() -> Iterator[tuple[metadata.EntryPoint, metadata.Distribution]]:
    for entry in sorted(metadata.entry_points(group=GROUP), key=lambda entry: entry.value):
        assert entry.dist is not None  # it was read from one
        yield entry, entry.dist


def _load(entry: metadata.EntryPoint, distribution: metadata.Distribution) -> Provider:
    subject = f"the entry point `{entry.name} = {entry.value}` of {distribution.name} {distribution.version}"
    with foreign_code(f"repair or uninstall {distribution.name}: importing {subject}"):
        target = entry.load()
    classes = keyed_classes(target) if inspect.ismodule(target) else list(filter(_has_own_key, [target]))
    if not classes:
        raise ClaimError(f"{subject} must name a `Check`, `Metric` or `Mode` that sets `key`, or a module with some")
    with explained(f"cannot read the files of {distribution.name}"):
        packages = {*map(package_of, classes), *_packages_of(distribution.name)} - {OWN_PACKAGE}
        sources = {package: _source_digest(package) for package in packages}
    return Provider(distribution.name, distribution.version, tuple(classes), sources)


@cache
def providers() -> tuple[Provider, ...]:
    return tuple(_load(entry, distribution) for entry, distribution in _entry_points())


def provider_versions() -> dict[str, str]:
    """Of all that are installed. Nothing is imported, so a report can name a provider that is broken."""
    return {distribution.name: distribution.version for _, distribution in _entry_points()}


@cache
def providers_of(kind: type) -> tuple[Provider, ...]:
    """Those that define a class or one of its bases; none, for our own classes."""
    if package_of(kind) == OWN_PACKAGE:
        return ()
    packages = set(map(package_of, kind.__mro__))
    return tuple(provider for provider in providers() if packages & provider.sources.keys())


def provenance(kind: type) -> tuple[object, ...]:
    """What a provider's class adds to a fingerprint. Our own classes add nothing, so an upgrade keeps locks fresh."""
    used = {(each.name, each.version, *sorted(each.sources.values())) for each in providers_of(kind)}
    return (kind.__module__, kind.__qualname__, *sorted(used)) if used else ()


def credit(kind: type) -> str:
    """The providers of a class with their versions, as messages name them."""
    return " and ".join(dict.fromkeys(map(str, providers_of(kind))))


def provider_notes(*used: Closed) -> list[str]:
    """A line for the report on each check, metric or mode that another package provides."""
    notes = []
    for kind in dict.fromkeys(map(type, used)):
        if providers_of(kind):
            notes.append(f"`{key_of(kind)}` is provided by {credit(kind)}.")
    return notes


def key_of(kind: type) -> str:
    """The name that claims use for a class, or its Python name if it is not registered."""
    return str(vars(kind).get("key") or vars(kind).get("built_in") or kind.__name__)
