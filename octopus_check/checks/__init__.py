"""Checks: each turns tallies into a statement that evidence can show or refute. Importing a module registers them."""

from octopus_check.checks import comparisons, features, figures, ranges, shapes

__all__ = ["comparisons", "features", "figures", "ranges", "shapes"]
