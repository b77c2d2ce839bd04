"""Keeps Python's cycle collector from walking torch's and transformers' million objects again and again."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 100_000  # between two collections. Python's own is 700 or 2,000


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports, which make many objects and little garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_seldom() -> None:
    """For a process of our own. Its last collections, at exit, would take a second."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
