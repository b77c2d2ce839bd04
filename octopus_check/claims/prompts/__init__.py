"""Prompt sets: each way to write one, and the `PromptSet` that it resolves to."""
