"""Judging checks: from evidence to results that reports can show as they are."""
