"""The search of a `for_all`, over the prompts of its sweep."""
