"""Metrics: a value for each sample. Importing a module registers its metrics."""

from octopus_check.metrics import coherence, judge, lemmas, logic, numeric, phrases, user_code

__all__ = ["coherence", "judge", "lemmas", "logic", "numeric", "phrases", "user_code"]
