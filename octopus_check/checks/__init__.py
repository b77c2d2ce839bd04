"""Checks: each turns tallies into a statement that the evidence can support or refute."""
