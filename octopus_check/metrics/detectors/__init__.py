"""Detectors of text that has broken down."""
