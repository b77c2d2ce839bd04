"""The one error that users see: a cause in plain words, and where they wrote it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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
        raise ClaimError(f"{failure}: {type(error).__name__}: {error}") from error
