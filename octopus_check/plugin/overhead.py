"""Spares a run of claims two things that pytest does for the sake of Python tests. Each takes about a second."""

import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


class _UsualImports:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("octopus_check.") else None


def skip_rewriting(config: pytest.Config) -> None:
    """pytest compiles a plugin's whole package again to explain its assertions, and in CI it does so at every run."""
    finder = _UsualImports()
    sys.meta_path.insert(0, finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder))


def skip_last_collections() -> None:
    """pytest ends by collecting garbage, to find the resources that tests left open."""
    if not gc.get_freeze_count():  # or the host program has frozen objects of its own, which must stay so
        gc.freeze()


def resume_collections_after(early_config: pytest.Config) -> None:
    """Cleanups run in reverse, so this one follows pytest's own. The process may go on, as a notebook does."""
    if not gc.get_freeze_count():
        early_config.add_cleanup(gc.unfreeze)
