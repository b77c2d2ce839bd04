"""A study's corpus: its documents, where features fire in them, and how well labels fit that."""
