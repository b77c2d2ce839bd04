"""The bundled text on which features' statistics are measured. It is model-written.

`scale: activation` and `random_features` rest on it, so it is pinned: a change would make users' locks stale.
"""

from functools import cache
from pathlib import Path

from octopus_check.common.digests import digest

SEPARATOR = "\n%%\n"


@cache
def reference_text() -> tuple[str, ...]:
    """Its passages, each of which is read on its own."""
    return tuple(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").strip().split(SEPARATOR))


def identity() -> str:
    return digest(reference_text())
