"""Modes of steering. Each is one class, which says how a dose becomes an edit and what that does to activations."""
