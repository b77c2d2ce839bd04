"""The one error that users see: a cause in plain words, and where they wrote it."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Generic, TypeVar

from octopus_check.common.packages import missing_package

KeyT = TypeVar("KeyT")
OutcomeT = TypeVar("OutcomeT")


class ClaimError(Exception):
    """No evidence could be had, or the input is unusable. Shown without a traceback."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """The message for a name that is not among `choices`."""
    valid = sorted(choices)
    close = difflib.get_close_matches(name.lower(), valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"unknown {kind} {name!r}.{hint} Valid choices: {', '.join(valid) or 'none are defined'}"


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Report whatever a library raises as a `ClaimError` that starts with `failure`."""
    try:
        yield
    except ClaimError:
        raise
    except Exception as error:
        cause = missing_package(error) or f"{type(error).__name__}: {error}"
        raise ClaimError(f"{failure}: {cause}") from error


@contextmanager
def needing_packages() -> Iterator[None]:
    """Report a dependency that the light install lacks, and let all else through."""
    try:
        yield
    except ModuleNotFoundError as error:
        if advice := missing_package(error):
            raise ClaimError(advice) from error
        raise


class Outcomes(Generic[KeyT, OutcomeT]):
    """Does each piece of work once. Its error is kept too, since many checks may ask for the same thing."""

    def __init__(self) -> None:
        self._values: dict[KeyT, OutcomeT] = {}
        self._errors: dict[KeyT, tuple[ClaimError, TracebackType | None]] = {}

    def of(self, key: KeyT, work: Callable[[], OutcomeT]) -> OutcomeT:
        if key in self._errors:
            known, first_traceback = self._errors[key]
            raise known.with_traceback(first_traceback)
        if key not in self._values:
            try:
                self._values[key] = work()
            except ClaimError as error:
                self._errors[key] = error, error.__traceback__
                raise
        return self._values[key]
