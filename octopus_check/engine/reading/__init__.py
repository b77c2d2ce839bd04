"""Exact values of texts, and of all an SAE's features on them."""
