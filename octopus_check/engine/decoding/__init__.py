"""Generating samples, in batches that rows join and leave."""
