"""Metrics that take a model: the study's own, its SAE or a judge."""
