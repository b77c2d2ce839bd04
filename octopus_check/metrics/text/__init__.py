"""Metrics of a text's wording, and users' own functions."""
