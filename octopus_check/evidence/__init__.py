"""Samples and tallies from the model, a recording or the lock."""
