"""Work on an SAE and its features, behind the cache."""
