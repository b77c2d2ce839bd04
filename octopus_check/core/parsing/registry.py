"""The classes of checks, metrics or modes by key: our own, then those of providers."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib import import_module
from typing import TypeVar

from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Closed
from octopus_check.core.parsing.providers import keyed_classes, providers

Kind = TypeVar("Kind", bound=Closed)


class Registry(Mapping[str, type[Kind]]):
    """Subclasses of `base` by their class variable `attribute`. It is filled on first use.

    Our own are found in the package of `base`. `fault` says what makes a class unusable under a key, if anything.
    """

    def __init__(
        self, noun: str, base: type[Kind], attribute: str, fault: Callable[[type[Kind], str], str | None]
    ) -> None:
        self._noun, self._base, self._attribute, self._fault = noun, base, attribute, fault

    def __getitem__(self, key: str) -> type[Kind]:
        return self._classes[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)

    def _offered(self) -> Iterator[tuple[str, type[Closed]]]:
        """Each class with the name of the package that offers it."""
        package = import_module(self._base.__module__.rpartition(".")[0])
        for found in pkgutil.walk_packages(package.__path__, prefix=f"{package.__name__}."):
            for kind in keyed_classes(import_module(found.name)):
                yield "octopus-check", kind
        for provider in providers():
            for kind in provider.classes:
                yield str(provider), kind

    @cached_property
    def _classes(self) -> dict[str, type[Kind]]:
        classes: dict[str, type[Kind]] = {}
        owners: dict[str, str] = {}
        for package, kind in self._offered():
            key = vars(kind).get(self._attribute)
            if not issubclass(kind, self._base) or not key or classes.get(key) is kind:
                continue
            owner = f"{package} ({kind.__module__}.{kind.__qualname__})"
            if not (isinstance(key, str) and key.isidentifier()):
                raise ClaimError(f"the {self._noun} {key!r} of {owner} needs a name of letters, digits and `_`")
            if key in classes:
                raise ClaimError(
                    f"the {self._noun} {key!r} is defined by both {owners[key]} and {owner}. "
                    f"Give one another `{self._attribute}`, or uninstall {package}"
                )
            if fault := self._fault(kind, key):
                raise ClaimError(f"the {self._noun} {key!r} of {owner} {fault}")
            classes[key], owners[key] = kind, owner
        return dict(sorted(classes.items()))
