"""Sweeps: their keys as they are written, and a `Sweep` with its study's settings applied."""
