"""The one error that users see, with its cause in plain words, and how a fault is kept to its own checks."""

import difflib
import logging
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Generic, TypeVar

# By the name that is imported.
HEAVY = {
    *("accelerate", "gguf", "jinja2", "matplotlib", "peft", "pooch", "psutil", "py3langid", "pyarrow", "sae_lens"),
    *("safetensors", "spacy", "tokenizers", "torch", "transformer_lens", "transformers"),
}
KeyT = TypeVar("KeyT")
OutcomeT = TypeVar("OutcomeT")
KEY_VARIABLE = "OCTOPUS_CHECK_JUDGE_KEY"  # fixed, so that a study cannot choose which secret is sent
logger = logging.getLogger(__name__)


def missing_package(error: BaseException) -> str | None:
    """What to tell the user, if the error is that one of those is not installed."""
    module = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else None
    if module not in HEAVY:
        return None
    return (
        f"this needs the package {module}, which is not installed. The light install only judges locks "
        "(`--evidence lock`, or `--claims-evidence=lock` to pytest). For anything else, install octopus-check "
        "with its dependencies, that is, without `--no-deps`"
    )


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


def without_key(text: str) -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return text.replace(key, "[key]") if key else text


def unexpected(error: BaseException) -> str:
    return missing_package(error) or without_key(f"unexpected {type(error).__name__}: {error}")


def traceback_text(error: BaseException) -> str:
    return without_key("".join(traceback.format_exception(error)).rstrip())


@contextmanager
def contained(work: str, on_fault: Callable[[BaseException], object] | None = None) -> Iterator[None]:
    """Log whatever `work` raises, and go on. `sys.exit(0)` and `pytest.skip()` too, which would pass for success."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if logger.isEnabledFor(logging.DEBUG):
            logger.debug("%s failed\n%s", work, traceback_text(error))
        if on_fault:
            on_fault(error)
