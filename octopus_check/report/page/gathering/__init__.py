"""Gathers a page's charts and samples from the evidence that its checks read."""
