"""Keeps a fault to the checks that it belongs to, and lets it be traced without showing the judge's key."""

import logging
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from octopus_check.common.packages import missing_package

KEY_VARIABLE = "OCTOPUS_CHECK_JUDGE_KEY"  # fixed, so that a study cannot choose which secret is sent
logger = logging.getLogger(__name__)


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
