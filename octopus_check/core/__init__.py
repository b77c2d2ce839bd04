"""Errors, files, digests, limits and options, which every layer uses. Every pytest run loads this file."""
