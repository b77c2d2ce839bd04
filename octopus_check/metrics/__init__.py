"""Metrics: each gives a value for every sample."""
